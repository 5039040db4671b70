"""Descent under "auto" for several targets.

Batch updates first move all the targets together, in shared passes, where `shared.py` has a method.
Each target that they do not show to be optimal then goes on with the solver for one target.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from ..._input.convert import Array
from ..._kernels.loops.segments import count_records, segment_of
from ..._model.loss import Evaluation
from ..._tuning import TUNING
from ...losses import Softmax, needs_delta
from ..least_squares.blas import one_blas_thread
from ..options import Options
from ..problem import Problem
from ..solver import Checkpoint, Point, Solver, Status, Step
from ..stopping import StoppingTest, norm
from .shared import Shared, shared_updates
from .targets import joint_loss, joint_status, options_of_target

Choose = Callable[[Problem, Options], type[Solver[Any]]]


class _Target:
    """One target's run. Its solver exists only from its first update to its last."""

    solver: Solver[Any] | None = None
    state: Any = None
    name = ""

    def __init__(self, problem: Problem, options: Options, choose: Choose) -> None:
        self.problem, self.options, self.kind = problem, options, choose(problem, options)
        self.point = Point(options.start, options.theta0)
        if needs_delta(problem.loss):  # now, so that every recorded cost is of one loss
            self.solver = self.kind(problem, options)

    def advance(self, stop: int) -> list[Array]:
        """Make updates up to `stop` or the optimum, and return the recorded thetas."""
        records: list[Array] = []
        while (start := self.point.iteration) < stop and not self.point.status.is_final:
            solver = self.solver = self.solver or self.kind(self.problem, self.options)
            if self.state is None:
                self.state = solver.init(self.point, {})
            length = max(int(TUNING.slice_time / solver.update_time), 1)
            end = solver.slice_end(start, min(start + length, stop))
            self.point, self.state, thetas, _ = solver.step(self.point, self.state, end, None)
            self.name = solver.name(self.state)
            records.extend(() if thetas is None else thetas)
        if self.point.status.is_final:
            self.solver = self.state = None
        return records


class TargetsState:
    """It changes in place."""

    evaluation: Evaluation | None = None  # at the point, if the shared updates ended there

    def __init__(self, shared: Shared | None, name: str) -> None:
        self.shared, self.names = shared, [name] * bool(shared)
        self.targets: dict[int, _Target] = {}


class SeveralTargets(Solver[TargetsState]):
    """Past the optimum, the rest of `n_iterations` are counted but change nothing."""

    can_repeat = False
    update_time = 1.0
    choose: Choose  # the solver for one target, which `selection.py` sets

    def __init__(self, problem: Problem, options: Options) -> None:
        super().__init__(problem, options)
        # In one long slice, each target ends and frees its memory before the next begins.
        self.least_updates = options.per_epoch if options.progress else options.length

    @classmethod
    def supports(cls, problem: Problem, options: Options) -> bool:
        has_targets = problem.dataset.n_outputs > 1 and not isinstance(problem.loss, Softmax)
        return options.is_auto and has_targets

    @classmethod
    def context(cls, problem: Problem) -> AbstractContextManager[Any]:
        return one_blas_thread(np.inf)

    def init(self, point: Point, checkpoint: Checkpoint) -> TargetsState:
        state = TargetsState(*shared_updates(self.problem, self.options))
        if state.shared is None:
            self._separate(state, point, np.zeros(self.dataset.n_outputs, bool))
        return state

    def checkpoint(self, state: TargetsState) -> Checkpoint:
        return {}

    def name(self, state: TargetsState) -> str:
        own = [target.name for target in state.targets.values() if target.name][:1]
        return ", then ".join(state.names + [f"{name} for each target" for name in own])

    def expected_updates(self) -> int:
        return 1

    def _separate(self, state: TargetsState, point: Point, is_optimal: Array) -> None:
        problem, k = self.problem, self.dataset.n_outputs
        if not is_optimal.all():
            self.dataset.check_scales()  # which measures the columns once for all
        for t in np.flatnonzero(~is_optimal).tolist():
            options = options_of_target(self.options, point.theta[t::k], k)
            options = options._replace(start=point.iteration, keeps_thetas=True)
            state.targets[t] = _Target(problem.target(t), options, type(self).choose)
        if needs_delta(problem.loss):
            problem.loss = joint_loss([target.problem.loss for target in state.targets.values()])

    def step(
        self, point: Point, state: TargetsState, stop: int, test: StoppingTest | None
    ) -> Step[TargetsState]:
        if state.shared:
            return self._shared_step(point, state, state.shared)
        options, k, start = self.options, self.dataset.n_outputs, point.iteration
        records = {t: target.advance(stop) for t, target in state.targets.items()}
        points, theta = [target.point for target in state.targets.values()], point.theta.copy()
        for t, target in state.targets.items():
            theta[t::k] = target.point.theta
        status = joint_status([Status.OPTIMAL, *(one.status for one in points)])
        if status.is_final and options.wants_convergence:
            stop = max([start, *(one.iteration for one in points)])
        moved = Point(stop, theta, status, None if points else state.evaluation)
        if not options.every:
            return Step(moved, state)
        thetas = np.tile(theta, (count_records(segment_of(start, stop, options.every), stop), 1))
        for t, own in records.items():  # a target that has ended stays where it is
            thetas[: len(own), t::k] = np.reshape(own, (-1, len(theta) // k))[: len(thetas)]
        return Step(moved, state, thetas)

    def _shared_step(self, point: Point, state: TargetsState, shared: Shared) -> Step[TargetsState]:
        options, (start, theta, _, before, _) = self.options, point
        try:
            moved, evaluation = next(shared)
        except StopIteration as end:
            state.shared, state.evaluation = None, before
            self._separate(state, point, end.value)
            return Step(point, state)
        meets_tol = options.tol is not None and norm(evaluation.gradient) <= options.tol
        reached = Point(
            start + 1, moved, Status.OPTIMAL if meets_tol else Status.RUNNING, evaluation
        )
        if not (options.every and start % options.every == 0):
            return Step(reached, state)
        # An estimator's loss curve leaves out the start.
        cost = before.cost if before else None if options.keeps_thetas else 0.0
        return Step(reached, state, theta[np.newaxis], None if cost is None else np.array([cost]))
