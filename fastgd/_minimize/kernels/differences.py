"""Central differences, and the curvatures along the axes that they give."""

import math
from typing import Any

import numpy as np

from ..._kernels.runtime.jit import array_helper, inline, outline
from ..._kernels.runtime.simd import Floats
from .objective import Objective, as_vector, assign, call_gradient, length, value_at

MOST_PROBED = 1000  # variables. With more, and a given gradient, none is probed on its own.

SETTLED = 1e-10

WIDTH = 6e-6  # the cube root of machine precision balances rounding and truncation
_FACTOR = 30.0


@array_helper
def reach(objective: Objective, x: Floats, share: float) -> Floats:
    """Return each variable's size: its own, or near zero a share of its scale."""
    return np.maximum(np.abs(x), share * objective.scales)


@outline
def central_difference(objective: Objective, x: Floats, j: int, cost: float, width: float) -> Any:
    """Return the slope along variable j, the first and second differences, and the width."""
    moved = objective.probe
    assign(moved, x)
    moved[j] = high = x[j] + width
    up = value_at(objective, moved) - cost
    moved[j] = low = x[j] - width
    down = value_at(objective, moved) - cost
    return (up - down) / (high - low), abs(up - down), abs(up + down), width


@outline
def _partial(objective: Objective, x: Floats, j: int, cost: float) -> Any:
    """Probe one variable, at a width where f is defined, smooth and above its rounding."""
    size = max(abs(x[j]), 1e-3 * objective.scales[j]) if x[j] else objective.scales[j]
    slope, first, second, width = probe = central_difference(
        objective, x, j, cost, objective.width[0] * size
    )
    widest = max(size, objective.scales[j]) / _FACTOR
    least = max(1e-12, 100 * objective.precision[0])  # change in f, as a share, to measure
    most = math.sqrt(least)
    while first + second < least * abs(cost) and width < widest:
        growth = min(_FACTOR, 2 * math.sqrt(least * abs(cost) / (first + second + 1e-300)))
        wider = central_difference(objective, x, j, cost, width * max(growth, 2.0))
        if not wider[1] + wider[2] < most * abs(cost):  # not a slope, but a distant wall
            break
        slope, first, second, width = probe = wider
    last, credit = probe, 0
    for _ in range(20):
        slope, first, second, width = last
        if credit >= 0 and second <= most * (abs(cost) + first):
            break
        if second == 0 or width < 1e-12 * abs(x[j]):
            break
        last = central_difference(objective, x, j, cost, width / _FACTOR)
        # The second difference falls 900-fold where f is a parabola, and 30-fold at a kink.
        # If it does not, this is noise or a narrow well, and only two clear falls show a well.
        if math.isfinite(slope) and not 0 < last[2] < second / (10 if credit >= 0 else 100):
            credit = -2
            continue
        if credit >= 0 and math.isfinite(slope):
            # Where it falls faster still, the wide probe's rounding may have hidden the slope.
            blur = 1e-13 * second if last[2] > second / 1000 else -1e-13 * second
            if abs(last[0] - slope) * width <= 1e-7 * first + blur:
                break
        credit += 1
        if credit >= 0:
            probe = last
    return probe


@inline
def fill_gradient(objective: Objective, x: Any, cost: float, out: Floats) -> None:
    """Set `out` to the given or the numerical gradient."""
    if objective.has_gradient:
        call_gradient(objective, x, out)
    else:
        for j in range(out.size):
            out[j] = _partial(objective, as_vector(x), j, cost)[0]


@array_helper
def gradient_at(objective: Objective, x: Any, cost: float) -> Floats:
    gradient = np.empty(objective.start.size)
    fill_gradient(objective, x, cost, gradient)
    return gradient


@array_helper
def axis_rates(objective: Objective, x: Floats, cost: float) -> Floats:
    """Return for each variable a rate that suits it: about 1 / its curvature.

    Where f is nearly straight, the rate instead gives a step of a few times the variable.
    """
    rates, sizes = np.empty(x.size), reach(objective, x, 1.0)
    for j in range(x.size):
        _, first, second, width = _partial(objective, x, j, cost)
        straight = first * width / (6 * sizes[j])
        rate = width / (second + straight + 1e-15 * abs(cost)) * width
        rates[j] = rate if math.isfinite(rate) else 0.0
    return rates


@array_helper
def natural_rates(objective: Objective, x: Floats, cost: float, gradient: Floats) -> Floats:
    """Return the `axis_rates`, or for very many variables one rate, measured along the gradient."""
    if x.size <= MOST_PROBED or not objective.has_gradient:
        return axis_rates(objective, x, cost)
    size, steepness = length(reach(objective, x, 1e-3)), length(gradient)
    if steepness == 0:
        return np.zeros(x.size)
    nearby = x - WIDTH * size / steepness * gradient
    change = length(gradient_at(objective, nearby, cost) - gradient)
    return np.full(x.size, size / max(steepness / 3, change / WIDTH))


@array_helper
def is_settled(objective: Objective, x: Floats, cost: float, gradient: Floats) -> bool:
    """Return whether each variable is within SETTLED of its size of the lowest point on
    its own axis, or so near that what f could gain is lost in its rounding."""
    rates, sizes = natural_rates(objective, x, cost, gradient), reach(objective, x, 1e-2)
    for j in range(x.size):
        distance = abs(rates[j] * gradient[j])
        gain = distance * abs(gradient[j])
        near = distance <= SETTLED * sizes[j] or gain <= 1e-8 * SETTLED * abs(cost)
        if gradient[j] != 0 and not (near and rates[j] > 0):
            return False
    return True
