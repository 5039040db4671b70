"""Stochastic variance-reduced gradient (SVRG; Johnson and Zhang, 2013) on standardised rows z.

    move -= rate * (gradient + mean(w * (z @ move) * z) + decay * move)

`move` is the displacement from the snapshot, and `gradient` the full gradient there. The sampled
term is proportional to the move, and so is its noise. A row's weight w is capped, so that the step
for an outlier cannot overshoot.

Updates are lazy, so that each touches only its rows' entries: the move is stored as
BASE + a * GRADIENT + b * LAZY_CENTRES. `_fold` periodically moves all of it into BASE.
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

# With p = x[pivot], z = SCALES * (x - CENTRES * p) - LAZY_CENTRES * p. The last term centres the
# columns that a sparse row may lack. The first, z's "stored part", is as sparse as the row.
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
        ("centres_base", "f8"),  # LAZY_CENTRES @ BASE
    ]
)


def _pivot_entry(data: Any, row: int, pivot: int) -> float:
    raise NotImplementedError


def _row_dots(data: Any, rows: Integers, at: int, p: float, v: Floats) -> Any:
    """Return rows[at]'s stored part dotted with BASE, GRADIENT, LAZY_CENTRES and itself."""
    raise NotImplementedError


def _add_row(data: Any, row: int, p: float, factor: float, v: Floats) -> None:
    """Add a multiple of a row's stored part to BASE."""
    raise NotImplementedError


@implements(_pivot_entry, RowMajor)
def _dense_pivot(data: RowMajor, row: int, pivot: int) -> float:
    return data.X[row, pivot] + 0.0 if pivot < data.X.shape[1] else 1.0


@inline
def _dense_part(data: RowMajor, row: int, j: int, p: float, v: Floats) -> Any:
    x = load_at(data.X, (row,), j, data.ones)
    return fma(-p, load(v[CENTRES], j), x[0]) * load(v[SCALES], j)


@implements(_row_dots, RowMajor)
def _dense_dots(data: RowMajor, rows: Integers, at: int, p: float, v: Floats) -> Any:
    row, ahead = rows[at], rows[at + (REQUEST_ROWS if v.shape[1] <= 64 else 2)]
    sums = zeros_like((0, 0, 0))
    prefetch(data.X, (ahead,), v.shape[1] - 1)
    for j in range(0, v.shape[1], LANES):
        prefetch(data.X, (ahead,), j)
        z = _dense_part(data, row, j, p, v)
        sums = fma((load(v[BASE], j), load(v[GRADIENT], j), z), z, sums)
    dots = totals(sums)
    return lane(dots, 0), lane(dots, 1), 0.0, lane(dots, 2)


@implements(_add_row, RowMajor)
def _add_dense(data: RowMajor, row: int, p: float, factor: float, v: Floats) -> None:
    for j in range(0, v.shape[1], LANES):
        store(v[BASE], j, fma(factor, _dense_part(data, row, j, p, v), load(v[BASE], j)))


@implements(_pivot_entry, SparseRows)
def _sparse_pivot(data: SparseRows, row: int, pivot: int) -> float:
    if pivot == data.d:
        return 1.0
    for place in entries(data, row):
        if data.columns[place] == pivot:
            return entry(data, place)[1]
    return 0.0


@implements(_row_dots, SparseRows)
def _sparse_dots(data: SparseRows, rows: Integers, at: int, p: float, v: Floats) -> Any:
    request_row(data, rows, at)
    base = gradient = centres = squares = 0.0
    if data.ones:
        z = v[SCALES, data.d] * (1 - v[CENTRES, data.d] * p)
        base, gradient, squares = z * v[BASE, data.d], z * v[GRADIENT, data.d], z * z
    for place in entries(data, rows[at]):
        j, value = entry(data, place)
        z = v[SCALES, j] * (value - v[CENTRES, j] * p)
        base, gradient = base + z * v[BASE, j], gradient + z * v[GRADIENT, j]
        centres, squares = centres + z * v[LAZY_CENTRES, j], squares + z * z
    return base, gradient, centres, squares


@implements(_add_row, SparseRows)
def _add_sparse(data: SparseRows, row: int, p: float, factor: float, v: Floats) -> None:
    if data.ones:
        v[BASE, data.d] += factor * v[SCALES, data.d] * (1 - v[CENTRES, data.d] * p)
    for place in entries(data, row):
        j, value = entry(data, place)
        v[BASE, j] += factor * v[SCALES, j] * (value - v[CENTRES, j] * p)


@inline
def _move_at(v: Floats, state: Any, j: int) -> Any:
    centred = fma(state.b, load(v[LAZY_CENTRES], j), load(v[BASE], j))
    return fma(state.a, load(v[GRADIENT], j), centred)


@outline
def _fold(v: Floats, state: Any) -> None:
    """Collect the move in BASE, apply L2's decay, and average it. Later moves weigh more."""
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
    """Make a segment's updates, which lie within one epoch. It records moves, not thetas.

    `factors` is scratch of shape (batch_size, 2), and `queues` is from `batch_queue`.
    """
    centres_gradient = dot(v[LAZY_CENTRES], v[GRADIENT])
    centres_squares, queue = dot(v[LAZY_CENTRES], v[LAZY_CENTRES]), queues[0]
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

        # Divide by the full batch size, or a short last batch would end the epoch on a noisy step.
        step, a, b = state.rate / order.batch_size, state.a, state.b
        centres_move = state.centres_base + a * centres_gradient + b * centres_squares
        for i in range(size):
            row = queue[cursor + i]
            p = _pivot_entry(data, row, state.pivot)
            base, gradient, centres, squares = _row_dots(data, queue, cursor + i, p, v)
            squares += p * (p * centres_squares - 2 * centres)
            weight = step * weight_at(data.weights, row)
            if weight * squares > 1:
                weight = 1 / squares
            factor = -weight * (base + a * gradient + b * centres - p * centres_move)
            factors[i, 0], factors[i, 1] = p, factor
            state.b -= factor * p
            state.centres_base += factor * centres
        for i in range(size):
            _add_row(data, queue[cursor + i], factors[i, 0], factors[i, 1], v)
        state.a -= step * size

        state.n_updates += 1
        cursor, position, until_fold = cursor + size, position + size, until_fold - 1
        if not until_fold:
            _fold(v, state)
            until_fold = state.fold_every
