"""`partial_fit` under "auto", on raw columns."""

import pickle
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import SGDClassifier, SGDRegressor

from fastgd import GDClassifier, GDRegressor

from ..cases import assert_close
from .helpers import (
    LOSSES,
    SOURCES,
    each_loss,
    feed,
    fit,
    model_for,
    problem,
    quiet,
    slow,
    some_weights,
    theta_of,
    true_cost,
)

M = 10_000
PEERS = {
    "logistic": (SGDClassifier, {"loss": "log_loss"}),
    "hinge": (SGDClassifier, {"loss": "hinge"}),
    "squared_hinge": (SGDClassifier, {"loss": "squared_hinge"}),
    "huber": (SGDRegressor, {"loss": "huber", "epsilon": LOSSES["huber"].delta}),
}
each_budget = pytest.mark.parametrize("entries", [100, 0], ids=["within the budget", "past it"])


@cache
def split(name):
    X, y = problem(name, 2 * M, raw=True)
    return (X[:M], y[:M]), (X[M:], y[M:])


@cache
def rival_cost(name):
    """Return the held-out cost of one tuned epoch on scaled columns, or else of the optimum."""
    (X, y), (A, b) = split(name)
    if name not in PEERS:
        return true_cost(LOSSES[name], A, fit(X, y, LOSSES[name]).theta, b)
    X, A = ((table - X.mean(axis=0)) / X.std(axis=0) for table in (X, A))
    kind, settings = PEERS[name]
    settings = settings | {"learning_rate": "constant", "max_iter": 1, "tol": None, "alpha": 0}
    models = [kind(eta0=rate, shuffle=False, **settings) for rate in (3e-4, 1e-3, 3e-3, 1e-2)]
    return min(true_cost(LOSSES[name], A, theta_of(model.fit(X, y)), b) for model in models)


def assert_as_good(model, name):
    A, b = split(name)[1]
    assert true_cost(LOSSES[name], A, theta_of(model), b) / rival_cost(name) <= 1.01


@each_loss
@each_budget
@pytest.mark.parametrize("size", [3000, *slow(100)])
def test_held_out_loss(name, entries, size, tune):
    rival_cost(name)
    tune(stats_entries=entries)
    model = feed(model_for(name, alpha=0), *split(name)[0], size)
    assert not model.is_exact_
    assert_as_good(model, name)


@pytest.mark.slow
@each_loss
@each_budget
def test_single_rows(name, entries, tune):
    """They come first, when the model knows least, and last, when they could undo most."""
    (X, y), model = split(name)[0], model_for(name, alpha=0)
    rival_cost(name)
    tune(stats_entries=entries)
    for rows, size in (slice(30), 1), (slice(30, -60), 1000), (slice(-60, None), 1):
        feed(model, X[rows], y[rows], size)
    assert_as_good(model, name)


@each_loss
def test_the_first_rows_are_fitted_exactly(name):
    (X, y), weights = problem(name, raw=True), some_weights(300)
    model = feed(model_for(name, alpha=0.01), X, y, 100, weights)
    terms = {"sample_weight": weights, "l2": 0.01}
    assert model.is_exact_
    assert true_cost(LOSSES[name], X, theta_of(model), y, **terms) == pytest.approx(
        fit(X, y, LOSSES[name], **terms).cost, rel=1e-6
    )


@each_budget
@pytest.mark.parametrize("name", ["logistic", *slow("hinge", "squared_hinge")])
def test_chunks_that_lack_a_class(name, entries, tune):
    (X, y), model = split(name)[0], model_for(name, alpha=0)
    tune(stats_entries=entries)
    for start in range(0, M, 250):
        for label in 0, 1:
            rows = start + np.flatnonzero(y[start : start + 250] == label)
            feed(model, X[rows], y[rows], M)
    assert_as_good(model, name)


@pytest.mark.parametrize("name", ["logistic", "poisson"])
def test_a_long_start_of_zeros(name):
    (X, y), _ = split(name)
    first = np.flatnonzero(y == 0)[:2200]
    X, y = np.concatenate([X[first], X]), np.append(y[first], y)
    model, best = feed(model_for(name, alpha=0), X, y, 550), fit(X, y, name)
    assert true_cost(best.loss, X, theta_of(model), y) / best.cost <= 1.01


def test_a_rare_class():
    X, _ = problem("logistic", 40_000)
    y = 1.0 * (np.random.default_rng(0).logistic(size=40_000) < X[:, 0] - X[:, 1] - 7.5)
    model, best = feed(GDClassifier(), X, y, 1000), fit(X, y, "logistic", l2=1e-4)
    assert true_cost(best.loss, X, theta_of(model), y, l2=1e-4) / best.cost <= 1.01


@pytest.mark.parametrize("name", ["logistic", "poisson", "quantile"])
def test_a_column_that_is_0_at_first(name):
    X, y = problem(name, M)
    order = np.argsort(is_late := np.abs(X[:, 0]) > 1, kind="stable")
    X, y = np.column_stack([X[:, 1:], X[:, 0] * is_late])[order], y[order]
    model, best = feed(model_for(name, alpha=0), X, y, 500), fit(X, y, LOSSES[name])
    assert true_cost(best.loss, X, theta_of(model), y) / best.cost <= 1.01


