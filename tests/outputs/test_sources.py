"""Several outputs on every kind of data, and what the results offer."""

import pickle
import re

import dask.array as da
import dask.dataframe as dd
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse, special

import fastgd
from fastgd import GDClassifier, GDRegressor, plot
from fastgd._input.checks import fetched

from ..cases import as_map, assert_close
from ..data.test_devices import NAMES, find
from ..losses.helpers import DESCENTS, fit, slow, some_weights
from .helpers import problem, scores

matplotlib.use("agg")


def frame(values):
    return pd.Series(values) if values.ndim == 1 else pd.DataFrame(values).add_prefix("c")


def arrow(values):
    return pa.array(values) if values.ndim == 1 else pa.table(frame(values))


SOURCES = {
    "lists": lambda X, Y, _: (X.tolist(), Y.tolist()),
    "F": lambda X, Y, _: (np.asfortranarray(X), np.asfortranarray(Y)),
    "pandas": lambda X, Y, _: (frame(X), frame(Y)),
    "nullable": lambda X, Y, _: (frame(X), frame(Y).convert_dtypes()),
    "polars": lambda X, Y, _: (pl.from_pandas(frame(X)), pl.from_pandas(frame(Y))),
    "arrow": lambda X, Y, _: (arrow(X), arrow(Y)),
    "csr": lambda X, Y, _: (sparse.csr_array(X), Y),
    "map": lambda X, Y, at: (as_map(at / "X.npy", X), as_map(at / "Y.npy", Y)),
    "dask": lambda X, Y, _: (da.from_array(X, (60, 3)), da.from_array(Y, (45, 2)[: Y.ndim])),
    "dask X": lambda X, Y, _: (da.from_array(X, (60, -1)), Y),
    "dask frames": lambda X, Y, _: (dd.from_pandas(frame(X), 3), dd.from_pandas(frame(Y), 3)),
    "dask frame X": lambda X, Y, _: (dd.from_pandas(frame(X), 3), frame(Y)),
}
QUICK = "lists", "pandas", "csr", "map", "strict"


@pytest.fixture(params=[*SOURCES, *NAMES])
def put(request, tmp_path, tune, monkeypatch):
    tune(device_block_bytes=3500, map_in_place_bytes=2500, map_copied_bytes=2500)
    if request.param in SOURCES:
        return lambda X, Y: SOURCES[request.param](X, Y, tmp_path)
    library = find(request.param, monkeypatch)
    if request.param.startswith("jax"):
        import jax

        before = jax.config.jax_enable_x64
        jax.config.update("jax_enable_x64", True)
        request.addfinalizer(lambda: jax.config.update("jax_enable_x64", before))  # noqa: PT021
    return lambda X, Y: (library.put(X), library.put(Y))


def host(values):
    return np.asarray(fetched(values))


@pytest.mark.parametrize("name", ["squared", "softmax", *slow("poisson")])
@pytest.mark.slow_if(lambda put: put not in QUICK)
def test_descents(put, name):
    X, Y = problem(name, density=0.7)
    (A, B), terms = put(X, Y), {"l2": 0.01, "sample_weight": some_weights(150)}
    for method in DESCENTS:
        given = {"learning_rate": 0.01, "n_epochs": 2, "l1": 0.01, "positive": True} | terms
        given |= {} if method == "batch_descent" else {"sampling": "sequential"}
        expected = fit(X, Y, name, method, fastgd.reference, **given)
        assert_close(fit(A, B, name, method, **given).theta, expected.theta, 1e-9)
    for extra in {"l1": 0.02}, {"positive": True}, {}:
        result, expected = (fit(*data, name, **terms | extra) for data in ((A, B), (X, Y)))
        assert result.cost == pytest.approx(expected.cost, abs=2e-9)
    assert_close(host(result.decision_function(A)), scores(X, result.theta), 1e-12)
    assert_close(host(result.predict(A)), result.predict(X), 1e-12)
    for function in fastgd.cost, fastgd.batch_gradient:
        found, expected = (function(a, result.coef, b, loss=name) for a, b in ((A, B), (X, Y)))
        assert_close(host(found), expected, 1e-10)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["squared", "softmax", "huber"])
def test_sampled_auto(put, name):
    X, Y = problem(name)
    result = fit(*put(X, Y), name, "minibatch_descent", l2=0.01)
    assert result.cost == pytest.approx(fit(X, Y, name, l2=0.01).cost, rel=1e-5)


@pytest.mark.parametrize("kind", ["targets", "classes", *slow("labels", "hinges")])
@pytest.mark.slow_if(lambda put: put not in QUICK)
def test_estimators(put, kind):
    X, Y = problem({"targets": "squared", "labels": "logistic"}.get(kind, "softmax"))

    def make():
        loss = "squared_hinge" if kind == "hinges" else "logistic"
        weights = None if kind == "labels" else {0: 2.0}
        return GDRegressor() if kind == "targets" else GDClassifier(loss, class_weight=weights)

    (A, B), expected = put(X, Y), make().fit(X, Y)
    classes = {} if Y.ndim == 2 else {"classes": [0, 1, 2]}
    for model in make().fit(A, B), make().partial_fit(A, B, **classes):
        assert_close(model.coef_, expected.coef_, 1e-4)
        assert_close(host(model.predict(A)), expected.predict(X), 1e-4)
        assert model.score(A, B) == pytest.approx(expected.score(X, Y))
        for method in ("predict_proba", "predict_log_proba") * hasattr(model, "predict_proba"):
            assert_close(host(getattr(model, method)(A)), getattr(expected, method)(X), 1e-4)


