"""Dense rows in this process's memory, answered by the kernels."""

from typing import Any

import numpy as np

from .._kernels.gather import gather_rows
from .._kernels.gram import Quadratic, expand_costs
from .._kernels.moments import ColumnMoments, RowMoments
from .._kernels.passes import SQUARED_RESIDUALS, Y_SQUARES, Y_SUM
from .._kernels.rows import ColumnMajor, RowMajor, Strided
from .._kernels.simd import Floats, Integers, aligned_zeros, padded
from .._kernels.team import run_team
from . import effort
from .checks import check_threads
from .convert import Array
from .gram import Gram, build_gram
from .table import Evaluation, Table
from .workspace import Workspace


def kernel_view(X: Array, y: Array, ones: int) -> RowMajor | ColumnMajor:
    """Describe float data to the kernels. Only X with no contiguous axis is copied."""
    down, across = X.strides
    if across == X.itemsize or X.shape[1] == 1:
        return RowMajor(X, y, ones)
    if down == X.itemsize and len(X) > 1:
        return ColumnMajor(X.T, y, ones)
    return RowMajor(np.ascontiguousarray(X), y, ones)


class MemoryTable(Table):
    """A `Table` on the kernels. They see parameters padded, with the intercept last."""

    def __init__(self, X: Any, y: Any, fit_intercept: Any, n_threads: Any) -> None:
        Table.__init__(self, X, y, fit_intercept)
        self.n_threads = check_threads(n_threads)
        self.width = padded(self.size)
        self.data = kernel_view(self.X, self.y, self.ones)
        if type(self.data) is RowMajor:
            self.X = self.data.X
        self.workspace = Workspace(self.data, self.width, self.n_threads)
        self._gram: Gram | None = None
        self._y_moments: tuple[float, float] | None = None
        self._anchor: tuple[Floats, float, Quadratic] | None = None

    def pad(self, theta: Array) -> Floats:
        """Return a copy of parameters, (size,) or (k, size), in the kernels' order."""
        out = aligned_zeros(self.width) if theta.ndim == 1 else np.zeros((len(theta), self.width))
        if self.ones:
            out[..., : self.d], out[..., self.d] = theta[..., 1:], theta[..., 0]
        else:
            out[..., : self.d] = theta
        return out

    def unpad(self, values: Floats) -> Floats:
        """Return parameters in the user's order, as a view if that can be done."""
        if self.ones:
            return np.concatenate([values[..., self.d : self.size], values[..., : self.d]], -1)
        return values[..., : self.d]

    def evaluate(self, theta: Array) -> Evaluation:
        sums = self.workspace.run(self.pad(theta))
        moments = sums[self.width :].tolist()
        shift = moments[Y_SUM] / self.m
        variance = max(moments[Y_SQUARES] / self.m - shift * shift, 0.0)
        self._y_moments = self.y.item(0) + shift, variance
        return Evaluation(moments[SQUARED_RESIDUALS] / (2 * self.m), self.unpad(sums) / self.m)

    def combine_rows(self, weights: Floats) -> Floats:
        """Return weights @ X, padded: the gradient's sum at zero, with -weights for y."""
        workspace = Workspace(self.data._replace(y=-weights), self.width, self.n_threads)
        return workspace.run(aligned_zeros(self.width))[: self.width]

    def curve(self, direction: Array) -> Array:
        data = self.data._replace(y=np.broadcast_to(self.y.dtype.type(0), self.m))
        sums = Workspace(data, self.width, self.n_threads).run(self.pad(direction))
        return self.unpad(sums) / self.m

    def y_moments(self) -> tuple[float, float]:
        if self._y_moments is None:
            self.evaluate(np.zeros(self.size))
        assert self._y_moments is not None
        return self._y_moments

    def _measure_columns(self) -> tuple[Array, Array]:
        data, width, origin = self.data, self.width, aligned_zeros(self.width)
        origin[: self.d] = self.X[0]  # so that a variance survives a large mean
        model = RowMoments(data) if isinstance(data, RowMajor) else ColumnMoments(data)
        sums = Workspace(model, width, self.n_threads, width).run(origin) / self.m
        origin[self.d : self.size] = 1
        variances = np.maximum(sums[:width] - sums[width:] ** 2, 0)
        return self.unpad(origin + sums[width:]), self.unpad(variances)

    def column_squares(self) -> Array:
        if self._gram is None:
            return super().column_squares()
        return self.unpad(self._gram.diagonal) / self.m

    def gram(self) -> Gram:
        """Return the Gram sums of the columns. They are built once."""
        if self._gram is None:
            self._gram = build_gram([Strided(self.X, self.y, self.ones)], self.n_threads)
        return self._gram

    @property
    def has_gram(self) -> bool:
        return self._gram is not None

    def row_gram(self) -> Floats:
        """Return X @ X.T, as the matrix of a `Quadratic`."""
        no_y = self.y[:0]
        blocks = [Strided(self.X.T, no_y, 0)]
        if self.ones:
            blocks.append(Strided(np.ones((1, self.m), self.X.dtype), no_y, 0))
        return build_gram(blocks, self.n_threads).model.matrix

    def costs(self, thetas: Array) -> Array:
        if self._gram is not None:
            return self._costs_from_gram(self._gram, thetas)
        if len(thetas) < 8:
            return np.array([self.evaluate(theta).cost for theta in thetas])
        return super().costs(thetas)

    def _costs_from_gram(self, gram: Gram, thetas: Array) -> Floats:
        """Expand the cost around an anchor with known residuals; move it when digits go."""
        points, costs = self.pad(thetas), np.empty(len(thetas))
        norms, product = np.sqrt(gram.diagonal), aligned_zeros(self.width)
        done, reach = 0, len(thetas)
        while done < len(thetas):
            if self._anchor is not None:
                anchor, cost, model = self._anchor
                moves = points[done : done + reach] - anchor
                trusted = expand_costs(model, cost, moves, norms, costs[done:], product)
                done, reach = done + trusted, 2 * trusted + 64
                if trusted == len(moves):
                    continue
            at = self.evaluate(thetas[done])
            costs[done] = at.cost * self.m
            model = Quadratic(gram.model.matrix, self.pad(at.gradient * self.m))
            self._anchor = points[done].copy(), at.cost * self.m, model
            done += 1
        return costs / self.m

    def take(self, rows: Integers) -> RowMajor:
        """Return a copy of some rows of column-major data."""
        assert type(self.data) is ColumnMajor
        X, y = np.empty((len(rows), self.d), self.X.dtype), np.empty(len(rows), self.y.dtype)
        nanoseconds = 2.0 * (X.size + y.size)
        n_parts = effort.count_parts(nanoseconds, min(len(rows), 2 * self.n_threads))
        n_workers = effort.count_workers(nanoseconds, n_parts, self.n_threads)
        run_team(n_workers, gather_rows, self.data, rows, X, y, n_parts)
        return RowMajor(X, y, self.ones)
