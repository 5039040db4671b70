"""Choose the table that reads a user's X."""

from typing import Any

import numpy as np

from .._input.array_api import is_on_device
from .._input.checks import check_selection
from .._input.convert import Array, is_dask, is_read_in_place
from .._input.frames import is_sparse_frame
from .._input.sparse import is_sparse
from .blocked import device
from .blocked.memory_map import MappedTable, find_map, fits_in_memory
from .compiled import KernelDataset
from .csr import SparseDataset
from .in_memory import DenseDataset


def open_dataset(
    X: Any, y: Any, fit_intercept: Any, n_threads: Any, sample_weight: Any = None
) -> KernelDataset:
    kind: Any = DenseDataset
    if type(X) is not np.ndarray or X.base is not None:
        kind = _choose(X, y, sample_weight)
    return kind(X, y, fit_intercept, n_threads, sample_weight)


def _choose(X: Any, y: Any, sample_weight: Any) -> type[KernelDataset]:
    if isinstance(X, np.ndarray):
        if find_map(X) is None:
            return DenseDataset
        is_ready = isinstance(y, np.ndarray) and is_read_in_place(y) and is_read_in_place(X)
        return (
            DenseDataset
            if is_ready and sample_weight is None and fits_in_memory(X)
            else MappedTable
        )
    if is_dask(X):
        from .blocked.dask_array import ChunkedTable

        return ChunkedTable
    if is_on_device(X):
        return device.DeviceTable
    return SparseDataset if is_sparse(X) or is_sparse_frame(X) else DenseDataset


def select_rows(X: Any, y: Any, rows: Any) -> tuple[Any, Any, Array | None]:
    """Return what `check_selection` does, for any source."""
    if is_dask(X):
        from .blocked import dask_array

        return *dask_array.select_rows(X, y, rows), None
    if is_on_device(X):
        return *device.select_rows(X, y, rows), None
    return check_selection(X, y, rows)
