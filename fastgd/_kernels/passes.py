"""One pass over a model at theta, giving m times the gradient, and sums for the cost.

A model is dense data, or a `Quadratic` that stands in for it.
"""

from typing import Any, NamedTuple

import numpy as np

from .jit import implements, inline, kernel
from .rows import (
    TILE,
    ColumnMajor,
    RowMajor,
    Span,
    add_gradient,
    add_rows,
    add_scaled,
    dot_rows,
    fill,
    residual,
    spaced,
    span_of,
    weigh,
)
from .simd import (
    LANES,
    Floats,
    Integers,
    add_weighted,
    fma,
    keep_first,
    lane,
    lane_indices,
    load,
    prefetch,
    store,
    take,
    total,
    totals,
    zeros_like,
)
from .team import DONE, next_part

# After the gradient comes one vector of sums. y is measured from y[0], so that its
# variance survives a large mean. y's sums are for dense rows, and ignore weights.
SQUARED_RESIDUALS, Y_SUM, Y_SQUARES = range(3)

BLOCK_ROWS = 2048  # summed apart before they join a total, which keeps long sums accurate
MAX_COLUMN_BLOCK = 512
_PREFETCH_BYTES = 2048


def sum_part(
    model: Any, theta: Floats, part: int, n_parts: int, out: Floats, scratch: Floats
) -> None:
    """Set `out` to one part's share of the sums. Each kind of model implements this.

    Rows skip the gradient if `out` has room only for the sums that follow it.
    """
    raise NotImplementedError


class Given(NamedTuple):
    """The model whose sums were found elsewhere, for the one theta that it is asked about."""

    sums: Floats


@implements(sum_part, Given)
def _copy_given(
    model: Given, theta: Floats, part: int, n_parts: int, out: Floats, scratch: Floats
) -> None:
    for j in range(0, out.size, LANES):
        store(out, j, load(model.sums, j))


@inline
def sum_parts(
    model: Any, theta: Floats, sums: Floats, scratch: Floats, board: Integers, worker: int
) -> None:
    """Leave the total in sums[0]. A helper returns only when it is dismissed.

    `sums` has a row for each part, of theta.size + LANES; `scratch` one for each worker.
    """
    n_parts, size = sums.shape
    part = DONE
    while True:
        part = next_part(board, worker, n_parts, part)
        if part == DONE:
            break
        sum_part(model, theta, part, n_parts, sums[part], scratch[worker])
    if worker == 0:
        for other in range(1, n_parts):
            add_scaled(sums[0], size, 1.0, sums[other])


@kernel
def run_pass(
    model: Any, theta: Floats, sums: Floats, scratch: Floats, board: Integers, worker: int
) -> None:
    sum_parts(model, theta, sums, scratch, board, worker)


@inline
def _add_moments(moments: Any, count: int, residuals: Any, weighted: Any, deviations: Any) -> Any:
    deviations = keep_first(count, deviations)
    squares, y_sum, y_squares = moments
    return (
        fma(residuals, weighted, squares),
        y_sum + deviations,
        fma(deviations, deviations, y_squares),
    )


@inline
def _sum_tiles(
    data: RowMajor, span: Span, tiles: tuple[int, int, int, int], theta: Floats, out: Floats
) -> None:
    """Set `out` to the sums of `count` rows `step` apart, from each row in start:end."""
    row, end, step, count = tiles
    row_bytes = span[2] * data.X.itemsize
    # A long row is prefetched from half a row ahead, or the first cache level would overflow.
    distance = 1 + _PREFETCH_BYTES // row_bytes
    lead = -(span[2] >> 1) if row_bytes > 3 * _PREFETCH_BYTES else 0
    origin = np.float64(data.y[0])
    moments = zeros_like((0, 0, 0))
    gradient = out[: out.size - LANES]
    fill(gradient, gradient.size, 0.0)
    while row < end:
        rows, ahead = spaced(row, step, count), spaced(row + distance, step, count)
        prefetch(data.X, ahead, 0)
        hint = ahead, lead
        residuals, weighted, targets = add_gradient(data, span, rows, count, hint, theta, gradient)
        moments = _add_moments(moments, count, residuals, weighted, targets - origin)
        row += 1
    store(out, gradient.size, totals(moments))


@inline
def _column(data: RowMajor, rows: Any, j: int) -> Any:
    """Return column j of [X, ones, zeros] at the rows, one a lane."""
    d = data.X.shape[1]
    return take(data.X, rows, j) if j < d else zeros_like(0) + np.float64(data.ones and j == d)


