"""A pass that sums the squares of each column."""

from typing import NamedTuple

from .jit import implements
from .passes import sum_part
from .rows import TILE, ColumnMajor, RowMajor, add_scaled, fill, spaced, span_of
from .simd import (
    LANES,
    Floats,
    add_weighted,
    fma,
    keep_first,
    load,
    load_rows,
    load_tails,
    store,
    total,
    zeros_like,
)


class RowSquares(NamedTuple):
    data: RowMajor


class ColumnSquares(NamedTuple):
    data: ColumnMajor


@implements(sum_part, RowSquares)
def _sum_by_rows(
    model: RowSquares, theta: Floats, part: int, n_parts: int, out: Floats, scratch: Floats
) -> None:
    X = model.data.X
    m, d = X.shape
    start, end = m * part // n_parts, m * (part + 1) // n_parts
    fill(scratch, d, 0.0)
    for first in range(start, end, TILE):
        count = min(TILE, end - first)
        rows, weights = spaced(first, 1, count), keep_first(count, zeros_like(0) + 1.0)
        for j in range(0, d, LANES):
            x = load_rows(X, rows, j) if j + LANES <= d else load_tails(X, rows, j, d, 0)
            store(scratch, j, add_weighted(load(scratch, j), weights, fma(x, x, zeros_like(x))))
    fill(out, out.size, 0.0)
    add_scaled(out, d, 1.0, scratch)


@implements(sum_part, ColumnSquares)
def _sum_by_columns(
    model: ColumnSquares, theta: Floats, part: int, n_parts: int, out: Floats, scratch: Floats
) -> None:
    columns = model.data.columns
    d, m = columns.shape
    start, whole, end = span_of(m * part // n_parts, m * (part + 1) // n_parts)
    for j in range(d):
        x = load_tails(columns, (j,), start + whole, end, 0)[0]
        squares = x * x
        for i in range(start, start + whole, LANES):
            x = load_rows(columns, (j,), i)[0]
            squares = fma(x, x, squares)
        out[j] = total(squares)
