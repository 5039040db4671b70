"""L-BFGS whose first inverse Hessian H is measured on the data, for a smooth cost.

    theta -= step * BFGS(H, recent moves and changes of the gradient) @ gradient

Just after H is renewed this is Newton's method. The Newton decrement, gradient @ H @ gradient, is
then about twice the cost that is left to gain, in any units.
"""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from ..._input.convert import Array
from ..problem import Problem
from ..solver import Status
from ..stopping import norm
from .hessian import InverseHessian
from .line_search import Iterate, evaluate, is_finite, line_search

_MEMORY = 20  # pairs
_SLOW = 0.03  # the factor by which an update must shrink the decrement, or H is due for renewal
_DIAGONAL_MARGIN = 1e-5  # A diagonal H can understate the gain, so it aims this much lower.
_RECEDING_STEPS, _PROBE_LENGTH = 3, 30.0

# A method yields the point after each update, and returns its last point and how it ended.
Method = Generator[Iterate, None, tuple[Iterate, Status]]
Pair = tuple[Array, Array, float]  # a move, the gradient's change over it, and their dot product


class Goal(NamedTuple):
    """Bounds on the Newton decrement."""

    aim: float
    accepted: float  # where rounding stops the run short of the aim
    is_final: bool = True  # whether reaching the aim must be confirmed
    renews_often: bool = False  # whether the curvature changes too fast for an old H to help


def _direction(hessian: InverseHessian, pairs: list[Pair], gradient: Array) -> Array:
    """The two-loop recursion."""
    factors, direction = [], -gradient
    for move, change, product in reversed(pairs):
        factors.append(move @ direction / product)
        direction = direction - factors[-1] * change
    direction = hessian.times(direction)
    if pairs and hessian.basis is None:
        _, change, product = pairs[-1]
        direction *= product / (change @ hessian.times(change))
    for (move, change, product), factor in zip(pairs, reversed(factors), strict=True):
        direction += (factor - change @ direction / product) * move
    return direction


def _is_proved_by_l2(problem: Problem, point: Iterate, hessian: InverseHessian, goal: Goal) -> bool:
    """The cost curves by at least l2 along every coefficient, which bounds the gain."""
    _, l2, ones = problem.penalty
    if not l2 or hessian.basis is not None:
        return False
    gradient = point.gradient - hessian.centres * point.gradient[0]
    of_intercept = ones * gradient[0] ** 2 * hessian.scales[0]
    return bool(norm(gradient[ones:]) ** 2 / l2 + of_intercept <= 5 * goal.aim)


def _largest_shift(z: Array, y: Array, weights: Array | None) -> float:
    return float(np.abs(z).max(initial=0, where=True if weights is None else weights > 0))


def _is_receding(problem: Problem, hessian: InverseHessian, direction: Array) -> bool:
    """Return whether a Newton step that gains nothing would still move some row's z far.

    If it moves none by 1, its end gives a dual feasible point, so a finite optimum exists. Where
    rows can be separated, each step moves them by about 1.
    """
    if not (problem.loss.has_asymptote(0) and hessian.rows.has_rows):
        return False
    return hessian.rows.reduce_predictions(_largest_shift, max, direction) > hessian.coverage / 2


def quasi_newton(problem: Problem, point: Iterate, hessian: InverseHessian, goal: Goal) -> Method:
    pairs: list[Pair] = []
    previous, n_idle, n_receding = math.inf, 0, 0
    if goal.renews_often or not hessian.n_updates:
        hessian.renew(problem, point.theta)
    while True:
        direction = _direction(hessian, pairs, point.gradient)
        decrement, is_diagonal = -float(point.gradient @ direction), hessian.basis is None
        aim = goal.aim * (
            _DIAGONAL_MARGIN if is_diagonal and goal.is_final else max(hessian.coverage, 1e-2)
        )
        is_reached, is_stuck = not decrement > aim, n_idle > (20 if is_diagonal else 3)
        if decrement <= goal.aim and _is_proved_by_l2(problem, point, hessian, goal):
            return point, Status.OPTIMAL
        if (is_reached or is_stuck) and not goal.is_final:
            return point, Status.OPTIMAL if decrement <= goal.accepted else Status.STALLED

        is_ending = is_reached or is_stuck or n_receding
        is_slow = decrement > _SLOW * previous and hessian.is_due()
        is_newton = goal.renews_often and not is_diagonal and hessian.is_cheap()
        is_exact = hessian.is_fresh and not pairs and not (is_diagonal and hessian.can_factorise)
        if (is_ending and not is_exact) or ((is_slow or is_newton) and not hessian.is_fresh):
            hessian.renew(problem, point.theta, must_factorise=bool(is_ending))
            pairs, previous = pairs if hessian.basis is None and not is_ending else [], math.inf
            continue

        if is_reached and _is_receding(problem, hessian, direction):
            if hessian.coverage < 1:
                hessian.least_rows, hessian.is_fresh = 8 * hessian.rows.m, False
                continue
            if (n_receding := n_receding + 1) > _RECEDING_STEPS:
                probe = _look_beyond(problem, point, hessian, direction, goal)
                if probe is None:
                    return point, Status.OPTIMAL if problem.penalty.is_used else Status.UNBOUNDED
                point, n_idle, n_receding = probe, 0, 0
                yield point
                continue
        elif is_reached or is_stuck:
            return point, Status.OPTIMAL if decrement <= goal.accepted else Status.STALLED
        else:
            n_receding = 0

        before, point = point, line_search(problem, point, direction, 0.9 if is_diagonal else 0.5)
        move, change = point.theta - before.theta, point.gradient - before.gradient
        if (product := float(move @ change)) > 0:
            pairs = [*pairs[1 - _MEMORY :], (move, change, product)]
        has_gained = (
            point.cost < before.cost - 1e-15 * abs(before.cost)
            or decrement < previous / 2 < math.inf
        )
        n_idle, previous = (
            0 if has_gained or n_receding else n_idle + 1 + 20 * (point is before),
            decrement,
        )
        hessian.count_update()
        if point is not before:
            yield point


def _look_beyond(
    problem: Problem, point: Iterate, hessian: InverseHessian, direction: Array, goal: Goal
) -> Iterate | None:
    """Return a point far along a receding direction, if there is more to gain from there.

    One row with a huge value can supply nearly all the curvature, and so hide the others' gain
    until its own loss has vanished.
    """
    probe = evaluate(problem, point.theta + _PROBE_LENGTH * direction)
    if not (is_finite(probe) and probe.cost <= point.cost + goal.aim):
        return None
    hessian.renew(problem, probe.theta)
    return probe if probe.gradient @ hessian.times(probe.gradient) > goal.accepted else None


def polish(problem: Problem, point: Iterate, hessian: InverseHessian, floor: float) -> Method:
    """Take a few more steps with a fresh H of all rows. Each of them doubles the digits."""
    for _ in range(3 if hessian.basis is not None and hessian.coverage == 1 else 0):
        direction = -hessian.times(point.gradient)
        if not (decrement := -point.gradient @ direction) > floor:
            break
        trial = evaluate(problem, point.theta + direction)
        if not trial.gradient @ hessian.times(trial.gradient) < decrement / 4:
            break
        yield (point := trial)
    return point, Status.OPTIMAL
