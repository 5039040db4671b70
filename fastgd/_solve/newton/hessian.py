"""An estimate of the inverse Hessian, which improves as a run shows that it needs to.

It is the first of these that the time spent so far has not outgrown:

1. the Hessian's diagonal, on centred columns, if a factorisation would take many passes;
2. a factorisation of the Hessian of a sample of the rows (subsampled Newton);
3. the same for all rows.

Renewing it is charged against the updates that it serves, as in the ski-rental problem. So the
work is within a small factor of that of the best fixed choice.

Where rows can be separated their curvature vanishes, and a step along a rare column could be
endless. So each row's curvature is raised in proportion to the gradient's norm (gradient
regularisation), which bounds how far a step moves z, and fades near the optimum.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from ..._data import cost_model
from ..._data.dataset import LARGEST_VALUE, SMALLEST_VALUE, Dataset
from ..._data.sufficient_stats import is_within_budget
from ..._input.convert import Array
from ..._model.loss import Loss
from ..least_squares.cholesky import factorise
from ..problem import Problem
from ..stopping import norm
from .line_search import Iterate

_ROWS_PER_COLUMN, _FEWEST_ROWS = 20, 2000  # in a sample
_BLOCKED_SAMPLE_BYTES = 2**25
_CHEAP_FACTORISATION = 4  # passes
_LONGEST_MOVE = 1e3  # of z in one step, as a root mean square
FINAL_SHARE = 1e-4  # of the regularisation, in a Hessian that decides whether a run is over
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


def added_curvature(problem: Problem, gradient: Array) -> float:
    """Return what gradient regularisation adds to each row."""
    dataset = problem.dataset
    if not (problem.loss.has_asymptote(0) and dataset.has_rows):
        return 0.0
    (means, variances), matrix = dataset.column_moments(), gradient.reshape(dataset.shape[0], -1)
    squares = variances + 1e-14 * means**2 if dataset.ones else variances + means**2
    centred = matrix - np.outer(means, matrix[0] * dataset.ones)
    centred[: dataset.ones], squares[: dataset.ones] = matrix[: dataset.ones], 1.0
    each = np.einsum("jk,jk->j", centred, centred) / np.where(squares > 0, squares, np.inf)
    return float(each.sum()) ** 0.5 / _LONGEST_MOVE


class _Regularised(NamedTuple):
    """Stands for a loss in `Dataset.linearised`, and adds to each row's weight."""

    loss: Loss
    added: float
    is_identity: bool = False

    def linearise(self, z: Any, y: Any, longest: float) -> tuple[Any, Any]:
        weights, targets = self.loss.linearise(z, y, longest)
        return weights + self.added, targets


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
    curvature: float  # the loss's mean there
    added, is_regularised = 0.0, False  # to each row's curvature, and whether that could matter
    memory = 20  # how many pairs L-BFGS should keep beside it

    def __init__(self, dataset: Dataset, longest: float) -> None:
        """`longest` is as in `Loss.linearise`."""
        self.dataset, self.longest, self.rows = dataset, longest, dataset
        self.update_time = _UPDATE_OVERHEAD + 2 * dataset.pass_time() + _PASS_ROW * dataset.m
        self.n_updates = self.age = 0
        self.row_time = _SAMPLE_ROW + (dataset.stats_time() + dataset.n_entries) / dataset.m
        self.least_rows = enough_rows(size := dataset.shape[0])
        if dataset.is_blocked:  # reading any sample takes a pass, so it may as well be large
            self.least_rows = max(self.least_rows, _BLOCKED_SAMPLE_BYTES // (8 * size))
        self.rank = size  # that a sample must reach
        self._n_sampled = dataset.m

    @property
    def coverage(self) -> float:
        """The rows' share of the weight. The true Hessian is at least this share of theirs."""
        return self._n_sampled / self.dataset.m

    @property
    def can_factorise(self) -> bool:
        return is_within_budget(self.dataset.d)

    @property
    def is_newton(self) -> bool:
        """Whether it inverts some rows' true Hessian, and is not only a preconditioner."""
        return self.basis is not None

    @property
    def can_be_newton(self) -> bool:
        return self.can_factorise

    @property
    def needs_renewal_to_decide(self) -> bool:
        """Whether a new estimate would tell more surely than this one that a run is over."""
        return True

    @property
    def margin(self) -> float:
        """The factor by which a final decrement from this estimate may understate the true one."""
        return max(self.coverage, 1e-2) if self.is_newton else 1e-5

    def restart(self) -> None:
        """Note that the updates from here on are for another penalty."""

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
        fixed = _RENEWAL_OVERHEAD + cost_model.factorisation(self.dataset.shape[0])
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

    def renew(self, problem: Problem, point: Iterate, is_final: bool = False) -> None:
        """Measure it at a point. To decide that a run is over, it must be nearly unregularised."""
        self.added = added_curvature(problem, point.gradient) * (FINAL_SHARE if is_final else 1)
        self.is_regularised = bool(self.added) and not is_final
        if self.can_factorise and (is_final or self._should_factorise()):
            self._factorise(problem, point.theta)
        else:
            self._measure_diagonal(problem, point.theta)
        self.age, self.is_fresh = 0, True

    def _linearise(self, problem: Problem, theta: Array) -> tuple[Dataset, float]:
        """Return the least-squares problem on `rows`, and the loss's mean curvature there."""
        loss: Any = self._row_loss(problem.loss)
        loss = _Regularised(loss, self.added) if self.added else loss
        working = self.rows.linearised(loss, theta, self.longest)
        self.curvature = working.total_weight / self.rows.total_weight
        return working, self.curvature

    def _row_loss(self, loss: Loss) -> Any:
        """Return what gives each row its working weight."""
        return loss

    def _measure_diagonal(self, problem: Problem, theta: Array) -> None:
        self.dataset.check_scales()
        (working, curvature), ones = self._linearise(problem, theta), self.dataset.ones
        means, variances = working.column_moments()
        # Centring rounds a gradient by a share of the mean, which must not pass for a real one.
        squares = variances + means * means * (1e-14 if ones else 1.0)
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
        is_fetched = dataset.is_blocked and 8 * n_rows * dataset.shape[0] <= _BLOCKED_SAMPLE_BYTES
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

    def l2_bound(self, gradient: Array, l2: float) -> float:
        """Return a bound on the decrement, since the cost curves by l2 along every coefficient."""
        ones, centred = self.dataset.ones, gradient - self.centres * gradient[0]
        return norm(centred[ones:]) ** 2 / l2 + ones * float(centred[0] ** 2 * self.scales[0])
