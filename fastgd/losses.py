"""The losses, for the `loss` argument of the descents, the gradients, `cost` and the estimators.

For a row with target y, ``z = x @ coef + intercept`` and ``r = z - y``. The cost is the weighted
mean of the rows' losses, plus any penalties. Most losses can be given by name.

Users pickle these objects, so this module and their fields keep their names.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._input.array_api import like
from ._input.checks import check_number
from ._kernels.model import loss as kernel
from ._model.loss import Loss, library
from ._model.smoothing import SmoothedKink

__all__ = [
    "Gamma",
    "Hinge",
    "Huber",
    "Logistic",
    "Poisson",
    "Quantile",
    "Softmax",
    "Squared",
    "SquaredHinge",
    "Tweedie",
]

_NEARLY_ZERO = 1e-12  # in place of a mean of y that no finite z predicts


@dataclass(frozen=True)
class Squared(Loss):
    """``r² / 2``, named "squared". It predicts the mean of y."""

    name = "squared"
    is_quadratic = True
    code = None

    def value(self, z: Any, y: Any) -> Any:
        return (z - y) ** 2 / 2

    def derivative(self, z: Any, y: Any) -> Any:
        return z - y

    def curvature(self, z: Any, y: Any) -> Any:
        return library(z).ones_like(z)


@dataclass(frozen=True)
class Huber(Loss):
    """``r² / 2`` within ±delta, and ``delta * (|r| - delta / 2)`` outside, which resists outliers.

    Parameters
    ----------
    delta : float, or a sequence with one for each of several targets, optional
        In the units of y. By default, as under the name "huber", ``learning_rate="auto"`` chooses
        ``1.345 * median(|r|) / 0.6745`` for the final residuals.
    """

    delta: float | tuple[float, ...] | None = None

    name = "huber"
    is_smoothed = True

    def __post_init__(self) -> None:
        given: Any = self.delta
        if isinstance(given, list | tuple | np.ndarray) and np.ndim(given) == 1 and len(given) > 1:
            deltas = tuple(check_number(delta, "delta", False) for delta in given)
            object.__setattr__(self, "delta", deltas)
        elif given is not None:
            object.__setattr__(self, "delta", check_number(given, "delta", False))

    @property
    def _delta(self) -> float:
        assert self.delta is not None
        return self.delta[0] if isinstance(self.delta, tuple) else self.delta

    @property
    def code(self) -> kernel.LossCode:
        return kernel.HUBER, self._delta, 0.0, 0.0

    @property
    def takes_one_output(self) -> bool:
        return not isinstance(self.delta, tuple)

    def check_outputs(self, k: int) -> None:
        if isinstance(self.delta, tuple) and len(self.delta) != k:
            raise ValueError(f"The loss has {len(self.delta)} deltas, but y has {k} target(s).")

    def of_target(self, t: int) -> Loss:
        return Huber(self.delta[t]) if isinstance(self.delta, tuple) else self

    def parameters(self, k: int) -> Any:
        return np.full(k, self.delta)

    def value(self, z: Any, y: Any) -> Any:
        clipped = self.derivative(z, y)
        return clipped * (z - y - clipped / 2)

    def derivative(self, z: Any, y: Any) -> Any:
        return library(z).clip(z - y, -self._limits(z), self._limits(z))

    def _limits(self, z: Any) -> Any:
        return like(z, np.array(self.delta)) if isinstance(self.delta, tuple) else self.delta

    def curvature(self, z: Any, y: Any) -> Any:
        xp = library(z)
        return xp.astype(xp.abs(z - y) <= self._limits(z), z.dtype)

    def residual_scale(self, cost: float) -> float:
        return max(math.sqrt(2 * cost), cost / self._delta)

    def smoothed(self, width: float) -> Loss:
        """Seen from far beyond delta, this loss has a kink."""
        return SmoothedKink(self._delta, 0.0, width) if width > 2 * self._delta else self


@dataclass(frozen=True)
class Quantile(Loss):
    """``max(-q * r, (1 - q) * r)``, which predicts a quantile of y. "quantile" is the median.

    Parameters
    ----------
    q : float, default 0.5
        Above 0 and under 1.
    """

    q: float = 0.5

    name = "quantile"
    is_smooth, is_smoothed = False, True

    def __post_init__(self) -> None:
        object.__setattr__(self, "q", check_number(self.q, "q", False))
        if self.q >= 1:
            raise ValueError(f"q must be under 1, but it is {self.q!r}.")

    @property
    def code(self) -> kernel.LossCode:
        return kernel.QUANTILE, self.q, 0.0, 0.0

    def value(self, z: Any, y: Any) -> Any:
        return self.derivative(z, y) * (z - y)

    def derivative(self, z: Any, y: Any) -> Any:
        return library(z).astype(z > y, z.dtype) - self.q + 0 * (z - y)  # NaN passes through

    def curvature(self, z: Any, y: Any) -> Any:
        return library(z).zeros_like(z)

    def typical_curvature(self, y_mean: float) -> float:
        return 0.0

    def residual_scale(self, cost: float) -> float:
        return 2 * cost

    def smoothed(self, width: float) -> Loss:
        return SmoothedKink(0.5, 0.5 - self.q, width)


class _LogLink(Loss):
    """Half the unit deviance of a distribution whose variance is its mean to a `power`."""

    power: float
    y_range = 0.0, math.inf
    is_identity, is_exponential = False, True

    @property
    def code(self) -> kernel.LossCode:
        return kernel.TWEEDIE, self.power, 0.0, 0.0

    def _terms(self, z: Any, y: Any) -> tuple[Any, Any]:
        """Return mean^(2 - power) and y * mean^(1 - power), for mean = exp(z)."""
        xp, power = library(z), self.power
        if power == 1:
            return xp.exp(z), y
        return xp.exp((2 - power) * z), xp.where(y > 0, y * xp.exp((1 - power) * z), y)

    def value(self, z: Any, y: Any) -> Any:
        xp, power, (own, ratio) = library(z), self.power, self._terms(z, y)
        if 1 < power < 2:
            least = y ** (2 - power)
            return (own - least) / (2 - power) + (ratio - least) / (power - 1)
        excess = z - xp.log(xp.where(y > 0, y, xp.ones_like(y)))
        return own - y - y * excess if power == 1 else excess + ratio - 1

    def derivative(self, z: Any, y: Any) -> Any:
        own, ratio = self._terms(z, y)
        return own - ratio

    def curvature(self, z: Any, y: Any) -> Any:
        own, ratio = self._terms(z, y)
        return (2 - self.power) * own + (self.power - 1) * ratio

    def predict(self, z: Any) -> Any:
        return library(z).exp(z)

    def best_constant(self, y_mean: float) -> float:
        return math.log(y_mean if y_mean > 0 else _NEARLY_ZERO)

    def typical_curvature(self, y_mean: float) -> float:
        return math.exp((2 - self.power) * self.best_constant(y_mean))

    def has_asymptote(self, y: float) -> bool:
        return y == 0 and self.power < 2

    def is_outside(self, y: Any) -> Any:
        return y <= 0 if self.power == 2 else y < 0

    def describe_range(self) -> str:
        return "above 0" if self.power == 2 else super().describe_range()


@dataclass(frozen=True)
class Poisson(_LogLink):
    """``y log y - y z - y + exp(z)``, named "poisson", for counts and rates. It predicts exp(z)."""

    name = "poisson"
    power = 1.0


@dataclass(frozen=True)
class Gamma(_LogLink):
    """``z - log y + y exp(-z) - 1``, named "gamma", for y above 0. It predicts exp(z)."""

    name = "gamma"
    power = 2.0


@dataclass(frozen=True)
class Tweedie(_LogLink):
    """Half the Tweedie deviance, for amounts that are often 0. It predicts ``mu = exp(z)``.

    With p for the power, a row's loss is
    ``y^(2-p) / ((1-p) (2-p)) - y mu^(1-p) / (1-p) + mu^(2-p) / (2-p)``.

    Parameters
    ----------
    power : float
        From 1, which is `Poisson`, to 2, which is `Gamma`.
    """

    power: float

    name = "tweedie"

    def __post_init__(self) -> None:
        object.__setattr__(self, "power", check_number(self.power, "power", True))
        if not 1 <= self.power <= 2:
            raise ValueError(f"power must be from 1 to 2, but it is {self.power!r}.")


@dataclass(frozen=True)
class Logistic(Loss):
    """``log(1 + exp(z)) - y z``, named "logistic", for y from 0 to 1. It predicts a probability."""

    name = "logistic"
    y_range = 0.0, 1.0
    is_identity = False
    code = kernel.LOGISTIC, 0.0, 0.0, 0.0

    def _terms(self, z: Any, y: Any) -> tuple[Any, Any]:
        """Return exp(-|z|), which cannot overflow, and the derivative's limit on z's side."""
        xp = library(z)
        return xp.exp(-xp.abs(z)), xp.astype(z > 0, z.dtype) - y

    def value(self, z: Any, y: Any) -> Any:
        small, side = self._terms(z, y)
        return side * z + library(z).log1p(small)

    def derivative(self, z: Any, y: Any) -> Any:
        small, side = self._terms(z, y)
        return side + library(z).where(z > 0, -small, small) / (1 + small)

    def curvature(self, z: Any, y: Any) -> Any:
        small = self._terms(z, y)[0]
        return small / (1 + small) ** 2

    def predict(self, z: Any) -> Any:
        return self.derivative(z, 0)

    def best_constant(self, y_mean: float) -> float:
        return math.log(max(y_mean, 0) or _NEARLY_ZERO) - math.log(
            max(1 - y_mean, 0) or _NEARLY_ZERO
        )

    def typical_curvature(self, y_mean: float) -> float:
        return 0.25

    def has_asymptote(self, y: float) -> bool:
        return y in (0, 1)


@dataclass(frozen=True)
class Softmax(Loss):
    """``log Σ exp(z) - z[y]``, named "softmax", for labels y from 0 to k - 1.

    z has an entry for each of the k classes, and the prediction is their probabilities.
    """

    name = "softmax"
    y_range = 0.0, math.inf
    is_identity = False
    code = kernel.SOFTMAX, 0.0, 0.0, 0.0

    @staticmethod
    def of(n_classes: int) -> Loss:
        """Return this loss with a range that ends at the last class."""
        return _KnownClasses(n_classes)

    @property
    def takes_one_output(self) -> bool:
        return False

    def _terms(self, z: Any, y: Any) -> tuple[Any, Any, Any]:
        """Return z less its maximum, which entry is the label's, and the others' exp.

        Classes are along z's last axis. y has that axis too, of length 1, or lacks it.
        """
        xp, labels = library(z), y if y.ndim == z.ndim else y[..., None]
        shifted = z - xp.max(z, axis=-1, keepdims=True) + 0 * labels  # NaN passes through
        is_own = labels == like(z, np.arange(z.shape[-1], dtype=float))
        return shifted, is_own, xp.where(is_own, xp.zeros_like(shifted), xp.exp(shifted))

    def value(self, z: Any, y: Any) -> Any:
        """The result has a last axis of length 1."""
        xp, (shifted, is_own, others) = library(z), self._terms(z, y)
        own = xp.sum(xp.where(is_own, shifted, xp.zeros_like(shifted)), axis=-1, keepdims=True)
        return xp.log1p(xp.expm1(own) + xp.sum(others, axis=-1, keepdims=True)) - own

    def derivative(self, z: Any, y: Any) -> Any:
        xp, (shifted, is_own, others) = library(z), self._terms(z, y)
        rest = xp.sum(others, axis=-1, keepdims=True)
        return xp.where(is_own, -rest, others) / xp.sum(xp.exp(shifted), axis=-1, keepdims=True)

    def curvature(self, z: Any, y: Any) -> Any:
        """Only the Hessian's diagonal."""
        probabilities = self.predict(z)
        return probabilities * (1 - probabilities)

    def predict(self, z: Any) -> Any:
        xp = library(z)
        powers = xp.exp(z - xp.max(z, axis=-1, keepdims=True))
        return powers / xp.sum(powers, axis=-1, keepdims=True)

    def best_constant(self, y_mean: float) -> float:
        """`y_mean` is a class's share of the weight."""
        return math.log(y_mean or _NEARLY_ZERO)

    def typical_curvature(self, y_mean: float) -> float:
        return 0.5

    def has_asymptote(self, y: float) -> bool:
        return True

    def is_outside(self, y: Any) -> Any:
        return (y < 0) | (y > library(y).floor(y))

    def describe_range(self) -> str:
        return "of whole numbers from 0"


