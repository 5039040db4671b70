"""The loops of stochastic and mini-batch descent on dense rows."""

from typing import Any, NamedTuple

from ..model.loss import loss_terms
from ..model.update_rule import Rule, apply_update, terms_at, update_vector
from ..passes.base import run_pass
from ..passes.layouts import RowMajor
from ..passes.selected import add_listed
from ..passes.sweeps import (
    TILE,
    add_gradients,
    load_at,
    lookahead,
    prefetch_hint,
    prefetch_rows,
    span_of,
    weigh,
)
from ..runtime.access import indices, load, look_up, take
from ..runtime.fork_join import SERIAL, join
from ..runtime.jit import implements, kernel
from ..runtime.pointers import bind
from ..runtime.simd import LANES, Floats, Integers, broadcast_lane, fma, padded, totals, zeros_like
from ..runtime.vectors import fill
from ..sampling.order import Order, stream_position, updates_per_epoch
from ..sampling.queue import CHUNK, begin_queue, list_chunk, next_chunk
from .batch import KernelTest, has_converged
from .segments import Segment, count_records, record, segment_of
from .stochastic import find_products, find_steps


class Tiled(NamedTuple):
    """The loop for stochastic descent, four rows at a time, where `stochastic` applies."""

    queue: Integers
    linear_rate: float  # the rate if it is constant, the loss is squared and l2 is 0; otherwise 0


class Singles(NamedTuple):
    """The loop for any other stochastic descent. The sweep of an update predicts the next row."""

    queue: Integers


class Summed(NamedTuple):
    """The general loop. `gradient` must be zeros, and is left so."""

    queue: Integers
    gradient: Floats


# The rows, their order, theta, the update rule, the updates to make, and room for their records.
Job = tuple[RowMajor, Order, Floats, Rule, Segment, Floats]


def make_updates(loop: Any, job: Job, control: int) -> None:
    """Make a segment's updates in place. Each kind of loop implements this."""
    raise NotImplementedError


@implements(make_updates, Tiled)
def _update_by_tiles(loop: Tiled, job: Job, control: int) -> None:
    data, order, theta, rule, segment, records = job
    span, distance = span_of(0, data.X.shape[1]), lookahead(data)
    task = bind(list_chunk, (order, loop.queue))
    update, next_record, n_records = segment.start, segment.first_record, 0
    queue = loop.queue[begin_queue(task, loop.queue, update, segment.stop, control)]
    in_epoch, cursor = update % order.m, 0
    while update < segment.stop:
        # Tiles are aligned to the epoch, so that rounding does not depend on the segments.
        count = min(TILE - (in_epoch & TILE - 1), segment.stop - update, order.m - in_epoch)
        if cursor >= CHUNK:
            queue, cursor = loop.queue[next_chunk(task, loop.queue, control)], cursor - CHUNK
        rows = look_up(queue, indices(TILE, cursor, 1, count))
        ahead = look_up(queue, indices(TILE, cursor + distance, 1, TILE))
        hint = ahead, prefetch_rows(data, span, ahead, distance)
        products = find_products(data, span, rows, hint, theta)
        while next_record < update + count:
            out, made = records[n_records][: theta.size], next_record - update
            record(theta, out)
            steps = find_steps(rule, loop.linear_rate, data, rows, products, update, made, out)
            add_gradients(data, span, rows, hint, steps, out)
            next_record, n_records = next_record + segment.every, n_records + 1
        steps = find_steps(rule, loop.linear_rate, data, rows, products, update, count, theta)
        add_gradients(data, span, rows, hint, steps, theta)
        update, cursor = update + count, cursor + count
        in_epoch = in_epoch + count if in_epoch + count < order.m else 0
    join(control)


