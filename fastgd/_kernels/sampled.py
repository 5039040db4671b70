"""The loop of single-row and mini-batch descent."""

from typing import Any

from .batch import Segment, Test, count_records, has_converged, record, segment_of
from .jit import inline, kernel
from .order import Order, fill_rows, stream_position, updates_per_epoch
from .passes import run_pass
from .rows import (
    MAX_LOOKAHEAD,
    TILE,
    RowMajor,
    Span,
    Tile,
    add_gradient,
    add_rows,
    fill,
    listed,
    lookahead,
    request,
    residual,
    span_of,
    weigh,
)
from .rule import move, plain_rate
from .simd import (
    LANES,
    Floats,
    Integers,
    fma,
    keep_first,
    load,
    load_rows,
    load_tails,
    prefetch,
    spread,
    take,
    totals,
    zeros_like,
)

QUEUE_SIZE = 4096


@inline
def _add_products(x: Any, theta: Any, sums: Any) -> Any:
    return (
        fma(x, theta, sums[0]),
        fma((x[1], x[2], x[3]), x[0], sums[1]),
        fma((x[2], x[3], x[3]), (x[1], x[1], x[2]), sums[2]),
    )


@inline
def _products(
    data: RowMajor, span: Span, rows: Tile, ahead: Tile, theta: Floats, rate: float
) -> Any:
    """Return -rate times: four rows' residuals, and their dot products with one another.

    Each is weighted as the later row is.
    """
    X, y, ones, weights = data
    _, whole, d = span
    sums = zeros_like(rows), zeros_like((0, 0, 0)), zeros_like((0, 0, 0))
    if whole < d + ones:
        sums = _add_products(load_tails(X, rows, whole, d, ones), load(theta, whole), sums)
    j = 0
    while j < whole:
        prefetch(X, ahead, j >> 1)
        sums = _add_products(load_rows(X, rows, j), load(theta, j), sums)
        j += LANES
    residuals = residual(totals(sums[0]), take(y, rows, 0))
    return (
        weigh(residuals * -rate, weights, rows),
        weigh(totals(sums[1]) * -rate, weights, (rows[1], rows[2], rows[3])),
        weigh(totals(sums[2]) * -rate, weights, (rows[2], rows[3], rows[3])),
    )


@inline
def _single_steps(products: Any, count: int) -> Any:
    """Return the multiples of a tile's rows that its first `count` updates add to theta.

    An update that adds s * x changes the residual of a later row z by s * (x @ z). So
    the dot products need not wait for one another, and theta is swept once, not four times.
    """
    alone, with_first = keep_first(count, products[0]), keep_first(count - 1, products[1])
    others = keep_first(2 * count - 5, products[2])
    a = spread(alone, 0)
    b = fma(a, spread(with_first, 0), spread(alone, 1))
    c = fma(b, spread(others, 0), fma(a, spread(with_first, 1), spread(alone, 2)))
    e = fma(b, spread(others, 1), fma(a, spread(with_first, 2), spread(alone, 3)))
    return a, b, c, fma(c, spread(others, 2), e)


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
    d, rate = data.X.shape[1], plain_rate(rule)
    single = order.batch_size == 1 and rate > 0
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
                products = _products(data, span, rows, ahead, theta, rate)
                while update <= next_record < update + count:
                    steps, out = _single_steps(products, next_record - update), records[n_records]
                    record(theta, out)
                    add_rows(data.X, rows, span, data.ones, steps, out, (ahead, 0))
                    next_record, n_records = next_record + segment.every, n_records + 1
                steps = _single_steps(products, count)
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
