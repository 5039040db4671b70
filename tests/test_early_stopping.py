"""The estimators' early stopping, and their other parameters for a given rate."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import fastgd
from fastgd import GDClassifier, GDRegressor, _estimator_base
from fastgd.optimizers import Adam, RMSProp
from fastgd.schedules import InverseScaling

from .cases import assert_close, gaussian, theta
from .losses.helpers import SOURCES, slow, some_weights
from .outputs.helpers import problem
from .processes import python

STOPPING = {"early_stopping": True, "validation_fraction": 0.4, "random_state": 0}
each_method = pytest.mark.parametrize("method", ["batch", "stochastic", "minibatch"])


@pytest.fixture
def split_of(monkeypatch):
    """Give a function that fits a model, and returns the fitted and the held-out row numbers."""
    parts, hold_out = [], _estimator_base.hold_out

    def record(*arguments):
        parts[:] = hold_out(*arguments)
        return parts

    def fit(model, X, y, weights=None):
        model.fit(X, y, weights)
        numbers = {value: row for row, value in enumerate(X[:, 0])}
        found = []
        for part in parts:
            first_column = np.zeros(part.shape)
            first_column[part.ones] = 1
            (z,) = part.reduce_predictions(lambda z, *_: [z], list.__add__, first_column.ravel())
            found.append(np.array([numbers[value] for value in z.reshape(len(z), -1)[:, 0]]))
        return found

    monkeypatch.setattr(_estimator_base, "hold_out", record)
    return fit


def noisy():
    return gaussian(70, 30, noise=6.0)


@each_method
@pytest.mark.parametrize("is_weighted", [False, *slow(True)])
def test_a_fit_is_a_descent_with_patience(method, is_weighted, split_of):
    X, y = gaussian(70, 30, noise=3.0)
    weights = some_weights(70) if is_weighted else None
    options = {"learning_rate": 0.02, "optimizer": "adam"}
    model = GDRegressor(method, alpha=0.01, n_iter_no_change=3, **options, **STOPPING)
    fitted, held = split_of(model, X, y, weights)
    options |= {} if method == "batch" else {"rng": 0}
    result = getattr(fastgd, f"{method}_descent")(
        X[fitted],
        y[fitted],
        sample_weight=weights[fitted] if is_weighted else None,
        validation=(X[held], y[held], weights[held] if is_weighted else None),
        patience=3,
        l2=0.01,
        fit_intercept=True,
        history="epoch",
        **options,
    )
    assert result.stopped_by == "patience"
    assert_close(theta(model), result.theta, 1e-12)
    assert_close(model.validation_curve_, result.history.validation_cost[1:], 1e-12)
    assert_close(model.loss_curve_, result.history.cost[1:], 1e-12)
    assert model.n_iter_ == result.history.validation_cost.argmin() + 3
    assert not model.is_exact_


@each_method
@pytest.mark.parametrize("loss", ["squared", *slow("huber", "quantile")])
def test_auto_keeps_the_best_epoch(method, loss, split_of):
    X, y = gaussian(70, 30, noise=2.0)
    model = GDRegressor(method, loss=loss, **STOPPING)
    _, held = split_of(model, X, y)
    cost = fastgd.cost(X[held], theta(model), y[held], loss=model.loss_, fit_intercept=True)
    assert cost == pytest.approx(min(model.validation_curve_), rel=1e-9)
    assert len(model.validation_curve_) == len(model.loss_curve_) == model.n_iter_


def test_the_curve_grows_past_its_first_room():
    X = gaussian(70, 3)[0]
    model = GDRegressor(learning_rate=1e-3, max_iter=1100, **STOPPING).fit(X, X.sum(axis=1))
    assert len(model.validation_curve_) == len(model.loss_curve_) == 1100
    assert (np.diff(model.validation_curve_) < 0).all()


@pytest.mark.parametrize(("fraction", "count"), [(0.1, 7), (0.25, 18), (1e-9, 1), (0.999, 69)])
def test_the_share_that_is_held_out(fraction, count, split_of):
    model = GDRegressor(alpha=1.0, **STOPPING | {"validation_fraction": fraction})
    fitted, held = split_of(model, *gaussian(70, 2))
    assert len(held) == count
    assert sorted([*fitted, *held]) == list(range(70))


@pytest.mark.parametrize("loss", ["logistic", *slow("hinge")])
@pytest.mark.parametrize("counts", [(90, 10), (10, 90), (60, 30, 10), (5, 5, 85, 5)], ids=str)
@pytest.mark.filterwarnings("ignore:The fit is worse")  # one held-out row a class can mislead
def test_the_split_is_stratified(loss, counts, split_of):
    labels = np.repeat(np.arange(len(counts)), counts)
    X = gaussian(100, 3)[0] + labels[:, None]
    for seed in range(3):
        model = GDClassifier(loss, early_stopping=True, validation_fraction=0.2, random_state=seed)
        _, held = split_of(model, X, np.array(list("abcd"))[labels])
        assert (5 * np.bincount(labels[held], minlength=len(counts))).tolist() == list(counts)


def test_small_classes_give_their_share(split_of):
    labels = np.repeat(np.arange(11), [50] + [5] * 10)
    X = gaussian(100, 3)[0] + labels[:, None]
    _, held = split_of(GDClassifier(alpha=0.1, **STOPPING), X, labels)
    assert np.bincount(labels[held]).tolist() == [20] + [2] * 10


def test_a_class_of_one_row_is_fitted(split_of):
    X, labels = gaussian(30, 2)[0], np.append(np.arange(29) % 2, 2)
    fitted, _ = split_of(GDClassifier(alpha=0.1, **STOPPING), X, labels)
    assert 29 in fitted


@pytest.mark.parametrize("kind", [GDRegressor, GDClassifier])
def test_rows_of_no_weight_are_as_if_absent(kind, split_of):
    X, y = problem("softmax")
    weights = some_weights(len(y))
    kept, model = weights > 0, kind(**STOPPING)
    fitted, held = split_of(model, X, y, weights)
    assert sorted([*fitted, *held]) == np.flatnonzero(kept).tolist()
    without = kind(**STOPPING).fit(X[kept], y[kept], weights[kept])
    assert_close(model.coef_, without.coef_, 1e-9)
    assert_close(model.validation_curve_, without.validation_curve_, 1e-9)


def test_the_seed_fixes_the_split(split_of):
    def held(seed):
        return split_of(GDRegressor(**STOPPING | {"random_state": seed}), *gaussian(70, 2))[
            1
        ].tolist()

    assert held(0) == held(0) != held(1)
    for kind in np.random.RandomState, np.random.default_rng:
        assert held(kind(0)) == held(kind(0)) != held(kind(1))


PUT = SOURCES | {
    "pandas": lambda X, _: pd.DataFrame(X).add_prefix("c"),
    "polars": lambda X, _: pl.DataFrame(X),
    "F": lambda X, _: np.asfortranarray(X),
}
TASKS = {
    "one target": (GDRegressor(), "squared", 1),
    "targets": (GDRegressor(), "squared", 3),
    "two classes": (GDClassifier(), "logistic", 1),
    "softmax": (GDClassifier(), "softmax", 3),
    "balanced": (GDClassifier(class_weight="balanced"), "softmax", 3),
    "multi-label": (GDClassifier(), "logistic", 3),
    "hinge": (GDClassifier("hinge"), "softmax", 3),
}


@pytest.mark.parametrize("source", [name for name in PUT if name != "dense"])
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.slow_if(lambda source, task: source != "pandas" or task != "one target")
def test_every_kind_of_data(source, task, tmp_path, tune):
    tune(device_block_bytes=3000, map_in_place_bytes=3000, map_copied_bytes=3000)
    model, name, k = TASKS[task]
    X, y = problem(name, 150, 5, k, density=0.7)
    y = y[:, 0] if k == 1 else y
    options = {"learning_rate": 0.2, "optimizer": "adam", "n_iter_no_change": 2, "max_iter": 25}
    model = clone(model).set_params(**STOPPING, **options)
    expected, actual = clone(model).fit(X, y), model.fit(PUT[source](X, tmp_path), y)
    assert_close(actual.validation_curve_, expected.validation_curve_, 1e-6)
    assert_close(actual.coef_, expected.coef_, 1e-6)


@each_method
@pytest.mark.parametrize("source", ["dense", "csr", "map", "dask"])
@pytest.mark.parametrize("task", ["one target", "targets", "softmax", "multi-label", "hinge"])
@pytest.mark.slow
def test_auto_on_every_kind_of_data(method, source, task, tmp_path, tune):
    tune(map_in_place_bytes=1500, map_copied_bytes=1500)
    model, name, k = TASKS[task]
    X, y = problem(name, 150, 3, k)
    y = y[:, 0] if k == 1 else y
    model = clone(model).set_params(method=method, alpha=0.01, max_iter=4, **STOPPING)
    optimum = clone(model).set_params(method="batch", max_iter=None).fit(X, y)
    model.fit(PUT[source](X, tmp_path), y)
    assert len(model.validation_curve_) == len(model.loss_curve_) == model.n_iter_ == 4
    assert min(model.validation_curve_) == pytest.approx(min(optimum.validation_curve_), rel=0.15)


def test_a_cold_start_is_never_kept():
    """These held-out rows favour zeros, which a user would take for a fit."""
    X, y = gaussian(40, 30)[0], np.random.default_rng(1).standard_normal(40)
    model = GDRegressor(**STOPPING | {"validation_fraction": 0.2}).fit(X, y)
    assert min(model.validation_curve_) > (y**2).max() / 2
    assert model.coef_.all()


def test_a_warm_start_keeps_coefficients_that_no_epoch_beats():
    model = GDRegressor(learning_rate=0.05, warm_start=True, **STOPPING).fit(*noisy())
    first = theta(model)
    np.testing.assert_array_equal(theta(model.fit(*noisy())), first)
    assert model.n_iter_ == 5


def test_partial_fit_goes_on_from_the_best_epoch():
    X, y = noisy()
    model = GDRegressor(learning_rate=0.05, **STOPPING).fit(X, y)
    options = {"learning_rate": 0.05, "n_epochs": 1, "fit_intercept": True}
    expected = fastgd.batch_descent(X, y, theta0=theta(model), **options)
    model.set_params(early_stopping=False).partial_fit(X, y)
    assert_close(theta(model), expected.theta, 1e-12)


def test_an_exact_stream_after_early_stopping_is_at_its_optimum(split_of):
    (X, y), more = noisy(), gaussian(50, 30)
    fitted, _ = split_of(model := GDRegressor(**STOPPING), X, y)
    model.set_params(early_stopping=False).partial_fit(*more)
    assert model.is_exact_
    expected = GDRegressor().fit(np.vstack([X[fitted], more[0]]), np.append(y[fitted], more[1]))
    assert_close(theta(model), theta(expected), 1e-6)


def test_the_curve_is_none_without_early_stopping():
    X, y = gaussian(70, 3)
    model = GDRegressor(**STOPPING).fit(X, y)
    assert model.set_params(early_stopping=False).fit(X, y).validation_curve_ is None
    assert GDRegressor().partial_fit(X, y).validation_curve_ is None


@pytest.mark.parametrize("kind", [GDRegressor, GDClassifier])
def test_clone_and_pickle(kind):
    X, y = problem("softmax")
    options = {"optimizer": RMSProp(0.9), "momentum": 0.5, "learning_rate": InverseScaling(0.05)}
    model = kind(max_iter=50, **options, **STOPPING).fit(X, y)
    assert b"fastgd._" not in pickle.dumps(model)
    for twin in clone(model).fit(X, y), pickle.loads(pickle.dumps(model)):
        assert twin.get_params() == model.get_params()
        assert twin.validation_curve_ == model.validation_curve_
        np.testing.assert_array_equal(twin.coef_, model.coef_)


def test_a_search_over_rules():
    grid = {"optimizer": ["adagrad", Adam(eps=200.0)]}
    search = GridSearchCV(GDRegressor(learning_rate=0.5, max_iter=100), grid, cv=2)
    assert search.fit(*gaussian(70, 3, noise=0.1)).best_params_ == {"optimizer": "adagrad"}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", ["streams-0.2", "streams-0.3", "outputs-0.3"])
def test_stored_estimators_gain_the_parameters(name):
    stored = pickle.loads((Path(__file__).parent / "stored" / f"{name}.pickle").read_bytes())
    names = "optimizer", "momentum", "early_stopping", "validation_fraction", "n_iter_no_change"
    for model in [model for _, model in stored[1]] if name == "outputs-0.3" else stored:
        assert [clone(model).get_params()[name] for name in names] == ["sgd", 0, False, 0.1, 5]
        assert model.validation_curve_ is None


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["GDRegressor", "GDClassifier"])
def test_every_check_of_scikit_learn_under_adam(kind):
    """In a new process, since its array API check is skipped unless SciPy starts with this."""
    script = f"""
