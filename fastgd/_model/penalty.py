"""The penalties on the coefficients."""

from typing import Any, NamedTuple

import numpy as np

from .._data.sufficient_stats import Evaluation
from .._input.checks import check_number
from .._input.convert import FLOAT64, Array


class Penalty(NamedTuple):
    """l1 * ‖coef‖₁ + l2 / 2 * ‖coef‖², where `ones` parameters come before the coefficients."""

    l1: float
    l2: float
    ones: int
    is_used: bool

    def strengths(self, size: int) -> tuple[Array, Array]:
        """Return each parameter's l1 and l2."""
        is_coefficient = np.arange(size) >= self.ones
        return self.l1 * is_coefficient, self.l2 * is_coefficient

    def costs(self, thetas: Array) -> Any:
        """Return the penalty at theta, or at each row of them."""
        if not self.is_used:
            return 0.0
        sizes = np.abs(thetas[..., self.ones :], dtype=FLOAT64)
        return (sizes * (self.l1 + self.l2 / 2 * sizes)).sum(axis=-1)

    def add_to(self, evaluation: Evaluation, theta: Array) -> Evaluation:
        """Return the whole cost, and its smallest subgradient."""
        if not self.is_used:
            return evaluation
        gradient, coef = evaluation.gradient.astype(FLOAT64), theta[self.ones :].astype(FLOAT64)
        slopes, l1 = gradient[self.ones :], self.l1
        slopes += self.l2 * coef
        if l1:
            slopes += np.where(coef == 0, np.clip(-slopes, -l1, l1), l1 * np.sign(coef))
        return Evaluation(evaluation.cost + float(self.costs(theta)), gradient)


_NONE = Penalty(0.0, 0.0, 0, False), Penalty(0.0, 0.0, 1, False)


def check_penalty(l1: Any, l2: Any, ones: int) -> Penalty:
    if type(l1) is type(l2) is float and l1 == l2 == 0:
        return _NONE[ones]
    l1, l2 = check_number(l1, "l1", zero_is_fine=True), check_number(l2, "l2", zero_is_fine=True)
    return Penalty(l1, l2, ones, l1 > 0 or l2 > 0)
