"""Passes over some of the rows. They give the gradient alone."""

from typing import NamedTuple

import numpy as np

from .jit import implements, inline
from .order import Order, fill_rows
from .passes import BLOCK_ROWS, sum_part
from .rows import (
    TILE,
    RowMajor,
    add_gradient,
    add_scaled,
    fill,
    listed,
    lookahead,
    request,
    span_of,
)
from .simd import LANES, Floats, Integers, prefetch

_WARM_UP_COLUMNS = 256


class Selection(NamedTuple):
    """Rows by index."""

    data: RowMajor
    rows: Integers


class Batches(NamedTuple):
    """An order's batches, each large enough for threads to share.

    `window` tells them the current one's start and end in the stream. Each worker's
    scratch has 2 * BLOCK_ROWS more items, for its rows.
    """

    data: RowMajor
    order: Order
    window: Integers


@inline
def _share(start: int, end: int, part: int, n_parts: int) -> tuple[int, int]:
    """Return one part of a range, cut between tiles."""
    n_tiles = (end - start + TILE - 1) // TILE
    low, high = n_tiles * part // n_parts * TILE, n_tiles * (part + 1) // n_parts * TILE
    return start + low, min(start + high, end)


@inline
def _add_block(data: RowMajor, rows: Integers, theta: Floats, out: Floats, scratch: Floats) -> None:
    span, distance = span_of(0, data.X.shape[1]), lookahead(data)
    fill(scratch, theta.size, 0.0)
    for i in range(-distance // TILE * TILE, rows.size, TILE):  # early, to start prefetching
        first_ahead = max(0, min(i + distance, rows.size - 1))
        ahead = listed(rows, first_ahead, rows.size - first_ahead)
        request(data, span, ahead)
        if i >= 0:
            count = min(TILE, rows.size - i)
            add_gradient(data, span, listed(rows, i, count), count, (ahead, 0), theta, scratch)
        else:  # no sweep runs yet to prefetch the rest of these rows
            for j in range(0, min(span[1], _WARM_UP_COLUMNS), LANES):
                prefetch(data.X, ahead, j)
    add_scaled(out, theta.size, 1.0, scratch)


@implements(sum_part, Selection)
def _sum_selected(
    selection: Selection, theta: Floats, part: int, n_parts: int, out: Floats, scratch: Floats
) -> None:
    data, rows = selection
    start, end = _share(0, rows.size, part, n_parts)
    fill(out, theta.size, 0.0)
    for first in range(start, end, BLOCK_ROWS):
        _add_block(data, rows[first : min(first + BLOCK_ROWS, end)], theta, out, scratch)


@implements(sum_part, Batches)
def _sum_batch(
    batches: Batches, theta: Floats, part: int, n_parts: int, out: Floats, scratch: Floats
) -> None:
    data, order, window = batches
    start, end = _share(window[0], window[1], part, n_parts)
    queues = scratch[theta.size :].view(np.int64)
    fill(out, theta.size, 0.0)
    for first in range(start, end, BLOCK_ROWS):
        rows = queues[: min(BLOCK_ROWS, end - first)]
        fill_rows(order, first, rows, queues[BLOCK_ROWS:])
        _add_block(data, rows, theta, out, scratch)
