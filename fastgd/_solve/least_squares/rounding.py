"""What rounding does to the columns of X, and to theta.

A combination of columns whose spread lies within their rounding may be noise, as a float32 sum
of two other columns is, or signal, as a column in tiny units is. Size cannot tell which. So it
is fitted only if y depends on it beyond chance.
"""

import math

import numpy as np

from ..._data.dataset import Dataset
from ..._input.convert import FLOAT32, FLOAT64, Array
from ..stopping import EPSILON, norm

# The error that computing a column may leave in it, as a share of its standard deviation.
NOISE = {FLOAT64: 1e-13, FLOAT32: 3e-6}
# A column with a spread under this may also carry the error of the largest, as a principal
# component does. Larger ones are taken for data, so that flags beside nanoseconds are fitted.
_TINY_DEVIATION = 1e-4
# The least spread that running sums show, as a share of the root mean square in them. Forming
# XᵀX squares the condition number, so this is about the root of float64's precision.
GRAM_RESOLUTION = 1e-7
SUM_ERROR = 8 * EPSILON[FLOAT64]  # the error of a sum over columns, as a share of its terms
_SIGNIFICANCE = 1e-4
# The most that predictions may differ from the optimum's, in root mean square, as a share of y's
# standard deviation. The mean squared error is then above its least by the square of this.
ACCEPTED_ERROR = {FLOAT64: 3e-5, FLOAT32: 1e-3}

_ULPS = np.arange(-256, 257)


def y_scale(dataset: Dataset) -> float:
    """Return what errors are measured against: y's standard deviation, as a rule.

    Without an intercept, even a constant y is something to fit, so its mean counts a little.
    """
    mean, variance = dataset.y_moments()
    return max(variance**0.5, 0.0 if dataset.ones else 1e-3 * abs(mean))


def best_intercept(dataset: Dataset) -> Array:
    """Return the best theta whose coefficients are all 0. From there, y's mean costs no digits."""
    theta = np.zeros(dataset.size)
    theta[: dataset.ones] = dataset.y_moments()[0]
    return theta


def noise_deviations(dataset: Dataset) -> Array:
    """Return the spread that each column may owe to rounding alone, (size,)."""
    deviations, sizes = np.sqrt(dataset.column_moments()[1]), dataset.column_sizes
    own = np.maximum(NOISE[dataset.dtype] * deviations, 2 * EPSILON[dataset.dtype] * sizes)
    noise = np.where(deviations < _TINY_DEVIATION, own[dataset.ones :].max(), own)
    return np.maximum(noise * (deviations > 0), SUM_ERROR * sizes)


def f_test_threshold(
    variance: float, degrees_of_freedom: float, n_tests: int, n_terms: int = 1
) -> float:
    """Return the fall in the mean squared error that so many terms do not give by chance.

    This is the F test, with Bonferroni's correction. `variance` is that of the residuals.
    """
    from scipy.special import fdtri

    if degrees_of_freedom < 1:
        return math.inf
    ratio = 1 / fdtri(degrees_of_freedom, n_terms, _SIGNIFICANCE / n_tests)
    return float(variance * ratio * n_terms / degrees_of_freedom)


def prediction_rounding(dataset: Dataset, theta: Array) -> float:
    """Return how finely a theta of X's dtype can state the predictions."""
    return EPSILON[dataset.dtype] * norm(theta * dataset.column_sizes)


def round_theta(dataset: Dataset, theta: Array) -> Array:
    """Return theta as X's dtype can hold it, in float64, with the mean prediction kept.

    The most nearly constant column, which is any intercept, takes up the others' rounding. Beside
    a large mean it is coarse too, so a second coefficient moves a few steps to where both fit.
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
    shifts = (rounded - theta) @ means + moves * means[second]
    values = (
        theta[constant] - shifts * means[constant] / dataset.column_sizes[constant] ** 2
    ).astype(FLOAT32)
    changes = values - theta[constant, np.newaxis]
    errors = (shifts + changes * means[constant]) ** 2
    best = np.argmin(errors + changes**2 * variances[constant] + moves**2 * variances[second])
    rounded[second] += moves[best]
    rounded[constant] = values[best]
    return rounded
