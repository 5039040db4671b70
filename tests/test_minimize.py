"""`minimize`: interpreted, compiled, and its twin."""

import functools
import math
import pickle
import warnings

import numba
import numpy as np
import pytest
from scipy.optimize import linprog, rosen, rosen_der

import fastgd
from benchmarks import minimize_calls
from fastgd import ConvergenceWarning, DivergenceError
from fastgd._minimize import driver
from fastgd._minimize.kernels.given_rate import given_rate_loop

from .cases import assert_close, ctrl_c_after
from .functions import (
    STANDARD,
    booth,
    box,
    exact_gradient,
    jennrich_sampson,
    meyer,
    parabola,
    parabola_gradient,
    powell_badly_scaled,
    rosenbrock,
)

jit = functools.cache(numba.njit)


def compiled(f, x0, gradient=None, **options):
    return fastgd.minimize(jit(f), x0, gradient=gradient and jit(gradient), **options)


WAYS = {
    "interpreted": fastgd.minimize,
    "compiled": compiled,
    "reference": fastgd.reference.minimize,
}
each_way = pytest.mark.parametrize("minimize", WAYS.values(), ids=WAYS)
both_loops = pytest.mark.parametrize("minimize", [fastgd.minimize, compiled], ids=list(WAYS)[:2])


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


@each_way
@pytest.mark.parametrize("gradient", [None, parabola_gradient])
def test_oscillation_warns_and_divergence_raises(minimize, gradient):
    with pytest.warns(ConvergenceWarning, match="100,000 updates") as caught:
        assert minimize(parabola, 4, gradient=gradient, learning_rate=0.2).x == pytest.approx(
            4, 1e-4
        )
    assert caught[0].filename == __file__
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


@both_loops
@pytest.mark.parametrize("gradient", [None, booth_gradient])
@pytest.mark.parametrize("momentum", [0, 0.8])
@pytest.mark.parametrize(
    "rate", [0.02, lambda k: 0.05 * 0.999**k, lambda k: 0.03 / math.log(k + 3)]
)
@pytest.mark.parametrize("stop", [{"n_iterations": 101}, {"tol": 1e-5}, {}])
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


@pytest.mark.parametrize("rate", ["auto", 1e-3])
def test_slices_and_history_change_no_bit(rate, monkeypatch):
    options = {"learning_rate": rate, "n_iterations": 30}
    whole = fastgd.minimize(rosenbrock, [-1.2, 1], **options)
    monkeypatch.setattr(driver, "_SLICE_SECONDS", 0)
    assert (
        fastgd.minimize(rosenbrock, [-1.2, 1], history=4, **options).x.tolist() == whole.x.tolist()
    )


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


@pytest.mark.parametrize("name", STANDARD)
@pytest.mark.parametrize(
    ("f_scale", "x_scale"), [(1, 1), (1e12, 1), (1e-12, 1e-9), (1e-100, 1e30), (1, [1e6, 1e-6])]
)
def test_defaults_solve_standard_functions_at_any_scale(name, f_scale, x_scale):
    f, x0, best, lowest = STANDARD[name]
    units = np.resize(x_scale, len(x0))
    result = fastgd.minimize(lambda x: f_scale * f(x / units), x0 * units)
    assert result.converged
    assert f(result.x / units) == pytest.approx(lowest, abs=1e-14)
    if best:
        np.testing.assert_allclose(result.x / units, best, rtol=1e-5, atol=1e-7)


@each_way
def test_rosenbrock(minimize):
    result = minimize(rosenbrock, [-1.2, 1], history=True)
    assert_close(result.x, [1, 1], 1e-6)
    assert (np.diff(result.history.cost) <= 0).all()


