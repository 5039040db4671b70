"""The squared loss's cost and gradient on one thread, for arrays of any real dtype and strides.

In each public pass, X is (m, d), theta (d, k) and y (m, k). It returns the cost, and sets the
C-ordered `out` to the gradient unless that is None.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from ..runtime.access import floats_at
from ..runtime.fork_join import SERIAL
from ..runtime.jit import array_kernel, inline
from ..runtime.simd import CACHE_LINE, LANES, padded
from ..runtime.views import keep_alive
from .dense import MAX_COLUMN_BLOCK
from .fast_path import Array, by_columns, by_rows, of_one_row

# Below these sizes, setting up the SIMD code takes longer than it saves.
_SIMD_ROWS, _SIMD_COLUMNS = 4, 16
_GRADIENT_WORK, _COST_WORK = 650, 1000

_by_rows, _by_columns = by_rows.dispatcher, by_columns.dispatcher
_of_one_row = inline(of_one_row.dispatcher.py_func)


@inline
def is_small(X: Array, has_gradient: bool) -> bool:
    m, d = X.shape
    return m < _SIMD_ROWS or m * (d + 4) < (_GRADIENT_WORK if has_gradient else _COST_WORK)


@inline
def _add_one_row(X: Array, i: int, theta: Array, y: Array, out: Array | None) -> float:
    """Add a row's share of the gradient to `out`, or set it for row 0. Return the squared error."""
    (m, d), r = X.shape, -np.float64(y[i])
    for j in range(d):
        r += X[i, j] * np.float64(theta[j])
    if out is not None:
        for j in range(d):
            out[j] = (out[j] if i else 0.0) + r * (1 / m) * X[i, j]
    return r * r


@inline
def _add_four_rows(X: Array, rows: Any, theta: Array, y: Array, out: Array | None) -> float:
    """Like `_add_one_row`. The four sums run side by side, and share the loops' overhead."""
    (m, d), (i0, i1, i2, i3) = X.shape, rows
    x0, x1, x2, x3 = X[i0], X[i1], X[i2], X[i3]
    r0, r1, r2, r3 = -np.float64(y[i0]), -np.float64(y[i1]), -np.float64(y[i2]), -np.float64(y[i3])
    for j in range(d):
        t = np.float64(theta[j])
        r0, r1, r2, r3 = r0 + x0[j] * t, r1 + x1[j] * t, r2 + x2[j] * t, r3 + x3[j] * t
    if out is not None:
        for j in range(d):
            total = (r0 * x0[j] + r1 * x1[j]) + (r2 * x2[j] + r3 * x3[j])
            out[j] = (out[j] if i0 else 0.0) + total * (1 / m)
    return (r0 * r0 + r1 * r1) + (r2 * r2 + r3 * r3)


@inline
def _one_target(X: Array, theta: Array, y: Array, out: Array | None) -> float:
    m, squares = len(X), 0.0
    # Memory is fastest if each of the four rows goes on from the last, unless they share lines.
    advance, step = (1, m >> 2) if X.strides[0] >= CACHE_LINE else (4, 1)
    for tile in range(m >> 2):
        i, gap = np.uint64(tile * advance), np.uint64(step)  # unsigned, so Numba tests no sign
        rows = i, i + gap, i + gap + gap, i + gap + gap + gap
        squares += _add_four_rows(X, rows, theta, y, out)
    for row in range(m & -4, m):
        squares += _add_one_row(X, row, theta, y, out)
    return squares * (0.5 / m)


@inline
def scalar_pass(X: Array, theta: Array, y: Array, out: Array | None) -> float:
    cost = 0.0
    for target in range(y.shape[1]):
        if out is None:
            cost += _one_target(X, theta[:, target], y[:, target], None)
        else:
            cost += _one_target(X, theta[:, target], y[:, target], out[:, target])
    return cost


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
            cost += _one_target(X, point, targets, None)
        else:
            cost += _one_target(X, point, targets, sums)
        if out is not None:
            for j in range(d):
                out[j, target] = sums[j]
    keep_alive((memory, theta, y))
    return cost
