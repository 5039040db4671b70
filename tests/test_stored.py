"""Streams that earlier versions stored open, and go on."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from fastgd import GDRegressor
from fastgd._tuning import TUNING

from .cases import assert_close

# Both stored files hold what `stored_streams` returned in their version.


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
