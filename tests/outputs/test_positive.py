"""`positive=True`."""

import numpy as np
import pytest
from scipy import optimize, sparse
from sklearn.linear_model import ElasticNet, LinearRegression, Ridge

import fastgd
from fastgd import GDRegressor

from ..cases import assert_close, raw
from ..losses import helpers as single
from ..losses.helpers import DESCENTS, fit, slow
from .helpers import ALL_LOSSES, assert_stationary, cost_and_gradient, problem

WAYS = ["batch", "reference", *slow("no sums", "csr", *DESCENTS[1:])]


@pytest.fixture(params=WAYS)
def solve(request, tune):
    way = request.param
    if way == "no sums":
        tune(stats_entries=0)
    method = way if way in DESCENTS else DESCENTS[0]
    module = fastgd.reference if way == "reference" else fastgd
    convert = sparse.csr_array if way == "csr" else np.asarray
    return lambda X, y, loss, **more: fit(
        convert(X), y, loss, method, module, positive=True, **more
    )


@pytest.mark.parametrize("name", ["squared", *slow("logistic")])
@pytest.mark.parametrize("size", [1, 7, 150])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "terms", [{}, {"l1": 0.02, "l2": 0.1}, {"momentum": 0.6, "l2": 0.1}], ids=str
)
def test_each_update_is_projected(gd, name, size, layout, terms):
    X, Y = problem(name, d=30, density=0.1)
    y, theta, velocity = Y[:, 0] - 2 * (name == "squared"), np.linspace(-0.2, 1, 31) ** 2, 0
    given = {"learning_rate": 0.05, "theta0": theta.copy(), "positive": True, **terms}
    result = fit(
        layout(X), y, name, "minibatch_descent", gd,
        batch_size=size, sampling="sequential", n_epochs=3, **given,
    )  # fmt: skip
    for start in [*range(0, 150, size)] * 3:
        rows, l2 = slice(start, start + size), terms.get("l2", 0)
        gradient = cost_and_gradient(result.loss, X[rows], theta, y[rows], l2=l2)[1]
        velocity = terms.get("momentum", 0) * velocity + gradient
        theta = theta - 0.05 * velocity
        theta[1:] = np.maximum(theta[1:] - 0.05 * terms.get("l1", 0), 0)
    assert_close(result.theta, theta, 1e-10)


@pytest.mark.parametrize("shape", [(150, 4), (20, 50)], ids=str)
def test_long_batch_runs_converge_on_the_boundary(gd, shape):
    X, Y = problem("squared", *shape)
    result = fit(X, Y[:, 0], "squared", module=gd, learning_rate=0.1, l2=0.1, positive=True)
    theirs = Ridge(0.1 * len(X), positive=True, tol=1e-14).fit(X, Y[:, 0])
    assert result.converged
    assert result.gradient_norm < 1e-4
    assert_close(result.coef, theirs.coef_, 1e-4)


@pytest.mark.parametrize("table", ["raw", "wide", "ties", "opposites", "all negative"])
def test_nnls(solve, table):
    X, y = raw(20, 50) if table == "wide" else raw(150, 12)
    X = {"ties": np.hstack([X, X]), "opposites": np.hstack([X, -X[:, :6]])}.get(table, X)
    y = -np.abs(y) if table == "all negative" else y - y.mean() / 2
    result = solve(X, y, "squared", fit_intercept=False)
    lowest = optimize.nnls(X / np.abs(X).max(axis=0), y)[1] ** 2 / 2 / len(y)
    assert result.converged
    assert (result.theta >= 0).all()
    assert result.cost == pytest.approx(lowest, abs=1e-9 * np.mean(y**2))


@pytest.mark.parametrize("ratio", [0.01, 0.5, 1.0])
@pytest.mark.parametrize("k", [1, 3])
def test_elastic_net(solve, ratio, k):
    X, Y = problem(d=12, k=k)
    result = solve(X, Y - 9, "squared", l1=0.1 * ratio, l2=0.1 * (1 - ratio))
    theirs = ElasticNet(alpha=0.1, l1_ratio=ratio, positive=True, tol=1e-13).fit(X, Y - 9)
    assert_close(result.coef, theirs.coef_.T, 1e-5)
    np.testing.assert_array_equal(result.coef == 0, theirs.coef_.T == 0)


@pytest.mark.parametrize(
    "name", ["logistic", "softmax", *slow("poisson", "gamma", "huber", "squared_hinge")]
)
@pytest.mark.parametrize("terms", [{}, {"l1": 0.01, "l2": 0.01}], ids=str)
@pytest.mark.parametrize("is_raw", [False, True])
def test_other_losses(solve, name, terms, is_raw):
    X, Y = problem(name, d=8, raw=is_raw)
    y = Y if name == "softmax" else Y[:, 0]
    result = solve(X, y, ALL_LOSSES[name], **terms)
    assert result.converged
    assert_stationary(result.loss, X, result.theta, y, positive=True, bound=5e-5, **terms)


def test_a_median(solve):
    X, Y = problem(d=8)
    y, rows = Y[:, 0], np.eye(150)
    costs, bounds = np.r_[np.zeros(9), np.full(300, 0.5 / 150)], [(None, None)] + [(0, None)] * 308
    A = np.column_stack([np.ones(150), X, rows, -rows])
    result = solve(X, y, "quantile")
    assert (result.coef >= 0).all()
    lowest = optimize.linprog(costs, A_eq=A, b_eq=y, bounds=bounds).fun
    assert result.cost == pytest.approx(lowest, abs=1e-6)


def test_classes_that_only_a_negative_coefficient_separates(solve):
    x = problem()[0][:, :1]
    result = solve(x, x[:, 0] < 0, "logistic")
    assert result.converged
    assert result.coef[0] == 0


@pytest.mark.parametrize("rate", ["auto", 0.01])
def test_a_negative_start(descent, rate):
    X, Y = problem()
    try:
        result = descent(
            X, Y[:, 0], positive=True, theta0=-np.ones(5), learning_rate=rate, n_epochs=1
        )
    except ValueError as error:
        assert "theta0" in str(error)  # noqa: PT017
    else:
        assert (result.theta >= 0).all()


@pytest.mark.parametrize("value", ["yes", None, 0.5], ids=str)
def test_positive_is_a_flag(gd, value):
    with pytest.raises((TypeError, ValueError), match="positive"):
        gd.batch_descent(*problem(), positive=value)


@pytest.mark.parametrize("name", ["squared", "logistic", *slow("poisson", "hinge")])
@pytest.mark.parametrize("stats_entries", [2048**2, 400, *slow(0)])
def test_switching_it_on_in_a_stream(name, stats_entries, tune):
    tune(stats_entries=stats_entries)
    X, Y = problem(name, 6000, 8)
    y, model = Y[:, 0], GDRegressor() if name == "squared" else single.model_for(name)
    single.feed(model, X[:500], y[:500], 500)
    assert (model.coef_ < 0).any()
    streamed = single.theta_of(single.feed(model.set_params(positive=True), X[500:], y[500:], 500))
    best = single.theta_of(model.set_params(warm_start=True).fit(X, y))
    cost, lowest = (cost_and_gradient(model.loss_, X, theta, y)[0] for theta in (streamed, best))
    assert min(*streamed[1:], *best[1:]) >= 0
    assert cost <= 1.02 * lowest


def test_linear_regression():
    X, Y = problem(raw=True)
    theirs = LinearRegression(positive=True).fit(X, Y)
    assert_close(GDRegressor(positive=True).fit(X, Y).predict(X), theirs.predict(X), 1e-6)
