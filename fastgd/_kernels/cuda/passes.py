"""Passes over dense rows that read X once, and compute in float64.

Each program holds a tile of whole rows in registers. It finds their predictions, and then adds the
same tile, times the loss's derivatives, to its own row of sums. The caller adds those rows in a
fixed order. There are no atomic operations, so results repeat to the bit.
"""

import triton
import triton.language as tl

from .loss import loss_terms


@triton.jit
def _load_tile(X, rows, columns, m, d, down, across, ALIGN: tl.constexpr):
    """The contiguous axis's length and the other's stride are multiples of ALIGN.

    Rounding them changes nothing, but lets the compiler load several entries at once.
    """
    if across == 1:
        d, down = d // ALIGN * ALIGN, down // ALIGN * ALIGN
    else:
        m, across = m // ALIGN * ALIGN, across // ALIGN * ALIGN
    places = X + rows[:, None] * down + columns[None, :].to(tl.int64) * across
    return tl.load(places, (rows < m)[:, None] & (columns < d)[None, :], 0).to(tl.float64)


@triton.jit
def _load(vector, places, size, stride):
    return tl.load(vector + places * stride, places < size, 0).to(tl.float64)


@triton.jit
def sum_rows(
    X, m, d, down, across,
    coef, coef_stride, intercept: tl.float64, scores,
    y, y_stride, shares,
    a: tl.float64, b: tl.float64, c: tl.float64, neutral: tl.float64,
    sums, sums_stride,
    KIND: tl.constexpr, WITH_GRADIENT: tl.constexpr, PIECES: tl.constexpr,
    ALIGN: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    """Set a row of `sums` to the intercept's gradient, the coefficients' and the loss, times scale.

    The loss has the code (KIND, a, b, c). If a row is wider than a tile, `scores` has X @ coef, and
    the grid's second axis covers the columns. A row of weight 0 is predicted as `neutral` times y,
    where its loss cannot overflow.
    """
    WIDTH: tl.constexpr = COLUMNS // PIECES
    a = tl.full((), a, tl.float64)  # Triton's interpreter ignores the annotation
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, WIDTH)
    factors, gradient = (), ()
    for k in tl.static_range(PIECES):
        factors += (_load(coef, columns + k * WIDTH, d, coef_stride),)
        gradient += (tl.zeros((ROWS, WIDTH), tl.float64),)
    losses, slopes = tl.zeros((ROWS,), tl.float64), tl.zeros((ROWS,), tl.float64)
    for tile in tl.range(tl.program_id(0), tl.cdiv(m, ROWS), tl.num_programs(0), num_stages=STAGES):
        rows = tl.cast(tile, tl.int64) * ROWS + tl.arange(0, ROWS)
        entries, products = (), tl.zeros((ROWS, WIDTH), tl.float64)
        for k in tl.static_range(PIECES):
            entries += (_load_tile(X, rows, columns + k * WIDTH, m, d, down, across, ALIGN),)
            products += entries[k] * factors[k][None, :]
        targets = _load(y, rows, m, y_stride)
        if scores is None:
            z = tl.sum(products, 1) + intercept
        else:
            z = _load(scores, rows, m, 1) + intercept
        if shares is not None:
            share = _load(shares, rows, m, 1)
            z = tl.where(share > 0, z, z * 0 + targets * neutral)
        if KIND is None:
            value, slope = loss_terms(None, z, targets)
        else:
            value, slope = loss_terms((KIND, a, b, c), z, targets)
        if shares is not None:
            value, slope = value * share, slope * share
        slope = tl.where(rows < m, slope, 0)
        losses += tl.where(rows < m, value, 0)
        slopes += slope
        if WITH_GRADIENT:
            added = ()
            for k in tl.static_range(PIECES):
                added += (gradient[k] + entries[k] * slope[:, None],)
            gradient = added
    factor = 1 / tl.cast(m, tl.float64) if shares is None else 1
    out = sums + tl.program_id(0).to(tl.int64) * sums_stride
    for k in tl.static_range(PIECES):
        places = columns + k * WIDTH
        tl.store(out + 1 + places, tl.sum(gradient[k], 0) * factor, places < d)
    if tl.program_id(1) == 0:
        tl.store(out, tl.sum(slopes) * factor)
        tl.store(out + 1 + d, tl.sum(losses) * factor)


@triton.jit
def predict_rows(
    X, m, d, down, across, coef, coef_stride, intercept: tl.float64, out,
    ALIGN: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    """Set `out` to X @ coef + intercept."""
    for tile in range(tl.program_id(0), tl.cdiv(m, ROWS), tl.num_programs(0)):
        rows = tl.cast(tile, tl.int64) * ROWS + tl.arange(0, ROWS)
        products = tl.zeros((ROWS, COLUMNS), tl.float64)
        for first in range(0, d, COLUMNS):
            columns = first + tl.arange(0, COLUMNS)
            entries = _load_tile(X, rows, columns, m, d, down, across, ALIGN)
            products += entries * _load(coef, columns, d, coef_stride)[None, :]
        tl.store(out + rows, tl.sum(products, 1) + intercept, rows < m)


@triton.jit
def sum_deviations(
    X, m, d, down, across, origin, shares, sums,
    ALIGN: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    """Set a row of `sums` to the columns' sums of X - origin, and then of its squares."""
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    centre = _load(origin, columns, d, 1)
    firsts, seconds = tl.zeros((ROWS, COLUMNS), tl.float64), tl.zeros((ROWS, COLUMNS), tl.float64)
    for tile in range(tl.program_id(0), tl.cdiv(m, ROWS), tl.num_programs(0)):
        rows = tl.cast(tile, tl.int64) * ROWS + tl.arange(0, ROWS)
        deviations = _load_tile(X, rows, columns, m, d, down, across, ALIGN) - centre[None, :]
        if shares is None:
            share = tl.where(rows < m, 1 / tl.cast(m, tl.float64), 0)
        else:
            share = _load(shares, rows, m, 1)
        weighted = deviations * share[:, None]
        firsts += weighted
        seconds += weighted * deviations
    out = sums + tl.program_id(0).to(tl.int64) * 2 * d + columns
    tl.store(out, tl.sum(firsts, 0), columns < d)
    tl.store(out + d, tl.sum(seconds, 0), columns < d)
