"""Divergence, non-convergence and bad arguments are all loud."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest

import fastgd
from fastgd import ConvergenceWarning, DivergenceError

from ..cases import assert_close, gaussian, line_problem


def stable_limit(X):
    return 2 / np.linalg.eigvalsh(X.T @ X / len(X))[-1]


def named_rate(error):
    return float(re.search(r"A rate of (\S+) is stable", str(error)).group(1))


def assert_finite(result):
    history = result.history
    for values in result.theta, result.cost, result.gradient_norm, history.theta, history.cost:
        assert np.isfinite(values).all()
    np.testing.assert_array_equal(history.theta[-1], result.theta)
    assert history.iteration[-1] == result.n_iterations
    assert not result.converged


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("length", [30, 1000])
def test_just_past_the_limit_raises_and_just_under_does_not(gd, dtype, length):
    X, y, _ = line_problem()
    limit, X = stable_limit(X), X.astype(dtype)
    gd.batch_descent(X, y, learning_rate=0.999 * limit, n_iterations=length)
    with pytest.raises(DivergenceError, match="the cost is rising") as caught:
        gd.batch_descent(X, y, learning_rate=1.001 * limit, n_iterations=length, history=True)
    assert caught.value.result.n_iterations == length
    assert caught.value.result.cost < 1e4
    assert_finite(caught.value.result)
    assert named_rate(caught.value) == pytest.approx(limit / 2, rel=0.06)


@pytest.mark.parametrize("path", ["rows", "gram", "dual"])
@pytest.mark.parametrize("shape", [(60, 9), (9, 60)])
def test_every_path_notices(path, shape, force_path):
    force_path(path)
    X, y = gaussian(*shape)
    limit = stable_limit(X)
    fastgd.batch_descent(X, y, learning_rate=0.999 * limit, n_iterations=300)
    with pytest.raises(DivergenceError, match="rising"):
        fastgd.batch_descent(X, y, learning_rate=1.001 * limit, n_iterations=300)
    overflows = []
    for gd in fastgd, fastgd.reference:
        with pytest.raises(DivergenceError, match="overflowed") as caught:
            gd.batch_descent(X, y, learning_rate=3 * limit, n_iterations=10**6, history=True)
        overflows.append(caught.value.result)
    assert_close(*(result.history.theta for result in overflows), 1e-9)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("share", [0.5, 0.9999, 1.01])
def test_a_start_at_the_optimum_does_not_raise(gd, dtype, noise, share):
    X, y = gaussian(80, 3, noise)
    best, rate = np.linalg.lstsq(X, y)[0], share * stable_limit(X)
    for length in range(1, 40, 3):
        result = gd.batch_descent(
            X.astype(dtype), y, learning_rate=rate, n_epochs=length, theta0=best
        )
        assert_close(result.theta, best, 1e-5)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("rate", [5.0, 1e12, 1e300])
@pytest.mark.slow_if(lambda dtype, descent: dtype is np.float32 and descent != "batch_descent")
def test_overflow_keeps_the_finite_part(descent, dtype, rate):
    X, y, _ = line_problem()
    X = X.astype(dtype)
    with pytest.raises(DivergenceError, match="overflowed") as caught:
        descent(X, y, learning_rate=rate, n_iterations=5000, history=True)
    assert_finite(caught.value.result)
    assert descent(X, y, learning_rate=named_rate(caught.value), n_iterations=5000).cost < 5


def test_a_sampled_run_that_ends_far_above_its_start_raises(gd):
    X, y, _ = line_problem()
    with pytest.raises(DivergenceError, match="the cost rose from"):
        gd.stochastic_descent(X, y, learning_rate=0.6, n_iterations=40, rng=0)


def test_noise_around_the_optimum_is_not_divergence(gd):
    X, y = gaussian(200, 3, noise=0.01)
    best = np.linalg.lstsq(X, y)[0]
    result = gd.stochastic_descent(X, y, learning_rate=0.3, n_epochs=3, theta0=best, rng=0)
    assert result.cost > gd.cost(X, best, y)


def test_the_best_constant_is_zero_unless_the_model_has_one(gd):
    """One step overshoots to a cost of about 64, where y's variance is 0 and its size 1e4."""
    y = np.full(4, 100.0)
    options = {"learning_rate": 17.0, "n_iterations": 1, "sampling": "sequential", "theta0": [99]}
    gd.stochastic_descent([1, 1, 1, 1.0001], y, **options)
    with pytest.raises(DivergenceError, match="rose"):
        gd.stochastic_descent([1, 1, 1, 1], y, **options)


def test_the_error_pickles(descent):
    with pytest.raises(DivergenceError) as caught:
        descent(*gaussian(50, 2), learning_rate=100, n_epochs=20)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert str(copy) == str(caught.value)
    np.testing.assert_array_equal(copy.result.theta, caught.value.result.theta)


def test_an_unmet_tol_warns_at_the_callers_line(descent):
    with pytest.warns(ConvergenceWarning, match="tol=1e-12") as caught:
        result = descent(*gaussian(50, 2), learning_rate=0.01, n_epochs=3, tol=1e-12)
    assert [warning.filename for warning in caught] == [__file__]
    assert not result.converged


