"""The whole method: a start, any smoothing of the loss, and Newton steps to the optimum.

A loss with a kink is solved by continuation. The kink is rounded over a width that shrinks
fivefold in each stage, and each stage starts from an extrapolation of the last two.
"""

import math

import numpy as np

from ..._data.dataset import LARGEST_VALUE, Dataset
from ..._input.convert import FLOAT32, FLOAT64, Array
from ..._model.smoothing import SmoothedKink
from ..._tuning import TUNING
from ...losses import Huber
from ..least_squares.rounding import round_theta
from ..options import AUTO_BUDGET_UPDATES
from ..problem import Problem
from ..solver import Status
from .hessian import InverseHessian, free_parameters
from .line_search import Iterate, evaluate, is_finite
from .output_hessian import OutputHessian, present_classes
from .proximal import proximal_newton
from .quasi_newton import Goal, Method, polish, quasi_newton
from .robust import delta_for, find_bulk, median_residual
from .softmax_l1 import softmax_l1

# The bounds are shares of the best constant's cost. The promise is half of the accepted decrement.
_AIM = {FLOAT64: 1e-10, FLOAT32: 1e-8}
_ACCEPTED = {FLOAT64: 1e-9, FLOAT32: 1e-6}
_POLISHED = 1e-24
_ACCEPTED_AT_KINK = {FLOAT64: 1e-6, FLOAT32: 1e-4}
_EXTRA_STAGES = 5  # on small data, where they cost little and give the coefficients more digits
_SHRINK = 5.0
_LONGEST = 1e3  # residual scales, from z to a working response
_MOST_DELTAS = 100


