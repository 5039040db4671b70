"""Each update rule equals PyTorch's and the NumPy reference's, and keeps its state."""

import dataclasses
import pickle
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Lasso

import fastgd
from fastgd import ConvergenceWarning, DivergenceError, GDClassifier, GDRegressor, reference
from fastgd.optimizers import SGD, AdaGrad, Adam, Nesterov, RMSProp
from fastgd.schedules import Cosine, InverseScaling, Step

from ..cases import assert_close, assert_identical, feed, gaussian, theta
from ..losses.helpers import DESCENTS, SOURCES, fit, slow, some_weights
from ..outputs.helpers import ALL_LOSSES, LOSSES, problem

# Our options, and PyTorch's class with its own.
TWINS = {
    "momentum": ({"momentum": 0.6}, "SGD", {"momentum": 0.6}),
    "nesterov": (
        {"optimizer": "nesterov", "momentum": 0.6},
        "SGD",
        {"momentum": 0.6, "nesterov": True},
    ),
    "adagrad": ({"optimizer": "adagrad"}, "Adagrad", {}),
    "rmsprop": ({"optimizer": "rmsprop"}, "RMSprop", {}),
    "adam": ({"optimizer": "adam"}, "Adam", {}),
    "other adagrad": ({"optimizer": AdaGrad(0.1)}, "Adagrad", {"eps": 0.1}),
    "other rmsprop": (
        {"optimizer": RMSProp(0.8, 0.05), "momentum": 0.5},
        "RMSprop",
        {"alpha": 0.8, "eps": 0.05, "momentum": 0.5},
    ),
    "other adam": (
        {"optimizer": Adam((0.5, 0.9), 0.05)},
        "Adam",
        {"betas": (0.5, 0.9), "eps": 0.05},
    ),
    "forgetful adam": (
        {"optimizer": Adam((0, 0), 0.5)},
        "Adam",
        {"betas": (0.0, 0.0), "eps": 0.5},
    ),
}
RULES = {name: twin[0] for name, twin in TWINS.items()}
OPTIONS = {
    "plain": {},
    "no intercept": {"fit_intercept": False},
    "schedule and L2": {"learning_rate": InverseScaling(0.01), "l2": 0.1},
    "L1": {"l1": 0.05},
    "L1 and a schedule": {"l1": 0.05, "learning_rate": Step(0.01, 0.7, 9)},
    "L1 and L2": {"l1": 0.05, "l2": 0.1},
    "positive": {"positive": True},
    "positive and L1": {"positive": True, "l1": 0.02},
}
each_descent = pytest.mark.parametrize("descent", DESCENTS)
each_rule = pytest.mark.parametrize("rule", RULES)


def data(name="squared", m=70, d=5, k=1, density=1.0):
    X, y = problem(name, m, d, k, density=density)
    return X, y[:, 0] if k == 1 else y


def assert_same_history(X, y, loss, descent, convert=np.asarray, tolerance=1e-9, **options):
    options = {"learning_rate": 0.01, "n_epochs": 3, "history": 3} | options
    fast = fit(convert(X), y, loss, descent, **options)
    plain = fit(X, y, loss, descent, reference, **options)
    np.testing.assert_array_equal(fast.history.iteration, plain.history.iteration)
    assert_close(fast.history.theta, plain.history.theta, tolerance)
    assert_close(fast.history.cost, plain.history.cost, tolerance)
    assert fast.solver == plain.solver


