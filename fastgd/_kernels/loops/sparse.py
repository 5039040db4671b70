"""Stochastic and mini-batch descent on sparse rows, by lazy ("just-in-time") updates.

Under SGD, a column that a batch lacks still changes, through L2, L1 or momentum. Those changes are
postponed, and applied when a row next needs the column:

- L2 scales every coefficient alike, so theta holds them divided by one running scale.
- L1's thresholds add up, so each column marks how much of their running total it has had.
- Momentum multiplies (theta, v) by a 2 x 2 matrix in each update, and each column marks the update
  that it has reached. At a constant rate, a table holds the matrix's powers. Under a schedule, a
  segment tree holds the products of 1, 2, 4, ... consecutive matrices.

AdaGrad leaves a column with no gradient as it is, so it updates only the vectors that a batch
touches. Its L1 is postponed in the same way, since such a column's divisor stays the same.

L1 with momentum has no such shortcut, nor has AdaGrad with L2, nor have other rules. They update
every column each time.
"""

from typing import Any, NamedTuple

import numpy as np

from ..model.loss import row_terms
from ..model.update_rule import Rule, apply_update, rate_at, soft_threshold, update_vector
from ..passes.csr import REQUEST_ROWS, add_row, dot_row, entries, entry, request_row
from ..passes.layouts import SparseOutputs, SparseRows
from ..passes.sparse_outputs import add_outer, find_derivatives
from ..passes.sweeps import weight_at
from ..runtime.access import load, store
from ..runtime.jit import implements, inline, kernel, outline
from ..runtime.simd import LANES, Floats, Integers, padded, zeros_like
from ..runtime.vectors import fill
from ..sampling.order import Order, stream_position
from ..sampling.queue import keep_listed
from .segments import Segment

_SCALE_LIMIT = 1e100


class LazyState(NamedTuple):
    """The postponed changes, and the loop's scratch."""

    is_eager: bool  # whether nothing is postponed, and the other fields are only scratch
    has_tree: bool  # whether `matrices` is a segment tree, and not a table of powers
    n_coefs: int  # the items of theta before the intercept
    l1: float
    l2: float
    positive: bool
    momentum: float
    eps: float  # AdaGrad's, if its updates are lazy, and otherwise 0
    # Those that a run does not need are empty.
    velocity: Floats  # padded; under AdaGrad, the sums of squares
    clocks: Floats  # theta's scale, and the updates or thresholds since `catch_up_all`
    marks: Floats  # padded: the second clock's value when each column was last up to date
    gradient: Floats  # padded zeros, and left so
    matrices: Floats  # (2n, 4) for up to n updates between catch-ups, where n is a power of two
    derivatives: Floats  # for each row of a batch
    scratch: Floats  # for `find_derivatives`


@inline
def _apply(matrices: Floats, at: int, value: float, velocity: float) -> tuple[float, float]:
    matrix = matrices[np.uint64(at)]
    return matrix[0] * value + matrix[1] * velocity, matrix[2] * value + matrix[3] * velocity


@inline
def _compose(matrices: Floats, later: int, earlier: int, out: int) -> None:
    for k in range(2):
        value, velocity = _apply(matrices, later, matrices[earlier, k], matrices[earlier, k + 2])
        # Flush tiny values to 0, since arithmetic on subnormal numbers is slow.
        matrices[out, k], matrices[out, k + 2] = (
            value * (abs(value) > 1e-200),
            velocity * (abs(velocity) > 1e-200),
        )


