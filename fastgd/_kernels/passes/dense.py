"""The pass over dense rows, in C order and in F order."""

from typing import Any

from numpy.typing import NDArray

from ..runtime.access import (
    NARROW,
    indices,
    load,
    load_columns,
    load_rows,
    prefetch,
    shifted,
    store,
    take,
)
from ..runtime.fork_join import tiles_of
from ..runtime.jit import implements, inline
from ..runtime.simd import (
    LANES,
    Floats,
    add_weighted,
    drop_first,
    fma,
    keep_first,
    padded,
    total,
    totals,
    zeros_like,
)
from ..runtime.vectors import add_scaled, fill
from .base import BLOCK_ROWS, sum_part
from .layouts import ColumnMajor, RowMajor
from .sweeps import (
    CACHED_BYTES,
    NEAR_BYTES,
    NO_HINT,
    PAIR,
    TILE,
    Span,
    Tile,
    add_gradients,
    add_rows,
    apply_loss,
    dot_rows,
    predict_rows,
    span_of,
    target_at,
)

MAX_COLUMN_BLOCK = 4096
_NARROW_AHEAD = 256  # rows


def _narrow_columns(data: Any, row: int, tile: Tile) -> Any:
    """Return a vector of LANES rows for each column of X. Spare vectors hold anything finite."""
    raise NotImplementedError


