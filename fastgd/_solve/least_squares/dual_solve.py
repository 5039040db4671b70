"""Ridge regression on wide data, in one step through XXᵀ.

    coef = Zᵀ @ a,  where  (ZZᵀ + l2) @ a = √w * y,  for  Z = √w * X,

with X and y centred if there is an intercept, and weights w that sum to 1. Without L2, this is
the exact fit of least norm. On correlated columns it is far quicker than conjugate gradients.
"""

import math

import numpy as np
from scipy.linalg import lapack

from ..._data import cost_model
from ..._data.dataset import Dataset
from ..._input.convert import FLOAT64, Array
from ..._kernels.passes.quadratic import unpack


def dual_time(dataset: Dataset) -> float:
    """Return the nanoseconds that `solve_dual` takes, or inf where it does not apply."""
    if dataset.m >= dataset.d or dataset.row_space() is None:
        return math.inf
    return cost_model.gram_matrix(dataset.d, dataset.m) + cost_model.factorisation(dataset.m)


def solve_dual(dataset: Dataset, l2: float) -> Array:
    """Return theta, to the precision that XXᵀ has."""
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
    gram.flat[:: m + 1] += l2
    factor, order, rank, _ = lapack.dpstrf(gram.T, overwrite_a=True)
    rows, factors = order[:rank] - 1, np.zeros(m)
    if rank:
        targets = roots * (y.astype(FLOAT64) - ones * y_mean)
        factors[rows] = roots[rows] * lapack.dpotrs(factor[:rank, :rank], targets[rows])[0]
    theta = dataset.unpad(space.combine(factors - ones * factors.sum() * shares))
    if ones:
        theta[0] = y_mean - dataset.column_moments()[0][1:] @ theta[1:]
    return theta
