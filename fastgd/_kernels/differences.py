"""Central differences, and the scale-free test of a minimum that they give."""

import math
from typing import Any

import numpy as np

from .jit import array_helper, inline, outline
from .objective import Objective, as_vector, ask_slope, assign, length, value_at
from .simd import Floats

MOST_PROBED = 1000  # variables. With more, and a given gradient, none is probed on its own.

_WIDTH = 6e-6  # the cube root of machine precision balances rounding and truncation
_FACTOR = 30.0


@array_helper
def reach(objective: Objective, x: Floats, share: float) -> Floats:
    """Return each variable's size: its own, or near zero a share of its scale."""
    return np.maximum(np.abs(x), share * objective.scales)


@outline
def _probe(objective: Objective, x: Floats, j: int, cost: float, width: float) -> Any:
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
    slope, first, second, width = probe = _probe(objective, x, j, cost, _WIDTH * size)
    widest = max(size, objective.scales[j]) / _FACTOR
    while first + second < 1e-12 * abs(cost) and width < widest:
        growth = min(_FACTOR, 2 * math.sqrt(1e-12 * abs(cost) / (first + second + 1e-300)))
        wider = _probe(objective, x, j, cost, width * max(growth, 2.0))
        if not wider[1] + wider[2] < 1e-6 * abs(cost):  # not a slope, but a distant wall
            break
        slope, first, second, width = probe = wider
    last, credit = probe, 0
    for _ in range(20):
        slope, first, second, width = last
        if credit >= 0 and second <= 1e-6 * (abs(cost) + first):
            break
        if second == 0 or width < 1e-12 * abs(x[j]):
            break
        last = _probe(objective, x, j, cost, width / _FACTOR)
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
def fill_slope(objective: Objective, x: Any, cost: float, out: Floats) -> None:
    """Set `out` to the given or the numerical gradient."""
    if objective.has_slope:
        ask_slope(objective, x, out)
    else:
        for j in range(out.size):
            out[j] = _partial(objective, as_vector(x), j, cost)[0]


@array_helper
def slope_at(objective: Objective, x: Any, cost: float) -> Floats:
    gradient = np.empty(objective.start.size)
    fill_slope(objective, x, cost, gradient)
    return gradient


@array_helper
def natural_rates(objective: Objective, x: Floats, cost: float, gradient: Floats) -> Floats:
    """Return for each variable a rate that suits it: about 1 / its curvature.

    Where f is nearly straight, the rate instead gives a step of a few times the variable.
    Very many variables share one rate, measured along the gradient.
    """
    if x.size <= MOST_PROBED or not objective.has_slope:
        rates, sizes = np.empty(x.size), reach(objective, x, 1.0)
        for j in range(x.size):
            _, first, second, width = _partial(objective, x, j, cost)
            straight = first * width / (6 * sizes[j])
            rate = width / (second + straight + 1e-15 * abs(cost)) * width
            rates[j] = rate if math.isfinite(rate) else 0.0
        return rates
    size, steepness = length(reach(objective, x, 1e-3)), length(gradient)
    if steepness == 0:
        return np.zeros(x.size)
    nearby = x - _WIDTH * size / steepness * gradient
    change = length(slope_at(objective, nearby, cost) - gradient)
    return np.full(x.size, size / max(steepness / 3, change / _WIDTH))


@array_helper
def is_settled(
    objective: Objective, x: Floats, cost: float, gradient: Floats, share: float
) -> bool:
    """Return whether each variable is within `share` of its size of the lowest point on
    its own axis, or so near that what f could gain is lost in its rounding."""
    rates, sizes = natural_rates(objective, x, cost, gradient), reach(objective, x, 1e-2)
    for j in range(x.size):
        distance = abs(rates[j] * gradient[j])
        gain = distance * abs(gradient[j])
        near = distance <= share * sizes[j] or gain <= 1e-8 * share * abs(cost)
        if gradient[j] != 0 and not (near and rates[j] > 0):
            return False
    return True


def is_lowest(objective: Objective, x: Floats, j: int, cost: float, share: float) -> bool | None:
    """Return whether f rises on both sides of variable j before it clearly falls on one.

    That uses f alone, so it holds at kinks and sees through noise. None: f is not finite.
    """
    width, jitter = share * reach(objective, x, 1e-2)[j], 1e-14 * abs(cost)
    seen = False
    for tries in range(13):
        _, first, second, _ = _probe(objective, x, j, cost, width)
        if not math.isfinite(second):
            return None if tries == 0 else True
        if tries and second - first > 5 * jitter:
            break
        # The first change seen may be one step of f's rounding.
        jitter, width = max(jitter, second, 0 if seen else first), 3 * width
        seen = seen or first > 0
        if first > 3 * jitter:
            return False
    return True
