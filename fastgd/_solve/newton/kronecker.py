"""The inverse Hessian for several outputs.

A row adds outer(x, x) ⊗ h to the Hessian, where h is its loss's Hessian in z. The mean of those is
taken as a Kronecker product of two means, as in K-FAC (Martens and Grosse, 2015):

    Hessian ≈ mean(a * outer(x, x)) ⊗ mean(h) / mean(a) + l2,  where a is h's mean eigenvalue.

That has d² + k² entries. `InverseHessian` estimates the first factor, or only its diagonal. Under
softmax, if the whole Hessian is small and the run has been slow enough to pay for it, it is formed.
"""

import operator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import eigh, lapack

from ..._data import cost_model
from ..._data.dataset import Dataset
from ..._data.sufficient_stats import is_within_budget
from ..._input.convert import Array
from ..._model.loss import Loss, library
from ...losses import Softmax
from ..problem import Problem
from .hessian import InverseHessian, added_curvature, enough_rows
from .line_search import Iterate

_OUTPUT_ROWS = 4000  # in the sample for the outputs' factor
_LEAST_SHARE = 1e-6  # of the outputs' largest curvature, that any counts as
_DAMPINGS = 1e-13, 1e-10, 1e-6, 1e-2, 1.0  # of the diagonal, until rounding lets it be factorised


