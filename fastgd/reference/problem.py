"""The cost and its gradient, on whole arrays."""

from typing import Any, NamedTuple

import numpy as np
lazy from scipy.sparse import hstack

from .._data.dataset import Dataset
from .._data.in_memory import InMemoryDataset
from .._data.outputs import MultiOutput, with_targets
from .._input.convert import Array
from .._model.loss import Loss
from .._model.penalty import soft_threshold


class Rows(NamedTuple):
    """X, after its column of ones if there is an intercept; y; and weights that average 1.

    With several outputs, theta is flat and y has a second axis.
    """

    X: Any
    y: Array
    weights: Array | None
    loss: Loss

    def predict(self, theta: Array) -> Array:
        theta = theta if self.y.ndim == 1 else theta.reshape(self.X.shape[1], -1)
        return self.X.dot(theta.astype(self.X.dtype, copy=False))

    def gradient(self, theta: Array) -> Array:
        derivatives = self._weigh(self.loss.derivative, self.predict(theta))
        return self.X.T.dot(derivatives).ravel() / len(derivatives)

    def cost(self, theta: Array) -> float:
        z = self.predict(theta).astype(np.float64, copy=False)
        return float(self._weigh(self.loss.value, z).sum()) / len(z)

    def _weigh(self, function: Any, z: Array) -> Array:
        if self.weights is None:
            return function(z, self.y)
        # A row of weight 0 counts for nothing even if it overflows, but NaN in it still shows.
        weights = self.weights if z.ndim == 1 else self.weights[:, np.newaxis]
        values, zeros = function(z, self.y), 0 * (z - self.y)
        return np.where(weights > 0, weights * values, zeros[..., : values.shape[-1]])


def open_rows(
    X: Any, y: Any, fit_intercept: Any, n_threads: Any = None, sample_weight: Any = None
) -> Dataset:
    return with_targets(InMemoryDataset(X, y, fit_intercept, n_threads, sample_weight))


def plain(dataset: Dataset) -> InMemoryDataset:
    """Return what holds X, y and the weights."""
    holder = dataset.data if isinstance(dataset, MultiOutput) else dataset
    assert isinstance(holder, InMemoryDataset)
    return holder


def rows_of(outputs: Dataset, loss: Loss) -> Rows:
    dataset = plain(outputs)
    y = dataset.y if outputs.n_outputs == 1 else dataset.y.reshape(dataset.m, -1)
    X, ones = dataset.X, np.ones((dataset.m, dataset.ones), dataset.dtype)
    if dataset.ones and dataset.is_sparse:
        X = hstack([type(X)(ones), X], format="csr")
    elif dataset.ones:
        X = np.hstack([ones, X])
    return Rows(X, y.astype(X.dtype, copy=False), dataset.weights, loss)


def smallest_subgradient(theta: Array, gradient: Array, l1: Array, positive: bool) -> Array:
    at_zero = np.where(positive & (l1 > 0) & (gradient > 0), 0, soft_threshold(gradient, l1))
    return np.where(theta == 0, at_zero, gradient + l1 * np.sign(theta))
