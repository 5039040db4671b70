"""The learning rate: a number, "auto", or a schedule that is evaluated in blocks of updates."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal

import numpy as np

from .._input.checks import check_number
from .._kernels.runtime.simd import Floats

# Positions in a block, as fractions. Multiples of the golden ratio match no periodic schedule.
_SPOT_CHECKS = np.append(np.arange(63) * (5**0.5 - 1) / 2 % 1, 1)

Rate = float | Callable[[Any], Any] | Literal["auto"]


class Schedule:
    """A function of the update number. It is called on whole arrays until that fails once."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function, self.takes_arrays = function, True

    def rate(self, update: int) -> float:
        try:
            rate = self.function(update)
        except (AttributeError, TypeError) as error:
            try:  # it may be written for arrays alone
                (rate,) = self.function(np.array([update]))
            except Exception:
                raise error from None
        return check_number(rate, f"learning_rate({update})", zero_is_fine=True)

    def rates(self, start: int, stop: int) -> Floats:
        """Return the rates from `start` to `stop`, or up to the first update whose rate raises.

        So an error surfaces only if the run reaches that update.
        """
        rates = [self.rate(start)]
        if self.takes_arrays:
            self.takes_arrays = False
            with suppress(Exception):
                # Use two at least: code for scalars may accept an array of one.
                updates = np.arange(start, max(stop, start + 2))
                block = np.full(len(updates), self.function(updates), np.float64)
                # Compare with scalar calls: in arrays, integers overflow and True + True is True.
                spots = np.unique((_SPOT_CHECKS * (len(updates) - 1)).round().astype(int))
                expected = [self.rate(start + spot) for spot in spots.tolist()]
                agrees = np.allclose(block[spots], expected, rtol=1e-12, atol=0)
                if agrees and 0 <= block.min() <= block.max() < np.inf:
                    self.takes_arrays = True
                    return block[: stop - start]
        with suppress(Exception):
            for update in range(start + 1, stop):
                rates.append(self.rate(update))
        return np.array(rates)


def check_rate(rate: Any) -> float | Schedule | None:
    """Return the learning rate, which is None for "auto"."""
    if isinstance(rate, type):
        raise TypeError(f"learning_rate is a class. Make one, as in {rate.__name__}(0.01, ...).")
    if not isinstance(rate, str):
        return Schedule(rate) if callable(rate) else check_number(rate, "learning_rate", False)
    if rate != "auto":
        raise ValueError(f'learning_rate must be "auto", a number or a function, not {rate!r}.')
    return None
