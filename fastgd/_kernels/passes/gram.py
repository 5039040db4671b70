"""The Gram matrix of the columns [X, ones, y] in float64, packed as a `Quadratic` has it."""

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
from ..runtime.jit import inline, kernel, outline
from ..runtime.pointers import bind
from ..runtime.simd import LANES, Floats, fma, keep_first, transposed, zeros_like
from ..runtime.vectors import add_scaled
from .layouts import Strided
from .quadratic import SQUARE, first_block_row, square_at
from .sweeps import load_at

DEPTH = 128  # rows packed at a time: three panels of them fit in the first cache level
PANEL = (DEPTH + 1) * LANES  # the spare vector keeps panels off each other's cache sets


@outline
def _pack(source: Strided, start: int, count: int, n_panels: int, panels: Floats) -> None:
    """Copy `count` rows into panels of LANES columns, padded with zeros."""
    A, y, ones = source.X, source.y, source.ones
    d = A.shape[1]
    if A.strides[1] == A.itemsize or d == 1:
        distance = 1 + 4096 // (d * A.itemsize)
        for k in range(count):
            row = (start + k,)
            for panel in range(n_panels):
                j = panel * LANES
                prefetch(A, (start + k + distance,), j)
                tile = load_at(A, row, j, ones)
                store(panels, panel * PANEL + k * LANES, tile[0])
    else:
        columns, one, end = A.T, zeros_like(0) + 1.0, start + count
        for panel in range(n_panels):
            j, at = panel * LANES, panel * PANEL - start * LANES
            tile, own = indices(LANES, min(j, d - 1), 1, max(1, d - j)), keep_first(d - j, one)
            rest = fma(1.0, keep_first(d - j + ones, one) - own, zeros_like(tile))
            # The next columns, of the next rows if need be.
            later, lead = (j + LANES, 0) if j + LANES < d else (0, DEPTH)
            for first in range(start, end, LANES):
                prefetch(columns, indices(LANES, later, 1, d - later), first + lead)
                square = load_at(columns, tile, first, 0)
                store_square(panels, at + first * LANES, fma(transposed(square), own, rest))
    at = (d + ones) // LANES * PANEL + (d + ones) % LANES
    if y.size and at < n_panels * PANEL:
        for k in range(count):
            panels[np.uint64(at + k * LANES)] = y[np.uint64(start + k)]


@inline
def _shift(origin: Floats | None, count: int, n_panels: int, panels: Floats) -> None:
    if origin is not None:
        for panel in range(n_panels):
            shift = load(origin, panel * LANES)
            for at in range(panel * PANEL, panel * PANEL + count * LANES, LANES):
                store(panels, at, load(panels, at) - shift)


@inline
def _weigh(weights: Floats | None, start: int, count: int, n_panels: int, panels: Floats) -> None:
    if weights is not None:
        for k in range(count):
            root = math.sqrt(weights[start + k])
            for at in range(k * LANES, n_panels * PANEL, PANEL):
                store(panels, at, load(panels, at) * root)


@inline
def _add_square(matrix: Floats, at: int, square: Any) -> None:
    store_square(matrix, at, fma(1.0, square, load_square(matrix, at)))


@inline
def _add_squares(panels: Floats, count: int, row: int, column: int, matrix: Floats) -> None:
    """Add to three squares of a block row, or to those before the diagonal's end."""
    left, right, at = row * PANEL, column * PANEL, square_at(row, column)
    first = second = third = zeros_like(indices(LANES, 0, 1, 1))
    k = 0
    if column + 2 <= row:  # three fill the registers: 3 + LANES loads feed 3 * LANES products
        while k < count * LANES:
            prefetch(matrix, (at + (k >> 2),), 0)
            factors = scalars(panels, left + k)
            first = fma(factors, load(panels, right + k), first)
            second = fma(factors, load(panels, right + PANEL + k), second)
            third = fma(factors, load(panels, right + 2 * PANEL + k), third)
            k += LANES
        _add_square(matrix, at, first)
        _add_square(matrix, at + SQUARE, second)
        _add_square(matrix, at + 2 * SQUARE, third)
        return
    while column <= row:
        only, right, k = first, column * PANEL, 0
        while k < count * LANES:
            only = fma(scalars(panels, left + k), load(panels, right + k), only)
            k += LANES
        _add_square(matrix, square_at(row, column), only)
        column += 1


@inline
def _add_stripe(job: Any, task: int, worker: int) -> None:
    source, matrices, n_stripes, scratch = job
    m, d = source.X.shape
    n_parts, n_blocks = len(matrices), (d + source.ones + (source.y.size > 0) + LANES - 1) // LANES
    part, stripe, panels = task // n_stripes, task % n_stripes, scratch[worker]
    low = first_block_row(n_blocks, stripe, n_stripes)
    high = first_block_row(n_blocks, stripe + 1, n_stripes)
    start, end = part_of(m, part, n_parts)
    while start < end:
        count = min(DEPTH, end - start)
        _pack(source, start, count, high, panels)
        _shift(source.origin, count, high, panels)
        _weigh(source.weights, start, count, high, panels)
        for column in range(0, high, 3):
            for row in range(max(low, column), high):
                _add_squares(panels, count, row, column, matrices[part])
        start += count


@kernel
def add_gram(
    source: Strided, matrices: Floats, n_stripes: int, scratch: Floats, control: int
) -> None:
    """Add the Gram matrix of each part of the rows to its own row of `matrices`.

    Workers also divide a matrix between them, in stripes, which changes no sum's order.
    """
    job = source, matrices, n_stripes, scratch
    fork_join(bind(_add_stripe, job), len(matrices) * n_stripes, control)


@kernel
def split_gram(matrices: Floats, size: int, offset: Floats, diagonal: Floats) -> float:
    """Add the parts into matrices[0], and move out the row, if any, that follows `size` others.

    For y's row that leaves a `Quadratic`, and a copy of its matrix's diagonal. Return the
    row's own diagonal entry.
    """
    matrix, own = matrices[0], 0.0
    for part in range(1, len(matrices)):
        add_scaled(matrix, matrix.size, 1.0, matrices[part])
    for j in range(size + 1):
        block, place = j // LANES, j % LANES
        at = square_at(size // LANES, block)
        if j < size:
            diagonal[j] = matrix[square_at(block, block) + place * LANES + place]
        if at < matrix.size:
            own = matrix[at + size % LANES * LANES + place]
            matrix[at + size % LANES * LANES + place] = 0.0
            if j < size:
                offset[j] = -own
            if block == size // LANES:  # a diagonal square holds the mirror image too
                matrix[at + place * LANES + size % LANES] = 0.0
    return own
