"""Stochastic and mini-batch gradient descent on dense rows, with several outputs.

theta = rule(theta, Bᵀ @ loss'(B @ theta, y[rows]) / len(rows)),  for B = X[rows]
"""

import numpy as np

from .._data.outputs import MultiOutput
from .._kernels.loops.batch import descend
from .._kernels.loops.segments import segment_of
from .._kernels.passes.dense_outputs import OutputBatches
from .._kernels.runtime.simd import Floats
from .._kernels.sampling.order import stream_position
from .._kernels.sampling.queue import batch_queue
from .given_rate import GivenRateSolver
from .options import Options
from .problem import Problem
from .row_feed import RowFeed
from .solver import Point, Step, empty_records
from .stopping import StoppingTest


class OutputMiniBatches(GivenRateSolver[Floats]):
    """It is the loop of batch descent, on one batch after another. Threads share a large one."""

    tests_convergence = False

    def __init__(self, problem: Problem, options: Options) -> None:
        super().__init__(problem, options)
        assert isinstance(self.dataset, MultiOutput)
        self.feed = RowFeed(problem, options)
        batch_size = self.feed.order.batch_size
        self.runner, self.queue = self.dataset.runner(None, batch_size), batch_queue(batch_size)
        self.update_time = 50 + self.runner.pass_time + 0.2 * self.dataset.width

    @classmethod
    def supports(cls, problem: Problem, options: Options) -> bool:
        is_dense = problem.dataset.n_outputs > 1 and not problem.dataset.is_sparse
        return options.rate is not None and bool(options.order) and is_dense

    def slice_end(self, start: int, stop: int) -> int:
        return self.feed.slice_end(start, super().slice_end(start, stop))

    def step(
        self, point: Point, state: Floats, stop: int, test: StoppingTest | None
    ) -> Step[Floats]:
        dataset, theta = self.dataset, self.dataset.pad(point.theta)
        rule, stop = self.kernel_rule(point, state, stop)
        segment = segment_of(point.iteration, stop, self.options.every)
        rows, order, segment, rule = self.feed.take_with_rule(segment, rule)
        window = np.array([0, 0, 0, stream_position(order, segment.stop)])
        records = empty_records(segment, dataset.width)
        self.runner.operand = OutputBatches(rows, order, self.queue, window)
        arguments = theta, rule, 0.0, segment, self.kernel_test(None), records
        self.runner.call(descend, stop - point.iteration, *arguments)
        thetas = dataset.unpad(records) if segment.every else None
        return Step(Point(stop, dataset.unpad(theta)), rule.slots, thetas)
