"""`minimize`. Under "auto" it takes Barzilai-Borwein steps, which are simpler and slower."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._minimize.diagnostics import judge, summarise
from .._minimize.kernels.differences import gradient_at, is_settled, natural_rates
from .._minimize.kernels.given_rate import is_due, last_curvature
from .._minimize.kernels.objective import (
    CONVERGED,
    OVERFLOWED,
    PAUSED,
    STALLED,
    UNDEFINED,
    X_LIMIT,
    State,
    copied,
    length,
    value_at,
)
from .._minimize.optimality import examine
from .._minimize.problem import Problem, check_problem
from .._minimize.scales import update_scales
from .._model.schedule import Rate, Schedule
from ..result import MinimizeResult


def _descend(given: dict[str, Any]) -> MinimizeResult:
    with np.errstate(all="ignore"):
        problem = check_problem(given)
        if problem.rate is None and problem.objective.has_gradient:  # else they are measured
            update_scales(problem.objective, problem.objective.start, problem.start.cost)
        objective, (tol, until_settled, every) = problem.objective, problem.rule
        made, x, cost, gradient, velocity, _ = problem.start
        previous, rate, status = gradient, 0.0, PAUSED
        records: list[Any] = []

        def state() -> State:
            change = last_curvature(velocity, previous, gradient) if problem.rate else np.inf
            return State(made, x, cost, gradient, velocity, change)

        try:
            while made < problem.length:
                if (tol >= 0 and length(gradient) <= tol) or (
                    until_settled
                    and is_due(made)
                    and is_settled(objective, np.ravel(x), cost, np.ravel(gradient))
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
                    status = OVERFLOWED if new_cost < 0 else UNDEFINED
                    break
                new_gradient = copied(None, gradient_at(objective, new_x, new_cost), x)
                if not np.isfinite(new_gradient).all():
                    status = UNDEFINED
                    break
                if every and made % every == 0:
                    records.append(np.hstack([x, gradient, cost]))
                previous = gradient
                made, x, cost, gradient = made + 1, new_x, new_cost, new_gradient
            if problem.rate is None and tol < 0 and status in (CONVERGED, STALLED):
                status = CONVERGED if examine(objective, state()).is_minimum else STALLED
        except KeyboardInterrupt as interrupt:
            interrupt.result = summarise(problem, state(), records, False)  # type: ignore[attr-defined]
            raise
        return judge(problem, state(), records, status)


def _search(problem: Problem, state: State, rate: float, previous: Any) -> float:
    """Return 1 / the curvature over the last update, halved until f is lower there."""
    _, x, cost, gradient, velocity, _ = state
    if not rate:
        rate = natural_rates(problem.objective, np.ravel(x), cost, np.ravel(gradient)).max()
    else:
        change = last_curvature(velocity, previous, gradient)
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
