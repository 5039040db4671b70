"""Monitors watch a run between slices: for overflow, the history, progress and when to stop.

To add one, subclass `Monitor` and list it in `select_monitors`.
"""

import sys
from collections.abc import Callable
from enum import IntEnum
from typing import Any

import numpy as np
lazy from tqdm.auto import tqdm

from .._data import cost_model
from .._input.convert import Array
from .._tuning import TUNING
from .early_stopping import EarlyStopping
from .least_squares.history_costs import ExpandedCosts, repays_expansion
from .options import THETA_LIMIT, Options, require_room
from .results import Ending
from .run import Run
from .solver import Solver, Status, Step
from .stopping import StoppingTest, norm, stopping_test

_NEVER = sys.maxsize


class Action(IntEnum):
    """What the driver does after a slice. Where monitors differ, the later action wins."""

    CONTINUE = 0
    REFINE = 1  # give the solver the true gradient
    STOP = 2


class Monitor:
    def __init__(self, run: Run) -> None:
        self.run = run

    def begin(self, solver: Solver[Any]) -> float:
        """Prepare for a solver. Return the nanoseconds that this monitor adds to each update."""
        return 0.0

    def next_stop(self, start: int) -> int:
        """Return the first update after `start` at which this monitor needs control."""
        return _NEVER

    def accepts(self, step: Step[Any]) -> bool:
        """Look at a slice that began at `run.point`. Return False to have it made again."""
        return True

    def observe(self) -> Action:
        """Look at `run.point`, once that has moved to the end of an accepted slice."""
        return Action.CONTINUE

    def close(self) -> None:
        """Release anything that outlives the run, however that ended."""


def select_monitors(run: Run) -> list[Monitor]:
    options, monitors = run.options, list[Monitor]([Overflow(run)])
    if options.every:
        monitors.append(History(run))
    if options.progress:
        monitors.append(Progress(run))
    if options.wants_convergence:
        monitors.append(Convergence(run))
    if options.patience or options.callback:
        monitors.append(EpochEnds(run))
    return monitors


class Overflow(Monitor):
    """Ends the run just before the update that overflows, which it finds by bisection."""

    longest = _NEVER

    def begin(self, solver: Solver[Any]) -> float:
        self.can_repeat = solver.can_repeat
        return 0.0

    def next_stop(self, start: int) -> int:
        return start + self.longest

    def accepts(self, step: Step[Any]) -> bool:
        dataset = self.run.problem.dataset
        if norm(step.point.theta) <= THETA_LIMIT[dataset.dtype]:
            return True
        dataset.check_values()
        self.longest = (step.point.iteration - self.run.point.iteration) // 2
        self.run.overflowed = not (self.longest and self.can_repeat)
        return False


class History(Monitor):
    """Keeps the thetas that solvers record, and their costs."""

    _SLICE_ITEMS = 2**19  # of records

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        options, dataset = run.options, run.problem.dataset
        count, size = options.records_before(options.length) + 1, dataset.size
        size *= options.keeps_thetas
        # These may end far short of their limit, so they grow as needed.
        if not size or (options.validation and options.is_open):
            count = min(count, 16)
        run.records = np.empty((count, size), dataset.dtype), np.empty((2, count))
        self.costs: Callable[[Array], Array] = run.problem.costs

    def begin(self, solver: Solver[Any]) -> float:
        problem, every = self.run.problem, self.run.options.every
        record_time = 0.0 if solver.knows_costs else problem.dataset.cost_time()
        if record_time and repays_expansion(problem, solver.expected_updates() // every):
            self.costs = ExpandedCosts(problem)
            record_time = cost_model.gram_product(problem.dataset.size)
        if self.run.options.validation:
            record_time += problem.dataset.cost_time()
        # Charging each record its share of a slice also bounds a slice's memory.
        memory_time = TUNING.slice_time * problem.dataset.width / self._SLICE_ITEMS
        return max(record_time, memory_time) / every

    def accepts(self, step: Step[Any]) -> bool:
        run, options = self.run, self.run.options
        if step.thetas is None or not len(step.thetas):
            return True
        assert run.records is not None
        (thetas, costs), first = run.records, options.records_before(run.point.iteration)
        span, new = (
            slice(first, first + len(step.thetas)),
            step.thetas.astype(thetas.dtype, copy=False),
        )
        if span.stop >= len(thetas):
            require_room(2 * span.stop * options.every, options.every, thetas[0].nbytes)
            thetas = np.pad(thetas, ((0, span.stop), (0, 0)))
            run.records = thetas, costs = thetas, np.pad(costs, ((0, 0), (0, span.stop)))
        if options.keeps_thetas:
            thetas[span] = new
        costs[0, span] = self.costs(new) if step.costs is None else step.costs
        if options.validation:
            costs[1, span] = options.validation(run.problem.loss, new)
        return True


class EpochEnds(Monitor):
    """Takes each epoch's end to `patience` and `callback`."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.rule = run.early_stopping = EarlyStopping(run.problem, run.options)

    def next_stop(self, start: int) -> int:
        return self.run.options.epoch_end(start)

    def observe(self) -> Action:
        point = self.run.point
        stops = self.rule.stops(point.iteration, point.theta, self._ending)
        return Action.STOP if stops else Action.CONTINUE

    def _ending(self) -> Ending:
        return self.run.ending()._replace(goes_on=True)


class Progress(Monitor):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.bar = progress_bar(run.options)

    def observe(self) -> Action:
        self.bar.update(self.run.point.iteration - self.bar.n)
        return Action.CONTINUE

    def close(self) -> None:
        self.bar.close()


def progress_bar(options: Options) -> Any:
    span = {"total": options.length, "initial": options.start}
    return tqdm(desc=options.method, unit=" updates", unit_scale=True, **span)  # type: ignore[call-overload]


class Convergence(Monitor):
    """Stops the run once its test holds on the rows, or once "auto" can gain no more.

    A solver's own test can pass where the true one just fails, by rounding. Each time that happens
    the solver gets a tighter bound, and in the end none.
    """

    _TIGHTER = 1.0, 0.9, 0.5, 0.1, 0.01

    test: StoppingTest | None = None

    def begin(self, solver: Solver[Any]) -> float:
        run, self.factors = self.run, iter(self._TIGHTER)
        self.tests_epochs = not solver.tests_convergence
        if run.options.rate is not None:
            run.test = self.test = stopping_test(run.problem, run.options)
            if not self.test.bound < np.inf:
                run.problem.dataset.check_values()
        return 0.0

    def next_stop(self, start: int) -> int:
        return self.run.options.epoch_end(start) if self.tests_epochs else _NEVER

    def observe(self) -> Action:
        run, point, test = self.run, self.run.point, self.test
        if point.status.is_final:
            return Action.STOP
        is_due = self.tests_epochs and point.iteration % run.options.per_epoch == 0
        if test is None or not (is_due or point.status is Status.TEST_PASSED):
            return Action.CONTINUE
        cost, gradient = run.evaluate(point)
        if test.holds(gradient):
            return Action.STOP
        if not cost < np.inf:
            run.problem.dataset.check_values()
        factor = next(self.factors, None)
        run.test = test._replace(bound=test.bound * factor) if factor else None
        return Action.REFINE
