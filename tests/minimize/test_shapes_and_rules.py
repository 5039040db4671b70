"""`minimize` under each update rule, from an x0 of any shape, and with `gradient=True`."""

import numpy as np
import pytest

import fastgd
from fastgd import DivergenceError, reference
from fastgd.schedules import Cosine, InverseScaling

from ..cases import assert_close
from ..solve.test_optimizers import RULES, TWINS
from .helpers import both_loops, compiled, each_way, jit

each_rule = pytest.mark.parametrize("rule", RULES)


def bowl(x, centre):
    return np.sum(np.cosh(x - centre))


def slope(x, centre):
    return np.sinh(x - centre)


def pair(x, centre):
    return np.sum(np.cosh(x - centre)), np.sinh(x - centre)


def centre_for(shape):
    return np.linspace(-1, 2, np.prod(shape)).reshape(shape) if shape else 1.5


def start_for(shape):
    return np.full(shape, 0.2) if shape else 0.2


def with_pair(minimize, f, x0, **options):
    if minimize is compiled:
        minimize, f = fastgd.minimize, jit(f)
    return minimize(f, x0, gradient=True, **options)


@pytest.mark.needs("torch")
@each_way
@each_rule
@pytest.mark.parametrize("shape", [(), (5,)])
@pytest.mark.parametrize("rate", [0.02, Cosine(0.03, 50)])
def test_pytorch(minimize, rule, shape, rate):
    import torch

    (ours, kind, theirs), centre = TWINS[rule], centre_for(shape)
    options = {"learning_rate": rate, "n_iterations": 60, "history": True, "args": (centre,)}
    result = minimize(bowl, start_for(shape), gradient=slope, **ours, **options)
    x = torch.tensor(np.array(start_for(shape)), requires_grad=True)
    optimizer, expected = getattr(torch.optim, kind)([x], lr=1.0, **theirs), [start_for(shape)]
    for t in range(60):
        optimizer.param_groups[0]["lr"] = rate(t) if callable(rate) else rate
        optimizer.zero_grad()
        torch.cosh(x - torch.tensor(np.array(centre))).sum().backward()
        optimizer.step()
        expected.append(x.detach().numpy().copy())
    assert_close(result.history.x, expected, 1e-10)


@both_loops
@each_rule
@pytest.mark.parametrize("shape", [(), (5,)])
def test_the_reference(minimize, rule, shape):
    options = {"gradient": slope, "args": (centre_for(shape),), "n_iterations": 300, "history": 7}
    options |= RULES[rule] | {"learning_rate": InverseScaling(0.003)}
    fast, plain = (way(bowl, start_for(shape), **options) for way in (minimize, reference.minimize))
    for field in "iteration", "x", "gradient", "cost":
        assert_close(getattr(fast.history, field), getattr(plain.history, field), 1e-10)


@each_way
@pytest.mark.parametrize("rule", ["nesterov", "adagrad", "adam", "other rmsprop"])
def test_a_run_until_converged(minimize, rule):
    rate, centre = 0.5 if rule == "adagrad" else 0.05, centre_for((5,))
    options = {"gradient": slope, "args": (centre,), "learning_rate": rate} | RULES[rule]
    result = minimize(bowl, np.zeros(5), **options)
    assert result.converged
    assert_close(result.x, centre, 1e-4)
    fixed = minimize(bowl, np.zeros(5), n_iterations=result.n_iterations, **options)
    np.testing.assert_array_equal(result.x, fixed.x)


def parabola(x):
    return 2 * x**2


@each_way
def test_nesterovs_stability_limit(minimize):
    options, limit = {"optimizer": "nesterov", "momentum": 0.5}, 2 * 1.5 / 2 / 4
    assert minimize(parabola, 1.0, learning_rate=0.98 * limit, **options).converged
    with pytest.raises(DivergenceError, match="rate"):
        minimize(parabola, 1.0, learning_rate=1.02 * limit, n_iterations=100, **options)


@each_way
def test_adam_at_a_huge_rate_is_loud(minimize):
    with pytest.raises(DivergenceError, match="Lower the rate"):
        minimize(parabola, 1.0, learning_rate=1e4, optimizer="adam", n_iterations=50)


@each_way
@pytest.mark.parametrize("shape", [(2, 3), (1, 1), (3, 1), (2, 1, 3)], ids=str)
@pytest.mark.parametrize("given", ["nothing", "gradient", "pair"])
@pytest.mark.slow_if(lambda minimize, shape: minimize is compiled and shape != (2, 3))
def test_a_shape_changes_no_number(minimize, shape, given):
    def run(shape, **options):
        x0, options = start_for(shape), options | {"args": (centre_for(shape),), "history": True}
        if given == "pair":
            return with_pair(minimize, pair, x0, **options)
        return minimize(bowl, x0, gradient=slope if given == "gradient" else None, **options)

    for options in {}, {"learning_rate": 0.1, "optimizer": "adam", "n_iterations": 20}:
        shaped, flat = run(shape, **options), run((np.prod(shape),), **options)
        np.testing.assert_array_equal(shaped.x, flat.x.reshape(shape), strict=True)
        for field in "x", "gradient":
            expected = getattr(flat.history, field).reshape(-1, *shape)
            np.testing.assert_array_equal(getattr(shaped.history, field), expected, strict=True)


def slope_by_columns(x, centre):
    return np.asfortranarray(np.sinh(x - centre))


def pair_by_columns(x, centre):
    return np.sum(np.cosh(x - centre)), np.asfortranarray(np.sinh(x - centre))


