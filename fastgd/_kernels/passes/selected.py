"""Passes over some of the rows. They give the gradient alone."""

from typing import NamedTuple

import numpy as np

from ..model.loss import loss_terms
from ..runtime.access import indices, look_up, prefetch, shifted, take
from ..runtime.fork_join import tiles_of
from ..runtime.jit import implements, inline
from ..runtime.simd import LANES, Floats, Integers, keep_first
from ..runtime.vectors import add_scaled, fill
from ..sampling.order import Order, fill_rows
from .base import BLOCK_ROWS, sum_part
from .layouts import RowMajor
from .sweeps import (
    PAIR,
    TILE,
    Span,
    Tile,
    add_gradients,
    lookahead,
    predict_rows,
    prefetch_rows,
    span_of,
    weigh,
)

_WARM_UP_COLUMNS = 256


class Selection(NamedTuple):
    """Rows by index."""

    data: RowMajor
    rows: Integers


class Batches(NamedTuple):
    """An order's batches, each large enough for threads to share.

    `window` holds the current batch's start and end in the order's stream. Each worker's
    scratch has 2 * BLOCK_ROWS more items, in which it lists its rows.
    """

    data: RowMajor
    order: Order
    window: Integers


@inline
def _add_tile(
    data: RowMajor,
    span: Span,
    rows: Integers,
    places: Tile,
    count: int,
    distance: int,
    theta: Floats,
    out: Floats,
) -> None:
    ahead = look_up(rows, shifted(places, distance))
    hint = ahead, prefetch_rows(data, span, ahead, distance)
    tile = look_up(rows, places)
    predictions = predict_rows(data, span, tile, hint, theta)
    derivatives = keep_first(count, loss_terms(data.loss, predictions, take(data.y, tile, 0))[1])
    add_gradients(data, span, tile, hint, weigh(derivatives, data.weights, tile), out)


@inline
def add_listed(
    data: RowMajor, rows: Integers, at: int, end: int, distance: int, theta: Floats, out: Floats
) -> None:
    """Add the gradients of rows[at:end] to `out`, and prefetch those listed `distance` later."""
    d = data.X.shape[1]
    span = span_of(0, d)
    while d < LANES <= end - at:  # a constant span lets LLVM remove the sweeps' loops
        _add_tile(data, (0, 0, d), rows, indices(LANES, at, 1, LANES), LANES, distance, theta, out)
        at += LANES
    while end - at >= LANES:
        _add_tile(data, span, rows, indices(LANES, at, 1, LANES), LANES, distance, theta, out)
        at += LANES
    while end - at > PAIR:
        count = min(TILE, end - at)
        _add_tile(data, span, rows, indices(TILE, at, 1, count), count, distance, theta, out)
        at += count
    if at < end:
        _add_tile(data, span, rows, indices(PAIR, at, 1, end - at), end - at, distance, theta, out)


@inline
def _add_block(data: RowMajor, rows: Integers, theta: Floats, out: Floats, scratch: Floats) -> None:
    span, distance = span_of(0, data.X.shape[1]), lookahead(data)
    for row in rows[:distance]:  # no sweep runs before these to prefetch them
        prefetch_rows(data, span, (row,), distance)
        for j in range(0, min(span[1], _WARM_UP_COLUMNS), LANES):
            prefetch(data.X, (row,), j)
    fill(scratch, theta.size, 0.0)
    at = 0
    while at < rows.size:  # prefetch less far ahead as the list runs out
        end = at + max(0, rows.size - at - distance & -LANES) if distance else rows.size
        add_listed(data, rows, at, end, distance, theta, scratch)
        at, distance = end, distance >> 1
    add_scaled(out, theta.size, 1.0, scratch)


@implements(sum_part, Selection)
def _sum_selected(
    selection: Selection, theta: Floats, part: int, n_parts: int, out: Floats, scratch: Floats
) -> None:
    data, rows = selection
    start, end = tiles_of(0, rows.size, part, n_parts)
    fill(out, out.size, 0.0)
    for first in range(start, end, BLOCK_ROWS):
        _add_block(data, rows[first : min(first + BLOCK_ROWS, end)], theta, out, scratch)


@implements(sum_part, Batches)
def _sum_batch(
    batches: Batches, theta: Floats, part: int, n_parts: int, out: Floats, scratch: Floats
) -> None:
    data, order, window = batches
    start, end = tiles_of(window[0], window[1], part, n_parts)
    queues = scratch[theta.size :].view(np.int64)
    fill(out, theta.size, 0.0)
    for first in range(start, end, BLOCK_ROWS):
        rows = queues[: min(BLOCK_ROWS, end - first)]
        fill_rows(order, first, rows, queues[BLOCK_ROWS:])
        _add_block(data, rows, theta, out, scratch)
