"""Rows in this process's memory."""

import copy
from collections.abc import Iterator
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np

from .._input.checks import BLOCK_ITEMS, check_data, check_flag, check_weights, row_blocks
from .._input.convert import FLOAT64, Array, Label, float_array
from .._input.frames import Names, column_names
from .._input.sparse import canonical
from .._kernels.passes.base import LOSS_SUM
from .._kernels.passes.layouts import RowMajor
from .._kernels.runtime.simd import LANES
from .._model.loss import Loss
from .._tuning import TUNING
from .dataset import Dataset
from .operations import (
    Block,
    Combine,
    Map,
    Operations,
    Piece,
    RowFunction,
    Rows,
    pick_rows,
    spaced_rows,
)
from .outputs import with_targets
from .passes import PassRunner, check_threads
from .sufficient_stats import SufficientStats, merge, merge_each

_CACHED_ITEMS = 2**13  # in each of several temporary arrays that all stay in the cache


class InMemoryDataset(Dataset):
    """X, dense or CSR, and y as floats, with weights that are scaled to a mean of 1.

    This class uses only NumPy and compiles nothing, so it serves the reference and the plots.
    `DenseDataset` and `SparseDataset` add the kernels.
    """

    weights: Array | None = None
    heaviest = 0  # the row that moments are measured from, so that large means cost no digits
    _label: Label | None = None  # if these are some of another's columns
    _entry_counts: Any = None

    def __init__(
        self, X: Any, y: Any, fit_intercept: Any, n_threads: Any = None, sample_weight: Any = None
    ) -> None:
        ones = int(check_flag(fit_intercept, "fit_intercept"))
        self._given, (matrix, target) = X, check_data(X, y)
        self.is_sparse = not isinstance(matrix, np.ndarray)
        self.X: Any = matrix if self.is_sparse else float_array(matrix)
        self.y = float_array(target)
        if target.ndim == 2:
            self.n_targets = target.shape[1]
        m, d = self.X.shape
        self._set_shape(m, d, ones)
        self.dtype, self.n_entries = self.X.dtype, self.X.size
        self.nbytes = self.n_entries * self.dtype.itemsize
        self.total_weight = self.effective_rows = float(self.m)
        if sample_weight is not None:
            self.weights, self.total_weight = check_weights(sample_weight, self.m)
            self.heaviest, self.is_weighted = int(self.weights.argmax()), True
            self.effective_rows /= self.weights[self.heaviest]
        self.n_threads = check_threads(n_threads)

    @cached_property
    def operations(self) -> Operations:  # type: ignore[override]
        return Operations(np, self.ones)

    @cached_property
    def distinct(self) -> Any:
        """X without duplicate entries, which would make sums of squares wrong."""
        return canonical(self.X) if self.is_sparse else self.X

    @property
    def names(self) -> Names:
        return None if self._given is self.X else column_names(self._given)

    def label(self, j: int) -> str | int:
        return (self._label or super().label)(j)

    def map_reduce[Result](
        self, function: Map[Result], combine: Combine[Result], n_vectors: int | None
    ) -> Result:
        if n_vectors is None:
            ys = Block(self.y.reshape(self.m, -1), self.y, self.weights, 0)
            n_rows = 1 + (BLOCK_ITEMS // 4 - 1) // self.n_targets
            return reduce(combine, (function(ys.cut(k, n_rows)) for k in range(0, self.m, n_rows)))
        # Each block's result may have an entry for every column, so it needs as many itself.
        n_items = max(BLOCK_ITEMS, self.d * (1 + n_vectors))
        n_rows = max(min(n_vectors, 256), n_items // (self.n_entries // self.m + n_vectors + 1), 1)
        whole = Block(self.distinct, self.y, self.weights, 0)
        blocks = (whole.cut(start, n_rows) for start in range(0, self.m, n_rows))
        return reduce(combine, map(function, blocks if n_rows < self.m else [whole]))

    def compute_stats(
        self, with_matrix: bool, most_entries: float | None = None
    ) -> SufficientStats | None:
        if with_matrix:
            found = self._reduce(self.operations.stats, merge, True, n_vectors=self.d)
            return found._replace(weight=self.total_weight)
        origin = self.distinct[self.heaviest : self.heaviest + 1].astype(FLOAT64)
        origin = origin.toarray()[0] if self.is_sparse else origin[0]
        if self.is_sparse:
            sums, squares, stored, self._entry_counts = self._sum_entries(origin)
            absent = np.where(self._is_full(), 0.0, self.m - stored)  # the weight of the zeros
            sums, squares = sums - absent * origin, squares + absent * origin * origin
        else:
            sums, squares = self._sum_deviations(origin)
        offsets = sums / self.m
        variances = np.maximum(squares / self.m - offsets * offsets, 0)
        moments = origin, offsets, variances, *self.y_moments()
        return SufficientStats(self.total_weight, self.m, *moments, np.zeros(self.d), None)

    def constant_costs(self, loss: Loss, constants: Array) -> Array:
        if self.rows is None:
            return super().constant_costs(loss, constants)
        # A pass with y in X's place and a coefficient of 0 has the kernels' speed.
        rows = RowMajor(self.y[:, np.newaxis], self.y, 1, self.weights, loss.code)
        runner, theta, sums = PassRunner(rows, LANES, self.n_threads, LANES), np.zeros(LANES), []
        for theta[1] in constants:
            sums.append(runner.run(theta)[LOSS_SUM])
        return np.array(sums) / self.m

    def _predict(self, theta: Array) -> Array:
        coef, z = theta[self.ones :], np.empty((self.m, *theta.shape[1:]))
        if theta.ndim == 2 and not coef.any():
            z[:] = 0
        elif self.is_sparse or self.dtype == FLOAT64:
            z = self.X @ coef
        else:  # whole, X would be copied to float64
            for rows in row_blocks(self.X, z[0].size * (z.ndim - 1)):
                z[rows] = self.X[rows] @ coef
        return z + theta[0] if self.ones else z

    def reduce_predictions[Result](
        self, function: RowFunction[Result], combine: Combine[Result], theta: Array
    ) -> Result:
        return function(self._predict(theta), self.y, self.weights)

    def linearised(self, loss: Loss, theta: Array, longest: float) -> Self:
        return self._linearised_at(self._predict(theta), loss, longest)

    def linearised_each(self, losses: list[Loss], theta: Array, longest: float) -> Iterator[Self]:
        scores = self._predict(theta)
        return (self._linearised_at(scores.copy(), loss, longest) for loss in losses)

    def _linearised_at(self, scores: Array, loss: Loss, longest: float) -> Self:
        """The scores may be overwritten."""
        y, weights = scores if scores.ndim == 1 else np.empty(self.m), np.empty(self.m)
        step = 1 + _CACHED_ITEMS // scores[0].size
        for start in range(0, self.m, step):
            rows = slice(start, start + step)
            z, targets = scores[rows], self.y[rows].astype(FLOAT64, copy=False)
            if self.weights is not None:  # a row of weight 0 must not overflow
                z = np.where(self.weights[rows] > 0, z.T, 0.0).T
            if z.ndim == 2:  # NumPy is slow to reduce along a short, contiguous axis
                z, targets = np.asfortranarray(z), targets.reshape(len(z), -1)
            weights[rows], y[rows] = loss.linearise(z, targets, longest)
        if self.weights is not None:
            weights *= self.weights
        working = type(self)(self.distinct, y, bool(self.ones), self.n_threads, weights)
        working.total_weight *= self.total_weight / self.m
        working.effective_rows, working._label = self.effective_rows, self.label
        return working

    def sample(self, n_rows: int) -> Self | None:
        return self.select_rows(spaced_rows(0, self.m, self.m / n_rows))

    def select_rows(self, rows: Piece) -> Self | None:
        X, y, weights = pick_rows(self.distinct, self.y, self.weights, rows)
        if weights is not None and not weights.any():
            return None
        some = type(self)(X, y, bool(self.ones), self.n_threads, weights)
        some.total_weight *= self.total_weight / self.m
        return some

    def piece_stats(self, pieces: list[Piece]) -> list[SufficientStats | None]:
        """Scattered rows are copied out a few at a time."""
        row_bytes, found = 1 + self.nbytes // self.m, list[SufficientStats | None]()
        for piece in pieces:
            step = (
                self.m
                if isinstance(piece, range)
                else max(8 * self.d, TUNING.sampled_bytes // row_bytes)
            )
            parts = (self.select_rows(piece[at : at + step]) for at in range(0, len(piece), step))
            stats: Any = ([part and with_targets(part).compute_stats(True)] for part in parts)
            found += reduce(merge_each, stats, list[SufficientStats | None]([None]))
        return found

    def repeated(self, k: int) -> Self:
        copies = copy.copy(self)
        copies.y, copies.n_targets = np.broadcast_to(self.y[:, np.newaxis], (self.m, k)), k
        copies.rows = self.rows and self.rows._replace(y=copies.y)
        return copies

    def target(self, t: int) -> Self:
        one = copy.copy(self)
        one.y, one.n_targets = self.y[:, t], 1
        one.rows = self.rows and self.rows._replace(y=one.y)
        return one

    def heaviest_targets(self) -> Array:
        return self.y[self.heaviest].astype(FLOAT64)

    def with_intercept(self) -> Self:
        return type(self)(self.X, self.y, True, self.n_threads, self.weights)

    def share_columns(self, other: Dataset) -> None:
        super().share_columns(other)
        vars(self).update(
            (k, v) for k, v in vars(other).items() if k in ("_entry_counts", "distinct")
        )

    def plain_rows(self) -> Rows:
        weights = np.ones(self.m) if self.weights is None else self.weights
        return self.X, self.y, weights * (self.total_weight / self.m)

    def y_moments(self) -> tuple[float, float]:
        if self._y_moments is None:
            origin = self.y.item(self.heaviest)
            shift, squares = np.ravel(self._sum_blocks(self.y[:, np.newaxis], origin)).tolist()
            shift /= self.m
            self._y_moments = origin + shift, max(squares / self.m - shift * shift, 0.0)
        return self._y_moments

    def entry_counts(self) -> Any:
        if self.is_sparse and self._entry_counts is None:
            self.column_moments()
        if self.is_sparse and self._entry_counts is None:  # the moments came from elsewhere
            InMemoryDataset.compute_stats(self, with_matrix=False)
        return self._entry_counts if self.is_sparse else self.m

    def full_columns(self) -> Array:
        self.entry_counts()
        return self._is_full()

    def _is_full(self) -> Array:
        n_rows = self.m if self.weights is None else np.count_nonzero(self.weights)
        return self._entry_counts == n_rows

    def _sum_deviations(self, origin: Array) -> tuple[Array, Array]:
        """Return the column sums of dense X - origin, and of its squares."""
        return self._sum_blocks(self.X, origin)

    def _sum_blocks(self, matrix: Array, origin: Any) -> tuple[Array, Array]:
        sums, squares = np.zeros((2, matrix.shape[1]))
        for rows in row_blocks(matrix):
            deviations = np.subtract(matrix[rows], origin, dtype=FLOAT64).T
            weighted = deviations if self.weights is None else deviations * self.weights[rows]
            sums += weighted.sum(axis=1)
            squares += np.einsum("ij,ij->i", weighted, deviations)
        return sums, squares

    def _sum_entries(self, origin: Array) -> Array:
        """Return the sums that the `SparseMoments` kernel does, (4, d)."""
        X = self.distinct
        weights = np.repeat(
            np.ones(self.m) if self.weights is None else self.weights, np.diff(X.indptr)
        )
        deviations = X.data - origin[X.indices]
        terms = weights * deviations, weights * deviations**2, weights, weights > 0
        return np.array([np.bincount(X.indices, term, self.d) for term in terms])

    def _with_columns(self, X: Any, columns: Array) -> Self:
        """Return this dataset with X, which has only some of its columns."""
        some = type(self)(X, self.y, bool(self.ones), self.n_threads, self.weights)
        some.total_weight, some._label = self.total_weight, lambda j: self.label(int(columns[j]))
        return some
