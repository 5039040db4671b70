"""Variance-reduced sampled updates (SVRG) on standardised rows z, from an anchor.

    move -= rate * (slope + mean(w * (z @ move) * z) + decay * move)

`slope` is the gradient at the anchor. The rest vanishes with the move, and so does its noise.
A row's weight is capped, so that no outlier's own step overshoots.

An update touches only its rows' entries, since move = OWN + a * SLOPE + b * LATE. Every
so often those are folded into OWN, which is then decayed and added to a running average.
"""

from typing import Any

import numpy as np

from ..passes.csr import REQUEST_ROWS, entries, entry, request_row
from ..passes.layouts import RowMajor, SparseRows
from ..passes.sweeps import load_at, weight_at
from ..runtime.access import load, prefetch, store
from ..runtime.jit import implements, inline, kernel, outline
from ..runtime.simd import LANES, Floats, Integers, fma, lane, totals, zeros_like
from ..runtime.vectors import dot
from ..sampling.order import Order, stream_position
from ..sampling.queue import keep_listed
from .segments import Segment

# z = SCALES * (x - CENTRES * x[pivot]) - LATE * x[pivot], where LATE has the centring of
# the columns that a sparse row may lack.
SCALES, CENTRES, LAZY_CENTRES, GRADIENT, DECAY, BASE, AVERAGE = range(7)
N_VECTORS = AVERAGE + 1

STATE = np.dtype(
    [
        ("rate", "f8"),
        ("pivot", "i8"),
        ("fold_every", "i8"),
        ("n_updates", "i8"),
        ("a", "f8"),
        ("b", "f8"),
        ("centres_base", "f8"),  # LATE @ OWN
    ]
)


def _pivot_entry(data: Any, row: int, pivot: int) -> float:
    raise NotImplementedError


def _measure(data: Any, rows: Integers, at: int, level: float, v: Floats) -> Any:
    """Return the dot products of a row, less its LATE part, with OWN, SLOPE, LATE and itself."""
    raise NotImplementedError


def _add(data: Any, row: int, level: float, factor: float, v: Floats) -> None:
    """Add a multiple of a row, less its LATE part, to OWN."""
    raise NotImplementedError


@implements(_pivot_entry, RowMajor)
def _dense_pivot(data: RowMajor, row: int, pivot: int) -> float:
    return data.X[row, pivot] + 0.0 if pivot < data.X.shape[1] else 1.0


@inline
def _dense_part(data: RowMajor, row: int, j: int, level: float, v: Floats) -> Any:
    x = load_at(data.X, (row,), j, data.ones)
    return fma(-level, load(v[CENTRES], j), x[0]) * load(v[SCALES], j)


@implements(_measure, RowMajor)
def _measure_dense(data: RowMajor, rows: Integers, at: int, level: float, v: Floats) -> Any:
    row, ahead = rows[at], rows[at + (REQUEST_ROWS if v.shape[1] <= 64 else 2)]
    sums = zeros_like((0, 0, 0))
    prefetch(data.X, (ahead,), v.shape[1] - 1)
    for j in range(0, v.shape[1], LANES):
        prefetch(data.X, (ahead,), j)
        z = _dense_part(data, row, j, level, v)
        sums = fma((load(v[BASE], j), load(v[GRADIENT], j), z), z, sums)
    dots = totals(sums)
    return lane(dots, 0), lane(dots, 1), 0.0, lane(dots, 2)


@implements(_add, RowMajor)
def _add_dense(data: RowMajor, row: int, level: float, factor: float, v: Floats) -> None:
    for j in range(0, v.shape[1], LANES):
        store(v[BASE], j, fma(factor, _dense_part(data, row, j, level, v), load(v[BASE], j)))


@implements(_pivot_entry, SparseRows)
def _sparse_pivot(data: SparseRows, row: int, pivot: int) -> float:
    if pivot == data.d:
        return 1.0
    for place in entries(data, row):
        if data.columns[place] == pivot:
            return entry(data, place)[1]
    return 0.0


