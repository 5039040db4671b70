"""A gradient, cost or prediction in one call, for when building a dataset would take longer.

A kernel sets `out` to the predictions, or to the mean gradient unless `out` is empty. It returns
the cost, or NaN if an index lies outside X.

`memory` is the address of room for theta, and for each part's sums and `n_scratch` more items.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import float64, int64
from numpy.typing import NDArray

from ..model.loss import LossCode, row_terms
from ..runtime.access import floats_at, load, put, store, take_strided
from ..runtime.jit import (
    CONTIGUOUS,
    MATRIX,
    OUT,
    STRIDED,
    VALUE,
    implements,
    inline,
    unchecked_kernel,
)
from ..runtime.pointers import bind
from ..runtime.simd import LANES, Floats, fma, keep_first, padded, total, zeros_like
from .base import LOSS_SUM, sum_one_part, sum_part, sum_parts
from .csr import has_valid_indices
from .layouts import ColumnMajor, RowMajor, SparseRows
from .predict import DensePredictions, SparsePredictions
from .selected import Selection

Array = NDArray[Any]

_PLAN = [int64] * 4


class _Unchecked(NamedTuple):
    """An operand on sparse rows whose indices each part must check. A bad one sets the last sum."""

    operand: Any
    data: SparseRows


@implements(sum_part, _Unchecked)
def _check_and_sum(
    unchecked: _Unchecked, theta: Floats, part: int, n_parts: int, out: Floats, scratch: Floats
) -> None:
    if has_valid_indices(unchecked.data, part, n_parts):
        sum_part(unchecked.operand, theta, part, n_parts, out, scratch)
    else:
        out[out.size - 1] = 1.0


@inline
def _run_pass(operand: Any, m: int, theta: Array, gradient: Array, plan: Any) -> float:
    (n_parts, n_scratch, memory, control), d = plan, theta.size
    width = padded(d)
    size = (width if gradient.size else 0) + LANES
    point, sums = floats_at(memory, (width,)), floats_at(memory + 8 * width, (n_parts, size))
    scratch = floats_at(memory + 8 * (width + sums.size), (n_parts, n_scratch))
    for j in range(0, d, LANES):
        store(point, j, keep_first(d - j, take_strided(theta, j, 1, d - j)))
    sum_parts(bind(sum_one_part, (operand, point, sums, scratch)), sums, control)
    for j in range(0, gradient.size, LANES):
        put(gradient, (0,), j, min(LANES, d - j), (load(sums[0], j) * (1 / m),))
    return np.nan if sums[0, size - 1] else sums[0, size - LANES + LOSS_SUM] / m


@unchecked_kernel(MATRIX, STRIDED, STRIDED, VALUE, OUT, *_PLAN)
def by_rows(
    X: Array,
    theta: Array,
    y: Array,
    loss: LossCode,
    out: Array,
    n_parts: int,
    n_scratch: int,
    memory: int,
    control: int,
) -> float:
    plan = n_parts, n_scratch, memory, control
    return _run_pass(RowMajor(X, y, 0, None, loss), len(X), theta, out, plan)


@unchecked_kernel(MATRIX, STRIDED, STRIDED, VALUE, OUT, *_PLAN)
def by_columns(
    X: Array,
    theta: Array,
    y: Array,
    loss: LossCode,
    out: Array,
    n_parts: int,
    n_scratch: int,
    memory: int,
    control: int,
) -> float:
    plan = n_parts, n_scratch, memory, control
    return _run_pass(ColumnMajor(X.T, y, 0, None, loss), len(X), theta, out, plan)


@unchecked_kernel(*[CONTIGUOUS] * 3, STRIDED, STRIDED, VALUE, OUT, *_PLAN)
def by_entries(
    values: Array,
    columns: Array,
    starts: Array,
    theta: Array,
    y: Array,
    loss: LossCode,
    out: Array,
    n_parts: int,
    n_scratch: int,
    memory: int,
    control: int,
) -> float:
    plan = n_parts, n_scratch, memory, control
    data = SparseRows(values, columns, starts, theta.size, y, 0, None, loss)
    return _run_pass(_Unchecked(data, data), starts.size - 1, theta, out, plan)


@unchecked_kernel(MATRIX, STRIDED, float64, OUT, *_PLAN)
def predict_dense(
    X: Array,
    theta: Array,
    intercept: float,
    out: Array,
    n_parts: int,
    n_scratch: int,
    memory: int,
    control: int,
) -> float:
    plan = n_parts, n_scratch, memory, control
    return _run_pass(DensePredictions(X, intercept, out), len(X), theta, out[:0], plan)


@unchecked_kernel(*[CONTIGUOUS] * 3, STRIDED, float64, OUT, *_PLAN)
def predict_sparse(
    values: Array,
    columns: Array,
    starts: Array,
    theta: Array,
    intercept: float,
    out: Array,
    n_parts: int,
    n_scratch: int,
    memory: int,
    control: int,
) -> float:
    data = SparseRows(values, columns, starts, theta.size, intercept, 0, None, None)
    plan = n_parts, n_scratch, memory, control
    return _run_pass(_Unchecked(SparsePredictions(data, out), data), out.size, theta, out[:0], plan)


@unchecked_kernel(MATRIX, STRIDED, STRIDED, STRIDED, OUT, *_PLAN)
def of_some_rows(
    X: Array,
    rows: Array,
    theta: Array,
    y: Array,
    out: Array,
    n_parts: int,
    n_scratch: int,
    memory: int,
    control: int,
) -> float:
    is_inside: Any = True
    for row in rows:
        is_inside &= np.uint64(row) < np.uint64(y.size)
    if not is_inside:
        return np.nan
    selection = Selection(RowMajor(X, y, 0, None, None), rows)
    return _run_pass(selection, rows.size, theta, out, (n_parts, n_scratch, memory, control))


@unchecked_kernel(STRIDED, STRIDED, float64, VALUE, OUT)
def of_one_row(x: Array, theta: Array, y: float, loss: LossCode, out: Array) -> float:
    d, whole = x.size, x.size & -LANES
    even = odd = zeros_like(0)
    for j in range(0, whole, LANES):
        even, odd = odd, fma(take_strided(x, j, 1, LANES), take_strided(theta, j, 1, LANES), even)
    if whole < d:
        products = take_strided(x, whole, 1, d - whole) * take_strided(theta, whole, 1, d - whole)
        even = even + keep_first(d - whole, products)
    value, derivative = row_terms(loss, total(even + odd), y)
    for j in range(0, whole, LANES):
        put(out, (0,), j, LANES, (take_strided(x, j, 1, LANES) * derivative,))
    if whole < d:
        put(out, (0,), whole, d - whole, (take_strided(x, whole, 1, d - whole) * derivative,))
    return value
