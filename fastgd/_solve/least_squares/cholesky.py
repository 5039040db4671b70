"""The inverse Hessian of least squares, by pivoted Cholesky factorisation of XᵀX.

    basisᵀ @ Hessian @ basis = I,  so a Newton step is  -basis @ basisᵀ @ gradient.

Forming XᵀX squares the condition number, so the factorisation stops at columns that nearly depend
on the others. Their components orthogonal to the basis are recomputed from X and factorised in
turn, as in Cholesky QR with reorthogonalisation. Directions that stay within the data's rounding
error are ties: the numerical null space of X. The basis is made orthogonal to them, so steps from
zero end at the optimum of least norm.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, qr, solve_triangular

from ..._data.dataset import SMALLEST_VALUE, Dataset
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

# A pivot under this fraction of its column's mean square has too few correct digits to use.
_SMALLEST_PIVOT = 1e-9
# In units of X's precision. A direction that varies less needs coefficients so large that rounding
# them would spoil the fit.
_USABLE_DEVIATION = 0.3
_GRADIENT_ERROR = 1e-11  # the relative error of a gradient that is computed from XᵀX


class InverseHessian(NamedTuple):
    basis: Array  # (size, rank)
    needs_rows: bool = False  # whether it has directions that XᵀX does not resolve
    misses_signal: bool = False  # whether y depends on a direction that had to be left out
    ties: Array | None = None  # (size, k): those directions, if there are any
    depends_on_y: bool = False  # whether another y might have given another basis


def factorise(
    dataset: Dataset, l2: float, is_free: Array, original: Dataset | None = None
) -> InverseHessian:
    """Return the inverse Hessian over the free parameters, and build `dataset.stats`.

    If the dataset is a reweighted `original`, that decides which columns are tiny.
    """
    dataset.build_stats()
    stats, noise = dataset.stats, noise_deviations(dataset, original)
    assert stats is not None
    basis, dependent = _factorise_gram(dataset, stats, l2, is_free, noise)
    if not dependent.size:
        return InverseHessian(basis)
    if l2:  # a tiny penalty would blur the ties, so find them without it
        basis, dependent = _factorise_gram(dataset, stats, 0.0, is_free, noise)

    gram_rank, start = basis.shape[1], best_intercept(dataset)
    rhs = -evaluate_stats(stats, start).gradient  # of the normal equations
    resolution = (_USABLE_DEVIATION * EPSILON[dataset.dtype] + SUM_ERROR) * dataset.column_sizes
    if not dataset.has_rows:
        resolution[dataset.ones :] += GRAM_RESOLUTION * np.sqrt(stats.matrix.diagonal())
    depends_on_y = False
    while dependent.size:
        # The last row and column of `gram` are for the residuals of the best fit on the basis.
        theta = start + basis @ (rhs @ basis)
        products, gradients = dataset.project(np.column_stack([dependent, theta]))
        overlaps = basis.T @ gradients
        gram, dependent = products - overlaps.T @ overlaps, dependent - basis @ overlaps[:, :-1]
        errors, squares = _SMALLEST_PIVOT * products.diagonal()[:-1], dependent * dependent
        dof = dataset.effective_rows - basis.shape[1]
        new, rest = _whiten(gram[:-1, :-1].copy(), errors + (noise + resolution) ** 2 @ squares)
        if not new.size:
            tolerances = errors + resolution**2 @ squares
            depends_on_y |= bool((gram.diagonal()[:-1] > tolerances).any())
            new, rest = _whiten_significant(dataset, gram, tolerances, dof)
        if not new.size:
            break
        basis, dependent = np.hstack([basis, dependent @ new]), dependent @ rest

    ties, misses_signal = dependent, False
    if ties.size:
        misses_signal = _misses_signal(dataset, ties, gram, dof)
        penalised = _add_penalty(basis, l2, dataset.ones)
        theta, deviations = penalised @ (rhs @ penalised), np.abs(gram.diagonal()[:-1]) ** 0.5
        basis, has_skipped = _project_out_ties(dataset, basis, ties, deviations, theta)
        depends_on_y |= has_skipped or misses_signal
    needs_rows = basis.shape[1] > gram_rank
    basis = _add_penalty(basis, l2, dataset.ones)
    return InverseHessian(
        basis, needs_rows, misses_signal, ties if ties.size else None, depends_on_y
    )


def factorise_if_regular(dataset: Dataset, l2: float, is_free: Array) -> Array | None:
    """Return the basis of `factorise` if XᵀX alone resolves every direction, and otherwise None."""
    dataset.build_stats()
    assert dataset.stats is not None
    # A column that is free elsewhere may be all zeros here, and a tolerance must be positive.
    noise = np.maximum(noise_deviations(dataset), SMALLEST_VALUE)
    basis, dependent = _factorise_gram(dataset, dataset.stats, l2, is_free, noise)
    return None if dependent.size else basis


def _whiten(gram: Array, tolerances: Array) -> tuple[Array, Array]:
    """Orthonormalise some vectors by pivoted Cholesky on their Gram matrix, which is overwritten.

    Return two matrices of combinations of the vectors. The first are orthonormal. The second are
    orthogonal to those, and are what is left of the vectors whose pivots are under `tolerances`.
    """
    n, scales = len(gram), tolerances**-0.5
    gram *= scales
    gram *= scales[:, np.newaxis]
    if not gram.diagonal().max(initial=0) > 1:  # LAPACK does not test its first pivot
        return np.zeros((n, 0)), np.diag(scales)
    factor, order, rank, _ = lapack.dpstrf(gram.T, tol=1.0, overwrite_a=True)
    combinations = np.tril(lapack.dtrtri(factor[:rank, :rank], overwrite_c=True)[0].T).T
    if rank < n:
        above = np.hstack([combinations, -combinations @ factor[:rank, rank:]])
        combinations = np.vstack([above, np.eye(n - rank, n, rank)])
    combinations = combinations[order.argsort()]
    combinations *= scales[:, np.newaxis]
    return combinations[:, :rank], combinations[:, rank:]


def _factorise_gram(
    dataset: Dataset, stats: SufficientStats, l2: float, is_free: Array, noise: Array
) -> tuple[Array, Array]:
    """Return the basis that XᵀX resolves, and the nearly dependent directions that remain.

    Columns are first centred, by subtracting multiples of the most nearly constant one.
    """
    size, ones, means = dataset.size, dataset.ones, dataset.column_moments()[0]
    hessian = np.zeros((size, size))
    hessian[ones:, ones:] = stats.matrix.toarray() if is_sparse(stats.matrix) else stats.matrix
    hessian.flat[ones * (size + 1) :: size + 1] += l2
    tolerances = _SMALLEST_PIVOT * hessian.diagonal() + noise * noise
    if l2:  # where a tiny l2 is the only curvature, steps would magnify the gradient's rounding
        tolerances += np.minimum(2 * l2, _SMALLEST_PIVOT * dataset.column_sizes**2)
    hessian[ones:, ones:] -= stats.offsets * stats.offsets[:, np.newaxis]

    if ones:
        constant, centres = 0, np.append(0.0, means[1:])
        hessian[0, 0], tolerances[0] = 1.0, _SMALLEST_PIVOT
    else:
        squares = np.abs(hessian.diagonal()) + means * means + noise * noise
        constant = int(np.argmax(np.where(is_free, means * means / squares, -1)))
        centres = means * (means[constant] / squares[constant])
        centres[constant] = 0
        hessian -= centres * hessian[:, constant, np.newaxis]
        hessian -= centres[:, np.newaxis] * hessian[constant]
        means = means - centres * means[constant]
        hessian += means * means[:, np.newaxis]
        tolerances += centres * centres * tolerances[constant] + _SMALLEST_PIVOT * means * means

    if is_free.all():
        found = _whiten(hessian, tolerances)
    else:
        new, rest = _whiten(hessian[np.ix_(is_free, is_free)], tolerances[is_free])
        found = np.zeros((size, new.shape[1])), np.zeros((size, rest.shape[1]))
        found[0][is_free], found[1][is_free] = new, rest
    for directions in found:
        directions[constant] -= centres @ directions
    return found


def _whiten_significant(
    dataset: Dataset, gram: Array, tolerances: Array, dof: float
) -> tuple[Array, Array]:
    """Like `_whiten`, but keep only the vectors that y depends on, by forward selection.

    The last row of `gram` is for the residuals, which have `dof` degrees of freedom.
    """
    cross, variance, gram = gram[-1, :-1].copy(), gram[-1, -1], gram[:-1, :-1]
    whitened = _whiten(gram.copy(), tolerances)
    count, decrease_left = whitened[0].shape[1], np.sum((cross @ whitened[0]) ** 2)
    if dof > count:  # estimate the noise from the full model, if that leaves any residuals
        variance, dof = variance - decrease_left, dof - count
    threshold = f_test_threshold(dataset, variance, dof, max(count, 1))

    chosen: list[int] = []
    squares, factor = gram.diagonal().copy(), np.zeros((count, len(gram)))
    for row in range(count):
        decreases = np.where(squares > tolerances, cross * cross / squares, 0.0)
        j = int(decreases.argmax())
        if not decreases[j] > threshold:
            if decrease_left > f_test_threshold(dataset, variance, dof, 1, count - row):
                return whitened  # the others are significant together, though none is alone
            break
        factor[row] = (gram[j] - factor[:row, j] @ factor[:row]) / np.sqrt(squares[j])
        cross -= cross[j] / factor[row, j] * factor[row]
        squares, decrease_left = squares - factor[row] ** 2, decrease_left - decreases[j]
        chosen.append(j)
    axes = np.eye(len(gram))
    new, rest = _whiten(gram[np.ix_(chosen, chosen)], tolerances[chosen])
    return axes[:, chosen] @ new, np.hstack([axes[:, chosen] @ rest, np.delete(axes, chosen, 1)])


def _misses_signal(dataset: Dataset, ties: Array, gram: Array, dof: float) -> bool:
    """Return whether y depends on ties that a float32 theta, or XᵀX alone, cannot resolve."""
    sizes, pivots = np.sqrt(dataset.column_sizes**2 @ ties**2), gram.diagonal()[:-1]
    if dataset.dtype != FLOAT64:
        resolution = SUM_ERROR if dataset.has_rows else GRAM_RESOLUTION
        tolerances = (resolution * sizes) ** 2 + _SMALLEST_PIVOT * pivots
        return _whiten_significant(dataset, gram, tolerances, dof)[0].size > 0
    if dataset.has_rows:
        return False
    deviations = np.sqrt(dataset.column_moments()[1] @ ties**2)
    is_unresolved = pivots <= (GRAM_RESOLUTION * deviations) ** 2
    errors = (_GRADIENT_ERROR * deviations + NOISE[FLOAT64] * sizes) * _y_rms(dataset)
    return bool((is_unresolved & (np.abs(gram[-1, :-1]) > errors)).any())


def _project_out_ties(
    dataset: Dataset, basis: Array, ties: Array, deviations: Array, theta: Array
) -> tuple[Array, bool]:
    """Return the basis with its coefficients orthogonal to the ties', and whether any is skipped.

    X @ tie is not exactly 0: it has a root mean square of `deviations`. So a tie is skipped if
    projecting it out of theta would change the predictions, as with columns in very unequal units.
    """
    ones, terms = dataset.ones, np.abs(ties) * dataset.column_sizes[:, np.newaxis]
    # Zero the entries that are only rounding error. For a tiny column they would dominate the norm.
    errors = deviations / 2 + NOISE[FLOAT64] * terms.max(axis=0)
    is_kept = terms >= np.minimum(errors, terms[ones:].max(axis=0))
    ties = np.where(is_kept, ties, 0.0)
    effects = deviations + EPSILON[dataset.dtype] * np.linalg.norm(terms, axis=0)
    # A zeroed entry may have been real, and the tie is then that much further from flat.
    effects = np.maximum(effects, np.linalg.norm(terms * ~is_kept, axis=0))
    accepted_error = ACCEPTED_ERROR[dataset.dtype] / 3 * _y_rms(dataset)
    limit = max(accepted_error, 2 * prediction_rounding(dataset, theta))
    while ties.size:
        q, r = qr(ties[ones:], mode="economic", check_finite=False)
        if (is_harmless := r.diagonal() != 0).all():  # zeroing entries can make two ties one
            components = solve_triangular(r, theta[ones:] @ q, check_finite=False)
            is_harmless = np.abs(components) * effects <= limit
        if is_harmless.all():
            along_ties = ties @ solve_triangular(r, q.T @ basis[ones:], check_finite=False)
            return basis - along_ties, len(effects) < len(deviations)
        ties, effects = ties[:, is_harmless], effects[is_harmless]
    return basis, True


def _y_rms(dataset: Dataset) -> float:
    """Return y's root mean square, about its mean if there is an intercept."""
    mean, variance = dataset.y_moments()
    return math.sqrt(variance + (0.0 if dataset.ones else mean * mean))


def _add_penalty(basis: Array, l2: float, ones: int) -> Array:
    """Return the basis for the Hessian with L2 added. QR avoids squaring the condition number."""
    if not (l2 and basis.size):
        return basis
    rank = basis.shape[1]
    (r,) = qr(np.vstack([l2**0.5 * basis[ones:], np.eye(rank)]), mode="r", check_finite=False)
    return solve_triangular(r[:rank], basis.T, trans="T", check_finite=False).T
