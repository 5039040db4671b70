"""Batch gradient descent on wide data, through XXᵀ, at m² an update in place of m * d.

Every gradient is a combination of the rows, so theta = theta0 + alpha @ X, and

    alpha -= rate * (X @ theta0 - y + XXᵀ @ alpha) / m
"""

import numpy as np

from ..._data import cost_model
from ..._data.passes import PassRunner
from ..._kernels.loops.batch import descend
from ..._kernels.loops.segments import segment_of
from ..._kernels.passes.quadratic import Quadratic
from ..._kernels.runtime.simd import Floats, aligned_zeros, padded
from ...optimizers import PLAIN
from ..batch import BatchDescent
from ..given_rate import GivenRateSolver
from ..options import Options
from ..problem import Problem
from ..solver import Checkpoint, Point, Step, empty_records
from ..stopping import StoppingTest


class DualDescent(GivenRateSolver[Floats]):
    """Its state is alpha, padded. It must come first in a run, and never sees theta's gradient."""

    def __init__(self, problem: Problem, options: Options) -> None:
        dataset, width = problem.dataset, padded(problem.dataset.m)
        super().__init__(problem, options, width)
        space, self.start = dataset.row_space(), dataset.pad(options.theta0)
        assert space is not None
        self.space, residuals = space, np.zeros(width)
        residuals[: dataset.m] = space.residuals(self.start)
        self.runner = PassRunner(Quadratic(space.gram(), residuals), width, dataset.n_threads)
        self.update_time = self.runner.pass_time
        if options.every:
            self.update_time += cost_model.matrix_product(dataset.m, dataset.size) / options.every

    @classmethod
    def supports(cls, problem: Problem, options: Options) -> bool:
        is_plain = options.rule == PLAIN and not (
            problem.penalty.is_used or problem.dataset.is_weighted or options.wants_convergence
        )
        is_quadratic = problem.is_least_squares and BatchDescent.supports(problem, options)
        return is_plain and is_quadratic and problem.dataset.row_space() is not None

    def init(self, point: Point, checkpoint: Checkpoint) -> Floats:
        return np.zeros(padded(self.dataset.m))

    def checkpoint(self, state: Floats) -> Checkpoint:
        return {}

    def step(
        self, point: Point, state: Floats, stop: int, test: StoppingTest | None
    ) -> Step[Floats]:
        dataset, m, alpha = self.dataset, self.dataset.m, aligned_zeros(len(state))
        alpha[:] = state
        rule, stop = self.kernel_rule(point, self.load_slots({}), stop)
        segment = segment_of(point.iteration, stop, self.options.every)
        records = empty_records(segment, len(alpha))
        arguments = alpha, rule, float(m), segment, self.kernel_test(None), records
        self.runner.call(descend, stop - point.iteration, *arguments)
        theta, thetas = dataset.unpad(self.start + self.space.combine(alpha[:m])), None
        if len(records):
            thetas = dataset.unpad(self.start + self.space.combine(records[:, :m]))
        return Step(Point(stop, theta), alpha, thetas)
