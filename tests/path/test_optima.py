"""Every point of a path is the optimum for its penalty."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from sklearn.linear_model import LogisticRegression, enet_path

import fastgd
from fastgd import penalty_path

from ..losses.helpers import (
    KINKED,
    LOSSES,
    constant_cost,
    each_loss,
    lowest_cost,
    problem,
    slow,
    some_weights,
    true_cost,
)
from .helpers import classes, regression, violation

X, Y = regression()
NOISE = np.random.default_rng(1).normal(size=X.shape)
COLUMNS = {
    "plain": X,
    "raw": (X + 20) * np.geomspace(1e-3, 1e5, 6),
    "tiny": X * 1e-9,
    "timestamps": np.column_stack([X, 1.7e9 + 3600 * np.arange(120)]),
    "collinear": np.column_stack([X, X[:, :2] + 1e-5 * NOISE[:, :2]]),
    "duplicate": np.column_stack([X, X[:, :3], -X[:, 0]]),
    "a sum": np.column_stack([X, X[:, 0] + X[:, 1]]),
    "constant": np.column_stack([np.full(120, 0.1), X, np.zeros(120)]),
    "one-hot": np.column_stack([X[:, 1:], np.eye(3)[np.digitize(X[:, 0], [-0.5, 0.5])]]),
    "powers": np.vander(X[:, 0] + 5, 6),
    "one": X[:, :1].copy(),
}
each_ratio = pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.0])
each_intercept = pytest.mark.parametrize("fit_intercept", [True, False])
each_sign = pytest.mark.parametrize("positive", [False, True])


@pytest.mark.parametrize("l1_ratio", [1.0, 0.3])
@each_sign
def test_enet_path(gd, l1_ratio, positive):
    options = {"l1_ratio": l1_ratio, "positive": positive}
    path = gd.penalty_path(X, Y, alphas=12, **options)
    _, coefs, _ = enet_path(X, Y, alphas=path.alphas, tol=1e-14, max_iter=10**5, **options)
    assert_allclose(path.coefs, coefs.T, atol=1e-7)
    assert_array_equal(path.intercepts, np.zeros(12))
    squares = ((X @ coefs - Y[:, None]) ** 2).mean(axis=0) / 2
    terms = l1_ratio * np.abs(coefs).sum(axis=0) + (1 - l1_ratio) / 2 * (coefs**2).sum(axis=0)
    assert_allclose(path.costs, squares + path.alphas * terms, rtol=1e-10)


@pytest.mark.parametrize("columns", COLUMNS)
@each_ratio
@each_intercept
@each_sign
def test_awkward_columns(columns, l1_ratio, fit_intercept, positive):
    data, options = COLUMNS[columns], {"fit_intercept": fit_intercept, "positive": positive}
    for weights in None, some_weights(120):
        for alphas in 15, [1e-3, 0, 1, 1e-3, 1e3]:
            path = penalty_path(
                data, Y, l1_ratio=l1_ratio, alphas=alphas, sample_weight=weights, **options
            )
            assert violation(path, data, Y, weights, **options) < 1e-6


@pytest.mark.parametrize("shape", [(120, 6), (40, 30), (15, 40), (30, 320)], ids=str)
@each_ratio
def test_nnls(shape, l1_ratio):
    X, y = regression(*shape)
    path = penalty_path(X, y, alphas=[1, 0], l1_ratio=l1_ratio, positive=True)
    coef, norm = optimize.nnls(X, y)
    assert path.coefs.min() >= 0
    assert np.linalg.norm(X @ path.coefs[-1] - y) == pytest.approx(norm, abs=1e-6)
    if len(y) > len(coef):
        assert_allclose(path.coefs[-1], coef, atol=1e-8)
        assert_allclose(fastgd.batch_descent(X, y, positive=True).coef, coef, atol=1e-8)
        model = fastgd.GDRegressor(positive=True, fit_intercept=False).fit(X, y)
        assert_allclose(model.coef_, coef, atol=1e-8)


@pytest.mark.parametrize("shape", [(1, 3), (2, 5), (20, 60), (40, 150), (40, 400)], ids=str)
@pytest.mark.parametrize("kind", ["plain", "raw", "duplicate"])
@each_ratio
@each_sign
@pytest.mark.slow_if(lambda shape, kind: shape[1] > 100 and kind != "plain")
def test_wide(shape, kind, l1_ratio, positive):
    X, y = regression(*shape)
    X = (X + 10) * np.geomspace(1e-2, 1e2, shape[1]) if kind == "raw" else X
    X = np.column_stack([X, X[:, :3]]) if kind == "duplicate" else X
    for fit_intercept in {False, len(y) > 1}:
        options = {"fit_intercept": fit_intercept, "positive": positive}
        path = penalty_path(X, y, l1_ratio=l1_ratio, alphas=12, **options)
        assert violation(path, X, y, **options) < 1e-6


@pytest.mark.parametrize("shape", [(120, 8), (60, 500)], ids=str)
@pytest.mark.parametrize("name", ["squared", "logistic"])
@each_ratio
@pytest.mark.slow
def test_sparse(shape, name, l1_ratio):
    X, y = problem(name, *shape, density=0.1)
    for layout, weights in (sparse.csr_array, None), (sparse.csc_matrix, some_weights(len(y))):
        options = {"l1_ratio": l1_ratio, "alphas": 10, "loss": name, "fit_intercept": True}
        path = penalty_path(layout(X), y, sample_weight=weights, **options)
        assert violation(path, X, y, weights) < 1e-4
        expected = penalty_path(X, y, sample_weight=weights, **options)
        assert_allclose(path.alphas, expected.alphas, rtol=1e-9)


@pytest.mark.parametrize("columns", ["plain", "raw", "duplicate", "constant"])
@each_ratio
@pytest.mark.slow
def test_float32(columns, l1_ratio):
    data = COLUMNS[columns].astype(np.float32)
    path = penalty_path(data, Y, l1_ratio=l1_ratio, alphas=10, fit_intercept=True)
    assert path.coefs.dtype == path.intercepts.dtype == np.float32
    assert violation(path, data, Y) < 1e-3


@each_loss
@each_ratio
@pytest.mark.parametrize("kind", ["plain", "raw", "weighted", "no intercept"])
@pytest.mark.slow_if(lambda kind, name: kind != "plain" or name in KINKED)
def test_losses(name, l1_ratio, kind):
    (X, y), loss = problem(name, 120, raw=kind == "raw"), LOSSES[name]
    weights, ones = some_weights(120) if kind == "weighted" else None, kind != "no intercept"
    options = {"sample_weight": weights, "fit_intercept": ones}
    path = penalty_path(X, y, l1_ratio=l1_ratio, alphas=6, loss=loss, **options)
    bound = (2e-6 if name in KINKED else 1e-8) * constant_cost(loss, y, weights)
    for i, alpha in enumerate(path.alphas):
        terms = {"l1": alpha * l1_ratio, "l2": alpha * (1 - l1_ratio)}
        cost = true_cost(loss, X, np.append(path.intercepts[i], path.coefs[i]), y, weights, **terms)
        if name in KINKED and l1_ratio < 1:
            lowest = fastgd.batch_descent(X, y, loss=loss, **options, **terms).cost
        else:
            lowest = lowest_cost(loss, X, y, **options, **terms)
        assert cost <= lowest + bound
        assert abs(path.costs[i] - cost) <= bound


@pytest.mark.parametrize("name", ["logistic", *slow("poisson", "huber", "squared_hinge")])
@pytest.mark.parametrize("d", [5, *slow(350)])
@each_ratio
@each_sign
def test_smooth_losses_meet_kkt(name, d, l1_ratio, positive):
    X, y = problem(name, 60, d)
    options = {"fit_intercept": True, "positive": positive}
    path = penalty_path(X, y, l1_ratio=l1_ratio, alphas=10, loss=LOSSES[name], **options)
    assert violation(path, X, y, **options) < 1e-4


@pytest.mark.parametrize("name", ["squared", *slow("poisson", "huber", "logistic")])
@pytest.mark.parametrize("d", [5, *slow(320)])
@each_ratio
def test_several_targets_are_each_alone(name, d, l1_ratio):
    X, y = problem(name, 50, d)
    targets = np.column_stack([y, y[::-1], np.roll(y, 1)])
    options = {"l1_ratio": l1_ratio, "loss": LOSSES.get(name, name), "fit_intercept": True}
    path = penalty_path(X, targets, alphas=[1, 0.1, 0.03], **options)
    alone = [penalty_path(X, one.copy(), alphas=path.alphas, **options) for one in targets.T]
    assert_allclose(path.coefs, np.stack([one.coefs for one in alone], -1), atol=1e-4)
    assert_allclose(path.intercepts, np.stack([one.intercepts for one in alone], -1), atol=1e-4)
    assert_allclose(path.costs, sum(one.costs for one in alone), rtol=1e-8)


@each_ratio
@pytest.mark.slow
def test_softmax(l1_ratio):
    X, y = classes(3)
    path = penalty_path(X, y, loss="softmax", l1_ratio=l1_ratio, alphas=5, fit_intercept=True)
    assert path.coefs.shape == (5, 5, 3)
    for alpha, coef in zip(path.alphas[1:], path.coefs[1:], strict=True):
        theirs = LogisticRegression(
            alpha=alpha * len(y), l1_ratio=l1_ratio, solver="saga", tol=1e-9, max_iter=10**4
        )
        assert_allclose(coef, theirs.set_params(random_state=0).fit(X, y).coef_.T, atol=1e-4)


@pytest.mark.parametrize("name", ["squared", "logistic", *slow("poisson", "huber", "quantile")])
@each_ratio
def test_the_reference_agrees(name, l1_ratio):
    X, y = problem(name, 80, 3)
    options = {"l1_ratio": l1_ratio, "loss": LOSSES.get(name, name), "fit_intercept": True}
    for alphas in 4, [0.01, 0, 0.1, 0.01]:
        ours, theirs = (
            gd.penalty_path(X, y, alphas=alphas, **options) for gd in (fastgd, fastgd.reference)
        )
        assert_allclose(ours.alphas, theirs.alphas, rtol=1e-9)
        assert_allclose(ours.costs, theirs.costs, rtol=1e-5 if name in KINKED else 1e-8)
    assert ours.alphas.tolist() == [0.1, 0.01, 0.01, 0]


def test_separable_classes_warn_at_the_users_line():
    with pytest.warns(fastgd.ConvergenceWarning, match="alpha=0 has no finite") as caught:
        path = penalty_path(X, X[:, 0] > 0, loss="logistic", alphas=[0.1, 0], fit_intercept=True)
    assert [one.filename for one in caught] == [__file__]
    assert np.isfinite(path.coefs).all()


@pytest.mark.parametrize("l1_ratio", [1.0, 0.0])
def test_the_default_huber_path_has_one_loss(l1_ratio):
    """`costs` and `coefs` can be reproduced from the path's own `loss`."""
    X, y = problem("huber", 120)
    path = penalty_path(X, y, loss="huber", l1_ratio=l1_ratio, alphas=5, fit_intercept=True)
    for alpha, cost in zip(path.alphas, path.costs, strict=True):
        terms = {"l1": alpha * l1_ratio, "l2": alpha * (1 - l1_ratio)}
        alone = fastgd.batch_descent(X, y, loss=path.loss, fit_intercept=True, **terms)
        assert cost == pytest.approx(alone.cost, rel=1e-3)
