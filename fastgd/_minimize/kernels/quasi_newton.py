"""The loop of "auto": L-BFGS and BFGS (Nocedal and Wright, "Numerical Optimization", ch. 6 and 7).

    x <- x - step * H @ gradient
    H <- (I - s yᵀ) H (I - y sᵀ) + s sᵀ

H estimates the inverse Hessian. s and y are the changes in x and the gradient, scaled to s @ y = 1.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._kernels.runtime.jit import array_helper, array_kernel
from ..._kernels.runtime.simd import Floats, Integers
from .line_search import line_search
from .objective import Objective, noise_at, variable_sizes
from .state import MonitorSpec, State, Status, save_state, write_record
from .vectors import add_outer, assign, dot, matvec, norm

_MAX_PAIRS = 20  # of s and y, that L-BFGS stores
_MAX_DENSE_VARIABLES = 500  # up to which BFGS may store H as a matrix
MAX_KINKED_VARIABLES = 100  # up to which a minimum on kinks can be found and confirmed
MIN_DECREASE = 1e-4  # on kinks, a search ends if _WINDOW updates lower f by less than this share
_WINDOW = 128

# Counts of: pairs seen, updates since the last progress, all updates, and kinks in this window.
_PAIRS, _IDLE, _AGE, _KINKS = range(4)
# References: f and the gradient's norm at the last progress, and f at the start of this window.
_COST, _NORM, _WINDOW_COST = range(3)


class SearchState(NamedTuple):
    """H, and the search's progress since its last restart. The loop updates it in place."""

    diagonal: Floats  # of the initial H
    dense: Floats  # H under BFGS, and empty under L-BFGS
    moves: Floats  # under L-BFGS, a ring buffer of s
    gradient_changes: Floats  # and one of y
    tracks_gradient: bool  # whether a falling gradient norm counts as progress, as a falling f does
    references: Floats
    counts: Integers


def init_search(diagonal: Floats, is_restart: bool, tracks_gradient: bool) -> SearchState:
    """Start with L-BFGS, whose rescaling saves calls. Restart with BFGS, which drops no pairs."""
    is_dense = is_restart and diagonal.size <= _MAX_DENSE_VARIABLES
    dense = np.diag(diagonal) if is_dense else np.empty((0, 0))
    moves, changes = np.empty((2, 0 if is_dense else _MAX_PAIRS, diagonal.size))
    references, counts = np.full(3, np.inf), np.zeros(4, np.int64)
    return SearchState(diagonal, dense, moves, changes, tracks_gradient, references, counts)


@array_helper
def _direction(search: SearchState, gradient: Floats) -> Floats:
    """Return -H @ gradient, under L-BFGS by the two-loop recursion."""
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
    y = gradient_changes[newest % _MAX_PAIRS]
    scale = 1 / dot(y, diagonal * y) if newest >= 0 else 1.0
    direction = scale * (diagonal * direction)
    for pair in range(oldest, newest + 1):
        k = pair % _MAX_PAIRS
        direction = direction + (weights[k] - dot(gradient_changes[k], direction)) * moves[k]
    return direction


@array_helper
def _update_inverse_hessian(search: SearchState, move: Floats, change: Floats) -> None:
    """Make H @ change = move, unless H would then not be positive definite."""
    curvature = dot(move, change)
    if not 0 < curvature < np.inf:
        return
    unit = 1 / math.sqrt(curvature)
    s, y = unit * move, unit * change
    if search.dense.size:
        product = np.empty(s.size)
        matvec(product, search.dense, y)
        correction = (1 + dot(y, product)) / 2 * s - product
        add_outer(search.dense, s, correction)
        add_outer(search.dense, correction, s)
    else:
        k = search.counts[_PAIRS] % _MAX_PAIRS
        assign(search.moves[k], s)
        assign(search.gradient_changes[k], y)
    search.counts[_PAIRS] += 1


@array_helper
def _track_progress(search: SearchState, cost: float, noise: float, gradient_norm: float) -> Status:
    """Count an update, and return whether the search has stalled, should restart, or may go on."""
    references, counts = search.references, search.counts
    counts[_IDLE] += 1
    counts[_AGE] = age = counts[_AGE] + 1
    has_halved = search.tracks_gradient and gradient_norm < references[_NORM] / 2
    if cost < references[_COST] - noise or has_halved:
        references[_COST], references[_NORM] = min(cost, references[_COST]), gradient_norm
        counts[_IDLE] = 0
    if counts[_IDLE] >= (50 if search.tracks_gradient else 2 + age // 30):
        return Status.STALLED
    max_age = (100 + 10 * search.diagonal.size) * (10 if search.dense.size else 1)
    return Status.RESTART_DUE if age >= max_age else Status.RUNNING


@array_helper
def _is_slow_on_kinks(search: SearchState, cost: float, crossed_kink: bool) -> bool:
    """Count an update, and return whether it ends a window with many kinks and little decrease.

    Slowness alone is no reason to stop: on an ill-conditioned smooth f, the search does finish.
    """
    references, counts = search.references, search.counts
    if counts[_AGE] % _WINDOW == 1:
        references[_WINDOW_COST], counts[_KINKS] = cost, 0
    counts[_KINKS] += crossed_kink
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
    stop: int,
) -> int:
    """Make updates until number `stop`, save the state to `out`, and return the status."""
    iteration, x, cost, gradient, last_move, last_decrease, _ = state
    status, n_records = Status.RUNNING, 0
    # BFGS with the user's gradient can reach a minimum on kinks, so let it go on however slowly.
    follows_kinks = objective.has_gradient and 0 < len(search.dense) <= MAX_KINKED_VARIABLES
    while status == Status.RUNNING and iteration < stop:
        if monitor.tol >= 0 and norm(gradient) <= monitor.tol:
            status = Status.CONVERGED
            break
        direction = _direction(search, gradient)
        new_x, new_cost, new_gradient = line_search(objective, x, cost, gradient, direction)
        move, decrease = new_x - x, cost - new_cost
        if new_cost == -np.inf or norm(move) == 0:
            status = Status.OVERFLOWED if new_cost == -np.inf else Status.STALLED
            break
        _update_inverse_hessian(search, move, new_gradient - gradient)

        noise = noise_at(objective, cost)
        relative_move = np.max(np.abs(move) / variable_sizes(objective, x, 1e-6))
        if decrease > noise and relative_move > 1e-13:
            last_move, last_decrease = move, decrease
        counted_cost = new_cost if relative_move > 1e-15 else np.inf  # x's rounding is no progress
        status = _track_progress(search, counted_cost, noise, norm(new_gradient))
        if status == Status.RUNNING and not follows_kinks:
            # The trapezoid rule predicts the decrease exactly on a parabola, but not across a kink.
            error = abs(decrease + (dot(gradient, move) + dot(new_gradient, move)) / 2) - noise
            if _is_slow_on_kinks(search, new_cost, error > abs(decrease) / 10):
                status = Status.SLOW_ON_KINKS

        if monitor.every and iteration % monitor.every == 0:
            write_record(records, n_records, x, gradient, cost)
            n_records += 1
        iteration, x, cost, gradient = iteration + 1, new_x, new_cost, new_gradient
    save_state(out, State(iteration, x, cost, gradient, last_move, last_decrease, 0.0))
    return status.value
