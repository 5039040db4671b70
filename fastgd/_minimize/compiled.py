"""Wrap a user's @njit functions as an `Objective`. Only the thin wrappers need compiling."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic, is_jitted, overload, register_jitable

from .._kernels.runtime.boxes import box, unbox
from .._kernels.runtime.pointers import code_address
from .kernels.objective import GRADIENT_SIGNATURE, VALUE_SIGNATURE, Objective
from .kernels.vectors import assign

_NO_ARGUMENTS = types.Tuple(())  # numba.typeof(()) takes as long as a short run


def can_compile(f: Any, gradient: Any) -> bool:
    functions = [f, gradient] if callable(gradient) else [f]
    return all(is_jitted(g) and not g.targetoptions.get("forceobj") for g in functions)


@contextmanager
def compiled_objective(
    interpreted: Objective, f: Any, gradient: Any, args: tuple[Any, ...], shape: tuple[int, ...]
) -> Iterator[Objective]:
    if len(shape) > 1:
        f, args = _on_flat(f), (shape, *args)
        gradient = _on_flat(gradient) if callable(gradient) else gradient
    if gradient is True:
        (f, gradient), args = _split(f), (np.full((2, interpreted.x0.size), np.nan), *args)
    args_type, is_scalar = numba.typeof(args) if args else _NO_ARGUMENTS, interpreted.is_scalar
    value = _wrap_value(f, args_type, is_scalar)
    fill = _wrap_gradient(gradient, args_type, is_scalar) if gradient else (0, None)
    with box(args, args_type) as address:
        yield interpreted._replace(value=value[0], gradient=fill[0], context=address)


@functools.lru_cache(maxsize=256)
def _on_flat(function: Any) -> Any:
    return numba.njit(lambda x, shape, *args: function(x.reshape(shape), *args))


@functools.lru_cache(maxsize=256)
def _split(f: Any) -> tuple[Any, Any]:
    """Return the value and the gradient as two functions. `last` holds a point and its gradient."""

    @numba.njit
    def value(x: Any, last: Any, *args: Any) -> Any:
        _fill(last[0], _entries(x))
        cost, gradient = f(x, *args)
        _fill(last[1], _entries(gradient))
        return cost

    @numba.njit
    def gradient(x: Any, last: Any, *args: Any) -> Any:
        for j, entry in enumerate(_entries(x)):
            if entry != last[0, j]:
                value(x, last, *args)
                break
        return last[1]

    return value, gradient


@register_jitable(forceinline=True)
def _fill(out: Any, entries: Any) -> None:
    if len(entries) != out.size:
        raise ValueError("gradient must return one number for each variable.")
    for j in range(out.size):
        out[j] = entries[j]


def _compile(signature: Any, function: Any) -> tuple[int, Any]:
    """Return the code's address, and its dispatcher, which must be kept for as long."""
    dispatcher = numba.njit(signature)(function)
    return code_address(dispatcher), dispatcher


def _entries(result: Any) -> Any:
    """Return a number, tuple, list or array as a flat sequence. It exists only compiled."""


@overload(_entries, strict=False)
def _choose_entries(result: Any) -> Callable[[Any], Any]:
    if isinstance(result, types.Number):
        return lambda result: (result,)
    if isinstance(result, types.UniTuple | types.List) or getattr(result, "ndim", 0) == 1:
        return lambda result: result
    return lambda result: np.asarray(result).ravel()


def _caller(function: Any, args_type: Any, is_scalar: bool) -> Any:
    """Return call(x, scratch, context), which calls the function on a copy of x and on `args`."""

    @intrinsic
    def arguments(_: Any, address: Any) -> Any:
        return args_type(types.intp), functools.partial(unbox, args_type)

    def call_with_number(x: Any, scratch: Any, context: int) -> Any:
        return _entries(function(x[0], *arguments(context)))

    def call_with_vector(x: Any, scratch: Any, context: int) -> Any:
        assign(scratch, x)
        return _entries(function(scratch, *arguments(context)))

    return numba.njit(inline="always")(call_with_number if is_scalar else call_with_vector)


@functools.lru_cache(maxsize=256)
def _wrap_value(f: Any, args_type: Any, is_scalar: bool) -> Any:
    call = _caller(f, args_type, is_scalar)

    def value(x: Any, scratch: Any, context: int) -> Any:
        entries = call(x, scratch, context)
        if len(entries) != 1:
            raise ValueError("f must return one number.")
        return entries[0]

    return _compile(VALUE_SIGNATURE, value)


@functools.lru_cache(maxsize=256)
def _wrap_gradient(gradient: Any, args_type: Any, is_scalar: bool) -> Any:
    call = _caller(gradient, args_type, is_scalar)

    def fill_gradient(x: Any, out: Any, context: int) -> None:
        _fill(out, call(x, out, context))

    return _compile(GRADIENT_SIGNATURE, fill_gradient)
