"""The kernels against the NumPy reference, on whole histories and on every internal path."""

import inspect

import numpy as np
import pytest

import fastgd
from fastgd import reference

from .cases import (
    CASES,
    assert_close,
    assert_identical,
    assert_same_run,
    each_case,
    gaussian,
    runs,
    with_cases,
)

SAMPLINGS = ["shuffle", "random", "sequential"]
BATCH_PATHS = ["rows", "gram", "rows-gram", "dual"]
some_cases = with_cases(CASES[4::7])


@pytest.mark.parametrize("name", reference.__all__)
def test_signatures_match(name):
    assert inspect.signature(getattr(fastgd, name)) == inspect.signature(getattr(reference, name))


@each_case
@pytest.mark.parametrize("large", [False, True])
@pytest.mark.slow_if(lambda case: case.dtype == "float32")
def test_gradients_and_cost(case, large, request):
    if large:
        request.getfixturevalue("as_if_large")
    X, y, options = case.build()
    theta = options["theta0"][-case.d :]
    rows = np.random.default_rng(0).integers(-case.m, case.m, 11)
    for name, *args in [
        ("batch_gradient", X, theta, y),
        ("stochastic_gradient", X[-1], theta, y[-1]),
        ("minibatch_gradient", X, theta, y),
        ("minibatch_gradient", X, theta, y, rows),
    ]:
        fast, plain = getattr(fastgd, name)(*args), getattr(reference, name)(*args)
        assert fast.dtype == plain.dtype == case.dtype
        assert_close(fast, plain, case.tolerance / 100)
    fast, plain = (
        module.cost(X, options["theta0"], y, fit_intercept=case.fit_intercept)
        for module in (fastgd, reference)
    )
    assert fast == pytest.approx(plain, rel=case.tolerance / 10)


@each_case
def test_batch_descent_on_each_path(case, force_path):
    assert_same_run("batch_descent", case, n_iterations=40, history=True)
    for path in BATCH_PATHS if case.m < 2000 else BATCH_PATHS[:-1]:
        force_path(path)
        assert_same_run("batch_descent", case, n_iterations=40, history=True)


@each_case
@pytest.mark.slow_if(lambda case: case.dtype == "float32" or case.m > 100)
def test_stochastic_descent(case):
    for sampling in SAMPLINGS:
        length = min(2 * case.m, case.m + 50) + 3
        options = {"n_iterations": length, "history": 1 + case.m // 200}
        assert_same_run("stochastic_descent", case, sampling=sampling, rng=1, **options)


@each_case
@pytest.mark.slow_if(lambda case: case.dtype == "float32")
def test_minibatch_descent(case):
    for sampling, size in zip(SAMPLINGS * 2, [2, 3, 10, 32, 37, 5000], strict=True):
        size += case.m // 50
        options = {"n_epochs": 3, "history": True}
        assert_same_run("minibatch_descent", case, size, sampling=sampling, rng=2, **options)


@some_cases
@pytest.mark.usefixtures("as_if_large")
@pytest.mark.slow_if(lambda case: case.dtype == "float32")
def test_paths_of_large_data(case, force_path):
    for sampling in SAMPLINGS:
        options = {"n_epochs": 2, "sampling": sampling, "rng": 3}
        assert_same_run("stochastic_descent", case, history=7, **options)
        for size in 6, 33, 270:
            assert_same_run("minibatch_descent", case, size, history=3, **options)
    for path in BATCH_PATHS:
        force_path(path)
        assert_same_run("batch_descent", case, n_iterations=20, history=3)


@with_cases([c for c in CASES[::5] if c.dtype == "float64"])
@pytest.mark.parametrize("large", [False, True])
def test_both_stop_at_the_same_update(case, large, request):
    if large:
        request.getfixturevalue("as_if_large")
    X, y, options = case.build()
    for name, extra in ("batch_descent", {}), ("minibatch_descent", {"batch_size": 5, "rng": 4}):
        tol = getattr(reference, name)(X, y, n_epochs=3, **options, **extra).gradient_norm
        fast, plain = assert_same_run(name, case, tol=tol * 1.001, history="epoch", **extra)
        assert fast.converged
        assert plain.converged


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-9), (np.float32, 1e-3)])
@pytest.mark.slow
def test_agreement_lasts_100_000_updates(dtype, tolerance):
    X, y = gaussian(60, 4, dtype=dtype)
    X[:, 3] = X[:, 2] + 0.01 * X[:, 3]
    for name in "batch_descent", "stochastic_descent":
        options = {"learning_rate": 0.01, "n_iterations": 100_000, "history": 1000}
        options |= {"sampling": "sequential"} if name != "batch_descent" else {}
        fast, plain = (getattr(gd, name)(X, y, **options).history for gd in (fastgd, reference))
        assert_close(fast.theta, plain.theta, tolerance)


@some_cases
@pytest.mark.usefixtures("as_if_large")
@pytest.mark.slow_if(lambda case: case.dtype == "float32")
def test_threads_change_no_bit(case):
    for one, *more in zip(*(runs(case, n_threads=n) for n in (1, 2, 5)), strict=True):
        for other in more:
            assert_identical(one, other)


@some_cases
@pytest.mark.parametrize("history", [True, 5, "epoch"])
@pytest.mark.slow_if(lambda case: case.dtype == "float32")
def test_history_changes_no_bit(case, history):
    for pair in zip(runs(case), runs(case, history=history), strict=True):
        assert_identical(*pair)


@some_cases
@pytest.mark.slow_if(lambda case: case.dtype == "float32")
def test_slice_length_changes_no_bit(case, tune):
    whole = runs(case, history=2)
    tune(slice_time=250.0)
    for one, sliced in zip(whole, runs(case, history=2), strict=True):
        assert_identical(one, sliced)
        assert_close(sliced.history.theta, one.history.theta, case.tolerance / 1000)
