"""Held-out losses and chosen penalties, for every kind of split."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection as ms
from sklearn.linear_model import ElasticNetCV, LogisticRegressionCV
from sklearn.metrics import log_loss

from fastgd import GDClassifier, GDClassifierCV, GDRegressor, GDRegressorCV

from ..losses.helpers import CLASSIFYING, LOSSES, each_loss, problem, slow, some_weights, true_cost
from .helpers import classes, regression, ridge_scores, shuffled, split_scores

X, Y = regression()
ROWS, WEIGHTS, ALPHAS = np.arange(120), some_weights(120) + 0.5, [3.0, 0.1, 0.0]
GROUPS, RNG = ROWS % 7, np.random.default_rng(0)
SPLITTERS = {
    "uneven": ms.KFold(7),
    "many": ms.KFold(23),
    "shuffled": shuffled(),
    "time series": ms.TimeSeriesSplit(5),
    "a sliding window": ms.TimeSeriesSplit(6, max_train_size=30, test_size=10, gap=3),
    "shuffle split": ms.ShuffleSplit(6, test_size=0.2, train_size=0.5, random_state=0),
    "one split": ms.ShuffleSplit(1, random_state=0),
    "repeated": ms.RepeatedKFold(n_splits=5, n_repeats=5, random_state=0),
    "leave one out": ms.LeaveOneOut(),
    "predefined": ms.PredefinedSplit(ROWS % 4 - 1),
}
SPLITS = {name: list(splitter.split(X)) for name, splitter in SPLITTERS.items()} | {
    "masks": [(k != GROUPS, k == GROUPS) for k in range(3)],
    "lists": [(list(range(60)), list(range(60, 120))), (list(range(119, 20, -1)), [3, 1])],
    "ranges": [(range(80), range(80, 120))],
    "bootstrap": [(RNG.integers(0, 120, 120), RNG.integers(0, 120, 30)) for _ in range(3)],
    "as many as its span": [(np.r_[0:30, 29, 31:60], np.r_[60, 60, 62])],
    "the same rows": [(ROWS, ROWS)],
    "small integers": [(ROWS[:90].astype(np.uint8), ROWS[90:].astype(np.int8))],
}


@pytest.mark.parametrize("name", SPLITS)
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["equal", "weighted"])
@pytest.mark.parametrize("has_room", [True, False], ids=["from sums", "from rows"])
@pytest.mark.slow_if(lambda has_room, name: not has_room and len(SPLITS[name]) > 7)
def test_splits(name, weights, has_room, tune):
    tune(stats_entries=100 * has_room)
    expected = ridge_scores(X, Y, SPLITS[name], ALPHAS, weights)
    for cv in SPLITTERS.get(name, SPLITS[name]), iter(SPLITS[name]):
        model = GDRegressorCV(alphas=ALPHAS, cv=cv).fit(X, Y, weights)
        assert_allclose(split_scores(model.cv_results_), expected, rtol=1e-5, atol=1e-8)
        assert model.alpha_ == ALPHAS[expected.mean(axis=1).argmax()]
        refit = GDRegressor(alpha=model.alpha_).fit(X, Y, weights)
        assert_allclose(model.predict(X), refit.predict(X), atol=1e-6)


@pytest.mark.parametrize("cv", [ms.GroupKFold(3), ms.LeaveOneGroupOut()], ids=str)
def test_groups(cv):
    names = np.array(list("abcdefg"))[GROUPS]
    model = GDRegressorCV(alphas=ALPHAS, cv=cv).fit(X, Y, groups=names.tolist())
    expected = ridge_scores(X, Y, cv.split(X, Y, names), ALPHAS)
    assert_allclose(split_scores(model.cv_results_), expected, rtol=1e-8)


DATA = {
    "raw": ((X + 20) * np.geomspace(1e-3, 1e4, 6), Y + 1e6),
    "almost exact": (X, X @ np.arange(6) + 1e-6 * Y),
    "duplicate": (np.column_stack([X, X[:, :2]]), Y),
    "a column in one fold": (np.column_stack([X, ROWS < 5]), Y),
    "constant but for one fold": (np.column_stack([X, np.where(ROWS < 5, 7.3, 0.1)]), Y),
    "several targets": (X, np.column_stack([Y, 100 * Y[::-1], np.ones(120)])),
    "a column of y": (X, Y[:, None]),
    "wide": regression(24, 60),
    "very wide": regression(24, 310),
}


@pytest.mark.filterwarnings("ignore:A column-vector y")
@pytest.mark.parametrize("name", DATA)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_awkward_data(name, fit_intercept):
    (X, y), alphas = DATA[name], [1, 1e-3, 1e-7]
    model = GDRegressorCV(alphas=alphas, cv=4, fit_intercept=fit_intercept).fit(X, y)
    expected = ridge_scores(X, y, ms.KFold(4).split(X), alphas, None, fit_intercept)
    assert_allclose(split_scores(model.cv_results_), expected, rtol=1e-4)
    refit = GDRegressor(alpha=model.alpha_, fit_intercept=fit_intercept).fit(X, y)
    assert model.coef_.shape == refit.coef_.shape
    assert model.predict(X).shape == refit.predict(X).shape
    assert_allclose(model.predict(X), refit.predict(X), atol=1e-5 * y.std())


@pytest.mark.parametrize("shape", [(120, 6), *slow((40, 60), (40, 320))], ids=str)
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_elastic_net_cv(shape, positive, is_weighted):
    (X, y), weights = regression(*shape), some_weights(shape[0]) if is_weighted else None
    options = {"l1_ratio": [0.2, 1.0], "cv": shuffled(), "positive": positive}
    options["alphas"] = np.geomspace(2, 0.02, 25)
    theirs = ElasticNetCV(tol=1e-12, max_iter=10**6, **options).fit(X, y, weights)
    ours = GDRegressorCV(**options).fit(X, y, weights)
    assert_allclose(-2 * split_scores(ours.cv_results_), theirs.mse_path_.reshape(50, 4), rtol=1e-5)
    assert (ours.alpha_, ours.l1_ratio_) == (theirs.alpha_, theirs.l1_ratio_)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)
    assert ours.intercept_ == pytest.approx(theirs.intercept_, abs=1e-6)
    assert ours.alphas_.shape == (2, 25)


@pytest.mark.parametrize("k", [2, *slow(3)])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
def test_logistic_regression_cv(k, l1_ratio):
    (X, y), alphas = classes(k), np.geomspace(0.1, 1e-3, 6)
    theirs = LogisticRegressionCV(
        alphas=alphas * 90,
        l1_ratios=[l1_ratio],
        cv=shuffled(),
        scoring="neg_log_loss",
        solver="saga" if l1_ratio else "newton-cg",
        tol=1e-9,
        max_iter=10**5,
        random_state=0,
    ).fit(X, y)
    ours = GDClassifierCV(alphas=alphas, l1_ratio=l1_ratio, cv=shuffled()).fit(X, y)
    assert_allclose(split_scores(ours.cv_results_), theirs.scores_[:, 0].T, rtol=1e-4)
    assert ours.alpha_ == pytest.approx(theirs.alpha_ / 90)
    refit = GDClassifier(alpha=ours.alpha_, l1_ratio=l1_ratio).fit(X, y)
    assert_allclose(ours.predict_proba(X), refit.predict_proba(X), atol=1e-5)


@each_loss
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5])
@pytest.mark.slow
def test_each_loss_is_held_out(name, l1_ratio):
    (X, y), loss, cv = problem(name, 120), LOSSES[name], ms.TimeSeriesSplit(2)
    kinds = (GDClassifierCV, GDClassifier) if name in CLASSIFYING else (GDRegressorCV, GDRegressor)
    options = {"loss": loss, "l1_ratio": l1_ratio}
    model = kinds[0](alphas=[0.1, 0.01], cv=cv, **options).fit(X, y, WEIGHTS)
    for fold, (train, test) in enumerate(cv.split(X)):
        for i, alpha in enumerate(model.alphas_):
            one = kinds[1](alpha=alpha, **options).fit(X[train], y[train], WEIGHTS[train])
            theta = np.append(one.intercept_, one.coef_)
            expected = true_cost(loss, X[test], theta, y[test], WEIGHTS[test])
            assert -split_scores(model.cv_results_)[i, fold] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("loss", ["squared", "huber"])
@pytest.mark.parametrize("scoring", [None, "r2"])
@pytest.mark.parametrize("has_room", [True, False], ids=["from sums", "from rows"])
def test_a_fold_without_weight_is_left_out(loss, scoring, has_room, tune):
    tune(stats_entries=100 * has_room)
    options = {"alphas": 5, "loss": LOSSES.get(loss, loss), "scoring": scoring}
    model = GDRegressorCV(cv=4, **options).fit(X, np.where(ROWS < 30, 1e9, Y), 1.0 * (ROWS >= 30))
    expected = GDRegressorCV(cv=3, **options).fit(X[30:], Y[30:])
    assert np.isnan(model.cv_results_["split0_test_score"]).all()
    for key in "param_alpha", "mean_test_score", "std_test_score", "rank_test_score":
        assert_allclose(model.cv_results_[key], expected.cv_results_[key], rtol=1e-4)
    assert_allclose(model.coef_, expected.coef_, atol=1e-5)


@pytest.mark.parametrize("k", [2, *slow(3)])
@pytest.mark.parametrize("loss", ["logistic", *slow("hinge", "squared_hinge")])
@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize("scoring", [None, "accuracy"])
def test_a_fold_that_lacks_a_class(k, loss, l1_ratio, scoring):
    """The first fold trains on rows without the last class."""
    X, y = classes(k)
    splits = [(np.flatnonzero(y < k - 1)[:40], ROWS[-30:]), *shuffled().split(X)]
    options = {"alphas": 8, "loss": loss, "l1_ratio": l1_ratio, "scoring": scoring}
    model = GDClassifierCV(cv=splits, **options).fit(X, y)
    expected = GDClassifierCV(cv=splits[1:], **options).fit(X, y)
    assert np.isfinite(model.cv_results_["mean_test_score"]).all()
    assert_array_equal(model.classes_, np.arange(k))
    chosen = expected.cv_results_["mean_test_score"][model.alphas_ == model.alpha_]
    assert chosen == pytest.approx(expected.best_score_, rel=0.1)


@pytest.mark.parametrize("k", [2, *slow(3)])
def test_a_scorer_on_test_rows_that_lack_a_class(k):
    X, y = classes(k)
    splits = [(ROWS[30:], np.flatnonzero(y[:30] > 0)), *shuffled().split(X)]
    model = GDClassifierCV(alphas=5, cv=splits, scoring="neg_log_loss").fit(X, y)
    assert np.isfinite(model.best_score_)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 3.0}], ids=str)
@pytest.mark.parametrize("k", [2, *slow(3)])
def test_class_weights(class_weight, k):
    X, y = classes(k)
    weights = (120 / k / np.bincount(y))[y] if class_weight == "balanced" else 1 + 2.0 * (y == 0)
    model = GDClassifierCV(alphas=[0.05], cv=3, class_weight=class_weight).fit(X, y)
    for fold, (train, test) in enumerate(ms.StratifiedKFold(3).split(X, y)):
        one = GDClassifier(alpha=0.05).fit(X[train], y[train], weights[train])
        expected = log_loss(y[test], one.predict_proba(X[test]), sample_weight=weights[test])
        assert -split_scores(model.cv_results_)[0, fold] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
@pytest.mark.slow
def test_several_labels(loss):
    labels = 1 * (X[:, :3] + Y[:, None] > 1)
    options = {"alphas": [0.3, 0.01], "cv": ms.KFold(3), "loss": loss}
    model = GDClassifierCV(**options | {"cv": 3}).fit(X, labels)
    alone = [split_scores(GDClassifierCV(**options).fit(X, y).cv_results_) for y in labels.T]
    assert_allclose(split_scores(model.cv_results_), sum(alone), rtol=1e-4)
    refit = GDClassifier(loss, alpha=model.alpha_).fit(X, labels)
    assert_array_equal(model.predict(X), refit.predict(X))
