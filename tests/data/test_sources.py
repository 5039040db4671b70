"""Every solver on every source gives what the NumPy reference does on a plain array."""

import pickle
import warnings

import array_api_strict as strict
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fastgd

from ..cases import as_map, assert_close, gaussian

X, Y = gaussian(150, 6)
X, Y = np.round(3 * X), 1e5 * Y  # whole numbers fit every source; y is large beside a fine tol
WEIGHTS = np.arange(150) % 4

SOURCES = {
    "C order": lambda X, _: X,
    "F order": lambda X, _: np.asfortranarray(X),
    "frame": lambda X, _: pd.DataFrame(X),
    "csr": lambda X, _: sparse.csr_array(X),
    "unpickled csc": lambda X, _: pickle.loads(pickle.dumps(sparse.csc_array(X))),
    "float map": lambda X, at: as_map(at / "X.npy", X),
    "int16 map": lambda X, at: as_map(at / "X.npy", X.astype(np.int16)),
    "dask": lambda X, _: da.from_array(X, (60, -1)),
    "device": lambda X, _: strict.asarray(X, device=strict.Device("device1")),
}
IN_TURN = {"sampling": "sequential", "n_epochs": 2}
SOLVERS = {
    "rows": ("batch", {"learning_rate": 0.01, "n_iterations": 2}),
    "gram": ("batch", {"learning_rate": 0.01, "n_iterations": 300, "momentum": 0.5}),
    "gram, then a new origin": ("batch", {"learning_rate": 0.1, "tol": 0.0, "n_iterations": 150}),
    "gram, then rows": (
        "batch",
        {"learning_rate": 0.1, "l2": 0.1, "tol": 0.0, "n_iterations": 150},
    ),
    "stochastic": ("stochastic", {"learning_rate": 1e-3, "l2": 0.1, **IN_TURN}),
    "mini-batches": ("minibatch", {"learning_rate": 0.01, "l1": 9.0, "momentum": 0.5, **IN_TURN}),
    "auto": ("batch", {}),
    "auto, weighted ridge": ("batch", {"l2": 0.1, "sample_weight": WEIGHTS}),
    "auto, lasso": ("batch", {"l1": 2e5}),
    "auto, tiny l1": ("batch", {"l1": 1e-9}),
    "auto, a fine tol": ("batch", {"l2": 0.1, "tol": 0.0}),
    "auto, sampled": ("minibatch", {"rng": 0}),
}


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("has_room", [True, False], ids=["within the budget", "past it"])
@pytest.mark.slow_if(lambda has_room, source: not has_room and source != "C order")
def test_solvers_on_sources(solver, source, has_room, tmp_path, tune):
    method, options = SOLVERS[solver]
    options, name = options | {"fit_intercept": True}, f"{method}_descent"
    with warnings.catch_warnings():
        if "tol" in options:
            warnings.simplefilter("ignore", fastgd.ConvergenceWarning)
        expected = getattr(fastgd.reference, name)(X, Y, **options)
        tune(stats_entries=100 * has_room)
        tune(map_copied_bytes=3000)
        result = getattr(fastgd, name)(SOURCES[source](X, tmp_path), Y, **options)
    assert_close(result.theta, expected.theta, 1e-9)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("rate", ["auto", 0.01])
@pytest.mark.parametrize("has_room", [True, False], ids=["within the budget", "past it"])
@pytest.mark.slow_if(lambda has_room, source: not has_room and source not in ("C order", "dask"))
def test_streams_on_sources(source, rate, has_room, tmp_path, tune):
    tune(stats_entries=100 * has_room)
    models = [fastgd.GDRegressor(learning_rate=rate, alpha=0.1) for _ in range(2)]
    for model, data in zip(models, (X, SOURCES[source](X, tmp_path)), strict=True):
        model.partial_fit(data, Y).partial_fit(data, Y[::-1], WEIGHTS)
    assert_close(models[1].coef_, models[0].coef_, 1e-9)
    assert models[0].is_exact_ == models[1].is_exact_ == (has_room and rate == "auto")
