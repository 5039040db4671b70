"""A dataset with several outputs: a column of theta for each target, or for each class."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._input.checks import fetched
from .._input.convert import Array
from .._input.frames import Names
from .._kernels.passes import dense_outputs, sparse_outputs
from .._kernels.passes.base import LOSS_SUM
from .._kernels.passes.layouts import ColumnMajor, DenseOutputs, SparseOutputs, SparseRows
from .._kernels.runtime.simd import LANES, Floats, aligned_zeros, padded
from .._kernels.sampling.order import Order
from .._model.loss import Evaluation, Loss
from .._tuning import TUNING
from ..losses import SQUARED, Softmax
from . import cost_model
from .dataset import LARGEST_VALUE, SMALLEST_VALUE, Dataset
from .gram import RowSpace
from .operations import Combine, Map, Piece, Rows
from .passes import Partition, PassRunner
from .sufficient_stats import SufficientStats

_SHARED = (
    "m d ones dtype n_threads total_weight effective_rows operations nbytes n_entries is_weighted "
    "is_sparse is_blocked"
)
_ABSENT_CLASSES = 1000  # the most that labels may imply, beyond one for each row


class MultiOutput(Dataset):
    """theta is the matrix of shape (d + ones, k), flattened. The cost is the sum over targets.

    `data` holds the rows, with a y of shape (m, k) or of labels. Anything about X alone is asked
    of `first`, which has one output. `y_moments` has an entry for each target or class.
    """

    def __init__(self, data: Dataset, n_classes: int = 0) -> None:
        vars(self).update((name, getattr(data, name)) for name in _SHARED.split())
        self.data, self.has_labels = data, n_classes > 0
        self.first = data if n_classes else data.target(0)
        self.n_outputs = k = n_classes or data.n_targets
        self.size = data.size * k
        self.width = data.size * padded(k) if self.is_sparse else data.width * k
        self.rows = data.rows

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.size, self.n_outputs

    @property
    def names(self) -> Names:
        return self.data.names

    def label(self, j: int) -> str | int:
        return self.data.label(j)

    def map_reduce[Result](
        self, function: Map[Result], combine: Combine[Result], n_vectors: int | None
    ) -> Result:
        return self.data.map_reduce(function, combine, n_vectors)

    def target(self, t: int) -> Dataset:
        """Return the dataset of one target. It has any statistics that have been measured."""
        one, first = self.data.target(t), self.first
        one.share_columns(first)
        if self.stats:
            one.keep_stats(self.stats.target(t))
        elif self._moments:
            one._y_moments = float(self._moments[0][t]), float(self._moments[1][t])
        return one

    def _like(self, data: Dataset | None) -> Any:
        return data and MultiOutput(data, self.n_outputs * self.has_labels)

    # Parameters

    def _as_matrix(self, values: Floats) -> Floats:
        """View padded parameters as (..., d + ones, k), with the intercepts last."""
        (size, k), leading = self.shape, values.shape[:-1]
        if self.is_sparse:
            return values[..., : self.width].reshape(*leading, size, padded(k))[..., :k]
        by_output = values[..., : self.width].reshape(*leading, k, self.data.width)
        return by_output[..., :size].swapaxes(-1, -2)

    def pad(self, theta: Array) -> Floats:
        out = aligned_zeros(self.width) if theta.ndim == 1 else np.zeros((len(theta), self.width))
        padded, given = self._as_matrix(out), theta.reshape(*theta.shape[:-1], *self.shape)
        padded[..., : self.d, :] = given[..., self.ones :, :]
        padded[..., self.d :, :] = given[..., : self.ones, :]
        return out

    def coefficients(self, values: Floats) -> Floats:
        return self._as_matrix(values)[: self.d]

    def unpad(self, values: Floats) -> Floats:
        padded, out = self._as_matrix(values), np.empty((*values.shape[:-1], *self.shape))
        out[..., self.ones :, :] = padded[..., : self.d, :]
        out[..., : self.ones, :] = padded[..., self.d :, :]
        return out.reshape(*values.shape[:-1], self.size)

    # Passes over the rows

    def pass_time(self) -> float:
        if self.is_sparse:
            return cost_model.sparse_outputs(self.m, self.n_entries, self.d, self.n_outputs)
        return max(cost_model.dense_outputs(self.m, self.d, self.n_outputs), self.data.pass_time())

    def with_loss(self, rows: Any, loss: Loss) -> DenseOutputs | SparseOutputs:
        k, y = self.n_outputs, rows.y.reshape(len(rows.y), -1)
        weights = np.broadcast_to(1.0, len(y)) if rows.weights is None else rows.weights
        others = rows.ones, y, weights, k, loss.code, loss.parameters(k)
        if isinstance(rows, SparseRows):
            return SparseOutputs._make([*rows[:4], *others])
        return DenseOutputs(rows.columns.T if isinstance(rows, ColumnMajor) else rows.X, *others)

    def runner(self, operand: Any, n_rows: int) -> PassRunner:
        """Return what makes passes over an operand with so many of these rows."""
        k, nanoseconds = self.n_outputs, self.pass_time() * n_rows / self.m
        if self.is_sparse:
            scratch, density = sparse_outputs.scratch_size(k), self.n_entries / self.d
            most = max(density / 16, min(2, density / 2))
        else:
            scratch = dense_outputs.scratch_size(self.data.width, k)
            most = max(n_rows / 256, min(2, n_rows / 16))
        # Each part has its own gradient.
        most = min(most, max(2, TUNING.scratch_bytes / 32 / self.width))
        partition = Partition(nanoseconds, cost_model.count_parts(nanoseconds, most), scratch)
        n_sums = self.width + LANES + padded(k)
        return PassRunner(operand, self.width, self.n_threads, n_sums, partition)

    def pass_runner(self, loss: Loss) -> PassRunner:
        if self.rows is None:
            return super().pass_runner(loss)
        if self._last_runner is None or self._last_runner[0] is not loss:
            self._last_runner = loss, self.runner(self.with_loss(self.rows, loss), self.m)
        return self._last_runner[1]

    def evaluate(self, loss: Loss, theta: Array) -> Evaluation:
        costs, gradient = self.evaluate_each(loss, theta)
        return Evaluation(float(costs.sum()), gradient)

    def evaluate_each(self, loss: Loss, theta: Array) -> tuple[Array, Array]:
        """Return each target's mean loss, or the one of softmax, and the gradient."""
        k = self.n_outputs
        if self.rows is None:
            matrix = theta.reshape(self.shape)
            means = self._means(self.operations.evaluate_outputs, loss, matrix, n_vectors=k).values
            return means[self.size :], means[: self.size]
        runner = self.pass_runner(loss)
        if not self.is_sparse:
            is_constant = not theta[self.n_intercepts :].any()
            runner.operand = runner.operand._replace(is_constant=is_constant)
        sums = runner.run(self.pad(theta))
        if not self.is_sparse:  # the runner also serves loops
            runner.operand = runner.operand._replace(is_constant=False)
        gradient, costs = (
            self.unpad(sums),
            sums[self.width + LANES :][: 1 if self.has_labels else k],
        )
        gradient /= self.m
        return costs / self.m, gradient

    def is_quick_to_read(self) -> bool:
        return self.data.is_quick_to_read()

    def costs(self, loss: Loss, thetas: Array) -> Array:
        if self.rows is not None and len(thetas) == 1:
            return (
                self.pass_runner(loss).run(self.pad(thetas[0]))[self.width + LOSS_SUM, None]
                / self.m
            )
        matrices, n_vectors = thetas.reshape(-1, *self.shape), len(thetas) * self.n_outputs
        return self._means(self.operations.output_costs, loss, matrices, n_vectors=n_vectors).values

    def cost_time(self) -> float:
        return self.pass_time()

    def constant_costs(self, loss: Loss, constants: Array) -> Array:
        """`constants` is (n, k), and so is the result. Under softmax that has one column."""
        if not self.has_labels:
            return self._means(
                self.operations.constant_costs, loss, constants, n_vectors=None
            ).values
        labels = np.arange(self.n_outputs, dtype=float)
        return (
            loss.value(constants[:, np.newaxis], labels[np.newaxis])[..., 0]
            @ self.y_moments()[0][:, None]
        )

    def linearised(self, loss: Loss, theta: Array, longest: float) -> Dataset:
        """The loss must give a row one weight and one target, for all its outputs."""
        return self.data.linearised(loss, theta.reshape(self.shape), longest)

    def linearised_each(
        self, losses: list[Loss], theta: Array, longest: float
    ) -> Iterator[Dataset]:
        return self.data.linearised_each(losses, theta.reshape(self.shape), longest)

    def plain_rows(self) -> Rows:
        return self.data.plain_rows()

    def row_space(self) -> RowSpace | None:
        return self.first.row_space()

    # Statistics

    _moments: tuple[Array, Array] | None = None

    def y_moments(self) -> Any:
        if self._moments is None and self.has_labels:
            shares = self._means(
                self.operations.class_shares, self.n_outputs, n_vectors=None
            ).values
            self._moments = shares, shares * (1 - shares)
        elif self._moments is None:
            means = self._means(self.operations.target_moments, n_vectors=None)
            self._moments = np.asarray(means.y_mean), np.asarray(means.y_variance)
        return self._moments

    def column_moments(self) -> tuple[Array, Array]:
        return self.first.column_moments()

    def constant_column(self) -> int | None:
        return self.first.constant_column()

    def stats_time(self) -> float:
        return 0.0 if self.stats else self.first.stats_time() + self.pass_time()

    def compute_stats(
        self, with_matrix: bool, most_entries: float | None = None
    ) -> SufficientStats | None:
        """`cross` is (d, k). In memory it takes a pass, from the heaviest row's targets."""
        if self.rows is None:
            return self.data.compute_stats(with_matrix, most_entries)
        if (
            stats := self.first.stats or self.first.compute_stats(with_matrix, most_entries)
        ) is None:
            return None
        origin, shifted = (
            self.data.heaviest_targets(),
            self if self.ones else self._with_ones_added(),
        )
        theta = np.zeros(shifted.size)
        theta[: self.n_outputs] = origin
        costs, gradient = shifted.evaluate_each(SQUARED, theta)
        gaps, products = gradient[: self.n_outputs], gradient.reshape(shifted.shape)[1:]
        cross = (np.outer(stats.means, gaps) - products) * (stats.variances > 0)[:, np.newaxis]
        variances = np.maximum(2 * costs - gaps * gaps, 0)
        return stats._replace(y_mean=origin - gaps, y_variance=variances, cross=cross)

    def _with_ones_added(self) -> MultiOutput:
        return MultiOutput(self.data.with_intercept())

    def keep_stats(self, stats: SufficientStats) -> None:
        self._moments = stats.y_mean, stats.y_variance
        self.first.keep_stats(stats.target(0))
        self.stats = None if stats.matrix is None else stats

    def largest_row_squares(self) -> float:
        return self.first.largest_row_squares()

    # Checks

    def check_targets(self, loss: Loss, cost: float = np.nan, numbers: Array | None = None) -> None:
        bounded = Softmax.of(self.n_outputs) if self.has_labels else loss
        self.data.check_targets(bounded, cost, numbers)

    def check_values(self) -> None:
        self.data.check_values()

    def check_scales(self) -> None:
        means, variances = self.y_moments()
        sizes = np.sqrt(means * means + variances)
        if not (
            sizes.max() < LARGEST_VALUE / 2 and self.first.column_sizes.max() < LARGEST_VALUE / 2
        ):
            self.check_values()
        self.first.check_scales()
        for t in np.flatnonzero((sizes < SMALLEST_VALUE) & (not self.has_labels)).tolist():
            self.target(t).check_scales()

    # Rows and subsets

    def sampled_rows(self, n_visits: int, distinct: bool = False) -> Any:
        return self.data.sampled_rows(n_visits, distinct)

    def copy_rows(self, order: Order, first: int, count: int) -> Any:
        return self.data.copy_rows(order, first, count)

    def sample(self, n_rows: int) -> Dataset | None:
        return self._like(self.data.sample(n_rows))

    def select_rows(self, rows: Array) -> Dataset | None:
        return self._like(self.data.select_rows(rows))

    def reweighted(self, weights: Array) -> Dataset:
        return self._like(self.data.reweighted(weights))

    def piece_stats(self, pieces: list[Piece]) -> list[SufficientStats | None]:
        return self.data.piece_stats(pieces)

    def used_columns(self, also: Array) -> Array:
        return self.first.used_columns(also)

    def select_columns(self, columns: Array) -> Dataset:
        return self._like(self.data.select_columns(columns))


