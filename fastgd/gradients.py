"""The cost, and its gradient over all rows, one row or some rows.

These let NaN and inf through without an error, and change none of their arguments. A gradient
of CuPy, PyTorch or JAX data is in that library, and on the data's device.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._data.fast_path import COST, GRADIENT, fast_pass, fast_row, fast_selection
from ._data.passes import check_threads
from ._data.selection import selected_gradient
from ._data.sources import find_source, open_dataset
from ._input.array_api import like
from ._input.checks import check_row, check_selection, check_theta, fetched
from ._model.loss import SQUARED
from ._model.penalty import check_penalty

Gradient = NDArray[np.floating[Any]]


def batch_gradient(
    X: ArrayLike, theta: ArrayLike, y: ArrayLike, *, n_threads: int | None = None
) -> Gradient:
    """Return the cost's gradient over all rows, ``X.T @ (X @ theta - y) / m``.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (m, d), or (m,) for one column
    theta : array-like of shape (d,) or (d, 1)
    y : array-like of shape (m,) or (m, 1)
    n_threads : int, optional
        The most threads to use; by default, the usable cores. It changes no result.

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
    if found := fast_pass(GRADIENT, X, theta, y, n_threads):
        return found[0]
    dataset = open_dataset(X, y, False, n_threads)
    theta = check_theta(theta, "theta", dataset.d)
    gradient = dataset.evaluate(SQUARED, theta.reshape(-1)).gradient
    return like(X, gradient.astype(dataset.dtype, copy=False).reshape(theta.shape))


def stochastic_gradient(x: ArrayLike, theta: ArrayLike, y: ArrayLike) -> Gradient:
    """Return the gradient of one row's cost, ``(x @ theta - y) * x``.

    Parameters
    ----------
    x : array-like or sparse matrix of shape (d,) or (1, d)
    theta : array-like of shape (d,) or (d, 1)
    y : float, or array-like of shape (1,) or (1, 1)

    Returns
    -------
    ndarray of the shape of `theta`
        float32 if x is, and otherwise float64.

    Examples
    --------
    >>> stochastic_gradient([1, 2], [0, 0], 3)
    array([-3., -6.])
    """
    if (gradient := fast_row(x, theta, y)) is not None:
        return gradient
    row, target = check_row(x, y)
    return like(x, batch_gradient(row, theta, target))


def minibatch_gradient(
    X: ArrayLike,
    theta: ArrayLike,
    y: ArrayLike,
    rows: ArrayLike | slice | None = None,
    *,
    n_threads: int | None = None,
) -> Gradient:
    """Return the mean gradient of some rows: `batch_gradient` of ``X[rows]`` and ``y[rows]``.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (m, d), or (m,) for one column
    theta : array-like of shape (d,) or (d, 1)
    y : array-like of shape (m,) or (m, 1)
    rows : array-like of int, a mask of shape (m,) or a slice, optional
        The rows' positions, which may repeat or count from the end. They are read in
        place. By default, X is the batch.
    n_threads : int, optional
        The most threads to use; by default, the usable cores. It changes no result.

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
        return batch_gradient(X, theta, y, n_threads=n_threads)
    if n_threads is not None:
        check_threads(n_threads)
    if found := fast_selection(X, theta, y, rows, n_threads):
        return found[0]
    source = find_source(X)
    matrix, target, indices = (
        (*source.select_rows(X, y, rows), None) if source else check_selection(X, y, rows)
    )
    if indices is None:
        gradient = batch_gradient(matrix, theta, target, n_threads=n_threads)
        return like(X, fetched(gradient))
    theta = check_theta(theta, "theta", matrix.shape[1])
    gradient = selected_gradient(matrix, target, indices, theta.reshape(-1), n_threads)
    return like(X, gradient.reshape(theta.shape))


def cost(
    X: ArrayLike,
    theta: ArrayLike,
    y: ArrayLike,
    *,
    fit_intercept: bool = False,
    sample_weight: ArrayLike | None = None,
    l1: float = 0.0,
    l2: float = 0.0,
    n_threads: int | None = None,
) -> float:
    """Return half the mean squared error, ``‖X @ theta - y‖² / 2m``, plus any penalties.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (m, d), or (m,) for one column
    theta : array-like of shape (d,) or (d, 1)
        One longer with `fit_intercept`.
    y : array-like of shape (m,) or (m, 1)
    fit_intercept : bool, default False
        Whether ``theta[0]`` is an intercept, which is never penalised.
    sample_weight : array-like of shape (m,) or (m, 1), optional
        With weights w and residuals r, the cost is ``Σ w r² / 2 Σ w``.
    l1, l2 : float, default 0
        Add ``l1 * ‖coef‖₁ + l2 / 2 * ‖coef‖²``.
    n_threads : int, optional
        The most threads to use; by default, the usable cores. It changes no result.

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
    is_plain = fit_intercept is False and sample_weight is None and type(l1) is type(l2) is float
    if is_plain and l1 == l2 == 0 and (found := fast_pass(COST, X, theta, y, n_threads)):
        return found[1]
    dataset = open_dataset(X, y, fit_intercept, n_threads, sample_weight)
    theta = check_theta(theta, "theta", dataset.d, bool(dataset.ones)).reshape(-1)
    penalty = check_penalty(l1, l2, dataset.ones)
    return float(dataset.costs(SQUARED, theta[np.newaxis])[0] + penalty.costs(theta))