@each_way
def test_the_order_in_memory_does_not_matter(minimize):
    centre, x0 = centre_for((2, 3)), np.arange(6.0).reshape(3, 2).T / 9
    options = {"args": (centre,), "learning_rate": 0.1, "n_iterations": 3}
    expected = x0
    for _ in range(3):
        expected = expected - 0.1 * slope(expected, centre)
    assert_close(minimize(bowl, x0, gradient=slope_by_columns, **options).x, expected, 1e-14)
    assert_close(with_pair(minimize, pair_by_columns, x0, **options).x, expected, 1e-14)
    np.testing.assert_array_equal(x0, np.arange(6.0).reshape(3, 2).T / 9)


def test_a_shaped_result_prints_and_makes_a_frame():
    result = fastgd.minimize(bowl, [[0, 0, 0], [1, 1, 1]], args=(0.5,), history=True)
    assert "x=<2 x 3>" in repr(result)
    np.testing.assert_array_equal(result.history.to_frame()["x_1_2"], result.history.x[:, 1, 2])


@each_way
def test_a_diverged_result_has_the_shape(minimize):
    with pytest.raises(DivergenceError) as caught:
        minimize(bowl, np.ones((2, 3)), args=(centre_for((2, 3)),), learning_rate=5.0)
    assert caught.value.result.x.shape == (2, 3)


@each_way
@pytest.mark.parametrize("shape", [(), (5,)])
@pytest.mark.parametrize("options", [{}, {"learning_rate": 0.1, "optimizer": "adam"}])
def test_a_pair_gives_the_same_run(minimize, shape, options):
    options = options | {"args": (centre_for(shape),), "history": True}
    joined = with_pair(minimize, pair, start_for(shape), **options)
    apart = minimize(bowl, start_for(shape), gradient=slope, **options)
    np.testing.assert_equal(vars(joined.history), vars(apart.history))
    assert joined.converged
    assert type(joined.x) is (np.ndarray if shape else float)


@pytest.mark.parametrize(("gd", "rate"), [(fastgd, "auto"), (fastgd, 0.1), (reference, 0.1)])
def test_a_pair_is_computed_once_for_each_point(gd, rate):
    points = []

    def counted(x):
        points.append(x.tobytes())
        return pair(x, centre_for((5,)))

    gd.minimize(counted, np.zeros(5), gradient=True, history=True, learning_rate=rate)
    assert all(map(bytes.__ne__, points[:-1], points[1:], strict=True))


def careless_pair(x, centre, out):
    x -= centre
    out[:] = np.sinh(x)
    return np.sum(np.cosh(x)), out


@each_way
@pytest.mark.parametrize("shape", [(5,), (2, 3)], ids=str)
def test_a_pair_may_change_x_and_reuse_its_array(minimize, shape):
    centre = centre_for(shape)
    result = with_pair(minimize, careless_pair, np.zeros(shape), args=(centre, np.empty(shape)))
    expected = with_pair(minimize, pair, np.zeros(shape), args=(centre,))
    np.testing.assert_array_equal(result.x, expected.x)


def pair_as_list(x):
    return [(x - 1) ** 2, 2 * (x - 1)]


def pair_with_a_tuple(x):
    return (x[0] - 1) ** 2 + (x[1] - 1) ** 2, (2 * (x[0] - 1), 2 * (x[1] - 1))


@each_way
@pytest.mark.parametrize(("f", "x0"), [(pair_as_list, 3.0), (pair_with_a_tuple, [3, 4])])
def test_other_forms_of_a_pair(minimize, f, x0):
    assert_close(with_pair(minimize, f, x0).x, np.ones_like(x0), 1e-8)


def test_false_means_no_gradient(gd):
    assert gd.minimize(parabola, 1.0, gradient=False).x == gd.minimize(parabola, 1.0).x


@pytest.mark.parametrize(
    ("f", "x0", "gradient", "error", "message"),
    [
        (np.sum, np.ones(2), True, TypeError, r"must return \(value, gradient\)"),
        (lambda x: (1.0, x, x), np.ones(2), True, TypeError, r"must return \(value, gradient\)"),
        (lambda x: (x, 1.0), np.ones(2), True, ValueError, "f must return one number"),
        (lambda x: (1.0, x[:1]), np.ones(2), True, ValueError, "2 numbers"),
        (lambda x: (1.0, None), np.ones(2), True, (TypeError, ValueError), "gradient"),
        (lambda x: (1.0, x.T), np.ones((2, 3)), True, ValueError, r"\(2, 3\).*\(3, 2\)"),
        (lambda x: (x @ x, 2 * x), np.ones(2), None, (TypeError, ValueError), "gradient=True"),
        (np.sum, np.ones((2, 3)), np.transpose, ValueError, r"\(2, 3\).*\(3, 2\)"),
        (np.square, np.ones((2, 3)), None, ValueError, "f must return one number"),
        (np.sum, np.ones((2, 0)), None, ValueError, r"x0.*\(2, 0\)"),
        (np.sum, [[1, 2], [np.nan, 4]], None, ValueError, "x0.*(?i:nan)"),
        (np.sum, [[1, 2], [3]], None, (TypeError, ValueError), "x0"),
        (np.sum, np.ones(2), "2-point", TypeError, "gradient must be a function, True or None"),
    ],
)
def test_refusals(gd, f, x0, gradient, error, message):
    with pytest.raises(error, match=message):
        gd.minimize(f, x0, gradient=gradient)