from sklearn.utils.estimator_checks import check_estimator
from fastgd import {kind}
model = {kind}(optimizer="adam", learning_rate=0.05, max_iter=300)
checks = check_estimator(model, on_fail=None)
print([(c["check_name"], c["exception"]) for c in checks if c["status"] != "passed"])
"""
    assert python("-c", script, SCIPY_ARRAY_API="1") == "[]"


@pytest.mark.parametrize("kind", [GDRegressor, GDClassifier])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("early_stopping", "auto"),
        ("validation_fraction", 0),
        ("validation_fraction", 1),
        ("validation_fraction", 20),
        ("validation_fraction", None),
        ("validation_fraction", np.nan),
        ("n_iter_no_change", 0),
        ("n_iter_no_change", 2.5),
        ("n_iter_no_change", None),
    ],
)
def test_bad_parameters(kind, name, value):
    with pytest.raises((TypeError, ValueError), match=f"^{name} must"):
        kind(**STOPPING | {name: value}).fit(*problem("softmax"))


def test_bad_data():
    with pytest.raises(ValueError, match=r"early_stopping needs all rows.*partial_fit"):
        GDRegressor(**STOPPING).partial_fit(*noisy())
    with pytest.raises(ValueError, match="n_samples=1 that have a weight"):
        GDRegressor(**STOPPING).fit([[1], [2]], [1, 2], [1, 0])
    with pytest.raises(ValueError, match="each class has only one"):
        GDClassifier(**STOPPING).fit([[1], [2]], ["a", "b"])


@pytest.mark.parametrize("row", [61, 62, 63, 64, 65])
def test_a_message_gives_the_rows_own_number(row):
    X, y = noisy()
    y = np.where(np.arange(70) == row, -1.0, np.abs(y))
    with pytest.raises(ValueError, match="-1") as without:
        GDRegressor(loss="poisson").fit(X, y)
    with pytest.raises(ValueError, match="-1") as caught:
        GDRegressor(loss="poisson", **STOPPING).fit(X, y)
    assert str(caught.value) == str(without.value)
    X[row, 3] = np.nan
    with pytest.raises(ValueError, match=f"row {row}"):
        GDRegressor(**STOPPING).fit(X, y)
