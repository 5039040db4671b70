"""A checked least-squares problem, and the questions that are asked of any source of rows."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from .._input.checks import (
    BLOCK_ITEMS,
    check_data,
    check_flag,
    check_weights,
    require_finite,
    row_blocks,
)
from .._input.convert import FLOAT64, Array, Names, column_names, float_array
from .._input.sparse import Sparse, canonical
from .sufficient_stats import Evaluation, SufficientStats

# With theta under its own limit, data under this one leaves every sum finite.
LARGEST_VALUE = 1e45
SMALLEST_VALUE = 1e-90  # for the root mean square of a column that "auto" must scale


class Dataset:
    """X (m, d), dense or CSR, and y (m,) as floats, with or without an intercept and weights.

    Every answer here is plain NumPy in float64, a block of rows at a time. A subclass
    overrides those that need to be fast. Parameters are in the user's order. Weights have
    a mean of 1, and every mean is weighted.
    """

    weights: Array | None = None
    is_weighted = False
    heaviest = 0  # the row that sums are measured from, so that variances survive large means
    is_blocked = False  # whether the kernels cannot read the rows where they are
    has_rows = True  # or only their sums
    stats: SufficientStats | None = None  # with its matrix, once that is built
    whole: "Dataset | None" = None  # the table that this one has only some `columns` of
    columns: Array | None = None
    is_full: Array  # which sparse columns have an entry in every row that has weight
    entry_counts: Any = 1  # how many entries of rows with weight each sparse column has
    _given: Any = None
    _is_sound = False
    _moments: tuple[Array, Array] | None = None

    def __init__(self, X: Any, y: Any, fit_intercept: Any, sample_weight: Any = None) -> None:
        self.ones = int(check_flag(fit_intercept, "fit_intercept"))
        matrix, target = check_data(X, y)
        if matrix is not X:
            self._given = X
        self.is_sparse = not isinstance(matrix, np.ndarray)
        self.X: Any = matrix if self.is_sparse else float_array(matrix)
        self.y = float_array(target)
        self.dtype: np.dtype[Any] = self.X.dtype
        self.m, self.d = self.X.shape
        self.size = self.d + self.ones
        self.nbytes = self.X.size * self.dtype.itemsize
        self.total_weight = float(self.m)
        if sample_weight is not None:
            self.weights, self.total_weight = check_weights(sample_weight, self.m)
            self.heaviest, self.is_weighted = int(self.weights.argmax()), True

    @property
    def names(self) -> Names:
        """The columns' names, if X was a frame."""
        if self.whole is not None:
            return self.whole.names
        return None if self._given is None else column_names(self._given)

    @cached_property
    def distinct(self) -> Sparse:
        """Sparse X without duplicate entries, as squares need it."""
        return canonical(self.X)

    def blocks(self, n_vectors: int = 0) -> Iterator[tuple[slice, Any]]:
        """Yield each block's rows and its float64 values, after the ones if there are any."""
        for rows in row_blocks(self.X, n_vectors):
            block = self.distinct[rows] if self.is_sparse else self.X[rows]
            yield rows, (with_ones(block) if self.ones else block).astype(FLOAT64, copy=False)

    def weigh(self, values: Array, rows: slice = slice(None)) -> Array:
        """Return values, whose last axis is of some rows, times their weights."""
        return values if self.weights is None else values * self.weights[rows]

    def evaluate(self, theta: Array) -> Evaluation:
        squares, gradient = 0.0, np.zeros(self.size)
        for rows, block in self.blocks():
            residuals = block @ theta - self.y[rows]
            weighted = self.weigh(residuals, rows)
            squares += float(weighted @ residuals)
            gradient += weighted @ block
        return Evaluation(squares / (2 * self.m), gradient / self.m)

    def costs(self, thetas: Array) -> Array:
        """Return the cost at each row of `thetas`."""
        squares = np.zeros(len(thetas))
        for rows, block in self.blocks(len(thetas)):
            residuals = thetas @ block.T - self.y[rows]
            squares += np.einsum("ij,ij->i", self.weigh(residuals, rows), residuals)
        return squares / (2 * self.m)

    def project(self, directions: Array) -> tuple[Array, Array]:
        """Return UᵀU / m and XᵀU / m, for U = X @ directions with y taken from its last column.

        The directions are (size, k). Unlike XᵀX, U keeps what is left where columns cancel.
        """
        k = directions.shape[1]
        sums, step = (
            np.zeros((k + self.size, k)),
            max(k, BLOCK_ITEMS // (self.X.size // self.m + k)),
        )
        for start in range(0, self.m, step):
            rows = slice(start, start + step)
            block = self.X[rows].astype(FLOAT64, copy=False)
            shares = self.weigh(np.full(block.shape[0], 1 / self.m), rows)
            sums += project_rows(np, block, self.y[rows], shares, directions)
        return sums[:k], sums[k:]

    def build_stats(self, most_entries: float | None = None) -> None:
        """Set `summary`. A sparse table may find that it has too many entries, and not."""
        if self.stats:
            return
        means = self.column_moments()[0][self.ones :]
        y_mean, products = self.y_moments()[0], np.zeros((self.d, self.d + 1))
        for rows in row_blocks(self.X, self.d):
            block = (self.X[rows].toarray() if self.is_sparse else self.X[rows]) - means
            targets = self.y[rows] - np.float64(y_mean)
            products += self.weigh(block.T, rows) @ np.column_stack([block, targets]) / self.m
        self.stats = self.moments()._replace(cross=products[:, -1], matrix=products[:, :-1])

    def moments(self) -> SufficientStats:
        """Return the summary without a matrix."""
        means, variances = (moments[self.ones :] for moments in self.column_moments())
        zeros, sizes = np.zeros(self.d), (self.total_weight, self.m)
        return SufficientStats(*sizes, means, zeros, variances, *self.y_moments(), zeros, None)

    def gram_product(self, direction: Array) -> Array:
        """Return the Hessian, XᵀX / m, times a direction."""
        product = np.zeros(self.size)
        for rows, block in self.blocks():
            product += self.weigh(block @ direction, rows) @ block
        return product / self.m

    def y_moments(self) -> tuple[float, float]:
        """Return y's mean and variance."""
        origin, shift, squares = self.y.item(self.heaviest), 0.0, 0.0
        for rows in row_blocks(self.y):
            deviations = np.subtract(self.y[rows], origin, dtype=FLOAT64)
            weighted = self.weigh(deviations, rows)
            shift += float(weighted.sum()) / self.m
            squares += float(np.einsum("i,i", weighted, deviations)) / self.m
        return origin + shift, max(squares - shift * shift, 0.0)

    def y_scale(self) -> float:
        """Return what errors are measured against: y's standard deviation, as a rule.

        Without an intercept, even a constant y is something to fit, so its mean counts a little.
        """
        mean, variance = self.y_moments()
        return max(variance**0.5, 0.0 if self.ones else 1e-3 * abs(mean))

    def best_intercept(self) -> Array:
        """Return the best theta whose coefficients are all 0."""
        theta = np.zeros(self.size)
        theta[: self.ones] = self.y_moments()[0]
        return theta

    def origin(self) -> Array:
        """Return the heaviest row of X, (d,)."""
        if self.is_sparse:
            start, end = self.X.indptr[self.heaviest : self.heaviest + 2]
            return np.bincount(self.X.indices[start:end], self.X.data[start:end], self.d) + 0.0
        return self.X[self.heaviest].astype(FLOAT64)

    def column_moments(self) -> tuple[Array, Array]:
        """Return each column's mean and variance. They are measured once."""
        if self._moments is None:
            origin = self.origin()
            sums, squares = self._sum_deviations(origin)
            offsets = sums / self.m
            self.set_moments(origin, offsets, squares / self.m - offsets * offsets)
        assert self._moments is not None
        return self._moments

    def set_moments(self, origin: Array, offsets: Array, variances: Array) -> None:
        """Keep the columns' moments, from the means of X - origin and the variances."""
        self._moments = np.ones(self.size), np.zeros(self.size)
        self._moments[0][self.ones :] = origin + offsets
        self._moments[1][self.ones :] = np.maximum(variances, 0)

    def _sum_deviations(self, origin: Array) -> tuple[Array, Array]:
        """Return the sums of X - origin and of its squares, each (d,)."""
        if self.is_sparse:
            sums, squares, stored, counts = self._sum_entries(origin)
            n_rows = self.m if self.weights is None else np.count_nonzero(self.weights)
            self.is_full, self.entry_counts = counts == n_rows, counts
            absent = np.where(self.is_full, 0.0, self.m - stored)
            return sums - absent * origin, squares + absent * origin * origin
        sums, squares = np.zeros(self.d), np.zeros(self.d)
        for rows in row_blocks(self.X):
            deviations = (self.X[rows] - origin).T
            weighted = self.weigh(deviations, rows)
            sums += weighted.sum(axis=1)
            squares += np.einsum("ij,ij->i", weighted, deviations)
        return sums, squares

    def _sum_entries(self, origin: Array) -> Array:
        """Return the sums of `SparseMoments`, (4, d)."""
        X = self.distinct
        weights = np.repeat(self.weigh(np.ones(self.m)), np.diff(X.indptr))
        deviations = X.data - origin[X.indices]
        terms = weights * deviations, weights * deviations**2, weights, weights > 0
        return np.array([np.bincount(X.indices, term, self.d) for term in terms])

    def column_squares(self) -> Array:
        """Return each column's mean square."""
        means, variances = self.column_moments()
        return means * means + variances

    @cached_property
    def column_sizes(self) -> Array:
        """Each column's root mean square."""
        means, variances = self.column_moments()
        return np.sqrt(means * means + variances)

    @cached_property
    def effective_rows(self) -> float:
        """How many rows of the largest weight would weigh what all of them do."""
        return self.m if self.weights is None else self.m / self.weights[self.heaviest]

    def largest_row_squares(self) -> float:
        blocks = self.blocks()
        return max(float(self.weigh((b * b).sum(axis=1), rows).max()) for rows, b in blocks)

    def constant_column(self) -> int | None:
        """Return the place in theta of the intercept, or of a constant column other than 0."""
        if self.ones:
            return 0
        if self._moments is None and not (self.is_weighted or self.is_sparse or self.is_blocked):
            first, sample = self.X[0], self.X[:: 1 + self.m // 16]
            if not ((first != 0) & (sample == first).all(axis=0)).any():
                return None
        means, variances = self.column_moments()
        candidates = (means != 0) & (variances == 0)
        return int(candidates.argmax()) if candidates.any() else None

    def check_values(self) -> None:
        """Raise if the data, and not the descent, is why a sum was not finite."""
        if self.whole is not None:
            return self.whole.check_values()
        if self._is_sound:
            return None
        require_finite(self.X, "X", self.names)
        require_finite(self.y, "y")
        for name, array in ("X", self.X.data if self.is_sparse else self.X), ("y", self.y):
            largest = max(float(array.max(initial=0)), -float(array.min(initial=0)))
            require_moderate(name, largest)
        self._is_sound = True
        return None

    def check_scales(self) -> None:
        """Raise unless y and each column are all zeros, or of a size that can be squared."""
        mean, variance = self.y_moments()
        y_size = (mean * mean + variance) ** 0.5
        if not self.column_sizes.max() + y_size < LARGEST_VALUE:
            self.check_values()
        is_tiny = (self.column_sizes[self.ones :] < SMALLEST_VALUE) & (self.entry_counts > 0)
        if not (y_size < SMALLEST_VALUE or is_tiny.any()):
            return
        columns = np.flatnonzero(is_tiny)
        *sizes, y_size = self._absolute_sums(columns, y_size < SMALLEST_VALUE)
        if y_size or any(sizes):
            j = int(columns[np.argmax(sizes)]) if sizes else 0
            j = j if self.columns is None else int(self.columns[j])
            name = "y" if y_size else f"X's column {self.names[j] if self.names else j!r}"
            raise ValueError(
                f"{name} is too small to square. Rescale it to over {SMALLEST_VALUE:g}."
            )

    def _absolute_sums(self, columns: Array, with_y: bool) -> Array:
        """Return the weighted sums of some columns' absolute values, and then of y's or 0."""
        sums = np.zeros(columns.size + 1)
        sums[-1] = with_y and self.weigh(np.abs(self.y)).sum()
        for rows in row_blocks(self.X) if columns.size else ():
            values = abs(self.X[rows][:, columns])
            sums[:-1] += values.T @ self.weigh(np.ones(values.shape[0]), rows)
        return sums

    def evaluate_in_haste(self, theta: Array) -> Evaluation:
        """Evaluate after Ctrl-C: in any way that is quick, or else as NaN."""
        return self.evaluate(theta)


def require_moderate(name: str, largest: float) -> None:
    if largest > LARGEST_VALUE:
        raise ValueError(
            f"{name} has values as large as {largest:.3g}, and the descent's sums "
            f"overflowed. Rescale it to under {LARGEST_VALUE:g}."
        )


def project_rows(xp: Any, X: Any, y: Any, shares: Any, directions: Any) -> Any:
    """Return the two results of `Table.project`, stacked, for float64 rows of any library."""
    ones = directions.shape[0] - X.shape[1]
    U = X @ directions[ones:, :]
    if ones:
        U += directions[0, :]
    U = xp.concat([U[:, :-1], U[:, -1:] - y[:, None]], axis=1)
    weighted = U * shares[:, None]
    means = xp.sum(weighted, axis=0, keepdims=True)
    return xp.concat([U.T @ weighted, means[:ones, :], X.T @ weighted])


def with_ones(X: Any) -> Any:
    """Return a copy of dense or CSR X, after a column of ones."""
    ones = np.ones((X.shape[0], 1), X.dtype)
    if isinstance(X, np.ndarray):
        return np.hstack([ones, X])
    from scipy.sparse import hstack

    return hstack([type(X)(ones), X], format="csr")
