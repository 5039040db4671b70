"""Row-major copies of rows that sampled updates cannot read where they lie."""

from typing import Any

import numpy as np

from .._data import cost_model
from .._data.blocked.memory_map import find_map
from .._data.compiled import KernelDataset
from .._data.dense import GramDataset
from .._kernels.loops.segments import Segment
from .._kernels.passes.layouts import ColumnMajor, RowMajor
from .._kernels.passes.transpose import copy_rows
from .._kernels.runtime.fork_join import request_workers, run_parallel
from .._kernels.sampling.order import SEQUENTIAL, Order, stream_position

GATHER_BYTES = 8 * 2**20
_ROW_EXTRAS = 40  # bytes: y, a weight and three indices
_SMALL_COPY = 2**15  # entries. NumPy is slower, but needs no compiling.


def is_gathered(dataset: KernelDataset) -> bool:
    """Return whether sampled rows are copied out, a block at a time and within one epoch."""
    return dataset.is_blocked or (
        type(dataset.data) is ColumnMajor and dataset.nbytes > GATHER_BYTES
    )


def row_major(dataset: KernelDataset) -> Any:
    if type(dataset.data) is not ColumnMajor:
        return dataset.data
    if dataset.X.size < _SMALL_COPY:
        X = np.ascontiguousarray(dataset.X)
    else:
        X, nanoseconds = np.empty(dataset.X.shape, dataset.dtype), 0.2 * dataset.X.size
        n_parts = cost_model.count_parts(nanoseconds, dataset.m / 64)
        n_workers = request_workers(nanoseconds, n_parts, dataset.n_threads)
        run_parallel(n_workers, copy_rows, dataset.data, X, n_parts)
    return RowMajor(X, dataset.y, dataset.ones, dataset.weights)


def longest_gather(dataset: KernelDataset, order: Order) -> int:
    """Each gather reads much of X, whatever it takes, so there are few to an epoch.

    But the memory for a map must not grow with its rows.
    """
    is_in_memory = not dataset.is_blocked and find_map(dataset.X) is None
    room = max(GATHER_BYTES, dataset.nbytes // 8 * is_in_memory)
    return max(1, room // (order.batch_size * (dataset.d * dataset.dtype.itemsize + _ROW_EXTRAS)))


def gather(
    dataset: KernelDataset, order: Order, segment: Segment
) -> tuple[RowMajor, Order, Segment]:
    """Return a copy of a segment's rows, and the order and segment that go through them."""
    assert isinstance(dataset, GramDataset)
    start, stop, first_record, every = segment
    first = stream_position(order, start)
    count = stream_position(order, stop) - first
    return (
        dataset.stream_rows(order, first, count),
        Order(SEQUENTIAL, count, order.batch_size, count, count),
        Segment(0, stop - start, first_record - start, every),
    )
