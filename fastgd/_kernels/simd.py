"""Explicit SIMD for kernels: vectors of float64, and tiles, which are tuples of them.

LLVM lowers these to whatever the processor has. Arithmetic broadcasts: a scalar over a
vector's lanes, and either over a tile. Stored float32 is widened as it is loaded.
"""

import ctypes
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 8 if "+avx512f" in _FEATURES else 4
CACHE_LINE = 64

_DOUBLE, _INT32, _INT64 = ir.DoubleType(), ir.IntType(32), ir.IntType(64)
_view_as_byte = ctypes.c_char.from_buffer
_VECTOR = ir.VectorType(_DOUBLE, LANES)


def padded(size: int) -> int:
    """Round up to whole vectors."""
    return -(-size // LANES) * LANES


def address_of(array: Any) -> int:
    """Return where a writable, contiguous array starts, sooner than its `ctypes` does."""
    return ctypes.addressof(_view_as_byte(array))


def aligned_zeros(size: int) -> Floats:
    """Return zeros that start on a cache line, so that no vector straddles two."""
    buffer: Any = np.zeros(size + CACHE_LINE // 8)
    start = -address_of(buffer) % CACHE_LINE >> 3
    return buffer[start : start + size]


class _Vector(types.Type):
    pass


_vector = _Vector("Vector")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Any) -> None:
        super().__init__(manager, vector, _VECTOR)


def _tile(size: int) -> Any:
    return types.UniTuple(_vector, size)


def _call(builder: Any, name: str, returns: Any, *args: Any) -> Any:
    signature = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT32, len(lanes))(lanes))


def _splat(builder: Any, value: Any) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    one = builder.insert_element(ir.VectorType(value.type, 1)(None), value, _INT32(0))
    return _shuffle(builder, one, one, [0] * LANES)


def _first(builder: Any, count: Any) -> Any:
    """Return the mask of the first `count` lanes."""
    lanes = ir.VectorType(_INT64, LANES)(list(range(LANES)))
    return builder.icmp_signed("<", lanes, _splat(builder, count))


def _fma(builder: Any, *operands: Any) -> Any:
    vectors = (_splat(builder, operand) for operand in operands)
    return _call(builder, f"llvm.fmuladd.v{LANES}f64", _VECTOR, *vectors)


def _members(builder: Any, value: Any) -> list[Any]:
    return list(cgutils.unpack_tuple(builder, value))


def _address(
    context: Any, builder: Any, kind: Any, array: Any, index: list[Any], last: Any = None
) -> Any:
    """Point at array[index]. Bounds checking, when on, looks `last` items further too."""
    view = context.make_array(kind)(context, builder, array)
    if config.BOUNDSCHECK and last is not None:
        for end in (index[-1], builder.add(index[-1], last)):
            cgutils.get_item_pointer(
                context, builder, kind, view, [*index[:-1], end], boundscheck=True
            )
    strides = _members(builder, view.strides)
    pointer = builder.bitcast(view.data, cgutils.voidptr_t)
    for position, stride in zip(index[:-1], strides, strict=False):
        pointer = builder.gep(pointer, [builder.mul(position, stride)])
    # Callers guarantee that the last axis is contiguous, whatever the array's type says.
    return builder.gep(builder.bitcast(pointer, view.data.type), [index[-1]])


def _vector_address(context: Any, builder: Any, kind: Any, *where: Any) -> Any:
    stored = ir.VectorType(context.get_data_type(kind.dtype), LANES)
    return builder.bitcast(_address(context, builder, kind, *where), stored.as_pointer())


def _widen(builder: Any, vector: Any) -> Any:
    return vector if vector.type == _VECTOR else builder.fpext(vector, _VECTOR)


def _narrow(builder: Any, vector: Any, kind: Any) -> Any:
    is_double = kind.dtype == types.float64
    return vector if is_double else builder.fptrunc(vector, ir.VectorType(ir.FloatType(), LANES))


