"""GDClassifier, and GDRegressor under the other losses."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn import exceptions
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC

from fastgd import GDClassifier, GDRegressor, losses

from ..cases import assert_close
from ..processes import python
from .helpers import (
    CLASSIFYING,
    LOSSES,
    each_loss,
    fit,
    model_for,
    problem,
    slow,
    some_weights,
    theta_of,
)

X, Y = problem("logistic")
WORDS = np.array(["yes", "no"])[Y.astype(int)]
LABELS = {
    "text": lambda: WORDS,
    "list": WORDS.tolist,
    "object": lambda: WORDS.astype(object),
    "bool": lambda: Y == 1,
    "signs": lambda: (1 - 2 * Y).astype(np.int8),
    "large integers": lambda: 2**60 + Y.astype(np.int64),
    "pandas text": lambda: pd.Series(WORDS, dtype="string"),
    "pandas boolean": lambda: pd.Series(Y == 1, dtype="boolean"),
    "pandas Int64": lambda: pd.Series(Y, dtype="Int64"),
    "categorical": lambda: pd.Series(pd.Categorical(WORDS, ["yes", "unused", "no"])),
    "polars text": lambda: pl.Series(WORDS),
    "polars bool": lambda: pl.Series(Y == 1),
    "polars categorical": lambda: pl.Series(WORDS, dtype=pl.Categorical),
    "dask text": lambda: da.from_array(WORDS, 100),
    "dask bool": lambda: da.from_array(Y == 1, 100),
    "dask series": lambda: dd.from_pandas(pd.Series(WORDS), 3),
    "dask categorical": lambda: dd.from_pandas(pd.Series(WORDS, dtype="category"), 3),
}


@pytest.mark.parametrize(
    "models",
    slow(
        "GDClassifier(), GDClassifier('hinge'), GDClassifier('squared_hinge')",
        "GDRegressor(loss='huber'), GDRegressor(loss='quantile'), GDRegressor(loss='poisson')",
    ),
)
def test_every_check_of_scikit_learn(models):
    script = f"""
