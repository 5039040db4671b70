"""The squared loss's cost and gradient on one thread, for arrays of any real dtype and strides.

X is (m, d), theta (d, k) and y (m, k). Each function returns the cost, and sets the C-ordered
`out` to the gradient unless it is None.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from ..runtime.access import floats_at
from ..runtime.fork_join import SERIAL
from ..runtime.jit import array_kernel, inline
from ..runtime.simd import CACHE_LINE, LANES, padded
from ..runtime.views import as_columns, as_writable_columns, keep_alive
from .dense import MAX_COLUMN_BLOCK
from .fast_path import Array, by_columns, by_rows, of_one_row

# Below these sizes, setting up the SIMD code takes longer than it saves.
_SIMD_ROWS, _SIMD_COLUMNS = 4, 16
_GRADIENT_WORK, _COST_WORK = 160, 400

_by_rows, _by_columns = by_rows.dispatcher, by_columns.dispatcher
_of_one_row = inline(of_one_row.dispatcher.py_func)


@inline
def is_small(X: Array, has_gradient: bool) -> bool:
    m, d = X.shape
    return m < _SIMD_ROWS or m * (d + 2) < (_GRADIENT_WORK if has_gradient else _COST_WORK)


@inline
def scalar_pass(X: Array, theta: Array, y: Array, out: Array | None) -> float:
    (m, d), squares = X.shape, 0.0
    share = 1 / m
    for target in range(y.shape[1]):
        for i in range(m):
            residual = -np.float64(y[i, target])
            for j in range(d):
                residual += np.float64(X[i, j]) * theta[j, target]
            squares += residual * residual
            if out is not None:
                for j in range(d):
                    out[j, target] = (out[j, target] if i else 0.0) + residual * share * X[i, j]
    return squares * share / 2


@inline
def row_pass(x: Array, theta: Array, y: Array, out: Array, are_floats: bool | None) -> float:
    """For m = 1. `are_floats` is None if x or theta is not, which leaves out the SIMD code."""
    if are_floats is not None and len(theta) >= _SIMD_COLUMNS and y.size == 1:
        return _of_one_row(x[0], theta[:, 0], y[0, 0], None, out[:, 0])
    return scalar_pass(x, theta, y, out)


def _as_floats(values: Array) -> Array:
    raise NotImplementedError


@overload(_as_floats, strict=False)
def _convert_unless_floats(values: Any) -> Any:
    if isinstance(values.dtype, types.Float):
        return lambda values: values
    return lambda values: values.astype(np.float64)


@array_kernel
def large_pass(
    X: Array, theta: Array, y: Array, out: Array | None, rows: bool | None, columns: bool | None
) -> float:
    """`rows` or `columns` is None to leave out the SIMD code for X with those contiguous."""
    (m, d), theta, y, cost = X.shape, _as_floats(theta), _as_floats(y), 0.0
    width = padded(d)
    n_scratch = max(width + LANES, 0 if columns is None else min(padded(m), MAX_COLUMN_BLOCK))
    memory = np.empty(3 * width + LANES + n_scratch + CACHE_LINE // 8)
    sums = floats_at(memory, (0 if out is None else d,))  # float64, whatever `out` is
    address = (np.int64(sums.ctypes.data) + 8 * width + CACHE_LINE - 1) & -CACHE_LINE
    for target in range(y.shape[1]):
        point, targets = theta[:, target], y[:, target]
        if rows is not None and (X.strides[1] == X.itemsize or d == 1):
            cost += _by_rows(X, point, targets, None, sums, 1, n_scratch, address, SERIAL)
        elif columns is not None and X.strides[0] == X.itemsize:
            cost += _by_columns(X, point, targets, None, sums, 1, n_scratch, address, SERIAL)
        elif out is None:
            cost += scalar_pass(X, as_columns(point), as_columns(targets), None)
        else:
            cost += scalar_pass(X, as_columns(point), as_columns(targets), as_writable_columns(sums))
        if out is not None:
            for j in range(d):
                out[j, target] = sums[j]
    keep_alive((memory, theta, y))
    return cost
