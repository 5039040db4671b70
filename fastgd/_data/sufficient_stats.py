"""Sufficient statistics: the first and second moments of some rows, which merge with others'."""

from typing import Any, NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array

from .._input.convert import Array
from .._input.sparse import is_sparse
from .._tuning import TUNING


def is_within_budget(d: int) -> bool:
    """Return whether a dense XᵀX of so many columns may be stored, sent or factorised."""
    return d * d <= TUNING.stats_entries


class SufficientStats(NamedTuple):
    """The weighted moments of some rows. Vectors are (d,).

    The matrix, dense or CSR, has the columns' second moments about the origin. Where it would
    be too large there is none, and `cross` is then zeros. The methods take parameters that are
    (d,), or (d + 1,) with an intercept first.
    """

    weight: float  # of all the rows
    n_rows: int
    origin: Array
    offsets: Array  # the means less the origin, which keeps digits that the means would lose
    variances: Array
    y_mean: Any  # for k targets, (k,)
    y_variance: Any
    cross: Array  # each column's covariance with y. For k targets, (d, k).
    matrix: Any

    @property
    def means(self) -> Array:
        return self.origin + self.offsets

    def evaluate_targets(self, theta: Array) -> tuple[Array, Array]:
        """Return each target's squared loss, and the gradient, for theta with a column for each."""
        ones = len(theta) - len(self.origin)
        coefs = theta[ones:]
        means = self.means @ coefs + ones * theta[0] - self.y_mean
        covariances = (
            self.matrix @ coefs - np.outer(self.offsets, self.offsets @ coefs) - self.cross
        )
        variances = np.einsum("jt,jt->t", coefs, covariances - self.cross) + self.y_variance
        gradients = np.vstack([means, covariances + np.outer(self.means, means)])[1 - ones :]
        return (np.maximum(variances, 0) + means * means) / 2, gradients

    def target(self, t: int) -> SufficientStats:
        """Return the statistics of one of several targets. The methods below need those."""
        of_y = float(self.y_mean[t]), float(self.y_variance[t]), self.cross[:, t]
        return SufficientStats(*self[:5], *of_y, self.matrix)

    def gram_product(self, directions: Array) -> Array:
        """Return XᵀX @ directions / m, for a vector or a matrix."""
        return self._products(directions, 0.0)[0]

    def project(self, directions: Array) -> tuple[Array, Array]:
        """Return what `Dataset.project` does, to the rounding of y's variance."""
        is_last = np.arange(directions.shape[1]) == directions.shape[1] - 1
        gradients, covariances, means = self._products(directions, is_last)
        coefs = directions[-len(self.origin) :]
        products = coefs.T @ covariances + means[:, np.newaxis] * means
        products[-1] -= self.cross @ coefs
        products[-1, -1] += self.y_variance
        return products, gradients

    def _products(self, directions: Array, of_y: Any) -> tuple[Array, Array, Array]:
        """For U = X @ directions - y * of_y, return XᵀU / m, cov(X, U) and U's means."""
        outer, ones = np.multiply.outer, len(directions) - len(self.origin)
        coefs, covariances = directions[ones:], -outer(self.cross, of_y)
        means = self.means @ coefs + ones * directions[0] - self.y_mean * of_y
        if coefs.any():
            covariances += self.matrix @ coefs - outer(self.offsets, self.offsets @ coefs)
        gradients = covariances + outer(self.means, means)
        return np.concatenate([[means], gradients]) if ones else gradients, covariances, means

    def to_plain(self) -> dict[str, Any]:
        """Return the fields as numbers and arrays, which any later version can unpickle."""
        plain = self._asdict()
        if is_sparse(self.matrix):
            plain["matrix"] = self.matrix.data, self.matrix.indices, self.matrix.indptr
        return plain

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> SufficientStats:
        stats = cls(**plain)
        if isinstance(stats.matrix, tuple):
            return stats._replace(matrix=csr_array(stats.matrix, (len(stats.means),) * 2))
        return stats


def pool(means: Any, variances: Any, gap: Any, a: float, b: float) -> tuple[Any, Any]:
    """Return the mean and variance of two groups with shares a >= b, whose means are `gap` apart.

    `means` is the first's alone, and `variances` has those of both.
    """
    return means + b * gap, a * variances[0] + b * variances[1] + a * b * gap * gap


def merge(old: SufficientStats, new: SufficientStats) -> SufficientStats:
    """Return the statistics of both sets of rows, by the pairwise update of Chan et al."""
    share = new.weight / (old.weight + new.weight) if new.weight else 0.0
    (major, a), (minor, b) = sorted([(old, 1 - share), (new, share)], key=lambda pair: -pair[1])
    shift = minor.origin - major.origin
    gap, y_gap = shift + (minor.offsets - major.offsets), minor.y_mean - major.y_mean
    cross, matrix = np.zeros(major.cross.shape), None
    if major.matrix is not None and minor.matrix is not None:
        # Moving the lighter matrix to the other's origin loses the fewest digits.
        half = _outer(shift * b, minor.offsets + shift / 2, is_sparse(major.matrix))
        total = major.matrix * a + minor.matrix * b + (half + half.T)
        if total.size <= TUNING.stats_entries:  # a CSR matrix counts only what it stores
            between = np.multiply.outer(gap, a * b * y_gap)
            cross, matrix = a * major.cross + b * minor.cross + between, total
    return SufficientStats(
        old.weight + new.weight,
        old.n_rows + new.n_rows,
        major.origin,
        *pool(major.offsets, (major.variances, minor.variances), gap, a, b),
        *pool(major.y_mean, (major.y_variance, minor.y_variance), y_gap, a, b),
        cross,
        matrix,
    )


def merge_each(
    old: list[SufficientStats | None], new: list[SufficientStats | None]
) -> list[SufficientStats | None]:
    return [merge(a, b) if a and b else a or b for a, b in zip(old, new, strict=True)]


def _outer(first: Array, second: Array, as_sparse: bool) -> Any:
    if not as_sparse:
        return np.outer(first, second)
    return csr_array(first[:, np.newaxis]) @ csr_array(second[np.newaxis])
