"""The cost, and its gradient over all rows, one row or some rows.

These let NaN and inf through without an error, and change none of their arguments. A gradient
of CuPy, PyTorch or JAX data is in that library, and on the data's device.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._data.fast_path import (
    COST,
    GRADIENT,
    fast_pass,
    fast_row,
    fast_selection,
    small_targets_gradient,
)
from ._data.outputs import for_loss
from ._data.passes import check_threads
from ._data.selection import check_terms, selected_gradient, whole_gradient
from ._data.sources import open_dataset
from ._docstrings import with_shared_parameters
from ._input.array_api import like
from ._input.checks import check_row, check_row_weight
from ._kernels.exports import callable_from_numba
from ._model.loss import Loss
from ._model.penalty import check_penalty
from .losses import check_loss

Gradient = NDArray[np.floating[Any]]

_SQUARED, _ZERO = "squared", 0.0  # the defaults, which `is` can test faster than any check


def _single_code(loss: Any) -> Any:
    """Return a loss's code for the fast path, or () if it is for several outputs."""
    checked = check_loss(loss)
    return checked.code if checked.takes_one_output else ()


@callable_from_numba
@with_shared_parameters
def batch_gradient(
    X: ArrayLike,
    theta: ArrayLike,
    y: ArrayLike,
    *,
    loss: str | Loss = _SQUARED,
    fit_intercept: bool = False,
    sample_weight: ArrayLike | None = None,
    l2: float = _ZERO,
    n_threads: int | None = None,
) -> Gradient:
    """Return the gradient of `cost`, which by default is ``X.T @ (X @ theta - y) / m``.

    A `numba.njit` function can call this on dense arrays, with only the first three arguments.

    Parameters
    ----------
    {X}
    {theta}
    {y}
    {loss}
    {fit_intercept}
    {sample_weight}
    {l2}
    {n_threads}

    Returns
    -------
    ndarray of the shape of `theta`
        float32 if X is, and otherwise float64.

    Examples
    --------
    >>> batch_gradient([[1], [2]], [0], [1, 2])
    array([-2.5])
    """
    if n_threads is not None:
        check_threads(n_threads)
    if fit_intercept is False and sample_weight is None and l2 is _ZERO:
        code = None if loss is _SQUARED else _single_code(loss)
        if code != () and (found := fast_pass(GRADIENT, X, theta, y, n_threads, code)):
            return found[0]
        if code is None and (gradient := small_targets_gradient(X, theta, y)) is not None:
            return gradient
    terms = check_terms(loss, fit_intercept, l2, n_threads)
    return like(X, whole_gradient(X, theta, y, sample_weight, terms))


@callable_from_numba
@with_shared_parameters
def stochastic_gradient(
    x: ArrayLike,
    theta: ArrayLike,
    y: ArrayLike,
    *,
    loss: str | Loss = _SQUARED,
    fit_intercept: bool = False,
    sample_weight: ArrayLike | None = None,
    l2: float = _ZERO,
) -> Gradient:
    """Return the gradient of one row's cost, which by default is ``(x @ theta - y) * x``.

    A `numba.njit` function can call this on dense arrays, with only the first three arguments.

    Parameters
    ----------
    x : array-like or sparse matrix of shape (d,) or (1, d)
    {theta}
    y : float, or array-like of shape (k,) or (1, k) for k targets
    {loss}
    {fit_intercept}
    sample_weight : float, optional
        Multiplies the row's loss. To match `stochastic_descent`, pass the row's weight over the
        mean of all weights.
    {l2}

    Returns
    -------
    ndarray of the shape of `theta`
        float32 if x is, and otherwise float64.

    Examples
    --------
    >>> stochastic_gradient([1, 2], [0, 0], 3)
    array([-3., -6.])
    """
    if fit_intercept is False and sample_weight is None and l2 is _ZERO:
        code = None if loss is _SQUARED else _single_code(loss)
        if code != () and (gradient := fast_row(x, theta, y, code)) is not None:
            return gradient
    (row, target), terms = check_row(x, y), check_terms(loss, fit_intercept, l2, None)
    return like(x, whole_gradient(row, theta, target, None, terms, check_row_weight(sample_weight)))


