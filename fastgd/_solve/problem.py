"""What a descent minimises."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._data.dataset import Dataset
from .._input.convert import Array
from .._model.loss import Evaluation, Loss
from .._model.penalty import Penalty
from ..losses import SQUARED, needs_delta


class Baseline(NamedTuple):
    """The costs of predicting a constant. Tests of convergence and divergence scale with them."""

    constant: float  # the best one
    cost: float
    cost_at_zero: float


class Problem:
    """The mean loss over a dataset, plus a penalty."""

    def __init__(self, dataset: Dataset, loss: Loss, penalty: Penalty) -> None:
        self.dataset, self.loss, self.penalty = dataset, loss, penalty

    def evaluate(self, theta: Array) -> Evaluation:
        """Return the cost, and its gradient or, under L1, its smallest subgradient."""
        return self.penalty.add_to(self.dataset.evaluate(self.loss, theta), theta)

    def costs(self, thetas: Array) -> Array:
        """Return the cost at each row of `thetas`."""
        return self.dataset.costs(self.loss, thetas) + self.penalty.costs(thetas)

    @cached_property
    def baseline(self) -> Baseline:
        mean, variance = self.dataset.y_moments()
        constant = self.loss.best_constant(mean)
        if self.loss.is_quadratic:  # then the moments give the costs, which saves a pass
            return Baseline(constant, variance / 2, (mean * mean + variance) / 2)
        loss = SQUARED if needs_delta(self.loss) else self.loss  # what an infinite delta gives
        costs = self.dataset.constant_costs(loss, np.array([constant, 0.0]))
        return Baseline(constant, *costs.tolist())
