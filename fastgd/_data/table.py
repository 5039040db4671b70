"""A checked least-squares problem, and the questions that are asked of any source of rows."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .checks import check_data, check_flag, require_finite, row_blocks
from .convert import FLOAT64, Array, column_names, float_array

# With theta under its own limit, data under this one leaves every sum finite.
LARGEST_VALUE = 1e45


class Evaluation(NamedTuple):
    """The cost and its gradient at some theta, over all rows."""

    cost: float
    gradient: Array


class Table:
    """X (m, d) and y (m,) as floats, with or without an intercept.

    Every answer here is plain NumPy in float64, a block of rows at a time. A subclass
    overrides those that need to be fast. Parameters are in the user's order.
    """

    _is_sound = False
    _moments: tuple[Array, Array] | None = None

    def __init__(self, X: Any, y: Any, fit_intercept: Any) -> None:
        self.ones = int(check_flag(fit_intercept, "fit_intercept"))
        matrix, target = check_data(X, y)
        self.names = None if matrix is X else column_names(X)
        self.X, self.y = float_array(matrix), float_array(target)
        self.m, self.d = self.X.shape
        self.size = self.d + self.ones

    def blocks(self, n_vectors: int = 0) -> Iterator[tuple[slice, Array]]:
        """Yield each block's rows and its float64 values, after the ones if there are any."""
        for rows in row_blocks(self.X, n_vectors):
            block = self.X[rows]
            if self.ones:
                block = np.hstack([np.ones((len(block), 1)), block])
            yield rows, block.astype(FLOAT64, copy=False)

    def evaluate(self, theta: Array) -> Evaluation:
        squares, gradient = 0.0, np.zeros(self.size)
        for rows, block in self.blocks():
            residuals = block @ theta - self.y[rows]
            squares += float(residuals @ residuals)
            gradient += residuals @ block
        return Evaluation(squares / (2 * self.m), gradient / self.m)

    def costs(self, thetas: Array) -> Array:
        """Return the cost at each row of `thetas`."""
        squares = np.zeros(len(thetas))
        for rows, block in self.blocks(len(thetas)):
            residuals = thetas @ block.T - self.y[rows]
            squares += np.einsum("ij,ij->i", residuals, residuals)
        return squares / (2 * self.m)

    def curve(self, direction: Array) -> Array:
        """Return the Hessian, XᵀX / m, times a direction."""
        product = np.zeros(self.size)
        for _, block in self.blocks():
            product += block @ direction @ block
        return product / self.m

    def y_moments(self) -> tuple[float, float]:
        """Return y's mean and variance."""
        return float(self.y.mean(dtype=FLOAT64)), float(self.y.var(dtype=FLOAT64))

    def column_moments(self) -> tuple[Array, Array]:
        """Return each column's mean and variance. They are measured once."""
        if self._moments is None:
            self._moments = self._measure_columns()
        return self._moments

    def _measure_columns(self) -> tuple[Array, Array]:
        origin, sums, squares = None, np.zeros(self.size), np.zeros(self.size)
        for _, block in self.blocks():
            origin = block[0] if origin is None else origin
            deviations = block - origin
            sums += deviations.sum(axis=0)
            squares += np.einsum("ij,ij->j", deviations, deviations)
        return origin + sums / self.m, np.maximum(squares / self.m - (sums / self.m) ** 2, 0)

    def column_squares(self) -> Array:
        """Return each column's mean square."""
        means, variances = self.column_moments()
        return means * means + variances

    def largest_row_squares(self) -> float:
        return max(float(np.einsum("ij,ij->i", b, b).max()) for _, b in self.blocks())

    def constant_column(self) -> int | None:
        """Return the place in theta of the intercept, or of a constant column other than 0."""
        if self.ones:
            return 0
        first, sample = self.X[0], self.X[:: 1 + self.m // 16]
        candidates = (first != 0) & (sample == first).all(axis=0)
        if candidates.any():
            candidates &= self.column_moments()[1] == 0
        return int(candidates.argmax()) if candidates.any() else None

    def require_sound(self) -> None:
        """Raise if the data, and not the descent, is why a sum was not finite."""
        if self._is_sound:
            return
        require_finite(self.X, "X", self.names)
        require_finite(self.y, "y")
        for name, array in ("X", self.X), ("y", self.y):
            largest = max(float(array.max()), -float(array.min()))
            if largest > LARGEST_VALUE:
                raise ValueError(
                    f"{name} has values as large as {largest:.3g}, and the descent's sums "
                    f"overflowed. Rescale it to under {LARGEST_VALUE:g}."
                )
        self._is_sound = True
