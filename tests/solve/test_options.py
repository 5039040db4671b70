"""Schedules, momentum, weights and penalties at a given rate."""

import itertools

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import approx_fprime
from sklearn.linear_model import ElasticNet, SGDRegressor

import fastgd
from fastgd import DivergenceError

from ..cases import (
    CASES,
    SPARSE_CASES,
    assert_close,
    assert_identical,
    assert_same_run,
    gaussian,
    runs,
    with_cases,
)

NAMES = "schedule", "momentum", "sample_weight", "l1", "l2"
MIXES = [mix for n in range(6) for mix in itertools.combinations(NAMES, n)]
# Each variant of the kernels takes seconds to compile, so float32 has a few cases only.
SOME = [c for c in CASES[::5] + SPARSE_CASES[::3] if c.dtype == "float64" and c.m < 2000]
FEW = [*SOME[5::4], CASES[67], SPARSE_CASES[27]]


def extras(case, mix):
    rate = case.build()[2]["learning_rate"] / 4
    weights = np.random.default_rng(0).integers(0, 4, case.m) + (np.arange(case.m) == case.m // 2)
    values = {"momentum": 0.6, "sample_weight": weights, "l1": 0.3, "l2": 0.8}
    options = {name: values[name] for name in mix if name in values}
    return options | {
        "learning_rate": (lambda t: rate / (1 + t / 9)) if "schedule" in mix else rate
    }


@with_cases(SOME)
@pytest.mark.slow_if(lambda case: not 7 <= case.m <= 37)
def test_every_mix_matches_the_reference(case):
    for k, mix in enumerate(MIXES):
        options = extras(case, mix) | {"history": 1 + k % 3, "n_iterations": min(case.m, 40) + 9}
        assert_same_run("batch_descent", case, **options)
        options |= {"rng": k, "sampling": ["shuffle", "random", "sequential"][k % 3]}
        assert_same_run("stochastic_descent", case, **options)
        assert_same_run("minibatch_descent", case, 3 + k, **options)


@with_cases(FEW)
@pytest.mark.parametrize("mix", [NAMES, NAMES[1:3], NAMES[2:3], NAMES[::2]], ids="-".join)
@pytest.mark.usefixtures("as_if_large")
@pytest.mark.slow_if(lambda case: case.dtype == "float32")
def test_paths_of_large_data(case, mix, force_path):
    options = extras(case, mix) | {"history": 3}
    assert_same_run("stochastic_descent", case, n_epochs=2, rng=0, **options)
    assert_same_run("minibatch_descent", case, 33, n_epochs=2, rng=0, **options)
    for path in ["rows"] if case.layout == "csr" else ["rows", "gram", "rows-gram"]:
        force_path(path)
        assert_same_run("batch_descent", case, n_iterations=20, **options)


@with_cases(FEW)
@pytest.mark.parametrize("mix", [NAMES, NAMES[:3], NAMES[2:], NAMES[::2]], ids="-".join)
@pytest.mark.usefixtures("as_if_large")
@pytest.mark.slow_if(lambda case, mix: case.dtype == "float32" or mix != NAMES)
def test_history_threads_and_slices_change_no_bit(case, mix, tune):
    tune(sparse_window_time=1000.0)
    options = extras(case, mix)
    plain, others = runs(case, n_threads=1, **options), runs(case, history=True, **options)
    tune(slice_time=250.0)
    for one, *more in zip(plain, others, runs(case, n_threads=3, **options), strict=True):
        for other in more:
            assert_identical(one, other)


def test_the_update_by_hand(gd):
    """Row weights are 1/2 and 3/2. Each line is gradient, velocity, step, then threshold."""
    options = {"learning_rate": lambda t: [0.1, 0.2][t], "momentum": 0.5, "l1": 0.25, "l2": 2}
    options |= {"sample_weight": [1, 3], "theta0": [1], "sampling": "sequential", "history": True}
    result = gd.stochastic_descent([1, 2], [3, 1], n_epochs=1, **options)
    velocity = 0.5 * (1 - 3) + 2
    first = 1 - 0.1 * velocity - 0.1 * 0.25 / 0.5
    velocity = 0.5 * velocity + 1.5 * (2 * first - 1) * 2 + 2 * first
    second = first - 0.2 * velocity + 0.2 * 0.25 / 0.5
    assert first - 0.2 * velocity < 0 < second
    assert_close(result.history.theta[:, 0], [1, first, 0], 1e-15)
    assert result.cost == pytest.approx((9 + 3) / 8)


def test_cost_and_gradient_norm_include_weights_and_penalties(gd):
    X, y = gaussian(30, 3)
    weights = np.arange(30) % 4
    terms = {"sample_weight": weights, "l1": 0.2, "l2": 0.7, "fit_intercept": True}
    result = gd.batch_descent(X, y, learning_rate=0.1, n_iterations=3, theta0=[1] * 4, **terms)
    squares = np.average((result.predict(X) - y) ** 2, weights=weights)
    expected = squares / 2 + 0.2 * abs(result.coef).sum() + 0.35 * result.coef @ result.coef
    assert result.cost == pytest.approx(expected) == gd.cost(X, result.theta, y, **terms)
    assert result.coef.all()
    slope = approx_fprime(result.theta, lambda theta: gd.cost(X, theta, y, **terms))
    assert result.gradient_norm == pytest.approx(np.linalg.norm(slope), rel=1e-5)


@pytest.mark.parametrize("momentum", [0, 0.8])
@pytest.mark.parametrize(("l1", "l2"), [(0.4, 0), (0.4, 0.3), (1e-9, 0.3)])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_penalised_optima_match_elastic_net(gd, momentum, l1, l2, form):
    X, y = gaussian(60, 12)
    weights = np.arange(60) % 3
    peer = ElasticNet(l1 + l2, l1_ratio=l1 / (l1 + l2), tol=1e-12).fit(X, y + 5, weights)
    options = {"l1": l1, "l2": l2, "sample_weight": weights, "fit_intercept": True}
    result = gd.batch_descent(form(X), y + 5, learning_rate=0.1, momentum=momentum, **options)
    assert_close(result.theta, [peer.intercept_, *peer.coef_], 1e-8)
    np.testing.assert_array_equal(result.coef == 0, peer.coef_ == 0)
    assert result.gradient_norm < 1e-8


def test_a_schedule_and_l2_match_sgd_regressor(gd):
    X, y = gaussian(103, 5)
    peer = SGDRegressor(shuffle=False, alpha=0.3, max_iter=4, tol=None).fit(X, y + 3)
    options = {"l2": 0.3, "n_epochs": 4, "sampling": "sequential", "fit_intercept": True}
    result = gd.stochastic_descent(
        X, y + 3, learning_rate=lambda t: 0.01 / (t + 1) ** 0.25, **options
    )
    assert_close(result.theta, [*peer.intercept_, *peer.coef_], 1e-12)


def test_integer_weights_are_repeated_rows(gd):
    X, y = gaussian(20, 3)
    weights = np.arange(20) % 4
    options = {"learning_rate": 0.1, "n_iterations": 50, "fit_intercept": True}
    repeated = gd.batch_descent(X.repeat(weights, 0), y.repeat(weights), **options)
    for scale in 1, 1e-300, 1e307:
        result = gd.batch_descent(X, y, sample_weight=weights * scale, **options)
        assert_close(result.theta, repeated.theta, 1e-13)
        assert result.cost == pytest.approx(repeated.cost)


def test_a_schedule_is_called_on_arrays_if_it_can_be():
    calls = []
    options = {"n_epochs": 500, "rng": 0}
    X, y = gaussian(100, 2)
    result = fastgd.stochastic_descent(
        X, y, learning_rate=lambda t: calls.append(t) or 0.1 / (1 + t), **options
    )
    assert len(calls) < 200
    scalar = fastgd.stochastic_descent(X, y, learning_rate=lambda t: 0.1 / (1 + int(t)), **options)
    assert_identical(result, scalar)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_bad_rate_is_named_only_if_the_run_reaches_it(descent, form):
    X, y = gaussian(70, 2)
    options = {"learning_rate": lambda t: 0.01 - 1e-3 * t}
    assert descent(form(X), y, n_iterations=11, **options).n_iterations == 11
    with pytest.raises(ValueError, match=r"learning_rate\(11\) must be"):
        descent(form(X), y, n_iterations=12, **options)


@pytest.mark.parametrize("extra", [{"momentum": 0.5}, {"l2": 3.0}, {"l1": 0.01, "momentum": 0.9}])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_stable_limit_follows_momentum_and_l2(gd, extra, form):
    X, y = gaussian(50, 3)
    curvature = np.linalg.eigvalsh(X.T @ X / 50)[-1] + extra.get("l2", 0)
    limit = 2 * (1 + extra.get("momentum", 0)) / curvature
    for length in range(200, 208):
        gd.batch_descent(form(X), y, learning_rate=0.995 * limit, n_iterations=length, **extra)
    with pytest.raises(DivergenceError, match=r'rising.*"auto"'):
        gd.batch_descent(form(X), y, learning_rate=1.005 * limit, n_iterations=200, **extra)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("extra", [{}, {"momentum": 0.9}, {"l1": 0.1}, {"l2": 0.1}])
def test_a_schedule_can_diverge(descent, form, extra):
    X, y = gaussian(70, 2)
    with pytest.raises(DivergenceError, match="under its schedule: theta overflowed") as caught:
        descent(form(X), y, learning_rate=lambda t: 5 + t, n_iterations=999, history=True, **extra)
    assert np.isfinite(caught.value.result.history.cost).all()


def test_penalised_gram_sums_reach_a_tol_that_the_rows_do():
    X, y = gaussian(1000, 2)
    options = {"learning_rate": 0.5, "fit_intercept": True, "l2": 0.01, "tol": 1e-10}
    assert fastgd.batch_descent(X, y + 1e6, **options).n_iterations < 70


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"learning_rate": "constant"}, ValueError, '"auto", a number or a function'),
        ({"learning_rate": "auto", "momentum": 0.5}, ValueError, "momentum needs a number"),
        ({"momentum": 1}, ValueError, "momentum must be under 1"),
        ({"momentum": -0.1}, ValueError, "momentum must be"),
        ({"l1": -1}, ValueError, "l1 must be"),
        ({"l2": None}, TypeError, "l2 must be"),
        ({"sample_weight": [1, 2]}, ValueError, r"sample_weight must have shape \(3,\)"),
        ({"sample_weight": [1, -2, 1]}, ValueError, "negative, but it is -2 at row 1"),
        ({"sample_weight": [1, 1, np.nan]}, ValueError, "sample_weight has 1 .* at row 2"),
        ({"sample_weight": [0, 0, 0]}, ValueError, "zero for every row"),
        ({"sample_weight": ["a", 1, 1]}, ValueError, "sample_weight has 1 .* 'a'"),
    ],
)
def test_bad_options(gd, options, error, message):
    with pytest.raises(error, match=message):
        gd.batch_descent(*gaussian(3, 2), **{"learning_rate": 0.1} | options)


@pytest.mark.parametrize("length", [{"n_iterations": 100}, {"n_iterations": 101}, {}])
@pytest.mark.slow_if(lambda gd, length: gd is fastgd.reference and not length)
def test_l1_cannot_hide_instability_in_a_cycle(gd, length):
    with pytest.raises(DivergenceError, match="cycling"):
        gd.batch_descent([1], [1], learning_rate=2.5, l1=0.5, **length)
    assert gd.batch_descent([1], [1], learning_rate=2.5, l1=2, **length).converged


def test_a_schedule_for_arrays_alone(descent):
    X, y = gaussian(70, 2)
    options = {"n_epochs": 3} | ({} if descent.__name__ == "batch_descent" else {"rng": 0})
    result = descent(X, y, learning_rate=lambda t: np.full(t.shape, 0.1), **options)
    assert_close(result.theta, descent(X, y, learning_rate=0.1, **options).theta, 1e-13)
    with pytest.raises(AttributeError, match="'int' object has no attribute 'typo'"):
        descent(X, y, learning_rate=lambda t: t.typo, **options)
