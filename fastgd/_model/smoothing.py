"""A smooth stand-in for a loss with a kink, on which Newton's method works."""

from dataclasses import dataclass
from typing import Any

from .._kernels.model import loss as kernel
from .loss import Loss, library


@dataclass(frozen=True)
class SmoothedKink(Loss):
    """slope * √(r² + width²) + tilt * r, which tends to slope * |r| + tilt * r.

    r is z - y or, with `on_margin`, the hinge's 1 - (2y - 1) * z.
    """

    slope: float
    tilt: float
    width: float
    on_margin: bool = False

    name = "smoothed"

    @property
    def code(self) -> kernel.LossCode:
        kind = kernel.SMOOTHED_HINGE if self.on_margin else kernel.SMOOTHED
        return kind, float(self.slope), float(self.tilt), float(self.width)

    @property
    def error(self) -> float:
        """A bound on how far this loss's optimum is from optimal under the loss with the kink."""
        return 0.3 * self.slope * self.width

    @property
    def least_share(self) -> float:
        """A bound on the best constant's cost with the kink, over that of `best_constant`."""
        return 1.0 if self.on_margin else (1 - abs(self.tilt) / self.slope) / 2

    def _terms(self, z: Any, y: Any) -> tuple[Any, Any]:
        r = 1 - (2 * y - 1) * z if self.on_margin else z - y
        return r, library(z).sqrt(r * r + self.width**2)

    def value(self, z: Any, y: Any) -> Any:
        r, root = self._terms(z, y)
        return self.slope * root + self.tilt * r

    def derivative(self, z: Any, y: Any) -> Any:
        r, root = self._terms(z, y)
        in_r = self.slope * r / root + self.tilt
        return (1 - 2 * y) * in_r if self.on_margin else in_r

    def curvature(self, z: Any, y: Any) -> Any:
        root = self._terms(z, y)[1]
        return self.slope * self.width**2 / (root * root * root)
