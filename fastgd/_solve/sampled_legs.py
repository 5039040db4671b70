"""Three ways to make single-row and mini-batch updates."""

import numpy as np

from .._data import effort
from .._data.memory import MemoryTable
from .._data.workspace import Workspace
from .._kernels.batch import Segment, count_records, segment_of
from .._kernels.order import DECK, SEQUENTIAL, Order, fill_rows, stream_position
from .._kernels.rows import TILE, RowMajor
from .._kernels.sampled import QUEUE_SIZE, run_tested_epochs, run_updates
from .._kernels.scattered import Batches
from .._kernels.simd import Floats, aligned_zeros
from .legs import NO_TEST, Leg, Point, Slice
from .stopping import StoppingTest

GATHER_BYTES = 8 * 2**20
_SMALL_PASS = 200e3  # nanoseconds. A longer test of convergence is left to threads.


def _row_major(table: MemoryTable) -> RowMajor:
    if isinstance(table.data, RowMajor):
        return table.data
    return RowMajor(np.ascontiguousarray(table.X), table.y, table.ones)


class SampledLeg(Leg):
    """Updates on the rows of an `Order`. By default, the driver tests each epoch's end."""

    def prepare(self) -> None:
        assert self.options.order is not None
        self.order = self.options.order
        self.nanoseconds = self.order.batch_size * effort.sampled_row(self.table.size)
        self.shortest_slice = TILE if self.order.batch_size == 1 else 1
        self.pauses = self.options.wants_convergence
        self.gradient = aligned_zeros(self.table.width)
        self.queues = np.empty((2, QUEUE_SIZE), np.int64)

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
        converged_at = self._run(theta, segment, records, test)
        reached = converged_at or stop
        ask = bool(converged_at) or (self.pauses and stop % self.options.per_epoch == 0)
        thetas = table.unpad(records[: count_records(segment, reached)]) if segment.every else None
        return Slice(Point(reached, table.unpad(theta)), ask, thetas)

    def _run(
        self, theta: Floats, segment: Segment, records: Floats, test: StoppingTest | None
    ) -> int:
        """Update theta, and return where a kernel's test stopped it, or else 0."""
        raise NotImplementedError


class InPlaceLeg(SampledLeg):
    """One thread reads the rows where they lie."""

    def prepare(self) -> None:
        super().prepare()
        self.data = _row_major(self.table)
        self.pauses &= self.table.workspace.effort > _SMALL_PASS

    def _run(
        self, theta: Floats, segment: Segment, records: Floats, test: StoppingTest | None
    ) -> int:
        run = self.data, self.order, theta, self.options.rate, segment, records
        if test is None or self.pauses:
            run_updates(*run, self.gradient, self.queues)
            return 0
        space = Workspace(self.data, self.table.width, 1)
        return run_tested_epochs(
            *run, self.gradient, self.queues, self._kernel_test(test), space.sums, space.scratch
        )


class SharedLeg(SampledLeg):
    """Threads share each batch."""

    def prepare(self) -> None:
        super().prepare()
        batches = Batches(_row_major(self.table), self.order, np.zeros(2, np.int64))
        self.workspace = Workspace(batches, self.table.width, self.table.n_threads)

    def _run(
        self, theta: Floats, segment: Segment, records: Floats, test: StoppingTest | None
    ) -> int:
        self.workspace.descend(theta, self.options.rate, segment, NO_TEST, records)
        return 0


class GatheredLeg(SampledLeg):
    """The table copies out the coming rows, a block at a time and within one epoch."""

    def slice_end(self, start: int, length: int) -> int:
        per_epoch = self.options.per_epoch
        batch_bytes = self.order.batch_size * (self.table.X[0].nbytes + 24)
        longest = max(self.shortest_slice, GATHER_BYTES // batch_bytes)
        stop = super().slice_end(start, min(length, longest))
        return min(stop, (start // per_epoch + 1) * per_epoch)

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
        return 0
