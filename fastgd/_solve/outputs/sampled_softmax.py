"""Stochastic and mini-batch descent under "auto", for softmax.

Epochs make the textbook updates, at a rate that is sure to be stable. Once one gains little, or the
run ends, batch updates finish it.
"""

from typing import Any, NamedTuple

from ...losses import Softmax
from ..curvature import stable_rate
from ..newton.line_search import evaluate
from ..newton.solver import NewtonDescent, NewtonState
from ..options import AUTO_BUDGET_UPDATES, Options
from ..problem import Problem
from ..solver import Checkpoint, Point, Solver, Status, Step
from ..stopping import StoppingTest, norm
from .solver import Choose

_LITTLE_GAIN = 0.03  # of the best constant's cost


class Epoch(NamedTuple):
    """An epoch in progress."""

    start_cost: float
    state: Any  # of the solver that makes the updates


class SampledSoftmax(Solver[Epoch | NewtonState]):
    """Its state is the current epoch or, once the run has ended, that of the batch updates."""

    can_repeat = False
    choose: Choose  # the solver for a given rate, which `selection.py` sets

    def __init__(self, problem: Problem, options: Options) -> None:
        super().__init__(problem, options)
        self.dataset.check_scales()
        self.batch = NewtonDescent(problem, options)
        at_rate = options._replace(rate=stable_rate(problem, options))
        self.sampled = type(self).choose(problem, at_rate)(problem, at_rate)
        self.update_time = self.sampled.update_time

    @classmethod
    def supports(cls, problem: Problem, options: Options) -> bool:
        return options.is_auto and bool(options.order) and isinstance(problem.loss, Softmax)

    context = NewtonDescent.context

    def init(self, point: Point, checkpoint: Checkpoint) -> Epoch:
        return Epoch(evaluate(self.problem, point.theta).cost, self.sampled.init(point, {}))

    def checkpoint(self, state: Epoch | NewtonState) -> Checkpoint:
        return {}

    def name(self, state: Epoch | NewtonState) -> str:
        own = self.sampled.name(None)
        return own if isinstance(state, Epoch) else f"{own}, then {self.batch.name(state)}"

    def slice_end(self, start: int, stop: int) -> int:
        return self.sampled.slice_end(start, min(stop, self.options.epoch_end(start)))

    def step(
        self, point: Point, state: Epoch | NewtonState, stop: int, test: StoppingTest | None
    ) -> Step[Epoch | NewtonState]:
        options = self.options
        if isinstance(state, NewtonState):
            step = self.batch.step(point, state, stop, None)
            return Step(step.point, state, step.thetas)
        moved, inner, thetas, _ = self.sampled.step(point, state.state, stop, None)
        if moved.iteration < min(options.epoch_end(point.iteration), options.length):
            return Step(moved, state._replace(state=inner), thetas)
        cost, gradient = self.problem.evaluate(moved.theta.astype(self.dataset.dtype))
        if options.tol is not None and norm(gradient) <= options.tol:
            return Step(moved._replace(status=Status.OPTIMAL), state, thetas)
        has_gained = cost < state.start_cost - _LITTLE_GAIN * self.problem.baseline.cost
        if has_gained and moved.iteration < options.length:
            return Step(moved, Epoch(cost, inner), thetas)
        batch = NewtonState(self.batch.newton, self.batch.newton.start(moved.theta), options.tol)
        batch.finish(AUTO_BUDGET_UPDATES)
        batch.status = batch.status if batch.status.is_final else Status.STALLED
        return Step(Point(moved.iteration, batch.point.theta, batch.status), batch, thetas)
