"""Stochastic and mini-batch gradient descent on sparse rows, with lazy updates where they exist.

`_kernels/loops/sparse.py` has the method. It runs on one thread.
"""

from typing import NamedTuple

import numpy as np

from .._data import cost_model
from .._kernels.loops.segments import segment_of
from .._kernels.loops.sparse import LazyState, catch_up_all, run_sparse_updates
from .._kernels.passes.sparse_outputs import scratch_size
from .._kernels.runtime.simd import Floats, aligned_zeros, padded
from .._kernels.sampling.queue import batch_queue
from .._model.schedule import Schedule
from .._tuning import TUNING
from ..optimizers import SGD, AdaGrad
from .given_rate import GivenRateSolver
from .options import Options
from .problem import Problem
from .row_feed import RowFeed
from .solver import Checkpoint, Point, Step, empty_records
from .stopping import StoppingTest


class SparseState(NamedTuple):
    slots: Floats
    # If the slice ended inside a window: theta, velocity, clocks and marks before the catch-up.
    lazy: list[Floats] | None = None


class SparseDescent(GivenRateSolver[SparseState]):
    """Catching up on every column takes a sweep, and rounds.

    So the run does it only at the ends of fixed windows of updates. A slice that ends inside one
    catches up for its result alone, and the next slice goes on from the state before that.
    """

    tests_convergence = False

    def __init__(self, problem: Problem, options: Options) -> None:
        super().__init__(problem, options)
        self.feed, dataset = RowFeed(problem, options), self.dataset
        (l1, l2, _, positive), k = problem.penalty, dataset.n_outputs
        batch_size, stride = self.feed.order.batch_size, padded(k) if k > 1 else 1
        n_entries = batch_size * (1 + dataset.n_entries / dataset.m)
        nanoseconds = cost_model.sparse_update(n_entries * (1 + (k - 1) / 4))
        window_time = TUNING.sparse_window_time
        longest = min(2**16, max(1, int(window_time / nanoseconds)))
        rule = options.rule
        momentum = rule.momentum if isinstance(rule, SGD) else 0.0
        # A window needs enough entries to outweigh its sweeps over theta. But Ctrl-C waits for its
        # end, and momentum stores a matrix for each of its updates.
        least_entries = max(dataset.d / 4, 0 if momentum else min(4 * dataset.d, 2**23))
        self.window = 1 << max(longest, int(least_entries / n_entries)).bit_length() - 1
        self.update_time = min(nanoseconds, 2 * window_time / self.window)

        eps = rule.eps if isinstance(rule, AdaGrad) and not l2 else 0.0
        is_eager = bool(momentum and l1) if isinstance(rule, SGD) else not eps
        if is_eager:
            self.update_time = nanoseconds + 3 * cost_model.sampled_row(dataset.d * stride)
        has_tree = type(options.rate) is Schedule
        self.settings = is_eager, has_tree, dataset.d * stride, l1, l2, positive, momentum, eps
        n_leaves = min(self.window, 1 << (options.length - options.start).bit_length())
        matrices = np.empty((2 * n_leaves if momentum else 0, 4))
        of_rows = aligned_zeros(batch_size * stride), aligned_zeros(scratch_size(k))
        self.scratch = aligned_zeros(dataset.width * bool(is_eager or eps)), matrices, *of_rows
        self.n_marks = dataset.width * bool(momentum or l1)
        self.queues = batch_queue(batch_size)

    @classmethod
    def supports(cls, problem: Problem, options: Options) -> bool:
        return options.rate is not None and bool(options.order) and problem.dataset.is_sparse

    def init(self, point: Point, checkpoint: Checkpoint) -> SparseState:
        return SparseState(self.load_slots(checkpoint))

    def checkpoint(self, state: SparseState) -> Checkpoint:
        return self.save_slots(state.slots)

    def slice_end(self, start: int, stop: int) -> int:
        return min(super().slice_end(start, stop), (start // self.window + 1) * self.window)

    def step(
        self, point: Point, state: SparseState, stop: int, test: StoppingTest | None
    ) -> Step[SparseState]:
        dataset, theta = self.dataset, self.dataset.pad(point.theta)
        rule, stop = self.kernel_rule(point, state.slots, stop)
        velocity = rule.slots[0] if len(rule.slots) else np.zeros(0)
        arrays = theta, velocity, np.array([1.0, 0.0]), np.zeros(self.n_marks)
        for array, earlier in zip(arrays, state.lazy or (), strict=False):
            array[:] = earlier
        lazy = LazyState(*self.settings, *arrays[1:], *self.scratch)
        segment = segment_of(point.iteration, stop, self.options.every)
        rows, order, segment, rule = self.feed.take_with_rule(segment, rule)
        records = empty_records(segment, dataset.width)
        run_sparse_updates(rows, order, theta, rule, segment, records, lazy, self.queues)

        is_inside = stop % self.window and stop < self.options.length
        state = SparseState(rule.slots, [array.copy() for array in arrays] if is_inside else None)
        catch_up_all(lazy, theta, *lazy.clocks)
        thetas = dataset.unpad(records) if segment.every else None
        return Step(Point(stop, dataset.unpad(theta)), state, thetas)
