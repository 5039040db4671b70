"""Whole answers from one call, for data so small that a workspace would cost more than the sums.

Each kernel sets `out` to the mean gradient or, if that is empty, returns the cost. It checks
sizes and strides itself, and returns REFUSED for any that it cannot take.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .jit import inline, unchecked_kernel
from .passes import MAX_COLUMN_BLOCK, SQUARED_RESIDUALS, sum_part
from .rows import ColumnMajor, RowMajor
from .scattered import Selection
from .simd import LANES, stack_floats, store

Array = NDArray[Any]

REFUSED = -1.0
_MOST_COLUMNS = 4096
_ROOM = _MOST_COLUMNS + MAX_COLUMN_BLOCK


@inline
def _fits(X: Array, theta: Array, y: Array, axis: int) -> bool:
    m, d = X.shape
    is_contiguous = X.strides[axis] == X.itemsize or X.shape[axis] == 1
    return is_contiguous and 0 < m == y.size and 0 < d == theta.size and d <= _MOST_COLUMNS


@inline
def _answer(model: Any, n_rows: int, theta: Array, out: Array) -> float:
    point, sums, scratch = stack_floats(_ROOM), stack_floats(_ROOM), stack_floats(_ROOM)
    width, share = (theta.size + LANES - 1) & -LANES, 1 / n_rows
    store(point, width - LANES, 0.0)
    for j in range(np.uint64(theta.size)):
        point[j] = theta[j]
    sum_part(model, point[:width], 0, 1, sums[: (width if out.size else 0) + LANES], scratch)
    for j in range(np.uint64(out.size)):
        out[j] = sums[j] * share
    return 0.0 if out.size else sums[SQUARED_RESIDUALS] / (2 * n_rows)


@unchecked_kernel(2, 1, 1)
def by_rows(X: Array, theta: Array, y: Array, out: Array) -> float:
    return (
        _answer(RowMajor(X, y, 0, None), y.size, theta, out) if _fits(X, theta, y, 1) else REFUSED
    )


@unchecked_kernel(2, 1, 1)
def by_columns(X: Array, theta: Array, y: Array, out: Array) -> float:
    if not _fits(X, theta, y, 0):
        return REFUSED
    return _answer(ColumnMajor(X.T, y, 0, None), y.size, theta, out)


@unchecked_kernel(2, 1, 1, 1)
def of_some_rows(X: Array, theta: Array, y: Array, rows: Array, out: Array) -> float:
    is_inside: Any = rows.size > 0
    for row in rows:
        is_inside &= np.uint64(row) < np.uint64(y.size)
    if not (is_inside and _fits(X, theta, y, 1)):
        return REFUSED
    return _answer(Selection(RowMajor(X, y, 0, None), rows), rows.size, theta, out)


@unchecked_kernel(2, 1, 0)
def of_one_row(X: Array, theta: Array, target: float, out: Array) -> float:
    y = stack_floats(1)
    y[0] = target
    return _answer(RowMajor(X, y, 0, None), 1, theta, out) if _fits(X, theta, y, 1) else REFUSED
