"""The default rate on smooth functions, in any units."""

import math

import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der

import fastgd
from benchmarks import minimize_calls

from ..cases import assert_close
from ..functions import (
    STANDARD,
    box,
    exact_gradient,
    jennrich_sampson,
    meyer,
    powell_badly_scaled,
    rosenbrock,
)
from .helpers import each_way, warns_unless_converged


@pytest.mark.parametrize("name", STANDARD)
@pytest.mark.parametrize(
    ("f_scale", "x_scale"), [(1, 1), (1e12, 1), (1e-12, 1e-9), (1e-100, 1e30), (1, [1e6, 1e-6])]
)
@pytest.mark.slow_if(lambda f_scale: f_scale in (1e12, 1e-12))
def test_defaults_solve_standard_functions_at_any_scale(name, f_scale, x_scale):
    f, x0, best, lowest = STANDARD[name]
    units = np.resize(x_scale, len(x0))
    result = fastgd.minimize(lambda x: f_scale * f(x / units), x0 * units)
    assert result.converged
    assert f(result.x / units) == pytest.approx(lowest, abs=1e-14)
    if best:
        np.testing.assert_allclose(result.x / units, best, rtol=1e-5, atol=1e-7)


@each_way
def test_rosenbrock(minimize):
    result = minimize(rosenbrock, [-1.2, 1], history=True)
    assert_close(result.x, [1, 1], 1e-6)
    assert (np.diff(result.history.cost) <= 0).all()


@pytest.mark.parametrize("n", [2, 50, 1200])
def test_a_given_gradient_reaches_a_fine_tol_above_a_large_level(n):
    x0 = np.full(n, 1.2)
    result = fastgd.minimize(lambda x: 1e3 + rosen(x), x0, gradient=rosen_der, tol=1e-9)
    assert_close(result.x, np.ones(n), 1e-8)
    assert fastgd.minimize(rosen, x0, gradient=rosen_der).cost < 1e-20


@pytest.mark.parametrize("name", ["rosenbrock", "beale", "wood", "camel from its saddle"])
@pytest.mark.parametrize("x_scale", [1e-9, 1e30, [1e6, 1e-6]])
def test_a_given_gradient_at_any_scale(name, x_scale):
    f, x0, _, lowest = STANDARD[name]
    units, gradient = np.resize(x_scale, len(x0)), exact_gradient(f)
    result = fastgd.minimize(
        lambda x: f(x / units), x0 * units, gradient=lambda x: gradient(x / units) / units
    )
    assert result.cost == pytest.approx(lowest, abs=1e-12)


def two_decays(p):
    t = np.linspace(0, 10, 50)
    fitted = p[0] * np.exp(-p[1] * t) + p[2] * np.exp(-p[3] * t)
    return np.sum((fitted - 3 * np.exp(-t / 2) - 2 * np.exp(-3 * t)) ** 2)


@pytest.mark.parametrize(
    ("f", "x0", "lowest"),
    [
        (lambda x: abs(x - 1), 3.3, 0),
        (lambda x: max(0, x) ** 2 + 1, 5, 1),
        (lambda x: abs(x).sum(), [1, 2.5], 0),
        (lambda x: 3, 1, 3),
        (lambda x: -np.exp(-((x - 2460000) ** 2)), 2460000.5, -1),
        (lambda x: -np.exp(-(((x - 1.7e9) / 600) ** 2)), 1.7e9 + 300, -1),
        (lambda x: np.exp(x) - 1 - x, 1e-10, 0),
        (lambda x: np.exp(x) - 1 - x, 2e-8, 0),
        (two_decays, [1, 1, 1, 1], 0),
        (np.cos, 0, -1),
        (lambda x: np.cosh(x - 1e6), 1e6 + 3, 1),
        (lambda x: (x - 1) ** 2, 1e-30, 0),
        (lambda x: x * x - 2 * x + 1, 5, 0),
        (lambda x: x - 1e-6 * np.log(x), 1, 1e-6 * (1 - np.log(1e-6))),
        (lambda x: (x[0] - 1) ** 2 + 1, [0, 0], 1),
        (lambda p: sum((p[0] * math.exp(p[1] * t) - 2 / 2**t) ** 2 for t in range(4)), [0, 0], 0),
    ],
)
def test_awkward_minima(f, x0, lowest):
    assert fastgd.minimize(f, x0).cost == pytest.approx(lowest, abs=1e-13)


