"""The rows, in the records that kernels take."""

from typing import Any, NamedTuple

from numba import typeof, types
from numba.extending import typeof_impl
from numpy.typing import NDArray

from ..model.loss import LossCode
from ..runtime.simd import Floats


class RowMajor(NamedTuple):
    """X (m, d) with contiguous rows, y (m,), and 1 if a column of ones follows X.

    Weights have a mean of 1.
    """

    X: NDArray[Any]
    y: Any
    ones: int
    weights: Floats | None = None
    loss: LossCode = None


class ColumnMajor(NamedTuple):
    """Like `RowMajor`, for contiguous columns: `columns` is X transposed."""

    columns: NDArray[Any]
    y: Any
    ones: int
    weights: Floats | None = None
    loss: LossCode = None


class Strided(NamedTuple):
    """The input of a Gram matrix: X with contiguous rows or columns, and a y that may be empty.

    The padded `origin` is subtracted from each row of [X, ones, y].
    """

    X: NDArray[Any]
    y: NDArray[Any]
    ones: int
    origin: Floats
    weights: Floats | None = None


class SparseRows(NamedTuple):
    """Like `RowMajor`, for a CSR matrix of d columns, whose own arrays are contiguous."""

    values: NDArray[Any]
    columns: NDArray[Any]
    starts: NDArray[Any]
    d: int
    y: Any
    ones: int
    weights: Floats | None = None
    loss: LossCode = None


class DenseOutputs(NamedTuple):
    """X with contiguous rows or columns, for k outputs. y is (m, k), or (m, 1) for labels.

    `parameters` replaces the loss's first parameter, with one for each output.
    """

    X: NDArray[Any]
    ones: int
    y: NDArray[Any]
    weights: Floats
    k: int
    loss: LossCode
    parameters: Floats
    is_constant: bool = False  # whether theta has only intercepts, which saves a product


class SparseOutputs(NamedTuple):
    """Like `DenseOutputs`, for the matrix of `SparseRows`."""

    values: NDArray[Any]
    columns: NDArray[Any]
    starts: NDArray[Any]
    d: int
    ones: int
    y: NDArray[Any]
    weights: Floats
    k: int
    loss: LossCode
    parameters: Floats


@typeof_impl.register(DenseOutputs)
@typeof_impl.register(RowMajor)
@typeof_impl.register(ColumnMajor)
@typeof_impl.register(Strided)
def _type_by_dtype(record: Any, _: Any) -> Any:
    """Give users' arrays one type for each dtype, whether or not there are weights.

    Numba would compile separately for read-only, writable and strided arrays.
    """
    members = [
        kind.copy(layout="A", readonly=True) if isinstance(kind, types.Array) else kind
        for kind in map(typeof, record)
    ]
    if "weights" in record._field_defaults:
        vector = types.Array(types.float64, 1, "A", readonly=True)
        members[record._fields.index("weights")] = types.Optional(vector)
    return types.NamedTuple(members, type(record))


@typeof_impl.register(SparseRows)
@typeof_impl.register(SparseOutputs)
def _type_sparse_by_dtype(record: Any, context: Any) -> Any:
    members = list(_type_by_dtype(record, context))
    return types.NamedTuple(
        [kind.copy(layout="C") for kind in members[:3]] + members[3:], type(record)
    )
