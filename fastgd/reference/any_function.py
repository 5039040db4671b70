"""`minimize`. Under "auto" it takes Barzilai-Borwein steps, which are simpler and slower."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._minimize.diagnostics import build_result, diagnose
from .._minimize.kernels.differences import (
    gradient_at,
    inverse_curvatures,
    is_coordinatewise_minimum,
)
from .._minimize.kernels.given_rate import is_test_due, rate_times_curvature
from .._minimize.kernels.objective import (
    CONVERGED,
    NOT_FINITE,
    OVERFLOWED,
    RUNNING,
    STALLED,
    X_LIMIT,
    State,
    norm,
    value_at,
    working_copy,
)
from .._minimize.optimality import check_optimality
from .._minimize.problem import Problem, check_problem
from .._minimize.scales import update_scales
from .._model.schedule import Rate, Schedule
from ..result import MinimizeResult


def _descend(given: dict[str, Any]) -> MinimizeResult:
    with np.errstate(all="ignore"):
        problem = check_problem(given)
        if problem.rate is None and problem.objective.has_gradient:  # else they are measured
            update_scales(problem.objective, problem.objective.x0, problem.start.cost)
        objective, (tol, until_converged, every) = problem.objective, problem.monitor
        made, x, cost, gradient, velocity, _ = problem.start
        previous, rate, status = gradient, 0.0, RUNNING
        records: list[Any] = []

        def state() -> State:
            change = rate_times_curvature(velocity, previous, gradient) if problem.rate else np.inf
            return State(made, x, cost, gradient, velocity, change)

        try:
            while made < problem.max_iterations:
                if (tol >= 0 and norm(gradient) <= tol) or (
                    until_converged
                    and is_test_due(made)
                    and is_coordinatewise_minimum(objective, np.ravel(x), cost, np.ravel(gradient))
                ):
                    status = CONVERGED
                    break
                if problem.rate is None:
                    rate = _search(problem, state(), rate, previous)
                elif isinstance(problem.rate, Schedule):
                    rate = problem.rate.rate(made)
                else:
                    rate = problem.rate

                velocity = problem.momentum * velocity + gradient
                new_x = x - rate * velocity

                if problem.rate is None and np.array_equal(new_x, x):
                    status = STALLED
                    break
                if not np.linalg.norm(new_x) <= X_LIMIT:
                    status = OVERFLOWED
                    break
                new_cost = value_at(objective, new_x)
                if not math.isfinite(new_cost):
                    status = OVERFLOWED if new_cost < 0 else NOT_FINITE
                    break
                new_gradient = working_copy(None, gradient_at(objective, new_x, new_cost), x)
                if not np.isfinite(new_gradient).all():
                    status = NOT_FINITE
                    break
                if every and made % every == 0:
                    records.append(np.hstack([x, gradient, cost]))
                previous = gradient
                made, x, cost, gradient = made + 1, new_x, new_cost, new_gradient
            if problem.rate is None and tol < 0 and status in (CONVERGED, STALLED):
                status = CONVERGED if check_optimality(objective, state()).is_minimum else STALLED
        except KeyboardInterrupt as interrupt:
            interrupt.result = build_result(problem, state(), records, False)  # type: ignore[attr-defined]
            raise
        return diagnose(problem, state(), records, status)


def _search(problem: Problem, state: State, rate: float, previous: Any) -> float:
    """Return 1 / the curvature over the last update, halved until f is lower there."""
    _, x, cost, gradient, velocity, _ = state
    if not rate:
        rate = inverse_curvatures(problem.objective, np.ravel(x), cost, np.ravel(gradient)).max()
    else:
        change = rate_times_curvature(velocity, previous, gradient)
        rate = rate / change if change > 0 else 4 * rate
    while np.any(x - rate * gradient != x) and np.linalg.norm(x - rate * gradient) <= X_LIMIT:
        if value_at(problem.objective, x - rate * gradient) < cost:
            break
        rate /= 2
    return rate


def minimize(
    f: Callable[..., Any],
    x0: ArrayLike,
    /,
    *,
    gradient: Callable[..., Any] | None = None,
    args: tuple[Any, ...] = (),
    learning_rate: Rate = "auto",
    n_iterations: int | None = None,
    tol: float | None = None,
    momentum: float = 0.0,
    history: bool | int = False,
) -> MinimizeResult:
    """Find a local minimum of any function, as `fastgd.minimize` does."""
    return _descend(locals())
