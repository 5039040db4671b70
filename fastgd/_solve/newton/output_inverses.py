"""Estimates of the inverse Hessian for several outputs. Each multiplies a (d + ones, k) matrix.

A row adds outer(x, x) ⊗ h to the Hessian, where h is its loss's Hessian in z. `Kronecker` takes the
mean of those as the product of two means, as in K-FAC (Martens and Grosse, 2015):

    Hessian ≈ mean(a * outer(x, x)) ⊗ mean(h) / mean(a) + l2,  where a is the mean of h's diagonal.

`Diagonal` keeps only the diagonals of those two. `Blocks` has each output's own Hessian, without
the terms between outputs, and `Whole` has all of softmax's.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh, lapack
from scipy.linalg.blas import dger, dtrsv

from ..._data.dataset import Dataset
from ..._input.convert import Array
from ..._input.sparse import is_sparse

LEAST_SHARE = 1e-6  # of the outputs' mean curvature, that any counts as
_DAMPINGS = 1e-13, 1e-10, 1e-6, 1e-2, 1.0  # of the diagonal, until rounding lets it be factorised


def _inverse_curvatures(l2_shares: Array, of_outputs: Array) -> Array:
    """Directions of unit curvature have a share of it from L2. The rest depends on the output."""
    shares = l2_shares.clip(0, 1)[:, np.newaxis]
    return 1 / ((1 - shares) * np.maximum(of_outputs, LEAST_SHARE) + shares)


def _cholesky(matrix: Array) -> Array:
    diagonal = matrix.diagonal().clip(0) + 1e-200
    for damping in _DAMPINGS:
        np.fill_diagonal(matrix, diagonal * (1 + damping))
        factor, failed = lapack.dpotrf(matrix.T)
        if not failed:
            break
    return factor


class Diagonal(NamedTuple):
    centres: Array  # of the columns, and 0 for the intercept
    scales: Array  # (d + ones, k)

    @classmethod
    def of(cls, centres: Array, scales: Array, l2s: Array, outputs: Array) -> Diagonal:
        """`scales` invert the columns' diagonal with L2, and `outputs` is the other's."""
        return cls(centres, _inverse_curvatures(l2s * scales, outputs) * scales[:, np.newaxis])

    def times(self, matrix: Array) -> Array:
        product = dger(-1.0, matrix[0], self.centres, a=matrix.T).T  # a centred copy
        product *= self.scales
        product[0] -= self.centres @ product
        return product


class Kronecker(NamedTuple):
    """Both factors are diagonal on these bases."""

    columns: Array
    outputs: Array
    scales: Array

    @classmethod
    def of(cls, basis: Array, l2s: Array, outputs: Array) -> Kronecker:
        """`basis` whitens the columns' factor with L2. `outputs` is the other, or its diagonal."""
        shares, vectors = np.zeros(basis.shape[1]), np.eye(len(outputs))
        if l2s.any():
            shares, rotation = eigh((basis.T * l2s) @ basis, check_finite=False, driver="evd")
            basis = basis @ rotation
        if outputs.ndim == 2:  # adding a number to every class changes nothing, so leave that out
            outputs, vectors = eigh(outputs - 1, check_finite=False)
            outputs, vectors = outputs[1:], vectors[:, 1:]
        return cls(basis, vectors, _inverse_curvatures(shares, outputs))

    def times(self, matrix: Array) -> Array:
        return self.columns @ (
            (self.columns.T @ matrix @ self.outputs * self.scales) @ self.outputs.T
        )


class Blocks(NamedTuple):
    centres: list[Array]
    factors: list[Array]  # Cholesky's, on the free columns once they are centred
    is_free: Array

    @classmethod
    def of(cls, outputs: Iterable[Dataset], weight: float, l2: float, is_free: Array) -> Blocks:
        """Each dataset has the rows weighted by one output's curvature. `weight` is their own."""
        found = cls([], [], is_free)
        for working in outputs:
            working.build_stats()
            stats, ones, curvature = working.stats, working.ones, working.total_weight / weight
            assert stats is not None
            block = np.zeros((working.size, working.size))
            block[ones:, ones:] = (
                stats.matrix.toarray() if is_sparse(stats.matrix) else stats.matrix
            )
            block[ones:, ones:] += (1 - ones) * np.outer(stats.means, stats.means) - np.outer(
                stats.offsets, stats.offsets
            )
            block *= curvature
            block.flat[:: len(block) + 1] += np.append([curvature] * ones, np.full(working.d, l2))
            found.centres.append(np.append(np.zeros(ones), stats.means * ones))
            found.factors.append(_cholesky(block[np.ix_(is_free, is_free)]))
        return found

    def times(self, matrix: Array) -> Array:
        product = np.zeros(matrix.shape[::-1])
        for own, gradient, centres, factor in zip(product, matrix.T, *self[:2], strict=True):
            centred = (gradient - centres * gradient[0])[self.is_free]
            own[self.is_free] = dtrsv(factor, dtrsv(factor, centred, trans=1))
            own[0] -= centres @ own
        return np.ascontiguousarray(product.T)


class Whole(NamedTuple):
    basis: Array
    factor: Array  # Cholesky's, on the basis for each class

    @classmethod
    def of(cls, rows: Dataset, theta: Array, basis: Array, l2s: Array, added: float) -> Whole:
        k = rows.n_outputs
        vectors, classes = divmod(np.arange(basis.shape[1] * k), k)
        hessian = rows.softmax_hessian(theta, None, basis, vectors, classes, added)
        return cls(basis, _cholesky(hessian + np.kron((basis.T * l2s) @ basis, np.eye(k))))

    def times(self, matrix: Array) -> Array:
        solved = lapack.dpotrs(self.factor, (self.basis.T @ matrix).reshape(-1))[0]
        return self.basis @ solved.reshape(-1, matrix.shape[1])
