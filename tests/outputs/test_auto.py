"""Under "auto", each of several targets reaches its own optimum."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import ElasticNet, Ridge

import fastgd
from fastgd import losses

from ..cases import assert_close
from ..losses import helpers as single
from ..losses.helpers import DESCENTS, dense, fit, slow, some_weights
from .helpers import LOSSES, cost_and_gradient, problem, scores


def assert_each_is_optimal(result, X, Y, bound=1e-9, sample_weight=None, l2=0.0):
    weights = np.ones(len(Y)) if sample_weight is None else sample_weight
    X, Y, ones = dense(X), dense(Y), result.fit_intercept
    sizes = np.ones(X.shape[1]) if l2 else np.abs(X).max(axis=0) + 1e-300
    theirs = Ridge(l2 * weights.sum() or 1e-14, fit_intercept=ones, solver="svd")
    theirs.fit(X / sizes, Y, weights)
    best = np.vstack([theirs.intercept_] * ones + [(theirs.coef_ / sizes).T])
    for y, found, expected in zip(Y.T, result.theta.T, best.T, strict=True):
        cost, lowest = (
            cost_and_gradient(result.loss, X, theta, y, weights, l2=l2)[0]
            for theta in (found, expected)
        )
        assert cost - lowest <= bound * (y.var() if ones else np.mean(y**2))
    assert result.converged


def awkward(kind):
    X, Y = problem(raw=True)
    return {
        "raw": lambda: (X, Y),
        "scales": lambda: (X, Y * [1e-12, 1, 1e12]),
        "offsets": lambda: (X, Y + np.array([0, 1e6, -1e4])),
        "ties": lambda: (np.column_stack([X, X[:, 1], np.full(150, 3.0), 0 * X[:, 0]]), Y),
        "equal targets": lambda: (X, Y[:, [0, 0, 1]]),
        "exact": lambda: (X, np.column_stack([X[:, 0], Y[:, 0]])),
        "wide": lambda: problem(m=20, d=60),
        "many targets": lambda: problem(m=30, k=70),
        "one column": lambda: (X[:, :1], Y),
        "integers": lambda: (X, Y.astype(np.int16)),
        "bools": lambda: (X, Y > 0),
        "strided": lambda: (X, np.asfortranarray(Y)[:, ::-1]),
        "sparse": lambda: (sparse.csr_array((p := problem(d=40, density=0.1))[0]), p[1]),
    }[kind]()


@pytest.mark.parametrize(
    "kind",
    [
        *["raw", "scales", "offsets", "ties", "equal targets", "exact", "wide", "many targets"],
        *["one column", "integers", "bools", "strided", *slow("sparse")],
    ],
)
@pytest.mark.parametrize("way", ["batch", "reference", *slow("no sums", *DESCENTS[1:])])
def test_ridge(kind, way, tune):
    X, Y = awkward(kind)
    if way == "no sums":
        tune(stats_entries=0)
    method = way if way in DESCENTS else "batch_descent"
    module = fastgd.reference if way == "reference" else fastgd
    for terms in {}, {"l2": 0.01, "sample_weight": some_weights(len(Y))}:
        assert_each_is_optimal(fit(X, Y, "squared", method, module, **terms), X, Y, **terms)
    result = fit(X, Y, "squared", method, module, fit_intercept=False, l2=1e-3)
    assert_each_is_optimal(result, X, Y, l2=1e-3)


@pytest.mark.slow
def test_float32():
    X, Y = (a.astype(np.float32) for a in problem(raw=True))
    result = fit(X, Y, "squared", history=True)
    assert result.theta.dtype == result.history.theta.dtype == result.predict(X).dtype == X.dtype
    assert_each_is_optimal(result, X, Y, 1e-7)


@pytest.mark.parametrize("name", ["squared", "huber", *slow("quantile")])
def test_constant_targets(descent, name):
    X, Y = problem(raw=True)
    Y[:, 0], Y[:, 2] = 0, 7.3
    result = descent(X, Y, loss=name, fit_intercept=True)
    assert result.converged
    assert_close(result.predict(X)[:, ::2], Y[:, ::2], 1e-6)


@pytest.mark.parametrize("ratio", [1.0, 0.5])
def test_elastic_net(gd, ratio):
    X, Y = problem(d=12)
    result = fit(X, Y, "squared", module=gd, l1=0.2 * ratio, l2=0.2 * (1 - ratio))
    theirs = ElasticNet(alpha=0.2, l1_ratio=ratio, tol=1e-13).fit(X, Y)
    assert_close(result.coef, theirs.coef_.T, 1e-6)
    np.testing.assert_array_equal(result.coef == 0, theirs.coef_.T == 0)


@pytest.mark.parametrize("name", single.LOSSES)
@pytest.mark.parametrize("way", ["batch", *slow("reference", "no sums", "minibatch_descent")])
def test_every_loss(name, way, tune):
    (X, Y), loss, terms = problem(name, raw=True), LOSSES[name], {}
    if way == "no sums":
        tune(stats_entries=0)
    if name not in single.KINKED:
        terms = {"l2": 1e-3, "sample_weight": some_weights(150)}
    method = way if way in DESCENTS else "batch_descent"
    result = fit(X, Y, loss, method, fastgd.reference if way == "reference" else fastgd, **terms)
    assert result.converged
    assert result.cost == pytest.approx(cost_and_gradient(loss, X, result.theta, Y, **terms)[0])
    for y, theta in zip(Y.T, result.theta.T, strict=True):
        excess = single.true_cost(loss, X, theta, y, **terms)
        excess -= single.lowest_cost(loss, X, y, **terms)
        assert excess / single.constant_cost(loss, y) <= (1e-6 if name in single.KINKED else 1e-9)


def test_huber_picks_a_delta_for_each_target(gd):
    X, Y = problem("huber")
    Y *= [1, 1e3, 1e-3]
    result = fit(X, Y, "huber", module=gd)
    deltas = 1.345 * np.median(np.abs(scores(X, result.theta) - Y), axis=0) / 0.6745
    np.testing.assert_allclose(result.loss.delta, deltas, rtol=1e-4)
    assert pickle.loads(pickle.dumps(result)).loss == result.loss
    cost = gd.cost(X, result.theta, Y, loss=result.loss, fit_intercept=True)
    assert cost == pytest.approx(result.cost)
    again = fit(X, Y, result.loss, module=gd)
    np.testing.assert_allclose(again.theta, result.theta, rtol=1e-3)


@pytest.mark.parametrize("method", DESCENTS)
def test_given_deltas(gd, method):
    (X, Y), deltas = problem("huber"), (0.1, 1.0, 10.0)
    given = {"descent": method, "module": gd, "learning_rate": 0.01, "n_epochs": 2}
    alone = [fit(X, y, losses.Huber(delta), **given) for y, delta in zip(Y.T, deltas, strict=True)]
    result = fit(X, Y, losses.Huber(deltas), **given)
    assert_close(result.theta, np.column_stack([one.theta for one in alone]), 1e-9)
    assert result.cost == pytest.approx(sum(one.cost for one in alone))
    for other in Y[:, 0], Y[:, :2]:
        with pytest.raises(ValueError, match="delta"):
            fit(X, other, losses.Huber(deltas), **given)


def test_one_separable_target_warns_and_spoils_no_other(gd):
    X, Y = problem("logistic")
    Y[:, 1] = X[:, 0] > 0
    with pytest.warns(fastgd.ConvergenceWarning, match=r"no finite optimum(?s:.*)l2"):
        result = fit(X, Y, "logistic", module=gd)
    assert_close(result.theta[:, ::2], fit(X, Y[:, ::2], "logistic").theta, 1e-4)
    assert np.isfinite(result.theta).all()


@pytest.mark.parametrize("name", ["squared", "logistic", "softmax", "huber"])
@pytest.mark.parametrize("method", ["batch_descent", *slow(*DESCENTS[1:])])
@pytest.mark.parametrize("every", [True, 3, "epoch"])
@pytest.mark.parametrize("length", [None, 2])
def test_history(name, method, every, length):
    X, Y = problem(name, raw=True)
    result = fit(X, Y, name, method, history=every, n_epochs=length, l2=0.01)
    history, given = result.history, {"loss": result.loss, "fit_intercept": True, "l2": 0.01}
    assert history.iteration[[0, -1]].tolist() == [0, result.n_iterations]
    assert (np.diff(history.iteration) > 0).all()
    np.testing.assert_array_equal(history.theta[-1], result.theta)
    costs = [fastgd.reference.cost(X, theta, Y, **given) for theta in history.theta[::-1][:40]]
    np.testing.assert_allclose(history.cost[::-1][:40], costs, rtol=1e-7)
    assert_close(result.theta, fit(X, Y, name, method, n_epochs=length, l2=0.01).theta, 1e-9)


@pytest.mark.parametrize("name", ["squared", "poisson", "softmax", "huber"])
def test_resume_tol_and_theta0(gd, name):
    X, Y = problem(name)
    best = fit(X, Y, name, module=gd, l2=0.01)
    first = fit(X, Y, name, module=gd, l2=0.01, n_iterations=1)
    for given in {"resume": first}, {"theta0": np.ones((6, 3))}:
        assert_close(fit(X, Y, name, module=gd, l2=0.01, **given).coef, best.coef, 1e-4)
    assert fit(X, Y, name, module=gd, l2=0.01, tol=1e-3).gradient_norm <= 1e-3
