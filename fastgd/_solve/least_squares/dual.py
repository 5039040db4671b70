"""Least squares on wide data, through XXᵀ.

    coef = Zᵀ @ a,  where  (ZZᵀ + l2) @ a = √w * y,  for  Z = √w * X,

with X and y centred if there is an intercept, and weights w that sum to 1. Without L2, this is
the exact fit of least norm.
"""

import numpy as np
from scipy.linalg import lapack

from ..._data import cost_model
from ..._data.dataset import Table
from ..._data.gram import fits_budget, unpack
from ..._data.in_memory import MemoryTable
from ..._input.convert import Array


def dual_effort(table: Table) -> float:
    """Return the nanoseconds that `solve_dual` takes, or inf where it does not apply."""
    m = table.m
    if type(table) is not MemoryTable or m >= table.d or not fits_budget(3 * m * m, table.nbytes):
        return np.inf
    return cost_model.gram_matrix(table.d, m) + cost_model.factorisation(m)


def solve_dual(table: Table, l2: float) -> Array:
    """Return theta, to the precision that XXᵀ has. Its coefficients are a combination of rows."""
    assert isinstance(table, MemoryTable)
    m, (y_mean, _) = table.m, table.y_moments()
    shares = table.weigh(np.full(m, 1 / m))
    roots, gram = np.sqrt(shares), unpack(table.row_gram(0), m)
    if table.ones:
        means = gram @ shares
        gram += means @ shares - means - means[:, np.newaxis]
    gram *= roots * roots[:, np.newaxis]
    gram.flat[:: m + 1] += l2
    factor, order, rank, _ = lapack.dpstrf(gram.T, overwrite_a=True)
    rows, weights = order[:rank] - 1, np.zeros(m)
    if rank:
        targets = roots * (table.y - np.float64(table.ones * y_mean))
        weights[rows] = roots[rows] * lapack.dpotrs(factor[:rank, :rank], targets[rows])[0]
    theta = table.unpadded_copy(table.combine_rows(weights - table.ones * weights.sum() * shares))
    if table.ones:
        theta[0] = y_mean - table.column_moments()[0][1:] @ theta[1:]
    return theta
