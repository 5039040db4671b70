"""A bracketing line search for a step t along d. Here slope(t) = gradient(x + t d) @ d.

    f(x + t d) <= f(x) + 1e-4 t slope(0)    and    slope(t) >= 0.9 slope(0)

These are the weak Wolfe conditions, with which BFGS also follows kinks (Lewis and Overton, 2013).
Where noise hides the change in f, |slope(t)| <= 0.9 |slope(0)| is enough, as in the approximate
Wolfe conditions (Hager and Zhang, 2005).
"""

import math
from typing import Any

import numpy as np

from ..._kernels.runtime.jit import array_helper
from ..._kernels.runtime.simd import Floats
from .differences import gradient_at
from .objective import MAX_NOISE, X_LIMIT, Objective, noise_at, value_at, variable_sizes
from .vectors import dot, norm


@array_helper
def line_search(
    objective: Objective, x: Floats, cost: float, gradient: Floats, direction: Floats
) -> Any:
    """Return x, f and the gradient where the conditions hold, or else at the best point found.

    That may be the start. The f returned is -inf if f falls without bound.
    """
    slope, best = dot(gradient, direction), (x, cost, gradient)
    smallest = 1e-16 / np.max(np.abs(direction) / variable_sizes(objective, x, 1e-6))
    step, low, high, low_cost, low_slope = 1.0, 0.0, np.inf, cost, slope
    for _ in range(400):
        if not (slope < 0 and step - low > 1e-3 * low and (step - low > smallest or high > step)):
            break
        trial = x + step * direction
        is_too_far = not dot(trial, trial) <= X_LIMIT * X_LIMIT
        trial_cost = np.nan if is_too_far else value_at(objective, trial)
        if trial_cost == -np.inf:  # may be an underflow inside f, as in log(sum(exp(x)))
            trial_cost = np.nan
        rise = trial_cost - cost
        is_unbounded = rise < -X_LIMIT * max(abs(cost), -slope)
        if is_unbounded or (is_too_far and norm(best[0]) > 1e-6 * X_LIMIT):
            return x, -np.inf, gradient
        has_decreased = rise <= 1e-4 * step * slope and trial_cost < low_cost
        may_be_noise = (
            objective.has_gradient
            and 0 <= rise <= MAX_NOISE * abs(cost)
            and step * norm(direction) <= 1e-2 * norm(x)
        )
        trial_slope = np.nan
        if has_decreased or may_be_noise or abs(rise) <= noise_at(objective, cost):
            trial_gradient = gradient_at(objective, trial, trial_cost)
            trial_slope = dot(trial_gradient, direction)
            # By the mean value theorem, any rise that neither end's slope explains is noise.
            excess = rise - step * max(slope, trial_slope)
            if may_be_noise and objective.relative_noise[0] < excess / abs(cost) < MAX_NOISE:
                objective.relative_noise[0] = excess / abs(cost)
            is_level = abs(rise) <= noise_at(objective, cost)
            is_low_enough = has_decreased or (is_level and trial_slope <= -0.9 * slope)
            if is_low_enough and trial_slope >= 0.9 * slope:
                return trial, trial_cost, trial_gradient
            if not (has_decreased or is_level):
                trial_slope = np.nan
            elif has_decreased and math.isfinite(trial_slope):
                best = trial, trial_cost, trial_gradient
        if trial_slope < 0:  # the step is too short
            low, low_cost, low_slope = step, trial_cost, trial_slope
            step = 4 * step if high == np.inf else (low + high) / 2
        else:  # it is too long: backtrack, by quadratic interpolation if f is finite there
            high, span = step, step - low
            share = -low_slope * span / (2 * (trial_cost - low_cost - low_slope * span))
            step = low + span * (min(max(share, 0.1), 0.5) if math.isfinite(share) else 0.25)
    return best
