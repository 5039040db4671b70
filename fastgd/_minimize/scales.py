"""The scale of a variable whose start says little about it, as 0 does."""

import math

import numpy as np

from .._kernels.differences import MOST_PROBED
from .._kernels.objective import Objective, value_at
from .._kernels.simd import Floats

_FACTOR = 30.0
_MOST_TRIES = 40  # which spans 1e-59 to 1e59


def update_scales(objective: Objective, x: Floats, cost: float) -> bool:
    """Measure the objective's scales at x, in place, and return whether any grew."""
    if x.size > MOST_PROBED and objective.has_slope:
        return False
    before = objective.scales.copy()
    objective.scales[:] = [_find_scale(objective, x, j, cost) for j in range(x.size)]
    return bool((objective.scales > _FACTOR * np.maximum(before, np.abs(x))).any())


def _find_scale(objective: Objective, x: Floats, j: int, cost: float) -> float:
    """Return the scale so far, unless f is flat over that distance or changes wildly."""

    def changes(distance: float) -> list[float]:
        points = x.copy(), x.copy()
        points[0][j] += distance
        points[1][j] -= distance
        try:
            return [value_at(objective, point) - cost for point in points]
        except (ArithmeticError, ValueError):  # as from `math`, at a point that we only guessed
            return [math.nan, math.nan]

    def is_flat(pair: list[float], share: float) -> bool:
        return all(abs(change) < share * abs(cost) for change in pair)

    def is_tame(pair: list[float]) -> bool:
        return any(change < 1e3 * abs(cost) for change in pair)

    guess = scale = float(objective.scales[j])
    pair = changes(guess / _FACTOR)
    if is_flat(pair, 1e-9 if x[j] else 1e-5):
        for _ in range(_MOST_TRIES):
            pair = changes(scale)
            if not all(map(math.isfinite, pair)):
                break
            if not is_flat(pair, 1e-2):
                return scale
            scale *= _FACTOR
    elif x[j] == 0:
        for _ in range(_MOST_TRIES):
            if is_tame(pair):
                return scale
            scale /= _FACTOR
            pair = changes(scale / _FACTOR)
    return guess
