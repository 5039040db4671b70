"""The gradient of all rows or some, for calls that the fast path does not take."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._input.checks import (
    BLOCK_ITEMS,
    check_flag,
    check_selection,
    check_weights,
    fetched,
    select_from,
)
from .._input.convert import Array
from .._input.sparse import is_sparse
from .._model.loss import Loss
from .._model.penalty import Penalty, check_penalty
from ..losses import check_loss
from .dataset import Dataset
from .outputs import for_loss
from .sources import find_source, open_dataset


class Terms(NamedTuple):
    """The checked options of a gradient function."""

    loss: Loss
    penalty: Penalty
    n_threads: Any

    def finish(self, gradient: Array, theta: Array, dtype: Any) -> Array:
        """Return a mean loss's gradient with L2's added, in theta's shape."""
        if self.penalty.l2:
            penalty = self.penalty._replace(ones=self.penalty.ones * math.prod(theta.shape[1:]))
            gradient = gradient + penalty.strengths(len(gradient))[1] * theta.reshape(-1)
        return gradient.astype(dtype, copy=False).reshape(theta.shape)


def check_terms(loss: Any, fit_intercept: Any, l2: Any, n_threads: Any) -> Terms:
    ones = int(check_flag(fit_intercept, "fit_intercept"))
    return Terms(check_loss(loss), check_penalty(0.0, l2, ones), n_threads)


def _open(X: Any, theta: Any, y: Any, weights: Any, terms: Terms) -> tuple[Dataset, Array]:
    dataset = open_dataset(X, y, bool(terms.penalty.ones), terms.n_threads, weights)
    dataset = for_loss(dataset, terms.loss, theta)
    return dataset, dataset.check_theta(theta, "theta")


def _gradient(
    dataset: Dataset, theta: Array, loss: Loss, row_numbers: Array | None = None
) -> Array:
    cost, gradient = dataset.evaluate(loss, theta.reshape(-1))
    dataset.check_targets(loss, cost, row_numbers)
    return gradient


def whole_gradient(
    X: Any, theta: Any, y: Any, weights: Any, terms: Terms, factor: float = 1.0
) -> Array:
    dataset, theta = _open(X, theta, y, weights, terms)
    return terms.finish(factor * _gradient(dataset, theta, terms.loss), theta, dataset.dtype)


def selected_gradient(X: Any, theta: Any, y: Any, rows: Any, weights: Any, terms: Terms) -> Array:
    """Only the weights, which are scaled by their mean, are read beyond the selected rows."""
    if source := find_source(X):
        (some, targets), factor = source.select_rows(X, y, rows), 1.0
        if weights is not None and np.ndim(weights := fetched(weights)):
            scaled = check_weights(weights, len(weights))[0]
            weights = fetched(source.select_rows(X, scaled, rows)[1])
            factor = float(weights.mean())
        return whole_gradient(some, theta, targets, weights if factor else None, terms, factor)

    X, y, indices = check_selection(X, y, rows)
    weights = None if weights is None else check_weights(weights, len(y))[0]
    step, total = max(1, BLOCK_ITEMS // X.shape[1]), np.zeros(1)
    for start in range(0, len(indices), len(indices) if is_sparse(X) else step):
        block = indices if is_sparse(X) else indices[start : start + step]
        own = None if weights is None else weights[block]
        weight = len(block) if own is None else own.sum()
        dataset, theta = _open(
            select_from(X, block), theta, y[block], own if weight else None, terms
        )
        total = total + _gradient(dataset, theta, terms.loss, block) * (weight / len(indices))
    return terms.finish(total, theta, dataset.dtype)
