"""Type erasure: a box holds any Numba value, and its address passes through code of one type."""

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
    """Generate the code that returns the value boxed at address args[0], as a new reference."""
    if not len(kind):  # an empty tuple needs no box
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
def _store_or_release(value: Any, address: int, keep: bool) -> None:
    if keep:
        _store(value, address)
    else:
        _release(value, address)


@contextmanager
def box(value: Any, kind: Any) -> Iterator[int]:
    """Yield the address of a tuple of Numba type `kind`, kept alive in its native form."""
    if not len(kind):  # `unbox` reads nothing
        yield 0
        return
    context = cpu_target.target_context
    memory = np.zeros(context.get_abi_sizeof(context.get_value_type(kind)) + 1, np.uint8)
    address = address_of(memory)
    _store_or_release(value, address, True)
    try:
        yield address
    finally:
        _store_or_release(value, address, False)