def test_large_offsets_in_x_and_in_f():
    assert_close(
        fastgd.minimize(lambda x: rosen(x - 1e9), [1e9 - 1.2, 1e9 + 1]).x - 1e9, [1, 1], 1e-3
    )
    assert rosen(fastgd.minimize(lambda x: rosen(x) + 1e10, [-1.2, 1]).x) < 1e-3


@pytest.mark.parametrize("factor", [1, 10, 100])
def test_meyers_function_from_afar(factor):
    x0 = factor * np.array([0.02, 4000, 250])
    result = warns_unless_converged(fastgd.minimize, meyer, x0, gradient=exact_gradient(meyer))
    assert not result.converged or result.cost == pytest.approx(87.9458, 1e-5)
    assert result.converged or factor > 1


def test_differences_adapt_to_float32():
    result = fastgd.minimize(lambda x: 1 + rosenbrock(x.astype(np.float32)), [-1.2, 1])
    assert_close(result.x, [1, 1], 1e-2)


def in_units(f, x0, units):
    """Return the result of a run with a gradient, on variables in the given units."""
    units, gradient = np.resize(units, len(x0)), exact_gradient(f)
    return warns_unless_converged(
        fastgd.minimize,
        lambda x: f(x / units),
        x0 * units,
        gradient=lambda x: gradient(x / units) / units,
    )


@pytest.mark.parametrize(
    ("f", "x0", "lowest"), [(jennrich_sampson, [0.3, 0.4], 124.3621824), (box, [0, 10, 20], 0)]
)
def test_mixed_units_hide_no_variable(f, x0, lowest):
    assert in_units(f, x0, [1e6, 1e-6]).cost == pytest.approx(lowest, abs=1e-6)


def test_the_sloping_floor_of_a_steep_valley_is_no_minimum():
    result = in_units(powell_badly_scaled, [0, 1], [1e6, 1e-6])
    assert not result.converged or result.cost < 1e-15


@pytest.mark.parametrize(
    ("model", "size"),
    [
        pytest.param(model, size, marks=pytest.mark.slow if size > 1000 else [])
        for model, size in minimize_calls.MODELS
    ],
)
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.slow_if(lambda model: model is not minimize_calls.logistic)
def test_a_models_loss_takes_at_most_twice_scipys_calls(model, size, dtype):
    result, ours, default, fullest = minimize_calls.compare(model, size, dtype, seed=1)
    cost = min(default.costs)
    assert result.converged
    assert ours.calls_to(cost) <= 2 * default.calls_to(cost)
    assert len(ours.costs) + ours.n_gradients <= 2 * (len(fullest.costs) + fullest.n_gradients)


@pytest.mark.slow
def test_a_slow_smooth_search_is_not_given_up():
    curvatures, x0 = np.geomspace(1e-5, 1, 600), np.zeros(600)
    result = fastgd.minimize(
        lambda x: 1 + curvatures @ (x - 1) ** 2, x0, gradient=lambda x: 2 * curvatures * (x - 1)
    )
    assert result.cost == pytest.approx(1, abs=1e-10)


def test_a_float32_fit_that_is_exact_to_its_rounding_converges():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 100)).astype(np.float32)
    y = (X @ rng.normal(size=100) + rng.normal(0, 1e-4, 300)).astype(np.float32)
    result = fastgd.minimize(
        lambda w: np.mean((X @ w.astype(np.float32) - y) ** 2) / 2,
        np.zeros(100),
        gradient=lambda w: X.T @ (X @ w.astype(np.float32) - y) / 300,
    )
    assert result.cost < 1e-8
