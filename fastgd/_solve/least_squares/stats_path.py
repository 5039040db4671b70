"""Optima for many penalties and targets from sufficient statistics, with no pass over the rows.

A cost from XᵀX is wrong by about the rounding of its terms, (Σ |theta| * column size)². So an
optimum is trusted only if that is far below what "auto" promises.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import svd
from scipy.linalg.blas import dger

from ..._data.sufficient_stats import SufficientStats
from ..._input.convert import FLOAT64, Array
from ..._input.sparse import is_sparse
from ..stopping import EPSILON
from .cholesky import factorise
from .gram_lasso import GramLasso
from .rounding import ACCEPTED_ERROR
from .surrogate import SurrogateDataset

_ACCEPTED = ACCEPTED_ERROR[FLOAT64] ** 2 / 10  # of y's variance
_GRAM_ROUNDING = 4 * EPSILON[FLOAT64]
_MOST_CONDITION = 1e9  # of singular values that are all precise enough


class StatsPath(NamedTuple):
    """For n penalties and k targets."""

    thetas: Array  # (n, d + ones, k)
    is_optimal: Array  # (n, k)
    stats: SufficientStats

    def survives(self, dtype: Any) -> Array:
        """Return which optima can be rounded to a dtype, at no cost that matters."""
        stats = self.stats
        sizes = np.append(np.ones(self.thetas.shape[1]), stats.means**2 + stats.variances)
        errors = (self.thetas.astype(dtype) - self.thetas) ** 2
        bounds = (ACCEPTED_ERROR[dtype] / 3) ** 2 * stats.y_variance / len(sizes)
        return sizes[-self.thetas.shape[1] :] @ errors <= bounds


def as_targets(stats: SufficientStats) -> SufficientStats:
    """Return the statistics with an axis for the targets, even if there is one."""
    return stats._replace(
        y_mean=np.atleast_1d(stats.y_mean),
        y_variance=np.atleast_1d(stats.y_variance),
        cross=stats.cross.reshape(len(stats.cross), -1),
    )


def _normal_equations(stats: SufficientStats, ones: int) -> tuple[Array, Array, Array]:
    """Return XᵀX / m, Xᵀy / m and y's mean squares, all centred if there is an intercept."""
    gram = stats.matrix.toarray() if is_sparse(stats.matrix) else stats.matrix
    gram = dger(-1.0, stats.offsets, stats.offsets, a=gram.T).T  # a copy, with no temporary
    if ones:
        return gram, stats.cross, stats.y_variance
    gram += np.outer(stats.means, stats.means)
    return (
        gram,
        stats.cross + np.outer(stats.means, stats.y_mean),
        stats.y_variance + stats.y_mean**2,
    )


def _finish(stats: SufficientStats, ones: int, coefs: Array, is_solved: Array) -> StatsPath:
    squares = stats.matrix.diagonal() + (1 - ones) * stats.means**2
    scales = stats.y_variance + (1 - ones) * 1e-6 * stats.y_mean**2
    is_precise = _GRAM_ROUNDING * (np.sqrt(squares) @ np.abs(coefs)) ** 2 <= _ACCEPTED * scales
    intercepts = (stats.y_mean - stats.means @ coefs)[:, np.newaxis]
    thetas = np.concatenate([intercepts, coefs], axis=1) if ones else coefs
    return StatsPath(thetas, is_solved & is_precise, stats)


def _is_free(stats: SufficientStats, ones: int) -> Array:
    return (stats.variances > 0) | ((stats.means != 0) & (not ones))


def lasso_path(
    stats: SufficientStats,
    ones: int,
    l1s: Array,
    l2s: Array,
    positive: bool,
    start: Array | None = None,
) -> StatsPath:
    """Each optimum starts from the last, and the first from the coefficients in `start`."""
    gram, cross, y_squares = _normal_equations(stats := as_targets(stats), ones)
    solver, start = (
        GramLasso(gram, _is_free(stats, ones)),
        np.zeros(len(cross)) if start is None else start,
    )
    found = [
        solver.solve(own, squares**0.5, start, l1s, l2s, positive)
        for own, squares in zip(cross.T, y_squares, strict=True)
    ]
    coefs, is_solved = (np.stack(parts, axis=-1) for parts in zip(*found, strict=True))
    return _finish(stats, ones, coefs, is_solved)


def ridge_path(stats: SufficientStats, ones: int, l2s: Array) -> StatsPath:
    """One basis makes both XᵀX and the penalty diagonal, so each l2 only rescales its components.

    It comes from the singular values of the inverse Cholesky factor. Those of XᵀX itself would lose
    the small columns beside the large ones.
    """
    gram, cross, y_squares = _normal_equations(stats := as_targets(stats), ones)
    is_free = np.append(np.ones(ones, bool), _is_free(stats, ones))
    inverse = factorise(SurrogateDataset(stats.target(0), ones, FLOAT64, 1), 0.0, is_free)
    vectors, values, _ = svd(inverse.basis[ones:], full_matrices=False, check_finite=False)
    rank = inverse.basis.shape[1] - ones  # the intercept's own vector has no coefficients
    basis, values = vectors[:, :rank] * values[:rank], values[:rank]
    shrinkage = 1 / (1 + np.outer(l2s, values**2))
    coefs = _times(basis, shrinkage[..., np.newaxis] * (basis.T @ cross))

    gradients = (_times(gram, coefs) - cross + l2s[:, None, None] * coefs) * is_free[ones:, None]
    is_solved = np.sum(gradients**2, axis=1) <= _ACCEPTED * np.outer(l2s, y_squares)
    is_resolved = not (inverse.depends_on_y or inverse.misses_signal) and rank > 0
    is_solved |= is_resolved and values[0] <= _MOST_CONDITION * values[-1]
    return _finish(stats, ones, coefs, is_solved)


def _times(matrix: Any, stack: Array) -> Array:
    """Return matrix @ stack as one product, which is far quicker than one for each."""
    n, d, k = stack.shape
    return (matrix @ stack.swapaxes(0, 1).reshape(d, n * k)).reshape(-1, n, k).swapaxes(0, 1)


def stats_costs(stats: SufficientStats, thetas: Array) -> Array:
    """Return the squared loss at thetas of shape (n, d + ones, k), summed over the targets."""
    stats, ones = as_targets(stats), thetas.shape[1] - len(stats.origin)
    coefs = thetas[:, ones:]
    products = _times(stats.matrix, coefs) - 2 * stats.cross
    squares = np.sum(coefs * products, axis=1) - (stats.offsets @ coefs) ** 2 + stats.y_variance
    means = stats.means @ coefs + ones * thetas[:, 0] - stats.y_mean
    return np.sum(np.maximum(squares, 0) + means * means, axis=1) / 2
