"""Moving vectors between arrays and registers. Stored float32 is widened as it is loaded."""

from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

from .simd import (
    DOUBLE,
    INT32,
    INT64,
    LANES,
    VECTOR,
    emit_call,
    emit_mask,
    emit_shuffle,
    emit_splat,
    tile_type,
    unpack,
    vector_type,
)

NARROW = 4  # the most columns that `load_columns` takes
_WHOLE = INT64(LANES - 1)


def _member(context: Any, builder: Any, kind: Any, array: Any, name: str) -> Any:
    """Return an array's data, shape or strides, in far less code than `make_array` emits."""
    return context.data_model_manager[kind].get(builder, array, name)


def _address(
    context: Any, builder: Any, kind: Any, array: Any, index: list[Any], last: Any = None
) -> Any:
    """Point at array[index]. Bounds checking, when on, looks `last` items further too."""
    if config.BOUNDSCHECK and last is not None:
        for end in (index[-1], builder.add(index[-1], last)):
            _item(context, builder, kind, array, [*index[:-1], end])
    pointer = _member(context, builder, kind, array, "data")
    if len(index) == 2:
        stride = builder.extract_value(_member(context, builder, kind, array, "strides"), 0)
        start = builder.bitcast(pointer, cgutils.voidptr_t)
        pointer = builder.bitcast(builder.gep(start, [builder.mul(index[0], stride)]), pointer.type)
    # Callers guarantee that the last axis is contiguous, whatever the array's type says.
    return builder.gep(pointer, [index[-1]])


def _vector_address(context: Any, builder: Any, kind: Any, *where: Any) -> Any:
    stored = ir.VectorType(context.get_data_type(kind.dtype), LANES)
    return builder.bitcast(_address(context, builder, kind, *where), stored.as_pointer())


def _widen(builder: Any, vector: Any) -> Any:
    return vector if vector.type == VECTOR else builder.fpext(vector, VECTOR)


def _narrow(builder: Any, vector: Any, kind: Any) -> Any:
    is_double = kind.dtype == types.float64
    return vector if is_double else builder.fptrunc(vector, ir.VectorType(ir.FloatType(), LANES))


def _count_up(builder: Any, size: int, first: Any, step: Any, count: Any) -> list[Any]:
    last = builder.sub(count, INT64(1))
    places = (
        builder.select(builder.icmp_signed("<", k, last), k, last) for k in map(INT64, range(size))
    )
    return [builder.add(first, builder.mul(place, step)) for place in places]


@intrinsic
def floats_at(_: Any, address: Any, shape: Any) -> Any:
    """Return a C-ordered array in memory that the caller keeps alive."""
    kind = types.Array(types.float64, len(shape), "C")

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        array, sizes = context.make_array(kind)(context, builder), unpack(builder, args[1])
        strides = [*(builder.mul(size, INT64(8)) for size in sizes[1:]), INT64(8)]
        data = builder.inttoptr(args[0], DOUBLE.as_pointer())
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

    return vector_type(array, types.int64), generate


@intrinsic
def store(_: Any, array: Any, start: Any, vector: Any) -> Any:
    """Set array[start : start + LANES] of a contiguous 1-D array."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        pointer = _vector_address(context, builder, array, args[0], [args[1]], _WHOLE)
        builder.store(emit_splat(builder, args[2]), pointer, align=8)

    return types.none(array, types.int64, types.unliteral(vector)), generate


@intrinsic
def load_rows(_: Any, X: Any, rows: Any, start: Any) -> Any:
    """Return the tile X[rows, start : start + LANES]."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        vectors = []
        for row in unpack(builder, args[1]):
            pointer = _vector_address(context, builder, X, args[0], [row, args[2]], _WHOLE)
            vectors.append(_widen(builder, builder.load(pointer, align=1)))
        return cgutils.pack_array(builder, vectors)

    return tile_type(len(rows))(X, types.UniTuple(types.int64, len(rows)), types.int64), generate


@intrinsic
def load_tails(_: Any, X: Any, rows: Any, start: Any, end: Any, ones: Any) -> Any:
    """Return X[rows, start:end], shorter than a vector, followed by `ones` and then zeros.

    The 1 that can follow each row is how an intercept costs no copy.
    """

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        array, rows, start, end, ones = args
        lanes = ir.VectorType(INT32, LANES)(list(range(LANES)))
        length = emit_splat(builder, builder.trunc(builder.sub(end, start), INT32))
        inside = builder.icmp_signed("<", lanes, length)
        one = emit_splat(builder, builder.sitofp(ones, context.get_data_type(X.dtype)))
        rest = builder.select(builder.icmp_signed("==", lanes, length), one, one.type(None))
        name = f"llvm.masked.load.v{LANES}f{X.dtype.bitwidth}.p0"
        vectors = []
        for row in unpack(builder, rows):
            if config.BOUNDSCHECK:
                _item(context, builder, X, array, [row, builder.sub(end, INT64(1))])
            pointer = _vector_address(context, builder, X, array, [row, start])
            vector = emit_call(builder, name, one.type, pointer, INT32(1), inside, rest)
            vectors.append(_widen(builder, vector))
        return cgutils.pack_array(builder, vectors)

    integer = types.int64
    return tile_type(len(rows))(X, types.UniTuple(integer, len(rows)), *[integer] * 3), generate


