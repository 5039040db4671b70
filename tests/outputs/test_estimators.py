"""GDRegressor on several targets, and GDClassifier on many classes or labels."""

import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_predict, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC

from fastgd import GDClassifier, GDRegressor, _linear_model

from ..cases import assert_close
from ..losses.helpers import slow, some_weights
from .helpers import problem, theta_of

X, CODES = problem("softmax", k=4)
WORDS = np.array(["dog", "ant", "cat", "bee"])[CODES]
TAGS = problem("logistic", k=4)[1].astype(int)
TARGETS = problem(k=4)[1]


def logistic(**options):
    return LogisticRegression(solver="newton-cholesky", tol=1e-12, **options)


@pytest.mark.parametrize("method", ["auto", *slow("stochastic", "minibatch")])
@pytest.mark.parametrize("ones", [False, True])
@pytest.mark.parametrize("k", [2, 5])
def test_ridge(method, ones, k):
    A, Y = problem(k=k)
    model = GDRegressor(method, alpha=1 / 150, fit_intercept=ones, random_state=0).fit(A, Y)
    theirs = Ridge(fit_intercept=ones).fit(A, Y)
    assert_close(model.coef_, theirs.coef_, 1e-6)
    assert_close(model.intercept_, theirs.intercept_ + np.zeros(k), 1e-6)
    assert_close(model.predict(A), theirs.predict(A), 1e-6)
    assert model.score(A, Y) == pytest.approx(theirs.score(A, Y))
    cost = np.sum((model.predict(A) - Y) ** 2) + np.sum(model.coef_**2)
    assert model.loss_curve_[-1] == pytest.approx(cost / 300)
    assert model.n_iter_ == len(model.loss_curve_)


@pytest.mark.parametrize("class_weight", [None, "balanced", {"ant": 3, "cat": 0.5}], ids=str)
@pytest.mark.parametrize("method", ["auto", *slow("stochastic", "minibatch")])
def test_logistic_regression(class_weight, method):
    theirs = logistic(class_weight=class_weight).fit(X, WORDS)
    total = sum(class_weight.get(w, 1) for w in WORDS) if isinstance(class_weight, dict) else 150
    model = GDClassifier(alpha=1 / total, class_weight=class_weight, method=method, random_state=0)
    model.fit(X, WORDS)
    assert_array_equal(model.classes_, theirs.classes_, strict=True)
    assert_close(theta_of(model), theta_of(theirs), 1e-4)
    for name in "decision_function", "predict_proba", "predict_log_proba":
        assert_close(getattr(model, name)(X), getattr(theirs, name)(X), 1e-4)
    assert_array_equal(model.predict(X), theirs.predict(X), strict=True)
    assert np.isfinite(model.predict_log_proba(1e6 * X)).all()
    assert_close(model.predict_proba(1e6 * X).sum(axis=1), np.ones(150), 1e-15)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_hinges_are_one_against_the_rest(loss):
    model = GDClassifier(loss, alpha=1 / 150, fit_intercept=False).fit(X, WORDS)
    theirs = LinearSVC(loss=loss, fit_intercept=False, tol=1e-9, max_iter=10**6, random_state=0)
    assert_close(model.coef_, theirs.fit(X, WORDS).coef_, 1e-2 if loss == "hinge" else 1e-5)
    assert_array_equal(model.predict(X), model.classes_[model.decision_function(X).argmax(axis=1)])
    assert not hasattr(model, "predict_proba")


@pytest.mark.parametrize(
    "convert",
    [np.asarray, np.ndarray.tolist, lambda y: y == 1, pd.DataFrame, sparse.csr_matrix],
    ids=["array", "list", "bool", "frame", "sparse"],
)
def test_multi_label(convert):
    model = GDClassifier(alpha=1 / 150).fit(X, convert(TAGS))
    theirs = OneVsRestClassifier(logistic()).fit(X, TAGS)
    assert_close(model.predict_proba(X), theirs.predict_proba(X), 1e-6)
    assert_close(model.predict_log_proba(X), np.log(theirs.predict_proba(X)), 1e-6)
    assert_array_equal(model.predict(X), theirs.predict(X))
    assert model.score(X, convert(TAGS)) == theirs.score(X, TAGS)
    assert_close(clone(model).partial_fit(X, convert(TAGS)).coef_, model.coef_, 1e-6)


@pytest.mark.filterwarnings("ignore::fastgd.ConvergenceWarning")
@pytest.mark.parametrize("loss", ["logistic", "hinge", "squared_hinge"])
def test_labels_that_no_row_or_every_row_has(loss):
    Y = np.column_stack([TAGS[:, 0], np.zeros(150, int), np.ones(150, int)])
    model = GDClassifier(loss).fit(X, Y)
    assert_array_equal(model.predict(X)[:, 1:], Y[:, 1:])
    assert_close(model.coef_[:1], GDClassifier(loss).fit(X, Y[:, 0]).coef_, 1e-3)


def test_several_multi_class_targets_are_refused():
    with pytest.raises(ValueError, match="MultiOutputClassifier"):
        GDClassifier().fit(X, np.column_stack([CODES, CODES]))


