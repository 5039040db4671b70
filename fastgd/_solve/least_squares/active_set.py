"""The lasso on a small dense matrix, by the active-set method of Osborne, Presnell and Turlach.

    minimise  ‖residuals + A @ (theta - start)‖² / 2 + l1 @ |theta|

Each step solves for the coefficients in use with their signs fixed, and stops where the first
reaches 0. Once none does, the steepest unused one joins them. The steps come from a QR
factorisation that is updated, so their number does not depend on the condition number.
"""

import numpy as np
from scipy.linalg import qr, qr_delete, qr_insert, solve_triangular

from ..._input.convert import Array
from ..stopping import norm

_DEPENDENT = 1e-13  # the share of a column that is left, if it is a combination of the others
_SLOPE_ROUNDING = 1e-15
_STEPS_PER_COLUMN = 20


def solve_lasso(A: Array, residuals: Array, start: Array, l1: Array) -> tuple[Array, float]:
    """Return theta, and how much lower the cost is there. That is inf if the steps ran out."""
    lengths, cost = np.linalg.norm(A, axis=0), residuals @ residuals / 2 + l1 @ np.abs(start)
    q, r, used = _independent_columns(A, lengths, (start != 0) | (l1 == 0))
    theta = np.zeros(len(start))
    theta[used] = start[used]
    residuals, signs, is_barred = residuals + A @ (theta - start), np.sign(theta), lengths == 0
    for _ in range(_STEPS_PER_COLUMN * len(theta)):
        pulls = solve_triangular(r, (l1 * signs)[used], trans="T", check_finite=False)
        change = -(residuals @ q + pulls)
        move = solve_triangular(r, change, check_finite=False)
        share, k = _first_zero(theta[used], move * (l1[used] > 0), signs[used])
        theta[used] += min(share, 1.0) * move
        residuals = residuals + min(share, 1.0) * (q @ change)
        if share <= 1:
            is_barred[used[k]] = not share  # its slope was only rounding, and would cycle
            theta[used.pop(k)], (q, r) = 0.0, _without(q, r, k)
            continue

        # Rounding in the residuals' part along q would be magnified by any very long columns.
        residuals -= q @ (residuals @ q + pulls)
        slopes = residuals @ A
        excess = np.abs(slopes) - l1 - _SLOPE_ROUNDING * norm(residuals) * lengths
        excess[used], excess[is_barred] = 0, 0
        j = int(excess.argmax())
        if not excess[j] > 0:
            return theta, cost - residuals @ residuals / 2 - l1 @ np.abs(theta)
        signs[j], overlap = -np.sign(slopes[j]), A[:, j] @ q
        if norm(A[:, j] - q @ overlap) <= _DEPENDENT * lengths[j]:
            # It can only take another's place, along a direction that changes no residual.
            move = -signs[j] * solve_triangular(r, overlap, check_finite=False)
            share, k = _first_zero(theta[used], move * (l1[used] > 0), signs[used])
            if not share < np.inf or l1[j] + (l1 * signs)[used] @ move > -1e-9 * l1[j]:
                is_barred[j] = True
                continue
            theta[used] += share * move
            theta[j], theta[used.pop(k)], (q, r) = share * signs[j], 0.0, _without(q, r, k)
        q, r = _with(q, r, A[:, j])
        used.append(j)
    return theta, np.inf


def _independent_columns(
    A: Array, lengths: Array, is_wanted: Array
) -> tuple[Array, Array, list[int]]:
    """Return the QR of as many of the wanted columns as are independent, and which those are."""
    wanted = np.flatnonzero(is_wanted & (lengths > 0))
    q, r, order = qr(A[:, wanted] / lengths[wanted], mode="economic", pivoting=True)
    rank = np.count_nonzero(np.abs(r.diagonal()) > _DEPENDENT)
    used = wanted[order[:rank]]
    return q[:, :rank], r[:rank, :rank] * lengths[used], used.tolist()


def _first_zero(values: Array, move: Array, signs: Array) -> tuple[float, int]:
    """Return the share of a move at which a value first reaches 0, or inf, and which it is."""
    shares = np.append(np.where(signs * move < 0, np.abs(values / move), np.inf), np.inf)
    return shares.min(), int(shares.argmin())


def _with(q: Array, r: Array, column: Array) -> tuple[Array, Array]:
    if not len(r):
        return qr(column[:, np.newaxis], mode="economic")
    return qr_insert(q, r, column, len(r), "col", rcond=0.0, check_finite=False)


def _without(q: Array, r: Array, k: int) -> tuple[Array, Array]:
    size = len(r) - 1  # a square q stays square
    q, r = qr_delete(q, r, k, which="col", overwrite_qr=True, check_finite=False)
    return q[:, :size], r[:size]
