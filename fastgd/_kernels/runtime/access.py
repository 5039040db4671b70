"""SIMD loads and stores, and the tuples of indices that say where.

The last axis must be contiguous, except in `take`, `take_strided` and `look_up`. `load`, `store`,
`scalars` and the squares need float64. The others convert float32 as they load or store it.
"""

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
_LAST_LANE = INT64(LANES - 1)


def _member(context: Any, builder: Any, kind: Any, array: Any, name: str) -> Any:
    """Return an array's data, shape or strides, in far less code than `make_array` emits."""
    return context.data_model_manager[kind].get(builder, array, name)


def _address(
    context: Any, builder: Any, kind: Any, array: Any, index: list[Any], last: Any = None
) -> Any:
    """Point at array[index]. NUMBA_BOUNDSCHECK checks it and the item `last` further on."""
    if config.BOUNDSCHECK and last is not None:
        for end in (index[-1], builder.add(index[-1], last)):
            _item(context, builder, kind, array, [*index[:-1], end])
    pointer = _member(context, builder, kind, array, "data")
    if len(index) == 2:
        stride = builder.extract_value(_member(context, builder, kind, array, "strides"), 0)
        start = builder.bitcast(pointer, cgutils.voidptr_t)
        pointer = builder.bitcast(builder.gep(start, [builder.mul(index[0], stride)]), pointer.type)
    return builder.gep(pointer, [index[-1]])


def _stored_type(context: Any, kind: Any, size: int = LANES) -> Any:
    return ir.VectorType(context.get_data_type(kind.dtype), size)


def _vector_address(context: Any, builder: Any, kind: Any, *where: Any) -> Any:
    pointer = _address(context, builder, kind, *where)
    return builder.bitcast(pointer, _stored_type(context, kind).as_pointer())


def _widen(builder: Any, vector: Any) -> Any:
    return vector if vector.type == VECTOR else builder.fpext(vector, VECTOR)


def _emit_indices(builder: Any, size: int, first: Any, step: Any, count: Any) -> list[Any]:
    last, numbers = builder.sub(count, INT64(1)), map(INT64, range(size))
    capped = (builder.select(builder.icmp_signed("<", k, last), k, last) for k in numbers)
    return [builder.add(first, builder.mul(k, step)) for k in capped]


@intrinsic
def floats_at(_: Any, address: Any, shape: Any) -> Any:
    """View memory as a C-ordered float64 array of one or two axes. The caller keeps it alive.

    The address may be given as an array that starts there.
    """
    source = address if isinstance(address, types.Array) else types.int64
    kind = types.Array(types.float64, len(shape), "C")

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        array, sizes = context.make_array(kind)(context, builder), unpack(builder, args[1])
        strides = [*(builder.mul(size, INT64(8)) for size in sizes[1:]), INT64(8)]
        if source == types.int64:
            data = builder.inttoptr(args[0], DOUBLE.as_pointer())
        else:
            data = _member(context, builder, source, args[0], "data")
        layout = {"shape": sizes, "strides": strides, "itemsize": 8}
        context.populate_array(array, data=data, meminfo=None, **layout)
        return array._getvalue()

    return kind(source, types.UniTuple(types.int64, len(shape))), generate


@intrinsic
def present(_: Any, value: Any) -> Any:
    """Return an optional value without checking that it is not None."""
    if not isinstance(value, types.Optional):
        return value(value), lambda _, __, ___, args: args[0]
    return value.type(value), lambda context, builder, _, args: _member(
        context, builder, value, args[0], "data"
    )


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """Return array[start : start + LANES] of a contiguous 1-D array."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        pointer = _vector_address(context, builder, array, args[0], [args[1]], _LAST_LANE)
        return builder.load(pointer, align=8)

    return vector_type(array, types.int64), generate


@intrinsic
def store(_: Any, array: Any, start: Any, vector: Any) -> Any:
    """Set array[start : start + LANES] of a contiguous 1-D array to a vector or a number."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        pointer = _vector_address(context, builder, array, args[0], [args[1]], _LAST_LANE)
        builder.store(emit_splat(builder, args[2]), pointer, align=8)

    return types.none(array, types.int64, types.unliteral(vector)), generate


@intrinsic
def load_rows(_: Any, X: Any, rows: Any, start: Any) -> Any:
    """Return the tile X[rows, start : start + LANES]."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        vectors = []
        for row in unpack(builder, args[1]):
            pointer = _vector_address(context, builder, X, args[0], [row, args[2]], _LAST_LANE)
            vectors.append(_widen(builder, builder.load(pointer, align=1)))
        return cgutils.pack_array(builder, vectors)

    return tile_type(len(rows))(X, types.UniTuple(types.int64, len(rows)), types.int64), generate


@intrinsic
def load_tails(_: Any, X: Any, rows: Any, start: Any, end: Any, ones: Any) -> Any:
    """Return the tile X[rows, start:end], where end - start < LANES, reading nothing past `end`.

    The next lane is `ones` (0 or 1) and the rest are 0, so an intercept needs no copy of X.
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


def _gather(builder: Any, kind: Any, pointers: list[Any]) -> Any:
    vector = kind(None)
    for k, pointer in enumerate(pointers):
        vector = builder.insert_element(vector, builder.load(pointer, align=1), INT32(k))
    return vector


@intrinsic
def take(_: Any, X: Any, rows: Any, column: Any) -> Any:
    """Return X[rows, column] in a vector's first lanes, and 0 in the rest.

    A 1-D X ignores `column`. A number in place of X fills every lane.
    """

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        if not isinstance(X, types.Array):
            return emit_splat(builder, args[0])
        array, rows, column = args
        items = [_item(context, builder, X, array, [row, column]) for row in unpack(builder, rows)]
        return _widen(builder, _gather(builder, _stored_type(context, X), items))

    return vector_type(X, types.UniTuple(types.int64, len(rows)), types.int64), generate


