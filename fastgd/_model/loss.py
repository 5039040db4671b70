"""`Loss`: what it costs to predict z, the linear model's output, for a row with target y.

A new loss is a subclass in `fastgd/losses.py`, and a branch with the same mathematics in
`_kernels/model/loss.py`.
"""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .._input.array_api import namespace
from .._input.convert import Array
from .._kernels.model.loss import LossCode


class Evaluation(NamedTuple):
    """A cost and its gradient at some theta, over all rows."""

    cost: float
    gradient: Array


def library(array: Any) -> Any:
    """Return the module with `exp`, `where` and the other standard functions for an array."""
    return np if isinstance(array, np.ndarray | np.generic) else namespace(array)


class Loss(ABC):
    """A convex function of z.

    z and y are float arrays of any library that follows the array API standard, so that one
    definition serves the NumPy reference and every device.
    """

    name: ClassVar[str]
    y_range: ClassVar[tuple[float, float]] = -math.inf, math.inf
    is_quadratic: ClassVar[bool] = False  # whether `_solve.least_squares` applies
    is_smooth: ClassVar[bool] = True  # whether the derivative is continuous
    is_smoothed: ClassVar[bool] = False  # whether `smoothed` ever gives another loss
    is_identity: ClassVar[bool] = True  # whether z itself is the prediction
    is_exponential: ClassVar[bool] = False  # whether exp(z) is
    is_flat_past_margin: ClassVar[bool] = False  # whether curvature ends where the slope does

    @property
    @abstractmethod
    def code(self) -> LossCode:
        """What identifies this loss to the kernels."""

    @property
    def takes_one_output(self) -> bool:
        return True

    def check_outputs(self, k: int) -> None:  # noqa: B027
        """Raise unless this loss can serve k targets."""

    def of_target(self, t: int) -> Loss:
        """Return the loss of one of several targets."""
        return self

    def parameters(self, k: int) -> Array:
        """Return the first parameter in `code`, for each of k outputs."""
        return np.full(k, self.code[1] if self.code else 0.0)

    @abstractmethod
    def value(self, z: Any, y: Any) -> Any:
        """Return each row's loss, which is 0 or more."""

    @abstractmethod
    def derivative(self, z: Any, y: Any) -> Any:
        """Return the first derivative in z."""

    @abstractmethod
    def curvature(self, z: Any, y: Any) -> Any:
        """Return the second derivative in z."""

    def predict(self, z: Any) -> Any:
        """Return the prediction for z: the inverse link."""
        return z

    def best_constant(self, y_mean: float) -> float:
        """Return a finite constant z of least cost, or one near it."""
        return y_mean

    def typical_curvature(self, y_mean: float) -> float:
        """Return the largest curvature that most rows have near the best constant; 0 at a kink."""
        return 1.0

    def residual_scale(self, cost: float) -> float:
        """Return about how far z is from each row's best, in a fit of a given cost."""
        return 1.0

    def has_asymptote(self, y: float) -> bool:
        """Return whether, for this target, the loss falls for ever as z goes to an infinity."""
        return False

    def smoothed(self, width: float) -> Loss:
        """Return a loss with any kink rounded over about this width of z, or else this one."""
        return self

    def is_outside(self, y: Any) -> Any:
        """Return which targets are out of range. NaN is not."""
        return (y < self.y_range[0]) | (y > self.y_range[1])

    def describe_range(self) -> str:
        low, high = self.y_range
        return f"of {low:g} or more" if high == math.inf else f"from {low:g} to {high:g}"

    def linearise(self, z: Any, y: Any, longest: float) -> tuple[Any, Any]:
        """Return the weights and targets of the least-squares problem that matches this loss at z.

        These are the working weights and responses of iteratively reweighted least squares. The
        gradient is exact. A weight is raised where its target would lie over `longest` from z.
        """
        xp, derivatives = library(z), self.derivative(z, y)
        weights = xp.maximum(self.curvature(z, y), xp.abs(derivatives) / longest) + 1e-100
        return weights, z - derivatives / weights