class Newton:
    """Minimises a problem's cost. `problem.loss` may be replaced between calls of `descend`."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.dataset = problem, problem.dataset
        self.constant = np.zeros(self.dataset.size)
        self.bulk = find_bulk(self.dataset) if problem.loss.is_identity else None
        if self.dataset.n_outputs > 1:
            self.is_present = present_classes(self.dataset)
            constants = problem.baseline.constant[: self.dataset.n_intercepts]
            self.constant[: len(constants)] = (
                constants - problem.baseline.constant[self.is_present].mean()
            )
            self.hessian: InverseHessian = OutputHessian(self.dataset, math.inf)
        else:
            centre = self.bulk.median if self.bulk else self.dataset.y_moments()[0]
            self.constant[: self.dataset.ones] = problem.loss.best_constant(centre)
            self.hessian = InverseHessian(self.dataset, math.inf)

    def start(self, theta0: Array) -> Iterate:
        """Return the better of theta0 and the best constant, whose cost then sets the scale."""
        problem, dataset = self.problem, self.dataset
        point = evaluate(problem, self.constant)
        if not (is_finite(point) and np.abs(point.gradient).max() < LARGEST_VALUE):
            dataset.check_values()
        # Where y is constant, or without an intercept nearly so, that cost is no measure of it.
        scale = point.cost if dataset.ones else problem.baseline.cost + 1e-6 * point.cost
        # One wild y can be most of a robust loss's cost. Aim as if it were not there.
        self.cap = math.inf
        if self.bulk:
            self.cap = self.bulk.outlying_cost(problem.loss, self.constant[0])
        self.scale = max(min(scale, self.cap), 1e-200)
        self.leeway = max(1.0, scale / self.scale)  # of the promise over the aim
        self.residual_scale = self._residual_scale(max(point.cost, self.scale))
        self.hessian.longest = _LONGEST * self.residual_scale
        if theta0.any():
            theta0 = _without_idle_columns(dataset, theta0)
            theta0 = self._centred(theta0) if dataset.n_outputs > 1 else theta0
        given = evaluate(problem, theta0) if theta0.any() else point
        return given if is_finite(given) and given.cost <= point.cost else point

    def _centred(self, theta: Array) -> Array:
        """Adding a vector to every class changes only the penalty. L2 is least at a sum of 0."""
        matrix, is_present = theta.reshape(self.dataset.shape), self.is_present
        means = matrix[:, is_present].mean(axis=1, keepdims=True)
        means[self.dataset.ones :] *= not self.problem.penalty.l1
        return np.where(is_present, matrix - means, self.constant.reshape(matrix.shape)).reshape(-1)

    def _residual_scale(self, cost: float) -> float:
        return self.problem.loss.residual_scale(min(cost, self.cap))

    def descend(self, point: Iterate, looseness: float = 0.0) -> Method:
        """Go on to the optimum or, with a `looseness`, to within that share of the scale."""
        problem, dataset, hessian = self.problem, self.dataset, self.hessian
        loss = problem.loss
        mean, variance = dataset.y_moments()
        if dataset.ones and not np.any(variance > 0):
            yield (point := evaluate(problem, self.constant))
            return point, Status.UNBOUNDED if loss.has_asymptote(mean) else Status.OPTIMAL
        status = Status.OPTIMAL
        if not loss.is_smooth or (self._needs_smoothing(point) and not looseness):
            stages = self._smoothing_stages(point)
            is_cold = np.array_equal(point.theta, self.constant)
            point, status = yield from stages if is_cold else _no_worse_than(point, stages)
        if not loss.is_smooth:
            return point, status
        if looseness:
            goal = Goal(looseness * self.scale, math.inf, is_final=False)
            return (yield from minimise(problem, point, hessian, goal))

        accepted = _ACCEPTED[dataset.dtype] * self.scale * self.leeway
        goal = Goal(_AIM[dataset.dtype] * self.scale, accepted)
        point, status = yield from minimise(problem, point, hessian, goal)
        if loss.has_asymptote(1) and not problem.penalty.bounds_theta and point.cost < goal.aim:
            return point, Status.UNBOUNDED  # every row is on its own side
        if loss.is_flat_past_margin and hessian.can_factorise:
            # Rows that are about to pass the margin can hide any gain, so go on until rounding.
            goal = Goal(0.0, accepted, renews_often=True)
            point, status = yield from minimise(problem, point, hessian, goal)
        elif status is Status.OPTIMAL and hessian.is_fresh:
            point, _ = yield from polish(problem, point, hessian, _POLISHED * self.scale)
        return point, status

    def _needs_smoothing(self, point: Iterate) -> bool:
        """Return whether a smooth loss is nearly a kink, beside the residuals at a point."""
        width = self._residual_scale(point.cost) / _SHRINK**2
        return self.problem.loss.smoothed(width) is not self.problem.loss

    def _smoothing_stages(self, point: Iterate) -> Method:
        """The points that this yields have the smoothed cost, and the last has the true cost."""
        problem, dataset = self.problem, self.dataset
        width, earlier, status = self.residual_scale, None, Status.STALLED
        finals: list[Array] = []  # the ends of the stages that are fine enough for the promise
        is_small = dataset.pass_time() <= TUNING.negligible_time / 30
        while isinstance(loss := problem.loss.smoothed(width), SmoothedKink):
            stage, theta = Problem(dataset, loss, problem.penalty), point.theta
            point = evaluate(stage, theta)
            if earlier is not None:  # near its end, the path is a straight line in the width
                further = np.where(theta, theta + (theta - earlier) / _SHRINK, 0.0)
                guess = evaluate(stage, problem.penalty.project(further))
                point = guess if guess.cost < point.cost else point
            earlier = None if width == self.residual_scale else theta

            # The best constant was only guessed, so use two lower bounds on its cost.
            least = max(loss.least_share * self.scale, min(point.cost / 2, self.scale))
            accepted = _ACCEPTED_AT_KINK[FLOAT64] * least
            is_fine = loss.error <= accepted / 2
            # The quadratic model holds once the decrement is small beside one row's rounded kink.
            n_kinks = 0.01 if is_fine else 0.3 * dataset.size
            aim = loss.error * min(0.01, n_kinks / dataset.effective_rows)
            is_final = is_fine and status is Status.STALLED
            goal = Goal(aim, accepted * self.leeway / 2, is_final, renews_often=True)
            point, ended = yield from minimise(stage, point, self.hessian, goal)
            if is_fine:
                finals.append(point.theta)
                status = ended if goal.is_final else status
                if not (is_small or status is Status.STALLED) or len(finals) > _EXTRA_STAGES:
                    break
            width /= _SHRINK
            self.hessian.least_rows = min(dataset.m, int(self.hessian.least_rows * _SHRINK))
        # Rounding can spoil the finest stages.
        ends = (evaluate(problem, theta) for theta in finals[::-1] or [point.theta])
        return min(ends, key=lambda end: end.cost), status

    def choose_delta(self, theta0: Array) -> Iterate:
        """Set `problem.loss` to the Huber loss whose delta fits its own optimum, and return that.

        The secant method speeds up the fixed-point iteration in log(delta).
        """
        problem, dataset = self.problem, self.dataset
        assert self.bulk
        spread = self.bulk.spread
        if not math.isfinite(median := median_residual(dataset, self.constant, None, 0.0)):
            dataset.check_values()
        # The median is 0 if most of y is the same, though a fit's residuals need not be.
        problem.loss = Huber(delta := delta_for(median or spread, spread))
        point, change, last = self.start(theta0), 1.0, (0.0, 0.0)
        precision = 1e-10 if dataset.pass_time() <= TUNING.negligible_time else 1e-5
        for _ in range(_MOST_DELTAS):
            # Each optimum needs only be as precise as the delta that it is for.
            is_precise = abs(change) <= 100 * precision
            looseness = max(1e-4 * min(change**2, 1.0), _POLISHED) * min(
                1.0, point.cost / self.scale
            )
            point = last_point(self.descend(point, max(looseness, 1e-200)))
            median = median_residual(dataset, point.theta, median, np.clip(abs(change), 1e-3, 0.5))
            change = math.log(delta_for(median, spread) / delta)
            step = max(change, -3.0)  # so that rows which have yet to be fitted stay within delta
            if is_precise and abs(change) <= precision:
                break
            slope = (last[1] - change) / last[0] if last[0] else 0.0
            if abs(change) < 0.5 and 0.02 < slope < 2:
                step = min(max(change / slope, -2.0), 2.0)
            last, delta = (step, change), delta * math.exp(step)
            problem.loss = Huber(delta)
            point = evaluate(problem, point.theta)
        return point

    def rounded(self, point: Iterate, status: Status) -> tuple[Iterate, Status]:
        """Return the point as X's dtype can hold it, and STALLED if that spoils it."""
        dataset = self.dataset
        if dataset.n_intercepts > 1:
            if self.problem.penalty.l1:  # whose steps let the intercepts drift together
                point = evaluate(self.problem, self._centred(point.theta))
            if status is Status.OPTIMAL and not self.is_present.all():
                status = Status.UNBOUNDED
        if dataset.dtype == FLOAT64:
            return point, status
        shares = _ACCEPTED if self.problem.loss.is_smooth else _ACCEPTED_AT_KINK
        allowed = shares[FLOAT32] * self.scale * self.leeway
        found = evaluate(self.problem, point.theta.astype(FLOAT32).astype(FLOAT64))
        if not found.cost <= point.cost + allowed / 100:
            columns = point.theta.reshape(dataset.shape[0], -1).T
            balanced = np.column_stack([round_theta(dataset, column) for column in columns])
            balanced = self.problem.penalty.project(balanced.reshape(-1))
            other = evaluate(self.problem, balanced)
            found = found if found.cost <= other.cost else other
        return found, status if found.cost <= point.cost + allowed else Status.STALLED


