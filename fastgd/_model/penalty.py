"""The elastic net penalty on the coefficients."""

from typing import Any, NamedTuple

import numpy as np

from .._input.checks import check_number
from .._input.convert import FLOAT64, Array
from .loss import Evaluation


class Penalty(NamedTuple):
    """l1 * ‖coef‖₁ + l2 / 2 * ‖coef‖², where `ones` parameters come before the coefficients."""

    l1: float
    l2: float
    ones: int

    @property
    def is_used(self) -> bool:
        return bool(self.l1 or self.l2)

    def strengths(self, size: int) -> tuple[Array, Array]:
        """Return each parameter's l1 and l2."""
        is_coefficient = np.arange(size) >= self.ones
        return self.l1 * is_coefficient, self.l2 * is_coefficient

    def costs(self, thetas: Array) -> Any:
        """Return the penalty at theta, or at each row of a matrix of them."""
        if not self.is_used:
            return 0.0
        sizes = np.abs(thetas[..., self.ones :], dtype=FLOAT64)
        return (sizes * (self.l1 + self.l2 / 2 * sizes)).sum(axis=-1)

    def add_to(self, evaluation: Evaluation, theta: Array) -> Evaluation:
        """Return the penalised cost, and its smallest subgradient."""
        if not self.is_used:
            return evaluation
        gradient, coef = evaluation.gradient.astype(FLOAT64), theta[self.ones :].astype(FLOAT64)
        of_coef, l1 = gradient[self.ones :], self.l1
        of_coef += self.l2 * coef
        if l1:
            of_coef += np.where(coef == 0, np.clip(-of_coef, -l1, l1), l1 * np.sign(coef))
        return Evaluation(evaluation.cost + float(self.costs(theta)), gradient)


def check_penalty(l1: Any, l2: Any, ones: int) -> Penalty:
    return Penalty(check_number(l1, "l1", True), check_number(l2, "l2", True), ones)


def soft_threshold(values: Array, threshold: Array) -> Array:
    """Move values toward 0 by a threshold, but not past it. This is L1's proximal operator."""
    return values - np.clip(values, -threshold, threshold)