@inline
def _sum_across(data: RowMajor, row: int, end: int, theta: Floats, out: Floats) -> None:
    """Like `_sum_tiles`, for up to four columns and whole vectors of rows, one a lane."""
    origin, point = np.float64(data.y[0]), load(theta, 0)
    sums, moments = zeros_like((0, 0, 0, 0)), zeros_like((0, 0, 0))
    distance = 2 * _PREFETCH_BYTES // (data.X.shape[1] * data.X.itemsize)
    while row < end:
        prefetch(data.X, spaced(row + distance, LANES // TILE, TILE), 0)
        rows = lane_indices(row, LANES)
        x = (
            _column(data, rows, 0),
            _column(data, rows, 1),
            _column(data, rows, 2),
            _column(data, rows, 3),
        )
        targets = take(data.y, rows, 0)
        residuals = residual(add_weighted(zeros_like(0), point, x), targets)
        weighted = weigh(residuals, data.weights, rows)
        sums = fma(x, weighted, sums)
        moments = _add_moments(moments, LANES, residuals, weighted, targets - origin)
        row += LANES
    store(out, 0, totals(sums))
    store(out, out.size - LANES, totals(moments))


@implements(sum_part, RowMajor)
def _sum_rows(
    data: RowMajor, theta: Floats, part: int, n_parts: int, out: Floats, scratch: Floats
) -> None:
    m, d = data.X.shape
    row, end = m * part // n_parts, m * (part + 1) // n_parts
    fill(out, out.size, 0.0)
    scratch = scratch[: out.size]
    while d + data.ones <= 4 and end - row >= LANES:
        block_end = row + min(BLOCK_ROWS, (end - row) & -LANES)
        _sum_across(data, row, block_end, theta, scratch)
        add_scaled(out, out.size, 1.0, scratch)
        row = block_end

    # A tile takes a row from each quarter of the part: memory serves four long streams
    # faster than one. The spare rows make one last tile.
    step, spare = (end - row) // TILE, (end - row) % TILE
    quarter_end = row + step
    while row < quarter_end + (spare > 0):
        if row < quarter_end:
            tiles = row, min(row + BLOCK_ROWS // TILE, quarter_end), step, TILE
        else:
            tiles = end - spare, end - spare + 1, 1, spare
        _sum_tiles(data, span_of(0, d), tiles, theta, scratch)
        add_scaled(out, out.size, 1.0, scratch)
        row = tiles[1]


@inline
def _column_block(row_bytes: int) -> int:
    """Return how many rows fit in the first cache level or, failing that, the second."""
    if row_bytes <= 128:
        return MAX_COLUMN_BLOCK // 4
    return max(64, min(MAX_COLUMN_BLOCK, 400_000 // row_bytes & -64))


@implements(sum_part, ColumnMajor)
def _sum_columns(
    data: ColumnMajor, theta: Floats, part: int, n_parts: int, out: Floats, scratch: Floats
) -> None:
    """Take a block of rows that stays in the cache between the two sweeps."""
    columns, y, ones, weights = data
    d, m = columns.shape
    start, end = m * part // n_parts, m * (part + 1) // n_parts
    origin, width = np.float64(y[0]), out.size - LANES
    block = _column_block(d * columns.itemsize)
    fill(out, out.size, 0.0)
    while start < end:
        size = min(block, end - start)
        span = span_of(start, start + size)
        fill(scratch, size, theta[d] if ones else 0.0)
        for j in range(0, d, TILE):
            count = min(TILE, d - j)
            tile = spaced(j, 1, count)
            factors = keep_first(count, take(theta, tile, 0))
            add_rows(columns, tile, span, 0, factors, scratch, (tile, start + size))

        r_sum, moments = zeros_like(0), zeros_like((0, 0, 0))
        for i in range(0, size, LANES):
            count = min(LANES, size - i)
            prefetch(y, (start + size + i,), 0)
            rows = lane_indices(start + i, count)
            targets = take(y, rows, 0)
            residuals = keep_first(count, residual(load(scratch, i), targets))
            weighted = weigh(residuals, weights, rows)
            store(scratch, i, weighted)
            r_sum = r_sum + weighted
            moments = _add_moments(moments, count, residuals, weighted, targets - origin)
        store(out, width, load(out, width) + totals(moments))
        if ones and width:
            out[d] += total(r_sum)

        for j in range(0, d if width else 0, TILE):
            count = min(TILE, d - j)
            tile = spaced(j, 1, count)
            dots = dot_rows(columns, tile, span, 0, scratch, (tile, start + size + (size >> 1)))
            for k in range(count):
                out[j + k] += lane(dots, k)
        start += size
