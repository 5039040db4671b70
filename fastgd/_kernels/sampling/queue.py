"""The indices of an order's coming rows, listed a chunk at a time, with double buffering.

While a loop uses one chunk, a second thread, if there is one, lists the next. A queue has four
rows: the two chunks, scratch, and the request for the next chunk.
"""

from typing import Any

import numpy as np

from ..passes.csr import REQUEST_ROWS
from ..passes.sweeps import MAX_LOOKAHEAD
from ..runtime.fork_join import fork, join, run_part
from ..runtime.jit import inline, outline
from ..runtime.simd import LANES, Integers
from .order import Order, fill_rows

QUEUE_SIZE = 4096
# A chunk is followed by enough rows to finish its last tile, and to look ahead from there.
_SLACK = MAX_LOOKAHEAD + 2 * LANES
CHUNK = QUEUE_SIZE - _SLACK
_SCRATCH, _REQUEST = 2, 3
_FIRST, _LAST, _SIDE = range(3)


def empty_queue() -> Integers:
    return np.empty((4, QUEUE_SIZE), np.int64)


@inline
def list_chunk(job: Any, part: int, worker: int) -> None:
    order, queue = job
    first, count = queue[_REQUEST, _FIRST], queue[_REQUEST, _LAST] - queue[_REQUEST, _FIRST]
    rows = queue[queue[_REQUEST, _SIDE]][: min(count, CHUNK) + _SLACK]
    fill_rows(order, first, rows, queue[_SCRATCH])


@inline
def begin_queue(task: tuple[int, int], queue: Integers, first: int, last: int, control: int) -> int:
    """List the stream's positions first:last with a bound `list_chunk`.

    Return the queue's row that has the first chunk. The caller must end with `join`.
    """
    queue[_REQUEST, _FIRST], queue[_REQUEST, _LAST], queue[_REQUEST, _SIDE] = first, last, 0
    run_part(task, 1)
    return _ask_for_next(task, queue, control)


@outline
def next_chunk(task: tuple[int, int], queue: Integers, control: int) -> int:
    if control:
        join(control)
    else:
        run_part(task, 1)
    return _ask_for_next(task, queue, control)


@inline
def _ask_for_next(task: tuple[int, int], queue: Integers, control: int) -> int:
    side = queue[_REQUEST, _SIDE]
    queue[_REQUEST, _FIRST] += CHUNK
    queue[_REQUEST, _SIDE] = 1 - side
    if control and queue[_REQUEST, _FIRST] < queue[_REQUEST, _LAST]:
        fork(task, 2, control)  # part 0 is the use of this chunk, and part 1 the next
    return int(side)


def batch_queue(batch_size: int) -> Integers:
    """Return the queue of a loop that needs a whole batch listed at once, for `keep_listed`."""
    return np.empty((2, batch_size + REQUEST_ROWS + QUEUE_SIZE), np.int64)


@inline
def keep_listed(
    queue: Integers, order: Order, position: int, last: int, size: int, cursor: int, queued: int
) -> tuple[int, int]:
    """Refill queue[0] from the stream's `position`, unless `size` rows follow the cursor.

    REQUEST_ROWS more are kept listed, for prefetching. Return the new cursor and queue length.
    """
    if cursor + size + REQUEST_ROWS > queued:
        cursor, queued = 0, min(queue.shape[1], last - position + REQUEST_ROWS)
        fill_rows(order, position, queue[0][:queued], queue[1])
    return cursor, queued
