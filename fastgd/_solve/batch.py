"""Three ways to make batch updates: on the rows, on XᵀX and on XXᵀ."""

import math
from typing import Any

import numpy as np

from .._data import cost_model
from .._data.dense import GramDataset
from .._data.in_memory import DenseDataset
from .._data.passes import PassRunner
from .._kernels.loops.segments import count_records, segment_of
from .._kernels.passes.quadratic import Quadratic
from .._kernels.runtime.simd import Floats, aligned_zeros, padded
from .solver import Point, Slice, Solver
from .stopping import StoppingTest, norm


class BatchDescent(Solver):
    """Batch updates that each read X once."""

    runner: PassRunner
    knows_costs = True

    def prepare(self) -> None:
        self.runner = self.dataset.runner
        self.nanoseconds = self.runner.effort

    def _descend(
        self, variable: Floats, rule: Any, start: int, stop: int, test: StoppingTest | None
    ) -> tuple[int, Floats]:
        segment = segment_of(start, stop, self.options.every)
        records = self._blank_records(segment, variable.size)
        run = variable, rule, self.dataset.m, segment, self._kernel_test(test), records
        reached = self.runner.descend(*run)
        if reached < stop:
            records = records[: count_records(segment, reached)]
        return reached, records

    def advance(self, point: Point, stop: int, test: StoppingTest | None) -> Slice:
        dataset, theta = self.dataset, self.dataset.pad(point.theta)
        rule, stop = self._rule(point, stop)
        reached, records = self._descend(theta, rule, point.iteration, stop, test)
        slope = self.runner.sums[0] if type(rule) is float else rule.slope
        previous_norm = norm(slope[: dataset.size]) / dataset.m if reached == stop else math.inf
        point = Point(reached, dataset.unpad(theta), previous_norm, None, self._velocity(rule))
        if not self.options.every:
            return Slice(point, reached < stop)
        thetas, costs = dataset.unpad(records), None
        if self.knows_costs:
            costs = records[:, -1] / (2 * dataset.m) + self.options.penalty.costs(thetas)
        return Slice(point, reached < stop, thetas, costs)


class GramDescent(BatchDescent):
    """Batch updates on XᵀX and Xᵀy, at d² each.

    Their gradient is a difference of terms as large as Xᵀy. A test finer than that allows
    is met by going on from an anchor whose true gradient is known or, since penalties
    need theta itself and not a move from there, by handing over to the rows.
    """

    dataset: GramDataset
    knows_costs = False

    def prepare(self) -> None:
        self.runner = PassRunner(
            self.dataset.gram().model, self.dataset.width, self.dataset.n_threads
        )
        self.nanoseconds = self.runner.effort
        self.anchor: Floats | None = None

    def advance(self, point: Point, stop: int, test: StoppingTest | None) -> Slice:
        if self.anchor is None:
            if test and test.bound >= 0:
                offset = self.dataset.unpad(self.runner.model.offset) / self.dataset.m
                test = test._replace(bound=max(test.bound, 1e-14 * norm(test.scales * offset)))
            return super().advance(point, stop, test)
        assert point.carry is not None
        moved, may_have_converged, moves, _ = super().advance(
            point._replace(theta=point.carry), stop, test
        )
        point = moved._replace(theta=self.anchor + moved.theta, carry=moved.theta)
        return Slice(point, may_have_converged, None if moves is None else self.anchor + moves)

    def correct(self, point: Point, gradient: Floats) -> Point | None:
        if self.dataset.dtype != np.float64:  # the gradient is at a rounded theta, and coarser
            return point
        if self.options.penalty.is_used:
            return None
        offset = self.dataset.pad(gradient * self.dataset.m)
        self.anchor, self.runner.model = (
            point.theta,
            self.runner.model._replace(offset=offset),
        )
        return point._replace(carry=np.zeros(self.dataset.size))


class DualDescent(BatchDescent):
    """Batch updates on XXᵀ, at m² each. It comes first in a run, and cannot test.

    Every gradient is a combination of the rows, so theta = theta0 + weights @ X, and
    the weights descend along the residuals: X @ theta0 - y + XXᵀ @ weights.
    """

    dataset: DenseDataset
    knows_costs = False

    def prepare(self) -> None:
        dataset, theta0 = self.dataset, self.options.theta0
        residuals = np.zeros(padded(dataset.m))
        residuals[: dataset.m] -= dataset.y
        if theta0.any():
            for rows, block in dataset.blocks():
                residuals[: dataset.m][rows] += np.einsum("ij,j->i", block, theta0)
        model = Quadratic(dataset.row_gram(dataset.ones), residuals)
        self.runner = PassRunner(model, residuals.size, dataset.n_threads)
        self.nanoseconds = self.runner.effort
        if self.options.every:
            self.nanoseconds += (
                cost_model.matrix_product(dataset.m, dataset.size) / self.options.every
            )

    def advance(self, point: Point, stop: int, test: StoppingTest | None) -> Slice:
        dataset, theta0 = self.dataset, self.options.theta0
        weights = aligned_zeros(padded(dataset.m))
        if point.carry is not None:
            weights[:] = point.carry
        _, records = self._descend(weights, self.options.rate, point.iteration, stop, None)
        theta = theta0 + dataset.unpad(dataset.combine_rows(weights[: dataset.m]))
        thetas = None
        if len(records):
            thetas = np.tile(theta0, (len(records), 1))
            for rows, block in dataset.blocks(len(records)):
                thetas += records[:, : dataset.m][:, rows] @ block
        return Slice(Point(stop, theta, carry=weights), False, thetas)
