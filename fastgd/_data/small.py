"""The gradient and cost of small float arrays, in about a microsecond of checks.

Each function returns None for anything else, which then takes the usual way to its answer
or its error.
"""

from itertools import product
from typing import Any

import numpy as np
from numpy import empty, ndarray

from .._kernels.direct import REFUSED, by_columns, by_rows, of_one_row, of_some_rows
from .convert import FLOAT32, FLOAT64, Array, frame_view

MOST_ENTRIES = 600_000  # beyond this, threads repay a workspace
MOST_SELECTED = 100_000
_FLOATS = frozenset(product([FLOAT32, FLOAT64], repeat=3))
_NUMBERS = frozenset({float, np.float64, np.float32})
_INT64 = np.dtype(np.int64)
_NO_GRADIENT = {dtype: empty(0, dtype) for dtype in (FLOAT32, FLOAT64)}


def small_answer(X: Any, theta: Any, y: Any, is_cost: bool) -> Any:
    """Return the gradient over all rows, or the cost."""
    if type(X) is not ndarray:
        X = frame_view(X)
    if not (type(X) is type(theta) is type(y) is ndarray and X.ndim == 2):
        return None
    dtypes = X.dtype, theta.dtype, y.dtype
    if not (theta.ndim == y.ndim == 1 and X.size <= MOST_ENTRIES and dtypes in _FLOATS):
        return None
    out = _NO_GRADIENT[dtypes[0]] if is_cost else empty(len(theta), dtypes[0])
    cost = (by_columns if X.flags.fnc else by_rows)[dtypes](X, theta, y, out)
    return None if cost == REFUSED else cost if is_cost else out


def small_selection(X: Any, theta: Any, y: Any, rows: Any) -> Array | None:
    if not (type(X) is type(theta) is type(y) is type(rows) is ndarray and X.ndim == 2):
        return None
    dtypes = X.dtype, theta.dtype, y.dtype
    if not (theta.ndim == y.ndim == rows.ndim == 1 and dtypes in _FLOATS and rows.dtype == _INT64):
        return None
    if len(rows) * X.shape[1] > MOST_SELECTED:
        return None
    if X.flags.fnc and len(X) == len(y):
        try:
            return small_answer(X[rows], theta, y[rows], False)
        except IndexError:
            return None
    out = empty(len(theta), dtypes[0])
    return None if of_some_rows[(*dtypes, _INT64)](X, theta, y, rows, out) == REFUSED else out


def small_row(x: Any, theta: Any, y: Any) -> Array | None:
    if not (
        type(x) is type(theta) is ndarray and x.ndim == theta.ndim == 1 and type(y) in _NUMBERS
    ):
        return None
    dtypes = x.dtype, theta.dtype, FLOAT64
    if dtypes not in _FLOATS:
        return None
    out = empty(len(theta), dtypes[0])
    return None if of_one_row[dtypes](x[None], theta, y, out) == REFUSED else out
