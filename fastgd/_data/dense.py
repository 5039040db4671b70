"""Dense rows in memory, read by the kernels."""

from typing import Any

import numpy as np

from .._input.convert import Array, find_map
from .._kernels.passes.layouts import ColumnMajor, RowMajor, Strided
from .._kernels.passes.moments import ColumnMoments, RowMoments
from .._kernels.passes.quadratic import unpack
from .._kernels.passes.transpose import copy_to_row_major
from .._kernels.runtime.fork_join import request_workers, run_parallel
from .._kernels.runtime.limits import memory
from .._kernels.runtime.simd import aligned_zeros, padded
from .._kernels.sampling.order import Order, sample_rows
from .._tuning import TUNING
from . import cost_model
from .dataset import Dataset
from .gram import RowSpace, is_affordable, packed_gram
from .in_memory import InMemoryDataset
from .operations import pick_rows
from .passes import PassRunner
from .sufficient_stats import SufficientStats

# Copying all of F-ordered X takes as long as picking out about this share of its rows.
_REPAYS_COPY = 1 / 16


class DenseDataset(InMemoryDataset):
    rows: RowMajor | ColumnMajor

    def __init__(
        self, X: Any, y: Any, fit_intercept: Any, n_threads: Any = None, sample_weight: Any = None
    ) -> None:
        super().__init__(X, y, fit_intercept, n_threads, sample_weight)
        (down, across), others = self.X.strides, (self.y, self.ones, self.weights)
        has_contiguous_rows = across == self.X.itemsize or self.d == 1
        if down == self.X.itemsize and self.m > 1 and not has_contiguous_rows:
            self.rows = ColumnMajor(self.X.T, *others)
        else:
            self.X = self.X if has_contiguous_rows else np.ascontiguousarray(self.X)
            self.rows = RowMajor(self.X, *others)

    def cost_time(self) -> float:
        return cost_model.matrix_product(self.m, self.size)

    def stats_time(self) -> float:
        if self.stats:
            return 0.0
        fits = is_affordable(self.d, self.nbytes)
        return cost_model.gram_matrix(self.m, self.d) if fits else np.inf

    def compute_stats(
        self, with_matrix: bool, most_entries: float | None = None
    ) -> SufficientStats | None:
        if not with_matrix:
            return super().compute_stats(False)
        # One Gram matrix, of [X, 1, y] less its heaviest row's X and y, has all the moments.
        m, d, origin = self.m, self.d, np.zeros(padded(self.d + 2))
        origin[:d], origin[d + 1] = self.X[self.heaviest], self.y[self.heaviest]
        source = Strided(self.X, self.y, 1, origin, self.weights)
        moments = np.empty((d + 2, d + 2))
        unpack(packed_gram([source], self.n_threads), 1 / m, moments)
        matrix, offsets, y_offset = moments[:d, :d], moments[d, :d], moments.item(d, d + 1)
        of_columns = origin[:d], offsets, np.maximum(matrix.diagonal() - offsets * offsets, 0.0)
        of_y = origin.item(d + 1) + y_offset, max(moments.item(-1) - y_offset * y_offset, 0.0)
        cross = moments[d + 1, :d] - offsets * y_offset
        return SufficientStats(self.total_weight, m, *of_columns, *of_y, cross, matrix)

    def _sum_deviations(self, origin: Array) -> tuple[Array, Array]:
        rows, width, point = self.rows, self.width, aligned_zeros(self.width)
        point[: self.d] = origin
        operand = RowMoments(rows) if isinstance(rows, RowMajor) else ColumnMoments(rows)
        sums = PassRunner(operand, width, self.n_threads, 2 * width).run(point)
        return sums[width : width + self.d], sums[: self.d]

    def constant_column(self) -> int | None:
        if not (self._column_moments or self.stats or self.ones or self.is_weighted):
            first, sample = self.X[0], self.X[:: 1 + self.m // 16]
            if not ((first != 0) & (sample == first).all(axis=0)).any():  # so no pass is needed
                return None
        return super().constant_column()

    def sampled_rows(self, n_visits: int, distinct: bool = False) -> RowMajor | None:
        """Each value of an F-ordered row has its own cache line, so X is copied if that pays."""
        if isinstance(self.rows, RowMajor):
            return self.rows
        if self.nbytes > TUNING.sampled_bytes:
            is_worthwhile = n_visits >= _REPAYS_COPY * self.m and find_map(self.X) is None
            if not (is_worthwhile and self.nbytes <= memory().available / 4):
                return None
        return RowMajor(self._row_major(self.X), self.y, self.ones, self.weights)

    def copy_rows(self, order: Order, first: int, count: int) -> RowMajor:
        X, y, weights = pick_rows(self.X, self.y, self.weights, sample_rows(order, first, count))
        return RowMajor(self._row_major(X), y, self.ones, weights)

    def consecutive_rows(self, first: int, count: int) -> RowMajor:
        rows = slice(first, first + count)
        weights = None if self.weights is None else self.weights[rows]
        return RowMajor(np.ascontiguousarray(self.X[rows]), self.y[rows], self.ones, weights)

    def _row_major(self, X: Array) -> Array:
        """Return a C-ordered X, or a copy of one with contiguous columns."""
        if X.flags.c_contiguous or X.size < TUNING.numpy_copy_entries:
            return np.ascontiguousarray(X)
        copy, nanoseconds = np.empty(X.shape, X.dtype), 0.2 * X.size
        n_parts = cost_model.count_parts(nanoseconds, len(X) / 64)
        n_workers = request_workers(nanoseconds, n_parts, self.n_threads)
        run_parallel(n_workers, copy_to_row_major, ColumnMajor(X.T, self.y, 0), copy, n_parts)
        return copy

    def used_columns(self, also: Array) -> Array:
        self.check_scales()  # or a tiny column would pass for zeros
        is_used = self.column_sizes[self.ones :] > 0
        is_used[also] = is_used[0] = True
        return np.flatnonzero(is_used)

    def select_columns(self, columns: Array) -> Dataset:
        return self._with_columns(self.X[:, columns], columns)

    def row_space(self) -> RowSpace | None:
        if not is_affordable(self.m, self.nbytes):
            return None
        return RowSpace(self.X, self.rows._replace(weights=None), self.n_threads)
