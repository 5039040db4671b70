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
from .differences import gradient_at, variable_sizes
from .objective import (
    CONVERGED,
    MAX_NOISE,
    OVERFLOWED,
    RESTART_DUE,
    RUNNING,
    SLOW_ON_KINKS,
    STALLED,
    X_LIMIT,
    MonitorSpec,
    Objective,
    State,
    add_outer,
    assign,
    dot,
    matvec,
    noise_at,
    norm,
    save_state,
    value_at,
    write_record,
)

_MAX_PAIRS = 20  # pairs that L-BFGS keeps
_MAX_DENSE_VARIABLES = 500  # variables, up to which BFGS may keep all of H
MAX_KINKED_VARIABLES = 100  # variables, up to which a minimum on kinks can be found and confirmed
# On kinks, a search gives up if _WINDOW updates lower f by less than this share.
MIN_DECREASE = 1e-4
_WINDOW = 128

# Counts: pairs learnt, updates since the last progress, all updates, and kinks in this window.
_PAIRS, _IDLE, _AGE, _KINKS = range(4)
# Marks: the cost and the gradient's norm at the last progress, and the cost as this window began.
_COST, _NORM, _WINDOW_COST = range(3)


class SearchState(NamedTuple):
    """What the search has learnt since it last started, which it changes in place."""

    diagonal: Floats  # the diagonal of the first H
    dense: Floats  # H under BFGS, and empty under L-BFGS
    moves: Floats  # under L-BFGS, the last changes of x, in rotation
    gradient_changes: Floats  # of the gradient, over each move
    tracks_gradient: bool  # whether a falling gradient counts as progress
    references: Floats
    counts: Integers


def init_search(diagonal: Floats, is_restart: bool, tracks_gradient: bool) -> SearchState:
    """Start with L-BFGS, whose rescaling saves calls. Restart with BFGS, which forgets nothing."""
    is_dense = is_restart and diagonal.size <= _MAX_DENSE_VARIABLES
    dense = np.diag(diagonal) if is_dense else np.empty((0, 0))
    moves, gradient_changes = np.empty((2, 0 if is_dense else _MAX_PAIRS, diagonal.size))
    references, counts = np.full(3, np.inf), np.zeros(4, np.int64)
    return SearchState(
        diagonal, dense, moves, gradient_changes, tracks_gradient, references, counts
    )


@array_helper
def _direction(search: SearchState, gradient: Floats) -> Floats:
    """Return -H @ gradient."""
    diagonal, dense, moves, gradient_changes, _, _, counts = search
    direction = -gradient
    if dense.size:
        matvec(direction, dense, -gradient)
        return direction
    newest = counts[_PAIRS] - 1
    oldest = max(0, newest + 1 - _MAX_PAIRS)
    weights = np.empty(_MAX_PAIRS)
    for pair in range(newest, oldest - 1, -1):
        k = pair % _MAX_PAIRS
        weights[k] = dot(moves[k], direction)
        direction = direction - weights[k] * gradient_changes[k]
    scale = 1.0
    if newest >= 0:
        k = newest % _MAX_PAIRS
        scale = 1 / dot(gradient_changes[k], diagonal * gradient_changes[k])
    direction = scale * (diagonal * direction)
    for pair in range(oldest, newest + 1):
        k = pair % _MAX_PAIRS
        direction = direction + (weights[k] - dot(gradient_changes[k], direction)) * moves[k]
    return direction


@array_helper
def _update_inverse_hessian(search: SearchState, move: Floats, change: Floats) -> None:
    """Update H so that H @ change = move, unless f did not curve up along the move."""
    curvature = dot(move, change)
    if not 0 < curvature < np.inf:
        return
    unit = 1 / math.sqrt(curvature)  # so that move @ change = 1
    move, change = unit * move, unit * change
    if search.dense.size:
        product = np.empty(move.size)
        matvec(product, search.dense, change)
        correction = (1 + dot(change, product)) / 2 * move - product
        add_outer(search.dense, move, correction)
        add_outer(search.dense, correction, move)
    else:
        k = search.counts[_PAIRS] % _MAX_PAIRS
        assign(search.moves[k], move)
        assign(search.gradient_changes[k], change)
    search.counts[_PAIRS] += 1