@implements(make_updates, Singles)
def _update_by_rows(loop: Singles, job: Job, control: int) -> None:
    data, order, theta, rule, segment, records = job
    X, ones, width = data.X, data.ones, padded(data.X.shape[1] + data.ones)
    span, distance, task = (
        span_of(0, X.shape[1]),
        lookahead(data),
        bind(list_chunk, (order, loop.queue)),
    )
    queue = loop.queue[begin_queue(task, loop.queue, segment.start, segment.stop, control)]
    next_record, n_records, cursor, sums = segment.first_record, 0, 0, zeros_like(0)
    for j in range(0, width * (segment.start < segment.stop), LANES):
        sums = fma(load_at(X, (queue[0],), j, ones)[0], load(theta, j), sums)
    for update in range(segment.start, segment.stop):
        if cursor >= CHUNK:
            queue, cursor = loop.queue[next_chunk(task, loop.queue, control)], cursor - CHUNK
        rows = look_up(queue, indices(2, cursor, 1, segment.stop - update))
        ahead = look_up(queue, indices(1, cursor + distance, 1, 1))
        hint = ahead, prefetch_rows(data, span, ahead, distance)
        if update == next_record:
            record(theta, records[n_records])
            next_record, n_records = next_record + segment.every, n_records + 1
        derivatives = loss_terms(data.loss, totals((sums,)), take(data.y, rows[:1], 0))[1]
        derivative = broadcast_lane(weigh(derivatives, data.weights, rows[:1]), 0)
        terms, sums = terms_at(rule, update), zeros_like(0)
        for j in range(0, width, LANES):
            prefetch_hint(X, hint, j)
            x, following = load_at(X, rows, j, ones)
            point = update_vector(rule, terms, theta, derivative * x, j)
            sums = fma(following, point, sums)
        cursor += 1
    join(control)


@implements(make_updates, Summed)
def _update_by_sums(loop: Summed, job: Job, control: int) -> None:
    data, order, theta, rule, segment, records = job
    gradient, distance, task = loop.gradient, lookahead(data), bind(list_chunk, (order, loop.queue))
    next_record, n_records = segment.first_record, 0
    position, last = stream_position(order, segment.start), stream_position(order, segment.stop)
    queue = loop.queue[begin_queue(task, loop.queue, position, last, control)]
    in_epoch, cursor = position % order.epoch_size, 0
    for update in range(segment.start, segment.stop):
        size = left = min(order.batch_size, order.epoch_size - in_epoch)
        while left:
            if cursor >= CHUNK:
                queue, cursor = loop.queue[next_chunk(task, loop.queue, control)], cursor - CHUNK
            # A batch is cut only between tiles, so that rounding does not depend on the chunks.
            count = min(left, padded(CHUNK - cursor))
            add_listed(data, queue, cursor, cursor + count, distance, theta, gradient)
            cursor, left = cursor + count, left - count
        if update == next_record:
            record(theta, records[n_records])
            next_record, n_records = next_record + segment.every, n_records + 1
        apply_update(rule, update, theta, gradient, size + 0.0, 0, theta.size)
        fill(gradient, theta.size, 0.0)
        in_epoch = in_epoch + size if in_epoch + size < order.epoch_size else 0
    join(control)


@kernel
def run_updates(loop: Any, job: Job, control: int) -> None:
    make_updates(loop, job, control)


@kernel
def run_tested_epochs(loop: Any, job: Job, test: KernelTest, sums: Floats, scratch: Floats) -> int:
    """Run `run_updates`, with the test of `descend` at epoch ends. Return where it held, or 0."""
    data, order, theta, rule, segment, records = job
    per_epoch, update = updates_per_epoch(order), segment.start
    while update < segment.stop:
        epoch_end = (update // per_epoch + 1) * per_epoch
        piece = segment_of(update, min(epoch_end, segment.stop), segment.every)
        run_updates(loop, (data, order, theta, rule, piece, records), SERIAL)
        update, records = piece.stop, records[count_records(piece, piece.stop) :]
        if update == epoch_end:
            run_pass(data, theta, sums, scratch, SERIAL)
            if has_converged(rule, test, theta, sums[0], order.m + 0.0):
                return update
    return 0