@pytest.mark.parametrize("n", [2, 50, 1200])
def test_a_given_gradient_reaches_a_fine_tol_above_a_large_level(n):
    x0 = np.full(n, 1.2)
    result = fastgd.minimize(lambda x: 1e3 + rosen(x), x0, gradient=rosen_der, tol=1e-9)
    assert_close(result.x, np.ones(n), 1e-8)
    assert fastgd.minimize(rosen, x0, gradient=rosen_der).cost < 1e-20


def entropy(x):
    return x * np.log(x)


@each_way
def test_stepping_back_from_nan(minimize):
    assert minimize(entropy, 50).x == pytest.approx(1 / np.e)
    with pytest.raises(DivergenceError, match="update 1 led to where f or its gradient is not"):
        minimize(entropy, 50, learning_rate=100)


def two_decays(p):
    t = np.linspace(0, 10, 50)
    fitted = p[0] * np.exp(-p[1] * t) + p[2] * np.exp(-p[3] * t)
    return np.sum((fitted - 3 * np.exp(-t / 2) - 2 * np.exp(-3 * t)) ** 2)


@pytest.mark.parametrize(
    ("f", "x0", "lowest"),
    [
        (lambda x: abs(x - 1), 3.3, 0),
        (lambda x: max(0, x) ** 2 + 1, 5, 1),
        (lambda x: abs(x).sum(), [1, 2.5], 0),
        (lambda x: 3, 1, 3),
        (lambda x: -np.exp(-((x - 2460000) ** 2)), 2460000.5, -1),
        (lambda x: -np.exp(-(((x - 1.7e9) / 600) ** 2)), 1.7e9 + 300, -1),
        (lambda x: np.exp(x) - 1 - x, 1e-10, 0),
        (lambda x: np.exp(x) - 1 - x, 2e-8, 0),
        (two_decays, [1, 1, 1, 1], 0),
        (np.cos, 0, -1),
        (lambda x: np.cosh(x - 1e6), 1e6 + 3, 1),
        (lambda x: (x - 1) ** 2, 1e-30, 0),
        (lambda x: x * x - 2 * x + 1, 5, 0),
        (lambda x: x - 1e-6 * np.log(x), 1, 1e-6 * (1 - np.log(1e-6))),
        (lambda x: (x[0] - 1) ** 2 + 1, [0, 0], 1),
        (lambda p: sum((p[0] * math.exp(p[1] * t) - 2 / 2**t) ** 2 for t in range(4)), [0, 0], 0),
    ],
)
def test_awkward_minima(f, x0, lowest):
    assert fastgd.minimize(f, x0).cost == pytest.approx(lowest, abs=1e-13)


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


def test_a_wrong_gradient_warns(gd):
    with pytest.warns(ConvergenceWarning, match="the gradient may be wrong"):
        gd.minimize(parabola, 4, gradient=lambda x: -parabola_gradient(x))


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


@each_way
def test_wrong_shapes(minimize):
    with pytest.raises(ValueError, match=r"f must return one number, .* \(2,\)"):
        minimize(lambda x: x * x, [1, 2])
    with pytest.raises(ValueError, match=r"gradient must return 2 numbers, .* \(\)"):
        minimize(booth, [1, 2], gradient=lambda x: x[0])
    with pytest.raises(ValueError, match="gradient must return"):
        minimize(
            booth, [1, 2], gradient=lambda x: np.ones(2 if x[0] == 1 else 3), learning_rate=0.1
        )


