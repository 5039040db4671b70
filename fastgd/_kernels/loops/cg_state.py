"""The state of conjugate gradients (CG), and their preconditioner, which standardises columns.

The state is a matrix `v` of padded vectors and a record of scalars, so that Python can read and
change it between calls. A step z in standardised coordinates moves theta by

    theta += scales * z,  then  theta[pivot] -= centres @ (scales * z).

The pivot is the most nearly constant column, such as the intercept. Moving it centres the others.
"""

import math
from typing import Any

import numpy as np

from ..runtime.access import load, store
from ..runtime.jit import inline, outline
from ..runtime.simd import LANES, Floats, fma
from ..runtime.vectors import dot

(
    THETA,
    GRADIENT,  # of the cost without its L1 term
    MEANS,
    VARIANCES,  # each column's variance, plus its l2
    # The Hessian is factor * (a pass's matrix) + diag(DIAGONAL) + outer(UPDATE) - outer(DOWNDATE).
    DIAGONAL,
    UPDATE,
    DOWNDATE,
    SCALES,  # 0 for a coefficient that must not move
    CENTRES,
    RESIDUAL,  # the standardised gradient
    SEARCH,  # the standardised search direction
    PROBE,  # the move of theta that the next pass multiplies by the Hessian
    PRODUCT,  # that Hessian-vector product
    # The rest are for L1.
    SIGNS,  # the orthant. 0 for inactive and unpenalised coefficients.
    INACTIVE_SCALES,  # the scales of the coefficients outside the active set
    MOVE,  # the sum of the steps not yet added to THETA, because they leave the orthant
    MOVE_PRODUCT,  # the Hessian times MOVE
) = range(17)
N_VECTORS = MOVE_PRODUCT + 1

RUNNING, REACHED_TARGET, REACHED_TOL, FLAT = range(4)

State = Any
STATE = np.dtype(
    [
        ("l2", "f8"),
        ("positive", "?"),  # whether parameters with an l1 stay at 0 or more
        ("factor", "f8"),
        ("is_on_rows", "i8"),  # whether passes read X, and so give a curvature as ‖X @ PROBE‖²
        ("least_curvature", "f8"),  # a curvature under the first times ‖SEARCH‖², plus the second
        ("mean_rounding", "f8"),  # times ‖PROBE * MEANS‖², is taken for rounding error
        ("target", "f8"),  # stop when the standardised gradient's norm is this small
        ("noise", "f8"),  # the rounding error in the gradient, for a column of unit size
        ("tol", "f8"),  # stop when the plain gradient's norm is this small. Negative for never.
        ("most_products", "i8"),
        ("n_products", "i8"),
        ("status", "i8"),
        ("cost", "f8"),
        ("is_uncentred", "i8"),  # whether to ignore the means, and have no pivot
        ("pivot", "i8"),
        ("n_free", "i8"),  # nonzero SCALES
        ("n_steps", "i8"),  # since the last restart
        ("squares", "f8"),  # ‖RESIDUAL‖²
        ("inactive_squares", "f8"),  # the same for inactive coefficients' least subgradient
        ("first_squares", "f8"),  # `squares` at the last restart
        ("release_ratio", "f8"),  # the active set grows once inactive_squares > patience * squares
        ("projects_at_once", "i8"),  # whether to project as soon as MOVE leaves the orthant
        ("has_left_orthant", "i8"),  # whether it has left
        ("best_change", "f8"),  # in the cost, for the next step or projection to beat
        ("to_boundary", "f8"),  # the fraction of MOVE at which a coefficient first reaches 0
        ("fraction", "f8"),  # of MOVE that the projected search is trying
        ("tries", "i8"),  # that the projected search has left. 0 outside one.
    ],
    align=True,
)


def initial_state() -> State:
    state = np.zeros(1, STATE)[0]
    state["tol"] = -1.0
    return state


@outline
def standardise(v: Floats, state: State, l1: Floats | None) -> None:
    """Choose the pivot, and set SCALES and CENTRES. They whiten X if its columns are uncorrelated.

    CENTRES are then the columns' regressions on the pivot, and SCALES normalise their residuals.
    """
    means, variances = v[MEANS], v[VARIANCES]
    pivot, mean, variance = 0, 0.0, 1.0
    for j in range(means.size):
        can_pivot = not state.is_uncentred if l1 is None else l1[j] == 0 or v[THETA, j] != 0
        if can_pivot and means[j] and variances[j] / means[j] ** 2 * mean**2 <= variance:
            pivot, mean, variance = j, means[j], variances[j]
    square = mean * mean + variance
    for j in range(means.size):
        residual = variances[j] + (
            0.0 if state.is_uncentred else means[j] ** 2 * (variance / square)
        )
        is_penalised = state.l2 > 0 if l1 is None else l1[j] > 0
        if j == pivot and mean:
            residual = square
        elif is_penalised and variances[j] == state.l2:  # constant: scale by its size instead
            residual += means[j] ** 2
        v[SCALES, j] = 1 / math.sqrt(residual) if residual else 0.0
        v[CENTRES, j] = means[j] * (mean / square)
    v[CENTRES, pivot], state.pivot = 0.0, pivot


@inline
def add_standardised(v: Floats, state: State, factor: float, gradient: Floats) -> None:
    """Standardise a gradient, and add a multiple of it to RESIDUAL."""
    shift = -gradient[state.pivot]
    for j in range(0, gradient.size, LANES):
        centred = fma(shift, load(v[CENTRES], j), load(gradient, j))
        store(v[RESIDUAL], j, fma(load(v[SCALES], j) * factor, centred, load(v[RESIDUAL], j)))


@outline
def set_direction(v: Floats, state: State, beta: float) -> None:
    """Set SEARCH to beta * SEARCH - RESIDUAL, and PROBE to the move of theta that it stands for."""
    for j in range(0, v.shape[1], LANES):
        search = load(v[SEARCH], j) * beta - load(v[RESIDUAL], j)
        store(v[SEARCH], j, search)
        store(v[PROBE], j, search * load(v[SCALES], j))
    v[PROBE, state.pivot] -= dot(v[CENTRES], v[PROBE])
