"""The values of alpha on a path: checked, or drawn from the data."""

from numbers import Integral
from typing import Any

import numpy as np

from ..._data.sufficient_stats import is_within_budget
from ..._input.checks import check_count, check_number, fetched
from ..._input.convert import FLOAT64, Array, real_array
from ..._model.penalty import Penalty, check_penalty
from ...losses import Huber, Softmax, needs_delta
from ..newton.hessian import free_parameters
from ..newton.robust import delta_for, find_bulk
from ..problem import Problem

_LASSO_SPAN = 1e-3  # the last alpha over the first, as in scikit-learn and glmnet
_ALIKE = 10  # the factor by which columns' scales may differ before the span is widened
_ABOVE_TOTAL, _BELOW_LEAST, _BELOW_GATHERED = 10.0, 1e-5, 1e-7  # under L2, as shares of variances
_STRONG_L2 = 1e4  # times the least of those. It still shrinks some coefficient by a tenth.


def check_l1_ratio(l1_ratio: Any) -> float:
    if (ratio := check_number(l1_ratio, "l1_ratio", zero_is_fine=True)) > 1:
        raise ValueError(f"l1_ratio must be from 0 to 1, but it is {l1_ratio!r}.")
    return ratio


def check_alphas(alphas: Any) -> int | Array:
    """Return how many to draw, or the values from the largest down."""
    if isinstance(alphas, Integral):
        return check_count(alphas, "alphas", 1)
    values = real_array(fetched(list(alphas) if isinstance(alphas, range) else alphas), "alphas")
    if values.ndim != 1 or not values.size:
        raise ValueError(
            f"alphas must be a count, or a list of one value or more, but it is {alphas!r:.80}."
        )
    for value in values.tolist():
        check_number(value, "Each of alphas", zero_is_fine=True)
    return np.sort(values.astype(FLOAT64))[::-1].copy()


def penalties_of(problem: Problem, alphas: Array, l1_ratio: float) -> list[Penalty]:
    _, _, ones, positive = problem.penalty
    return [
        check_penalty(alpha * l1_ratio, alpha * (1 - l1_ratio), ones, positive)
        for alpha in alphas.tolist()
    ]


def choose_alphas(problem: Problem, alphas: int | Array, l1_ratio: float) -> Array:
    """Return a geometric grid, from where the penalty leaves almost nothing of the fit.

    Under L1 that is where the first coefficient leaves 0. L2 alone has no such point. It halves a
    direction whose curvature is alpha, so then the grid spans the columns' variances. The number
    of rows plays no part, so that a weight acts as repeating a row does.
    """
    dataset = problem.dataset
    dataset.check_scales()
    if not isinstance(alphas, int):
        return alphas
    is_free = free_parameters(dataset)[dataset.ones :]
    squares = dataset.column_moments()[1] if dataset.ones else dataset.column_sizes**2
    squares = squares[dataset.ones :][is_free] if is_free.any() else np.ones(1)
    # Among many columns, the directions that the rows span each gather many columns' variance.
    gathered = len(squares) * float(np.quantile(squares, 0.25))
    curvature = _curvature(problem)
    least_l2 = curvature * max(_BELOW_LEAST * squares.min(), _BELOW_GATHERED * gathered)
    pulls, highest = _pulls(problem, squares) if l1_ratio else (np.zeros(dataset.d), 0.0)
    if not (pulls := pulls[is_free]).max(initial=0) > 0:
        return np.geomspace(_ABOVE_TOTAL * curvature * squares.sum(), least_l2, alphas)

    lowest = pulls.max()
    if is_within_budget(len(squares)):  # in text, a small variance is only a rare word
        # A column in large units enters first, and must not end the path before the others do.
        lowest = min(lowest, _ALIKE * (pulls / np.sqrt(squares)).max() * squares.min() ** 0.5)
    lowest *= _LASSO_SPAN / l1_ratio
    if lowest * (1 - l1_ratio) > _STRONG_L2 * least_l2:  # as when y is in large units
        lowest = least_l2 / (1 - l1_ratio)
    return np.geomspace((highest or pulls.max()) / l1_ratio, lowest, alphas)


def constant_problem(problem: Problem) -> Problem:
    """Return the problem with any delta that is still to be chosen set as for a constant's fit."""
    if not needs_delta(problem.loss):
        return problem
    spreads = [find_bulk(one.dataset).spread for one in problem.targets()]
    deltas = tuple(delta_for(spread, spread) for spread in spreads)
    return Problem(problem.dataset, Huber(deltas if deltas[1:] else deltas[0]), problem.penalty)


def _pulls(problem: Problem, squares: Array) -> tuple[Array, float]:
    """Return how hard each coefficient is pulled from 0 at the best constant.

    Where the loss has a kink, also return a bound on the hardest pull, and otherwise 0.
    """
    problem, dataset = constant_problem(problem), problem.dataset
    ones, loss, means = dataset.ones, problem.loss, dataset.column_moments()[0]
    if loss.is_quadratic and dataset.stats:
        stats = dataset.stats
        gradient = -stats.cross - np.multiply.outer(stats.means, stats.y_mean * (1 - ones))
    else:
        theta = np.zeros(dataset.shape)
        theta[:ones] = problem.baseline.constant
        whole = dataset.evaluate(loss, theta.reshape(-1)).gradient.reshape(dataset.shape)
        gradient = whole[ones:] - np.multiply.outer(means[ones:], whole[0] * ones)
    pulls = problem.penalty.pull(gradient).reshape(dataset.d, -1).max(axis=1)
    if not loss.is_smoothed:
        return pulls * (1 + 1e-12), 0.0  # so that rounding lets no coefficient in
    steepest = loss.parameters(dataset.n_outputs).max() if isinstance(loss, Huber) else 1.0
    return pulls, float(steepest * squares.max() ** 0.5)


def _curvature(problem: Problem) -> float:
    """Return the loss's curvature near the best constant. A kink is spread over the residuals."""
    if isinstance(problem.loss, Softmax):
        return 1 / problem.dataset.n_outputs
    curvatures = []
    for one in problem.targets():
        curvature = one.loss.typical_curvature(one.dataset.y_moments()[0])
        curvatures.append(
            curvature or 1 / (find_bulk(one.dataset).spread if one.loss.is_identity else 1)
        )
    return float(np.exp(np.log(curvatures).mean()))
