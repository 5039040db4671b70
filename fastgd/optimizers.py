"""The update rules, for `optimizer=`. Each equals its namesake in `torch.optim`.

In the formulas, g is the gradient, with L2's, and every vector but theta starts as zeros.
Users pickle these objects, so this module keeps its name.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ._input.checks import check_number
from ._input.convert import Array
from ._kernels.model import update_rule as kernel
from ._model.update_rule import UpdateRule, pack_constants

__all__ = ["SGD", "AdaGrad", "Adam", "Nesterov", "RMSProp"]

_Direction = tuple[Array, Any, list[Array]]


def _check_decay(value: Any, name: str) -> float:
    if (number := check_number(value, name, zero_is_fine=True)) >= 1:
        raise ValueError(f"{name} must be under 1, but it is {value!r}.")
    return number


def _set(rule: UpdateRule, **checked: Any) -> None:
    vars(rule).update(checked)  # the dataclass is frozen


@dataclass(frozen=True)
class SGD(UpdateRule):
    """The textbook update, with any heavy-ball momentum. It is ``optimizer="sgd"``.

    ::

        v = momentum * v + g
        theta -= rate * v

    Parameters
    ----------
    momentum : float, default 0
        From 0 to under 1.
    """

    momentum: float = 0.0

    kind = kernel.SGD

    def __post_init__(self) -> None:
        _set(self, momentum=_check_decay(self.momentum, "momentum"))

    @property
    def name(self) -> str:
        return "gradient descent with momentum" if self.momentum else "gradient descent"

    @property
    def constants(self) -> tuple[float, ...]:
        return pack_constants(self.momentum) if self.momentum else _NO_CONSTANTS

    @property
    def slots(self) -> dict[str, int]:
        return {"velocity": 1} if self.momentum else {}

    def direction(self, count: int, gradient: Array, slots: list[Array]) -> _Direction:
        if not self.momentum:
            return gradient, 1.0, []
        velocity = self.momentum * slots[0] + gradient
        return velocity, 1 / (1 - self.momentum), [velocity]

    @property
    def stability_limit(self) -> float:
        return 2 * (1 + self.momentum)


@dataclass(frozen=True)
class Nesterov(UpdateRule):
    """Momentum that looks one update ahead. It is ``optimizer="nesterov"``.

    ::

        v = momentum * v + g
        theta -= rate * (g + momentum * v)

    Parameters
    ----------
    momentum : float
        Above 0 and under 1. Give it here, or as the `momentum` of the call.
    """

    momentum: float = 0.0

    kind = kernel.NESTEROV

    def __post_init__(self) -> None:
        _set(self, momentum=_check_decay(self.momentum, "momentum"))

    @property
    def name(self) -> str:
        return "gradient descent with Nesterov momentum"

    @property
    def constants(self) -> tuple[float, ...]:
        return pack_constants(self.momentum)

    @property
    def slots(self) -> dict[str, int]:
        return {"velocity": 1}

    def direction(self, count: int, gradient: Array, slots: list[Array]) -> _Direction:
        velocity = self.momentum * slots[0] + gradient
        return gradient + self.momentum * velocity, 1 / (1 - self.momentum), [velocity]

    @property
    def stability_limit(self) -> float:
        return 2 * (1 + self.momentum) / (1 + 2 * self.momentum)


@dataclass(frozen=True)
class AdaGrad(UpdateRule):
    """Divide each parameter's step by the size of all its gradients. It is ``optimizer="adagrad"``.

    ::

        s += g**2
        theta -= rate * g / (sqrt(s) + eps)

    Parameters
    ----------
    eps : float, default 1e-10
        Above 0.
    """

    eps: float = 1e-10

    kind = kernel.ADAGRAD

    def __post_init__(self) -> None:
        _set(self, eps=check_number(self.eps, "eps", zero_is_fine=False))

    @property
    def name(self) -> str:
        return "AdaGrad"

    @property
    def constants(self) -> tuple[float, ...]:
        return pack_constants(eps=self.eps)

    @property
    def slots(self) -> dict[str, int]:
        return {"square_sum": 2}

    def direction(self, count: int, gradient: Array, slots: list[Array]) -> _Direction:
        squares = slots[0] + gradient**2
        gain = 1 / (np.sqrt(squares) + self.eps)
        return gain * gradient, gain, [squares]


@dataclass(frozen=True)
class RMSProp(UpdateRule):
    """Divide each parameter's step by its recent gradients' size. It is ``optimizer="rmsprop"``.

    ::

        s = alpha * s + (1 - alpha) * g**2
        v = momentum * v + g / (sqrt(s) + eps)
        theta -= rate * v

    Parameters
    ----------
    alpha : float, default 0.99
        From 0 to under 1.
    eps : float, default 1e-8
        Above 0.
    momentum : float, default 0
        From 0 to under 1.
    """

    alpha: float = 0.99
    eps: float = 1e-8
    momentum: float = 0.0

    kind = kernel.RMSPROP

    def __post_init__(self) -> None:
        _set(
            self,
            alpha=_check_decay(self.alpha, "alpha"),
            eps=check_number(self.eps, "eps", zero_is_fine=False),
            momentum=_check_decay(self.momentum, "momentum"),
        )

    @property
    def name(self) -> str:
        return "RMSProp with momentum" if self.momentum else "RMSProp"

    @property
    def constants(self) -> tuple[float, ...]:
        return pack_constants(self.momentum, self.alpha, self.eps)

    @property
    def slots(self) -> dict[str, int]:
        return {"square_average": 2} | ({"scaled_velocity": 0} if self.momentum else {})

    def direction(self, count: int, gradient: Array, slots: list[Array]) -> _Direction:
        squares = self.alpha * slots[0] + (1 - self.alpha) * gradient**2
        gain = 1 / (np.sqrt(squares) + self.eps)
        if not self.momentum:
            return gain * gradient, gain, [squares]
        velocity = self.momentum * slots[1] + gain * gradient
        return velocity, gain / (1 - self.momentum), [squares, velocity]


@dataclass(frozen=True)
class Adam(UpdateRule):
    """Divide the recent gradients' mean by their size. It is ``optimizer="adam"``.

    In update t, from 1, with ``b1, b2 = betas``::

        v = b1 * v + (1 - b1) * g
        s = b2 * s + (1 - b2) * g**2
        theta -= rate * v / (1 - b1**t) / (sqrt(s / (1 - b2**t)) + eps)

    Parameters
    ----------
    betas : pair of float, default (0.9, 0.999)
        Each from 0 to under 1.
    eps : float, default 1e-8
        Above 0.
    """

    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8

    kind = kernel.ADAM

    def __post_init__(self) -> None:
        if np.shape(self.betas) != (2,):
            raise ValueError(f"betas must be two numbers, but it is {self.betas!r}.")
        _set(
            self,
            betas=tuple(_check_decay(beta, f"betas[{i}]") for i, beta in enumerate(self.betas)),
            eps=check_number(self.eps, "eps", zero_is_fine=False),
        )

    @property
    def name(self) -> str:
        return "Adam"

    @property
    def constants(self) -> tuple[float, ...]:
        return pack_constants(*self.betas, self.eps)

    @property
    def slots(self) -> dict[str, int]:
        return {"second_moment": 2, "first_moment": 1}

    def direction(self, count: int, gradient: Array, slots: list[Array]) -> _Direction:
        b1, b2 = self.betas
        squares = b2 * slots[0] + (1 - b2) * gradient**2
        mean = b1 * slots[1] + (1 - b1) * gradient
        gain = 1 / (np.sqrt(squares / (1 - b2**count)) + self.eps)
        return gain * mean / (1 - b1**count), gain, [squares, mean]


_NO_CONSTANTS = pack_constants()
PLAIN = SGD()  # theta -= rate * gradient
_NAMED: dict[str, UpdateRule] = {
    "sgd": PLAIN,
    "nesterov": Nesterov(),
    "adagrad": AdaGrad(),
    "rmsprop": RMSProp(),
    "adam": Adam(),
}


def check_rule(optimizer: Any, momentum: Any, is_auto: bool) -> UpdateRule:
    """Return the rule for the `optimizer` and `momentum` arguments."""
    rule = _NAMED.get(optimizer) if isinstance(optimizer, str) else optimizer
    momentum = _check_decay(momentum, "momentum")
    if rule is PLAIN and not momentum:
        return PLAIN
    if not isinstance(rule, UpdateRule):
        raise (ValueError if isinstance(optimizer, str) else TypeError)(
            f"optimizer must be one of {tuple(_NAMED)} or an object from fastgd.optimizers, "
            f"such as Adam(), but it is {optimizer!r}."
        )
    if momentum:
        if not isinstance(rule, SGD | Nesterov | RMSProp):
            advice = "Its betas[0] has that part." if isinstance(rule, Adam) else "Leave it at 0."
            raise ValueError(f"{rule.name} takes no momentum. {advice}")
        if rule.momentum not in (0, momentum):
            raise ValueError(f"momentum is {momentum:g}, but optimizer is {rule}. Give it once.")
        rule = replace(rule, momentum=momentum)
    if is_auto and rule != PLAIN:
        subject = "momentum" if isinstance(rule, SGD) else f"optimizer={optimizer!r}"
        raise ValueError(f'{subject} needs a number or a schedule for learning_rate, not "auto".')
    if rule == _NAMED["nesterov"]:
        raise ValueError("Nesterov's rule needs a momentum above 0, such as momentum=0.9.")
    return rule
