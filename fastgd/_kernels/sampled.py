"""The loop of single-row and mini-batch descent."""

from typing import Any

from .batch import Segment, count_records, record, scaled_squares, segment_of
from .jit import inline, kernel, outline
from .order import Order, fill_rows
from .passes import run_pass
from .rows import (
    MAX_LOOKAHEAD,
    TILE,
    RowMajor,
    Span,
    Tile,
    add_gradient,
    add_rows,
    listed,
    lookahead,
    request,
    residual,
    span_of,
)
from .simd import (
    LANES,
    Floats,
    Integers,
    fma,
    lane,
    load,
    load_rows,
    load_tails,
    prefetch,
    store,
    take,
    totals,
    zeros_like,
)

QUEUE_SIZE = 4096
Steps = tuple[float, float, float, float]


@inline
def updates_per_epoch(order: Order) -> int:
    return (order.epoch_size + order.batch_size - 1) // order.batch_size


@inline
def stream_position(order: Order, update: int) -> int:
    """Return how many rows the updates before this one take."""
    per_epoch = updates_per_epoch(order)
    return update // per_epoch * order.epoch_size + update % per_epoch * order.batch_size


@inline
def _add_products(x: Any, theta: Any, sums: Any) -> Any:
    return (
        fma(x, theta, sums[0]),
        fma((x[1], x[2], x[3]), x[0], sums[1]),
        fma((x[2], x[3], x[3]), (x[1], x[1], x[2]), sums[2]),
    )


@inline
def _single_steps(
    data: RowMajor, span: Span, rows: Tile, ahead: Tile, theta: Floats, rate: float
) -> Steps:
    """Return the multiples of four rows that four single-row updates add to theta.

    An update that adds s * x changes the residual of a later row z by s * (x @ z). So
    the dot products need not wait for one another, and theta is swept once, not four times.
    """
    X, y, ones = data
    _, whole, d = span
    sums = zeros_like(rows), zeros_like((0, 0, 0)), zeros_like((0, 0, 0))
    if whole < d + ones:
        sums = _add_products(load_tails(X, rows, whole, d, ones), load(theta, whole), sums)
    j = 0
    while j < whole:
        prefetch(X, ahead, j >> 1)
        sums = _add_products(load_rows(X, rows, j), load(theta, j), sums)
        j += LANES
    alone = residual(totals(sums[0]), take(y, rows)) * -rate
    with_first, others = totals(sums[1]) * -rate, totals(sums[2]) * -rate
    a = lane(alone, 0)
    later = fma(a, with_first, zeros_like(0))
    b = lane(alone, 1) + lane(later, 0)
    c = fma(b, lane(others, 0), lane(alone, 2) + lane(later, 1))
    e = fma(c, lane(others, 2), fma(b, lane(others, 1), lane(alone, 3) + lane(later, 2)))
    return a, b, c, e


@inline
def _first(count: int, steps: Steps) -> Steps:
    a, b, c, e = steps
    return (
        a if count else 0.0,
        b if count > 1 else 0.0,
        c if count > 2 else 0.0,
        e if count > 3 else 0.0,
    )


@outline
def _record_within(data: RowMajor, rows: Tile, steps: Steps, theta: Floats, out: Floats) -> None:
    record(theta, out)
    add_rows(data.X, rows, span_of(0, data.X.shape[1]), data.ones, steps, out, (rows, 0))


@kernel
def run_updates(
    data: RowMajor,
    order: Order,
    theta: Floats,
    rate: float,
    segment: Segment,
    records: Floats,
    gradient: Floats,
    queues: Integers,
) -> None:
    """Make a segment's updates in place. `gradient` is zeros, and is left so.

    `queues` is (2, QUEUE_SIZE): the coming rows, and scratch for making them.
    """
    d, single = data.X.shape[1], order.batch_size == 1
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
            rows, ahead = listed(queue, cursor, count), listed(queue, cursor + distance, TILE)
            request(data, ahead)
            if single:
                steps = _single_steps(data, span, rows, ahead, theta, rate)
                while update <= next_record < update + count:
                    made = _first(next_record - update, steps)
                    _record_within(data, rows, made, theta, records[n_records])
                    next_record, n_records = next_record + segment.every, n_records + 1
                add_rows(
                    data.X, rows, span, data.ones, _first(count, steps), theta, (ahead, d >> 1)
                )
            else:
                add_gradient(data, span, rows, count, ahead, theta, gradient)
            cursor, position = cursor + count, position + count
        if not single:
            if update == next_record:
                record(theta, records[n_records])
                next_record, n_records = next_record + segment.every, n_records + 1
            j, step = 0, -rate / size
            while j < theta.size:
                store(theta, j, fma(step, load(gradient, j), load(theta, j)))
                store(gradient, j, 0.0)
                j += LANES
        update += size if single else 1
        in_epoch = in_epoch + size if in_epoch + size < order.epoch_size else 0


@kernel
def run_tested_epochs(
    data: RowMajor,
    order: Order,
    theta: Floats,
    rate: float,
    segment: Segment,
    records: Floats,
    gradient: Floats,
    queues: Integers,
    scales: Floats,
    bound: float,
    sums: Floats,
    scratch: Floats,
) -> int:
    """Run `run_updates`, with the test of `descend` at epoch ends. Return the update reached."""
    per_epoch, update = updates_per_epoch(order), segment.start
    while update < segment.stop:
        epoch_end = (update // per_epoch + 1) * per_epoch
        piece = segment_of(update, min(epoch_end, segment.stop), segment.every)
        run_updates(data, order, theta, rate, piece, records, gradient, queues)
        update, records = piece.stop, records[count_records(piece, piece.stop) :]
        if update == epoch_end:
            run_pass(data, theta, sums, scratch, queues[0][:0], 0)
            if scaled_squares(sums[0], scales) <= bound:
                break
    return update
