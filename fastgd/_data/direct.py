"""Gradients, costs and predictions of plain float arrays, after under a microsecond of checks.

Each function returns None for anything else, which then takes the usual way to its answer or
its error. What depends only on the arrays' forms is decided once, and remembered.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
from numpy import empty, ndarray

from .._kernels.direct import REFUSED, by_columns, by_entries, by_rows, of_one_row, of_some_rows
from .._kernels.simd import LANES, address_of, aligned_zeros, padded
from .._kernels.team import ALONE, count_workers, run_team
from .checks import check_threads
from .convert import FLOAT32, FLOAT64, Array, frame_view
from .sparse import is_plain_csr, is_sparse
from .workspace import PAGE_ITEMS, Cut, cut_dense, cut_sparse

MOST_ENTRIES = 2**25  # in one call, during which Ctrl-C waits
GRADIENT, COST, PREDICTIONS = range(3)

_KEPT_ITEMS = 2**17
_FLOATS = frozenset({FLOAT32, FLOAT64})
_INT64 = np.dtype(np.int64)
_NUMBERS = frozenset({float, np.float64, np.float32})

Shape = tuple[int, ...]
Found = tuple[Array, float]


# A kernel, its output's size and dtype, the fields of its cut, and its items of memory. A plain
# tuple unpacks faster than a named one.
_Call = tuple[Callable[..., float], int, Any, float, int, int, int]


class _Memory(threading.local):
    """What each thread keeps for its calls."""

    address = 0


_memory = _Memory()


def _call(kernel: Any, dtypes: tuple[Any, ...], out_size: int, cut: Cut, width: int) -> _Call:
    nanoseconds, n_parts, n_scratch = cut
    n_scratch += PAGE_ITEMS * (n_parts > 1)
    n_items = width + n_parts * (width + LANES + n_scratch)
    return kernel[dtypes], out_size, dtypes[-1], nanoseconds, n_parts, n_scratch, n_items


def _are_usable(shape: Shape, dtype: Any, *forms: Any) -> bool:
    """`forms` are theta's shape and dtype, and then those of y, if there is one."""
    if len(shape) != 2 or 0 in shape or not _FLOATS.issuperset((dtype, *forms[1::2])):
        return False
    return all(found == (size,) for found, size in zip(forms[::2], shape[::-1], strict=False))


def _has_contiguous(axis: int, shape: Shape, strides: Any, dtype: Any) -> bool:
    return bool(strides[axis] == dtype.itemsize or shape[axis] == 1)


@lru_cache(maxsize=1024)
def _prepare(task: int, shape: Shape, layout: Any, dtype: Any, *forms: Any) -> _Call | None:
    """A `layout` is dense X's strides, or sparse X's number of entries and its indices' dtype."""
    if len(forms) != (2 if task == PREDICTIONS else 4) or not _are_usable(shape, dtype, *forms):
        return None
    (m, d), width = shape, padded(shape[1])
    dtypes, out_size = (forms[1], forms[-1], dtype), d if task == GRADIENT else 0
    if task == PREDICTIONS:
        dtypes, out_size = (forms[1], None, np.promote_types(dtype, forms[1])), m
    if isinstance(index := layout[1], np.dtype):
        cut = cut_sparse(m, layout[0], width)
        return _call(by_entries, (dtype, index, index, *dtypes), out_size, cut, width)
    for axis, kernel in (1, by_rows), (0, by_columns):
        if _has_contiguous(axis, shape, layout, dtype) and (m == 1 or m * d <= MOST_ENTRIES):
            return _call(
                kernel, (dtype, *dtypes), out_size, cut_dense(m, d, width, not axis), width
            )
    return None


