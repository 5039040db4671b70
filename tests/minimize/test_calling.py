"""How the user's functions are called and compiled, and how a run is interrupted."""

import itertools
import time

import numba
import numpy as np
import pytest

import fastgd
from fastgd._minimize.kernels.given_rate import given_rate_loop

from ..cases import assert_close, ctrl_c_after
from ..functions import (
    parabola,
    parabola_gradient,
    rosenbrock,
)
from .helpers import compiled, each_way


class Trouble(Exception):
    pass


def troubled(x):
    if x < 3.5:
        raise Trouble("at", x)
    return x * x


@each_way
@pytest.mark.parametrize("rate", ["auto", 0.001])
def test_an_error_inside_f_arrives_unchanged(minimize, rate):
    with pytest.raises(Trouble) as caught:
        minimize(troubled, 4, learning_rate=rate)
    assert caught.value.args[0] == "at"
    assert caught.value.args[1] < 3.5


def distance(x, centre, weight):
    x -= centre  # changes its argument
    return weight * np.sum(x * x)


def distance_gradient(x, centre, weight):
    x -= centre
    x *= 2 * weight
    return x


@each_way
@pytest.mark.parametrize("options", [{}, {"learning_rate": 0.1, "gradient": distance_gradient}])
def test_args_and_a_function_that_changes_x(minimize, options):
    x0 = np.zeros(3)
    for centre in np.arange(3.0), np.full(3, 7.0):
        assert_close(minimize(distance, x0, args=(centre, 2), **options).x, centre, 1e-8)
    assert not x0.any()


def test_a_new_function_or_argument_does_not_compile_the_loop_again():
    options = {"learning_rate": 0.1, "tol": 1e-9}
    compiled(parabola, 4, **options)
    before = len(given_rate_loop.signatures)
    result = compiled(
        lambda x, a: (x[0] - a) ** 2,
        [0],
        gradient=lambda x, a: (2 * (x[0] - a),),
        args=(3,),
        **options,
    )
    assert result.x == pytest.approx([3])
    assert len(given_rate_loop.signatures) == before == 1


def test_an_object_mode_function_is_interpreted():
    assert fastgd.minimize(numba.jit(forceobj=True)(parabola), 4).x == pytest.approx(-0.3)


@pytest.mark.parametrize("rate", ["auto", 1e-3])
def test_slices_and_history_change_no_bit(rate, monkeypatch):
    options = {"learning_rate": rate, "n_iterations": 30}
    whole = fastgd.minimize(rosenbrock, [-1.2, 1], **options)
    # On this clock every update seems slow, so the run returns to Python after each one.
    monkeypatch.setattr(time, "perf_counter", itertools.count().__next__)
    assert (
        fastgd.minimize(rosenbrock, [-1.2, 1], history=4, **options).x.tolist() == whole.x.tolist()
    )


@each_way
def test_ctrl_c_carries_the_run_so_far(minimize):
    options = {"gradient": parabola_gradient, "learning_rate": 1e-12, "history": 10**6}
    minimize(parabola, 4, n_iterations=9, **options)  # compile first
    with ctrl_c_after(0.15) as caught:
        minimize(parabola, 4, n_iterations=10**12, **options)
    history = caught.value.result.history
    assert history.iteration[-1] > 0
    assert_close(history.x, -0.3 + 4.3 * np.exp(-1e-11 * history.iteration), 1e-7)


def test_a_compiled_function_may_return_a_matrix_with_one_entry():
    assert compiled(lambda x: np.full((1, 1), (x - 2) ** 2), 0).x == pytest.approx(2)


def test_the_result_keeps_the_form_of_a_vector_with_one_entry(gd):
    result = gd.minimize(parabola, [4], learning_rate=0.05, history=True)
    assert (result.x.shape, result.history.x.shape[1:]) == ((1,), (1,))
