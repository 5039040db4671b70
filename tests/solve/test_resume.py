"""Two joined runs are one."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fastgd

from ..cases import assert_close, gaussian

FULL = {"learning_rate": lambda t: 0.05 / (1 + t / 20), "momentum": 0.7, "l2": 0.1}


@pytest.mark.parametrize("extra", [{"learning_rate": 0.05}, FULL], ids=["plain", "full"])
@pytest.mark.parametrize("form", [np.asarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize(("cut", "history"), [(0, 4), (7, True), (7, 4), (8, 4), (75, "epoch")])
@pytest.mark.slow_if(lambda form, cut: form is np.float32 or cut in (0, 8))
def test_a_resumed_run_is_the_unbroken_one(descent, extra, form, cut, history):
    X, y = gaussian(70, 3)
    options = extra | {"fit_intercept": True, "history": history, "theta0": [1, 2, 3, 4]}
    if descent.__name__ != "batch_descent":
        options["rng"] = np.random.default_rng(5)
    first = descent(form(X), y, n_iterations=cut, **options)
    stored = pickle.dumps(first)
    joined = descent(form(X), y, n_iterations=90 - cut, resume=pickle.loads(stored), **options)
    again = descent(form(X), y, n_iterations=90 - cut, resume=first, **options)
    assert pickle.dumps(first) == stored
    if first.seed:
        options["rng"] = 5
    whole = descent(form(X), y, n_iterations=90, **options)
    for result in joined, again:
        assert (result.n_iterations, result.seed) == (90, first.seed)
        assert result.history.theta.dtype == whole.theta.dtype
        for field in "iteration", "epoch", "theta":
            assert_close(getattr(result.history, field), getattr(whole.history, field), 1e-13)
        # A float32 cost is at theta before its rounding on some paths, and after it on others.
        assert_close(result.history.cost, whole.history.cost, 1e-7 if form is np.float32 else 1e-13)
        assert_close(result.theta, whole.theta, 1e-13)


@pytest.mark.parametrize("sampling", ["shuffle", "random", "sequential"])
def test_epochs_go_on_without_the_rng(gd, sampling):
    X, y = gaussian(70, 3)
    options = {"learning_rate": 0.05, "sampling": sampling}
    result = None
    for _ in range(3):
        result = gd.minibatch_descent(X, y, n_epochs=2, resume=result, **options)
    whole = gd.minibatch_descent(X, y, n_epochs=6, rng=result.seed, **options)
    assert_close(result.theta, whole.theta, 1e-14)


def test_wide_data_and_runs_without_a_length(gd):
    X, y = gaussian(20, 200)
    first = gd.batch_descent(X, y, learning_rate=0.002, n_iterations=100)
    for length in {"n_iterations": 200}, {}:
        joined = gd.batch_descent(X, y, learning_rate=0.002, resume=first, **length)
        whole = gd.batch_descent(X, y, learning_rate=0.002, n_iterations=joined.n_iterations)
        assert_close(joined.theta, whole.theta, 1e-12)
    assert joined.converged


def test_a_history_can_begin_at_the_joint(gd):
    X, y = gaussian(70, 3)
    first = gd.batch_descent(X, y, learning_rate=0.1, n_iterations=7)
    options = {"learning_rate": 0.1, "resume": first, "history": 4}
    history = gd.batch_descent(X, y, n_iterations=6, **options).history
    assert history.iteration.tolist() == [7, 8, 12, 13]
    assert history.cost[0] == first.cost
    assert gd.batch_descent(X, y, n_iterations=0, **options).history.iteration.tolist() == [7]


def test_slow_divergence_is_measured_from_the_first_start(gd):
    result, options = None, {"learning_rate": 2.2, "n_iterations": 1}
    with pytest.raises(fastgd.DivergenceError, match="rose"):  # noqa: PT012
        for _ in range(20):
            result = gd.stochastic_descent([1, 1], [1, 1], resume=result, **options)


def test_a_result_of_version_0_1_resumes(gd):
    X, y = gaussian(30, 2)
    stored = pickle.loads((Path(__file__).parents[1] / "stored" / "result-0.1.pickle").read_bytes())
    options = {"learning_rate": 0.1, "fit_intercept": True, "history": 3}
    joined = gd.minibatch_descent(X, y, 10, n_iterations=4, resume=stored, **options)
    whole = gd.minibatch_descent(X, y, 10, n_iterations=11, rng=1, **options)
    assert_close(joined.history.to_frame(), whole.history.to_frame(), 1e-12)


def test_runs_that_could_not_be_one_are_refused(gd):
    X, y = gaussian(70, 2)
    frame = pd.DataFrame(X, columns=["a", "b"])
    options = {"X": frame, "y": y, "learning_rate": 0.1, "n_epochs": 1}
    options["resume"] = gd.minibatch_descent(rng=1, **options)
    for change, message in [
        ({"batch_size": 5}, "batch_size was 32, but here it is 5"),
        ({"sampling": "random"}, "sampling was 'shuffle'"),
        ({"fit_intercept": True}, "fit_intercept was False"),
        ({"X": X[:, :1]}, "number of columns was 2"),
        ({"X": X[1:], "y": y[1:]}, "number of rows was 70"),
        ({"X": frame[["b", "a"]]}, "column 0 was 'a'"),
        ({"theta0": [1, 1]}, "theta0 is not where"),
        ({"rng": 2}, "has seed 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            gd.minibatch_descent(**options | change)
    with pytest.raises(ValueError, match="method was 'minibatch'"):
        gd.batch_descent(**options)
    with pytest.raises(TypeError, match="resume must be a DescentResult"):
        gd.batch_descent(**options | {"resume": [0, 0]})


def test_a_result_of_version_0_2_resumes_with_its_velocity(gd):
    X, y = gaussian(30, 2, dtype=np.float32)
    stored = pickle.loads((Path(__file__).parents[1] / "stored" / "result-0.2.pickle").read_bytes())
    options = {"learning_rate": 0.1, "momentum": 0.5, "theta0": [1, 2]}
    joined = gd.minibatch_descent(X, y, 10, n_iterations=4, resume=stored, **options)
    whole = gd.minibatch_descent(X, y, 10, n_iterations=11, rng=1, **options)
    assert_close(joined.theta, whole.theta, 1e-6)


def test_a_heavier_penalty_is_not_divergence(gd):
    X, y = gaussian(200, 3, noise=0.1)
    first = gd.batch_descent(X, y, learning_rate=0.1, n_iterations=200)
    result = gd.batch_descent(X, y, learning_rate=1e-4, l2=500, n_iterations=5, resume=first)
    assert 10 * y.var() < result.cost < gd.cost(X, first.theta, y, l2=500)
