"""What every source that the kernels read has in common."""

from typing import Any, NamedTuple

import numpy as np

from .._kernels.passes import SQUARED_RESIDUALS, Y_SQUARES, Y_SUM
from .._kernels.simd import LANES, Floats, aligned_zeros, padded
from .checks import check_threads
from .convert import Array
from .table import Evaluation, Table
from .workspace import Workspace


class Hessian(NamedTuple):
    """factor * the workspace's model + diag(diagonal) + outer(plus) - outer(minus), padded."""

    workspace: Workspace
    factor: float
    is_rows: bool  # and so resolves curvatures down to the square of what sums do
    diagonal: Floats | float = 0.0
    plus: Floats | float = 0.0
    minus: Floats | float = 0.0


class Covariance(NamedTuple):
    """Second moments of the columns about an origin, with the rest that makes a Hessian.

    Vectors are padded, and 0 at the intercept.
    """

    workspace: Workspace  # on m times the matrix
    matrix: Any  # that matrix: a packed triangle, or CSR
    origin: Floats
    offsets: Floats  # the means less the origin
    cross: Floats  # each column's covariance with y


class CompiledTable(Table):
    """A `Table` on the kernels. They see parameters padded to `width`, with the intercept last."""

    n_threads: int
    width: int
    data: Any  # the rows, as kernels take them
    workspace: Workspace  # for passes over `data`
    covariance: Covariance | None = None
    has_rows = True  # or only their sums
    _y_moments: tuple[float, float] | None = None

    def _attach(self, data: Any, n_threads: Any) -> None:
        self.data, self.n_threads, self.width = data, check_threads(n_threads), padded(self.size)
        self.workspace = Workspace(data, self.width, self.n_threads)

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
        if self._y_moments is None and self.weights is None and not self.is_sparse:
            shift = moments[Y_SUM] / self.m
            variance = max(moments[Y_SQUARES] / self.m - shift * shift, 0.0)
            self._y_moments = self.y.item(0) + shift, variance
        return Evaluation(moments[SQUARED_RESIDUALS] / (2 * self.m), self.unpad(sums) / self.m)

    def without_targets(self) -> Workspace:
        """Return the workspace whose gradient is m times the Hessian times theta."""
        data = self.data._replace(y=np.broadcast_to(self.y.dtype.type(0), self.m))
        return Workspace(data, self.width, self.n_threads)

    def curve(self, direction: Array) -> Array:
        return self.unpad(self.without_targets().run(self.pad(direction))) / self.m

    def hessian(self, on_rows: bool) -> Hessian:
        """Return the Hessian on the rows if asked, or if there is no covariance."""
        if on_rows or self.covariance is None:
            return Hessian(self.without_targets(), 1 / self.m, True)
        workspace, offsets = self.covariance.workspace, self.covariance.offsets
        means = self.pad(self.column_moments()[0])
        return Hessian(workspace, 1 / self.m, False, 0.0, means, offsets)

    def covariance_effort(self) -> tuple[float, float]:
        """Return the nanoseconds to build the covariance, or inf, and to multiply by it."""
        raise NotImplementedError

    def build_covariance(self, most_entries: float | None = None) -> None:
        """Set `covariance`, unless it turns out to have too many entries."""
        raise NotImplementedError

    def y_moments(self) -> tuple[float, float]:
        if self._y_moments is None:
            self._y_moments = super().y_moments()
        return self._y_moments

    def plan_costs(self, n_records: int) -> float:
        """Prepare for the `costs` of so many records, and return the nanoseconds of each."""
        return 10e3 + self.workspace.effort

    def costs(self, thetas: Array) -> Array:
        space = Workspace(self.data, self.width, self.n_threads, n_sums=LANES)
        squares = [space.run(self.pad(theta))[SQUARED_RESIDUALS] for theta in thetas]
        return np.array(squares) / (2 * self.m)
