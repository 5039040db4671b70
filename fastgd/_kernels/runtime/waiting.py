"""What a kernel needs in order to wait for another thread: a clock, a pause and a yield."""

import ctypes
import platform
import sys
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .simd import INT64

_INT32 = ir.IntType(32)


def _export(name: str, function: Any) -> str:
    """Let kernels call a C function by name. Its address would not survive the disk cache."""
    binding.add_symbol(name, ctypes.cast(function, ctypes.c_void_p).value)
    return name


# These are the clock of `time.perf_counter`, in forms that need no GIL.
_HAS_PUBLIC_CLOCK = sys.version_info >= (3, 13)
_CLOCK = _export(
    "fastgd_clock",
    ctypes.pythonapi["PyTime_PerfCounterRaw" if _HAS_PUBLIC_CLOCK else "_PyTime_GetPerfCounter"],
)
if sys.platform == "win32":
    _YIELD = _export("fastgd_yield", ctypes.windll.kernel32.SwitchToThread)
else:
    _YIELD = _export("fastgd_yield", ctypes.CDLL(None).sched_yield)


def _call(builder: Any, name: str, returned: Any, *args: Any) -> Any:
    signature = ir.FunctionType(returned, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


@intrinsic
def clock(_: Any) -> Any:
    """Return `time.perf_counter_ns()`."""

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        if not _HAS_PUBLIC_CLOCK:
            return _call(builder, _CLOCK, INT64)
        now = cgutils.alloca_once(builder, INT64)
        _call(builder, _CLOCK, _INT32, now)
        return builder.load(now)

    return types.int64(), generate


@intrinsic
def pause(_: Any) -> Any:
    """Leave an x86 core to its other hardware thread for a moment."""

    def generate(context: Any, builder: Any, *_: Any) -> None:
        if platform.machine() in ("x86_64", "AMD64"):
            _call(builder, "llvm.x86.sse2.pause", ir.VoidType())

    return types.none(), generate


@intrinsic
def yield_core(_: Any) -> Any:
    """Let another thread have this core, if one is waiting for it."""

    def generate(context: Any, builder: Any, *_: Any) -> None:
        _call(builder, _YIELD, _INT32)

    return types.none(), generate
