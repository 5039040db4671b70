"""Certificates that conjugate gradients have found the optimum: a duality gap, or a rank test.

A small gradient is not enough. With nearly collinear columns, a gradient of 1e-10 can leave the
cost far above its minimum. With collinear ones, or ties, the optimum may not have the least norm.
"""

import math

import numpy as np

from ..._data.dataset import Dataset
from ..._data.sufficient_stats import is_within_budget
from ..._input.convert import FLOAT32, Array
from ..._kernels.loops.cg_state import SCALES
from ..._model.loss import Evaluation
from ..._model.penalty import Penalty
from ..options import AUTO_BUDGET_UPDATES
from ..stopping import norm
from .conjugate import ConjugateGradients
from .newton import newton_time
from .restarts import RestartedCG

_TIE_PRECISION = 1e-3  # the relative error in the coefficients at which L2 has broken any ties
# A standard normal vector's component in a null space is under this about once in 1,000 draws.
_PROBE_TOLERANCE = 1e-3
_PROBE_TARGETS = 2e-4, 1e-6, 1e-8, 1e-10


def find_unproven(cg: RestartedCG) -> Array | None:
    """Return a mask of the coefficients that may not be those of the optimum of least norm.

    Return None if only a factorisation could tell. The gradient at `cg.point` must be small.
    """
    point, dataset, (l1, l2, ones, _) = cg.point, cg.dataset, cg.penalty
    theta, smooth, can_factorise = point.theta, point.smooth, is_within_budget(dataset.d)
    if dataset.dtype == FLOAT32 and (l2 or (l1 and can_factorise)):
        # Rounding theta to float32 would loosen the bounds below.
        theta, smooth = cg.unrounded, dataset.evaluate(point.loss, cg.unrounded)
    cost, gradient = cg.penalty.add_to(smooth, theta)
    l2_breaks_ties = l2 and norm(gradient[ones:]) <= _TIE_PRECISION * l2 * norm(theta[ones:])
    if l1 or cg.has_least_norm or l2_breaks_ties:
        gap = _duality_gap(dataset, cg.penalty, theta, smooth) if can_factorise else -math.inf
        if 2 * (gap + point.evaluation.cost - cost) <= (point.accepted_error / 3) ** 2:
            return np.zeros(dataset.size, bool)
    if l1 or (cg.is_frozen.any() and can_factorise):
        return None
    if np.count_nonzero(point.is_free) > dataset.m:
        return point.is_free & (np.arange(dataset.size) >= ones)
    most_products = min(newton_time(point) / cg.product_time(), AUTO_BUDGET_UPDATES)
    return _find_tied_columns(dataset, most_products)


def _duality_gap(dataset: Dataset, penalty: Penalty, theta: Array, smooth: Evaluation) -> float:
    """Return an upper bound on the cost at theta minus the optimal cost."""
    l1, l2, ones, _ = penalty
    coef, gradient, intercept_gap = theta[ones:], smooth.gradient[ones:], 0.0
    if ones:
        gradient = gradient - dataset.column_moments()[0][1:] * smooth.gradient[0]
        intercept_gap = smooth.gradient[0] ** 2 / 2
    gradient = gradient + l2 * coef
    smooth_cost = smooth.cost + l2 / 2 * norm(coef) ** 2
    # The dual point is the residuals, scaled so that no entry of the gradient exceeds l1.
    dual_scale = min(1.0, l1 / (float(penalty.pull(gradient).max(initial=0)) or math.inf))
    complementarity = float(np.sum(l1 * np.abs(coef) + dual_scale * gradient * coef))
    gap = (1 - dual_scale) ** 2 * smooth_cost + complementarity
    if l2:  # strong convexity gives a second bound
        gap = min(gap, norm(penalty.subgradient(coef, gradient)) ** 2 / (2 * l2))
    return float(gap + intercept_gap)


def _find_tied_columns(dataset: Dataset, n_products: float) -> Array | None:
    """Return a mask of the columns that are in a tie, or None if `n_products` are too few to tell.

    Conjugate gradients on Hessian @ x = 0 reduce a random x to its component in the null space.
    """
    cg, x = ConjugateGradients(dataset, Penalty(0.0, 0.0, dataset.ones)), np.zeros(dataset.size)
    cg.restart(x, Evaluation(0.0, x), 0.0)  # this sets the scales
    scales = dataset.unpad(cg.v[SCALES])
    x = dataset.unpad(cg.unstandardise(np.random.default_rng(0).standard_normal(dataset.width)))
    for target in _PROBE_TARGETS:
        cg.restart(x, Evaluation(0.0, dataset.unpad(cg.data_product(dataset.pad(x)))), target)
        if not cg.finish(n_products - cg.n_products):
            return None
        x = cg.theta
        remainder = np.abs(x) / np.where(scales, scales, np.inf)
        remainder[: dataset.ones] = 0
        if norm(remainder) <= _PROBE_TOLERANCE:
            remainder[:] = 0
            break
    # The kernel moves only one constant column, so the probe misses a tie between two of them.
    is_constant = (dataset.column_moments()[1] == 0) & (dataset.column_sizes > 0)
    has_tied_constants = is_constant.sum() > 1 and not dataset.ones
    return (remainder > _PROBE_TOLERANCE**2) | (is_constant & has_tied_constants)
