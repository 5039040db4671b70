"""The pass over dense rows with several outputs, as two matrix products on each block of rows.

    z = theta @ blockᵀ,  then  gradient += derivatives @ block

theta has a padded row for each output. The products work on panels, in tiles that fill the
registers. BLAS would copy the block again for each, and with few outputs that is most of its time.
"""

from typing import Any, NamedTuple

import numpy as np

from ..runtime.access import floats_at, indices, load, load_rows, load_square, put, shifted, store
from ..runtime.fork_join import tiles_of
from ..runtime.jit import implements, inline, outline
from ..runtime.simd import (
    LANES,
    Floats,
    Integers,
    add_products,
    fma,
    lane,
    padded,
    totals,
    zeros_like,
)
from ..runtime.vectors import fill
from ..sampling.order import Order
from .base import sum_part
from .csr import REQUEST_ROWS
from .layouts import DenseOutputs
from .output_losses import apply_losses, write_losses
from .panels import pack_rows, panel_size
from .sweeps import PAIR, TILE, Tile

_MOST_DEPTH, _BLOCK_ITEMS = 64, 2**16
_CACHED_PANELS = 3072 // (LANES * LANES)  # LANES rows of so many stay in the L1 cache
CURSOR, SIZE, QUEUED, LAST = range(4)


class OutputBatches(NamedTuple):
    """An order's batches. `queue` is a `batch_queue`, and `window` places the batch in it."""

    data: DenseOutputs
    order: Order
    queue: Integers
    window: Integers  # CURSOR, SIZE and QUEUED as in `keep_listed`, and the stream's LAST position


