"""Batch gradient descent on the rows: each update reads X once.

theta = rule(theta, Xᵀ @ loss'(X @ theta, y) / m)
"""

import math
from typing import Any

from .._data.passes import PassRunner
from .._kernels.loops.batch import descend
from .._kernels.loops.segments import count_records, segment_of
from .._kernels.runtime.simd import Floats
from .given_rate import GivenRateSolver
from .options import Options
from .problem import Problem
from .solver import Point, Status, Step, empty_records
from .stopping import StoppingTest, norm


class BatchDescent(GivenRateSolver[Floats]):
    """Its state is the update rule's slots."""

    knows_costs = True

    def __init__(self, problem: Problem, options: Options) -> None:
        super().__init__(problem, options)
        self.runner = self.dataset.pass_runner(problem.loss)
        self.update_time = self.runner.pass_time

    @classmethod
    def supports(cls, problem: Problem, options: Options) -> bool:
        return options.rate is not None and options.order is None

    def step(
        self, point: Point, state: Floats, stop: int, test: StoppingTest | None
    ) -> Step[Floats]:
        return batch_updates(self, self.runner, point, state, stop, test)


def batch_updates(
    solver: GivenRateSolver[Any],
    runner: PassRunner,
    point: Point,
    slots: Floats,
    stop: int,
    test: StoppingTest | None,
) -> Step[Floats]:
    """Make one slice of updates with a runner's passes. The state in the result is the slots."""
    dataset, start = solver.dataset, point.iteration
    theta = dataset.pad(point.theta)
    rule, stop = solver.kernel_rule(point, slots, min(stop, start + runner.prepare(theta)))
    segment = segment_of(start, stop, solver.options.every)
    records = empty_records(segment, dataset.width)
    arguments = theta, rule, float(dataset.m), segment, solver.kernel_test(test), records
    reached = runner.call(descend, stop - start, *arguments)

    status, previous_norm, thetas, costs = Status.TEST_PASSED, math.inf, None, None
    if reached == stop:
        status, previous_norm = Status.RUNNING, norm(solver.subgradient) / dataset.m
    if segment.every:
        records = records[: count_records(segment, reached)]
        thetas = dataset.unpad(records)
        if solver.knows_costs:
            costs = records[:, -1] / dataset.m + solver.problem.penalty.costs(thetas)
    point = Point(reached, dataset.unpad(theta), status, None, previous_norm)
    return Step(point, rule.slots, thetas, costs)
