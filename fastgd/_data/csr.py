"""Sparse rows in this process's memory, answered by the kernels."""

from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from .._kernels.csr import N_COLUMN_SUMS, SparseMoments, SparseSquare
from .._kernels.layouts import SparseRows
from .._kernels.simd import aligned_zeros
from . import effort
from .compiled import CompiledTable, Covariance
from .convert import Array
from .gram import BUDGET_BYTES
from .sparse import Sparse
from .workspace import Workspace

_BLOCK_PRODUCTS = 2**22


def _parts(X: Sparse) -> tuple[Array, Array, Array, int]:
    values, columns, starts = map(np.ascontiguousarray, (X.data, X.indices, X.indptr))
    return values, columns, starts, X.shape[1]


def square_model(matrix: Sparse) -> SparseSquare:
    return SparseSquare(SparseRows(*_parts(matrix), np.zeros(0), 0))


class SparseTable(CompiledTable):
    _is_too_dense = False

    def __init__(
        self, X: Any, y: Any, fit_intercept: Any, n_threads: Any, sample_weight: Any = None
    ) -> None:
        super().__init__(X, y, fit_intercept, sample_weight)
        self._attach(self._view(self.X), n_threads)

    def distinct_rows(self) -> SparseRows:
        return self._view(self.distinct)

    def _view(self, X: Sparse) -> SparseRows:
        return SparseRows(*_parts(X), self.y, self.ones, self.weights)

    def _sum_entries(self, origin: Array) -> Array:
        point, model = aligned_zeros(self.width), SparseMoments(self.distinct_rows())
        point[: self.d] = origin
        space = Workspace(model, self.width, self.n_threads, N_COLUMN_SUMS * self.width)
        return space.run(point).reshape(-1, N_COLUMN_SUMS)[: self.d].T

    @cached_property
    def _n_products(self) -> float:
        """How many there are in XᵀX."""
        lengths = np.diff(self.X.indptr)
        return float(np.einsum("i,i", lengths, lengths, dtype=np.float64))

    def covariance_effort(self) -> tuple[float, float]:
        n_entries = self.X.nnz
        building = effort.sparse_square(self.m, n_entries, self._n_products, self.d)
        multiplying = effort.sparse_pass(self.d, min(self.d**2, n_entries // 8), self.d) / 2
        return np.inf if self._is_too_dense else building, multiplying

    def build_covariance(self, most_entries: float | None = None) -> None:
        """Only a column with an entry in every row is shifted, so the sums stay sparse."""
        if most_entries is None:  # it must be quicker to multiply by than the rows
            most_entries = min(BUDGET_BYTES / 12, max(self.X.nnz / 3, 2**16))
        means, (y_mean, _) = self.column_moments()[0][self.ones :], self.y_moments()
        if np.diff(self.distinct.indptr).max() > most_entries**0.5:
            self._is_too_dense = True
            return
        matrix, (origin, offsets, cross) = None, np.zeros((3, self.width))
        origin[: self.d] = np.where(self.is_full, means, 0.0)
        products = np.square(np.diff(self.X.indptr), dtype=np.float64).cumsum()
        cuts = np.arange(_BLOCK_PRODUCTS, products[-1], _BLOCK_PRODUCTS)
        bounds = np.unique([0, *np.searchsorted(products, cuts), self.m])
        for start, end in pairwise(bounds):
            block = self.distinct[start:end].astype(np.float64, copy=False)
            block.data = block.data - origin[block.indices]
            columns = block.T.tocsr()
            if self.weights is not None:
                columns.data *= self.weights[start:end][columns.indices]
            matrix = columns @ block if matrix is None else matrix + columns @ block
            cross[: self.d] += columns @ (self.y[start:end] - np.float64(y_mean)) / self.m
            offsets[: self.d] += columns.sum(axis=1) / self.m
            if matrix.nnz > most_entries:
                self._is_too_dense = True
                return
        workspace = Workspace(square_model(matrix), self.width, self.n_threads)
        self.covariance = Covariance(workspace, matrix, origin, offsets, cross)
