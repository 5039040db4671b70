"""Functions that are not smooth are solved, or else the run warns."""

import numpy as np
import pytest
from scipy.optimize import linprog

import fastgd
from benchmarks import minimize_calls

from .helpers import warns_unless_converged


def regression(norm, n, seed):
    """Return the L1 or largest residual of a linear fit, a subgradient, and the least value."""
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(40, n)), rng.normal(size=40)
    bounds = np.eye(40) if norm == 1 else np.ones((40, 1))
    costs = np.append(np.zeros(n), np.ones(bounds.shape[1]))
    constraints = np.block([[X, -bounds], [-X, -bounds]]), np.append(y, -y)

    def gradient(w):
        residuals = X @ w - y
        counted = norm == 1 or np.arange(40) == abs(residuals).argmax()
        return X.T @ (np.sign(residuals) * counted)

    lowest = linprog(costs, *constraints, bounds=(None, None)).fun
    return lambda w: np.linalg.norm(X @ w - y, norm), gradient, lowest


@pytest.mark.parametrize("norm", [1, np.inf])
@pytest.mark.parametrize("n", [2, pytest.param(6, marks=pytest.mark.slow)])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow_if(lambda seed: seed > 0)
def test_kinked_regressions_are_solved_or_warn(gd, norm, n, seed):
    f, gradient, lowest = regression(norm, n, seed)
    for given in gradient, None:
        result = warns_unless_converged(gd.minimize, f, np.zeros(n), gradient=given)
        assert not result.converged or result.cost == pytest.approx(lowest, 1e-5)
        assert result.converged or not (given and gd is fastgd)


@pytest.mark.parametrize("steepness", [2, 1e3, 1e6])
@pytest.mark.parametrize("x0", [[0, 0], [3e-12, -1e-12], [3e6, -1e6]])
@pytest.mark.parametrize("rate", ["auto", 1e-9])
def test_the_floor_of_a_kinked_valley_is_no_minimum(gd, steepness, x0, rate):
    def valley(x):
        return steepness * abs(x[0] + 3 * x[1]) + (x[0] - 6) ** 2 + (x[1] + 2) ** 2

    result = gd.minimize(valley, x0, learning_rate=rate, n_iterations=0 if rate != "auto" else 300)
    assert not result.converged or result.cost < 1e-5


@pytest.mark.parametrize(("n", "seed"), [(2, 1), (2, 9), (5, 9), (5, 23)])
def test_a_large_constant_does_not_make_a_kink_a_minimum(n, seed):
    f, gradient, lowest = regression(np.inf, n, seed)
    for given in gradient, None:
        result = warns_unless_converged(
            fastgd.minimize, lambda w: 1e8 + f(w), np.zeros(n), gradient=given
        )
        assert not result.converged or f(result.x) < lowest + 1e-4


def test_a_relu_network_ends_about_when_scipy_does():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 10))
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 2

    def loss(w):
        hidden, outer = np.maximum(0, X @ w[:-16].reshape(10, 16)), w[-16:]
        errors = hidden @ outer - y
        inner = X.T @ (errors[:, None] * outer * (hidden > 0))
        return np.mean(errors**2) / 2, np.append(inner, hidden.T @ errors) / 200

    x0, ours = rng.normal(0, 0.3, 176), minimize_calls.Counted(loss, "float64")
    warns_unless_converged(fastgd.minimize, ours.f, x0, gradient=ours.gradient)
    assert len(ours.costs) < 3000  # SciPy's L-BFGS-B takes 500 to 1,500 on such networks
