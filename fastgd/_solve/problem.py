"""What a descent minimises."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._data.dataset import Dataset
from .._input.convert import Array
from .._model.loss import Evaluation, Loss
from .._model.penalty import Penalty
from ..losses import SQUARED, needs_delta


class Baseline(NamedTuple):
    """The costs of predicting a constant. Tests of convergence and divergence scale with them."""

    constant: Any  # the best one. With several outputs, an array.
    cost: Any
    cost_at_zero: Any


class Problem:
    """The mean loss over a dataset, plus a penalty."""

    def __init__(self, dataset: Dataset, loss: Loss, penalty: Penalty) -> None:
        self.dataset, self.loss, self.penalty = dataset, loss, penalty

    @property
    def is_least_squares(self) -> bool:
        """Whether the loss is squared, with one target."""
        return self.loss.is_quadratic and self.dataset.n_outputs == 1

    def target(self, t: int) -> Problem:
        """Return the problem of one of several targets."""
        penalty = self.penalty._replace(ones=self.dataset.ones)
        return Problem(self.dataset.target(t), self.loss.of_target(t), penalty)

    def targets(self) -> list[Problem]:
        k = self.dataset.n_outputs
        return [self.target(t) for t in range(k)] if k > 1 else [self]

    def evaluate(self, theta: Array) -> Evaluation:
        """Return the cost, and its gradient or, under L1, its smallest subgradient."""
        return self.penalty.add_to(self.dataset.evaluate(self.loss, theta), theta)

    def costs(self, thetas: Array) -> Array:
        """Return the cost at each row of `thetas`."""
        return self.dataset.costs(self.loss, thetas) + self.penalty.costs(thetas)

    @cached_property
    def baseline(self) -> Baseline:
        """With several targets, the costs are their sums."""
        if self.dataset.n_outputs == 1:
            return self.baselines
        constants, costs, at_zero = self.baselines
        return Baseline(constants, float(costs.sum()), float(at_zero.sum()))

    @cached_property
    def baselines(self) -> Baseline:
        """With several targets, the costs are arrays. Under softmax they have one entry."""
        mean, variance = self.dataset.y_moments()
        if is_single := self.dataset.n_outputs == 1:
            constant: Any = self.loss.best_constant(mean)
        else:
            constant = np.array([self.loss.best_constant(one) for one in np.ravel(mean).tolist()])
        if self.loss.is_quadratic:  # then the moments give the costs, which saves a pass
            return Baseline(constant, variance / 2, (mean * mean + variance) / 2)
        loss = SQUARED if needs_delta(self.loss) else self.loss  # what an infinite delta gives
        costs = self.dataset.constant_costs(loss, np.array([constant, 0.0 * constant]))
        return Baseline(constant, *(costs.tolist() if is_single else costs))
