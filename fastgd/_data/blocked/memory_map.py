"""Rows in a memory-mapped file."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property, reduce
from typing import Any

import numpy as np

from ..._input.checks import check_data, check_weight_shape
from ..._input.convert import Array, float_dtype, is_read_in_place, real_array
from ..._kernels.runtime.limits import cpu_quota, memory
from ..._kernels.runtime.pool import Pool, result_of
from ..._kernels.sampling.order import Order, sample_rows
from ..._tuning import TUNING
from ..operations import Block, Combine, Map, Rows, pick_rows
from .shuffle import BlockShuffle
from .source import BlockSource

_ALWAYS_FITS_BYTES = 2**28


def fits_in_memory(X: Array) -> bool:
    """Compare with total memory, not free memory, so that a seed always gives the same order."""
    return X.nbytes <= _ALWAYS_FITS_BYTES or X.nbytes <= memory().total // 2


def _map_ahead[Result](
    n_readers: int, function: Map[Result], blocks: Iterator[Block]
) -> Iterator[Result]:
    """Like `map`, on threads that keep a few blocks ahead."""
    waiting: deque[Any] = deque()
    with closing(Pool(n_readers)) as pool:
        for block in blocks:
            waiting.append(pool.submit(function, block))
            if len(waiting) > 2 * n_readers:
                yield result_of(waiting.popleft())
        yield from map(result_of, waiting)


class MemoryMapSource(BlockSource):
    def __init__(self, X: Any, y: Any, sample_weight: Any, n_threads: int) -> None:
        X, y = check_data(X, y)
        (m, d), self.dtype, weights = X.shape, float_dtype(X.dtype), None
        if sample_weight is not None:
            weights = check_weight_shape(real_array(sample_weight, "sample_weight"), m)
            weights = np.broadcast_to(weights, m)
        self.shape, self.whole, self.fits = (m, d), Block(X, y, weights, 0), fits_in_memory(X)
        self.n_targets = y.size // m
        is_in_place = weights is None and is_read_in_place(X) and is_read_in_place(y)
        n_bytes = TUNING.map_in_place_bytes if is_in_place else TUNING.map_copied_bytes
        self.pass_rows = n_bytes // (8 * (d + self.n_targets))
        self.shuffled_rows = max(1, TUNING.map_shuffled_bytes // X[0].nbytes)
        # Converting a block takes most of the time and is serial, so each thread takes its own.
        self.is_parallel = not is_in_place and 4 * d <= self.pass_rows < m
        self.n_readers = min(n_threads, cpu_quota()) if self.is_parallel else 1

    def map_reduce[Result](
        self, function: Map[Result], combine: Combine[Result], n_vectors: int, without_x: bool
    ) -> Result:
        # Blocks need a few rows for each vector, or combining their results would dominate.
        n_rows = max(1, 4 * min(n_vectors, self.shape[1]), self.pass_rows)
        blocks = (self.whole.cut(start, n_rows) for start in range(0, self.shape[0], n_rows))
        if self.n_readers == 1:
            return reduce(combine, map(function, blocks))
        return reduce(combine, _map_ahead(self.n_readers, function, blocks))

    def take(self, order: Order, first: int, count: int) -> Rows:
        if self.fits:
            return pick_rows(*self.whole[:3], sample_rows(order, first, count))
        return self._shuffle.take(self._fetch, order, first, count)

    @cached_property
    def _shuffle(self) -> BlockShuffle:
        cuts = np.append(np.arange(0, self.shape[0], self.shuffled_rows), self.shape[0])
        return BlockShuffle(cuts, TUNING.map_window_blocks)

    def _fetch(self, blocks: Sequence[int]) -> list[Block]:
        return [self.whole.cut(k * self.shuffled_rows, self.shuffled_rows) for k in blocks]
