"""The pass over sparse rows with several outputs.

theta has a padded row for each column, and then one for the intercept. So an entry of X reads and
writes all its outputs in a few adjacent vectors.
"""

from typing import Any

import numpy as np

from ..runtime.access import (
    floats_at,
    indices,
    load,
    load_rows,
    load_square,
    put,
    store,
    store_square,
)
from ..runtime.fork_join import tiles_of
from ..runtime.jit import implements, inline, outline
from ..runtime.simd import LANES, Floats, Integers, fma, padded, transposed, zeros_like
from ..runtime.vectors import add_scaled, fill
from .base import sum_part
from .csr import entries, entry
from .layouts import SparseOutputs
from .output_losses import apply_losses, write_losses


def scratch_size(k: int) -> int:
    """Return the items for the losses, z, the derivatives and a list of rows."""
    return (3 * padded(k) + 1) * LANES


@inline
def _predict(data: SparseOutputs, row: int, theta: Floats, scale: float, out: Floats) -> None:
    """Up to four vectors of outputs share each sweep over the entries."""
    stride = padded(data.k)
    for c in range(0, stride, 4 * LANES):
        places = indices(4, c, LANES, (stride - c) // LANES)
        a, b, e, f = zeros_like(places)
        if stride == LANES:
            for place in entries(data, row):
                j, value = entry(data, place)
                a, b = b, fma(value, load(theta, np.int64(j) * LANES), a)
            a = b = e = f = a + b
        else:
            for place in entries(data, row):
                j, value = entry(data, place)
                own = theta[np.int64(j) * stride :]
                a, b = fma(value, load(own, places[0]), a), fma(value, load(own, places[1]), b)
                e, f = fma(value, load(own, places[2]), e), fma(value, load(own, places[3]), f)
        store(out, places[0], a * scale)
        store(out, places[1], b * scale)
        store(out, places[2], e * scale)
        store(out, places[3], f * scale)
    if data.ones:
        add_scaled(out, stride, 1.0, theta[data.d * stride :])


@outline
def find_derivatives(
    data: SparseOutputs,
    rows: Integers,
    at: int,
    count: int,
    theta: Floats,
    scale: float,
    out: Floats,
    scratch: Floats,
) -> None:
    """Set `out` to a padded row of weighted derivatives for each of up to LANES listed rows.

    theta's coefficients are multiplied by `scale`. The losses are added to the start of `scratch`.
    """
    stride, tile = padded(data.k), indices(LANES, 0, 1, count)
    by_rows, z = floats_at(out, (count, stride)), scratch[stride * LANES :]
    for i in range(count):
        _predict(data, rows[at + i], theta, scale, by_rows[i])
    for c in range(0, stride, LANES):
        store_square(z, c * LANES, transposed(load_rows(by_rows, tile, c)))
    apply_losses(data, rows, at, count, z, LANES, scratch)
    for c in range(0, stride, LANES):
        put(by_rows, tile, c, LANES, transposed(load_square(z, c * LANES)))


@inline
def add_outer(data: SparseOutputs, row: int, factor: float, values: Floats, out: Floats) -> None:
    """Add factor * outer(X[row], values) to the coefficients' rows of `out`."""
    stride = padded(data.k)
    for place in entries(data, row):
        j, value = entry(data, place)
        at, c = np.int64(j) * stride, 0
        while c < stride:
            store(out, at + c, fma(factor * value, load(values, c), load(out, at + c)))
            c += LANES


@implements(sum_part, SparseOutputs)
def _sum_outputs(
    data: SparseOutputs, theta: Floats, part: int, n_parts: int, out: Floats, scratch: Floats
) -> None:
    stride, (start, end) = padded(data.k), tiles_of(0, data.starts.size - 1, part, n_parts)
    derivatives = scratch[2 * stride * LANES :]
    rows: Any = derivatives[stride * LANES :].view(np.int64)
    fill(out, theta.size, 0.0)
    fill(scratch, stride * LANES, 0.0)
    for first in range(start, end, LANES):
        count = min(LANES, end - first)
        for i in range(count):
            rows[i] = first + i
        find_derivatives(data, rows, 0, count, theta, 1.0, derivatives, scratch)
        for i in range(count):
            add_outer(data, first + i, 1.0, derivatives[i * stride :], out)
            if data.ones:
                add_scaled(out[data.d * stride :], stride, 1.0, derivatives[i * stride :])
    write_losses(data.k, scratch, out[theta.size : theta.size + LANES + stride])
