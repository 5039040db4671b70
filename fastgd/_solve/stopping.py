"""The test of convergence."""

import math
from typing import NamedTuple

import numpy as np

from .._data.dataset import Dataset
from .._input.convert import FLOAT32, FLOAT64, Array
from .options import Options

# The scale-free bound, as shares of y's standard deviation and root mean square. The
# second is a floor that rounding lets a gradient reach when y has a large mean.
_SHARES = {FLOAT64: (1e-9, 1e-13), FLOAT32: (1e-5, 1e-6)}
EPSILON = {FLOAT64: 2.0**-52, FLOAT32: 2.0**-23}


def norm(vector: Array) -> float:
    """Return the Euclidean norm, with no overflow or underflow on the way."""
    if len(vector) < 200:
        return math.hypot(*vector.tolist())
    squares = float(np.einsum("i,i", vector, vector, dtype=FLOAT64))
    return math.sqrt(squares) if 1e-280 < squares < math.inf else math.hypot(*vector[vector != 0])


class StoppingTest(NamedTuple):
    """Holds when ‖scales * (gradient - centres * gradient[constant])‖ <= bound."""

    bound: float
    scales: Array | float = 1.0
    centres: Array | float = 0.0
    constant: int = 0

    def holds(self, gradient: Array) -> bool:
        centred = gradient - self.centres * gradient[self.constant]
        return norm(self.scales * centred) <= self.bound


def stopping_test(dataset: Dataset, options: Options) -> StoppingTest:
    """Return the user's `tol`, or a test that no column's units, nor y's, can sway."""
    if options.tol is not None:
        return StoppingTest(options.tol)
    return scale_free_test(dataset, options)


def scale_free_test(dataset: Dataset, options: Options) -> StoppingTest:
    bound, constant = scale_free_bound(dataset, options), dataset.constant_column()
    l2 = options.penalty.strengths(dataset.size)[1] if options.penalty.l2 else 0.0
    if constant is None:
        return StoppingTest(bound, (dataset.column_squares() + l2 + 1e-320) ** -0.5)
    # The gradient as it would be on standardised columns, or a large mean would hide a slope.
    means, variances = dataset.column_moments()
    deviations = np.sqrt(variances)
    deviations[deviations <= 2 * EPSILON[dataset.dtype] * np.abs(means)] = (
        0  # constant but for rounding
    )
    if options.penalty.is_used:  # it pulls on a constant column, which the data cannot
        deviations = np.hypot(np.where(deviations > 0, deviations, np.abs(means) + 1e-160), l2**0.5)
    scales, centres = np.where(deviations > 0, 1 / deviations, 0.0), means / means[constant]
    scales[constant], centres[constant] = 1 / abs(means[constant]), 0
    return StoppingTest(bound, scales, centres, constant)


def has_converged(
    dataset: Dataset, options: Options, gradient: Array, gradient_norm: float
) -> bool:
    # No curvature exceeds 4 / rate in a stable run, which bounds the scales. So most runs of
    # a given length can be judged without the pass that measures the columns.
    if not options.wants_convergence and isinstance(options.rate, float):
        lowest = gradient_norm * math.sqrt(options.rate / 4 / (1 + options.momentum))
        if lowest > scale_free_bound(dataset, options):
            return False
    return stopping_test(dataset, options).holds(gradient)


def scale_free_bound(dataset: Dataset, options: Options) -> float:
    mean, variance = dataset.y_moments()
    if not (mean or variance):  # y is all zeros, so the start alone sets a scale
        variance = 2 * dataset.evaluate(options.theta0).cost
    of_spread, of_size = _SHARES[dataset.dtype]
    spread = math.sqrt(variance)
    return max(of_spread * spread, of_size * math.hypot(mean, spread))
