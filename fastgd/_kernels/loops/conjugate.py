"""Conjugate gradients on standardised columns: the updates of "auto" over all rows.

    step = -(residual @ search) / (search @ H @ search)
    theta += step * search
    residual += step * H @ search
    search = (‖residual‖ / ‖the one before‖)² * search - residual

In exact arithmetic the residuals are orthogonal, and this ends in d steps. Where there is room to
store them, each is reorthogonalised against the earlier ones, to undo rounding.
"""

import math
from typing import Any

import numpy as np

from ..model.update_rule import soft_threshold
from ..passes.base import LOSS_SUM, sum_one_part, sum_parts
from ..passes.sweeps import NO_HINT, add_rows, dot_rows, span_of
from ..runtime.access import indices, load, store
from ..runtime.jit import inline, kernel, outline
from ..runtime.pointers import bind
from ..runtime.simd import LANES, Floats, fma, keep_first, total, zeros_like
from ..runtime.vectors import add_scaled, dot, fill
from .cg_state import (
    DIAGONAL,
    DOWNDATE,
    FLAT,
    GRADIENT,
    MEANS,
    PROBE,
    PRODUCT,
    REACHED_TARGET,
    REACHED_TOL,
    RESIDUAL,
    RUNNING,
    SCALES,
    SEARCH,
    THETA,
    UPDATE,
    State,
    add_standardised,
    set_direction,
    standardise,
)
from .orthant import accept_projection, begin_projection, choose_orthant, extend_move, would_cross
from .segments import Segment, record


@kernel
def restart(v: Floats, state: State, l1: Floats | None) -> None:
    """Go on from THETA and GRADIENT by steepest descent."""
    standardise(v, state, l1)
    if l1 is None:
        fill(v[RESIDUAL], v.shape[1], 0.0)
        add_standardised(v, state, 1.0, v[GRADIENT])
    else:
        choose_orthant(v, state, l1)
    n_free = 0
    for scale in v[SCALES]:
        n_free += scale > 0
    state.n_free, state.n_steps = n_free, 0
    state.squares = state.first_squares = dot(v[RESIDUAL], v[RESIDUAL])
    state.status = RUNNING
    if not state.squares + state.inactive_squares > state.target**2:
        state.status = REACHED_TARGET
    set_direction(v, state, 0.0)


@inline
def _finish_product(v: Floats, state: State, sums: Floats) -> tuple[float, float]:
    """Set PRODUCT from a pass at PROBE. Return the curvature, and ‖PROBE * MEANS‖²."""
    probe, width = v[PROBE], v.shape[1]
    plus, minus = dot(v[UPDATE], probe), dot(v[DOWNDATE], probe)
    on_diagonal = of_operand = of_means = zeros_like(0)
    for j in range(0, width, LANES):
        move, operand = load(probe, j), load(sums, j) * state.factor
        diagonal, shift = load(v[DIAGONAL], j) * move, load(v[MEANS], j) * move
        product = fma(-minus, load(v[DOWNDATE], j), operand) + diagonal
        store(v[PRODUCT], j, fma(plus, load(v[UPDATE], j), product))
        on_diagonal, of_operand = fma(diagonal, move, on_diagonal), fma(operand, move, of_operand)
        of_means = fma(shift, shift, of_means)
    main = 2 * state.factor * sums[width + LOSS_SUM] if state.is_on_rows else total(of_operand)
    return main - minus * minus + plus * plus + total(on_diagonal), total(of_means)


@inline
def _remove_basis(basis: Floats, count: int, residual: Floats) -> None:
    span = span_of(0, residual.size)
    for first in range(0, count, LANES):
        rows = indices(LANES, first, 1, count - first)
        dots = dot_rows(basis, rows, span, 0, residual, (rows, NO_HINT))
        shares = keep_first(count - first, dots * -1.0)
        next_tile = rows, LANES * residual.size
        add_rows(basis, rows, span, 0, shares, residual, next_tile)


