"""A hand-written NumPy loop on the smaller Gram matrix: fastgd's own algorithm."""

import numpy as np


def batch(X, y, rate):
    m, d = X.shape

    def iterate(gram, target, n_updates):
        gram *= rate / m
        target = target * (rate / m)
        point = np.zeros_like(target)
        for _ in range(n_updates):
            point -= gram.dot(point) - target
        return point

    def call(n_updates):
        if d <= m:
            return iterate(X.T @ X, y @ X, n_updates)
        return iterate(X @ X.T, y, n_updates) @ X

    return call
