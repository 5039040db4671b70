"""At a given rate, the update is the textbook's."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import SGDClassifier, SGDRegressor

import fastgd
from fastgd import losses, reference

from ..cases import assert_close, assert_identical
from .helpers import (
    DESCENTS,
    LOSSES,
    SOURCES,
    each_loss,
    feed,
    fit,
    model_for,
    problem,
    quiet,
    slow,
    some_weights,
    theta_of,
    true_cost,
)

OPTIONS = {
    "plain": {},
    "no intercept": {"fit_intercept": False},
    "momentum and L2": {"momentum": 0.6, "l2": 0.1},
    "schedule": {"learning_rate": lambda t: 0.01 / (1 + t / 30)},
    "L1 and L2": {"l1": 0.05, "l2": 0.1},
    "weights": {"sample_weight": some_weights(70), "l1": 0.02, "momentum": 0.3},
}
each_descent = pytest.mark.parametrize("descent", DESCENTS)


def assert_same_history(name, descent, convert, options, d=5, tolerance=1e-9):
    X, y = problem(name, 70, d, density=min(0.7, 6 / d))
    options = {"learning_rate": 0.01, "n_epochs": 4, "history": 3} | options
    fast = fit(convert(X), y, LOSSES[name], descent, **options)
    plain = fit(X, y, LOSSES[name], descent, reference, **options)
    np.testing.assert_array_equal(fast.history.iteration, plain.history.iteration)
    assert_close(fast.history.theta, plain.history.theta, tolerance)
    assert_close(fast.history.cost, plain.history.cost, tolerance)
    assert_close(fast.gradient_norm, plain.gradient_norm, tolerance)
    assert (fast.loss, fast.solver) == (plain.loss, plain.solver)


@each_descent
@pytest.mark.parametrize("options", ["plain", "no intercept", "schedule", *slow(*[*OPTIONS][2::2])])
def test_histories(descent, options):
    for name in LOSSES:
        for d in 2, 5, 37:
            assert_same_history(name, descent, np.asarray, OPTIONS[options], d)


@pytest.mark.slow
@each_descent
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_weighted_histories(descent, convert):
    for name in LOSSES:
        assert_same_history(name, descent, convert, OPTIONS["weights"])


@pytest.mark.slow
@each_descent
@pytest.mark.parametrize("options", ["plain", "L1 and L2"])
def test_sparse_histories(descent, options):
    for name in LOSSES:
        assert_same_history(name, descent, sparse.csr_array, OPTIONS[options], 200)


@pytest.mark.slow
@each_descent
@pytest.mark.parametrize("source", ["map", "dask", "device"])
def test_histories_on_sources(descent, source, tmp_path):
    options = {"n_epochs": 1, "history": 20}
    options |= {} if descent == "batch_descent" else {"sampling": "sequential"}
    for name in "logistic", "tweedie", "quantile":
        (folder := tmp_path / name).mkdir()
        assert_same_history(name, descent, lambda X, at=folder: SOURCES[source](X, at), options)


@each_descent
@each_loss
def test_resume(descent, name):
    X, y = problem(name, 70)
    options = OPTIONS["schedule"] | {"loss": LOSSES[name], "fit_intercept": True}
    first, whole = (fit(X, y, descent=descent, n_iterations=n, **options) for n in (11, 100))
    rest = getattr(fastgd, descent)(X, y, n_iterations=89, resume=first, **options)
    assert_close(rest.theta, whole.theta, 1e-13)


@each_descent
@pytest.mark.parametrize("rate", [0.01, *slow("auto")])
@pytest.mark.usefixtures("as_if_large")
def test_history_and_threads_change_no_bit(descent, rate):
    for name, loss in LOSSES.items():
        X, y = problem(name, 500)
        options = {"learning_rate": rate, "n_epochs": 3}
        first = fit(X, y, loss, descent, n_threads=1, **options)
        for change in {"n_threads": 2}, {"history": 7}, {"history": "epoch"}:
            assert_identical(first, fit(X, y, loss, descent, **options | change))


@pytest.mark.parametrize(
    ("loss", "kind", "theirs", "scale"),
    [
        ("logistic", SGDClassifier, {"loss": "log_loss"}, 1),
        ("hinge", SGDClassifier, {"loss": "hinge"}, 1),
        ("squared_hinge", SGDClassifier, {"loss": "squared_hinge"}, 1),
        (losses.Huber(0.8), SGDRegressor, {"loss": "huber", "epsilon": 0.8}, 1),
        ("quantile", SGDRegressor, {"loss": "epsilon_insensitive", "epsilon": 0}, 2),
    ],
)
@pytest.mark.parametrize("alpha", [0.0, 0.05])
def test_scikit_learn_without_shuffling(loss, kind, theirs, scale, alpha):
    X, y = problem(getattr(loss, "name", loss))
    settings = {"learning_rate": "constant", "shuffle": False, "max_iter": 3, "tol": None}
    model = kind(eta0=0.01, alpha=alpha, **theirs, **settings).fit(X, y)
    options = {"learning_rate": 0.01 * scale, "l2": alpha / scale, "sampling": "sequential"}
    result = fit(X, y, loss, "stochastic_descent", n_epochs=3, **options)
    assert_close(result.theta, theta_of(model), 1e-12)


@each_loss
def test_a_stream_is_one_run(name):
    X, y = problem(name)
    rate = OPTIONS["schedule"]["learning_rate"]
    model = feed(model_for(name, learning_rate=rate, alpha=0.1), X, y, 50)
    options = {"learning_rate": rate, "l2": 0.1, "sampling": "sequential", "n_epochs": 1}
    result = fit(X, y, LOSSES[name], "minibatch_descent", reference, batch_size=50, **options)
    assert_close(theta_of(model), result.theta, 1e-12)
    assert not model.is_exact_


@pytest.mark.parametrize("name", ["logistic", "poisson", "gamma", "huber", "squared_hinge"])
def test_a_run_until_converged_ends_at_the_optimum(gd, name):
    X, y = problem(name)
    result = fit(X, y, LOSSES[name], module=gd, learning_rate=0.2)
    assert result.converged
    assert_close(result.theta, fit(X, y, LOSSES[name]).theta, 1e-4)


@each_loss
@each_descent
def test_a_rate_that_is_far_too_large_is_loud(gd, name, descent):
    X, y = problem(name, raw=True)
    with pytest.raises(fastgd.DivergenceError, match="rate") as caught:
        fit(X, y, LOSSES[name], descent, gd, learning_rate=0.1, n_epochs=3, history="epoch")
    assert caught.value.result.diverged
    assert caught.value.result.loss == LOSSES[name]
    assert np.isfinite(caught.value.result.theta).all()


@each_loss
def test_a_stream_at_a_rate_that_is_far_too_large_is_loud(name):
    with pytest.raises(fastgd.DivergenceError):
        feed(model_for(name, learning_rate=0.1), *problem(name, 1000, raw=True), 100)


@each_loss
def test_a_distant_start_is_not_divergence(name):
    X, y = problem(name)
    start = np.full(6, 0.6 if name in ("poisson", "gamma", "tweedie") else 300.0)
    with quiet():
        result = fit(X, y, LOSSES[name], learning_rate=1e-3, n_iterations=20, theta0=start)
    assert result.cost < true_cost(LOSSES[name], X, start, y)