@pytest.mark.parametrize(
    ("f", "x0", "options", "error", "message"),
    [
        (3, 1, {}, TypeError, "f must be a function"),
        (lambda x: None, 1, {}, TypeError, "The result of f must hold real numbers"),
        (lambda x: 1j * x, 1, {}, TypeError, "The result of f is complex"),
        (np.log, -1, {}, ValueError, "f must be finite at x0, but it is nan"),
        (np.sqrt, 0, {}, ValueError, "on both sides of x0"),
        (parabola, np.nan, {}, ValueError, "x0 has 1 .* NaN"),
        (parabola, [[1, 2]], {}, ValueError, "x0 must be a number or a vector"),
        (parabola, [], {}, ValueError, "x0 must be a number or a vector"),
        (parabola, 1, {"gradient": True}, TypeError, "gradient must be a function"),
        (parabola, 1, {"args": [1]}, TypeError, "args must be a tuple"),
        (parabola, 1, {"learning_rate": "constant"}, ValueError, 'must be "auto", a number'),
        (parabola, 1, {"learning_rate": -1}, ValueError, "learning_rate must be"),
        (parabola, 1, {"momentum": 0.5}, ValueError, 'not "auto"'),
        (parabola, 1, {"learning_rate": 0.1, "momentum": 1}, ValueError, "under 1"),
        (
            parabola,
            1,
            {"learning_rate": 0.1, "n_iterations": 10**13, "history": True},
            ValueError,
            "history=",
        ),
    ],
)
def test_bad_arguments(gd, f, x0, options, error, message):
    with pytest.raises(error, match=message):
        gd.minimize(f, x0, **options)


@each_way
def test_ctrl_c_carries_the_run_so_far(minimize):
    options = {"gradient": parabola_gradient, "learning_rate": 1e-12, "history": 10**6}
    minimize(parabola, 4, n_iterations=9, **options)  # compile first
    with ctrl_c_after(0.15) as caught:
        minimize(parabola, 4, n_iterations=10**12, **options)
    history = caught.value.result.history
    assert history.iteration[-1] > 0
    assert_close(history.x, -0.3 + 4.3 * np.exp(-1e-11 * history.iteration), 1e-7)


def skew_saddle(x):
    return x[0] ** 2 + 10 * x[1] ** 2 - 7 * x[0] * x[1] + x[0] ** 4 + x[1] ** 4


@both_loops
def test_a_saddle_off_every_axis_and_diagonal(minimize):
    assert minimize(skew_saddle, [0, 0]).cost < -0.01


def test_large_offsets_in_x_and_in_f():
    assert_close(
        fastgd.minimize(lambda x: rosen(x - 1e9), [1e9 - 1.2, 1e9 + 1]).x - 1e9, [1, 1], 1e-3
    )
    assert rosen(fastgd.minimize(lambda x: rosen(x) + 1e10, [-1.2, 1]).x) < 1e-3


@pytest.mark.parametrize("seed", range(20))
def test_noise_warns_unless_the_minimum_was_reached_within_it(seed):
    rng = np.random.default_rng(seed)
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = fastgd.minimize(lambda x: np.sum((x - 3) ** 2) + 1e-3 * rng.normal(), [1, 1])
    assert len(caught) == (not result.converged)
    # A fall must be 3 times the jitter of about 12 deviations to count, in each variable.
    assert not result.converged or np.sum((result.x - 3) ** 2) < 2 * 36e-3


def test_cancellation_in_f_does_not_stop_a_given_gradient_early(gd):
    result = gd.minimize(lambda x: np.exp(x) - 1 - x, 2, gradient=np.expm1, learning_rate=0.1)
    assert abs(result.x) < 1e-7


@each_way
def test_being_thrown_onto_a_plateau_is_divergence(minimize):
    with pytest.raises(DivergenceError, match=r"f rose from 0\.221199 to 1"):
        minimize(lambda x: 1 - np.exp(-x * x), 0.5, learning_rate=20)


def test_a_schedule_that_means_something_else_on_arrays(gd):
    def steps(k):
        return 0.5 ** ((k % 30 > 10) + (k % 30 > 20))

    result = gd.minimize(
        lambda x: x, 0, gradient=lambda x: 1, learning_rate=steps, n_iterations=100
    )
    assert result.x == -sum(map(steps, range(100)))


def test_an_object_mode_function_is_interpreted():
    assert fastgd.minimize(numba.jit(forceobj=True)(parabola), 4).x == pytest.approx(-0.3)


