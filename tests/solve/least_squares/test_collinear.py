"""What "auto" makes of ties, of nearly collinear columns and of columns that are only rounding."""

import warnings

import dask.array as da
import numpy as np
import pytest
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.linear_model import LassoLars

import fastgd
from fastgd._data import cost_model
from fastgd._tuning import TUNING

from ...cases import assert_close, gaussian

FORMS = {
    "array": np.asarray,
    "csr": sparse.csr_array,
    "dask": lambda X: da.from_array(X, (len(X) // 2 + 1, -1)),
}
each_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
may_be_too_fine = pytest.mark.filterwarnings("ignore::fastgd.ConvergenceWarning")


@pytest.fixture(params=["factorised", "gradients first", "past the budget"])
def path(request, tune, monkeypatch):
    """Make small data take each of the ways that large data can."""
    if request.param != "factorised":
        monkeypatch.setattr(cost_model, "factorisation", lambda d: 1e9)
        tune(small_columns=0)
    if request.param == "past the budget":
        tune(stats_entries=0)
    return request.param


def lstsq(X, y, fit_intercept=True):
    """Return LAPACK's coefficients of least norm."""
    X = X.astype(float)
    return np.linalg.lstsq(X - fit_intercept * X.mean(axis=0), y - fit_intercept * y.mean(), 1e-12)[
        0
    ]


def tied_designs():
    rng = np.random.default_rng(5)
    A = rng.normal(2, 1, (90, 4)) * [0.1, 1, 30, 5]
    levels = np.eye(5)[rng.choice(5, 90, p=[0.6, 0.2, 0.1, 0.05, 0.05])]
    return {
        "other units": np.column_stack([A, 12 * A[:, 1], A[:, 0] - 3 * A[:, 2]]),
        "one-hot": np.column_stack([levels, A, np.ones(90)]),
        "constants": np.column_stack([np.full(90, 0.3), A, np.full(90, 40.0)]),
        "low rank": A @ rng.normal(size=(4, 15)),
        "wide": rng.normal(size=(90, 140)) * np.geomspace(0.1, 10, 140),
        "wide, rows twice": np.tile(
            rng.normal(size=(45, 140)) * np.geomspace(0.1, 10, 140), (2, 1)
        ),
    }


@pytest.mark.parametrize("name", tied_designs())
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.usefixtures("path")
@pytest.mark.slow_if(
    lambda name, form, path: (
        name.startswith("wide") and (form is not np.asarray or path != "factorised")
    )
)
@pytest.mark.slow_if(lambda name, form: name.startswith("wide") or form is not np.asarray)
def test_ties_go_to_the_least_norm(name, fit_intercept, form):
    X = tied_designs()[name]
    y = X[:, :4].sum(axis=1) + gaussian(90, 1)[1] + 7
    start = np.ones(X.shape[1] + fit_intercept)
    for descent, options in [
        (fastgd.batch_descent, {}),
        (fastgd.batch_descent, {"theta0": start}),
        (fastgd.batch_descent, {"l2": 1e-20}),
        (fastgd.minibatch_descent, {"rng": 0}),
    ]:
        result = descent(form(X), y, fit_intercept=fit_intercept, **options)
        assert_close(result.coef, lstsq(X, y, fit_intercept), 1e-6)


@pytest.mark.parametrize("name", tied_designs())
@pytest.mark.slow_if(lambda name: name.startswith("wide"))
def test_other_sources_and_the_reference_break_ties_alike(name):
    X = tied_designs()[name]
    y = X[:, 0] + gaussian(90, 1)[1]
    model = fastgd.GDRegressor().partial_fit(X[:50], y[:50]).partial_fit(X[50:], y[50:])
    for coef in (
        fastgd.batch_descent(FORMS["dask"](X), y, fit_intercept=True).coef,
        fastgd.reference.batch_descent(X, y, fit_intercept=True).coef,
        model.coef_,
    ):
        assert_close(coef, lstsq(X, y), 1e-6)


def test_a_tie_is_not_followed_so_far_that_the_fit_suffers():
    X, y = gaussian(100, 2)
    X = X * [1e7, 1e-3]
    result = fastgd.batch_descent(np.column_stack([X, X.sum(axis=1)]).astype("f4"), y)
    assert result.cost == pytest.approx(fastgd.batch_descent(X, y).cost, rel=1e-5)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("solver", ["full", "covariance_eigh"])
@pytest.mark.usefixtures("path")
@pytest.mark.slow_if(lambda dtype, solver: dtype == "f4" or solver != "full")
def test_principal_components_beyond_the_rank_get_no_weight(descent, dtype, solver):
    A, y = gaussian(200, 6)
    X = A @ np.random.default_rng(0).normal(size=(6, 25))
    scores = PCA(svd_solver=solver).fit_transform(X.astype(dtype))
    if descent.__module__.startswith("fastgd.reference") and not TUNING.stats_entries:
        return  # the reference has the rule only within the budget
    coef = descent(scores, y, fit_intercept=True).coef
    assert_close(coef, np.append(lstsq(scores[:, :6], y), np.zeros(19)), 1e-4)


@each_form
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.usefixtures("path")
def test_of_two_tiny_columns_only_the_one_that_matters_is_fitted(form, fit_intercept):
    X, y = gaussian(300, 4, noise=0.1)
    noise = np.random.default_rng(1).normal(0.5, 1, 300)
    units = np.array([1e-17, 1, 1, 1])
    result = fastgd.batch_descent(
        form(np.column_stack([X * units, 1e-16 * noise])), y, fit_intercept=fit_intercept
    )
    assert_close(result.coef[:4] * units, lstsq(X, y, fit_intercept), 1e-7)
    assert abs(result.coef[4]) < 1


def test_tiny_columns_that_matter_only_together_are_fitted():
    X = gaussian(2000, 101)[0]
    y = X[:, 0] + 0.03 * X[:, 1:].sum(axis=1) + np.random.default_rng(0).normal(size=2000)
    units = np.append(1, np.full(100, 1e-16))
    assert_close(fastgd.batch_descent(X * units, y).coef * units, lstsq(X, y, False), 1e-9)


@pytest.mark.parametrize(("dtype", "units"), [("f8", [1e17, 1, 1e-3]), ("f4", [1e6, 1, 1e-3])])
@pytest.mark.usefixtures("path")
@pytest.mark.slow_if(lambda dtype: dtype == "f4")
def test_ordinary_columns_beside_huge_ones_are_fitted_however_weak(dtype, units):
    X, noise = gaussian(400, 3)[0], np.random.default_rng(2).normal(size=400)
    result = fastgd.batch_descent((X * units).astype(dtype), X[:, 0] + noise, fit_intercept=True)
    assert_close(result.coef * units, lstsq(X, X[:, 0] + noise), 1e-5)


@may_be_too_fine
@pytest.mark.parametrize(("first", "span"), [(20240301, 7), (20240301, 30), (1.7e9, 900)])
@pytest.mark.parametrize("extra", [{}, {"l2": 1e-3}, {"l1": 1e-3}])
@pytest.mark.usefixtures("path")
@pytest.mark.slow_if(lambda path: path != "factorised")
def test_float32_dates_and_times(first, span, extra):
    rng = np.random.default_rng(span)
    X = np.column_stack([first + rng.integers(0, span, 800), rng.normal(size=800)]).astype("f4")
    y = 30 * (X[:, 0].astype(float) - first) / span + X[:, 1] + rng.normal(size=800)
    exact = fastgd.batch_descent(X.astype(float), y, fit_intercept=True, **extra)
    result = fastgd.batch_descent(X, y, fit_intercept=True, **extra)
    assert result.cost == pytest.approx(exact.cost, rel=1e-2)


@may_be_too_fine
@each_form
@pytest.mark.slow_if(lambda form: form is not np.asarray)
def test_float32_prices_before_and_after_a_small_fee(form):
    rng = np.random.default_rng(0)
    price = rng.uniform(1e6, 3e6, 600)
    X = np.column_stack([price, price + rng.uniform(0, 12, 600)]).astype("f4")
    y = 2 * (X[:, 1].astype(float) - X[:, 0]) + rng.normal(size=600)
    assert fastgd.batch_descent(form(X), y, fit_intercept=True).coef == pytest.approx([-2, 2], 0.02)


def hard_design(kind, m, d):
    """Return X, y, and well-conditioned columns with the same span."""
    rng = np.random.default_rng([m, d])
    X = rng.normal(size=(m, d))
    y, easy = X[:, :3].sum(axis=1) + 0.1 * rng.normal(size=m), X.copy()
    if kind == "near-duplicates":
        X[:, 1] = X[:, 0] + 2e-10 * X[:, 1]
        easy[:, 1] = (X[:, 1] - X[:, 0]) / 2e-10
    else:
        X[m // 3] = easy[m // 3] = 1e8 * X[m // 3]
    return X, y, easy


@pytest.mark.parametrize("kind", ["near-duplicates", "huge row"])
@pytest.mark.parametrize("extra", [{}, {"l2": 1e-26}, {"l1": 1e-20}])
@pytest.mark.parametrize(
    ("shape", "form"),
    [*(((200, 12), form) for form in FORMS.values()), ((1500, 520), np.asarray)],
    ids=[*FORMS, "many columns"],
)
@pytest.mark.slow_if(lambda shape, form: shape == (1500, 520) or form is FORMS["csr"])
def test_directions_that_a_small_gradient_hides(kind, extra, shape, form):
    X, y, easy = hard_design(kind, *shape)
    result = fastgd.batch_descent(form(X), y, **extra)
    best = np.mean((easy @ np.linalg.lstsq(easy, y, 1e-15)[0] - y) ** 2) / 2
    assert result.converged
    assert result.cost == pytest.approx(best, abs=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_a_tiny_l1_on_wide_or_dependent_columns_matches_lars(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(40, 120)) if seed % 2 else rng.normal(size=(90, 20)) @ gaussian(20, 60)[0]
    X, y = X * 10 ** rng.uniform(-1, 1, X.shape[1]), rng.normal(size=len(X))
    result = fastgd.batch_descent(X, y, l1=1e-7, fit_intercept=True)
    with warnings.catch_warnings(action="ignore"):  # of the degenerate columns that it drops
        peer = LassoLars(1e-7, max_iter=5000).fit(X, y)
    theta = np.append(peer.intercept_, peer.coef_)
    assert result.converged
    assert result.cost <= fastgd.cost(X, theta, y, l1=1e-7, fit_intercept=True) + 1e-10


@pytest.mark.parametrize("kind", ["near-duplicates", "huge row"])
@may_be_too_fine
def test_past_the_budget_converged_means_a_small_standardised_gradient(kind, tune):
    tune(stats_entries=0)
    X, y, _ = hard_design(kind, 300, 20)
    result = fastgd.batch_descent(X, y, fit_intercept=True)
    residuals = X.astype(np.longdouble) @ result.coef + result.intercept - y
    gradient = np.append(residuals.mean(), residuals @ ((X - X.mean(axis=0)) / X.std(axis=0)) / 300)
    rounding = 4 * 2.0**-52 * np.linalg.norm(result.coef * np.sqrt(np.mean(X * X, axis=0)))
    bound = max(1e-9 * y.std(), min(rounding, 3e-5 * y.std()))
    assert result.converged == (np.linalg.norm(gradient) <= bound)


@pytest.mark.usefixtures("path")
def test_a_start_on_a_column_of_rounding_is_dropped():
    X, y = gaussian(300, 3)
    noise = 1 + 2.0**-52 * (np.arange(300) % 2)
    result = fastgd.batch_descent(np.c_[X, noise], y, fit_intercept=True, theta0=np.ones(5))
    assert_close(result.coef, [*lstsq(X, y), 0], 1e-7)


@may_be_too_fine
@pytest.mark.parametrize("seed", [269, 723, 910])
def test_a_tie_between_columns_in_very_unequal_units_keeps_the_tiny_one(seed):
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(100, 3)) * 10.0 ** rng.integers(-8, 9, 3)
    a, b, c = (10.0 ** rng.integers(-6, 7) for _ in range(3))
    X = np.column_stack([Z, a * Z[:, 0] + b * Z[:, 1], c + Z[:, 2]])
    y = (Z / Z.std(axis=0)).sum(axis=1) / 2 + 0.3 * rng.normal(size=100)
    scaled = (Z - Z.mean(axis=0)) / Z.std(axis=0)
    best = np.mean((scaled @ lstsq(scaled, y) + y.mean() - y) ** 2) / 2
    assert fastgd.batch_descent(X, y, fit_intercept=True).cost <= 1.01 * best