def _count_up(builder: Any, first: Any, count: Any, size: int) -> list[Any]:
    last = builder.sub(count, _INT64(1))
    steps = (
        builder.select(builder.icmp_signed("<", k, last), k, last) for k in map(_INT64, range(size))
    )
    return [builder.add(first, step) for step in steps]


_slot = cgutils.alloca_once
_WHOLE = _INT64(LANES - 1)


@intrinsic
def floats_at(_: Any, address: Any, shape: Any) -> Any:
    """Return a C-ordered array in memory that the caller keeps alive."""
    kind = types.Array(types.float64, len(shape), "C")

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        array, sizes = context.make_array(kind)(context, builder), _members(builder, args[1])
        strides = [*(builder.mul(size, _INT64(8)) for size in sizes[1:]), _INT64(8)]
        data = builder.inttoptr(args[0], _DOUBLE.as_pointer())
        layout = {"shape": sizes, "strides": strides, "itemsize": 8}
        context.populate_array(array, data=data, meminfo=None, **layout)
        return array._getvalue()

    return kind(types.int64, types.UniTuple(types.int64, len(shape))), generate


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """Return array[start : start + LANES] of a contiguous 1-D array."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        pointer = _vector_address(context, builder, array, args[0], [args[1]], _WHOLE)
        return builder.load(pointer, align=8)

    return _vector(array, types.int64), generate


@intrinsic
def store(_: Any, array: Any, start: Any, vector: Any) -> Any:
    """Set array[start : start + LANES] of a contiguous 1-D array."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        pointer = _vector_address(context, builder, array, args[0], [args[1]], _WHOLE)
        builder.store(_splat(builder, args[2]), pointer, align=8)

    return types.none(array, types.int64, types.unliteral(vector)), generate


