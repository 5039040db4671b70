"""Several outputs at a given rate: the textbook's updates, for each target as if it were alone."""

import pickle
import re

import numpy as np
import pytest
from scipy import sparse

import fastgd
from fastgd import reference

from ..cases import assert_close, assert_identical, ctrl_c_after
from ..losses.helpers import DESCENTS, fit, slow, some_weights
from .helpers import ALL_LOSSES, cost_and_gradient, problem

OPTIONS = {
    "plain": {"fit_intercept": False},
    "schedule": {"learning_rate": lambda t: 0.02 / (1 + 0.1 * t), "l2": 0.3},
    "momentum": {"momentum": 0.5, "learning_rate": 0.005, "l1": 0.03, "l2": 0.1},
    "weights": {"sample_weight": some_weights(150), "l1": 0.05},
    "positive": {"positive": True, "l1": 0.01, "l2": 0.1},
}
LAYOUTS = {"C": np.asarray, "F": np.asfortranarray, "csr": sparse.csr_array}
each_descent = pytest.mark.parametrize("method", DESCENTS)


@each_descent
@pytest.mark.parametrize("name", ["squared", "softmax", *slow("poisson", "hinge")])
@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("layout", ["C", "csr"])
@pytest.mark.slow_if(lambda layout, options: layout == "csr" and options != "momentum")
def test_the_textbooks_updates(method, name, options, layout):
    X, Y = problem(name, d=9, density=0.4)
    A, loss = LAYOUTS[layout](X), ALL_LOSSES[name]
    given = {"learning_rate": 0.02, "n_iterations": 170, "history": 40} | OPTIONS[options]
    fast, plain = fit(A, Y, loss, method, **given), fit(X, Y, loss, method, reference, **given)
    assert_close(fast.history.theta, plain.history.theta, 1e-9)
    assert_close(fast.history.cost, plain.history.cost, 1e-9)
    assert fast.gradient_norm == pytest.approx(plain.gradient_norm, abs=1e-9)
    terms = {key: given[key] for key in ("sample_weight", "l1", "l2") if key in given}
    assert fast.cost == pytest.approx(cost_and_gradient(loss, X, fast.theta, Y, **terms)[0])
    if name != "softmax":
        alone = [fit(X, y, loss, method, reference, **given).theta for y in Y.T]
        assert_close(fast.theta, np.column_stack(alone), 1e-9)


@pytest.mark.parametrize("name", ["squared", "softmax"])
@pytest.mark.parametrize("sampling", ["shuffle", "random", "sequential"])
@pytest.mark.parametrize("size", [1, 7, 149, 1000])
def test_samplings(name, sampling, size):
    X, Y = problem(name, k=10)
    given = {"learning_rate": 0.02, "n_epochs": 2, "sampling": sampling, "batch_size": size}
    fast, plain = (fit(X, Y, name, "minibatch_descent", gd, **given) for gd in (fastgd, reference))
    assert_close(fast.theta, plain.theta, 1e-9)


@each_descent
@pytest.mark.parametrize("name", ["squared", "softmax"])
@pytest.mark.parametrize("layout", ["C", *slow("csr")])
def test_a_pickled_run_resumes(gd, method, name, layout):
    X, Y = problem(name, d=40, density=0.2)
    X[:, 5:] = 0
    X, given = LAYOUTS[layout](X), OPTIONS["momentum"]
    first = pickle.loads(pickle.dumps(fit(X, Y, name, method, gd, n_iterations=37, **given)))
    rest = getattr(gd, method)(
        X, Y, loss=name, fit_intercept=True, n_iterations=150, resume=first, **given
    )
    assert rest.n_iterations == 187
    assert_close(rest.theta, fit(X, Y, name, method, gd, n_iterations=187, **given).theta, 1e-10)


def test_resuming_with_other_targets_is_refused():
    X, Y = problem()
    first = fastgd.batch_descent(X, Y, learning_rate=0.1, n_iterations=3)
    for other in Y[:, :2], Y[:, 0]:
        with pytest.raises(ValueError, match="resume"):
            fastgd.batch_descent(X, other, learning_rate=0.1, n_iterations=3, resume=first)


