"""Ridge regression on wide data, in one step through XXᵀ.

    coef = Zᵀ @ a,  where  (ZZᵀ + l2) @ a = √w * y,  for  Z = √w * X,

with X and y centred if there is an intercept, and weights w that sum to 1. Without L2, this is
the exact fit of least norm. On correlated columns it is far quicker than conjugate gradients.
"""

import math

import numpy as np
from scipy.linalg import eigh, lapack

from ..._data import cost_model
from ..._data.dataset import Dataset
from ..._input.convert import FLOAT64, Array
from ..._kernels.passes.quadratic import unpack


def dual_time(dataset: Dataset) -> float:
    """Return the nanoseconds that `solve_dual` takes, or inf where it does not apply."""
    if dataset.m >= dataset.d or dataset.row_space() is None:
        return math.inf
    return cost_model.gram_matrix(dataset.d, dataset.m) + cost_model.factorisation(dataset.m)


def solve_dual(dataset: Dataset, l2s: Array) -> Array:
    """Return a flat theta for each l2, to the precision that XXᵀ has."""
    m, ones, space = dataset.m, dataset.ones, dataset.row_space()
    (_, y, weights), y_mean = dataset.plain_rows(), dataset.y_moments()[0]
    assert space is not None
    assert weights is not None
    shares, gram = weights / weights.sum(), np.empty((m, m))
    unpack(space.gram(), 1.0, gram)
    if ones:
        means = gram @ shares
        gram += means @ shares - means - means[:, np.newaxis]
    roots = np.sqrt(shares)
    gram *= roots * roots[:, np.newaxis]
    targets = roots * (y.reshape(m, -1).astype(FLOAT64) - ones * y_mean).T
    factors = roots * _solve_shifted(gram, l2s, targets).reshape(-1, m)
    factors -= ones * factors.sum(axis=1, keepdims=True) * shares
    coefs = space.combine(factors[0] if len(factors) == 1 else factors)[..., : dataset.d]
    coefs = coefs.reshape(len(l2s), -1, dataset.d)
    intercepts = y_mean - coefs @ dataset.column_moments()[0][ones:]
    thetas = np.concatenate([intercepts[..., np.newaxis][..., :ones], coefs], axis=2)
    return thetas.swapaxes(1, 2).reshape(len(l2s), -1)


def _solve_shifted(gram: Array, shifts: Array, targets: Array) -> Array:
    """Return targets @ (gram + shift)⁻¹ for each shift. `gram` is overwritten."""
    if len(shifts) > 1:
        values, vectors = eigh(gram, overwrite_a=True, check_finite=False, driver="evd")
        is_kept = values > len(gram) * np.finfo(FLOAT64).eps * values[-1]
        inverses = np.where(is_kept, 1 / (values + shifts[:, np.newaxis]), 0.0)
        return (inverses[:, np.newaxis] * (targets @ vectors)).reshape(-1, len(gram)) @ vectors.T
    gram.flat[:: len(gram) + 1] += shifts[0]
    factor, order, rank, _ = lapack.dpstrf(gram.T, overwrite_a=True)
    rows, solutions = order[:rank] - 1, np.zeros(targets.shape)
    if rank:
        solutions[:, rows] = lapack.dpotrs(factor[:rank, :rank], targets[:, rows].T)[0].T
    return solutions
