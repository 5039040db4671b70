"""Batch descent's loop, on any model: theta <- theta - step * summed gradient."""

from typing import Any, NamedTuple

from .jit import inline, kernel
from .passes import SQUARED_RESIDUALS, sum_parts
from .rows import add_scaled
from .simd import LANES, Floats, Integers, fma, load, store, total, zeros_like


class Segment(NamedTuple):
    """Updates start to stop, recording theta before `first_record` and `every` so many on."""

    start: int
    stop: int
    first_record: int
    every: int


@inline
def segment_of(start: int, stop: int, every: int) -> Segment:
    """Return the segment that records before each update that `every` divides; 0: none."""
    return Segment(start, stop, start + -start % every if every else stop, every)


@inline
def count_records(segment: Segment, reached: int) -> int:
    return (reached - 1 - segment.first_record) // segment.every + 1 if segment.every else 0


@inline
def scaled_squares(gradient: Floats, scales: Floats) -> float:
    squares = zeros_like(0)
    for j in range(0, scales.size, LANES):
        scaled = load(gradient, j) * load(scales, j)
        squares = fma(scaled, scaled, squares)
    return total(squares)


@inline
def record(theta: Floats, out: Floats) -> None:
    for j in range(0, theta.size, LANES):
        store(out, j, load(theta, j))


@kernel
def descend(
    model: Any,
    theta: Floats,
    step: float,
    segment: Segment,
    scales: Floats,
    bound: float,
    records: Floats,
    sums: Floats,
    scratch: Floats,
    board: Integers,
    worker: int,
) -> int:
    """Update `theta` in place and return the update reached.

    That is early if ‖scales * summed gradient‖² <= bound. Each record is theta and then
    its sum of squared residuals. sums[0] is left with the last gradient computed.
    """
    gradient, width = sums[0], theta.size
    next_record, n_records = segment.first_record, 0
    for update in range(segment.start, segment.stop):
        sum_parts(model, theta, sums, scratch, board, worker)
        if worker or (bound >= 0 and scaled_squares(gradient, scales) <= bound):
            return update
        if update == next_record:
            record(theta, records[n_records])
            records[n_records, width] = gradient[width + SQUARED_RESIDUALS]
            next_record, n_records = next_record + segment.every, n_records + 1
        add_scaled(theta, width, -step, gradient)
    return segment.stop
