"""Single-row and mini-batch descent on sparse rows, touching only their columns.

A column that an update's rows lack still decays, shrinks or coasts. It is left behind,
and brought up to date when a row next needs it:

- L2 scales every coefficient alike, so theta holds them divided by one running scale.
- L1's thresholds add up, so each column marks the running total that it has paid.
- Momentum maps (theta, v) by a 2 x 2 matrix an update, and each column marks the update that
  it has reached. At one rate, a table holds the matrix's powers. Under a schedule, a tree
  holds the products of 1, 2, 4, ... matrices in a row.

L1 with momentum has no such shortcut, and sweeps all columns in every update.
"""

from typing import NamedTuple

import numpy as np

from ..model.update_rule import Rule, move, rate_at, soft_threshold
from ..passes.csr import REQUEST_ROWS, add_row, dot_row, entries, entry, request_row
from ..passes.layouts import SparseRows
from ..passes.sweeps import residual, weight_at
from ..runtime.jit import inline, kernel, outline
from ..runtime.simd import Floats, Integers
from ..runtime.vectors import fill
from ..sampling.order import Order, stream_position
from ..sampling.queue import keep_listed
from .segments import Segment

_SCALE_LIMIT = 1e100


class LazyState(NamedTuple):
    """What the loop needs to leave columns behind."""

    l1: float
    l2: float
    has_tree: bool
    clocks: Floats  # the scale, and the updates or thresholds since all were up to date
    marks: Floats  # padded
    gradient: Floats  # padded zeros, and left so
    maps: Floats  # (2n, 4) for up to n updates between two `settle`s, a power of two
    errors: Floats  # one for each row of a batch


@inline
def _apply(maps: Floats, at: int, value: float, speed: float) -> tuple[float, float]:
    matrix = maps[np.uint64(at)]
    return matrix[0] * value + matrix[1] * speed, matrix[2] * value + matrix[3] * speed


@inline
def _compose(maps: Floats, later: int, earlier: int, out: int) -> None:
    for k in range(2):
        value, speed = _apply(maps, later, maps[earlier, k], maps[earlier, k + 2])
        # Flushed before they are denormal, which is slow.
        maps[out, k], maps[out, k + 2] = (
            value * (abs(value) > 1e-200),
            speed * (abs(speed) > 1e-200),
        )


