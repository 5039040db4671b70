"""The dataset over any `BlockSource`."""

import time
from functools import partial
from typing import Any

import numpy as np

from ..._input.checks import check_flag, require_some_weight
from ..._input.convert import FLOAT64, Array, float_array
from ..._input.frames import Names, column_names
from ..._kernels.passes.layouts import RowMajor
from ..._kernels.sampling.order import Order
from ..._model.loss import SQUARED, Loss
from ..._tuning import TUNING
from .. import cost_model
from ..dataset import Dataset
from ..dense import DenseDataset
from ..operations import Block, Combine, Map, Means, Operations, Result, Scan, combine_scans
from ..passes import check_threads
from ..sufficient_stats import SufficientStats, merge
from .source import BlockSource

_SLOWNESS = 8  # of a pass, against one over memory
_QUICK_SECONDS = 0.2


class BlockedDataset(Dataset):
    is_blocked = True

    def __init__(
        self,
        kind: type[BlockSource],
        X: Any,
        y: Any,
        fit_intercept: Any,
        n_threads: Any = None,
        sample_weight: Any = None,
    ) -> None:
        ones = int(check_flag(fit_intercept, "fit_intercept"))
        self._given, self.n_threads = X, check_threads(n_threads)
        self.source = source = kind(X, y, sample_weight, self.n_threads)
        self._set_shape(*source.shape, ones)
        self.dtype, self.n_entries = source.dtype, self.m * self.d
        self.total_weight = self.effective_rows = float(self.m)
        self.operations = Operations(source.xp, self.ones)
        if source.xp is np:
            self.operations = KernelOperations(
                self.ones, 1 if source.is_parallel else self.n_threads
            )
        # How long the last pass took. Until one is made, this is a guess.
        self._seconds = np.inf if source.is_lazy else 3e-9 * cost_model.row_pass(self.m, self.d)
        if sample_weight is not None:
            self._check_weights()

    def _check_weights(self) -> None:
        with np.errstate(all="ignore"):
            scan_block = partial(_scan_weights, self.operations)
            scan = self.source.map_reduce(scan_block, combine_scans, 0, only_weights=True)
        scan.require_finite("sample_weight")
        require_some_weight(scan.lowest[0], scan.lowest[1], scan.highest[0])
        if scan.total == np.inf:
            raise ValueError("sample_weight's sum overflows. Scale it down.")
        self.total_weight, self.is_weighted = scan.total, True
        self.effective_rows = scan.total / scan.highest[0]

    @property
    def names(self) -> Names:
        return column_names(self._given)

    def map_reduce(self, function: Map[Result], combine: Combine[Result], n_vectors: int) -> Result:
        began = time.perf_counter()
        result = self.source.map_reduce(function, combine, n_vectors, only_weights=False)
        self._seconds = time.perf_counter() - began
        return result

    def compute_stats(
        self, with_matrix: bool, most_entries: float | None = None
    ) -> SufficientStats:
        return self._reduce(
            self.operations.stats, merge, with_matrix, n_vectors=self.d * with_matrix
        )

    def pass_time(self) -> float:
        return max(_SLOWNESS * cost_model.row_pass(self.m, self.d), 2 * TUNING.slice_time)

    def is_quick_to_read(self) -> bool:
        return self._seconds < _QUICK_SECONDS

    def copy_rows(self, order: Order, first: int, count: int) -> RowMajor:
        X, y, weights = self.source.take(order, first, count)
        if weights is not None:
            weights = weights.astype(FLOAT64) * (self.m / self.total_weight)
        return RowMajor(np.ascontiguousarray(X, self.dtype), float_array(y), self.ones, weights)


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
        stats = self._open(block).compute_stats(with_matrix)
        assert stats is not None
        return stats

    def _open(self, block: Block) -> DenseDataset:
        """A block of no weight is still read, so that bad values in it show."""
        is_weightless = block.weights is not None and not block.weights.any()
        weights = None if is_weightless else block.weights
        dataset = DenseDataset(block.X, block.y, bool(self.ones), self.n_threads, weights)
        dataset.total_weight *= not is_weightless
        return dataset
