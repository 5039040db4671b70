"""Seeded problems for each loss, and oracles from scikit-learn and SciPy."""

import warnings

import array_api_strict as strict
import dask.array as da
import numpy as np
import pytest
from scipy import optimize, sparse, special
from sklearn import _loss

import fastgd
from fastgd import losses

from ..cases import as_map

LOSSES = {
    "logistic": losses.Logistic(),
    "poisson": losses.Poisson(),
    "gamma": losses.Gamma(),
    "tweedie": losses.Tweedie(1.4),
    "huber": losses.Huber(0.8),
    "squared_hinge": losses.SquaredHinge(),
    "quantile": losses.Quantile(0.3),
    "hinge": losses.Hinge(),
}
KINKED = "quantile", "hinge"
CLASSIFYING = "logistic", "hinge", "squared_hinge"
DESCENTS = "batch_descent", "stochastic_descent", "minibatch_descent"
SOURCES = {
    "dense": lambda X, _: X,
    "csr": lambda X, _: sparse.csr_array(X),
    "map": lambda X, folder: as_map(folder / "X.npy", X),
    "dask": lambda X, _: da.from_array(X, (len(X) // 3 + 1, -1)),
    "device": lambda X, _: strict.asarray(X, device=strict.Device("device1")),
}
each_loss = pytest.mark.parametrize("name", LOSSES)


def slow(*values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


def quiet():
    return warnings.catch_warnings(action="ignore", category=fastgd.ConvergenceWarning)


def draw_targets(name, z, rng):
    if name in CLASSIFYING:
        return 1.0 * (rng.random(len(z)) < special.expit(2 * z))
    if name == "poisson":
        return 1.0 * rng.poisson(np.exp(z))
    if name == "gamma":
        return rng.gamma(2, np.exp(z) / 2)
    if name == "tweedie":
        return rng.gamma(2 * rng.poisson(np.exp(z)), 0.5)
    return 2 * z + rng.standard_t(3, len(z))


def problem(name, m=300, d=5, raw=False, density=1.0, seed=0):
    """Return X and y. Raw columns are correlated, off centre and in very different units."""
    rng = np.random.default_rng([m, d, seed])
    X = rng.normal(size=(m, d)) * (rng.random((m, d)) < density)
    y = draw_targets(name, 0.3 + 0.7 * X @ rng.normal(size=d) / (d * density) ** 0.5, rng)
    if raw:
        X = (X + 0.7 * X[:, :1] + rng.uniform(-20, 20, d)) * np.geomspace(1e-2, 1e4, d)
    return X, y


def some_weights(m):
    return np.random.default_rng(m).integers(0, 4, m).astype(float)


def dense(X):
    return X.toarray().astype(float) if sparse.issparse(X) else np.asarray(X, float)


def row_terms(loss, z, y):
    """Return each row's loss and its derivative."""
    z, y = np.ascontiguousarray(z, float), np.ascontiguousarray(y, float)
    if loss.name in ("hinge", "squared_hinge"):
        sign = 2 * y - 1
        gap = np.maximum(0, 1 - sign * z)
        return (gap, -sign * (gap > 0)) if loss.name == "hinge" else (gap**2, -2 * sign * gap)
    if loss.name == "logistic":
        return _loss.HalfBinomialLoss().loss_gradient(y, z)
    if loss.name == "huber":
        return _loss.HuberLoss(delta=loss.delta).loss_gradient(y, z)
    if loss.name == "quantile":
        return _loss.PinballLoss(quantile=loss.q).loss_gradient(y, z)
    theirs = _loss.HalfTweedieLoss(power=loss.power)
    values, derivatives = theirs.loss_gradient(y, z)
    return values + theirs.constant_to_optimal_zero(y), derivatives


def true_cost(loss, X, theta, y, sample_weight=None, l1=0.0, l2=0.0):
    """A theta that is longer than a row starts with an intercept."""
    X, theta = dense(X), np.asarray(theta, float)
    coef = theta[len(theta) - X.shape[1] :]
    values = row_terms(loss, X @ coef + theta[0] * (len(theta) > len(coef)), y)[0]
    return (
        np.average(values, weights=sample_weight) + l1 * np.abs(coef).sum() + l2 / 2 * coef @ coef
    )


def _lowest_by_programme(loss, Z, y, shares, l1):
    """Solve the dual, in which each row has a slope between those of the kink's two sides."""
    if loss.name == "hinge":
        y, low, high = 2 * y - 1, y - 1, y
    else:
        low, high = loss.q - 1, loss.q
    m, limits = len(y), np.tile(l1, 2) * len(y)
    bounds = np.column_stack([low * shares, high * shares]) * m
    found = optimize.linprog(-y, np.vstack([Z.T, -Z.T]), limits, bounds=bounds)
    return -found.fun / m


def lowest_cost(loss, X, y, sample_weight=None, l1=0.0, l2=0.0, fit_intercept=True):
    """Return the optimum, by HiGHS or by L-BFGS-B on theta's positive and negative parts."""
    X, ones = dense(X), int(fit_intercept)
    weights = np.ones(len(y)) if sample_weight is None else sample_weight
    X, y, shares = X[weights > 0], y[weights > 0].astype(float), weights[weights > 0]
    X, shares = X - ones * X.mean(axis=0), shares / shares.sum()
    sizes = np.sqrt((X**2).mean(axis=0) + l2 + l1**2)
    Z = np.column_stack([np.ones((len(y), ones)), X / sizes])
    l1, l2 = np.append([0.0] * ones, l1 / sizes), np.append([0.0] * ones, l2 / sizes**2)
    if loss.name in KINKED:
        assert not l2.any()
        return _lowest_by_programme(loss, Z, y, shares, l1)

    def cost(parts):
        theta = np.subtract(*parts.reshape(2, -1))
        with np.errstate(all="ignore"):
            values, derivatives = row_terms(loss, Z @ theta, y)
            gradient = (shares * derivatives) @ Z + l2 * theta
        total = shares @ values + np.tile(l1, 2) @ parts + l2 @ theta**2 / 2
        return total, np.append(l1 + gradient, l1 - gradient)

    start, options = np.zeros(2 * Z.shape[1]), {"ftol": 1e-16, "gtol": 1e-11, "maxcor": 30}
    bounds = [(0, None)] * len(start)
    return optimize.minimize(cost, start, jac=True, bounds=bounds, options=options).fun


def constant_cost(loss, y, sample_weight=None):
    if loss.name == "quantile":
        best = np.quantile(y, loss.q, weights=sample_weight, method="inverted_cdf")
        return true_cost(loss, np.empty((len(y), 0)), [best], y, sample_weight)
    return lowest_cost(loss, np.empty((len(y), 0)), y, sample_weight)


def assert_optimal(result, X, y, bound=None, lowest=None, **terms):
    """Check the promise of "auto", and that the reported cost is the true one."""
    loss = result.loss
    bound = bound or (1e-6 if loss.name in KINKED else 1e-9)
    if lowest is None:
        lowest = lowest_cost(loss, X, y, fit_intercept=result.fit_intercept, **terms)
    cost = true_cost(loss, X, result.theta, y, **terms)
    unit = constant_cost(loss, y, terms.get("sample_weight"))
    excess = (cost - lowest) / unit
    assert excess <= bound, f"The excess is {excess:.1e}."
    assert abs(result.cost - cost) / unit <= bound, f"{result.cost} is reported for {cost}."


def fit(X, y, loss, descent="batch_descent", module=fastgd, **options):
    seed = {} if descent == "batch_descent" else {"rng": 0}
    return getattr(module, descent)(X, y, **{"loss": loss, "fit_intercept": True} | seed | options)


def model_for(name, **parameters):
    kind = fastgd.GDClassifier if name in CLASSIFYING else fastgd.GDRegressor
    return kind(**{"loss": LOSSES[name]} | parameters)


def theta_of(model):
    return np.append(model.intercept_, model.coef_)


def feed(model, X, y, size, weights=None):
    classes = {"classes": [0, 1]} if isinstance(model, fastgd.GDClassifier) else {}
    for start in range(0, len(y), size):
        rows = slice(start, min(start + size, len(y)))
        some = None if weights is None else weights[rows]
        model.partial_fit(X[rows, :], y[rows], sample_weight=some, **classes)
    return model