@outline
def _add_map(lazy: LazyState, rule: Rule, now: int, rate: float) -> None:
    """In the table, row k is the k-th power. In the tree, node n is over 2n and 2n + 1."""
    maps, l2 = lazy.maps, lazy.l2
    node = len(maps) // 2 + now if lazy.has_tree else 1
    maps[node, 0], maps[node, 1] = 1 - rate * l2, -rate * rule.momentum
    maps[node, 2], maps[node, 3] = l2, rule.momentum
    if now and not lazy.has_tree:
        _compose(maps, 1, now, now + 1)
    while node % 2 and node > 1:
        _compose(maps, node, node - 1, node // 2)
        node //= 2


@outline
def _climb(maps: Floats, then: int, now: int, value: float, speed: float) -> tuple[float, float]:
    """Carry one column's theta and velocity through the tree, from update `then` to `now`."""
    node, size = (len(maps) >> 1) + then, 1
    while then < now and (value or speed):
        while node & 1 == 0 and then + 2 * size <= now:
            node, size = node >> 1, size << 1
        while then + size > now:
            node, size = node << 1, size >> 1
        value, speed = _apply(maps, node, value, speed)
        node, then = node + 1, then + size
    return value, speed


@inline
def _caught_up(
    lazy: LazyState, rule: Rule, theta: Floats, j: int, clock: float
) -> tuple[float, float]:
    """Return a column's theta and velocity. The clock counts updates, or else thresholds."""
    if not rule.momentum:
        return soft_threshold(theta[j], clock - lazy.marks[j]), 0.0
    then, now = int(lazy.marks[j]), int(clock)
    if then == now:
        return theta[j], rule.velocity[j]
    if not lazy.has_tree:
        return _apply(lazy.maps, now - then, theta[j], rule.velocity[j])
    return _climb(lazy.maps, then, now, theta[j], rule.velocity[j])


@inline
def _catch_up(
    data: SparseRows, row: int, lazy: LazyState, rule: Rule, theta: Floats, clock: float
) -> None:
    for place in entries(data, row):
        j = entry(data, place)[0]
        theta[j], speed = _caught_up(lazy, rule, theta, j, clock)
        lazy.marks[j] = clock
        if rule.momentum:
            rule.velocity[j] = speed


@kernel
def settle(lazy: LazyState, rule: Rule, theta: Floats, d: int, scale: float, clock: float) -> None:
    """Bring every column up to date."""
    if clock:
        for j in range(d):
            theta[j], rule.velocity[j] = _caught_up(lazy, rule, theta, j, clock)
            lazy.marks[j] = 0.0
    if scale != 1:
        for j in range(d):
            theta[j] *= scale


@outline
def _run_singles(
    data: SparseRows, rows: Integers, rule: Rule, update: int, theta: Floats, scale: float
) -> tuple[int, float]:
    """Update on all but the last REQUEST_ROWS rows, one by one, without momentum or L1.

    Return how many updates were made, which is fewer if theta must be settled, and the scale.
    """
    intercept, l2, made = theta[data.d] if data.ones else 0.0, rule.l2[0], 0
    while made < rows.size - REQUEST_ROWS:
        row, rate = rows[np.uint64(made)], rate_at(rule, update + made)
        decayed = scale * (1 - rate * l2)
        if not 1 / _SCALE_LIMIT < abs(decayed) < _SCALE_LIMIT:
            break
        request_row(data, rows, made)
        error = residual(scale * dot_row(data, row, theta) + intercept, data.y[np.uint64(row)])
        pace = -rate * weight_at(data.weights, row)
        add_row(data, row, error * (pace / decayed), theta)
        intercept, scale, made = intercept + error * (pace * data.ones), decayed, made + 1
    if data.ones:
        theta[data.d] = intercept
    return made, scale


@kernel
def run_sparse_updates(
    data: SparseRows,
    order: Order,
    theta: Floats,
    rule: Rule,
    segment: Segment,
    records: Floats,
    lazy: LazyState,
    queues: Integers,
) -> None:
    """Make a segment's updates in place, leaving columns behind.

    `queues` is a `batch_queue`.
    """
    d, momentum, queue, errors = data.d, rule.momentum, queues[0], lazy.errors
    sweeps, lags = momentum > 0 and lazy.l1 > 0, (momentum > 0) != (lazy.l1 > 0)
    scale, clock = lazy.clocks[0], lazy.clocks[1]
    next_record, n_records = segment.first_record, 0
    position, last = stream_position(order, segment.start), stream_position(order, segment.stop)
    in_epoch, cursor, queued = position % order.epoch_size, 0, 0
    update, is_simple = segment.start, order.batch_size == 1 and not (momentum or lazy.l1)
    while update < segment.stop:
        size, rate = min(order.batch_size, order.epoch_size - in_epoch), rate_at(rule, update)
        cursor, queued = keep_listed(queues, order, position, last, size, cursor, queued)
        if update == next_record:
            for j in range(theta.size):
                is_column = j < d
                value = _caught_up(lazy, rule, theta, j, clock)[0] if is_column else theta[j]
                records[n_records, j] = scale * value if is_column else value
            next_record, n_records = next_record + segment.every, n_records + 1

        if is_simple:
            end = min(queued, cursor + min(next_record, segment.stop) - update + REQUEST_ROWS)
            made, scale = _run_singles(data, queue[cursor:end], rule, update, theta, scale)
            update, cursor, position = update + made, cursor + made, position + made
            if made:
                continue

        intercept, total, share = theta[d] if data.ones else 0.0, 0.0, 1 / size
        for i in range(size):
            request_row(data, queue, cursor + i)
            row = queue[cursor + i]
            if lags:
                _catch_up(data, row, lazy, rule, theta, clock)
            error = residual(scale * dot_row(data, row, theta) + intercept, data.y[row])
            errors[i] = error * weight_at(data.weights, row) * share
            total += errors[i]

        if sweeps:
            for i in range(size):
                add_row(data, queue[cursor + i], errors[i], lazy.gradient)
            if data.ones:
                lazy.gradient[d] = total
            move(rule, update, theta, lazy.gradient, 1.0, (0, theta.size))
            fill(lazy.gradient, theta.size, 0.0)
        else:
            if data.ones:
                rule.velocity[d] = momentum * rule.velocity[d] + total
                theta[d] -= rate * rule.velocity[d]
            if momentum:
                _add_map(lazy, rule, int(clock), rate)
                clock += 1
            scale *= 1.0 if momentum else 1 - rate * lazy.l2
            if not 1 / _SCALE_LIMIT < abs(scale) < _SCALE_LIMIT:
                settle(lazy, rule, theta, d, scale, clock)
                scale, clock = 1.0, 0.0
            step = rate / scale
            for i in range(size):
                row = queue[cursor + i]
                if momentum:
                    _catch_up(data, row, lazy, rule, theta, clock)
                    add_row(data, row, errors[i], rule.velocity)
                add_row(data, row, -step * errors[i], theta)
            clock += abs(step) * lazy.l1

        update, cursor, position = update + 1, cursor + size, position + size
        in_epoch = in_epoch + size if in_epoch + size < order.epoch_size else 0
    lazy.clocks[0], lazy.clocks[1] = scale, clock
