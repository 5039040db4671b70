"""The ways to the optimum that skip the general factorisation: for small data, and for tall."""

import numpy as np
import pytest

import fastgd
from fastgd._data import cost_model
from fastgd._solve.least_squares import preconditioned

from ...cases import assert_close, assert_identical, gaussian, raw

SAMPLED = "conjugate gradients, then preconditioned conjugate gradients"


def optimum(X, y, fit_intercept=False, l2=0.0, sample_weight=None):
    """Return LAPACK's predictions, with the penalty as more rows."""
    X, y, d = X.astype(float), y.astype(float), X.shape[1]
    roots = np.sqrt(np.ones(len(y)) if sample_weight is None else sample_weight)
    roots /= np.linalg.norm(roots)
    Z = np.column_stack([np.full(len(y), float(fit_intercept)), X])
    rows = np.vstack([Z * roots[:, np.newaxis], l2**0.5 * np.eye(d + 1)[1:]])
    return Z @ np.linalg.lstsq(rows, np.append(y * roots, np.zeros(d)))[0]


@pytest.fixture
def small_optima(monkeypatch):
    """Give the list of what `solve_small` has returned."""
    found, real = [], preconditioned.solve_small
    monkeypatch.setattr(
        preconditioned, "solve_small", lambda *a: found.append(real(*a)) or found[-1]
    )
    return found


each_problem = pytest.mark.parametrize(
    ("fit_intercept", "l2", "is_weighted"),
    [(True, 0, False), (False, 0.01, False), (True, 1e-3, True)],
)


@each_problem
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("d", [1, 7, 100])
def test_small_data_takes_one_compiled_step(d, dtype, fit_intercept, l2, is_weighted, small_optima):
    X, y = gaussian(400, d)
    X, y = ((X + 1) * np.geomspace(0.1, 10, d)).astype(dtype), y.astype(dtype)
    weights = np.arange(400) % 3 if is_weighted else None
    options = {"fit_intercept": fit_intercept, "l2": l2, "sample_weight": weights}
    result = fastgd.batch_descent(X, y, **options)
    assert small_optima[0] is not None
    assert (result.converged, result.n_iterations, result.solver) == (True, 1, "Newton's method")
    assert_close(result.predict(X), optimum(X, y, **options), 1e-11 if dtype == "float64" else 1e-5)
    watched = fastgd.batch_descent(X, y, history=True, **options)
    assert_identical(watched, result)
    assert not watched.history.theta[0].any()
    assert watched.history.cost[0] == pytest.approx(np.average(y * y, weights=weights) / 2, 1e-5)


@pytest.mark.parametrize(
    "column",
    [
        lambda X: X[:, 0],
        lambda X: X[:, 0] + 1e-5 * X[::-1, 1],
        lambda X: 0 * X[:, 0],
        lambda X: 0 * X[:, 0] + 3,
        lambda X: 1e-9 * X[::-1, 0],
        lambda X: 1e9 + X[::-1, 0],
    ],
    ids=["copy", "near copy", "zeros", "constant", "tiny", "huge mean"],
)
def test_doubtful_columns_are_left_to_the_general_method(column, small_optima):
    X, y = gaussian(200, 3)
    assert fastgd.batch_descent(np.c_[X, column(X)], y, fit_intercept=True).converged
    assert small_optima == [None]


@pytest.fixture
def tall(monkeypatch):
    """Give correlated data, whose XᵀX seems as slow to form as that of many more columns."""
    real = cost_model.gram_matrix
    monkeypatch.setattr(cost_model, "gram_matrix", lambda m, d: 100 * real(m, d))
    monkeypatch.setattr(preconditioned, "_CHEAP_FACTOR", 0)
    rng = np.random.default_rng(0)
    mixing = np.linalg.qr(rng.normal(size=(120, 120)))[0] * np.geomspace(1, 1e-2, 120)[:, None]
    X = rng.normal(size=(20_000, 120)) @ mixing + 2
    return X, X @ rng.normal(size=120) + rng.normal(size=20_000)


@each_problem
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_sample_preconditions_tall_data(tall, dtype, fit_intercept, l2, is_weighted):
    X, y = (array.astype(dtype) for array in tall)
    weights = np.arange(len(y)) % 3 if is_weighted else None
    options = {"fit_intercept": fit_intercept, "l2": l2 / 100, "sample_weight": weights}
    result = fastgd.batch_descent(X, y, **options)
    assert (result.converged, result.solver) == (True, SAMPLED)
    assert_close(result.predict(X), optimum(X, y, **options), 1e-8 if dtype == "float64" else 1e-5)
    watched = fastgd.batch_descent(X, y, history=True, n_threads=1, **options)
    assert_identical(watched, result)
    assert np.diff(watched.history.cost).max() < 1e-6


def test_a_sample_meets_a_tol_and_a_short_run_resumes(tall):
    result = fastgd.batch_descent(*tall, tol=1e-7)
    assert (result.solver, result.gradient_norm <= 1e-7) == (SAMPLED, True)
    begun = fastgd.batch_descent(*tall, callback=lambda run: run.n_iterations == 12)
    assert begun.cost == pytest.approx(fastgd.cost(tall[0], begun.theta, tall[1]), 1e-12)
    assert_close(fastgd.batch_descent(*tall, resume=begun).theta, result.theta, 1e-3)


@pytest.mark.parametrize("l2", [0, 1e-7])
@pytest.mark.parametrize("fault", ["tie", "rare columns", "huge rows"])
def test_a_sample_that_misleads_still_ends_at_the_optimum(tall, fault, l2):
    X, y = tall
    if fault == "tie":
        X[:, 1] = X[:, 0]
    elif fault == "rare columns":
        X[:, :60] = np.eye(len(y), 60, -1)
    else:
        X[1:200] = 30 * raw(199, 120)[0] / np.geomspace(0.01, 100, 120)
    result = fastgd.batch_descent(X, y, fit_intercept=True, l2=l2)
    assert result.converged
    assert_close(result.predict(X), optimum(X, y, True, l2), 1e-7)
    assert fault != "tie" or result.coef[0] == pytest.approx(result.coef[1], 1e-4)
