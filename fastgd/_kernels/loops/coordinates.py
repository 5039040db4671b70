"""Cyclic coordinate descent for the elastic net, on the columns of a sparse matrix.

    theta[j] = soft_threshold(variance[j] * theta[j] - gradient[j], l1) / (variance[j] + l2)

The residuals are kept up to date, so a step reads and writes one column. Centring the columns would
make them dense, so the residuals' mean is kept beside them instead.
"""

import math
from typing import NamedTuple

from ..model.update_rule import soft_threshold
from ..passes.csr import add_row, dot_row
from ..passes.layouts import SparseRows
from ..runtime.jit import inline, kernel
from ..runtime.simd import Floats, Integers


class Coordinates(NamedTuple):
    """The matrix and the residuals have each row times the root of its weight."""

    transposed: SparseRows
    means: Floats  # zeros, without an intercept
    variances: Floats  # about those
    theta: Floats
    residuals: Floats
    mean_residual: Floats  # one item


@inline
def _move(state: Coordinates, j: int, value: float) -> float:
    change = value - state.theta[j]
    if change:
        add_row(state.transposed, j, change, state.residuals)
        state.theta[j] = value
        state.mean_residual[0] += change * state.means[j]
    return change


@kernel
def sweep(
    state: Coordinates,
    columns: Integers,
    start: Floats,
    penalty: tuple[float, float, bool],
    negligible: float,
    most_sweeps: int,
) -> bool:
    """Move some columns to `start`, and descend on them. Return whether the gains have died out.

    They have once the sum of their geometric series is `negligible`. Most sweeps skip the
    coefficients that are 0, but the first and the last do not.
    """
    (l1, l2, positive), last, is_full = penalty, math.inf, True
    for i in range(columns.size):
        _move(state, columns[i], start[i])
    for _ in range(most_sweeps):
        gain = 0.0
        for j in columns:
            variance = state.variances[j]
            if variance and (is_full or state.theta[j]):
                slope = dot_row(state.transposed, j, state.residuals) / state.residuals.size
                pull = variance * state.theta[j] - slope + state.means[j] * state.mean_residual[0]
                change = _move(state, j, soft_threshold(pull, l1, positive) / (variance + l2))
                gain += change * change * (variance + l2)
        allowed = negligible * max(1 - gain / last, 1e-6)
        if is_full and gain <= allowed:
            return True
        is_full, last = gain * min(1.0, gain / last) <= 1e3 * allowed, gain
    return False
