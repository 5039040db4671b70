"""L1 under "auto". Where the coefficients keep their signs, the cost is a quadratic.

So conjugate gradients run on one such face at a time. A move that changes a sign is let
run a little, and then projected: what crossed 0 stops there, if that lowers the cost.
"""

import numpy as np

from ..model.update_rule import soft_threshold
from ..runtime.access import load
from ..runtime.jit import inline, outline
from ..runtime.simd import LANES, Floats, clamp, fma, total, zeros_like
from ..runtime.vectors import add_scaled, dot, fill
from .cg_state import (
    CENTRES,
    GRADIENT,
    INACTIVE_SCALES,
    MOVE,
    MOVE_PRODUCT,
    PROBE,
    PRODUCT,
    RESIDUAL,
    SCALES,
    SIGNS,
    THETA,
    State,
)

_TRIES = 5
# Changing faces early is quick at first, but can zigzag. So each face is given a little longer.
_PATIENCE_GROWTH, _MOST_PATIENCE = 1.02, 1e12
_BACKTRACK = 1 / 3
_ENOUGH = 0.3**2  # of a face's first squared gradient, for a move that has changed a sign


@outline
def choose_orthant(v: Floats, state: State, l1: Floats) -> None:
    """Set RESIDUAL to the face's. Zeros are freed if they slope more than the rest."""
    theta, gradient, k = v[THETA], v[GRADIENT], state.pivot
    pull = gradient[k] + l1[k] * np.sign(theta[k])
    inside = outside = 0.0
    for j in range(theta.size):
        centred = gradient[j] - v[CENTRES, j] * pull
        if theta[j] or not l1[j]:
            v[RESIDUAL, j] = v[SCALES, j] * (centred + l1[j] * np.sign(theta[j]))
            inside += v[RESIDUAL, j] ** 2
        else:
            v[RESIDUAL, j] = v[SCALES, j] * soft_threshold(centred, l1[j])
            outside += v[RESIDUAL, j] ** 2
    frees = outside > (inside * state.patience if inside > state.target**2 else 0.0)
    state.patience = min(state.patience * _PATIENCE_GROWTH, _MOST_PATIENCE)
    for j in range(theta.size):
        v[SIGNS, j], v[INACTIVE_SCALES, j] = np.sign(theta[j]) if l1[j] else 0.0, 0.0
        if l1[j] and not theta[j]:
            if frees and v[RESIDUAL, j]:
                v[SIGNS, j] = -np.sign(v[RESIDUAL, j])
            else:
                v[INACTIVE_SCALES, j], v[SCALES, j], v[RESIDUAL, j] = v[SCALES, j], 0.0, 0.0
    state.inactive_squares = 0.0 if frees else outside
    _forget_move(v, state)


@inline
def _forget_move(v: Floats, state: State) -> None:
    fill(v[MOVE], v.shape[1], 0.0)
    fill(v[MOVE_PRODUCT], v.shape[1], 0.0)
    state.is_across, state.lowest, state.tries = False, 0.0, 0


@outline
def _change(v: Floats, l1: Floats, move: Floats, product: Floats) -> float:
    """Return what a move would add to the cost."""
    change = dot(move, v[GRADIENT]) + dot(move, product) / 2
    for j in range(move.size):
        sign = v[SIGNS, j]
        change += l1[j] * (sign * move[j] + 2 * max(0.0, -sign * (v[THETA, j] + move[j])))
    return change


@outline
def _make(v: Floats, state: State, move: Floats, product: Floats, change: float) -> None:
    add_scaled(v[THETA], move.size, 1.0, move)
    add_scaled(v[GRADIENT], move.size, 1.0, product)
    state.cost += change
    _forget_move(v, state)
    state.is_careful = False


@outline
def would_cross(v: Floats, step: float) -> bool:
    count = 0
    for j in range(v.shape[1]):
        count += v[SIGNS, j] * (v[THETA, j] + (v[MOVE, j] + step * v[PROBE, j])) < 0
    return count > 0


