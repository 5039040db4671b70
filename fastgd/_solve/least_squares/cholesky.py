"""The inverse Hessian of least squares, by pivoted Cholesky factorisation of XᵀX.

    basisᵀ @ Hessian @ basis = I,  so a Newton step is  -basis @ basisᵀ @ gradient.

Forming XᵀX squares the condition number, so the factorisation stops at columns that nearly
depend on the others. What is left of those columns is measured again on the rows, and factorised
in turn, as in Cholesky QR with reorthogonalisation. Directions that never rise above the data's
rounding are ties: moving along them changes no prediction. The basis is orthogonal to them, so
steps from zero end at the optimum of least norm.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, qr, solve_triangular

from ..._data.dataset import Dataset
from ..._data.sufficient_stats import SufficientStats
from ..._input.convert import FLOAT64, Array
from ..._input.sparse import is_sparse
from ..stopping import EPSILON
from .rounding import (
    ACCEPTED_ERROR,
    ARITHMETIC,
    NOISE,
    SUMS_RESOLUTION,
    best_intercept,
    f_test_gain,
    noise_levels,
    prediction_rounding,
)
from .surrogate import evaluate_stats

# A pivot under this share of its column's sum of squares has too few digits left to use.
SMALLEST_PIVOT = 1e-9
# Under this share of one rounding error, rounding theta would cost more than a direction gains.
_USABLE_SPREAD = 0.3
# A gradient this large, along a direction that running sums cannot show, hides a gain.
_HIDDEN_GRADIENT = 1e-11


class InverseHessian(NamedTuple):
    basis: Array  # (size, rank)
    needs_rows: bool = False  # whether it has directions that XᵀX does not show
    hides_gain: bool = False  # whether y depends on a direction that is too fine to use


def factorise(dataset: Dataset, l2: float, is_free: Array) -> InverseHessian:
    """Return the inverse Hessian for the parameters that are free, and 0 for the rest."""
    dataset.build_stats()
    assert dataset.stats is not None
    sums, noise = dataset.stats, noise_levels(dataset)
    basis, rest = _factorise_sums(dataset, sums, l2, is_free, noise)
    if not rest.size:
        return InverseHessian(basis)
    if l2:  # ties belong to the data, and a tiny penalty would only blur them
        basis, rest = _factorise_sums(dataset, sums, 0.0, is_free, noise)

    rank, downhill = basis.shape[1], -evaluate_stats(sums, best_intercept(dataset)).gradient
    resolution = (_USABLE_SPREAD * EPSILON[dataset.dtype] + ARITHMETIC) * dataset.column_sizes
    if not dataset.has_rows:
        resolution[dataset.ones :] += SUMS_RESOLUTION * np.sqrt(sums.matrix.diagonal())
    while rest.size:
        # The last row and column are for the residuals of the best fit on the basis.
        theta = best_intercept(dataset) + basis @ (downhill @ basis)
        products, pulls = dataset.project(np.column_stack([rest, theta]))
        overlaps = basis.T @ pulls
        gram, rest = products - overlaps.T @ overlaps, rest - basis @ overlaps[:, :-1]
        imprecise, squares = SMALLEST_PIVOT * products.diagonal()[:-1], rest * rest
        new, left = _whiten(gram[:-1, :-1].copy(), imprecise + (noise + resolution) ** 2 @ squares)
        n_rows = dataset.effective_rows - basis.shape[1]
        if not new.size:
            new, left = _significant(gram, imprecise + resolution**2 @ squares, n_rows, sums)
        if not new.size:
            break
        basis, rest = np.hstack([basis, rest @ new]), rest @ left

    hides_gain = False
    if rest.size:
        hides_gain = _hides_gain(dataset, sums, rest, gram, n_rows)
        penalised = _add_penalty(basis, l2, dataset.ones)
        theta, deviations = penalised @ (downhill @ penalised), np.abs(gram.diagonal()[:-1]) ** 0.5
        basis = _along_least_norm(dataset, basis, rest, deviations, theta)
    return InverseHessian(_add_penalty(basis, l2, dataset.ones), basis.shape[1] > rank, hides_gain)


def _whiten(gram: Array, floors: Array) -> tuple[Array, Array]:
    """Split the vectors of a Gram matrix, which is overwritten, into two sets of combinations.

    The first is orthonormal. The second is orthogonal to it, with squares under their `floors`.
    """
    n, scales = len(gram), floors**-0.5
    gram *= scales
    gram *= scales[:, np.newaxis]
    if not gram.diagonal().max(initial=0) > 1:  # LAPACK would take its first pivot untested
        return np.zeros((n, 0)), np.diag(scales)
    factor, order, rank, _ = lapack.dpstrf(gram.T, tol=1.0, overwrite_a=True)
    combinations = np.triu(lapack.dtrtri(factor[:rank, :rank])[0])
    if rank < n:
        above = np.hstack([combinations, -combinations @ factor[:rank, rank:]])
        combinations = np.vstack([above, np.eye(n - rank, n, rank)])
    combinations = combinations[order.argsort()]
    combinations *= scales[:, np.newaxis]
    return combinations[:, :rank], combinations[:, rank:]


def _factorise_sums(
    dataset: Dataset, sums: SufficientStats, l2: float, is_free: Array, noise: Array
) -> tuple[Array, Array]:
    """Return the basis that XᵀX gives, and the directions that it leaves.

    Columns are first centred, by subtracting multiples of the one that is most nearly constant.
    """
    size, ones, means = dataset.size, dataset.ones, dataset.column_moments()[0]
    hessian = np.zeros((size, size))
    hessian[ones:, ones:] = sums.matrix.toarray() if is_sparse(sums.matrix) else sums.matrix
    hessian.flat[ones * (size + 1) :: size + 1] += l2
    floors = SMALLEST_PIVOT * hessian.diagonal() + noise * noise
    if l2:  # a tiny one must not pass for curvature, which rounding in the gradient would swamp
        floors += np.minimum(2 * l2, SMALLEST_PIVOT * dataset.column_sizes**2)
    hessian[ones:, ones:] -= sums.offsets * sums.offsets[:, np.newaxis]

    squares = np.abs(hessian.diagonal()) + means * means + noise * noise
    constant = 0 if ones else int(np.argmax(np.where(is_free, means * means / squares, -1)))
    centres = means * (1.0 if ones else means[constant] / squares[constant])
    centres[constant] = 0
    if ones:
        hessian[0, 0] = floors[0] = 1.0
        floors[0] *= SMALLEST_PIVOT
    else:
        hessian -= centres * hessian[:, constant, np.newaxis]
        hessian -= centres[:, np.newaxis] * hessian[constant]
        means = means - centres * means[constant]
        hessian += means * means[:, np.newaxis]
        floors += centres * centres * floors[constant] + SMALLEST_PIVOT * means * means

    if is_free.all():
        found = _whiten(hessian, floors)
    else:
        some = _whiten(hessian[np.ix_(is_free, is_free)], floors[is_free])
        found = np.zeros((size, some[0].shape[1])), np.zeros((size, some[1].shape[1]))
        found[0][is_free], found[1][is_free] = some
    for directions in found:
        directions[constant] -= centres @ directions
    return found


def _significant(
    gram: Array, floors: Array, n_rows: float, sums: SufficientStats
) -> tuple[Array, Array]:
    """Like `_whiten`, for the directions that y depends on, found by forward selection.

    The last row of `gram` is for the residuals, which have `n_rows` degrees of freedom.
    """
    slopes, variance, gram = gram[-1, :-1].copy(), gram[-1, -1], gram[:-1, :-1]
    every = _whiten(gram.copy(), floors)
    count, gain_left = every[0].shape[1], np.sum((slopes @ every[0]) ** 2)
    if n_rows > count:  # else no rows are left to measure the noise beside them all
        variance, n_rows = variance - gain_left, n_rows - count
    variance = max(variance, SUMS_RESOLUTION**2 * sums.y_variance)
    least_gain = f_test_gain(variance, n_rows, max(count, 1))

    chosen: list[int] = []
    squares, factor = gram.diagonal().copy(), np.zeros((count, len(gram)))
    for row in range(count):
        gains = np.where(squares > floors, slopes * slopes / squares, 0.0)
        j = int(gains.argmax())
        if not gains[j] > least_gain:
            if gain_left > f_test_gain(variance, n_rows, 1, count - row):
                return every  # the others matter together, though none does alone
            break
        factor[row] = (gram[j] - factor[:row, j] @ factor[:row]) / np.sqrt(squares[j])
        slopes -= slopes[j] / factor[row, j] * factor[row]
        squares, gain_left = squares - factor[row] ** 2, gain_left - gains[j]
        chosen.append(j)
    axes = np.eye(len(gram))
    new, left = _whiten(gram[np.ix_(chosen, chosen)], floors[chosen])
    return axes[:, chosen] @ new, np.hstack([axes[:, chosen] @ left, np.delete(axes, chosen, 1)])


def _hides_gain(
    dataset: Dataset, sums: SufficientStats, ties: Array, gram: Array, n_rows: float
) -> bool:
    """Return whether y depends on ties that a float32 theta, or running sums, cannot resolve."""
    sizes = np.sqrt(dataset.column_sizes**2 @ ties**2)
    if dataset.dtype != FLOAT64:
        floors = ((ARITHMETIC if dataset.has_rows else SUMS_RESOLUTION) * sizes) ** 2
        return bool(
            _significant(gram, floors + SMALLEST_PIVOT * gram.diagonal()[:-1], n_rows, sums)[0].size
        )
    if dataset.has_rows:
        return False
    lengths = np.sqrt(dataset.column_moments()[1] @ ties**2)
    is_blurred = gram.diagonal()[:-1] <= (SUMS_RESOLUTION * lengths) ** 2
    errors = (_HIDDEN_GRADIENT * lengths + NOISE[FLOAT64] * sizes) * _y_size(dataset)
    return bool((is_blurred & (np.abs(gram[-1, :-1]) > errors)).any())


def _along_least_norm(
    dataset: Dataset, basis: Array, ties: Array, deviations: Array, theta: Array
) -> Array:
    """Return the basis with its coefficients made orthogonal to the ties'.

    A tie is flat only to rounding. It is left out if theta would go so far along it that the
    predictions change, as can happen between columns in far different units.
    """
    ones, terms = dataset.ones, np.abs(ties) * dataset.column_sizes[:, np.newaxis]
    # A term that is only rounding must go: in a tiny column's units it would look large.
    errors = deviations / 2 + NOISE[FLOAT64] * terms.max(axis=0)
    ties = np.where(terms >= np.minimum(errors, terms[ones:].max(axis=0)), ties, 0.0)
    effects = deviations + EPSILON[dataset.dtype] * np.linalg.norm(terms, axis=0)
    limit = max(
        ACCEPTED_ERROR[dataset.dtype] / 3 * _y_size(dataset),
        2 * prediction_rounding(dataset, theta),
    )
    while ties.size:
        q, r = qr(ties[ones:], mode="economic", check_finite=False)
        is_flat = (
            np.abs(solve_triangular(r, theta[ones:] @ q, check_finite=False)) * effects <= limit
        )
        if is_flat.all():
            return basis - ties @ solve_triangular(r, q.T @ basis[ones:], check_finite=False)
        ties, effects = ties[:, is_flat], effects[is_flat]
    return basis


def _y_size(dataset: Dataset) -> float:
    """Return the root mean square of what the coefficients must fit."""
    mean, variance = dataset.y_moments()
    return math.sqrt(variance + (0.0 if dataset.ones else mean * mean))


def _add_penalty(basis: Array, l2: float, ones: int) -> Array:
    """Return the basis for the Hessian plus L2's, by QR, which squares no condition number."""
    if not (l2 and basis.size):
        return basis
    rank = basis.shape[1]
    (r,) = qr(np.vstack([l2**0.5 * basis[ones:], np.eye(rank)]), mode="r", check_finite=False)
    return solve_triangular(r[:rank], basis.T, trans="T", check_finite=False).T
