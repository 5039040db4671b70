"""The ways to make updates. Each gives the textbook iterates; they differ in speed.

A run is a list of legs, and a leg makes a slice of updates at a time without changing
the point that it starts from. So the driver can keep, or repeat, any slice.
"""

import math
from typing import NamedTuple

import numpy as np

from .._data import effort
from .._data.memory import MemoryTable
from .._data.workspace import Workspace
from .._kernels.batch import Segment, count_records, descend, segment_of
from .._kernels.gram import Quadratic
from .._kernels.order import DECK, SEQUENTIAL, Order, fill_rows, stream_position
from .._kernels.rows import TILE, RowMajor
from .._kernels.sampled import QUEUE_SIZE, run_tested_epochs, run_updates
from .._kernels.scattered import Batches
from .._kernels.simd import Floats, aligned_zeros, padded
from .._kernels.team import run_team
from .options import Options
from .stopping import StoppingTest, norm

GATHER_BYTES = 8 * 2**20

_SMALL_PASS = 200e3

_NO_RECORDS = np.zeros((0, 0))
_NO_TEST = np.zeros(0), -1.0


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

    def _blank_records(self, segment: Segment, width: int) -> Floats:
        if not segment.every:
            return _NO_RECORDS
        return np.empty((count_records(segment, segment.stop), width + 1))

    def _kernel_test(self, test: StoppingTest | None) -> tuple[Floats, float]:
        """Restate a test for kernels, which have the gradient's sum and take no root."""
        if test is None or test.bound < 0:
            return _NO_TEST
        scales = np.full(self.table.size, test.scales / self.table.m / (test.bound or 1.0))
        return self.table.pad(np.minimum(scales, 1e300)), float(test.bound > 0)


class RowsLeg(Leg):
    """Batch updates that each read X once."""

    workspace: Workspace
    knows_costs = True

    def prepare(self) -> None:
        self.workspace = self.table.workspace
        self.nanoseconds = self.workspace.effort

    def _descend(
        self, variable: Floats, start: int, stop: int, test: StoppingTest | None
    ) -> tuple[int, Floats]:
        space, step = self.workspace, self.options.rate / self.table.m
        segment = segment_of(start, stop, self.options.every)
        records = self._blank_records(segment, variable.size)
        arguments = space.model, variable, step, segment, *self._kernel_test(test), records
        reached = run_team(
            space.workers(stop - start), descend, *arguments, space.sums, space.scratch
        )
        if reached < stop:
            records = records[: count_records(segment, reached)]
        return reached, records

    def advance(self, point: Point, stop: int, test: StoppingTest | None) -> Slice:
        table, theta = self.table, self.table.pad(point.theta)
        reached, records = self._descend(theta, point.iteration, stop, test)
        previous_norm = norm(self.workspace.sums[0, : table.size]) / table.m
        point = Point(reached, table.unpad(theta), previous_norm if reached == stop else math.inf)
        if not self.options.every:
            return Slice(point, reached < stop)
        costs = records[:, -1] / (2 * table.m) if self.knows_costs else None
        return Slice(point, reached < stop, table.unpad(records), costs)


class GramLeg(RowsLeg):
    """Batch updates on XᵀX and Xᵀy, at d² each."""

    knows_costs = False

    def prepare(self) -> None:
        self.workspace = Workspace(self.table.gram().model, self.table.width, self.table.n_threads)
        self.nanoseconds = self.workspace.effort


class DualLeg(RowsLeg):
    """Batch updates on XXᵀ, at m² each. It comes first in a run, and cannot test.

    Every gradient is a combination of the rows, so theta = theta0 + weights @ X, and
    the weights descend along the residuals: X @ theta0 - y + XXᵀ @ weights.
    """

    knows_costs = False

    def prepare(self) -> None:
        table, theta0 = self.table, self.options.theta0
        residuals = np.zeros(padded(table.m))
        residuals[: table.m] -= table.y
        if theta0.any():
            for rows, block in table.blocks():
                residuals[: table.m][rows] += np.einsum("ij,j->i", block, theta0)
        model = Quadratic(table.row_gram(), residuals)
        self.workspace = Workspace(model, residuals.size, table.n_threads)
        self.nanoseconds = self.workspace.effort
        if self.options.every:
            self.nanoseconds += effort.matrix_product(table.m, table.size) / self.options.every

    def advance(self, point: Point, stop: int, test: StoppingTest | None) -> Slice:
        table, theta0 = self.table, self.options.theta0
        weights = aligned_zeros(padded(table.m))
        if point.carry is not None:
            weights[:] = point.carry
        _, records = self._descend(weights, point.iteration, stop, None)
        theta = theta0 + table.unpad(table.combine_rows(weights[: table.m]))
        thetas = None
        if len(records):
            thetas = np.tile(theta0.astype(np.float64), (len(records), 1))
            for rows, block in table.blocks(len(records)):
                thetas += records[:, : table.m][:, rows] @ block
        return Slice(Point(stop, theta, carry=weights), False, thetas)