@pytest.mark.needs("torch")
@each_descent
@each_rule
@pytest.mark.parametrize("name", ["squared", "logistic", "softmax"])
@pytest.mark.parametrize(("rate", "l2"), [(0.01, 0.0), (Cosine(0.02, 60), 0.2)])
def test_pytorch(descent, rule, name, rate, l2):
    import torch
    from torch.nn import functional

    X, y = data(name, 30, k=3 if name == "softmax" else 1)
    size, options = {"batch_descent": 30, "stochastic_descent": 1}.get(descent, 8), {}
    if descent != "batch_descent":
        options = {"sampling": "sequential"} | ({"batch_size": size} if size > 1 else {})
    ours, kind, theirs = TWINS[rule]
    options |= {"learning_rate": rate, "l2": l2, "n_iterations": 70, "history": True}
    start = np.random.default_rng(0).normal(size=(6, 3) if name == "softmax" else 6)
    result = fit(X, y, name, descent, theta0=start, **ours, **options)

    intercept, coef = (torch.tensor(part, requires_grad=True) for part in (start[:1], start[1:]))
    groups = [{"params": [intercept]}, {"params": [coef], "weight_decay": l2}]
    optimizer = getattr(torch.optim, kind)(groups, lr=1.0, **theirs)
    loss = {
        "squared": lambda z, y: functional.mse_loss(z, y) / 2,
        "logistic": functional.binary_cross_entropy_with_logits,
        "softmax": functional.cross_entropy,
    }[name]
    batches = list(zip(torch.tensor(X).split(size), torch.tensor(y).split(size), strict=True))
    expected = [start]
    for t in range(70):
        rows, targets = batches[t % len(batches)]
        for group in optimizer.param_groups:
            group["lr"] = rate(t) if callable(rate) else rate
        optimizer.zero_grad()
        loss(rows @ coef + intercept, targets).backward()
        optimizer.step()
        expected.append(torch.cat([intercept, coef]).detach().numpy())
    assert_close(result.history.theta, expected, 1e-10)


@each_descent
@each_rule
def test_the_reference(descent, rule):
    for options in OPTIONS.values():
        for d in 2, 37:
            assert_same_history(*data(d=d), "squared", descent, **RULES[rule], **options)


@each_descent
@each_rule
def test_every_loss(descent, rule):
    for name, loss in LOSSES.items():
        assert_same_history(*data(name), loss, descent, l2=0.05, **RULES[rule])


@pytest.mark.slow
@each_descent
@each_rule
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_several_outputs(descent, rule, convert):
    for name in "squared", "logistic", "softmax":
        X, Y = data(name, d=11, k=3, density=0.5)
        for options in "plain", "L1", "schedule and L2", "positive and L1":
            options = RULES[rule] | OPTIONS[options]
            assert_same_history(X, Y, ALL_LOSSES[name], descent, convert, 1e-7, **options)


@pytest.mark.slow
@each_descent
@each_rule
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_weights(descent, rule, convert):
    options = RULES[rule] | {"sample_weight": some_weights(70), "l1": 0.02}
    assert_same_history(*data(density=0.6), "squared", descent, convert, **options)


@pytest.mark.slow
@each_descent
@each_rule
@pytest.mark.parametrize(("convert", "tolerance"), [(np.float32, 1e-3), (np.asfortranarray, 1e-9)])
def test_float32_and_columns(descent, rule, convert, tolerance):
    assert_same_history(*data(d=19), "squared", descent, convert, tolerance, **RULES[rule])


@pytest.mark.slow
@each_descent
@each_rule
@pytest.mark.parametrize(("d", "density"), [(40, 0.1), (900, 0.003)])
@pytest.mark.parametrize("start", ["zeros", "some"])
def test_sparse_rows(descent, rule, d, density, start):
    X, y = data(m=50, d=d, density=density)
    for options in OPTIONS.values():
        size = d + options.get("fit_intercept", True)
        theta0 = None if start == "zeros" else 0.3 * (np.arange(size) % 7 == 1)
        options = RULES[rule] | options | {"theta0": theta0}
        assert_same_history(X, y, "squared", descent, sparse.csr_array, **options)


@pytest.mark.slow
@each_descent
@pytest.mark.parametrize("source", ["map", "dask", "device"])
@pytest.mark.parametrize("rule", ["nesterov", "adagrad", "other rmsprop", "adam"])
def test_sources(descent, source, rule, tmp_path, tune):
    tune(device_block_bytes=1000, map_in_place_bytes=1000, map_copied_bytes=1000)
    options = RULES[rule] | {"n_epochs": 2, "history": 20, "l1": 0.01, "l2": 0.1}
    options |= {} if descent == "batch_descent" else {"sampling": "sequential"}
    put = SOURCES[source]
    assert_same_history(*data(), "squared", descent, lambda X: put(X, tmp_path), **options)


