"""What `patience` and `callback` do at each epoch's end, for the driver and the reference."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._input.convert import FLOAT64, Array
from ..result import DescentResult
from .options import Options
from .problem import Problem
from .results import Ending, build_result
from .solver import Point


class EarlyStopping:
    """The start counts as an epoch's end for `patience`, but not for `callback`."""

    def __init__(self, problem: Problem, options: Options) -> None:
        self.problem, self.options, self.seen = problem, options, options.start
        self.stopped_by: str | None = None
        self.best = Point(options.start, options.theta0)
        self.lowest = None if options.may_return_start else np.inf
        if (earlier := options.earlier) and earlier.best_iteration is not None:
            self.best = Point(earlier.best_iteration, earlier.theta.astype(FLOAT64).reshape(-1))

    def stops(self, iteration: int, theta: Array, ending: Callable[[], Ending]) -> bool:
        """Look at a point that the run has reached, and return whether it ends there."""
        options = self.options
        if iteration % options.per_epoch or iteration == self.seen:
            return False
        self.seen = iteration
        if options.patience:
            self._consider(Point(iteration, theta))
            waited = iteration // options.per_epoch - self.best.iteration // options.per_epoch
            if waited >= options.patience:
                self.stopped_by = "patience"
        if options.callback and options.callback(build_result(self.problem, options, ending())):
            self.stopped_by = self.stopped_by or "callback"
        return self.stopped_by is not None

    def finish(self, result: DescentResult, last: Point) -> DescentResult:
        """Return the result at the best point. Its history and checkpoint are still the last's."""
        result, problem = replace(result, stopped_by=self.stopped_by), self.problem
        if not self.options.patience:
            return result
        self._consider(last)
        result = replace(result, best_iteration=self.best.iteration)
        if self.best.iteration == last.iteration:
            return result
        evaluation = problem.evaluate(self.best.theta.astype(problem.dataset.dtype))
        best = build_result(
            problem, self.options, Ending(self.best, evaluation, {}, None, False, "")
        )
        checkpoint = (result.checkpoint or {}) | {"theta": last.theta.copy()}
        checkpoint.pop("is_unbounded", None)
        return replace(
            result,
            theta=best.theta,
            cost=best.cost,
            gradient_norm=best.gradient_norm,
            converged=best.converged,
            checkpoint=checkpoint,
        )

    def _consider(self, point: Point) -> None:
        if self.lowest is None:  # not before now, as the first update chooses any Huber's delta
            self.lowest = self._cost(self.best.theta)
        if (cost := self._cost(point.theta)) < self.lowest:
            self.best, self.lowest = Point(point.iteration, point.theta.copy()), cost

    def _cost(self, theta: Array) -> float:
        assert self.options.validation is not None
        thetas = theta.astype(self.problem.dataset.dtype)[np.newaxis]
        return float(np.fmin(self.options.validation(self.problem.loss, thetas)[0], np.inf))
