"""Choose the table that reads a user's X."""

from typing import Any

import numpy as np

from .compiled import CompiledTable
from .csr import SparseTable
from .memory import MemoryTable
from .sparse import is_sparse


def open_table(
    X: Any, y: Any, fit_intercept: Any, n_threads: Any, sample_weight: Any = None
) -> CompiledTable:
    kind = SparseTable if type(X) is not np.ndarray and is_sparse(X) else MemoryTable
    return kind(X, y, fit_intercept, n_threads, sample_weight)
