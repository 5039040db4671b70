"""What a spin-wait needs in compiled code: a clock, a pause instruction and a yield."""

import ctypes
import platform
import sys
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .simd import INT32, INT64, emit_call


def _export(name: str, function: Any) -> str:
    """Let kernels call a C function by name, since its address differs in each process."""
    binding.add_symbol(name, ctypes.cast(function, ctypes.c_void_p).value)
    return name


# The C function behind `time.perf_counter`, which needs no GIL.
_CLOCK = _export("fastgd_clock", ctypes.pythonapi.PyTime_PerfCounterRaw)
if sys.platform == "win32":
    _YIELD = _export("fastgd_yield", ctypes.windll.kernel32.SwitchToThread)
else:
    _YIELD = _export("fastgd_yield", ctypes.CDLL(None).sched_yield)


@intrinsic
def clock(_: Any) -> Any:
    """Return `time.perf_counter_ns()`."""

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        now = cgutils.alloca_once(builder, INT64)
        emit_call(builder, _CLOCK, INT32, now)
        return builder.load(now)

    return types.int64(), generate


@intrinsic
def pause(_: Any) -> Any:
    """Tell an x86 core that this is a spin-wait, so that it favours its other hyperthread."""

    def generate(context: Any, builder: Any, *_: Any) -> None:
        if platform.machine() in ("x86_64", "AMD64"):
            emit_call(builder, "llvm.x86.sse2.pause", ir.VoidType())

    return types.none(), generate


@intrinsic
def yield_core(_: Any) -> Any:
    """Let another thread have this core, if one is waiting for it."""

    def generate(context: Any, builder: Any, *_: Any) -> None:
        emit_call(builder, _YIELD, INT32)

    return types.none(), generate
