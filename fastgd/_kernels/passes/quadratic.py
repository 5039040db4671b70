"""Products with a Gram matrix, which replace passes over the rows under the squared loss.

Only the lower triangle is kept, as squares of LANES by LANES, one block row after another.
"""

import math
from typing import NamedTuple

from ..runtime.access import load, load_square, scalars, store
from ..runtime.jit import implements, inline, kernel
from ..runtime.simd import LANES, Floats, add_weighted, fma, padded, total, totals, zeros_like
from ..runtime.vectors import fill
from .base import sum_part

SQUARE = LANES * LANES

# A cost under this share of the terms that cancel in it has lost six digits.
_TRUSTED_SHARE = 1e-6


class Quadratic(NamedTuple):
    """The operand whose summed gradient is offset + matrix @ theta."""

    matrix: Floats
    offset: Floats


class Quadratics(NamedTuple):
    """A `Quadratic` for each of k outputs, which share the matrix. Their vectors are joined."""

    matrix: Floats
    offset: Floats
    k: int


@inline
def square_at(row: int, column: int) -> int:
    """Return where the square in that block row and block column starts."""
    return (row * (row + 1) // 2 + column) * SQUARE


@inline
def first_block_row(n_blocks: int, piece: int, n_pieces: int) -> int:
    """Cut the triangle into pieces of equal area."""
    return int(n_blocks * math.sqrt(piece / n_pieces) + 0.5)


@inline
def _place(i: int, j: int) -> int:
    """Return where entry (i, j) is, for a j in i's square or before it."""
    return square_at(i // LANES, j // LANES) + i % LANES * LANES + j % LANES


@kernel
def pack(matrix: Floats, factor: float, plus: Floats, minus: Floats, out: Floats) -> None:
    """Set `out` to factor * (matrix + outer(plus) - outer(minus)), packed.

    The vectors are padded, and the matrix counts as padded with zeros.
    """
    for i in range(plus.size):
        for j in range(padded(i + 1)):
            entry = matrix[i, j] if max(i, j) < len(matrix) else 0.0
            out[_place(i, j)] = factor * (entry - minus[i] * minus[j] + plus[i] * plus[j])


@kernel
def unpack(packed: Floats, factor: float, out: Floats) -> None:
    """Set the square `out` to a multiple of the leading part of a packed matrix."""
    for first in range(0, len(out), LANES):  # a band at a time, so that its mirror image is cached
        for j in range(min(first + LANES, len(out))):
            for i in range(max(first, j), min(first + LANES, len(out))):
                out[i, j] = out[j, i] = factor * packed[_place(i, j)]


@implements(sum_part, Quadratic)
def _multiply(
    operand: Quadratic, theta: Floats, part: int, n_parts: int, out: Floats, scratch: Floats
) -> None:
    """Use each square twice, as itself and as its mirror image, to halve the memory read."""
    matrix, offset = operand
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


@implements(sum_part, Quadratics)
def _multiply_each(
    operand: Quadratics, theta: Floats, part: int, n_parts: int, out: Floats, scratch: Floats
) -> None:
    width = theta.size // operand.k
    for at in range(0, theta.size, width):
        one = Quadratic(operand.matrix, operand.offset[at:])
        sum_part(one, theta[at : at + width], part, n_parts, out[at:], scratch)


@kernel
def expand_costs(
    operand: Quadratic,
    centre_cost: float,
    moves: Floats,
    norms: Floats,
    out: Floats,
    product: Floats,
) -> int:
    """Set `out` to the summed costs at centre + moves, and return how many are accurate.

    The operand's offset is the gradient at the centre, and `norms` are the columns' norms.
    """
    for k in range(len(moves)):
        move = moves[k]
        sum_part(operand, move, 0, 1, product, product)
        change = zeros_like(0)
        for j in range(0, move.size, LANES):
            change = fma(load(product, j) + load(operand.offset, j), load(move, j), change)
        bound = 0.0
        for j in range(move.size):
            bound += abs(move[j]) * norms[j]
        out[k] = centre_cost + total(change) / 2
        if not out[k] >= _TRUSTED_SHARE * (centre_cost + bound * bound):
            return k
    return len(moves)
