"""The moments of some rows, which merge with those of others."""

from typing import Any, NamedTuple

import numpy as np

from .._kernels.quadratic import Quadratic
from .._kernels.simd import LANES, Floats, aligned_zeros, padded
from .compiled import CompiledTable, Covariance
from .convert import Array
from .csr import square_model
from .sparse import is_sparse
from .table import Evaluation
from .workspace import Workspace

MOST_ENTRIES = 2048**2


class Summary(NamedTuple):
    """The weighted moments of some rows. Vectors are (d,).

    The matrix, dense or CSR, has the columns' second moments about the origin. Where it would
    be too large there is none, and `cross` is then zeros.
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

    def to_plain(self) -> dict[str, Any]:
        """Return the fields as numbers and arrays, which any later version can unpickle."""
        plain = self._asdict()
        if is_sparse(self.matrix):
            plain["matrix"] = self.matrix.data, self.matrix.indices, self.matrix.indptr
        return plain

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Summary":
        summary = cls(**plain)
        if isinstance(summary.matrix, tuple):
            from scipy.sparse import csr_array

            return summary._replace(matrix=csr_array(summary.matrix, (len(summary.means),) * 2))
        return summary


def summarise_rows(table: CompiledTable, most_entries: int) -> Summary:
    """Return a table's summary, with its covariance if that is built and small enough."""
    d, (means, variances) = table.d, table.column_moments()
    origin, offsets, cross, matrix = means[table.ones :], np.zeros(d), np.zeros(d), None
    if table.covariance is not None:
        _, sums, *vectors = table.covariance
        if (sums.nnz if table.is_sparse else d * d) <= most_entries:
            matrix = (sums if table.is_sparse else _unpack(sums, d)) / table.m
            origin, offsets, cross = (vector[:d].copy() for vector in vectors)
    moments = variances[table.ones :], *table.y_moments()
    return Summary(table.total_weight, table.m, origin, offsets, *moments, cross, matrix)


def pool(means: Any, variances: Any, gap: Any, a: float, b: float) -> tuple[Any, Any]:
    """Return the mean and variance of two groups with shares a >= b, whose means are `gap` apart.

    `means` is the first's alone, and `variances` has those of both.
    """
    return means + b * gap, a * variances[0] + b * variances[1] + a * b * gap * gap


def merge(old: Summary, new: Summary, share: float) -> Summary:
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
    return Summary(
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


def _unpack(triangle: Floats, d: int) -> Array:
    n = padded(d) // LANES
    rows, columns = np.nonzero(np.tri(n))
    squares = triangle[: len(rows) * LANES * LANES].reshape(-1, LANES, LANES)
    full = np.empty((n, LANES, n, LANES))
    full[columns, :, rows], full[rows, :, columns] = squares.swapaxes(1, 2), squares
    return full.reshape(n * LANES, -1)[:d, :d]


def pack(matrix: Array, width: int) -> Floats:
    n, full = width // LANES, np.zeros((width, width))
    full[: len(matrix), : len(matrix)] = matrix
    rows, columns = np.nonzero(np.tri(n))
    triangle = aligned_zeros(len(rows) * LANES * LANES)
    triangle[:] = full.reshape(n, LANES, n, LANES)[rows, :, columns].ravel()
    return triangle


def covariance_of(summary: Summary, width: int, n_threads: int) -> Covariance:
    """Return a summary's matrix as the kernels take it."""
    matrix = summary.matrix * summary.n_rows
    if is_sparse(matrix):
        model: Any = square_model(matrix)
    else:
        matrix = pack(matrix, width)
        model = Quadratic(matrix, np.zeros(width))
    vectors = np.zeros((3, width))
    vectors[:, : len(summary.origin)] = summary.origin, summary.offsets, summary.cross
    return Covariance(Workspace(model, width, n_threads), matrix, *vectors)


def evaluate_summary(table: CompiledTable, theta: Array) -> Evaluation:
    """Evaluate from a table's moments and covariance, to the rounding of y's variance."""
    assert table.covariance is not None
    workspace, _, _, offsets, cross = table.covariance
    means, (y_mean, y_variance), point = (
        table.column_moments()[0],
        table.y_moments(),
        table.pad(theta),
    )
    mean_residual = (means * theta).sum() - y_mean
    centred = workspace.run(point)[: table.width] / table.m - cross
    centred -= offsets * (offsets * point).sum()
    variance = max(0.0, y_variance + (point * (centred - cross)).sum())
    gradient = table.unpad(centred) + means * mean_residual
    return Evaluation(float(variance + mean_residual**2) / 2, gradient)
