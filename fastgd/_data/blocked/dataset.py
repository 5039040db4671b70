"""The dataset over any `BlockSource`."""

import copy
import operator
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..._input.checks import WeightlessError, check_flag, require_some_weight
from ..._input.convert import FLOAT64, Array, float_array
from ..._input.frames import Names, column_names
from ..._kernels.passes.layouts import RowMajor
from ..._kernels.sampling.order import Order
from ..._model.loss import Loss
from ..._tuning import TUNING
from ...losses import SQUARED
from .. import cost_model
from ..dataset import Dataset
from ..dense import DenseDataset
from ..operations import (
    Block,
    Combine,
    Map,
    Means,
    Operations,
    Rows,
    Scan,
    combine_scans,
    join_rows,
)
from ..outputs import MultiOutput, with_targets
from ..passes import check_threads
from ..sufficient_stats import SufficientStats, is_within_budget, merge
from .source import BlockSource

_SLOWNESS = 8  # of a pass, against one over memory
_QUICK_SECONDS = 0.2


class BlockedDataset(Dataset):
    is_blocked = True

    def __init__(self, source: BlockSource, ones: int, n_threads: int, names: Names = None) -> None:
        self.source, self.n_threads, self._names = source, n_threads, names
        self._set_shape(*source.shape, ones)
        self.dtype, self.n_entries, self.n_targets = source.dtype, self.m * self.d, source.n_targets
        self.total_weight = self.effective_rows = float(self.m)
        self.operations = Operations(source.xp, self.ones)
        if source.xp is np:
            self.operations = KernelOperations(
                self.ones, 1 if source.is_parallel else self.n_threads
            )
        # How long the last pass took. Until one is made, this is a guess.
        self._seconds = np.inf if source.is_lazy else 3e-9 * cost_model.row_pass(self.m, self.d)

    def check_weights(self) -> None:
        """Raise for bad weights, and find their total."""
        with np.errstate(all="ignore"):
            scan_block = partial(_scan_weights, self.operations)
            scan = self.source.map_reduce(scan_block, combine_scans, 0, without_x=True)
        scan.require_finite("sample_weight")
        require_some_weight(scan.lowest[0], scan.lowest[1], scan.highest[0])
        if scan.total == np.inf:
            raise ValueError("sample_weight's sum overflows. Scale it down.")
        self.total_weight, self.is_weighted = scan.total, True
        self.effective_rows = scan.total / scan.highest[0]

    @property
    def names(self) -> Names:
        return self._names

    def map_reduce[Result](
        self, function: Map[Result], combine: Combine[Result], n_vectors: int | None
    ) -> Result:
        if n_vectors is None:
            return self.source.map_reduce(function, combine, 0, without_x=True)
        began = time.perf_counter()
        result = self.source.map_reduce(function, combine, n_vectors, without_x=False)
        self._seconds = time.perf_counter() - began
        return result

    def compute_stats(
        self, with_matrix: bool, most_entries: float | None = None
    ) -> SufficientStats:
        return self._reduce(
            self.operations.stats, merge, with_matrix, n_vectors=self.d * with_matrix
        )

    def linearised(self, loss: Loss, theta: Array, longest: float) -> Dataset:
        change = partial(self.operations.linearise, loss=loss, theta=theta, longest=longest)
        on_host = partial(
            Operations(np, self.ones).linearise, loss=loss, theta=theta, longest=longest
        )
        source = _ChangedSource(self.source, change, on_host)
        source.n_targets = 1
        working = BlockedDataset(source, self.ones, self.n_threads, self.names)
        # One pass finds the total weight, and all else that a solver is likely to ask for.
        stats = working.compute_stats(with_matrix=is_within_budget(self.d))
        working.keep_stats(stats)
        working.total_weight, working.is_weighted = stats.weight, True
        working.effective_rows = self.effective_rows
        return working

    def target(self, t: int) -> Dataset:
        one, choose = copy.copy(self), partial(_choose_target, t)
        one.source, one.n_targets = _ChangedSource(self.source, choose, choose, False), 1
        one.source.n_targets = 1
        return one

    def select_rows(self, rows: Array) -> Dataset | None:
        keep = partial(self.operations.keep_rows, rows=rows)
        source = _ChangedSource(self.source, keep, None, reads_x=False)
        some = BlockedDataset(source, self.ones, self.n_threads, self.names)
        try:
            some.check_weights()
        except WeightlessError:
            return None
        return some

    reopen: Callable[[Array], Dataset]  # with other weights. `open_blocked` sets it.

    def reweighted(self, weights: Array) -> Dataset:
        return self.reopen(weights)

    def sample(self, n_rows: int) -> Dataset | None:
        X, y, weights = join_rows(
            self._reduce(self.operations.sample, operator.add, self.m / n_rows)
        )
        if weights is not None and not weights.any():
            return None
        return DenseDataset(X, y, bool(self.ones), self.n_threads, weights)

    def pass_time(self) -> float:
        return max(_SLOWNESS * cost_model.row_pass(self.m, self.d), 2 * TUNING.slice_time)

    def is_quick_to_read(self) -> bool:
        return self._seconds < _QUICK_SECONDS

    def copy_rows(self, order: Order, first: int, count: int) -> RowMajor:
        X, y, weights = self.source.take(order, first, count)
        if weights is not None:
            weights = weights.astype(FLOAT64) * (self.m / self.total_weight)
        return RowMajor(np.ascontiguousarray(X, self.dtype), float_array(y), self.ones, weights)


