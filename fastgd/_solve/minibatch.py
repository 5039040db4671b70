"""Four ways to make single-row and mini-batch updates."""

from typing import Any

import numpy as np

from .._data import cost_model
from .._data.passes import PassRunner
from .._kernels.loops.feature_blocks import FeatureBlocks, blank_feature_blocks
from .._kernels.loops.minibatch import Summed, Tiled, run_tested_epochs, run_updates
from .._kernels.loops.segments import Segment, count_records, segment_of
from .._kernels.loops.sparse import LazyState, run_sparse_updates, settle
from .._kernels.model.update_rule import Rule
from .._kernels.passes.selected import Batches
from .._kernels.passes.sweeps import TILE
from .._kernels.runtime.fork_join import request_workers, run_parallel
from .._kernels.runtime.simd import Floats, aligned_zeros
from .._kernels.sampling.order import SEQUENTIAL, Order
from .._kernels.sampling.queue import CHUNK, batch_queue, blank_queue
from .._model.schedule import Schedule
from .gathering import gather, longest_gather, row_major
from .solver import NO_TEST, Point, Slice, Solver
from .stopping import StoppingTest

_SMALL_PASS = 200e3  # nanoseconds. A longer test of convergence is left to threads.


class SampledDescent(Solver):
    """Updates on the rows of an `Order`. By default, the driver tests each epoch's end."""

    def prepare(self) -> None:
        assert self.options.order is not None
        self.order = self.options.order
        self.nanoseconds = self.order.batch_size * cost_model.sampled_row(self.dataset.size)
        self.shortest_slice = TILE if self.order.batch_size == 1 else 1
        self.pauses = self.options.wants_convergence

    def slice_end(self, start: int, length: int) -> int:
        per_epoch = self.options.per_epoch
        stop = start + length
        if self.pauses:
            stop = min(stop, self.options.epoch_end(start))
        if self.order.batch_size == 1 and length >= TILE:
            stop -= stop % per_epoch % TILE  # a cut tile would round differently
        return min(stop, self.end)

    def advance(self, point: Point, stop: int, test: StoppingTest | None) -> Slice:
        dataset, theta = self.dataset, self.dataset.pad(point.theta)
        rule, stop = self._rule(point, stop)
        segment = segment_of(point.iteration, stop, self.options.every)
        records = self._blank_records(segment, dataset.width)
        converged_at = self._run(theta, rule, segment, records, test)
        reached = converged_at or stop
        ask = bool(converged_at) or (self.pauses and stop % self.options.per_epoch == 0)
        thetas = (
            dataset.unpad(records[: count_records(segment, reached)]) if segment.every else None
        )
        return Slice(
            Point(reached, dataset.unpad(theta), velocity=self._velocity(rule)), ask, thetas
        )

    def _run(
        self, theta: Floats, rule: Any, segment: Segment, records: Floats, test: StoppingTest | None
    ) -> int:
        """Update theta, and return where a kernel's test stopped it, or else 0."""
        raise NotImplementedError


class _LoopLeg(SampledDescent):
    """Dense rows, in a loop of `run_updates`. Helpers take its stripes, or else list its rows."""

    loop: Tiled | FeatureBlocks | Summed

    def prepare(self) -> None:
        super().prepare()
        dataset, options, batch_size = self.dataset, self.options, self.order.batch_size
        self.stripes = cost_model.feature_block_batch(batch_size, dataset.d, dataset.nbytes)
        if batch_size == 1 and not (options.momentum or options.penalty.l1):
            self.loop = Tiled(blank_queue())
        elif self.stripes[1] > 1:
            self.loop = blank_feature_blocks(batch_size, dataset.width, self.stripes[1])
        else:
            self.loop = Summed(blank_queue(), aligned_zeros(dataset.width))

    def _count_workers(self, order: Order, segment: Segment) -> int:
        n_updates, (nanoseconds, n_stripes) = segment.stop - segment.start, self.stripes
        if n_stripes > 1:
            return request_workers(n_updates * nanoseconds, n_stripes, self.dataset.n_threads)
        listing = cost_model.listing(n_updates * order.batch_size - CHUNK, self.dataset.d)
        return request_workers(listing * (order.key != SEQUENTIAL), 2, self.dataset.n_threads)


