"""What the cost and the gradients compile to, inside a user's own Numba function.

Each public function here takes the types of a call's arguments, and returns the code for them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import TypingError, types

from .passes.any_array import is_small, large_pass, row_pass, scalar_pass
from .passes.fast_path import Array
from .runtime.jit import implements, inline
from .runtime.views import as_columns, as_rows, as_writable_columns

_REAL = types.Float, types.Integer, types.Boolean

_BATCH_SHAPES = (
    "X, theta and y must have shapes (m, d), (d,) and (m,), or (m, d), (d, k) and (m, k) for k "
    "targets"
)
_ROW_SHAPES = (
    "x, theta and y must have shapes (d,), (d,) and (), or (d,), (d, k) and (k,) for k targets"
)


class ShapeError(ValueError):
    """Formats its message in Python, since code to format numbers takes seconds to compile."""

    def __str__(self) -> str:
        wanted, (X, theta, y) = self.args
        return f"{wanted}, and none may be empty. They have {X}, {theta} and {y}."


def _check_types(first: str, arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
    if options or len(arguments) != 3:
        raise TypingError(
            f"In compiled code, this takes only {first}, theta and y, by position. "
            "For some of the rows, pass X[rows] and y[rows]. Other options need a call from Python."
        )
    for name, kind in zip((first, "theta", "y"), arguments, strict=True):
        may_be_number = name in ("x", "y")
        if isinstance(kind, types.Array):
            is_supported = isinstance(kind.dtype, _REAL) and (not may_be_number) <= kind.ndim <= 2
        else:
            is_supported = may_be_number and isinstance(kind, _REAL)
        if not is_supported:
            raise TypingError(
                f"In compiled code, {name} must be {'a real number, or ' * may_be_number}a 1-D or "
                f"2-D NumPy array of floats, integers or booleans, but it is {kind}."
            )


def _dtype(kind: Any) -> Any:
    return getattr(kind, "dtype", kind)


def _result_dtype(X: Any) -> Any:
    return np.float32 if _dtype(X) == types.float32 else np.float64


def _are_floats(*kinds: Any) -> bool:
    return all(isinstance(_dtype(kind), types.Float) for kind in kinds)


def _simd_layouts(X: Any) -> tuple[bool | None, bool | None]:
    """Return the last arguments of `large_pass`, so that it compiles only what X can need."""
    rows = _are_floats(X) and X.layout != "F"
    columns = _are_floats(X) and X.layout != "C" and X.ndim == 2
    return rows or None, columns or None


def _shape(value: Any) -> tuple[int, ...]:
    """Like `np.shape`, which would allocate an array for a number."""
    raise NotImplementedError


@implements(_shape, np.ndarray)
def _shape_of_array(value: Array) -> tuple[int, ...]:
    return value.shape


@implements(_shape, float)
def _shape_of_number(value: float) -> tuple[int, ...]:
    return ()


@inline
def _fit(X: Array, theta: Array, y: Array) -> Any:
    (m, d), k = X.shape, y.shape[1]
    return (len(theta) == d) & (len(y) == m) & (theta.shape[1] == k) & (m > 0) & (d > 0) & (k > 0)


def batch_gradient(*arguments: Any, **options: Any) -> Callable[..., Any]:
    _check_types("X", arguments, options)
    dtype, (rows, columns) = _result_dtype(arguments[0]), _simd_layouts(arguments[0])

    def compiled(X: Array, theta: Array, y: Any) -> Array:
        shapes = X.shape, theta.shape, _shape(y)
        data, point, targets = as_columns(X), as_columns(theta), as_columns(y)
        if not _fit(data, point, targets):
            raise ShapeError(_BATCH_SHAPES, shapes)
        out = np.empty(shapes[1], dtype)
        if is_small(data, True):
            scalar_pass(data, point, targets, as_writable_columns(out))
        else:
            large_pass(data, point, targets, as_writable_columns(out), rows, columns)
        return out

    return compiled


minibatch_gradient = batch_gradient


def stochastic_gradient(*arguments: Any, **options: Any) -> Callable[..., Any]:
    _check_types("x", arguments, options)
    dtype, are_floats = _result_dtype(arguments[0]), _are_floats(*arguments[:2]) or None

    def compiled(x: Any, theta: Array, y: Any) -> Array:
        shapes = _shape(x), theta.shape, _shape(y)
        row, point, targets = as_rows(x), as_columns(theta), as_rows(y)
        if len(row) != 1 or not _fit(row, point, targets):
            raise ShapeError(_ROW_SHAPES, shapes)
        out = np.empty(shapes[1], dtype)
        row_pass(row, point, targets, as_writable_columns(out), are_floats)
        return out

    return compiled


def cost(*arguments: Any, **options: Any) -> Callable[..., Any]:
    _check_types("X", arguments, options)
    rows, columns = _simd_layouts(arguments[0])

    def compiled(X: Array, theta: Array, y: Any) -> float:
        shapes = X.shape, theta.shape, _shape(y)
        data, point, targets = as_columns(X), as_columns(theta), as_columns(y)
        if not _fit(data, point, targets):
            raise ShapeError(_BATCH_SHAPES, shapes)
        if is_small(data, False):
            return scalar_pass(data, point, targets, None)
        return large_pass(data, point, targets, None, rows, columns)

    return compiled
