"""Data as kernels see it."""

from typing import Any, NamedTuple

from numba import typeof, types
from numba.extending import typeof_impl
from numpy.typing import NDArray

from ..runtime.simd import Floats


class RowMajor(NamedTuple):
    """X (m, d) with contiguous rows, y (m,), and 1 if a column of ones follows X.

    Weights have a mean of 1. A pass writes each row's residual to `residuals`. Code for a member
    that is None is not compiled. In a pass, y may be one number for every row.
    """

    X: NDArray[Any]
    y: Any
    ones: int
    weights: Floats | None = None
    residuals: NDArray[Any] | None = None


class ColumnMajor(NamedTuple):
    """Like `RowMajor`, for contiguous columns: `columns` is X transposed."""

    columns: NDArray[Any]
    y: Any
    ones: int
    weights: Floats | None = None
    residuals: NDArray[Any] | None = None


class Strided(NamedTuple):
    """Like `RowMajor`, for contiguous rows or columns. y may be empty.

    An `origin`, padded, is subtracted from each row of [X, ones, y].
    """

    X: NDArray[Any]
    y: NDArray[Any]
    ones: int
    weights: Floats | None = None
    origin: Floats | None = None


class SparseRows(NamedTuple):
    """Like `RowMajor`, for a CSR matrix of d columns, whose own arrays are contiguous."""

    values: NDArray[Any]
    columns: NDArray[Any]
    starts: NDArray[Any]
    d: int
    y: Any
    ones: int
    weights: Floats | None = None
    residuals: NDArray[Any] | None = None


@typeof_impl.register(RowMajor)
@typeof_impl.register(ColumnMajor)
@typeof_impl.register(Strided)
def _type_by_dtype(record: Any, _: Any) -> Any:
    """Give users' arrays one type a dtype, or each stride and flag would compile anew."""
    members = [
        kind.copy(layout="A", readonly=True) if isinstance(kind, types.Array) else kind
        for kind in map(typeof, record)
    ]
    return types.NamedTuple(members, type(record))


@typeof_impl.register(SparseRows)
def _type_sparse_by_dtype(record: SparseRows, context: Any) -> Any:
    members = list(_type_by_dtype(record, context))
    return types.NamedTuple(
        [kind.copy(layout="C") for kind in members[:3]] + members[3:], SparseRows
    )
