"""The ways to make updates. Each gives the textbook iterates; they differ in speed.

A run is a list of legs, and a leg makes a slice of updates at a time without changing
the point that it starts from. So the driver can keep, or repeat, any slice.
"""

import math
from typing import NamedTuple

import numpy as np

from .._data.memory import MemoryTable
from .._kernels.batch import Segment, Test, count_records
from .._kernels.simd import Floats
from .options import Options
from .stopping import StoppingTest

_NO_RECORDS = np.zeros((0, 0))
NO_TEST = Test(-1.0, np.zeros(0), np.zeros(0), 0)


class Point(NamedTuple):
    """A run's state between slices."""

    iteration: int
    theta: Floats  # in the user's order, and float64 whatever X is
    previous_norm: float = math.inf
    carry: Floats | None = None  # what a leg needs, beyond theta, to go on


class Slice(NamedTuple):
    """What some updates came to."""

    point: Point
    may_have_converged: bool
    thetas: Floats | None = None  # the records
    costs: Floats | None = None  # theirs, if they came free


class Leg:
    """Updates up to number `end`, each taking about `nanoseconds`."""

    nanoseconds: float
    knows_costs = False  # of its records, as a by-product
    shortest_slice = 1

    def __init__(self, table: MemoryTable, options: Options, end: int) -> None:
        self.table, self.options, self.end = table, options, end

    def prepare(self) -> None:
        """Do the work that is wasted if the run stops before this leg."""

    def slice_end(self, start: int, length: int) -> int:
        return min(start + length, self.end)

    def advance(self, point: Point, stop: int, test: StoppingTest | None) -> Slice:
        raise NotImplementedError

    def correct(self, point: Point, gradient: Floats) -> Point:
        """Learn the true gradient at a point where the leg's own test passed and it did not."""
        return point

    def _blank_records(self, segment: Segment, width: int) -> Floats:
        if not segment.every:
            return _NO_RECORDS
        return np.empty((count_records(segment, segment.stop), width + 1))

    def _kernel_test(self, test: StoppingTest | None) -> Test:
        """Restate a test for kernels, which have the gradient's sum and take no root."""
        if test is None or test.bound < 0:
            return NO_TEST
        table = self.table
        scales = np.minimum(np.full(table.size, test.scales) / table.m / (test.bound or 1.0), 1e300)
        centres = table.pad(np.full(table.size, test.centres))
        constant = (test.constant - table.ones) % table.size
        return Test(float(test.bound > 0), table.pad(scales), centres, constant)
