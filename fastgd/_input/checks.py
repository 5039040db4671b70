"""Shapes and values that arguments must have. Kernels check no bounds, so these must."""

import math
import operator
from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np

from .array_api import is_api_array, to_host
from .convert import FLOAT64, Array, is_dask, non_finite_error, real_array
from .frames import Names, is_sparse_frame
from .sparse import as_csr, frame_as_csr, is_sparse, require_finite_entries, take_rows

BLOCK_ITEMS = 2**17

_ADVICE = {"tol": " To run a given length without stopping early, pass tol=None."}


def row_blocks(X: Any, n_vectors: int = 0) -> Iterator[slice]:
    """Cut the rows into blocks that stay cached, but have enough rows for a fast matrix product."""
    m = X.shape[0]
    size = max(1, min(n_vectors, 64), BLOCK_ITEMS // (X.size // (m or 1) + n_vectors or 1))
    return (slice(start, start + size) for start in range(0, m, size))


def check_matrix(X: Any, name: str = "X") -> Any:
    """Return X as (m, d): in its own real dtype or, if it is sparse, as float CSR."""
    if type(X) is not np.ndarray:
        if is_sparse(X):
            return as_csr(X, name)
        if is_sparse_frame(X):
            return frame_as_csr(X, name)
    return as_matrix(real_array(X, name), name)


def as_matrix(X: Any, name: str = "X") -> Any:
    """Return an array of any library as (m, d)."""
    if X.ndim == 1:
        return X[:, np.newaxis]
    if X.ndim != 2:
        raise ValueError(f"{name} must have shape (m, d) or (m,), but it has {tuple(X.shape)}.")
    return X


def require_cells(shape: Any) -> None:
    if 0 in shape:
        raise ValueError(f"X needs at least one row and column, but its shape is {tuple(shape)}.")


def require_columns(shape: tuple[int, ...], fitted: int) -> None:
    if shape[1] != fitted:
        raise ValueError(f"X must have shape (n, {fitted}), as in the fit, but it has {shape}.")


def _wrong_shape(name: str, size: int, meaning: str, shape: Any) -> ValueError:
    return ValueError(
        f"{name} must have shape ({size},) or ({size}, 1), {meaning}, but it has {shape}."
    )


def check_vector(value: Any, name: str, size: int, meaning: str) -> Array:
    """Return a (size,) or (size, 1) value in its own shape; a number passes for size 1."""
    vector = real_array(value, name)
    if vector.shape != (size,) and vector.shape != (size, 1) and (vector.ndim or size != 1):
        raise _wrong_shape(name, size, meaning, vector.shape)
    return vector


def check_data(X: Any, y: Any) -> tuple[Any, Array]:
    """Return X as (m, d) and y as `as_targets` does, each in its own real dtype."""
    matrix = check_matrix(X)
    require_cells(matrix.shape)
    return matrix, _check_targets(y, matrix.shape[0])


def _check_targets(y: Any, m: int) -> Array:
    targets = real_array(y, "y")
    return as_targets(targets.reshape(1) if not targets.ndim and m == 1 else targets, m)


def as_targets(y: Any, m: int) -> Any:
    """Return a y of any library as (m,) or, if it has several columns, as (m, k)."""
    shape = tuple(y.shape)
    if shape == (m,) or (len(shape) == 2 and shape[0] == m and shape[1] > 1):
        return y
    if shape != (m, 1):
        error = _wrong_shape("y", m, "a value for each row of X", shape)
        raise ValueError(f"{error} For k targets, it is ({m}, k).") if len(shape) > 1 else error
    return y[:, 0]


class WeightlessError(ValueError):
    """Every row's weight is 0."""


def check_weights(sample_weight: Any, m: int) -> tuple[Array, float]:
    """Return new float64 weights, (m,), scaled to a mean of 1, and their sum before that."""
    weights = np.full(m, check_weight_shape(real_array(sample_weight, "sample_weight"), m), FLOAT64)
    lowest, highest = weights.min(), weights.max()
    if not 0 <= lowest <= highest < np.inf or not highest:
        require_finite(weights, "sample_weight")
        require_some_weight(lowest, int(weights.argmin()), highest)
    weights /= highest  # so that their sum cannot overflow
    mean = float(weights.mean())
    weights /= mean
    return weights, mean * m * float(highest)


def check_weight_shape(weights: Any, m: int) -> Any:
    """Return weights as (m,), or as they are if they are one number for every row."""
    return as_column(weights, "sample_weight", m) if weights.ndim else weights


def as_column(values: Any, name: str, m: int) -> Any:
    """Return an array of any library, with a value for each row of X, as (m,)."""
    if tuple(values.shape) not in ((m,), (m, 1)):
        raise _wrong_shape(name, m, "a value for each row of X", tuple(values.shape))
    return values if values.ndim == 1 else values[:, 0]


def require_some_weight(lowest: float, row: int, highest: float) -> None:
    if lowest < 0:
        raise ValueError(f"sample_weight must not be negative, but it is {lowest:g} at row {row}.")
    if not highest:
        raise WeightlessError(
            "sample_weight is zero for every row. One at least must be above zero."
        )


def fetched(value: Any) -> Any:
    """Return a small argument, such as theta, in main memory even if it is on a device or lazy."""
    if type(value) is np.ndarray:
        return value
    return value.compute() if is_dask(value) else to_host(value) if is_api_array(value) else value


def check_theta(theta: Any, name: str, d: int, fit_intercept: bool, n_outputs: int = 1) -> Array:
    meaning, vector = "a value for each column of X", real_array(fetched(theta), name)
    if n_outputs > 1:
        if vector.shape != (shape := (d + fit_intercept, n_outputs)):
            rows = "the intercept and " * fit_intercept + "each column of X"
            raise ValueError(
                f"{name} must have shape {shape}, a row for {rows} and a column for each target "
                f"or class, but it has {vector.shape}."
            )
        return vector
    if fit_intercept:
        return check_vector(vector, name, d + 1, "the intercept and then " + meaning)
    if vector.size == d + 1 == len(vector):
        error = _wrong_shape(name, d, meaning, vector.shape)
        raise ValueError(f"{error} If {name}[0] is an intercept, pass fit_intercept=True.")
    return check_vector(vector, name, d, meaning)


def check_row_weight(weight: Any) -> float:
    if weight is None:
        return 1.0
    return check_number(
        check_vector(fetched(weight), "sample_weight", 1, "or be a number").item(),
        "sample_weight",
        True,
    )


def check_row(x: Any, y: Any) -> tuple[Any, Array]:
    """Return one observation as X (1, d) and y (1, k)."""
    row = x if is_sparse(x) else real_array(fetched(x), "x")
    d = math.prod(row.shape)
    if not d or row.shape not in ((d,), (1, d), ()):
        raise ValueError(f"x must be one row, of shape (d,) or (1, d), but it has {row.shape}.")
    row = as_csr(row, "x") if is_sparse(row) else row
    targets = real_array(fetched(y), "y")
    if not targets.size or targets.shape not in ((), (targets.size,), (1, targets.size)):
        raise ValueError(
            f"y must be a number, or have shape (k,) or (1, k), but it has {targets.shape}."
        )
    return row.reshape(1, d), targets.reshape(1, -1)


def check_selection(X: Any, y: Any, rows: Any) -> tuple[Any, Array, Array]:
    """Return X, y and the indices of `rows`. Sparse X is left for `select_from` to check."""
    X = X if is_sparse(X) else check_matrix(X)
    X, m = X if len(X.shape) == 2 else check_matrix(X), X.shape[0]
    y = _check_targets(y, m)
    indices = check_rows(np.arange(*rows.indices(m)) if isinstance(rows, slice) else rows, m)
    require_cells(X.shape)
    return X, y, indices


def select_from(X: Any, indices: Array) -> Any:
    return take_rows(X, indices) if is_sparse(X) else X[indices]


def check_rows(rows: Any, m: int) -> Array:
    """Return row indices as int64 in range(m). Negative ones count from the end."""
    indices = real_array(fetched(rows), "rows")
    if indices.dtype.kind == "b":
        if indices.shape != (m,):
            raise ValueError(f"rows as a mask must have shape ({m},), but it has {indices.shape}.")
        indices = np.flatnonzero(indices)
    if indices.ndim != 1 or not indices.size:
        raise ValueError(f"rows must list at least one row, but its shape is {indices.shape}.")
    if indices.dtype.kind == "f":
        raise TypeError(f"rows must hold integers, but it has dtype {indices.dtype}.")
    lowest, highest = int(indices.min()), int(indices.max())
    if lowest < -m or highest >= m:
        outside = highest if highest >= m else lowest
        raise ValueError(f"rows holds {outside}, but X has rows 0 to {m - 1}.")
    indices = indices.astype(np.int64)  # our own copy: kernels trust it from here on
    return indices % m if lowest < 0 else indices


def require_finite(array: Any, name: str, names: Names = None, start: int = 0) -> None:
    """Raise if an array has NaN or inf. Its rows are numbered from `start`."""
    label = names.__getitem__ if names else int
    if is_sparse(array):
        require_finite_entries(array, name, label)
        return
    count, first = 0, None
    for rows in row_blocks(array):
        bad = ~np.isfinite(array[rows])
        if first is None and bad.any():
            row, *column = map(int, np.unravel_index(bad.argmax(), bad.shape))
            first = (start + rows.start + row, *column), array[rows][row, *column]
        count += int(np.count_nonzero(bad))
    if first:
        raise non_finite_error(name, count, *first, label)


def check_flag(value: Any, name: str) -> bool:
    if value is not True and value is not False and not isinstance(value, np.bool_):
        raise TypeError(f"{name} must be True or False, but it is {value!r}.")
    return bool(value)


def check_number(value: Any, name: str, zero_is_fine: bool) -> float:
    if type(value) is float and (0 < value < math.inf or (zero_is_fine and value == 0)):
        return value
    wanted = "a finite number, 0 or more" if zero_is_fine else "a finite number above 0"
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be {wanted}, but it is {value!r}.")
    number = float(value)
    if not (0 < number < math.inf or (zero_is_fine and number == 0)):
        raise ValueError(f"{name} must be {wanted}, but it is {value!r}.{_ADVICE.get(name, '')}")
    return number


def check_count(value: Any, name: str, lowest: int) -> int:
    try:
        count = operator.index(value)
    except TypeError:
        count = None
    if count is None or isinstance(value, bool):
        raise TypeError(f"{name} must be an integer, but it is {value!r}.")
    if count < lowest:
        raise ValueError(f"{name} must be at least {lowest}, but it is {count}.")
    return count
