"""The loops of single-row and mini-batch descent."""

from typing import Any, NamedTuple

from .batch import Segment, Test, count_records, has_converged, record, segment_of
from .jit import implements, inline, kernel
from .order import Order, fill_rows, stream_position, updates_per_epoch
from .passes import run_pass
from .rows import MAX_LOOKAHEAD, TILE, RowMajor, add_rows, fill, lookahead, request, span_of
from .rule import move
from .scattered import add_listed
from .simd import LANES, Floats, Integers, halves, indices, look_up
from .singles import find_products, find_steps
from .team import ALONE

QUEUE_SIZE = 4096


class Tiled(NamedTuple):
    """The loop for single rows under a rule that `singles` allows.

    `queues` is (2, QUEUE_SIZE): the coming rows, and scratch for making them.
    """

    queues: Integers


class Summed(NamedTuple):
    """The loop for any other updates. `gradient` is zeros, and is left so."""

    queues: Integers
    gradient: Floats


def _loop(
    loop: Any,
    data: RowMajor,
    order: Order,
    theta: Floats,
    rule: Any,
    segment: Segment,
    records: Floats,
) -> None:
    raise NotImplementedError


@inline
def _refill(queues: Integers, order: Order, position: int, last: int) -> int:
    """Queue the rows from a position on. Return how many have enough others after them."""
    count = min(last - position, queues.shape[1] - MAX_LOOKAHEAD - LANES)
    fill_rows(order, position, queues[0][: count + MAX_LOOKAHEAD + LANES], queues[1])
    return count


@implements(_loop, Tiled)
def _update_by_tiles(
    loop: Tiled,
    data: RowMajor,
    order: Order,
    theta: Floats,
    rule: Any,
    segment: Segment,
    records: Floats,
) -> None:
    span, distance, queue = span_of(0, data.X.shape[1]), lookahead(data), loop.queues[0]
    update, next_record, n_records = segment.start, segment.first_record, 0
    in_epoch, cursor, queued = update % order.m, 0, 0
    while update < segment.stop:
        # Tiles are aligned to the epoch, so that segments round alike.
        count = min(TILE - (in_epoch & TILE - 1), segment.stop - update, order.m - in_epoch)
        if cursor + count > queued:
            cursor, queued = 0, _refill(loop.queues, order, update, segment.stop)
        rows = look_up(queue, indices(TILE, cursor, 1, count))
        ahead = look_up(queue, indices(TILE, cursor + distance, 1, TILE))
        early, late = halves(ahead)
        request(data, span, ahead)
        products = find_products(data, span, rows, early, theta)
        while next_record < update + count:
            out, made = records[n_records][: theta.size], next_record - update
            record(theta, out)
            steps = find_steps(rule, data, rows, products, update, made, out)
            add_rows(data.X, rows, span, data.ones, steps, out, (late, 0))
            next_record, n_records = next_record + segment.every, n_records + 1
        steps = find_steps(rule, data, rows, products, update, count, theta)
        add_rows(data.X, rows, span, data.ones, steps, theta, (late, 0))
        update, cursor = update + count, cursor + count
        in_epoch = in_epoch + count if in_epoch + count < order.m else 0


@implements(_loop, Summed)
def _update_by_sums(
    loop: Summed,
    data: RowMajor,
    order: Order,
    theta: Floats,
    rule: Any,
    segment: Segment,
    records: Floats,
) -> None:
    queue, gradient, distance = loop.queues[0], loop.gradient, lookahead(data)
    next_record, n_records = segment.first_record, 0
    position, last = stream_position(order, segment.start), stream_position(order, segment.stop)
    in_epoch, cursor, queued = position % order.epoch_size, 0, 0
    for update in range(segment.start, segment.stop):
        size = left = min(order.batch_size, order.epoch_size - in_epoch)
        while left:
            if cursor + min(left, LANES) > queued:
                cursor, queued = 0, _refill(loop.queues, order, position, last)
            # A batch is cut between tiles, so that segments round alike.
            count = left if cursor + left <= queued else (queued - cursor) & -LANES
            add_listed(data, queue, cursor, cursor + count, distance, theta, gradient)
            cursor, position, left = cursor + count, position + count, left - count
        if update == next_record:
            record(theta, records[n_records])
            next_record, n_records = next_record + segment.every, n_records + 1
        move(rule, update, theta, gradient, size + 0.0)
        fill(gradient, theta.size, 0.0)
        in_epoch = in_epoch + size if in_epoch + size < order.epoch_size else 0


@kernel
def run_updates(
    loop: Any,
    data: RowMajor,
    order: Order,
    theta: Floats,
    rule: Any,
    segment: Segment,
    records: Floats,
) -> None:
    """Make a segment's updates in place."""
    _loop(loop, data, order, theta, rule, segment, records)


@kernel
def run_tested_epochs(
    loop: Any,
    data: RowMajor,
    order: Order,
    theta: Floats,
    rule: Any,
    segment: Segment,
    records: Floats,
    test: Test,
    sums: Floats,
    scratch: Floats,
) -> int:
    """Run `run_updates`, with the test of `descend` at epoch ends. Return where it held, or 0."""
    per_epoch, update = updates_per_epoch(order), segment.start
    while update < segment.stop:
        epoch_end = (update // per_epoch + 1) * per_epoch
        piece = segment_of(update, min(epoch_end, segment.stop), segment.every)
        run_updates(loop, data, order, theta, rule, piece, records)
        update, records = piece.stop, records[count_records(piece, piece.stop) :]
        if update == epoch_end:
            run_pass(data, theta, sums, scratch, ALONE)
            if has_converged(rule, test, theta, sums[0], order.m + 0.0):
                return update
    return 0
