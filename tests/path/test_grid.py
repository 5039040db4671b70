"""The alphas that are drawn from the data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import ElasticNetCV

from fastgd import GDRegressorCV, penalty_path

from ..losses.helpers import LOSSES, problem, quiet, slow, some_weights
from .helpers import regression

X, Y = regression()
WEIGHTS = some_weights(120)
NAMES = ["squared", "logistic", *slow(*(name for name in LOSSES if name != "logistic"))]


@pytest.mark.parametrize("l1_ratio", [1.0, 0.2])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["equal", "weighted"])
def test_scikit_learns_grid(l1_ratio, fit_intercept, weights):
    options = {"l1_ratio": l1_ratio, "alphas": 7, "fit_intercept": fit_intercept}
    expected = ElasticNetCV(**options).fit(X, Y, weights).alphas_
    assert_allclose(penalty_path(X, Y, sample_weight=weights, **options).alphas, expected)
    assert_allclose(GDRegressorCV(**options).fit(X, Y, weights).alphas_, expected)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("l1_ratio", [1.0, 0.0])
def test_a_weight_repeats_a_row(name, l1_ratio):
    (X, y), counts = problem(name, 120), WEIGHTS.astype(int)
    X[counts == 0] *= 100
    options = {"l1_ratio": l1_ratio, "alphas": 4, "loss": LOSSES.get(name, name)}
    expected = penalty_path(X.repeat(counts, 0), y.repeat(counts), fit_intercept=True, **options)
    path = penalty_path(X, y, sample_weight=1e-5 * WEIGHTS, fit_intercept=True, **options)
    assert_allclose(path.alphas, expected.alphas, rtol=1e-6)
    assert_allclose(path.costs, expected.costs, rtol=1e-5)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("positive", [False, True])
def test_the_lasso_begins_at_zeros(name, fit_intercept, positive):
    X, y = problem(name, 120)
    X *= np.sign((y - y.mean()) @ X) if positive else 1  # or the optimum could be 0 throughout
    options = {"fit_intercept": fit_intercept, "positive": positive}
    path = penalty_path(X, y, alphas=8, loss=LOSSES.get(name, name), **options)
    assert not path.coefs[0].any()
    assert path.coefs[2].any()


@pytest.mark.parametrize("value", [0.0, 0.1, -3e8])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.0])
@pytest.mark.parametrize("loss", ["squared", *slow("huber", "quantile")])
def test_a_constant_y(value, l1_ratio, loss):
    y, options = np.full(120, value), {"l1_ratio": l1_ratio, "alphas": 5, "loss": loss}
    path = penalty_path(X, y, fit_intercept=True, sample_weight=WEIGHTS, **options)
    model = GDRegressorCV(**options).fit(X, y)
    for alphas in path.alphas, model.alphas_:
        assert np.isfinite(alphas).all()
        assert np.all(np.diff(np.append(alphas, 0)) < 0)
    assert_allclose(path.coefs, 0, atol=1e-7)
    assert_allclose(path.intercepts, value, atol=1e-7)
    assert_allclose(model.predict(X), value, atol=1e-7)


@pytest.mark.parametrize("loss", ["poisson", "logistic"])
@pytest.mark.parametrize("value", [0.0, 1.0])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.0])
def test_a_constant_y_under_a_link(loss, value, l1_ratio):
    with quiet():
        path = penalty_path(
            X, np.full(120, value), loss=loss, l1_ratio=l1_ratio, alphas=4, fit_intercept=True
        )
    assert np.all(np.diff(np.append(path.alphas, 0)) < 0)
    assert np.isfinite(path.to_frame()).all(axis=None)


@pytest.mark.parametrize("value", [0.0, 0.1])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.0])
@pytest.mark.parametrize("d", [1, 3])
def test_only_constant_columns(value, l1_ratio, d):
    data = np.full((120, d), value)
    model = GDRegressorCV(alphas=5, l1_ratio=l1_ratio).fit(data, Y)
    assert np.all(np.diff(np.append(model.alphas_, 0)) < 0)
    assert_allclose(model.predict(data), Y.mean())


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
def test_ridge_spans_no_fit_to_least_squares(unit):
    path = penalty_path(X * unit, Y, l1_ratio=0, fit_intercept=True)
    best = np.linalg.lstsq(X - X.mean(axis=0), Y)[0]
    assert np.linalg.norm(path.coefs[0] * unit) < 0.05 * np.linalg.norm(best)
    assert_allclose(path.coefs[-1] * unit, best, atol=1e-3)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.01, 0.0])
@pytest.mark.parametrize("unit", [1e-4, 1.0, 1e5])
def test_the_grid_reaches_a_good_fit_in_any_units_of_y(l1_ratio, unit):
    """A price in dollars is fitted about as well as one in units of $100,000."""
    model = GDRegressorCV(l1_ratio=l1_ratio).fit(X, Y * unit)
    assert model.score(X, Y * unit) > 0.95 * GDRegressorCV(alphas=[0]).fit(X, Y).score(X, Y)
