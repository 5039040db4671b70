"""Batch descent under "auto", for losses other than the squared one. `method.py` has the method."""

from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from ..._data.dataset import LARGEST_VALUE
from ..._input.convert import Array
from ..._kernels.loops.segments import count_records, segment_of
from ..._model.loss import Evaluation
from ..._tuning import TUNING
from ...losses import needs_delta
from ..least_squares.blas import one_blas_thread
from ..options import Options
from ..problem import Problem
from ..solver import Checkpoint, Point, Solver, Status, Step
from ..stopping import StoppingTest, norm
from .line_search import Iterate, evaluate
from .method import Newton


class NewtonState:
    """The method, paused after an update. It changes in place."""

    status = Status.RUNNING

    def __init__(
        self, newton: Newton, point: Iterate, tol: float | None, looseness: float = 0.0
    ) -> None:
        """`looseness` is as in `Newton.descend`."""
        self.newton, self.point, self.tol = newton, point, tol
        self._method = newton.descend(point, looseness)
        self._is_rounded = not looseness

    @property
    def evaluation(self) -> Evaluation:
        """The cost and smallest subgradient, if the loss is smooth or the run has ended."""
        theta, cost, gradient = self.point
        penalty = self.newton.problem.penalty._replace(l2=0.0)
        return Evaluation(cost, penalty.add_to(Evaluation(0.0, gradient), theta).gradient)

    def advance(self) -> bool:
        """Make an update, or end. Return whether theta moved."""
        before, problem = self.point.theta, self.newton.problem
        try:
            self.point = next(self._method)
        except StopIteration as end:
            self.point, self.status = (
                self.newton.rounded(*end.value) if self._is_rounded else end.value
            )
            return not np.array_equal(before, self.point.theta)
        if self.tol is not None and norm(self.evaluation.gradient) <= self.tol:
            point = self.point
            self.point = evaluate(problem, point.theta.astype(problem.dataset.dtype).astype(float))
            if norm(self.evaluation.gradient) <= self.tol:  # for the true loss, and once rounded
                self.status = Status.OPTIMAL
            else:
                self.point = point
        return True

    def finish(self, most_updates: int) -> None:
        for _ in range(most_updates):
            if self.status is not Status.RUNNING:
                break
            self.advance()


class NewtonDescent(Solver[NewtonState]):
    """Past the optimum, the rest of `n_iterations` are counted but change nothing.

    Huber's delta is chosen before the first update, so that every recorded cost is of one loss.
    """

    can_repeat = False
    update_time = 1.0  # `step` bounds its own time

    def __init__(self, problem: Problem, options: Options) -> None:
        super().__init__(problem, options)
        mean, variance = self.dataset.y_moments()
        if not np.all(abs(mean) + variance**0.5 < LARGEST_VALUE):
            self.dataset.check_values()
        self.newton, self.first = Newton(problem), options.theta0
        if needs_delta(problem.loss):
            self.first = self.newton.choose_delta(options.theta0).theta
        self.knows_costs = not problem.loss.is_smoothed

    @classmethod
    def supports(cls, problem: Problem, options: Options) -> bool:
        return options.is_auto and options.order is None

    @classmethod
    def context(cls, problem: Problem) -> AbstractContextManager[Any]:
        return one_blas_thread(np.inf)  # even a product with a narrow X would wake its threads

    def init(self, point: Point, checkpoint: Checkpoint) -> NewtonState:
        return NewtonState(self.newton, self.newton.start(self.first), self.options.tol)

    def checkpoint(self, state: NewtonState) -> Checkpoint:
        return {}

    def name(self, state: NewtonState) -> str:
        method = "quasi-Newton" if state.newton.hessian.is_newton else "L-BFGS"
        method = "proximal Newton" if self.problem.penalty.l1 else method
        return method if self.problem.loss.is_smooth else f"{method} on a smoothed loss"

    def expected_updates(self) -> int:
        return 1

    def step(
        self, point: Point, state: NewtonState, stop: int, test: StoppingTest | None
    ) -> Step[NewtonState]:
        options, start = self.options, point.iteration
        tol, every, hessian = options.tol, options.every, state.newton.hessian
        is_first = start == options.start
        if (
            is_first
            and tol is not None
            and norm((at := self.problem.evaluate(point.theta)).gradient) <= tol
        ):
            state.status = Status.OPTIMAL
            return Step(Point(start, point.theta, Status.OPTIMAL, at), state)

        reached, theta, cost = start, point.theta, state.point.cost
        if is_first and every and self.knows_costs and not np.array_equal(theta, state.point.theta):
            cost = self.problem.costs(theta[np.newaxis]).item() if options.keeps_thetas else 0.0
        records: list[tuple[Array, float]] = []
        end = min(stop, start + 1 + int(TUNING.slice_time / 10 / hessian.update_time))
        while reached < end and state.status is Status.RUNNING:
            if state.advance() or not np.array_equal(theta, state.point.theta):
                records += [(theta, cost)] * bool(every and reached % every == 0)
                reached += 1
            theta, cost = state.point.theta, state.point.cost
        if state.status.is_final and not options.wants_convergence:
            idle = segment_of(reached, reached := stop if every else options.length, every)
            records += [(theta, cost)] * count_records(idle, reached)
        evaluation = state.evaluation if state.status.is_final else None
        moved = Point(reached, theta, state.status, evaluation)
        if not records:
            return Step(moved, state)
        thetas, costs = map(np.array, zip(*records, strict=True))
        return Step(moved, state, thetas, costs if self.knows_costs else None)
