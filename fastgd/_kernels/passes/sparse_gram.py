"""The rows of a sparse XᵀX that belong to frequent columns, summed in a dense array."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..runtime.jit import kernel
from ..runtime.simd import Floats
from .csr import entries, entry
from .layouts import SparseRows
from .sweeps import weight_at


@kernel
def add_frequent_rows(
    data: SparseRows,
    first: int,
    last: int,
    origin: Floats,
    y_mean: float,
    ranks: NDArray[np.int32],
    sums: Floats,
    rest: Any,
    scratch: Floats,
) -> None:
    """Add rows first:last of X - origin to `sums`, and copy their other entries to `rest`.

    `ranks` has each frequent column's row in `sums`, and -1 for the others. The last two rows
    are for the columns' sums, and their products with y - y_mean. `rest` is the three arrays of
    a CSR matrix, and `scratch` has room for one row.
    """
    (values, columns, starts), count = rest, 0
    for row in range(first, last):
        weight, start = weight_at(data.weights, row), np.uint64(data.starts[row])
        target = weight * (data.y[row] - y_mean)
        for place in entries(data, row):
            j, value = entry(data, place)
            scratch[place - start] = value = value - origin[j]
            sums[-2, j] += weight * value
            sums[-1, j] += target * value
            values[np.uint64(count)], columns[np.uint64(count)] = value, j
            count += ranks[j] < 0
        starts[row - first + 1] = count
        for place in entries(data, row):
            rank = ranks[np.uint64(data.columns[place])]
            if rank >= 0:
                own, factor = sums[np.uint64(rank)], weight * scratch[place - start]
                for other in entries(data, row):
                    own[np.uint64(data.columns[other])] += factor * scratch[other - start]
