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
    GRAM_RESOLUTION,
    NOISE,
    SUM_ERROR,
    best_intercept,
    f_test_threshold,
    noise_deviations,
    prediction_rounding,
)
from .surrogate import evaluate_stats

# A pivot under this share of its column's sum of squares has too few digits left to use.
SMALLEST_PIVOT = 1e-9
# Under this share of one rounding error, rounding theta would cost more than a direction gains.
_USABLE_DEVIATION = 0.3
# A gradient this large, along a direction that running sums cannot show, hides a gain.
_GRADIENT_ERROR = 1e-11


class InverseHessian(NamedTuple):
    basis: Array  # (size, rank)
    needs_rows: bool = False  # whether it has directions that XᵀX does not show
    misses_signal: bool = False  # whether y depends on a direction that is too fine to use


def factorise(dataset: Dataset, l2: float, is_free: Array) -> InverseHessian:
    """Return the inverse Hessian for the parameters that are free, and 0 for the rest."""
    dataset.build_stats()
    assert dataset.stats is not None
    stats, noise = dataset.stats, noise_deviations(dataset)
    basis, dependent = _factorise_gram(dataset, stats, l2, is_free, noise)
    if not dependent.size:
        return InverseHessian(basis)
    if l2:  # ties belong to the data, and a tiny penalty would only blur them
        basis, dependent = _factorise_gram(dataset, stats, 0.0, is_free, noise)

    rank, rhs = basis.shape[1], -evaluate_stats(stats, best_intercept(dataset)).gradient
    resolution = (_USABLE_DEVIATION * EPSILON[dataset.dtype] + SUM_ERROR) * dataset.column_sizes
    if not dataset.has_rows:
        resolution[dataset.ones :] += GRAM_RESOLUTION * np.sqrt(stats.matrix.diagonal())
    while dependent.size:
        # The last row and column are for the residuals of the best fit on the basis.
        theta = best_intercept(dataset) + basis @ (rhs @ basis)
        products, gradients = dataset.project(np.column_stack([dependent, theta]))
        overlaps = basis.T @ gradients
        gram, dependent = products - overlaps.T @ overlaps, dependent - basis @ overlaps[:, :-1]
        imprecise, squares = SMALLEST_PIVOT * products.diagonal()[:-1], dependent * dependent
        new, left = _whiten(gram[:-1, :-1].copy(), imprecise + (noise + resolution) ** 2 @ squares)
        dof = dataset.effective_rows - basis.shape[1]
        if not new.size:
            new, left = _whiten_significant(gram, imprecise + resolution**2 @ squares, dof, stats)
        if not new.size:
            break
        basis, dependent = np.hstack([basis, dependent @ new]), dependent @ left

    misses_signal = False
    if dependent.size:
        misses_signal = _misses_signal(dataset, stats, dependent, gram, dof)
        penalised = _add_penalty(basis, l2, dataset.ones)
        theta, deviations = penalised @ (rhs @ penalised), np.abs(gram.diagonal()[:-1]) ** 0.5
        basis = _project_out_ties(dataset, basis, dependent, deviations, theta)
    return InverseHessian(
        _add_penalty(basis, l2, dataset.ones), basis.shape[1] > rank, misses_signal
    )


def _whiten(gram: Array, tolerances: Array) -> tuple[Array, Array]:
    """Split the vectors of a Gram matrix, which is overwritten, into two sets of combinations.

    The first is orthonormal. The second is orthogonal to it, with squares under their `floors`.
    """
    n, scales = len(gram), tolerances**-0.5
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


def _factorise_gram(
    dataset: Dataset, stats: SufficientStats, l2: float, is_free: Array, noise: Array
) -> tuple[Array, Array]:
    """Return the basis that XᵀX gives, and the directions that it leaves.

    Columns are first centred, by subtracting multiples of the one that is most nearly constant.
    """
    size, ones, means = dataset.size, dataset.ones, dataset.column_moments()[0]
    hessian = np.zeros((size, size))
    hessian[ones:, ones:] = stats.matrix.toarray() if is_sparse(stats.matrix) else stats.matrix
    hessian.flat[ones * (size + 1) :: size + 1] += l2
    tolerances = SMALLEST_PIVOT * hessian.diagonal() + noise * noise
    if l2:  # a tiny one must not pass for curvature, which rounding in the gradient would swamp
        tolerances += np.minimum(2 * l2, SMALLEST_PIVOT * dataset.column_sizes**2)
    hessian[ones:, ones:] -= stats.offsets * stats.offsets[:, np.newaxis]

    squares = np.abs(hessian.diagonal()) + means * means + noise * noise
    constant = 0 if ones else int(np.argmax(np.where(is_free, means * means / squares, -1)))
    centres = means * (1.0 if ones else means[constant] / squares[constant])
    centres[constant] = 0
    if ones:
        hessian[0, 0] = tolerances[0] = 1.0
        tolerances[0] *= SMALLEST_PIVOT
    else:
        hessian -= centres * hessian[:, constant, np.newaxis]
        hessian -= centres[:, np.newaxis] * hessian[constant]
        means = means - centres * means[constant]
        hessian += means * means[:, np.newaxis]
        tolerances += centres * centres * tolerances[constant] + SMALLEST_PIVOT * means * means

    if is_free.all():
        found = _whiten(hessian, tolerances)
    else:
        some = _whiten(hessian[np.ix_(is_free, is_free)], tolerances[is_free])
        found = np.zeros((size, some[0].shape[1])), np.zeros((size, some[1].shape[1]))
        found[0][is_free], found[1][is_free] = some
    for directions in found:
        directions[constant] -= centres @ directions
    return found


