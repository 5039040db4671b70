"""Fit a line with each descent, time it against the NumPy reference, and draw its path."""

import timeit
from functools import partial
from typing import Any

import numpy as np
lazy from matplotlib.figure import Figure

import fastgd

PICTURE = "fastgd-paths.png"


def run_demo() -> None:
    state = np.random.RandomState(0)
    x = 5 * state.rand(500, 1)
    y = 4 + 3 * x + state.randn(500, 1)
    theta0 = state.randn(2, 1)
    X = np.hstack([np.ones_like(x), x])
    sampled = {"sampling": "random", "rng": 0}
    runs: dict[str, dict[str, Any]] = {
        "batch_descent": {},
        "minibatch_descent": {"batch_size": 10, **sampled},
        "stochastic_descent": sampled,
    }

    print("500 noisy points on y = 4 + 3x, and 1,000 updates at rate 0.01.")
    print("The first run takes a few seconds to compile.\n")
    print(f"{'':20}{'fitted line':24}{'cost':>7}{'fastgd':>11}{'NumPy':>11}{'speed-up':>10}")
    results = {}
    for name, options in runs.items():
        fast, plain = (
            partial(descent, X, y, learning_rate=0.01, n_iterations=1000, theta0=theta0, **options)
            for descent in (getattr(fastgd, name), getattr(fastgd.reference, name))
        )
        result = results[name.removesuffix("_descent")] = fast(history=True)
        fast_ms, plain_ms = (
            1e3 * min(timeit.repeat(f, number=1, repeat=30)) for f in (fast, plain)
        )
        print(
            f"{name:20}{_line(result.theta):24}{result.cost:7.4f}"
            f"{fast_ms:8.3f} ms{plain_ms:8.3f} ms{plain_ms / fast_ms:9.0f}x"
        )
    best = np.linalg.lstsq(X, y)[0].ravel()
    print(f"{'the optimum':20}{_line(best):24}{fastgd.cost(X, best, y):7.4f}")

    figure = Figure(layout="constrained")
    fastgd.plot.path(results, X, y, ax=figure.add_subplot())
    try:
        figure.savefig(PICTURE, dpi=150)
    except OSError as error:
        print(f"\nThe picture of the three paths was not saved: {error}")
    else:
        print(f"\nThe three paths are drawn in {PICTURE}.")


def _line(theta: Any) -> str:
    return f"y = {theta[0]:.4f} + {theta[1]:.4f}x"
