"""The cost and its gradient, on whole arrays."""

from typing import Any, NamedTuple

import numpy as np

from .._data.in_memory import InMemoryDataset
from .._input.convert import Array
from .._model.loss import Loss
from .._model.penalty import soft_threshold


class Rows(NamedTuple):
    """X, after its column of ones if there is an intercept; y; and weights that average 1."""

    X: Any
    y: Array
    weights: Array | None
    loss: Loss

    def predict(self, theta: Array) -> Array:
        return self.X.dot(theta.astype(self.X.dtype, copy=False))

    def gradient(self, theta: Array) -> Array:
        derivatives = self._weigh(self.loss.derivative, self.predict(theta))
        return self.X.T.dot(derivatives) / len(derivatives)

    def cost(self, theta: Array) -> float:
        z = self.predict(theta).astype(np.float64, copy=False)
        return float(self._weigh(self.loss.value, z).sum()) / len(z)

    def _weigh(self, function: Any, z: Array) -> Array:
        if self.weights is None:
            return function(z, self.y)
        # A row of weight 0 counts for nothing even if it overflows, but NaN in it still shows.
        return np.where(self.weights > 0, self.weights * function(z, self.y), 0 * (z - self.y))


def rows_of(dataset: InMemoryDataset, loss: Loss) -> Rows:
    X, ones = dataset.X, np.ones((dataset.m, dataset.ones), dataset.dtype)
    if dataset.ones and dataset.is_sparse:
        from scipy.sparse import hstack

        X = hstack([type(X)(ones), X], format="csr")
    elif dataset.ones:
        X = np.hstack([ones, X])
    return Rows(X, dataset.y.astype(X.dtype, copy=False), dataset.weights, loss)


def smallest_subgradient(theta: Array, gradient: Array, l1: Array) -> Array:
    return np.where(theta == 0, soft_threshold(gradient, l1), gradient + l1 * np.sign(theta))