@dataclass(frozen=True)
class _KnownClasses(Softmax):
    n_classes: int

    def is_outside(self, y: Any) -> Any:
        return super().is_outside(y) | (y >= self.n_classes)

    def describe_range(self) -> str:
        return f"{super().describe_range()} to {self.n_classes - 1}, one for each column of theta"


class _Margin(Loss):
    """A loss of how far ``s * z`` falls short of 1, for ``s = 2y - 1``."""

    y_range = 0.0, 1.0
    is_identity = False

    def _shortfall(self, z: Any, y: Any) -> Any:
        return library(z).clip(1 - (2 * y - 1) * z, 0.0, None)

    def _is_inside(self, z: Any, y: Any) -> Any:
        return library(z).astype((2 * y - 1) * z <= 1, z.dtype)

    def predict(self, z: Any) -> Any:
        return library(z).astype(z > 0, z.dtype)

    def is_outside(self, y: Any) -> Any:
        return library(y).abs(y - y * y) > 0

    def describe_range(self) -> str:
        return "of 0 or 1"


@dataclass(frozen=True)
class Hinge(_Margin):
    """``max(0, 1 - s z)`` for ``s = 2y - 1``, named "hinge". y and the predictions are 0 or 1."""

    name = "hinge"
    is_smooth, is_smoothed = False, True
    code = kernel.HINGE, 0.0, 0.0, 0.0

    def value(self, z: Any, y: Any) -> Any:
        return self._shortfall(z, y)

    def derivative(self, z: Any, y: Any) -> Any:
        return (1 - 2 * y) * self._is_inside(z, y) + 0 * z  # NaN passes through

    def curvature(self, z: Any, y: Any) -> Any:
        return library(z).zeros_like(z)

    def best_constant(self, y_mean: float) -> float:
        return math.copysign(1.0, y_mean - 0.5)

    def typical_curvature(self, y_mean: float) -> float:
        return 0.0

    def smoothed(self, width: float) -> Loss:
        return SmoothedKink(0.5, 0.5, width, on_margin=True)


