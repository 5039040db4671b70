"""Sparse rows in memory, read by the kernels."""

from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array

from .._input.convert import Array
from .._input.sparse import Sparse
from .._kernels.passes.csr import N_COLUMN_SUMS, SparseMoments
from .._kernels.passes.layouts import SparseRows
from .._kernels.passes.sparse_gram import add_frequent_rows
from .._kernels.runtime.simd import aligned_zeros
from .._tuning import TUNING
from . import cost_model
from .dataset import Dataset
from .in_memory import InMemoryDataset
from .passes import PassRunner
from .sufficient_stats import SufficientStats, is_within_budget

_BLOCK_PRODUCTS = _DENSE_ENTRIES = 2**22


def sparse_rows(X: Sparse, y: Array, ones: int, weights: Array | None = None) -> SparseRows:
    values, columns, starts = map(np.ascontiguousarray, (X.data, X.indices, X.indptr))
    return SparseRows(values, columns, starts, X.shape[1], y, ones, weights)


class SparseDataset(InMemoryDataset):
    rows: SparseRows
    _is_too_dense = False  # whether XᵀX has proved to have too many entries

    def __init__(
        self, X: Any, y: Any, fit_intercept: Any, n_threads: Any = None, sample_weight: Any = None
    ) -> None:
        super().__init__(X, y, fit_intercept, n_threads, sample_weight)
        self.rows = sparse_rows(self.X, self.y, self.ones, self.weights)

    def pass_time(self) -> float:
        return cost_model.sparse_pass(self.m, self.n_entries, self.width)

    def sampled_rows(self, n_visits: int, distinct: bool = False) -> SparseRows:
        return self._distinct_rows() if distinct else self.rows

    def _distinct_rows(self) -> SparseRows:
        return sparse_rows(self.distinct, self.y, self.ones, self.weights)

    def used_columns(self, also: Array) -> Array:
        if 100 * (self.n_entries + len(also)) < self.d:
            columns = np.union1d(self.X.indices, also).astype(np.int64)
        else:
            is_used = np.zeros(self.d, bool)
            is_used[self.X.indices] = is_used[also] = True
            columns = np.flatnonzero(is_used)
        return columns if columns.size else np.zeros(1, np.int64)

    def select_columns(self, columns: Array) -> Dataset:
        X = self.X
        if 100 * self.n_entries < self.d:
            indices = np.searchsorted(columns, X.indices).astype(X.indices.dtype)
        else:
            places = np.empty(self.d, X.indices.dtype)
            places[columns] = np.arange(len(columns))
            indices = places.take(X.indices)
        return self._with_columns(
            type(X)((X.data, indices, X.indptr), (self.m, len(columns))), columns
        )

    @cached_property
    def _by_columns(self) -> Sparse:
        return self.distinct.tocsc()

    def weighted_columns(self) -> SparseRows:
        columns = sparse_rows(self._by_columns.T, np.zeros(0), 0)
        if self.weights is None:
            return columns
        return columns._replace(values=columns.values * np.sqrt(self.weights)[columns.columns])

    def take_columns(self, columns: Array) -> Dataset:
        return self._with_columns(self._by_columns[:, columns].tocsr(), columns)

    def _sum_entries(self, origin: Array) -> Array:
        point, operand = aligned_zeros(self.width), SparseMoments(self._distinct_rows())
        point[: self.d] = origin
        runner = PassRunner(operand, self.width, self.n_threads, N_COLUMN_SUMS * self.width)
        return runner.run(point).reshape(-1, N_COLUMN_SUMS)[: self.d].T

    @cached_property
    def _n_products(self) -> float:
        """The multiplications that XᵀX takes."""
        lengths = np.diff(self.X.indptr)
        return float(np.einsum("i,i", lengths, lengths, dtype=np.float64))

    def stats_time(self) -> float:
        if self.stats or self._is_too_dense:
            return np.inf if self._is_too_dense else 0.0
        return cost_model.sparse_gram(self.m, self.n_entries, self._n_products, self.d)

    def compute_stats(
        self, with_matrix: bool, most_entries: float | None = None
    ) -> SufficientStats | None:
        """Only a column with an entry in every row is shifted, so that the matrix stays sparse."""
        if not with_matrix:
            return super().compute_stats(False)
        if most_entries is None:  # if it cannot be factorised, it must be quicker than the rows
            quicker = min(TUNING.scratch_bytes / 12, self.n_entries / 3 + 2**16)
            most_entries = self.d**2 if is_within_budget(self.d) else quicker
        means, variances = (moments[self.ones :] for moments in self.column_moments())
        origin, lengths = np.where(self.full_columns(), means, 0.0), np.diff(self.distinct.indptr)
        found, y_moments = None, self.y_moments()
        if lengths.max() <= most_entries**0.5:
            found = self._sum_products(origin, y_moments[0], lengths, most_entries)
        self._is_too_dense = found is None
        if found is None:
            return None
        matrix, offsets, cross = (sums / self.m for sums in found)
        moments = origin, offsets, variances, *y_moments
        return SufficientStats(self.total_weight, self.m, *moments, cross, matrix)

    def _sum_products(
        self, origin: Array, y_mean: float, lengths: Array, most_entries: float
    ) -> tuple[Sparse, Array, Array] | None:
        """Return the sums of xxᵀ, x and x * (y - y_mean) for x = row - origin, if they fit.

        A frequent column fills much of its row of XᵀX, so a kernel sums that row densely. SciPy
        multiplies the other columns, a block of rows at a time.
        """
        d, data, counts = self.d, self._distinct_rows(), self.entry_counts()
        frequent = np.flatnonzero(counts * lengths.mean() > d / 2)
        frequent = np.sort(frequent[np.argsort(-counts[frequent])[: _DENSE_ENTRIES // d]])
        ranks, sums = np.full(d, -1, np.int32), np.zeros((len(frequent) + 2, d))
        ranks[frequent] = np.arange(len(frequent))
        products = np.square(lengths, dtype=np.float64).cumsum()
        cuts = np.searchsorted(products, np.arange(_BLOCK_PRODUCTS, products[-1], _BLOCK_PRODUCTS))
        matrix, scratch = None, np.empty(lengths.max())
        for first, last in pairwise(sorted({0, *cuts.tolist(), self.m})):
            size, index = data.starts[last] - data.starts[first] + 1, data.columns.dtype
            rest = np.empty(size), np.empty(size, index), np.zeros(last - first + 1, index)
            add_frequent_rows(data, first, last, origin, y_mean, ranks, sums, rest, scratch)
            block = csr_array(rest, (last - first, d))
            columns = block.T.tocsr()
            if self.weights is not None:
                columns.data *= self.weights[first:last][columns.indices]
            matrix = columns @ block if matrix is None else matrix + columns @ block
            if matrix.nnz > most_entries:
                return None
        assert matrix is not None
        if len(frequent):
            rank, j = np.nonzero(sums[:-2] != 0)
            i, values, is_rare = frequent[rank], sums[rank, j], ranks[j] < 0
            places = np.append(i, j[is_rare]).astype(index), np.append(j, i[is_rare]).astype(index)
            matrix += csr_array((np.append(values, values[is_rare]), places), (d, d))
        return (matrix, sums[-2], sums[-1]) if matrix.nnz <= most_entries else None
