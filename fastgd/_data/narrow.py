"""Tables of only the columns in use, so that time and memory do not follow the empty ones."""

import numpy as np

from .._input.convert import Array
from .._input.sparse import Sparse
from .compiled import KernelDataset
from .csr import SparseDataset
from .in_memory import DenseDataset
from .sufficient_stats import is_within_budget


def _used_columns(X: Sparse, also: Array) -> Array:
    """Return in order the columns that have an entry or are listed in `also`: one at least."""
    if 100 * (X.nnz + len(also)) < X.shape[1]:
        columns = np.union1d(X.indices, also).astype(np.int64)
    else:
        is_used = np.zeros(X.shape[1], bool)
        is_used[X.indices] = is_used[also] = True
        columns = np.flatnonzero(is_used)
    return columns if columns.size else np.zeros(1, np.int64)


def _keep_columns(X: Sparse, columns: Array) -> Sparse:
    """Return CSR X with only some columns, which include all that have an entry."""
    if 100 * X.nnz < X.shape[1]:
        indices = np.searchsorted(columns, X.indices).astype(X.indices.dtype)
    else:
        places = np.empty(X.shape[1], X.indices.dtype)
        places[columns] = np.arange(len(columns))
        indices = places.take(X.indices)
    return type(X)((X.data, indices, X.indptr), (X.shape[0], len(columns)))


def is_mostly_empty(dataset: KernelDataset) -> bool:
    """Return whether a table has so few entries that finding its columns is quicker than a pass."""
    return dataset.is_sparse and dataset.X.nnz < 8 * dataset.d


def narrowed(dataset: KernelDataset, also: Array) -> KernelDataset:
    """Return a table of the columns in use and `also`, if that gains enough, or else this one."""

    def gains(count: int) -> bool:
        is_halved = dataset.is_sparse and 2 * count <= dataset.d  # dense X would have to be copied
        return is_halved or (is_within_budget(count) and not is_within_budget(dataset.d))

    if dataset.is_blocked or not gains(1):
        return dataset
    if not is_mostly_empty(dataset):
        dataset.check_scales()
        is_used = dataset.column_sizes[dataset.ones :] > 0
        is_used[also] = is_used[0] = True
        if not gains(len(columns := np.flatnonzero(is_used))):
            return dataset
    if dataset.is_sparse:
        columns = _used_columns(dataset.X, also)
        if not gains(len(columns)):
            return dataset
    X = _keep_columns(dataset.X, columns) if dataset.is_sparse else dataset.X[:, columns]
    kind = SparseDataset if dataset.is_sparse else DenseDataset
    some = kind(X, dataset.y, bool(dataset.ones), dataset.n_threads, dataset.weights)
    some.total_weight, some.whole, some.columns = dataset.total_weight, dataset, columns
    return some
