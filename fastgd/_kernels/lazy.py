"""Single-row and mini-batch descent on sparse rows, touching only their columns.

A column that an update's rows lack still decays, shrinks or coasts. It is left behind,
and brought up to date when a row next needs it:

- L2 scales every coefficient alike, so theta holds them divided by one running scale.
- L1's thresholds add up, so each column marks the running total that it has paid.
- Momentum maps (theta, v) by a 2 x 2 matrix an update. A tree holds the products of 1, 2,
  4, ... of those in a row, and each column marks the update that it has reached.

L1 with momentum has no such shortcut, and sweeps all columns in every update.
"""

from typing import NamedTuple

import numpy as np

from .batch import Segment
from .csr import REQUEST_ROWS, add_row, dot_row, entries, entry, request_row
from .jit import inline, kernel, outline
from .order import Order, fill_rows, stream_position
from .rows import SparseRows, fill, residual, weight_at
from .rule import Rule, move, rate_at, shrink
from .simd import Floats, Integers

_SCALE_LIMIT = 1e100


class Arrears(NamedTuple):
    """What the loop needs to leave columns behind."""

    l1: float
    l2: float
    marks: Floats  # padded zeros, and left so
    gradient: Floats  # likewise, for the sweeps
    tree: Floats  # (2 * a power of two at least the segment's length, 4); node n has 2n, 2n + 1
    errors: Floats  # one for each row of a batch


@outline
def _grow_tree(tree: Floats, now: int, rate: float, momentum: float, l2: float) -> None:
    node = len(tree) // 2 + now
    a, b, c, d = 1 - rate * l2, -rate * momentum, l2, momentum
    while True:
        tree[node, 0], tree[node, 1], tree[node, 2], tree[node, 3] = a, b, c, d
        if node % 2 == 0 or node == 1:
            return
        e, f, g, h = tree[node - 1, 0], tree[node - 1, 1], tree[node - 1, 2], tree[node - 1, 3]
        a, b, c, d = a * e + b * g, a * f + b * h, c * e + d * g, c * f + d * h
        node //= 2


@outline
def _coast(tree: Floats, then: int, now: int, value: float, speed: float) -> tuple[float, float]:
    """Carry one column's theta and velocity from update `then` to update `now`."""
    node, size = (len(tree) >> 1) + then, 1
    while then < now and (value or speed):
        while node & 1 == 0 and then + 2 * size <= now:
            node, size = node >> 1, size << 1
        while then + size > now:
            node, size = node << 1, size >> 1
        step = tree[np.uint64(node)]
        value, speed = step[0] * value + step[1] * speed, step[2] * value + step[3] * speed
        node, then = node + 1, then + size
    return value, speed


@inline
def _caught_up(
    arrears: Arrears, rule: Rule, theta: Floats, j: int, clock: float
) -> tuple[float, float]:
    """Return a column's theta and velocity. The clock counts updates, or else thresholds."""
    if not rule.momentum:
        return shrink(theta[j], clock - arrears.marks[j]), 0.0
    if arrears.l1:
        return theta[j], rule.velocity[j]
    return _coast(arrears.tree, int(arrears.marks[j]), int(clock), theta[j], rule.velocity[j])


@inline
def _catch_up(
    data: SparseRows, row: int, arrears: Arrears, rule: Rule, theta: Floats, clock: float
) -> None:
    for place in entries(data, row):
        j = entry(data, place)[0]
        theta[j], speed = _caught_up(arrears, rule, theta, j, clock)
        arrears.marks[j] = clock
        if rule.momentum:
            rule.velocity[j] = speed


@outline
def _settle(
    arrears: Arrears, rule: Rule, theta: Floats, d: int, clock: float, scale: float
) -> None:
    for j in range(d):
        value, rule.velocity[j] = _caught_up(arrears, rule, theta, j, clock)
        theta[j], arrears.marks[j] = scale * value, 0.0


@kernel
def run_sparse_updates(
    data: SparseRows,
    order: Order,
    theta: Floats,
    rule: Rule,
    segment: Segment,
    records: Floats,
    arrears: Arrears,
    queues: Integers,
) -> None:
    """Make a segment's updates in place, and leave every column up to date.

    `queues` has two rows, each longer than a batch by REQUEST_ROWS at least.
    """
    d, momentum, queue, errors = data.d, rule.momentum, queues[0], arrears.errors
    sweeps, lags = momentum > 0 and arrears.l1 > 0, (momentum > 0) != (arrears.l1 > 0)
    scale, clock = 1.0, 0.0
    next_record, n_records = segment.first_record, 0
    position, last = stream_position(order, segment.start), stream_position(order, segment.stop)
    in_epoch, cursor, queued = position % order.epoch_size, 0, 0
    for update in range(segment.start, segment.stop):
        size, rate = min(order.batch_size, order.epoch_size - in_epoch), rate_at(rule, update)
        if cursor + size + REQUEST_ROWS > queued:
            cursor, queued = 0, min(queue.size, last - position + REQUEST_ROWS)
            fill_rows(order, position, queue[:queued], queues[1])
        if update == next_record:
            for j in range(theta.size):
                is_column = j < d
                value = _caught_up(arrears, rule, theta, j, clock)[0] if is_column else theta[j]
                records[n_records, j] = scale * value if is_column else value
            next_record, n_records = next_record + segment.every, n_records + 1

        intercept, total, share = theta[d] if data.ones else 0.0, 0.0, 1 / size
        for i in range(size):
            request_row(data, queue, cursor + i)
            row = queue[cursor + i]
            if lags:
                _catch_up(data, row, arrears, rule, theta, clock)
            error = residual(scale * dot_row(data, row, theta) + intercept, data.y[row])
            errors[i] = error * weight_at(data.weights, row) * share
            total += errors[i]

        if sweeps:
            for i in range(size):
                add_row(data, queue[cursor + i], errors[i], arrears.gradient)
            if data.ones:
                arrears.gradient[d] = total
            move(rule, update, theta, arrears.gradient, 1.0)
            fill(arrears.gradient, theta.size, 0.0)
        else:
            if data.ones:
                rule.velocity[d] = momentum * rule.velocity[d] + total
                theta[d] -= rate * rule.velocity[d]
            if momentum:
                _grow_tree(arrears.tree, int(clock), rate, momentum, arrears.l2)
                clock += 1
            scale *= 1.0 if momentum else 1 - rate * arrears.l2
            if not 1 / _SCALE_LIMIT < abs(scale) < _SCALE_LIMIT:
                _settle(arrears, rule, theta, d, clock, scale)
                scale, clock = 1.0, 0.0
            step = rate / scale
            for i in range(size):
                row = queue[cursor + i]
                if momentum:
                    _catch_up(data, row, arrears, rule, theta, clock)
                    add_row(data, row, errors[i], rule.velocity)
                add_row(data, row, -step * errors[i], theta)
            clock += abs(step) * arrears.l1

        cursor, position = cursor + size, position + size
        in_epoch = in_epoch + size if in_epoch + size < order.epoch_size else 0
    _settle(arrears, rule, theta, d, clock, scale)
