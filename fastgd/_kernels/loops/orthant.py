"""Conjugate gradients (CG) under an L1 penalty: an active-set method with projected searches.

Within an orthant the cost is quadratic, so CG runs on its active (nonzero) coefficients. Steps that
leave the orthant accumulate in MOVE for a while. A search then backtracks on t, and CG restarts:

    theta = project(theta + t * MOVE),  where a coefficient that would change sign stops at 0
"""

import numpy as np

from ..model.update_rule import shrinkage, soft_threshold
from ..runtime.access import load
from ..runtime.jit import inline, outline
from ..runtime.simd import LANES, Floats, fma, total, zeros_like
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
# Changing orthant early is fast at first, but can zigzag. So CG stays a little longer in each.
_PATIENCE_GROWTH, _MOST_PATIENCE = 1.02, 1e12
_BACKTRACK = 1 / 3
_ENOUGH_DECREASE = 0.3**2  # project once ‖RESIDUAL‖² falls to this fraction of its first value


@outline
def choose_orthant(v: Floats, state: State, l1: Floats) -> None:
    """Set SIGNS and RESIDUAL. Zeros turn active if their subgradient outweighs the others'."""
    theta, gradient, k = v[THETA], v[GRADIENT], state.pivot
    at_pivot = gradient[k] + l1[k] * np.sign(theta[k])
    active = inactive = 0.0
    for j in range(theta.size):
        centred = gradient[j] - v[CENTRES, j] * at_pivot
        if theta[j] or not l1[j]:
            v[RESIDUAL, j] = v[SCALES, j] * (centred + l1[j] * np.sign(theta[j]))
            active += v[RESIDUAL, j] ** 2
        else:
            v[RESIDUAL, j] = -v[SCALES, j] * soft_threshold(-centred, l1[j], state.positive)
            inactive += v[RESIDUAL, j] ** 2
    grows = inactive > (active * state.release_ratio if active > state.target**2 else 0.0)
    state.release_ratio = min(state.release_ratio * _PATIENCE_GROWTH, _MOST_PATIENCE)
    for j in range(theta.size):
        v[SIGNS, j], v[INACTIVE_SCALES, j] = np.sign(theta[j]) if l1[j] else 0.0, 0.0
        if l1[j] and not theta[j]:
            if grows and v[RESIDUAL, j]:
                v[SIGNS, j] = -np.sign(v[RESIDUAL, j])
            else:
                v[INACTIVE_SCALES, j], v[SCALES, j], v[RESIDUAL, j] = v[SCALES, j], 0.0, 0.0
    state.inactive_squares = 0.0 if grows else inactive
    _forget_move(v, state)


@inline
def _forget_move(v: Floats, state: State) -> None:
    fill(v[MOVE], v.shape[1], 0.0)
    fill(v[MOVE_PRODUCT], v.shape[1], 0.0)
    state.has_left_orthant, state.best_change, state.tries = False, 0.0, 0


@outline
def _cost_change(v: Floats, l1: Floats, move: Floats, product: Floats) -> float:
    """Return what a move would add to the cost, even if it leaves the orthant."""
    change = dot(move, v[GRADIENT]) + dot(move, product) / 2
    for j in range(move.size):
        sign = v[SIGNS, j]
        change += l1[j] * (sign * move[j] + 2 * max(0.0, -sign * (v[THETA, j] + move[j])))
    return change


@outline
def _apply_move(v: Floats, state: State, move: Floats, product: Floats, change: float) -> None:
    add_scaled(v[THETA], move.size, 1.0, move)
    add_scaled(v[GRADIENT], move.size, 1.0, product)
    state.cost += change
    _forget_move(v, state)
    state.projects_at_once = False


@outline
def would_cross(v: Floats, step: float) -> bool:
    count = 0
    for j in range(v.shape[1]):
        count += v[SIGNS, j] * (v[THETA, j] + (v[MOVE, j] + step * v[PROBE, j])) < 0
    return count > 0