@implements(_measure, SparseRows)
def _measure_sparse(data: SparseRows, rows: Integers, at: int, level: float, v: Floats) -> Any:
    request_row(data, rows, at)
    own = slope = late = squares = 0.0
    if data.ones:
        z = v[SCALES, data.d] * (1 - v[CENTRES, data.d] * level)
        own, slope, squares = z * v[BASE, data.d], z * v[GRADIENT, data.d], z * z
    for place in entries(data, rows[at]):
        j, value = entry(data, place)
        z = v[SCALES, j] * (value - v[CENTRES, j] * level)
        own, slope = own + z * v[BASE, j], slope + z * v[GRADIENT, j]
        late, squares = late + z * v[LAZY_CENTRES, j], squares + z * z
    return own, slope, late, squares


@implements(_add, SparseRows)
def _add_sparse(data: SparseRows, row: int, level: float, factor: float, v: Floats) -> None:
    if data.ones:
        v[BASE, data.d] += factor * v[SCALES, data.d] * (1 - v[CENTRES, data.d] * level)
    for place in entries(data, row):
        j, value = entry(data, place)
        v[BASE, j] += factor * v[SCALES, j] * (value - v[CENTRES, j] * level)


@inline
def _move_at(v: Floats, state: Any, j: int) -> Any:
    return fma(
        state.a, load(v[GRADIENT], j), fma(state.b, load(v[LAZY_CENTRES], j), load(v[BASE], j))
    )


@outline
def _fold(v: Floats, state: Any) -> None:
    """Later moves weigh more in the average, as they have come further."""
    for j in range(0, v.shape[1], LANES):
        move = _move_at(v, state, j) * load(v[DECAY], j)
        store(v[BASE], j, move)
        store(v[AVERAGE], j, fma(np.float64(state.n_updates), move, load(v[AVERAGE], j)))
    state.a, state.b, state.centres_base = 0.0, 0.0, dot(v[LAZY_CENTRES], v[BASE])


@kernel
def run_svrg_updates(
    data: Any,
    order: Order,
    v: Floats,
    state: Any,
    segment: Segment,
    records: Floats,
    factors: Floats,
    queues: Integers,
) -> None:
    """Make a segment's updates, within one epoch. Each record is a move.

    `factors` is (batch_size, 2), and `queues` is as in `run_sparse_updates`.
    """
    centres_gradient, centres_squares, queue = (
        dot(v[LAZY_CENTRES], v[GRADIENT]),
        dot(v[LAZY_CENTRES], v[LAZY_CENTRES]),
        queues[0],
    )
    next_record, n_records = segment.first_record, 0
    position, last = stream_position(order, segment.start), stream_position(order, segment.stop)
    cursor, queued, until_fold = 0, 0, state.fold_every - state.n_updates % state.fold_every
    for update in range(segment.start, segment.stop):
        size = min(order.batch_size, last - position)
        cursor, queued = keep_listed(queues, order, position, last, size, cursor, queued)
        if update == next_record:
            for j in range(0, v.shape[1], LANES):
                store(records[n_records], j, _move_at(v, state, j))
            next_record, n_records = next_record + segment.every, n_records + 1

        # A short last batch takes a short step, or its noise would end the epoch.
        step, a, b = state.rate / order.batch_size, state.a, state.b
        centres_move = state.centres_base + a * centres_gradient + b * centres_squares
        for i in range(size):
            row = queue[cursor + i]
            level = _pivot_entry(data, row, state.pivot)
            own, slope, late, squares = _measure(data, queue, cursor + i, level, v)
            squares += level * (level * centres_squares - 2 * late)
            weight = step * weight_at(data.weights, row)
            if weight * squares > 1:
                weight = 1 / squares
            factor = -weight * (own + a * slope + b * late - level * centres_move)
            factors[i, 0], factors[i, 1] = level, factor
            state.b -= factor * level
            state.centres_base += factor * late
        for i in range(size):
            _add(data, queue[cursor + i], factors[i, 0], factors[i, 1], v)
        state.a -= step * size

        state.n_updates += 1
        cursor, position, until_fold = cursor + size, position + size, until_fold - 1
        if not until_fold:
            _fold(v, state)
            until_fold = state.fold_every
