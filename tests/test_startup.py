"""What is compiled, and when."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fastgd
from fastgd._data import predict
from fastgd._kernels.loops.minibatch import run_updates

from .cases import assert_close, gaussian, raw
from .processes import python

FORMS = {
    "C": np.asarray,
    "F": np.asfortranarray,
    "frame": pd.DataFrame,
    "view": lambda X: np.repeat(X, 2, axis=1)[::-1, ::2],
    "csr": lambda X: sparse.csr_array(X * (X > 1)),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dtype", ["float64", pytest.param("float32", marks=pytest.mark.slow)])
def test_numpy_and_the_kernels_predict_the_same_bits(form, dtype, monkeypatch, as_if_large):
    for m, d in (1, 1), (1, 37), (9, 1), (30, 3), (64, 8), (2051, 13), (4099, 70):
        X, y = raw(m, d)
        result = fastgd.reference.batch_descent(
            X,
            y,
            learning_rate=1e-12,
            n_iterations=0,
            theta0=np.sin(np.arange(1, d + 2)),
            fit_intercept=True,
        )
        given, found = FORMS[form](X.astype(dtype)), []
        for uses_kernels in True, False:
            monkeypatch.setattr(predict, "_uses_kernels", lambda _=0, answer=uses_kernels: answer)
            found.append(result.predict(given))
        np.testing.assert_array_equal(*found, strict=True)
        assert_close(found[0], given @ result.coef + result.intercept, 1e-13)


def test_numpy_finds_a_bad_value_in_a_column_whose_coefficient_is_0(monkeypatch):
    X, y = gaussian(20, 3)
    result = fastgd.batch_descent(X, y, l1=1e3)
    monkeypatch.setattr(predict, "_uses_kernels", lambda _=0: False)
    X[7, 2] = np.inf
    with pytest.raises(ValueError, match="row 7, column 2"):
        result.predict(X)


@pytest.mark.slow
def test_a_loaded_model_predicts_without_compiling(tmp_path):
    X, y = raw(500, 9)
    models = fastgd.GDRegressor().fit(X, y), fastgd.GDClassifier().fit(X, y > np.median(y))
    forms = [form(X.astype(dtype)) for form in FORMS.values() for dtype in ("f8", "f4", "i8")]
    cases = [(model, given, model.predict(given)) for model in models for given in forms]
    (tmp_path / "cases").write_bytes(pickle.dumps(cases))
    script = """
import pickle, sys, numpy as np
for model, X, expected in pickle.load(open(sys.argv[1], "rb")):
    np.testing.assert_array_equal(model.predict(X), expected, strict=True)
"""
    python("-c", script, tmp_path / "cases", NUMBA_CACHE_DIR=str(tmp_path))
    assert list(tmp_path.rglob("*.nbc")) == []


def test_a_process_that_predicts_a_lot_turns_to_the_kernels(monkeypatch):
    monkeypatch.setattr(predict.KernelCache, "is_in_use", False)
    monkeypatch.setattr(predict, "_entries_so_far", 0)
    assert [predict._uses_kernels(n) for n in (0, 10**8, 10**9, 0)] == [False, False, True, True]


def test_weights_need_no_kernels_of_their_own():
    X, y = gaussian(50, 3)
    fastgd.stochastic_descent(X, y, learning_rate=0.01, n_epochs=1)
    before = len(run_updates.signatures)
    fastgd.stochastic_descent(X, y, learning_rate=0.01, n_epochs=1, sample_weight=np.arange(50))
    assert len(run_updates.signatures) == before


@pytest.mark.slow
def test_the_compile_command_leaves_nothing_to_compile(tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path)}
    printed = python("-m", "fastgd", "compile", "--dtypes", "float64", "--layouts", "F", **cache)
    assert len(printed.splitlines()) == 2
    files = set(tmp_path.rglob("*.nbc"))
    script = """
import fastgd, numpy as np, pandas as pd
rng = np.random.default_rng(1)
for m, d in (80, 2), (50_000, 40), (2000, 900):
    X = pd.DataFrame(rng.normal(size=(m, d)))
    y, weights = X[0] + rng.normal(size=m), rng.random(m)
    fastgd.GDRegressor().fit(X, y, weights).score(X, y)
    fastgd.GDRegressor(alpha=0.05, l1_ratio=1).fit(X, y)
    fastgd.GDRegressor(loss="huber").fit(X, y)
    fastgd.GDClassifier(alpha=0.1, class_weight="balanced").fit(X, y > 1).predict_proba(X)
    fastgd.batch_descent(X, y, learning_rate=1e-3, n_iterations=500, history=True)
    for size in 1, 32, 1000:
        fastgd.minibatch_descent(X, y, size, learning_rate=1e-4, n_epochs=2, optimizer="adam")
"""
    python("-c", script, **cache)
    assert set(tmp_path.rglob("*.nbc")) == files


@pytest.mark.slow
def test_the_compile_command_fails_where_nothing_can_be_cached():
    with pytest.raises(AssertionError, match="There is no cache"):
        python("-m", "fastgd", "compile", NUMBA_DISABLE_JIT="1")
