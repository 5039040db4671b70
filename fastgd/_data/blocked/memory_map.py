"""Rows in a memory-mapped file."""

import mmap
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import reduce
from typing import Any

import numpy as np

from ..._input.checks import check_data, check_weight_shape
from ..._input.convert import Array, float_dtype, is_read_in_place, real_array
from ..._kernels.passes.layouts import RowMajor
from ..._kernels.runtime.limits import cpu_quota, memory
from ..._kernels.runtime.pool import Pool, result_of
from ..._kernels.sampling.order import Order, stream
from .. import cost_model
from ..blocks import Block, Reader
from .dataset import Answer, BlockedDataset
from .shuffle import pick_rows

_COPIED_BYTES, _IN_PLACE_BYTES = 2**22, 2**26  # of a block in a pass
_SHUFFLED_BYTES, _WINDOW_BLOCKS = 2**20, 64
_SURELY_FITS = 2**28


def find_map(array: Any) -> mmap.mmap | None:
    """Return the memory map that an array is a view of, if any."""
    while isinstance(array, np.ndarray | memoryview):
        array = array.obj if isinstance(array, memoryview) else array.base
    return array if isinstance(array, mmap.mmap) else None


def fits_in_memory(X: Array) -> bool:
    """Judge by the total memory and not what is free, so that a run's order repeats."""
    return X.nbytes <= _SURELY_FITS or X.nbytes <= memory().total // 2


def _map_ahead(
    n_readers: int, question: Callable[[Block], Answer], blocks: Iterator[Block]
) -> Iterator[Answer]:
    """Like `map`, on threads that keep a few blocks ahead."""
    waiting: deque[Any] = deque()
    with closing(Pool(n_readers)) as pool:
        for block in blocks:
            waiting.append(pool.submit(question, block))
            if len(waiting) > 2 * n_readers:
                yield result_of(waiting.popleft())
        yield from map(result_of, waiting)


class MappedTable(BlockedDataset):
    def __init__(
        self, X: Any, y: Any, fit_intercept: Any, n_threads: Any, sample_weight: Any = None
    ) -> None:
        X, y = check_data(X, y)
        super().__init__(X.shape, float_dtype(X.dtype), fit_intercept, n_threads)
        weights = None
        if sample_weight is not None:
            weights = check_weight_shape(real_array(sample_weight, "sample_weight"), self.m)
            weights = np.broadcast_to(weights, self.m)
        self.parts, self.fits = (X, y, weights), fits_in_memory(X)
        is_in_place = weights is None and is_read_in_place(X) and is_read_in_place(y)
        self.pass_rows = (_IN_PLACE_BYTES if is_in_place else _COPIED_BYTES) // (8 * self.d + 8)
        # Converting is most of the work on small copies, so each thread then takes its own.
        self.n_readers = 1
        if not is_in_place and 4 * self.d <= self.pass_rows < self.m:
            self.n_readers, self.reader = min(self.n_threads, cpu_quota()), Reader(self.ones, 1)
        self.block_rows, self.window_blocks = max(1, _SHUFFLED_BYTES // X[0].nbytes), _WINDOW_BLOCKS
        if weights is not None:
            self.check_weights()
        self.pass_seconds = cost_model.row_pass(self.m, self.d) * 3e-9

    @property
    def cuts(self) -> Array:  # type: ignore[override]
        return np.append(np.arange(0, self.m, self.block_rows), self.m)

    def ask(
        self,
        question: Callable[..., Answer],
        combine: Callable[[Answer, Answer], Answer],
        rows: int,
        only_weights: bool,
    ) -> Answer:
        blocks = self._read(max(rows, self.pass_rows))
        if self.n_readers == 1:
            return reduce(combine, map(question, blocks))
        return reduce(combine, _map_ahead(self.n_readers, question, blocks))

    def fetch(self, blocks: Sequence[int]) -> list[Block]:
        return [self._block(k * self.block_rows, self.block_rows) for k in blocks]

    def stream_rows(self, order: Order, first: int, count: int) -> RowMajor:
        if not self.fits:
            return super().stream_rows(order, first, count)
        return self.kernel_rows(*pick_rows(self.parts, stream(order, first, count)))

    def _block(self, start: int, n_rows: int) -> Block:
        X, y, weights = (
            part if part is None else part[start : start + n_rows] for part in self.parts
        )
        return Block(X, y, weights, start)

    def _read(self, n_rows: int) -> Iterator[Block]:
        return (self._block(start, n_rows) for start in range(0, self.m, n_rows))