def _item(context: Any, builder: Any, kind: Any, array: Any, index: list[Any]) -> Any:
    """Point at array[index], with any strides."""
    data, shape, strides = (
        _member(context, builder, kind, array, name) for name in ("data", "shape", "strides")
    )
    layout = unpack(builder, shape), unpack(builder, strides), kind.layout
    return cgutils.get_item_pointer2(
        context, builder, data, *layout, index[: kind.ndim], boundscheck=config.BOUNDSCHECK
    )


def _collect(builder: Any, kind: Any, pointers: list[Any]) -> Any:
    vector = kind(None)
    for k, pointer in enumerate(pointers):
        vector = builder.insert_element(vector, builder.load(pointer, align=1), INT32(k))
    return vector


@intrinsic
def take(_: Any, X: Any, rows: Any, column: Any) -> Any:
    """Return X[rows, column] in a vector's first lanes.

    A 1-D X has only column 0, and a number is the same in every row.
    """

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        if not isinstance(X, types.Array):
            return emit_splat(builder, args[0])
        items = [
            _item(context, builder, X, args[0], [row, args[2]]) for row in unpack(builder, args[1])
        ]
        return _widen(
            builder, _collect(builder, ir.VectorType(context.get_data_type(X.dtype), LANES), items)
        )

    return vector_type(X, types.UniTuple(types.int64, len(rows)), types.int64), generate


@intrinsic
def take_run(_: Any, values: Any, first: Any, step: Any, count: Any) -> Any:
    """Return `take` of LANES `indices`, in one load if the values lie together."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        array, first, step, count = args
        if not isinstance(values, types.Array):
            return emit_splat(builder, array)
        start = _item(context, builder, values, array, [first])
        if config.BOUNDSCHECK:  # else LLVM would work out the rare path's places for every call
            _item(context, builder, values, array, _count_up(builder, LANES, *args[1:])[-1:])
        strides = _member(context, builder, values, array, "strides")
        gap = builder.mul(step, builder.extract_value(strides, 0))
        stored = ir.VectorType(context.get_data_type(values.dtype), LANES)
        result = cgutils.alloca_once(builder, stored)
        is_whole = builder.icmp_signed(">=", count, INT64(LANES))
        is_dense = builder.icmp_signed("==", gap, INT64(values.dtype.bitwidth // 8))
        with builder.if_else(builder.and_(is_whole, is_dense), likely=True) as (together, apart):
            with together:
                builder.store(builder.load(builder.bitcast(start, result.type), align=1), result)
            with apart:
                # Hidden from LLVM, which would update every lane's address in each turn of a loop.
                base = builder.bitcast(start, cgutils.voidptr_t)
                base = emit_call(builder, "llvm.launder.invariant.group.p0", base.type, base)
                places = (
                    builder.gep(base, [at])
                    for at in _count_up(builder, LANES, INT64(0), gap, count)
                )
                builder.store(
                    _collect(builder, stored, [builder.bitcast(at, start.type) for at in places]),
                    result,
                )
        return _widen(builder, builder.load(result))

    return vector_type(values, *[types.int64] * 3), generate


@intrinsic
def load_columns(_: Any, X: Any, row: Any) -> Any:
    """Return the columns of LANES rows that touch each other, filled up to NARROW with zeros."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        array, row = args
        shape = _member(context, builder, X, array, "shape")
        _item(context, builder, X, array, [builder.add(row, _WHOLE), INT64(0)])
        start = _address(context, builder, X, array, [row, INT64(0)])
        result = cgutils.alloca_once(builder, ir.ArrayType(VECTOR, NARROW))
        end = builder.append_basic_block()
        choice = builder.switch(builder.extract_value(shape, 1), end)
        for d in range(1, NARROW + 1):
            choice.add_case(d, case := builder.append_basic_block())
            builder.position_at_end(case)
            stored = ir.VectorType(context.get_data_type(X.dtype), d * LANES)
            flat = builder.load(builder.bitcast(start, stored.as_pointer()), align=1)
            own = [
                emit_shuffle(builder, flat, flat, list(range(j, d * LANES, d))) for j in range(d)
            ]
            tile = [_widen(builder, column) for column in own] + [VECTOR(None)] * (NARROW - d)
            builder.store(cgutils.pack_array(builder, tile), result)
            builder.branch(end)
        builder.position_at_end(end)
        return builder.load(result)

    return tile_type(NARROW)(X, types.int64), generate