@dataclass(frozen=True)
class SquaredHinge(_Margin):
    """The square of `Hinge`, named "squared_hinge"."""

    name = "squared_hinge"
    is_flat_past_margin = True
    code = kernel.SQUARED_HINGE, 0.0, 0.0, 0.0

    def value(self, z: Any, y: Any) -> Any:
        return self._shortfall(z, y) ** 2

    def derivative(self, z: Any, y: Any) -> Any:
        return (2 - 4 * y) * self._shortfall(z, y)

    def curvature(self, z: Any, y: Any) -> Any:
        return 2 * self._is_inside(z, y)

    def best_constant(self, y_mean: float) -> float:
        return 2 * y_mean - 1

    def typical_curvature(self, y_mean: float) -> float:
        return 2.0


SQUARED = Squared()
_NAMED: dict[str, Loss] = {
    loss.name: loss
    for loss in (
        SQUARED,
        Huber(),
        Quantile(),
        Poisson(),
        Gamma(),
        Logistic(),
        Softmax(),
        Hinge(),
        SquaredHinge(),
    )
}
_ALIASES = {  # scikit-learn's names, and the like
    "squared_error": '"squared"',
    "log_loss": '"logistic"',
    "multinomial": '"softmax"',
    "cross_entropy": '"softmax"',
    "absolute_error": '"quantile"',
    "tweedie": "fastgd.losses.Tweedie(power)",
}


def check_loss(loss: Any, is_auto: bool = False) -> Loss:
    """Return the object for a `loss` argument. Only "auto" can choose Huber's delta."""
    if isinstance(loss, str):
        if loss not in _NAMED:
            advice = f" Write {_ALIASES[loss]}." if loss in _ALIASES else ""
            raise ValueError(
                f"loss must be one of {tuple(_NAMED)} or an object from fastgd.losses, "
                f"but it is {loss!r}.{advice}"
            )
        loss = _NAMED[loss]
    elif not isinstance(loss, Loss):
        raise TypeError(f"loss must be a name or an object from fastgd.losses, but it is {loss!r}.")
    if not is_auto and needs_delta(loss):
        raise ValueError(
            'Only learning_rate="auto" chooses the delta of loss="huber". Here, pass '
            "fastgd.losses.Huber(delta), or the loss attribute of a result."
        )
    return loss


def needs_delta(loss: Loss) -> bool:
    return type(loss) is Huber and loss.delta is None
