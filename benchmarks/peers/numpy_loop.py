"""NumPy on its BLAS."""

import numpy as np


def gradient(X, theta, y):
    def call():
        residual = X @ theta
        residual -= y
        return residual @ X / len(y)

    return call


def batch(X, y, rate):
    def call(n_updates):
        theta = np.zeros(X.shape[1], X.dtype)
        step = rate / len(y)
        for _ in range(n_updates):
            residual = X.dot(theta)
            residual -= y
            theta -= step * X.T.dot(residual)
        return theta

    return call


def epochs(X, y, rate, batch_size):
    def call(n_epochs):
        rng = np.random.default_rng(0)
        rows_first = np.ascontiguousarray(X)
        theta = np.zeros(X.shape[1], X.dtype)
        for _ in range(n_epochs):
            order = rng.permutation(len(y))
            if batch_size == 1:
                for row in order.tolist():
                    x = rows_first[row]
                    theta -= rate * (x.dot(theta) - y[row]) * x
                continue
            targets = y[order]
            for start in range(0, len(y), batch_size):
                block = rows_first.take(order[start : start + batch_size], axis=0)
                residual = block.dot(theta) - targets[start : start + batch_size]
                theta -= rate / len(block) * residual.dot(block)
        return theta

    return call
