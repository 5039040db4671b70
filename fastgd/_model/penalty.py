"""The elastic net penalty on the coefficients, and the constraint that they are not negative."""

from typing import Any, NamedTuple, Self

import numpy as np

from .._input.checks import check_flag, check_number
from .._input.convert import FLOAT64, Array
from .loss import Evaluation

# `positive` is a kink at 0, like L1 but infinitely steep on one side. Solvers know a kink by
# l1 > 0, so it raises l1 to this, which is far below any gradient that the data's limits allow.
_LEAST_L1 = 1e-250


class Penalty(NamedTuple):
    """l1 * ‖coef‖₁ + l2 / 2 * ‖coef‖², where `ones` parameters come before the coefficients."""

    l1: float
    l2: float
    ones: int
    positive: bool = False  # whether the coefficients must be 0 or more

    @property
    def is_used(self) -> bool:
        return bool(self.l1 or self.l2)

    @property
    def bounds_theta(self) -> bool:
        """Whether it grows without limit as any coefficient does."""
        return self.l1 > _LEAST_L1 or self.l2 > 0

    def over(self, divisor: float) -> Self:
        """Return the penalty for a loss that has been divided by a number."""
        l1 = max(self.l1 / divisor, _LEAST_L1 * self.positive)
        return self._replace(l1=l1, l2=self.l2 / divisor)

    def strengths(self, size: int) -> tuple[Array, Array]:
        """Return each parameter's l1 and l2."""
        is_coefficient = np.arange(size) >= self.ones
        return self.l1 * is_coefficient, self.l2 * is_coefficient

    def costs(self, thetas: Array) -> Any:
        """Return the penalty at theta, or at each row of a matrix of them."""
        if not self.bounds_theta:
            return 0.0
        coef = thetas[..., self.ones :].astype(FLOAT64, copy=False)
        of_l1 = self.l1 * np.abs(coef).sum(axis=-1) if self.l1 else 0.0
        return of_l1 + (self.l2 / 2 * np.einsum("...i,...i", coef, coef) if self.l2 else 0.0)

    def project(self, theta: Array) -> Array:
        """Return the nearest theta that is allowed."""
        if not self.positive:
            return theta
        allowed = np.maximum(theta, 0)
        allowed.flat[: self.ones] = theta.flat[: self.ones]
        return allowed

    def pull(self, gradient: Array) -> Array:
        """Return how hard a gradient pulls coefficients from 0. They stay if that is at most l1."""
        return -gradient if self.positive else np.abs(gradient)

    def subgradient(self, coef: Array, gradient: Array) -> Array:
        """Return the coefficients' smallest subgradient, from their gradient without L1."""
        at_zero = np.sign(gradient) * np.maximum(self.pull(gradient) - self.l1, 0)
        return np.where(coef == 0, at_zero, gradient + self.l1 * np.sign(coef))

    def add_to(self, evaluation: Evaluation, theta: Array) -> Evaluation:
        """Return the penalised cost, and its smallest subgradient."""
        if not self.is_used:
            return evaluation
        gradient, coef = evaluation.gradient.astype(FLOAT64), theta[self.ones :].astype(FLOAT64)
        gradient[self.ones :] += self.l2 * coef
        if self.l1:
            gradient[self.ones :] = self.subgradient(coef, gradient[self.ones :])
        return Evaluation(evaluation.cost + float(self.costs(theta)), gradient)


def check_penalty(l1: Any, l2: Any, ones: int, positive: Any = False) -> Penalty:
    l1, l2 = check_number(l1, "l1", True), check_number(l2, "l2", True)
    if positive is False or not check_flag(positive, "positive"):
        return Penalty(l1, l2, ones)
    return Penalty(max(l1, _LEAST_L1), l2, ones, True)


def soft_threshold(values: Array, threshold: Array) -> Array:
    """Move values toward 0 by a threshold, but not past it. This is L1's proximal operator."""
    return values - np.clip(values, -threshold, threshold)
