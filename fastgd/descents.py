"""The three descents. They differ only in which rows an update takes."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ._model.schedule import Rate
from ._solve.driver import solve
from .result import DescentResult

Sampling = Literal["shuffle", "random", "sequential"]
Recording = bool | int | Literal["epoch"]
Seed = ArrayLike | np.random.SeedSequence | np.random.BitGenerator | np.random.Generator | None


def batch_descent(
    X: ArrayLike,
    y: ArrayLike,
    *,
    learning_rate: Rate = "auto",
    n_iterations: int | None = None,
    n_epochs: int | None = None,
    tol: float | None = None,
    theta0: ArrayLike | None = None,
    fit_intercept: bool = False,
    history: Recording = False,
    n_threads: int | None = None,
    progress: bool = False,
    sample_weight: ArrayLike | None = None,
    l1: float = 0.0,
    l2: float = 0.0,
    momentum: float = 0.0,
    resume: DescentResult | None = None,
) -> DescentResult:
    """Minimise ``‖X @ theta - y‖² / 2m`` with updates over all rows.

    At a given rate, each update is ``theta -= learning_rate * X.T @ (X @ theta - y) / m``.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (m, d), or (m,) for one column
    y : array-like of shape (m,) or (m, 1)
    learning_rate : "auto", float or callable, default "auto"
        "auto" reaches the optimum on raw columns, by preconditioned descent. A number is
        the textbook rate: the cost is half the mean squared error, so double one meant for the
        whole. A function is a schedule, from the update's number, counted from 0, to its rate.
    n_iterations, n_epochs : int, optional
        The length, in updates or in passes over the rows; give at most one. With neither,
        run until converged, for at most 100,000 updates, or 20,000 under "auto".
    tol : float, optional
        Stop once the gradient's norm is at most this, tested before each update. Without
        it, a run with a length makes all its updates, and one without has a scale-free test.
    theta0 : array-like of shape (d,) or (d, 1), optional
        The start, one longer with `fit_intercept`. By default, zeros.
    fit_intercept : bool, default False
        Act as if X began with a column of ones, without copying it.
    history : bool, int or "epoch", default False
        Record the start, the end, and every update, every k-th, or every epoch's last.
    n_threads : int, optional
        The most threads to use; by default, the usable cores. It changes no result.
    progress : bool, default False
        Show a progress bar.
    sample_weight : array-like of shape (m,) or (m, 1), optional
        With weights w and residuals r, the cost is ``Σ w r² / 2 Σ w``.
    l1, l2 : float, default 0
        Add ``l1 * ‖coef‖₁ + l2 / 2 * ‖coef‖²`` to the cost. For L1, each update ends by moving
        the coefficients toward 0 by ``learning_rate * l1 / (1 - momentum)``.
    momentum : float, default 0
        Update by ``v = momentum * v + gradient`` and ``theta -= learning_rate * v``.
    resume : DescentResult, optional
        Go on from this result, for a further length. Repeat the other options.

    Returns
    -------
    DescentResult

    Raises
    ------
    DivergenceError
        If the rate is too large. It names a stable one, and carries the run as `result`.
    KeyboardInterrupt
        On Ctrl-C, also with a `result`.

    Warns
    -----
    ConvergenceWarning
        If a run with a `tol`, or with no length, does not converge.

    Examples
    --------
    >>> batch_descent([0, 1, 2], [4, 7, 10], fit_intercept=True).theta.round(6)
    array([4., 3.])
    """
    return solve("batch", locals())


def stochastic_descent(
    X: ArrayLike,
    y: ArrayLike,
    *,
    learning_rate: Rate = "auto",
    n_iterations: int | None = None,
    n_epochs: int | None = None,
    tol: float | None = None,
    theta0: ArrayLike | None = None,
    fit_intercept: bool = False,
    sampling: Sampling = "shuffle",
    rng: Seed = None,
    history: Recording = False,
    n_threads: int | None = None,
    progress: bool = False,
    sample_weight: ArrayLike | None = None,
    l1: float = 0.0,
    l2: float = 0.0,
    momentum: float = 0.0,
    resume: DescentResult | None = None,
) -> DescentResult:
    """Minimise ``‖X @ theta - y‖² / 2m`` with updates over one row at a time.

    Each update is ``theta -= learning_rate * (X[i] @ theta - y[i]) * X[i]``, and an epoch
    is m of them. Convergence is tested at epoch ends, for at most 1,000 epochs if no
    length is given. Under "auto", updates are variance-reduced, and a run with no length
    ends with batch steps, after 30 epochs at most. Parameters not listed here, and failures,
    are as in `batch_descent`.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (m, d), or (m,) for one column
    y : array-like of shape (m,) or (m, 1)
    sampling : {"shuffle", "random", "sequential"}, default "shuffle"
        Every row once an epoch, in a new order; an independent draw for each update; or
        the stored order.
    rng : int or numpy.random.Generator, optional
        Anything that `numpy.random.default_rng` takes. The result's `seed` repeats a run.

    Returns
    -------
    DescentResult

    Examples
    --------
    >>> stochastic_descent([1, 2, 3], [2, 4, 6], learning_rate=0.1, n_epochs=20).theta.round(6)
    array([2.])
    """
    return solve("stochastic", locals())


def minibatch_descent(
    X: ArrayLike,
    y: ArrayLike,
    batch_size: int = 32,
    *,
    learning_rate: Rate = "auto",
    n_iterations: int | None = None,
    n_epochs: int | None = None,
    tol: float | None = None,
    theta0: ArrayLike | None = None,
    fit_intercept: bool = False,
    sampling: Sampling = "shuffle",
    rng: Seed = None,
    history: Recording = False,
    n_threads: int | None = None,
    progress: bool = False,
    sample_weight: ArrayLike | None = None,
    l1: float = 0.0,
    l2: float = 0.0,
    momentum: float = 0.0,
    resume: DescentResult | None = None,
) -> DescentResult:
    """Minimise ``‖X @ theta - y‖² / 2m`` with updates over a few rows at a time.

    Each update is ``theta -= learning_rate * B.T @ (B @ theta - y[rows]) / len(rows)``,
    for ``B = X[rows]``, and an epoch is ``ceil(m / batch_size)`` of them. Parameters not
    listed here, and failures, are as in `stochastic_descent`.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (m, d), or (m,) for one column
    y : array-like of shape (m,) or (m, 1)
    batch_size : int, default 32
        The rows in an update. An epoch's last batch may be short, except under "random"
        sampling, where each update draws this many distinct rows. A size of m or more is
        batch descent.

    Returns
    -------
    DescentResult

    Examples
    --------
    >>> minibatch_descent([[1], [2]], [1, 2], 2, learning_rate=0.1, n_iterations=1).theta
    array([0.25])
    """
    return solve("minibatch", locals())
