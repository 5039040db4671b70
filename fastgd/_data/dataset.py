"""`Dataset`: all that a solver may ask of the rows, wherever they are."""

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._input.checks import check_theta
from .._input.convert import Array, locate
from .._input.frames import Names
from .._kernels.passes.base import LOSS_SUM, Y_SQUARES, Y_SUM
from .._kernels.passes.layouts import ColumnMajor, RowMajor, SparseRows
from .._kernels.runtime.simd import LANES, Floats, aligned_zeros, padded
from .._kernels.sampling.order import SEQUENTIAL, Order
from .._model.loss import Evaluation, Loss
from .._tuning import TUNING
from . import cost_model
from .gram import RowSpace
from .operations import (
    Block,
    Combine,
    Map,
    Means,
    Operations,
    Piece,
    RowFunction,
    Rows,
    Scan,
    combine_maxima,
    combine_means,
    combine_scans,
)
from .passes import ExternalPassRunner, PassRunner
from .sufficient_stats import SufficientStats, merge_each

# With theta under its own limit, data under this one leaves every sum finite.
LARGEST_VALUE = 1e45
SMALLEST_VALUE = 1e-90  # for the root mean square of a column that must be squared


class Dataset(ABC):
    """X of shape (m, d), y and any weights, after `ones` columns of ones for the intercept.

    `InMemoryDataset` and `BlockedDataset` implement it. Each sets the attributes below, and defines
    `map_reduce`, from which the other methods follow. Where it also sets `rows`, passes use the
    kernels. Every mean is weighted, and parameters have the intercept first unless they are padded.
    """

    m: int
    d: int
    ones: int
    n_outputs = 1  # theta's columns. `MultiOutput` has more, and wraps a dataset with
    n_targets = 1  # so many columns of y, whose own passes would read only the first.
    size: int  # the number of parameters
    width: int  # of padded parameters, as kernels take them: coefficients, intercept, then zeros
    dtype: np.dtype[Any]  # float32 or float64: that of theta in a result
    n_threads: int
    total_weight: float
    effective_rows: float  # the total weight over the largest
    operations: Operations
    nbytes = 0  # of X, if that is in memory. Some memory allowances grow with it.
    n_entries: int  # that X stores
    is_weighted = is_sparse = is_blocked = False
    has_rows = True  # and not only their statistics
    rows: RowMajor | ColumnMajor | SparseRows | None = None  # if kernels can read them in place

    stats: SufficientStats | None = None  # with its matrix, after `build_stats`
    _column_moments: tuple[Array, Array] | None = None
    _y_moments: tuple[float, float] | None = None
    _last_runner: tuple[Loss, PassRunner] | None = None
    _is_checked = _has_good_scales = False

    @abstractmethod
    def map_reduce[Result](
        self, function: Map[Result], combine: Combine[Result], n_vectors: int | None
    ) -> Result:
        """Return `function` of every block of rows, combined in a fixed order.

        The function multiplies each block by about `n_vectors`, which may guide the blocks' size.
        None means that it does not read X.
        """

    @abstractmethod
    def compute_stats(
        self, with_matrix: bool, most_entries: float | None = None
    ) -> SufficientStats | None:
        """Return new sufficient statistics, or None if a sparse XᵀX has over `most_entries`.

        By default that is as many as could be of use to a solver.
        """

    def _reduce[Result](
        self, operation: Any, combine: Combine[Result], *args: Any, n_vectors: int | None = 0
    ) -> Result:
        with np.errstate(all="ignore"):
            return self.map_reduce(partial(_quietly, operation, args), combine, n_vectors)

    def _means(self, operation: Any, *args: Any, n_vectors: int | None = 0) -> Means:
        return self._reduce(operation, combine_means, *args, n_vectors=n_vectors)

    # Parameters

    @property
    def names(self) -> Names:
        """The columns' names, if X was a frame."""
        return None

    @property
    def shape(self) -> tuple[int, ...]:
        """That of theta in a result."""
        return (self.size,)

    @property
    def n_intercepts(self) -> int:
        return self.ones * self.n_outputs

    def check_theta(self, theta: Any, name: str) -> Array:
        """Return a user's parameters, in their own shape."""
        return check_theta(theta, name, self.d, bool(self.ones), self.n_outputs)

    def label(self, j: int) -> str | int:
        """Return what messages call a column."""
        return names[j] if (names := self.names) else j

    def _set_shape(self, m: int, d: int, ones: int) -> None:
        self.m, self.d, self.ones, self.size, self.width = m, d, ones, d + ones, padded(d + ones)

    def pad(self, theta: Array) -> Floats:
        """Return a padded copy of parameters, (size,) or (k, size)."""
        out = aligned_zeros(self.width) if theta.ndim == 1 else np.zeros((len(theta), self.width))
        if self.ones:
            out[..., : self.d], out[..., self.d] = theta[..., 1:], theta[..., 0]
        else:
            out[..., : self.d] = theta
        return out

    def coefficients(self, values: Floats) -> Floats:
        """View the coefficients among padded parameters."""
        return values[: self.d]

    def unpad(self, values: Floats) -> Floats:
        """Return an unpadded copy of padded parameters."""
        if self.ones:
            return np.concatenate([values[..., self.d : self.d + 1], values[..., : self.d]], -1)
        return values[..., : self.d].copy()

    # Passes over the rows

    def pass_time(self) -> float:
        """Return about how many nanoseconds a pass takes."""
        return cost_model.row_pass(self.m, self.d)

    def pass_runner(self, loss: Loss) -> PassRunner:
        """Return what makes passes for the summed loss and its gradient, from inside a loop."""
        if self.rows is None:
            return self._external_runner(partial(self.evaluate, loss))
        if self._last_runner is None or self._last_runner[0] is not loss:
            rows = self.with_loss(self.rows, loss)
            self._last_runner = loss, PassRunner(rows, self.width, self.n_threads)
        return self._last_runner[1]

    def with_loss(self, rows: Any, loss: Loss) -> Any:
        """Return the kernels' operand for some of this dataset's rows."""
        return rows if rows.loss == loss.code else rows._replace(loss=loss.code)

    def gram_runner(self) -> PassRunner:
        """Like `pass_runner`, for the loss ‖X @ theta‖² / 2, whose gradient is XᵀX @ theta."""
        if self.rows is None:
            return self._external_runner(self._quadratic_form)
        zeros = np.broadcast_to(self.rows.y.dtype.type(0), self.m)
        return PassRunner(self.rows._replace(y=zeros), self.width, self.n_threads)

    def _external_runner(self, evaluate: Callable[[Array], Evaluation]) -> PassRunner:
        def make_pass(point: Floats) -> Floats:
            cost, gradient = evaluate(self.unpad(point))
            sums = np.append(self.pad(gradient), np.zeros(LANES))
            sums[self.width + LOSS_SUM] = cost
            return sums * self.m

        return ExternalPassRunner(make_pass, self.width, self.pass_time())

    def _quadratic_form(self, direction: Array) -> Evaluation:
        means = self._means(self.operations.gram_product, direction)
        return Evaluation(means.values[-1], means.values[:-1])

    def evaluate(self, loss: Loss, theta: Array) -> Evaluation:
        """Return the mean loss and its gradient. The same pass may find y's moments."""
        if self.rows is None:
            means = self._means(self.operations.evaluate, loss, theta)
            self._y_moments = self._y_moments or (means.y_mean, means.y_variance)
            return Evaluation(float(means.values[-1]), means.values[:-1])
        sums = self.pass_runner(loss).run(self.pad(theta))
        means = (sums[self.width :] / self.m).tolist()
        if not (self._y_moments or self.is_weighted):
            variance = max(means[Y_SQUARES] - means[Y_SUM] * means[Y_SUM], 0.0)
            self._y_moments = self.rows.y.item(0) + means[Y_SUM], variance
        return Evaluation(means[LOSS_SUM], self.unpad(sums) / self.m)

    def is_quick_to_read(self) -> bool:
        """Return whether a pass is short enough to make after Ctrl-C."""
        return True

    def costs(self, loss: Loss, thetas: Array) -> Array:
        """Return the mean loss at each row of `thetas`."""
        if self.rows is None or (len(thetas) >= 8 and not self.is_sparse):  # a matrix product
            return self._means(self.operations.costs, loss, thetas, n_vectors=len(thetas)).values
        runner = PassRunner(self.rows._replace(loss=loss.code), self.width, self.n_threads, LANES)
        return np.array([runner.run(self.pad(theta))[LOSS_SUM] for theta in thetas]) / self.m

    def cost_time(self) -> float:
        """Return about how many nanoseconds `costs` takes for each of many thetas."""
        return 10e3 + self.pass_time()

    def constant_costs(self, loss: Loss, constants: Array) -> Array:
        """Return the mean loss of each constant prediction."""
        return self._means(self.operations.constant_costs, loss, constants, n_vectors=None).values

    def reduce_predictions[Result](
        self, function: RowFunction[Result], combine: Combine[Result], theta: Array
    ) -> Result:
        """Return function(z, y, weights) of every block, combined, where z is X @ theta."""
        return self._reduce(
            self.operations.of_predictions,
            combine,
            function,
            theta.reshape(self.shape),
            n_vectors=self.n_outputs,
        )

    def softmax_hessian(
        self,
        theta: Array,
        columns: Array | None,
        basis: Array,
        vectors: Array,
        classes: Array,
        added: float,
    ) -> Array:
        """Return the mean loss's Hessian along basis[:, vectors[i]] for class classes[i].

        The basis has a row for any intercept and for each of some `columns`, or of all. Each row's
        curvature in each class is raised by `added`.
        """
        arguments = theta.reshape(self.shape), columns, basis, vectors, classes, added
        return self._means(
            self.operations.softmax_hessian, *arguments, n_vectors=len(vectors)
        ).values

    def linearised(self, loss: Loss, theta: Array, longest: float) -> Dataset:
        """Return X with the targets and weights of `Loss.linearise` at theta.

        Its `total_weight` over this dataset's is the loss's mean curvature.
        """
        raise NotImplementedError

    def linearised_each(
        self, losses: list[Loss], theta: Array, longest: float
    ) -> Iterator[Dataset]:
        """Yield `linearised` for several losses, which may share the predictions."""
        return (self.linearised(loss, theta, longest) for loss in losses)

    def sample(self, n_rows: int) -> Dataset | None:
        """Return about so many evenly spread rows, in memory, or None if they have no weight."""
        raise NotImplementedError

    def plain_rows(self) -> Rows:
        """Return X, y and the weights as they were given, for a dataset in memory."""
        raise NotImplementedError

    def gram_product(self, direction: Array) -> Array:
        """Return XᵀX @ direction / m."""
        if self.stats and self.stats.matrix.size < self.n_entries:
            return self.stats.gram_product(direction)
        if self.rows is None:
            return self._quadratic_form(direction).gradient
        return self.unpad(self.gram_runner().run(self.pad(direction))) / self.m

    def project(self, directions: Array) -> tuple[Array, Array]:
        """Return UᵀU / m and XᵀU / m, where U is X @ directions with y taken from its last column.

        The directions are (size, k). Unlike XᵀX, this keeps its digits where columns cancel.
        """
        k = directions.shape[1]
        stacked = self._means(self.operations.project, directions, n_vectors=k).values
        return stacked[:k], stacked[k:]

    def largest_row_squares(self) -> float:
        """Return the largest ‖row‖² times its weight, for weights with a mean of 1."""
        found = self._reduce(self.operations.largest_row_squares, combine_maxima)
        return float(found.values) * self.m / found.weight

    # Statistics

    def build_stats(self, most_entries: float | None = None) -> None:
        """Set `stats`, unless `compute_stats` gives None."""
        if self.stats is None and (stats := self.compute_stats(True, most_entries)):
            self.keep_stats(stats)

    def keep_stats(self, stats: SufficientStats) -> None:
        """Use these statistics from now on, in place of passes over the rows."""
        self._y_moments = stats.y_mean, stats.y_variance
        if stats.matrix is None:
            self._column_moments = self._with_ones(stats)
        else:
            self.stats = stats

    def _with_ones(self, stats: SufficientStats) -> tuple[Array, Array]:
        means, variances = np.ones(self.size), np.zeros(self.size)
        means[self.ones :], variances[self.ones :] = stats.means, stats.variances
        return means, variances

    def share_columns(self, other: Dataset) -> None:
        """Take what a dataset with the same X and weights has measured of the columns."""
        self._column_moments = other._column_moments

    def stats_time(self) -> float:
        """Return the nanoseconds that `build_stats` would take, or inf if XᵀX is too large."""
        if self.stats:
            return 0.0
        fits = self.d**2 <= TUNING.stats_entries
        return cost_model.gram_matrix(self.m, self.d) if fits else np.inf

    def column_moments(self) -> tuple[Array, Array]:
        """Return each column's mean and variance, the ones included. They are measured once."""
        if self._column_moments is None:
            stats = self.stats or self.compute_stats(with_matrix=False)
            assert stats is not None
            self._column_moments = self._with_ones(stats)
            self._y_moments = self._y_moments or (stats.y_mean, stats.y_variance)
        return self._column_moments

    def y_moments(self) -> tuple[float, float]:
        """Return y's mean and variance."""
        if self._y_moments is None:
            self.column_moments()
        assert self._y_moments is not None
        return self._y_moments

    @cached_property
    def column_sizes(self) -> Array:
        """Each column's root mean square."""
        means, variances = self.column_moments()
        return np.sqrt(means * means + variances)

    def entry_counts(self) -> Any:
        """Return how many entries each column stores in rows that have weight, or one number."""
        return self.m

    def full_columns(self) -> Array:
        """Return which columns of sparse X store an entry in every row that has weight."""
        raise NotImplementedError

    def constant_column(self) -> int | None:
        """Return the place in theta of the intercept, or of a constant column other than 0."""
        if self.ones:
            return 0
        means, variances = self.column_moments()
        candidates = (means != 0) & (variances == 0)
        return int(candidates.argmax()) if candidates.any() else None

    # Checks. They take passes, so solvers call them only once a sum looks wrong.

    def scan(self, part: str) -> Scan:
        """Scan "X" or "y"."""
        return self._reduce(
            self.operations.scan, combine_scans, part, n_vectors=0 if part == "X" else None
        )

    def check_targets(
        self, loss: Loss, cost: float = math.nan, numbers: Array | None = None
    ) -> None:
        """Raise if y has a value outside a loss's range. `numbers` are what to call the rows.

        The kernels give a NaN cost for such a y, so any other `cost` from them saves the search.
        """
        if loss.y_range == Loss.y_range or (self.operations.xp is np and not math.isnan(cost)):
            return
        outside = self._reduce(self.operations.first_outside, operator.add, loss, n_vectors=None)
        for (row, *column), value in outside[:1]:
            place = locate((row if numbers is None else numbers[row], *column))
            raise ValueError(
                f"The {loss.name} loss needs y {loss.describe_range()}, but it is {value:g}{place}."
            )

    def check_values(self) -> None:
        """Raise if X or y has a value that is not finite, or so large that sums can overflow."""
        if self._is_checked:
            return
        scans = {name: self.scan(name) for name in "Xy"}
        for name, scan in scans.items():
            scan.require_finite(name, self.label)
        for name, scan in scans.items():
            if (largest := max(scan.highest[0], -scan.lowest[0])) > LARGEST_VALUE:
                raise ValueError(
                    f"{name} has values as large as {largest:.3g}, and the descent's sums "
                    f"overflowed. Rescale it to under {LARGEST_VALUE:g}."
                )
        self._is_checked = True

    def check_scales(self) -> None:
        """Raise unless y and each column are all zeros, or of a size that can be squared."""
        if self._has_good_scales:
            return
        mean, variance = self.y_moments()
        sizes = np.append(self.column_sizes[self.ones :], (mean * mean + variance) ** 0.5)
        if not sizes.max() < LARGEST_VALUE / 2:
            self.check_values()
        is_tiny = sizes < SMALLEST_VALUE
        is_tiny[:-1] &= self.entry_counts() > 0
        if is_tiny.any():  # squares underflow, so only absolute values can tell these from zeros
            columns = np.flatnonzero(is_tiny[:-1])
            sums = self._reduce(self.operations.absolute_sums, operator.add, columns)
            is_tiny[np.append(columns, -1)] &= sums > 0
        if is_tiny.any():
            name = "y" if is_tiny[-1] else f"X's column {self.label(int(is_tiny.argmax()))!r}"
            raise ValueError(
                f"{name} is too small to square. Rescale it to over {SMALLEST_VALUE:g}."
            )
        self._has_good_scales = True

    # Rows for sampled updates

    def sampled_rows(self, n_visits: int, distinct: bool = False) -> RowMajor | SparseRows | None:
        """Return all rows, in a form that a loop can visit at random, or None to use `copy_rows`.

        With `distinct`, sparse rows have no duplicate entries.
        """
        return None

    def copy_rows(self, order: Order, first: int, count: int) -> RowMajor:
        """Return the dense rows at some consecutive positions of an order, within one epoch."""
        raise NotImplementedError

    def consecutive_rows(self, first: int, count: int) -> RowMajor:
        """Return some dense rows in their stored order, which may be a view."""
        return self.copy_rows(Order(SEQUENTIAL, self.m, 1, self.m, self.m), first, count)

    # For a y of several columns

    def target(self, t: int) -> Dataset:
        """Return these rows with one of y's columns."""
        raise NotImplementedError

    def heaviest_targets(self) -> Array:
        """Return y at the row of most weight, for a dataset in memory."""
        raise NotImplementedError

    def with_intercept(self) -> Dataset:
        """Return these rows with a column of ones, for a dataset in memory."""
        raise NotImplementedError

    def repeated(self, k: int) -> Dataset:
        """Return these rows with k copies of y's one column, for a dataset in memory."""
        raise NotImplementedError

    # Subsets of the rows

    def select_rows(self, rows: Array) -> Dataset | None:
        """Return a dataset of some rows, whose weights keep their units, or None if those are 0.

        For blocked data they must be sorted. The other rows then remain, with a weight of 0.
        """
        raise NotImplementedError

    def reweighted(self, weights: Array) -> Dataset:
        """Return the blocked data that a user gave, with other weights."""
        raise NotImplementedError

    def piece_stats(self, pieces: list[Piece]) -> list[SufficientStats | None]:
        """Return the statistics of each piece of the rows, with XᵀX, or None if it is empty."""
        return self._reduce(self.operations.piece_stats, merge_each, pieces, n_vectors=self.d)

    # Subsets of the columns, which only a dataset in memory gives

    def weighted_columns(self) -> SparseRows:
        """Return the transpose of sparse X, with each row of X times the root of its weight."""
        raise NotImplementedError

    def take_columns(self, columns: Array) -> Dataset:
        """Return a dataset of any columns."""
        return self.select_columns(columns)

    def used_columns(self, also: Array) -> Array:
        """Return in order the columns that are not all zeros, or are in `also`: one at least."""
        raise NotImplementedError

    def select_columns(self, columns: Array) -> Dataset:
        """Return a dataset of some columns. If X is sparse, the others must have no entries."""
        raise NotImplementedError

    def row_space(self) -> RowSpace | None:
        """Return the products for working on XXᵀ, if this dataset has them."""
        return None


def _quietly[Result](
    operation: Callable[..., Result], args: tuple[Any, ...], block: Block
) -> Result:
    with np.errstate(all="ignore"):  # on whichever thread; bad values are reported with their place
        return operation(block, *args)