@implements(_narrow_columns, RowMajor)
def _pick_columns(data: RowMajor, row: int, tile: Tile) -> Any:
    prefetch(data.X, indices(NARROW, row + _NARROW_AHEAD, LANES // NARROW, NARROW), 0)
    return load_columns(data.X, row)


@implements(_narrow_columns, ColumnMajor)
def _read_columns(data: ColumnMajor, row: int, tile: Tile) -> Any:
    prefetch(data.columns, tile, row + _NARROW_AHEAD)
    return load_rows(data.columns, tile, row)


@inline
def _sum_narrow(
    data: Any, d: int, tile: Tile, row: int, end: int, theta: Floats, out: Floats
) -> int:
    """Add to `out` the sums for X of few columns, with a row in each lane. Return the row reached.

    Fewer than LANES rows are left over.
    """
    origin, width = target_at(data.y, 0), out.size - LANES
    point, intercept = keep_first(d, load(theta, 0)), theta[d] if data.ones else 0.0
    while end - row >= LANES:
        block_end = row + min(BLOCK_ROWS, (end - row) & -LANES)
        sums, intercept_sum, moments = zeros_like(tile), zeros_like(0), zeros_like((0, 0, 0))
        while row < block_end:
            prefetch(data.y, (row + _NARROW_AHEAD,), 0)
            x = _narrow_columns(data, row, tile)
            predictions = add_weighted(zeros_like(0) + intercept, point, x)
            weighted, moments = apply_loss(data, row, 1, LANES, predictions, origin, moments)
            sums, intercept_sum = fma(x, weighted, sums), intercept_sum + weighted
            row += LANES
        store(out, width, load(out, width) + totals(moments))
        if width:
            store(out, 0, load(out, 0) + keep_first(d, totals(sums)))
            out[d] += total(intercept_sum) if data.ones else 0.0
    return row


@inline
def _sum_tiles(
    data: RowMajor, whole: int, first: Tile, step: int, count: int, n_tiles: int, work: Any
) -> None:
    """Add the sums of `n_tiles` tiles, from the `first`. Each has `count` rows, `step` apart."""
    X, origin, rows, (theta, out, scratch) = data.X, target_at(data.y, 0), first, work
    (m, d), gradient = X.shape, scratch[: out.size - LANES]
    span, row_bytes = (0, whole, d), d * X.itemsize
    advance = count if step == 1 else 1
    lead = advance + (4096 if step == 1 else 2048) // row_bytes
    distance = lead * (X.strides[0] // X.itemsize)  # in items, so it can serve as a column
    if m * row_bytes < (NEAR_BYTES if step == 1 else CACHED_BYTES):
        distance = NO_HINT  # the processor keeps up with several streams from the cache
    for done in range(0, n_tiles, BLOCK_ROWS // LANES):
        fill(gradient, gradient.size, 0.0)
        moments = zeros_like((0, 0, 0))
        for _ in range(min(BLOCK_ROWS // LANES, n_tiles - done)):
            if distance != NO_HINT:
                prefetch(X, rows, distance + whole)
            if gradient.size:
                predictions = predict_rows(data, span, rows, (rows, distance), theta)
            else:
                predictions = dot_rows(X, rows, span, data.ones, theta, (rows, distance))
            weighted, moments = apply_loss(data, rows[0], step, count, predictions, origin, moments)
            if gradient.size:
                add_gradients(data, span, rows, (rows, distance), weighted, gradient)
            rows = shifted(rows, advance)
        store(scratch, gradient.size, totals(moments))
        add_scaled(out, out.size, 1.0, scratch)


@implements(sum_part, RowMajor)
def _sum_rows(
    data: RowMajor, theta: Floats, part: int, n_parts: int, out: Floats, scratch: Floats
) -> None:
    m, d = data.X.shape
    row, end = tiles_of(0, m, part, n_parts)
    fill(out, out.size, 0.0)
    if d <= NARROW and data.X.strides[0] == d * data.X.itemsize:
        row = _sum_narrow(data, d, indices(NARROW, 0, 1, d), row, end, theta, out)

    # For short rows, a constant `whole` lets LLVM remove the inner loops. A tile of longer rows
    # takes one from each of several ranges, since memory is fastest with several streams.
    whole, work, row_bytes = d & -LANES, (theta, out, scratch), d * data.X.itemsize
    is_far = m * row_bytes >= CACHED_BYTES and 160 <= row_bytes <= 4096
    n_tiles, spare = divmod(end - row, TILE if is_far else LANES)
    run = indices(LANES, row, 1, LANES)
    if is_far:
        _sum_tiles(data, whole, indices(TILE, row, n_tiles, TILE), n_tiles, TILE, n_tiles, work)
    elif whole == 0:
        _sum_tiles(data, 0, run, 1, LANES, n_tiles, work)
    elif whole == LANES:
        _sum_tiles(data, LANES, run, 1, LANES, n_tiles, work)
    elif whole == 2 * LANES:
        _sum_tiles(data, 2 * LANES, run, 1, LANES, n_tiles, work)
    else:
        _sum_tiles(data, whole, indices(LANES, row, n_tiles, LANES), n_tiles, LANES, n_tiles, work)
    if spare:
        _sum_tiles(data, whole, indices(LANES, end - spare, 1, spare), 1, spare, 1, work)


@inline
def _tiled(d: int) -> int:
    """Return how many columns go in tiles of LANES. The rest, at most half a tile, go in pairs.

    A last tile that would pass the end of X is moved back, to overlap the one before.
    """
    return padded(d - LANES // 2) if d >= LANES else 0


@inline
def _add_columns(columns: NDArray[Any], span: Span, theta: Floats, ahead: int, out: Floats) -> None:
    """Add theta @ columns[:, span] to `out`."""
    d = len(columns)
    for j in range(0, _tiled(d), LANES):
        tile = indices(LANES, min(j, d - LANES), 1, LANES)
        factors = drop_first(j - tile[0], load(theta, tile[0]))
        add_rows(columns, tile, span, 0, factors, out, (tile, ahead))
    for j in range(_tiled(d), d, PAIR):
        pair = indices(PAIR, j, 1, d - j)
        factors = keep_first(d - j, take(theta, pair, 0))
        add_rows(columns, pair, span, 0, factors, out, (pair, ahead))


@inline
def _dot_columns(
    columns: NDArray[Any], span: Span, derivatives: Floats, ahead: int, out: Floats
) -> None:
    """Add columns[:, span] @ errors to `out`. The last columns are still cached, so go first."""
    d = len(columns)
    for j in range(_tiled(d), d, PAIR):
        pair = indices(PAIR, j, 1, d - j)
        dots = dot_rows(columns, pair, span, 0, derivatives, (pair, ahead))
        store(out, j, load(out, j) + keep_first(d - j, dots))
    for j in range(_tiled(d) - LANES, -1, -LANES):
        tile = indices(LANES, min(j, d - LANES), 1, LANES)
        dots = dot_rows(columns, tile, span, 0, derivatives, (tile, ahead))
        store(out, tile[0], load(out, tile[0]) + drop_first(j - tile[0], dots))


@inline
def _plan_block(columns: NDArray[Any], has_two_sweeps: bool) -> tuple[int, int, int]:
    """Return how many rows to take at a time, and how many items ahead each sweep prefetches."""
    d, itemsize = len(columns), columns.itemsize
    n_bytes = columns.size * itemsize
    if n_bytes >= CACHED_BYTES and d * itemsize <= 1024:
        block = 1024 // itemsize if d <= 32 else 256  # the cache has room for the next too
        return (block, block, block) if has_two_sweeps else (MAX_COLUMN_BLOCK, 0, 0)
    if n_bytes > 4 * NEAR_BYTES and d * itemsize > 512:
        # These runs are too short for the hardware to prefetch, so each tile prefetches the next.
        tile = LANES * (columns.strides[0] // itemsize)
        # A block of very many columns leaves the cache anyway, so its runs may as well be longer.
        return (2048 if d <= 4096 else 8192) // itemsize, tile, -tile
    return 256 if d <= 32 else 1024, 0, 0


@inline
def _hinted(start: int, lead: int) -> int:
    return start + lead if lead else NO_HINT


@implements(sum_part, ColumnMajor)
def _sum_columns(
    data: ColumnMajor, theta: Floats, part: int, n_parts: int, out: Floats, scratch: Floats
) -> None:
    """Work on blocks of rows that are small enough to stay cached between the two sweeps."""
    columns, ones, (d, m) = data.columns, data.ones, data.columns.shape
    start, end = tiles_of(0, m, part, n_parts)
    origin, width = target_at(data.y, 0), out.size - LANES
    block, first_lead, second_lead = _plan_block(columns, width > 0)
    fill(out, out.size, 0.0)
    if d <= NARROW:
        start = _sum_narrow(data, d, indices(NARROW, 0, 1, d), start, end, theta, out)
    elif d <= LANES:
        start = _sum_narrow(data, d, indices(LANES, 0, 1, d), start, end, theta, out)
    while start < end:
        size = min(block, end - start)
        span = span_of(start, start + size)
        fill(scratch, size, theta[d] if ones else 0.0)
        _add_columns(columns, span, theta, _hinted(start, first_lead), scratch)

        intercept_sum, moments = zeros_like(0), zeros_like((0, 0, 0))
        for i in range(0, size, LANES):
            prefetch(data.y, (start + size + i,), 0)
            count, predictions = min(LANES, size - i), load(scratch, i)
            weighted, moments = apply_loss(data, start + i, 1, count, predictions, origin, moments)
            store(scratch, i, weighted)
            intercept_sum = intercept_sum + weighted
        store(out, width, load(out, width) + totals(moments))
        if width:
            _dot_columns(columns, span, scratch, _hinted(start, second_lead), out)
            out[d] += total(intercept_sum) if ones else 0.0
        start += size
