"""The pass that gives the weighted column sums of (X - theta)², followed by those of X - theta."""

from typing import NamedTuple

from ..runtime.access import indices, load, load_rows, load_tails, prefetch, store
from ..runtime.fork_join import part_of
from ..runtime.jit import implements
from ..runtime.simd import LANES, Floats, add_weighted, fma, keep_first, total, zeros_like
from ..runtime.vectors import add_scaled, fill
from .base import sum_part
from .layouts import ColumnMajor, RowMajor
from .sweeps import TILE, load_at, span_of, weigh, weigh_strided


class RowMoments(NamedTuple):
    data: RowMajor


class ColumnMoments(NamedTuple):
    data: ColumnMajor


@implements(sum_part, RowMoments)
def _sum_by_rows(
    operand: RowMoments, theta: Floats, part: int, n_parts: int, out: Floats, scratch: Floats
) -> None:
    X, width = operand.data.X, theta.size
    m, d = X.shape
    start, end = part_of(m, part, n_parts)
    distance = TILE + 4096 // (d * X.itemsize)
    fill(scratch, out.size, 0.0)
    for first in range(start, end, TILE):
        count = min(TILE, end - first)
        rows = indices(TILE, first, 1, count)
        weights = keep_first(count, weigh(zeros_like(0) + 1.0, operand.data.weights, rows))
        for j in range(0, d, LANES):
            prefetch(X, indices(TILE, first + distance, 1, TILE), j)
            x = load_at(X, rows, j, 0)
            x = fma(-1.0, load(theta, j), x)
            store(scratch, j, add_weighted(load(scratch, j), weights, fma(x, x, zeros_like(x))))
            store(scratch, width + j, add_weighted(load(scratch, width + j), weights, x))
    fill(out, out.size, 0.0)
    add_scaled(out, out.size, 1.0, scratch)


@implements(sum_part, ColumnMoments)
def _sum_by_columns(
    operand: ColumnMoments, theta: Floats, part: int, n_parts: int, out: Floats, scratch: Floats
) -> None:
    columns, weights = operand.data.columns, operand.data.weights
    d, m = columns.shape
    start, whole, end = span_of(*part_of(m, part, n_parts))
    for j in range(d):
        sums = squares = zeros_like(0)
        if start + whole < end:
            spare = end - start - whole
            x = keep_first(spare, load_tails(columns, (j,), start + whole, end, 0)[0] - theta[j])
            sums = weigh_strided(x, weights, start + whole, 1, spare)
            squares = sums * x
        for i in range(start, start + whole, LANES):
            x = load_rows(columns, (j,), i)[0] - theta[j]
            weighted = weigh_strided(x, weights, i, 1, LANES)
            sums, squares = sums + weighted, fma(weighted, x, squares)
        out[j], out[theta.size + j] = total(squares), total(sums)
