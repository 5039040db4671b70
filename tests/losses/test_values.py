"""Each loss's value and gradient, and the vector functions under them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastgd
from fastgd import losses, reference
from fastgd._kernels.runtime.access import load, store
from fastgd._kernels.runtime.elementary import exp, log
from fastgd._kernels.runtime.jit import kernel
from fastgd._kernels.runtime.simd import LANES

from ..cases import assert_close
from .helpers import LOSSES, SOURCES, each_loss, problem, row_terms, slow, some_weights, true_cost

LAYOUTS = {
    "C": lambda X: X,
    "F": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "csr": sparse.csr_array,
}


@kernel
def apply_exp_and_log(x, exps, logs):
    for start in range(0, len(x), LANES):
        store(exps, start, exp(load(x, start)))
        store(logs, start, log(load(x, start)))


def exp_and_log(x):
    padded = np.append(x, np.ones(-len(x) % LANES))
    apply_exp_and_log(padded, *(out := np.empty((2, len(padded)))))
    return out[:, : len(x)]


def test_exp_over_its_whole_range():
    tiny = np.geomspace(1e-300, 1, 5000)
    x = np.concatenate([np.linspace(-750, 709.78, 200_001), tiny, -tiny])
    assert (np.abs(exp_and_log(x)[0] - np.exp(x)) <= 2 * np.spacing(np.exp(x))).all()
    special = [np.nan, np.inf, -np.inf, 0.0, -0.0, 709.79, 1e308, -1e308]
    assert_array_equal(exp_and_log(special)[0], [np.nan, np.inf, 0, 1, 1, np.inf, np.inf, 0])


def test_log_over_the_normal_numbers():
    near, limits = np.geomspace(1e-16, 0.9, 20_000), np.finfo(float)
    x = np.concatenate([np.geomspace(limits.tiny, 1e308, 200_000), 1 + near, 1 - near])
    x = np.append(x, [limits.max, 1.0, 2**0.5, 0.5**0.5])
    assert (np.abs(exp_and_log(x)[1] - np.log(x)) <= 4 * np.spacing(np.abs(np.log(x)))).all()
    assert not np.isfinite(exp_and_log([np.nan, np.inf])[1]).any()


@pytest.mark.parametrize("y", [5e-324, 1e-310, 1e-300, 1e300])
def test_a_gamma_target_of_any_size(gd, y):
    expected = y - 1 - np.log(y)
    assert gd.cost([[1.0]], [0.0], [y], loss="gamma") == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize(
    "loss",
    [*LOSSES.values(), losses.Tweedie(1), losses.Tweedie(2), losses.Quantile(0.999)],
    ids=repr,
)
def test_single_rows_against_scikit_learn(gd, loss):
    ys = {"logistic": [0, 1, 0.25], "hinge": [0, 1], "squared_hinge": [0, 1]}.get(
        loss.name, [1e-3, 0.7, 3, 1e6] + [0] * (getattr(loss, "power", 1) < 2)
    )
    for y in ys:
        for z in -300, -40, -1.5, -1e-9, 0.1, 0.9, 1.1, 7, 40, 300:
            (value,), (derivative,) = row_terms(loss, [z], [y])
            row, theta, target = np.ones((1, 1)), np.array([z], float), np.array([y], float)
            # A deviance is a difference of terms as large as y, in the oracle too.
            close = {"rel": 1e-11, "abs": 1e-16 + 1e-15 * y * hasattr(loss, "power")}
            assert gd.cost(row, theta, target, loss=loss) == pytest.approx(value, **close)
            for gradient in gd.batch_gradient, gd.stochastic_gradient:
                assert gradient(row, theta, target, loss=loss) == pytest.approx(derivative, **close)


@pytest.mark.parametrize(("near", "limit"), [(1 + 1e-9, "poisson"), (2 - 1e-9, "gamma")])
def test_tweedie_is_continuous_in_its_power(gd, near, limit):
    X, y = problem("gamma")
    costs = [gd.cost(X, np.full(5, 0.1), y, loss=loss) for loss in (losses.Tweedie(near), limit)]
    assert costs[0] == pytest.approx(costs[1], rel=1e-6)


@each_loss
def test_finite_differences(name):
    X, y = problem(name, 41)
    theta = np.random.default_rng(0).normal(0, 0.3, 6)
    terms = {"fit_intercept": True, "sample_weight": some_weights(41), "l2": 0.3}
    cost = fastgd.cost(X, theta, y, loss=LOSSES[name], l1=0.2, **terms)
    assert cost == pytest.approx(true_cost(LOSSES[name], X, theta, y, some_weights(41), 0.2, 0.3))
    terms["loss"] = LOSSES[name]
    slopes = [
        (fastgd.cost(X, theta + step, y, **terms) - fastgd.cost(X, theta - step, y, **terms)) / 2e-6
        for step in 1e-6 * np.eye(6)
    ]
    assert_close(fastgd.batch_gradient(X, theta, y, **terms), slopes, 1e-7)


@pytest.mark.parametrize("has_terms", [False, True], ids=["plain", "with terms"])
@pytest.mark.parametrize("layout", ["C", *slow("F", "float32", "csr")])
def test_kernels_against_the_reference(layout, has_terms):
    tolerance = 1e-5 if layout == "float32" else 1e-12
    for name, loss in LOSSES.items():
        for m, d in (2, 3), (7, 2), (37, 7), (45, 16), (9, 30), (1025, 3), (290, 131):
            X, y = problem(name, m, d, density=0.8)
            X, rng = LAYOUTS[layout](X), np.random.default_rng(m)
            y, theta = y.astype(X.dtype), rng.normal(0, d**-0.5, d + has_terms).astype(X.dtype)
            terms = {"loss": loss} | ({"fit_intercept": True, "l2": 0.2} if has_terms else {})
            many = terms | ({"sample_weight": some_weights(m) + np.eye(m)[0]} if has_terms else {})
            for function, arguments, options in [
                ("cost", (X, theta, y), many),
                ("batch_gradient", (X, theta, y), many),
                ("minibatch_gradient", (X, theta, y, rng.integers(-m, m, 19)), many),
                (
                    "stochastic_gradient",
                    (X[[1]], theta, y[1]),
                    terms | ({"sample_weight": 1.7} if has_terms else {}),
                ),
            ]:
                fast, plain = (
                    getattr(gd, function)(*arguments, **options) for gd in (fastgd, reference)
                )
                assert np.asarray(fast).dtype == np.asarray(plain).dtype
                assert_close(fast, plain, tolerance)


@each_loss
def test_the_three_gradients_agree(gd, name):
    X, y = problem(name, 12)
    theta, weights = np.linspace(-0.3, 0.3, 6), some_weights(12)
    terms = {"loss": LOSSES[name], "fit_intercept": True, "l2": 0.4}
    rows = [
        gd.stochastic_gradient(x, theta, target, sample_weight=weight, **terms)
        for x, target, weight in zip(X, y, weights / weights.mean(), strict=True)
    ]
    terms["sample_weight"] = weights
    assert_close(gd.batch_gradient(X, theta, y, **terms), np.mean(rows, axis=0), 1e-13)
    assert_close(gd.minibatch_gradient(X, theta, y, slice(5), **terms), np.mean(rows[:5], 0), 1e-13)


@pytest.mark.parametrize("source", ["map", "dask", "device"])
def test_gradients_on_sources(source, tmp_path):
    for name, loss in LOSSES.items():
        (X, y), theta = problem(name, 50), np.linspace(-0.3, 0.3, 6)
        terms = {"loss": loss, "fit_intercept": True, "sample_weight": some_weights(50), "l2": 0.1}
        (folder := tmp_path / name).mkdir()
        data = SOURCES[source](X, folder)
        for function in fastgd.cost, fastgd.batch_gradient:
            found = function(data, theta, y, **terms)
            found = [float(found[j]) for j in range(6)] if function is not fastgd.cost else found
            assert_close(found, function(X, theta, y, **terms), 1e-12)


def test_scores_of_a_thousand(gd):
    X, theta = np.array([[1.0], [-1.0], [1.0], [-1.0]]), np.array([1000.0])
    y = np.array([1.0, 0.0, 0.0, 1.0])
    assert gd.cost(X, theta, y, loss="logistic") == 500
    assert gd.cost(X[:2], theta, y[:2], loss="logistic") == 0
    assert_allclose(gd.batch_gradient(X, theta, y, loss="logistic"), [0.5])
    with np.errstate(over="ignore"):
        for name in "poisson", "tweedie":
            assert gd.cost(X, 3 * theta, y, loss=LOSSES[name]) == np.inf
            assert gd.cost(X[1:2], 3 * theta, y[1:2], loss=LOSSES[name]) == 0


@each_loss
@pytest.mark.parametrize("where", ["X", "theta", "y"])
def test_nan_passes_through_costs_and_gradients(gd, name, where):
    X, y = problem(name, 20)
    arguments = {"X": X, "theta": np.full(5, 0.1), "y": y}
    arguments[where].flat[3] = np.nan
    assert np.isnan(gd.cost(**arguments, loss=LOSSES[name]))
    assert np.isnan(gd.batch_gradient(**arguments, loss=LOSSES[name])).all()
