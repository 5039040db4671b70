"""A lasso path on sparse columns, by the coordinate descent of `_kernels/loops/coordinates.py`.

Sparse columns share few rows, so are nearly orthogonal, and then a few sweeps reach the optimum.
"""

import numpy as np

from ..._data.dataset import Dataset
from ..._input.convert import FLOAT64, Array
from ..._kernels.loops.coordinates import Coordinates, sweep
from ..._model.penalty import Penalty
from .rounding import y_scale

_NEGLIGIBLE = 1e-12  # of y's variance
_MOST_SWEEPS = 300
_LARGEST_MEAN = 1e3  # standard deviations. Centring a column loses the square of that.


class CoordinateDescent:
    def __init__(self, dataset: Dataset) -> None:
        (_, y, weights), ones = dataset.plain_rows(), dataset.ones
        means, variances = (moments[ones:] for moments in dataset.column_moments())
        self.is_usable = not ones or bool(
            ((means**2 <= _LARGEST_MEAN**2 * variances) | (variances == 0)).all()
        )
        self.y_mean, self.ones = dataset.y_moments()[0] * ones, ones
        assert weights is not None
        residuals = (self.y_mean - y.astype(FLOAT64)) * np.sqrt(weights / weights.mean())
        moments = means * ones, variances + means**2 * (1 - ones)
        self.state = Coordinates(
            dataset.weighted_columns(), *moments, np.zeros(dataset.d), residuals, np.zeros(1)
        )
        self.earlier: list[tuple[float, Array]] = []  # l1 and the coefficients
        self.negligible = _NEGLIGIBLE * y_scale(dataset) ** 2

    def solve(self, columns: Array, start: Array, penalties: list[Penalty]) -> Array | None:
        """Return the optima on some columns, with any intercept first, or None if that is slow.

        The path is piecewise linear, so each starts on the line through the two before.
        """
        state, found = self.state, list[Array]()
        is_left_out = np.ones(len(state.theta), bool)
        is_left_out[columns] = False
        stale = np.flatnonzero(is_left_out & (state.theta != 0))
        sweep(state, stale, np.zeros(len(stale)), (0.0, 0.0, False), 0.0, 0)
        for l1, l2, _, positive in penalties:
            self.earlier = [one for one in self.earlier if one[0] > l1][-10:]
            guess = found[-1] if found else start[self.ones :]
            if len(self.earlier) > 1:
                (far, first), (near, second) = (
                    (at, coef[columns]) for at, coef in self.earlier[-2:]
                )
                guess = second + (second - first) * ((near - l1) / (far - near))
                guess = np.where(guess * second > 0, guess, 0.0)
            if not sweep(state, columns, guess, (l1, l2, positive), self.negligible, _MOST_SWEEPS):
                self.is_usable = False
                return None
            found.append(state.theta[columns])
            self.earlier.append((l1, state.theta.copy()))
        coefs = np.array(found)
        return np.column_stack([self.y_mean - coefs @ state.means[columns], coefs])[
            :, 1 - self.ones :
        ]
