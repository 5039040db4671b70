"""An estimate of the inverse Hessian, which improves as a run shows that it needs to.

It is the first of these that the time spent so far has not outgrown:

1. the Hessian's diagonal, on centred columns, if a factorisation would take many passes;
2. a factorisation of the Hessian of a sample of the rows (subsampled Newton);
3. the same for all rows.

Renewing it is charged against the updates that it serves, as in the ski-rental problem. So the
work is within a small factor of that of the best fixed choice.
"""

import numpy as np
from scipy.linalg import solve_triangular

from ..._data import cost_model
from ..._data.dataset import LARGEST_VALUE, SMALLEST_VALUE, Dataset
from ..._data.sufficient_stats import is_within_budget
from ..._input.convert import Array
from ..least_squares.cholesky import factorise
from ..problem import Problem

_ROWS_PER_COLUMN, _FEWEST_ROWS = 20, 2000  # in a sample
_BLOCKED_SAMPLE_BYTES = 2**25
_CHEAP_FACTORISATION = 4  # passes
_LEAST_SHARE = 1e-16  # of a column's variance, that its curvature-weighted variance counts as
_TIE_DAMPING = 1e-10  # of a column's size
# Nanoseconds of Python in an update and in a renewal, and for a row in a pass and in a sample.
_UPDATE_OVERHEAD, _RENEWAL_OVERHEAD, _PASS_ROW, _SAMPLE_ROW = 35e3, 120e3, 1.5, 60.0


def enough_rows(size: int) -> int:
    """Return how many rows are enough to estimate the Hessian of so many parameters."""
    return max(_ROWS_PER_COLUMN * size, _FEWEST_ROWS)


def free_parameters(dataset: Dataset) -> Array:
    """Return all but those of columns of zeros, and of constant columns beside an intercept."""
    is_free = (dataset.column_moments()[1] if dataset.ones else dataset.column_sizes) > 0
    is_free[: dataset.ones] = True
    return is_free


def _penalty_basis(ties: Array, l2: float, column_sizes: Array, ones: int) -> Array:
    """Return a basis for the directions along which only L2 curves.

    Earlier steps may have moved along them, when other rows had curvature. A little damping keeps
    the gradient's rounding from passing for a gain.
    """
    stacked = np.vstack([l2**0.5 * ties[ones:], _TIE_DAMPING * column_sizes[:, np.newaxis] * ties])
    return solve_triangular(np.linalg.qr(stacked, mode="r"), ties.T, trans="T").T


