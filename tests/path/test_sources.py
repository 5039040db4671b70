"""Every source gives what a plain array does, and a lazy one is read about once."""

import array_api_strict as strict
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import model_selection as ms

from fastgd import GDClassifierCV, GDRegressorCV, penalty_path

from ..cases import as_map
from ..losses.helpers import some_weights
from .helpers import regression, shuffled, split_scores

X, Y = regression()
NAMES, ROWS, DEVICE = list("abcdef"), np.arange(120), strict.Device("device1")
WEIGHTS = some_weights(120) * (ROWS >= 24)


def pandas(a):
    index = ROWS[::-1] + 5
    return pd.DataFrame(a, index, NAMES) if a.ndim == 2 else pd.Series(a, index)


SOURCES = {  # each converts X, y and the weights
    "lists": lambda a, _: a.tolist(),
    "pandas": lambda a, _: pandas(a),
    "polars": lambda a, _: pl.DataFrame(a, NAMES) if a.ndim == 2 else pl.Series(a),
    "coo": lambda a, _: sparse.coo_matrix(a) if a.ndim == 2 else a,
    "map": lambda a, at: as_map(at / "X.npy", a) if a.ndim == 2 else a,
    "dask": lambda a, _: da.from_array(a, 50),
    "dask X alone": lambda a, _: da.from_array(a, (50, 4)) if a.ndim == 2 else a,
    "dask frame": lambda a, _: dd.from_pandas(pandas(a), 3, sort=False),
    "device": lambda a, _: strict.asarray(a, device=DEVICE),
}
SEARCHES = {
    "default": GDRegressorCV(alphas=5),
    "lasso": GDRegressorCV(alphas=5, l1_ratio=[0.5, 1], cv=shuffled(), positive=True),
    "overlapping": GDRegressorCV(alphas=5, cv=ms.ShuffleSplit(5, random_state=0)),
    "bootstrap": GDRegressorCV(alphas=5, cv=[(ROWS**2 % 120, ROWS[::-3])]),
    "scorer": GDRegressorCV(alphas=3, cv=ms.TimeSeriesSplit(2), scoring="r2"),
    "huber": GDRegressorCV(alphas=2, cv=2, loss="huber"),
    "classes": GDClassifierCV(alphas=[0.1, 0.01], cv=2, class_weight="balanced"),
    "classes and a scorer": GDClassifierCV(alphas=[0.1], l1_ratio=1, cv=2, scoring="roc_auc"),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.slow_if(lambda search, source: search != "default" or source in ("coo", "polars"))
def test_searches(source, search, is_weighted, tmp_path, tune):
    model, y = SEARCHES[search], 1 * (Y > 1) if "classes" in search else Y
    data = [X, y, WEIGHTS][: 2 + is_weighted]
    expected = type(model)(**model.get_params()).fit(*data)
    tune(map_copied_bytes=2000, map_in_place_bytes=2000, device_block_bytes=2000)
    found = type(model)(**model.get_params()).fit(*(SOURCES[source](a, tmp_path) for a in data))
    bound = 1e-2 if search == "huber" else 1e-4
    assert_allclose(found.alphas_, expected.alphas_, rtol=bound)
    assert_allclose(split_scores(found.cv_results_), split_scores(expected.cv_results_), rtol=bound)
    assert_allclose(found.coef_, expected.coef_, atol=bound)
    if source in ("pandas", "polars", "dask frame"):
        assert found.feature_names_in_.tolist() == NAMES


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.slow_if(lambda loss, source: loss != "squared" or source in ("coo", "polars"))
def test_paths(source, loss, tmp_path):
    y, options = 1.0 * (Y > 1), {"alphas": 4, "loss": loss, "fit_intercept": True}
    expected = penalty_path(X, y, sample_weight=WEIGHTS, **options)
    data, y, weights = (SOURCES[source](a, tmp_path) for a in (X, y, WEIGHTS))
    path = penalty_path(data, y, sample_weight=weights, **options)
    assert_allclose(path.to_frame(), expected.to_frame(), atol=1e-5)


def counted(data, as_frame=False):
    """Return data in three lazy chunks, and a list that grows whenever one is read."""
    reads = []

    def read(chunk):
        reads.append(1)
        return chunk

    if as_frame:
        frame = pd.DataFrame(data).add_prefix("x")
        return dd.from_pandas(frame, 3).map_partitions(read, meta=frame[:0]), reads
    return da.from_array(data, (40, -1)).map_blocks(read, meta=data[:0]), reads


@pytest.mark.parametrize(
    "cv",
    [5, shuffled(), ms.TimeSeriesSplit(), ms.ShuffleSplit(5, random_state=0)],
    ids=["count", "shuffled", "time series", "shuffle split"],
)
@pytest.mark.parametrize("l1_ratio", [0.0, [0.5, 1.0]], ids=str)
@pytest.mark.parametrize("as_frame", [False, True])
def test_folds_and_alphas_share_a_pass(cv, l1_ratio, as_frame):
    lazy, reads = counted(X, as_frame)
    GDRegressorCV(cv=cv, l1_ratio=l1_ratio).fit(lazy, Y)
    n_passes = 1 + as_frame + isinstance(cv, ms.ShuffleSplit)  # a frame's rows are counted first
    assert len(reads) <= 3 * n_passes


AWKWARD = {
    "raw": ((X + 20) * np.geomspace(1e-3, 1e4, 6), Y),
    "one-hot": (np.column_stack([X, np.eye(3)[ROWS % 3]]), Y),
    "duplicate": (np.column_stack([X, X[:, 0], np.ones(120)]), Y),
    "float32": (X.astype(np.float32), Y),
    "little noise": (X, X @ np.arange(6) + 1e-3 * Y),
    "several targets": (X, np.column_stack([Y, Y[::-1]])),
}


@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1}, {"positive": True}], ids=str)
@pytest.mark.slow_if(lambda name: name == "float32")
def test_awkward_data_takes_few_passes(name, options):
    (lazy, reads), y = counted(AWKWARD[name][0]), AWKWARD[name][1]
    GDRegressorCV(**options).fit(lazy, y)
    assert len(reads) <= 3 * 3
    reads.clear()
    penalty_path(lazy, y, fit_intercept=True, **{"l1_ratio": 0} | options)
    assert len(reads) <= 3 * 3
