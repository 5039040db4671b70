"""The arguments of `minimize`, checked, and the user's functions as Python calls them."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._input.checks import check_count, check_number, require_finite
from .._input.convert import FLOAT64, real_array
from .._kernels.runtime.simd import Floats
from .._model.schedule import Schedule, check_rate
from .._solve.options import BUDGET_UPDATES, check_history, require_room
from .kernels.differences import DEFAULT_WIDTH, gradient_at
from .kernels.objective import (
    EPSILON,
    X_LIMIT,
    MonitorSpec,
    Objective,
    State,
    norm,
    value_at,
    working_copy,
)
from .scales import update_scales


class Problem(NamedTuple):
    objective: Objective  # interpreted
    start: State  # with numbers for x and the gradient, if x0 is one
    rate: float | Schedule | None  # None for "auto"
    momentum: float
    max_iterations: int
    monitor: MonitorSpec

    @property
    def wants_convergence(self) -> bool:
        return self.monitor.until_converged or self.monitor.tol >= 0

    @property
    def is_scalar(self) -> bool:
        return type(self.start.x) is not np.ndarray


def check_problem(given: dict[str, Any]) -> Problem:
    """Check the arguments that `minimize` was `given`, by name, and evaluate its start."""
    f, gradient, args = given["f"], given["gradient"], given["args"]
    if not callable(f):
        raise TypeError(f"f must be a function, but it is {f!r}.")
    if not (gradient is None or callable(gradient)):
        raise TypeError(f"gradient must be a function or None, but it is {gradient!r}.")
    if not isinstance(args, tuple):
        raise TypeError(f"args must be a tuple, such as (a,), but it is a {type(args).__name__}.")
    x0 = _check_start(given["x0"])
    rate, momentum = check_rate(given["learning_rate"], given["momentum"])
    tol = -1.0 if given["tol"] is None else check_number(given["tol"], "tol", zero_is_fine=True)
    is_open = given["n_iterations"] is None
    max_iterations = (
        BUDGET_UPDATES if is_open else check_count(given["n_iterations"], "n_iterations", 0)
    )
    every = min(check_history(given["history"], 1), max_iterations or 1)
    if every and rate is not None and not is_open and tol < 0:  # else it is checked as it grows
        require_room(max_iterations, every, 2 * x0.nbytes)

    objective = _interpreted(f, gradient, args, x0)
    start = _evaluate_start(objective, x0[()] if x0.ndim == 0 else x0, rate is None)
    monitor = MonitorSpec(tol, is_open and tol < 0, every)
    return Problem(objective, start, rate, momentum, max_iterations, monitor)


def _check_start(x0: Any) -> Floats:
    start = np.array(x0 if type(x0) is float else real_array(x0, "x0"), FLOAT64)
    if start.ndim > 1 or not start.size:
        raise ValueError(f"x0 must be a number or a vector, but it has shape {start.shape}.")
    if not norm(start.reshape(-1)) <= X_LIMIT:
        require_finite(start.reshape(-1), "x0")
        raise ValueError(f"x0 must stay under {X_LIMIT:g}, but it reaches {abs(start).max():.3g}.")
    return start


def _entries(returned: Any, name: str, size: int) -> Floats:
    entries = real_array(returned, f"The result of {name}")
    if entries.size != size or entries.size != max(entries.shape, default=1):
        wanted = "one number" if size == 1 else f"{size} numbers, one for each variable"
        raise ValueError(f"{name} must return {wanted}, but its result has shape {entries.shape}.")
    return entries.astype(FLOAT64).reshape(-1)


def _interpreted(
    f: Callable[..., Any], gradient: Any, args: tuple[Any, ...], x0: Floats
) -> Objective:
    """Hand over copies, and NumPy's floats, which give inf and NaN where Python's raise."""
    is_scalar, array, number = x0.ndim == 0, np.ndarray, np.float64

    def value(x: Any, scratch: Any, context: int) -> float:
        if type(x) is array:
            x = x[0] if is_scalar else x.copy()
        cost = f(x, *args)
        return cost if type(cost) is number else _number(cost)

    def fill_gradient(x: Any, out: Floats, context: int) -> None:
        if type(x) is array:
            x = x[0] if is_scalar else x.copy()
        result = gradient(x, *args)
        if isinstance(result, float) and out.size == 1:
            out[0] = result
        elif type(result) is array and result.shape == out.shape and result.dtype is FLOAT64:
            out[:] = result
        else:
            out[:] = _entries(result, "gradient", out.size)

    start = x0.reshape(-1)
    scales = np.where(start, abs(start), 1.0)
    estimates = scales, np.array([EPSILON]), np.array([DEFAULT_WIDTH])
    work = np.empty((2, x0.size))
    return Objective(value, fill_gradient, gradient is not None, 0, start, *estimates, *work)


def _number(returned: Any) -> Any:
    return np.float64(returned) if type(returned) is float else _entries(returned, "f", 1)[0]


def _evaluate_start(objective: Objective, x: Any, is_auto: bool) -> State:
    cost = value_at(objective, x)
    if not math.isfinite(cost):
        raise ValueError(f"f must be finite at x0, but it is {cost}.")
    if not (is_auto and objective.has_gradient):  # that search needs no scales unless it stalls
        update_scales(objective, objective.x0, cost)
    gradient = working_copy(None, gradient_at(objective, x, cost), x)
    if not np.isfinite(gradient).all():
        if objective.has_gradient:
            raise ValueError(f"gradient must be finite at x0, but it is {gradient}.")
        raise ValueError("f must be finite on both sides of x0, for a numerical gradient.")
    return State(0, x, cost, gradient, 0 * x, 0.0)
