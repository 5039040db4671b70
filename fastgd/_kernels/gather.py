"""Rows of column-major data, copied into a small row-major block.

Each value of a scattered row lies in a cache line of its own. So the rows are first sorted,
roughly: those that share a line or a page are then read together.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .access import indices, prefetch, put, take
from .jit import inline, kernel
from .layouts import ColumnMajor
from .pointers import bind
from .rows import load_at
from .simd import LANES, Integers, transposed
from .team import part_of, share

_COLUMNS = 128  # at a time: their lines stay in the first cache level for the next rows
_ROWS = 64  # at a time, when all are copied
_IN_FLIGHT = 512  # values asked for ahead of their use


@inline
def _sort_roughly(rows: Integers, m: int, counts: Integers, places: Integers) -> None:
    """Set `places` to the positions in `rows`, in the order of the rows' leading bits."""
    if not counts.size:
        for i in range(rows.size):
            places[i] = i
        return
    shift = 0
    while m >> shift >= counts.size - 1:
        shift += 1
    for row in rows:
        counts[np.uint64((row >> shift) + 1)] += 1
    for k in range(1, counts.size):
        counts[k] += counts[k - 1]
    for i in range(rows.size):
        bucket = np.uint64(rows[i] >> shift)
        places[np.uint64(counts[bucket])] = i
        counts[bucket] += 1


@inline
def _copy_part(job: Any, part: int, worker: int) -> None:
    data, rows, places, X, y, n_parts = job
    columns, d = data.columns, len(data.columns)
    start, end = part_of(rows.size, part, n_parts)
    for first in range(0, d, _COLUMNS):
        last = min(first + _COLUMNS, d)
        distance = min(32, _IN_FLIGHT // (last - first))
        for k in range(start, end):
            i, later = places[np.uint64(k)], places[np.uint64(min(k + distance, end - 1))]
            row, ahead = rows[np.uint64(i)], rows[np.uint64(later)]
            for j in range(first, last, LANES):
                count = min(LANES, d - j)
                tile = indices(LANES, j, 1, count)
                prefetch(columns, tile, ahead)
                prefetch(X, (later,), j)
                put(X, (i,), j, count, (take(columns, tile, row),))
            if first == 0:
                prefetch(data.y, (ahead,), 0)
                y[np.uint64(i)] = data.y[np.uint64(row)]


@kernel
def gather_rows(
    data: ColumnMajor,
    rows: Integers,
    counts: Integers,
    places: Integers,
    X: NDArray[Any],
    y: NDArray[Any],
    n_parts: int,
    board: int,
) -> None:
    """Set `X` and `y` to the data's, at the rows.

    `counts` is zeros, or empty to leave the rows unsorted, and `places` is scratch.
    """
    _sort_roughly(rows, data.y.size, counts, places)
    share(bind(_copy_part, (data, rows, places, X, y, n_parts)), n_parts, board)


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
def copy_rows(data: ColumnMajor, X: NDArray[Any], n_parts: int, board: int) -> None:
    """Set `X` to all of the data's."""
    share(bind(_copy_in_turn, (data, X, n_parts)), n_parts, board)
