"""Dense rows in this process's memory, answered by the kernels."""

from typing import Any

import numpy as np

from .._input.convert import Array
from .._kernels.passes.layouts import ColumnMajor, RowMajor, Strided
from .._kernels.passes.moments import ColumnMoments, RowMoments
from .._kernels.passes.transpose import N_BUCKETS, Gathered, gather_rows
from .._kernels.runtime.fork_join import request_workers, run_parallel
from .._kernels.runtime.simd import Floats, aligned_zeros, padded
from .._kernels.sampling.order import Order
from . import cost_model
from .compiled import KernelDataset
from .dataset import Dataset
from .dense import GramDataset
from .gram import Gram, build_gram, is_affordable, unpack
from .passes import PassRunner
from .sufficient_stats import SufficientStats


def kernel_view(X: Array, y: Array, ones: int, weights: Array | None) -> RowMajor | ColumnMajor:
    """Describe float data to the kernels. Only X with no contiguous axis is copied."""
    down, across = X.strides
    if across == X.itemsize or X.shape[1] == 1:
        return RowMajor(X, y, ones, weights)
    if down == X.itemsize and len(X) > 1:
        return ColumnMajor(X.T, y, ones, weights)
    return RowMajor(np.ascontiguousarray(X), y, ones, weights)


class DenseDataset(GramDataset):
    def __init__(
        self, X: Any, y: Any, fit_intercept: Any, n_threads: Any, sample_weight: Any = None
    ) -> None:
        Dataset.__init__(self, X, y, fit_intercept, sample_weight)
        self._attach(kernel_view(self.X, self.y, self.ones, self.weights), n_threads)
        if type(self.data) is RowMajor:
            self.X = self.data.X

    def combine_rows(self, weights: Floats) -> Floats:
        """Return weights @ X, padded: the gradient's sum at zero, with -weights for y."""
        runner = PassRunner(self.data._replace(y=-weights), self.width, self.n_threads)
        return runner.run(aligned_zeros(self.width))[: self.width]

    def _sum_deviations(self, origin: Array) -> tuple[Array, Array]:
        data, width, point = self.data, self.width, aligned_zeros(self.width)
        point[: self.d] = origin
        model = RowMoments(data) if isinstance(data, RowMajor) else ColumnMoments(data)
        sums = PassRunner(model, width, self.n_threads, 2 * width).run(point)
        return sums[width : width + self.d], sums[: self.d]

    def affords_gram(self, size: int) -> bool:
        return is_affordable(size, self.nbytes)

    def _build_gram(self) -> Gram:
        return build_gram([Strided(self.X, self.y, self.ones, self.weights)], self.n_threads)

    def _row_costs(self, thetas: Array) -> Array:
        return (KernelDataset if len(thetas) < 8 else Dataset).costs(self, thetas)

    def build_stats(self, most_entries: float | None = None) -> None:
        if self.stats:
            return
        m, d = self.m, self.d
        origin = np.zeros(padded(d + 2))
        origin[:d], origin[d + 1] = self.X[self.heaviest], self.y[self.heaviest]
        gram = build_gram([Strided(self.X, self.y, 1, self.weights, origin)], self.n_threads)
        sums, y_sums = unpack(gram.model.matrix, d + 1), gram.model.offset / -m
        sums /= m
        matrix, offsets, y_offset = sums[:d, :d], sums[d, :d], y_sums.item(d)
        self.set_moments(origin[:d], offsets, matrix.diagonal() - offsets * offsets)
        y_variance = max(gram.y_squares / m - y_offset * y_offset, 0.0)
        self._y_moments = y_moments = origin.item(d + 1) + y_offset, y_variance
        columns = origin[:d], offsets, self.column_moments()[1][self.ones :]
        cross = y_sums[:d] - offsets * y_offset
        self.stats = SufficientStats(self.total_weight, m, *columns, *y_moments, cross, matrix)

    def row_gram(self, ones: int) -> Floats:
        """Return X @ X.T + ones, as the matrix of a `Quadratic`."""
        no_y = self.y[:0]
        blocks = [Strided(self.X.T, no_y, 0)]
        if ones:
            blocks.append(Strided(np.ones((1, self.m), self.X.dtype), no_y, 0))
        return build_gram(blocks, self.n_threads).model.matrix

    def consecutive_rows(self, first: int, count: int) -> RowMajor:
        rows = slice(first, first + count)
        weights = None if self.weights is None else self.weights[rows]
        return RowMajor(np.ascontiguousarray(self.X[rows]), self.y[rows], self.ones, weights)

    def stream_rows(self, order: Order, first: int, count: int) -> RowMajor:
        assert type(self.data) is ColumnMajor
        weights = None if self.weights is None else np.empty(count)
        out = Gathered(
            np.empty((count, self.d), self.dtype), np.empty(count, self.y.dtype), weights
        )
        nanoseconds = count * (6.0 + self.d)
        n_parts = cost_model.count_parts(nanoseconds, min(count, 2 * self.n_threads))
        lists, scratch = np.empty((3, count), np.int64), np.empty((n_parts, N_BUCKETS), np.int64)
        n_workers = request_workers(nanoseconds, n_parts, self.n_threads)
        run_parallel(n_workers, gather_rows, self.data, order, first, out, lists, scratch)
        return RowMajor(out.X, out.y, self.ones, weights)
