"""The current iterate of "auto", and the tolerances that it must meet."""

from collections.abc import Generator

import numpy as np

from ..._input.convert import FLOAT64, Array
from ..._kernels.loops.segments import Segment
from ..._kernels.runtime.simd import Floats
from ..._model.loss import Evaluation
from ..options import Options
from ..problem import Problem
from ..stopping import norm, scale_free_bound
from .rounding import ACCEPTED_ERROR, best_intercept, prediction_rounding, round_theta, y_scale
from .surrogate import evaluate_stats

# For the standardised gradient and Newton step, relative to y's standard deviation.
TARGET = 1e-12
LOOSE_TARGET = 5e-10  # for float32, and for large data, where each digit costs several long passes

MOST_ROUNDS = 30  # of Newton steps, and of restarts
_SHORT_RUN = 100  # updates

# A stage of the method yields before each update, so that the driver can record it or stop.
type Stage[Result] = Generator[None, None, Result]


def is_short_run(options: Options, size: int) -> bool:
    """A run of a few updates is meant to be quick, so it factorises nothing."""
    return not options.order and options.length - options.start < min(_SHORT_RUN, size)


class Iterate:
    """theta with its cost and gradient, and the driver's slice in which updates are recorded."""

    smooth: Evaluation  # the cost and gradient without penalties, at the last evaluation
    is_evaluated = False  # whether that was at this theta, and from X rather than XᵀX
    segment: Segment
    records: Floats
    reached: int  # the number of the next update

    def __init__(self, problem: Problem, options: Options) -> None:
        self.dataset = dataset = problem.dataset
        self.loss, self.penalty, self.options = problem.loss, problem.penalty, options
        self.is_short = is_short_run(options, dataset.size)
        self.bound = scale_free_bound(problem, options)
        self.scale = y_scale(dataset) or self.bound
        self.accepted_error = max(ACCEPTED_ERROR[dataset.dtype] * self.scale, self.bound)
        self.negligible_error = max(ACCEPTED_ERROR[FLOAT64] / 3 * self.scale, self.bound)

        # A column of zeros, or a constant one beside an intercept, gets a coefficient of 0.
        self.is_free = (dataset.column_moments()[1] if dataset.ones else dataset.column_sizes) > 0
        self.is_free[: dataset.ones] = True
        self.theta = options.theta0
        if options.theta0.any():
            self.theta = self.without(~self.is_free)
        elif options.tol is None:
            self.theta = best_intercept(dataset)
        if dataset.stats is None or options.tol is not None:
            self.smooth, self.is_evaluated = dataset.evaluate(self.loss, self.theta), True
        else:
            self.smooth = evaluate_stats(dataset.stats, self.theta)

    @property
    def evaluation(self) -> Evaluation:
        return self.penalty.add_to(self.smooth, self.theta)

    @property
    def rounding(self) -> float:
        return prediction_rounding(self.dataset, self.theta)

    def meets_tol(self) -> bool:
        tol = self.options.tol
        return tol is not None and self.is_evaluated and norm(self.evaluation.gradient) <= tol

    def without(self, is_dropped: Array) -> Array:
        """Return theta with some coefficients at 0. Any intercept keeps the mean prediction."""
        theta, means = np.where(is_dropped, 0.0, self.theta), self.dataset.column_moments()[0]
        if self.dataset.ones:
            theta[0] += means[1:] @ (self.theta - theta)[1:]
        return theta

    def evaluate(self, theta: Array) -> None:
        """Move to theta, rounded to X's dtype, and compute its cost and gradient from X."""
        theta = self.penalty.project(round_theta(self.dataset, theta))
        if not (self.is_evaluated and np.array_equal(theta, self.theta)):
            smooth = self.dataset.evaluate(self.loss, theta)
            self.theta, self.smooth, self.is_evaluated = theta, smooth, True

    def update(self, theta: Array, smooth: Evaluation | None = None) -> None:
        """Move to theta, and count that as an update. A slice has room for only one of these.

        Given the cost and gradient there from a recurrence, make no pass.
        """
        if self.segment.first_record == self.reached:
            self.records[0, :-1] = self.dataset.pad(self.theta)
            self.records[0, -1] = self.evaluation.cost
        if smooth is None:
            self.evaluate(theta)
        else:
            self.theta, self.smooth, self.is_evaluated = theta, smooth, False
        self.reached += 1

    def try_update(self, theta: Array) -> bool:
        """Update if that lowers the cost, or keeps it within rounding and halves the gradient."""
        before, old = (self.theta, self.smooth, self.is_evaluated, self.reached), self.evaluation
        self.update(theta)
        cost, gradient = self.evaluation
        is_no_worse = cost <= old.cost + TARGET * self.scale**2
        if cost < old.cost or (is_no_worse and norm(gradient) < norm(old.gradient) / 2):
            return True
        self.theta, self.smooth, self.is_evaluated, self.reached = before
        return False
