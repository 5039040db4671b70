"""Lengths, `tol` and the scale-free test."""

import numpy as np
import pytest

import fastgd
from fastgd import ConvergenceWarning

from ..cases import assert_close, gaussian, line_problem


def test_lengths(gd):
    X, y = gaussian(70, 2)
    options = {"learning_rate": 0.01, "n_epochs": 3}
    assert gd.batch_descent(X, y, **options).n_iterations == 3
    assert gd.stochastic_descent(X, y, **options).n_iterations == 210
    assert gd.minibatch_descent(X, y, **options).n_iterations == 9


def test_no_updates_returns_the_start(descent):
    X, y = gaussian(70, 2)
    result = descent(X, y, learning_rate=9, n_iterations=0, theta0=[1, 2], history=True)
    assert result.history.theta.tolist() == [result.theta.tolist()] == [[1, 2]]
    assert result.cost == pytest.approx(np.mean((X @ [1, 2] - y) ** 2) / 2)


def test_a_length_without_tol_runs_in_full_and_still_reports_convergence(descent):
    result = descent(*gaussian(70, 2, noise=0), learning_rate=0.2, n_iterations=3000)
    assert (result.n_iterations, result.converged) == (3000, True)


def test_tol_stops_at_the_first_point_that_meets_it(gd):
    X, y, _ = line_problem()
    result = gd.batch_descent(X, y, learning_rate=0.05, tol=1e-4, history=True)
    before, last = (np.linalg.norm(gd.batch_gradient(X, t, y)) for t in result.history.theta[-2:])
    assert before > 1e-4 >= last == pytest.approx(result.gradient_norm)
    again = gd.batch_descent(X, y, learning_rate=0.05, tol=1e-4, theta0=result.theta)
    assert (again.n_iterations, again.converged) == (0, True)


def test_sampled_runs_test_at_epoch_ends(gd):
    X, y = gaussian(70, 2, noise=0)
    assert gd.stochastic_descent(X, y, learning_rate=0.1, tol=1e9).n_iterations == 70
    result = gd.minibatch_descent(X, y, learning_rate=0.1, n_iterations=10**30, tol=1e-6)
    assert result.converged
    assert result.n_iterations % 3 == 0


def test_tol_zero(gd):
    assert gd.batch_descent([1, 1], [2, 2], learning_rate=1, tol=0).n_iterations == 1


@pytest.mark.parametrize("tol", np.geomspace(5e-6, 1e-3, 15))
def test_tol_holds_for_theta_as_it_is_rounded_to_float32(tol):
    X, y, _ = line_problem()
    result = fastgd.batch_descent(X.astype(np.float32), y, learning_rate=0.01, tol=tol)
    assert result.gradient_norm <= tol
    assert result.n_iterations < 6000


@pytest.mark.parametrize(("x_scale", "y_scale"), [(1, 1e9), (1, 1e-9), (1e6, 1), (1e-20, 1e20)])
def test_the_default_test_is_scale_free(gd, x_scale, y_scale):
    X, y = gaussian(70, 3)
    plain = gd.batch_descent(X, y, learning_rate=0.1)
    scaled = gd.batch_descent(X * x_scale, y * y_scale, learning_rate=0.1 / x_scale**2)
    assert scaled.n_iterations == plain.n_iterations
    assert_close(scaled.theta * x_scale / y_scale, np.linalg.lstsq(X, y)[0], 1e-8)


def test_a_large_column_cannot_hide_an_unfitted_small_one():
    X, y = gaussian(70, 2, noise=0)
    with pytest.warns(ConvergenceWarning):
        fastgd.batch_descent(X * [1e12, 1], y, learning_rate=0.5e-24)


def test_a_large_mean_cannot_hide_an_unfitted_slope():
    X, y = gaussian(70, 2, noise=0)
    result = fastgd.batch_descent(X, y + 1e9, learning_rate=0.1, fit_intercept=True)
    assert_close(result.coef, np.linalg.lstsq(X, y)[0], 1e-3)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("level", [0, 3.4])
@pytest.mark.slow_if(lambda dtype, descent: dtype is np.float32 and descent != "batch_descent")
def test_constant_targets_and_empty_columns_converge(descent, level, dtype):
    X = gaussian(70, 2, dtype=dtype)[0] * dtype([1, 0])
    options = {"theta0": [1, 1, 0], "fit_intercept": True}
    result = descent(X, np.full(70, level), learning_rate=0.2, **options)
    np.testing.assert_allclose(result.theta, [level, 0, 0], atol=1e-4)


@pytest.mark.parametrize("own_ones", [False, True])
@pytest.mark.parametrize(("start", "span", "dtype"), [(-122.42, 0.004, "f4"), (1.7e9, 3, "f8")])
def test_a_columns_large_mean_cannot_hide_its_slope(gd, start, span, dtype, own_ones):
    x, y = (start + np.linspace(0, span, 500)).astype(dtype), np.linspace(0, 10, 500)
    X = np.column_stack([x, np.full_like(x, 3)]) if own_ones else x
    options = {"learning_rate": 0.5 / start**2, "fit_intercept": not own_ones}
    assert not gd.batch_descent(X, y, n_iterations=100, **options).converged
    with pytest.warns(ConvergenceWarning):
        fastgd.batch_descent(X, y, **options)


@pytest.mark.parametrize("columns", [slice(None), slice(None, None, -1), 1])
def test_the_reference_meets_the_default_test_at_the_same_update(columns):
    X, y, _ = line_problem()
    options = {"learning_rate": 0.05, "fit_intercept": columns == 1}
    fast, plain = (
        gd.batch_descent(X[:, columns], y, **options) for gd in (fastgd, fastgd.reference)
    )
    assert fast.n_iterations == plain.n_iterations


@pytest.mark.parametrize("seed", range(10))
def test_gram_sums_reach_a_tol_that_the_rows_do(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1000, 2))
    y = 1e6 + X @ [2, -3] + rng.normal(size=1000)
    result = fastgd.batch_descent(
        X, y, learning_rate=0.5, fit_intercept=True, tol=1e-10, history=True
    )
    assert result.n_iterations < 70
    assert_close(result.history.theta[-2], result.theta, 1e-15)


def test_float32_keeps_small_steps(gd):
    X = np.ones(4, np.float32)
    result = gd.batch_descent(X, 1.5 * X, learning_rate=1e-7, theta0=[1], n_iterations=20_000)
    assert result.theta == pytest.approx([1.5 - 0.5 * np.exp(-2e-3)], rel=1e-6)
