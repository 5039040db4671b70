"""`partial_fit` past its budget, on hashed columns, and from coefficients that the user sets."""

import copy
import pickle
import tracemalloc

import dask.array as da
import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import Lasso, Ridge, SGDRegressor
from sklearn.preprocessing import StandardScaler

import fastgd
from fastgd import GDRegressor
from fastgd._solve.least_squares import online

from ...cases import assert_close, feed, gaussian, theta


@pytest.fixture
def no_budget(tune):
    tune(stats_entries=0)


def design(kind, m, d):
    rng = np.random.default_rng([m, d])
    X = rng.normal(size=(m, d))
    for j in range(1, d * (kind != "factor")):
        X[:, j] = 0.9 * X[:, j - 1] + 0.44 * X[:, j]
    X = {"factor": X + rng.normal(size=(m, 1)), "skewed": np.exp(1.5 * X)}.get(kind, X + 20)
    signal = X @ rng.normal(0.1, 1, d)
    return X * 10 ** rng.uniform(-3, 3, d), signal / signal.std() + 0.3 * rng.normal(size=m)


def hashed(m, d, n_used, seed=0):
    rng = np.random.default_rng(seed)
    ranks = (n_used ** rng.random((m, 8))).astype(int)
    columns = rng.choice(d, n_used, replace=False)[ranks].ravel()
    X = sparse.csr_array((np.ones(m * 8), (np.repeat(np.arange(m), 8), columns)), (m, d))
    return X, rng.normal(size=n_used)[ranks].sum(axis=1) + rng.normal(size=m)


