"""Hand a user's @njit functions to the cached loops, compiling only a thin wrapper of each."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic, is_jitted, overload

from .._kernels.boxes import box, no_slope, unbox
from .._kernels.objective import Objective, assign

_VECTOR = types.float64[::1]
_VALUE = types.float64(_VECTOR, _VECTOR, types.intp)
_SLOPE = types.none(_VECTOR, _VECTOR, types.intp)
_OBJECTIVE = types.NamedTuple(
    [types.FunctionType(_VALUE), types.FunctionType(_SLOPE), types.boolean, types.intp]
    + [_VECTOR] * 4,
    Objective,
)


def can_compile(f: Any, gradient: Any) -> bool:
    functions = [f] if gradient is None else [f, gradient]
    return all(is_jitted(g) and not g.targetoptions.get("forceobj") for g in functions)


@contextmanager
def compiled_objective(
    interpreted: Objective, f: Any, gradient: Any, args: tuple[Any, ...], is_scalar: bool
) -> Iterator[Objective]:
    kind = numba.typeof(args)
    value = _wrap_value(f, kind, is_scalar)
    slope = no_slope if gradient is None else _wrap_slope(gradient, kind, is_scalar)
    with box(args, kind) as address:
        yield interpreted._replace(value=value, slope=slope, context=address)


def call_compiled(loop: Any, objective: Objective, *others: Any) -> Any:
    """Call a loop with the functions as pointers. Typed one by one, they would recompile it."""
    signature = _OBJECTIVE, *map(numba.typeof, others)
    return loop.compile(signature)(objective, *others)


def _entries(result: Any) -> Any:
    raise NotImplementedError


@overload(_entries, strict=False)
def _choose_entries(result: Any) -> Callable[[Any], Any]:
    if isinstance(result, types.Number):
        return lambda result: (result,)
    if isinstance(result, types.UniTuple | types.List) or getattr(result, "ndim", 0) == 1:
        return lambda result: result
    return lambda result: np.asarray(result).ravel()


def _caller(function: Any, kind: Any, is_scalar: bool) -> Any:
    """Return call(x, scratch, context), which lends the function a copy of x."""

    @intrinsic
    def arguments(_: Any, address: Any) -> Any:
        return kind(types.intp), functools.partial(unbox, kind)

    def call_with_number(x: Any, scratch: Any, context: int) -> Any:
        return _entries(function(x[0], *arguments(context)))

    def call_with_vector(x: Any, scratch: Any, context: int) -> Any:
        assign(scratch, x)
        return _entries(function(scratch, *arguments(context)))

    return numba.njit(inline="always")(call_with_number if is_scalar else call_with_vector)


@functools.lru_cache(maxsize=256)
def _wrap_value(f: Any, kind: Any, is_scalar: bool) -> Any:
    call = _caller(f, kind, is_scalar)

    def value(x: Any, scratch: Any, context: int) -> Any:
        entries = call(x, scratch, context)
        if len(entries) != 1:
            raise ValueError("f must return one number.")
        return entries[0]

    return numba.njit(_VALUE)(value)


@functools.lru_cache(maxsize=256)
def _wrap_slope(gradient: Any, kind: Any, is_scalar: bool) -> Any:
    call = _caller(gradient, kind, is_scalar)

    def slope(x: Any, out: Any, context: int) -> None:
        entries = call(x, out, context)
        if len(entries) != x.size:
            raise ValueError("gradient must return one number for each variable.")
        for j in range(x.size):
            out[j] = entries[j]

    return numba.njit(_SLOPE)(slope)
