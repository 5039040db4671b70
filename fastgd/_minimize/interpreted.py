"""Wrap a user's Python functions as an `Objective`, checking what they return."""

import reprlib
from typing import Any

import numpy as np

from .._input.convert import FLOAT64, real_array
from .._kernels.runtime.simd import Floats
from .kernels.differences import DEFAULT_WIDTH
from .kernels.objective import EPSILON, Objective


def interpreted_objective(f: Any, gradient: Any, args: tuple[Any, ...], x0: Floats) -> Objective:
    """The functions get a copy of x, or a NumPy float, which gives inf where Python's raises."""
    is_scalar, shape, array, number = x0.ndim == 0, x0.shape, np.ndarray, np.float64
    if x0.ndim > 1:
        f = _on_flat(f, shape)
        gradient = _on_flat(gradient, shape) if callable(gradient) else gradient
    if gradient is True:
        f, gradient = _split(f)

    def value(x: Any, scratch: Any, context: int) -> Any:
        if type(x) is array:
            x = x[0] if is_scalar else x.copy()
        cost = f(x, *args)
        if type(cost) is number:
            return cost
        if type(cost) is tuple and len(cost) == 2:
            raise ValueError(
                "f must return one number, but it returned two. If they are the value and the "
                "gradient, pass gradient=True."
            )
        return number(cost) if type(cost) is float else _check_result(cost, "f", 1)[0]

    def fill_gradient(x: Any, out: Floats, context: int) -> None:
        if type(x) is array:
            x = x[0] if is_scalar else x.copy()
        result = gradient(x, *args)
        if isinstance(result, float) and out.size == 1:
            out[0] = result
        elif type(result) is array and result.shape == out.shape and result.dtype is FLOAT64:
            out[:] = result
        else:
            out[:] = _check_result(result, "gradient", out.size, shape)

    x0 = x0.reshape(-1)
    estimates = np.where(x0, abs(x0), 1.0), np.array([EPSILON]), np.array([DEFAULT_WIDTH])
    work = np.empty((2, x0.size))
    return Objective(
        value, fill_gradient, gradient is not None, 0, is_scalar, x0, *estimates, *work
    )


def _on_flat(function: Any, shape: tuple[int, ...]) -> Any:
    return lambda x, *args: function(x.reshape(shape), *args)


def _split(f: Any) -> tuple[Any, Any]:
    """Return the value and the gradient as two functions, which share a call of f at one point."""
    point = latest = None

    def value(x: Any, *args: Any) -> Any:
        nonlocal point, latest
        point, at = None, x.tobytes()  # before f can change x
        pair = f(x, *args)
        if not (isinstance(pair, tuple | list) and len(pair) == 2):
            raise TypeError(
                "With gradient=True, f must return (value, gradient), but it returned "
                f"{reprlib.repr(pair)}."
            )
        point, latest = at, pair[1]
        return pair[0]

    def gradient(x: Any, *args: Any) -> Any:
        if x.tobytes() != point:
            value(x, *args)
        return latest

    return value, gradient


def _check_result(returned: Any, name: str, size: int, shape: tuple[int, ...] = ()) -> Floats:
    """The result may have x's shape, or be flat, a row or a column."""
    entries = real_array(returned, f"The result of {name}")
    is_line = entries.size == max(entries.shape, default=1)
    if entries.size != size or not (is_line or entries.shape == shape):
        wanted = "one number" if size == 1 else f"{size} numbers, one for each variable"
        wanted = f"an array of shape {shape}, as x has" if len(shape) > 1 else wanted
        raise ValueError(f"{name} must return {wanted}, but its result has shape {entries.shape}.")
    return entries.astype(FLOAT64).reshape(-1)
