"""A two-level shuffle, for rows that cannot be read at random.

A few blocks at a time are fetched into a window, and their rows are shuffled there. The blocks are
cut into as many consecutive strata as a window holds, and each window draws one block from each.
So even sorted data gives windows that resemble the whole.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..._kernels.runtime.simd import Integers
from ..._kernels.sampling.order import SEQUENTIAL, Order, sample_rows
from ..operations import Block, Rows, join_rows, pick_rows

Fetch = Callable[[Sequence[int]], list[Block]]  # reads the blocks with these indices


class _Plan(NamedTuple):
    """An epoch's windows."""

    order: Order
    epoch: int
    blocks: list[Integers]  # the indices of each window's blocks
    keys: Integers  # the seed of each window's shuffle
    ends: Integers  # the position in the epoch at which each window ends


class BlockShuffle:
    """Keeps one window of `size` blocks in memory. `cuts` has each block's first row, then m."""

    def __init__(self, cuts: Integers, size: int) -> None:
        self.lengths, self.size = np.diff(cuts), size
        self.plan: _Plan | None = None
        self.window: tuple[int, Rows] | None = None  # its index in the plan, and its rows

    def take(self, fetch: Fetch, order: Order, first: int, count: int) -> Rows:
        """Return X, y and the weights at some consecutive positions of an order, in one epoch."""
        (epoch, place), pieces = divmod(first, order.epoch_size), []
        if self.plan is None or (self.plan.order, self.plan.epoch) != (order, epoch):
            self.window, self.plan = None, self._plan(order, epoch)
        plan, stop = self.plan, place + count
        while place < stop:
            k = int(np.searchsorted(plan.ends, place, "right"))
            start, end = int(plan.ends[k - 1]) if k else 0, min(stop, int(plan.ends[k]))
            n_rows = int(self.lengths[plan.blocks[k]].sum())
            key = SEQUENTIAL if order.key == SEQUENTIAL else int(plan.keys[k])
            draw_size = n_rows if order.draw_size == order.m else order.draw_size
            local = Order(key, n_rows, order.batch_size, draw_size, n_rows)
            rows = sample_rows(local, place - start, end - place)
            pieces.append(pick_rows(*self._load(fetch, plan, k), rows))
            place = end
        return join_rows(pieces)

    def _plan(self, order: Order, epoch: int) -> _Plan:
        n_blocks, rng = len(self.lengths), np.random.default_rng([abs(order.key), epoch])
        n_windows = -(-n_blocks // self.size)
        indices = np.arange(self.size * n_windows)
        if order.key == SEQUENTIAL:
            grid = indices.reshape(n_windows, -1)
        else:
            grid = rng.permuted(indices.reshape(-1, n_windows), axis=1).T
        # Independent batches are each drawn from one window, so windows span whole batches.
        unit = 1 if order.draw_size == order.m else order.batch_size
        blocks = self._merge_short([row[row < n_blocks] for row in grid], unit)
        ends = np.cumsum([self.lengths[row].sum() for row in blocks])
        keys = rng.integers(2**62, size=len(blocks))
        return _Plan(order, epoch, blocks, keys, -(-ends // unit) * unit)

    def _merge_short(self, windows: list[Integers], fewest_rows: int) -> list[Integers]:
        merged = windows[:1]
        for blocks in windows[1:]:
            if min(self.lengths[merged[-1]].sum(), self.lengths[blocks].sum()) < fewest_rows:
                merged[-1] = np.append(merged[-1], blocks)
            else:
                merged.append(blocks)
        return merged

    def _load(self, fetch: Fetch, plan: _Plan, k: int) -> Rows:
        if self.window is None or self.window[0] != k:
            self.window = None  # free the last window before fetching the next
            self.window = k, join_rows([block[:3] for block in fetch(plan.blocks[k].tolist())])
        return self.window[1]
