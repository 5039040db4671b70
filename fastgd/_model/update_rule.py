"""`UpdateRule`: how a gradient and a learning rate move theta.

A new rule is a subclass in `fastgd.optimizers`, and a branch with the same mathematics in
`_kernels/model/update_rule.py`.
"""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar

from .._input.convert import Array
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
        """The numbers that its kernel needs, from `pack_constants`."""

    @property
    @abstractmethod
    def slots(self) -> dict[str, int]:
        """Each slot's key in a result's checkpoint, and the power of the gradient that it holds."""

    @abstractmethod
    def direction(
        self, count: int, gradient: Array, slots: list[Array]
    ) -> tuple[Array, Any, list[Array]]:
        """Return the direction of update `count`, from 1, its gain and the new slots, in NumPy.

        The gain is what a constant gradient comes to be multiplied by.
        """

    def update(
        self,
        count: int,
        theta: Array,
        gradient: Array,
        slots: list[Array],
        rate: float,
        l1: Array | None,
    ) -> tuple[Array, list[Array]]:
        """Return theta and the slots after an update. The gradient includes L2's.

        L1's threshold has the gain too, so that the updates come to rest at the optimum.
        """
        direction, gain, slots = self.direction(count, gradient, slots)
        theta = theta - rate * direction
        return theta if l1 is None else soft_threshold(theta, rate * l1 * gain), slots

    @property
    def stability_limit(self) -> float:
        """The rate times curvature above which batch descent on a quadratic surely diverges."""
        return math.inf

    @property
    def is_adaptive(self) -> bool:
        """Whether it divides by the gradients' size, so that the rate alone bounds a step."""
        return self.stability_limit == math.inf

    @property
    def amplification(self) -> float:
        """The gain, unless the rule is adaptive."""
        return 1 / (1 - self.constants[0])


def pack_constants(
    momentum: float = 0.0, decay: float = 0.0, eps: float = 0.0
) -> tuple[float, ...]:
    """`decay` is that of the mean square. The logarithms of the first two follow the three."""
    logarithms = [math.log(value) if value else -math.inf for value in (momentum, decay)]
    return momentum, decay, eps, *logarithms
