"""The test of convergence at a given learning rate."""

import math
from typing import NamedTuple

import numpy as np

from .._input.convert import FLOAT32, FLOAT64, Array
from .options import Options
from .problem import Problem

# The scale-free bound, as shares of √(2 * curvature * cost) at the best constant and at zero.
# Under the squared loss those are y's standard deviation and root mean square. The second share
# is a floor that rounding lets a gradient reach when y has a large mean.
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


def stopping_test(problem: Problem, options: Options) -> StoppingTest:
    """Return the user's `tol`, or else the scale-free test."""
    return scale_free_test(problem, options) if options.tol is None else StoppingTest(options.tol)


def scale_free_test(problem: Problem, options: Options) -> StoppingTest:
    """Return a test of the gradient as it would be on standardised columns.

    So it does not depend on the units of y or of any column, nor on the columns' means.
    """
    dataset, penalty = problem.dataset, problem.penalty
    bound, constant = scale_free_bound(problem, options), dataset.constant_column()
    l2 = penalty.strengths(dataset.size)[1] if penalty.l2 else 0.0
    means, variances = dataset.column_moments()
    if constant is None:
        return StoppingTest(bound, (means * means + variances + l2 + 1e-320) ** -0.5)
    deviations = np.sqrt(variances)
    deviations[deviations <= 2 * EPSILON[dataset.dtype] * np.abs(means)] = 0  # only rounding
    if penalty.is_used:  # it gives a gradient even to a constant column
        sizes = np.where(deviations > 0, deviations, np.abs(means) + 1e-160)
        deviations = np.hypot(sizes, l2**0.5)
    scales, centres = np.where(deviations > 0, 1 / deviations, 0.0), means / means[constant]
    scales[constant], centres[constant] = 1 / abs(means[constant]), 0
    return StoppingTest(bound, scales, centres, constant)


def scale_free_bound(problem: Problem, options: Options) -> float:
    _, at_constant, at_zero = problem.baseline
    if not at_zero:  # y is all zeros, so only the start sets a scale
        at_constant = at_zero = problem.dataset.evaluate(problem.loss, options.theta0).cost
    of_constant, of_zero = _SHARES[problem.dataset.dtype]
    squares = 2 * (problem.loss.typical_curvature(problem.dataset.y_moments()[0]) or 1.0)
    return max(
        of_constant * math.sqrt(squares * max(at_constant, 0)),
        of_zero * math.sqrt(squares * at_zero),
    )
