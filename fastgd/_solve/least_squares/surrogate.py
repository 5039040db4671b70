"""The dataset of rows that are gone, and known only by their sufficient statistics."""

from typing import Any, NoReturn

import numpy as np

from ..._data.dataset import Dataset
from ..._data.operations import Operations
from ..._data.outputs import MultiOutput
from ..._data.sufficient_stats import SufficientStats
from ..._input.convert import Array
from ..._model.loss import Evaluation, Loss
from .hessian import stats_product_time


def evaluate_stats(stats: SufficientStats, theta: Array) -> Evaluation:
    """Return the squared loss and its gradient, to the rounding of y's variance."""
    products, gradients = stats.project(theta[:, np.newaxis])
    return Evaluation(max(0.0, products.item()) / 2, gradients[:, 0])


class SurrogateDataset(Dataset):
    """It has what `PreconditionedDescent` needs, and serves no other solver."""

    has_rows = False
    stats: SufficientStats

    def __init__(
        self, stats: SufficientStats, ones: int, dtype: np.dtype[Any], n_threads: int
    ) -> None:
        self._set_shape(stats.n_rows, len(stats.origin), ones)
        self.stats, self.dtype, self.n_threads = stats, dtype, n_threads
        self.n_targets, self.operations = np.size(stats.y_mean), Operations(np, ones)
        self.total_weight, self.effective_rows, self.n_entries = (
            stats.weight,
            self.m,
            self.m * self.d,
        )

    def map_reduce(self, *_: Any) -> NoReturn:
        raise NotImplementedError("The rows are gone.")

    def compute_stats(
        self, with_matrix: bool, most_entries: float | None = None
    ) -> SufficientStats:
        return self.stats

    def target(self, t: int) -> Dataset:
        return SurrogateDataset(self.stats.target(t), self.ones, self.dtype, self.n_threads)

    def pass_time(self) -> float:
        return stats_product_time(self)

    def evaluate(self, loss: Loss, theta: Array) -> Evaluation:
        return evaluate_stats(self.stats, theta)

    def project(self, directions: Array) -> tuple[Array, Array]:
        return self.stats.project(directions)

    def check_values(self) -> None:
        """The rows were checked as they came."""

    def check_scales(self) -> None:
        """The rows were checked as they came."""


class SurrogateTargets(MultiOutput):
    """The same for several targets."""

    has_rows = False

    def __init__(self, data: SurrogateDataset) -> None:
        super().__init__(data)
        self.keep_stats(data.stats)

    def evaluate_each(self, loss: Loss, theta: Array) -> tuple[Array, Array]:
        assert self.stats is not None
        costs, gradients = self.stats.evaluate_targets(theta.reshape(self.shape))
        return costs, gradients.reshape(-1)

    def costs(self, loss: Loss, thetas: Array) -> Array:
        return np.array([self.evaluate(loss, theta).cost for theta in thetas])

    def row_space(self) -> None:
        return None


def surrogate_of(
    stats: SufficientStats, ones: int, dtype: np.dtype[Any], n_threads: int
) -> Dataset:
    data = SurrogateDataset(stats, ones, dtype, n_threads)
    return data if data.n_targets == 1 else SurrogateTargets(data)
