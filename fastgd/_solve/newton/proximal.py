"""Proximal Newton's method, for L1.

Each step minimises the loss's quadratic model plus the penalties, which is a weighted lasso, and
then searches along the line to that minimum.
"""

from ..._data.dataset import Dataset
from ..._input.convert import Array
from ...losses import SQUARED
from ..least_squares.preconditioned import AutoState, PreconditionedDescent
from ..options import Arguments, Options, check_arguments
from ..problem import Problem
from ..solver import Status
from .line_search import Iterate, line_search
from .quasi_newton import Goal, Method, Progress, is_receding


def quadratic_model(problem: Problem, theta: Array, longest: float) -> Problem:
    """Return the least-squares problem whose cost is the loss's quadratic model, rescaled."""
    working = problem.dataset.linearised(problem.loss, theta, longest)
    curvature = working.total_weight / problem.dataset.total_weight
    return Problem(working, SQUARED, problem.penalty.over(curvature))


def _options(dataset: Dataset, theta: Array) -> Options:
    return check_arguments(dataset, Arguments("batch"))[1]._replace(theta0=theta)


def proximal_newton(problem: Problem, point: Iterate, longest: float, goal: Goal) -> Method:
    penalty, progress = problem.penalty._replace(l2=0.0), Progress(point.cost)
    while True:
        model = quadratic_model(problem, point.theta, longest)
        solver = PreconditionedDescent(model, _options(model.dataset, point.theta))
        state = AutoState(model, solver.options, {})
        state.finish()
        direction = state.theta - point.theta
        decrement = (
            penalty.costs(point.theta) - penalty.costs(state.theta) - point.gradient @ direction
        )
        before, point = point, line_search(problem, point, direction, 0.5)
        if point is not before:
            yield point
        progress.note(point.cost, decrement)
        if not decrement > goal.aim / 100 or progress.n_idle > 2:
            is_free = not problem.penalty.bounds_theta  # under `positive` alone
            if (
                is_free
                and decrement <= goal.accepted
                and is_receding(problem, problem.dataset, direction)
            ):
                return point, Status.UNBOUNDED
            is_optimal = decrement <= goal.accepted and state.status is Status.OPTIMAL
            return point, Status.OPTIMAL if is_optimal else Status.STALLED
