"""Copying dense rows into panels, for matrix products.

A panel holds LANES columns of some rows, in float64, one row after another. So the products that
read it need not know X's layout or dtype.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..runtime.access import indices, load, prefetch, store, store_square
from ..runtime.jit import inline, outline
from ..runtime.simd import LANES, Floats, Integers, fma, keep_first, transposed, zeros_like
from .csr import REQUEST_ROWS
from .sweeps import load_at


@inline
def panel_size(depth: int) -> int:
    """Return the items in a panel. A spare vector keeps panels off each other's cache sets."""
    return (depth + 1) * LANES


@inline
def _row_at(rows: Integers | None, place: int) -> Any:
    if rows is None:
        return place
    return rows[np.uint64(place)]


@outline
def pack_rows(
    X: NDArray[Any],
    ones: int,
    origin: Floats,
    rows: Integers | None,
    start: int,
    count: int,
    shape: tuple[int, int],
    panels: Floats,
) -> None:
    """Copy `count` rows of [X, ones, zeros] less the origin, into panels of a (number, size).

    The rows are rows[start:], with REQUEST_ROWS more listed for prefetching, or X's own from
    `start`. If X has contiguous columns, they must be consecutive.
    """
    d, (n_panels, size) = X.shape[1], shape
    if X.strides[1] == X.itemsize or d == 1:
        distance = min(1 + 4096 // (d * X.itemsize), REQUEST_ROWS)
        for k in range(count):
            row, ahead = (_row_at(rows, start + k),), (_row_at(rows, start + k + distance),)
            for panel in range(n_panels):
                j = panel * LANES
                prefetch(X, ahead, j)
                store(
                    panels, panel * size + k * LANES, load_at(X, row, j, ones)[0] - load(origin, j)
                )
        return
    columns, one, first_row = X.T, zeros_like(0) + 1.0, _row_at(rows, start)
    for panel in range(n_panels):
        j, at = panel * LANES, panel * size - first_row * LANES
        tile, own = indices(LANES, min(j, d - 1), 1, max(1, d - j)), keep_first(d - j, one)
        added = keep_first(d - j + ones, one) - own - load(origin, j)
        rest = fma(1.0, added, zeros_like(tile))
        # Prefetch the next panel or, after the last, the first panel of the next rows.
        later, lead = (j + LANES, 0) if j + LANES < d else (0, count)
        for first in range(first_row, first_row + count, LANES):
            prefetch(columns, indices(LANES, later, 1, d - later), first + lead)
            square = load_at(columns, tile, first, 0)
            store_square(panels, at + first * LANES, fma(transposed(square), own, rest))
