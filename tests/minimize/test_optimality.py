"""A run claims a minimum only at one: not on a saddle or a plateau, or in noise."""

import math
import warnings

import numpy as np
import pytest

import fastgd
from fastgd import ConvergenceWarning

from ..functions import (
    box,
    parabola,
    parabola_gradient,
)
from .helpers import both_loops, each_way


def skew_saddle(x):
    return x[0] ** 2 + 10 * x[1] ** 2 - 7 * x[0] * x[1] + x[0] ** 4 + x[1] ** 4


@both_loops
def test_a_saddle_off_every_axis_and_diagonal(minimize):
    assert minimize(skew_saddle, [0, 0]).cost < -0.01


@pytest.mark.parametrize("start", [0, 1])
def test_a_saddle_among_many_variables(start):
    curvatures = np.append(np.geomspace(1, 100, 1999), -1)
    result = fastgd.minimize(
        lambda x: curvatures @ x**2 + x[-1] ** 4,
        start * (curvatures > 0),
        gradient=lambda x: 2 * curvatures * x + 4 * x**3 * (curvatures < 0),
        history=True,
    )
    assert result.cost == pytest.approx(-0.25)
    assert len(result.history.cost) == result.n_iterations + 1


def test_a_plateau_is_probed():
    assert fastgd.minimize(box, [0, 1000, 2000]).cost < 1e-15


@pytest.mark.parametrize("seed", range(20))
def test_noise_warns_unless_the_minimum_was_reached_within_it(seed):
    rng = np.random.default_rng(seed)
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = fastgd.minimize(lambda x: np.sum((x - 3) ** 2) + 1e-3 * rng.normal(), [1, 1])
    assert len(caught) == (not result.converged)
    # A fall must be 3 times the jitter of about 12 deviations to count, in each variable.
    assert not result.converged or np.sum((result.x - 3) ** 2) < 2 * 36e-3


def test_a_wrong_gradient_warns(gd):
    with pytest.warns(ConvergenceWarning, match="the gradient may be wrong"):
        gd.minimize(parabola, 4, gradient=lambda x: -parabola_gradient(x))


@each_way
def test_a_given_rate_at_rest_on_a_kink_or_a_maximum_warns(minimize):
    def ridge(x):  # every central difference is 0 at the origin, but f falls along -(1, 1, 1)
        return x.max() - x.sum() / 2 + np.sum(x * x)

    for f, x0 in (ridge, [0, 0, 0]), (lambda x: np.cos(x), 0):
        with pytest.warns(ConvergenceWarning, match="at rest"):
            assert not minimize(f, x0, learning_rate=0.1).converged
    assert minimize(lambda x: x * x, 3, learning_rate=0.1).converged


def test_probes_outside_the_gradients_domain_do_not_raise():
    result = fastgd.minimize(
        lambda x: sum(math.sqrt(value) ** 3 for value in x),
        [0, 0, 0],
        gradient=lambda x: [1.5 * math.sqrt(value) for value in x],
    )
    assert (result.cost, result.converged) == (0, True)


def test_a_stall_on_the_last_allowed_update_is_still_tested():
    def f(x):
        return 1 + (x - 1) ** 4

    whole = fastgd.minimize(f, 3)
    exact = fastgd.minimize(f, 3, n_iterations=whole.n_iterations)
    assert (exact.x, exact.converged) == (whole.x, True)
