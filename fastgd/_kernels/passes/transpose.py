"""Rows of column-major data, copied into a small row-major block.

Each value of a scattered row lies in a cache line of its own. So the rows are first sorted,
roughly: those that share a line or a page are then read together.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..runtime.access import indices, prefetch, put, take
from ..runtime.fork_join import fork_join, part_of, tiles_of
from ..runtime.jit import inline, kernel
from ..runtime.pointers import bind
from ..runtime.simd import LANES, Floats, Integers, transposed
from ..sampling.order import DECK, SEQUENTIAL, Order, fill_rows
from .layouts import ColumnMajor
from .sweeps import CACHED_BYTES, load_at

N_BUCKETS = 2 * DECK  # of the sort. As many rows are listed at a time, in the same scratch.
_STRIPE = 64  # columns that are enough for a part
_PICKED = 1024  # rows at a time: their lines in the copy stay near for the next columns
_ROWS = 64  # at a time, when all are copied
_AHEAD = 32  # rows
_FEW_COLUMNS = 8  # which gain less from the sort than it costs


class Gathered(NamedTuple):
    """Where the copies go."""

    X: NDArray[Any]
    y: NDArray[Any]
    weights: Floats | None


@inline
def _list_part(job: Any, part: int, worker: int) -> None:
    order, first, listed, scratch, n_parts = job
    start, end = part_of(listed.size, part, n_parts)
    for at in range(start, end, N_BUCKETS):
        fill_rows(order, first + at, listed[at : min(at + N_BUCKETS, end)], scratch[part])


@inline
def _sort_roughly(
    listed: Integers, m: int, counts: Integers, rows: Integers, places: Integers
) -> None:
    """Set `rows` to those listed, in the order of their leading bits, and their `places` there."""
    shift = 0
    while m >> shift >= counts.size - 1:
        shift += 1
    for k in range(counts.size):
        counts[k] = 0
    for row in listed:
        counts[np.uint64((row >> shift) + 1)] += 1
    for k in range(1, counts.size):
        counts[k] += counts[k - 1]
    for i in range(listed.size):
        bucket = np.uint64(listed[i] >> shift)
        at = np.uint64(counts[bucket])
        rows[at], places[at] = listed[i], i
        counts[bucket] += 1


@inline
def _copy_values(
    values: NDArray[Any] | None, rows: Integers, places: Integers, start: int, end: int, out: Any
) -> None:
    if values is not None:
        for k in range(start, end):
            later = np.uint64(min(k + 2 * _AHEAD, rows.size - 1))
            prefetch(values, (rows[later],), 0)
            out[np.uint64(places[np.uint64(k)])] = values[np.uint64(rows[np.uint64(k)])]


@inline
def _copy_part(job: Any, part: int, worker: int) -> None:
    data, rows, places, out, n_parts = job
    columns, d = data.columns, len(data.columns)
    is_far = columns.size * columns.itemsize > CACHED_BYTES
    (start, end), low, high = part_of(rows.size, part, n_parts), 0, d
    _copy_values(data.y, rows, places, start, end, out.y)
    _copy_values(data.weights, rows, places, start, end, out.weights)
    if d >= _STRIPE * n_parts:  # whole columns make longer runs
        (low, high), start, end = tiles_of(0, d, part, n_parts), 0, rows.size
    for first in range(start, end, _PICKED):
        last = min(first + _PICKED, end)
        for j in range(low, high, LANES):
            count = min(LANES, d - j)
            tile = indices(LANES, j, 1, count)
            for k in range(first, last):
                if is_far:
                    prefetch(columns, tile, rows[np.uint64(min(k + _AHEAD, end - 1))])
                place = (places[np.uint64(k)],)
                prefetch(out.X, place, j + 3 * LANES)
                put(out.X, place, j, count, (take(columns, tile, rows[np.uint64(k)]),))


@kernel
def gather_rows(
    data: ColumnMajor,
    order: Order,
    first: int,
    out: Gathered,
    lists: Integers,
    scratch: Integers,
    control: int,
) -> None:
    """Copy out the rows of an order's stream, from position `first`.

    `lists` is (3, rows), and `scratch` has N_BUCKETS items for each part of the work.
    """
    listed, rows, places, n_parts = lists[0], lists[1], lists[2], len(scratch)
    fork_join(bind(_list_part, (order, first, listed, scratch, n_parts)), n_parts, control)
    if len(data.columns) > _FEW_COLUMNS and order.key != SEQUENTIAL:
        _sort_roughly(listed, order.m, scratch[0], rows, places)
    else:
        rows = listed
        for i in range(rows.size):
            places[i] = i
    fork_join(bind(_copy_part, (data, rows, places, out, n_parts)), n_parts, control)


@inline
def _copy_in_turn(job: Any, part: int, worker: int) -> None:
    data, X, n_parts = job
    m, d = X.shape
    start, end = part_of(m, part, n_parts)
    for first in range(start, end, _ROWS):
        for j in range(0, d, LANES):
            tile = indices(LANES, j, 1, d - j)
            for row in range(first, min(first + _ROWS, end), LANES):
                square = transposed(load_at(data.columns, tile, row, 0))
                put(X, indices(LANES, row, 1, end - row), j, min(LANES, d - j), square)


@kernel
def copy_rows(data: ColumnMajor, X: NDArray[Any], n_parts: int, control: int) -> None:
    """Set `X` to all of the data's."""
    fork_join(bind(_copy_in_turn, (data, X, n_parts)), n_parts, control)
