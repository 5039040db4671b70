"""Tolerances for rounding error in the columns of X, in theta and in the predictions.

A combination of columns that varies no more than their rounding error may be noise, as when one
is a float32 sum of two others. It may also be signal, as when a column is in tiny units. Its size
cannot tell which, so it is fitted only if an F test shows that y depends on it.
"""

import math

import numpy as np
lazy from scipy.special import fdtri

from ..._data.dataset import Dataset
from ..._input.convert import FLOAT32, FLOAT64, Array
from ..stopping import EPSILON, norm

# The error that an earlier calculation may have left in a column, over its standard deviation.
NOISE = {FLOAT64: 1e-13, FLOAT32: 3e-6}
# A column with a standard deviation under this may carry the largest column's error, as principal
# components do. Others may not, or a flag would count as noise beside a time in nanoseconds.
TINY_DEVIATION = 1e-4
# The smallest relative standard deviation that XᵀX resolves. Forming XᵀX squares the condition
# number, so this is about the square root of float64's precision.
GRAM_RESOLUTION = 1e-7
SUM_ERROR = 8 * EPSILON[FLOAT64]  # of a sum over columns, relative to its terms
_SIGNIFICANCE = 1e-4
# The largest root mean square distance from the optimum's predictions, relative to `y_scale`.
ACCEPTED_ERROR = {FLOAT64: 3e-5, FLOAT32: 1e-3}

_ULPS = np.arange(-256, 257)  # the offsets that `round_theta` tries


def y_scale(dataset: Dataset) -> float:
    """Return y's standard deviation, which tolerances are relative to.

    Without an intercept even a constant y must be fitted, so the mean sets a lower limit.
    """
    mean, variance = dataset.y_moments()
    return max(variance**0.5, 0.0 if dataset.ones else 1e-3 * abs(mean))


def best_intercept(dataset: Dataset) -> Array:
    """Return theta with y's mean as any intercept, so that a large mean cannot swamp gradients."""
    theta = np.zeros(dataset.size)
    theta[: dataset.ones] = dataset.y_moments()[0]
    return theta


def noise_deviations(dataset: Dataset, original: Dataset | None = None) -> Array:
    """Return the standard deviation that each column could owe to rounding error alone.

    A column that only working weights make tiny, and is not so in the `original`, is no noise.
    """
    deviations, sizes = np.sqrt(dataset.column_moments()[1]), dataset.column_sizes
    own = np.maximum(NOISE[dataset.dtype] * deviations, 2 * EPSILON[dataset.dtype] * sizes)
    is_tiny = deviations < TINY_DEVIATION
    if original is not None and is_tiny[dataset.ones :].any():
        is_tiny &= original.column_moments()[1] < TINY_DEVIATION**2
    noise = np.where(is_tiny, own[dataset.ones :].max(), own)
    return np.maximum(noise * (deviations > 0), SUM_ERROR * sizes)


def f_test_threshold(
    dataset: Dataset, variance: float, dof: float, n_tests: int, n_terms: int = 1
) -> float:
    """Return the decrease in the mean squared error at which `n_terms` more terms are significant.

    This is the F test with Bonferroni's correction. The residuals have a mean square of `variance`,
    and `dof` degrees of freedom.
    """
    if dof < 1:
        return math.inf
    variance = max(variance, GRAM_RESOLUTION**2 * dataset.y_moments()[1])
    critical_value = 1 / fdtri(dof, n_terms, _SIGNIFICANCE / n_tests)
    return float(variance * critical_value * n_terms / dof)


def prediction_rounding(dataset: Dataset, theta: Array) -> float:
    """Return the error in the predictions that rounding theta to X's dtype may cause."""
    return EPSILON[dataset.dtype] * norm(theta * dataset.column_sizes)


def round_theta(dataset: Dataset, theta: Array) -> Array:
    """Round theta to X's dtype, keeping the mean prediction, and return it in float64.

    The coefficient of the most nearly constant column, such as the intercept, absorbs the others'
    rounding errors. If it is large it is coarse too, so a second one is searched over a few ulps.
    """
    if dataset.dtype == FLOAT64:
        return theta
    rounded, (means, variances) = theta.astype(FLOAT32).astype(FLOAT64), dataset.column_moments()
    terms = np.abs(theta * means)
    if not 0 < terms.max() < math.inf or not np.isfinite(rounded).all():
        return rounded
    constant = int(np.argmin(np.where(terms, variances / means**2, np.inf)))
    terms[constant], rounded[constant] = 0, theta[constant]
    second = int(terms.argmax())
    moves = np.zeros(1)
    if terms.any():
        candidates = rounded[second] + _ULPS * float(np.spacing(np.float32(theta[second])))
        moves = candidates.astype(FLOAT32) - rounded[second]
    shifts = (rounded - theta) @ means + moves * means[second]  # of the mean prediction
    corrections = shifts * means[constant] / dataset.column_sizes[constant] ** 2
    values = (theta[constant] - corrections).astype(FLOAT32)
    changes = values - theta[constant, np.newaxis]
    errors = (shifts + changes * means[constant]) ** 2
    best = np.argmin(errors + changes**2 * variances[constant] + moves**2 * variances[second])
    rounded[second] += moves[best]
    rounded[constant] = values[best]
    return rounded
