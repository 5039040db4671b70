"""The decorators that set every compiler flag.

Numba's disk cache misses on functions passed as arguments, closures over compiled functions and
jitclasses. So kernels take named tuples, and `implements` picks the code by their class.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn, cast

import numba
import numpy as np
from numba import types
from numba.extending import overload, register_jitable

from .cache import KernelCache
from .pipeline import HelperCompiler, KernelCompiler

# No fastmath: it would reorder sums and make isfinite(nan) true. No Numba runtime (_nrt), and so
# no reference counting: only an `array_kernel` or an `array_helper` can allocate.
_FLAGS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_KERNEL_FLAGS = _FLAGS | {"pipeline_class": KernelCompiler, "forceinline": False}
_HELPER_FLAGS = _KERNEL_FLAGS | {"pipeline_class": HelperCompiler}
_INLINE_FLAGS = _HELPER_FLAGS | {"forceinline": True}
_ARRAY_FLAGS = _FLAGS | {"_nrt": True}


class _Disabled:
    """Replaces a kernel under NUMBA_DISABLE_JIT, since Python cannot run its intrinsics."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.py_func = function

    def __call__(self, *_: Any) -> NoReturn:
        raise RuntimeError(
            "fastgd's kernels cannot run under NUMBA_DISABLE_JIT. Unset it or use fastgd.reference."
        )

    compile = __call__


def _cached[Function: Callable[..., Any]](function: Function, flags: dict[str, Any]) -> Function:
    if numba.config.DISABLE_JIT:
        return cast(Function, _Disabled(function))
    dispatcher = numba.njit(nogil=True, **flags)(function)
    with suppress(RuntimeError):  # no folder is writable: compile in each process
        dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first call, cache on disk and release the GIL."""
    return _cached(function, _KERNEL_FLAGS)


# Array types for `unchecked_kernel`, each still to be given a dtype. One read-only, strided type
# accepts arrays that Numba would otherwise compile for separately.
MATRIX = partial(types.Array, ndim=2, layout="A", readonly=True)
STRIDED = partial(MATRIX, ndim=1)
CONTIGUOUS = partial(STRIDED, layout="C")
OUT = partial(CONTIGUOUS, readonly=False)
VALUE = partial(numba.typeof)  # any other argument, which stands for itself among the dtypes


class EntryPoints(dict[tuple[Any, ...], Callable[..., Any]]):
    def __init__(self, function: Callable[..., Any], kinds: tuple[Any, ...]) -> None:
        self.dispatcher: Any = kernel(function)
        self.kinds = kinds

    def __missing__(self, dtypes: tuple[Any, ...]) -> Callable[..., Any]:
        def complete(kind: Any) -> Any:
            if not isinstance(kind, partial):
                return kind
            given = next(left)
            if kind is VALUE:
                return kind(given)
            return kind(numba.from_dtype(given))

        left = iter(dtypes)
        self[dtypes] = self.dispatcher.compile(tuple(map(complete, self.kinds)))
        return self[dtypes]


def unchecked_kernel(*kinds: Any) -> Callable[[Callable[..., Any]], EntryPoints]:
    """Like `kernel`, but skips Numba's type dispatch, which takes a microsecond in each call.

    Index the result with the arrays' dtypes to get a function. That function does not check that
    its arguments have those dtypes and these `kinds`."""
    return lambda function: EntryPoints(function, kinds)


def array_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `kernel`, for code that allocates arrays."""
    return _cached(function, _ARRAY_FLAGS | {"forceinline": False})


def array_helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Let kernels call a function that allocates. Python callers still get the plain one."""
    return cast(Function, register_jitable(**_ARRAY_FLAGS)(function))


def compiled_as[Function: Callable[..., Any]](
    plain: Callable[..., Any],
) -> Callable[[Function], Function]:
    """Make kernels that call `plain` inline the decorated function instead."""

    def register(function: Function) -> Function:
        flags = _FLAGS | {"forceinline": True}
        overload(plain, jit_options=flags, strict=False)(lambda *_: function)
        return function

    return register


def inline_in_user_code(plain: Callable[..., Any], choose: Callable[..., Any]) -> None:
    """Make users' functions that call `plain` inline what `choose` returns for the types."""
    # Kernels would otherwise inherit the caller's fastmath, and be cached with it.
    flags = _ARRAY_FLAGS | {"forceinline": True, "fastmath": False}
    overload(plain, jit_options=flags, strict=False)(choose)


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Let kernels inline a function. Python callers still get the plain one."""
    return cast(Function, register_jitable(**_INLINE_FLAGS)(function))


def outline[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `inline`, for a function too large or too rarely called to gain from it."""
    return cast(Function, register_jitable(**_HELPER_FLAGS)(function))


def implements[Function: Callable[..., Any]](
    generic: Callable[..., Any], *records: type
) -> Callable[[Function], Function]:
    """Make kernels inline this function for `generic`, if its first argument is of the `records`.

    They are NamedTuple classes, or `float` for a number, or `np.ndarray` for an array.
    """

    def register(function: Function) -> Function:
        def choose(first: Any, *others: Any) -> Function | None:
            plain = np.ndarray if isinstance(first, types.Array) else float
            return function if getattr(first, "instance_class", plain) in records else None

        overload(generic, jit_options=_INLINE_FLAGS, strict=False)(choose)
        return function

    return register
