"""Seeded problems with several targets or classes, and costs from SciPy and scikit-learn."""

import numpy as np
from scipy import special

from fastgd import losses

from ..losses.helpers import LOSSES as OTHER_LOSSES
from ..losses.helpers import dense, draw_targets, row_terms

LOSSES = {"squared": losses.check_loss("squared"), **OTHER_LOSSES}
ALL_LOSSES = LOSSES | {"softmax": losses.Softmax()}


def problem(name="squared", m=150, d=5, k=3, raw=False, density=1.0):
    """Return X, and k targets or labels of k classes."""
    rng = np.random.default_rng([m, d, k])
    X = rng.normal(size=(m, d)) * (rng.random((m, d)) < density)
    Z = 0.3 + 0.7 * X @ rng.normal(size=(d, k)) / (d * density) ** 0.5
    if name == "softmax":
        Y = (2 * Z + rng.gumbel(size=(m, k))).argmax(axis=1)
        Y[:k] = np.arange(k)
    else:
        Y = np.column_stack([draw_targets(name, z, rng) for z in Z.T])
    if raw:
        X = (X + 0.7 * X[:, :1] + rng.uniform(-20, 20, d)) * np.geomspace(1e-2, 1e4, d)
    return X, Y


def scores(X, theta):
    X, theta = dense(X), np.asarray(theta, float)
    ones = len(theta) - X.shape[1]
    return X @ theta[ones:] + theta[0] * ones


def cost_and_gradient(loss, X, theta, Y, sample_weight=None, l1=0.0, l2=0.0):
    """The gradient leaves out L1. A theta that is longer than a row starts with an intercept."""
    X, theta, Z = dense(X), np.asarray(theta, float), scores(X, theta)
    shares = np.ones(len(X)) if sample_weight is None else np.asarray(sample_weight, float)
    shares, ones = shares / shares.sum(), len(theta) - X.shape[1]
    if loss.name == "softmax":
        own = np.eye(Z.shape[1])[np.asarray(Y, int)]
        values, slopes = -special.log_softmax(Z, axis=1) * own, special.softmax(Z, axis=1) - own
    elif loss.name == "squared":
        values, slopes = (Z - Y) ** 2 / 2, Z - Y
    else:
        values, slopes = (a.reshape(Z.shape) for a in row_terms(loss, Z.ravel(), np.ravel(Y)))
    coef = theta[ones:]
    gradient = (np.column_stack([np.ones((len(X), ones)), X]).T * shares) @ slopes
    gradient[ones:] += l2 * coef
    return np.sum(shares @ values) + l1 * np.abs(coef).sum() + l2 / 2 * np.sum(coef**2), gradient


def assert_stationary(loss, X, theta, Y, positive=False, bound=1e-5, **terms):
    """Check the KKT conditions, in units of each column's size."""
    gradient, l1 = cost_and_gradient(loss, X, theta, Y, **terms)[1], terms.get("l1", 0.0)
    X = dense(X)
    ones = len(theta) - X.shape[1]
    coef, slope = theta[ones:], gradient[ones:]
    at_zero = np.maximum((-slope if positive else np.abs(slope)) - l1, 0)
    broken = np.abs(np.where(coef == 0, at_zero, slope + l1 * np.sign(coef)))
    sizes = np.sqrt((X**2).mean(axis=0) + terms.get("l2", 0.0) + 1e-300)
    assert not positive or (coef >= 0).all()
    assert np.abs(gradient[:ones]).max(initial=0) <= bound
    assert (broken.T / sizes).max() <= bound


def theta_of(model):
    return np.vstack([model.intercept_, model.coef_.T])


def feed(model, X, Y, size, **options):
    for start in range(0, X.shape[0], size):
        model.partial_fit(X[start : start + size], Y[start : start + size], **options)
    return model