@each_loss
@each_budget
def test_after_a_fit(name, entries, tune):
    (X, y), _ = split(name)
    rival_cost(name)
    tune(stats_entries=entries)
    model = model_for(name, alpha=0).fit(X[:-200], y[:-200])
    assert_as_good(feed(model, X[-200:], y[-200:], 20), name)


@pytest.mark.parametrize("name", ["poisson", "quantile"])
@each_budget
def test_after_a_fit_on_a_few_rows(name, entries, tune):
    (X, y), _ = split(name)
    rival_cost(name)
    tune(stats_entries=entries)
    with quiet():
        model = model_for(name, alpha=0).fit(X[:8], y[:8])
    assert_as_good(feed(model, X[8:], y[8:], 500), name)


@pytest.mark.parametrize("name", ["logistic", "hinge", "poisson"])
@pytest.mark.parametrize("source", ["dense", "dask"])
def test_single_rows_do_not_undo_a_fit(name, source):
    X, y = problem(name, M, raw=True)
    model = model_for(name, alpha=0).fit(SOURCES[source](X, None), y)
    before = true_cost(LOSSES[name], X, theta_of(model), y)
    feed(model, X[:20], y[:20], 1)
    assert true_cost(LOSSES[name], X, theta_of(model), y) / before <= 1.01


@pytest.mark.parametrize("name", ["poisson", "gamma"])
@each_budget
def test_an_outlier_that_overflows_the_link_is_no_error(name, entries, tune):
    X, y = problem(name, M, raw=True)
    X[5000, 0], X[7000, 0] = 1e3, -1e3
    tune(stats_entries=entries)
    assert np.isfinite(theta_of(feed(model_for(name), X, y, 500))).all()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["logistic", "poisson"])
@pytest.mark.parametrize("source", ["csr", "map", "dask", "device"])
def test_sources(name, source, tmp_path):
    (X, y), _ = split(name)
    models = model_for(name, alpha=0), model_for(name, alpha=0)
    for k, rows in enumerate([slice(1000), slice(1000, 4000), slice(4000, M)]):
        (folder := tmp_path / str(k)).mkdir()
        feed(models[0], SOURCES[source](X[rows], folder), y[rows], M)
    assert_as_good(models[0], name)
    models[1].fit(SOURCES[source](X[:-50], tmp_path), y[:-50])
    assert_as_good(feed(models[1], X[-50:], y[-50:], 10), name)


@pytest.mark.parametrize("name", ["logistic", "poisson", "huber", "quantile"])
@each_budget
def test_penalties(name, entries, tune):
    X, y = problem(name, M)
    terms = {"l1": 0.03, "l2": 0.03}
    best = fit(X, y, LOSSES[name], **terms)
    tune(stats_entries=entries)
    model = feed(model_for(name, alpha=0.06, l1_ratio=0.5), X, y, 1000)
    assert true_cost(best.loss, X, theta_of(model), y, **terms) / best.cost <= 1.01


@each_budget
def test_delta_is_chosen_on_a_stream(entries, tune):
    (X, y), _ = split("huber")
    expected = fit(X, 1e3 * y, "huber").loss.delta
    tune(stats_entries=entries)
    model = feed(GDRegressor(loss="huber"), X, 1e3 * y, 1000)
    assert model.loss_.delta == pytest.approx(expected, rel=0.1)


@each_loss
@each_budget
def test_a_pickle_changes_no_bit(name, entries, tune):
    tune(stats_entries=entries)
    (X, y), copy = problem(name, 4000, raw=True), model_for(name)
    for start in range(0, 4000, 1000):
        stored = pickle.dumps(feed(copy, X[start : start + 1000], y[start : start + 1000], 1000))
        assert b"fastgd._" not in stored
        copy = pickle.loads(stored)
    assert_array_equal(theta_of(copy), theta_of(feed(model_for(name), X, y, 1000)))


def test_a_chunk_is_not_kept_by_reference():
    X, y = problem("poisson")
    model, buffers = GDRegressor(loss="poisson"), (np.empty((100, 5)), np.empty(100))
    for start in 0, 100, 200:
        buffers[0][:], buffers[1][:] = X[start : start + 100], y[start : start + 100]
        model.partial_fit(*buffers)
    assert_close(theta_of(model), fit(X, y, "poisson").theta, 1e-6)


def test_dropping_the_state_drops_the_rows():
    X, y = problem("logistic")
    model = feed(GDClassifier(), X, y, 100).drop_stream_state()
    assert X[7, 2].tobytes() not in pickle.dumps(model)
    assert not feed(model, X, y, 100).is_exact_


def test_classes():
    X, model = problem("logistic", 3)[0], GDClassifier()
    with pytest.raises(ValueError, match="classes must be passed"):
        model.partial_fit(X, ["a", "b", "a"])
    assert model.partial_fit(X, ["b"] * 3, classes=["b", "a"]).predict(X).tolist() == ["b"] * 3
    with pytest.raises(ValueError, match="'c' at row 1"):
        model.partial_fit(X, ["a", "c", "b"])
    with pytest.raises(ValueError, match="label 0 at row 0"):
        model.partial_fit(X, [0, 1, 0])
    with pytest.raises(ValueError, match="not the same"):
        model.partial_fit(X, ["a"] * 3, classes=["a", "c"])
