"""Batch descent under "auto": preconditioned descent, with gradients from the rows.

Where the Hessian is cheap to factorise, it is the preconditioner, and the updates are Newton
steps. Elsewhere, conjugate gradients with a diagonal preconditioner go first. They hand over to
Newton steps if they are slow, or cannot show that they have reached the optimum of least norm.
On tall data, the Hessian of a sample is tried as a preconditioner before that.
Past the budget for XᵀX nothing is factorised, and a small gradient must do.
"""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache, partial
from typing import Any

from ..._data.dataset import Dataset
from ..._data.sufficient_stats import is_within_budget
from ..._kernels.loops.segments import Segment, count_records, segment_of
from ..._kernels.runtime.simd import Floats
from ..._tuning import TUNING
from ..options import AUTO_BUDGET_UPDATES, Options
from ..problem import Problem
from ..solver import NO_RECORDS, Checkpoint, Point, Solver, Status, Step, empty_records
from ..stopping import StoppingTest
from .blas import one_blas_thread
from .certificates import find_unproven
from .iterate import Iterate, Stage
from .newton import newton_steps, newton_time, proximal_newton_steps
from .restarts import RestartedCG
from .small import Optimum, solve_small
from .subsampled import subsampled_steps, subsampled_time

_NEWTON = "Newton's method"
# XᵀX is formed, and then factorised, without trying the rows if each takes at most so many passes.
_CHEAP_STATS, _CHEAP_SPARSE_STATS, _CHEAP_FACTOR = 45, 25, 10


def _descend(
    point: Iterate, conjugate_gradients: Callable[[], RestartedCG], names: list[str]
) -> Stage[bool]:
    """The whole method. Return whether it ends at the optimum. `names` gets its stages' names."""
    dataset, l1 = point.dataset, point.penalty.l1
    if not l1 and newton_time(point) <= max(
        TUNING.negligible_time, _CHEAP_FACTOR * dataset.pass_time()
    ):
        return (yield from newton_steps(point))

    names.append("conjugate gradients")
    cg = conjugate_gradients()
    yield from cg.descend()
    if point.meets_tol() or not math.isfinite(point.smooth.cost):
        return point.meets_tol()
    unproven = find_unproven(cg) if cg.is_stationary() else None
    if not is_within_budget(dataset.d):
        if unproven is not None and unproven.any():
            yield from cg.least_norm(unproven)
        return cg.is_stationary()
    if unproven is not None and not unproven.any() and point.options.tol is None:
        return True
    if subsampled_time(point) < newton_time(point) and not cg.is_frozen.any():
        names.append("preconditioned conjugate gradients")
        if (yield from subsampled_steps(point)):
            return True
    names.append(_NEWTON)
    return (yield from (proximal_newton_steps if l1 else newton_steps)(point))


def _has_cheap_stats(dataset: Dataset, n_epochs: float) -> bool:
    building, n_passes = (
        dataset.stats_time(),
        _CHEAP_SPARSE_STATS if dataset.is_sparse else _CHEAP_STATS,
    )
    is_cheap = building <= min(n_passes, n_epochs + 2) * dataset.pass_time()
    is_tall = dataset.d <= dataset.m or dataset.is_sparse or dataset.is_blocked
    # With few rows, allocating and unpacking the matrix takes longer than its products.
    return (is_cheap and is_tall) or building + dataset.d**2 < TUNING.negligible_time


class AutoState:
    """The method, paused before an update. It changes in place."""

    def __init__(self, problem: Problem, options: Options, checkpoint: Checkpoint) -> None:
        self.point = Iterate(problem, options)
        self.status = Status.OPTIMAL if self.point.meets_tol() else Status.RUNNING
        self.conjugate_gradients = cache(partial(RestartedCG, self.point, checkpoint.get("search")))
        self.names: list[str] = []
        self._stages = _descend(self.point, self.conjugate_gradients, self.names)

    @property
    def theta(self) -> Floats:
        return self.point.theta

    def advance(self, segment: Segment, records: Floats) -> int:
        """Make some of a segment's updates, as many as fit in a slice. Return the one reached."""
        return self._resume(segment, records)

    def finish(self) -> None:
        """Make batch updates to the end, recording nothing."""
        made, most = 0, AUTO_BUDGET_UPDATES
        while self.status is Status.RUNNING and made < most:
            made = self._resume(Segment(made, most, most, 0), NO_RECORDS)

    def _resume(self, segment: Segment, records: Floats) -> int:
        point = self.point
        point.segment, point.records, point.reached = segment, records, segment.start
        try:
            next(self._stages)
        except StopIteration as end:
            is_optimal = end.value if point.options.tol is None else point.meets_tol()
            self.status = Status.OPTIMAL if is_optimal else Status.STALLED
        return point.reached