class RowCurvature(NamedTuple):
    """Stands for a loss in `Dataset.linearised`, and gives each row one weight for all outputs."""

    loss: Loss
    is_identity: bool = False

    def linearise(self, z: Any, y: Any, longest: float) -> tuple[Any, Any]:
        """The targets are a mix of the outputs' own. They show which columns are more than noise."""
        xp, k = library(z), z.shape[1]
        derivatives = self.loss.derivative(z, y)
        each = xp.maximum(self.loss.curvature(z, y), xp.abs(derivatives) / longest)
        weights = xp.mean(each, axis=1) + 1e-100
        return weights, (derivatives[:, 0] - xp.sum(derivatives[:, k // 2 :], axis=1)) / weights


def _sum_hessians(loss: Loss, z: Array, y: Array, weights: Array | None) -> Array:
    weights = np.ones(len(z)) if weights is None else weights
    z = np.where(weights[:, np.newaxis] > 0, z, 0.0)
    diagonal = weights @ loss.curvature(z, y.reshape(len(z), -1))
    if not isinstance(loss, Softmax):
        return diagonal
    probabilities = loss.predict(z)
    matrix = -(probabilities.T * weights) @ probabilities
    np.fill_diagonal(matrix, diagonal)
    return matrix


def output_factor(rows: Dataset, loss: Loss, theta: Array) -> Array:
    """Return the Hessian in z, or without softmax its diagonal, scaled to a mean diagonal of 1."""
    sums = rows.reduce_predictions(partial(_sum_hessians, loss), operator.add, theta)
    mean = (sums.diagonal() if sums.ndim == 2 else sums).mean()
    if 0 < mean < np.inf:
        return sums / mean
    return np.ones(len(sums)) if sums.ndim == 1 else np.eye(len(sums)) - 1 / len(sums)


class KroneckerHessian(InverseHessian):
    curvatures: Array  # along each intercept
    _cholesky: Array | None = None  # of the whole Hessian, on `basis` for each class
    _few_rows: Dataset | None = None
    _has_l2 = _is_whole = False

    def __init__(self, dataset: Dataset, longest: float) -> None:
        super().__init__(dataset, longest)
        self.update_time += 12 * dataset.size  # the vectors are long
        self.memory = int(np.clip(dataset.pass_time() / dataset.size, 3, 50))

    @property
    def is_newton(self) -> bool:
        return self._cholesky is not None

    @property
    def can_be_newton(self) -> bool:
        """Without L2, only the whole Hessian can show whether the optimum is finite."""
        dataset = self.dataset
        if not (getattr(dataset, "has_labels", False) and is_within_budget(dataset.size)):
            return False
        spent = 3 * (self.n_updates + 1) * self.update_time
        return self.is_newton or not self._has_l2 or self._newton_time() <= max(spent, 1e6)

    @property
    def margin(self) -> float:
        return 1e-2 if self.basis is not None and not self.is_newton else super().margin

    def _newton_time(self) -> float:
        size = self.dataset.size
        n_rows = min(self.dataset.m, max(self._n_rows(), enough_rows(size)))
        return n_rows * size * (3 + 0.025 * size) + cost_model.factorisation(size) / 2

    def _factorising_time(self) -> float:
        rotation = 0.15 * self.dataset.shape[0] ** 3
        return super()._factorising_time() + (self._newton_time() if self.is_newton else rotation)

    def _should_factorise(self) -> bool:
        return self._is_whole or super()._should_factorise()

    def _is_newton_due(self) -> bool:
        return self.can_be_newton and self._newton_time() <= max(
            self.n_updates * self.update_time, 3e5
        )

    def is_due(self) -> bool:
        if self.is_newton or self.basis is None:
            return super().is_due()
        return self._is_newton_due() or (super().is_due() and 2 * self.age >= self.n_updates + 2)

    def _row_loss(self, loss: Loss) -> RowCurvature:
        return RowCurvature(loss)

    def renew(self, problem: Problem, point: Iterate, is_final: bool = False) -> None:
        dataset, l2, theta = self.dataset, problem.penalty.l2, point.theta
        self._has_l2 = l2 > 0
        self._is_whole = (
            self.is_newton or self._is_newton_due() or (is_final and self.can_be_newton)
        )
        if self._is_whole:
            self.least_rows = max(self.least_rows, enough_rows(dataset.size))
        super().renew(problem, point, is_final)
        if self._is_whole:
            self._factorise_whole(problem, theta)
            return

        factor, self._outputs = self._output_factor(problem.loss, theta), None
        self.curvatures = self.curvature * np.maximum(
            factor if factor.ndim == 1 else factor.diagonal(), _LEAST_SHARE
        )
        if (
            factor.ndim == 2
        ):  # adding a number to every class's z changes nothing, so leave that out
            factor, vectors = eigh(factor - 1, check_finite=False)
            factor, self._outputs = factor[1:], vectors[:, 1:]
        # Each direction of the first factor has this share of its curvature from L2.
        if self.basis is None:
            shares = l2 * self.scales * (np.arange(len(self.scales)) >= dataset.ones)
        elif l2:
            coefs = self.basis[dataset.ones :]
            shares, vectors = eigh(l2 * coefs.T @ coefs, check_finite=False, driver="evd")
            self.basis = self.basis @ vectors
        else:
            shares = np.zeros(self.basis.shape[1])
        shares, factor = (
            shares.clip(0, 1)[:, np.newaxis],
            np.maximum(factor, _LEAST_SHARE * factor.max()),
        )
        self._inverses = 1 / ((1 - shares) * factor + shares)
        if self.basis is None:
            self._inverses *= self.scales[:, np.newaxis]

    def diagonal_scales(self, problem: Problem, theta: Array, gradient: Array) -> Array:
        """Return the inverse of the Kronecker product's diagonal, on centred columns."""
        self.added = added_curvature(problem, gradient)
        self._measure_diagonal(problem, theta)
        factor = np.maximum(self._output_factor(problem.loss, theta).diagonal(), _LEAST_SHARE)
        shares = (
            problem.penalty.l2 * self.scales * (np.arange(len(self.scales)) >= self.dataset.ones)
        )
        return self.scales[:, np.newaxis] / (np.outer(1 - shares, factor) + shares[:, np.newaxis])

    def _output_factor(self, loss: Loss, theta: Array) -> Array:
        if self._few_rows is None:
            is_large = self.rows.m > 2 * _OUTPUT_ROWS
            self._few_rows = (is_large and self.rows.sample(_OUTPUT_ROWS)) or self.rows
        return output_factor(self._few_rows, loss, theta)

    def _factorise_whole(self, problem: Problem, theta: Array) -> None:
        basis, k = self.basis, self.dataset.n_outputs
        assert basis is not None
        places = np.arange(basis.shape[1] * k)
        hessian = self.rows.softmax_hessian(theta, None, basis, *divmod(places, k), self.added)
        coefs = basis[self.dataset.ones :]
        hessian += np.kron(problem.penalty.l2 * coefs.T @ coefs, np.eye(k))
        diagonal = hessian.diagonal() + 1e-30
        for damping in _DAMPINGS:
            self._cholesky, failed = lapack.dpotrf(hessian + np.diag(damping * diagonal))
            if not failed:
                return

    def times(self, gradient: Array) -> Array:
        matrix, basis = gradient.reshape(self.dataset.shape), self.basis
        if basis is None:
            matrix = matrix - np.outer(self.centres, matrix[0]) if self.dataset.ones else matrix
        else:
            matrix = basis.T @ matrix
        if self._cholesky is not None:
            matrix = lapack.dpotrs(self._cholesky, matrix.reshape(-1))[0].reshape(matrix.shape)
            matrix -= matrix.mean(axis=1, keepdims=True)
        elif self._outputs is None:
            matrix = matrix * self._inverses
        else:
            matrix = matrix @ self._outputs
            matrix *= self._inverses
            matrix = matrix @ self._outputs.T
        if basis is not None:
            return (basis @ matrix).reshape(-1)
        matrix[0] -= self.centres @ matrix
        return matrix.reshape(-1)

    def l2_bound(self, gradient: Array, l2: float) -> float:
        if self.can_be_newton and self.coverage == 1:  # which gives theta all its digits, cheaply
            return np.inf
        dataset, matrix = self.dataset, gradient.reshape(self.dataset.shape)
        of_intercepts = matrix[0] * dataset.ones
        centred = matrix - np.outer(dataset.column_moments()[0], of_intercepts)
        return float(np.vdot(centred, centred) / l2 + np.sum(of_intercepts**2 / self.curvatures))
