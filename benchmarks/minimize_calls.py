"""Count the calls that `minimize` and SciPy's L-BFGS-B make on models' losses, given a gradient.

Run `python -m benchmarks.minimize_calls`. Nothing is timed.
"""

import itertools

import numpy as np
import scipy.optimize
from scipy.special import expit, log_softmax

import fastgd


def logistic(rng, dtype, d):
    X = rng.normal(size=(300, d)).astype(dtype)
    y = (rng.random(300) < expit(X @ rng.normal(0, 2 / d**0.5, d))).astype(dtype)

    def loss(w):
        z = X @ w
        return np.mean(np.logaddexp(0, z) - y * z), X.T @ (expit(z) - y) / 300

    return loss, d


def softmax(rng, dtype, d, k=10):
    X = rng.random((300, d)).astype(dtype)
    Y = np.eye(k, dtype=dtype)[((X - 0.5) @ rng.normal(size=(d, k))).argmax(axis=1)]

    def loss(w):
        logs = log_softmax(X @ w.reshape(d, k), axis=1)
        return -np.mean((Y * logs).sum(axis=1)), (X.T @ (np.exp(logs) - Y)).ravel() / 300

    return loss, d * k


def factorisation(rng, dtype, m, k=3):
    M = (rng.normal(size=(m, k)) @ rng.normal(size=(k, m)) + rng.normal(size=(m, m))).astype(dtype)

    def loss(w):
        U, V = w.reshape(2, m, k)
        R = U @ V.T - M
        return np.sum(R * R) / (2 * m), np.ravel([R @ V, R.T @ U]) / m

    return loss, 2 * m * k


MODELS = [(logistic, 10), (logistic, 200), (logistic, 10_000), (softmax, 64), (factorisation, 50)]


class Counted:
    """A loss with an L2 penalty, which notes each cost and counts its gradients."""

    def __init__(self, loss, dtype):
        self.loss, self.dtype, self.costs, self.n_gradients = loss, dtype, [], 0

    def f(self, w):
        w = w.astype(self.dtype)
        self.costs.append(float(self.loss(w)[0] + 5e-4 * (w @ w)))
        return self.costs[-1]

    def gradient(self, w):
        self.n_gradients += 1
        w = w.astype(self.dtype)
        return (self.loss(w)[1] + 1e-3 * w).astype(float)

    def calls_to(self, cost):
        """Return the calls of f before it came within its rounding of a cost."""
        goal = cost * (1 + 10 * float(np.finfo(self.dtype).eps))
        return next((k for k, seen in enumerate(self.costs, 1) if seen <= goal), np.inf)


def compare(model, size, dtype, seed=0):
    """Return the result, and the counts of our run, SciPy's default and SciPy's fullest."""
    rng = np.random.default_rng(seed)
    loss, n = model(rng, dtype, size)
    x0 = rng.normal(0, 0.01, n)
    ours, default, fullest = (Counted(loss, dtype) for _ in range(3))
    for peer, options in (default, {}), (fullest, {"ftol": 0, "gtol": 0}):
        scipy.optimize.minimize(peer.f, x0, jac=peer.gradient, method="L-BFGS-B", options=options)
    return fastgd.minimize(ours.f, x0, gradient=ours.gradient), ours, default, fullest


def main():
    print(
        "| loss | variables | dtype | fastgd, to SciPy's cost | SciPy | fastgd, whole run "
        "| SciPy, no tolerance |"
    )
    print("|---|--:|---|--:|--:|--:|--:|")
    for (model, size), dtype in itertools.product(MODELS, ["float64", "float32"]):
        result, ours, default, fullest = compare(model, size, dtype)
        cost = min(default.costs)
        whole = f"{len(ours.costs)} f, {ours.n_gradients} gradient"
        counts = ours.calls_to(cost), default.calls_to(cost), whole, len(fullest.costs)
        row = model.__name__, f"{result.x.size:,}", dtype, *map(str, counts)
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
