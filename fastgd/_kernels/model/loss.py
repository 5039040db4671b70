"""Each loss of `fastgd.losses`, in SIMD vectors.

The squared loss is None, a type of its own, so that it compiles none of the rest. The others are
run-time values: a new one is a branch in `_general_terms`, and adds no compiled variants.
"""

from typing import Any

import numpy as np

from ..runtime.access import take
from ..runtime.elementary import absolute, exp, if_positive, log, sqrt
from ..runtime.jit import inline, outline
from ..runtime.simd import lane

LOGISTIC, HUBER, QUANTILE, TWEEDIE, HINGE, SQUARED_HINGE, SMOOTHED, SMOOTHED_HINGE = range(8)
SOFTMAX = 8  # which joins a row's outputs, so is in `passes.output_losses`

_LOG_2_TO_64 = 64 * np.log(2)

LossCode = tuple[int, float, float, float] | None  # a kind from above, and its parameters


@inline
def loss_terms(loss: LossCode, z: Any, y: Any) -> tuple[Any, Any]:
    """Return the loss and its derivative in z, for vectors of predictions z and targets y.

    The loss is NaN where z is, and where y is outside its range. Spare lanes hold arbitrary
    values, and callers discard their results.
    """
    if loss is None:
        residuals = z - y
        return residuals * residuals * 0.5, residuals
    if loss[0] == LOGISTIC:  # inlined, since it is by far the most used
        return _logistic(z, y)
    return _general_terms(loss, z, y)


@inline
def row_terms(loss: LossCode, z: float, y: float) -> tuple[float, float]:
    """Return `loss_terms` for one row."""
    value, derivative = loss_terms(loss, take(z, (0,), 0), take(np.float64(y), (0,), 0))
    return lane(value, 0), lane(derivative, 0)


@outline
def _general_terms(loss: Any, z: Any, y: Any) -> tuple[Any, Any]:
    kind, a, b, c = loss
    r = z - y
    if kind == HUBER:
        size = if_positive(absolute(r) - a, a, absolute(r))
        return size * (absolute(r) - size * 0.5), if_positive(r, size, -size)
    if kind == QUANTILE:
        slope = if_positive(r, 1 - a, -a) + (r - r)  # which passes NaN on
        return slope * r, slope
    if kind == SMOOTHED:
        return _smoothed(r, a, b, c)
    if kind == TWEEDIE:
        return _tweedie(z, y, a)
    sign = if_positive(absolute(y * (1.0 - y)), np.nan, y * 2.0 - 1.0)
    gap = 1.0 - sign * z
    if kind == SMOOTHED_HINGE:
        value, slope = _smoothed(gap, a, b, c)
        return value, -sign * slope
    shortfall = if_positive(-gap, 0.0, gap)
    if kind == HINGE:
        return shortfall, if_positive(-gap, 0.0, -sign) + (gap - gap)
    return shortfall * shortfall, -2.0 * sign * shortfall


@inline
def _logistic(z: Any, y: Any) -> tuple[Any, Any]:
    small = exp(-absolute(z))
    total = small + 1.0
    inverse = 1.0 / total
    rounded_off = small - (total - 1.0)
    log1p = log(total) + rounded_off * inverse
    side = if_positive(z, 1.0 - y, -y)
    value = if_positive(y * (y - 1.0), np.nan, side * z + log1p)
    return value, side + if_positive(z, -small, small) * inverse


@inline
def _tweedie(z: Any, y: Any, power: float) -> tuple[Any, Any]:
    log_y = log(if_positive(y, y, 1.0))
    if power == 1:
        mean = exp(z)
        return if_positive(-y, np.nan, mean - y - y * (z - log_y)), mean - y
    ratio = if_positive(y, y * exp(z * (1 - power)), y)
    if power == 2:
        log_y = if_positive(y - 1e-300, log_y, log(y * 2.0**64) - _LOG_2_TO_64)  # if subnormal
        return if_positive(y, z - log_y + ratio - 1.0, np.nan), 1.0 - ratio
    own, least = exp(z * (2 - power)), if_positive(y, exp(log_y * (2 - power)), 0.0)
    value = (own - least) / (2 - power) + (ratio - least) / (power - 1)
    return if_positive(-y, np.nan, value), own - ratio


@inline
def _smoothed(r: Any, slope: float, tilt: float, width: float) -> tuple[Any, Any]:
    root = sqrt(r * r + width * width)
    return root * slope + r * tilt, r / root * slope + tilt