class InverseHessian:
    is_fresh = False  # whether it was measured at the current theta
    basis: Array | None = None  # if it is factorised, it is basis @ basisᵀ
    rows: Dataset  # that it was measured on

    def __init__(self, dataset: Dataset, longest: float) -> None:
        """`longest` is as in `Loss.linearise`."""
        self.dataset, self.longest, self.rows = dataset, longest, dataset
        self.update_time = _UPDATE_OVERHEAD + 2 * dataset.pass_time() + _PASS_ROW * dataset.m
        self.n_updates = self.age = 0
        self.row_time = _SAMPLE_ROW + (dataset.stats_time() + dataset.n_entries) / dataset.m
        self.least_rows = enough_rows(dataset.size)
        if dataset.is_blocked:  # reading any sample takes a pass, so it may as well be large
            self.least_rows = max(self.least_rows, _BLOCKED_SAMPLE_BYTES // (8 * dataset.size))
        self.rank = dataset.size  # that a sample must reach
        self._n_sampled = dataset.m

    @property
    def coverage(self) -> float:
        """The rows' share of the weight. The true Hessian is at least this share of theirs."""
        return self._n_sampled / self.dataset.m

    @property
    def can_factorise(self) -> bool:
        return is_within_budget(self.dataset.d)

    def count_update(self) -> None:
        self.n_updates, self.age, self.is_fresh = self.n_updates + 1, self.age + 1, False

    def is_due(self) -> bool:
        """Return whether the updates since the last renewal have paid for another."""
        if self.basis is None:
            return 2 * self.age >= self.n_updates + 2 or self._should_factorise()
        return 2 * self.age * self.update_time >= self._factorising_time()

    def is_cheap(self) -> bool:
        """Return whether Newton's own method, which renews it in every update, is affordable."""
        return self.can_factorise and self._factorising_time() <= 50 * self.update_time

    def _n_rows(self) -> int:
        if not self.dataset.has_rows:
            return self.dataset.m
        n_rows: float = self.least_rows
        if not self.dataset.is_blocked or self.n_updates >= 20:
            n_rows = max(n_rows, (2 + self.n_updates) * self.update_time / 8 / self.row_time)
        if self.rows is not self.dataset and n_rows < 2 * self._n_sampled:
            return self._n_sampled  # so that the sample is reused
        is_whole = 2 * n_rows > self.dataset.m and not self.dataset.is_blocked
        return self.dataset.m if is_whole else min(int(n_rows), self.dataset.m)

    def _factorising_time(self) -> float:
        fixed = _RENEWAL_OVERHEAD + cost_model.factorisation(self.dataset.size)
        return fixed + self._n_rows() * self.row_time

    def _should_factorise(self) -> bool:
        allowed = (
            max(_CHEAP_FACTORISATION + self.n_updates, 1e6 / self.update_time) * self.update_time
        )
        return self.can_factorise and (
            self.basis is not None
            or not self.dataset.has_rows
            or self._factorising_time() <= allowed
        )

    def renew(self, problem: Problem, theta: Array, must_factorise: bool = False) -> None:
        if self.can_factorise and (must_factorise or self._should_factorise()):
            self._factorise(problem, theta)
        else:
            self._measure_diagonal(problem, theta)
        self.age, self.is_fresh = 0, True

    def _linearise(self, problem: Problem, theta: Array) -> tuple[Dataset, float]:
        """Return the least-squares problem on `rows`, and the loss's mean curvature there."""
        working = self.rows.linearised(problem.loss, theta, self.longest)
        return working, working.total_weight / self.rows.total_weight

    def _measure_diagonal(self, problem: Problem, theta: Array) -> None:
        self.dataset.check_scales()
        (working, curvature), ones = self._linearise(problem, theta), self.dataset.ones
        means, variances = working.column_moments()
        # Centring rounds a gradient by a share of the mean, which must not pass for a real one.
        squares = variances + means * means * (1e-14 if ones else 1.0)
        # A column whose rows have lost all their curvature would otherwise take an endless step.
        squares = np.maximum(squares, _LEAST_SHARE * self.dataset.column_moments()[1])
        diagonal = curvature * squares + problem.penalty.l2
        diagonal[:ones], self.centres = curvature, means * ones
        self.centres[:ones] = 0
        self.scales = np.where(free_parameters(self.dataset) & (diagonal > 0), 1 / diagonal, 0.0)

    def _factorise(self, problem: Problem, theta: Array) -> None:
        dataset = self.dataset
        while True:
            if self._choose_rows(n_rows := self._n_rows()):
                working, curvature = self._linearise(problem, theta)
                working.build_stats()
                is_free, l2 = free_parameters(working), problem.penalty.l2 / curvature
                sizes = working.column_sizes
                if not SMALLEST_VALUE < sizes.min() <= sizes.max() < LARGEST_VALUE:
                    dataset.check_scales()
                inverse = factorise(working, l2, is_free, self.rows)
                self.basis = inverse.basis / curvature**0.5
                if l2 and inverse.ties is not None:
                    along_ties = _penalty_basis(inverse.ties, l2, sizes, dataset.ones)
                    self.basis = np.hstack([self.basis, along_ties / curvature**0.5])
                if (rank := inverse.basis.shape[1]) < self.rank:
                    found = rank if n_rows == dataset.m else free_parameters(dataset).sum()
                    self.rank = min(self.rank, int(found))
                if rank >= self.rank:
                    return
            self.least_rows = 8 * n_rows  # this sample misses a direction, such as a rare column

    def _choose_rows(self, n_rows: int) -> bool:
        """Set `rows`, unless all those of the sample have weight 0."""
        dataset, rows = self.dataset, self.rows
        is_fetched = dataset.is_blocked and 8 * n_rows * dataset.size <= _BLOCKED_SAMPLE_BYTES
        if n_rows == dataset.m and not is_fetched:
            rows = dataset
        elif n_rows != self._n_sampled or rows is dataset:
            if (sample := dataset.sample(n_rows)) is None:
                return False
            rows = sample
        self.rows, self._n_sampled = rows, n_rows
        return True

    def times(self, gradient: Array) -> Array:
        if self.basis is not None:
            return self.basis @ (gradient @ self.basis)
        product = self.scales * (gradient - self.centres * gradient[0])
        product[0] -= self.centres @ product
        return product
