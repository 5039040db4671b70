"""Central differences, and the curvatures along the axes that they give."""

import math
from typing import Any

import numpy as np

from ..._kernels.runtime.jit import array_helper, inline, outline
from ..._kernels.runtime.simd import Floats
from .objective import Objective, as_vector, assign, call_gradient, norm, value_at

MAX_PROBED_VARIABLES = (
    1000  # variables. With more, and a given gradient, none is probed on its own.
)

X_TOLERANCE = 1e-10

DEFAULT_WIDTH = 6e-6  # the cube root of machine precision balances rounding and truncation
_FACTOR = 30.0


@array_helper
def variable_sizes(objective: Objective, x: Floats, share: float) -> Floats:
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
def _partial_derivative(objective: Objective, x: Floats, j: int, cost: float) -> Any:
    """Probe one variable, at a width where f is defined, smooth and above its rounding."""
    size = max(abs(x[j]), 1e-3 * objective.scales[j]) if x[j] else objective.scales[j]
    derivative, first, second, width = best = central_difference(
        objective, x, j, cost, objective.relative_width[0] * size
    )
    widest = max(size, objective.scales[j]) / _FACTOR
    least = max(1e-12, 100 * objective.relative_noise[0])  # change in f, as a share, to measure
    most = math.sqrt(least)
    while first + second < least * abs(cost) and width < widest:
        growth = min(_FACTOR, 2 * math.sqrt(least * abs(cost) / (first + second + 1e-300)))
        wider = central_difference(objective, x, j, cost, width * max(growth, 2.0))
        if not wider[1] + wider[2] < most * abs(cost):  # not a slope, but a distant wall
            break
        derivative, first, second, width = best = wider
    last, evidence = best, 0
    for _ in range(20):
        derivative, first, second, width = last
        if evidence >= 0 and second <= most * (abs(cost) + first):
            break
        if second == 0 or width < 1e-12 * abs(x[j]):
            break
        last = central_difference(objective, x, j, cost, width / _FACTOR)
        # The second difference falls 900-fold where f is a parabola, and 30-fold at a kink.
        # If it does not, this is noise or a narrow well, and only two clear falls show a well.
        if math.isfinite(derivative) and not 0 < last[2] < second / (10 if evidence >= 0 else 100):
            evidence = -2
            continue
        if evidence >= 0 and math.isfinite(derivative):
            # Where it falls faster still, the wide probe's rounding may have hidden the slope.
            rounding = 1e-13 * second if last[2] > second / 1000 else -1e-13 * second
            if abs(last[0] - derivative) * width <= 1e-7 * first + rounding:
                break
        evidence += 1
        if evidence >= 0:
            best = last
    return best


@inline
def fill_gradient(objective: Objective, x: Any, cost: float, out: Floats) -> None:
    """Set `out` to the given or the numerical gradient."""
    if objective.has_gradient:
        call_gradient(objective, x, out)
    else:
        for j in range(out.size):
            out[j] = _partial_derivative(objective, as_vector(x), j, cost)[0]


@array_helper
def gradient_at(objective: Objective, x: Any, cost: float) -> Floats:
    gradient = np.empty(objective.x0.size)
    fill_gradient(objective, x, cost, gradient)
    return gradient


@array_helper
def axis_inverse_curvatures(objective: Objective, x: Floats, cost: float) -> Floats:
    """Return for each variable a rate that suits it: about 1 / its curvature.

    Where f is nearly straight, the rate instead gives a step of a few times the variable.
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
    """Return the `axis_rates`, or for very many variables one rate, measured along the gradient."""
    if x.size <= MAX_PROBED_VARIABLES or not objective.has_gradient:
        return axis_inverse_curvatures(objective, x, cost)
    size, gradient_norm = norm(variable_sizes(objective, x, 1e-3)), norm(gradient)
    if gradient_norm == 0:
        return np.zeros(x.size)
    nearby = x - DEFAULT_WIDTH * size / gradient_norm * gradient
    change = norm(gradient_at(objective, nearby, cost) - gradient)
    return np.full(x.size, size / max(gradient_norm / 3, change / DEFAULT_WIDTH))


@array_helper
def is_coordinatewise_minimum(
    objective: Objective, x: Floats, cost: float, gradient: Floats
) -> bool:
    """Return whether each variable is within SETTLED of its size of the lowest point on
    its own axis, or so near that what f could gain is lost in its rounding."""
    rates, sizes = (
        inverse_curvatures(objective, x, cost, gradient),
        variable_sizes(objective, x, 1e-2),
    )
    for j in range(x.size):
        distance = abs(rates[j] * gradient[j])
        decrease = distance * abs(gradient[j])
        near = distance <= X_TOLERANCE * sizes[j] or decrease <= 1e-8 * X_TOLERANCE * abs(cost)
        if gradient[j] != 0 and not (near and rates[j] > 0):
            return False
    return True
