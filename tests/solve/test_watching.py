"""`validation`, `patience` and `callback` watch a run, and change no bit of its path."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fastgd
from fastgd import DivergenceError, losses

from ..cases import assert_close, assert_identical, gaussian
from ..losses.helpers import DESCENTS, SOURCES, fit, quiet, slow, some_weights
from ..outputs.helpers import ALL_LOSSES, problem

each_descent = pytest.mark.parametrize("descent", DESCENTS)
RATES = {
    "plain": {"learning_rate": 0.01},
    "momentum": {"learning_rate": 0.005, "momentum": 0.5},
    "adam": {"learning_rate": lambda t: 0.02 / (1 + t / 50), "optimizer": "adam"},
    "adagrad": {"learning_rate": 0.05, "optimizer": "adagrad"},
    "auto": {},
}
# The loss, the rows, the columns, the outputs, and the share of entries if X is sparse.
KINDS = {
    "squared": ("squared", 90, 5, 1, None),
    "logistic": ("logistic", 90, 5, 1, None),
    "wide": ("squared", 20, 60, 1, None),
    "wide logistic": ("logistic", 20, 60, 1, None),
    "sparse": ("squared", 90, 30, 1, 0.2),
    "sparse logistic": ("logistic", 90, 30, 1, 0.2),
    "empty columns": ("squared", 60, 900, 1, 0.004),
    "targets": ("squared", 90, 5, 3, None),
    "targets of counts": ("poisson", 90, 5, 3, None),
    "softmax": ("softmax", 90, 5, 3, None),
    "softmax with empty columns": ("softmax", 60, 900, 3, 0.004),
    **{name: (name, 90, 5, 1, None) for name in ALL_LOSSES if name != "softmax"},
}
each_kind = pytest.mark.parametrize("kind", [*[*KINDS][:3], *slow(*[*KINDS][3:])])


def split(kind):
    """Return X, y, the held-out pair and the loss."""
    name, m, d, k, density = KINDS[kind]
    X, y = problem(name, m + 40, d, k, density=density or 1.0)
    X, y = sparse.csr_array(X) if density else X, y[:, 0] if k == 1 else y
    return X[:m], y[:m], (X[m:], y[m:]), ALL_LOSSES[name]


def overfitted(dtype=np.float64):
    """The held-out cost falls for some epochs, and then rises."""
    X, y = gaussian(140, 30, noise=6.0, dtype=dtype)
    return X[:40], y[:40], (X[40:], y[40:])


def pace(descent):
    rates = {"batch_descent": 0.05, "stochastic_descent": 0.001, "minibatch_descent": 0.02}
    return {"learning_rate": rates[descent], "momentum": 0.3}


def costs_on(held_out, result, thetas):
    X, y, weights = (*held_out, None)[:3]
    terms = {"loss": result.loss, "fit_intercept": result.fit_intercept, "sample_weight": weights}
    return [fastgd.cost(X, theta, y, **terms) for theta in thetas]


def assert_watching_changes_nothing(X, y, held_out, loss, descent, **options):
    seen = []
    watchers = [
        {"validation": held_out},
        {"callback": seen.append},
        {"validation": held_out, "patience": 10**6},
    ]
    with quiet():
        bare = fit(X, y, loss, descent, history="epoch", **options)
        runs = [fit(X, y, loss, descent, history="epoch", **options, **w) for w in watchers]
    for run in runs:
        np.testing.assert_array_equal(run.history.theta, bare.history.theta, strict=True)
        assert (run.n_iterations, run.solver, run.loss) == (
            bare.n_iterations,
            bare.solver,
            bare.loss,
        )
        assert run.stopped_by is None
    for run in runs[:2]:
        assert_identical(run, bare)
        assert run.converged == bare.converged
    assert [result.n_iterations for result in seen] == bare.history.iteration[1:].tolist()
    for result, theta, cost in zip(
        seen, bare.history.theta[1:], bare.history.cost[1:], strict=True
    ):
        np.testing.assert_array_equal(result.theta, theta, strict=True)
        assert result.cost == pytest.approx(cost, rel=1e-6, abs=1e-9)
    expected = costs_on(held_out, bare, bare.history.theta)
    for run in runs[0], runs[2]:
        assert_close(run.history.validation_cost, expected, 1e-9)
    assert costs_on(held_out, bare, [runs[2].theta])[0] == pytest.approx(min(expected), rel=1e-9)


@each_descent
@each_kind
@pytest.mark.parametrize("rate", RATES)
def test_no_bit_of_the_path_changes(descent, kind, rate):
    for penalty in {}, {"l1": 0.01, "l2": 0.05}:
        options = RATES[rate] | penalty
        assert_watching_changes_nothing(*split(kind), descent, n_epochs=6, **options)


@each_descent
@each_kind
def test_auto_converges_at_the_same_update(descent, kind):
    assert_watching_changes_nothing(*split(kind), descent, l2=0.1)


@each_descent
@pytest.mark.parametrize("kind", ["squared", *slow("logistic", "sparse", "targets")])
def test_tol_holds_at_the_same_update(descent, kind):
    options = {"learning_rate": 0.02, "tol": 0.2, "n_epochs": 200}
    assert_watching_changes_nothing(*split(kind), descent, **options)


@pytest.mark.parametrize("path", ["rows", "gram", "rows-gram"])
def test_the_shortcuts_keep_their_path(path, force_path):
    force_path(path)
    data = split("squared")
    assert_watching_changes_nothing(*data, "batch_descent", learning_rate=0.02, n_epochs=40)


def test_the_dual_shortcut_keeps_its_path(force_path):
    """Its records are worked out from the path by a matrix product, whose rounding varies."""
    force_path("dual")
    X, y, held_out, loss = split("wide")
    options = {"learning_rate": 0.02, "n_epochs": 40, "history": True}
    bare = fit(X, y, loss, "batch_descent", **options)
    run = fit(X, y, loss, "batch_descent", validation=held_out, callback=[].append, **options)
    np.testing.assert_array_equal(run.theta, bare.theta)
    assert_close(run.history.theta, bare.history.theta, 1e-14)


@pytest.mark.slow
@each_descent
@pytest.mark.parametrize("kind", ["squared", "targets"])
def test_huber_with_a_chosen_delta(descent, kind):
    X, y, held_out, _ = split(kind)
    for length in {}, {"n_epochs": 4}, {"n_epochs": 0}:
        assert_watching_changes_nothing(X, y, held_out, "huber", descent, **length)


@pytest.mark.slow
@each_descent
@pytest.mark.parametrize("source", ["map", "dask"])
@pytest.mark.parametrize("rate", ["adam", "auto"])
def test_on_sources(descent, source, rate, tmp_path):
    X, y, (X_held, y_held), loss = split("squared")
    (other := tmp_path / "held").mkdir()
    X, held_out = SOURCES[source](X, tmp_path), (SOURCES[source](X_held, other), y_held)
    assert_watching_changes_nothing(X, y, held_out, loss, descent, n_epochs=2, **RATES[rate])


@each_descent
@pytest.mark.parametrize("rate", ["adam", "auto"])
def test_the_reference_keeps_its_path(descent, rate):
    options = RATES[rate] | {"module": fastgd.reference, "n_epochs": 4}
    for kind in "squared", "logistic", "softmax":
        assert_watching_changes_nothing(*split(kind), descent, **options)


# validation


@each_descent
@pytest.mark.parametrize("history", [False, True, 7, "epoch"])
def test_the_cost_has_its_own_weights_and_no_penalty(gd, descent, history):
    X, y, held_out, loss = split("squared")
    held_out = (*held_out, some_weights(40))
    options = {"learning_rate": 0.01, "n_epochs": 3, "l1": 0.3, "l2": 0.3}
    result = fit(X, y, loss, descent, gd, validation=held_out, history=history, **options)
    plain = fit(X, y, loss, descent, gd, history=history or "epoch", **options)
    np.testing.assert_array_equal(result.history.iteration, plain.history.iteration)
    expected = costs_on(held_out, result, result.history.theta)
    assert_close(result.history.validation_cost, expected, 1e-12)
    assert plain.history.validation_cost is None
    assert (result.stopped_by, result.best_iteration) == (None, None)


@pytest.mark.parametrize(
    "convert",
    [np.ndarray.tolist, pd.DataFrame, np.asfortranarray, *slow(sparse.csr_array, np.float32)],
)
@pytest.mark.parametrize("is_fitted", [False, True])
def test_the_two_sets_of_rows_may_differ_in_kind(gd, convert, is_fitted):
    X, y, (X_held, y_held), loss = split("squared")
    given = (convert(X), X_held) if is_fitted else (X, convert(X_held))
    result = fit(given[0], y, loss, module=gd, validation=[given[1], y_held, None])
    expected = costs_on((X_held, y_held), result, result.history.theta.astype(float))
    assert_close(result.history.validation_cost, expected, 1e-5 if convert is np.float32 else 1e-12)


def test_held_out_rows_may_lack_a_class(gd):
    X, y, (X_held, y_held), _ = split("softmax")
    held_out = X_held[y_held == 0], y_held[y_held == 0]
    result = fit(X, y, "softmax", module=gd, learning_rate=0.1, n_epochs=3, validation=held_out)
    expected = -np.log(result.predict(held_out[0])[:, 0]).mean()
    assert result.history.validation_cost[-1] == pytest.approx(expected)


@pytest.mark.slow
def test_validation_needs_no_room_for_updates_that_are_never_made():
    X, y, (X_held, y_held), loss = split("sparse")
    for rows in X, X_held:
        rows.resize(rows.shape[0], 2**20)
    result = fit(X, y, loss, l2=0.1, validation=(X_held, y_held))
    assert_identical(result, fit(X, y, loss, l2=0.1))
    assert len(result.history.validation_cost) == result.n_iterations + 1


def test_the_frame_has_the_validation_cost():
    X, y, held_out = overfitted()
    history = fastgd.batch_descent(X, y, n_epochs=3, validation=held_out).history
    np.testing.assert_array_equal(history.to_frame()["validation_cost"], history.validation_cost)
    assert "validation_cost" not in fastgd.batch_descent(X, y, history=True).history.to_frame()


@each_descent
@pytest.mark.parametrize("first", ["validation", "history", "other rows"])
def test_a_resumed_history_has_every_cost(gd, descent, first):
    X, y, held_out = overfitted()
    earlier = {
        "validation": {"validation": held_out},
        "history": {"history": "epoch"},
        "other rows": {"validation": (X, y)},
    }
    options = pace(descent) | {"descent": descent, "module": gd}
    head = fit(X, y, "squared", n_epochs=3, **earlier[first], **options)
    rest = fit(X, y, "squared", n_epochs=4, validation=held_out, resume=head, **options)
    assert rest.history.epoch.tolist() == list(range(8))
    assert_close(rest.history.validation_cost, costs_on(held_out, rest, rest.history.theta), 1e-12)


# patience


@each_descent
@pytest.mark.parametrize("dtype", [np.float64, *slow(np.float32)])
@pytest.mark.parametrize("patience", [1, 4])
def test_patience_returns_the_best_epoch(gd, descent, dtype, patience):
    X, y, held_out = overfitted(dtype)
    options = pace(descent) | {"descent": descent, "module": gd, "l2": 0.01}
    result = fit(
        X, y, "squared", validation=held_out, patience=patience, history="epoch", **options
    )
    best = result.history.validation_cost.argmin()
    assert 0 < best == len(result.history.epoch) - 1 - patience
    assert result.stopped_by == "patience"
    assert result.best_iteration == result.history.iteration[best]
    assert result.n_iterations == result.history.iteration[-1]
    short = fit(X, y, "squared", n_iterations=result.best_iteration, **options)
    assert result.theta.dtype == dtype
    assert_close(result.theta, short.theta, 1e-12 if dtype is np.float64 else 1e-4)
    np.testing.assert_array_equal(result.theta, result.history.theta[best])
    assert result.cost == pytest.approx(short.cost, rel=1e-5)
    assert result.gradient_norm == pytest.approx(short.gradient_norm, rel=1e-4)
    assert not result.converged

    unrecorded = fit(X, y, "squared", validation=held_out, patience=patience, **options)
    assert unrecorded.history is None
    assert_identical(unrecorded, result)


def test_a_run_that_reaches_its_length_returns_the_best_epoch(gd):
    X, y, held_out = overfitted()
    options = {"learning_rate": 0.05, "validation": held_out, "history": True}
    result = gd.batch_descent(X, y, n_epochs=100, patience=1000, **options)
    assert (result.stopped_by, result.n_iterations) == (None, 100)
    assert result.best_iteration == result.history.validation_cost.argmin() < 100
    np.testing.assert_array_equal(result.theta, result.history.theta[result.best_iteration])


def test_the_start_may_be_the_best(gd):
    X, y, _ = overfitted()
    start = np.full(30, 0.01)
    result = gd.batch_descent(
        X, y, learning_rate=0.05, theta0=start, validation=(X, X @ start), patience=3
    )
    assert (result.best_iteration, result.n_iterations) == (0, 3)
    np.testing.assert_array_equal(result.theta, start)
    assert not np.shares_memory(result.theta, start)


def test_a_tie_is_no_gain(gd):
    X, y, _ = overfitted()
    result = gd.batch_descent(X, y, learning_rate=0.05, validation=(0 * X, y), patience=3)
    assert (result.best_iteration, result.n_iterations) == (0, 3)


@each_descent
@pytest.mark.parametrize("patience", [1, 2, 5, 1000])
def test_a_diverging_run_still_raises(gd, descent, patience):
    X, y, held_out = overfitted()
    options = {"learning_rate": 3.0, "validation": held_out, "patience": patience}
    with pytest.raises(DivergenceError, match="rate") as caught:
        fit(X, y, "squared", descent, gd, **options)
    assert caught.value.result.diverged


def test_an_unstable_rate_is_not_taken_for_overfitting(gd):
    X, y, held_out = overfitted()
    rate = 2.2 / np.linalg.eigvalsh(X.T @ X / len(y))[-1]
    with pytest.raises(DivergenceError, match="rate"):
        gd.batch_descent(X, y, learning_rate=rate, validation=held_out, patience=5)


@each_descent
@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
@pytest.mark.parametrize("dtype", [np.float64, *slow(np.float32)])
def test_resume_after_patience_is_one_run(gd, descent, optimizer, dtype):
    X, y, held_out = overfitted(dtype)
    options = pace(descent) if optimizer == "sgd" else {"learning_rate": 0.03, "optimizer": "adam"}
    options |= {"descent": descent, "module": gd, "validation": held_out, "history": "epoch"}
    head = pickle.loads(pickle.dumps(fit(X, y, "squared", patience=2, **options)))
    assert head.stopped_by == "patience"
    tolerance = 1e-12 if dtype is np.float64 else 1e-4

    rest = fit(X, y, "squared", n_iterations=80, resume=head, **options)
    whole = fit(X, y, "squared", n_iterations=head.n_iterations + 80, **options)
    assert_close(rest.history.theta, whole.history.theta, tolerance)
    assert_close(rest.history.validation_cost, whole.history.validation_cost, tolerance)
    assert (rest.stopped_by, rest.best_iteration) == (None, None)

    rest = fit(X, y, "squared", patience=6, resume=head, **options)
    whole = fit(X, y, "squared", patience=6, **options)
    assert (rest.n_iterations, rest.best_iteration) == (whole.n_iterations, whole.best_iteration)
    assert_close(rest.theta, whole.theta, tolerance)


def test_resume_after_patience_without_a_history(gd):
    X, y, held_out = overfitted()
    options = {"learning_rate": 0.05, "validation": held_out}
    head = gd.batch_descent(X, y, patience=2, **options)
    rest = gd.batch_descent(X, y, n_epochs=9, resume=head, history=1000, **options)
    whole = gd.batch_descent(X, y, n_epochs=rest.n_iterations, **options).history
    assert_close(rest.history.theta, whole.theta[rest.history.iteration], 1e-12)
    assert_close(rest.history.validation_cost, whole.validation_cost[rest.history.iteration], 1e-12)


@each_descent
def test_patience_under_auto(gd, descent):
    X, y, held_out = overfitted()
    result = fit(X, y, "squared", descent, gd, validation=held_out, patience=2, history="epoch")
    assert costs_on(held_out, result, [result.theta])[0] == pytest.approx(
        result.history.validation_cost.min()
    )
    assert result.cost == pytest.approx(fastgd.cost(X, result.theta, y, fit_intercept=True))
    optimum = fit(X, y, "squared")
    assert result.converged == (result.cost == pytest.approx(optimum.cost, rel=1e-6))
    assert_close(fit(X, y, "squared", descent, gd, resume=result).cost, optimum.cost, 1e-6)


def test_a_run_that_converges_after_its_best_epoch_does_not_warn(gd):
    X, y, held_out = overfitted()
    options = {"learning_rate": 0.2, "tol": 0.1}
    result = gd.batch_descent(X, y, validation=held_out, patience=10**6, **options)
    assert (
        result.best_iteration
        < result.n_iterations
        == gd.batch_descent(X, y, **options).n_iterations
    )


def test_patience_on_separable_classes_does_not_warn(gd):
    X, y, (X_held, y_held) = overfitted()
    options = {"validation": (X_held, y_held > 0), "patience": 1000, "history": True}
    result = fit(X, y > 0, "logistic", module=gd, **options)
    assert result.best_iteration == result.history.validation_cost.argmin() < result.n_iterations


# callback


@each_descent
@pytest.mark.parametrize("rate", ["adam", "auto"])
@pytest.mark.parametrize("true", [True, np.True_, 1])
def test_a_true_return_stops_the_run_without_a_warning(gd, descent, rate, true):
    X, y, _, loss = split("logistic")
    returns = [true] if rate == "auto" else [None, False, true]
    answers, options = iter(returns), RATES[rate] | {"descent": descent, "module": gd}
    result = fit(X, y, loss, callback=lambda _: next(answers), **options)
    assert (result.stopped_by, result.best_iteration, result.history) == ("callback", None, None)
    assert_identical(result, fit(X, y, loss, n_epochs=len(returns), **options))


@each_descent
@pytest.mark.parametrize(
    "kind", ["squared", "logistic", *slow("sparse", "empty columns", "softmax")]
)
@pytest.mark.parametrize("rate", ["adam", "adagrad", "momentum", "auto"])
@pytest.mark.parametrize("history", [True, 2, 7])
def test_kept_results_do_not_change(gd, descent, kind, rate, history):
    X, y, held_out, loss = split(kind)
    kept, options = [], RATES[rate] | {"validation": held_out, "history": history}

    def keep(result):
        kept.append((result, copy.deepcopy(result)))

    last = fit(X, y, loss, descent, gd, n_epochs=4, callback=keep, **options)
    assert len(kept) == 4
    for result, then in kept:
        assert_identical(result, then)
        np.testing.assert_equal(vars(result.history), vars(then.history))
        np.testing.assert_equal(result.checkpoint, then.checkpoint)
        assert result.history.iteration[-1] == result.n_iterations
        np.testing.assert_array_equal(result.history.theta[-1], result.theta)
    assert_identical(kept[-1][0], last)


@each_descent
@pytest.mark.parametrize("kind", ["squared", *slow("sparse", "empty columns", "softmax")])
@pytest.mark.parametrize("rate", ["adam", "adagrad", "momentum"])
def test_a_callbacks_result_can_be_resumed(gd, descent, kind, rate):
    X, y, held_out, loss = split(kind)
    kept, options = [], RATES[rate] | {"validation": held_out, "history": 7, "l1": 0.01}
    last = fit(
        X,
        y,
        loss,
        descent,
        gd,
        n_epochs=4,
        callback=lambda result: kept.append(pickle.dumps(result)),
        **options,
    )
    rest = fit(X, y, loss, descent, gd, n_epochs=2, resume=pickle.loads(kept[1]), **options)
    assert_close(rest.history.theta, last.history.theta, 1e-11)
    assert_close(rest.history.validation_cost, last.history.validation_cost, 1e-11)


@each_descent
@pytest.mark.parametrize("rate", ["plain", "adam", "auto"])
def test_a_callback_that_writes_to_theta_does_not_steer_the_run(gd, descent, rate):
    X, y, _, loss = split("logistic")
    options = RATES[rate] | {"descent": descent, "module": gd, "n_epochs": 3}
    result = fit(X, y, loss, callback=lambda result: result.theta.fill(9), **options)
    assert_identical(result, fit(X, y, loss, **options))


@each_descent
def test_a_callback_may_run_a_descent(descent):
    X, y, held_out, loss = split("squared")
    options, inner = RATES["adam"] | {"descent": descent, "n_epochs": 3}, []
    result = fit(
        X, y, loss, callback=lambda _: inner.append(fit(*held_out, loss, **options)), **options
    )
    assert_identical(result, fit(X, y, loss, **options))
    assert_identical(inner[-1], fit(*held_out, loss, **options))


def test_a_callback_keeps_the_users_floating_point_errors(gd):
    X, y, _ = overfitted()
    seen = []
    with np.errstate(all="raise", under="ignore"):
        gd.batch_descent(X, y, n_epochs=1, callback=lambda _: seen.append(np.geterr()))
        assert seen == [np.geterr()]


def test_a_part_of_an_epoch_has_no_callback(gd):
    X, y, _ = overfitted()
    seen = []
    gd.stochastic_descent(X, y, learning_rate=0.001, n_iterations=100, rng=0, callback=seen.append)
    assert [result.n_iterations for result in seen] == [40, 80]


@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
def test_a_callbacks_error_reaches_the_caller(gd, error):
    def fail(result):
        if result.n_iterations == 2:
            raise error("mine")

    X, y, _ = overfitted()
    with pytest.raises(error, match="mine") as caught:
        gd.batch_descent(X, y, learning_rate=0.05, callback=fail)
    assert error is KeyError or caught.value.result.n_iterations == 2


def test_a_callback_that_is_empty_is_still_called(gd):
    class Log(list):
        def __call__(self, result):
            self.append(result.n_iterations)

    X, y, _ = overfitted()
    gd.batch_descent(X, y, learning_rate=0.05, n_epochs=3, callback=(log := Log()))
    assert log == [1, 2, 3]


# Refusals

ROWS, ONES = np.arange(12.0).reshape(4, 3), np.ones(4)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"patience": 3}, ValueError, "patience needs validation"),
        ({"validation": (ROWS, ONES), "patience": 0}, ValueError, "patience"),
        ({"validation": (ROWS, ONES), "patience": 1.5}, (TypeError, ValueError), "patience"),
        ({"validation": (ROWS, ONES), "patience": True}, (TypeError, ValueError), "patience"),
        ({"callback": [print]}, TypeError, "callback must be a function"),
        ({"validation": ROWS}, TypeError, r"validation must be a tuple, \(X, y\)"),
        ({"validation": 0.1}, TypeError, "validation must be a tuple.* float"),
        ({"validation": [(ROWS, ONES)]}, ValueError, "validation must be.* length is 1"),
        ({"validation": (ROWS, ONES, ONES, ONES)}, ValueError, "length is 4"),
        ({"validation": (ROWS[:, :2], ONES)}, ValueError, "validation.* 2 columns.* 3"),
        ({"validation": (ROWS, ONES[:3])}, ValueError, "validation"),
        ({"validation": (ROWS, ROWS)}, ValueError, "validation.* 3 targets"),
        ({"validation": (ROWS[:0], ONES[:0])}, ValueError, "validation"),
        ({"validation": (ROWS, None)}, (TypeError, ValueError), "validation: y"),
        ({"validation": (ROWS * np.nan, ONES)}, ValueError, "validation: X.*(?i:nan)"),
        ({"validation": (ROWS, ONES * np.inf)}, ValueError, "validation: y.*inf"),
        ({"validation": (ROWS, ONES, -ONES)}, ValueError, "validation.*weight"),
        ({"validation": (ROWS, ONES, 0 * ONES)}, ValueError, "validation.*weight"),
        ({"validation": (ROWS, ONES, ONES[:3])}, ValueError, "validation.*weight"),
        ({"validation": (ROWS, -ONES), "loss": "poisson"}, ValueError, "validation.*y"),
        ({"validation": (ROWS, 2 * ONES), "loss": "logistic"}, ValueError, "validation.*y"),
        (
            {"validation": (ROWS, 2 * ONES), "loss": losses.Softmax()},
            ValueError,
            "validation.* from 0 to 1",
        ),
    ],
)
def test_refusals(descent, options, error, message):
    with pytest.raises(error, match=message):
        descent(ROWS, [0, 1, 0, 1], learning_rate=1e-3, n_epochs=1, **options)


def test_held_out_columns_must_have_the_same_names(descent):
    frame = pd.DataFrame(ROWS, columns=["a", "b", "c"])
    with pytest.raises(ValueError, match=r"validation.*'c'"):
        descent(frame, ONES, validation=(frame[["c", "b", "a"]], ONES))
