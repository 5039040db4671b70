"""X @ coef + intercept, where X is."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numba
import numpy as np

from .._input.array_api import is_on_device, like
from .._input.checks import check_matrix, require_finite, row_blocks
from .._input.convert import (
    Array,
    Names,
    column_names,
    float_array,
    float_dtype,
    is_dask,
    is_read_in_place,
    real_array,
)
from .._input.sparse import is_sparse
from .blocked.device import device_matrix, predict_on_device
from .fast_path import LONGEST_PASS, PREDICTIONS, fast_pass

_HAS_KERNELS = not numba.config.DISABLE_JIT  # the twin's results must predict without them


def predict_linear(X: Any, coef: Array, intercept: float, n_threads: int | None = None) -> Any:
    found = _HAS_KERNELS and fast_pass(PREDICTIONS, X, coef, -intercept, n_threads)
    if found and found[1] < math.inf:  # a finite cost shows that X is finite
        return found[0]
    coef = float_array(real_array(coef, "coef_").reshape(-1))  # it may be mapped, or set by hand
    if is_dask(X):
        from .blocked.dask_array import predict_lazily

        return predict_lazily(X, partial(_predict, coef.copy(), intercept, 1, column_names(X)))
    if is_on_device(X):
        matrix = device_matrix(X)
        _require_columns(tuple(matrix.shape), len(coef))
        return predict_on_device(X, matrix, coef, intercept)
    return like(X, _predict(coef, intercept, n_threads, None, X, 0), by_rows=True)


def _require_columns(shape: tuple[int, ...], fitted: int) -> None:
    if shape[1] != fitted:
        raise ValueError(f"X must have shape (n, {fitted}), as in the fit, but it has {shape}.")


def _predict(
    coef: Array, intercept: float, n_threads: int | None, names: Names, X: Any, start: int | None
) -> Array:
    """Predict rows from number `start`, or from an unknown one in a larger array."""
    matrix = check_matrix(X)
    _require_columns(matrix.shape, len(coef))
    out = np.empty(matrix.shape[0], np.promote_types(float_dtype(matrix.dtype), coef.dtype))
    is_finite = True
    for rows, block in _readable_blocks(matrix):
        if _HAS_KERNELS:
            found = fast_pass(PREDICTIONS, block, coef, -intercept, n_threads)
            assert found is not None
            out[rows], cost = found
        else:
            with np.errstate(all="ignore"):
                out[rows], cost = block @ coef.astype(np.float64) + intercept, math.nan
        is_finite &= cost < math.inf
    if not is_finite:
        require_finite(
            matrix, "A chunk of X" if start is None else "X", names or column_names(X), start or 0
        )
    return out


def _readable_blocks(X: Any) -> Iterator[tuple[slice, Any]]:
    m, d = X.shape
    if is_sparse(X):
        return iter([(slice(None), X)] if m else [])
    if is_read_in_place(X):
        step = max(1, LONGEST_PASS // d)
        return ((rows := slice(start, start + step), X[rows]) for start in range(0, m, step))
    return ((rows, np.ascontiguousarray(float_array(X[rows]))) for rows in row_blocks(X))