@intrinsic
def put(_: Any, X: Any, rows: Any, start: Any, count: Any, tile: Any) -> Any:
    """Set X[rows, start : start + count] to the first lanes of a tile's vectors.

    A row that repeats gets its first vector. A 1-D X has only row 0.
    """

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        array, rows, start, count, tile = args
        last, name = (
            builder.sub(count, INT64(1)),
            f"llvm.masked.store.v{LANES}f{X.dtype.bitwidth}.p0",
        )
        stores = [
            (
                _narrow(builder, vector, X),
                _vector_address(context, builder, X, array, [row, start][-X.ndim :], last),
            )
            for row, vector in zip(unpack(builder, rows), unpack(builder, tile), strict=True)
        ][::-1]
        with builder.if_else(builder.icmp_signed(">=", count, INT64(LANES))) as (whole, part):
            with whole:
                for pair in stores:
                    builder.store(*pair, align=1)
            with part:
                for pair in stores:
                    emit_call(
                        builder, name, ir.VoidType(), *pair, INT32(1), emit_mask(builder, count)
                    )

    integer = types.int64
    return types.none(X, types.UniTuple(integer, len(rows)), integer, integer, tile), generate


@intrinsic(prefer_literal=True)
def indices(_: Any, size: Any, first: Any, step: Any, count: Any) -> Any:
    """Return a constant number of indices, `step` apart. The last of `count` repeats."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return cgutils.pack_array(builder, _count_up(builder, size.literal_value, *args[1:]))

    return types.UniTuple(types.int64, size.literal_value)(size, *[types.int64] * 3), generate


@intrinsic
def shifted(_: Any, places: Any, offset: Any) -> Any:
    """Return a tuple of indices, each plus the offset."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return cgutils.pack_array(
            builder, [builder.add(at, args[1]) for at in unpack(builder, args[0])]
        )

    return places(places, types.int64), generate


@intrinsic
def look_up(_: Any, array: Any, places: Any) -> Any:
    """Return a 1-D array's items at some places, as a tuple."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        items = (_item(context, builder, array, args[0], [at]) for at in unpack(builder, args[1]))
        return cgutils.pack_array(builder, [builder.load(item) for item in items])

    return types.UniTuple(array.dtype, len(places))(array, places), generate


@intrinsic
def halves(_: Any, members: Any) -> Any:
    """Return a tuple's first half and its second."""
    half = types.UniTuple(members.dtype, len(members) // 2)

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        items = unpack(builder, args[0])
        pair = items[: len(half)], items[len(half) :]
        return cgutils.pack_array(builder, [cgutils.pack_array(builder, some) for some in pair])

    return types.UniTuple(half, 2)(members), generate


@intrinsic
def prefetch(_: Any, X: Any, rows: Any, column: Any) -> Any:
    """Start fetching what `take` would. Any address is harmless, as is None for X."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        for row in unpack(builder, args[1]) if isinstance(X, types.Array) else ():
            pointer = _address(context, builder, X, args[0], [row, args[2]])
            for_reading, keep_close, is_data = INT32(0), INT32(3), INT32(1)
            pointer = builder.bitcast(pointer, cgutils.voidptr_t)
            hints = for_reading, keep_close, is_data
            emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, *hints)

    return types.none(X, types.UniTuple(types.int64, len(rows)), types.int64), generate


def _square_addresses(context: Any, builder: Any, kind: Any, array: Any, start: Any) -> list[Any]:
    starts = (builder.add(start, INT64(k * LANES)) for k in range(LANES))
    return [_vector_address(context, builder, kind, array, [at], _WHOLE) for at in starts]


@intrinsic
def load_square(_: Any, array: Any, start: Any) -> Any:
    """Return LANES consecutive vectors of a contiguous 1-D array, as a tile."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        pointers = _square_addresses(context, builder, array, *args)
        return cgutils.pack_array(builder, [builder.load(at, align=8) for at in pointers])

    return tile_type(LANES)(array, types.int64), generate


@intrinsic
def store_square(_: Any, array: Any, start: Any, tile: Any) -> Any:
    """Set the vectors that `load_square` would return."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        pointers = _square_addresses(context, builder, array, *args[:2])
        for at, vector in zip(pointers, unpack(builder, args[2]), strict=True):
            builder.store(vector, at, align=8)

    return types.none(array, types.int64, tile_type(LANES)), generate


@intrinsic
def scalars(_: Any, array: Any, start: Any) -> Any:
    """Return array[start : start + LANES] as a tuple, for `fma` to broadcast from memory."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        pointer = _address(context, builder, array, args[0], [args[1]], _WHOLE)
        numbers = [builder.load(builder.gep(pointer, [INT64(k)])) for k in range(LANES)]
        return cgutils.pack_array(builder, numbers)

    return types.UniTuple(types.float64, LANES)(array, types.int64), generate