from sklearn.utils.estimator_checks import check_estimator
from fastgd import GDClassifier, GDRegressor
checks = [check for model in [{models}] for check in check_estimator(model, on_fail=None)]
checks = [c for c in checks if "not have a predict_proba" not in str(c["exception"])]  # hinges
print([(c["check_name"], c["exception"]) for c in checks if c["status"] != "passed"])
"""
    assert python("-c", script, SCIPY_ARRAY_API="1") == "[]"


@pytest.mark.parametrize("kind", LABELS)
def test_labels(kind):
    y, data = LABELS[kind](), X
    if kind.startswith("dask"):
        is_array = isinstance(y, da.Array)
        data = da.from_array(X, (100, -1)) if is_array else dd.from_pandas(pd.DataFrame(X), 3)
    plain = np.array(list(y.compute() if kind.startswith("dask") else y))
    classes = np.unique(plain)
    expected = GDClassifier(class_weight="balanced").fit(X, plain == classes[1])
    model = GDClassifier(class_weight="balanced").fit(data, y)
    assert model.classes_.tolist() == classes.tolist()
    assert_close(theta_of(model), theta_of(expected), 1e-6)
    assert np.asarray(model.predict(data)).tolist() == classes[1 * expected.predict(X)].tolist()
    assert model.score(data, y) == expected.score(X, plain == classes[1])
    streamed = GDClassifier().partial_fit(data, y, classes=classes[::-1])
    assert streamed.classes_.tolist() == classes.tolist()


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a"] * 4, "one class"),
        ([[0, 1], [1, 2], [2, 0], [1, 1]], "multi-label"),
        ([0.5, 1.5, 0.5, 1.5], "Unknown label type"),
        ([0, 1, np.nan, 1], "row 2"),
        (["a", "b", None, "a"], "row 2"),
        (pd.Series(["a", "b", None, "a"], dtype="category"), "row 2"),
        (pl.Series([True, False, None, True]), "row 2"),
        ([0, 1, 0], "3"),
    ],
)
def test_bad_labels(y, message):
    with pytest.raises(ValueError, match=message):
        GDClassifier().fit(X[:4], y)


def test_logistic_regression():
    model = GDClassifier(alpha=1 / 300).fit(X, WORDS)
    theirs = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, WORDS)
    for name in "coef_", "intercept_":
        assert_close(getattr(model, name), getattr(theirs, name), 1e-8)
    for name in "decision_function", "predict_proba", "predict_log_proba":
        assert_close(getattr(model, name)(X), getattr(theirs, name)(X), 1e-8)
    assert_array_equal(model.predict(X), theirs.predict(X), strict=True)
    assert model.is_exact_
    assert np.isfinite(model.predict_log_proba(1e4 * X)).all()
    assert_close(model.predict_proba(1e4 * X).sum(axis=1), np.ones(300), 1e-15)
    assert_close(model.predict_proba(da.from_array(X, (100, -1))), theirs.predict_proba(X), 1e-8)


def test_linear_svc():
    model = GDClassifier("squared_hinge", alpha=1 / 300, fit_intercept=False).fit(X, Y)
    assert_close(model.coef_, LinearSVC(fit_intercept=False, tol=1e-10).fit(X, Y).coef_, 1e-6)
    assert not hasattr(model, "predict_proba")


@pytest.mark.parametrize("loss", CLASSIFYING)
def test_class_weights_are_sample_weights_are_repeated_rows(loss):
    counts = np.where(WORDS == "yes", 3, 1)
    tolerance = 1e-5 if loss == "hinge" else 1e-8
    for given in None, some_weights(300):
        total = counts * (1 if given is None else given.astype(int))
        expected = GDClassifier(loss).fit(X.repeat(total, axis=0), WORDS.repeat(total))
        for model in (
            GDClassifier(loss, class_weight={"yes": 3}).fit(X, WORDS, given),
            GDClassifier(loss).fit(X, WORDS, total),
        ):
            assert_close(theta_of(model), theta_of(expected), tolerance)


def test_balanced_classes():
    model = GDClassifier(alpha=0, class_weight="balanced").fit(X, Y, some_weights(300))
    theirs = LogisticRegression(alpha=0, class_weight="balanced", tol=1e-12)
    counts = some_weights(300).astype(int)
    theirs.fit(X.repeat(counts, axis=0), Y.repeat(counts))
    assert_close(theta_of(model), theta_of(theirs), 1e-6)


@pytest.mark.parametrize("class_weight", [{"maybe": 2}, {"yes": -1}, "auto", [1, 2]], ids=str)
def test_bad_class_weights(class_weight):
    with pytest.raises(ValueError, match="class_weight"):
        GDClassifier(class_weight=class_weight).fit(X, WORDS)


@each_loss
@pytest.mark.parametrize("method", ["auto", *slow("stochastic", "minibatch")])
def test_an_estimator_fits_what_a_descent_does(name, method):
    A, y = problem(name, raw=True)
    model = model_for(name, alpha=0.02, l1_ratio=0.25, method=method, random_state=0).fit(A, y)
    result = fit(A, y, LOSSES[name], l1=0.005, l2=0.015)
    assert model.loss_curve_[-1] == pytest.approx(result.cost, rel=1e-6)
    assert model.n_iter_ == len(model.loss_curve_)
    stored = pickle.dumps(model)
    assert b"fastgd._" not in stored
    assert_array_equal(pickle.loads(stored).predict(A), model.predict(A))
    if name not in CLASSIFYING:
        assert_close(model.predict(A), result.predict(A), 1e-3)
        expected = r2_score(y, model.predict(A))
        assert model.score(da.from_array(A, (100, -1)), y) == pytest.approx(expected)


def test_predictions_follow_the_fitted_loss():
    A, y = problem("poisson")
    model = GDRegressor(loss="poisson").fit(A, y)
    assert_array_equal(model.predict(A), model.set_params(loss="squared").predict(A))


def test_separable_classes_warn_in_the_estimators_own_terms():
    with pytest.warns(exceptions.ConvergenceWarning, match=r"no finite optimum(?s:.*)alpha"):
        GDClassifier(alpha=0).fit(X, X[:, 0] > 0)


def test_a_warm_start_takes_new_classes():
    model = GDClassifier(warm_start=True).fit(X, Y).fit(X, WORDS)
    assert_close(theta_of(model), theta_of(GDClassifier().fit(X, WORDS)), 1e-6)


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_calibration(loss):
    model = CalibratedClassifierCV(GDClassifier(loss), cv=3).fit(X, WORDS)
    expected = LogisticRegression().fit(X, WORDS).predict_proba(X)
    assert np.abs(model.predict_proba(X) - expected).mean() < 0.05


def test_searches():
    grid = {"alpha": [1e-3, 1e3], "loss": ["logistic", "hinge"]}
    search = GridSearchCV(GDClassifier(), grid, cv=3, error_score="raise").fit(X, WORDS)
    assert search.best_params_["alpha"] == 1e-3
    grid = {"loss": [losses.Quantile(0.05), "huber"]}
    search = GridSearchCV(GDRegressor(), grid, cv=3, error_score="raise").fit(*problem("huber"))
    assert search.best_params_["loss"] == "huber"


def test_one_against_the_rest():
    y = X[:, :3].argmax(axis=1)
    assert OneVsRestClassifier(GDClassifier()).fit(X, y).score(X, y) > 0.9


@pytest.mark.needs("shap")
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_shap():
    import shap

    model = GDClassifier().fit(X, WORDS)
    found = shap.LinearExplainer(model, X[:100])(X)
    assert_close(found.values.sum(axis=1) + found.base_values, model.decision_function(X), 1e-9)


def test_each_estimator_refuses_the_others_losses():
    with pytest.raises(ValueError, match="GDClassifier"):
        GDRegressor(loss="hinge").fit(X, Y)
    with pytest.raises(ValueError, match="logistic"):
        GDClassifier("poisson").fit(X, Y)


@pytest.mark.parametrize("rate", ["auto", 0.1])
@pytest.mark.parametrize("m", [300, 3000])
@pytest.mark.parametrize("stats_entries", [100, *slow(0)])
@pytest.mark.parametrize("name", ["logistic", "hinge", "poisson"])
def test_a_failed_call_changes_nothing(name, rate, m, stats_entries, tune):
    tune(stats_entries=stats_entries)
    A, y = problem(name, m)
    model = model_for(name, learning_rate=rate, max_iter=2)
    model.partial_fit(A, y, *[[0, 1]] * (name in CLASSIFYING))
    before, bad_A, bad_y = pickle.dumps(model), A.copy(), y.copy()
    bad_A[43, 1], bad_y[43] = np.nan, -0.5
    for call in model.fit, model.partial_fit:
        for data in (bad_A, y), (A, bad_y):
            with pytest.raises(ValueError, match=r"row 43|Unknown label type"):
                call(*data)
            assert pickle.dumps(model) == before
    assert pickle.dumps(model.partial_fit(A, y, sample_weight=0 * y)) == before
