"""Data on which other packages fail, and arguments that must be refused."""

import itertools
import pickle
import tracemalloc

import dask.array as da
import numpy as np
import pytest
from scipy import sparse

import fastgd
from benchmarks.real_losses import task
from benchmarks.real_tables import load
from fastgd import ConvergenceWarning, GDRegressor, losses
from fastgd._data.dataset import Dataset

from ..cases import assert_close
from .helpers import (
    DESCENTS,
    LOSSES,
    SOURCES,
    assert_optimal,
    constant_cost,
    each_loss,
    fit,
    lowest_cost,
    problem,
    slow,
    true_cost,
)

OUTSIDE = [
    ("logistic", 2.0), ("logistic", -1.0), ("poisson", -1.0), ("gamma", 0.0), ("tweedie", -1e-9),
    ("hinge", -1.0), ("hinge", 0.5), ("squared_hinge", 2.0),
]  # fmt: skip
each_descent = pytest.mark.parametrize("descent", ["batch_descent", *slow(*DESCENTS[1:])])


def no_finite_optimum():
    return pytest.warns(ConvergenceWarning, match=r"no finite optimum(?s:.*)l2")


@pytest.mark.parametrize("name", ["poisson", "gamma", "tweedie"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_column_in_the_thousands_under_a_log_link(gd, name, fit_intercept):
    X, y = problem(name)
    X[:, 0], X[:, 1] = 2000 + 10 * X[:, 0], 5000 + 3000 * X[:, 1]
    assert_optimal(fit(X, y, LOSSES[name], module=gd, fit_intercept=fit_intercept), X, y)


@pytest.mark.parametrize("name", ["logistic", "poisson", "squared_hinge"])
def test_one_positive_in_100_000(name):
    X, y = problem(name, 100_000, 3)[0], np.zeros(100_000)
    y[77_777] = 1
    assert_optimal(fit(X, y, name), X, y)


@each_descent
@pytest.mark.parametrize("m", [100, *slow(30_000)])
def test_complete_separation(descent, m):
    X = problem("logistic", m, raw=True)[0]
    y = X[:, 2] > np.median(X[:, 2])
    with no_finite_optimum():
        result = fit(X, y, "logistic", descent)
    assert_optimal(result, X, 1.0 * y, lowest=0.0)
    assert fit(X, y, "logistic", descent, l2=1e-4).converged


@pytest.mark.parametrize("name", ["logistic", "poisson", "tweedie"])
@pytest.mark.parametrize(
    "path", ["plain", "reference", "past the budget", *slow("sampled", "csr", "dask", "minibatch")]
)
def test_a_group_whose_y_is_all_0(name, path, tune, tmp_path):
    X, y = problem(name, 30_000 if path == "sampled" else 300)
    y[:9], grouped = 0, np.column_stack([X, np.arange(len(y)) < 9])
    if path == "past the budget":
        tune(stats_entries=0)
    data = SOURCES.get(path, SOURCES["dense"])(grouped, tmp_path)
    descent = "minibatch_descent" if path == "minibatch" else "batch_descent"
    with no_finite_optimum():
        result = fit(
            data, y, LOSSES[name], descent, fastgd.reference if path == "reference" else fastgd
        )
    lowest = lowest_cost(LOSSES[name], X[9:], y[9:]) * (1 - 9 / len(y))
    assert_optimal(result, grouped, y, lowest=lowest)


def test_separation_but_for_a_tie(gd):
    X, y = np.array([[1.0], [2], [3], [3], [4], [5]]), np.array([0.0, 0, 0, 1, 1, 1])
    with no_finite_optimum():
        result = fit(X, y, "logistic", module=gd)
    assert_optimal(result, X, y, lowest=np.log(2) / 3)


@pytest.mark.parametrize(
    "terms", [{"l2": 1e-4}, {"l2": 1e-10}, {"l1": 1e-4}, {"l1": 1e-8}], ids=str
)
def test_any_penalty_gives_separable_classes_an_optimum(terms):
    X = problem("logistic")[0]
    y = 1.0 * (X[:, 0] > 0)
    assert_optimal(fit(X, y, "logistic", **terms), X, y, **terms)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_the_hinges_have_an_optimum_on_separable_classes(loss):
    X = problem(loss, raw=True)[0]
    y = 1.0 * (X[:, 0] > np.median(X[:, 0]))
    assert_optimal(fit(X, y, loss), X, y, lowest=0.0)


@pytest.mark.parametrize(("loss", "value"), [("logistic", 0), ("logistic", 1), ("poisson", 0)])
@each_descent
def test_one_class(gd, descent, loss, value):
    X = problem(loss, raw=True)[0]
    with pytest.warns(ConvergenceWarning, match="no finite optimum"):
        result = fit(X, np.full(300, value), loss, descent, gd)
    assert np.abs(result.predict(X) - value).max() < 1e-9


@pytest.mark.parametrize(
    ("loss", "value"),
    [
        ("huber", 0.0), ("huber", 0.1), (losses.Huber(1.0), 1e6), ("quantile", -0.7),
        ("gamma", 0.1), ("poisson", 3.0), ("logistic", 0.3), ("hinge", 1.0), ("squared_hinge", 0.0),
    ],
)  # fmt: skip
@each_descent
def test_a_constant_y(gd, descent, loss, value):
    X = problem("huber", raw=True)[0]
    result = fit(X, np.full(300, value), loss, descent, gd)
    assert result.converged
    assert result.predict(X) == pytest.approx(value, rel=1e-9, abs=1e-12)


@pytest.fixture
def limited_passes(monkeypatch):
    """Fail in place of running for ever."""
    count, evaluate = itertools.count(), Dataset.evaluate

    def counted(*arguments):
        if next(count) > 10_000:
            pytest.fail("The run does not end.")
        return evaluate(*arguments)

    monkeypatch.setattr(Dataset, "evaluate", counted)


@pytest.mark.parametrize("loss", ["huber", "quantile"])
@pytest.mark.parametrize("n_outliers", [0, 60])
@pytest.mark.usefixtures("limited_passes")
def test_most_rows_fit_exactly(loss, n_outliers):
    for seed in range(8):
        X = problem(loss, seed=seed)[0]
        y = 3 + X @ np.arange(5.0) + 100 * (np.arange(300) < n_outliers)
        assert_close(fit(X, y, loss).theta, [3, 0, 1, 2, 3, 4], 1e-5)


@each_descent
@pytest.mark.usefixtures("limited_passes")
def test_as_many_rows_as_parameters(descent):
    X, y = problem("quantile", 3, 2, raw=True, seed=1734)
    assert_optimal(fit(X, y, LOSSES["quantile"], descent), X, y, lowest=0.0)


@pytest.mark.parametrize("name", ["logistic", "squared_hinge"])
@pytest.mark.parametrize("shape", [(8, 15), (100, 5), *slow((40, 60))], ids=str)
def test_separable_raw_columns_with_l2(name, shape):
    for seed in range(1, 6):
        X = problem(name, *shape, raw=True, seed=seed)[0]
        y = 1.0 * (X[:, -2] > np.median(X[:, -2]))
        assert_optimal(fit(X, y, name, l2=1e-4), X, y, l2=1e-4)


@pytest.mark.parametrize("loss", ["huber", losses.Huber(1.0), "quantile"], ids=str)
def test_a_robust_loss_ignores_the_size_of_an_outlier_in_y(gd, loss):
    """Once a residual is on the loss's straight part, its size does not enter the gradient."""
    X, y = problem("huber")
    y[7] = 1e3
    expected = fit(X, y, loss, module=gd).theta
    y[7] = 1e12
    assert_close(fit(X, y, loss, module=gd).theta, expected, 1e-2)


@each_loss
@pytest.mark.parametrize("outlier", [1e12, -1e12])
def test_an_outlier_in_one_cell(name, outlier):
    """A fit of the other rows, with or without that column, bounds the optimum."""
    (X, y), loss = problem(name), LOSSES[name]
    others = np.delete(X, 7, axis=0), np.delete(y, 7)
    without = np.insert(fit(others[0][:, 1:], others[1], loss).theta, 1, 0)
    X[7, 0] = outlier
    with np.errstate(all="ignore"):
        costs = [true_cost(loss, X, theta, y) for theta in (without, fit(*others, loss).theta)]
    assert fit(X, y, loss).cost <= np.nanmin(costs) + 1e-6 * constant_cost(loss, y)


@each_loss
@pytest.mark.parametrize("rate", ["auto", 0.01])
@pytest.mark.parametrize("source", ["dense", *slow("csr", "device")])
def test_rows_of_weight_0_do_not_count(name, rate, source):
    (X, y), weights = problem(name), 1.0 * (np.arange(300) >= 4)
    options = {"learning_rate": rate, "n_iterations": None if rate == "auto" else 20}
    expected = fit(X[4:], y[4:], LOSSES[name], **options)
    X[:4, 0] = 1e5, -1e5, 1e12, -1e12
    y[0] *= 1e12 if y.max() > 1 else 1
    result = fit(SOURCES[source](X, None), y, LOSSES[name], sample_weight=weights, **options)
    assert result.cost == pytest.approx(expected.cost, rel=1e-6)


@pytest.mark.parametrize("name", ["poisson", "gamma", "tweedie"])
@pytest.mark.parametrize("descent", slow(*DESCENTS[1:]))
def test_sampled_rows_of_weight_0_do_not_overflow(gd, name, descent):
    (X, y), weights = problem(name), 1.0 * (np.arange(300) >= 2)
    options = {"learning_rate": 0.01, "n_epochs": 2, "sample_weight": weights}
    expected = fit(X, y, LOSSES[name], descent, gd, **options)
    X[:2, 0] = 1e9, -1e9
    assert_close(fit(X, y, LOSSES[name], descent, gd, **options).theta, expected.theta, 1e-12)


@pytest.mark.slow
def test_a_million_rows_under_the_quantile_loss():
    X, y = problem("quantile", 1_000_000, 3)
    fit(X[:50_000], y[:50_000], "quantile")
    tracemalloc.start()
    try:
        result = fit(X, y, losses.Quantile(0.9))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 5 * X.nbytes
    assert np.mean(y < result.predict(X)) == pytest.approx(0.9, abs=1e-4)


def spoilt(name, value):
    X, y = problem(name, 60)
    y[[43, 51]] = value
    return X, y


@pytest.mark.parametrize(("name", "value"), OUTSIDE)
@pytest.mark.parametrize("rate", ["auto", 0.01])
def test_descents_refuse_a_y_out_of_range(descent, name, value, rate):
    for length in {}, {"n_iterations": 1}:
        with pytest.raises(ValueError, match="row 43"):
            descent(*spoilt(name, value), loss=LOSSES[name], learning_rate=rate, **length)


@pytest.mark.parametrize(("name", "value"), OUTSIDE)
def test_gradients_refuse_a_y_out_of_range(gd, name, value):
    (X, y), theta = spoilt(name, value), np.zeros(5)
    for terms in {"loss": LOSSES[name]}, {"loss": LOSSES[name], "l2": 0.1}:
        for function in gd.cost, gd.batch_gradient, gd.minibatch_gradient:
            with pytest.raises(ValueError, match="row 43"):
                function(X, theta, y, **terms)
        with pytest.raises(ValueError, match=r"\by\b"):
            gd.stochastic_gradient(X[43], theta, y[43], **terms)


def test_a_bad_row_of_a_minibatch_has_its_number_in_y(gd):
    X, y = spoilt("poisson", -1)
    with pytest.raises(ValueError, match="row 43"):
        gd.minibatch_gradient(X, np.zeros(5), y, [2, 43, 5], loss="poisson")


@pytest.mark.parametrize("source", [*slow("csr"), "map", "dask", "device"])
@pytest.mark.parametrize(("name", "value"), [("logistic", 2), ("gamma", 0), ("poisson", np.nan)])
def test_sources_name_the_first_bad_row(source, name, value, tmp_path):
    X, y = spoilt(name, value)
    X = SOURCES[source](X, tmp_path)
    y = da.from_array(y, X.chunks[0]) if source == "dask" else y
    calls = [
        lambda: fit(X, y, name),
        lambda: fit(X, y, name, learning_rate=0.01, n_iterations=2),
        lambda: GDRegressor(loss=name).partial_fit(X, y),
    ]
    for function in () if np.isnan(value) else (fastgd.cost, fastgd.batch_gradient):
        calls.append(lambda function=function: function(X, np.zeros(5), y, loss=name))
    for call in calls:
        with pytest.raises(ValueError, match="row 43"):
            call()


@pytest.mark.parametrize("loss", [*LOSSES.values(), "huber"], ids=str)
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("where", [0, 1], ids=["X", "y"])
def test_descents_refuse_nan_and_inf(descent, loss, value, where):
    data = problem(getattr(loss, "name", loss), 60)
    data[where].reshape(60, -1)[43, 0] = value
    for rate in ["auto"] if loss == "huber" else ["auto", 0.01]:
        with pytest.raises(ValueError, match="row 43"):
            descent(*data, loss=loss, learning_rate=rate, n_epochs=2, fit_intercept=True)


@pytest.mark.parametrize("loss", ["Logistic", "log_loss", "tweedie", "", None, 1, losses.Poisson])
def test_bad_losses(gd, loss):
    X, y = problem("logistic", 10)
    with pytest.raises((TypeError, ValueError), match="loss must be"):
        gd.batch_descent(X, y, loss=loss)
    for function in gd.cost, gd.batch_gradient, gd.minibatch_gradient:
        with pytest.raises((TypeError, ValueError), match="loss must be"):
            function(X, np.zeros(5), y, loss=loss)


@pytest.mark.parametrize(
    ("kind", "values"),
    [(losses.Huber, [0, -1]), (losses.Quantile, [0, 1, 50]), (losses.Tweedie, [0, 0.99, 2.01])],
)
def test_bad_parameters(kind, values):
    for value in *values, np.nan, np.inf, "1", [1.0]:
        with pytest.raises((TypeError, ValueError), match=r"^(delta|q|power) must"):
            kind(value)


def test_only_auto_chooses_delta(gd):
    X, y = problem("huber", 10)
    with pytest.raises(ValueError, match=r"Huber\(delta\)"):
        gd.batch_descent(X, y, loss="huber", learning_rate=0.1)
    with pytest.raises(ValueError, match=r"Huber\(delta\)"):
        gd.cost(X, np.zeros(5), y, loss="huber")


@each_loss
def test_results(gd, name):
    X, y = problem(name)
    result = fit(X, y, LOSSES[name], module=gd, history=True)
    z = X @ result.coef + result.intercept
    if "hinge" in name:
        expected = 1.0 * (z > 0)
    else:
        expected = {"logistic": 1 / (1 + np.exp(-z)), "huber": z, "quantile": z}.get(
            name, np.exp(z)
        )
    stored = pickle.dumps(result)
    assert b"fastgd._" not in stored
    for found in result, pickle.loads(stored):
        assert found.loss == LOSSES[name]
        assert found.solver
        assert f"solver={found.solver!r}" in repr(found)
        assert_close(found.decision_function(X), z, 1e-13)
        assert_close(found.predict(X), expected, 1e-13)
    for data in sparse.csr_array(X), da.from_array(X, (100, -1)):
        assert_close(result.predict(data), expected, 1e-13)
    device = SOURCES["device"](X, None)
    assert result.predict(device).device == device.device


def test_losses_are_frozen_values():
    assert len({losses.Huber(1), losses.Huber(1.0), losses.Huber(np.float32(1))}) == 1
    assert repr(losses.Quantile(np.float64(0.25))) == "Quantile(q=0.25)"
    with pytest.raises(AttributeError):
        losses.Tweedie(1.5).power = 3


@pytest.mark.parametrize("loss", ["huber", "quantile"])
@pytest.mark.parametrize("sentinel", [1e15, -9.97e36])
def test_a_sentinel_in_y_does_not_move_a_robust_fit(loss, sentinel):
    X, y = problem("huber", 3000)
    y[7] = np.sign(sentinel) * 1e3
    expected = fit(X, y, loss).theta
    y[7] = sentinel
    assert_close(fit(X, y, loss).theta, expected, 1e-2)


@pytest.mark.usefixtures("limited_passes")
def test_huber_where_most_of_y_is_the_same(gd):
    X, y = problem("logistic", 300, 100)
    result = fit(X, y, "huber", module=gd)
    assert result.loss.delta == pytest.approx(
        1.345 / 0.6745 * np.median(np.abs(result.predict(X) - y))
    )
    assert_optimal(result, X, y)


@pytest.mark.slow
@pytest.mark.parametrize("table", ["grants_test", "permeability_qsar"])
def test_wide_separable_tables_with_rare_columns(table):
    X, y = task("logistic", *load("modeldata", table))
    with pytest.warns(fastgd.ConvergenceWarning, match="no finite optimum"):
        result = fit(X, y, "logistic")
    assert_optimal(result, X, y, lowest=0.0)
