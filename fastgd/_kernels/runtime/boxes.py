"""Any compiled value behind a plain address, so that it passes through code of a fixed type."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numba import types
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from .jit import array_kernel
from .simd import address_of


def _pointer(context: Any, builder: Any, kind: Any, address: Any) -> Any:
    return builder.inttoptr(address, context.get_value_type(kind).as_pointer())


def unbox(kind: Any, context: Any, builder: Any, _: Any, args: Any) -> Any:
    """Generate the code that returns the boxed value at the address args[0]."""
    if not len(kind):  # no arguments, so no box
        return context.get_constant_null(kind)
    value = builder.load(_pointer(context, builder, kind, args[0]), align=1)
    context.nrt.incref(builder, kind, value)
    return value


@intrinsic
def _store(_: Any, value: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        context.nrt.incref(builder, value, args[0])
        builder.store(args[0], _pointer(context, builder, value, args[1]), align=1)

    return types.none(value, types.intp), generate


@intrinsic
def _release(_: Any, like: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        stored = builder.load(_pointer(context, builder, like, args[1]), align=1)
        context.nrt.decref(builder, like, stored)

    return types.none(like, types.intp), generate


@array_kernel
def _hold(value: Any, address: int, keep: bool) -> None:
    if keep:
        _store(value, address)
    else:
        _release(value, address)


@contextmanager
def box(value: Any, kind: Any) -> Iterator[int]:
    """Keep a value of a Numba type alive in its compiled form, and yield its address."""
    if not len(kind):  # `unbox` reads nothing
        yield 0
        return
    context = cpu_target.target_context
    memory = np.zeros(context.get_abi_sizeof(context.get_value_type(kind)) + 1, np.uint8)
    address = address_of(memory)
    _hold(value, address, True)
    try:
        yield address
    finally:
        _hold(value, address, False)