@callable_from_numba
@with_shared_parameters
def minibatch_gradient(
    X: ArrayLike,
    theta: ArrayLike,
    y: ArrayLike,
    rows: ArrayLike | slice | None = None,
    *,
    loss: str | Loss = _SQUARED,
    fit_intercept: bool = False,
    sample_weight: ArrayLike | None = None,
    l2: float = _ZERO,
    n_threads: int | None = None,
) -> Gradient:
    """Return the mean gradient of some rows: `batch_gradient` of ``X[rows]`` and ``y[rows]``.

    A `numba.njit` function can call this on dense arrays, with only the first three arguments.

    Parameters
    ----------
    {X}
    {theta}
    {y}
    rows : array-like of int, a mask of shape (m,) or a slice, optional
        The rows' positions, which may repeat or count from the end. By default, X is the batch.
    {loss}
    {fit_intercept}
    sample_weight : array-like of shape (m,) or (m, 1), optional
        Each row's loss is multiplied by its weight over the mean of all m weights, as in
        `minibatch_descent`.
    {l2}
    {n_threads}

    Returns
    -------
    ndarray of the shape of `theta`
        float32 if X is, and otherwise float64.

    Examples
    --------
    >>> minibatch_gradient([[1], [2], [3]], [0], [1, 2, 3], rows=[0, 2])
    array([-5.])
    """
    if rows is None:
        options: Any = {"loss": loss, "fit_intercept": fit_intercept, "l2": l2}
        return batch_gradient(
            X, theta, y, sample_weight=sample_weight, n_threads=n_threads, **options
        )
    if n_threads is not None:
        check_threads(n_threads)
    if fit_intercept is False and sample_weight is None and l2 is _ZERO:
        code = None if loss is _SQUARED else _single_code(loss)
        if code != () and (found := fast_selection(X, theta, y, rows, n_threads, code)):
            return found[0]
    terms = check_terms(loss, fit_intercept, l2, n_threads)
    return like(X, selected_gradient(X, theta, y, rows, sample_weight, terms))


@callable_from_numba
@with_shared_parameters
def cost(
    X: ArrayLike,
    theta: ArrayLike,
    y: ArrayLike,
    *,
    loss: str | Loss = _SQUARED,
    fit_intercept: bool = False,
    sample_weight: ArrayLike | None = None,
    l1: float = _ZERO,
    l2: float = _ZERO,
    n_threads: int | None = None,
) -> float:
    """Return the mean loss plus any penalties, which by default is ``‖X @ theta - y‖² / 2m``.

    A `numba.njit` function can call this on dense arrays, with only the first three arguments.

    Parameters
    ----------
    {X}
    {theta}
    {y}
    {loss}
    {fit_intercept}
    {sample_weight}
    l1 : float, default 0
        Add ``l1 * ‖coef‖₁`` to the cost.
    {l2}
    {n_threads}

    Returns
    -------
    float

    Examples
    --------
    >>> cost([[1], [2]], [0], [1, 2])
    1.25
    """
    if n_threads is not None:
        check_threads(n_threads)
    if fit_intercept is False and sample_weight is None and l1 is l2 is _ZERO:
        code = None if loss is _SQUARED else _single_code(loss)
        if code != () and (found := fast_pass(COST, X, theta, y, n_threads, code)):
            return found[1]
    loss, dataset = check_loss(loss), open_dataset(X, y, fit_intercept, n_threads, sample_weight)
    dataset = for_loss(dataset, loss, theta)
    theta = dataset.check_theta(theta, "theta").reshape(-1)
    penalty = check_penalty(l1, l2, dataset.n_intercepts)
    mean = dataset.costs(loss, theta[np.newaxis]).item()
    dataset.check_targets(loss, mean)
    return float(mean + penalty.costs(theta))
