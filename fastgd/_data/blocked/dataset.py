"""Dense rows that the kernels cannot read where they are, and so answer a block at a time."""

import operator
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from ..._input.checks import check_flag, check_threads, require_cells, require_some_weight
from ..._input.convert import FLOAT64, Array, float_array, non_finite_error
from ..._kernels.passes.base import SQUARED_RESIDUALS
from ..._kernels.passes.layouts import RowMajor
from ..._kernels.passes.quadratic import Quadratic
from ..._kernels.runtime.simd import LANES, Floats, Integers, padded
from ..._kernels.sampling.order import SEQUENTIAL, Order
from .. import cost_model
from ..blocks import Block, Reader, Scan, combine_means, combine_scans, combine_summaries
from ..dataset import require_moderate
from ..dense import GramDataset
from ..gram import Gram, pack
from ..passes import ExternalPassRunner, PassRunner
from ..sufficient_stats import Evaluation, SufficientStats, is_within_budget
from .shuffle import BlockShuffle

_SLOWNESS = 8  # of a pass, against one over memory
_HASTE_SECONDS = 0.2

Answer = TypeVar("Answer")


class BlockedDataset(GramDataset):
    """A source says how to `ask` its blocks a question, and how to `fetch` some of them."""

    is_blocked = True
    reader: Reader
    cuts: Integers  # the rows at which the blocks that `fetch` takes begin, and then m
    window_blocks: int  # how many of them are shuffled together
    pass_seconds = np.inf  # of the last question
    _windows: BlockShuffle | None = None

    def __init__(
        self,
        shape: tuple[int, int],
        dtype: np.dtype[Any],
        fit_intercept: Any,
        n_threads: Any,
    ) -> None:
        require_cells(shape)
        self.ones = int(check_flag(fit_intercept, "fit_intercept"))
        self.n_threads = check_threads(n_threads)
        (self.m, self.d), self.dtype, self.is_sparse = shape, dtype, False
        self.size, self.total_weight = self.d + self.ones, float(self.m)
        self.width = padded(self.size)
        self.nbytes = 0  # allowances that grow with X are for X that is in memory
        self.reader = Reader(self.ones, self.n_threads)

    def ask(
        self,
        question: Callable[..., Answer],
        combine: Callable[[Answer, Answer], Answer],
        rows: int,
        only_weights: bool,
    ) -> Answer:
        """Return question(block) over all blocks, combined in order.

        Where a source can choose, its blocks have at least so many `rows`. A question that
        is only about the weights needs no other part of a block.
        """
        raise NotImplementedError

    def fetch(self, blocks: Sequence[int]) -> list[Block]:
        """Return some blocks as NumPy arrays, for a source whose rows are shuffled by windows."""
        raise NotImplementedError

    def check_weights(self) -> None:
        scan = self._scan("weights", "sample_weight")
        require_some_weight(*scan.lowest, scan.largest)
        if scan.total == np.inf:
            raise ValueError("sample_weight's sum overflows. Scale it down.")
        self.total_weight, self.is_weighted = scan.total, True
        self.effective_rows = scan.total / scan.largest

    @property
    def runner(self) -> PassRunner:
        """It is not kept, since that cycle would hold on to the rows after a call."""
        return self._workspace(with_targets=True)

    def without_targets(self) -> PassRunner:
        return self._workspace(with_targets=False)

    def evaluate(self, theta: Array, with_targets: bool = True) -> Evaluation:
        means = self._ask(self.reader.evaluate, combine_means, theta, with_targets)
        if with_targets and self._y_moments is None:
            self._y_moments = means.y_mean, means.y_variance
        return Evaluation(float(means.values[-1]), means.values[:-1])

    def evaluate_in_haste(self, theta: Array) -> Evaluation:
        if self.stats:
            return self.stats.evaluate(theta)
        if self.pass_seconds < _HASTE_SECONDS:
            return self.evaluate(theta)
        return Evaluation(np.nan, np.full(self.size, np.nan))

    def column_moments(self) -> tuple[Array, Array]:
        if self._moments is None:
            self._summarise(with_matrix=False)
        return super().column_moments()

    def y_moments(self) -> tuple[float, float]:
        if self._y_moments is None:
            self._summarise(with_matrix=False)
        return super().y_moments()

    def affords_gram(self, size: int) -> bool:
        return is_within_budget(self.d)

    def build_stats(self, most_entries: float | None = None) -> None:
        self.stats = self.stats or self._summarise(with_matrix=True)

    def project(self, directions: Array) -> tuple[Array, Array]:
        k = directions.shape[1]
        sums = self._ask(self.reader.project, combine_means, directions, rows=4 * k).values
        return sums[:k], sums[k:]

    def largest_row_squares(self) -> float:
        return self._ask(self.reader.largest_row_squares, max) * self.m / self.total_weight

    def check_values(self) -> None:
        if not self._is_sound:
            for name, scan in [(name, self._scan(name, name)) for name in "Xy"]:
                require_moderate(name, scan.largest)
            self._is_sound = True

    def stream_rows(self, order: Order, first: int, count: int) -> RowMajor:
        if self._windows is None:
            self._windows = BlockShuffle(order, self.cuts, self.window_blocks, self.fetch)
        return self.kernel_rows(*self._windows.take(first, count))

    def consecutive_rows(self, first: int, count: int) -> RowMajor:
        return self.stream_rows(Order(SEQUENTIAL, self.m, 1, self.m, self.m), first, count)

    def kernel_rows(self, X: Array, y: Array, weights: Array | None) -> RowMajor:
        if weights is not None:
            weights = weights.astype(FLOAT64) * (self.m / self.total_weight)
        return RowMajor(np.ascontiguousarray(X, self.dtype), float_array(y), self.ones, weights)

    def _ask(
        self,
        question: Any,
        combine: Callable[..., Answer],
        *args: Any,
        rows: int = 1,
        only_weights: bool = False,
    ) -> Answer:
        began = time.perf_counter()
        with np.errstate(all="ignore"):
            answer = self.ask(partial(_quietly, question, args), combine, rows, only_weights)
        if not only_weights:
            self.pass_seconds = time.perf_counter() - began
        return answer

    def _scan(self, part: str, name: str) -> Scan:
        scan = self._ask(self.reader.scan, combine_scans, part, only_weights=part == "weights")
        if scan.first_bad:
            raise non_finite_error(name, scan.n_bad, *scan.first_bad, self.names)
        return scan

    def _summarise(self, with_matrix: bool) -> SufficientStats:
        # Merging matrices takes as long as summing a few rows for each column.
        rows = 4 * self.d if with_matrix else 1
        found = self._ask(self.reader.summarise, combine_summaries, with_matrix, rows=rows)
        self.set_moments(found.origin, found.offsets, found.variances)
        self._y_moments = found.y_mean, found.y_variance
        return found

    def _workspace(self, with_targets: bool) -> PassRunner:
        def make_pass(point: Floats) -> Floats:
            cost, gradient = self.evaluate(self.unpadded_copy(point), with_targets)
            sums = np.append(self.pad(gradient), np.zeros(LANES))
            sums[self.width + SQUARED_RESIDUALS] = 2 * cost
            return sums * self.m

        return ExternalPassRunner(
            make_pass, self.width, _SLOWNESS * cost_model.row_pass(self.m, self.d)
        )

    def _build_gram(self) -> Gram:
        self.build_stats()
        assert self.stats is not None
        found, d = self.stats, self.d
        means = self.pad(self.column_moments()[0])
        matrix = np.outer(means, means)
        matrix[:d, :d] += found.matrix - np.outer(found.offsets, found.offsets)
        matrix *= self.m
        offset = -self.m * found.y_mean * means
        offset[:d] -= self.m * found.cross
        y_squares = self.m * (found.y_variance + found.y_mean * found.y_mean)
        return Gram(
            Quadratic(pack(matrix, self.width), offset), matrix.diagonal().copy(), y_squares
        )

    def _row_cost_effort(self) -> float:
        return self.runner.effort

    def _row_costs(self, thetas: Array) -> Array:
        return (
            self._ask(self.reader.costs, combine_means, thetas).values
            if len(thetas)
            else thetas[:, 0]
        )

    def _absolute_sums(self, columns: Array, with_y: bool) -> Array:
        sums = self._ask(self.reader.absolute_sums, operator.add)
        return np.append(sums[columns], with_y * sums[-1])


def _quietly(question: Callable[..., Answer], args: tuple[Any, ...], block: Block) -> Answer:
    with np.errstate(all="ignore"):  # bad values are reported later, with their place
        return question(block, *args)
