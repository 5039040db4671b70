"""The gradient of some rows, at a cost that does not grow with the others."""

from typing import Any

import numpy as np

from .._kernels.rows import RowMajor
from .._kernels.scattered import Selection
from .._kernels.simd import Integers, aligned_zeros, padded
from .checks import BLOCK_ITEMS, check_threads
from .convert import Array, float_array, is_read_in_place
from .memory import MemoryTable
from .workspace import Workspace


def selected_gradient(X: Array, y: Array, rows: Integers, theta: Array, n_threads: Any) -> Array:
    """Return the mean gradient of X[rows], for checked arrays of any real dtype."""
    d, dtype = X.shape[1], float_array(X[:1, :1]).dtype
    if is_read_in_place(X) and is_read_in_place(y) and X.strides[1] == X.itemsize:
        point = aligned_zeros(padded(d))
        point[:d] = theta
        selection = Selection(RowMajor(X, y, 0), rows)
        total = Workspace(selection, point.size, check_threads(n_threads)).run(point)[:d]
    else:
        total, step = np.zeros(d), max(1, BLOCK_ITEMS // d)
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            block = MemoryTable(X[some], y[some], False, n_threads)
            total += block.evaluate(theta).gradient * len(some)
    return (total / len(rows)).astype(dtype, copy=False)
