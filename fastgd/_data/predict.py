"""X @ coef + intercept, computed wherever X is."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numba
import numpy as np

from .._input.array_api import computing_on, like
from .._input.checks import BLOCK_ITEMS, check_matrix, require_columns, require_finite, row_blocks
from .._input.convert import (
    FLOAT32,
    FLOAT64,
    Array,
    float_array,
    float_dtype,
    is_dask,
    real_array,
)
from .._input.frames import Names, column_names
from .._input.sparse import is_sparse
from .._kernels.runtime.cache import KernelCache
from .._kernels.runtime.simd import LANES
from .._model.loss import Loss
from .fast_path import LONGEST_PASS, PREDICTIONS, fast_pass
from .sources import find_source

_COMPILE_ENTRIES = 2e8  # that NumPy predicts in about the time that a kernel takes to compile
_entries_so_far = 0


def _uses_kernels(n_entries: int = 0) -> bool:
    """A process that only predicts starts in NumPy, and compiles once that has cost as much."""
    global _entries_so_far
    _entries_so_far += n_entries
    is_due = KernelCache.is_in_use or _entries_so_far > _COMPILE_ENTRIES
    return is_due and not numba.config.DISABLE_JIT


def predict_linear(X: Any, coef: Array, intercept: Any, n_threads: int | None = None) -> Any:
    """The intercept is a float, or an array of shape (k,) if `coef` is (d, k)."""
    is_single = type(intercept) is float
    found = is_single and _uses_kernels() and fast_pass(PREDICTIONS, X, coef, intercept, n_threads)
    if found:
        return found[0]
    coef = real_array(coef, "coef_")  # it may be mapped, or set by hand
    coef = float_array(coef.reshape(-1) if is_single else coef)
    if source := find_source(X):
        predict_block = partial(_predict, coef.copy(), intercept, 1, column_names(X))
        return source.predict(X, coef, intercept, predict_block)
    return like(X, _predict(coef, intercept, n_threads, None, X, 0), by_rows=True)


def inverse_link(loss: Loss, z: Any) -> Any:
    return z if loss.is_identity else map_scores(loss.predict, z)


def map_scores(function: Callable[[Any], Any], z: Any) -> Any:
    """Apply a function of each row's z, in the library of z. It may give several columns."""
    if is_dask(z):
        meta = function(np.zeros((0, *z.shape[1:]), z.dtype))
        chunks = (z.chunks[0], *((n,) for n in meta.shape[1:]))
        axes = {"new_axis": [*range(z.ndim, meta.ndim)], "drop_axis": [*range(meta.ndim, z.ndim)]}
        return z.map_blocks(partial(map_scores, function), chunks=chunks, meta=meta, **axes)
    with np.errstate(over="ignore"), computing_on(z):
        return function(z)


def _predict(
    coef: Array, intercept: Any, n_threads: int | None, names: Names, X: Any, start: int | None
) -> Array:
    """Predict rows from number `start`, or from an unknown one in a larger array."""
    matrix = check_matrix(X)
    require_columns(matrix.shape, len(coef))
    dtype, wide = np.promote_types(float_dtype(matrix.dtype), coef.dtype), coef.astype(np.float64)
    out, is_finite = np.empty((matrix.shape[0], *coef.shape[1:]), dtype), True
    uses_kernels = coef.ndim == 1 and _uses_kernels(matrix.size)
    for rows, block in _readable_blocks(matrix, coef.size // len(coef)):
        if uses_kernels and (found := fast_pass(PREDICTIONS, block, coef, intercept, n_threads)):
            out[rows] = found[0]
            continue
        with np.errstate(all="ignore"):
            out[rows] = (block @ wide if wide.ndim == 2 else _dot_rows(block, wide)) + intercept
            is_finite &= abs(out[rows].sum()) < math.inf
    # BLAS may skip a coefficient of 0, and so miss a NaN in its column.
    is_finite &= wide.ndim == 1 or bool(wide.any(axis=1).all())
    if not is_finite:
        require_finite(
            matrix, "A chunk of X" if start is None else "X", names or column_names(X), start or 0
        )
    return out


def _dot_rows(X: Any, coef: Array) -> Array:
    """Return X @ coef, with the same bits as `_kernels.passes.predict` gives."""
    (m, d), z = X.shape, np.empty(X.shape[0])
    if is_sparse(X):
        for start in range(0, m, step := 1 + BLOCK_ITEMS * m // (X.nnz + m)):
            starts = X.indptr[start : start + step + 1]
            own, count = slice(starts[0], starts[-1]), len(starts) - 1
            owners = np.repeat(np.arange(count), np.diff(starts))
            z[start : start + step] = np.bincount(owners, X.data[own] * coef[X.indices[own]], count)
        return z
    n_sums = LANES if X.strides[1] == X.itemsize else 1
    for rows in row_blocks(X, n_sums):
        products = np.zeros((len(X[rows]), d + -d % n_sums))
        np.multiply(X[rows], coef, out=products[:, :d])
        sums = products.reshape(len(products), -1, n_sums).cumsum(axis=1)[:, -1]
        while (half := sums.shape[1] // 2) > 0:
            sums = sums[:, :half] + sums[:, half:]
        z[rows] = sums[:, 0]
    return z


def _readable_blocks(X: Any, n_outputs: int) -> Iterator[tuple[slice, Any]]:
    m, d = X.shape
    if is_sparse(X):
        return iter([(slice(None), X)] if m else [])
    # As in `fast_pass`, since a copy in another layout would be summed in another order.
    is_readable = X.dtype in (FLOAT32, FLOAT64) and (1 in X.shape or X.itemsize in X.strides)
    if is_readable and (n_outputs == 1 or X.dtype == np.float64):
        step = max(1, LONGEST_PASS // d)
        return ((rows := slice(start, start + step), X[rows]) for start in range(0, m, step))
    blocks = row_blocks(X, n_outputs if n_outputs > 1 else 0)
    return ((rows, np.ascontiguousarray(float_array(X[rows]))) for rows in blocks)
