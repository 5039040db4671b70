"""The two sweeps over a few dense rows that make a gradient: X @ theta, then derivatives @ X.

Parameters are padded to whole vectors, with the intercept after the coefficients.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..model.loss import loss_terms
from ..runtime.access import (
    halves,
    load,
    load_rows,
    load_tails,
    prefetch,
    present,
    store,
    take,
    take_strided,
)
from ..runtime.elementary import if_positive
from ..runtime.jit import inline
from ..runtime.simd import LANES, Floats, add_weighted, fma, keep_first, lane, totals, zeros_like
from .layouts import RowMajor

# A tile is the rows that one sweep takes together, loading each vector of theta once for all.
# Tiles have LANES rows where there are enough, and otherwise one of these sizes.
TILE, PAIR = 4, 2
MAX_LOOKAHEAD = 64
# Data of these sizes is likely to fit in the L2 and the L3 cache.
NEAR_BYTES, CACHED_BYTES = 2**19, 2**24
Tile = tuple[int, ...]
Span = tuple[int, int, int]  # first column, how many fill whole vectors, and the end
Hint = tuple[Tile, int]  # rows for a sweep to prefetch, and the column to start from
NO_HINT = -1  # in place of that column


@inline
def lookahead(data: RowMajor) -> int:
    """Return how many sampled rows ahead to prefetch, or 0 if X is likely to be cached."""
    row_bytes = data.X.shape[1] * data.X.itemsize
    if len(data.X) * row_bytes < NEAR_BYTES:
        return 0
    return max(LANES, min(MAX_LOOKAHEAD, 8192 // row_bytes))


@inline
def prefetch_rows(data: RowMajor, span: Span, rows: Tile, distance: int) -> int:
    """Prefetch the parts of sampled rows that the sweeps do not: their tails, y and the weights.

    Return the column for the sweeps' `Hint`.
    """
    if not distance:
        return NO_HINT
    # A processor waits for all of a masked load's vector, even what lies past the row.
    tail = (span[2] + data.ones - 1) & -LANES
    prefetch(data.X, rows, tail)
    prefetch(data.X, rows, tail + LANES - 1)
    prefetch(data.y, rows, 0)
    prefetch(present(data.weights), rows, 0)
    return 0


@inline
def span_of(start: int, end: int) -> Span:
    return start, (end - start) & -LANES, end


@inline
def weigh(values: Any, weights: Floats | None, rows: Any) -> Any:
    """Return a vector with each lane times its row's weight. At weight 0, even inf gives 0."""
    if weights is None:
        return values
    own = take(present(weights), rows, 0)
    return if_positive(own, values * own, 0.0)


@inline
def weigh_strided(values: Any, weights: Floats | None, first: int, step: int, count: int) -> Any:
    """Like `weigh`, for evenly spaced rows."""
    if weights is None:
        return values
    return values * take_strided(present(weights), first, step, count)


@inline
def _weigh_terms(terms: Any, weights: Floats | None, row: int, step: int, count: int) -> Any:
    """A row of weight 0 gives the third term, which is 0 even if its loss has overflowed.

    It is NaN if the row has a value that is not finite, so that this still shows.
    """
    values, derivatives, weightless = terms
    if weights is None:
        return values, derivatives
    own = take_strided(present(weights), row, step, count)
    return if_positive(own, values * own, weightless), if_positive(own, derivatives * own, 0.0)


@inline
def apply_loss(
    data: Any, row: int, step: int, count: int, predictions: Any, origin: float, moments: Any
) -> tuple[Any, Any]:
    """Return the weighted derivatives at evenly spaced rows, and `moments` with their sums added.

    `moments` has a vector of partial sums for each of LOSS_SUM, Y_SUM and Y_SQUARES.
    """
    targets = take_strided(data.y, row, step, count)
    values, derivatives = loss_terms(data.loss, predictions, targets)
    terms = values, derivatives, (predictions - targets) * 0.0
    values, derivatives = _weigh_terms(terms, data.weights, row, step, count)
    deviations, (loss_sum, y_sum, y_squares) = keep_first(count, targets - origin), moments
    return keep_first(count, derivatives), (
        loss_sum + keep_first(count, values),
        y_sum + deviations,
        fma(deviations, deviations, y_squares),
    )


@inline
def target_at(y: Any, row: int) -> float:
    return lane(take(y, (row,), 0), 0)


@inline
def weight_at(weights: Floats | None, row: int) -> float:
    if weights is None:
        return 1.0
    return present(weights)[np.uint64(row)]


@inline
def load_at(X: NDArray[Any], rows: Tile, j: int, ones: int) -> Any:
    """Return a vector's worth of [X, ones, zeros] from column j, for each row."""
    d = X.shape[1]
    return load_rows(X, rows, j) if j + LANES <= d else load_tails(X, rows, j, d, ones)


@inline
def first_half(hint: Hint) -> Hint:
    """Return the half of a hint's rows that the first sweep prefetches."""
    return halves(hint[0])[0], hint[1]


@inline
def second_half(hint: Hint) -> Hint:
    return halves(hint[0])[1], hint[1]


@inline
def prefetch_hint(X: NDArray[Any], hint: Hint, j: int) -> None:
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
        prefetch_hint(X, hint, j)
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
        prefetch_hint(X, hint, j)
        store(out, j, add_weighted(load(out, j), weights, load_rows(X, rows, start + j)))
        j += LANES


@inline
def predict_rows(data: RowMajor, span: Span, rows: Tile, hint: Hint, theta: Floats) -> Any:
    """Return the rows' predictions, and prefetch half of the hint's rows.

    `add_gradients` prefetches the other half, so memory stays busy while it reads from the cache.
    """
    return dot_rows(data.X, rows, span, data.ones, theta, first_half(hint))


@inline
def add_gradients(
    data: RowMajor, span: Span, rows: Tile, hint: Hint, derivatives: Any, out: Floats
) -> None:
    add_rows(data.X, rows, span, data.ones, derivatives, out, second_half(hint))