@array_helper
def _line_search(
    objective: Objective, x: Floats, cost: float, gradient: Floats, direction: Floats
) -> Any:
    """Return a point that meets Wolfe's conditions, or else the best found, which may be x.

    Its cost is -inf if f falls without end.
    """
    slope, best = dot(gradient, direction), (x, cost, gradient)
    smallest = 1e-16 / np.max(np.abs(direction) / variable_sizes(objective, x, 1e-6))
    step, low, high, low_cost, low_slope = 1.0, 0.0, np.inf, cost, slope
    for _ in range(400):
        if not (slope < 0 and step - low > 1e-3 * low and (step - low > smallest or high > step)):
            break
        trial = x + step * direction
        is_too_far = not dot(trial, trial) <= X_LIMIT * X_LIMIT
        trial_cost = np.nan if is_too_far else value_at(objective, trial)
        if trial_cost == -np.inf:  # may be an underflow inside f, as in log(sum(exp(x)))
            trial_cost = np.nan
        rise = trial_cost - cost
        is_unbounded = rise < -X_LIMIT * max(abs(cost), -slope)
        if is_unbounded or (is_too_far and norm(best[0]) > 1e-6 * X_LIMIT):
            return x, -np.inf, gradient
        has_decreased = rise <= 1e-4 * step * slope and trial_cost < low_cost
        may_be_noise = (
            objective.has_gradient
            and 0 <= rise <= MAX_NOISE * abs(cost)
            and step * norm(direction) <= 1e-2 * norm(x)
        )
        trial_slope = np.nan
        if has_decreased or may_be_noise or abs(rise) <= noise_at(objective, cost):
            trial_gradient = gradient_at(objective, trial, trial_cost)
            trial_slope = dot(trial_gradient, direction)
            # By the mean value theorem, any rise that neither slope explains is noise.
            excess = rise - step * max(slope, trial_slope)
            if may_be_noise and objective.relative_noise[0] < excess / abs(cost) < MAX_NOISE:
                objective.relative_noise[0] = excess / abs(cost)
            is_level = abs(rise) <= noise_at(objective, cost)
            if trial_slope >= 0.9 * slope and (
                has_decreased or (is_level and trial_slope <= -0.9 * slope)
            ):
                return trial, trial_cost, trial_gradient
            if not (has_decreased or is_level):
                trial_slope = np.nan
            elif has_decreased and math.isfinite(trial_slope):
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
def _track_progress(search: SearchState, cost: float, noise: float, gradient_norm: float) -> int:
    """Note an update's cost and gradient norm, and return PAUSED if the search should go on."""
    references, counts = search.references, search.counts
    counts[_IDLE] += 1
    counts[_AGE] = age = counts[_AGE] + 1
    if cost < references[_COST] - noise or (
        search.tracks_gradient and gradient_norm < references[_NORM] / 2
    ):
        references[_COST], references[_NORM], counts[_IDLE] = (
            min(cost, references[_COST]),
            gradient_norm,
            0,
        )
    if counts[_IDLE] >= (50 if search.tracks_gradient else 2 + age // 30):
        return STALLED
    lifetime = (100 + 10 * search.diagonal.size) * (10 if search.dense.size else 1)
    return RESTART_DUE if age >= lifetime else RUNNING


@array_helper
def _is_slow_on_kinks(
    search: SearchState, cost: float, decrease: float, model_error: float
) -> bool:
    """Note an update, and return whether it ends a window of many kinks and little gain.

    A smooth f may be as slow, when it is ill-conditioned, but there the search gets to the end.
    """
    references, counts = search.references, search.counts
    if counts[_AGE] % _WINDOW == 1:
        references[_WINDOW_COST], counts[_KINKS] = cost, 0
    counts[_KINKS] += model_error > decrease / 10
    if counts[_AGE] % _WINDOW or counts[_KINKS] < _WINDOW / 4:
        return False
    return bool(references[_WINDOW_COST] - cost < MIN_DECREASE * abs(cost))


@array_kernel
def quasi_newton_loop(
    objective: Objective,
    monitor: MonitorSpec,
    state: State,
    out: Floats,
    records: Floats,
    search: SearchState,
    count: int,
) -> int:
    """Make up to `count` updates, save the state, and return why it stopped."""
    iteration, x, cost, gradient, last_move, last_decrease = state
    status, n_records = RUNNING, 0
    # BFGS with true gradients can finish on kinks, however slowly it gains meanwhile.
    follows_kinks = objective.has_gradient and 0 < len(search.dense) <= MAX_KINKED_VARIABLES
    while status == RUNNING and iteration < state.iteration + count:
        if monitor.tol >= 0 and norm(gradient) <= monitor.tol:
            status = CONVERGED
            break
        direction = _direction(search, gradient)
        new_x, new_cost, new_gradient = _line_search(objective, x, cost, gradient, direction)
        move = new_x - x
        if new_cost == -np.inf or norm(move) == 0:
            status = OVERFLOWED if new_cost == -np.inf else STALLED
            break
        _update_inverse_hessian(search, move, new_gradient - gradient)

        noise, gradient_norm = noise_at(objective, cost), norm(new_gradient)
        size = np.max(np.abs(move) / variable_sizes(objective, x, 1e-6))
        if cost - new_cost > noise and size > 1e-13:
            last_move, last_decrease = move, cost - new_cost
        status = _track_progress(search, new_cost if size > 1e-15 else np.inf, noise, gradient_norm)
        if status == RUNNING and not follows_kinks:
            # The trapezoid rule gives the gain exactly on a parabola, but not across a kink.
            decrease = cost - new_cost
            model_error = (
                abs(decrease + (dot(gradient, move) + dot(new_gradient, move)) / 2) - noise
            )
            status = (
                SLOW_ON_KINKS
                if _is_slow_on_kinks(search, new_cost, abs(decrease), model_error)
                else RUNNING
            )

        if monitor.every and iteration % monitor.every == 0:
            write_record(records, n_records, x, gradient, cost)
            n_records += 1
        iteration, x, cost, gradient = iteration + 1, new_x, new_cost, new_gradient
    save_state(out, State(iteration, x, cost, gradient, last_move, last_decrease))
    return status