def with_targets(data: Dataset) -> Dataset:
    """Return a dataset that was just opened, with an output for each column of its y."""
    return data if data.n_targets == 1 else MultiOutput(data)


def for_loss(dataset: Dataset, loss: Loss, theta: Any = None) -> Dataset:
    """Return the dataset with the loss's outputs. For softmax, a theta says how many there are."""
    if not isinstance(loss, Softmax):
        loss.check_outputs(dataset.n_outputs)
        return dataset
    if isinstance(dataset, MultiOutput):
        if dataset.has_labels:
            return dataset
        raise ValueError(
            f"The softmax loss needs a label for each row, but y has {dataset.n_outputs} columns. "
            'If they are one-hot, pass y.argmax(axis=1). For several labels a row, use "logistic".'
        )
    if len(shape := np.shape(fetched(theta))) == 2 and shape[1] > 1:
        return MultiOutput(dataset, shape[1])
    dataset.check_targets(loss)
    scan = dataset.scan("y")
    scan.require_finite("y")
    if not 1 <= (highest := scan.highest[0]) < dataset.m + _ABSENT_CLASSES:
        raise ValueError(
            "The softmax loss needs labels from 0 to k - 1, for two classes or more, but the "
            f"highest is {highest:g}. np.unique(y, return_inverse=True)[1] numbers any labels so."
        )
    return MultiOutput(dataset, int(highest) + 1)
