"""The loop of updates that each take a whole pass: sum the gradient, then `move`.

That is batch descent on any model, and mini-batches large enough to share among threads.
"""

from typing import Any, NamedTuple

from ..model.update_rule import Rule, find_slope, move, plain_rate
from ..passes.base import SQUARED_RESIDUALS, Precomputed, sum_one_part, sum_parts
from ..passes.layouts import ColumnMajor, RowMajor, SparseRows
from ..passes.quadratic import Quadratic
from ..passes.selected import Batches
from ..runtime.access import load, load_square, store
from ..runtime.jit import implements, inline, kernel
from ..runtime.pointers import bind
from ..runtime.simd import LANES, Floats, add_weighted, fma, total, zeros_like
from ..sampling.order import stream_position
from .segments import Segment, record


class Test(NamedTuple):
    """‖scales * (g - centres * g[constant])‖² <= bound, for the summed gradient g."""

    bound: float  # negative for no test
    scales: Floats
    centres: Floats
    constant: int


@inline
def _holds(test: Test, gradient: Floats) -> bool:
    bound, scales, centres, constant = test
    if bound < 0:
        return False
    squares, shift = zeros_like(0), -gradient[constant]
    for j in range(0, scales.size, LANES):
        scaled = fma(shift, load(centres, j), load(gradient, j)) * load(scales, j)
        squares = fma(scaled, scaled, squares)
    return total(squares) <= bound


def has_converged(rule: Any, test: Test, theta: Floats, sums: Floats, n_rows: float) -> bool:
    """Return whether the test holds at theta, given the summed gradient of the rows."""
    raise NotImplementedError


@implements(has_converged, float)
def _test_plain(rate: float, test: Test, theta: Floats, sums: Floats, n_rows: float) -> bool:
    return _holds(test, sums)


@implements(has_converged, Rule)
def _test_penalised(rule: Rule, test: Test, theta: Floats, sums: Floats, n_rows: float) -> bool:
    find_slope(rule, theta, sums, n_rows)
    return _holds(test, rule.slope)


def begin_update(model: Any, update: int, m: float) -> float:
    """Point a model of m rows at an update's, and return how many those are."""
    raise NotImplementedError


@implements(begin_update, Batches)
def _open_batch(batches: Batches, update: int, m: float) -> float:
    _, order, window = batches
    window[0], window[1] = stream_position(order, update), stream_position(order, update + 1)
    return window[1] - window[0] + 0.0


@implements(begin_update, RowMajor, ColumnMajor, SparseRows, Quadratic, Precomputed)
def _take_every_row(model: Any, update: int, m: float) -> float:
    return m


def coast(model: Any, theta: Floats, step: float, count: int) -> int:
    """Make up to `count` unwatched updates by a quicker way, if any. Return how many."""
    raise NotImplementedError


@implements(coast, RowMajor, ColumnMajor, SparseRows, Batches, Precomputed)
def _make_none(model: Any, theta: Floats, step: float, count: int) -> int:
    return 0


@implements(coast, Quadratic)
def _coast_in_registers(model: Quadratic, theta: Floats, step: float, count: int) -> int:
    if theta.size > LANES or count <= 0:
        return 0
    matrix, offset, point = load_square(model.matrix, 0), load(model.offset, 0), load(theta, 0)
    for _ in range(count):
        point = fma(-step, add_weighted(offset, point, matrix), point)
    store(theta, 0, point)
    return count


@kernel
def descend(
    model: Any,
    theta: Floats,
    rule: Any,
    m: float,
    segment: Segment,
    test: Test,
    records: Floats,
    sums: Floats,
    scratch: Floats,
    control: int,
) -> int:
    """Update `theta` in place and return the update reached.

    That is early if the test holds. Each record is theta and then
    its sum of squared residuals. sums[0] is left with the last gradient computed.
    """
    task, gradient, width = bind(sum_one_part, (model, theta, sums, scratch)), sums[0], theta.size
    update, next_record, n_records = segment.start, segment.first_record, 0
    while update < segment.stop:
        if test.bound < 0 and plain_rate(rule):
            unwatched = min(next_record, segment.stop - 1) - update
            update += coast(model, theta, plain_rate(rule) / m, unwatched)
        n_rows = begin_update(model, update, m)
        sum_parts(task, sums, control)
        if has_converged(rule, test, theta, gradient, n_rows):
            return update
        if update == next_record:
            record(theta, records[n_records])
            records[n_records, width] = gradient[width + SQUARED_RESIDUALS]
            next_record, n_records = next_record + segment.every, n_records + 1
        move(rule, update, theta, gradient, n_rows, (0, width))
        update += 1
    return update
