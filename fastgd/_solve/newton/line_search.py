"""Points of a convex cost, and a search along a line for one that meets Wolfe's conditions."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import daxpy

from ..._input.convert import Array
from ..problem import Problem

_MOST_TRIALS = 50
_ROUNDING = 1e-13  # the share of a cost by which two costs may differ and still be equal


class Iterate(NamedTuple):
    theta: Array
    cost: float  # with the penalties
    gradient: Array  # without L1's


def evaluate(problem: Problem, theta: Array) -> Iterate:
    (cost, gradient), penalty = problem.dataset.evaluate(problem.loss, theta), problem.penalty
    if penalty.l2:
        of_coefs = gradient[penalty.ones :]
        of_coefs[:] = daxpy(theta[penalty.ones :], of_coefs, a=penalty.l2)  # with no temporary
    return Iterate(theta, cost + float(penalty.costs(theta)), gradient)


def is_finite(point: Iterate) -> bool:
    return math.isfinite(point.cost + point.gradient.sum())


def _slope(problem: Problem, point: Iterate, direction: Array, side: int) -> float:
    """Return the cost's slope along a direction, just ahead (1) of the point or behind (-1)."""
    slope, (l1, _, ones, _) = float(point.gradient @ direction), problem.penalty
    if l1:
        coef, moves = point.theta[ones:], direction[ones:]
        slope += l1 * float(np.where(coef, np.sign(coef) * moves, side * np.abs(moves)).sum())
    return slope


def line_search(problem: Problem, start: Iterate, direction: Array, flatness: float) -> Iterate:
    """Return a point where the slope is within `flatness` of the first, or the best that was seen.

    That may be `start`. The cost is convex, so it has surely fallen wherever the slope is still
    negative, even if rounding hides that. Under L1 the step is at most 1, which keeps its zeros.
    """
    first = _slope(problem, start, direction, 1)
    best, low, low_slope, high, step = start, 0.0, first, math.inf, 1.0
    for _ in range(_MOST_TRIALS if first < 0 else 0):
        trial = evaluate(problem, start.theta + step * direction)
        slope = _slope(problem, trial, direction, -1) if is_finite(trial) else math.inf
        has_risen = not trial.cost <= best.cost + _ROUNDING * abs(best.cost)
        if (
            problem.penalty.l1
            and step == 1
            and (slope <= 0 or trial.cost < start.cost + first / 100)
        ):
            return trial
        if abs(slope) <= -flatness * first and (slope <= 0 or not has_risen):
            return trial
        if slope < 0:
            best, low, low_slope = trial, step, slope
        else:
            high, high_slope, high_cost = step, slope, trial.cost
        if high == math.inf:
            step *= 4
            continue
        span, rise = high - low, high_cost - best.cost
        if not high_slope < math.inf:  # an overflow
            share = 0.1
        elif rise > _ROUNDING * abs(best.cost):  # the minimum of a parabola
            share = -low_slope * span / (2 * (rise - low_slope * span))
        else:  # the root of the slope's secant
            share = low_slope / (low_slope - high_slope)
        step = low + span * min(max(share, 0.1), 0.9)
        if span < 1e-3 * low:
            break
    return best
