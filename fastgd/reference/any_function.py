"""`minimize` as one plain loop. Its "auto" is the method of Barzilai and Borwein (1988).

    x <- x - rate * gradient,    rate = (s @ s) / (s @ y)

s and y are the last changes in x and the gradient. This is simpler than L-BFGS, and slower.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._minimize.diagnostics import build_result, diagnose
from .._minimize.kernels.differences import gradient_at, inverse_curvatures
from .._minimize.kernels.given_rate import (
    is_coordinatewise_minimum,
    is_test_due,
    rate_times_curvature,
)
from .._minimize.kernels.objective import X_LIMIT, value_at
from .._minimize.kernels.state import State, Status
from .._minimize.kernels.vectors import norm
from .._minimize.optimality import check_optimality
from .._minimize.problem import Options, Problem, check_problem
from .._minimize.scales import update_scales
from .._model.schedule import Rate, Schedule
from .._model.update_rule import UpdateRule
from ..result import MinimizeResult


def _descend(f: Callable[..., Any], x0: ArrayLike, options: Options) -> MinimizeResult:
    with np.errstate(all="ignore"):
        problem = check_problem(f, x0, options)
        objective, (tol, until_converged, every) = problem.objective, problem.monitor
        iteration, x, cost, gradient, velocity, _, _ = problem.start
        if problem.rate is None and objective.has_gradient:  # `check_problem` skips this case
            update_scales(objective, x, cost)
        previous, rate, status = gradient, 0.0, Status.RUNNING
        records: list[Any] = []
        slots = [0 * x for _ in problem.rule.slots]

        def state() -> State:
            # The decrease is not tracked. An infinite one turns off the test for an asymptote.
            product = rate_times_curvature(velocity, previous, gradient)
            return State(iteration, x, cost, gradient, velocity, np.inf, product)

        try:
            while iteration < problem.max_iterations:
                if (tol >= 0 and norm(gradient) <= tol) or (
                    until_converged
                    and is_test_due(iteration)
                    and is_coordinatewise_minimum(objective, x, cost, gradient)
                ):
                    status = Status.CONVERGED
                    break
                if problem.rate is None:
                    rate = _choose_rate(problem, state(), rate)
                elif isinstance(problem.rate, Schedule):
                    rate = problem.rate.rate(iteration)
                else:
                    rate = problem.rate

                # Under "sgd", this is momentum * velocity + gradient.
                velocity, _, slots = problem.rule.direction(iteration + 1, gradient, slots)
                new_x = x - rate * velocity

                if problem.rate is None and np.array_equal(new_x, x):
                    status = Status.STALLED
                    break
                if not np.linalg.norm(new_x) <= X_LIMIT:
                    status = Status.OVERFLOWED
                    break
                new_cost = value_at(objective, new_x)
                if not math.isfinite(new_cost):
                    status = Status.OVERFLOWED if new_cost < 0 else Status.NOT_FINITE
                    break
                new_gradient = gradient_at(objective, new_x, new_cost)
                if not np.isfinite(new_gradient).all():
                    status = Status.NOT_FINITE
                    break
                if every and iteration % every == 0:
                    records.append(np.hstack([x, gradient, cost]))
                previous = gradient
                iteration, x, cost, gradient = iteration + 1, new_x, new_cost, new_gradient
            if problem.rate is None and tol < 0 and status in (Status.CONVERGED, Status.STALLED):
                is_minimum = check_optimality(objective, state()).is_minimum
                status = Status.CONVERGED if is_minimum else Status.STALLED
        except KeyboardInterrupt as interrupt:
            interrupt.result = build_result(problem, state(), records, False)  # type: ignore[attr-defined]
            raise
        return diagnose(problem, state(), records, status)


def _choose_rate(problem: Problem, state: State, rate: float) -> float:
    """Return 1 / f's curvature along the last update, halved until the step lowers f."""
    _, x, cost, gradient, _, _, product = state
    if not rate:  # this is the first update
        rate = inverse_curvatures(problem.objective, x, cost, gradient).max()
    else:
        rate = rate / product if product > 0 else 4 * rate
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
    gradient: Callable[..., Any] | bool | None = None,
    args: tuple[Any, ...] = (),
    learning_rate: Rate = "auto",
    n_iterations: int | None = None,
    tol: float | None = None,
    momentum: float = 0.0,
    history: bool | int = False,
    optimizer: str | UpdateRule = "sgd",
) -> MinimizeResult:
    """Find a local minimum of any function, as `fastgd.minimize` does."""
    options = Options(
        gradient, args, learning_rate, n_iterations, tol, momentum, history, optimizer
    )
    return _descend(f, x0, options)
