"""Conjugate gradients, preconditioned by the Hessian of a sample of the rows.

This is "sketch and precondition" (Rokhlin and Tygert, 2008). With n sampled rows and d columns,
each pass over X cuts the error by about √(d / n), however correlated the columns are. For tall
data of many columns, those passes take less time than forming XᵀX.

The sample also gives a certificate. The full Hessian is at least the sample's, times its share of
the weight. So if the sample's has full rank, the optimum is unique, and the Newton decrement is at
most the sample's over the root of that share.
"""

import math

import numpy as np

from ..._data import cost_model
from ..._data.sufficient_stats import is_within_budget
from ..._model.loss import Evaluation
from ..stopping import norm
from .cholesky import factorise_if_regular
from .iterate import LOOSE_TARGET, Iterate, Stage

_ROWS_PER_COLUMN = 3, 4, 6, 8, 12, 16, 24, 32, 64
_DIGITS = -math.log(LOOSE_TARGET)


def _plan(point: Iterate) -> tuple[float, int]:
    """Return the least nanoseconds that this method may take, and the sample's size for that."""
    dataset, d = point.dataset, point.dataset.size
    is_dense = dataset.rows is not None and not dataset.is_sparse
    if not (is_dense and is_within_budget(dataset.d)) or point.penalty.l1 or point.is_short:
        return math.inf, 0
    slowness = cost_model.pass_slowness(dataset.nbytes, dataset.dtype.itemsize)
    one_step = dataset.pass_time() * slowness + 4 * cost_model.gram_product(d)
    plans = (
        (cost_model.gram_matrix(k * d, d) + one_step * 2 * _DIGITS / math.log(k), k * d)
        for k in _ROWS_PER_COLUMN
        if 3 * k * d <= dataset.m
    )
    time, n_rows = min(plans, default=(math.inf, 0))
    return time + cost_model.factorisation(d), n_rows


def subsampled_time(point: Iterate) -> float:
    """Estimate the nanoseconds to the optimum, or return inf if this run cannot use the method."""
    return _plan(point)[0]


def subsampled_steps(point: Iterate) -> Stage[bool]:
    """Return whether they end at the optimum. They give up if the sample proves a poor guide."""
    dataset, n_rows = point.dataset, _plan(point)[1]
    l2 = point.penalty.strengths(dataset.size)[1]
    if (sample := dataset.sample(n_rows)) is None:
        return False
    if (basis := factorise_if_regular(sample, point.penalty.l2, point.is_free)) is None:
        return False
    n_steps = math.ceil(4 * _DIGITS / math.log(n_rows / dataset.size))  # twice what is expected
    target, direction, last_squares = LOOSE_TARGET * point.scale, np.zeros(dataset.size), math.inf
    for _ in range(n_steps):
        whitened = point.evaluation.gradient @ basis
        squares, tol = whitened @ whitened, point.options.tol
        if tol is None:
            is_done = squares <= max(target, point.rounding / 4) ** 2
        else:
            is_done = norm(point.evaluation.gradient) <= tol / 2
        if is_done:
            break
        yield
        direction, last_squares = direction * (squares / last_squares) - basis @ whitened, squares
        product, (cost, gradient) = dataset.gram_product(direction), point.smooth
        step = squares / (direction @ (product + l2 * direction))
        if not 0 < step < math.inf:
            break
        cost += step * direction @ (gradient + step / 2 * product)
        point.update(point.theta + step * direction, Evaluation(cost, gradient + step * product))
    point.evaluate(point.theta)
    if point.options.tol is not None:
        return point.meets_tol()
    decrement = norm(point.evaluation.gradient @ basis)
    bound = decrement * math.sqrt(dataset.total_weight / sample.total_weight)
    return decrement <= max(4 * target, point.rounding) and bound <= point.accepted_error
