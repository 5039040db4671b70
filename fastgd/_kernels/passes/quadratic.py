"""The quadratic model on a Gram matrix.

Only the lower triangle is kept, as squares of LANES by LANES, one block row after another.
"""

import math
from typing import NamedTuple

from ..runtime.access import load, load_square, scalars, store
from ..runtime.jit import implements, inline, kernel
from ..runtime.simd import LANES, Floats, add_weighted, fma, total, totals, zeros_like
from ..runtime.vectors import fill
from .base import sum_part

SQUARE = LANES * LANES


# Below this share of the terms that cancel in it, a cost has lost six digits.
_TRUSTED_SHARE = 1e-6


class Quadratic(NamedTuple):
    """The model whose summed gradient is offset + matrix @ theta."""

    matrix: Floats
    offset: Floats


@inline
def square_at(row: int, column: int) -> int:
    """Return where the square in that block row and block column starts."""
    return (row * (row + 1) // 2 + column) * SQUARE


@inline
def first_block_row(n_blocks: int, piece: int, n_pieces: int) -> int:
    """Cut the triangle into pieces of equal area."""
    return int(n_blocks * math.sqrt(piece / n_pieces) + 0.5)


@implements(sum_part, Quadratic)
def _multiply(
    model: Quadratic, theta: Floats, part: int, n_parts: int, out: Floats, scratch: Floats
) -> None:
    """Use each square twice, as itself and as its mirror image, to halve the memory read."""
    matrix, offset = model
    if theta.size == LANES:
        store(out, 0, add_weighted(load(offset, 0), scalars(theta, 0), load_square(matrix, 0)))
        return
    n_blocks = theta.size // LANES
    low = first_block_row(n_blocks, part, n_parts)
    high = first_block_row(n_blocks, part + 1, n_parts)
    fill(out, theta.size, 0.0)
    for row in range(low, high):
        i, at = row * LANES, square_at(row, 0)
        factors = scalars(theta, i)
        sums = zeros_like(factors)
        j = 0
        while j < i:
            square = load_square(matrix, at + j * LANES)
            sums = fma(square, load(theta, j), sums)
            store(out, j, add_weighted(load(out, j), factors, square))
            j += LANES
        diagonal = load_square(matrix, at + i * LANES)
        store(out, i, add_weighted(load(offset, i) + totals(sums), factors, diagonal))


@kernel
def expand_costs(
    model: Quadratic, anchor_cost: float, moves: Floats, norms: Floats, out: Floats, product: Floats
) -> int:
    """Set `out` to the summed costs at anchor + moves, and return how many can be trusted.

    The model's offset is the anchor's gradient, and `norms` are the columns' lengths.
    """
    for k in range(len(moves)):
        move = moves[k]
        sum_part(model, move, 0, 1, product, product)
        change = zeros_like(0)
        for j in range(0, move.size, LANES):
            change = fma(load(product, j) + load(model.offset, j), load(move, j), change)
        reach = 0.0
        for j in range(move.size):
            reach += abs(move[j]) * norms[j]
        out[k] = anchor_cost + total(change) / 2
        if not out[k] >= _TRUSTED_SHARE * (anchor_cost + reach * reach):
            return k
    return len(moves)
