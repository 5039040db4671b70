"""The scale of a variable whose start says little about it, as 0 does."""

import math

from .._kernels.objective import Objective

_FACTOR = 30.0
_MOST_TRIES = 40  # which spans 1e-59 to 1e59


def find_scale(objective: Objective, j: int, cost: float) -> float:
    """Return |x0[j]|, or 1 for 0, unless f is flat over that distance or changes wildly."""

    def changes(distance: float) -> list[float]:
        points = objective.start.copy(), objective.start.copy()
        points[0][j] += distance
        points[1][j] -= distance
        try:
            return [objective.value(point, None, 0) - cost for point in points]
        except (ArithmeticError, ValueError):  # as from `math`, at a point that we only guessed
            return [math.nan, math.nan]

    def is_flat(pair: list[float], share: float) -> bool:
        return all(abs(change) < share * abs(cost) for change in pair)

    def is_tame(pair: list[float]) -> bool:
        return any(change < 1e3 * abs(cost) for change in pair)

    guess = scale = float(objective.scales[j])
    pair = changes(guess / _FACTOR)
    if is_flat(pair, 1e-9 if objective.start[j] else 1e-5):
        for _ in range(_MOST_TRIES):
            pair = changes(scale)
            if not all(map(math.isfinite, pair)):
                break
            if not is_flat(pair, 1e-2):
                return scale
            scale *= _FACTOR
    elif objective.start[j] == 0:
        for _ in range(_MOST_TRIES):
            if is_tame(pair):
                return scale
            scale /= _FACTOR
            pair = changes(scale / _FACTOR)
    return guess
