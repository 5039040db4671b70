"""The arithmetic of least squares and of its L1 penalty."""

from typing import Any, NamedTuple

import numpy as np

from .._input.convert import Array


class Rows(NamedTuple):
    """X, after its column of ones if there is an intercept; y; and weights that average 1."""

    X: Any
    y: Array
    weights: Array | None

    def residuals(self, theta: Array) -> Array:
        return self.X.dot(theta.astype(self.X.dtype, copy=False)) - self.y

    def gradient(self, theta: Array) -> Array:
        residuals = self.residuals(theta)
        if self.weights is not None:
            residuals = residuals * self.weights
        return self.X.T.dot(residuals) / len(residuals)

    def cost(self, theta: Array) -> float:
        residuals = self.residuals(theta).astype(np.float64, copy=False)
        weighted = residuals if self.weights is None else residuals * self.weights
        return float(weighted.dot(residuals)) / (2 * len(residuals))


def soft_threshold(values: Array, threshold: Array) -> Array:
    """Move values toward 0 by a threshold, but not past it."""
    return values - np.clip(values, -threshold, threshold)


def smallest_subgradient(theta: Array, gradient: Array, l1: Array) -> Array:
    return np.where(theta == 0, soft_threshold(gradient, l1), gradient + l1 * np.sign(theta))
