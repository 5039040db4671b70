"""Row-major copies of rows that sampled updates cannot read where they lie."""

from typing import Any

import numpy as np

from .._data import cost_model
from .._data.blocked.memory_map import find_map
from .._data.compiled import CompiledTable
from .._data.dense import DenseTable
from .._kernels.loops.segments import Segment
from .._kernels.passes.layouts import ColumnMajor, RowMajor
from .._kernels.passes.transpose import copy_rows
from .._kernels.runtime.fork_join import request_workers, run_team
from .._kernels.sampling.order import SEQUENTIAL, Order, stream_position

GATHER_BYTES = 8 * 2**20
_ROW_EXTRAS = 40  # bytes: y, a weight and three indices
_SMALL_COPY = 2**15  # entries. NumPy is slower, but needs no compiling.


def is_gathered(table: CompiledTable) -> bool:
    """Return whether sampled rows are copied out, a block at a time and within one epoch."""
    return table.is_distant or (type(table.data) is ColumnMajor and table.nbytes > GATHER_BYTES)


def row_major(table: CompiledTable) -> Any:
    if type(table.data) is not ColumnMajor:
        return table.data
    if table.X.size < _SMALL_COPY:
        X = np.ascontiguousarray(table.X)
    else:
        X, nanoseconds = np.empty(table.X.shape, table.dtype), 0.2 * table.X.size
        n_parts = cost_model.count_parts(nanoseconds, table.m / 64)
        n_workers = request_workers(nanoseconds, n_parts, table.n_threads)
        run_team(n_workers, copy_rows, table.data, X, n_parts)
    return RowMajor(X, table.y, table.ones, table.weights)


def longest_gather(table: CompiledTable, order: Order) -> int:
    """Each gather reads much of X, whatever it takes, so there are few to an epoch.

    But the memory for a map must not grow with its rows.
    """
    is_in_memory = not table.is_distant and find_map(table.X) is None
    room = max(GATHER_BYTES, table.nbytes // 8 * is_in_memory)
    return max(1, room // (order.batch_size * (table.d * table.dtype.itemsize + _ROW_EXTRAS)))


def gather(table: CompiledTable, order: Order, segment: Segment) -> tuple[RowMajor, Order, Segment]:
    """Return a copy of a segment's rows, and the order and segment that go through them."""
    assert isinstance(table, DenseTable)
    start, stop, first_record, every = segment
    first = stream_position(order, start)
    count = stream_position(order, stop) - first
    return (
        table.stream_rows(order, first, count),
        Order(SEQUENTIAL, count, order.batch_size, count, count),
        Segment(0, stop - start, first_record - start, every),
    )
