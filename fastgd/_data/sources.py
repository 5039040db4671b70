"""Choose the dataset that reads a user's X. A new kind of data is registered here."""

from typing import Any

import numpy as np

from .._input.array_api import is_on_device
from .._input.convert import find_map, is_dask, is_read_in_place
from .._input.frames import is_sparse_frame
from .._input.sparse import is_sparse
from .blocked.dataset import open_blocked
from .blocked.device import DeviceSource
from .blocked.memory_map import MemoryMapSource, fits_in_memory
from .blocked.source import ExternalSource
from .csr import SparseDataset
from .dataset import Dataset
from .dense import DenseDataset
from .outputs import with_targets
lazy from .blocked.dask_array import DaskSource


def find_source(X: Any) -> type[ExternalSource] | None:
    """Return the source for an X that must not be converted to a NumPy array, if it is one."""
    if is_dask(X):
        return DaskSource
    return DeviceSource if is_on_device(X) else None


def open_dataset(
    X: Any, y: Any, fit_intercept: Any, n_threads: Any, sample_weight: Any = None
) -> Dataset:
    return with_targets(_open_rows(X, y, fit_intercept, n_threads, sample_weight))


def _open_rows(X: Any, y: Any, fit_intercept: Any, n_threads: Any, sample_weight: Any) -> Dataset:
    arguments = X, y, fit_intercept, n_threads, sample_weight
    if isinstance(X, np.ndarray):
        if X.base is not None and find_map(X) is not None:
            is_readable = isinstance(y, np.ndarray) and is_read_in_place(y) and is_read_in_place(X)
            if not (is_readable and sample_weight is None and fits_in_memory(X)):
                return open_blocked(MemoryMapSource, *arguments)
    elif source := find_source(X):
        return open_blocked(source, *arguments)
    elif is_sparse(X) or is_sparse_frame(X):
        return SparseDataset(*arguments)
    return DenseDataset(*arguments)
