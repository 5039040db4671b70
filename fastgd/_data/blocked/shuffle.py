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
from ..operations import Block, Rows, pick_rows

Fetch = Callable[[Sequence[int]], list[Block]]  # from the numbers of some blocks


class _Plan(NamedTuple):
    """An epoch's windows."""

    epoch: int
    blocks: list[Integers]  # in each window
    keys: Integers  # of each window's own shuffle
    ends: Integers  # where each window ends in the epoch's stream


class BlockShuffle:
    """Holds one window of `size` blocks. `cuts` has each block's first row, and then m."""

    order: Order

    def __init__(self, cuts: Integers, size: int) -> None:
        self.lengths, self.size = np.diff(cuts), size
        self.plan: _Plan | None = None
        self.window: tuple[tuple[int, int], Rows] | None = None

    def take(self, fetch: Fetch, order: Order, first: int, count: int) -> Rows:
        """Return X, y and the weights at some positions of the stream, within one epoch."""
        (epoch, place), pieces = divmod(first, order.epoch_size), []
        if self.plan is None or (self.plan.epoch, self.order) != (epoch, order):
            self.order, self.window = order, None
            self.plan = self._plan(epoch)
        ends, stop = self.plan.ends, place + count
        while place < stop:
            k = int(np.searchsorted(ends, place, "right"))
            n_rows, end = int(self.lengths[self.plan.blocks[k]].sum()), min(stop, int(ends[k]))
            key = order.key if order.key == SEQUENTIAL else int(self.plan.keys[k])
            draw = n_rows if order.draw_size == order.m else order.draw_size
            local = Order(key, n_rows, order.batch_size, draw, n_rows)
            rows = sample_rows(local, place - (int(ends[k - 1]) if k else 0), end - place)
            pieces.append(pick_rows(*self._load(fetch, self.plan, k), rows))
            place = end
        return _join(pieces)

    def _plan(self, epoch: int) -> _Plan:
        order, n_blocks = self.order, len(self.lengths)
        n_windows = -(-n_blocks // self.size)
        rng, strata = (
            np.random.default_rng([abs(order.key), epoch]),
            np.arange(self.size * n_windows),
        )
        if order.key == SEQUENTIAL:
            rows_of_blocks = strata.reshape(n_windows, -1)
        else:
            rows_of_blocks = rng.permuted(strata.reshape(-1, n_windows), axis=1).T
        blocks = [row[row < n_blocks] for row in rows_of_blocks]
        if order.draw_size == order.m:
            ends = np.cumsum([self.lengths[row].sum() for row in blocks])
        else:  # a batch is drawn from one window, which must be long enough for it
            blocks = self._merge_short(blocks)
            ends = np.cumsum([self.lengths[row].sum() for row in blocks])
            ends = -(-ends // order.batch_size) * order.batch_size
        return _Plan(epoch, blocks, rng.integers(2**62, size=len(blocks)), ends)

    def _merge_short(self, windows: list[Integers]) -> list[Integers]:
        joined = windows[:1]
        for blocks in windows[1:]:
            if (
                min(self.lengths[part].sum() for part in (joined[-1], blocks))
                < self.order.batch_size
            ):
                joined[-1] = np.append(joined[-1], blocks)
            else:
                joined.append(blocks)
        return joined

    def _load(self, fetch: Fetch, plan: _Plan, k: int) -> Rows:
        if self.window is None or self.window[0] != (plan.epoch, k):
            self.window = None  # free the last window before fetching the next
            blocks = fetch(plan.blocks[k].tolist())
            self.window = (plan.epoch, k), _join([block[:3] for block in blocks])
        return self.window[1]


def _join(pieces: list[Rows]) -> Rows:
    if len(pieces) == 1:
        return pieces[0]
    X, y, weights = zip(*pieces, strict=True)
    return (
        np.concatenate(X),
        np.concatenate(y),
        None if weights[0] is None else np.concatenate(weights),
    )
