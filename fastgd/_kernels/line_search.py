"""The loop of `minimize` under "auto": a safeguarded line search along L-BFGS directions.

The directions come from the last few gradients, in units where each variable's curvature
is about 1. When progress stalls those units are measured afresh; when it stalls again at
once, and no nearby point is lower, the run is over.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .differences import MOST_PROBED, natural_rates, reach, slope_at
from .jit import array_helper, array_kernel
from .objective import (
    CONVERGED,
    OVERFLOWED,
    PAUSED,
    STALLED,
    X_LIMIT,
    Objective,
    Rule,
    State,
    assign,
    dot,
    keep,
    length,
    save,
    value_at,
)
from .simd import Floats, Integers

_DEPTH = 10
_MOST_BENT = 30  # variables, up to which a saddle is sought with the whole Hessian
# Pairs stored; updates in a row that gained nothing; stalls in a row; updates since the
# units were measured; and moves to a nearby point since the search last gained.
_PAIRS, _IDLE, _STALLS, _AGE, _ESCAPES = range(5)
_ROUNDING = 1e-14  # of f


class Memory(NamedTuple):
    """What the search has learnt, which it changes in place."""

    moves: Floats  # (_DEPTH, n), in rotation
    changes: Floats  # of the gradient, over each move
    rates: Floats  # (n,)
    flattest: Floats  # one number: the gradient's norm at the last sign of progress
    counts: Integers


def blank_memory(n: int) -> Memory:
    moves, changes = np.zeros((2, _DEPTH, n))
    return Memory(moves, changes, np.zeros(n), np.full(1, np.inf), np.zeros(5, np.int64))


@array_helper
def _direction(memory: Memory, gradient: Floats) -> Floats:
    """Return minus the gradient times the L-BFGS estimate of the inverse Hessian."""
    moves, changes, rates, _, counts = memory
    newest = counts[_PAIRS] - 1
    oldest = max(0, newest + 1 - _DEPTH)
    direction, weights = -gradient, np.empty(_DEPTH)
    for pair in range(newest, oldest - 1, -1):
        k = pair % _DEPTH
        weights[k] = dot(moves[k], direction) / dot(moves[k], changes[k])
        direction = direction - weights[k] * changes[k]
    scale = 1.0
    if newest >= 0:
        k = newest % _DEPTH
        scale = dot(moves[k], changes[k]) / dot(changes[k], rates * changes[k])
    direction = scale * (rates * direction)
    for pair in range(oldest, newest + 1):
        k = pair % _DEPTH
        correction = weights[k] - dot(changes[k], direction) / dot(moves[k], changes[k])
        direction = direction + correction * moves[k]
    return direction


@array_helper
def _search(
    objective: Objective, x: Floats, cost: float, gradient: Floats, direction: Floats
) -> Any:
    """Return a point that meets Wolfe's conditions, or else the best found, which may be x.

    Its cost is -inf if f falls without end.
    """
    slope, best = dot(gradient, direction), (x, cost, gradient)
    smallest = 1e-16 / np.max(np.abs(direction) / reach(objective, x, 1e-6))
    step, low, high, low_cost, low_slope = 1.0, 0.0, np.inf, cost, slope
    for _ in range(400):
        if not (slope < 0 and step - low > smallest and step - low > 1e-3 * low):
            break
        trial = x + step * direction
        beyond = not dot(trial, trial) <= X_LIMIT * X_LIMIT
        trial_cost = np.nan if beyond else value_at(objective, trial)
        if trial_cost == -np.inf or (beyond and (low > 0 or length(x) > 1e-6 * X_LIMIT)):
            return x, -np.inf, gradient
        fell = trial_cost <= cost + 1e-4 * step * slope and trial_cost < low_cost
        # Near the minimum rounding hides any fall in f, but the slope still tells.
        level = abs(trial_cost - cost) <= _ROUNDING * abs(cost)
        trial_slope = np.nan
        if fell or level:
            trial_gradient = slope_at(objective, trial, trial_cost)
            trial_slope = dot(trial_gradient, direction)
            if trial_slope >= 0.9 * slope and (fell or trial_slope <= -0.9 * slope):
                return trial, trial_cost, trial_gradient
            if trial_slope < 0 and fell:
                best = trial, trial_cost, trial_gradient
        if trial_slope < 0:
            low, low_cost, low_slope = step, trial_cost, trial_slope
            step = 4 * step if high == np.inf else (low + high) / 2
        else:  # step back, to the lowest point of a parabola if there is one to fit
            high, span = step, step - low
            share = -low_slope * span / (2 * (trial_cost - low_cost - low_slope * span))
            step = low + span * (min(max(share, 0.1), 0.5) if math.isfinite(share) else 0.25)
    return best


@array_helper
def _downward_bend(objective: Objective, x: Floats, cost: float, sizes: Floats) -> Floats:
    """Return a move of about `sizes` along which f curves down, or zeros if there is none."""
    n = x.size
    hessian, directions = np.empty((n, n)), np.eye(n)
    for i in range(n):
        for j in range(i, -1, -1):
            move = sizes * (directions[i] if i == j else directions[i] + directions[j])
            bend = value_at(objective, x + move) + value_at(objective, x - move) - 2 * cost
            hessian[i, j] = hessian[j, i] = (
                bend if i == j else (bend - hessian[i, i] - hessian[j, j]) / 2
            )
    bends, most_negative, best = np.abs(np.diag(hessian)) + 1e-300, 0.0, np.zeros(n)
    for i in range(n):  # Gaussian elimination: a negative pivot gives such a direction
        pivot = hessian[i, i] / bends[i]
        if pivot < most_negative:
            most_negative, best = pivot, sizes * directions[i] / np.abs(directions[i]).max()
        for j in range(i + 1, n if pivot > 1e-4 else 0):
            share = hessian[j, i] / hessian[i, i]
            assign(hessian[j], hessian[j] - share * hessian[i])
            assign(directions[j], directions[j] - share * directions[i])
    return best


@array_helper
def _look_around(objective: Objective, x: Floats, cost: float) -> tuple[Floats, float]:
    """Return a lower point near x if one is found, as at a saddle or a maximum, or else x."""
    n, sizes = x.size, 1e-3 * reach(objective, x, 1.0)
    for k in range(-4, n if n <= MOST_PROBED else 0):
        move = np.zeros(n)
        if k == -4:
            move = 1e-3 * (x - objective.start)
        elif k == -3 and 1 < n <= _MOST_BENT:
            move = _downward_bend(objective, x, cost, sizes)
        elif k >= -2:  # two diagonals, and then each axis
            for j in range(n) if k < 0 else range(k, k + 1):
                move[j] = -sizes[j] if k == -2 and j % 2 else sizes[j]
        for sign in 1.0, -1.0:
            trial = x + sign * move
            trial_cost = value_at(objective, trial) if length(move) > 0 else cost
            if -np.inf < trial_cost < cost - 100 * _ROUNDING * abs(cost):
                return trial, trial_cost
    return x, cost


@array_kernel
def follow_search(
    objective: Objective,
    rule: Rule,
    state: State,
    out: Floats,
    records: Floats,
    memory: Memory,
    count: int,
) -> int:
    """Make up to `count` updates, save the state, and return why it stopped."""
    iteration, x, cost, gradient, last_move, last_gain = state
    counts, status, n_records = memory.counts, PAUSED, 0
    while iteration < state.iteration + count:
        if rule.tol >= 0 and length(gradient) <= rule.tol:
            status = CONVERGED
            break
        searching = counts[_STALLS] < 2
        if searching:
            if counts[_PAIRS] == 0:
                assign(memory.rates, natural_rates(objective, x, cost, gradient))
            direction = _direction(memory, gradient)
            new_x, new_cost, new_gradient = _search(objective, x, cost, gradient, direction)
        else:
            new_x, new_cost = _look_around(objective, x, cost)
            new_gradient = slope_at(objective, new_x, new_cost) if new_cost < cost else gradient
            if not (new_cost < cost and length(new_gradient) < np.inf and counts[_ESCAPES] < 5):
                status = STALLED
                break
            counts[_STALLS], counts[_ESCAPES] = 0, counts[_ESCAPES] + 1
        if new_cost == -np.inf:
            status = OVERFLOWED
            break

        move, change = new_x - x, new_gradient - gradient
        size = np.max(np.abs(move) / reach(objective, x, 1e-6))
        gained = cost - new_cost > _ROUNDING * abs(cost)
        flattened = length(new_gradient) < memory.flattest[0] / 2
        if gained or flattened:
            memory.flattest[0] = length(new_gradient)
        counts[_IDLE] = 0 if gained or flattened else counts[_IDLE] + 1
        counts[_AGE] += 1
        if size <= (1e-15 if rule.tol < 0 else 0) or counts[_IDLE] >= (3 if rule.tol < 0 else 50):
            counts[_PAIRS], counts[_IDLE], counts[_AGE] = 0, 0, 0
            counts[_STALLS] += 1
        elif dot(move, change) > 0 and counts[_AGE] < 100 + 10 * x.size:
            k = counts[_PAIRS] % _DEPTH
            assign(memory.moves[k], move)
            assign(memory.changes[k], change)
            counts[_PAIRS] += 1
        else:
            counts[_PAIRS], counts[_AGE] = 0, 0
        if searching and gained and size > 1e-13:
            counts[_STALLS], counts[_ESCAPES] = 0, 0
            last_move, last_gain = move, cost - new_cost
        if size > 0:
            if rule.every and iteration % rule.every == 0:
                keep(records, n_records, x, gradient, cost)
                n_records += 1
            iteration, x, cost, gradient = iteration + 1, new_x, new_cost, new_gradient
    save(out, State(iteration, x, cost, gradient, last_move, last_gain))
    return status
