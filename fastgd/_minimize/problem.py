"""The arguments of `minimize`, checked, and its first point."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._input.checks import check_count, check_number, require_finite
from .._input.convert import FLOAT64, real_array
from .._kernels.runtime.simd import Floats
from .._model.schedule import Rate, Schedule, check_rate
from .._model.update_rule import UpdateRule
from .._solve.options import BUDGET_UPDATES, check_history, require_room
from ..optimizers import check_rule
from .interpreted import interpreted_objective
from .kernels.differences import gradient_at
from .kernels.objective import X_LIMIT, Objective, value_at
from .kernels.state import MonitorSpec, State
from .kernels.vectors import norm
from .scales import update_scales


class Options(NamedTuple):
    """The keywords of `minimize`, not yet checked."""

    gradient: Callable[..., Any] | bool | None
    args: tuple[Any, ...]
    learning_rate: Rate
    n_iterations: int | None
    tol: float | None
    momentum: float
    history: bool | int
    optimizer: str | UpdateRule


class Problem(NamedTuple):
    objective: Objective  # the interpreted one. A compiled one shares its arrays.
    start: State
    rate: float | Schedule | None  # None for "auto"
    rule: UpdateRule
    max_iterations: int
    monitor: MonitorSpec
    shape: tuple[int, ...]  # x0's. Only the user's functions and the result see it.


def check_problem(f: Callable[..., Any], x0: Any, options: Options) -> Problem:
    gradient, args, n_iterations = options.gradient, options.args, options.n_iterations
    if not callable(f):
        raise TypeError(f"f must be a function, but it is {f!r}.")
    if not (gradient is None or callable(gradient) or isinstance(gradient, bool)):
        raise TypeError(f"gradient must be a function, True or None, but it is {gradient!r}.")
    if not isinstance(args, tuple):
        raise TypeError(f"args must be a tuple, such as (a,), but it is a {type(args).__name__}.")
    x0 = _check_start(x0)
    rate = check_rate(options.learning_rate)
    rule = check_rule(options.optimizer, options.momentum, is_auto=rate is None)
    tol = -1.0 if options.tol is None else check_number(options.tol, "tol", zero_is_fine=True)
    limit = BUDGET_UPDATES if n_iterations is None else check_count(n_iterations, "n_iterations", 0)
    every = min(check_history(options.history, 1), limit or 1)
    # A run that may stop early has its history's size checked as it grows instead.
    if every and rate is not None and n_iterations is not None and tol < 0:
        require_room(limit, every, 2 * x0.nbytes)

    objective = interpreted_objective(f, gradient or None, args, x0)
    monitor = MonitorSpec(tol, n_iterations is None and tol < 0, every)
    start = _first_state(objective, rate is None)
    return Problem(objective, start, rate, rule, limit, monitor, x0.shape)


def _check_start(x0: Any) -> Floats:
    start = np.array(x0 if type(x0) is float else real_array(x0, "x0"), FLOAT64, order="C")
    if not start.size:
        raise ValueError(f"x0 must hold a number at least, but it has shape {start.shape}.")
    if not norm(start.reshape(-1)) <= X_LIMIT:
        require_finite(start.reshape(-1), "x0")
        raise ValueError(f"x0 must stay under {X_LIMIT:g}, but it reaches {abs(start).max():.3g}.")
    return start


def _first_state(objective: Objective, is_auto: bool) -> State:
    x = objective.x0
    cost = value_at(objective, x)
    if not math.isfinite(cost):
        raise ValueError(f"f must be finite at x0, but it is {cost}.")
    if not (is_auto and objective.has_gradient):  # L-BFGS then needs no scales unless it stalls
        update_scales(objective, x, cost)
    gradient = gradient_at(objective, x, cost)
    if not np.isfinite(gradient).all():
        if objective.has_gradient:
            shown = gradient[0] if objective.is_scalar else gradient
            raise ValueError(f"gradient must be finite at x0, but it is {shown}.")
        raise ValueError("f must be finite on both sides of x0, for a numerical gradient.")
    return State(0, x, cost, gradient, 0 * x, 0.0, 0.0)
