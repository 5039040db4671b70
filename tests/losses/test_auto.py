"""What "auto" promises: the optimal cost on raw columns, from every descent and source."""

import dask.array as da
import numpy as np
import pytest
from sklearn.linear_model import (
    GammaRegressor,
    LogisticRegression,
    PoissonRegressor,
    QuantileRegressor,
    TweedieRegressor,
)
from sklearn.svm import SVC

import fastgd
from fastgd import reference

from ..cases import assert_close
from .helpers import (
    DESCENTS,
    KINKED,
    LOSSES,
    SOURCES,
    assert_optimal,
    constant_cost,
    draw_targets,
    each_loss,
    fit,
    lowest_cost,
    problem,
    quiet,
    slow,
    some_weights,
    theta_of,
    true_cost,
)

TERMS = {
    "plain": {},
    "weights": {"sample_weight": some_weights(300)},
    "L1": {"l1": 0.02},
    "L2": {"l2": 0.05},
    "all": {"sample_weight": some_weights(300), "l1": 0.01, "l2": 0.01},
}
each_descent = pytest.mark.parametrize("descent", ["batch_descent", *slow(*DESCENTS[1:])])


def terms_for(name, terms):
    """The linear programme has no L2."""
    return {key: value for key, value in TERMS[terms].items() if key != "l2" or name not in KINKED}


@each_loss
@each_descent
@pytest.mark.parametrize("terms", TERMS)
def test_the_optimum(name, descent, terms):
    (X, y), terms = problem(name, raw=True), terms_for(name, terms)
    result = fit(X, y, LOSSES[name], descent, **terms)
    assert result.converged
    assert_optimal(result, X, y, **terms)


@each_loss
def test_the_reference(name):
    (X, y), terms = problem(name, raw=True), terms_for(name, "all")
    assert_optimal(fit(X, y, LOSSES[name], module=reference, **terms), X, y, **terms)


@each_loss
@pytest.mark.parametrize("terms", ["plain", "all"])
def test_without_an_intercept(name, terms):
    (X, y), terms = problem(name, raw=True), terms_for(name, terms)
    assert_optimal(fit(X, y, LOSSES[name], fit_intercept=False, **terms), X, y, **terms)


@pytest.mark.parametrize(
    ("name", "model", "terms"),
    [
        ("logistic", LogisticRegression(alpha=15, tol=1e-12), {"l2": 0.05}),
        ("poisson", PoissonRegressor(alpha=0.05, tol=1e-12), {"l2": 0.05}),
        ("gamma", GammaRegressor(alpha=0.05, tol=1e-12), {"l2": 0.05}),
        ("tweedie", TweedieRegressor(power=1.4, alpha=0.05, tol=1e-12), {"l2": 0.05}),
        ("quantile", QuantileRegressor(quantile=0.3, alpha=0.03), {"l1": 0.03}),
        ("hinge", SVC(kernel="linear", C=1 / 15, tol=1e-9), {"l2": 0.05}),
    ],
)
def test_scikit_learn(gd, name, model, terms):
    X, y = problem(name)
    theirs, result = theta_of(model.fit(X, y)), fit(X, y, LOSSES[name], module=gd, **terms)
    assert_optimal(result, X, y, lowest=true_cost(LOSSES[name], X, theirs, y, **terms), **terms)
    assert_close(result.theta, theirs, 1e-3 if name in KINKED else 1e-6)


@each_loss
def test_a_large_l1_leaves_exact_zeros(name):
    X, y = problem(name)
    result = fit(X, y, LOSSES[name], l1=10.0)
    assert not result.coef.any()
    assert_optimal(result, X, y, l1=10.0)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["logistic", "tweedie", "huber", "quantile", "hinge"])
