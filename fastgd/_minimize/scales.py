"""Estimate each variable's scale, or typical magnitude, where x0 does not show it, as at 0."""

import math

import numpy as np

from .._kernels.runtime.simd import Floats
from .kernels.differences import MAX_PROBED_VARIABLES
from .kernels.objective import Objective, value_at

_FACTOR = 30.0  # between one trial scale and the next
_MAX_TRIES = 40  # which spans 1e-59 to 1e59


def probe_value(objective: Objective, x: Floats) -> float:
    """Return f at a point off the run's path, or NaN if that point is outside f's domain."""
    try:
        cost = value_at(objective, x)
    except ArithmeticError, ValueError:  # as the `math` module raises
        return math.nan
    return cost if cost > -math.inf else math.nan


def guess_scales(objective: Objective, x: Floats) -> None:
    """Without calling f, scale each variable that started at 0 by |x|, or by the others' median."""
    sizes = np.maximum(abs(x), abs(objective.x0))
    is_known = sizes > 1e-13 * sizes.max()
    if is_known.any() and not objective.x0.all():
        median = np.sort(sizes[is_known])[(is_known.sum() - 1) // 2]
        np.copyto(objective.scales, np.where(is_known, sizes, median), where=objective.x0 == 0)


def update_scales(objective: Objective, x: Floats, cost: float) -> bool:
    """Measure the objective's scales at x, in place, and return whether any grew a lot."""
    if x.size > MAX_PROBED_VARIABLES and objective.has_gradient:
        return False
    before = objective.scales.copy()
    objective.scales[:] = [_find_scale(objective, x, j, cost) for j in range(x.size)]
    return bool((objective.scales > _FACTOR * np.maximum(before, np.abs(x))).any())


def _find_scale(objective: Objective, x: Floats, j: int, cost: float) -> float:
    """Return variable j's scale: larger if f is flat over it, and smaller if f explodes."""

    def changes(distance: float) -> list[float]:
        up, down = x.copy(), x.copy()
        up[j] += distance
        down[j] -= distance
        return [probe_value(objective, point) - cost for point in (up, down)]

    def is_flat(pair: list[float], tolerance: float) -> bool:
        return all(abs(change) < tolerance * abs(cost) for change in pair)

    guess = scale = float(objective.scales[j])
    pair = changes(guess / _FACTOR)
    if is_flat(pair, 1e-9 if x[j] else 1e-5):
        for _ in range(_MAX_TRIES):
            pair = changes(scale)
            if not all(map(math.isfinite, pair)):
                break
            # At an ordinary scale any clear change will do, as f may include a large constant.
            if not is_flat(pair, 1e-10 if 1 < scale < 1e4 else 1e-2):
                return scale
            scale *= _FACTOR
    elif x[j] == 0:
        for _ in range(_MAX_TRIES):
            # If f is 0 there is nothing to compare with, so ask that it grow like a parabola.
            limit = 1e3 * (abs(cost) or 3 * max(map(abs, changes(scale / _FACTOR**2))))
            if any(change <= limit for change in pair):
                return scale
            scale /= _FACTOR
            pair = changes(scale / _FACTOR)
    return guess
