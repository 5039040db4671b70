"""The questions that are put to each block of distant rows, and how their answers combine.

They run where the block is, so they and their answers are small and pickle. Those that
need no speed are in the array API standard, which serves NumPy and every device.
"""

from typing import Any, NamedTuple

import numpy as np

from .._input.convert import Array
from .in_memory import DenseDataset
from .sufficient_stats import SufficientStats, merge, pool


class Block(NamedTuple):
    """Consecutive rows, in any real dtype."""

    X: Any
    y: Any
    weights: Any  # as given, or None
    start: int  # the first one's number


class Means(NamedTuple):
    """Weighted means over some rows."""

    weight: float  # in all
    values: Array
    y_mean: float = 0.0
    y_variance: float = 0.0


class Scan(NamedTuple):
    """What is wrong with one array, if anything."""

    n_bad: int
    first_bad: tuple[tuple[int, ...], float] | None  # its place and value
    largest: float  # in size
    lowest: tuple[float, int]  # and its row
    total: float


class Reader:
    """Reads blocks of NumPy arrays with the kernels."""

    xp: Any = np

    def __init__(self, ones: int, n_threads: int) -> None:
        self.ones, self.n_threads = ones, n_threads

    def to_host(self, array: Any) -> Array:
        return array

    def evaluate(self, block: Block, theta: Array, with_targets: bool) -> Means:
        """Return the mean gradient, followed by the cost."""
        y = block.y if with_targets else np.broadcast_to(0.0, len(block.y))
        dataset = self._open(block._replace(y=y))
        cost, gradient = dataset.evaluate(theta)
        return Means(dataset.total_weight, np.append(gradient, cost), *dataset.y_moments())

    def costs(self, block: Block, thetas: Array) -> Means:
        dataset = self._open(block)
        return Means(dataset.total_weight, dataset.costs(thetas))

    def project(self, block: Block, directions: Array) -> Means:
        dataset = self._open(block)
        return Means(dataset.total_weight, np.concatenate(dataset.project(directions)))

    def summarise(self, block: Block, with_matrix: bool) -> SufficientStats:
        dataset = self._open(block)
        if with_matrix:
            dataset.build_stats()
        else:
            dataset.evaluate(np.zeros(dataset.size))  # y's moments, with no copy of it
        return dataset.stats or dataset.moments()

    def scan(self, block: Block, part: str) -> Scan:
        xp, values = self.xp, self._floats(getattr(block, part))
        flat = xp.reshape(values, (-1,))
        bad, first = xp.logical_not(xp.isfinite(flat)), None
        if n_bad := int(xp.count_nonzero(bad)):
            at = int(xp.argmax(xp.astype(bad, xp.int8)))
            row, *column = map(int, np.unravel_index(at, tuple(values.shape)))
            first = (block.start + row, *column), float(flat[at])
        lowest = float(xp.min(flat)), block.start + int(xp.argmin(flat))
        return Scan(n_bad, first, float(xp.max(xp.abs(flat))), lowest, float(xp.sum(flat)))

    def largest_row_squares(self, block: Block) -> float:
        X = self._floats(block.X)
        return float(self.xp.max((self.xp.sum(X * X, axis=1) + self.ones) * self._weights(block)))

    def absolute_sums(self, block: Block) -> Array:
        """Return the weighted sums of each column's absolute values, and then of y's."""
        xp, weights = self.xp, self._weights(block)
        sums = (weights @ xp.abs(self._floats(part)) for part in (block.X, block.y[:, None]))
        return np.concatenate([self.to_host(part) for part in sums])

    def _floats(self, array: Any) -> Any:
        return self.xp.astype(array, self.xp.float64, copy=False)

    def _weights(self, block: Block) -> Any:
        if block.weights is None:
            return self.xp.ones_like(block.y, dtype=self.xp.float64)
        return self._floats(block.weights)

    def _open(self, block: Block) -> DenseDataset:
        """Rows of no weight are still read, so that bad values among them show."""
        is_void = block.weights is not None and not block.weights.any()
        weights = None if is_void else block.weights
        dataset = DenseDataset(block.X, block.y, bool(self.ones), self.n_threads, weights)
        dataset.total_weight *= not is_void
        return dataset


def _share(first: float, second: float) -> float:
    return second / (first + second) if second else 0.0


def combine_means(first: Means, second: Means) -> Means:
    major, minor = (first, second) if first.weight >= second.weight else (second, first)
    b, gap = _share(major.weight, minor.weight), minor.y_mean - major.y_mean
    return Means(
        first.weight + second.weight,
        (1 - b) * major.values + b * minor.values,
        *pool(major.y_mean, (major.y_variance, minor.y_variance), gap, 1 - b, b),
    )


def combine_summaries(first: SufficientStats, second: SufficientStats) -> SufficientStats:
    return merge(first, second, _share(first.weight, second.weight))


def combine_scans(first: Scan, second: Scan) -> Scan:
    return Scan(
        first.n_bad + second.n_bad,
        first.first_bad or second.first_bad,
        max(first.largest, second.largest),
        min(first.lowest, second.lowest),
        first.total + second.total,
    )
