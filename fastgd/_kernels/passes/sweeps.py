"""The two sweeps over dense rows that every gradient is made of.

Parameters are padded to whole vectors, with the intercept after the coefficients.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..runtime.access import (
    halves,
    load,
    load_rows,
    load_tails,
    prefetch,
    put,
    store,
    take,
    take_run,
)
from ..runtime.jit import inline
from ..runtime.simd import LANES, Floats, add_weighted, fma, lane, totals, zeros_like
from .layouts import RowMajor

# Rows in a sweep: each vector of parameters is loaded once for all of them. Long runs of rows
# go LANES at a time, and what is left over in these.
TILE, PAIR = 4, 2
MAX_LOOKAHEAD = 64
# Data this small is likely to be in the second or the third level of the cache.
NEAR_BYTES, CACHED_BYTES = 2**19, 2**24
Tile = tuple[int, ...]
Span = tuple[int, int, int]  # first column, how many fill whole vectors, and the end
Hint = tuple[Tile, int]  # rows for a sweep to prefetch, from a column on
NO_HINT = -1  # in place of that column


@inline
def lookahead(data: RowMajor) -> int:
    """Return how many scattered rows early to ask for one, or 0 if all are likely to be near."""
    row_bytes = data.X.shape[1] * data.X.itemsize
    if len(data.X) * row_bytes < NEAR_BYTES:
        return 0
    return max(LANES, min(MAX_LOOKAHEAD, 8192 // row_bytes))


@inline
def request(data: RowMajor, span: Span, rows: Tile, distance: int) -> int:
    """Prefetch what the sweeps leave out of scattered rows: their tails, y and the weights.

    Return the column for the sweeps' hints.
    """
    if not distance:
        return NO_HINT
    # A processor waits for all of a masked load's vector, even what lies past the row.
    tail = (span[2] + data.ones - 1) & -LANES
    prefetch(data.X, rows, tail)
    prefetch(data.X, rows, tail + LANES - 1)
    prefetch(data.y, rows, 0)
    prefetch(data.weights, rows, 0)
    return 0


@inline
def span_of(start: int, end: int) -> Span:
    return start, (end - start) & -LANES, end


@inline
def residual(prediction: Any, target: Any) -> Any:
    """Return the loss's derivative in the prediction."""
    return prediction - target


@inline
def weigh(values: Any, weights: Floats | None, rows: Any) -> Any:
    """Return a vector with each lane times its row's weight."""
    if weights is None:
        return values
    return values * take(weights, rows, 0)


@inline
def weigh_run(values: Any, weights: Floats | None, first: int, step: int, count: int) -> Any:
    """Like `weigh`, for evenly spaced rows."""
    if weights is None:
        return values
    return values * take_run(weights, first, step, count)


@inline
def keep(out: NDArray[Any] | None, row: int, step: int, count: int, residuals: Any) -> None:
    """Write out the residuals of evenly spaced rows, if they are wanted."""
    if out is None:
        return
    if step == 1:
        put(out, (0,), row, count, (residuals,))
    else:
        for k in range(count):
            out[np.uint64(row + k * step)] = lane(residuals, k)


@inline
def target_at(y: Any, row: int) -> float:
    return lane(take(y, (row,), 0), 0)


@inline
def weight_at(weights: Floats | None, row: int) -> float:
    if weights is None:
        return 1.0
    return weights[np.uint64(row)]


@inline
def load_at(X: NDArray[Any], rows: Tile, j: int, ones: int) -> Any:
    """Return a vector's worth of [X, ones, zeros] from column j, for each row."""
    d = X.shape[1]
    return load_rows(X, rows, j) if j + LANES <= d else load_tails(X, rows, j, d, ones)


@inline
def early(hint: Hint) -> Hint:
    """Return the half of a hint that the first of two sweeps follows."""
    return halves(hint[0])[0], hint[1]


@inline
def late(hint: Hint) -> Hint:
    return halves(hint[0])[1], hint[1]


@inline
def follow(X: NDArray[Any], hint: Hint, j: int) -> None:
    if hint[1] != NO_HINT:
        prefetch(X, hint[0], hint[1] + j)


@inline
def dot_rows(X: NDArray[Any], rows: Tile, span: Span, ones: int, vector: Floats, hint: Hint) -> Any:
    """Return X[rows, span] @ vector, in a vector's first lanes."""
    start, whole, end = span
    sums = zeros_like(rows)
    if start + whole < end + ones:
        sums = fma(load_tails(X, rows, start + whole, end, ones), load(vector, whole), sums)
    j = 0
    while j < whole:
        follow(X, hint, j)
        sums = fma(load_rows(X, rows, start + j), load(vector, j), sums)
        j += LANES
    return totals(sums)


@inline
def add_rows(
    X: NDArray[Any], rows: Tile, span: Span, ones: int, weights: Any, out: Floats, hint: Hint
) -> None:
    """Add weights @ X[rows, span] to `out`."""
    start, whole, end = span
    if start + whole < end + ones:
        tails = load_tails(X, rows, start + whole, end, ones)
        store(out, whole, add_weighted(load(out, whole), weights, tails))
    j = 0
    while j < whole:
        follow(X, hint, j)
        store(out, j, add_weighted(load(out, j), weights, load_rows(X, rows, start + j)))
        j += LANES


@inline
def predict_rows(data: RowMajor, span: Span, rows: Tile, hint: Hint, theta: Floats) -> Any:
    """The first of two sweeps, which each prefetch half of the hint's rows.

    So memory stays busy while `add_gradients` reads from the cache.
    """
    return dot_rows(data.X, rows, span, data.ones, theta, early(hint))


@inline
def add_gradients(
    data: RowMajor, span: Span, rows: Tile, hint: Hint, errors: Any, out: Floats
) -> None:
    add_rows(data.X, rows, span, data.ones, errors, out, late(hint))
