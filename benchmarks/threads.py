"""Time each kind of work on more and more threads: python -m benchmarks.threads.

The last column compares the most threads with NumPy, SciPy or scikit-learn, which use them all.
"""

import time
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge

import fastgd
from fastgd._kernels.runtime.limits import DEFAULT_THREADS

from .peers import numpy_loop
from .suites.workloads import COOL_DOWN, best_time, problem, stable_rate
from .tables import milliseconds, print_header, print_row


def gradient(X, y):
    theta = np.ones(X.shape[1], X.dtype)
    return partial(fastgd.batch_gradient, X, theta, y), numpy_loop.gradient(X, theta, y)


def epochs(size, X, y):
    rate = stable_rate(X)
    ours = partial(fastgd.minibatch_descent, X, y, size, learning_rate=rate, n_epochs=1)
    return ours, partial(numpy_loop.epochs(X, y, rate, size), 1)


def updates(X, y):
    ours = partial(fastgd.batch_descent, X, y, learning_rate=stable_rate(X), n_iterations=1000)
    return ours, None


def fit(model, peer, X, y):
    y = y > 0 if model is fastgd.GDClassifier else y
    return lambda n_threads: model(n_jobs=n_threads).fit(X, y), partial(peer().fit, X, y)


def load(shape, order="C"):
    if order != "CSR":
        return problem(shape, "float64", order)
    (m, d), rng = map(int, shape.split("x")), np.random.default_rng(0)
    entries = rng.standard_normal(30 * m), rng.integers(d, size=30 * m, dtype=np.int32)
    starts = np.arange(0, 30 * m + 1, 30, dtype=np.int32)
    return sparse.csr_array((*entries, starts), (m, d)), rng.standard_normal(m)


WORKS = {
    "`batch_gradient`": gradient,
    "1,000 batch updates": updates,
    **{f"an epoch in batches of {size:,}": partial(epochs, size) for size in (32, 256, 4096)},
    "`GDRegressor.fit`": partial(fit, fastgd.GDRegressor, Ridge),
    "`GDClassifier.fit`": partial(fit, fastgd.GDClassifier, LogisticRegression),
}
CASES = [
    (("5000x20",), list(WORKS)[:1]),
    (("50000x50",), list(WORKS)),
    (("1000000x100",), list(WORKS)),
    (("1000000x100", "F"), list(WORKS)[:4:3]),
    (("40000x1000",), list(WORKS)),
    (("500x100000",), list(WORKS)[:3:2]),
    (("1000000x30000", "CSR"), list(WORKS)[:1]),
    (("1000000x2000000", "CSR"), list(WORKS)[:1]),
]


def seconds(call):
    time.sleep(COOL_DOWN)
    return min(best_time(call, 0.03) for _ in range(2))


def main():
    counts = sorted({*(2**k for k in range(DEFAULT_THREADS.bit_length())), DEFAULT_THREADS})
    print_header("Threads (ms)", ["X", "work", *map(str, counts), "gain", "speed-up"])
    for data, works in CASES:
        X, y = load(*data)
        label = ", ".join([f"{X.shape[0]:,} × {X.shape[1]:,}", *data[1:]])
        for work in works:
            ours, peer = WORKS[work](X, y)
            times = [seconds(partial(ours, n_threads=n)) for n in counts]
            speed_up = f"{seconds(peer) / times[-1]:.1f}×" if peer else ""
            gain = f"{times[0] / times[-1]:.1f}×"
            print_row([label, work, *map(milliseconds, times), gain, speed_up])


if __name__ == "__main__":
    main()
