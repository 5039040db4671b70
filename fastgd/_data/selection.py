"""The gradient of some rows, at a cost that does not grow with the others."""

from typing import Any

import numpy as np

from .._input.checks import BLOCK_ITEMS
from .._input.convert import Array, float_array, float_dtype
from .._kernels.runtime.simd import Integers
from .._model.loss import SQUARED
from .dense import DenseDataset
from .fast_path import fast_selection


def selected_gradient(X: Array, y: Array, rows: Integers, theta: Array, n_threads: Any) -> Array:
    """Return the mean gradient of X[rows], for checked arrays of any real dtype."""
    d, theta = X.shape[1], float_array(theta)
    if found := fast_selection(X, theta, y, rows, n_threads):
        return found[0]
    total, step = np.zeros(d), max(1, BLOCK_ITEMS // d)
    for start in range(0, len(rows), step):
        some = rows[start : start + step]
        block = DenseDataset(X[some], y[some], False, n_threads)
        total += block.evaluate(SQUARED, theta).gradient * len(some)
    return (total / len(rows)).astype(float_dtype(X.dtype), copy=False)
