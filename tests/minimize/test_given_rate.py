"""Gradient descent at a given rate or schedule, and its history."""

import math

import numpy as np
import pytest

import fastgd

from ..cases import assert_close
from ..functions import (
    booth,
    parabola,
    parabola_gradient,
)
from .helpers import WAYS, both_loops, compiled, each_way, jit


def booth_gradient(x):
    return np.array([10 * x[0] + 8 * x[1] - 34, 8 * x[0] + 10 * x[1] - 38])


@each_way
@pytest.mark.parametrize("rate", [0.001, "auto", lambda k: 0.1 / (1 + k / 50)])
def test_the_parabola(minimize, rate):
    result = minimize(parabola, 4, learning_rate=rate)
    assert (type(result.x), type(result.cost), result.converged) == (float, float, True)
    assert (result.x, result.cost) == pytest.approx((-0.3, -4.45), abs=1e-8)


@each_way
def test_the_parabolas_table(minimize):
    table = minimize(parabola, 4, learning_rate=0.001, tol=1e-3, history=True).history.to_frame()
    assert list(table) == ["iteration", "x", "gradient", "cost"]
    assert table.iteration.tolist() == list(range(1063))
    assert_close(table.x, -0.3 + 4.3 * 0.99**table.iteration, 1e-9)
    assert_close(table.gradient, parabola_gradient(table.x), 1e-9)
    assert_close(table.cost, parabola(table.x), 1e-15)


@each_way
def test_tol_zero_with_a_textbook_difference(minimize):
    f = jit(parabola) if minimize is compiled else parabola

    def difference(x):
        return (0.5 * f(x + 1e-6) - 0.5 * f(x - 1e-6)) / 1e-6

    assert (
        minimize(parabola, 4, gradient=difference, learning_rate=0.001, tol=0).n_iterations == 2600
    )


@both_loops
@pytest.mark.parametrize("gradient", [None, booth_gradient])
@pytest.mark.parametrize("momentum", [0, 0.8])
@pytest.mark.parametrize(
    "rate", [0.02, lambda k: 0.05 * 0.999**k, lambda k: 0.03 / math.log(k + 3)]
)
@pytest.mark.parametrize("stop", [{"n_iterations": 101}, {"tol": 1e-5}, {}])
@pytest.mark.slow_if(lambda stop: not stop)
def test_the_reference_has_the_same_history(minimize, gradient, momentum, rate, stop):
    options = {"learning_rate": rate, "momentum": momentum, "history": 7, **stop}
    fast, plain = (
        way(booth, [5, -4], gradient=gradient, **options) for way in (minimize, WAYS["reference"])
    )
    assert (fast.n_iterations, fast.converged) == (plain.n_iterations, plain.converged)
    for column, values in fast.history.to_frame().items():
        assert_close(values, plain.history.to_frame()[column], 1e-9)


@each_way
def test_momentum_by_hand(minimize):
    options = {"learning_rate": 0.01, "momentum": 0.5, "n_iterations": 2, "history": True}
    history = minimize(parabola, 4, gradient=parabola_gradient, **options).history
    assert_close(history.x, [4, 4 - 0.43, 3.57 - 0.01 * (0.5 * 43 + 38.7)], 1e-15)


def test_schedules_are_called_on_arrays_if_they_can_be(gd):
    calls = []

    def decay(k):
        calls.append(k)
        return 1e-3 / (1 + k)

    fastgd.minimize(parabola, 4, gradient=parabola_gradient, learning_rate=decay, n_iterations=5000)
    assert len(calls) < 500
    wrapping = gd.minimize(parabola, 4, learning_rate=lambda k: 1e-3 / (1 + k**20), n_iterations=99)
    assert wrapping.x == pytest.approx(-0.3 + 4.3 * 0.99 * 0.995, abs=1e-6)
    assert gd.minimize(parabola, 4, learning_rate=[0.05, 0.05, 0.1].__getitem__, tol=1e-6).converged
    with pytest.raises(ValueError, match=r"learning_rate\(51\) must be .* -0\.0"):
        gd.minimize(parabola, 4, learning_rate=lambda k: (50 - k) / 1e4, n_iterations=99)


def test_a_schedule_that_means_something_else_on_arrays(gd):
    def steps(k):
        return 0.5 ** ((k % 30 > 10) + (k % 30 > 20))

    result = gd.minimize(
        lambda x: x, 0, gradient=lambda x: 1, learning_rate=steps, n_iterations=100
    )
    assert result.x == -sum(map(steps, range(100)))


def test_cancellation_in_f_does_not_stop_a_given_gradient_early(gd):
    result = gd.minimize(lambda x: np.exp(x) - 1 - x, 2, gradient=np.expm1, learning_rate=0.1)
    assert abs(result.x) < 1e-7


@pytest.mark.parametrize("start", [0, 1])
def test_very_many_variables_are_not_probed_one_by_one(gd, start):
    calls = []

    def f(x):
        calls.append(None)
        return np.sum((x - 1) ** 2)

    result = gd.minimize(f, np.full(2000, start), gradient=lambda x: 2 * (x - 1), learning_rate=0.2)
    assert result.converged
    assert_close(result.x, np.ones(2000), 1e-9)
    assert len(calls) < 2000