def test_a_sparse_y_of_targets_is_refused():
    with pytest.raises(TypeError, match="toarray"):
        GDRegressor().fit(X, sparse.csr_array(TARGETS))


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (GDRegressor(), TARGETS),
        (GDRegressor(loss="huber"), TARGETS),
        (GDClassifier(), WORDS),
        (GDClassifier("hinge"), WORDS),
        (GDClassifier(), TAGS),
    ],
    ids=["targets", "huber", "classes", "hinges", "labels"],
)
def test_a_fit_pickles_and_goes_on(model, y):
    model = clone(model).fit(X, y)
    stored = pickle.dumps(model)
    assert b"fastgd._" not in stored
    assert_array_equal(pickle.loads(stored).predict(X), model.predict(X))
    assert_close(pickle.loads(stored).partial_fit(X, y).coef_, model.partial_fit(X, y).coef_, 1e-9)


@pytest.mark.parametrize("y", [CODES == 1, CODES, TAGS], ids=["binary", "classes", "labels"])
def test_a_warm_start_forgets_a_column_that_has_emptied(y):
    emptied = X * [1, 1, 0, 1, 1]
    model = GDClassifier(alpha=0.1, warm_start=True).fit(X, y).fit(emptied, y)
    assert_close(model.coef_, GDClassifier(alpha=0.1).fit(emptied, y).coef_, 1e-4)


@pytest.mark.parametrize(
    ("model", "y"),
    [(GDRegressor(), TARGETS), (GDClassifier(), WORDS), (GDClassifier(), TAGS)],
    ids=["targets", "classes", "labels"],
)
def test_warm_starts_and_refits(model, y):
    model = clone(model).set_params(learning_rate=0.1, max_iter=5, warm_start=True)
    unbroken = clone(model).set_params(max_iter=10).fit(X, y)
    assert_close(theta_of(model.fit(X, y).fit(X, y)), theta_of(unbroken), 1e-10)
    best = clone(model).set_params(learning_rate="auto", max_iter=None)
    assert_close(model.set_params(**best.get_params()).fit(X, y).coef_, best.fit(X, y).coef_, 1e-4)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="coef_ has shape"):
        model.fit(X, TAGS[:, 0])
    assert pickle.dumps(model) == before
    assert model.set_params(warm_start=False).fit(X, TAGS[:, 0]).predict(X).shape == (150,)


@pytest.mark.parametrize("y", [TARGETS, WORDS], ids=["targets", "classes"])
def test_one_column_and_one_row(y):
    ours, theirs = (GDRegressor, Ridge()) if y.ndim == 2 else (GDClassifier, logistic())
    model = ours(alpha=1 / 150).fit(X[:, :1], y)
    assert_close(model.coef_, theirs.fit(X[:, :1], y).coef_, 1e-5)
    assert model.predict(X[:1, :1]).shape == y[:1].shape


def test_in_scikit_learns_tools():
    model = GDClassifier(alpha=1 / 100)
    scores = cross_val_score(model, X, WORDS, cv=3, scoring="neg_log_loss", error_score="raise")
    assert_close(scores, cross_val_score(logistic(), X, WORDS, cv=3, scoring="neg_log_loss"), 1e-5)
    assert cross_val_predict(model, X, TAGS, cv=3, method="predict_proba").shape == (150, 4)
    assert cross_val_score(model, X, TAGS, cv=3, scoring="roc_auc", error_score="raise").min() > 0.5
    assert RFE(model, n_features_to_select=2).fit(X, WORDS).transform(X).shape == (150, 2)
    assert SelectFromModel(GDRegressor()).fit(X, TARGETS).get_support().any()


def test_weights_are_repeated_rows():
    counts = some_weights(150).astype(int)
    for model, y in (GDRegressor(loss="huber"), TARGETS), (GDClassifier(), WORDS):
        expected = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts, axis=0))
        assert_close(theta_of(model.fit(X, y, counts)), theta_of(expected), 1e-4)


def test_the_default_threads(monkeypatch):
    counts, real = [], _linear_model.open_dataset
    monkeypatch.setattr(_linear_model, "open_dataset", lambda *a: counts.append(a[3]) or real(*a))
    monkeypatch.setattr(_linear_model, "check_threads", lambda _: 6)
    monkeypatch.setattr(_linear_model, "cpu_quota", lambda: 5)

    def count(**options):
        GDRegressor(**options).fit(X, TARGETS)
        return counts[-1]

    assert count() == 5
    with joblib.parallel_config(n_jobs=3):
        assert count() == 3
    for given, expected in (None, 1), (2, 2):
        workers = joblib.Parallel(2, backend="threading")
        assert workers([joblib.delayed(count)(n_jobs=given)]) == [expected]
    assert joblib.Parallel()([joblib.delayed(count)()]) == [5]  # a plain loop has no siblings
    cross_val_score(GDRegressor(), X, TARGETS, cv=2)
    assert counts[-1] == 5


def test_predictions_take_one_thread_in_a_worker(monkeypatch):
    model, counts, real = GDRegressor().fit(X, TARGETS), [], _linear_model.predict_linear
    monkeypatch.setattr(_linear_model, "predict_linear", lambda *a: counts.append(a[3]) or real(*a))
    joblib.Parallel(2, backend="threading")([joblib.delayed(model.predict)(X)])
    assert counts == [1]


@pytest.mark.slow
def test_one_thread_in_a_worker_process():
    assert joblib.Parallel(2)([joblib.delayed(_linear_model._count_threads)(None)]) == [1]
