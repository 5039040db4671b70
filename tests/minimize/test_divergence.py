"""Rates that are too large, and functions with no minimum."""

import pickle

import numpy as np
import pytest

import fastgd
from fastgd import ConvergenceWarning, DivergenceError

from ..cases import assert_close
from ..functions import (
    parabola,
    parabola_gradient,
    rosenbrock,
)
from . import helpers
from .helpers import WAYS, compiled, each_way, warns_unless_converged


@pytest.mark.parametrize(
    "minimize",
    [
        pytest.param(way, id=name, marks=[] if way is compiled else pytest.mark.slow)
        for name, way in WAYS.items()
    ],
)
@pytest.mark.parametrize("gradient", [None, parabola_gradient])
def test_oscillation_warns_and_divergence_raises(minimize, gradient):
    with pytest.warns(ConvergenceWarning, match="100,000 updates") as caught:
        assert minimize(parabola, 4, gradient=gradient, learning_rate=0.2).x == pytest.approx(
            4, 1e-4
        )
    assert caught[0].filename == (helpers.__file__ if minimize is compiled else __file__)
    for n_iterations, symptom in (None, "overflowed"), (1, "f rose"), (10, "f rose"):
        options = {"gradient": gradient, "n_iterations": n_iterations, "history": True}
        with pytest.raises(DivergenceError, match=f'{symptom}.* rate of 0.0[5-9].*"auto"') as error:
            minimize(parabola, 4, learning_rate=0.21, **options)
        history = pickle.loads(pickle.dumps(error.value)).result.history
        assert_close(history.x, -0.3 + 4.3 * (-1.1) ** history.iteration, 1e-6)


@each_way
def test_divergence_rules_hold_where_f_is_negative(minimize):
    minimize(parabola, -0.29, learning_rate=0.199, n_iterations=5)
    minimize(parabola, -0.3, learning_rate=0.19, n_iterations=50)
    minimize(rosenbrock, [1, 1], learning_rate=1e-3, n_iterations=50)
    minimize(parabola, 4, learning_rate=0.3, momentum=0.9, n_iterations=7)
    with pytest.raises(DivergenceError, match=r"f rose from -4\.4495 to -4\.44"):
        minimize(parabola, -0.29, learning_rate=0.21, n_iterations=5)
    with pytest.raises(DivergenceError, match="this schedule: f rose"):
        minimize(parabola, 4, learning_rate=lambda k: 1 if k < 5 else 1e-3, n_iterations=9)


def entropy(x):
    return x * np.log(x)


@each_way
def test_stepping_back_from_nan(minimize):
    assert minimize(entropy, 50).x == pytest.approx(1 / np.e)
    with pytest.raises(DivergenceError, match="update 1 led to where f or its gradient is not"):
        minimize(entropy, 50, learning_rate=100)


@each_way
def test_being_thrown_onto_a_plateau_is_divergence(minimize):
    with pytest.raises(DivergenceError, match=r"f rose from 0\.221199 to 1"):
        minimize(lambda x: 1 - np.exp(-x * x), 0.5, learning_rate=20)


@pytest.mark.parametrize(
    ("f", "x0"),
    [
        (lambda x: x, 0),
        (lambda x: -x * x, 0),
        (lambda x: x**3, 1),
        (np.exp, 0),
        (np.arctan, 0),
        (np.log, 1),
        (lambda x: -np.log(x), 1),
        (lambda x: 1 / x, 1),
        (lambda x: x[0] * x[1], [0, 0]),
        (lambda x: x[0] + x[1] ** 2, [1, 1]),
        (lambda x: np.logaddexp(0, -x[0]) + (x[1] - 1) ** 2, [0, 0]),
    ],
)
def test_no_minimum(f, x0):
    with pytest.raises(DivergenceError, match="no minimum") as caught:
        fastgd.minimize(f, x0)
    assert np.isfinite(caught.value.result.cost)


@each_way
@pytest.mark.parametrize("rate", ["auto", 0.1])
def test_no_minimum_each_way(minimize, rate):
    with pytest.raises(DivergenceError, match="no minimum"):
        minimize(lambda x: -x * x, 1, learning_rate=rate)


@pytest.mark.parametrize(
    ("f", "x0"),
    [
        (lambda x: max(x, 0) ** 8 + 1, 5),  # a flat floor
        (lambda x: x * x * np.exp(-x), 5),  # the minimum is behind the start
        (lambda x: np.log(x * x + 1e-40), 1.3),  # a narrow well
        (lambda x: abs(x) ** 0.05, 1.3),
        (lambda x: np.exp(-x) + 1e-30 * x * x, 0),
        (lambda x: np.log(np.exp(-x * x)) + 2 * (x - 9) ** 2, 1),  # -inf where exp underflows
    ],
)
def test_no_minimum_is_not_raised_where_there_is_one(f, x0):
    assert warns_unless_converged(fastgd.minimize, f, x0).cost < f(x0)


def test_a_tiny_move_away_from_the_minimum_is_not_divergence(gd):
    result = gd.minimize(lambda x: (x - 1) ** 2, 1 + 1e-8, learning_rate=1.5, n_iterations=2)
    assert result.x - 1 == pytest.approx(4e-8, rel=1e-3)


def parabola_gradient_above_3(x):
    return 10 * x + 3 if x > 3 else np.nan


@each_way
def test_a_gradient_that_is_not_finite_ends_the_run_at_the_last_good_point(minimize):
    with pytest.raises(DivergenceError, match="update 3 led to where f or its gradient") as caught:
        minimize(parabola, 4, gradient=parabola_gradient_above_3, learning_rate=0.01)
    assert caught.value.result.x == pytest.approx(-0.3 + 4.3 * 0.9**2)


def test_auto_warns_at_the_edge_of_the_gradients_domain():
    with pytest.warns(ConvergenceWarning, match="edge of its domain"):
        result = fastgd.minimize(parabola, 4, gradient=parabola_gradient_above_3)
    assert 3 < result.x < 4


def test_auto_steps_back_from_minus_infinity():
    def f(x):
        return -np.inf if x < 0 else (x - 0.1) ** 2

    assert fastgd.minimize(f, 0.5, gradient=lambda x: 2 * (x - 0.1)).x == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("f", "x0"),
    [
        (lambda x: 1 + np.exp(-x) + max(x - 30, 0) ** 2, 0),
        (lambda x: 1 + (1e6 * x[0] - 1) ** 4 + (x[1] - 1e7) ** 4, [0, 1e7 + 2]),
    ],
)
def test_long_last_moves_towards_a_flat_minimum_are_no_asymptote(f, x0):
    assert fastgd.minimize(f, x0).cost == pytest.approx(1, abs=1e-12)
