"""The losses: what it costs to predict z, the linear model's output, for a row with target y.

A new loss is a subclass here, and a branch with the same mathematics in `_kernels/model/loss.py`.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from .._input.convert import Array
from .._kernels.model import loss as kernel


class Evaluation(NamedTuple):
    """A cost and its gradient at some theta, over all rows."""

    cost: float
    gradient: Array


class Loss(ABC):
    """A convex function of z.

    z and y are float arrays of any library that follows the array API standard, so that one
    definition serves the NumPy reference and every device. `array_api.namespace(z)` has functions
    such as `exp` for them.
    """

    name: ClassVar[str]
    y_range: ClassVar[tuple[float, float]] = -math.inf, math.inf  # both ends included
    is_quadratic: ClassVar[bool] = False  # whether `_solve.least_squares` applies

    @property
    @abstractmethod
    def code(self) -> kernel.LossCode:
        """What identifies this loss to the kernels."""

    @abstractmethod
    def value(self, z: Any, y: Any) -> Any:
        """Return each row's loss, which is 0 or more."""

    @abstractmethod
    def derivative(self, z: Any, y: Any) -> Any:
        """Return the first derivative in z."""

    @abstractmethod
    def curvature(self, z: Any, y: Any) -> Any:
        """Return the second derivative in z."""

    def link(self, mean: float) -> float:
        """Return the z that predicts a given mean of y."""
        return mean

    def best_constant(self, y_mean: float) -> float:
        """Return the constant z of least cost, or one near it. It only sets scales."""
        return self.link(y_mean)


@dataclass(frozen=True)
class SquaredLoss(Loss):
    """(z - y)² / 2."""

    name = "squared"
    is_quadratic = True
    code = kernel.SQUARED, 0.0

    def value(self, z: Any, y: Any) -> Any:
        return (z - y) ** 2 / 2

    def derivative(self, z: Any, y: Any) -> Any:
        return z - y

    def curvature(self, z: Any, y: Any) -> Any:
        return 0 * z + 1


SQUARED = SquaredLoss()
