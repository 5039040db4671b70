"""Newton steps, with the gradient from the rows and the Hessian factorised once.

    theta -= inverse_hessian @ gradient

On a quadratic the first step reaches the optimum, to the precision of the factorisation. Later
ones are iterative refinement. The Newton decrement, √(gradient @ inverse_hessian @ gradient), is
how far the predictions are from the optimum's.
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
    """Return the nanoseconds up to the first Newton step, or inf if they are not to be taken."""
    dataset = point.dataset
    if not is_within_budget(dataset.d) or point.is_short:
        return math.inf
    factorising = dataset.stats_time() + cost_model.factorisation(dataset.size)
    return factorising + (
        cost_model.active_set(dataset.m, dataset.size) if point.penalty.l1 else 0.0
    )


def newton_steps(point: Iterate) -> Stage[bool]:
    """Step until the steps vanish or stop shrinking. Return whether that is the optimum."""
    yield
    dataset, has_tol = point.dataset, point.options.tol is not None
    basis, _, misses_signal = factorise(dataset, point.penalty.l2, point.is_free)
    assert dataset.stats is not None
    theta, gradient = point.theta, point.evaluation.gradient
    # Start from zero to end at the least norm, unless theta knows what running sums cannot show.
    if basis.shape[1] < point.is_free.sum() and (dataset.has_rows or not misses_signal):
        theta = best_intercept(dataset)
        gradient = evaluate_stats(dataset.stats, theta).gradient
    point.update(theta - basis @ (gradient @ basis))

    deviations, last_decrement = np.sqrt(dataset.column_moments()[1]), math.inf
    for _ in range(MOST_ROUNDS):
        whitened = point.evaluation.gradient @ basis
        step, decrement = basis @ whitened, norm(whitened)
        is_tiny = (
            decrement + norm(step * deviations) <= 10 * TARGET * point.scale
            or decrement <= point.rounding
        )
        if (point.meets_tol() if has_tol else is_tiny) or not decrement < last_decrement / 2:
            break
        yield
        point.update(point.theta - step)
        last_decrement = decrement
    return decrement <= point.accepted_error and not misses_signal


def proximal_newton_steps(point: Iterate) -> Stage[bool]:
    """Under L1, minimise the quadratic model plus the penalty. Return whether that is the optimum.

    The model is the rows' components along the basis: no more of them than there are columns.
    """
    yield
    dataset, (l1, l2) = point.dataset, point.penalty.strengths(point.dataset.size)
    basis, needs_rows, misses_signal = factorise(dataset, 0.0, point.is_free)
    source = dataset if needs_rows or dataset.stats is None else dataset.stats
    products, gradients = source.project(np.column_stack([basis, point.theta]))
    root = np.linalg.cholesky(products[:-1, :-1])  # the identity, but for the basis's rounding
    A = np.vstack([np.linalg.solve(root, gradients[:, :-1].T), np.diag(np.sqrt(l2))[l2 > 0]])
    components = products[:-1, -1]
    for _ in range(MOST_ROUNDS):
        theta = point.theta
        residuals = np.append(np.linalg.solve(root, components), (np.sqrt(l2) * theta)[l2 > 0])
        best, decrease = solve_lasso(A * point.is_free, residuals, theta, l1)
        if 2 * decrease <= point.negligible_error**2 and point.options.tol is None:
            break
        if point.meets_tol() or not point.try_update(best):
            break
        components = point.smooth.gradient @ basis
        yield
    return 2 * decrease <= point.accepted_error**2 and not misses_signal