class SolvedState(AutoState):
    """The same, for a run whose one update `solve_small` has already found."""

    def __init__(self, problem: Problem, optimum: Optimum) -> None:
        self.point, self.names, self.status = optimum, [], Status.RUNNING  # type: ignore[assignment]
        self._start_cost = problem.baseline.cost_at_zero

    def advance(self, segment: Segment, records: Floats) -> int:
        records[:1], self.status = self._start_cost, Status.OPTIMAL  # `step` sets the first theta
        return segment.start + 1


class PreconditionedDescent(Solver[AutoState]):
    """Past the optimum, the rest of `n_iterations` are counted but change nothing."""

    can_repeat = False
    update_time = 1.0  # the method bounds its own slices

    def __init__(self, problem: Problem, options: Options) -> None:
        super().__init__(problem, options)
        if _has_cheap_stats(self.dataset, (options.length - options.start) / options.per_epoch):
            self.dataset.build_stats()
        self.optimum = solve_small(problem, options)
        if self.optimum is None:
            self.dataset.check_scales()
        # The method's own costs have the rounding of the first one. That will do for a loss curve.
        self.knows_costs = not (options.keeps_thetas or options.order)

    @classmethod
    def supports(cls, problem: Problem, options: Options) -> bool:
        return options.is_auto and options.order is None and problem.is_least_squares

    @classmethod
    def context(cls, problem: Problem) -> AbstractContextManager[Any]:
        return one_blas_thread(problem.dataset.size)

    def init(self, point: Point, checkpoint: Checkpoint) -> AutoState:
        if self.optimum:
            return SolvedState(self.problem, self.optimum)
        return AutoState(self.problem, self.options, checkpoint)

    def checkpoint(self, state: AutoState) -> Checkpoint:
        if self.optimum or self.options.order:
            return {}
        has_begun = state.conjugate_gradients.cache_info().currsize
        return {"search": state.conjugate_gradients().direction} if has_begun else {}

    def name(self, state: AutoState) -> str:
        return "SVRG" if self.options.order else ", then ".join(state.names) or _NEWTON

    def expected_updates(self) -> int:
        return min(super().expected_updates(), self.dataset.size * self.options.per_epoch)

    def step(
        self, point: Point, state: AutoState, stop: int, test: StoppingTest | None
    ) -> Step[AutoState]:
        dataset, options = self.dataset, self.options
        segment = segment_of(point.iteration, stop, options.every)
        records = empty_records(segment, dataset.width)
        reached = made = segment.start
        while made == segment.start and state.status is Status.RUNNING:
            reached = made = state.advance(segment, records)
        theta, evaluation = state.theta, None
        if state.status.is_final:
            evaluation = state.point.evaluation
            if not options.wants_convergence:
                reached = stop if options.every else options.length
            elif reached == options.start:  # the set-up may have moved theta
                reached += bool((theta != point.theta).any())
        moved = Point(reached, theta, state.status, evaluation)
        if not options.every:
            return Step(moved, state)

        records = records[: count_records(segment, reached)]
        if evaluation:
            idle = records[count_records(segment, made) :]
            idle[:, :-1], idle[:, -1] = dataset.pad(theta), evaluation.cost
        thetas = dataset.unpad(records)
        if len(thetas) and segment.first_record == segment.start:
            thetas[0] = point.theta  # as it was before the set-up moved the intercept
        return Step(moved, state, thetas, records[:, -1] if self.knows_costs else None)