@inline
def _depth(width: int) -> int:
    """Return how many rows a block has, for an output of `width` parameters."""
    return max(LANES, min(_MOST_DEPTH, _BLOCK_ITEMS // width) & -LANES)


def scratch_size(width: int, k: int) -> int:
    """Return the items for the losses, z, an origin of zeros, the panels and a list of rows."""
    depth = _depth(width)
    return k * (LANES + depth) + width + width // LANES * panel_size(depth) + depth + REQUEST_ROWS


@inline
def _predict_one(theta: Any, panels: Any, first: int, z: Floats, depth: int) -> None:
    """Set z for a block of one row, with an output in each lane."""
    for c in range(0, len(theta), LANES):
        outputs = indices(LANES, c, 1, len(theta) - c)
        sums = zeros_like(outputs)
        for panel in range(first, len(panels)):
            sums = fma(load_rows(theta, outputs, panel * LANES), load(panels[panel], 0), sums)
        scores = totals(sums)
        for i in range(min(LANES, len(theta) - c)):
            store(z, (c + i) * depth, lane(scores, i))


@outline
def _predict(theta: Any, panels: Any, first: int, count: int, z: Floats, depth: int) -> None:
    """Set z from the panels from `first` on, three outputs of LANES rows at a time."""
    if count == 1:
        _predict_one(theta, panels, first, z, depth)
        return
    k = len(theta)
    for c in range(k):
        fill(z[c * depth :], count, 0.0)
    for low in range(first, len(panels), _CACHED_PANELS):
        for i in range(0, count, LANES):
            for c in range(0, k, 3):
                outputs = indices(3, c, 1, k - c)
                a = b = e = zeros_like(indices(LANES, 0, 1, 1))
                for panel in range(
                    np.uint64(low), np.uint64(min(low + _CACHED_PANELS, len(panels)))
                ):
                    x = load_square(panels[panel], i * LANES)
                    factors = load_rows(theta, outputs, np.int64(panel) * LANES)
                    a, b, e = add_products(x, factors, (a, b, e))
                scores = floats_at(z, (k, depth))
                sums = fma(1.0, (totals(a), totals(b), totals(e)), load_rows(scores, outputs, i))
                put(scores, outputs, i, LANES, sums)


@inline
def _add_tile(panels: Any, tile: Tile, count: int, derivatives: Any, gradient: Any) -> None:
    """Add to the gradient along some panels, three outputs at a time.

    `gradient` has a row for each vector. A short tile repeats its last output or panel, which only
    writes the same sums twice.
    """
    k = len(derivatives)
    for c in range(0, k, 3):
        outputs = indices(3, c, 1, k - c)
        of_a, of_b, of_e = derivatives[outputs[0]], derivatives[outputs[1]], derivatives[outputs[2]]
        a = b = e = zeros_like(tile)
        for i in range(np.uint64(count)):
            x = load_rows(panels, tile, np.int64(i) * LANES)
            a, b, e = add_products(x, (of_a[i], of_b[i], of_e[i]), (a, b, e))
        _add_vectors(gradient, shifted(tile, c * len(panels)), a)
        if c + 1 < k:
            _add_vectors(gradient, shifted(tile, (c + 1) * len(panels)), b)
        if c + 2 < k:
            _add_vectors(gradient, shifted(tile, (c + 2) * len(panels)), e)


@inline
def _add_vectors(vectors: Any, places: Tile, sums: Any) -> None:
    put(vectors, places, 0, LANES, fma(1.0, sums, load_rows(vectors, places, 0)))


@outline
def _add_gradient(panels: Any, count: int, derivatives: Any, out: Floats) -> None:
    n_panels, panel = len(panels), 0
    gradient = floats_at(out, (len(derivatives) * n_panels, LANES))
    while n_panels - panel > TILE:
        _add_tile(panels, indices(LANES, panel, 1, n_panels - panel), count, derivatives, gradient)
        panel += LANES
    if n_panels - panel > PAIR:
        _add_tile(panels, indices(TILE, panel, 1, n_panels - panel), count, derivatives, gradient)
    elif n_panels > panel:
        _add_tile(panels, indices(PAIR, panel, 1, n_panels - panel), count, derivatives, gradient)


@inline
def _sum_blocks(
    data: DenseOutputs,
    listed: Integers | None,
    start: int,
    end: int,
    theta: Floats,
    out: Floats,
    scratch: Floats,
) -> None:
    """Set `out` to the sums over listed[start:end], or over rows start:end if there is no list."""
    k, width = data.k, theta.size // data.k
    depth, n_panels = _depth(width), width // LANES
    losses, z = scratch[: k * LANES], scratch[k * LANES :]
    origin, items = z[k * depth :], z[k * depth + width :]
    shape, thetas = (n_panels, panel_size(depth)), floats_at(theta, (k, width))
    panels, own = floats_at(items, shape), items[n_panels * shape[1] :].view(np.int64)
    first_panel = data.X.shape[1] // LANES if data.is_constant else 0
    fill(out, theta.size, 0.0)
    fill(losses, losses.size, 0.0)
    for first in range(start, end, depth):
        count = min(depth, end - first)
        if listed is None:
            rows, at = own, 0
            for i in range(count + REQUEST_ROWS):
                own[np.uint64(i)] = first + i
        else:
            rows, at = listed, first
        pack_rows(data.X, data.ones, origin, rows, at, count, shape, items)
        _predict(thetas, panels, first_panel, count, z, depth)
        apply_losses(data, rows, at, count, z, depth, losses)
        _add_gradient(panels, count, floats_at(z, (k, depth)), out)
    write_losses(k, losses, out[theta.size : theta.size + LANES + padded(k)])


@implements(sum_part, DenseOutputs)
def _sum_outputs(
    data: DenseOutputs, theta: Floats, part: int, n_parts: int, out: Floats, scratch: Floats
) -> None:
    start, end = tiles_of(0, len(data.X), part, n_parts)
    _sum_blocks(data, None, start, end, theta, out, scratch)


@implements(sum_part, OutputBatches)
def _sum_batch(
    batches: OutputBatches, theta: Floats, part: int, n_parts: int, out: Floats, scratch: Floats
) -> None:
    data, _, queue, window = batches
    start, end = tiles_of(window[CURSOR], window[CURSOR] + window[SIZE], part, n_parts)
    _sum_blocks(data, queue[0], start, end, theta, out, scratch)
