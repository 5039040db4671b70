"""The cost and its three gradients."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from .._data.in_memory import InMemoryDataset
from .._input.checks import check_row, check_selection, check_theta
from .._model.loss import SQUARED
from .._model.penalty import check_penalty
from ..gradients import Gradient
from .problem import rows_of


def batch_gradient(
    X: ArrayLike, theta: ArrayLike, y: ArrayLike, *, n_threads: int | None = None
) -> Gradient:
    """Return ``X.T @ (X @ theta - y) / m``, as `fastgd.batch_gradient` does."""
    dataset = InMemoryDataset(X, y, False, n_threads)
    theta = check_theta(theta, "theta", dataset.d)
    return rows_of(dataset, SQUARED).gradient(theta.reshape(-1)).reshape(theta.shape)


def stochastic_gradient(x: ArrayLike, theta: ArrayLike, y: ArrayLike) -> Gradient:
    """Return ``(x @ theta - y) * x``, as `fastgd.stochastic_gradient` does."""
    row, target = check_row(x, y)
    return batch_gradient(row, theta, target)


def minibatch_gradient(
    X: ArrayLike,
    theta: ArrayLike,
    y: ArrayLike,
    rows: ArrayLike | slice | None = None,
    *,
    n_threads: int | None = None,
) -> Gradient:
    """Return the mean gradient of some rows, as `fastgd.minibatch_gradient` does."""
    if rows is not None:
        X, y, chosen = check_selection(X, y, rows)
        if chosen is not None:
            X, y = np.asarray(X)[chosen], y[chosen]
    return batch_gradient(X, theta, y, n_threads=n_threads)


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
    """Return ``‖X @ theta - y‖² / 2m`` and any penalties, as `fastgd.cost` does."""
    dataset = InMemoryDataset(X, y, fit_intercept, n_threads, sample_weight)
    theta = check_theta(theta, "theta", dataset.d, bool(dataset.ones)).reshape(-1)
    return rows_of(dataset, SQUARED).cost(theta) + float(
        check_penalty(l1, l2, dataset.ones).costs(theta)
    )
