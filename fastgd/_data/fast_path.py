"""Gradients, costs and predictions of plain float arrays, after under a microsecond of checks.

Each function returns None for any other input, and if the cost is NaN. The caller then opens a
dataset, which gives the result or the error. What depends only on shapes and dtypes is cached.
"""

import math
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import empty, ndarray

from .._input.checks import check_rows, check_selection
from .._input.convert import FLOAT32, FLOAT64, Array
from .._input.frames import frame_view
from .._input.sparse import is_plain_csr, is_sparse, take_rows
from .._kernels.model.loss import LossCode
from .._kernels.passes.fast_path import (
    by_columns,
    by_entries,
    by_rows,
    of_one_row,
    of_some_rows,
    predict_dense,
    predict_sparse,
)
from .._kernels.runtime.fork_join import SERIAL, request_workers, run_parallel
from .._kernels.runtime.simd import LANES, address_of, aligned_zeros, padded
from .._tuning import TUNING, cached_by_shape
from .operations import pick_rows
from .passes import PAGE_ITEMS, Partition, check_threads, partition_dense, partition_sparse

LONGEST_PASS = 2**25  # entries of dense X in one call, during which Ctrl-C waits
GRADIENT, COST, PREDICTIONS = range(3)

_KEPT_ITEMS = 2**17
_FLOATS = frozenset({FLOAT32, FLOAT64})
_INT64 = np.dtype(np.int64)
_NUMBERS = frozenset({float, np.float64, np.float32})

Shape = tuple[int, ...]
Answer = tuple[Array, float]  # a task's array, and the cost
# A kernel, its output's size and dtype, its partition's fields, and its items of memory. A plain
# tuple unpacks faster than a named one.
_Call = tuple[Callable[..., float], int, Any, float, int, int, int]


class _Memory(threading.local):
    """Scratch that each thread keeps, since allocating it would take longer than a small call."""

    address = 0


_memory = _Memory()


@cached_by_shape
def _fits(
    shape: Shape, dtype: Any, theta_shape: Shape, theta_dtype: Any, y_shape: Any, y_dtype: Any
) -> bool:
    """Return whether the kernels take these. The last four are called `forms` in this module."""
    if len(shape) != 2 or 0 in shape or theta_shape != shape[1:] or {dtype, theta_dtype} - _FLOATS:
        return False
    return y_shape is None or (y_shape == shape[:1] and y_dtype in _FLOATS)


def _call(
    task: int,
    kernel: Any,
    shape: Shape,
    x_dtypes: Any,
    forms: Any,
    partition: Partition,
    *loss: LossCode,
) -> _Call:
    (m, d), dtype, theta_dtype = shape, x_dtypes[0], forms[1]
    if task == PREDICTIONS:
        others, out_size, dtype = [], m, np.promote_types(dtype, theta_dtype)
    else:
        others, out_size = [forms[3], *loss], d if task == GRADIENT else 0
    n_scratch = partition.n_scratch + PAGE_ITEMS * (partition.n_parts > 1)
    n_items = padded(d) + partition.n_parts * (padded(d) + LANES + n_scratch)
    entry_point = kernel[(*x_dtypes, theta_dtype, *others, dtype)]
    return (
        entry_point,
        out_size,
        dtype,
        partition.nanoseconds,
        partition.n_parts,
        n_scratch,
        n_items,
    )


def _has_contiguous(axis: int, shape: Shape, strides: Shape, dtype: Any) -> bool:
    return bool(strides[axis] == dtype.itemsize or shape[axis] == 1)


@cached_by_shape
def _prepare_dense(
    task: int, loss: LossCode, shape: Shape, strides: Shape, dtype: Any, *forms: Any
) -> _Call | None:
    if not _fits(shape, dtype, *forms) or (shape[0] > 1 and math.prod(shape) > LONGEST_PASS):
        return None
    m, d = shape
    for axis, kernel in (1, by_rows), (0, by_columns):
        if _has_contiguous(axis, shape, strides, dtype):
            partition = partition_dense(m, d, padded(d), not axis)
            chosen = predict_dense if task == PREDICTIONS else kernel
            return _call(task, chosen, shape, [dtype], forms, partition, loss)
    return None


@cached_by_shape
def _prepare_sparse(
    task: int, loss: LossCode, shape: Shape, n_entries: int, index: Any, dtype: Any, *forms: Any
) -> _Call | None:
    if not _fits(shape, dtype, *forms):
        return None
    partition = partition_sparse(shape[0], n_entries, padded(shape[1]))
    kernel = predict_sparse if task == PREDICTIONS else by_entries
    return _call(task, kernel, shape, [dtype, index, index], forms, partition, loss)


@cached_by_shape
def _prepare_selection(
    n_rows: int, shape: Shape, strides: Shape, dtype: Any, *forms: Any
) -> _Call | None:
    if not (n_rows and _fits(shape, dtype, *forms) and _has_contiguous(1, shape, strides, dtype)):
        return None
    partition = partition_dense(n_rows, shape[1], padded(shape[1]), False)
    return _call(GRADIENT, of_some_rows, shape, [dtype, _INT64], forms, partition)