@outline
def _add_matrix(lazy: LazyState, now: int, rate: float) -> None:
    """Row k of the table is the k-th power. Node n of the tree spans nodes 2n and 2n + 1."""
    matrices, l2 = lazy.matrices, lazy.l2
    node = len(matrices) // 2 + now if lazy.has_tree else 1
    matrices[node, 0], matrices[node, 1] = 1 - rate * l2, -rate * lazy.momentum
    matrices[node, 2], matrices[node, 3] = l2, lazy.momentum
    if now and not lazy.has_tree:
        _compose(matrices, 1, now, now + 1)
    while node % 2 and node > 1:
        _compose(matrices, node, node - 1, node // 2)
        node //= 2


@outline
def _apply_tree(
    matrices: Floats, then: int, now: int, value: float, velocity: float
) -> tuple[float, float]:
    """Carry one column's theta and velocity through the tree, from update `then` to `now`."""
    node, size = (len(matrices) >> 1) + then, 1
    while then < now and (value or velocity):
        while node & 1 == 0 and then + 2 * size <= now:
            node, size = node >> 1, size << 1
        while then + size > now:
            node, size = node << 1, size >> 1
        value, velocity = _apply(matrices, node, value, velocity)
        node, then = node + 1, then + size
    return value, velocity


@inline
def _caught_up(lazy: LazyState, theta: Floats, j: int, clock: float) -> tuple[float, float]:
    """Return a column's theta and velocity. The clock counts updates, or else thresholds."""
    if not lazy.momentum:
        threshold = clock - lazy.marks[j] if clock else 0.0
        if lazy.eps > 0:
            threshold /= np.sqrt(lazy.velocity[j]) + lazy.eps
        return soft_threshold(theta[j], threshold, lazy.positive), 0.0
    then, now = int(lazy.marks[j]), int(clock)
    if then == now:
        return theta[j], lazy.velocity[j]
    if not lazy.has_tree:
        return _apply(lazy.matrices, now - then, theta[j], lazy.velocity[j])
    return _apply_tree(lazy.matrices, then, now, theta[j], lazy.velocity[j])


def _stride(data: Any) -> int:
    """Return how many items of theta each column has."""
    raise NotImplementedError


def _find_derivatives(
    data: Any, rows: Integers, size: int, theta: Floats, scale: float, lazy: LazyState
) -> None:
    """Set `lazy.derivatives` to the weighted ones of rows[:size], with `_stride` items for each."""
    raise NotImplementedError


def _add_row(data: Any, row: int, factor: float, values: Floats, i: int, out: Floats) -> None:
    """Add a row times the factor, times each derivative of row i in `values`."""
    raise NotImplementedError


def _run_singles(
    data: Any, rows: Integers, rule: Rule, update: int, theta: Floats, scale: float
) -> tuple[int, float]:
    """Update on all but the last REQUEST_ROWS rows, one by one, without momentum or L1.

    Return how many updates were made, and the scale. This shortcut may leave any of them unmade.
    """
    raise NotImplementedError


@implements(_stride, SparseRows)
def _one_item(data: SparseRows) -> int:
    return 1


@implements(_stride, SparseOutputs)
def _padded_items(data: SparseOutputs) -> int:
    return padded(data.k)


@implements(_find_derivatives, SparseRows)
def _find_one_each(
    data: SparseRows, rows: Integers, size: int, theta: Floats, scale: float, lazy: LazyState
) -> None:
    intercept = theta[data.d] if data.ones else 0.0
    for i in range(size):
        request_row(data, rows, i)
        prediction = scale * dot_row(data, rows[i], theta) + intercept
        derivative = row_terms(data.loss, prediction, data.y[rows[i]])[1]
        weight = weight_at(data.weights, rows[i])
        lazy.derivatives[i] = derivative * weight if weight else 0.0


@implements(_find_derivatives, SparseOutputs)
def _find_several_each(
    data: SparseOutputs, rows: Integers, size: int, theta: Floats, scale: float, lazy: LazyState
) -> None:
    for first in range(0, size, LANES):
        count, out = min(LANES, size - first), lazy.derivatives[first * padded(data.k) :]
        for i in range(count):
            request_row(data, rows, first + i)
        find_derivatives(data, rows, first, count, theta, scale, out, lazy.scratch)


@implements(_add_row, SparseRows)
def _add_to_one(
    data: SparseRows, row: int, factor: float, values: Floats, i: int, out: Floats
) -> None:
    add_row(data, row, factor * values[i], out)


@implements(_add_row, SparseOutputs)
def _add_to_several(
    data: SparseOutputs, row: int, factor: float, values: Floats, i: int, out: Floats
) -> None:
    add_outer(data, row, factor, values[i * padded(data.k) :], out)


@inline
def _catch_up(data: Any, row: int, lazy: LazyState, theta: Floats, clock: float) -> None:
    stride = np.uint64(_stride(data))
    for place in entries(data, row):
        first = entry(data, place)[0] * stride
        for j in range(first, first + stride):
            theta[j], velocity = _caught_up(lazy, theta, j, clock)
            lazy.marks[j] = clock
            if lazy.momentum:
                lazy.velocity[j] = velocity


@inline
def _update_column(
    rule: Rule, rate: float, theta: Floats, gradient: Floats, first: int, stride: int
) -> None:
    """Apply AdaGrad to the vectors that hold a column, without the penalty.

    Their gradient is then 0, so a second visit changes nothing.
    """
    for j in range(first & -LANES, first + stride, LANES):
        update_vector(rule, (rate, (1.0, 1.0), False, False), theta, load(gradient, j), j)
        store(gradient, j, zeros_like(0))


@kernel
def catch_up_all(lazy: LazyState, theta: Floats, scale: float, clock: float) -> None:
    """Bring every column up to date."""
    if clock:
        for j in range(lazy.n_coefs):
            theta[j], velocity = _caught_up(lazy, theta, j, clock)
            lazy.marks[j] = 0.0
            if lazy.momentum:
                lazy.velocity[j] = velocity
    if scale != 1:
        for j in range(lazy.n_coefs):
            theta[j] *= scale


@implements(_run_singles, SparseOutputs)
def _run_none(
    data: SparseOutputs, rows: Integers, rule: Rule, update: int, theta: Floats, scale: float
) -> tuple[int, float]:
    return rows.size * 0, scale


@implements(_run_singles, SparseRows)
def _run_while_scaled(
    data: SparseRows, rows: Integers, rule: Rule, update: int, theta: Floats, scale: float
) -> tuple[int, float]:
    """It stops if the scale nears its limit."""
    intercept, l2, made = theta[data.d] if data.ones else 0.0, rule.l2[0], 0
    while made < rows.size - REQUEST_ROWS:
        row, rate = rows[np.uint64(made)], rate_at(rule, update + made)
        decayed = scale * (1 - rate * l2)
        if not 1 / _SCALE_LIMIT < abs(decayed) < _SCALE_LIMIT:
            break
        request_row(data, rows, made)
        prediction = scale * dot_row(data, row, theta) + intercept
        derivative = row_terms(data.loss, prediction, data.y[np.uint64(row)])[1]
        weight = weight_at(data.weights, row)
        step, derivative = -rate * weight, derivative if weight else 0.0
        add_row(data, row, derivative * (step / decayed), theta)
        intercept, scale, made = intercept + derivative * (step * data.ones), decayed, made + 1
    if data.ones:
        theta[data.d] = intercept
    return made, scale


@kernel
def run_sparse_updates(
    data: SparseRows | SparseOutputs,
    order: Order,
    theta: Floats,
    rule: Rule,
    segment: Segment,
    records: Floats,
    lazy: LazyState,
    queues: Integers,
) -> None:
    """Make a segment's updates in place, postponing what `lazy` allows.

    `queues` is a `batch_queue`.
    """
    d, momentum, queue, derivatives = lazy.n_coefs, lazy.momentum, queues[0], lazy.derivatives
    stride = _stride(data)
    is_behind = not lazy.is_eager and (momentum > 0 or lazy.l1 > 0)
    scale, clock = lazy.clocks[0], lazy.clocks[1]
    next_record, n_records = segment.first_record, 0
    position, last = stream_position(order, segment.start), stream_position(order, segment.stop)
    in_epoch, cursor, queued = position % order.epoch_size, 0, 0
    sums_gradient = lazy.is_eager or lazy.eps > 0
    update, is_simple = segment.start, order.batch_size == 1 and not (sums_gradient or is_behind)
    while update < segment.stop:
        size, rate = min(order.batch_size, order.epoch_size - in_epoch), rate_at(rule, update)
        cursor, queued = keep_listed(queues, order, position, last, size, cursor, queued)
        if update == next_record:
            for j in range(theta.size):
                is_column = j < d
                value = _caught_up(lazy, theta, j, clock)[0] if is_column else theta[j]
                records[n_records, j] = scale * value if is_column else value
            next_record, n_records = next_record + segment.every, n_records + 1

        if is_simple:
            end = min(queued, cursor + min(next_record, segment.stop) - update + REQUEST_ROWS)
            made, scale = _run_singles(data, queue[cursor:end], rule, update, theta, scale)
            update, cursor, position = update + made, cursor + made, position + made
            if made:
                continue

        rows, share = queue[cursor:], 1 / size
        for i in range(size if is_behind else 0):
            request_row(data, rows, i)
            _catch_up(data, rows[i], lazy, theta, clock)
        _find_derivatives(data, rows, size, theta, scale, lazy)
        for c in range(stride * data.ones):
            total = 0.0
            for i in range(size):
                total += derivatives[i * stride + c] * share
            if sums_gradient:
                lazy.gradient[d + c] = total
                continue
            if momentum:
                lazy.velocity[d + c] = total = momentum * lazy.velocity[d + c] + total
            theta[d + c] -= rate * total

        for i in range(size if sums_gradient else 0):
            _add_row(data, rows[i], share, derivatives, i, lazy.gradient)
        if lazy.is_eager:
            apply_update(rule, update, theta, lazy.gradient, 1.0, 0, theta.size)
            fill(lazy.gradient, theta.size, 0.0)
        elif lazy.eps:
            for i in range(size):
                for place in entries(data, rows[i]):
                    first: Any = np.int64(entry(data, place)[0]) * stride
                    _update_column(rule, rate, theta, lazy.gradient, first, stride)
            if data.ones:
                _update_column(rule, rate, theta, lazy.gradient, d, stride)
            clock += rate * lazy.l1
        else:
            if momentum:
                _add_matrix(lazy, int(clock), rate)
                clock += 1
            scale *= 1.0 if momentum else 1 - rate * lazy.l2
            # Under `positive`, the stored coefficients must have the true ones' signs.
            if not 1 / _SCALE_LIMIT < (scale if lazy.positive else abs(scale)) < _SCALE_LIMIT:
                catch_up_all(lazy, theta, scale, clock)
                scale, clock = 1.0, 0.0
            step = rate / scale
            for i in range(size):
                if momentum:
                    _catch_up(data, rows[i], lazy, theta, clock)
                    _add_row(data, rows[i], share, derivatives, i, lazy.velocity)
                _add_row(data, rows[i], -step * share, derivatives, i, theta)
            clock += abs(step) * lazy.l1 if lazy.l1 else 0.0  # the step may be infinite

        update, cursor, position = update + 1, cursor + size, position + size
        in_epoch = in_epoch + size if in_epoch + size < order.epoch_size else 0
    lazy.clocks[0], lazy.clocks[1] = scale, clock