def _without_idle_columns(dataset: Dataset, theta: Array) -> Array:
    """Steps never move a column that predicts nothing, so it starts at 0, with z unchanged."""
    matrix, is_free = theta.reshape(dataset.shape[0], -1), free_parameters(dataset)
    kept = matrix * is_free[:, np.newaxis] + 0.0
    kept[: dataset.ones] += dataset.column_moments()[0][~is_free] @ matrix[~is_free]
    return kept.reshape(-1)


def minimise(problem: Problem, point: Iterate, hessian: InverseHessian, goal: Goal) -> Method:
    """Minimise a smooth loss plus its penalties."""
    if problem.penalty.l1 and isinstance(hessian, OutputHessian):
        return softmax_l1(problem, point, hessian, goal)
    if problem.penalty.l1:
        return proximal_newton(problem, point, hessian.longest, goal)
    return quasi_newton(problem, point, hessian, goal)


def _no_worse_than(start: Iterate, stages: Method) -> Method:
    """Stay at a good start until the stages beat it. A smoothed cost bounds the true one."""
    while True:
        try:
            point = next(stages)
        except StopIteration as end:
            point, status = end.value
            return start if start.cost < point.cost * (1 - 1e-13) else point, status
        yield start if start.cost < point.cost else point


def last_point(method: Method) -> Iterate:
    """Run a method to its end, or for as many updates as a run may have."""
    try:
        for _ in range(AUTO_BUDGET_UPDATES):
            point = next(method)
    except StopIteration as end:
        point = end.value[0]
    return point
