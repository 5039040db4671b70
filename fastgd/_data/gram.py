"""Build a Gram matrix: within a memory budget, on threads, and open to Ctrl-C."""

from typing import NamedTuple

import numpy as np

from .._kernels.passes.gram import DEPTH, PANEL, add_gram, split_gram
from .._kernels.passes.layouts import Strided
from .._kernels.passes.quadratic import Quadratic, square_at
from .._kernels.runtime.fork_join import HAND_OFF, request_workers, run_parallel
from .._kernels.runtime.simd import LANES, Floats, aligned_rows, aligned_zeros, padded
from . import cost_model
from .passes import PAGE_ITEMS

BUDGET_BYTES = 128 * 2**20
_SHARE_OF_X = 1 / 8


class Gram(NamedTuple):
    """The model AᵀA @ theta - Aᵀy, its matrix's diagonal, and yᵀy."""

    model: Quadratic
    diagonal: Floats
    y_squares: float


def _triangle(size: int) -> int:
    return square_at(-(-size // LANES), 0)


def fits_budget(n_items: int, x_bytes: int) -> bool:
    return 8 * n_items <= BUDGET_BYTES or 8 * n_items <= x_bytes * _SHARE_OF_X


def is_affordable(size: int, x_bytes: int) -> bool:
    return fits_budget(_triangle(size + 1), x_bytes)


def build_gram(blocks: list[Strided], n_threads: int) -> Gram:
    """Return the sums over all blocks' rows. The first block is the largest."""
    A, y, ones = blocks[0][:3]
    m, size = len(A), A.shape[1] + ones
    columns = size + (y.size > 0)
    width, n_items = padded(columns), _triangle(columns)
    total = cost_model.gram_matrix(m, width)
    n_parts = n_workers = n_stripes = 1
    step, panels = m, width // LANES * PANEL
    if total > HAND_OFF:
        # Parts of the rows each need a matrix; where that is dear, stripes feed the threads.
        n_parts = cost_model.count_parts(total / 4, min(m / DEPTH, A.nbytes / (256 * n_items)))
        n_workers = request_workers(total, n_parts * (1 + width // 64), n_threads)
        n_stripes = -(-n_workers // n_parts)
        step = max(1, int(m * 2 * cost_model.SLICE / total) // (n_parts * DEPTH)) * n_parts * DEPTH
        panels += PAGE_ITEMS
    matrices = aligned_rows(n_parts, n_items)
    scratch = aligned_rows(n_workers, panels)
    for block in blocks:
        for start in range(0, len(block.X), step):
            piece = block
            if step < m:
                rows = slice(start, start + step)
                weights = None if block.weights is None else block.weights[rows]
                piece = block._replace(X=block.X[rows], y=block.y[rows], weights=weights)
            run_parallel(n_workers, add_gram, piece, matrices, n_stripes, scratch)

    offset = np.zeros(padded(size))
    diagonal = offset.copy()
    y_squares = split_gram(matrices, size, offset, diagonal)
    return Gram(Quadratic(matrices[0], offset), diagonal, y_squares)


def unpack(triangle: Floats, size: int) -> Floats:
    """Return the leading (size, size) part of a `Quadratic`'s matrix."""
    width = padded(size)
    full = np.empty((width, width))
    for row, end in enumerate(range(LANES, width + 1, LANES)):
        squares = triangle[square_at(row, 0) : square_at(row + 1, 0)].reshape(-1, LANES, LANES)
        full[end - LANES : end, :end] = rows = squares.swapaxes(0, 1).reshape(LANES, end)
        full[:end, end - LANES : end] = rows.T
    return full[:size, :size]


def pack(matrix: Floats, width: int) -> Floats:
    """Return a symmetric matrix as a `Quadratic` has it, padded with zeros."""
    triangle = aligned_zeros(_triangle(width))
    for row, end in enumerate(range(LANES, width + 1, LANES)):
        rows, some = np.zeros((LANES, end)), matrix[end - LANES : end, :end]
        rows[: len(some), : some.shape[1]] = some
        squares = rows.reshape(LANES, -1, LANES).swapaxes(0, 1)
        triangle[square_at(row, 0) : square_at(row + 1, 0)] = squares.ravel()
    return triangle
