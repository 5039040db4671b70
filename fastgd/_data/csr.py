"""Sparse rows in this process's memory, answered by the kernels."""

from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from .._input.convert import Array
from .._input.sparse import Sparse
from .._kernels.passes.csr import N_COLUMN_SUMS, SparseMoments
from .._kernels.passes.layouts import SparseRows
from .._kernels.passes.sparse_gram import add_frequent_rows
from .._kernels.runtime.simd import aligned_zeros
from . import cost_model
from .compiled import KernelDataset, sparse_parts
from .gram import BUDGET_BYTES
from .passes import PassRunner
from .sufficient_stats import is_within_budget

_BLOCK_PRODUCTS = _DENSE_ENTRIES = 2**22


class SparseDataset(KernelDataset):
    _is_too_dense = False

    def __init__(
        self, X: Any, y: Any, fit_intercept: Any, n_threads: Any, sample_weight: Any = None
    ) -> None:
        super().__init__(X, y, fit_intercept, sample_weight)
        self._attach(self._view(self.X), n_threads)

    def distinct_rows(self) -> SparseRows:
        return self._view(self.distinct)

    def _view(self, X: Sparse) -> SparseRows:
        return SparseRows(*sparse_parts(X), self.y, self.ones, self.weights)

    def _sum_entries(self, origin: Array) -> Array:
        point, model = aligned_zeros(self.width), SparseMoments(self.distinct_rows())
        point[: self.d] = origin
        space = PassRunner(model, self.width, self.n_threads, N_COLUMN_SUMS * self.width)
        return space.run(point).reshape(-1, N_COLUMN_SUMS)[: self.d].T

    @cached_property
    def _n_products(self) -> float:
        """How many there are in XᵀX."""
        lengths = np.diff(self.X.indptr)
        return float(np.einsum("i,i", lengths, lengths, dtype=np.float64))

    def _summary_effort(self) -> float:
        if self._is_too_dense:
            return np.inf
        return cost_model.sparse_square(self.m, self.X.nnz, self._n_products, self.d)

    def build_stats(self, most_entries: float | None = None) -> None:
        """Only a column with an entry in every row is shifted, so the sums stay sparse."""
        if self.stats:
            return
        if most_entries is None:  # if it cannot be factorised, it must be quicker than the rows
            quicker = min(BUDGET_BYTES / 12, self.X.nnz / 3 + 2**16)
            most_entries = self.d**2 if is_within_budget(self.d) else quicker
        moments, lengths = self.moments(), np.diff(self.distinct.indptr)
        origin = np.where(self.is_full, moments.means, 0.0)
        found = None
        if lengths.max() <= most_entries**0.5:
            found = self._sum_products(origin, moments.y_mean, lengths, most_entries)
        self._is_too_dense = found is None
        if found:
            matrix, offsets, cross = (sums / self.m for sums in found)
            self.stats = moments._replace(
                origin=origin, offsets=offsets, cross=cross, matrix=matrix
            )

    def _sum_products(
        self, origin: Array, y_mean: float, lengths: Array, most_entries: float
    ) -> tuple[Sparse, Array, Array] | None:
        """Return the sums of xxᵀ, x and x * (y - y_mean) for x = row - origin, if they fit.

        A frequent column fills much of its row of XᵀX, so a kernel sums that row densely. SciPy
        multiplies the other columns, a block of rows at a time.
        """
        from scipy.sparse import csr_array

        d, data, counts = self.d, self.distinct_rows(), self.entry_counts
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
