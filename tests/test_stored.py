"""Streams that earlier versions stored open, and go on."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from fastgd import GDClassifier, GDRegressor, minibatch_descent
from fastgd._tuning import TUNING

from .cases import assert_close

# Both streams-*.pickle files hold what `stored_streams` returned in their version.


def chunk(seed, d=6):
    rng = np.random.default_rng(seed)
    X = np.zeros((200, d))
    X[:, :: d // 6][:, :6] = values = rng.normal(1, 1, (200, 6))
    return X, values @ np.arange(6) + 0.1 * rng.normal(size=200)


def stored_streams(tune):
    """Return a fit, an exact stream of mostly empty columns, and a stream past its budget."""
    wide, y = chunk(0, 2100)
    models = [GDRegressor().fit(*chunk(0)), GDRegressor().partial_fit(sparse.csr_array(wide), y)]
    budget = TUNING.stats_entries
    tune(stats_entries=0)
    models.append(GDRegressor().partial_fit(*chunk(0)))
    tune(stats_entries=budget)
    return models


@pytest.mark.parametrize("version", ["0.2", "0.3"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_stored_streams_go_on(version, tune):
    stored = (Path(__file__).parent / "stored" / f"streams-{version}.pickle").read_bytes()
    assert b"fastgd._" not in stored
    assert b"scipy" not in stored
    for old, new in zip(pickle.loads(stored), stored_streams(tune), strict=True):
        assert old.is_exact_ == new.is_exact_
        X, y = chunk(1, old.n_features_in_)
        old.partial_fit(X, y), new.partial_fit(X, y)
        assert old.is_exact_ == new.is_exact_
        assert_close(old.coef_, new.coef_, 1e-9 if new.is_exact_ else 0.02)


def outputs(seed):
    """Return X, three targets, and labels of three classes."""
    X, y = chunk(seed)
    Y = np.column_stack([y, X[:, 0], X[:, 1]]) + np.random.default_rng(seed + 9).normal(
        size=(200, 3)
    )
    return X, Y, (Y - [15, 1, 1]).argmax(axis=1)


def descend(**options):
    return minibatch_descent(*outputs(0)[:2], learning_rate=0.01, momentum=0.5, **options)


def stored_outputs(tune):
    """Return what outputs-0.3.pickle holds: a run, and streams within and past their budget."""
    (X, _, labels), models = outputs(0), []
    for budget in 0, 400, TUNING.stats_entries:
        tune(stats_entries=budget)
        for k in 2, 3:
            model = GDClassifier(alpha=0.01, random_state=0)
            models.append((budget, model.partial_fit(X, labels % k, classes=range(k))))
    return descend(n_iterations=10, rng=0, history="epoch"), models


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_stored_outputs_go_on(tune):
    stored = (Path(__file__).parent / "stored" / "outputs-0.3.pickle").read_bytes()
    assert b"fastgd._" not in stored
    assert b"scipy" not in stored
    result, models = pickle.loads(stored)
    unbroken = descend(n_iterations=25, rng=0)
    assert_close(descend(n_iterations=15, resume=result).theta, unbroken.theta, 1e-9)
    X, _, labels = outputs(1)
    assert_close(result.predict(X), X @ result.theta, 1e-12)
    for (budget, old), (_, new) in zip(models, stored_outputs(tune)[1], strict=True):
        tune(stats_entries=budget)
        for model in old, new:
            model.partial_fit(X, labels % len(model.classes_))
        assert old.is_exact_ == new.is_exact_
        assert_close(old.predict_proba(X), new.predict_proba(X), 1e-6 if new.is_exact_ else 0.02)
