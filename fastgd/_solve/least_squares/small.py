"""Newton's first step for a few columns that are far from collinear, in compiled code.

On such data the general method takes one step, and spends most of its time on NumPy's overheads.
This takes the same step and applies the same test. Anything doubtful is left to that method.
"""

from typing import NamedTuple

import numpy as np

from ..._data.dataset import LARGEST_VALUE, SMALLEST_VALUE
from ..._data.sufficient_stats import is_within_budget
from ..._input.convert import FLOAT32, Array
from ..._kernels.loops.cholesky import measure_step, solve_normal_equations
from ..._model.loss import Evaluation
from ..._tuning import TUNING
from ..options import Options
from ..problem import Problem
from .iterate import TARGET, is_short_run
from .rounding import ACCEPTED_ERROR, TINY_DEVIATION, prediction_rounding, round_theta, y_scale

# Each is stricter than the tolerance of `cholesky` or `check_scales` that it stands for.
_LIMITS = 1e-6, 2e-9, TINY_DEVIATION**2, (LARGEST_VALUE / 2) ** 2


class Optimum(NamedTuple):
    theta: Array
    evaluation: Evaluation


def solve_small(problem: Problem, options: Options) -> Optimum | None:
    """Return the optimum of a run from zero, if one step provably reaches it."""
    dataset, stats, penalty = problem.dataset, problem.dataset.stats, problem.penalty
    is_plain = options.tol is None and not (options.order or options.earlier or penalty.l1)
    is_small = dataset.d <= TUNING.small_columns and is_within_budget(dataset.d)
    if not (is_plain and stats and is_small) or dataset.is_sparse:
        return None
    scale, is_short = y_scale(dataset), is_short_run(options, dataset.size)
    is_ordinary = scale > SMALLEST_VALUE and scale + abs(stats.y_mean) < LARGEST_VALUE / 2
    if not (is_ordinary and dataset.has_rows) or is_short or options.theta0.any():
        return None
    means, work, theta = stats.means, np.empty((dataset.d + 2, dataset.d)), np.empty(dataset.size)
    moments = stats.matrix, stats.offsets, means, stats.cross, stats.y_mean
    if not solve_normal_equations(moments, penalty.l2, _LIMITS, work, theta):
        return None
    theta = round_theta(dataset, theta)
    evaluation = problem.evaluate(theta)
    decrement, length = measure_step(work, means, stats.variances, evaluation.gradient)
    is_tiny = decrement + length <= 10 * TARGET * scale
    if not is_tiny and dataset.dtype == FLOAT32:  # then rounding theta is the larger error
        is_tiny = decrement <= min(
            prediction_rounding(dataset, theta), ACCEPTED_ERROR[FLOAT32] * scale
        )
    return Optimum(theta, evaluation) if is_tiny else None
