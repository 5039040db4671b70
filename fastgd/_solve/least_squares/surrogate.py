"""The table that stands in for rows no longer at hand."""

import numpy as np

from ..._data.compiled import Hessian, KernelDataset
from ..._data.sufficient_stats import Evaluation, SufficientStats
from ..._input.convert import Array
from ..._kernels.runtime.simd import padded


class SurrogateDataset(KernelDataset):
    """All the rows of a summary that has its matrix."""

    has_rows = False
    stats: SufficientStats

    def __init__(self, stats: SufficientStats, ones: int, dtype: np.dtype, n_threads: int) -> None:
        self.stats, self.ones, self.dtype, self.n_threads = stats, ones, dtype, n_threads
        self.m, self.d, self.total_weight = stats.n_rows, len(stats.origin), stats.weight
        self.size, self.effective_rows = self.d + ones, stats.n_rows
        self.width, self.nbytes, self.is_sparse = padded(self.size), 0, False
        self.set_moments(stats.origin, stats.offsets, stats.variances)
        self._y_moments = stats.y_mean, stats.y_variance

    def pass_time(self) -> float:
        return self.stats_product_time()

    def hessian(self, on_rows: bool) -> Hessian:
        return self._hessian_from_sums()

    def evaluate(self, theta: Array) -> Evaluation:
        return self.stats.evaluate(theta)

    def project(self, directions: Array) -> tuple[Array, Array]:
        return self.stats.project(directions)

    def check_values(self) -> None:
        """The rows were checked as they came."""

    def check_scales(self) -> None:
        """The rows were checked as they came."""
