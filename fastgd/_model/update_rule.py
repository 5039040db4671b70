"""The update rules: how a gradient and a learning rate move theta.

A new rule is a subclass here, and a branch with the same mathematics in
`_kernels/model/update_rule.py`.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from .._input.convert import Array
from .._kernels.model import update_rule as kernel
from .penalty import soft_threshold


class UpdateRule(ABC):
    """A rule's constants. Its state is in slots: vectors like theta, which start as zeros."""

    kind: ClassVar[int]  # what identifies it to the kernels

    @property
    @abstractmethod
    def name(self) -> str:
        """Its name in standard words."""

    @property
    @abstractmethod
    def constants(self) -> tuple[float, ...]:
        """The numbers that its kernel needs: `kernel.N_CONSTANTS` at most."""

    @property
    @abstractmethod
    def slot_names(self) -> tuple[str, ...]:
        """The key of each slot in a result's checkpoint, which users store."""

    @abstractmethod
    def update(
        self,
        number: int,
        theta: Array,
        gradient: Array,
        slots: list[Array],
        rate: float,
        l1: Array | None,
    ) -> tuple[Array, list[Array]]:
        """Return theta and the slots after an update, in NumPy. The gradient includes L2's."""

    @property
    def stability_limit(self) -> float:
        """The rate times curvature above which batch descent on a quadratic surely diverges."""
        return math.inf

    @property
    def amplification(self) -> float:
        """How many times `rate * gradient` the updates grow to, under a constant gradient."""
        return 1.0


@dataclass(frozen=True)
class SGD(UpdateRule):
    """Gradient descent with heavy-ball momentum, and a proximal step for L1.

    velocity = momentum * velocity + gradient
    theta = soft_threshold(theta - rate * velocity, rate * l1 / (1 - momentum))
    """

    momentum: float = 0.0

    kind = kernel.SGD

    @property
    def name(self) -> str:
        return "gradient descent with momentum" if self.momentum else "gradient descent"

    @property
    def constants(self) -> tuple[float, ...]:
        return (self.momentum,)

    @property
    def slot_names(self) -> tuple[str, ...]:
        return ("velocity",) if self.momentum else ()

    def update(
        self,
        number: int,
        theta: Array,
        gradient: Array,
        slots: list[Array],
        rate: float,
        l1: Array | None,
    ) -> tuple[Array, list[Array]]:
        velocity = self.momentum * slots[0] + gradient if self.momentum else gradient
        theta = theta - rate * velocity
        if l1 is not None:
            theta = soft_threshold(theta, rate * l1 / (1 - self.momentum))
        return theta, [velocity] if self.momentum else []

    @property
    def stability_limit(self) -> float:
        return 2 * (1 + self.momentum)

    @property
    def amplification(self) -> float:
        return 1 / (1 - self.momentum)


PLAIN = SGD()  # theta -= rate * gradient