@lru_cache(maxsize=1024)
def _prepare_selection(
    n_rows: int, shape: Shape, strides: Any, dtype: Any, *forms: Any
) -> _Call | None:
    if not (_are_usable(shape, dtype, *forms) and _has_contiguous(1, shape, strides, dtype)):
        return None
    d, width, dtypes = shape[1], padded(shape[1]), (dtype, *forms[1::2], _INT64, dtype)
    is_quick = 0 < n_rows * d <= MOST_ENTRIES
    return (
        _call(of_some_rows, dtypes, d, cut_dense(n_rows, d, width, False), width)
        if is_quick
        else None
    )


def _run(call: _Call, arrays: tuple[Any, ...], n_threads: Any) -> Found:
    kernel, out_size, out_dtype, nanoseconds, n_parts, n_scratch, n_items = call
    out = empty(out_size, out_dtype)
    if n_items > _KEPT_ITEMS:
        address = address_of(memory := aligned_zeros(n_items))
    elif not (address := _memory.address):
        _memory.items = memory = aligned_zeros(_KEPT_ITEMS)
        _memory.address = address = address_of(memory)
    if n_parts == 1:
        return out, kernel(*arrays, out, 1, n_scratch, address, ALONE)
    n_workers = count_workers(nanoseconds, n_parts, check_threads(n_threads))
    return out, run_team(n_workers, kernel, *arrays, out, n_parts, n_scratch, address)


def direct_pass(task: int, X: Any, theta: Any, y: Any, n_threads: Any) -> Found | None:
    """Return a task's array, and the cost. For predictions, y is the intercept's negative."""
    if type(theta) is not ndarray:
        return None
    if type(X) is not ndarray:
        if is_sparse(X):
            return _sparse_pass(task, X, theta, y, n_threads)
        if (X := frame_view(X)) is None:
            return None
    if type(y) is ndarray:
        call = _prepare(
            task, X.shape, X.strides, X.dtype, theta.shape, theta.dtype, y.shape, y.dtype
        )
    else:
        call = _prepare(task, X.shape, X.strides, X.dtype, theta.shape, theta.dtype)
    return call and _run(call, (X, theta, y), n_threads)


def _sparse_pass(task: int, X: Any, theta: Array, y: Any, n_threads: Any) -> Found | None:
    if not is_plain_csr(X):
        return None
    shape, values, columns, starts = X.shape, X.data, X.indices, X.indptr
    y_form = (y.shape, y.dtype) if type(y) is ndarray else ()
    call = _prepare(
        task, shape, (values.size, columns.dtype), values.dtype, theta.shape, theta.dtype, *y_form
    )
    if call is None or starts.size != shape[0] + 1 or starts[0]:
        return None
    found = _run(call, (values, columns, starts, theta, y), n_threads)
    return None if found[1] == REFUSED else found


def direct_selection(X: Any, theta: Any, y: Any, rows: Any, n_threads: Any) -> Array | None:
    if not (type(X) is type(theta) is type(y) is type(rows) is ndarray and rows.ndim == 1):
        return None
    forms, found = (theta.shape, theta.dtype, y.shape, y.dtype), None
    if rows.dtype is _INT64 and (
        call := _prepare_selection(len(rows), X.shape, X.strides, X.dtype, *forms)
    ):
        found = _run(call, (X, theta, y, rows), n_threads)
    elif (
        rows.dtype.kind == "i"
        and _are_usable(X.shape, X.dtype, *forms)
        and len(rows) * len(theta) <= _KEPT_ITEMS
    ):
        with suppress(IndexError):
            found = direct_pass(GRADIENT, X[rows], theta, y[rows], n_threads)
    return found[0] if found and found[1] != REFUSED else None


def direct_row(x: Any, theta: Any, y: Any) -> Array | None:
    if not (type(x) is type(theta) is ndarray and type(y) in _NUMBERS and x.ndim == 1):
        return None
    dtype, other = x.dtype, theta.dtype
    if not (x.shape == theta.shape != (0,) and dtype in _FLOATS and other in _FLOATS):
        return None
    out = empty(len(x), dtype)
    of_one_row[dtype, other, dtype](x, theta, y, out)
    return out
