"""The pass that writes X @ theta + intercept.

Each product is rounded before it is added, and a row's sum has a simple order, so that
`_data.predict` can give the same bits in NumPy without compiling. In contiguous rows there are
LANES interleaved sums, which are then added by halves. Otherwise the columns are added in order.

The pass's "loss" is 0, or NaN if a prediction is not finite.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..runtime.access import indices, load, load_rows, load_tails, prefetch, put, store
from ..runtime.fork_join import part_of, tiles_of
from ..runtime.jit import implements, inline
from ..runtime.simd import LANES, Floats, fma, keep_first, total, totals, zeros_like
from ..runtime.vectors import fill
from .base import LOSS_SUM, sum_part
from .csr import entries, entry
from .layouts import SparseRows
from .sweeps import TILE, Tile


class DensePredictions(NamedTuple):
    """X has contiguous rows or columns."""

    X: NDArray[Any]
    intercept: float
    out: NDArray[Any]


class SparsePredictions(NamedTuple):
    """The rows' `y` is the intercept."""

    data: SparseRows
    out: NDArray[Any]


@inline
def _add_products(tile: Any, factors: Any, sums: Any) -> Any:
    return fma(1.0, fma(tile, factors, zeros_like(tile)), sums)


@inline
def _write(job: DensePredictions, row: int, count: int, sums: Any, check: Any) -> Any:
    predictions = sums + job.intercept
    put(job.out, (0,), row, count, (predictions,))
    return fma(keep_first(count, predictions), 0.0, check)


@inline
def _dot_rows(X: NDArray[Any], rows: Tile, theta: Floats, distance: int) -> Any:
    d, sums, j = X.shape[1], zeros_like(rows), 0
    while j + LANES <= d:
        prefetch(X, rows, j + distance)
        sums, j = _add_products(load_rows(X, rows, j), load(theta, j), sums), j + LANES
    if j < d:
        sums = _add_products(load_tails(X, rows, j, d, 0), load(theta, j), sums)
    return totals(sums)


@inline
def _by_rows(job: DensePredictions, theta: Floats, start: int, end: int) -> Any:
    X, check = job.X, zeros_like(0)
    distance = (LANES + 4096 // (X.shape[1] * X.itemsize)) * (X.strides[0] // X.itemsize)
    for row in range(start, end - LANES + 1, LANES):
        sums = _dot_rows(X, indices(LANES, row, 1, LANES), theta, distance)
        check = _write(job, row, LANES, sums, check)
    for row in range(end - (end - start) % LANES, end):
        check = _write(job, row, 1, _dot_rows(X, (row,), theta, 0), check)
    return check


@inline
def _add_in_order(sums: Any, tile: Any, factors: Any) -> Any:
    x = fma(tile, factors, zeros_like(tile))
    return sums + x[0] + x[1] + x[2] + x[3]


@inline
def _by_columns(job: DensePredictions, theta: Floats, start: int, end: int, sums: Floats) -> Any:
    columns, d, check = job.X.T, job.X.shape[1], zeros_like(0)
    block = min(sums.size & -LANES, 2048)
    for first in range(start, end, block):
        size = min(block, end - first)
        whole = size & -LANES
        fill(sums, size, 0.0)
        for j in range(0, d, TILE):  # past the last column, theta is padded with zeros
            tile = indices(TILE, j, 1, d - j)
            factors = theta[j], theta[j + 1], theta[j + 2], theta[j + 3]
            for i in range(0, whole, LANES):
                x = load_rows(columns, tile, first + i)
                store(sums, i, _add_in_order(load(sums, i), x, factors))
            if whole < size:
                x = load_tails(columns, tile, first + whole, first + size, 0)
                store(sums, whole, _add_in_order(load(sums, whole), x, factors))
        for i in range(0, size, LANES):
            check = _write(job, first + i, min(LANES, size - i), load(sums, i), check)
    return check


@implements(sum_part, DensePredictions)
def _predict_dense(
    job: DensePredictions, theta: Floats, part: int, n_parts: int, out: Floats, scratch: Floats
) -> None:
    X, (start, end) = job.X, tiles_of(0, len(job.X), part, n_parts)
    fill(out, out.size, 0.0)
    if X.strides[1] == X.itemsize or X.shape[1] == 1:
        out[LOSS_SUM] = total(_by_rows(job, theta, start, end))
    else:
        out[LOSS_SUM] = total(_by_columns(job, theta, start, end, scratch))


@implements(sum_part, SparsePredictions)
def _predict_sparse(
    job: SparsePredictions, theta: Floats, part: int, n_parts: int, out: Floats, scratch: Floats
) -> None:
    data, (start, end), check = job.data, part_of(job.out.size, part, n_parts), 0.0
    fill(out, out.size, 0.0)
    for row in range(start, end):
        z = 0.0
        for place in entries(data, row):
            j, value = entry(data, place)
            z += value * theta[j]
        job.out[np.uint64(row)] = z + data.y
        check += (z + data.y) * 0.0
    out[LOSS_SUM] = check