@inline
def _meets_tol(v: Floats, state: State, l1: Floats | None) -> bool:
    tol = state.tol
    if l1 is None:
        return dot(v[GRADIENT], v[GRADIENT]) <= tol * tol
    squares = 0.0
    for j in range(l1.size):
        slope, sign = v[GRADIENT, j], np.sign(v[THETA, j])
        at_zero = soft_threshold(-slope, l1[j], state.positive and l1[j] > 0)
        squares += (slope + l1[j] * sign if sign else at_zero) ** 2
    return squares <= tol * tol


@inline
def _end_search(v: Floats, state: State, l1: Floats | None, has_moved: bool) -> bool:
    if not state.tries:
        restart(v, state, l1)
    return has_moved


@outline
def _use_product(v: Floats, state: State, l1: Floats | None, basis: Floats, sums: Floats) -> bool:
    """Use the pass at PROBE for one step, and set the next PROBE. Return whether theta moved."""
    width, residual = v.shape[1], v[RESIDUAL]
    curvature, of_means = _finish_product(v, state, sums)
    if l1 is not None and state.tries:
        return _end_search(v, state, l1, accept_projection(v, state, l1))

    length, slope = dot(v[SEARCH], v[SEARCH]), dot(residual, v[SEARCH])
    least = state.least_curvature * length + state.mean_rounding * of_means
    is_flat = not curvature > least
    # A slope that is only rounding must not be followed: along a flat direction it never ends.
    is_noise = not slope * slope > state.noise**2 * (length + of_means) * state.n_free
    step = -slope / (least if is_flat else curvature)
    crosses = False if l1 is None else would_cross(v, step)
    if is_noise or (is_flat and not crosses):
        if l1 is not None and state.has_left_orthant:
            return _end_search(v, state, l1, begin_projection(v, state, l1, False))
        if l1 is not None and state.n_steps and state.inactive_squares > state.squares:
            state.release_ratio = 1.0
            return _end_search(v, state, l1, False)
        state.status = REACHED_TARGET if is_noise else FLAT
        return False

    previous, count = state.squares, state.n_steps + 1
    if len(basis):
        fill(basis[count - 1], width, 0.0)
        add_scaled(basis[count - 1], width, 1 / math.sqrt(previous), residual)
    add_standardised(v, state, step, v[PRODUCT])
    _remove_basis(basis, count if len(basis) else 0, residual)
    state.squares, state.n_steps = dot(residual, residual), count
    is_spent = len(basis) > 0 and count >= state.n_free
    is_low = state.squares <= state.target**2

    if l1 is None:
        add_scaled(v[THETA], width, step, v[PROBE])
        add_scaled(v[GRADIENT], width, step, v[PRODUCT])
        state.cost += step * slope / 2
    else:
        leaves = extend_move(v, state, l1, step, crosses)
        if crosses and (leaves or is_flat or is_spent or is_low or count > 2 * state.n_free):
            return _end_search(v, state, l1, begin_projection(v, state, l1, is_flat))
        if (leaves or is_spent or is_low) and state.inactive_squares > state.target**2:
            return _end_search(v, state, l1, True)
    if is_spent or is_low:
        state.status = REACHED_TARGET
    set_direction(v, state, state.squares / previous)
    return not crosses


@kernel
def run_conjugate(
    operand: Any,
    v: Floats,
    state: State,
    l1: Floats | None,
    basis: Floats,
    segment: Segment,
    records: Floats,
    sums: Floats,
    scratch: Floats,
    control: int,
) -> int:
    """Make a segment's updates, and return the one reached.

    That is early if the status changes, the products run out, or the basis needs more rows.
    Each record is theta and then its cost.
    """
    task = bind(sum_one_part, (operand, v[PROBE], sums, scratch))
    update, next_record, n_records = segment.start, segment.first_record, 0
    while (
        update < segment.stop
        and state.status == RUNNING
        and state.n_products < state.most_products
        and not 0 < len(basis) <= state.n_steps
    ):
        if update == next_record:
            record(v[THETA], records[n_records])
            records[n_records, v.shape[1]] = state.cost
        sum_parts(task, sums, control)
        state.n_products += 1
        if _use_product(v, state, l1, basis, sums[0]):
            if update == next_record:
                next_record, n_records = next_record + segment.every, n_records + 1
            update += 1
            if state.tol >= 0 and _meets_tol(v, state, l1):
                state.status = REACHED_TOL
    return update
