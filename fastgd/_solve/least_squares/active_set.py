"""The lasso on a small dense matrix, by Osborne, Presnell and Turlach's active-set method (2000).

    minimise  ‖residuals + A @ (theta - start)‖² / 2 + l1 @ |theta|

Each step solves for the active coefficients with their signs fixed, and stops where the first
reaches 0, which drops it. If none does, the coefficient that most violates optimality is added.
Steps come from an updated QR factorisation, so ill conditioning does not add to their number.
"""

import numpy as np
from scipy.linalg import qr, qr_delete, qr_insert, solve_triangular

from ..._input.convert import Array
from ..stopping import norm

_RANK_TOLERANCE = 1e-13  # a column is dependent if at most this fraction lies outside the span
_GRADIENT_ROUNDING = 1e-15
_STEPS_PER_COLUMN = 20


def solve_lasso(
    A: Array, residuals: Array, start: Array, l1: Array, positive: bool = False
) -> tuple[Array, float]:
    """Return the minimiser, and the decrease in the cost, which is inf if the steps ran out.

    With `positive`, coefficients that have an l1 stay at 0 or more.
    """
    norms = np.linalg.norm(A, axis=0)
    cost = residuals @ residuals / 2 + l1 @ np.abs(start)
    q, r, active = _independent_columns(A, norms, (start != 0) | (l1 == 0))
    theta = np.zeros(len(start))
    theta[active] = start[active]
    residuals, signs, is_excluded = residuals + A @ (theta - start), np.sign(theta), norms == 0
    for _ in range(_STEPS_PER_COLUMN * len(theta)):
        l1_term = solve_triangular(r, (l1 * signs)[active], trans="T", check_finite=False)
        q_step = -(residuals @ q + l1_term)
        step = solve_triangular(r, q_step, check_finite=False)
        t, k = _first_zero(theta[active], step * (l1[active] > 0), signs[active])
        theta[active] += min(t, 1.0) * step
        residuals = residuals + min(t, 1.0) * (q @ q_step)
        if t <= 1:
            is_excluded[active[k]] = t == 0  # it entered by rounding error, and would cycle
            theta[active.pop(k)], (q, r) = 0.0, _drop_column(q, r, k)
            continue

        # Remove the residuals' rounding error along q, which columns of large norm would magnify.
        residuals -= q @ (residuals @ q + l1_term)
        gradient = residuals @ A
        pulls = np.where(positive & (l1 > 0), -gradient, np.abs(gradient))
        violations = pulls - l1 - _GRADIENT_ROUNDING * norm(residuals) * norms
        violations[active], violations[is_excluded] = 0, 0
        j = int(violations.argmax())
        if not violations[j] > 0:
            return theta, cost - residuals @ residuals / 2 - l1 @ np.abs(theta)
        signs[j], projection = -np.sign(gradient[j]), A[:, j] @ q
        if norm(A[:, j] - q @ projection) <= _RANK_TOLERANCE * norms[j]:
            # Column j is dependent, so swap it for an active one, along a null direction of A.
            step = -signs[j] * solve_triangular(r, projection, check_finite=False)
            t, k = _first_zero(theta[active], step * (l1[active] > 0), signs[active])
            if not t < np.inf or l1[j] + (l1 * signs)[active] @ step > -1e-9 * l1[j]:
                is_excluded[j] = True
                continue
            theta[active] += t * step
            theta[j], theta[active.pop(k)], (q, r) = t * signs[j], 0.0, _drop_column(q, r, k)
        q, r = _append_column(q, r, A[:, j])
        active.append(j)
    return theta, np.inf


def _independent_columns(
    A: Array, norms: Array, is_wanted: Array
) -> tuple[Array, Array, list[int]]:
    """Return the QR factors of a largest independent set of wanted columns, and their indices."""
    wanted = np.flatnonzero(is_wanted & (norms > 0))
    q, r, order = qr(A[:, wanted] / norms[wanted], mode="economic", pivoting=True)
    rank = np.count_nonzero(np.abs(r.diagonal()) > _RANK_TOLERANCE)
    active = wanted[order[:rank]]
    return q[:, :rank], r[:rank, :rank] * norms[active], active.tolist()


def _first_zero(values: Array, step: Array, signs: Array) -> tuple[float, int]:
    """The ratio test: return the least t at which values + t * step has a zero, and its index."""
    lengths = np.append(np.where(signs * step < 0, np.abs(values / step), np.inf), np.inf)
    return lengths.min(), int(lengths.argmin())


def _append_column(q: Array, r: Array, column: Array) -> tuple[Array, Array]:
    if not len(r):
        return qr(column[:, np.newaxis], mode="economic")
    return qr_insert(q, r, column, len(r), "col", rcond=0.0, check_finite=False)


def _drop_column(q: Array, r: Array, k: int) -> tuple[Array, Array]:
    size = len(r) - 1  # SciPy takes a square q for a full QR, and keeps it square
    q, r = qr_delete(q, r, k, which="col", overwrite_qr=True, check_finite=False)
    return q[:, :size], r[:size]