def warns_unless_converged(minimize, *arguments, **options):
    """Return the result, having checked that it warned unless it converged."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = minimize(*arguments, **options)
    assert [w.category for w in caught] == [ConvergenceWarning] * (not result.converged)
    return result


def regression(norm, n, seed):
    """Return the L1 or largest residual of a linear fit, a subgradient, and the least value."""
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(40, n)), rng.normal(size=40)
    bounds = np.eye(40) if norm == 1 else np.ones((40, 1))
    costs = np.append(np.zeros(n), np.ones(bounds.shape[1]))
    constraints = np.block([[X, -bounds], [-X, -bounds]]), np.append(y, -y)

    def gradient(w):
        residuals = X @ w - y
        counted = norm == 1 or np.arange(40) == abs(residuals).argmax()
        return X.T @ (np.sign(residuals) * counted)

    lowest = linprog(costs, *constraints, bounds=(None, None)).fun
    return lambda w: np.linalg.norm(X @ w - y, norm), gradient, lowest


@pytest.mark.parametrize("norm", [1, np.inf])
@pytest.mark.parametrize("n", [2, 6])
@pytest.mark.parametrize("seed", range(3))
def test_kinked_regressions_are_solved_or_warn(gd, norm, n, seed):
    f, gradient, lowest = regression(norm, n, seed)
    for given in gradient, None:
        result = warns_unless_converged(gd.minimize, f, np.zeros(n), gradient=given)
        assert not result.converged or result.cost == pytest.approx(lowest, 1e-5)
        assert result.converged or not (given and gd is fastgd)


@pytest.mark.parametrize("steepness", [2, 1e3, 1e6])
@pytest.mark.parametrize("x0", [[0, 0], [3e-12, -1e-12], [3e6, -1e6]])
@pytest.mark.parametrize("rate", ["auto", 1e-9])
def test_the_floor_of_a_kinked_valley_is_no_minimum(gd, steepness, x0, rate):
    def valley(x):
        return steepness * abs(x[0] + 3 * x[1]) + (x[0] - 6) ** 2 + (x[1] + 2) ** 2

    result = gd.minimize(valley, x0, learning_rate=rate, n_iterations=0 if rate != "auto" else 300)
    assert not result.converged or result.cost < 1e-5


@each_way
def test_a_given_rate_at_rest_on_a_kink_or_a_maximum_warns(minimize):
    def ridge(x):  # every central difference is 0 at the origin, but f falls along -(1, 1, 1)
        return x.max() - x.sum() / 2 + np.sum(x * x)

    for f, x0 in (ridge, [0, 0, 0]), (lambda x: np.cos(x), 0):
        with pytest.warns(ConvergenceWarning, match="at rest"):
            assert not minimize(f, x0, learning_rate=0.1).converged
    assert minimize(lambda x: x * x, 3, learning_rate=0.1).converged


@pytest.mark.parametrize("factor", [1, 10, 100])
def test_meyers_function_from_afar(factor):
    x0 = factor * np.array([0.02, 4000, 250])
    result = warns_unless_converged(fastgd.minimize, meyer, x0, gradient=exact_gradient(meyer))
    assert not result.converged or result.cost == pytest.approx(87.9458, 1e-5)
    assert result.converged or factor > 1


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


@pytest.mark.parametrize(("model", "size"), minimize_calls.MODELS)
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_models_loss_takes_at_most_twice_scipys_calls(model, size, dtype):
    result, ours, default, fullest = minimize_calls.compare(model, size, dtype, seed=1)
    cost = min(default.costs)
    assert result.converged
    assert ours.calls_to(cost) <= 2 * default.calls_to(cost)
    assert len(ours.costs) + ours.n_gradients <= 2 * (len(fullest.costs) + fullest.n_gradients)


@pytest.mark.parametrize("name", ["rosenbrock", "beale", "wood", "camel from its saddle"])
@pytest.mark.parametrize("x_scale", [1e-9, 1e30, [1e6, 1e-6]])
def test_a_given_gradient_at_any_scale(name, x_scale):
    f, x0, _, lowest = STANDARD[name]
    units, gradient = np.resize(x_scale, len(x0)), exact_gradient(f)
    result = fastgd.minimize(
        lambda x: f(x / units), x0 * units, gradient=lambda x: gradient(x / units) / units
    )
    assert result.cost == pytest.approx(lowest, abs=1e-12)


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


def test_differences_adapt_to_float32():
    result = fastgd.minimize(lambda x: 1 + rosenbrock(x.astype(np.float32)), [-1.2, 1])
    assert_close(result.x, [1, 1], 1e-2)


def in_units(f, x0, units):
    """Return the result of a run with a gradient, on variables in the given units."""
    units, gradient = np.resize(units, len(x0)), exact_gradient(f)
    return warns_unless_converged(
        fastgd.minimize,
        lambda x: f(x / units),
        x0 * units,
        gradient=lambda x: gradient(x / units) / units,
    )


@pytest.mark.parametrize(
    ("f", "x0", "lowest"), [(jennrich_sampson, [0.3, 0.4], 124.3621824), (box, [0, 10, 20], 0)]
)
def test_mixed_units_hide_no_variable(f, x0, lowest):
    assert in_units(f, x0, [1e6, 1e-6]).cost == pytest.approx(lowest, abs=1e-6)


def test_a_plateau_is_probed():
    assert fastgd.minimize(box, [0, 1000, 2000]).cost < 1e-15


def test_the_sloping_floor_of_a_steep_valley_is_no_minimum():
    result = in_units(powell_badly_scaled, [0, 1], [1e6, 1e-6])
    assert not result.converged or result.cost < 1e-15


@pytest.mark.parametrize(("n", "seed"), [(2, 1), (2, 9), (5, 9), (5, 23)])
def test_a_large_constant_does_not_make_a_kink_a_minimum(n, seed):
    f, gradient, lowest = regression(np.inf, n, seed)
    for given in gradient, None:
        result = warns_unless_converged(
            fastgd.minimize, lambda w: 1e8 + f(w), np.zeros(n), gradient=given
        )
        assert not result.converged or f(result.x) < lowest + 1e-4


def test_a_relu_network_ends_about_when_scipy_does():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 10))
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 2

    def loss(w):
        hidden, outer = np.maximum(0, X @ w[:-16].reshape(10, 16)), w[-16:]
        errors = hidden @ outer - y
        inner = X.T @ (errors[:, None] * outer * (hidden > 0))
        return np.mean(errors**2) / 2, np.append(inner, hidden.T @ errors) / 200

    x0, ours = rng.normal(0, 0.3, 176), minimize_calls.Counted(loss, "float64")
    warns_unless_converged(fastgd.minimize, ours.f, x0, gradient=ours.gradient)
    assert len(ours.costs) < 3000  # SciPy's L-BFGS-B takes 500 to 1,500 on such networks


def test_a_slow_smooth_search_is_not_given_up():
    curvatures, x0 = np.geomspace(1e-5, 1, 600), np.zeros(600)
    result = fastgd.minimize(
        lambda x: 1 + curvatures @ (x - 1) ** 2, x0, gradient=lambda x: 2 * curvatures * (x - 1)
    )
    assert result.cost == pytest.approx(1, abs=1e-10)


def test_a_float32_fit_that_is_exact_to_its_rounding_converges():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 100)).astype(np.float32)
    y = (X @ rng.normal(size=100) + rng.normal(0, 1e-4, 300)).astype(np.float32)
    result = fastgd.minimize(
        lambda w: np.mean((X @ w.astype(np.float32) - y) ** 2) / 2,
        np.zeros(100),
        gradient=lambda w: X.T @ (X @ w.astype(np.float32) - y) / 300,
    )
    assert result.cost < 1e-8
