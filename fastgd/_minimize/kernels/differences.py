"""Gradients and curvatures by central differences, with a width h that adapts to f.

first = f(x + h) - f(x - h)              derivative = first / 2h
second = f(x + h) - 2 f(x) + f(x - h)    curvature = second / h²
"""

import math
from typing import Any

import numpy as np

from ..._kernels.runtime.jit import array_helper, inline, outline
from ..._kernels.runtime.simd import Floats
from .objective import Objective, call_gradient, value_at, variable_sizes
from .vectors import as_vector, assign, norm

MAX_PROBED_VARIABLES = 1000  # with more, and a given gradient, probing each one costs too much
DEFAULT_WIDTH = 6e-6  # the cube root of machine precision balances rounding and truncation
_FACTOR = 30.0  # the most that a width changes between tries


@outline
def central_difference(objective: Objective, x: Floats, j: int, cost: float, width: float) -> Any:
    """Return the derivative along variable j, |first|, |second| and the width."""
    moved = objective.probe
    assign(moved, x)
    moved[j] = high = x[j] + width
    up = value_at(objective, moved) - cost
    moved[j] = low = x[j] - width
    down = value_at(objective, moved) - cost
    return (up - down) / (high - low), abs(up - down), abs(up + down), width


@outline
def _partial_derivative(objective: Objective, x: Floats, j: int, cost: float) -> Any:
    """Return a `central_difference` over which f is defined, smooth and above its rounding."""
    size = max(abs(x[j]), 1e-3 * objective.scales[j]) if x[j] else objective.scales[j]
    best = central_difference(objective, x, j, cost, objective.relative_width[0] * size)
    _, first, second, width = best
    widest = max(size, objective.scales[j]) / _FACTOR
    least = max(1e-12, 100 * objective.relative_noise[0])  # bounds on the relative change in f
    most = math.sqrt(least)
    # Widen until f changes by clearly more than its noise.
    while first + second < least * abs(cost) and width < widest:
        growth = min(_FACTOR, 2 * math.sqrt(least * abs(cost) / (first + second + 1e-300)))
        wider = central_difference(objective, x, j, cost, width * max(growth, 2.0))
        if not wider[1] + wider[2] < most * abs(cost):  # it met a steep region far from x
            break
        _, first, second, width = best = wider
    # Narrow until f is nearly linear. A narrower result is accepted only while evidence >= 0.
    last, evidence = best, 0
    for _ in range(20):
        derivative, first, second, width = last
        if evidence >= 0 and second <= most * (abs(cost) + first):
            break
        if second == 0 or width < 1e-12 * abs(x[j]):
            break
        last = central_difference(objective, x, j, cost, width / _FACTOR)
        # The second difference falls 900-fold on a parabola, and 30-fold at a kink. Otherwise it
        # is noise or a well narrower than the width, and it takes two clear falls to show a well.
        if math.isfinite(derivative) and not 0 < last[2] < second / (10 if evidence >= 0 else 100):
            evidence = -2
            continue
        if evidence >= 0 and math.isfinite(derivative):
            # If both widths agree, keep the wider. Be stricter where f is steeper than a parabola,
            # as rounding in its large values may have hidden the wider one's derivative.
            rounding = 1e-13 * second if last[2] > second / 1000 else -1e-13 * second
            if abs(last[0] - derivative) * width <= 1e-7 * first + rounding:
                break
        evidence += 1
        if evidence >= 0:
            best = last
    return best


@inline
def fill_gradient(objective: Objective, x: Any, cost: float, out: Floats) -> None:
    """Set `out` to the user's gradient, or else to the numerical one."""
    if objective.has_gradient:
        call_gradient(objective, x, out)
    else:
        for j in range(out.size):
            out[j] = _partial_derivative(objective, as_vector(x), j, cost)[0]


@array_helper
def gradient_at(objective: Objective, x: Floats, cost: float) -> Floats:
    gradient = np.empty(x.size)
    fill_gradient(objective, x, cost, gradient)
    return gradient


@array_helper
def axis_inverse_curvatures(objective: Objective, x: Floats, cost: float) -> Floats:
    """Return about 1 / f's curvature along each axis, or 0 where it cannot be measured.

    Where f is nearly linear, it is capped so that a Newton step is a few times the variable.
    """
    rates, sizes = np.empty(x.size), variable_sizes(objective, x, 1.0)
    for j in range(x.size):
        _, first, second, width = _partial_derivative(objective, x, j, cost)
        min_second = first * width / (6 * sizes[j])
        rate = width / (second + min_second + 1e-15 * abs(cost)) * width
        rates[j] = rate if math.isfinite(rate) else 0.0
    return rates


@array_helper
def inverse_curvatures(objective: Objective, x: Floats, cost: float, gradient: Floats) -> Floats:
    """As `axis_inverse_curvatures`, but very many variables share the one along the gradient."""
    if x.size <= MAX_PROBED_VARIABLES or not objective.has_gradient:
        return axis_inverse_curvatures(objective, x, cost)
    size, gradient_norm = norm(variable_sizes(objective, x, 1e-3)), norm(gradient)
    if gradient_norm == 0:
        return np.zeros(x.size)
    nearby = x - DEFAULT_WIDTH * size / gradient_norm * gradient
    change = norm(gradient_at(objective, nearby, cost) - gradient)
    return np.full(x.size, size / max(gradient_norm / 3, change / DEFAULT_WIDTH))
