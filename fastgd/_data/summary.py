"""Running sums that stand in for rows no longer at hand."""

from typing import Any, NamedTuple

import numpy as np

from .._kernels.gram import Quadratic
from .._kernels.simd import LANES, Floats, aligned_zeros, padded
from .compiled import CompiledTable, Covariance, Hessian
from .convert import Array
from .csr import square_model
from .sparse import is_sparse
from .table import Evaluation
from .workspace import Workspace

MOST_ENTRIES = 2048**2


class Summary(NamedTuple):
    """The weighted moments of some rows. Vectors are (d,).

    The columns' covariance is matrix - outer(offsets). Where the matrix, dense or CSR, would
    be too large there is none, and `offsets` and `cross` are then zeros.
    """

    weight: float  # in all
    n_rows: int
    means: Array
    variances: Array
    y_mean: float
    y_variance: float
    offsets: Array
    cross: Array  # each column's covariance with y
    matrix: Any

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


def summarise_rows(table: CompiledTable, weight: float, most_entries: int) -> Summary:
    """Return a table's summary, with its covariance if that is built and small enough."""
    d, (means, variances) = table.d, table.column_moments()
    offsets = cross = np.zeros(d)
    matrix = None
    if table.covariance is not None:
        _, sums, *vectors = table.covariance
        if (sums.nnz if table.is_sparse else d * d) <= most_entries:
            matrix = (sums if table.is_sparse else _unpack(sums, d)) / table.m
            offsets, cross = (vector[:d].copy() for vector in vectors)
    moments = means[table.ones :], variances[table.ones :], *table.y_moments()
    return Summary(weight, table.m, *moments, offsets, cross, matrix)


def merge(old: Summary, new: Summary, share: float) -> Summary:
    """Return the summary of both, in which `new` has a given share of the weight."""
    (major, a), (minor, b) = sorted([(old, 1 - share), (new, share)], key=lambda pair: -pair[1])
    gap, y_gap = minor.means - major.means, minor.y_mean - major.y_mean
    offsets = cross = np.zeros(len(gap))
    matrix = None
    if major.matrix is not None and minor.matrix is not None:
        # The lighter sums move to the other's origin, which loses the fewest digits.
        shift = (minor.means - minor.offsets) - (major.means - major.offsets)
        half = _outer(shift * b, minor.offsets + shift / 2, is_sparse(major.matrix))
        matrix = major.matrix * a + minor.matrix * b + (half + half.T)
        matrix = matrix if is_sparse(matrix) and matrix.nnz <= MOST_ENTRIES else _if_small(matrix)
    if matrix is not None:
        offsets = major.offsets + b * gap
        cross = a * major.cross + b * minor.cross + a * b * y_gap * gap
    return Summary(
        old.weight + new.weight,
        old.n_rows + new.n_rows,
        major.means + b * gap,
        a * major.variances + b * minor.variances + a * b * gap * gap,
        major.y_mean + b * y_gap,
        a * major.y_variance + b * minor.y_variance + a * b * y_gap * y_gap,
        offsets,
        cross,
        matrix,
    )


def _if_small(matrix: Any) -> Array | None:
    return matrix if not is_sparse(matrix) and matrix.size <= MOST_ENTRIES else None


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


def _pack(matrix: Array, width: int) -> Floats:
    n, full = width // LANES, np.zeros((width, width))
    full[: len(matrix), : len(matrix)] = matrix
    rows, columns = np.nonzero(np.tri(n))
    triangle = aligned_zeros(len(rows) * LANES * LANES)
    triangle[:] = full.reshape(n, LANES, n, LANES)[rows, :, columns].ravel()
    return triangle


class _StandIn(CompiledTable):
    """A table like `chunk` in form, with a summary's moments."""

    def __init__(self, chunk: CompiledTable, summary: Summary) -> None:
        vars(self).update(vars(chunk))
        self.m, self.covariance = summary.n_rows, None
        self.set_moments(summary.means, np.zeros(self.d), summary.variances)
        self._y_moments = summary.y_mean, summary.y_variance


class SummaryTable(_StandIn):
    """All the rows of a summary that has its matrix."""

    def __init__(self, chunk: CompiledTable, summary: Summary) -> None:
        super().__init__(chunk, summary)
        self.summary, matrix, width = summary, summary.matrix * self.m, self.width
        dense = not is_sparse(matrix)
        model = Quadratic(_pack(matrix, width), np.zeros(width)) if dense else square_model(matrix)
        vectors = np.zeros((2, width))
        vectors[:, : self.d] = summary.offsets, summary.cross
        self.covariance = Covariance(Workspace(model, width, self.n_threads), matrix, *vectors)

    def hessian(self, on_rows: bool) -> Hessian:
        return super().hessian(on_rows=False)

    def evaluate(self, theta: Array) -> Evaluation:
        assert self.covariance is not None
        workspace, _, offsets, cross = self.covariance
        means, point = self.column_moments()[0], self.pad(theta)
        mean_residual = (means * theta).sum() - self.summary.y_mean
        centred = workspace.run(point)[: self.width] / self.m - cross
        centred -= offsets * (offsets * point).sum()
        variance = max(0.0, self.summary.y_variance + (point * (centred - cross)).sum())
        gradient = self.unpad(centred) + means * mean_residual
        return Evaluation(float(variance + mean_residual**2) / 2, gradient)


class DampedTable(_StandIn):
    """A share of a chunk's cost, plus a cost for each move from `theta`.

    That is the cost of earlier rows, had their columns been uncorrelated and their optimum
    at theta. So each column's step adapts to its own scale, and none can overshoot.
    """

    def __init__(
        self, chunk: CompiledTable, past: Summary, share: float, theta: Array, damping: Array
    ) -> None:
        merged = merge(past, summarise_rows(chunk, 0.0, -1), share)
        super().__init__(chunk, merged._replace(variances=merged.variances + damping))
        self.chunk, self.share, self.theta, self.m = chunk, share, theta, chunk.m + self.size
        self.diagonal, self.mean_row = np.zeros(self.size), np.full(self.size, (1 - share) ** 0.5)
        self.diagonal[self.ones :] = (1 - share) * past.variances + damping
        self.mean_row[self.ones :] *= past.means

    def covariance_effort(self) -> tuple[float, float]:
        return np.inf, 0.0

    def hessian(self, on_rows: bool) -> Hessian:
        workspace, factor = self.chunk.without_targets(), self.share / self.chunk.m
        return Hessian(workspace, factor, True, self.pad(self.diagonal), self.pad(self.mean_row))

    def evaluate(self, theta: Array) -> Evaluation:
        (cost, gradient), move = self.chunk.evaluate(theta), theta - self.theta
        shift, pull = (self.mean_row * move).sum(), self.diagonal * move
        cost = self.share * cost + float(shift * shift + (pull * move).sum()) / 2
        return Evaluation(cost, self.share * gradient + pull + shift * self.mean_row)
