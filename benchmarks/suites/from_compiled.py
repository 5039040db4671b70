"""The cost and gradients inside a Numba function, against plain loops written there."""

import functools

import numba
import numpy as np

import fastgd

from .workloads import best_time, problem

SHAPES = ["1x2", "8x2", "4x20", "32x2", "32x20", "500x2", "1000x100", "100000x100"]
ENTRIES = 200_000  # in each timed run, so that the call from Python is a negligible part


@numba.njit
def plain_batch_gradient(X, theta, y):
    m, d = X.shape
    gradient = np.zeros(d)
    for i in range(m):
        residual = -y[i]
        for j in range(d):
            residual += X[i, j] * theta[j]
        for j in range(d):
            gradient[j] += residual * X[i, j]
    for j in range(d):
        gradient[j] /= m
    return gradient


@numba.njit
def plain_stochastic_gradient(x, theta, y):
    gradient, residual = np.zeros(x.size), -y
    for j in range(x.size):
        residual += x[j] * theta[j]
    for j in range(x.size):
        gradient[j] = residual * x[j]
    return gradient


@numba.njit
def plain_cost(X, theta, y):
    m, d = X.shape
    squares = 0.0
    for i in range(m):
        residual = -y[i]
        for j in range(d):
            residual += X[i, j] * theta[j]
        squares += residual * residual
    return squares / (2 * m)


@functools.cache
def repeated(function, returns_array):
    """Return a compiled loop of calls. Each changes theta, so that none can be optimised away."""

    @numba.njit
    def run(X, theta, y, n_calls):
        for _ in range(n_calls):
            found = function(X, theta, y)
            theta[0] -= 1e-12 * (found[0] if returns_array else found)

    return run


def loop_of(function, X, y):
    if not hasattr(fastgd, "optimizers"):
        raise NotImplementedError  # so that asv skips a commit from before such calls
    n_calls = max(1, ENTRIES // (X.size + 20))
    run = repeated(function, not function.__name__.endswith("cost"))
    call = functools.partial(run, X, np.ones(X.shape[-1], y.dtype), y, n_calls)
    call()
    return call


class _Comparison:
    """Subclasses set `ours` and `plain`."""

    def time_fastgd(self, *_):
        self.ours()

    def time_plain_loop(self, *_):
        self.plain()

    def track_time_over_plain_loop(self, *_):
        return best_time(self.ours) / best_time(self.plain)

    track_time_over_plain_loop.unit = "ratio"


class CompiledBatch(_Comparison):
    params = (["batch_gradient", "cost"], SHAPES, ["C", "F"])
    param_names = ("work", "shape", "order")
    timeout = 300

    def setup(self, work, shape, order):
        X, y = problem(shape, order=order)
        self.ours = loop_of(getattr(fastgd, work), X, y)
        self.plain = loop_of(plain_cost if work == "cost" else plain_batch_gradient, X, y)


class CompiledRow(_Comparison):
    params = ([2, 20, 100, 1000], ["C", "F"])
    param_names = ("columns", "order")

    def setup(self, columns, order):
        X, y = problem(f"8x{columns}", order=order)
        self.ours = loop_of(fastgd.stochastic_gradient, X[0], y[0])
        self.plain = loop_of(plain_stochastic_gradient, X[0], y[0])
