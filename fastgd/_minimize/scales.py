"""The scale of a variable whose start says little about it, as 0 does."""

import functools
import math

import numpy as np

from .._kernels.runtime.simd import Floats
from .kernels.differences import MAX_PROBED_VARIABLES
from .kernels.objective import Objective, value_at

_FACTOR = 30.0
_MAX_TRIES = 40  # which spans 1e-59 to 1e59


def probe_value(objective: Objective, x: Floats) -> float:
    """Return f at a point that we only guessed, or NaN if that is outside its domain."""
    try:
        cost = value_at(objective, x)
    except (ArithmeticError, ValueError):  # as from `math`
        return math.nan
    return cost if cost > -math.inf else math.nan


def guess_scales(objective: Objective, x: Floats) -> None:
    """Give each variable that started at 0 its size at x, or a typical size, with no call of f."""
    sizes = np.maximum(abs(x), abs(objective.x0))
    is_known = sizes > 1e-13 * sizes.max()
    if is_known.any() and not objective.x0.all():
        typical = np.sort(sizes[is_known])[(is_known.sum() - 1) // 2]
        np.copyto(objective.scales, np.where(is_known, sizes, typical), where=objective.x0 == 0)


def update_scales(objective: Objective, x: Floats, cost: float) -> bool:
    """Measure the objective's scales at x, in place, and return whether any grew."""
    if x.size > MAX_PROBED_VARIABLES and objective.has_gradient:
        return False
    before = objective.scales.copy()
    objective.scales[:] = [_find_scale(objective, x, j, cost, abs(cost)) for j in range(x.size)]
    return bool((objective.scales > _FACTOR * np.maximum(before, np.abs(x))).any())


def _changes(objective: Objective, x: Floats, j: int, cost: float, distance: float) -> list[float]:
    """Return how f changes when variable j moves a distance up, and down."""
    points = x.copy(), x.copy()
    points[0][j] += distance
    points[1][j] -= distance
    return [probe_value(objective, point) - cost for point in points]


def _find_scale(objective: Objective, x: Floats, j: int, cost: float, level: float) -> float:
    """Return the scale so far, unless f is flat over it or changes wildly, beside `level`."""
    changes = functools.partial(_changes, objective, x, j, cost)

    def is_flat(pair: list[float], share: float) -> bool:
        return all(abs(change) < share * level for change in pair)

    def is_moderate(pair: list[float]) -> bool:
        # With no level to go by, ask that f grow no faster than a parabola.
        limit = 1e3 * (level or 3 * max(map(abs, changes(scale / _FACTOR**2))))
        return any(change <= limit for change in pair)

    guess = scale = float(objective.scales[j])
    pair = changes(guess / _FACTOR)
    if is_flat(pair, 1e-9 if x[j] else 1e-5):
        for _ in range(_MAX_TRIES):
            pair = changes(scale)
            if not all(map(math.isfinite, pair)):
                break
            # At an ordinary size any clear change will do, as the level may be a large constant.
            if not is_flat(pair, 1e-10 if 1 < scale < 1e4 else 1e-2):
                return scale
            scale *= _FACTOR
    elif x[j] == 0:
        for _ in range(_MAX_TRIES):
            if is_moderate(pair):
                return scale
            scale /= _FACTOR
            pair = changes(scale / _FACTOR)
    return guess