def test_a_run_without_a_length_warns_at_its_budget():
    X, y = gaussian(50, 2)
    with pytest.warns(ConvergenceWarning, match="100,000 updates"):
        fastgd.batch_descent(X, y, learning_rate=1e-7)
    with pytest.warns(ConvergenceWarning, match="50,000 updates"):
        fastgd.stochastic_descent(X, y, learning_rate=0.01)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("length", [{"n_iterations": 0}, {"n_iterations": 1}, {"n_epochs": 99}, {}])
@pytest.mark.parametrize("shape", [(100, 3), (100, 130)])
def test_bad_values_are_located_even_if_never_sampled(descent, bad, length, shape):
    X, y = gaussian(*shape)
    options = {"learning_rate": 1e-3, **length}
    spoiled = X.copy()
    spoiled[[98, 99], [2, 0]] = bad
    with pytest.raises(ValueError, match=r"X has 2 .* (NaN|-?inf) at row 98, column 2\."):
        descent(spoiled, y, **options)
    y[99] = bad
    with pytest.raises(ValueError, match=r"y has 1 .* at row 99\."):
        descent(X, y, **options)


def test_bad_values_are_named_in_a_frame_and_never_called_divergence(descent):
    frame = pd.DataFrame({"a": [1.0, 2, 3], "{b} $x$": [1, np.nan, 2]})
    with pytest.raises(ValueError, match=re.escape("row 1, column '{b} $x$'")):
        descent(frame, [1, 2, 3], learning_rate=1e9, n_epochs=100)
    with pytest.raises(ValueError, match=r"y has values as large as 3e\+200"):
        descent([1, 2, 3], [1e200, 2e200, 3e200], learning_rate=0.01, n_epochs=5)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"learning_rate": 0}, ValueError, "learning_rate must be a finite number above 0"),
        ({"learning_rate": np.nan}, ValueError, "learning_rate .* nan"),
        ({"learning_rate": np.inf}, ValueError, "learning_rate .* inf"),
        ({"learning_rate": "0.1"}, ValueError, "learning_rate .* '0.1'"),
        ({"learning_rate": True}, TypeError, "learning_rate"),
        ({"n_iterations": -1}, ValueError, "n_iterations must be at least 0"),
        ({"n_epochs": 2.5}, TypeError, "n_epochs must be an integer"),
        ({"n_epochs": True}, TypeError, "n_epochs must be an integer"),
        ({"n_iterations": 1, "n_epochs": 1}, ValueError, "not both"),
        ({"tol": -1.0}, ValueError, "tol must be"),
        ({"theta0": [0]}, ValueError, r"theta0 must have shape \(2,\)"),
        ({"theta0": [[0, 0]]}, ValueError, r"theta0 .* has \(1, 2\)"),
        ({"theta0": [0, 0], "fit_intercept": True}, ValueError, r"\(3,\) .* the intercept"),
        ({"theta0": [0, np.nan]}, ValueError, "theta0 has 1 .* NaN"),
        ({"theta0": [0, 1e200]}, ValueError, "theta0 must stay under"),
        ({"fit_intercept": "no"}, TypeError, "fit_intercept must be True or False"),
        ({"history": 0}, ValueError, "history must be at least 1"),
        ({"history": "all"}, ValueError, "history must be True, False"),
        ({"history": 1.5}, TypeError, "history must be True, False"),
        ({"n_threads": 0}, ValueError, "n_threads must be at least 1"),
        ({"progress": "yes"}, TypeError, "progress"),
        ({"batch_size": 0}, ValueError, "batch_size must be at least 1"),
        ({"batch_size": None}, TypeError, "batch_size must be an integer"),
        ({"sampling": "shuffled"}, ValueError, "sampling must be one of"),
        ({"rng": -1}, ValueError, "rng must be"),
        ({"rng": "seed", "sampling": "sequential"}, TypeError, "rng must be"),
    ],
)
def test_bad_options(gd, options, error, message):
    with pytest.raises(error, match=message):
        gd.minibatch_descent(*gaussian(40, 2), **{"learning_rate": 0.1} | options)


def test_a_refused_call_leaves_the_generator_alone(gd):
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="history"):
        gd.stochastic_descent(*gaussian(9, 2), learning_rate=0.1, rng=rng, history="all")
    assert rng.random() == np.random.default_rng(0).random()


def test_a_history_that_cannot_fit_is_refused_naming_one_that_can(gd):
    options = {"learning_rate": 0.5, "n_iterations": 10**13, "tol": 1e-3}
    with pytest.raises(ValueError, match="history would take") as caught:
        gd.batch_descent(*gaussian(9, 2), history=True, **options)
    every = int(re.search(r"history=(\d+)", str(caught.value)).group(1))
    assert len(gd.batch_descent(*gaussian(9, 2), history=every, **options).history.cost) == 2


def test_a_large_mean_cannot_hide_divergence(gd):
    x = np.linspace(-3, 3, 100)
    with pytest.raises(DivergenceError, match="rising"):
        gd.batch_descent(x, 1.7e9 + 2 * x, learning_rate=0.7, n_iterations=40, fit_intercept=True)


def test_an_outlier_is_blamed_if_the_rate_is_stable(gd):
    options = {"learning_rate": 0.2, "n_epochs": 1, "sampling": "sequential"}
    with pytest.raises(DivergenceError, match=r"outlier .* smaller rate"):
        gd.stochastic_descent(np.ones(1000), np.arange(1000) == 999, **options)
