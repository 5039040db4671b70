"""Ranges of updates, and the history that a loop records along them."""

from typing import NamedTuple

from ..runtime.access import load, store
from ..runtime.jit import inline
from ..runtime.simd import LANES, Floats


class Segment(NamedTuple):
    """Updates start:stop. theta is recorded before `first_record`, and then at steps of `every`."""

    start: int
    stop: int
    first_record: int
    every: int


@inline
def segment_of(start: int, stop: int, every: int) -> Segment:
    """Return the segment that records before each multiple of `every`, or never if that is 0."""
    return Segment(start, stop, start + -start % every if every else stop, every)


@inline
def count_records(segment: Segment, reached: int) -> int:
    return (reached - 1 - segment.first_record) // segment.every + 1 if segment.every else 0


@inline
def record(theta: Floats, out: Floats) -> None:
    for j in range(0, theta.size, LANES):
        store(out, j, load(theta, j))
