"""The inverse Hessian for several outputs: the best of `output_inverses.py` that a run can afford.

A Kronecker product takes d² + k² entries, and serves most problems. A slow run moves on to a block
for each output. Under softmax, a small problem ends with the whole Hessian, which gives theta all
its digits and shows whether the optimum is finite.
"""

import operator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._data import cost_model
from ..._data.dataset import Dataset
from ..._data.gram import fits_scratch
from ..._data.sufficient_stats import is_within_budget
from ..._input.convert import Array
from ..._model.loss import Loss, library
from ..._tuning import TUNING
from ...losses import Softmax
from ..problem import Problem
from .hessian import FINAL_SHARE, InverseHessian, added_curvature, enough_rows, free_parameters
from .line_search import Iterate
from .output_inverses import LEAST_SHARE, Blocks, Diagonal, Kronecker, Whole

_OUTPUT_ROWS = 4000  # in the sample for the outputs' factor
_QUICK_UPDATES = 20  # that a run makes before it counts as slow


class RowCurvature(NamedTuple):
    """Stands for a loss in `Dataset.linearised`. A row's weight is one output's, or their mean."""

    loss: Loss
    output: int | None = None
    added: float = 0.0
    is_identity: bool = False

    def linearise(self, z: Any, y: Any, longest: float) -> tuple[Any, Any]:
        """The targets mix the outputs' own. They show which columns are more than noise."""
        xp, k, derivatives = library(z), z.shape[1], self.loss.derivative(z, y)
        each = xp.maximum(self.loss.curvature(z, y), xp.abs(derivatives) / longest)
        weights = xp.mean(each, axis=1) if self.output is None else each[:, self.output]
        weights = weights + (self.added + 1e-100)
        mixed = derivatives[:, 0] - xp.sum(derivatives[:, k // 2 :], axis=1)
        return weights, mixed / weights if self.output is None else xp.zeros_like(weights)


def _sum_hessians(loss: Loss, z: Array, y: Array, weights: Array | None) -> Array:
    weights = np.ones(len(z)) if weights is None else weights
    z = np.where(weights[:, np.newaxis] > 0, z, 0.0)
    if not isinstance(loss, Softmax):
        return weights @ loss.curvature(z, y)
    probabilities = loss.predict(z)
    matrix = -(probabilities.T * weights) @ probabilities
    np.fill_diagonal(matrix, weights @ (probabilities * (1 - probabilities)))
    return matrix


def output_factor(rows: Dataset, loss: Loss, theta: Array) -> Array:
    """Return the Hessian in z, or without softmax its diagonal, scaled to a mean diagonal of 1."""
    sums = rows.reduce_predictions(partial(_sum_hessians, loss), operator.add, theta)
    mean = (sums.diagonal() if sums.ndim == 2 else sums).mean()
    if 0 < mean < np.inf:
        return sums / mean
    return np.ones(len(sums)) if sums.ndim == 1 else np.eye(len(sums)) - 1 / len(sums)


def present_classes(dataset: Dataset) -> Array:
    """Return which classes are fitted. With an intercept, one without weight stays far below."""
    return (np.asarray(dataset.y_moments()[0]) > 0) | (not dataset.ones)


class OutputHessian(InverseHessian):
    """`InverseHessian` measures the columns' factor."""

    inverse: Diagonal | Kronecker | Blocks | Whole | None = None
    curvatures: Array  # along each intercept
    _few_rows: Dataset | None = None
    _has_l2 = _needs_basis = False
    _first_update = 0  # for the present penalty

    def __init__(self, dataset: Dataset, longest: float) -> None:
        super().__init__(dataset, longest)
        self.is_softmax = getattr(dataset, "has_labels", False)
        self.is_present = (
            present_classes(dataset) if self.is_softmax else np.ones(dataset.n_outputs, bool)
        )
        self.update_time += 12 * dataset.size - dataset.pass_time()  # the vectors are long
        self.row_time += dataset.n_outputs * (30 + 0.1 * dataset.n_entries / dataset.m)
        self.memory = int(np.clip(dataset.pass_time() / dataset.size, 3, 30))

    @property
    def is_newton(self) -> bool:
        return isinstance(self.inverse, Whole)

    @property
    def can_be_newton(self) -> bool:
        """Without L2, only the whole Hessian can show whether the optimum is finite."""
        if not self._affords_whole(np.inf):
            return False
        is_brief = self._whole_time() <= TUNING.slice_time
        return not self._has_l2 or self._affords_whole(5.0 if is_brief else 0.5)

    @property
    def needs_renewal_to_decide(self) -> bool:
        return self.can_be_newton or self.basis is None

    @property
    def margin(self) -> float:
        """The slower a run has been, the further its last decrement is from what is left."""
        if self.is_newton or self.basis is None:
            return super().margin
        return min(0.1, (10 / (1 + self._n_recent())) ** 2)

    def restart(self) -> None:
        self._first_update = self.n_updates

    def _n_recent(self) -> int:
        return self.n_updates - self._first_update

    def _whole_time(self) -> float:
        size, k = self.dataset.size, self.dataset.n_outputs
        n_rows = min(self.dataset.m, max(self._n_rows(), enough_rows(size)))
        return (
            n_rows * (100 + 30 * k + size * (4 + 0.015 * size)) + cost_model.factorisation(size) / 3
        )

    def _blocks_time(self) -> float:
        dataset, k = self.dataset, self.dataset.n_outputs
        of_rows = self.rows.m * (self.row_time / k + 30 * k) + self.rows.first.stats_time()  # type: ignore[attr-defined]
        return k * (of_rows + cost_model.factorisation(dataset.shape[0]) / 2)

    def _affords_whole(self, share: float) -> bool:
        """Return whether it takes at most a share of the time so far, or next to nothing."""
        if not (self.is_softmax and is_within_budget(self.dataset.size)):
            return False
        spent = (1 + self._n_recent()) * self.update_time
        return self._whole_time() <= max(share * spent, 5 * self.update_time)

    def _affords_blocks(self) -> bool:
        dataset, n_updates = self.dataset, self._n_recent()
        if self.basis is None or not dataset.has_rows or n_updates < _QUICK_UPDATES:
            return False
        fits = fits_scratch(dataset.size * dataset.shape[0], 8 * dataset.nbytes)
        return fits and self._blocks_time() <= 3 * n_updates * self.update_time

    def _should_factorise(self) -> bool:
        return self._needs_basis or super()._should_factorise()

    def is_cheap(self) -> bool:
        return False

    def is_due(self) -> bool:
        spent = self.age * self.update_time
        if self.is_newton or isinstance(self.inverse, Blocks):
            return 3 * spent >= (self._whole_time() if self.is_newton else self._blocks_time())
        if self.basis is None:
            return super().is_due()
        is_old = 2 * self.age >= self._n_recent() + 2 and spent >= self._factorising_time()
        return is_old or self._affords_blocks() or self._affords_whole(0.2)

    def _factorising_time(self) -> float:
        return super()._factorising_time() + 0.15 * self.dataset.shape[0] ** 3  # for eigenvectors

    def _row_loss(self, loss: Loss) -> RowCurvature:
        return RowCurvature(loss)

    def renew(self, problem: Problem, point: Iterate, is_final: bool = False) -> None:
        dataset, l2, theta = self.dataset, problem.penalty.l2, point.theta
        self._has_l2 = l2 > 0
        self._needs_basis = self._affords_whole(0.2) or (is_final and self.can_be_newton)
        self._needs_basis |= self.is_newton and self._n_recent() > 0
        if self._needs_basis:
            self.least_rows = max(self.least_rows, enough_rows(dataset.size))
        elif self._affords_blocks():
            self._renew_blocks(problem, point, is_final)
            return
        super().renew(problem, point, is_final)
        l2s = l2 * (np.arange(dataset.shape[0]) >= dataset.ones)
        if self.basis is None:
            self.inverse = self._diagonal(problem, theta)
        elif self._needs_basis:
            self.inverse = Whole.of(self.rows, theta, self.basis, l2s, self.added)
        else:
            self.inverse = Kronecker.of(self.basis, l2s, self._measure_outputs(problem.loss, theta))

    def _renew_blocks(self, problem: Problem, point: Iterate, is_final: bool) -> None:
        """A block needs enough rows for its own output, so the sample grows first."""
        dataset, rows, self.inverse = self.dataset, self.rows, None
        self.least_rows = max(self.least_rows, enough_rows(dataset.size))
        rows = self.rows if self._choose_rows(self._n_rows()) else rows
        added = added_curvature(problem, point.gradient) * (FINAL_SHARE if is_final else 1)
        losses: Any = [RowCurvature(problem.loss, c, added) for c in range(dataset.n_outputs)]
        outputs = rows.linearised_each(losses, point.theta, self.longest)
        l2, is_free = problem.penalty.l2, free_parameters(rows)
        self.inverse = Blocks.of(outputs, rows.total_weight, l2, is_free)
        self.age, self.is_fresh, self.is_regularised = 0, True, not is_final

    def measure_diagonal(self, problem: Problem, theta: Array, gradient: Array) -> Diagonal:
        """Return the diagonal estimate at a point, whatever better one could be afforded."""
        self.added = added_curvature(problem, gradient)
        self._measure_diagonal(problem, theta)
        return self._diagonal(problem, theta)

    def _diagonal(self, problem: Problem, theta: Array) -> Diagonal:
        self._measure_outputs(problem.loss, theta)
        l2s = problem.penalty.l2 * (np.arange(len(self.scales)) >= self.dataset.ones)
        return Diagonal.of(self.centres, self.scales, l2s, self.curvatures / self.curvature)

    def _measure_outputs(self, loss: Loss, theta: Array) -> Array:
        factor = self._output_factor(loss, theta)
        diagonal = factor if factor.ndim == 1 else factor.diagonal()
        self.curvatures = self.curvature * np.maximum(diagonal, LEAST_SHARE)
        return factor

    def _output_factor(self, loss: Loss, theta: Array) -> Array:
        if self._few_rows is None:
            is_large = self.rows.m > 2 * _OUTPUT_ROWS
            self._few_rows = (is_large and self.rows.sample(_OUTPUT_ROWS)) or self.rows
        return output_factor(self._few_rows, loss, theta)

    def times(self, gradient: Array) -> Array:
        assert self.inverse is not None
        matrix, is_present = gradient.reshape(self.dataset.shape), self.is_present
        product = self.inverse.times(matrix if is_present.all() else matrix * is_present)
        if self.is_softmax:  # the optimum has a sum of 0 over the classes
            product -= (product @ (is_present / is_present.sum()))[:, np.newaxis]
            product[:, ~is_present] = 0
        return product.reshape(-1)

    def l2_bound(self, gradient: Array, l2: float) -> float:
        if self.can_be_newton and self.coverage == 1:  # which gives theta all its digits, cheaply
            return np.inf
        return float(l2_bounds(self.dataset, gradient, l2, self.curvatures).sum())


def l2_bounds(
    dataset: Dataset, gradient: Array, l2: float, curvatures: Array | float = 1.0
) -> Array:
    """Return a bound on each output's decrement. `curvatures` are along the intercepts."""
    gradients = gradient.reshape(dataset.shape[0], -1)
    of_intercepts = gradients[0] * dataset.ones
    centred = gradients - np.outer(dataset.column_moments()[0], of_intercepts)
    return np.einsum("jt,jt->t", centred, centred) / l2 + of_intercepts**2 / curvatures