@intrinsic
def load_rows(_: Any, X: Any, rows: Any, start: Any) -> Any:
    """Return the tile X[rows, start : start + LANES]."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        vectors = []
        for row in _members(builder, args[1]):
            pointer = _vector_address(context, builder, X, args[0], [row, args[2]], _WHOLE)
            vectors.append(_widen(builder, builder.load(pointer, align=1)))
        return cgutils.pack_array(builder, vectors)

    return _tile(len(rows))(X, types.UniTuple(types.int64, len(rows)), types.int64), generate


@intrinsic
def load_tails(_: Any, X: Any, rows: Any, start: Any, end: Any, ones: Any) -> Any:
    """Return X[rows, start:end], shorter than a vector, followed by `ones` and then zeros.

    The 1 that can follow each row is how an intercept costs no copy.
    """

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        array, rows, start, end, ones = args
        lanes = ir.VectorType(_INT32, LANES)(list(range(LANES)))
        length = _splat(builder, builder.trunc(builder.sub(end, start), _INT32))
        inside = builder.icmp_signed("<", lanes, length)
        one = _splat(builder, builder.sitofp(ones, context.get_data_type(X.dtype)))
        rest = builder.select(builder.icmp_signed("==", lanes, length), one, one.type(None))
        name = f"llvm.masked.load.v{LANES}f{X.dtype.bitwidth}.p0"
        vectors = []
        for row in _members(builder, rows):
            _address(context, builder, X, array, [row, builder.sub(end, _INT64(1))], _INT64(0))
            pointer = _vector_address(context, builder, X, array, [row, start])
            vector = _call(builder, name, one.type, pointer, _INT32(1), inside, rest)
            vectors.append(_widen(builder, vector))
        return cgutils.pack_array(builder, vectors)

    integer = types.int64
    return _tile(len(rows))(X, types.UniTuple(integer, len(rows)), *[integer] * 3), generate


def _item(context: Any, builder: Any, kind: Any, array: Any, index: list[Any]) -> Any:
    """Point at array[index], with any strides."""
    view = context.make_array(kind)(context, builder, array)
    return cgutils.get_item_pointer(
        context, builder, kind, view, index[: kind.ndim], boundscheck=config.BOUNDSCHECK
    )


def _gather(context: Any, builder: Any, kind: Any, array: Any, rows: list[Any], column: Any) -> Any:
    if kind == types.float64:
        return _splat(builder, array)
    vector = ir.VectorType(context.get_data_type(kind.dtype), LANES)(None)
    for k, row in enumerate(rows):
        value = builder.load(_item(context, builder, kind, array, [row, column]))
        vector = builder.insert_element(vector, value, _INT32(k))
    return _widen(builder, vector)


@intrinsic
def take(_: Any, X: Any, rows: Any, column: Any) -> Any:
    """Return X[rows, column] in a vector's first lanes.

    A 1-D X has only column 0, and a number is the same in every row.
    """

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return _gather(context, builder, X, args[0], _members(builder, args[1]), args[2])

    return _vector(X, types.UniTuple(types.int64, len(rows)), types.int64), generate


@intrinsic
def take_run(_: Any, values: Any, first: Any, count: Any) -> Any:
    """Return `take` of `lane_indices(first, count)`, in one load if the values lie together."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        array, first, count = args
        if values == types.float64:
            return _splat(builder, array)
        view, result = context.make_array(values)(context, builder, array), _slot(builder, _VECTOR)
        step, itemsize = builder.extract_value(view.strides, 0), _INT64(values.dtype.bitwidth // 8)
        is_whole = builder.icmp_signed(">=", count, _INT64(LANES))
        is_run = builder.and_(is_whole, builder.icmp_signed("==", step, itemsize))
        with builder.if_else(is_run, likely=True) as (together, apart):
            with together:
                pointer = _vector_address(context, builder, values, array, [first], _WHOLE)
                builder.store(_widen(builder, builder.load(pointer, align=1)), result)
            with apart:
                rows = _count_up(builder, first, count, LANES)
                builder.store(_gather(context, builder, values, array, rows, None), result)
        return builder.load(result)

    return _vector(values, types.int64, types.int64), generate


NARROW = 4


@intrinsic
def load_columns(_: Any, X: Any, row: Any) -> Any:
    """Return the columns of LANES rows that touch each other, filled up to NARROW with zeros."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        array, row = args
        view = context.make_array(X)(context, builder, array)
        _item(context, builder, X, array, [builder.add(row, _WHOLE), _INT64(0)])
        start = _address(context, builder, X, array, [row, _INT64(0)])
        result = _slot(builder, ir.ArrayType(_VECTOR, NARROW))
        end = builder.append_basic_block()
        choice = builder.switch(builder.extract_value(view.shape, 1), end)
        for d in range(1, NARROW + 1):
            choice.add_case(d, case := builder.append_basic_block())
            builder.position_at_end(case)
            stored = ir.VectorType(context.get_data_type(X.dtype), d * LANES)
            flat = builder.load(builder.bitcast(start, stored.as_pointer()), align=1)
            own = [_shuffle(builder, flat, flat, list(range(j, d * LANES, d))) for j in range(d)]
            tile = [_widen(builder, column) for column in own] + [_VECTOR(None)] * (NARROW - d)
            builder.store(cgutils.pack_array(builder, tile), result)
            builder.branch(end)
        builder.position_at_end(end)
        return builder.load(result)

    return _tile(NARROW)(X, types.int64), generate


@intrinsic
def scatter(_: Any, values: Any, rows: Any, vector: Any) -> Any:
    """Set values[rows] to a vector's first lanes. A row that repeats gets its first."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        vector = _narrow(builder, args[2], values)
        for k, row in reversed(list(enumerate(_members(builder, args[1])))):
            pointer = _item(context, builder, values, args[0], [row])
            builder.store(builder.extract_element(vector, _INT32(k)), pointer)

    return types.none(values, types.UniTuple(types.int64, len(rows)), _vector), generate


@intrinsic
def put(_: Any, X: Any, row: Any, start: Any, count: Any, vector: Any) -> Any:
    """Set X[row, start : start + count] to a vector's first lanes. A 1-D X has only row 0."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        array, row, start, count, vector = args
        index, last = [row, start][-X.ndim :], builder.sub(count, _INT64(1))
        pointer = _vector_address(context, builder, X, array, index, last)
        vector = _narrow(builder, vector, X)
        name = f"llvm.masked.store.v{LANES}f{X.dtype.bitwidth}.p0"
        _call(builder, name, ir.VoidType(), vector, pointer, _INT32(1), _first(builder, count))

    return types.none(X, *[types.int64] * 3, _vector), generate


@intrinsic(prefer_literal=True)
def indices(_: Any, size: Any, first: Any, step: Any, count: Any) -> Any:
    """Return a constant number of indices, `step` apart. The last of `count` repeats."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        places = _count_up(builder, _INT64(0), args[3], size.literal_value)
        return cgutils.pack_array(
            builder, [builder.add(args[1], builder.mul(k, args[2])) for k in places]
        )

    return types.UniTuple(types.int64, size.literal_value)(size, *[types.int64] * 3), generate


@intrinsic
def look_up(_: Any, array: Any, places: Any) -> Any:
    """Return a 1-D array's items at some places, as a tuple."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        items = (_item(context, builder, array, args[0], [at]) for at in _members(builder, args[1]))
        return cgutils.pack_array(builder, [builder.load(item) for item in items])

    return types.UniTuple(array.dtype, len(places))(array, places), generate


@intrinsic
def halves(_: Any, members: Any) -> Any:
    """Return a tuple's first half and its second."""
    half = types.UniTuple(members.dtype, len(members) // 2)

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        items = _members(builder, args[0])
        pair = items[: len(half)], items[len(half) :]
        return cgutils.pack_array(builder, [cgutils.pack_array(builder, some) for some in pair])

    return types.UniTuple(half, 2)(members), generate


@intrinsic
def prefetch(_: Any, X: Any, rows: Any, column: Any) -> Any:
    """Start fetching what `take` would. Any address is harmless, as is None for X."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        for row in _members(builder, args[1]) if isinstance(X, types.Array) else ():
            pointer = _address(context, builder, X, args[0], [row, args[2]])
            for_reading, keep_close, is_data = _INT32(0), _INT32(3), _INT32(1)
            pointer = builder.bitcast(pointer, cgutils.voidptr_t)
            hints = for_reading, keep_close, is_data
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, *hints)

    return types.none(X, types.UniTuple(types.int64, len(rows)), types.int64), generate


@intrinsic
def zeros_like(_: Any, members: Any) -> Any:
    """Return a zero vector for each member of a tuple, or one for a number."""
    kind = _tile(len(members)) if isinstance(members, types.BaseTuple) else _vector
    return kind(members), lambda context, *_: context.get_constant_null(kind)


@intrinsic
def keep_first(_: Any, count: Any, vector: Any) -> Any:
    """Zero all but the first `count` lanes."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.select(_first(builder, args[0]), args[1], _VECTOR(None))

    return _vector(types.int64, _vector), generate


@intrinsic
def clamp(_: Any, vector: Any, limits: Any) -> Any:
    """Return the vector, with each lane kept between -limit and limit."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        value, high = args
        low = builder.fsub(_VECTOR(None), high)
        value = builder.select(builder.fcmp_ordered("<", value, high), value, high)
        return builder.select(builder.fcmp_ordered(">", value, low), value, low)

    return _vector(_vector, _vector), generate


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c, in the shape of c."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        if c == _vector:
            return _fma(builder, *args)
        columns = [
            _members(builder, arg) if isinstance(arg.type, ir.ArrayType) else [arg] * len(c)
            for arg in args
        ]
        vectors = [_fma(builder, *row) for row in zip(*columns, strict=True)]
        return cgutils.pack_array(builder, vectors)

    return c(a, b, c), generate


@intrinsic
def add_weighted(_: Any, vector: Any, weights: Any, tile: Any) -> Any:
    """Return vector + sum(weights[k] * tile[k]), by the shortest chain of waits.

    Weights in a vector or a tuple of numbers are ready together, so their terms form a
    tree. Those in a tile are ready one after another, so they are added in turn.
    """

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        rows = _members(builder, args[2])
        if weights == _vector:
            factors = [builder.extract_element(args[1], _INT32(k)) for k in range(len(rows))]
        else:
            factors = _members(builder, args[1])
        if weights == tile:
            result = args[0]
            for factor, row in zip(factors, rows, strict=True):
                result = _fma(builder, factor, row, result)
            return result
        terms = []
        for k in range(0, len(rows), 2):
            product = builder.fmul(_splat(builder, factors[k]), rows[k])
            terms.append(_fma(builder, factors[k + 1], rows[k + 1], product))
        while len(terms) > 1:
            terms = list(map(builder.fadd, terms[::2], terms[1::2]))
        return builder.fadd(args[0], terms[0])

    return _vector(_vector, weights, tile), generate


def _square_addresses(context: Any, builder: Any, kind: Any, array: Any, start: Any) -> list[Any]:
    starts = (builder.add(start, _INT64(k * LANES)) for k in range(LANES))
    return [_vector_address(context, builder, kind, array, [at], _WHOLE) for at in starts]


@intrinsic
def load_square(_: Any, array: Any, start: Any) -> Any:
    """Return LANES consecutive vectors of a contiguous 1-D array, as a tile."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        pointers = _square_addresses(context, builder, array, *args)
        return cgutils.pack_array(builder, [builder.load(at, align=8) for at in pointers])

    return _tile(LANES)(array, types.int64), generate


@intrinsic
def add_square(_: Any, array: Any, start: Any, tile: Any) -> Any:
    """Add a tile to the vectors that `load_square` would return."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        pointers = _square_addresses(context, builder, array, *args[:2])
        for at, vector in zip(pointers, _members(builder, args[2]), strict=True):
            builder.store(builder.fadd(builder.load(at, align=8), vector), at, align=8)

    return types.none(array, types.int64, _tile(LANES)), generate


@intrinsic
def scalars(_: Any, array: Any, start: Any) -> Any:
    """Return array[start : start + LANES] as a tuple, for `fma` to broadcast from memory."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        pointer = _address(context, builder, array, args[0], [args[1]], _WHOLE)
        numbers = [builder.load(builder.gep(pointer, [_INT64(k)])) for k in range(LANES)]
        return cgutils.pack_array(builder, numbers)

    return types.UniTuple(types.float64, LANES)(array, types.int64), generate


def _totals(builder: Any, vectors: list[Any]) -> Any:
    """Add the halves of each vector until one lane is left, two vectors to an addition."""
    count, span = len(vectors), LANES
    while span > 1:
        span //= 2
        low = [lane for lane in range(2 * LANES) if not lane & span]
        high = [lane + span for lane in low]
        pairs = zip(vectors[::2], [*vectors[1::2], _VECTOR(None)], strict=False)
        vectors = [
            builder.fadd(_shuffle(builder, *pair, low), _shuffle(builder, *pair, high))
            for pair in pairs
        ]
    assert len(vectors) == 1, f"{count} totals do not fit in a vector"
    return vectors[0]


@intrinsic
def totals(_: Any, tile: Any) -> Any:
    """Return the vector whose lane k is the sum of tile[k]; spare lanes are zero."""
    return _vector(tile), lambda _, builder, __, args: _totals(builder, _members(builder, args[0]))


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """Return the sum of a vector's lanes."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.extract_element(_totals(builder, [args[0]]), _INT32(0))

    return types.float64(_vector), generate


def _define_operator(function: Any, instruction: str) -> None:
    @type_callable(function)
    def result_type(_: Any) -> Any:
        return lambda a, b: _vector if a == _vector and b in (_vector, types.float64) else None

    @lower_builtin(function, _Vector, _Vector)
    @lower_builtin(function, _Vector, types.float64)
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return getattr(builder, instruction)(args[0], _splat(builder, args[1]))


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")


@intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    """Return one lane of a vector."""
    return types.float64(
        _vector, types.int64
    ), lambda _, builder, __, args: builder.extract_element(*args)


@intrinsic
def spread(_: Any, vector: Any, index: Any) -> Any:
    """Return a vector with one of this one's lanes in all of its own."""
    return _vector(_vector, types.int64), lambda _, builder, __, args: _splat(
        builder, builder.extract_element(*args)
    )
