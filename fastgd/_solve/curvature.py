"""The cost's curvature near the best constant, which bounds a stable learning rate."""

import numpy as np

from .._data.outputs import MultiOutput
from .._input.convert import FLOAT64, Array
from .options import Options
from .problem import Problem
from .stopping import norm

_POWER_STEPS = 20


def _loss_curvature(problem: Problem) -> float:
    return max(
        map(problem.loss.typical_curvature, np.ravel(problem.dataset.y_moments()[0]).tolist())
    )


def largest_curvature(problem: Problem, direction: Array, goal: float = 0.0) -> float:
    """Return a lower bound on the Hessian's largest eigenvalue, by power iteration.

    It gives up once it grows too slowly to reach the `goal`. Under L1 it leaves out coefficients
    that have no part in the direction, since they stay at 0.
    """
    dataset, penalty = problem.dataset, problem.penalty._replace(ones=problem.dataset.ones)
    if isinstance(dataset, MultiOutput):  # the outputs share XᵀX, so the steepest one will do
        columns, dataset = direction.reshape(dataset.shape).T, dataset.first
        direction = max(columns, key=norm)
    curvature, l2 = 0.0, penalty.strengths(len(direction))[1]
    is_active, factor = direction != 0 if problem.penalty.l1 else True, _loss_curvature(problem)
    for steps_left in range(_POWER_STEPS, 0, -1):
        unit = direction.astype(FLOAT64) / norm(direction)
        direction = (factor * dataset.gram_product(unit) + l2 * unit) * is_active
        previous, curvature = curvature, norm(direction)
        if not curvature > previous * (1 + 1e-9):
            break
        if previous and curvature * np.power(curvature / previous, steps_left) < goal:
            break
    return curvature


def stable_rate(problem: Problem, options: Options) -> float:
    """Return about half the largest rate that is sure to be stable."""
    dataset = problem.dataset
    if options.order:
        of_one_row = _loss_curvature(problem) * dataset.largest_row_squares() + problem.penalty.l2
        return 1 / (options.rule.amplification * of_one_row)
    return 1 / largest_curvature(problem, np.random.default_rng(0).standard_normal(dataset.size))
