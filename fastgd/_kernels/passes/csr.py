"""Access to sparse rows, and the passes over them."""

from typing import Any, NamedTuple

import numpy as np

from ..model.loss import LossCode, row_terms
from ..runtime.access import load, prefetch, store
from ..runtime.fork_join import part_of
from ..runtime.jit import implements, inline
from ..runtime.simd import LANES, Floats, total, totals, zeros_like
from ..runtime.vectors import add_scaled, fill
from .base import BLOCK_ROWS, LOSS_SUM, Y_SQUARES, Y_SUM, sum_part
from .layouts import SparseRows
from .sweeps import apply_loss, target_at, weight_at

N_COLUMN_SUMS = 4
_AHEAD = 16  # rows between prefetching a sampled row's bounds, prefetching its entries, and its use
REQUEST_ROWS = 2 * _AHEAD


class SparseMoments(NamedTuple):
    """The operand that gives four consecutive sums for each column, over its stored entries x.

    They are of w * (x - theta), of w * (x - theta)², of w, and of 1 where w > 0.
    """

    data: SparseRows


class SparseSquare(NamedTuple):
    """The operand whose summed gradient is a sparse square matrix, held as `data`, times theta."""

    data: SparseRows


@inline
def entries(data: Any, row: int) -> Any:
    """Return the places of a row's entries. Unsigned indices need no test of their sign."""
    start, end = _bounds(data, row)
    return range(np.uint64(start), np.uint64(end))


@inline
def entry(data: Any, place: Any) -> tuple[Any, Any]:
    """Return an entry's column and value."""
    return np.uint64(data.columns[place]), np.float64(data.values[place])


@inline
def _term(data: SparseRows, place: int, vector: Floats) -> float:
    j, value = entry(data, np.uint64(place))
    return value * vector[j]


@inline
def _add_entry(data: SparseRows, place: int, factor: float, out: Floats) -> None:
    j, value = entry(data, np.uint64(place))
    out[j] += factor * value


@inline
def _bounds(data: SparseRows, row: int) -> tuple[Any, Any]:
    return np.int64(data.starts[np.uint64(row)]), np.int64(data.starts[np.uint64(row + 1)])


@inline
def dot_row(data: SparseRows, row: int, vector: Floats) -> float:
    """Unrolled by four, to shorten the chain of dependent additions."""
    (at, end), total = _bounds(data, row), 0.0
    while at + 4 <= end:
        first = _term(data, at, vector) + _term(data, at + 1, vector)
        total += first + (_term(data, at + 2, vector) + _term(data, at + 3, vector))
        at += 4
    while at < end:
        total, at = total + _term(data, at, vector), at + 1
    return total


@inline
def add_row(data: SparseRows, row: int, factor: float, out: Floats) -> None:
    at, end = _bounds(data, row)
    while at + 4 <= end:
        _add_entry(data, at, factor, out)
        _add_entry(data, at + 1, factor, out)
        _add_entry(data, at + 2, factor, out)
        _add_entry(data, at + 3, factor, out)
        at += 4
    while at < end:
        _add_entry(data, at, factor, out)
        at += 1


@inline
def request_row(data: Any, rows: Any, at: int) -> None:
    """Prefetch for the rows that follow rows[at]: REQUEST_ROWS more must be listed."""
    prefetch(data.starts, (rows[np.uint64(at + 2 * _AHEAD)],), 0)
    row = rows[np.uint64(at + _AHEAD)]
    start, end = _bounds(data, row)
    # A fixed number of evenly spaced prefetches needs no branch, and covers up to 40 entries.
    step = (end - start) // 5
    prefetch(
        data.values, (start, start + step, start + 2 * step, end - 2 * step, end - step, end), 0
    )
    prefetch(data.columns, (start, start + 2 * step, end - step, end), 0)
    prefetch(data.y, (row,), 0)


