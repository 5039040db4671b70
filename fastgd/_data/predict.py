"""X @ coef + intercept, computed wherever X is."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numba
import numpy as np

from .._input.array_api import computing_on, like
from .._input.checks import check_matrix, require_columns, require_finite, row_blocks
from .._input.convert import Array, float_array, float_dtype, is_dask, is_read_in_place, real_array
from .._input.frames import Names, column_names
from .._input.sparse import is_sparse
from .._model.loss import Loss
from .fast_path import LONGEST_PASS, PREDICTIONS, fast_pass
from .sources import find_source

_HAS_KERNELS = not numba.config.DISABLE_JIT  # the reference's results must predict without them


def predict_linear(X: Any, coef: Array, intercept: Any, n_threads: int | None = None) -> Any:
    """The intercept is a float, or an array of shape (k,) if `coef` is (d, k)."""
    is_single = type(intercept) is float
    found = is_single and _HAS_KERNELS and fast_pass(PREDICTIONS, X, coef, -intercept, n_threads)
    if found and found[1] < math.inf:  # a finite cost shows that X is finite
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
    for rows, block in _readable_blocks(matrix, coef.size // len(coef)):
        if _HAS_KERNELS and (found := fast_pass(PREDICTIONS, block, coef, -intercept, n_threads)):
            out[rows], cost = found
        else:
            with np.errstate(all="ignore"):
                out[rows] = block @ wide + intercept
                # BLAS may skip a coefficient of 0, and so miss a NaN in its column.
                cost = (
                    abs(out[rows].sum()) if wide.any(axis=-1).all() and wide.ndim == 2 else math.nan
                )
        is_finite &= cost < math.inf
    if not is_finite:
        require_finite(
            matrix, "A chunk of X" if start is None else "X", names or column_names(X), start or 0
        )
    return out


def _readable_blocks(X: Any, n_outputs: int) -> Iterator[tuple[slice, Any]]:
    m, d = X.shape
    if is_sparse(X):
        return iter([(slice(None), X)] if m else [])
    if is_read_in_place(X) and (n_outputs == 1 or X.dtype == np.float64):
        step = max(1, LONGEST_PASS // d)
        return ((rows := slice(start, start + step), X[rows]) for start in range(0, m, step))
    blocks = row_blocks(X, n_outputs if n_outputs > 1 else 0)
    return ((rows, np.ascontiguousarray(float_array(X[rows]))) for rows in blocks)
