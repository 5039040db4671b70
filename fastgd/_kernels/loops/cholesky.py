"""The normal equations of a few columns, by Cholesky factorisation."""

import math

import numpy as np

from ..runtime.jit import inline, kernel
from ..runtime.simd import Floats


@inline
def _subtract(out: Floats, factor: float, values: Floats) -> None:
    for k in range(np.uint64(out.size)):
        out[k] -= factor * values[k]


@inline
def _invert_factor(matrix: Floats) -> bool:
    """Factorise a matrix, given as its upper triangle, as L @ Lᵀ. Return whether that is possible.

    L⁻¹ is left in the lower triangle. Above the diagonal is Lᵀ, which later rows need.
    """
    for i in range(len(matrix)):
        row = matrix[i]
        row[:i] = 0.0
        for k in range(i):
            _subtract(row[: k + 1], matrix[k, i], matrix[k])
            _subtract(row[i:], matrix[k, i], matrix[k, i:])
        if not row[i] > 0:
            return False
        scale, row[i] = 1 / math.sqrt(row[i]), 1.0
        for k in range(len(row)):
            row[k] *= scale
    return True


@inline
def _solve(inverse: Floats, vector: Floats, out: Floats) -> float:
    """Set `out` to inverseᵀ @ inverse @ vector, and return ‖inverse @ vector‖²."""
    squares = 0.0
    for i in range(len(inverse)):
        row, whitened, out[i] = inverse[i], 0.0, 0.0
        for k in range(np.uint64(i + 1)):
            whitened += row[k] * vector[k]
        for k in range(np.uint64(i + 1)):
            out[k] += row[k] * whitened
        squares += whitened * whitened
    return squares


@kernel
def solve_normal_equations(
    stats: tuple[Floats, Floats, Floats, Floats, float],
    l2: float,
    limits: tuple[float, float, float, float],
    work: Floats,
    theta: Floats,
) -> bool:
    """Set theta to the optimum, and return True, if every column is far from the others' span.

    `stats` are the matrix, offsets, means, cross and y_mean of `SufficientStats`. theta has an
    intercept if it is longer than they are. `work` is (d + 2, d), and keeps the inverse factor.
    `limits` are the least share of a column's variance, and of its mean square, that the others may
    leave unexplained; and the least variance other than 0, and the largest mean square.
    """
    matrix, offsets, means, cross, y_mean = stats
    d = len(means)
    ones, inverse, vector, tolerances = theta.size - d, work[:d], work[d], work[d + 1]
    for i in range(d):
        mean = 0.0 if ones else means[i]
        for j in range(i, d):
            inverse[i, j] = matrix[i, j] - offsets[i] * offsets[j] + mean * means[j]
        variance = matrix[i, i] - offsets[i] * offsets[i]
        square = variance + means[i] * means[i]
        is_constant = variance == 0 and not ones and square > limits[2]
        if not ((variance > limits[2] or is_constant) and square < limits[3]):
            return False
        inverse[i, i] += l2
        vector[i] = cross[i] + mean * y_mean
        tolerances[i] = limits[0] * inverse[i, i] + limits[1] * square
    if not _invert_factor(inverse):
        return False
    for j in range(d):  # what is left unexplained is 1 / (the inverse Hessian's diagonal)
        diagonal = 0.0
        for i in range(j, d):
            diagonal += inverse[i, j] * inverse[i, j]
        if not diagonal * tolerances[j] < 1:
            return False
    _solve(inverse, vector, theta[ones:])
    if ones:
        theta[0] = y_mean
        for j in range(d):
            theta[0] -= means[j] * theta[1 + j]
    return True


@kernel
def measure_step(
    work: Floats, means: Floats, variances: Floats, gradient: Floats
) -> tuple[float, float]:
    """Return the Newton decrement, and the length of the standardised step, for a gradient."""
    d = len(means)
    ones, centred, step = gradient.size - d, work[d], work[d + 1]
    of_intercept, length = gradient[0] if ones else 0.0, 0.0
    for j in range(d):
        centred[j] = gradient[ones + j] - means[j] * of_intercept
    squares = _solve(work[:d], centred, step) + of_intercept * of_intercept
    for j in range(d):
        length += step[j] * step[j] * variances[j]
    return math.sqrt(squares), math.sqrt(length)
