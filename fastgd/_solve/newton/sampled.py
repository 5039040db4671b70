"""Stochastic and mini-batch descent under "auto", for losses other than the squared one.

Each epoch makes the variance-reduced updates of `least_squares.svrg` on the loss's quadratic model
at the epoch's start, and its last update searches along the line to their end. That is an inexact
Newton step. Once an epoch gains little, batch updates finish the run.
"""

from typing import NamedTuple

from ..least_squares.preconditioned import AutoState
from ..least_squares.svrg import SVRG
from ..options import AUTO_BUDGET_UPDATES, Options
from ..problem import Problem
from ..solver import Checkpoint, Point, Solver, Status, Step
from ..stopping import StoppingTest, norm
from .line_search import Iterate, evaluate, line_search
from .proximal import quadratic_model
from .solver import NewtonDescent, NewtonState

_LITTLE_GAIN = 1e-3  # of the best constant's cost


class Epoch(NamedTuple):
    """An epoch in progress."""

    stage: Problem  # with any kink smoothed
    start: Iterate
    solver: SVRG
    state: AutoState


class SampledNewtonDescent(Solver[Epoch | NewtonState]):
    """Its state is the current epoch or, once the run has ended, that of the batch updates."""

    can_repeat = False

    def __init__(self, problem: Problem, options: Options) -> None:
        super().__init__(problem, options)
        self.batch = NewtonDescent(problem, options)
        self.newton = self.batch.newton

    @classmethod
    def supports(cls, problem: Problem, options: Options) -> bool:
        return options.is_auto and bool(options.order) and problem.dataset.n_outputs == 1

    context = NewtonDescent.context

    def init(self, point: Point, checkpoint: Checkpoint) -> Epoch:
        epoch = self._begin_epoch(point.iteration, self.newton.start(self.batch.first))
        self.update_time = epoch.solver.update_time
        return epoch

    def checkpoint(self, state: Epoch | NewtonState) -> Checkpoint:
        return {}

    def name(self, state: Epoch | NewtonState) -> str:
        return "SVRG" if isinstance(state, Epoch) else f"SVRG, then {self.batch.name(state)}"

    def expected_updates(self) -> int:
        return 1

    def _begin_epoch(self, update: int, start: Iterate) -> Epoch:
        problem, options, newton = self.problem, self.options, self.newton
        width = (
            problem.loss.residual_scale(min(start.cost, newton.scale)) * start.cost / newton.scale
        )
        stage = Problem(self.dataset, problem.loss.smoothed(width / 2 + 1e-100), problem.penalty)
        model = quadratic_model(stage, start.theta, newton.hessian.longest)
        end = min(options.epoch_end(update), options.length)
        options = options._replace(
            start=update,
            length=end,
            theta0=start.theta,
            tol=None,
            is_open=False,
            wants_convergence=False,
        )
        solver = SVRG(model, options)
        return Epoch(stage, start, solver, solver.init(Point(update, start.theta), {}))

    def step(
        self, point: Point, state: Epoch | NewtonState, stop: int, test: StoppingTest | None
    ) -> Step[Epoch | NewtonState]:
        problem, options = self.problem, self.options
        if isinstance(state, NewtonState):
            step = self.batch.step(point, state, stop, None)
            return Step(step.point, state, step.thetas)
        end = state.solver.options.length
        stop = state.solver.slice_end(point.iteration, min(stop, end))
        moved, _, thetas, _ = state.solver.step(point, state.state, stop, None)
        if moved.iteration < end:
            return Step(Point(moved.iteration, moved.theta), state, thetas)

        start = (
            state.start
            if state.stage.loss is problem.loss
            else evaluate(state.stage, state.start.theta)
        )
        found = line_search(state.stage, start, moved.theta - start.theta, 0.5)
        found = found if state.stage.loss is problem.loss else evaluate(problem, found.theta)
        batch = NewtonState(self.newton, found, options.tol)
        if options.tol is not None and norm(batch.evaluation.gradient) <= options.tol:
            batch.status = Status.OPTIMAL
        has_gained = found.cost < state.start.cost - _LITTLE_GAIN * self.newton.scale
        if (
            has_gained
            and batch.status is Status.RUNNING
            and not (end == options.length and options.is_open)
        ):
            following = self._begin_epoch(end, found) if end < options.length else state
            return Step(Point(end, found.theta), following, thetas)
        batch.finish(AUTO_BUDGET_UPDATES)
        status = batch.status if batch.status.is_final else Status.STALLED
        batch.status = status
        return Step(Point(end, batch.point.theta, status), batch, thetas)
