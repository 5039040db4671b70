"""The table that stands in for rows no longer at hand."""

import numpy as np

from ..._data.compiled import CompiledTable, Hessian
from ..._data.sufficient_stats import Evaluation, Summary
from ..._input.convert import Array
from ..._kernels.runtime.simd import padded


class SummaryTable(CompiledTable):
    """All the rows of a summary that has its matrix."""

    has_rows = False
    summary: Summary

    def __init__(self, summary: Summary, ones: int, dtype: np.dtype, n_threads: int) -> None:
        self.summary, self.ones, self.dtype, self.n_threads = summary, ones, dtype, n_threads
        self.m, self.d, self.total_weight = summary.n_rows, len(summary.origin), summary.weight
        self.size, self.effective_rows = self.d + ones, summary.n_rows
        self.width, self.nbytes, self.is_sparse = padded(self.size), 0, False
        self.set_moments(summary.origin, summary.offsets, summary.variances)
        self._y_moments = summary.y_mean, summary.y_variance

    def pass_effort(self) -> float:
        return self.summary_product_effort()

    def hessian(self, on_rows: bool) -> Hessian:
        return self._hessian_from_sums()

    def evaluate(self, theta: Array) -> Evaluation:
        return self.summary.evaluate(theta)

    def project(self, directions: Array) -> tuple[Array, Array]:
        return self.summary.project(directions)

    def require_sound(self) -> None:
        """The rows were checked as they came."""

    def require_squarable(self) -> None:
        """The rows were checked as they came."""
