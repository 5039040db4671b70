"""Seeded problems for paths, and checks that use none of the code for paths."""

import numpy as np
from sklearn.model_selection import KFold

from ..losses.helpers import dense, row_terms


def regression(m=120, d=6, seed=0):
    """Return correlated columns off centre, and a y that uses up to four with both signs."""
    rng = np.random.default_rng([m, d, seed])
    X = rng.normal(size=(m, d)) + 0.5 * rng.normal(size=(m, 1)) + rng.uniform(-1, 1, d)
    return X, 1 + X[:, :4] @ np.array([2, -1, 0.5, -0.3])[:d] + rng.normal(size=m)


def classes(k=2, m=120, d=5, seed=0):
    rng = np.random.default_rng([k, m, d, seed])
    X = rng.normal(size=(m, d))
    return X, (X[:, :3] @ rng.normal(size=(3, k)) + rng.gumbel(size=(m, k))).argmax(axis=1)


def shuffled(n_folds=4):
    return KFold(n_folds, shuffle=True, random_state=0)


def split_scores(results):
    """Return a row for each penalty, and a column for each fold."""
    return np.column_stack([results[key] for key in results if key.startswith("split")])


def violation(path, X, y, weights=None, fit_intercept=True, positive=False):
    """Return the worst breach of the KKT conditions, relative to each column's size and y's."""
    X, y, worst = dense(X), np.asarray(y, float), 0.0
    shares = np.ones(len(y)) / len(y) if weights is None else weights / weights.sum()
    centred = X - fit_intercept * (shares @ X)
    sizes = np.sqrt(shares @ centred**2) + 1e-6 * np.abs(X).max(axis=0) + 1e-100
    unit = np.sqrt(shares @ (y - fit_intercept * (shares @ y)) ** 2)
    for alpha, coef, intercept in zip(path.alphas, path.coefs, path.intercepts, strict=True):
        coef, l1 = coef.astype(float), alpha * path.l1_ratio
        z = X @ coef + intercept
        slopes = shares * (z - y if path.loss.name == "squared" else row_terms(path.loss, z, y)[1])
        gradient = slopes @ centred + (alpha - l1) * coef
        pulls = -gradient if positive else np.abs(gradient)
        breaches = np.where(coef != 0, np.abs(gradient + l1 * np.sign(coef)), pulls - l1)
        scales = np.sqrt(sizes**2 + (alpha - l1))
        worst = max(worst, (breaches / scales).max(), fit_intercept * abs(slopes.sum()))
        assert not positive or coef.min() >= 0
    return worst / unit


def ridge_scores(X, y, splits, alphas, weights=None, fit_intercept=True):
    """Return minus the held-out squared loss of each alpha and fold, by NumPy's least squares."""
    m, d = X.shape
    weights, y = np.ones(m) if weights is None else weights, y.reshape(m, -1)
    Z, scores = np.column_stack([X, np.full(m, float(fit_intercept))]), []
    for train, test in splits:
        roots = np.sqrt(weights[train] / weights[train].sum())[:, None]
        b = np.vstack([roots * y[train], np.zeros((d, y.shape[1]))])
        for alpha in alphas:
            A = np.vstack([roots * Z[train], alpha**0.5 * np.eye(d, d + 1)])
            errors = Z[test] @ np.linalg.lstsq(A, b)[0] - y[test]
            scores.append(-np.average((errors**2).sum(axis=1), weights=weights[test]) / 2)
    return np.reshape(scores, (-1, len(alphas))).T
