"""The test of convergence at a given learning rate."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._data.dataset import Dataset
from .._data.outputs import MultiOutput
from .._input.convert import FLOAT32, FLOAT64, Array
from .._model.penalty import Penalty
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
    """Holds when ‖scales * (gradient - centres * gradient[constant])‖ <= bound.

    With several outputs, `constant` has a place for each parameter.
    """

    bound: float
    scales: Array | float = 1.0
    centres: Array | float = 0.0
    constant: Any = 0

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
    dataset, bounds = problem.dataset, scale_free_bound(problem, options)
    if not isinstance(dataset, MultiOutput):
        return _standardised_test(dataset, problem.penalty, bounds)
    # Each target's gradient is divided by its own bound, so that a small one counts as much.
    (size, k), penalty = dataset.shape, problem.penalty._replace(ones=dataset.ones)
    _, scales, centres, constant = _standardised_test(dataset.first, penalty, 1.0)
    scales = np.outer(scales, np.full(k, 1 / np.maximum(bounds, 1e-140))).reshape(-1)
    places = np.tile(constant * k + np.arange(k), size)
    return StoppingTest(1.0, scales, np.full(size, centres).repeat(k), places)


def _standardised_test(dataset: Dataset, penalty: Penalty, bound: float) -> StoppingTest:
    constant = dataset.constant_column()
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


def scale_free_bound(problem: Problem, options: Options) -> Any:
    """Return the bound or, with several outputs, an array with one for each of the costs."""
    dataset, (_, at_constant, at_zero) = problem.dataset, problem.baselines
    means = dataset.y_moments()[0]
    if not isinstance(dataset, MultiOutput):
        if not at_zero:  # y is all zeros, so only the start sets a scale
            at_constant = at_zero = dataset.evaluate(problem.loss, options.theta0).cost
        return _bound(problem, means, at_constant, at_zero)
    if not at_zero.all():
        at_start = dataset.evaluate_each(problem.loss, options.theta0)[0]
        at_constant, at_zero = np.where(at_zero, [at_constant, at_zero], at_start)
    return np.array(
        [_bound(problem, *one) for one in zip(np.ravel(means), at_constant, at_zero, strict=False)]
    )


def _bound(problem: Problem, y_mean: float, at_constant: float, at_zero: float) -> float:
    of_constant, of_zero = _SHARES[problem.dataset.dtype]
    squares = 2 * (problem.loss.typical_curvature(y_mean) or 1.0)
    return max(
        of_constant * math.sqrt(squares * max(at_constant, 0)),
        of_zero * math.sqrt(squares * at_zero),
    )