@pytest.mark.slow
@each_rule
@pytest.mark.parametrize(("m", "d", "batch_size"), [(900, 9, 400), (24, 2100, 1), (24, 2100, 8)])
@pytest.mark.usefixtures("as_if_large")
def test_threads_and_history_change_no_bit(rule, m, d, batch_size):
    X, y = data(m=m, d=d)
    for descent, size in ("batch_descent", {}), ("minibatch_descent", {"batch_size": batch_size}):
        options = RULES[rule] | size | {"learning_rate": 1e-4, "n_epochs": 3, "l1": 0.01}
        first = fit(X, y, "squared", descent, n_threads=1, **options)
        for change in {"n_threads": 2}, {"history": 2}:
            assert_identical(first, fit(X, y, "squared", descent, **options | change))
        assert_same_history(X, y, "squared", descent, **options)


@each_descent
@each_rule
def test_short_slices_change_no_bit(descent, rule, tune):
    options = RULES[rule] | OPTIONS["schedule and L2"] | {"n_iterations": 150}
    whole = fit(*data(), "squared", descent, **options)
    tune(slice_time=300.0)
    assert_identical(whole, fit(*data(), "squared", descent, **options))


@each_rule
@pytest.mark.parametrize("path", ["gram", "rows-gram"])
def test_the_gram_shortcut(rule, path, force_path):
    force_path(path)
    for options in OPTIONS.values():
        options = RULES[rule] | options | {"n_epochs": 30}
        assert_same_history(*data(), "squared", "batch_descent", **options)


@each_rule
def test_a_long_run_on_wide_rows(rule):
    options = RULES[rule] | {"n_epochs": 200, "learning_rate": 1e-4}
    assert_same_history(*data(m=12, d=200), "squared", "batch_descent", **options)


@each_descent
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"optimizer": SGD()}, {}),
        ({"optimizer": SGD(), "learning_rate": "auto"}, {"learning_rate": "auto"}),
        ({"optimizer": SGD(0.5)}, {"momentum": 0.5}),
        ({"optimizer": SGD(0.5), "momentum": 0.5}, {"momentum": 0.5}),
        ({"optimizer": Nesterov(0.5)}, {"optimizer": Nesterov(), "momentum": 0.5}),
        ({"optimizer": RMSProp(momentum=0.5)}, {"optimizer": "rmsprop", "momentum": 0.5}),
        ({"optimizer": Adam(np.array([0.9, 0.999]))}, {"optimizer": "adam"}),
    ],
)
def test_two_ways_to_ask_for_one_rule(descent, first, second):
    options = {"learning_rate": 0.01, "n_epochs": 3}
    assert_identical(
        *(fit(*data(), "squared", descent, **options | way) for way in (first, second))
    )


# State


@each_descent
@each_rule
@pytest.mark.parametrize("kind", ["dense", *slow("sparse", "empty columns", "softmax")])
def test_resume(gd, descent, rule, kind):
    X, y = {
        "dense": data(),
        "sparse": data(d=40, density=0.1),
        "empty columns": data(d=900, density=0.003),
        "softmax": data("softmax", k=3),
    }[kind]
    X = X if kind in ("dense", "softmax") else sparse.csr_array(X)
    options = RULES[rule] | OPTIONS["L1 and a schedule"] | {"descent": descent, "module": gd}
    options["loss"], result = "softmax" if kind == "softmax" else "squared", None
    for n in 0, 11, 0, 1, 30:
        result = pickle.loads(pickle.dumps(fit(X, y, n_iterations=n, resume=result, **options)))
    assert_close(result.theta, fit(X, y, n_iterations=42, **options).theta, 1e-11)
    assert b"fastgd._" not in pickle.dumps(result)


@each_rule
def test_resume_leaves_the_earlier_result_alone(gd, rule):
    options = RULES[rule] | {"learning_rate": 0.01, "n_iterations": 5}
    first = gd.batch_descent(*data(), **options)
    stored = pickle.dumps(first)
    assert_identical(*(gd.batch_descent(*data(), resume=first, **options) for _ in range(2)))
    np.testing.assert_equal(first.checkpoint, pickle.loads(stored).checkpoint)


