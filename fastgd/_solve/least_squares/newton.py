"""Newton's method, with the Hessian factorised once and each gradient computed from X.

    theta -= inverse_hessian @ gradient

On a quadratic the first step reaches the optimum, to the precision of the factorisation. Later
ones are iterative refinement. The Newton decrement, √(gradient @ inverse_hessian @ gradient), is
the root mean square distance of the predictions from the optimum's.
"""

import math

import numpy as np

from ..._data import cost_model
from ..._data.sufficient_stats import is_within_budget
from ..stopping import norm
from .active_set import solve_lasso
from .cholesky import factorise
from .iterate import MOST_ROUNDS, TARGET, Iterate, Stage
from .rounding import best_intercept
from .surrogate import evaluate_stats


def newton_time(point: Iterate) -> float:
    """Estimate the nanoseconds until the first Newton step, or inf if this run may take none."""
    dataset = point.dataset
    if not is_within_budget(dataset.d) or point.is_short:
        return math.inf
    time = dataset.stats_time() + cost_model.factorisation(dataset.size)
    return time + cost_model.active_set(dataset.m, dataset.size) if point.penalty.l1 else time


def newton_steps(point: Iterate) -> Stage[bool]:
    """Step until the steps vanish or stop shrinking. Return whether that is the optimum."""
    yield
    dataset, has_tol = point.dataset, point.options.tol is not None
    basis, _, misses_signal, *_ = factorise(dataset, point.penalty.l2, point.is_free)
    assert dataset.stats is not None
    theta, gradient = point.theta, point.evaluation.gradient
    # With ties, start from zero to end at the least norm. But once a stream's rows are gone, keep
    # theta if it may fit a direction that XᵀX does not resolve.
    if basis.shape[1] < point.is_free.sum() and (dataset.has_rows or not misses_signal):
        theta = best_intercept(dataset)
        gradient = evaluate_stats(dataset.stats, theta).gradient
    point.update(theta - basis @ (gradient @ basis))

    deviations, last_decrement = np.sqrt(dataset.column_moments()[1]), math.inf
    for _ in range(MOST_ROUNDS):
        whitened = point.evaluation.gradient @ basis
        step, decrement = basis @ whitened, norm(whitened)
        step_size = decrement + norm(step * deviations)
        is_tiny = step_size <= 10 * TARGET * point.scale or decrement <= point.rounding
        if (point.meets_tol() if has_tol else is_tiny) or not decrement < last_decrement / 2:
            break
        yield
        point.update(point.theta - step)
        last_decrement = decrement
    return decrement <= point.accepted_error and not misses_signal


def proximal_newton_steps(point: Iterate) -> Stage[bool]:
    """Take proximal Newton steps under L1. Return whether they end at the optimum.

    Each solves a lasso on the components of X and of the residuals in an orthonormal basis of X's
    columns. That has the same minimiser as the full problem, but at most one row for each column.
    """
    yield
    dataset, (l1, l2) = point.dataset, point.penalty.strengths(point.dataset.size)
    basis, needs_rows, misses_signal, *_ = factorise(dataset, 0.0, point.is_free)
    source = dataset if needs_rows else dataset.stats
    assert source is not None
    products, gradients = source.project(np.column_stack([basis, point.theta]))
    root = np.linalg.cholesky(products[:-1, :-1])  # the identity, but for rounding in the basis
    ridge = np.diag(np.sqrt(l2))[l2 > 0]  # L2 as extra rows
    A = np.vstack([np.linalg.solve(root, gradients[:, :-1].T), ridge]) * point.is_free
    components = products[:-1, -1]
    for _ in range(MOST_ROUNDS):
        theta = point.theta
        residuals = np.append(np.linalg.solve(root, components), (np.sqrt(l2) * theta)[l2 > 0])
        best, decrease = solve_lasso(A, residuals, theta, l1, point.penalty.positive)
        if 2 * decrease <= point.negligible_error**2 and point.options.tol is None:
            break
        if point.meets_tol() or not point.try_update(best):
            break
        components = point.smooth.gradient @ basis
        yield
    return 2 * decrease <= point.accepted_error**2 and not misses_signal
