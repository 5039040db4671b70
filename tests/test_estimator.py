"""GDRegressor, alone and among scikit-learn's tools."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import exceptions
from sklearn.linear_model import ElasticNet, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils import estimator_checks

import fastgd
from fastgd import GDRegressor
from fastgd._data import fast_path

from .cases import assert_close, feed, gaussian, raw, theta
from .processes import python

METHODS = ["batch", "stochastic", "minibatch"]


def schedule(t):
    return 0.05 / (1 + t / 50)


@pytest.mark.slow
def test_every_check_of_scikit_learn():
    """In a new process, since its array API check is skipped unless SciPy starts with this."""
    script = """
from sklearn.utils.estimator_checks import check_estimator
from fastgd import GDRegressor
models = GDRegressor(), GDRegressor("stochastic"), GDRegressor("minibatch", "auto", 0.01, 0.5)
print({check["status"] for model in models for check in check_estimator(model)})
"""
    assert python("-c", script, SCIPY_ARRAY_API="1") == "{'passed'}"


def test_column_names():
    estimator_checks.check_dataframe_column_names_consistency("GDRegressor", GDRegressor())
    frame = pd.DataFrame({"area": [50, 80, np.nan], "age": [3, 20, 7]})
    with pytest.raises(ValueError, match="row 2, column 'area'"):
        GDRegressor().fit(frame, [1, 2, 3])
    with pytest.raises(ValueError, match="masked"):
        GDRegressor().fit(np.ma.masked_equal([[1.0], [2]], 2), [1, 2])


@pytest.mark.parametrize("method", ["auto", *METHODS])
def test_alpha_means_what_it_does_in_elastic_net(method):
    X, y = raw(80, 6)
    for ours, peer in [
        (GDRegressor(method, alpha=0.2), Ridge(80 * 0.2)),
        (GDRegressor(method, alpha=0.2, l1_ratio=0.7), ElasticNet(0.2, l1_ratio=0.7, tol=1e-12)),
    ]:
        assert_close(theta(ours.fit(X, y)), theta(peer.set_params(max_iter=10**6).fit(X, y)), 1e-8)
        assert type(ours.intercept_) is float
        assert ours.n_iter_ == len(ours.loss_curve_) > 0


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("rate", ["auto", 0.01])
def test_the_loss_curve_is_the_cost_after_each_epoch(method, rate):
    X, y = gaussian(80, 9)
    model = GDRegressor(method, rate, 0.1, 0.5, max_iter=4, random_state=3).fit(X, y)
    options = {"learning_rate": rate, "l1": 0.05, "l2": 0.05, "fit_intercept": True}
    options |= {} if method == "batch" else {"rng": 3}
    result = getattr(fastgd, f"{method}_descent")(X, y, n_epochs=4, history="epoch", **options)
    assert_close(model.loss_curve_, result.history.cost[1:], 1e-12)
    assert_close(theta(model), result.theta, 1e-12)


@pytest.mark.slow
def test_in_a_pipeline_and_a_parallel_grid_search():
    """The data is large enough for joblib to hand over as a read-only memory map."""
    X, y = raw(40_000, 5)
    pipeline = make_pipeline(PolynomialFeatures(1), GDRegressor())
    search = GridSearchCV(pipeline, {"gdregressor__alpha": [0, 1]}, cv=2, n_jobs=2).fit(X, y)
    assert search.best_params_ == {"gdregressor__alpha": 0}
    assert search.score(X, y) == pytest.approx(Ridge(1e-9).fit(X, y).score(X, y), abs=1e-12)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("rate", [0.02, schedule])
@pytest.mark.parametrize("form", [np.asarray, np.float32, sparse.csr_array])
@pytest.mark.slow_if(lambda form: form is np.float32)
def test_partial_fits_at_a_given_rate_are_epochs(method, rate, form):
    X, y = gaussian(70, 3)
    weights = 1 + np.arange(70) % 3
    options = {"method": method, "learning_rate": rate, "alpha": 0.1, "random_state": 5}
    whole = GDRegressor(max_iter=4, **options).fit(form(X), y, weights)
    for model in (
        GDRegressor(**options),
        GDRegressor(max_iter=2, **options).fit(form(X), y, weights),
    ):
        while getattr(model, "n_iter_", 0) < 4:
            model = pickle.loads(pickle.dumps(model)).partial_fit(form(X), y, weights)
        assert_close(theta(model), theta(whole), 1e-13)
        assert_close(model.loss_curve_, whole.loss_curve_, 1e-7)


def test_uneven_chunks_keep_the_schedule_and_their_weights():
    seen = []
    model = GDRegressor("stochastic", lambda t: seen.append(int(t)) or 0.1, fit_intercept=False)
    feed(model, np.ones((7, 1)), np.ones(7), 3)
    assert sorted(set(seen))[:7] == list(range(7))
    assert model.coef_ == pytest.approx([1 - 0.9**7])
    model = GDRegressor("stochastic", 0.1, fit_intercept=False)
    feed(model, np.ones((2, 1)), np.ones(2), 1, np.array([1, 3]))
    assert model.coef_ == pytest.approx([1 - 0.9 * (1 - 0.1 * 3 / 2)])


def test_a_stream_diverges_loudly_and_only_if_it_does():
    X, y = gaussian(600, 2)
    model = feed(GDRegressor("stochastic", 0.02), X, y, 2)
    assert model.score(X, y) > GDRegressor().fit(X, y).score(X, y) - 0.05
    with pytest.raises(fastgd.DivergenceError):
        feed(GDRegressor("stochastic", 1.1), np.ones((50, 1)), np.ones(50), 1)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("size", [1, 7, 50])
@pytest.mark.parametrize(
    "options", [{}, {"alpha": 0.1}, {"alpha": 0.1, "l1_ratio": 1}, {"fit_intercept": False}]
)
@pytest.mark.slow_if(lambda size: size == 1)
def test_partial_fits_reach_the_optimum_of_all_rows(form, size, options):
    X, y = raw(120, 6, density=0.7)
    X[:100, 2], X[:, 4] = 0, 1e5 + np.arange(120)  # one appears late, and one drifts
    weights = np.where(np.arange(120) == 90, 1e4, np.arange(120) % 3)
    model = feed(GDRegressor(**options), form(X), y, size, weights)
    whole = GDRegressor(**options).fit(X, y, weights)
    assert_close(model.predict(X), whole.predict(X), 1e-8)
    assert model.loss_curve_[-1] == pytest.approx(whole.loss_curve_[-1])
    np.testing.assert_array_equal(model.coef_ == 0, whole.coef_ == 0)


@pytest.mark.parametrize("forms", [(np.asarray, sparse.csr_array), (sparse.csr_array, np.asarray)])
def test_partial_fit_goes_on_from_fit_and_fit_forgets(forms):
    X, y = raw(90, 5, density=0.7)
    model = GDRegressor().fit(forms[0](X[:30]), y[:30])
    feed(feed(model, forms[1](X[30:80]), y[30:80], 50), forms[0](X[80:]), y[80:], 10)
    assert_close(theta(model), theta(GDRegressor().fit(X, y)), 1e-9)
    assert_close(theta(model.fit(X[:40], y[:40])), theta(GDRegressor().fit(X[:40], y[:40])), 0)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("size", [10, 200])
@pytest.mark.parametrize("most", [0, 250])
@pytest.mark.slow_if(lambda size: size == 10)
def test_past_the_budget_steps_adapt_to_scale(form, size, most, tune):
    tune(stats_entries=most)
    X, y = raw(2000, 20, density=0.3)
    coef = GDRegressor().fit(X, y).coef_
    y[:1000] -= X[:1000, 1:10] @ coef[1:10]
    X[:1000, 1:10] = 0  # these appear late
    model = feed(GDRegressor(), form(X), y, size)
    assert not model.is_exact_
    assert model.score(X, y) > GDRegressor().fit(X, y).score(X, y) - 0.01
    rescaled = feed(GDRegressor(), form(X * 2.0**30), y, size)
    assert_close(rescaled.coef_ * 2.0**30, model.coef_, 1e-9)


@pytest.mark.parametrize("rate", ["auto", 0.01])
def test_void_and_failed_calls_change_nothing(rate):
    X, y = gaussian(40, 2)
    model = GDRegressor("minibatch", rate, max_iter=3)
    assert vars(model.partial_fit(X, y, np.zeros(40))) == model.get_params()
    before = pickle.dumps(model.partial_fit(X, y))
    model.partial_fit(X + 1, y, np.zeros(40))
    for call in model.fit, model.partial_fit:
        for bad in (X * np.nan, y), (X[:, :1], y[1:]), (X, y, -np.ones(40)), (X, y, [0, 0]):
            with pytest.raises(ValueError, match=r"X|y|sample_weight"):
                call(*bad)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("span", [60, 3600])
def test_a_sparse_stream_of_timestamps_and_labels(span):
    rng = np.random.default_rng(9)
    times = np.sort(rng.random(2000))
    X = np.column_stack([1.7e9 + times * span, np.eye(5)[rng.integers(5, size=2000)]])
    y = times + X[:, 1] + 0.1 * rng.normal(size=2000)
    model = feed(GDRegressor(), sparse.csr_array(X), y, 200)
    assert_close(model.coef_, GDRegressor().fit(X, y).coef_, 1e-6)


def test_one_long_sparse_row_is_never_squared():
    """Its square would have 10¹⁰ entries."""
    X = sparse.csr_array(np.arange(200_000)[np.newaxis] % 2)
    assert GDRegressor().partial_fit(X, [3]).predict(X) == pytest.approx([3])


def test_columns_that_sums_cannot_tell_apart():
    a, z = np.random.default_rng(0).normal(size=(2, 500))
    X, y = np.column_stack([a, a + 1e-8 * z]), a + z
    model = GDRegressor().partial_fit(X[:400], y[:400])
    assert model.score(X, y) == pytest.approx(1)
    with pytest.warns(fastgd.ConvergenceWarning, match="collinear"):
        assert model.partial_fit(X[400:], y[400:]).score(X, y) > 0.999


def test_a_change_of_rate_forgets_no_rows():
    X = gaussian(2000, 3)[0]
    y = X.sum(axis=1) * np.where(np.arange(2000) < 1990, 1, 5)
    model = GDRegressor(learning_rate=0.1).fit(X[:1990], y[:1990]).set_params(learning_rate="auto")
    assert_close(model.partial_fit(X[1990:], y[1990:]).coef_, np.ones(3), 0.2)
    model = GDRegressor()
    for rate, rows in ("auto", slice(900)), (0.1, slice(900, 1995)), ("auto", slice(1995, None)):
        model.set_params(learning_rate=rate).partial_fit(X[rows], y[rows])
    assert_close(theta(model), theta(GDRegressor().fit(X, y)), 1e-10)


def test_a_long_loss_curve_and_a_huge_cap():
    X, y = gaussian(40, 2)
    model = GDRegressor(learning_rate=0.01, max_iter=10**12, tol=1e-6).fit(X, y)
    assert model.n_iter_ > 1000
    assert (np.diff(model.loss_curve_[:1000]) < 0).all()


def test_warm_start():
    X, y = gaussian(40, 2)
    model = GDRegressor(learning_rate=0.1, max_iter=3, warm_start=True).fit(X, y).fit(X, y)
    assert_close(theta(model), theta(GDRegressor(learning_rate=0.1, max_iter=6).fit(X, y)), 1e-14)
    model.coef_, model.intercept_ = np.zeros(2), 0.0
    assert_close(theta(model.fit(X, y)), theta(GDRegressor("auto", 0.1, max_iter=3).fit(X, y)), 0)


@pytest.mark.parametrize("category", [fastgd.ConvergenceWarning, exceptions.ConvergenceWarning])
def test_the_warning_is_both_libraries(category):
    with pytest.warns(category) as caught:
        GDRegressor(max_iter=1, tol=1e-9).fit(*raw(40, 5))
    assert [warning.filename for warning in caught] == [__file__]


def test_jobs_and_random_states():
    X, y = gaussian(40, 2)
    options = {"method": "stochastic", "learning_rate": 0.1, "max_iter": 1}
    for make in int, np.random.RandomState, np.random.default_rng:
        fits = [GDRegressor(random_state=make(1), n_jobs=n, **options) for n in (None, 2, -1, -99)]
        assert len({tuple(model.fit(X, y).coef_) for model in fits}) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learning_rate": "constant"}, "Write the rate itself, such as learning_rate=0.01"),
        ({"learning_rate": "invscaling"}, "learning_rate=fastgd.schedules.InverseScaling"),
        ({"learning_rate": "optimal"}, 'Write learning_rate="auto"'),
        ({"learning_rate": "fast"}, "learning_rate must be"),
        ({"method": "sgd"}, "method must be one of"),
        ({"alpha": -1}, "alpha must be"),
        ({"l1_ratio": 1.5}, "l1_ratio must be from 0 to 1"),
        ({"max_iter": 0}, "max_iter must be at least 1"),
        ({"max_iter": 10**9}, "Leave it as None"),
        ({"batch_size": 0}, "batch_size must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"random_state": -1}, "random_state must be"),
    ],
)
def test_bad_parameters(options, message):
    for name in "fit", "partial_fit":
        with pytest.raises(ValueError, match=message):
            getattr(GDRegressor(**options), name)(*gaussian(9, 2))


def stored_models():
    """The estimators in stored/estimators-0.2.pickle."""
    X, y = raw(60, 4, density=0.7)
    models = GDRegressor(), GDRegressor(), GDRegressor("stochastic", 1e-7, random_state=0)
    forms = np.asarray, sparse.csr_array, np.asarray
    return [model.partial_fit(form(X), y) for model, form in zip(models, forms, strict=True)]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_estimators_stored_by_version_0_2_go_on():
    stored = (Path(__file__).parent / "stored" / "estimators-0.2.pickle").read_bytes()
    assert b"fastgd._" not in stored
    assert b"scipy" not in stored
    for old, new in zip(pickle.loads(stored), stored_models(), strict=True):
        chunk = raw(9, 4)
        assert_close(theta(old.partial_fit(*chunk)), theta(new.partial_fit(*chunk)), 1e-9)


def test_predict_keeps_to_n_jobs(monkeypatch):
    X, y = raw(40_000, 20)
    model, counts, real = GDRegressor(n_jobs=1).fit(X, y), [], fast_path.run_parallel

    def run_parallel(n_workers, *args):
        counts.append(n_workers)
        return real(n_workers, *args)

    monkeypatch.setattr(fast_path, "run_parallel", run_parallel)
    model.predict(X)
    model.predict(X.astype(int))
    assert set(counts) == {1}


def test_the_penalty_has_scikit_learns_name():
    models = [GDRegressor(), *(GDRegressor(alpha=1, l1_ratio=share) for share in (0, 0.5, 1))]
    assert [model.penalty for model in models] == [None, "l2", "elasticnet", "l1"]


def test_bad_lists_are_refused_in_scikit_learns_words():
    with pytest.raises(ValueError, match="Complex data not supported"):
        GDRegressor().fit([[1j], [2]], [1, 2])


def test_uneven_weights_scale_a_schedule_as_they_do_a_rate():
    X, y = gaussian(40, 2)
    models = [GDRegressor("stochastic", rate, random_state=0) for rate in (0.01, lambda t: 0.01)]
    for model in models:
        feed(model, X, y, 10, 1 + np.arange(40) // 10)
    assert_close(theta(models[1]), theta(models[0]), 1e-13)