@pytest.mark.parametrize(("before", "after"), list(permutations([*RULES][:5], 2)))
def test_another_rule_starts_afresh_unless_both_have_a_velocity(gd, before, after):
    options = {"learning_rate": 0.01, "n_iterations": 6}
    first = gd.batch_descent(*data(), **RULES[before], **options)
    resumed = gd.batch_descent(*data(), resume=first, **RULES[after], **options)
    fresh = gd.batch_descent(*data(), theta0=first.theta, **RULES[after], **options)
    is_shared = "velocity" in first.checkpoint.keys() & fresh.checkpoint.keys()
    assert np.allclose(resumed.theta, fresh.theta, rtol=0, atol=1e-12) != is_shared


@pytest.mark.parametrize("between", [{"learning_rate": 0.01}, {}], ids=["sgd", "auto"])
def test_adam_starts_afresh_after_a_break(gd, between):
    options = {"learning_rate": 0.01, "n_iterations": 6, "optimizer": "adam"}
    first = gd.batch_descent(*data(), **options)
    second = gd.batch_descent(*data(), resume=first, n_iterations=1, **between)
    third = gd.batch_descent(*data(), resume=second, **options)
    fourth = gd.batch_descent(*data(), resume=third, **options)
    fresh = gd.batch_descent(*data(), theta0=second.theta, **options | {"n_iterations": 12})
    assert_close(fourth.theta, fresh.theta, 1e-12)


@each_rule
@pytest.mark.parametrize("kind", ["dense", *slow("empty columns", "targets", "softmax")])
def test_a_stream_is_one_run(rule, kind):
    name, k = (
        "softmax" if kind == "softmax" else "squared",
        1 + 2 * (kind in ("targets", "softmax")),
    )
    X, y = data(name, 90, 900, density=0.003) if kind == "empty columns" else data(name, 90, k=k)
    X = sparse.csr_array(X) if kind == "empty columns" else X
    options = RULES[rule] | {"learning_rate": InverseScaling(0.02)}
    model = (GDClassifier if name == "softmax" else GDRegressor)(
        alpha=0.02, l1_ratio=0.5, **options
    )
    for start in range(0, 90, 15):
        rows, classes = slice(start, start + 15), {"classes": range(3)} if name == "softmax" else {}
        model = pickle.loads(pickle.dumps(model.partial_fit(X[rows], y[rows], **classes)))
    options |= {"l1": 0.01, "l2": 0.01, "sampling": "sequential", "n_epochs": 1, "batch_size": 15}
    result = fit(X, y, name, "minibatch_descent", reference, **options)
    assert_close(model.coef_.T, result.coef, 1e-10)
    assert_close(model.intercept_, result.intercept, 1e-10)


@each_rule
@pytest.mark.parametrize("method", ["batch", "stochastic", "minibatch"])
def test_partial_fit_goes_on_from_fit(rule, method):
    options = RULES[rule] | {"learning_rate": Step(0.02, 0.9, 50), "random_state": 0}
    X, y = data()
    y = y - y.mean()
    model = GDRegressor(method, max_iter=2, **options).fit(X, y).partial_fit(X, y).partial_fit(X, y)
    assert_close(theta(model), theta(GDRegressor(method, max_iter=4, **options).fit(X, y)), 1e-11)


def test_a_stream_starts_another_rule_afresh():
    X, y = data()
    model = feed(GDRegressor(learning_rate=0.01, optimizer="rmsprop"), X, y, 10)
    options = {"learning_rate": 0.01, "optimizer": "adam", "n_epochs": 2, "theta0": theta(model)}
    model.set_params(optimizer="adam").partial_fit(X, y).partial_fit(X, y)
    assert_close(theta(model), fit(X, y, "squared", **options).theta, 1e-12)


def step_by_hand(rule, t, g, v, s):
    """Return the direction, L1's gain, and the new v and s."""
    if rule in ("momentum", "nesterov"):
        v = 0.6 * v + g
        return v if rule == "momentum" else g + 0.6 * v, 1 / 0.4, v, s
    if rule == "other adagrad":
        gain = 1 / (np.sqrt(s := s + g**2) + 0.1)
        return gain * g, gain, v, s
    if rule == "other rmsprop":
        gain = 1 / (np.sqrt(s := 0.8 * s + 0.2 * g**2) + 0.05)
        return (v := 0.5 * v + gain * g), gain / 0.5, v, s
    v, s = 0.5 * v + 0.5 * g, 0.9 * s + 0.1 * g**2
    gain = 1 / (np.sqrt(s / (1 - 0.9**t)) + 0.05)
    return gain * v / (1 - 0.5**t), gain, v, s


