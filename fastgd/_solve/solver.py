"""The ways to make updates. At a given rate, each gives the textbook iterates.

A run is a list of legs, and a leg makes a slice of updates at a time without changing
the point that it starts from. So the driver can keep, or repeat, any slice.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._data.compiled import KernelDataset
from .._data.sufficient_stats import Evaluation
from .._kernels.loops.batch import Test
from .._kernels.loops.segments import Segment, count_records
from .._kernels.model.update_rule import Rule
from .._kernels.runtime.simd import Floats, aligned_rows
from .._model.schedule import Schedule
from .options import Options
from .stopping import StoppingTest

_MOST_RATES = 2**17
NO_RECORDS = np.zeros((0, 0))
NO_TEST = Test(-1.0, np.zeros(0), np.zeros(0), 0)


class Point(NamedTuple):
    """A run's state between slices."""

    iteration: int
    theta: Floats  # in the user's order, and float64 whatever X is
    previous_norm: float = math.inf
    carry: Any = None  # what a leg needs, beyond theta, to go on
    velocity: Floats | None = None  # in the user's order, under momentum
    evaluation: Evaluation | None = None  # at theta as it would be returned, if the leg has it
    settled: bool | None = None  # once "auto" can gain no more: whether that is the optimum


class Slice(NamedTuple):
    """What some updates came to."""

    point: Point
    may_have_converged: bool
    thetas: Floats | None = None  # the records
    costs: Floats | None = None  # theirs, if they came free


class Solver:
    """Updates up to number `end`, each taking about `nanoseconds`."""

    nanoseconds: float
    knows_costs = False  # of its records, as a by-product
    shortest_slice = 1

    def __init__(self, dataset: KernelDataset, options: Options, end: int) -> None:
        self.dataset, self.options, self.end = dataset, options, end

    def prepare(self) -> None:
        """Do the work that is wasted if the run stops before this leg."""

    def slice_end(self, start: int, length: int) -> int:
        return min(start + length, self.end)

    def advance(self, point: Point, stop: int, test: StoppingTest | None) -> Slice:
        raise NotImplementedError

    def correct(self, point: Point, gradient: Floats) -> Point | None:
        """Learn the true gradient at a point where the leg's own test passed and it did not.

        Return None to hand the rest of the updates to the next leg.
        """
        return point

    def _rule(self, point: Point, stop: int) -> tuple[Any, int]:
        """Return the kernels' rule for a slice, and where its rates end."""
        options = self.options
        if options.is_plain:
            return options.rate, stop
        return self._full_rule(point, stop)

    def _full_rule(self, point: Point, stop: int) -> tuple[Rule, int]:
        dataset, options, start = self.dataset, self.options, point.iteration
        if isinstance(options.rate, Schedule):
            rates = options.rate.rates(start, stop)
            stop = start + len(rates)
        else:
            rates = np.array([options.rate])
        l1, l2, velocity, slope = self._rule_vectors
        if point.velocity is not None:
            velocity = dataset.pad(point.velocity)
        else:
            velocity[:] = 0
        return Rule(rates, start, options.momentum, l1, l2, velocity, slope), stop

    @cached_property
    def _rule_vectors(self) -> Floats:
        vectors = aligned_rows(4, self.dataset.width)
        for vector, strength in zip(vectors, self.options.penalty[:2], strict=False):
            if strength:
                vector[: self.dataset.d] = strength
        return vectors

    def _velocity(self, rule: Any) -> Floats | None:
        return self.dataset.unpadded_copy(rule.velocity) if self.options.momentum else None

    def expected_updates(self) -> int:
        return self.options.length - self.options.start

    def longest_slice(self, start: int) -> int:
        """Return a limit that keeps a schedule from being asked far past where a run stops."""
        made = start - self.options.start if self.options.wants_convergence else _MOST_RATES
        return max(min(_MOST_RATES, 1024 + 2 * made), self.shortest_slice)

    def _blank_records(self, segment: Segment, width: int) -> Floats:
        if not segment.every:
            return NO_RECORDS
        return np.empty((count_records(segment, segment.stop), width + 1))

    def _kernel_test(self, test: StoppingTest | None) -> Test:
        """Restate a test for kernels, which have the gradient's sum and take no root."""
        if test is None or test.bound < 0:
            return NO_TEST
        dataset = self.dataset
        scales = np.minimum(
            np.full(dataset.size, test.scales) / dataset.m / (test.bound or 1.0), 1e300
        )
        centres = dataset.pad(np.full(dataset.size, test.centres))
        constant = (test.constant - dataset.ones) % dataset.size
        return Test(float(test.bound > 0), dataset.pad(scales), centres, constant)
