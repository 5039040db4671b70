"""The cross-validated estimators: scorers, arguments, pickles and threads."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn import model_selection as ms
from sklearn.base import clone
from sklearn.linear_model import ElasticNet
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastgd import GDClassifier, GDClassifierCV, GDRegressorCV, losses, penalty_path

from ..losses.helpers import slow, some_weights
from ..processes import python
from .helpers import classes, regression, shuffled, split_scores

X, Y = regression()
FRAME, ROWS = pd.DataFrame(X, columns=list("abcdef")), np.arange(120)
WORDS = np.where(Y > 1, "high", "low")


@pytest.mark.parametrize(
    "model",
    slow(
        "GDRegressorCV(alphas=5, cv=3)",
        "GDRegressorCV(alphas=5, cv=3, l1_ratio=[0.5, 1])",
        "GDClassifierCV(alphas=3, cv=3)",
    ),
)
def test_every_check_of_scikit_learn(model):
    script = f"""
from sklearn.utils.estimator_checks import check_estimator
from fastgd import GDClassifierCV, GDRegressorCV
checks = check_estimator({model}, on_fail=None)
print([(c["check_name"], c["exception"]) for c in checks if c["status"] != "passed"])
"""
    assert python("-c", script, SCIPY_ARRAY_API="1") == "[]"


def worst_error(model, X, y):
    assert list(X.columns) == list(model.feature_names_in_)
    return -np.abs(model.predict(X) - y).max()


@pytest.mark.parametrize(
    ("scoring", "weights"),
    [
        ("r2", None),
        ("neg_mean_absolute_error", some_weights(120)),
        (metrics.make_scorer(metrics.mean_pinball_loss, greater_is_better=False, alpha=0.9), None),
        (worst_error, None),
    ],
    ids=["name", "weighted", "made", "function"],
)
def test_grid_search_gives_the_same_table(scoring, weights):
    alphas, ratios, y = [1.0, 0.1, 0.01], [0.3, 1.0], pd.Series(Y)
    grid = [{"l1_ratio": [ratio], "alpha": alphas} for ratio in ratios]
    theirs = ms.GridSearchCV(ElasticNet(tol=1e-13), grid, scoring=scoring, cv=shuffled())
    theirs.fit(FRAME, y, **({} if weights is None else {"sample_weight": weights}))
    ours = GDRegressorCV(alphas=alphas[::-1], l1_ratio=ratios, scoring=scoring, cv=shuffled())
    results = dict(ours.fit(FRAME, y, weights).cv_results_)
    assert len(pd.DataFrame(results)) == 6
    assert results.pop("params") == theirs.cv_results_["params"]
    for key, values in results.items():
        assert_allclose(values, np.array(theirs.cv_results_[key], float), atol=1e-7, err_msg=key)
    assert {"alpha": ours.alpha_, "l1_ratio": ours.l1_ratio_} == theirs.best_params_
    assert ours.best_score_ == pytest.approx(theirs.best_score_)


@pytest.mark.parametrize("scoring", ["accuracy", "roc_auc_ovr", "neg_log_loss", "f1_macro"])
@pytest.mark.parametrize("k", [2, *slow(3)])
def test_scorers_of_labels(scoring, k):
    X, y = classes(k)
    y, alphas = np.array(["z", "b", "a"])[y], [0.3, 0.01]
    theirs = ms.GridSearchCV(GDClassifier(), {"alpha": alphas}, scoring=scoring, cv=3).fit(X, y)
    ours = GDClassifierCV(alphas=alphas, scoring=scoring, cv=3).fit(X, y.tolist())
    assert_allclose(split_scores(ours.cv_results_), split_scores(theirs.cv_results_), atol=1e-4)


@pytest.mark.filterwarnings("ignore:.*sample_weight")
@pytest.mark.parametrize("scoring", [worst_error, "neg_max_error"], ids=["function", "name"])
def test_weights_with_a_scorer_that_takes_none(scoring):
    """`GridSearchCV` weighs the fits, and warns that the scores are not weighted."""
    model = GDRegressorCV(alphas=3, scoring=scoring).fit(FRAME, Y, some_weights(120))
    assert np.isfinite(model.best_score_)


def test_ties_go_to_the_first_ratio_and_the_largest_alpha():
    model = GDRegressorCV(alphas=[1, 3, 2], l1_ratio=(0.7, 0.1), scoring=lambda *_: 1).fit(X, Y)
    assert (model.alpha_, model.l1_ratio_) == (3, 0.7)


def test_a_fitted_estimator_stays_as_it_was_while_a_scorer_fails():
    model = GDClassifierCV(alphas=2).fit(FRAME, WORDS)
    before = model.predict_proba(FRAME)
    with pytest.raises(ZeroDivisionError):
        model.set_params(scoring=lambda *_: 1 / 0).fit(X[:, :2].copy(), Y > 0)
    assert_array_equal(model.predict_proba(FRAME), before)


def test_a_second_fit_forgets_the_first():
    model = GDRegressorCV(alphas=3, scoring="r2").fit(FRAME, np.column_stack([Y, -Y]))
    fresh = clone(model).fit(X[:, :2].copy(), Y)
    assert vars(model.fit(X[:, :2].copy(), Y)).keys() == vars(fresh).keys()
    assert_array_equal(model.coef_, fresh.coef_)


def test_nested_in_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), GDRegressorCV(alphas=5))
    assert ms.cross_val_score(pipeline, X, Y, cv=3).min() > 0.6


BAD_FOR_ALL = [
    *(({"alphas": bad}, "alphas") for bad in (0, -1, True, 0.5, None, "auto", [], [[1, 2]])),
    *(({"alphas": bad}, "alphas") for bad in ([1, -1], [np.nan], [np.inf], ["a"], [1, None])),
    *(({"l1_ratio": bad}, "l1_ratio") for bad in (-0.1, 1.1, np.nan, "l1", None, [], [0.5, 2])),
    ({"l1_ratio": [[0.5]]}, "l1_ratio"),
    ({"loss": "nope"}, "loss"),
    ({"positive": "no"}, "positive"),
    ({"fit_intercept": "no"}, "fit_intercept"),
]
BAD_FOR_SEARCHES = [
    *(({"cv": bad}, "cv|n_splits") for bad in (1, 0, 121, 2.5, "five", [], [ROWS], (ROWS, ROWS))),
    *(({"cv": [(ROWS, bad)]}, "cv") for bad in ([120], [0.5], [True, False], [[1, 2]])),
    ({"cv": [(ROWS, [])]}, "No fold"),
    ({"cv": ms.GroupKFold()}, "groups"),
    *(({"scoring": bad}, "scor") for bad in ("nope", ["r2"], 3, metrics.r2_score)),
    ({"scoring": lambda *_: np.nan}, "No fold"),
    ({"n_jobs": 0}, "n_jobs"),
]


@pytest.mark.parametrize(("options", "message"), BAD_FOR_ALL, ids=str)
def test_bad_arguments_of_a_path(gd, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gd.penalty_path(X, Y, **options)


@pytest.mark.parametrize(("options", "message"), BAD_FOR_ALL + BAD_FOR_SEARCHES)
@pytest.mark.parametrize("kind", [GDRegressorCV, GDClassifierCV])
def test_bad_arguments_change_nothing(kind, options, message):
    model = kind(alphas=2, cv=2).fit(X, Y > 1).set_params(**options)
    before = dict(vars(model))
    with pytest.raises((TypeError, ValueError), match=message):
        model.fit(X[:, :3].copy(), Y > 0)
    assert vars(model).keys() == before.keys()
    assert all(value is before[name] for name, value in vars(model).items())


@pytest.mark.parametrize("cv", [4, shuffled(), [(ROWS[:40], ROWS[40:60])]], ids=["4", "K", "list"])
@pytest.mark.parametrize("loss", ["squared", "huber"])
@pytest.mark.parametrize("alphas", [3, [1.0]], ids=str)
@pytest.mark.parametrize("place", ["X", "y"])
def test_a_nan_is_named_by_its_row_in_the_whole(cv, loss, alphas, place):
    data, y = X.copy(), Y.copy()
    (data[:, 2] if place == "X" else y)[77] = np.nan
    with pytest.raises(ValueError, match=r"\b77\b"):
        GDRegressorCV(alphas=alphas, cv=cv, loss=loss).fit(data, y)


@pytest.mark.parametrize(
    "alphas", [(1, 2), range(1, 3), np.float32([1, 2]), pd.Series([1, 2], [5, 3])], ids=type
)
def test_kinds_of_alphas(alphas):
    assert GDRegressorCV(alphas=alphas).fit(X, Y).alphas_.tolist() == [2, 1]
    assert list(alphas) == [1, 2]


@pytest.mark.parametrize("name", ["squared", "logistic", *slow("softmax", "wide")])
@pytest.mark.usefixtures("as_if_large")
def test_threads_change_no_bit(name):
    X, y = classes(2 + (name == "softmax"), *((60, 320) if name == "wide" else (300, 5)))
    kind = GDRegressorCV if name in ("squared", "wide") else GDClassifierCV
    one, three = (kind(alphas=4, l1_ratio=[0, 1], cv=3, n_jobs=n).fit(X, y) for n in (1, 3))
    assert_array_equal(split_scores(one.cv_results_), split_scores(three.cv_results_))
    assert_array_equal(one.coef_, three.coef_)


def stored_objects():
    """`stored/path-0.3.pickle` holds what this returned in its version."""
    return [
        penalty_path(FRAME, Y, alphas=4, loss=losses.Huber(2.0), fit_intercept=True),
        GDRegressorCV(alphas=[1, 0.1, 0.01], l1_ratio=[0.5, 1]).fit(X, Y),
        GDClassifierCV(alphas=[1, 0.1, 0.01], cv=3).fit(X, WORDS),
    ]


@pytest.mark.parametrize("is_stored", [False, True])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_pickles(is_stored):
    new, sample = stored_objects(), Path(__file__).parents[1] / "stored" / "path-0.3.pickle"
    stored = sample.read_bytes() if is_stored else pickle.dumps(new)
    assert b"fastgd._" not in stored
    path, regressor, classifier = pickle.loads(stored)
    assert (path.loss, path.feature_names) == (losses.Huber(2.0), tuple("abcdef"))
    assert_allclose(path.to_frame(), new[0].to_frame(), atol=1e-5)
    assert_allclose(regressor.predict(X), new[1].predict(X), atol=1e-8)
    assert_allclose(classifier.predict_proba(X), new[2].predict_proba(X), atol=1e-5)
    for old, fresh, y in (regressor, new[1], Y), (classifier, new[2], WORDS):
        assert_allclose(split_scores(old.cv_results_), split_scores(fresh.cv_results_), rtol=1e-4)
        assert old.alpha_ == fresh.alpha_ == old.fit(X, y).alpha_