def _run(call: _Call, arrays: tuple[Any, ...], n_threads: Any) -> Answer | None:
    kernel, out_size, out_dtype, nanoseconds, n_parts, n_scratch, n_items = call
    out = empty(out_size, out_dtype)
    if n_items > _KEPT_ITEMS:
        kept_alive = aligned_zeros(n_items)
        address = address_of(kept_alive)
    elif not (address := _memory.address):
        _memory.items = aligned_zeros(_KEPT_ITEMS)
        _memory.address = address = address_of(_memory.items)
    if n_parts == 1:
        cost = kernel(*arrays, out, 1, n_scratch, address, SERIAL)
    else:
        n_workers = request_workers(nanoseconds, n_parts, check_threads(n_threads))
        cost = run_parallel(n_workers, kernel, *arrays, out, n_parts, n_scratch, address)
    return None if math.isnan(cost) else (out, cost)


def fast_pass(
    task: int, X: Any, theta: Any, y: Any, n_threads: Any, loss: LossCode = None
) -> Answer | None:
    """Run a task. For PREDICTIONS, y is the intercept."""
    if type(theta) is not ndarray:
        return None
    others: tuple[Any, ...]
    if task == PREDICTIONS:
        y_shape, y_dtype, others = None, None, (theta, y)
    elif type(y) is ndarray:
        y_shape, y_dtype, others = y.shape, y.dtype, (theta, y, loss)
    else:
        return None
    if type(X) is not ndarray:
        if is_sparse(X):
            forms = theta.shape, theta.dtype, y_shape, y_dtype
            return _sparse_pass(task, X, others, forms, n_threads, loss)
        if (X := frame_view(X)) is None:
            return None
    call = _prepare_dense(
        task, loss, X.shape, X.strides, X.dtype, theta.shape, theta.dtype, y_shape, y_dtype
    )
    return call and _run(call, (X, *others), n_threads)


def _sparse_pass(
    task: int, X: Any, others: tuple[Any, ...], forms: Any, n_threads: Any, loss: LossCode
) -> Answer | None:
    if not is_plain_csr(X):
        return None
    shape, values, columns, starts = X.shape, X.data, X.indices, X.indptr
    call = _prepare_sparse(task, loss, shape, values.size, columns.dtype, values.dtype, *forms)
    if call is None or starts.size != shape[0] + 1 or starts[0]:
        return None
    return _run(call, (values, columns, starts, *others), n_threads)


def fast_selection(
    X: Any, theta: Any, y: Any, rows: Any, n_threads: Any, loss: LossCode
) -> Answer | None:
    is_plain = type(X) is ndarray or (is_sparse(X) and X.ndim == 2 and is_plain_csr(X))
    if not (is_plain and type(theta) is type(y) is ndarray and y.shape == X.shape[:1] != ()):
        return None
    if type(X) is not ndarray:
        rows = check_selection(X, y, rows)[2]
        return fast_pass(GRADIENT, take_rows(X, rows), theta, y[rows], n_threads, loss)
    if type(rows) is slice:
        return fast_pass(GRADIENT, X[rows], theta, y[rows], n_threads, loss)
    if type(rows) is not ndarray or rows.dtype != _INT64:
        rows = check_rows(rows, len(y))
    if rows.ndim != 1:
        return None
    forms = theta.shape, theta.dtype, y.shape, y.dtype
    # The kernel for scattered rows finds no cost, which is what shows a y that is out of range.
    call = loss is None and _prepare_selection(len(rows), X.shape, X.strides, X.dtype, *forms)
    if call:
        return _run(call, (X, rows, theta, y), n_threads)
    if X.flags.forc and _fits(X.shape, X.dtype, *forms) and rows.size * theta.size <= _KEPT_ITEMS:
        try:
            some, targets, _ = pick_rows(X, y, None, rows)
        except IndexError:
            return None
        return fast_pass(GRADIENT, some, theta, targets, n_threads, loss)
    return None


def small_targets_gradient(X: Any, theta: Any, y: Any) -> Array | None:
    """Return the squared loss's gradient for several targets, if BLAS finds it on one thread."""
    if not (type(X) is type(theta) is type(y) is ndarray and X.ndim == theta.ndim == y.ndim == 2):
        return None
    (m, d), k = X.shape, y.shape[1]
    is_small = k > 1 and 0 < m * d * k <= TUNING.unthreaded_products
    if not (is_small and theta.shape == (d, k) and len(y) == m):
        return None
    if not {X.dtype, theta.dtype, y.dtype} <= _FLOATS:
        return None
    wide = X.astype(FLOAT64, copy=False)
    with np.errstate(all="ignore"):
        return (wide.T @ (wide @ theta - y) / m).astype(X.dtype, copy=False)


def fast_row(x: Any, theta: Any, y: Any, loss: LossCode) -> Array | None:
    if not (type(x) is type(theta) is ndarray and type(y) in _NUMBERS and x.ndim == 1):
        return None
    dtype, other = x.dtype, theta.dtype
    if not (x.shape == theta.shape != (0,) and dtype in _FLOATS and other in _FLOATS):
        return None
    out = empty(len(x), dtype)
    return (
        None if math.isnan(of_one_row[dtype, other, loss, dtype](x, theta, y, loss, out)) else out
    )
