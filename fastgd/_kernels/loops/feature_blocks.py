"""Small batches of wide rows, whose columns are divided among threads (model parallelism).

Each thread keeps one block of theta in its cache, and only the rows' predictions pass between
threads. One round updates each block, and then finds its share of the next batch's predictions.
"""

from typing import Any, NamedTuple

import numpy as np

from ..model.loss import loss_terms
from ..model.update_rule import apply_update
from ..passes.layouts import RowMajor
from ..passes.sweeps import (
    CACHED_BYTES,
    NO_HINT,
    PAIR,
    TILE,
    Tile,
    add_gradients,
    predict_rows,
    span_of,
    weigh,
)
from ..runtime.access import indices, load, look_up, shifted, store, take
from ..runtime.fork_join import fork_join, tiles_of
from ..runtime.jit import implements, inline, outline
from ..runtime.pointers import bind
from ..runtime.simd import (
    LANES,
    Floats,
    Integers,
    aligned_rows,
    aligned_zeros,
    keep_first,
    padded,
    zeros_like,
)
from ..runtime.vectors import fill
from ..sampling.order import stream_position
from ..sampling.queue import batch_queue, keep_listed
from .minibatch import Job, make_updates
from .segments import record

# A round's fields: its place in the queue, its update, and the sizes of that batch and the next.
_CURSOR, _UPDATE, _N_ROWS, _N_NEXT = range(4)
_LISTED = 3  # batches: the update's, the next, and one to prefetch
_Block = tuple[int, int, int]  # its number, and where it starts and ends in theta


class FeatureBlocks(NamedTuple):
    """The loop's memory. `gradient` must be zeros, and is left so."""

    queue: Integers  # a `batch_queue` for _LISTED batches
    gradient: Floats
    predictions: Floats  # each block's share of a batch's predictions, padded
    derivatives: Floats
    round: Integers


def new_feature_blocks(batch_size: int, width: int, n_blocks: int) -> FeatureBlocks:
    vectors = aligned_rows(n_blocks + 1, padded(batch_size))
    queue, gradient = batch_queue(_LISTED * batch_size), aligned_zeros(width)
    return FeatureBlocks(queue, gradient, vectors[1:], vectors[0], np.zeros(4, np.int64))


@inline
def _sweep_tile(job: Any, block: _Block, places: Tile, k: int, is_update: bool) -> None:
    """Add the gradient of a tile from a batch's row k, or predict it. Prefetch the next batch."""
    loop, data, batch_size, theta, _ = job
    X, queue, (number, low, high) = data.X, loop.queue[0], block
    span = span_of(low, min(high, X.shape[1]))
    ones = data.ones * (high == theta.size)  # the intercept is in the last block
    own = RowMajor(X, data.y, ones, None, data.loss)
    rows, ahead = look_up(queue, places), look_up(queue, shifted(places, batch_size))
    hint = ahead, low if X.size * X.itemsize >= CACHED_BYTES else NO_HINT
    if is_update:
        add_gradients(own, span, rows, hint, load(loop.derivatives, k), loop.gradient[low:])
    else:
        store(loop.predictions[number], k, predict_rows(own, span, rows, hint, theta[low:]))


@outline
def _sweep(job: Any, block: _Block, at: int, n_rows: int, is_update: bool) -> None:
    k = 0
    while k < n_rows:
        if n_rows - k > TILE:
            _sweep_tile(job, block, indices(LANES, at + k, 1, n_rows - k), k, is_update)
        elif n_rows - k > PAIR:
            _sweep_tile(job, block, indices(TILE, at + k, 1, n_rows - k), k, is_update)
        else:
            _sweep_tile(job, block, indices(PAIR, at + k, 1, n_rows - k), k, is_update)
        k += LANES


@inline
def _work_on_block(job: Any, number: int, worker: int) -> None:
    loop, _, _, theta, rule = job
    at, n_rows = loop.round[_CURSOR], loop.round[_N_ROWS]
    low, high = tiles_of(0, theta.size, number, len(loop.predictions))
    block = number, low, high
    if n_rows:
        _sweep(job, block, at, n_rows, True)
        apply_update(rule, loop.round[_UPDATE], theta, loop.gradient, n_rows + 0.0, low, high)
        fill(loop.gradient[low:], high - low, 0.0)
    _sweep(job, block, at + n_rows, loop.round[_N_NEXT], False)


@inline
def _find_derivatives(loop: FeatureBlocks, data: RowMajor, at: int, n_rows: int) -> None:
    for k in range(0, n_rows, LANES):
        rows, sums = look_up(loop.queue[0], indices(LANES, at + k, 1, n_rows - k)), zeros_like(0)
        for block in range(len(loop.predictions)):
            sums = sums + load(loop.predictions[block], k)
        derivatives = keep_first(n_rows - k, loss_terms(data.loss, sums, take(data.y, rows, 0))[1])
        store(loop.derivatives, k, weigh(derivatives, data.weights, rows))


@implements(make_updates, FeatureBlocks)
def _update_by_blocks(loop: FeatureBlocks, job: Job, control: int) -> None:
    data, order, theta, rule, segment, records = job
    batch_size, next_record, n_records = order.batch_size, segment.first_record, 0
    task = bind(_work_on_block, (loop, data, batch_size, theta, rule))
    position, last = stream_position(order, segment.start), stream_position(order, segment.stop)
    cursor, queued, n_rows, reach = 0, 0, 0, _LISTED * batch_size
    for update in range(segment.start, segment.stop + 1):  # the first round only predicts
        n_next = min(stream_position(order, update + 1), last) - position - n_rows
        cursor, queued = keep_listed(
            loop.queue, order, position, last + reach, reach, cursor, queued
        )
        loop.round[_CURSOR], loop.round[_UPDATE] = cursor, update - 1
        loop.round[_N_ROWS], loop.round[_N_NEXT] = n_rows, n_next
        fork_join(task, len(loop.predictions), control)
        if update == next_record and n_next:
            record(theta, records[n_records])
            next_record, n_records = next_record + segment.every, n_records + 1
        cursor, position, n_rows = cursor + n_rows, position + n_rows, n_next
        _find_derivatives(loop, data, cursor, n_rows)