class SampledLeg(Leg):
    """Single-row or mini-batch updates, on rows that are read where they lie."""

    order: Order

    def prepare(self) -> None:
        table = self.table
        assert self.options.order is not None
        self.order = self.options.order
        self.nanoseconds = self.order.batch_size * effort.sampled_row(table.size)
        self.shortest_slice = TILE if self.order.batch_size == 1 else 1
        self.gradient = aligned_zeros(table.width)
        self.queues = np.empty((2, QUEUE_SIZE), np.int64)
        self.data = self._rows()
        # Large data is tested between slices, where threads can share the pass.
        self.tests_in_kernel = self.data is not None and table.workspace.effort < _SMALL_PASS
        self.pauses = self.options.wants_convergence and not self.tests_in_kernel

    def _rows(self) -> RowMajor | None:
        table = self.table
        if type(table.data) is RowMajor:
            return table.data
        return RowMajor(np.ascontiguousarray(table.X), table.y, table.ones)

    def slice_end(self, start: int, length: int) -> int:
        per_epoch = self.options.per_epoch
        stop = start + length
        if self.pauses:
            stop = min(stop, (start // per_epoch + 1) * per_epoch)
        if self.order.batch_size == 1 and length >= TILE:
            stop -= stop % per_epoch % TILE  # a cut tile would round differently
        return min(stop, self.end)

    def advance(self, point: Point, stop: int, test: StoppingTest | None) -> Slice:
        table, theta = self.table, self.table.pad(point.theta)
        segment = segment_of(point.iteration, stop, self.options.every)
        records = self._blank_records(segment, table.width)
        reached = self._run(theta, segment, records, test)
        at_epoch_end = test is not None and reached % self.options.per_epoch == 0
        thetas = None
        if segment.every:
            thetas = table.unpad(records[: count_records(segment, reached)])
        return Slice(Point(reached, table.unpad(theta)), at_epoch_end, thetas)

    def _run(
        self, theta: Floats, segment: Segment, records: Floats, test: StoppingTest | None
    ) -> int:
        assert self.data is not None
        run = self.data, self.order, theta, self.options.rate, segment, records
        if test is None or not self.tests_in_kernel:
            run_updates(*run, self.gradient, self.queues)
            return segment.stop
        space = Workspace(self.data, self.table.width, 1)
        return run_tested_epochs(
            *run, self.gradient, self.queues, *self._kernel_test(test), space.sums, space.scratch
        )


class SharedLeg(SampledLeg):
    """Mini-batch updates that are each large enough for threads to share."""

    def prepare(self) -> None:
        super().prepare()
        assert self.data is not None
        batches = Batches(self.data, self.order, np.zeros(2, np.int64))
        self.workspace = Workspace(batches, self.table.width, self.table.n_threads)
        self.pauses = self.options.wants_convergence

    def _run(
        self, theta: Floats, segment: Segment, records: Floats, test: StoppingTest | None
    ) -> int:
        space = self.workspace
        arguments = space.model, theta, self.options.rate, segment, *_NO_TEST, records
        n_workers = space.workers(segment.stop - segment.start)
        return run_team(n_workers, descend, *arguments, space.sums, space.scratch)


class GatheredLeg(SampledLeg):
    """The same updates, on blocks of sampled rows that the table copies out."""

    def prepare(self) -> None:
        super().prepare()
        self.pauses = True

    def _rows(self) -> None:
        return None

    def slice_end(self, start: int, length: int) -> int:
        batch_bytes = self.order.batch_size * (self.table.X[0].nbytes + 24)
        longest = max(self.shortest_slice, GATHER_BYTES // batch_bytes)
        return super().slice_end(start, min(length, longest))

    def _run(
        self, theta: Floats, segment: Segment, records: Floats, test: StoppingTest | None
    ) -> int:
        first = stream_position(self.order, segment.start)
        count = stream_position(self.order, segment.stop) - first
        rows = np.empty(count, np.int64)
        fill_rows(self.order, first, rows, np.empty(max(count, DECK), np.int64))
        in_turn = Order(SEQUENTIAL, count, self.order.batch_size, count, count)
        start, stop, first_record, every = segment
        local = Segment(0, stop - start, first_record - start, every)
        block, rate = self.table.take(rows), self.options.rate
        run_updates(block, in_turn, theta, rate, local, records, self.gradient, self.queues)
        return segment.stop
