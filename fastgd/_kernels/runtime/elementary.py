"""Elementary functions of SIMD vectors. LLVM's own `exp` and `log` become a call for each lane.

`exp` and `log` are accurate to four units in the last place, and pass NaN through.
"""

import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

from .simd import INT64, LANES, VECTOR, emit_call, emit_splat, vector_type

_INTEGERS = ir.VectorType(INT64, LANES)
_MANTISSA_BITS, _BIAS = 52, 1023
# ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
_LN2_HIGH = int(math.log(2) * 2**32) / 2**32
_LN2_LOW = 1.9082149292705877e-10
_ROUNDER = 1.5 * 2**52  # adding it rounds to an integer, which is left in the low bits


def _floats(value: float) -> Any:
    return VECTOR([value] * LANES)


def _integers(value: int) -> Any:
    return _INTEGERS([value] * LANES)


def _fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return emit_call(builder, f"llvm.fmuladd.v{LANES}f64", VECTOR, a, b, c)


def _polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    """Evaluate by Estrin's scheme, whose chain of dependent operations is short."""
    terms = list(map(_floats, coefficients))
    while len(terms) > 1:
        pairs = [
            _fma(builder, high, x, low) for low, high in zip(terms[::2], terms[1::2], strict=False)
        ]
        terms, x = pairs + terms[2 * len(pairs) :], builder.fmul(x, x)
    return terms[0]


def _unary(emit: Callable[[Any, Any], Any]) -> Any:
    def typing(_: Any, x: Any) -> Any:
        return vector_type(vector_type), lambda _, builder, __, args: emit(builder, args[0])

    typing.__name__ = typing.__qualname__ = emit.__name__
    return intrinsic(typing)


@_unary
def exp(builder: Any, x: Any) -> Any:
    """e^x = 2^n * e^r, where n = round(x / ln 2) and Taylor's series gives e^r."""
    for comparison, limit in (">", 710.0), ("<", -746.0):  # past these, it is inf or 0
        x = builder.select(builder.fcmp_ordered(comparison, x, _floats(limit)), _floats(limit), x)
    shifted = _fma(builder, x, _floats(1 / math.log(2)), _floats(_ROUNDER))
    n = builder.fsub(shifted, _floats(_ROUNDER))
    r = _fma(builder, n, _floats(-_LN2_LOW), _fma(builder, n, _floats(-_LN2_HIGH), x))
    result = _polynomial(builder, r, [1 / math.factorial(k) for k in range(14)])
    power = builder.sub(*(builder.bitcast(v, _INTEGERS) for v in (shifted, _floats(_ROUNDER))))
    half = builder.ashr(power, _integers(1))
    for part in half, builder.sub(power, half):  # 2^n itself may be out of range
        bits = builder.shl(builder.add(part, _integers(_BIAS)), _integers(_MANTISSA_BITS))
        result = builder.fmul(result, builder.bitcast(bits, VECTOR))
    return result


@_unary
def log(builder: Any, x: Any) -> Any:
    """ln x = n ln 2 + 2 atanh((f - 1) / (f + 1)), for a normal, positive x = 2^n * f."""
    bits = builder.bitcast(x, _INTEGERS)
    lowest = builder.bitcast(_floats(0.5**0.5), _INTEGERS)  # of f
    power = builder.ashr(builder.sub(bits, lowest), _integers(_MANTISSA_BITS))
    f = builder.bitcast(builder.sub(bits, builder.shl(power, _integers(_MANTISSA_BITS))), VECTOR)
    shifted = builder.add(power, builder.bitcast(_floats(_ROUNDER), _INTEGERS))
    n = builder.fsub(builder.bitcast(shifted, VECTOR), _floats(_ROUNDER))
    s = builder.fdiv(builder.fsub(f, _floats(1.0)), builder.fadd(f, _floats(1.0)))
    series = _polynomial(builder, builder.fmul(s, s), [2 / (2 * k + 1) for k in range(11)])
    low = _fma(builder, s, series, _fma(builder, n, _floats(_LN2_LOW), builder.fsub(x, x)))
    return _fma(builder, n, _floats(_LN2_HIGH), low)


@_unary
def sqrt(builder: Any, x: Any) -> Any:
    return emit_call(builder, f"llvm.sqrt.v{LANES}f64", VECTOR, x)


@_unary
def absolute(builder: Any, x: Any) -> Any:
    return emit_call(builder, f"llvm.fabs.v{LANES}f64", VECTOR, x)


@intrinsic
def if_positive(_: Any, x: Any, then: Any, otherwise: Any) -> Any:
    """Return `then` in the lanes where x > 0, and `otherwise` elsewhere. Either may be a float."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        is_positive = builder.fcmp_ordered(">", args[0], _floats(0.0))
        return builder.select(is_positive, *(emit_splat(builder, arg) for arg in args[1:]))

    return vector_type(vector_type, then, otherwise), generate