def error(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


@pytest.mark.parametrize("kind", ["factor", "correlated", "skewed"])
@pytest.mark.usefixtures("no_budget")
@pytest.mark.slow_if(lambda kind: kind != "correlated")
def test_any_chunk_size_is_as_good_as_tuned_sgd_on_scaled_columns(kind):
    X, y = design(kind, 2500, 300)
    Z, mean = StandardScaler().fit(X[:1500]).transform(X), y[:1500].mean()
    peers = (
        SGDRegressor(learning_rate=schedule, eta0=rate, shuffle=False)
        for schedule in ("constant", "invscaling")
        for rate in np.geomspace(1e-5, 3e-3, 6)
    )
    tuned = min(
        error(peer.partial_fit(Z[:1500], y[:1500] - mean), Z[1500:], y[1500:] - mean)
        for peer in peers
    )
    for size in 1, 2, 100, 1500:
        model = feed(GDRegressor(), X[:1500], y[:1500], size)
        assert not model.is_exact_
        assert error(model, X[1500:], y[1500:]) <= 1.01 * tuned  # which has seen the test rows


@pytest.mark.parametrize("extra", [{}, {"fit_intercept": False}, {"alpha": 0.05, "l1_ratio": 0.5}])
@pytest.mark.parametrize("size", [1, 60])
@pytest.mark.usefixtures("no_budget")
@pytest.mark.slow
def test_every_form_of_a_chunk_gives_the_same_stream(extra, size):
    X, y = gaussian(180, 11)
    X = (X + 2) * (np.random.default_rng(0).random(X.shape) < np.geomspace(1, 0.05, 11))
    weights = np.arange(180) % 3 * 1.0
    expected = theta(feed(GDRegressor(**extra), X, y, size, weights))
    for data in np.asfortranarray(X), sparse.csr_array(X):
        assert_close(theta(feed(GDRegressor(**extra), data, y, size, weights)), expected, 1e-9)
    assert_close(theta(feed(GDRegressor(**extra), X, y, size, 1e6 * weights)), expected, 1e-6)
    if size > 1:
        lazy = da.from_array(X, (25, -1))
        assert_close(theta(feed(GDRegressor(**extra), lazy, y, size, weights)), expected, 1e-9)


@pytest.mark.parametrize("size", [10, 6000])
@pytest.mark.usefixtures("no_budget")
def test_past_the_budget_penalties_and_weights_count(size):
    X, y = gaussian(6000, 8)
    weights = np.where(np.arange(6000) % 2, 9.0, 1.0)
    y = y + 2 * X[:, 0] * (weights == 1)
    for ours, peer in [
        (GDRegressor(alpha=0.5), Ridge(0.5 * weights.sum())),
        (GDRegressor(alpha=0.3, l1_ratio=1), Lasso(0.3)),
    ]:
        assert_close(feed(ours, X, y, size, weights).coef_, peer.fit(X, y, weights).coef_, 0.08)


@pytest.mark.usefixtures("no_budget")
@pytest.mark.slow
def test_a_tiny_first_entry_or_an_outlier_does_no_lasting_harm():
    X, y = gaussian(3000, 5, noise=0.1)
    X[:, 4] *= np.arange(3000) > 50
    X[3, 4], y[700] = 1e-9, 300
    assert (
        error(feed(GDRegressor(), sparse.csr_array(X), y, 1), X[800:], y[800:])
        < 0.2 * y[800:].std()
    )


def test_the_budget_counts_columns_in_use():
    X, y = gaussian(60, 5)
    wide = np.zeros((60, 3000))
    wide[:, [7, 100, 2000, 2500, 2999]] = X * (np.arange(60)[:, np.newaxis] >= [0, 0, 0, 25, 45])
    for form in np.asarray, sparse.csr_array:
        model = feed(GDRegressor().fit(form(wide[:20]), y[:20]), form(wide[20:]), y[20:], 10)
        assert model.is_exact_
        assert_close(model.coef_, np.linalg.lstsq(wide - wide.mean(0), y - y.mean())[0], 1e-9)


def test_a_stream_that_outgrows_its_budget_says_so_and_goes_on(tune):
    tune(stats_entries=9000)
    X, y = hashed(6000, 2**16, 400)
    model, errors, flags = GDRegressor(alpha=1e-3), [], []
    for start in range(0, 5000, 100):
        model.partial_fit(X[start : start + 100], y[start : start + 100])
        errors.append(error(model, X[5000:], y[5000:]))
        flags.append(model.is_exact_)
    last = flags.index(False) - 1
    assert last > 0
    assert not any(flags[last + 1 :])
    assert errors[last + 1] < 1.1 * errors[last]
    assert errors[-1] < 1.05 * error(Ridge(5).fit(X[:5000], y[:5000]), X[5000:], y[5000:])


@pytest.mark.parametrize("start", ["fit", "dropped", "given rate"])
def test_a_stream_learns_a_direction_that_its_first_rows_lacked(start):
    X = gaussian(9000, 30)[0]
    gap = 0.03 * X[:, 1] * (np.arange(9000) >= 1000)
    X[:, 1] = X[:, 0] + gap
    y = X[:, 2] + 30 * gap + 0.1 * np.random.default_rng(0).normal(size=9000)
    model = GDRegressor(learning_rate=0.1 if start == "given rate" else "auto").fit(
        X[:1000], y[:1000]
    )
    model = model.drop_stream_state() if start == "dropped" else model
    feed(model.set_params(learning_rate="auto"), X[1000:8000], y[1000:8000], 500)
    assert model.is_exact_ == (start == "fit")
    assert error(model, X[8000:], y[8000:]) < 0.13


def test_dropping_the_state_leaves_only_the_model():
    X, y = gaussian(400, 200)
    model = GDRegressor().fit(X, y)
    before, size = model.predict(X), len(pickle.dumps(model))
    stored = pickle.dumps(model.drop_stream_state())
    assert len(stored) < 8 * 200 + 1500 < size / 100
    np.testing.assert_array_equal(pickle.loads(stored).predict(X), before)


@pytest.mark.usefixtures("no_budget")
@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.slow_if(lambda dtype: dtype == "f4")
def test_pickles_copies_and_failed_calls_leave_a_stream_as_it_was(dtype):
    X, y = hashed(600, 5000, 900)
    X = X.astype(dtype)
    model = feed(GDRegressor(), X[:500], y[:500], 50)
    stored, held = pickle.dumps(model), model.coef_
    assert b"fastgd._" not in stored
    spoiled, first = X[500:502].copy(), held.copy()
    spoiled.data[3] = np.nan
    for bad in (spoiled, y[:2]), (X[:2], [1, np.inf]):
        with pytest.raises(ValueError, match="NaN"):
            model.partial_fit(*bad)
    assert pickle.dumps(model) == stored
    clones = pickle.loads(stored), copy.copy(model), copy.deepcopy(model)
    expected = theta(feed(model, X[500:], y[500:], 5))
    for clone in clones:
        np.testing.assert_array_equal(theta(feed(clone, X[500:], y[500:], 5)), expected)
    np.testing.assert_array_equal(held, first)
    assert model.coef_.dtype == dtype


@pytest.mark.parametrize("is_under_way", [False, True])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("rate", ["auto", 1e-4])
@pytest.mark.usefixtures("no_budget")
def test_coefficients_that_the_user_sets_are_the_start(rate, form, is_under_way):
    X = gaussian(200, 6)[0] + 10
    coef, model = np.arange(6.0) * 100, GDRegressor("stochastic", rate)
    if is_under_way:
        feed(model, form(X), X[:, 0], 20)
    model.coef_, model.intercept_ = coef.tolist(), -3
    assert_close(theta(feed(model, form(X), X @ coef - 3, 1)), [-3, *coef], 1e-9)
    model.coef_ = coef[:5]
    with pytest.raises(ValueError, match=r"coef_ must have shape \(6,\)"):
        model.partial_fit(X, X[:, 0])
    model.coef_ = coef * np.nan
    with pytest.raises(ValueError, match="coef_ has 6"):
        model.partial_fit(X, X[:, 0])


def test_a_bad_start_and_an_outlying_row_are_not_divergence():
    X, y = gaussian(300, 2)
    X[0], X[150], y[150] = 1e-3, 25, 0
    model = GDRegressor("stochastic", 0.005)
    model.coef_, model.intercept_ = np.array([50.0, -50.0]), 0.0
    whole = fastgd.reference.stochastic_descent(
        X,
        y,
        learning_rate=0.005,
        n_epochs=1,
        theta0=[0, 50, -50],
        fit_intercept=True,
        sampling="sequential",
    )
    assert_close(theta(feed(model, X, y, 1)), whole.theta, 1e-12)


@pytest.mark.parametrize("options", [{}, {"l1": 0.01}, {"learning_rate": 0.05, "momentum": 0.5}])
@pytest.mark.slow_if(lambda options: bool(options))
def test_empty_columns_change_nothing(descent, options):
    X, y = hashed(100, 4000, 30)
    used = np.unique(X.indices)
    options = options | {"fit_intercept": True, "history": "epoch", "n_epochs": 3}
    options |= {} if descent.__name__ == "batch_descent" else {"rng": 0}
    results = []
    for matrix in X, X[:, used]:
        results.append(descent(matrix, y, resume=descent(matrix, y, **options), **options))
    places = np.append(0, used + 1)
    assert_close(results[0].history.theta[:, places], results[1].history.theta, 1e-7)
    assert not np.delete(results[0].history.theta, places, axis=1).any()


def test_errors_name_a_column_among_all():
    X = sparse.csr_array(([1.0, 2, 1e-200], ([0, 1, 2], [5, 5, 3000])), (3, 4000))
    with pytest.raises(ValueError, match="column 3000 is too small"):
        fastgd.batch_descent(X, [1, 2, 3])
    X.data[2] = np.nan
    with pytest.raises(ValueError, match="row 2, column 3000"):
        fastgd.batch_descent(X, [1, 2, 3])
    X.data[2] = 1
    with pytest.raises(fastgd.DivergenceError) as caught:
        fastgd.batch_descent(X, [1, 2, 3], learning_rate=9, n_iterations=9)
    assert np.flatnonzero(caught.value.result.theta).tolist() == [5, 3000]


@pytest.mark.parametrize("call", ["fit", "partial_fit"])
def test_nothing_as_long_as_the_columns_is_stored_but_the_coefficients(call):
    d = 2**21
    X, y = hashed(200, d, 500)
    getattr(GDRegressor(), call)(X, y)  # compiles
    tracemalloc.start()
    model = getattr(GDRegressor(), call)(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * 8 * d
    assert len(pickle.dumps(model)) < 1.1 * 8 * d


def test_select_from_model_knows_a_lasso():
    X, y = gaussian(200, 12)
    kept = SelectFromModel(GDRegressor(alpha=0.2, l1_ratio=1)).fit(X, y).get_support()
    np.testing.assert_array_equal(kept, Lasso(0.2).fit(X, y).coef_ != 0)
    ours, theirs = (SelectFromModel(m).fit(X, y) for m in (GDRegressor(alpha=0.2), Ridge(40)))
    np.testing.assert_array_equal(ours.get_support(), theirs.get_support())


def test_no_random_state_follows_numpys_seed():
    X, y = gaussian(50, 2)
    fits, before = [], np.random.get_state()  # noqa: NPY002
    for seed in 1, 1, 2:
        np.random.seed(seed)  # noqa: NPY002
        fits.append(tuple(GDRegressor("stochastic", 0.05, max_iter=1).fit(X, y).coef_))
    np.random.set_state(before)  # noqa: NPY002
    assert fits[0] == fits[1] != fits[2]


def test_a_fit_that_is_worse_than_the_mean_warns():
    X, y = gaussian(50, 2)
    with pytest.warns(fastgd.ConvergenceWarning, match="worse than predicting the mean"):
        GDRegressor(learning_rate=1e-3, max_iter=5).fit(X, y + 100)
    assert GDRegressor(fit_intercept=False).fit(X, y + 100).score(X, y + 100) < 0  # the optimum


@pytest.mark.parametrize("factor", [1e3, 1e6])
@pytest.mark.parametrize("size", [1, 50])
@pytest.mark.usefixtures("no_budget")
@pytest.mark.parametrize("is_y_scaled", [True, False])
def test_an_outlying_row_costs_a_trained_stream_little(factor, size, is_y_scaled):
    X, y = design("factor", 4000, 100)
    model = feed(GDRegressor(), X[:3000], y[:3000], 100)
    before = error(model, X[3500:], y[3500:])
    X[3000], y[3000] = factor * X[3000], factor**is_y_scaled * y[3000]
    feed(model, X[3000:3050], y[3000:3050], size)
    assert error(model, X[3500:], y[3500:]) < 1.2 * before


@pytest.mark.parametrize("size", [1, 1000])
@pytest.mark.usefixtures("no_budget")
@pytest.mark.slow_if(lambda size: size == 1)
def test_a_column_whose_scale_changes_for_good_is_followed(size):
    X = gaussian(6000, 10)[0]
    X[:1000, 0] *= 1e-4
    y = X.sum(axis=1) + 0.1 * np.random.default_rng(0).normal(size=6000)
    assert error(feed(GDRegressor(), X[:5000], y[:5000], size), X[5000:], y[5000:]) < 0.12


@pytest.mark.parametrize("begins_with_fit", [False, True])
@pytest.mark.usefixtures("no_budget")
def test_past_the_budget_l1_keeps_about_the_columns_that_the_lasso_does(begins_with_fit):
    X = gaussian(4000, 300)[0] + 50
    y = X[:, :10].sum(axis=1) + np.random.default_rng(0).normal(size=4000)
    model, first = GDRegressor(alpha=0.1, l1_ratio=1), 3900 * begins_with_fit
    feed(model.fit(X[:first], y[:first]) if first else model, X[first:], y[first:], 100)
    peer = Lasso(0.1).fit(X, y)
    assert model.coef_[:10].all()
    assert np.count_nonzero(model.coef_) <= 2 * np.count_nonzero(peer.coef_)
    assert error(model, X, y) < 1.05 * error(peer, X, y)
    assert not feed(model.set_params(alpha=100), X, y, 100).coef_.any()


def test_a_float32_chunk_keeps_a_float64_streams_digits():
    X, y = gaussian(200, 2, noise=0.01)
    X[:, 0] = 1.7e9 + 128 * np.round(X[:, 0])
    model = GDRegressor().partial_fit(X[:-1], y[:-1]).partial_fit(X[-1:].astype("f4"), y[-1:])
    assert_close(model.coef_, GDRegressor().fit(X, y).coef_, 1e-6)


@pytest.mark.parametrize("shape", [(1, 700), (6, 8), (3, 300)])
def test_a_constant_y_without_an_intercept(shape):
    X, y = gaussian(*shape)[0], np.full(shape[0], 3.0)
    for model in (
        GDRegressor(fit_intercept=False).fit(X, y),
        feed(GDRegressor(fit_intercept=False), X, y, 2),
    ):
        assert_close(model.coef_, np.linalg.lstsq(X, y)[0], 1e-8)


def test_a_small_sparse_fit_begins_an_exact_stream():
    X, y = gaussian(200, 200)
    X = sparse.csr_array(X * (X > 0.5))
    model = GDRegressor(alpha=0.1).fit(X[:100], y[:100]).partial_fit(X[100:], y[100:])
    assert_close(model.coef_, GDRegressor(alpha=0.1).fit(X, y).coef_, 1e-8)


def test_weights_whose_sum_overflows_are_refused():
    X, y = gaussian(500, 2)
    with pytest.raises(ValueError, match="sum over the stream overflows"):
        GDRegressor().partial_fit(X, y, np.full(500, 1e307))


@pytest.mark.usefixtures("no_budget")
def test_a_bad_value_late_in_a_long_dense_chunk_leaves_the_stream_as_it_was(monkeypatch):
    monkeypatch.setattr(online, "_BLOCK_ENTRIES", 400)
    X, y = gaussian(300, 4)
    model = GDRegressor().partial_fit(X[:50], y[:50])
    stored = pickle.dumps(model)
    X[-1, 3] = np.nan
    with pytest.raises(ValueError, match="NaN at row 299, column 3"):
        model.partial_fit(X, y)
    assert pickle.dumps(model) == stored