@outline
def extend_move(v: Floats, state: State, l1: Floats, step: float, crosses: bool) -> bool:
    """Add a step along PROBE to MOVE, and make that if no sign changes.

    Return whether it is time to leave the face.
    """
    for j in range(v.shape[1]):  # rounded as `would_cross` did it
        v[MOVE, j] += step * v[PROBE, j]
    add_scaled(v[MOVE_PRODUCT], v.shape[1], step, v[PRODUCT])
    k, squares = state.pivot, zeros_like(0)
    pull = v[GRADIENT, k] + v[MOVE_PRODUCT, k] + l1[k] * v[SIGNS, k]
    for j in range(0, v.shape[1], LANES):
        centred = fma(-pull, load(v[CENTRES], j), load(v[GRADIENT], j) + load(v[MOVE_PRODUCT], j))
        slope = (centred - clamp(centred, load(l1, j))) * load(v[INACTIVE_SCALES], j)
        squares = fma(slope, slope, squares)
    state.inactive_squares = total(squares)

    change = _change(v, l1, v[MOVE], v[MOVE_PRODUCT])
    if not crosses:
        _make(v, state, v[MOVE], v[MOVE_PRODUCT], change)
        return state.inactive_squares > state.squares * state.patience
    has_risen = not change <= state.lowest
    state.is_across, state.lowest = True, change
    enough = max(_ENOUGH * state.first_squares, state.inactive_squares) / state.patience
    return has_risen or state.is_careful != 0 or state.squares <= enough


@inline
def _reach(v: Floats, j: int) -> float:
    """Return the share of MOVE that takes a coefficient to 0."""
    return -v[THETA, j] / v[MOVE, j] if v[SIGNS, j] * v[MOVE, j] < 0 else np.inf


@outline
def _project(v: Floats, state: State, share: float) -> int:
    """Set PROBE to a share of MOVE that stops at 0. Return how many coefficients do."""
    count, unmoved = 0, 0.0
    for j in range(v.shape[1]):
        v[PROBE, j] = share * v[MOVE, j]
        if _reach(v, j) <= share:
            count, unmoved = count + 1, unmoved + v[CENTRES, j] * (v[PROBE, j] + v[THETA, j])
            v[PROBE, j] = -v[THETA, j]
    if _reach(v, state.pivot) > share:
        v[PROBE, state.pivot] += unmoved
    return count


@outline
def _try_next(v: Floats, state: State, l1: Floats) -> bool:
    """Ask for the next projection's product or, failing that, stop at the first zero.

    Return whether theta moved.
    """
    if state.tries and _project(v, state, state.share) > (state.reach > 0):
        return False
    state.tries = 0
    if not state.reach:  # a freed zero went the wrong way, as it cannot in a face's first step
        state.is_careful = True
        return False
    _project(v, state, state.reach)
    fill(v[PRODUCT], v.shape[1], 0.0)
    add_scaled(v[PRODUCT], v.shape[1], state.reach, v[MOVE_PRODUCT])
    _make(v, state, v[PROBE], v[PRODUCT], _change(v, l1, v[PROBE], v[PRODUCT]))
    return True


@outline
def begin_projection(v: Floats, state: State, l1: Floats, is_flat: bool) -> bool:
    """Start to search along MOVE. The search goes on while `state.tries` is not 0."""
    reach, slope = 1.0, dot(v[MOVE], v[GRADIENT])
    for j in range(v.shape[1]):
        reach, slope = min(reach, _reach(v, j)), slope + l1[j] * v[SIGNS, j] * v[MOVE, j]
    state.lowest = reach * (slope + reach * dot(v[MOVE], v[MOVE_PRODUCT]) / 2)
    state.reach, state.share, state.tries = reach, 1.0, 0 if is_flat else _TRIES
    return _try_next(v, state, l1)


@outline
def accept_projection(v: Floats, state: State, l1: Floats) -> bool:
    """Take PROBE if it beats stopping at the first zero, and otherwise try a shorter one."""
    change = _change(v, l1, v[PROBE], v[PRODUCT])
    if change < state.lowest:
        _make(v, state, v[PROBE], v[PRODUCT], change)
        return True
    state.share, state.tries = state.share * _BACKTRACK, state.tries - 1
    return _try_next(v, state, l1)
