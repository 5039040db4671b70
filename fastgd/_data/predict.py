"""X @ coef + intercept, where X is."""

import math
from functools import partial
from typing import Any

import numpy as np

from .checks import as_matrix, check_matrix, require_finite, row_blocks
from .convert import FLOAT64, Array, Names, column_names, is_dask
from .device import check_on_device, predict_on_device
from .foreign import is_on_device, like
from .sparse import is_sparse


def predict_linear(X: Any, coef: Array, intercept: float) -> Any:
    if is_dask(X):
        from .chunked import predict_lazily

        return predict_lazily(X, partial(_predict, coef.copy(), intercept, column_names(X)))
    if is_on_device(X):
        X = as_matrix(check_on_device(X, "X"))
        _require_columns(tuple(X.shape), len(coef))
        return predict_on_device(X, coef, intercept)
    return like(X, _predict(coef, intercept, None, X, 0))


def _require_columns(shape: tuple[int, ...], fitted: int) -> None:
    if shape[1] != fitted:
        raise ValueError(f"X must have shape (n, {fitted}), as in the fit, but it has {shape}.")


def _predict(coef: Array, intercept: float, names: Names, X: Any, start: int | None) -> Array:
    """Predict rows from number `start`, or from an unknown one in a larger array."""
    matrix = check_matrix(X)
    _require_columns(matrix.shape, len(coef))
    dtype = coef.dtype if matrix.dtype.str[1:] == "f4" else FLOAT64
    predictions = np.empty(matrix.shape[0], dtype)
    with np.errstate(invalid="ignore", over="ignore"):
        if is_sparse(matrix):
            predictions[:] = matrix @ coef
        else:
            is_ready = matrix.dtype == dtype and matrix.itemsize in matrix.strides
            for rows in [slice(None)] if is_ready and matrix.flags.aligned else row_blocks(matrix):
                np.matmul(matrix[rows].astype(dtype, copy=False), coef, out=predictions[rows])
        is_finite = math.isfinite(predictions.dot(predictions))  # quicker than a look at each
    if not is_finite:
        require_finite(
            matrix, "A chunk of X" if start is None else "X", names or column_names(X), start or 0
        )
    predictions += intercept
    return predictions