@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("has_room", [True, False], ids=["within the budget", "past it"])
def test_sources(name, source, has_room, tune, tmp_path):
    X, y = problem(name, density=0.6)
    X *= np.geomspace(0.1, 1000, 5)
    tune(stats_entries=100 * has_room)
    data = SOURCES[source](X, tmp_path)
    is_quick = source in ("dense", "csr", "map") or (name == "logistic" and has_room)
    for terms in TERMS["weights"], *[terms_for(name, "all")] * is_quick:
        assert_optimal(fit(data, y, LOSSES[name], **terms), X, y, **terms)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["csr", "map", "dask", "device"])
@pytest.mark.parametrize("loss", ["poisson", "huber"])
def test_minibatches_on_sources(source, loss, tmp_path):
    X, y = problem(loss, density=0.6)
    result = fit(SOURCES[source](X, tmp_path), y, loss, "minibatch_descent")
    assert_optimal(result, X, y)


@each_loss
def test_past_the_budget(name, tune):
    tune(stats_entries=0)
    X, y = problem(name, d=12, raw=True)
    assert_optimal(fit(X, y, LOSSES[name]), X, y)


@each_loss
def test_more_columns_than_rows(name):
    X, y = problem(name, 25, 60)
    terms = {"l1": 0.02} if name in KINKED else {"l2": 1e-3}
    assert_optimal(fit(X, y, LOSSES[name], **terms), X, y, **terms)


@each_loss
def test_columns_that_add_nothing(name):
    X, y = problem(name, raw=True)
    more = np.column_stack([X, X[:, 1], np.zeros(300), np.full(300, 7.0), X[:, 3] - X[:, 4]])
    assert_optimal(fit(more, y, LOSSES[name]), more, y, lowest=lowest_cost(LOSSES[name], X, y))


@pytest.mark.slow
@each_loss
def test_float32(name):
    X, y = (array.astype(np.float32) for array in problem(name, raw=True))
    result = fit(X, y, LOSSES[name])
    assert result.theta.dtype == result.predict(X).dtype == np.float32
    assert_optimal(result, X, y, bound=1e-4 if name in KINKED else 1e-6)


@pytest.mark.slow
@each_loss
@pytest.mark.parametrize("has_rare_column", [False, True])
def test_enough_rows_for_a_sample(name, has_rare_column):
    X, y = problem(name, 30_000, 4, raw=True)
    if has_rare_column:
        rows = [*np.flatnonzero(y > np.median(y) / 2)[:3], *np.flatnonzero(y == y.min())[:1]]
        X = np.column_stack([X, np.isin(np.arange(len(y)), rows)])
    assert_optimal(fit(X, y, LOSSES[name]), X, y)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["logistic", "poisson", "gamma", "huber"])
def test_heavy_tails_and_weights_in_enough_rows_for_a_sample(name):
    rng = np.random.default_rng(0)
    X, weights = rng.lognormal(0, 2, (40_000, 4)), rng.lognormal(0, 3, 40_000)
    y = draw_targets(name, np.log(X) @ [0.2, -0.2, 0.1, 0], rng)
    result = fit(X, y, LOSSES[name], sample_weight=weights)
    assert_optimal(result, X, y, sample_weight=weights)


@pytest.mark.parametrize("m", [100, 101, *slow(30_000)])
@each_descent
def test_the_chosen_delta_fits_the_final_residuals(m, descent):
    X, y = problem("huber", m, raw=True)
    result = fit(X, y, "huber", descent)
    median = np.median(np.abs(result.predict(X) - y))
    assert result.loss.delta == pytest.approx(1.345 * median / 0.6745, rel=1e-4)
    assert_optimal(result, X, y)


def test_the_chosen_delta_counts_weights_as_repeats(gd):
    (X, y), counts = problem("huber"), some_weights(300).astype(int)
    weighted = fit(X, y, "huber", module=gd, sample_weight=counts)
    repeated = fit(X.repeat(counts, axis=0), y.repeat(counts), "huber", module=gd)
    assert weighted.loss.delta == pytest.approx(repeated.loss.delta, rel=1e-7)