@pytest.mark.parametrize(
    "rule", ["momentum", "nesterov", "other adagrad", "other rmsprop", "other adam"]
)
@pytest.mark.parametrize("alpha", [0.0, 0.1])
def test_a_streams_weights_count_against_all_rows_seen(rule, alpha):
    X, y = data(m=60)
    weights = (some_weights(60) + 0.5) * np.repeat([1, 5, 0.2, 2, 30, 1], 10)
    model = GDRegressor(learning_rate=0.02, alpha=alpha, l1_ratio=0.5, **RULES[rule])
    feed(model, X, y, 10, weights)

    Z, strength = np.column_stack([np.ones(60), X]), alpha / 2 * (np.arange(6) > 0)
    point = v = s = np.zeros(6)
    for t in range(1, 7):
        rows = slice(10 * t - 10, 10 * t)
        shares = weights[rows] / weights[: 10 * t].mean() / 10
        g = (shares * (Z[rows] @ point - y[rows])) @ Z[rows] + strength * point
        direction, gain, v, s = step_by_hand(rule, t, g, v, s)
        point = point - 0.02 * direction
        point = np.sign(point) * np.maximum(np.abs(point) - 0.02 * strength * gain, 0)
    assert_close(theta(model), point, 1e-11)


# Where runs end


@each_rule
@pytest.mark.parametrize("positive", [False, True])
def test_l1_comes_to_rest_at_the_lasso(rule, positive):
    X, y = gaussian(80, 9)
    lasso = Lasso(0.5, fit_intercept=False, positive=positive, tol=1e-14).fit(X, y)
    assert 0 < np.count_nonzero(lasso.coef_) < 9
    rate = 0.3 if "adagrad" in rule else 0.02
    result = fastgd.batch_descent(
        X, y, learning_rate=rate, l1=0.5, positive=positive, tol=1e-9, **RULES[rule]
    )
    assert result.converged
    assert_close(result.theta, lasso.coef_, 1e-7)
    np.testing.assert_array_equal(result.theta == 0, lasso.coef_ == 0)


@pytest.mark.parametrize("momentum", [0.3, 0.9])
def test_nesterovs_stability_limit(gd, momentum):
    X, y = gaussian(80, 4)
    limit = 2 * (1 + momentum) / (1 + 2 * momentum) / np.linalg.eigvalsh(X.T @ X / 80)[-1]
    options = {"optimizer": "nesterov", "momentum": momentum}
    assert gd.batch_descent(X, y, learning_rate=0.98 * limit, **options).converged
    with pytest.raises(DivergenceError, match="rate"):
        gd.batch_descent(X, y, learning_rate=1.02 * limit, n_iterations=300, **options)


@each_descent
@pytest.mark.parametrize("optimizer", ["adagrad", "rmsprop", "adam"])
def test_an_adaptive_rule_at_a_huge_rate_is_loud(gd, descent, optimizer):
    with pytest.raises(DivergenceError, match="Lower the rate"):
        fit(*data(), "squared", descent, gd, learning_rate=1e4, optimizer=optimizer, n_iterations=1)


def test_hovering_is_explained():
    with pytest.warns(ConvergenceWarning, match="RMSProp can hover.*schedule"):
        fastgd.batch_descent(
            *data(), learning_rate=0.01, optimizer="rmsprop", tol=1e-14, n_epochs=1000
        )


@each_descent
@each_rule
def test_a_gradient_of_zero_moves_nothing(gd, descent, rule):
    X, y = data()
    X[:, 2] = 0
    options = RULES[rule] | {"learning_rate": 0.01, "n_epochs": 2, "theta0": np.full(6, 0.25)}
    assert fit(X, y, "squared", descent, gd, **options).coef[2] == 0.25


# The objects, and refusals


@pytest.mark.parametrize("rule", [SGD(0.5), Nesterov(0.5), AdaGrad(), RMSProp(), Adam([0.5, 0.6])])
def test_rules_are_values(rule):
    for twin in pickle.loads(pickle.dumps(rule)), eval(repr(rule)):
        assert (twin, hash(twin)) == (rule, hash(rule))
    assert b"fastgd._" not in pickle.dumps(rule)
    with pytest.raises(dataclasses.FrozenInstanceError):
        rule.eps = 1.0


