"""The loop of `minimize` under "auto": quasi-Newton steps, x <- x - step * H @ gradient.

H estimates the inverse Hessian, by L-BFGS or by BFGS (Nocedal and Wright, "Numerical
Optimization", algorithms 7.4 and 6.1). Steps meet the weak Wolfe conditions, with which BFGS
also follows kinks (Lewis and Overton, 2013). Where noise hides the change in f, they meet the
approximate Wolfe conditions, which need only slopes (Hager and Zhang, 2005).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._kernels.runtime.jit import array_helper, array_kernel
from ..._kernels.runtime.simd import Floats, Integers
from .differences import gradient_at, reach
from .objective import (
    CONVERGED,
    CRAWLED,
    EXPIRED,
    MOST_NOISE,
    OVERFLOWED,
    PAUSED,
    STALLED,
    X_LIMIT,
    Objective,
    Rule,
    State,
    add_outer,
    assign,
    dot,
    keep,
    length,
    multiply,
    noise_at,
    save,
    value_at,
)

_DEPTH = 20  # pairs that L-BFGS keeps
_MOST_DENSE = 500  # variables, up to which BFGS may keep all of H
MOST_KINKED = 100  # variables, up to which a minimum on kinks can be found and confirmed
# On kinks, a search gives up if _WINDOW updates lower f by less than this share.
LEAST_GAIN = 1e-4
_WINDOW = 128

# Counts: pairs learnt, updates since the last progress, all updates, and kinks in this window.
_PAIRS, _IDLE, _AGE, _KINKS = range(4)
# Marks: the cost and the gradient's norm at the last progress, and the cost as this window began.
_COST, _NORM, _WINDOW_COST = range(3)


class Memory(NamedTuple):
    """What the search has learnt since it last started, which it changes in place."""

    rates: Floats  # the diagonal of the first H
    inverse: Floats  # H under BFGS, and empty under L-BFGS
    moves: Floats  # under L-BFGS, the last changes of x, in rotation
    changes: Floats  # of the gradient, over each move
    is_patient: bool  # whether a falling gradient counts as progress
    marks: Floats
    counts: Integers


def blank_memory(rates: Floats, is_restart: bool, is_patient: bool) -> Memory:
    """Start with L-BFGS, whose rescaling saves calls. Restart with BFGS, which forgets nothing."""
    is_dense = is_restart and rates.size <= _MOST_DENSE
    inverse = np.diag(rates) if is_dense else np.empty((0, 0))
    moves, changes = np.empty((2, 0 if is_dense else _DEPTH, rates.size))
    marks, counts = np.full(3, np.inf), np.zeros(4, np.int64)
    return Memory(rates, inverse, moves, changes, is_patient, marks, counts)


@array_helper
def _direction(memory: Memory, gradient: Floats) -> Floats:
    """Return -H @ gradient."""
    rates, inverse, moves, changes, _, _, counts = memory
    direction = -gradient
    if inverse.size:
        multiply(direction, inverse, -gradient)
        return direction
    newest = counts[_PAIRS] - 1
    oldest = max(0, newest + 1 - _DEPTH)
    weights = np.empty(_DEPTH)
    for pair in range(newest, oldest - 1, -1):
        k = pair % _DEPTH
        weights[k] = dot(moves[k], direction)
        direction = direction - weights[k] * changes[k]
    scale = 1.0
    if newest >= 0:
        k = newest % _DEPTH
        scale = 1 / dot(changes[k], rates * changes[k])
    direction = scale * (rates * direction)
    for pair in range(oldest, newest + 1):
        k = pair % _DEPTH
        direction = direction + (weights[k] - dot(changes[k], direction)) * moves[k]
    return direction


@array_helper
def _learn(memory: Memory, move: Floats, change: Floats) -> None:
    """Update H so that H @ change = move, unless f did not curve up along the move."""
    curvature = dot(move, change)
    if not 0 < curvature < np.inf:
        return
    unit = 1 / math.sqrt(curvature)  # so that move @ change = 1
    move, change = unit * move, unit * change
    if memory.inverse.size:
        image = np.empty(move.size)
        multiply(image, memory.inverse, change)
        correction = (1 + dot(change, image)) / 2 * move - image
        add_outer(memory.inverse, move, correction)
        add_outer(memory.inverse, correction, move)
    else:
        k = memory.counts[_PAIRS] % _DEPTH
        assign(memory.moves[k], move)
        assign(memory.changes[k], change)
    memory.counts[_PAIRS] += 1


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
        if not (slope < 0 and step - low > 1e-3 * low and (step - low > smallest or high > step)):
            break
        trial = x + step * direction
        beyond = not dot(trial, trial) <= X_LIMIT * X_LIMIT
        trial_cost = np.nan if beyond else value_at(objective, trial)
        if trial_cost == -np.inf:  # may be an underflow inside f, as in log(sum(exp(x)))
            trial_cost = np.nan
        rise = trial_cost - cost
        has_plunged = rise < -X_LIMIT * max(abs(cost), -slope)
        if has_plunged or (beyond and length(best[0]) > 1e-6 * X_LIMIT):
            return x, -np.inf, gradient
        fell = rise <= 1e-4 * step * slope and trial_cost < low_cost
        may_be_noise = (
            objective.has_gradient
            and 0 <= rise <= MOST_NOISE * abs(cost)
            and step * length(direction) <= 1e-2 * length(x)
        )
        trial_slope = np.nan
        if fell or may_be_noise or abs(rise) <= noise_at(objective, cost):
            trial_gradient = gradient_at(objective, trial, trial_cost)
            trial_slope = dot(trial_gradient, direction)
            # By the mean value theorem, any rise that neither slope explains is noise.
            excess = rise - step * max(slope, trial_slope)
            if may_be_noise and objective.precision[0] < excess / abs(cost) < MOST_NOISE:
                objective.precision[0] = excess / abs(cost)
            is_level = abs(rise) <= noise_at(objective, cost)
            if trial_slope >= 0.9 * slope and (fell or (is_level and trial_slope <= -0.9 * slope)):
                return trial, trial_cost, trial_gradient
            if not (fell or is_level):
                trial_slope = np.nan
            elif fell and math.isfinite(trial_slope):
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
def _track_progress(memory: Memory, cost: float, noise: float, norm: float) -> int:
    """Note an update's cost and gradient norm, and return PAUSED if the search should go on."""
    marks, counts = memory.marks, memory.counts
    counts[_IDLE] += 1
    counts[_AGE] = age = counts[_AGE] + 1
    if cost < marks[_COST] - noise or (memory.is_patient and norm < marks[_NORM] / 2):
        marks[_COST], marks[_NORM], counts[_IDLE] = min(cost, marks[_COST]), norm, 0
    if counts[_IDLE] >= (50 if memory.is_patient else 2 + age // 30):
        return STALLED
    lifetime = (100 + 10 * memory.rates.size) * (10 if memory.inverse.size else 1)
    return EXPIRED if age >= lifetime else PAUSED


@array_helper
def _is_crawling(memory: Memory, cost: float, gain: float, misfit: float) -> bool:
    """Note an update, and return whether it ends a window of many kinks and little gain.

    A smooth f may be as slow, when it is ill-conditioned, but there the search gets to the end.
    """
    marks, counts = memory.marks, memory.counts
    if counts[_AGE] % _WINDOW == 1:
        marks[_WINDOW_COST], counts[_KINKS] = cost, 0
    counts[_KINKS] += misfit > gain / 10
    if counts[_AGE] % _WINDOW or counts[_KINKS] < _WINDOW / 4:
        return False
    return bool(marks[_WINDOW_COST] - cost < LEAST_GAIN * abs(cost))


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
    status, n_records = PAUSED, 0
    # BFGS with true gradients can finish on kinks, however slowly it gains meanwhile.
    follows_kinks = objective.has_gradient and 0 < len(memory.inverse) <= MOST_KINKED
    while status == PAUSED and iteration < state.iteration + count:
        if rule.tol >= 0 and length(gradient) <= rule.tol:
            status = CONVERGED
            break
        direction = _direction(memory, gradient)
        new_x, new_cost, new_gradient = _search(objective, x, cost, gradient, direction)
        move = new_x - x
        if new_cost == -np.inf or length(move) == 0:
            status = OVERFLOWED if new_cost == -np.inf else STALLED
            break
        _learn(memory, move, new_gradient - gradient)

        noise, norm = noise_at(objective, cost), length(new_gradient)
        size = np.max(np.abs(move) / reach(objective, x, 1e-6))
        if cost - new_cost > noise and size > 1e-13:
            last_move, last_gain = move, cost - new_cost
        status = _track_progress(memory, new_cost if size > 1e-15 else np.inf, noise, norm)
        if status == PAUSED and not follows_kinks:
            # The trapezoid rule gives the gain exactly on a parabola, but not across a kink.
            gain = cost - new_cost
            misfit = abs(gain + (dot(gradient, move) + dot(new_gradient, move)) / 2) - noise
            status = CRAWLED if _is_crawling(memory, new_cost, abs(gain), misfit) else PAUSED

        if rule.every and iteration % rule.every == 0:
            keep(records, n_records, x, gradient, cost)
            n_records += 1
        iteration, x, cost, gradient = iteration + 1, new_x, new_cost, new_gradient
    save(out, State(iteration, x, cost, gradient, last_move, last_gain))
    return status