def _whiten_significant(
    gram: Array, tolerances: Array, dof: float, stats: SufficientStats
) -> tuple[Array, Array]:
    """Like `_whiten`, for the directions that y depends on, found by forward selection.

    The last row of `gram` is for the residuals, which have `n_rows` degrees of freedom.
    """
    cross, variance, gram = gram[-1, :-1].copy(), gram[-1, -1], gram[:-1, :-1]
    whitened = _whiten(gram.copy(), tolerances)
    count, decrease_left = whitened[0].shape[1], np.sum((cross @ whitened[0]) ** 2)
    if dof > count:  # else no rows are left to measure the noise beside them all
        variance, dof = variance - decrease_left, dof - count
    variance = max(variance, GRAM_RESOLUTION**2 * stats.y_variance)
    threshold = f_test_threshold(variance, dof, max(count, 1))

    chosen: list[int] = []
    squares, factor = gram.diagonal().copy(), np.zeros((count, len(gram)))
    for row in range(count):
        decreases = np.where(squares > tolerances, cross * cross / squares, 0.0)
        j = int(decreases.argmax())
        if not decreases[j] > threshold:
            if decrease_left > f_test_threshold(variance, dof, 1, count - row):
                return whitened  # the others matter together, though none does alone
            break
        factor[row] = (gram[j] - factor[:row, j] @ factor[:row]) / np.sqrt(squares[j])
        cross -= cross[j] / factor[row, j] * factor[row]
        squares, decrease_left = squares - factor[row] ** 2, decrease_left - decreases[j]
        chosen.append(j)
    axes = np.eye(len(gram))
    new, left = _whiten(gram[np.ix_(chosen, chosen)], tolerances[chosen])
    return axes[:, chosen] @ new, np.hstack([axes[:, chosen] @ left, np.delete(axes, chosen, 1)])


def _misses_signal(
    dataset: Dataset, stats: SufficientStats, ties: Array, gram: Array, dof: float
) -> bool:
    """Return whether y depends on ties that a float32 theta, or running sums, cannot resolve."""
    sizes = np.sqrt(dataset.column_sizes**2 @ ties**2)
    if dataset.dtype != FLOAT64:
        tolerances = ((SUM_ERROR if dataset.has_rows else GRAM_RESOLUTION) * sizes) ** 2
        return bool(
            _whiten_significant(
                gram, tolerances + SMALLEST_PIVOT * gram.diagonal()[:-1], dof, stats
            )[0].size
        )
    if dataset.has_rows:
        return False
    lengths = np.sqrt(dataset.column_moments()[1] @ ties**2)
    is_unresolved = gram.diagonal()[:-1] <= (GRAM_RESOLUTION * lengths) ** 2
    errors = (_GRADIENT_ERROR * lengths + NOISE[FLOAT64] * sizes) * _y_rms(dataset)
    return bool((is_unresolved & (np.abs(gram[-1, :-1]) > errors)).any())


def _project_out_ties(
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
        ACCEPTED_ERROR[dataset.dtype] / 3 * _y_rms(dataset),
        2 * prediction_rounding(dataset, theta),
    )
    while ties.size:
        q, r = qr(ties[ones:], mode="economic", check_finite=False)
        is_harmless = (
            np.abs(solve_triangular(r, theta[ones:] @ q, check_finite=False)) * effects <= limit
        )
        if is_harmless.all():
            return basis - ties @ solve_triangular(r, q.T @ basis[ones:], check_finite=False)
        ties, effects = ties[:, is_harmless], effects[is_harmless]
    return basis


def _y_rms(dataset: Dataset) -> float:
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