@outline
def extend_move(v: Floats, state: State, l1: Floats, step: float, crosses: bool) -> bool:
    """Add a step along PROBE to MOVE, and apply MOVE unless it `crosses` out of the orthant.

    Return whether CG should stop working in this orthant.
    """
    for j in range(v.shape[1]):  # no fma, so that it rounds as `would_cross` does
        v[MOVE, j] += step * v[PROBE, j]
    add_scaled(v[MOVE_PRODUCT], v.shape[1], step, v[PRODUCT])
    k, squares = state.pivot, zeros_like(0)
    at_pivot = v[GRADIENT, k] + v[MOVE_PRODUCT, k] + l1[k] * v[SIGNS, k]
    for j in range(0, v.shape[1], LANES):
        gradient = load(v[GRADIENT], j) + load(v[MOVE_PRODUCT], j)
        pull = -fma(-at_pivot, load(v[CENTRES], j), gradient)
        excess = pull - shrinkage(pull, load(l1, j), 1.0, state.positive)
        excess = excess * load(v[INACTIVE_SCALES], j)
        squares = fma(excess, excess, squares)
    state.inactive_squares = total(squares)

    change = _cost_change(v, l1, v[MOVE], v[MOVE_PRODUCT])
    if not crosses:
        _apply_move(v, state, v[MOVE], v[MOVE_PRODUCT], change)
        return state.inactive_squares > state.squares * state.release_ratio
    has_risen = not change <= state.best_change
    state.has_left_orthant, state.best_change = True, change
    enough = (
        max(_ENOUGH_DECREASE * state.first_squares, state.inactive_squares) / state.release_ratio
    )
    return has_risen or state.projects_at_once != 0 or state.squares <= enough


@inline
def _to_zero(v: Floats, j: int) -> float:
    """Return the fraction of MOVE that takes coefficient j to 0, or inf."""
    return -v[THETA, j] / v[MOVE, j] if v[SIGNS, j] * v[MOVE, j] < 0 else np.inf


@outline
def _project(v: Floats, state: State, fraction: float) -> int:
    """Set PROBE to the projection of fraction * MOVE. Return how many coefficients stop at 0."""
    count, unmoved = 0, 0.0
    for j in range(v.shape[1]):
        v[PROBE, j] = fraction * v[MOVE, j]
        if _to_zero(v, j) <= fraction:
            count, unmoved = count + 1, unmoved + v[CENTRES, j] * (v[PROBE, j] + v[THETA, j])
            v[PROBE, j] = -v[THETA, j]
    if _to_zero(v, state.pivot) > fraction:
        v[PROBE, state.pivot] += unmoved  # so that the projection keeps the mean prediction
        if state.positive and v[SIGNS, state.pivot]:
            v[PROBE, state.pivot] = max(v[PROBE, state.pivot], -v[THETA, state.pivot])
    return count


@outline
def _try_next(v: Floats, state: State, l1: Floats) -> bool:
    """Set PROBE to the next trial point or, if none is left, move to the orthant's boundary.

    Return whether theta moved. A trial needs a Hessian-vector product, but the boundary does not.
    """
    if state.tries and _project(v, state, state.fraction) > (state.to_boundary > 0):
        return False
    state.tries = 0
    if not state.to_boundary:
        # A newly active zero moved the wrong way. Restart, since steepest descent cannot do that.
        state.projects_at_once = True
        return False
    _project(v, state, state.to_boundary)
    fill(v[PRODUCT], v.shape[1], 0.0)
    add_scaled(v[PRODUCT], v.shape[1], state.to_boundary, v[MOVE_PRODUCT])
    _apply_move(v, state, v[PROBE], v[PRODUCT], _cost_change(v, l1, v[PROBE], v[PRODUCT]))
    return True


@outline
def begin_projection(v: Floats, state: State, l1: Floats, is_flat: bool) -> bool:
    """Start the search, which lasts while `state.tries` is not 0. Return whether theta moved."""
    t, slope = 1.0, dot(v[MOVE], v[GRADIENT])
    for j in range(v.shape[1]):
        t, slope = min(t, _to_zero(v, j)), slope + l1[j] * v[SIGNS, j] * v[MOVE, j]
    state.best_change = t * (slope + t * dot(v[MOVE], v[MOVE_PRODUCT]) / 2)
    state.to_boundary, state.fraction, state.tries = t, 1.0, 0 if is_flat else _TRIES
    return _try_next(v, state, l1)


@outline
def accept_projection(v: Floats, state: State, l1: Floats) -> bool:
    """Move by PROBE if that beats the boundary, or else backtrack. Return whether theta moved."""
    change = _cost_change(v, l1, v[PROBE], v[PRODUCT])
    if change < state.best_change:
        _apply_move(v, state, v[PROBE], v[PRODUCT], change)
        return True
    state.fraction, state.tries = state.fraction * _BACKTRACK, state.tries - 1
    return _try_next(v, state, l1)
