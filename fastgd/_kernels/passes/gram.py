"""The Gram matrix of the columns [X, ones, y] in float64, packed as `Quadratic.matrix` is.

As in a BLAS, rows are copied into panels that stay in the cache, and multiplied in registers.
Shifting, weighting and widening float32 happen during that copy, so X is read only once.
"""

import math
from typing import Any

import numpy as np

from ..runtime.access import (
    indices,
    load,
    load_square,
    prefetch,
    scalars,
    store,
    store_square,
)
from ..runtime.fork_join import fork_join, part_of
from ..runtime.jit import inline, kernel
from ..runtime.pointers import bind
from ..runtime.simd import LANES, Floats, add_products, fma, zeros_like
from .layouts import Strided
from .panels import pack_rows, panel_size
from .quadratic import SQUARE, first_block_row, square_at
from .sweeps import weight_at

DEPTH = 128  # rows packed at a time: three panels of them fit in the L1 cache
PANEL = panel_size(DEPTH)


@inline
def _pack(source: Strided, start: int, count: int, n_panels: int, panels: Floats) -> None:
    """Copy `count` rows of [X, ones, y], less the origin, into panels."""
    X, y, ones, origin = source.X, source.y, source.ones, source.origin
    d = X.shape[1]
    pack_rows(X, ones, origin, None, start, count, (n_panels, PANEL), panels)
    at = (d + ones) // LANES * PANEL + (d + ones) % LANES
    if y.size and at < n_panels * PANEL:
        for k in range(count):
            panels[np.uint64(at + k * LANES)] = y[np.uint64(start + k)] - origin[d + ones]


@inline
def _weigh(weights: Floats | None, start: int, count: int, n_panels: int, panels: Floats) -> None:
    if weights is not None:
        for k in range(count):
            root = math.sqrt(weight_at(weights, start + k))
            for at in range(k * LANES, n_panels * PANEL, PANEL):
                store(panels, at, load(panels, at) * root)


@inline
def _add_square(matrix: Floats, at: int, square: Any) -> None:
    store_square(matrix, at, fma(1.0, square, load_square(matrix, at)))


@inline
def _add_squares(panels: Floats, count: int, row: int, column: int, matrix: Floats) -> None:
    """Add to three squares of a block row, or to as many as are left up to the diagonal."""
    left, right, at = row * PANEL, column * PANEL, square_at(row, column)
    zeros, k = zeros_like(indices(LANES, 0, 1, 1)), 0
    if column + 2 <= row:  # three fill the registers: 3 + LANES loads feed 3 * LANES products
        squares = zeros, zeros, zeros
        while k < count * LANES:
            prefetch(matrix, (at + (k >> 2),), 0)
            j = right + k
            tile = load(panels, j), load(panels, j + PANEL), load(panels, j + 2 * PANEL)
            squares, k = add_products(scalars(panels, left + k), tile, squares), k + LANES
        _add_square(matrix, at, squares[0])
        _add_square(matrix, at + SQUARE, squares[1])
        _add_square(matrix, at + 2 * SQUARE, squares[2])
        return
    while column <= row:
        only, right, k = zeros, column * PANEL, 0
        while k < count * LANES:
            only = fma(scalars(panels, left + k), load(panels, right + k), only)
            k += LANES
        _add_square(matrix, square_at(row, column), only)
        column += 1


@inline
def _add_band(job: Any, task: int, worker: int) -> None:
    source, matrices, n_bands, scratch = job
    m, d = source.X.shape
    n_parts, n_blocks = len(matrices), (d + source.ones + (source.y.size > 0) + LANES - 1) // LANES
    part, band, panels = task // n_bands, task % n_bands, scratch[worker]
    low = first_block_row(n_blocks, band, n_bands)
    high = first_block_row(n_blocks, band + 1, n_bands)
    start, end = part_of(m, part, n_parts)
    while start < end:
        count = min(DEPTH, end - start)
        _pack(source, start, count, high, panels)
        _weigh(source.weights, start, count, high, panels)
        for column in range(0, high, 3):
            for row in range(max(low, column), high):
                _add_squares(panels, count, row, column, matrices[part])
        start += count


@kernel
def add_gram(
    source: Strided, matrices: Floats, n_bands: int, scratch: Floats, control: int
) -> None:
    """Add the Gram matrix of each part of the rows to its own row of `matrices`.

    Workers also divide each matrix into bands of block rows, which changes no sum's order.
    """
    job = source, matrices, n_bands, scratch
    fork_join(bind(_add_band, job), len(matrices) * n_bands, control)
