"""Sufficient statistics: the moments of some rows, which merge with those of others."""

from typing import Any, NamedTuple

import numpy as np

from .._input.convert import Array
from .._input.sparse import is_sparse

MOST_ENTRIES = 2048**2  # of a matrix that is kept, sent or factorised


def is_within_budget(d: int) -> bool:
    """Return whether a dense matrix for so many columns is."""
    return d * d <= MOST_ENTRIES


class Evaluation(NamedTuple):
    """The cost and its gradient at some theta, over all rows."""

    cost: float
    gradient: Array


class SufficientStats(NamedTuple):
    """The weighted moments of some rows. Vectors are (d,).

    The matrix, dense or CSR, has the columns' second moments about the origin. Where it would
    be too large there is none, and `cross` is then zeros. The methods take parameters that are
    (d,), or (d + 1,) with an intercept first.
    """

    weight: float  # in all
    n_rows: int
    origin: Array
    offsets: Array  # the means less the origin, which keeps digits that the means would lose
    variances: Array
    y_mean: float
    y_variance: float
    cross: Array  # each column's covariance with y
    matrix: Any

    @property
    def means(self) -> Array:
        return self.origin + self.offsets

    def evaluate(self, theta: Array) -> Evaluation:
        """Return the cost and gradient, to the rounding of y's variance."""
        products, pulls = self.project(theta[:, np.newaxis])
        return Evaluation(max(0.0, products.item()) / 2, pulls[:, 0])

    def project(self, directions: Array) -> tuple[Array, Array]:
        """Return what `Table.project` does."""
        means, ones = self.means, len(directions) - len(self.origin)
        coefs = directions[ones:]
        levels = means @ coefs + ones * directions[0]  # each combination's mean
        levels[-1] -= self.y_mean
        pulls = np.zeros(coefs.shape)
        if coefs.any():
            pulls = self.matrix @ coefs - self.offsets[:, np.newaxis] * (self.offsets @ coefs)
        pulls[:, -1] -= self.cross
        products = coefs.T @ pulls + levels[:, np.newaxis] * levels
        products[-1] -= self.cross @ coefs
        products[-1, -1] += self.y_variance
        pulls += means[:, np.newaxis] * levels
        return products, np.concatenate([levels[np.newaxis], pulls]) if ones else pulls

    def to_plain(self) -> dict[str, Any]:
        """Return the fields as numbers and arrays, which any later version can unpickle."""
        plain = self._asdict()
        if is_sparse(self.matrix):
            plain["matrix"] = self.matrix.data, self.matrix.indices, self.matrix.indptr
        return plain

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "SufficientStats":
        stats = cls(**plain)
        if isinstance(stats.matrix, tuple):
            from scipy.sparse import csr_array

            return stats._replace(matrix=csr_array(stats.matrix, (len(stats.means),) * 2))
        return stats


def pool(means: Any, variances: Any, gap: Any, a: float, b: float) -> tuple[Any, Any]:
    """Return the mean and variance of two groups with shares a >= b, whose means are `gap` apart.

    `means` is the first's alone, and `variances` has those of both.
    """
    return means + b * gap, a * variances[0] + b * variances[1] + a * b * gap * gap


def merge(old: SufficientStats, new: SufficientStats, share: float) -> SufficientStats:
    """Return the summary of both, in which `new` has a given share of the weight."""
    (major, a), (minor, b) = sorted([(old, 1 - share), (new, share)], key=lambda pair: -pair[1])
    shift = minor.origin - major.origin
    gap, y_gap = shift + (minor.offsets - major.offsets), minor.y_mean - major.y_mean
    cross, matrix = np.zeros(len(gap)), None
    if major.matrix is not None and minor.matrix is not None:
        # The lighter sums move to the other's origin, which loses the fewest digits.
        half = _outer(shift * b, minor.offsets + shift / 2, is_sparse(major.matrix))
        total = major.matrix * a + minor.matrix * b + (half + half.T)
        if total.size <= MOST_ENTRIES:  # for CSR, those that it stores
            cross, matrix = a * major.cross + b * minor.cross + a * b * y_gap * gap, total
    return SufficientStats(
        old.weight + new.weight,
        old.n_rows + new.n_rows,
        major.origin,
        *pool(major.offsets, (major.variances, minor.variances), gap, a, b),
        *pool(major.y_mean, (major.y_variance, minor.y_variance), y_gap, a, b),
        cross,
        matrix,
    )


def _outer(first: Array, second: Array, as_sparse: bool) -> Any:
    if not as_sparse:
        return np.outer(first, second)
    from scipy.sparse import csr_array

    return csr_array(first[:, np.newaxis]) @ csr_array(second[np.newaxis])
