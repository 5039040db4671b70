"""The loop of updates that each take a whole pass: sum the gradient, then apply the rule.

That is batch descent on any operand of `sum_part`, and mini-batches that threads share.
"""

from typing import Any, NamedTuple

from ..model.update_rule import Rule, apply_update, find_subgradient
from ..passes.base import LOSS_SUM, Precomputed, sum_one_part, sum_parts
from ..passes.dense_outputs import CURSOR, LAST, QUEUED, SIZE, OutputBatches
from ..passes.layouts import ColumnMajor, DenseOutputs, RowMajor, SparseOutputs, SparseRows
from ..passes.quadratic import Quadratic, Quadratics
from ..passes.selected import Batches
from ..runtime.access import load
from ..runtime.jit import implements, inline, kernel
from ..runtime.pointers import bind
from ..runtime.simd import LANES, Floats, Integers, fma, total, zeros_like
from ..sampling.order import stream_position
from ..sampling.queue import keep_listed
from .segments import Segment, record


class KernelTest(NamedTuple):
    """Holds when ‖scales * (g - centres * g[constant])‖² <= bound, for the summed subgradient g."""

    bound: float  # negative for no test
    scales: Floats
    centres: Floats
    constant: Integers  # one place or, for several outputs, one for each parameter
    subgradient: Floats  # where g is written


@inline
def has_converged(rule: Rule, test: KernelTest, theta: Floats, sums: Floats, n_rows: float) -> bool:
    """Return whether the test holds at theta, given the summed gradient of the rows."""
    bound, scales, centres, constant, subgradient = test
    find_subgradient(rule, theta, sums, n_rows, subgradient)
    if bound < 0:
        return False
    if constant.size > 1:
        squared = 0.0
        for j in range(scales.size):
            squared += ((subgradient[j] - centres[j] * subgradient[constant[j]]) * scales[j]) ** 2
        return squared <= bound
    squares, shift = zeros_like(0), -subgradient[constant[0]]
    for j in range(0, scales.size, LANES):
        scaled = fma(shift, load(centres, j), load(subgradient, j)) * load(scales, j)
        squares = fma(scaled, scaled, squares)
    return total(squares) <= bound


def select_rows(operand: Any, update: int, m: float) -> float:
    """Make the next pass cover one update's rows, out of m, and return how many those are."""
    raise NotImplementedError


@implements(select_rows, Batches)
def _select_batch(batches: Batches, update: int, m: float) -> float:
    _, order, window = batches
    window[0], window[1] = stream_position(order, update), stream_position(order, update + 1)
    return window[1] - window[0] + 0.0


@implements(select_rows, OutputBatches)
def _list_batch(batches: OutputBatches, update: int, m: float) -> float:
    _, order, queue, window = batches
    position, cursor = stream_position(order, update), window[CURSOR] + window[SIZE]
    window[SIZE] = size = stream_position(order, update + 1) - position
    listed = keep_listed(queue, order, position, window[LAST], size, cursor, window[QUEUED])
    window[CURSOR], window[QUEUED] = listed
    return size + 0.0


@implements(select_rows, RowMajor, ColumnMajor, SparseRows, DenseOutputs, SparseOutputs)
@implements(select_rows, Quadratic, Quadratics, Precomputed)
def _select_all(operand: Any, update: int, m: float) -> float:
    return m


@kernel
def descend(
    operand: Any,
    theta: Floats,
    rule: Rule,
    m: float,
    segment: Segment,
    test: KernelTest,
    records: Floats,
    sums: Floats,
    scratch: Floats,
    control: int,
) -> int:
    """Update `theta` in place and return the update reached, which is early if the test holds.

    Each record is theta and then its summed loss. `test.subgradient` is left with the last
    update's, even if there is no test.
    """
    task = bind(sum_one_part, (operand, theta, sums, scratch))
    gradient, width, next_record, n_records = sums[0], theta.size, segment.first_record, 0
    for update in range(segment.start, segment.stop):
        n_rows = select_rows(operand, update, m)
        sum_parts(task, sums, control)
        is_tested = test.bound >= 0 or update == segment.stop - 1
        if is_tested and has_converged(rule, test, theta, gradient, n_rows):
            return update
        if update == next_record:
            record(theta, records[n_records])
            records[n_records, width] = gradient[width + LOSS_SUM]
            next_record, n_records = next_record + segment.every, n_records + 1
        apply_update(rule, update, theta, gradient, n_rows, 0, width)
    return segment.stop
