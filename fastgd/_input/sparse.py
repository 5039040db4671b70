"""SciPy's sparse matrices, of any format, and pandas' sparse frames, as checked CSR.

Neither SciPy's conversions nor the kernels check bounds, so a matrix's indices are checked first.
"""

from typing import Any

import numpy as np
lazy from scipy.sparse import csc_array, csr_array

from . import frames
from .convert import (
    FLOAT32,
    FLOAT64,
    Array,
    Label,
    common_dtype,
    float_array,
    non_finite_error,
    real_columns,
    refuse_categories,
)
from .frames import REAL_KINDS

Sparse = Any  # scipy.sparse is imported only once a user has passed sparse data
_BAD_INDPTR = "its indptr does not rise from 0 to its number of entries"
_KERNEL_DTYPES = frozenset(
    (value, np.dtype(index), np.dtype(index))
    for value in (FLOAT32, FLOAT64)
    for index in ("i4", "i8")
)


def is_sparse(value: Any) -> bool:
    return hasattr(type(value), "tocsr") and frames.is_from("scipy", value)


def as_csr(X: Sparse, name: str) -> Sparse:
    """Return a plain CSR array, which shares X's memory if it can. A 1-D X is one column."""
    if X.dtype.kind not in REAL_KINDS:
        raise TypeError(f"{name} is sparse with dtype {X.dtype}. It must hold real numbers.")
    if X.ndim > 2:
        raise ValueError(f"{name} must have shape (m, d) or (m,), but it has {X.shape}.")
    if fault := _find_fault(X):
        raise _malformed(name, X, fault)
    if X.ndim == 1:
        X = X.tocoo(copy=True).reshape(-1, 1)
    if X.format != "csr":
        return as_csr(X.tocsr(), name)
    if X.dtype.kind == "b":  # duplicates of True must add up to 1, as in X.toarray()
        X = canonical(X)
    count = X.indptr[-1]
    is_exact = count == len(X.data) == len(X.indices)
    if type(X) is csr_array and is_exact and is_plain_csr(X) and float_array(X.data) is X.data:
        return X
    parts = float_array(X.data[:count]), X.indices[:count], X.indptr
    return csr_array(tuple(map(np.ascontiguousarray, parts)), shape=X.shape)


def frame_as_csr(frame: Any, name: str) -> Sparse:
    """Convert a pandas frame, in which some columns may be dense or have a nonzero fill value."""
    names, series = frames.column_names(frame) or (), frames.list_columns(frame)
    refuse_categories([column.dtype for column in series], name, names)
    stored = [c.sp_values if frames.omits_zeros(c.dtype) else c for c in series]
    rows, values = [], real_columns(stored, name, names)
    for j, column in enumerate(series):
        if frames.omits_zeros(column.dtype):
            rows.append(column.sp_index.to_int_index().indices)
        else:
            rows.append(np.flatnonzero(values[j]))
            values[j] = values[j][rows[j]]
    starts = np.cumsum([0, *map(len, rows)])
    index = np.int32 if max(starts[-1], *frame.shape) < 2**31 else np.int64
    with np.errstate(over="ignore"):  # the inf is reported later, with its place
        entries = np.concatenate(values, dtype=common_dtype(values))
    parts = entries, np.concatenate(rows, dtype=index), starts.astype(index)
    return as_csr(csc_array(parts, shape=frame.shape), name)


def is_plain_csr(X: Sparse) -> bool:
    """Return whether a sparse matrix's arrays are of the kinds that the kernels read."""
    if X.format != "csr":
        return False
    values, columns, starts = X.data, X.indices, X.indptr
    return (
        (values.dtype, columns.dtype, starts.dtype) in _KERNEL_DTYPES
        and values.ndim == columns.ndim == starts.ndim == 1
        and values.flags.c_contiguous
        and columns.flags.c_contiguous
        and starts.flags.c_contiguous
    )


def take_rows(X: Sparse, rows: Array) -> Sparse:
    """Return X[rows], for valid rows. For CSR, check only those rows, to avoid a full scan."""
    is_csr = X.format == "csr" and X.ndim == 2 and X.indptr.shape == (X.shape[0] + 1,)
    is_csr = is_csr and X.indices.dtype.kind == X.indptr.dtype.kind == "i" and X.data.ndim == 1
    if not is_csr or X.dtype == np.float16:  # SciPy indexes no float16
        return as_csr(X, "X")[rows]
    starts, ends = X.indptr[rows], X.indptr[rows + 1]
    if starts.min() < 0 or ends.max() > min(X.data.size, X.indices.size) or (ends < starts).any():
        raise _malformed("X", X, _BAD_INDPTR)
    return X[rows]


def canonical(X: Sparse) -> Sparse:
    """Return checked CSR with no duplicate entries, copying only if it may have some."""
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def require_finite_entries(X: Sparse, name: str, label: Label) -> None:
    if np.isfinite(X.data).all():
        return
    X = canonical(X)
    bad = np.flatnonzero(~np.isfinite(X.data))
    row = int(np.searchsorted(X.indptr, bad[0], "right")) - 1
    raise non_finite_error(name, bad.size, (row, X.indices[bad[0]]), X.data[bad[0]], label)


def _malformed(name: str, X: Sparse, fault: str) -> ValueError:
    return ValueError(f"{name} is a malformed {X.format.upper()} matrix: {fault}.")


def _find_fault(X: Sparse) -> str:
    """Describe what is inconsistent in a matrix's arrays, or return ""."""
    if X.format == "coo":
        axes = zip(X.coords, X.shape, strict=True)
        faults = (_find_bad_index(indices, X.data, size) for indices, size in axes)
        return next(filter(None, faults), "")
    if X.format == "lil":
        lengths = [list(map(len, lists)) for lists in (X.rows, X.data)]
        matches = lengths[0] == lengths[1] and len(X.rows) == X.shape[0]
        if not all(0 <= j < X.shape[1] for row in X.rows for j in row):
            return f"it has an index outside 0 to {X.shape[1] - 1}"
        return "" if matches else "its rows and data differ in length"
    if X.format == "dia":
        matches = X.data.ndim == 2 and X.offsets.shape == X.data.shape[:1]
        return "" if matches else "its offsets and data differ in length"
    if X.format == "dok":  # its conversion is in Python, and checked
        return ""

    if X.data.ndim != (3 if X.format == "bsr" else 1):
        return f"its data has shape {X.data.shape}"
    major, minor = (1, *X.shape)[-2:][:: -1 if X.format == "csc" else 1]
    if X.format == "bsr":
        major, minor = major // X.blocksize[0], minor // X.blocksize[1]
    starts = X.indptr
    if starts.shape != (major + 1,) or starts.dtype.kind != "i":
        return f"its indptr is not {major + 1} signed integers"
    count = starts[-1]
    if starts[0] or count > min(len(X.data), len(X.indices)) or (starts[1:] < starts[:-1]).any():
        return _BAD_INDPTR
    return _find_bad_index(X.indices[:count], X.data[:count], minor)


def _find_bad_index(indices: Array, values: Array, size: int) -> str:
    if indices.shape != values.shape[:1] or indices.dtype.kind != "i":
        return "it does not have one signed integer index for each value"
    unsigned = indices.view(indices.dtype.str.replace("i", "u"))  # so one scan finds negatives too
    limit = min(size, 2 ** (8 * indices.itemsize - 1))
    if indices.size and unsigned.max() >= limit:
        return f"it has an index of {indices[unsigned.argmax()]}, outside 0 to {size - 1}"
    return ""
