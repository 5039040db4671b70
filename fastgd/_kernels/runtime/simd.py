"""Explicit SIMD for kernels, since LLVM vectorises a sum only if fastmath lets it reorder.

A vector is LANES float64s, and a tile is a tuple of vectors. Scalars broadcast over vectors, and
both over tiles. The `emit_` functions build LLVM IR for intrinsics, and are not for kernels.
"""

import ctypes
import operator
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from .jit import inline

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 8 if "+avx512f" in _FEATURES else 4
CACHE_LINE = 64

DOUBLE, INT32, INT64 = ir.DoubleType(), ir.IntType(32), ir.IntType(64)
_view_as_byte = ctypes.c_char.from_buffer
VECTOR = ir.VectorType(DOUBLE, LANES)


@inline
def padded(size: int) -> int:
    """Round up to a multiple of LANES."""
    return (size + LANES - 1) & -LANES


def address_of(array: Any) -> int:
    """Return the address of a writable, contiguous array, faster than `array.ctypes.data`."""
    return ctypes.addressof(_view_as_byte(array))


def aligned_zeros(size: int) -> Floats:
    """Return zeros that start on a cache line, so that no vector straddles two."""
    buffer: Any = np.zeros(size + CACHE_LINE // 8)
    start = -address_of(buffer) % CACHE_LINE >> 3
    return buffer[start : start + size]


def aligned_rows(n_rows: int, width: int) -> Floats:
    """Return `aligned_zeros` as a matrix. `width` is a multiple of LANES."""
    return aligned_zeros(n_rows * width).reshape(n_rows, width)


class _Vector(types.Type):
    pass


vector_type = _Vector("Vector")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Any) -> None:
        super().__init__(manager, vector, VECTOR)


def tile_type(size: int) -> Any:
    return types.UniTuple(vector_type, size)


def emit_call(builder: Any, name: str, returns: Any, *args: Any) -> Any:
    signature = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def emit_shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(lanes))(lanes))


def emit_splat(builder: Any, value: Any) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    one = builder.insert_element(ir.VectorType(value.type, 1)(None), value, INT32(0))
    return emit_shuffle(builder, one, one, [0] * LANES)


def emit_mask(builder: Any, count: Any) -> Any:
    """Return the mask of the first `count` lanes."""
    lanes = ir.VectorType(INT64, LANES)(list(range(LANES)))
    return builder.icmp_signed("<", lanes, emit_splat(builder, count))


def _fma(builder: Any, *operands: Any) -> Any:
    vectors = (emit_splat(builder, operand) for operand in operands)
    return emit_call(builder, f"llvm.fmuladd.v{LANES}f64", VECTOR, *vectors)


def unpack(builder: Any, value: Any) -> list[Any]:
    return list(cgutils.unpack_tuple(builder, value))


@intrinsic
def zeros_like(_: Any, members: Any) -> Any:
    """Return a zero vector for each member of a tuple, or one for a number."""
    kind = tile_type(len(members)) if isinstance(members, types.BaseTuple) else vector_type
    return kind(members), lambda context, *_: context.get_constant_null(kind)


@intrinsic
def keep_first(_: Any, count: Any, vector: Any) -> Any:
    """Zero all but the first `count` lanes."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.select(emit_mask(builder, args[0]), args[1], VECTOR(None))

    return vector_type(types.int64, vector_type), generate


@intrinsic
def drop_first(_: Any, count: Any, vector: Any) -> Any:
    """Zero the first `count` lanes."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.select(emit_mask(builder, args[0]), VECTOR(None), args[1])

    return vector_type(types.int64, vector_type), generate


