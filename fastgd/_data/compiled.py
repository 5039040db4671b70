"""What every source that the kernels read has in common."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._input.checks import check_threads
from .._input.convert import Array
from .._input.sparse import Sparse, is_sparse
from .._kernels.passes.base import SQUARED_RESIDUALS, Y_SQUARES, Y_SUM
from .._kernels.passes.csr import SparseSquare
from .._kernels.passes.layouts import RowMajor, SparseRows
from .._kernels.passes.quadratic import Quadratic
from .._kernels.runtime.simd import LANES, Floats, aligned_zeros, padded
from . import cost_model
from .dataset import Dataset
from .gram import pack
from .passes import PassRunner
from .sufficient_stats import Evaluation


class Hessian(NamedTuple):
    """The workspace's model / m + outer(plus) - outer(minus), padded."""

    runner: PassRunner
    is_on_rows: bool  # Products then use X, not XᵀX, so the condition number is not squared.
    plus: Floats | float = 0.0
    minus: Floats | float = 0.0


def sparse_parts(X: Sparse) -> tuple[Array, Array, Array, int]:
    values, columns, starts = map(np.ascontiguousarray, (X.data, X.indices, X.indptr))
    return values, columns, starts, X.shape[1]


class KernelDataset(Dataset):
    """A `Table` on the kernels. They see parameters padded to `width`, with the intercept last."""

    n_threads: int
    width: int
    data: Any  # the rows, as kernels take them
    _y_moments: tuple[float, float] | None = None

    def _attach(self, data: Any, n_threads: Any) -> None:
        self.data, self.n_threads, self.width = data, check_threads(n_threads), padded(self.size)

    @cached_property
    def runner(self) -> PassRunner:
        """For passes over `data`."""
        return PassRunner(self.data, self.width, self.n_threads)

    def pass_time(self) -> float:
        """Return about how many nanoseconds a pass takes."""
        return self.runner.effort

    def consecutive_rows(self, first: int, count: int) -> RowMajor:
        """Return some rows of a dense table in main memory, which may be a view."""
        raise NotImplementedError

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

    def unpadded_copy(self, values: Floats) -> Floats:
        return self.unpad(values) if self.ones else values[..., : self.d].copy()

    def evaluate(self, theta: Array) -> Evaluation:
        sums = self.runner.run(self.pad(theta))
        moments = sums[self.width :].tolist()
        if self._y_moments is None and self.weights is None and not self.is_sparse:
            shift = moments[Y_SUM] / self.m
            variance = max(moments[Y_SQUARES] / self.m - shift * shift, 0.0)
            self._y_moments = self.y.item(0) + shift, variance
        return Evaluation(moments[SQUARED_RESIDUALS] / (2 * self.m), self.unpad(sums) / self.m)

    def without_targets(self) -> PassRunner:
        """Return the workspace whose gradient is m times the Hessian times theta."""
        data = self.data._replace(y=np.broadcast_to(self.y.dtype.type(0), self.m))
        return PassRunner(data, self.width, self.n_threads)

    def gram_product(self, direction: Array) -> Array:
        return self.unpad(self.without_targets().run(self.pad(direction))) / self.m

    def hessian(self, on_rows: bool) -> Hessian:
        """Return the Hessian on the rows if asked, and otherwise the quickest to multiply by."""
        if on_rows or self.stats is None or self.stats_product_time() > self.pass_time():
            return Hessian(self.without_targets(), True)
        return self._hessian_from_sums()

    def _hessian_from_sums(self) -> Hessian:
        assert self.stats is not None
        matrix, offsets = self.stats.matrix * self.m, np.zeros(self.width)
        offsets[: self.d] = self.stats.offsets
        if is_sparse(matrix):
            model: Any = SparseSquare(SparseRows(*sparse_parts(matrix), np.zeros(0), 0))
        else:
            model = Quadratic(pack(matrix, self.width), np.zeros(self.width))
        runner = PassRunner(model, self.width, self.n_threads)
        return Hessian(runner, False, self.pad(self.column_moments()[0]), offsets)

    def stats_time(self) -> float:
        """Return the nanoseconds still needed to build the summary, or inf if it is too large."""
        return 0.0 if self.stats else self._summary_effort()

    def _summary_effort(self) -> float:
        raise NotImplementedError

    def stats_product_time(self) -> float:
        """Return the nanoseconds to multiply by the summary's matrix."""
        if self.stats and is_sparse(self.stats.matrix):
            n_entries = self.stats.matrix.nnz
        elif self.is_sparse:
            n_entries = min(self.d**2, self.X.nnz // 8)  # a guess
        else:
            return cost_model.gram_step(self.d)
        return cost_model.sparse_pass(self.d, n_entries, self.d) / 2

    def y_moments(self) -> tuple[float, float]:
        if self._y_moments is None:
            self._y_moments = super().y_moments()
        return self._y_moments

    def plan_costs(self, n_records: int) -> float:
        """Prepare for the `costs` of so many records, and return the nanoseconds of each."""
        return 10e3 + self.runner.effort

    def costs(self, thetas: Array) -> Array:
        space = PassRunner(self.data, self.width, self.n_threads, n_sums=LANES)
        squares = [space.run(self.pad(theta))[SQUARED_RESIDUALS] for theta in thetas]
        return np.array(squares) / (2 * self.m)
