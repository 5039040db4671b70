"""`partial_fit` with several outputs."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

from fastgd import GDClassifier, GDRegressor

from ..cases import assert_close
from ..losses.helpers import slow
from .helpers import cost_and_gradient, feed, problem, theta_of

KINDS = {
    "targets": (GDRegressor(alpha=1e-3), "squared"),
    "lasso": (GDRegressor(alpha=0.02, l1_ratio=1), "squared"),
    "positive": (GDRegressor(alpha=1e-3, positive=True), "squared"),
    "counts": (GDRegressor(alpha=1e-3, loss="poisson"), "poisson"),
    "classes": (GDClassifier(alpha=1e-3), "softmax"),
    "l1 classes": (GDClassifier(alpha=0.01, l1_ratio=0.9), "softmax"),
    "positive classes": (GDClassifier(alpha=1e-3, positive=True), "softmax"),
    "hinges": (GDClassifier("squared_hinge", alpha=1e-3), "softmax"),
    "labels": (GDClassifier(alpha=1e-3), "logistic"),
}
QUICK = "targets", "classes", "labels"
each_kind = pytest.mark.parametrize("kind", [*QUICK, *slow(*(k for k in KINDS if k not in QUICK))])
each_budget = pytest.mark.parametrize("stats_entries", [2048**2, 400, *slow(0)])


def build(kind, m=150, raw=False, **parameters):
    model, name = KINDS[kind]
    classes = {"classes": [0, 1, 2]} if name == "softmax" else {}
    return (
        clone(model).set_params(random_state=0, **parameters),
        *problem(name, m, raw=raw),
        classes,
    )


def excess(model, X, Y):
    """Return the cost above the optimum, as a share of the optimum."""
    best = clone(model).fit(X, Y)
    Y = np.eye(3)[Y] if best.loss_.name == "squared_hinge" else Y
    terms = {"l1": model.alpha * model.l1_ratio, "l2": model.alpha * (1 - model.l1_ratio)}
    cost, lowest = (
        cost_and_gradient(best.loss_, X, theta_of(one), Y, **terms)[0] for one in (model, best)
    )
    assert not model.positive or (model.coef_ >= 0).all()
    return cost / lowest - 1


@each_kind
@pytest.mark.filterwarnings("ignore:.*no finite optimum")
def test_an_exact_stream_of_sorted_rows(kind):
    model, X, Y, classes = build(kind, raw=True)
    order = np.argsort(Y if Y.ndim == 1 else Y[:, 0])
    feed(model, X[order][:2], Y[order][:2], 1, **classes)
    feed(model, X[order][2:], Y[order][2:], 37)
    assert model.is_exact_
    assert model.n_iter_ == len(model.loss_curve_) == 6
    assert excess(model, X, Y) < 1e-8


@each_kind
@each_budget
@pytest.mark.parametrize("first", ["fit", "partial_fit"])
@pytest.mark.parametrize("layout", [np.asarray, *slow(sparse.csr_array)])
def test_a_long_stream_nears_the_optimum(kind, stats_entries, first, layout, tune):
    tune(stats_entries=stats_entries)
    model, X, Y, classes = build(kind, 6000)
    A = layout(X)
    getattr(model, first)(A[:500], Y[:500], **classes if first == "partial_fit" else {})
    feed(model, A[500:], Y[500:], 500)
    assert excess(model, X, Y) < (1e-8 if model.is_exact_ else 0.02)


@pytest.mark.slow
@each_kind
@pytest.mark.parametrize("stats_entries", [400])
def test_a_long_raw_stream(kind, stats_entries, tune):
    tune(stats_entries=stats_entries)
    model, X, Y, classes = build(kind, 6000, raw=True)
    assert excess(feed(model, X, Y, 300, **classes), X, Y) < 0.02


@each_kind
def test_a_call_at_a_given_rate_is_an_epoch(kind):
    model, X, Y, classes = build(kind, learning_rate=0.01, method="minibatch", max_iter=3)
    expected = clone(model).set_params(max_iter=30).fit(X, Y)
    for _ in range(30):
        model = pickle.loads(pickle.dumps(model.partial_fit(X, Y, **classes)))
    assert_close(theta_of(model), theta_of(expected), 1e-10)
    assert_close(model.loss_curve_, expected.loss_curve_, 1e-10)


@each_kind
@each_budget
def test_pickles_and_failed_calls_change_nothing(kind, stats_entries, tune):
    tune(stats_entries=stats_entries)
    model, X, Y, classes = build(kind, 1200)
    before = pickle.dumps(feed(model, X[:800], Y[:800], 400, **classes))
    assert b"fastgd._" not in before
    bad_X, bad_Y = X.copy(), Y.astype(float)
    bad_X[43, 1], bad_Y.reshape(1200, -1)[43, -1] = np.nan, np.nan
    for data in (bad_X, Y), (X, bad_Y), (X, np.ones((1200, 4))), (X[:, :4], Y):
        with pytest.raises(ValueError, match=r"row 43|shape|column|features"):
            model.partial_fit(*data)
        assert pickle.dumps(model) == before
    assert pickle.dumps(model.partial_fit(X, Y, sample_weight=np.zeros(1200))) == before
    both = (one.partial_fit(X[800:], Y[800:]) for one in (model, pickle.loads(before)))
    assert_close(*map(theta_of, both), 1e-9)


@each_kind
@each_budget
def test_changing_the_rate_and_the_penalty_midway(kind, stats_entries, tune):
    tune(stats_entries=stats_entries)
    model, X, Y, classes = build(kind, 4000)
    model.partial_fit(X[:500], Y[:500], **classes)
    model.set_params(learning_rate=0.01).partial_fit(X[500:1000], Y[500:1000])
    feed(model.set_params(learning_rate="auto", alpha=0.005), X[1000:], Y[1000:], 500)
    assert excess(model, X, Y) < (1e-8 if model.is_exact_ else 0.03)


@each_budget
def test_a_delta_for_each_target(stats_entries, tune):
    tune(stats_entries=stats_entries)
    X, Y = problem("huber", 3000)
    model, best = (
        feed(GDRegressor(loss="huber"), X, Y * [1, 100, 1], 500),
        GDRegressor(loss="huber"),
    )
    best.fit(X, Y * [1, 100, 1])
    np.testing.assert_allclose(model.loss_.delta, best.loss_.delta, rtol=0.3)
    assert_close(model.coef_, best.coef_, 0.1)


@each_budget
def test_a_class_that_comes_late(stats_entries, tune):
    tune(stats_entries=stats_entries)
    model, X, y, classes = build("classes", 6000)
    kept = (y != 2) | (np.arange(6000) >= 600)
    assert excess(feed(model, X[kept], y[kept], 200, **classes), X[kept], y[kept]) < 0.03


def test_a_stream_keeps_its_kind_of_y():
    model, X, y, classes = build("classes")
    model.partial_fit(X, y, **classes)
    with pytest.raises(ValueError, match="multi-label"):
        model.partial_fit(X, np.eye(3)[y])
    with pytest.raises(ValueError, match="not among the classes"):
        model.partial_fit(X, y + 1)
    with pytest.raises(ValueError, match="shape"):
        GDRegressor().partial_fit(X, y).partial_fit(X, np.eye(3)[y])


@pytest.mark.parametrize("kind", QUICK)
@pytest.mark.parametrize("ones", [False, True])
def test_changing_fit_intercept_after_a_fit(kind, ones):
    model, X, Y, _ = build(kind, fit_intercept=not ones)
    model.fit(X, Y).set_params(fit_intercept=ones).partial_fit(X, Y)
    assert model.intercept_.any() == ones
