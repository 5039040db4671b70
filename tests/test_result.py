"""Results, their histories, and the progress bar."""

import dataclasses
import pickle
from fractions import Fraction
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest

import fastgd

from .cases import assert_close, assert_identical, gaussian
from .functions import booth


@pytest.fixture
def fitted():
    X, y = gaussian(30, 2)
    frame = pd.DataFrame(X, columns=["area", "age"])
    options = {"n_iterations": 7, "fit_intercept": True, "history": 3, "rng": 1}
    return frame, fastgd.minibatch_descent(frame, y, 10, learning_rate=0.1, **options)


@pytest.mark.parametrize(
    ("history", "length", "expected"),
    [
        (True, 3, [0, 1, 2, 3]),
        (1, 2, [0, 1, 2]),
        (4, 8, [0, 4, 8]),
        (4, 9, [0, 4, 8, 9]),
        (10**30, 5, [0, 5]),
        ("epoch", 7, [0, 3, 6, 7]),
    ],
)
def test_what_a_history_records(gd, history, length, expected):
    X, y = gaussian(25, 2)
    options = {"learning_rate": 0.1, "n_iterations": length, "rng": 0}
    recorded = gd.minibatch_descent(X, y, 10, history=history, **options).history
    assert recorded.iteration.tolist() == expected
    assert_close(recorded.epoch, np.divide(expected, 3), 1e-15)
    everything = gd.minibatch_descent(X, y, 10, history=True, **options).history
    np.testing.assert_array_equal(recorded.theta, everything.theta[expected])
    assert gd.minibatch_descent(X, y, 10, **options).history is None


@pytest.mark.parametrize("name", ["batch_descent", "stochastic_descent"])
def test_recorded_costs_keep_their_digits_beside_a_huge_mean(name):
    """From Gram sums alone, costs near 1e-6 would be differences of numbers near 1e12."""
    X, y = gaussian(400, 2, noise=1e-3)
    y += 1e6
    options = {"learning_rate": 0.1, "n_iterations": 2000, "fit_intercept": True, "history": True}
    history = getattr(fastgd, name)(X, y, **options).history
    exact = np.frompyfunc(Fraction, 1, 1)
    for k in [*range(0, 400, 20), 1500]:
        theta = exact(history.theta[k])
        residuals = exact(X) @ theta[1:] + theta[0] - exact(y)
        assert history.cost[k] == pytest.approx(float(residuals @ residuals / 800), rel=1e-7)


def test_to_frame(fitted):
    history = fitted[1].history
    table = history.to_frame()
    assert list(table) == ["iteration", "epoch", "theta_0", "theta_1", "theta_2", "cost"]
    expected = np.column_stack([history.iteration, history.epoch, history.theta, history.cost])
    np.testing.assert_array_equal(table, expected)


def test_predict(fitted):
    frame, result = fitted
    expected = result.theta[0] + frame.to_numpy() @ result.theta[1:]
    assert_close(result.predict(frame), expected, 1e-14)
    assert_close(result.predict(frame.to_numpy()), expected, 1e-14)
    assert result.predict(frame[:0]).shape == (0,)
    for bad, message in [
        (frame[["age", "area"]], "'age' as column 0, but the fit had 'area'"),
        (frame[["area"]], r"Not in both: \['age'\]"),
        ([1.0, 2.0], r"shape \(n, 2\)"),
        (frame.assign(age=np.nan), "30 .* row 0, column 'age'"),
    ]:
        with pytest.raises(ValueError, match=message):
            result.predict(bad)


def test_a_result_is_frozen_short_and_pickles(fitted):
    _, result = fitted
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.cost = 0
    assert_identical(pickle.loads(pickle.dumps(result)), result)
    wide = fastgd.batch_descent(*gaussian(9, 500), learning_rate=1e-3, n_epochs=9, history=True)
    assert len(repr(wide)) < 200
    assert repr(wide.history) == "History(10 points, to iteration 9)"
    assert (type(wide.cost), type(wide.converged), type(wide.n_iterations)) == (float, bool, int)


def test_a_result_stored_by_version_0_1_opens(fitted):
    frame, result = fitted
    stored = pickle.loads((Path(__file__).parent / "stored" / "result-0.1.pickle").read_bytes())
    assert (stored.method, stored.seed, stored.feature_names) == ("minibatch", 1, ("area", "age"))
    assert_close(stored.predict(frame), result.predict(frame), 1e-12)
    assert_close(stored.history.to_frame(), result.history.to_frame(), 1e-12)


def test_progress(descent, capsys):
    X, y = gaussian(70, 2)
    descent(X, y, learning_rate=0.01, n_iterations=250)
    assert capsys.readouterr() == ("", "")
    descent(X, y, learning_rate=0.01, n_iterations=250, progress=True)
    assert "250/250" in capsys.readouterr().err


def test_a_minimum_stored_by_version_0_1_opens():
    stored = pickle.loads((Path(__file__).parent / "stored" / "minimum-0.1.pickle").read_bytes())
    result = fastgd.minimize(booth, [5, -4], learning_rate=0.05, n_iterations=3, history=True)
    assert repr(stored) == repr(result)
    assert repr(stored.history) == "MinimizeHistory(4 points, to iteration 3)"
    assert_close(stored.history.to_frame(), result.history.to_frame(), 1e-9)


def test_a_result_whose_arrays_are_mapped_predicts(tmp_path):
    X, y = gaussian(20, 3)
    result = fastgd.batch_descent(X, y, fit_intercept=True)
    joblib.dump(result, tmp_path / "result")
    mapped = joblib.load(tmp_path / "result", mmap_mode="r")
    np.testing.assert_array_equal(mapped.predict(X), result.predict(X))


def test_a_history_has_a_validation_cost_only_if_it_was_recorded(fitted):
    history = fitted[1].history
    stored = pickle.loads((Path(__file__).parent / "stored" / "result-0.1.pickle").read_bytes())
    for plain in history, stored.history:
        assert plain.validation_cost is None
        assert plain.to_frame().columns[-1] == "cost"
    frame = dataclasses.replace(history, validation_cost=2 * history.cost).to_frame()
    assert_close(frame["validation_cost"].to_numpy(), 2 * history.cost, 0)