@pytest.mark.parametrize("name", ["squared", "softmax"])
@pytest.mark.parametrize("rate", ["auto", 0.01])
@pytest.mark.parametrize("method", ["batch_descent", *slow(*DESCENTS[1:])])
def test_many_empty_columns(name, rate, method):
    X, Y = problem(name, density=0.6)
    wide, start = np.zeros((150, 5000)), np.zeros((5001, 3))
    wide[:, ::1000], start[8] = X, [1, -2, 3]
    given = {"learning_rate": rate, "l2": 0.1} | ({} if rate == "auto" else {"n_iterations": 20})
    result = fit(sparse.csr_array(wide), Y, name, method, theta0=start, history="epoch", **given)
    assert_close(result.coef[::1000], fit(X, Y, name, method, **given).coef, 1e-4)
    np.testing.assert_allclose(result.theta[8], start[8] * 0.999**20 * (rate != "auto"), atol=1e-9)
    np.testing.assert_array_equal(result.history.theta[[0, -1]], [start, result.theta])
    cost = fastgd.cost(wide, result.theta, Y, loss=name, fit_intercept=True, l2=0.1)
    assert result.cost == pytest.approx(cost)


def test_dask_predictions_are_lazy_and_know_their_shape():
    (X, y), reads = problem("softmax"), []
    lazy = da.from_array(X, (60, -1)).map_blocks(lambda a: reads.append(1) or a, meta=X[:0])
    model, labels = GDClassifier().fit(X, np.array(["a", "bb", "ccc"])[y]), np.eye(3, dtype=int)[y]
    for call in (
        *(model.predict, model.predict_proba, model.predict_log_proba, model.decision_function),
        *(GDClassifier().fit(X, labels).predict, GDRegressor().fit(X, labels).predict),
        fit(X, y, "softmax").predict,
    ):
        reads.clear()
        found, expected = call(lazy), call(X)
        assert not reads
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        assert found.compute().shape == expected.shape


@pytest.mark.parametrize("ones", [False, True])
def test_a_result(gd, ones):
    X, Y = problem("logistic")
    result = fit(frame(X), frame(Y), "logistic", module=gd, fit_intercept=ones, history=True)
    assert (result.coef.shape, result.intercept.shape) == ((5, 3), (3,))
    assert f"<{5 + ones} x 3>" in repr(result)
    assert result.solver
    stored = pickle.dumps(result)
    assert b"fastgd._" not in stored
    expected = special.expit(X @ result.coef + result.intercept)
    for rows in slice(None), slice(1):
        assert_close(pickle.loads(stored).predict(X[rows]), expected[rows], 1e-12)
    table = result.history.to_frame()
    assert table.shape == (result.n_iterations + 1, 3 + result.theta.size)
    assert table["theta_4_1"].iloc[-1] == result.theta[4, 1]
    with pytest.raises(ValueError, match=r"shape \(n, 5\)"):
        result.predict(X[:, :4])


def test_a_flat_x_and_a_single_column_of_y(gd):
    X, Y = problem(d=1)
    assert fit(X, Y[:, :1], "squared", module=gd).theta.shape == (2,)
    result = fit(X[:, 0], Y, "squared", module=gd)
    assert_close(result.theta, np.polyfit(X[:, 0], Y, 1)[::-1], 1e-8)
    assert_close(result.predict(X[:, 0]), scores(X, result.theta), 1e-12)


PICTURES = {
    "convergence": lambda result, X, Y: plot.convergence(result),
    "data": lambda result, X, Y: plot.fit(X, Y),
    "fit": lambda result, X, Y: plot.fit(X, Y, result),
    "path": lambda result, X, Y: plot.path(result),
    "contours": lambda result, X, Y: plot.path(result, X, Y),
}


@pytest.mark.parametrize("picture", PICTURES)
@pytest.mark.parametrize("name", ["squared", "softmax"])
@pytest.mark.parametrize("d", [1, 3])
def test_a_picture_is_drawn_or_refused_in_plain_words(picture, name, d):
    X, Y = problem(name, d=d)
    result, refusal = fit(X, Y, name, learning_rate=0.1, n_iterations=9, history=True), None
    try:
        ax = PICTURES[picture](result, X, Y)
        ax.figure.canvas.draw()
        assert ax.has_data()
    except ValueError as error:
        refusal = str(error)
    finally:
        plt.close("all")
    if refusal is not None:
        assert picture != "convergence"
        assert re.search("target|outputs|one output|class|features", refusal), refusal


def test_a_paths_labels_name_what_it_draws():
    X, Y = problem()
    result = fit(frame(X), Y, "squared", learning_rate=0.1, n_iterations=9, history=True)
    try:
        ax = plot.path(result)
    except ValueError:  # the test above checks a refusal's words
        return
    finally:
        plt.close("all")
    is_coefficient = np.isin(ax.lines[0].get_ydata()[-1], result.coef[0])
    assert ("c0" in ax.get_ylabel()) == is_coefficient
