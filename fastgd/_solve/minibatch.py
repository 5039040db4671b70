"""Stochastic and mini-batch gradient descent on dense rows.

theta = rule(theta, Bᵀ @ loss'(B @ theta, y[rows]) / len(rows)),  for B = X[rows]
"""

from typing import Any

import numpy as np

from .._data import cost_model
from .._data.passes import Partition, PassRunner
from .._kernels.loops.batch import descend
from .._kernels.loops.feature_blocks import new_feature_blocks
from .._kernels.loops.minibatch import Singles, Summed, Tiled, run_tested_epochs, run_updates
from .._kernels.loops.segments import count_records, segment_of
from .._kernels.passes.base import BLOCK_ROWS
from .._kernels.passes.selected import Batches
from .._kernels.passes.sweeps import TILE
from .._kernels.runtime.fork_join import request_workers, run_parallel
from .._kernels.runtime.simd import Floats, aligned_zeros
from .._kernels.sampling.order import SEQUENTIAL, Order
from .._kernels.sampling.queue import CHUNK, empty_queue
from .._tuning import TUNING
from ..optimizers import PLAIN
from .given_rate import GivenRateSolver
from .options import Options
from .problem import Problem
from .row_feed import RowFeed
from .solver import Point, Status, Step, empty_records
from .stopping import StoppingTest


class MiniBatchDescent(GivenRateSolver[Floats]):
    """Its state is the update rule's slots. The batch's shape decides what threads share:

    - for a small batch of wide rows, the columns (`FeatureBlocks`);
    - for a large batch, its rows (`Batches`, in the loop of batch descent);
    - otherwise nothing, but a second thread draws the coming rows' indices (the other loops).
    """

    def __init__(self, problem: Problem, options: Options) -> None:
        super().__init__(problem, options)
        self.feed, dataset = RowFeed(problem, options), self.dataset
        self.batch_size = size = self.feed.order.batch_size
        self.update_time = size * cost_model.sampled_row(dataset.size)
        self.least_updates = TILE if size == 1 else 1
        self.by_columns = cost_model.column_parallel_batch(size, dataset.d, dataset.nbytes)
        self.by_rows = cost_model.row_parallel_batch(size, dataset.d, dataset.nbytes)
        self.loop: Any = None
        if self.by_columns[1] > 1:
            self.loop = new_feature_blocks(size, dataset.width, self.by_columns[1])
        elif size == 1 and options.rule == PLAIN and not problem.penalty.l1:
            rate, is_linear = options.rate, problem.loss.is_quadratic and not problem.penalty.l2
            self.loop = Tiled(empty_queue(), rate if is_linear and type(rate) is float else 0.0)
        elif size == 1:
            self.loop = Singles(empty_queue())
        elif self.by_rows[1] == 1:
            self.loop = Summed(empty_queue(), aligned_zeros(dataset.width))
        # Short epochs are tested without returning to Python. A longer test is left to threads.
        is_small = dataset.pass_time() <= TUNING.serial_test_time
        self.tests_convergence = bool(self.loop and self.feed.rows and is_small)

    @classmethod
    def supports(cls, problem: Problem, options: Options) -> bool:
        is_plain = problem.dataset.n_outputs == 1 and not problem.dataset.is_sparse
        return options.rate is not None and bool(options.order) and is_plain

    def slice_end(self, start: int, stop: int) -> int:
        stop = self.feed.slice_end(start, super().slice_end(start, stop), self.least_updates)
        if self.batch_size > 1:
            return stop
        # Slices keep to the epoch's tiles, since rows that are tiled otherwise round differently.
        if not self.feed.rows and (rest := -(start % self.options.per_epoch) % TILE):
            return min(stop, start + rest)  # copied rows are tiled from the slice's start
        is_cut = start + TILE <= stop < self.options.length
        return stop - is_cut * (stop % self.options.per_epoch % TILE)

    def step(
        self, point: Point, state: Floats, stop: int, test: StoppingTest | None
    ) -> Step[Floats]:
        dataset, theta = self.dataset, self.dataset.pad(point.theta)
        rule, stop = self.kernel_rule(point, state, stop)
        segment = segment_of(point.iteration, stop, self.options.every)
        rows, order, local, rule = self.feed.take_with_rule(segment, rule)
        records, n_updates = empty_records(segment, dataset.width), stop - point.iteration
        arguments, status = (self.loop, (rows, order, theta, rule, local, records)), Status.RUNNING
        if self.loop is None:
            batches = Batches(rows, order, np.zeros(2, np.int64))
            partition = Partition(*self.by_rows, dataset.width + 2 * BLOCK_ROWS)
            runner = PassRunner(batches, dataset.width, dataset.n_threads, partition=partition)
            runner.call(
                descend, n_updates, theta, rule, 0.0, local, self.kernel_test(None), records
            )
        elif test and self.tests_convergence:
            runner = PassRunner(rows, dataset.width, 1)
            memory = runner.sums, runner.scratch
            if passed_at := run_tested_epochs(*arguments, self.kernel_test(test), *memory):
                stop, status = passed_at, Status.TEST_PASSED
        else:
            run_parallel(self._count_workers(order, n_updates), run_updates, *arguments)
        thetas = dataset.unpad(records[: count_records(segment, stop)]) if segment.every else None
        return Step(Point(stop, dataset.unpad(theta), status), rule.slots, thetas)

    def _count_workers(self, order: Order, n_updates: int) -> int:
        (nanoseconds, n_blocks), n_threads = self.by_columns, self.dataset.n_threads
        if n_blocks > 1:
            return request_workers(n_updates * nanoseconds, n_blocks, n_threads)
        drawing = cost_model.row_indices(n_updates * order.batch_size - CHUNK, self.dataset.d)
        return request_workers(drawing * (order.key != SEQUENTIAL), 2, n_threads)
