"""The data and the calls that every benchmark times."""

import functools
import time

import numpy as np

BATCH_UPDATES = 1000
COOL_DOWN = 0.15  # seconds, for the last contender's threads to stop spinning


@functools.lru_cache(maxsize=1)
def problem(shape, dtype="float64", order="C"):
    """Return Gaussian X and a noisy y for a shape such as "500x2", with no large temporary."""
    m, d = map(int, shape.split("x"))
    rng = np.random.default_rng(0)
    X = rng.standard_normal((m, d), dtype) if order == "C" else rng.standard_normal((d, m), dtype).T
    y = rng.standard_normal(m, dtype)
    for start in range(0, m, 10_000):
        y[start : start + 10_000] += X[start : start + 10_000].sum(axis=1) / d**0.5
    return X, y


def correlated(m, d, dtype):
    """Columns like embeddings: off centre, with a spectrum that falls as 1 / rank."""
    rng = np.random.default_rng(0)
    mixing = np.linalg.qr(rng.standard_normal((d, d)))[0] / np.arange(1, d + 1)[:, None] ** 0.5
    X = rng.standard_normal((m, d), dtype) @ (5 * mixing).astype(dtype) + np.float32(0.3)
    return X, X @ rng.standard_normal(d, dtype) + rng.standard_normal(m, dtype)


def stable_rate(X):
    """Return a rate at which any batch size is stable, and no run sits at its optimum."""
    return 0.01 / (X.nnz / X.shape[0] if hasattr(X, "nnz") else X.shape[1])


def count_epochs(X):
    """Return three epochs, or as many as make 100,000 rows."""
    return max(3, 100_000 // len(X))


def call_for(module, work, X, y, length=None):
    """Return one public call of `module`, fastgd or its reference. `work` is the name."""
    theta, rate = np.ones(X.shape[1], X.dtype), stable_rate(X)
    name, _, batch_size = work.partition(" ")
    function = getattr(module, name)
    if name == "stochastic_gradient":
        return functools.partial(function, X[0], theta, y[0])
    if name == "minibatch_gradient":
        rows = np.random.default_rng(0).integers(len(X), size=int(batch_size))
        return functools.partial(function, X, theta, y, rows)
    if name in ("batch_gradient", "cost"):
        return functools.partial(function, X, theta, y)
    if name == "batch_descent":
        length = length or BATCH_UPDATES
        return functools.partial(function, X, y, learning_rate=rate, n_iterations=length)
    options = {"batch_size": int(batch_size)} if batch_size else {}
    length = length or count_epochs(X)
    return functools.partial(function, X, y, learning_rate=rate, n_epochs=length, **options)


def best_time(call, budget=0.1):
    """Return the shortest of as many calls as fit in `budget` seconds, or of one."""
    times, deadline = [], time.perf_counter() + budget
    while not times or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)
