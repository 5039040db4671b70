"""The cost and its three gradients.

These repeat the signatures of `fastgd`'s, since binding arguments would outweigh a small call.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._data.dataset import Dataset
from .._data.outputs import for_loss
from .._input.checks import (
    check_row,
    check_row_weight,
    check_selection,
    check_weights,
    select_from,
)
from .._input.convert import Array
from .._model.loss import Loss
from .._model.penalty import check_penalty
from ..gradients import Gradient
from ..losses import check_loss
from .problem import open_rows, plain, rows_of


def _gradient(
    dataset: Dataset,
    theta: Any,
    loss: Any,
    l2: Any,
    weights: Array | None,
    numbers: Array | None = None,
) -> Gradient:
    dataset = for_loss(dataset, loss := check_loss(loss), theta)
    penalty, theta = (
        check_penalty(0.0, l2, dataset.n_intercepts),
        dataset.check_theta(theta, "theta"),
    )
    dataset.check_targets(loss, numbers=numbers)
    with np.errstate(all="ignore"):
        gradient = rows_of(dataset, loss)._replace(weights=weights).gradient(theta.reshape(-1))
        if penalty.l2:
            gradient = gradient + penalty.strengths(dataset.size)[1] * theta.reshape(-1)
        return gradient.astype(dataset.dtype, copy=False).reshape(theta.shape)


def batch_gradient(
    X: ArrayLike,
    theta: ArrayLike,
    y: ArrayLike,
    *,
    loss: str | Loss = "squared",
    fit_intercept: bool = False,
    sample_weight: ArrayLike | None = None,
    l2: float = 0.0,
    n_threads: int | None = None,
) -> Gradient:
    """Return the gradient over all rows, as `fastgd.batch_gradient` does."""
    dataset = open_rows(X, y, fit_intercept, n_threads, sample_weight)
    return _gradient(dataset, theta, loss, l2, plain(dataset).weights)


def stochastic_gradient(
    x: ArrayLike,
    theta: ArrayLike,
    y: ArrayLike,
    *,
    loss: str | Loss = "squared",
    fit_intercept: bool = False,
    sample_weight: ArrayLike | None = None,
    l2: float = 0.0,
) -> Gradient:
    """Return the gradient of one row, as `fastgd.stochastic_gradient` does."""
    weights = None if sample_weight is None else np.array([check_row_weight(sample_weight)])
    return _gradient(open_rows(*check_row(x, y), fit_intercept), theta, loss, l2, weights)


def minibatch_gradient(
    X: ArrayLike,
    theta: ArrayLike,
    y: ArrayLike,
    rows: ArrayLike | slice | None = None,
    *,
    loss: str | Loss = "squared",
    fit_intercept: bool = False,
    sample_weight: ArrayLike | None = None,
    l2: float = 0.0,
    n_threads: int | None = None,
) -> Gradient:
    """Return the mean gradient of some rows, as `fastgd.minibatch_gradient` does."""
    if rows is None:
        dataset = open_rows(X, y, fit_intercept, n_threads, sample_weight)
        return _gradient(dataset, theta, loss, l2, plain(dataset).weights)
    X, y, rows = check_selection(X, y, rows)
    weights = None if sample_weight is None else check_weights(sample_weight, len(y))[0][rows]
    dataset = open_rows(select_from(X, rows), y[rows], fit_intercept, n_threads)
    return _gradient(dataset, theta, loss, l2, weights, rows)


def cost(
    X: ArrayLike,
    theta: ArrayLike,
    y: ArrayLike,
    *,
    loss: str | Loss = "squared",
    fit_intercept: bool = False,
    sample_weight: ArrayLike | None = None,
    l1: float = 0.0,
    l2: float = 0.0,
    n_threads: int | None = None,
) -> float:
    """Return the mean loss plus any penalties, as `fastgd.cost` does."""
    loss, dataset = check_loss(loss), open_rows(X, y, fit_intercept, n_threads, sample_weight)
    dataset = for_loss(dataset, loss, theta)
    theta = dataset.check_theta(theta, "theta").reshape(-1)
    dataset.check_targets(loss)
    with np.errstate(all="ignore"):
        return rows_of(dataset, loss).cost(theta) + float(
            check_penalty(l1, l2, dataset.n_intercepts).costs(theta)
        )
