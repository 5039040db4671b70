"""Least squares on wide data, through XXᵀ.

    coef = Zᵀ @ a,  where  (ZZᵀ + l2) @ a = √w * y,  for  Z = √w * X,

with X and y centred if there is an intercept, and weights w that sum to 1. Without L2, this is
the exact fit of least norm.
"""

import numpy as np
from scipy.linalg import lapack

from ..._data import cost_model
from ..._data.dataset import Dataset
from ..._data.gram import fits_budget, unpack
from ..._data.in_memory import DenseDataset
from ..._input.convert import Array


def dual_effort(dataset: Dataset) -> float:
    """Return the nanoseconds that `solve_dual` takes, or inf where it does not apply."""
    m = dataset.m
    if (
        type(dataset) is not DenseDataset
        or m >= dataset.d
        or not fits_budget(3 * m * m, dataset.nbytes)
    ):
        return np.inf
    return cost_model.gram_matrix(dataset.d, m) + cost_model.factorisation(m)


def solve_dual(dataset: Dataset, l2: float) -> Array:
    """Return theta, to the precision that XXᵀ has. Its coefficients are a combination of rows."""
    assert isinstance(dataset, DenseDataset)
    m, (y_mean, _) = dataset.m, dataset.y_moments()
    shares = dataset.weigh(np.full(m, 1 / m))
    roots, gram = np.sqrt(shares), unpack(dataset.row_gram(0), m)
    if dataset.ones:
        means = gram @ shares
        gram += means @ shares - means - means[:, np.newaxis]
    gram *= roots * roots[:, np.newaxis]
    gram.flat[:: m + 1] += l2
    factor, order, rank, _ = lapack.dpstrf(gram.T, overwrite_a=True)
    rows, weights = order[:rank] - 1, np.zeros(m)
    if rank:
        targets = roots * (dataset.y - np.float64(dataset.ones * y_mean))
        weights[rows] = roots[rows] * lapack.dpotrs(factor[:rank, :rank], targets[rows])[0]
    theta = dataset.unpadded_copy(
        dataset.combine_rows(weights - dataset.ones * weights.sum() * shares)
    )
    if dataset.ones:
        theta[0] = y_mean - dataset.column_moments()[0][1:] @ theta[1:]
    return theta
