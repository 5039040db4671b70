"""Seeded problems, and the one table of cases behind every equivalence test."""

from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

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

    def build(self):
        """Return X, y, and options with a start and a rate that is stable for any batch."""
        rng = np.random.default_rng([self.m, self.d])
        X = rng.normal(0.3, 1, (self.m, self.d)) * rng.uniform(0.5, 2, self.d)
        y = X @ rng.normal(size=self.d) + 2 + rng.normal(size=self.m)
        options = {
            "learning_rate": 0.7 / (1 + (X**2).sum(axis=1).max()),
            "theta0": rng.normal(size=self.d + self.fit_intercept),
            "fit_intercept": self.fit_intercept,
        }
        X, y = X.astype(self.dtype, order="F" if self.layout == "F" else "C"), y.astype(self.dtype)
        if self.layout == "view":  # any read past a row's end finds NaN
            table = np.full((self.m, self.d + 3), np.nan, self.dtype)[::-1]
            table[:, 1:-2], table[:, -1] = X, y
            X, y = table[:, 1:-2], table[:, -1]
        return X, y, options


CASES = [
    Case(m, d, *kind)
    for (m, d), *kind in product(SHAPES, ["float64", "float32"], ["C", "F", "view"], [False, True])
]
each_case = pytest.mark.parametrize("case", CASES, ids=str)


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