def open_blocked(
    kind: type[BlockSource], X: Any, y: Any, fit_intercept: Any, n_threads: Any, sample_weight: Any
) -> BlockedDataset:
    ones, n_threads = int(check_flag(fit_intercept, "fit_intercept")), check_threads(n_threads)
    dataset = BlockedDataset(kind(X, y, sample_weight, n_threads), ones, n_threads, column_names(X))
    dataset.reopen = partial(open_blocked, kind, X, y, fit_intercept, n_threads)
    if sample_weight is not None:
        dataset.check_weights()
    return dataset


class _ChangedSource(BlockSource):
    """Another source's rows, with new targets and weights that are computed as they are read."""

    def __init__(
        self,
        source: BlockSource,
        change: Map[Block],
        on_host: Map[Block] | None,
        reads_x: bool = True,
    ) -> None:
        """`on_host` changes sampled rows, if any are taken. `change` may or may not read X."""
        self.n_targets = source.n_targets
        self.source, self.change, self.on_host, self.reads_x = source, change, on_host, reads_x
        self.shape, self.dtype, self.xp = source.shape, source.dtype, source.xp
        self.is_parallel, self.is_lazy = source.is_parallel, source.is_lazy

    def map_reduce[Result](
        self, function: Map[Result], combine: Combine[Result], n_vectors: int, without_x: bool
    ) -> Result:
        changed = partial(_after, self.change, function)
        return self.source.map_reduce(changed, combine, n_vectors, without_x and not self.reads_x)

    def take(self, order: Order, first: int, count: int) -> Rows:
        assert self.on_host is not None
        return self.on_host(Block(*self.source.take(order, first, count), 0))[:3]


def _choose_target(t: int, block: Block) -> Block:
    return block._replace(y=block.y[:, t])


def _after[Result](change: Map[Block], function: Map[Result], block: Block) -> Result:
    with np.errstate(all="ignore"):
        return function(change(block))


def _scan_weights(operations: Operations, block: Block) -> Scan:
    with np.errstate(all="ignore"):
        return operations.scan(block, "weights")


class KernelOperations(Operations):
    """Makes each NumPy block a `DenseDataset`, for the operations that must be fast."""

    xp = np  # on the class, since a module cannot be pickled

    def __init__(self, ones: int, n_threads: int) -> None:
        self.ones, self.n_threads = ones, n_threads

    def evaluate(self, block: Block, loss: Loss, theta: Array) -> Means:
        dataset = self._open(block)
        cost, gradient = dataset.evaluate(loss, theta)
        return Means(dataset.total_weight, np.append(gradient, cost), *dataset.y_moments())

    def evaluate_outputs(self, block: Block, loss: Loss, theta: Array) -> Means:
        dataset = MultiOutput(self._open(block), theta.shape[1] * (block.y.ndim == 1))
        costs, gradient = dataset.evaluate_each(loss, theta.reshape(-1))
        return Means(dataset.total_weight, np.append(gradient, costs))

    def costs(self, block: Block, loss: Loss, thetas: Array) -> Means:
        dataset = self._open(block)
        return Means(dataset.total_weight, dataset.costs(loss, thetas))

    def gram_product(self, block: Block, direction: Array) -> Means:
        return self.evaluate(
            block._replace(y=np.broadcast_to(0.0, len(block.y))), SQUARED, direction
        )

    def project(self, block: Block, directions: Array) -> Means:
        dataset = self._open(block)
        return Means(dataset.total_weight, np.concatenate(dataset.project(directions)))

    def stats(self, block: Block, with_matrix: bool) -> SufficientStats:
        stats = with_targets(self._open(block)).compute_stats(with_matrix)
        assert stats is not None
        return stats

    def _open(self, block: Block) -> DenseDataset:
        """A block of no weight is still read, so that bad values in it show."""
        is_weightless = block.weights is not None and not block.weights.any()
        weights = None if is_weightless else block.weights
        dataset = DenseDataset(block.X, block.y, bool(self.ones), self.n_threads, weights)
        dataset.total_weight *= not is_weightless
        return dataset