@pytest.mark.parametrize("loss", ["poisson", "gamma", "huber", "quantile"])
@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_the_units_of_y_do_not_matter(loss, unit):
    X, y = problem(loss, raw=True)
    assert_close(fit(X, unit * y, loss).predict(X) / unit, fit(X, y, loss).predict(X), 1e-4)


@pytest.mark.parametrize("loss", ["huber", "quantile"])
def test_the_origin_of_y_does_not_matter(loss):
    X, y = problem(loss)
    assert_close(fit(X, y + 1e7, loss).coef, fit(X, y, loss).coef, 1e-3)


@pytest.mark.parametrize("name", [name for name in LOSSES if name not in KINKED])
@each_descent
def test_tol(name, descent):
    X, y = problem(name)
    for tol in 1e-2, 1e-11:
        result = fit(X, y, LOSSES[name], descent, tol=tol)
        gradient = reference.batch_gradient(
            X, result.theta, y, loss=result.loss, fit_intercept=True
        )
        assert result.converged
        assert result.gradient_norm == pytest.approx(np.linalg.norm(gradient), abs=1e-14)
        assert result.gradient_norm <= tol


def test_a_tol_that_is_not_met_warns():
    with pytest.warns(fastgd.ConvergenceWarning):
        result = fit(*problem("poisson"), "poisson", tol=1e-12, n_iterations=1)
    assert not result.converged


@pytest.mark.parametrize("loss", [*LOSSES.values(), "huber"], ids=str)
@pytest.mark.parametrize("n_iterations", [0, 1, 3, 150, None])
@each_descent
def test_histories_hold_true_costs(loss, n_iterations, descent):
    (X, y), start = problem(getattr(loss, "name", loss), 60), np.full(6, 0.2)
    result = fit(X, y, loss, descent, n_iterations=n_iterations, theta0=start, l2=0.01, history=1)
    history = result.history
    assert n_iterations in (None, result.n_iterations)
    np.testing.assert_array_equal(history.iteration, np.arange(result.n_iterations + 1))
    np.testing.assert_array_equal(history.theta[[0, -1]], [start, result.theta])
    every = slice(None, None, 1 + result.n_iterations // 20)
    costs = [true_cost(result.loss, X, theta, y, l2=0.01) for theta in history.theta[every]]
    assert_close(history.cost[every], costs, 1e-12)
    assert result.cost == pytest.approx(true_cost(result.loss, X, result.theta, y, l2=0.01))


@each_loss
@pytest.mark.parametrize("size", [0.01, -1e3, 1e30])
def test_any_start(name, size):
    X, y = problem(name, raw=True)
    assert_optimal(fit(X, y, LOSSES[name], theta0=np.full(6, size)), X, y)


@each_loss
def test_a_start_at_the_optimum_is_not_lost(name):
    X, y = problem(name, raw=True)
    best = fit(X, y, LOSSES[name])
    again = fit(X, y, LOSSES[name], theta0=best.theta, n_iterations=1)
    assert again.cost - best.cost <= 1e-6 * constant_cost(best.loss, y)


@each_loss
def test_resume(name):
    X, y = problem(name, raw=True)
    first = fit(X, y, LOSSES[name], n_iterations=2)
    assert_optimal(fit(X, y, LOSSES[name], resume=first), X, y)


@pytest.mark.parametrize(
    ("loss", "options", "most"),
    [
        ("logistic", {}, 15),
        ("poisson", {}, 15),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [("logistic", {"l1": 1e-3}, 30), ("huber", {}, 50), ("quantile", {}, 100)]
        ),
    ],
)
def test_few_passes_on_dask(loss, options, most):
    (X, y), reads = problem(loss, 30_000, raw=True), []

    def read(block):
        reads.append(len(block))
        return block

    lazy = da.from_array(X, (15_000, -1)).map_blocks(read, meta=X[:0])
    with quiet():
        result = fit(lazy, y, loss, **options)
    assert result.converged
    assert result.cost == pytest.approx(fit(X, y, loss, **options).cost, rel=1e-4)
    assert sum(reads) / len(y) <= most