@pytest.mark.parametrize(
    ("kind", "constants", "message"),
    [
        (SGD, {"momentum": 1}, "momentum must be under 1"),
        (Nesterov, {"momentum": -0.1}, "momentum"),
        (AdaGrad, {"eps": 0}, "eps"),
        (AdaGrad, {"eps": "small"}, "eps"),
        (RMSProp, {"alpha": 1}, "alpha must be under 1"),
        (RMSProp, {"momentum": np.nan}, "momentum"),
        (Adam, {"betas": 0.9}, "betas must be two numbers"),
        (Adam, {"betas": (0.9, 0.9, 0.9)}, "betas must be two numbers"),
        (Adam, {"betas": (0.9, 1)}, r"betas\[1\] must be under 1"),
        (Adam, {"betas": (None, 0.9)}, r"betas\[0\]"),
        (Adam, {"eps": np.inf}, "eps"),
    ],
)
def test_bad_constants(kind, constants, message):
    with pytest.raises((TypeError, ValueError), match=message):
        kind(**constants)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"optimizer": "adamw"}, ValueError, "optimizer must be one of.*'adam'.*'adamw'"),
        ({"optimizer": Adam}, TypeError, r"such as Adam\(\)"),
        ({"optimizer": None}, TypeError, "optimizer must be one of"),
        ({"optimizer": ["adam"]}, TypeError, "optimizer must be one of"),
        ({"optimizer": "nesterov"}, ValueError, "needs a momentum above 0"),
        ({"optimizer": "adam", "momentum": 0.9}, ValueError, r"Adam takes no momentum.*betas\[0\]"),
        ({"optimizer": "adagrad", "momentum": 0.9}, ValueError, "AdaGrad takes no momentum"),
        ({"optimizer": SGD(0.5), "momentum": 0.9}, ValueError, "Give it once"),
        ({"optimizer": "rmsprop", "momentum": 1}, ValueError, "momentum must be under 1"),
        ({"optimizer": "adam", "learning_rate": "auto"}, ValueError, "'adam' needs a number"),
        ({"momentum": 0.5, "learning_rate": "auto"}, ValueError, "momentum needs a number"),
    ],
)
def test_refusals(gd, options, error, message):
    (X, y), options = data(), {"learning_rate": 0.01} | options
    calls = [
        *(lambda name=name: getattr(gd, name)(X, y, **options) for name in DESCENTS),
        lambda: gd.minimize(abs, 1.0, **options),
        lambda: GDRegressor(**options).fit(X, y),
        lambda: GDRegressor(**options).partial_fit(X, y),
        lambda: GDClassifier(**options).partial_fit(X, y > 0, classes=[False, True]),
    ]
    for call in calls:
        with pytest.raises(error, match=message):
            call()


def stored_objects():
    """Return what tests/stored/rules-0.3.pickle was made from, and its options."""
    X, y = np.cos(np.arange(90.0) ** 2).reshape(30, 3), np.sin(np.arange(30.0))
    options = {"learning_rate": InverseScaling(0.01), "optimizer": fastgd.optimizers.Adam(eps=1e-6)}
    watching = {"validation": (X[:9], y[:9]), "patience": 9, "history": True, "rng": 0}
    result = fastgd.minibatch_descent(X, y, 8, n_epochs=2, **options, **watching)
    model = fastgd.GDRegressor("minibatch", batch_size=8, random_state=0, **options)
    return (result, model.partial_fit(X, y)), (X, y), options | watching


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_stored_run_and_stream_go_on():
    stored = (Path(__file__).parents[1] / "stored" / "rules-0.3.pickle").read_bytes()
    assert b"fastgd._" not in stored
    (old_result, old_model), ((result, model), rows, options) = (
        pickle.loads(stored),
        stored_objects(),
    )
    old, new = (
        fastgd.minibatch_descent(*rows, 8, n_epochs=2, resume=earlier, **options)
        for earlier in (old_result, result)
    )
    assert_close(old.history.theta, new.history.theta, 1e-12)
    assert_close(old.history.validation_cost, new.history.validation_cost, 1e-12)
    assert_close(old_model.partial_fit(*rows).coef_, model.partial_fit(*rows).coef_, 1e-12)
