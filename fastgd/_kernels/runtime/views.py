"""Any array or number as a matrix, so that one piece of code serves them all.

A view owns no memory, so passing it on counts no references. Its source must outlive it.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .simd import INT64, unpack


def _viewer(readonly: bool, as_row: bool) -> Any:
    @intrinsic
    def view(_: Any, source: Any) -> Any:
        is_array, source = isinstance(source, types.Array), types.unliteral(source)
        dtype = source.dtype if is_array else types.float64
        # Kernels take floats in any layout. Integers keep theirs, so that LLVM can vectorise.
        layout = "A" if isinstance(dtype, types.Float) or source.ndim < 2 else source.layout
        kind = types.Array(dtype, 2, layout, readonly=readonly)

        def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
            itemsize = INT64(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
            if is_array:
                array = context.make_array(source)(context, builder, args[0])
                data = array.data
                shape, strides = unpack(builder, array.shape), unpack(builder, array.strides)
                if strides and source.layout != "A":  # a constant lets LLVM simplify the indexing
                    strides[-1 if source.layout == "C" else 0] = itemsize
            else:  # it goes on the calling function's stack
                number = context.cast(builder, args[0], source, types.float64)
                data, shape, strides = cgutils.alloca_once_value(builder, number), [], []
            while len(shape) < 2:
                shape.insert(0 if as_row else 1, INT64(1))
                strides.insert(0 if as_row else 1, itemsize)
            matrix = context.make_array(kind)(context, builder)
            fields = {"shape": shape, "strides": strides, "itemsize": itemsize}
            context.populate_array(matrix, data=data, meminfo=None, **fields)
            return matrix._getvalue()

        return kind(source), generate

    return view


# Each leaves a matrix in its shape, and makes a vector one column or one row.
as_columns = _viewer(readonly=True, as_row=False)
as_rows = _viewer(readonly=True, as_row=True)
as_writable_columns = _viewer(readonly=False, as_row=False)


@intrinsic
def keep_alive(_: Any, source: Any) -> Any:
    """Keep an array until here. Numba frees one after its last use, and cannot see a view's."""
    return types.none(source), lambda context, *_: context.get_dummy_value()
