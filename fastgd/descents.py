"""The three descents. They differ only in which rows an update takes."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ._data.sources import open_dataset
from ._docstrings import with_descent_docs
from ._model.loss import Loss
from ._model.schedule import Rate
from ._model.update_rule import UpdateRule
from ._solve.descent import descend
from ._solve.options import Arguments
from .result import DescentResult

Sampling = Literal["shuffle", "random", "sequential"]
Recording = bool | int | Literal["epoch"]
HeldOut = tuple[ArrayLike, ArrayLike] | tuple[ArrayLike, ArrayLike, ArrayLike | None]
Seed = ArrayLike | np.random.SeedSequence | np.random.BitGenerator | np.random.Generator | None


@with_descent_docs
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
    loss: str | Loss = "squared",
    positive: bool = False,
    optimizer: str | UpdateRule = "sgd",
    validation: HeldOut | None = None,
    patience: int | None = None,
    callback: Callable[[DescentResult], Any] | None = None,
) -> DescentResult:
    """Fit a linear model with updates over all rows.

    The default cost is ``‖X @ theta - y‖² / 2m``. At a given rate, each update is then
    ``theta -= learning_rate * X.T @ (X @ theta - y) / m``.

    Convergence is tested before each update. Without `n_iterations` or `n_epochs`, a run has at
    most 100,000 updates, or 20,000 under "auto".

    {sections}

    Examples
    --------
    >>> batch_descent([0, 1, 2], [4, 7, 10], fit_intercept=True).theta.round(6)
    array([4., 3.])
    """
    arguments = Arguments(
        "batch", learning_rate, n_iterations, n_epochs, tol, theta0, history, progress,
        l1, l2, momentum, resume, loss=loss, positive=positive,
        optimizer=optimizer, validation=validation, patience=patience, callback=callback,
    )  # fmt: skip
    return descend(open_dataset(X, y, fit_intercept, n_threads, sample_weight), arguments)


@with_descent_docs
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
    loss: str | Loss = "squared",
    positive: bool = False,
    optimizer: str | UpdateRule = "sgd",
    validation: HeldOut | None = None,
    patience: int | None = None,
    callback: Callable[[DescentResult], Any] | None = None,
) -> DescentResult:
    """Fit a linear model with updates over one row at a time.

    The default cost is ``‖X @ theta - y‖² / 2m``. At a given rate, each update is then
    ``theta -= learning_rate * (X[i] @ theta - y[i]) * X[i]``. An epoch is m updates.

    {sections}

    Examples
    --------
    >>> stochastic_descent([1, 2, 3], [2, 4, 6], learning_rate=0.1, n_epochs=20).theta.round(6)
    array([2.])
    """
    arguments = Arguments(
        "stochastic", learning_rate, n_iterations, n_epochs, tol, theta0, history, progress,
        l1, l2, momentum, resume, sampling=sampling, rng=rng, loss=loss, positive=positive,
        optimizer=optimizer, validation=validation, patience=patience, callback=callback,
    )  # fmt: skip
    return descend(open_dataset(X, y, fit_intercept, n_threads, sample_weight), arguments)


@with_descent_docs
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
    loss: str | Loss = "squared",
    positive: bool = False,
    optimizer: str | UpdateRule = "sgd",
    validation: HeldOut | None = None,
    patience: int | None = None,
    callback: Callable[[DescentResult], Any] | None = None,
) -> DescentResult:
    """Fit a linear model with updates over a few rows at a time.

    The default cost is ``‖X @ theta - y‖² / 2m``. At a given rate, each update is then
    ``theta -= learning_rate * B.T @ (B @ theta - y[rows]) / n``, for the n rows
    ``B = X[rows]``. An epoch is ``ceil(m / batch_size)`` updates.

    {sections}

    Examples
    --------
    >>> minibatch_descent([[1], [2]], [1, 2], 2, learning_rate=0.1, n_iterations=1).theta
    array([0.25])
    """
    arguments = Arguments(
        "minibatch", learning_rate, n_iterations, n_epochs, tol, theta0, history, progress,
        l1, l2, momentum, resume, batch_size, sampling, rng, loss, positive,
        optimizer=optimizer, validation=validation, patience=patience, callback=callback,
    )  # fmt: skip
    return descend(open_dataset(X, y, fit_intercept, n_threads, sample_weight), arguments)
