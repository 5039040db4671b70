"""Seeded problems, and the cases on which the kernels are compared with the NumPy reference."""

import _thread
import signal
import threading
import warnings
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from scipy import sparse

import fastgd
from fastgd import reference

SHAPES = [
    (1, 1), (1, 9), (2, 3), (3, 1), (7, 2), (37, 7), (40, 8), (45, 16), (9, 30), (50, 70),
    (130, 23), (301, 5), (1025, 3), (2600, 13), (290, 131),
]  # fmt: skip


class Case(NamedTuple):
    m: int
    d: int
    dtype: str
    layout: str
    fit_intercept: bool

    def __str__(self):
        return f"{self.m}x{self.d}-{self.dtype}-{self.layout}" + "-intercept" * self.fit_intercept

    @property
    def tolerance(self):
        """The promised agreement, as a share of the largest entry."""
        return 1e-9 if self.dtype == "float64" else 1e-3

    @property
    def is_rare(self):
        """Whether only slow tests should take it, as its kernels or its size take long."""
        return self.m > 1000 or (self.dtype == "float32" and (self.layout != "C" or self.m > 40))

    def build(self):
        """Return X, y, and options with a start and a rate that is stable for any batch."""
        rng = np.random.default_rng([self.m, self.d])
        X = rng.normal(0.3, 1, (self.m, self.d)) * rng.uniform(0.5, 2, self.d)
        y = X @ rng.normal(size=self.d) + 2 + rng.normal(size=self.m)
        if self.layout == "csr":  # about four entries a row, and none in some
            X *= rng.random(X.shape) < min(0.8, 4 / self.d) + (np.arange(X.size) == 0).reshape(
                X.shape
            )
        options = {
            "learning_rate": 0.7 / (1 + (X**2).sum(axis=1).max()),
            "theta0": rng.normal(size=self.d + self.fit_intercept),
            "fit_intercept": self.fit_intercept,
        }
        X, y = X.astype(self.dtype, order="F" if self.layout == "F" else "C"), y.astype(self.dtype)
        if self.layout == "view":  # any read past a row's end finds NaN
            array = np.full((self.m, self.d + 3), np.nan, self.dtype)[::-1]
            array[:, 1:-2], array[:, -1] = X, y
            X, y = array[:, 1:-2], array[:, -1]
        return sparse.csr_array(X) if self.layout == "csr" else X, y, options


CASES = [
    Case(m, d, *kind)
    for (m, d), *kind in product(SHAPES, ["float64", "float32"], ["C", "F", "view"], [False, True])
]
SPARSE_CASES = [case._replace(layout="csr") for case in CASES if case.layout == "C"]


def with_cases(cases):
    """Run a test on each of some cases, of which the rare ones are slow."""
    marked = [pytest.param(case, marks=[pytest.mark.slow] * case.is_rare) for case in cases]
    return pytest.mark.parametrize("case", marked, ids=str)


each_case = with_cases(CASES)


def assert_close(actual, expected, tolerance):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def assert_identical(first, second):
    np.testing.assert_array_equal(first.theta, second.theta, strict=True)
    assert first.n_iterations == second.n_iterations
    assert (first.cost, first.gradient_norm) == (second.cost, second.gradient_norm)


def line_problem():
    state = np.random.RandomState(0)
    x = 5 * state.rand(500, 1)
    y = 4 + 3 * x + state.randn(500, 1)
    return np.hstack([np.ones_like(x), x]), y, state.randn(2, 1)


def gaussian(m, d, noise=1.0, dtype=np.float64):
    rng = np.random.default_rng([m, d])
    X = rng.normal(size=(m, d))
    return X.astype(dtype), (X @ rng.normal(size=d) + noise * rng.normal(size=m)).astype(dtype)


def outside_data(name):
    """Return the path of a published data file, which is kept beside the checkout."""
    path = Path(__file__).parents[2] / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the published data is not part of this repository: no {path}")
    return path


def assert_same_run(name, case, *args, **options):
    X, y, given = case.build()
    fast, plain = (
        getattr(module, name)(X, y, *args, **given | options) for module in (fastgd, reference)
    )
    assert fast.theta.dtype == plain.theta.dtype == fast.history.theta.dtype == case.dtype
    for field in "n_iterations", "method", "seed":
        assert getattr(fast, field) == getattr(plain, field)
    np.testing.assert_array_equal(fast.history.iteration, plain.history.iteration, strict=True)
    np.testing.assert_array_equal(fast.history.epoch, plain.history.epoch, strict=True)
    np.testing.assert_array_equal(fast.history.theta[-1], fast.theta)
    assert fast.history.cost[-1] == fast.cost
    assert_close(fast.history.theta, plain.history.theta, case.tolerance)
    assert_close(fast.history.cost, plain.history.cost, case.tolerance)
    scale = np.sqrt(plain.history.cost[0])
    assert fast.gradient_norm == pytest.approx(plain.gradient_norm, abs=case.tolerance * scale)
    return fast, plain


def runs(case, **extra):
    X, y, options = case.build()
    options |= extra
    with warnings.catch_warnings(action="ignore", category=fastgd.ConvergenceWarning):
        return [
            fastgd.batch_descent(X, y, n_iterations=3, **options),
            fastgd.batch_descent(X, y, n_iterations=200, **options),
            fastgd.batch_descent(X, y, n_iterations=200, tol=0.1, **options),
            fastgd.stochastic_descent(X, y, n_epochs=3, rng=0, **options),
            fastgd.stochastic_descent(X, y, n_epochs=3, tol=0.1, rng=0, **options),
            fastgd.minibatch_descent(X, y, 7, n_epochs=3, rng=0, **options),
            fastgd.minibatch_descent(X, y, 260, n_epochs=3, tol=0.1, rng=0, **options),
        ]


@contextmanager
def ctrl_c_after(seconds):
    """Interrupt the block, even in a shell's background job, which starts with SIGINT ignored."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(seconds, _thread.interrupt_main)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt) as caught:
            yield caught
    finally:
        timer.cancel()
        timer.join()
        signal.signal(signal.SIGINT, previous)


def raw(m, d, density=1.0):
    """Correlated columns whose means and scales are far apart."""
    rng = np.random.default_rng([m, d])
    X = (rng.normal(size=(m, d)) + rng.normal(size=(m, 1)) + 5) * (rng.random((m, d)) < density)
    y = X @ (rng.normal(size=d) * (np.arange(d) % 3 < 2)) + 20 + rng.normal(size=m)
    return X * np.geomspace(0.01, 100, d), y


def as_map(path, array):
    np.save(path, array)
    return np.load(path, mmap_mode="r")


def theta(model):
    return np.append(model.intercept_, model.coef_)


def feed(model, X, y, size, weights=None):
    for start in range(0, len(y), size):
        rows = slice(start, start + size)
        model.partial_fit(X[rows], y[rows], None if weights is None else weights[rows])
    return model