@pytest.mark.parametrize("name", ["squared", "logistic", "softmax"])
def test_tol_is_on_the_whole_gradient(gd, name):
    X, Y = problem(name)
    result = fit(X, Y, name, module=gd, learning_rate=0.5, tol=1e-4, history=True)
    last, before = (
        np.linalg.norm(cost_and_gradient(result.loss, X, theta, Y)[1])
        for theta in result.history.theta[:-3:-1]
    )
    assert result.converged
    assert last <= 1e-4 < before
    assert result.gradient_norm == pytest.approx(last)


@pytest.mark.parametrize("method", ["batch_descent", "minibatch_descent"])
def test_a_small_target_converges_beside_a_large_one(gd, method):
    X = problem()[0] * [1, 1, 1, 1, 0.3]
    theta = np.column_stack([[1e9, 0, 0, 0, 0], [0, 0, 0, 0, 1e-9], np.zeros(5)])
    result = fit(X, X @ theta, "squared", method, gd, learning_rate=0.3, fit_intercept=False)
    assert result.converged
    for found, expected in zip(result.theta.T, theta.T, strict=True):
        assert_close(found, expected, 1e-4)


@each_descent
@pytest.mark.parametrize("name", ["squared", "poisson"])
def test_divergence(gd, method, name):
    X, Y = problem(name)
    with pytest.raises(fastgd.DivergenceError, match="learning_rate") as caught:
        fit(X, Y, name, method, gd, learning_rate=30.0, n_epochs=500, history=True)
    result = caught.value.result
    assert result.diverged
    assert result.theta.shape == result.history.theta.shape[1:] == (6, 3)
    assert np.isfinite(result.theta).all()


def test_divergence_names_the_rate_that_one_target_would():
    X, Y = problem()
    rates = []
    for y in Y, Y[:, 0]:
        with pytest.raises(fastgd.DivergenceError) as caught:
            fit(X, y, "squared", learning_rate=30.0)
        rates.append(re.findall(r"\d\.\d+", str(caught.value))[-1])
    assert rates[0] == rates[1]


@each_descent
@pytest.mark.parametrize("name", ["squared", "softmax"])
@pytest.mark.parametrize("rate", [0.01, *slow("auto")])
@pytest.mark.parametrize("layout", ["C", *slow("F", "csr")])
@pytest.mark.usefixtures("as_if_large")
def test_threads_change_no_bit(method, name, rate, layout):
    X, Y = problem(name, 700, 21, 5, density=0.5)
    given = {"learning_rate": rate, "l2": 0.01} | ({} if rate == "auto" else {"n_epochs": 2})
    runs = [fit(LAYOUTS[layout](X), Y, name, method, n_threads=n, **given) for n in (1, 3)]
    assert_identical(*runs)
    assert_close(runs[0].coef, fit(X, Y, name, method, reference, **given).coef, 1e-4)


@each_descent
@pytest.mark.parametrize("name", ["squared", *slow("softmax")])
def test_ctrl_c_carries_the_run_so_far(method, name):
    X, Y = problem(name)
    given = {"learning_rate": 1e-8, "history": 10**7}
    fit(X, Y, name, method, n_iterations=3000, **given)  # compile first
    with ctrl_c_after(0.15) as caught:
        fit(X, Y, name, method, n_iterations=10**12, **given)
    result = caught.value.result
    unbroken = fit(X, Y, name, method, n_iterations=result.n_iterations, **given)
    assert_close(result.theta, unbroken.theta, 1e-9)


@pytest.mark.parametrize("rate", [0.01, "auto"])
@pytest.mark.parametrize(
    ("name", "value"), [("squared", np.nan), ("squared", np.inf), ("poisson", -1), ("logistic", 2)]
)
def test_a_bad_target_is_found(descent, rate, name, value):
    X, Y = problem(name)
    Y[43, 2] = value
    with pytest.raises(ValueError, match="row 43"):
        descent(X, Y, loss=name, learning_rate=rate, n_epochs=2)
