"""The active-set kernel, on random problems full of ties."""

import numpy as np
import pytest

from fastgd._solve.least_squares.gram_lasso import GramLasso

from ..processes import python

KINDS = {
    "normal": lambda rng, m, n: rng.normal(size=(m, n)),
    "binary": lambda rng, m, n: 1.0 * (rng.random((m, n)) < 0.3),
    "signs": lambda rng, m, n: rng.choice([-1.0, 0.0, 1.0], (m, n)),
    "copies": lambda rng, m, n: rng.normal(size=(m, n))[:, rng.integers(0, 1 + n // 3, n)],
    "low rank": lambda rng, m, n: rng.normal(size=(m, 3)) @ rng.integers(-2, 3, (3, n)),
    "scaled": lambda rng, m, n: rng.normal(size=(m, n)) * 10.0 ** rng.integers(-4, 5, n),
    "steps": lambda rng, m, n: np.tri(m, n),
}


def count_unsolved(kind, positive, ridge, is_warm):
    """Also check each point that the kernel calls solved."""
    n_unsolved = 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        m, n = rng.integers(1, 50), rng.choice([1, 2, 7, 8, 9, 15, 16, 17, 31, 32, 33, 65])
        X, y = KINDS[kind](rng, m, n), rng.integers(-3, 4, m) + 0.5
        gram, cross, sizes = X.T @ X / m, X.T @ y / m, np.sqrt((X**2).mean(axis=0))
        l1s = np.abs(cross).max() * np.array([2, 1, 0.5, 0.1, 0.1, 1e-2, 0.3, 1e-4, 0])
        start = is_warm * rng.random(n) / np.where(sizes > 0, sizes, 1)
        y_size = np.sqrt(np.mean(y**2))
        thetas, is_solved = GramLasso(gram, sizes > 0).solve(
            cross, y_size, start, l1s, ridge * l1s, positive
        )
        assert np.isfinite(thetas).all(), seed
        assert not positive or thetas.min() >= 0, seed
        n_unsolved += np.count_nonzero(~is_solved)
        for theta, l1 in zip(thetas[is_solved], l1s[is_solved], strict=True):
            gradient = X.T @ (X @ theta - y) / m + ridge * l1 * theta
            pulls = -gradient if positive else np.abs(gradient)
            breaches = np.where(theta != 0, np.abs(gradient + l1 * np.sign(theta)), pulls - l1)
            assert np.all(breaches <= 1e-6 * y_size * np.sqrt(sizes**2 + ridge * l1)), (seed, l1)
    return n_unsolved


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("ridge", [0, 0.1])
def test_degenerate_problems(kind, positive, ridge):
    assert count_unsolved(kind, positive, ridge, is_warm=False) <= 5


@pytest.mark.slow
def test_a_start_with_more_columns_than_the_rank_ends():
    """In its own process, since nothing interrupts a kernel."""
    script = """
import faulthandler
from tests.path.test_gram_lasso import KINDS, count_unsolved
count_unsolved("normal", False, 0, False)  # compile first
faulthandler.dump_traceback_later(15, exit=True)
for kind in KINDS:
    for positive in False, True:
        count_unsolved(kind, positive, 0, True)
print("ended")
"""
    assert python("-c", script) == "ended"