@inline
def has_valid_indices(data: SparseRows, part: int, n_parts: int) -> bool:
    """Return whether a part's row pointers and column indices are all in range."""
    start, end = part_of(data.starts.size - 1, part, n_parts)
    starts, first, last = data.starts, data.starts[start], data.starts[end]
    is_rising: Any = 0 <= first <= last <= min(data.values.size, data.columns.size)
    for row in range(np.uint64(start), np.uint64(end)):
        is_rising &= starts[row] <= starts[row + np.uint64(1)]
    if not is_rising:
        return False
    is_inside: Any = True
    for place in range(np.uint64(first), np.uint64(last)):
        is_inside &= np.uint64(data.columns[place]) < np.uint64(data.d)
    return bool(is_inside)


@inline
def _sum_block(
    loss: LossCode, data: SparseRows, theta: Floats, first: int, last: int, width: int, out: Floats
) -> float:
    """Add some rows' gradient and moments to `out`. Return the intercept's gradient.

    The squared loss is quicker a row at a time. The others are quicker for a vector of rows.
    """
    intercept, origin = theta[data.d] if data.ones else 0.0, target_at(data.y, 0)
    lanes = out[width:]
    if loss is None:
        intercept_total = loss_sum = y_sum = y_squares = 0.0
        for row in range(first, last):
            y, weight = target_at(data.y, row), weight_at(data.weights, row)
            value, derivative = row_terms(loss, dot_row(data, row, theta) + intercept, y)
            if width:
                add_row(data, row, weight * derivative, out)
            intercept_total += weight * derivative
            loss_sum += weight * (value if weight else derivative)  # a square could overflow
            y_sum, y_squares = y_sum + (y - origin), y_squares + (y - origin) * (y - origin)
        lanes[LOSS_SUM], lanes[Y_SUM], lanes[Y_SQUARES] = loss_sum, y_sum, y_squares
        return intercept_total
    intercept_sum, moments = zeros_like(0), zeros_like((0, 0, 0))
    for row in range(first, last, LANES):
        count = min(LANES, last - row)
        for k in range(count):
            lanes[np.uint64(k)] = dot_row(data, row + k, theta) + intercept
        weighted, moments = apply_loss(data, row, 1, count, load(lanes, 0), origin, moments)
        store(lanes, 0, weighted)
        intercept_sum = intercept_sum + weighted
        for k in range(count if width else 0):
            add_row(data, row + k, lanes[np.uint64(k)], out)
    store(lanes, 0, totals(moments))
    return total(intercept_sum)


@implements(sum_part, SparseRows)
def _sum_sparse_rows(
    data: SparseRows, theta: Floats, part: int, n_parts: int, out: Floats, scratch: Floats
) -> None:
    start, end = part_of(data.starts.size - 1, part, n_parts)
    block, width = max(BLOCK_ROWS, data.d), out.size - LANES
    fill(out, out.size, 0.0)
    for first in range(start, end, block):
        last, sums = min(first + block, end), out if first == start else scratch
        fill(scratch, out.size * (first > start), 0.0)
        of_intercept = _sum_block(data.loss, data, theta, first, last, width, sums)
        add_scaled(out, out.size * (first > start), 1.0, scratch)
        if data.ones and width:
            out[data.d] += of_intercept


@implements(sum_part, SparseMoments)
def _sum_sparse_columns(
    operand: SparseMoments, theta: Floats, part: int, n_parts: int, out: Floats, scratch: Floats
) -> None:
    data = operand.data
    start, end = part_of(data.starts.size - 1, part, n_parts)
    fill(out, out.size, 0.0)
    for row in range(start, end):
        weight = weight_at(data.weights, row)
        for place in entries(data, row):
            j, value = entry(data, place)
            deviation, at = value - theta[j], np.int64(j) * N_COLUMN_SUMS
            out[np.uint64(at)] += weight * deviation
            out[np.uint64(at + 1)] += weight * deviation * deviation
            out[np.uint64(at + 2)] += weight
            out[np.uint64(at + 3)] += weight > 0


@implements(sum_part, SparseSquare)
def _multiply_sparse(
    operand: SparseSquare, theta: Floats, part: int, n_parts: int, out: Floats, scratch: Floats
) -> None:
    start, end = part_of(operand.data.starts.size - 1, part, n_parts)
    fill(out, theta.size, 0.0)
    for row in range(start, end):
        out[np.uint64(row)] = dot_row(operand.data, row, theta)
