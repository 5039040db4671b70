"""Dense Gram matrices: built on threads and in slices, and packed as the kernels keep them."""

from typing import NamedTuple

import numpy as np

from .._input.checks import row_blocks
from .._input.convert import FLOAT64, Array
from .._kernels.passes.gram import DEPTH, PANEL, add_gram
from .._kernels.passes.layouts import ColumnMajor, RowMajor, Strided
from .._kernels.passes.quadratic import Quadratic, pack, square_at
from .._kernels.runtime.fork_join import request_workers, run_parallel
from .._kernels.runtime.simd import LANES, Floats, aligned_rows, aligned_zeros, padded
from .._tuning import TUNING
from . import cost_model
from .passes import PAGE_ITEMS, PassRunner

_SHARE_OF_X = 1 / 8  # that any array which is made only for speed may take


def fits_scratch(n_items: int, x_bytes: int) -> bool:
    """Return whether so many float64s may be allocated only to save time."""
    return 8 * n_items <= max(TUNING.scratch_bytes, x_bytes * _SHARE_OF_X)


def is_affordable(size: int, x_bytes: int) -> bool:
    """Return whether a Gram matrix may be built. It is held both whole and packed."""
    return size <= TUNING.gram_columns or 12 * size**2 <= x_bytes * _SHARE_OF_X


def _packed_size(size: int) -> int:
    return square_at(-(-size // LANES), 0)


def packed_gram(sources: list[Strided], n_threads: int) -> Floats:
    """Return the sum of some sources' Gram matrices. The first source has the most rows."""
    A, y, ones = sources[0][:3]
    m, width = len(A), padded(A.shape[1] + ones + (y.size > 0))
    n_items, total = _packed_size(width), cost_model.gram_matrix(m, width)
    n_parts = n_workers = n_bands = 1
    step, panels = m, width // LANES * PANEL
    if total > TUNING.hand_off:
        # Each part of the rows needs its own matrix. If few fit, threads share each one in bands.
        n_parts = cost_model.count_parts(total / 4, min(m / DEPTH, A.nbytes / (256 * n_items)))
        n_workers = request_workers(total, n_parts * (1 + width // 64), n_threads)
        n_bands, unit = -(-n_workers // n_parts), n_parts * DEPTH
        step = max(1, int(m * 2 * TUNING.slice_time / total) // unit) * unit
        panels += PAGE_ITEMS
    matrices, scratch = aligned_rows(n_parts, n_items), aligned_rows(n_workers, panels)
    for source in sources:
        for start in range(0, len(source.X), step):
            piece, rows = source, slice(start, start + step)
            if step < m:
                weights = None if source.weights is None else source.weights[rows]
                piece = source._replace(X=source.X[rows], y=source.y[rows], weights=weights)
            run_parallel(n_workers, add_gram, piece, matrices, n_bands, scratch)
    for part in range(1, n_parts):
        matrices[0] += matrices[part]
    return matrices[0]


def quadratic_of(
    matrix: Floats, factor: float, plus: Floats, minus: Floats, offset: Floats
) -> Quadratic:
    """Return the operand whose matrix is factor * (matrix + outer(plus) - outer(minus))."""
    packed = aligned_zeros(_packed_size(len(plus)))
    pack(matrix, float(factor), plus, minus, packed)
    return Quadratic(packed, offset)


class RowSpace(NamedTuple):
    """Products with the rows of Z = [X, ones], for methods that keep a number for each row.

    Parameters are padded, and weights are ignored.
    """

    X: Array
    rows: RowMajor | ColumnMajor
    n_threads: int

    def gram(self) -> Floats:
        """Return ZZᵀ, packed."""
        others = self.rows.y[:0], 0, np.zeros(padded(len(self.X)))
        sources = [Strided(self.X.T, *others)]
        if self.rows.ones:
            sources.append(Strided(np.ones((1, len(self.X)), self.X.dtype), *others))
        return packed_gram(sources, self.n_threads)

    def residuals(self, theta: Floats) -> Floats:
        """Return Z @ theta - y."""
        m, d = self.X.shape
        found = np.full(m, theta[d] if self.rows.ones else 0.0) - self.rows.y
        for rows in row_blocks(self.X) if theta.any() else ():
            found[rows] += np.einsum(
                "ij,j->i", self.X[rows], theta[:d]
            )  # BLAS's threads would spin
        return found

    def combine(self, factors: Floats) -> Floats:
        """Return factors @ Z, for factors of shape (m,) or (k, m)."""
        d, ones = self.X.shape[1], self.rows.ones
        width = padded(d + ones)
        if factors.ndim == 1:  # the summed gradient at zero, with -factors for y
            runner = PassRunner(self.rows._replace(y=-factors), width, self.n_threads)
            return runner.run(aligned_zeros(width))[:width]
        found = np.zeros((len(factors), width))
        for rows in row_blocks(self.X, len(factors)):
            found[:, :d] += factors[:, rows] @ self.X[rows].astype(FLOAT64, copy=False)
        found[:, d : d + ones] = factors.sum(axis=1, keepdims=True)
        return found
