"""The loop of single-row and mini-batch descent."""

from typing import Any

from .batch import Segment, Test, count_records, has_converged, record, segment_of
from .jit import kernel
from .order import Order, fill_rows, stream_position, updates_per_epoch
from .passes import run_pass
from .rows import (
    MAX_LOOKAHEAD,
    TILE,
    RowMajor,
    add_gradient,
    add_rows,
    fill,
    listed,
    lookahead,
    request,
    span_of,
)
from .rule import move
from .simd import Floats, Integers
from .singles import can_tile, find_products, find_steps

QUEUE_SIZE = 4096


@kernel
def run_updates(
    data: RowMajor,
    order: Order,
    theta: Floats,
    rule: Any,
    segment: Segment,
    records: Floats,
    gradient: Floats,
    queues: Integers,
) -> None:
    """Make a segment's updates in place. `gradient` is zeros, and is left so.

    `queues` is (2, QUEUE_SIZE): the coming rows, and scratch for making them.
    """
    d, single = data.X.shape[1], order.batch_size == 1 and can_tile(rule)
    span, distance, queue = span_of(0, d), lookahead(data), queues[0]
    update, next_record, n_records = segment.start, segment.first_record, 0
    position, last = stream_position(order, update), stream_position(order, segment.stop)
    in_epoch, cursor, queued = position % order.epoch_size, 0, 0
    while update < segment.stop:
        # Single rows go in tiles aligned to the epoch, so that segments round alike.
        size = min(TILE - in_epoch % TILE, segment.stop - update) if single else order.batch_size
        size = min(size, order.epoch_size - in_epoch)
        end = position + size
        while position < end:
            if cursor + distance + TILE > queued:
                cursor, queued = 0, min(queue.size, last - position + MAX_LOOKAHEAD + TILE)
                fill_rows(order, position, queue[:queued], queues[1])
            count = min(TILE, end - position)
            rows, ahead = listed(queue, cursor, count), listed(queue, cursor + distance, count)
            request(data, span, ahead)
            if single:
                products = find_products(data, span, rows, ahead, theta)
                while update <= next_record < update + count:
                    out, made = records[n_records][: theta.size], next_record - update
                    record(theta, out)
                    steps = find_steps(rule, data, rows, products, update, made, out)
                    add_rows(data.X, rows, span, data.ones, steps, out, (ahead, 0))
                    next_record, n_records = next_record + segment.every, n_records + 1
                steps = find_steps(rule, data, rows, products, update, count, theta)
                add_rows(data.X, rows, span, data.ones, steps, theta, (ahead, d >> 1))
            else:
                add_gradient(data, span, rows, count, (ahead, 0), theta, gradient)
            cursor, position = cursor + count, position + count
        if not single:
            if update == next_record:
                record(theta, records[n_records])
                next_record, n_records = next_record + segment.every, n_records + 1
            move(rule, update, theta, gradient, size + 0.0)
            fill(gradient, theta.size, 0.0)
        update += size if single else 1
        in_epoch = in_epoch + size if in_epoch + size < order.epoch_size else 0


@kernel
def run_tested_epochs(
    data: RowMajor,
    order: Order,
    theta: Floats,
    rule: Any,
    segment: Segment,
    records: Floats,
    gradient: Floats,
    queues: Integers,
    test: Test,
    sums: Floats,
    scratch: Floats,
) -> int:
    """Run `run_updates`, with the test of `descend` at epoch ends. Return where it held, or 0."""
    per_epoch, update = updates_per_epoch(order), segment.start
    while update < segment.stop:
        epoch_end = (update // per_epoch + 1) * per_epoch
        piece = segment_of(update, min(epoch_end, segment.stop), segment.every)
        run_updates(data, order, theta, rule, piece, records, gradient, queues)
        update, records = piece.stop, records[count_records(piece, piece.stop) :]
        if update == epoch_end:
            run_pass(data, theta, sums, scratch, queues[0][:0], 0)
            if has_converged(rule, test, theta, sums[0], order.m + 0.0):
                return update
    return 0