class DenseDescent(_LoopLeg):
    """The rows are read where they lie."""

    def prepare(self) -> None:
        super().prepare()
        self.data = row_major(self.dataset)
        self.pauses &= self.dataset.runner.effort > _SMALL_PASS

    def _run(
        self, theta: Floats, rule: Any, segment: Segment, records: Floats, test: StoppingTest | None
    ) -> int:
        run = self.loop, self.data, self.order, theta, rule, segment, records
        if test is None or self.pauses:
            run_parallel(self._count_workers(self.order, segment), run_updates, *run)
            return 0
        space = PassRunner(self.data, self.dataset.width, 1)
        return run_tested_epochs(*run, self._kernel_test(test), space.sums, space.scratch)


class ParallelBatches(SampledDescent):
    """Threads share each batch."""

    def prepare(self) -> None:
        super().prepare()
        batches = Batches(row_major(self.dataset), self.order, np.zeros(2, np.int64))
        self.runner = PassRunner(batches, self.dataset.width, self.dataset.n_threads)

    def _run(
        self, theta: Floats, rule: Any, segment: Segment, records: Floats, test: StoppingTest | None
    ) -> int:
        self.runner.descend(theta, rule, self.dataset.m, segment, NO_TEST, records)
        return 0


class StreamedDescent(_LoopLeg):
    """The table copies out the coming rows."""

    def slice_end(self, start: int, length: int) -> int:
        longest = max(self.shortest_slice, longest_gather(self.dataset, self.order))
        stop = super().slice_end(start, min(length, longest))
        return min(stop, self.options.epoch_end(start))

    def _run(
        self, theta: Floats, rule: Any, segment: Segment, records: Floats, test: StoppingTest | None
    ) -> int:
        block, in_turn, local = gather(self.dataset, self.order, segment)
        if isinstance(rule, Rule):
            rule = rule._replace(first=0)
        run = self.loop, block, in_turn, theta, rule, local, records
        run_parallel(self._count_workers(in_turn, local), run_updates, *run)
        return 0


class SparseDescent(SampledDescent):
    """One thread reads sparse rows.

    Bringing every column up to date takes a sweep, and rounds. So a run does that at fixed
    updates, far apart, and a slice that ends between two carries the state that is behind.
    """

    behind: Any  # theta, the velocity, and the clocks and marks of `Arrears`

    def prepare(self) -> None:
        super().prepare()
        dataset, options, batch_size = self.dataset, self.options, self.order.batch_size
        per_update = batch_size * (1 + dataset.X.nnz / dataset.m)
        nanoseconds, self.shortest_slice = cost_model.sparse_update(per_update), 1
        longest = min(2**16, max(1, int(cost_model.SPARSE_WINDOW / nanoseconds)))
        self.window = 1 << max(longest, int(dataset.d / per_update / 4)).bit_length() - 1
        self.nanoseconds = min(nanoseconds, 2 * cost_model.SPARSE_WINDOW / self.window)
        if options.momentum and options.penalty.l1:
            self.nanoseconds = nanoseconds + 3 * cost_model.sampled_row(dataset.d)
        leaves = min(self.window, 1 << (self.end - options.start).bit_length())
        self.maps = np.empty((2 * leaves if options.momentum else 0, 4))
        self.gradient, self.errors = aligned_zeros(dataset.width), np.empty(batch_size)
        self.queues = batch_queue(batch_size)

    def slice_end(self, start: int, length: int) -> int:
        window = self.window
        epoch_end = self.options.epoch_end(start) if self.pauses else self.end
        return min(start + length, (start // window + 1) * window, epoch_end, self.end)

    def advance(self, point: Point, stop: int, test: StoppingTest | None) -> Slice:
        self.behind = point.carry
        done = super().advance(point, stop, test)
        return done._replace(point=done.point._replace(carry=self.behind))

    def _rule(self, point: Point, stop: int) -> tuple[Any, int]:
        return self._full_rule(point, stop)

    def _run(
        self, theta: Floats, rule: Any, segment: Segment, records: Floats, test: StoppingTest | None
    ) -> int:
        options, clocks, marks = self.options, np.array([1.0, 0.0]), np.zeros(theta.size)
        state = theta, rule.velocity, clocks, marks
        for array, kept in zip(state, self.behind or (), strict=False):
            array[:] = kept
        has_tree, scratch = type(options.rate) is Schedule, (self.gradient, self.maps, self.errors)
        lazy = LazyState(*options.penalty[:2], has_tree, clocks, marks, *scratch)
        run = self.dataset.data, self.order, theta, rule, segment, records
        run_sparse_updates(*run, lazy, self.queues)
        is_cut = segment.stop < self.slice_end(segment.start, self.end)
        self.behind = [array.copy() for array in state] if is_cut else None
        settle(lazy, rule, theta, self.dataset.d, *clocks)
        return 0