@intrinsic
def take_strided(_: Any, values: Any, first: Any, step: Any, count: Any) -> Any:
    """Return `take` at indices(LANES, first, step, count), in one load if they are adjacent."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        array, first, step, count = args
        start = _item(context, builder, values, array, [first])
        if config.BOUNDSCHECK:  # only then, or every call would compute the gather's addresses
            _item(context, builder, values, array, _emit_indices(builder, LANES, *args[1:])[-1:])
        strides = _member(context, builder, values, array, "strides")
        gap = builder.mul(step, builder.extract_value(strides, 0))
        stored = _stored_type(context, values)
        result = cgutils.alloca_once(builder, stored)
        is_whole = builder.icmp_signed(">=", count, INT64(LANES))
        is_dense = builder.icmp_signed("==", gap, INT64(values.dtype.bitwidth // 8))
        with builder.if_else(builder.and_(is_whole, is_dense), likely=True) as (together, apart):
            with together:
                builder.store(builder.load(builder.bitcast(start, result.type), align=1), result)
            with apart:
                # Hide the base from LLVM, or a calling loop would keep a pointer for every lane.
                base = builder.bitcast(start, cgutils.voidptr_t)
                base = emit_call(builder, "llvm.launder.invariant.group.p0", base.type, base)
                offsets = _emit_indices(builder, LANES, INT64(0), gap, count)
                items = [builder.bitcast(builder.gep(base, [at]), start.type) for at in offsets]
                builder.store(_gather(builder, stored, items), result)
        return _widen(builder, builder.load(result))

    return vector_type(values, *[types.int64] * 3), generate


@intrinsic
def load_columns(_: Any, X: Any, row: Any) -> Any:
    """Return the columns of X[row : row + LANES], then zeros. X is C-contiguous, d ≤ NARROW."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        array, row = args
        shape = _member(context, builder, X, array, "shape")
        _item(context, builder, X, array, [builder.add(row, _LAST_LANE), INT64(0)])  # checks bounds
        start = _address(context, builder, X, array, [row, INT64(0)])
        result = cgutils.alloca_once(builder, ir.ArrayType(VECTOR, NARROW))
        end = builder.append_basic_block()
        choice = builder.switch(builder.extract_value(shape, 1), end)
        for d in range(1, NARROW + 1):
            choice.add_case(d, case := builder.append_basic_block())
            builder.position_at_end(case)
            stored = _stored_type(context, X, d * LANES)
            flat = builder.load(builder.bitcast(start, stored.as_pointer()), align=1)
            picks = (list(range(j, d * LANES, d)) for j in range(d))
            columns = [emit_shuffle(builder, flat, flat, lanes) for lanes in picks]
            tile = [_widen(builder, column) for column in columns] + [VECTOR(None)] * (NARROW - d)
            builder.store(cgutils.pack_array(builder, tile), result)
            builder.branch(end)
        builder.position_at_end(end)
        return builder.load(result)

    return tile_type(NARROW)(X, types.int64), generate


@intrinsic
def put(_: Any, X: Any, rows: Any, start: Any, count: Any, tile: Any) -> Any:
    """Set X[rows, start : start + count] to the first lanes of a tile's vectors.

    Rows are written last to first, so a repeated row gets its first vector. A 1-D X is one row.
    """

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        array, rows, start, count, tile = args
        last = builder.sub(count, INT64(1))
        stores: list[Any] = []
        for row, vector in zip(unpack(builder, rows), unpack(builder, tile), strict=True):
            if X.dtype != types.float64:
                vector = builder.fptrunc(vector, _stored_type(context, X))
            pointer = _vector_address(context, builder, X, array, [row, start][-X.ndim :], last)
            stores.insert(0, (vector, pointer))
        name = f"llvm.masked.store.v{LANES}f{X.dtype.bitwidth}.p0"
        with builder.if_else(builder.icmp_signed(">=", count, INT64(LANES))) as (whole, part):
            with whole:
                for pair in stores:
                    builder.store(*pair, align=1)
            with part:
                mask = emit_mask(builder, count)
                for pair in stores:
                    emit_call(builder, name, ir.VoidType(), *pair, INT32(1), mask)

    integer = types.int64
    return types.none(X, types.UniTuple(integer, len(rows)), integer, integer, tile), generate


@intrinsic(prefer_literal=True)
def indices(_: Any, size: Any, first: Any, step: Any, count: Any) -> Any:
    """Return first + step * min(k, count - 1) for k < size: the last index pads a short tile."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return cgutils.pack_array(builder, _emit_indices(builder, size.literal_value, *args[1:]))

    return types.UniTuple(types.int64, size.literal_value)(size, *[types.int64] * 3), generate


@intrinsic
def shifted(_: Any, places: Any, offset: Any) -> Any:
    """Return a tuple of indices, each plus the offset."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        moved = [builder.add(at, args[1]) for at in unpack(builder, args[0])]
        return cgutils.pack_array(builder, moved)

    return places(places, types.int64), generate


@intrinsic
def look_up(_: Any, array: Any, places: Any) -> Any:
    """Return a 1-D array's items at a tuple of indices, as a tuple."""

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
    """Start to fetch X[rows, column] into the cache. Any index is safe, and X may be None."""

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
    return [_vector_address(context, builder, kind, array, [at], _LAST_LANE) for at in starts]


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
        pointer = _address(context, builder, array, args[0], [args[1]], _LAST_LANE)
        numbers = [builder.load(builder.gep(pointer, [INT64(k)])) for k in range(LANES)]
        return cgutils.pack_array(builder, numbers)

    return types.UniTuple(types.float64, LANES)(array, types.int64), generate
