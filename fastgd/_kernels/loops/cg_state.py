"""The state of "auto", and the standardised coordinates that it works in.

The state is a table of padded vectors and one record of numbers, so that Python can read
and change it between calls. A vector z of standardised coordinates stands for the move

    theta += scales * z,  then  theta[pivot] -= centres @ (scales * z).

The pivot is the column that is most nearly constant: the intercept, if there is one.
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
    GRADIENT,  # without L1
    MEANS,
    VARIANCES,  # each column's variance, plus its l2
    # The Hessian is factor * model + diag(DIAGONAL) + outer(PLUS) - outer(MINUS).
    DIAGONAL,
    PLUS,
    MINUS,
    SCALES,  # 0 for what is held still
    CENTRES,
    RESIDUAL,  # the standardised gradient
    SEARCH,  # the standardised direction
    PROBE,  # the move whose product with the Hessian is wanted next
    PRODUCT,
    # The rest are for L1.
    SIGNS,
    INACTIVE_SCALES,  # of the coefficients held at 0
    MOVE,  # not yet made, because it changes a sign
    MOVE_PRODUCT,
) = range(17)
N_VECTORS = MOVE_PRODUCT + 1

RUNNING, REACHED_TARGET, REACHED_TOL, FLAT = range(4)

State = Any
STATE = np.dtype(
    [
        ("l2", "f8"),
        ("factor", "f8"),
        ("is_rows", "i8"),  # whether the model's pass gives the curvature as a sum of squares
        ("flat", "f8"),  # a curvature this small is rounding
        ("grain", "f8"),  # as is this one, times the squared size of the means in a move
        ("target", "f8"),  # for the standardised gradient's norm
        ("noise", "f8"),  # in a column's gradient, from rounding, for each unit of its size
        ("tol", "f8"),  # for the gradient's own, or negative
        ("most_products", "i8"),
        ("n_products", "i8"),
        ("status", "i8"),
        ("cost", "f8"),
        ("is_uncentred", "i8"),  # whether to ignore the means, and have no pivot
        ("pivot", "i8"),
        ("n_free", "i8"),
        ("n_steps", "i8"),  # since the last restart
        ("squares", "f8"),  # of RESIDUAL
        ("inactive_squares", "f8"),  # of the slopes that coefficients held at 0 could go down
        ("first_squares", "f8"),
        ("patience", "f8"),  # how many times `squares` those must be to be freed
        ("is_careful", "i8"),  # project at the first change of sign
        ("is_across", "i8"),  # whether MOVE changes a sign
        ("lowest", "f8"),  # the best change in the cost along MOVE's way
        ("reach", "f8"),  # the share of MOVE at which a sign first changes
        ("share", "f8"),  # the share being tried
        ("tries", "i8"),  # left
    ]
)


def blank_state() -> State:
    state = np.zeros(1, STATE)[0]
    state["tol"] = -1.0
    return state


@outline
def standardise(v: Floats, state: State, l1: Floats | None) -> None:
    """Choose the pivot, and set SCALES and CENTRES to whiten columns that are uncorrelated."""
    means, variances = v[MEANS], v[VARIANCES]
    pivot, mean, spread = 0, 0.0, 1.0
    for j in range(means.size):
        is_free = not state.is_uncentred if l1 is None else l1[j] == 0 or v[THETA, j] != 0
        if is_free and means[j] and variances[j] / means[j] ** 2 * mean**2 <= spread:
            pivot, mean, spread = j, means[j], variances[j]
    square = mean * mean + spread
    for j in range(means.size):
        left = variances[j] + (0.0 if state.is_uncentred else means[j] ** 2 * (spread / square))
        is_penalised = state.l2 > 0 if l1 is None else l1[j] > 0
        if j == pivot and mean:
            left = square
        elif is_penalised and variances[j] == state.l2:  # constant, so only a penalty moves it
            left += means[j] ** 2
        v[SCALES, j] = 1 / math.sqrt(left) if left else 0.0
        v[CENTRES, j] = means[j] * (mean / square)
    v[CENTRES, pivot], state.pivot = 0.0, pivot


@inline
def add_standardised(v: Floats, state: State, factor: float, gradient: Floats) -> None:
    """Add a multiple of a gradient to RESIDUAL."""
    shift = -gradient[state.pivot]
    for j in range(0, gradient.size, LANES):
        centred = fma(shift, load(v[CENTRES], j), load(gradient, j))
        store(v[RESIDUAL], j, fma(load(v[SCALES], j) * factor, centred, load(v[RESIDUAL], j)))


@outline
def aim(v: Floats, state: State, memory: float) -> None:
    """Set SEARCH to memory * SEARCH - RESIDUAL, and PROBE to its move."""
    for j in range(0, v.shape[1], LANES):
        search = load(v[SEARCH], j) * memory - load(v[RESIDUAL], j)
        store(v[SEARCH], j, search)
        store(v[PROBE], j, search * load(v[SCALES], j))
    v[PROBE, state.pivot] -= dot(v[CENTRES], v[PROBE])
