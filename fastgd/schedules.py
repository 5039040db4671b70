"""Learning rates that change with t, the update's number from 0. Pass one as `learning_rate`.

Unlike a lambda, they can be pickled. Users do so, so this module keeps its name.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ._input.checks import check_count, check_number

__all__ = ["Cosine", "Exponential", "InverseScaling", "Step"]


@dataclass(frozen=True)
class _Schedule:
    rate: float

    def __post_init__(self) -> None:
        fields = vars(self)  # written directly, since the dataclass is frozen
        for name, value in fields.items():
            if name in ("every", "length"):
                fields[name] = check_count(value, name, 1)
            else:
                fields[name] = check_number(value, name, zero_is_fine=name == "power")

    def __call__(self, t: Any) -> Any:
        """Return the rate of update t, which may be an array."""
        rates = self.rate * self._factor(np.asarray(t, np.float64))
        return rates if rates.ndim else float(rates)

    def _factor(self, t: Any) -> Any:
        raise NotImplementedError


@dataclass(frozen=True)
class InverseScaling(_Schedule):
    """``rate / (t + 1) ** power``, which is scikit-learn's "invscaling".

    Parameters
    ----------
    rate : float
        The first update's.
    power : float, default 0.25

    Examples
    --------
    >>> InverseScaling(0.1, power=0.5)(3)
    0.05
    """

    power: float = 0.25

    def _factor(self, t: Any) -> Any:
        return (t + 1) ** -self.power


@dataclass(frozen=True)
class Exponential(_Schedule):
    """``rate * factor ** t``.

    Parameters
    ----------
    rate : float
        The first update's.
    factor : float
        For each update, and not each epoch, so it is usually very near 1.

    Examples
    --------
    >>> Exponential(0.1, 0.5)(2)
    0.025
    """

    factor: float

    def _factor(self, t: Any) -> Any:
        return self.factor**t


@dataclass(frozen=True)
class Step(_Schedule):
    """``rate * factor ** (t // every)``.

    Parameters
    ----------
    rate : float
        The first update's.
    factor : float
    every : int
        The number of updates between changes.

    Examples
    --------
    >>> Step(0.1, 0.5, every=2)([0, 1, 2, 3])
    array([0.1 , 0.1 , 0.05, 0.05])
    """

    factor: float
    every: int

    def _factor(self, t: Any) -> Any:
        return self.factor ** np.floor(t / self.every)


@dataclass(frozen=True)
class Cosine(_Schedule):
    """``rate * (1 + cos(pi * t / length)) / 2``, and 0 from update `length` on.

    Parameters
    ----------
    rate : float
        The first update's.
    length : int
        The number of updates in the run.

    Examples
    --------
    >>> Cosine(0.1, length=100)([0, 50, 100, 150])
    array([0.1 , 0.05, 0.  , 0.  ])
    """

    length: int

    def _factor(self, t: Any) -> Any:
        return (1 + np.cos(np.pi * np.minimum(t / self.length, 1))) / 2
