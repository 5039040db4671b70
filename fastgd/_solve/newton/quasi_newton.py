"""L-BFGS whose first inverse Hessian H is measured on the data, for a smooth cost.

    theta -= step * BFGS(H, recent moves and changes of the gradient) @ gradient

Just after H is renewed this is Newton's method. The Newton decrement, gradient @ H @ gradient, is
then about twice the cost that is left to gain, in any units.
"""

import math
from collections.abc import Callable, Generator
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import daxpy

from ..._data.dataset import Dataset
from ..._input.convert import Array
from ..problem import Problem
from ..solver import Status
from .hessian import InverseHessian
from .line_search import Iterate, evaluate, is_finite, line_search

_SLOW = 0.03  # the factor by which an update must shrink the decrement, or H is due for renewal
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


def two_loop(
    times: Callable[[Array], Array], pairs: list[Pair], gradient: Array, rescales: bool
) -> Array:
    """Return L-BFGS's direction. `times` multiplies by H, whose scale the last pair may correct."""
    factors, direction = [], -gradient
    for move, change, product in reversed(pairs):
        factors.append(move @ direction / product)
        direction = daxpy(change, direction, a=-factors[-1])  # in place
    direction = times(direction)
    if pairs and rescales:
        _, change, product = pairs[-1]
        direction *= product / (change @ times(change))
    for (move, change, product), factor in zip(pairs, reversed(factors), strict=True):
        direction = daxpy(move, direction, a=factor - change @ direction / product)
    return direction


def _is_proved_by_l2(problem: Problem, point: Iterate, hessian: InverseHessian, goal: Goal) -> bool:
    l2 = problem.penalty.l2
    return bool(
        l2 and not hessian.is_newton and hessian.l2_bound(point.gradient, l2) <= 5 * goal.aim
    )


def _largest_shift(z: Array, y: Array, weights: Array | None) -> float:
    shifts = np.abs(z) if z.ndim == 1 else np.ptp(z, axis=1)  # only gaps between classes count
    return float(shifts.max(initial=0, where=True if weights is None else weights > 0))


def is_receding(problem: Problem, rows: Dataset, direction: Array, coverage: float = 1.0) -> bool:
    """Return whether a Newton step that gains nothing would still move some row's z far.

    If it moves none by 1, its end gives a dual feasible point, so a finite optimum exists. Where
    rows can be separated, each step moves them by about 1.
    """
    if not (problem.loss.has_asymptote(0) and rows.has_rows):
        return False
    return rows.reduce_predictions(_largest_shift, max, direction) > coverage / 2


class Progress:
    """Counts the updates in a row that set no new low, which shows that only rounding is left."""

    def __init__(self, cost: float) -> None:
        self.cost, self.decrement, self.n_idle = cost, math.inf, 0

    def note(self, cost: float, decrement: float) -> None:
        self.n_idle += 1
        if cost < self.cost - 1e-15 * abs(self.cost):
            self.cost, self.n_idle = cost, 0
        if decrement < self.decrement / 2:
            self.decrement, self.n_idle = decrement, 0


def quasi_newton(problem: Problem, point: Iterate, hessian: InverseHessian, goal: Goal) -> Method:
    pairs: list[Pair] = []
    previous, progress, n_receding = math.inf, Progress(point.cost), 0
    was_decisive = False  # whether the last update was a true Newton step
    if goal.renews_often or not hessian.n_updates:
        hessian.renew(problem, point)
    while True:
        is_rough = not hessian.is_newton
        direction = two_loop(hessian.times, pairs, point.gradient, rescales=is_rough)
        decrement = -float(point.gradient @ direction)
        if decrement <= goal.aim and _is_proved_by_l2(problem, point, hessian, goal):
            return point, Status.OPTIMAL
        margin = hessian.margin if goal.is_final else max(hessian.coverage, 1e-2)
        is_reached = not decrement > margin * goal.aim
        is_stuck = progress.n_idle > (20 if is_rough else 4)
        is_close = min(decrement, 2 * point.cost) <= goal.accepted  # no cost is under 0
        status = Status.OPTIMAL if is_close else Status.STALLED
        if (is_reached or is_stuck) and not goal.is_final:
            return point, status
        if is_reached and problem.penalty.l2 and not hessian.needs_renewal_to_decide:
            return point, status

        # A final decision needs the decrement of a new H, without the pairs.
        is_deciding = is_reached or is_stuck or n_receding > 0
        is_decisive = hessian.is_fresh and not (
            pairs or hessian.is_regularised or (is_rough and hessian.can_be_newton)
        )
        is_newton = goal.renews_often and not is_rough and hessian.is_cheap()
        is_stale = is_newton or (decrement > _SLOW * previous and hessian.is_due())
        if (is_deciding and not is_decisive) or (is_stale and not hessian.is_fresh):
            hessian.renew(problem, point, is_final=is_deciding)
            pairs, previous = [] if hessian.is_newton or is_deciding else pairs, math.inf
            continue

        if not (is_reached and is_receding(problem, hessian.rows, direction, hessian.coverage)):
            if is_reached or (is_stuck and was_decisive):
                return point, status
            n_receding = 0
        elif hessian.coverage < 1:  # the sample may be separable where the whole is not
            hessian.least_rows, hessian.is_fresh = 8 * hessian.rows.m, False
            continue
        elif (n_receding := n_receding + 1) > _RECEDING_STEPS:
            if (probe := _look_beyond(problem, point, hessian, direction, goal)) is None:
                return point, Status.OPTIMAL if problem.penalty.is_used else Status.UNBOUNDED
            point, progress, n_receding = probe, Progress(probe.cost), 0
            yield point
            continue

        before, point = point, line_search(problem, point, direction, 0.9 if is_rough else 0.5)
        move, change = point.theta - before.theta, point.gradient - before.gradient
        if (product := float(move @ change)) > 0:
            pairs = [*pairs[1 - hessian.memory :], (move, change, product)]
        progress.note(point.cost, previous := decrement)
        hessian.count_update()
        was_decisive = is_decisive
        if point is before:  # an old H may be at fault, so that gets one more try
            progress.n_idle, previous = progress.n_idle + 2, 0.0
        else:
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
    hessian.renew(problem, probe, is_final=True)
    return probe if probe.gradient @ hessian.times(probe.gradient) > goal.accepted else None


def polish(problem: Problem, point: Iterate, hessian: InverseHessian, floor: float) -> Method:
    """Take a few more steps with a fresh H of all rows. Each of them doubles the digits."""
    for _ in range(3 if hessian.is_newton and hessian.coverage == 1 else 0):
        direction = -hessian.times(point.gradient)
        if not (decrement := -point.gradient @ direction) > floor:
            break
        trial = evaluate(problem, point.theta + direction)
        if not trial.gradient @ hessian.times(trial.gradient) < decrement / 4:
            break
        yield (point := trial)
    return point, Status.OPTIMAL