@intrinsic
def clamp(_: Any, vector: Any, limits: Any) -> Any:
    """Clip each lane to [-limit, limit]. NaN gives the limit, so x - clamp(x) is still NaN."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        value, high = args
        low = builder.fsub(VECTOR(None), high)
        value = builder.select(builder.fcmp_ordered("<", value, high), value, high)
        return builder.select(builder.fcmp_ordered(">", value, low), value, low)

    return vector_type(vector_type, vector_type), generate


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c in the shape of c, rounded once if the processor can fuse them."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        if c == vector_type:
            return _fma(builder, *args)
        columns = [
            unpack(builder, arg) if isinstance(arg.type, ir.ArrayType) else [arg] * len(c)
            for arg in args
        ]
        vectors = [_fma(builder, *row) for row in zip(*columns, strict=True)]
        return cgutils.pack_array(builder, vectors)

    return c(a, b, c), generate


@intrinsic
def add_products(_: Any, members: Any, factors: Any, tiles: Any) -> Any:
    """Return `tiles` with members[k] * factors[c] added to each tiles[c][k].

    Each member is used for all the factors before the next. In the other order, three tiles of
    four vectors would need one more than AVX2's 16 registers, and take twice as long.
    """

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        sums = [unpack(builder, tile) for tile in unpack(builder, args[2])]
        for k, member in enumerate(unpack(builder, args[0])):
            for factor, tile in zip(unpack(builder, args[1]), sums, strict=True):
                tile[k] = _fma(builder, member, factor, tile[k])
        return cgutils.pack_array(builder, [cgutils.pack_array(builder, tile) for tile in sums])

    return tiles(members, factors, tiles), generate


@intrinsic
def add_weighted(_: Any, vector: Any, weights: Any, tile: Any) -> Any:
    """Return vector + sum(weights[k] * tile[k]), for a tile of even length.

    Weights in a vector or a tuple of numbers are all available at once, so two independent sums
    hide the latency. Weights in a tile are computed one after another, so are added in that order.
    """

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        rows = unpack(builder, args[2])
        if weights == vector_type:
            factors = [builder.extract_element(args[1], INT32(k)) for k in range(len(rows))]
        else:
            factors = unpack(builder, args[1])

        def chain(result: Any, terms: range) -> Any:
            for k in terms:
                result = _fma(builder, factors[k], rows[k], result)
            return result

        if weights == tile:
            return chain(args[0], range(len(rows)))
        half = max(2, len(rows) // 2)
        chains = [
            chain(builder.fmul(emit_splat(builder, factors[k]), rows[k]), range(k + 1, k + half))
            for k in range(0, len(rows), half)
        ]
        return builder.fadd(args[0], reduce(builder.fadd, chains))

    return vector_type(vector_type, weights, tile), generate


@intrinsic
def transposed(_: Any, square: Any) -> Any:
    """Transpose a tile of LANES vectors, by swapping ever smaller off-diagonal blocks."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        vectors, span = unpack(builder, args[0]), LANES
        while span := span // 2:
            low = [k - span + LANES if k & span else k for k in range(LANES)]
            high = [k + span for k in low]
            picks = [(k & ~span, k | span, high if k & span else low) for k in range(LANES)]
            vectors = [emit_shuffle(builder, vectors[i], vectors[j], at) for i, j, at in picks]
        return cgutils.pack_array(builder, vectors)

    return tile_type(LANES)(tile_type(LANES)), generate


def _totals(builder: Any, vectors: list[Any]) -> Any:
    """Sum each vector's lanes pairwise. Shuffles let one addition serve two vectors."""
    span = LANES
    while span > 1:
        span //= 2
        low = [lane for lane in range(2 * LANES) if not lane & span]
        high = [lane + span for lane in low]
        pairs = zip(vectors[::2], [*vectors[1::2], VECTOR(None)], strict=False)
        vectors = [
            builder.fadd(emit_shuffle(builder, *pair, low), emit_shuffle(builder, *pair, high))
            for pair in pairs
        ]
    assert len(vectors) == 1, "more totals than a vector has lanes"
    return vectors[0]


@intrinsic
def totals(_: Any, tile: Any) -> Any:
    """Return the vector whose lane k is the sum of tile[k]; spare lanes are zero."""
    return vector_type(tile), lambda _, builder, __, args: _totals(builder, unpack(builder, *args))


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """Return the sum of a vector's lanes."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.extract_element(_totals(builder, [args[0]]), INT32(0))

    return types.float64(vector_type), generate


def _define_operator(function: Any, instruction: str) -> None:
    @type_callable(function)
    def result_type(_: Any) -> Any:
        operands = (vector_type,) * 2, (vector_type, types.float64), (types.float64, vector_type)
        return lambda a, b: vector_type if (a, b) in operands else None

    @lower_builtin(function, _Vector, _Vector)
    @lower_builtin(function, _Vector, types.float64)
    @lower_builtin(function, types.float64, _Vector)
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*(emit_splat(builder, arg) for arg in args))


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
type_callable(np.sqrt)(lambda _: lambda a: vector_type if a == vector_type else None)
lower_builtin(np.sqrt, _Vector)(
    lambda _, builder, __, args: emit_call(builder, f"llvm.sqrt.v{LANES}f64", VECTOR, *args)
)
type_callable(operator.neg)(lambda _: lambda a: vector_type if a == vector_type else None)
lower_builtin(operator.neg, _Vector)(lambda _, builder, __, args: builder.fneg(args[0]))


@intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    """Return one lane of a vector."""
    signature = types.float64(vector_type, types.int64)
    return signature, lambda _, builder, __, args: builder.extract_element(*args)


@intrinsic
def broadcast_lane(_: Any, vector: Any, index: Any) -> Any:
    """Return a vector that has vector[index] in every lane."""
    signature = vector_type(vector_type, types.int64)
    return signature, lambda _, builder, __, at: emit_splat(builder, builder.extract_element(*at))
