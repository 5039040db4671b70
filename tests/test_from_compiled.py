"""The cost and the gradients, called inside a user's Numba function."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastgd
from fastgd import batch_gradient, reference

from .processes import ROOT, python

# Small ones take the scalar loop. The others reach each SIMD path, with and without spare lanes.
SHAPES = [
    (1, 1),
    (1, 2),
    (5, 3),
    (1, 203),
    (270, 1),
    (167, 3),
    (99, 7),
    (7, 12),
    (47, 20),
    (4500, 17),
]

COMPILED = {
    "batch_gradient": numba.njit(lambda X, theta, y: batch_gradient(X, theta, y)),
    "minibatch_gradient": numba.njit(lambda X, theta, y: fastgd.minibatch_gradient(X, theta, y)),
    "stochastic_gradient": numba.njit(lambda x, theta, y: fastgd.stochastic_gradient(x, theta, y)),
    "cost": numba.njit(lambda X, theta, y: fastgd.cost(X, theta, y)),
}


def draw(m, d, *k):
    rng = np.random.default_rng(0)
    return rng.normal(size=(m, d)), rng.normal(size=(d, *k)), rng.normal(size=(m, *k))


def assert_matches(name, *arguments):
    found, expected = COMPILED[name](*arguments), getattr(reference, name)(*arguments)
    tolerance = 1e-5 if np.asarray(arguments[0]).dtype == np.float32 else 1e-12
    atol = tolerance * np.abs(expected).max()
    assert_allclose(found, expected, rtol=0, atol=atol, strict=True)


def read_only(array):
    array.flags.writeable = False
    return array


def spaced(array, axis=-1):
    """Return the same values with gaps between them along an axis."""
    return np.repeat(array, 2, axis).swapaxes(0, axis)[::2].swapaxes(0, axis)


def integers(array, dtype=np.int64):
    return (np.abs(array) * 40).astype(dtype)


FORMS = {
    "plain": lambda X, theta, y: (X, theta, y),
    "F order": lambda X, theta, y: (np.asfortranarray(X), theta, y),
    "float32": lambda *arrays: [array.astype(np.float32) for array in arrays],
    "read-only": lambda *arrays: map(read_only, arrays),
    "spaced rows": lambda *arrays: [spaced(array, 0) for array in arrays],
    "spaced columns": lambda *arrays: map(spaced, arrays),
    "rows of F order": lambda X, theta, y: (
        np.asfortranarray(np.vstack([X, X]))[: len(X)],
        spaced(theta),
        spaced(y),
    ),
    "reversed": lambda *arrays: map(np.flip, arrays),
    "integers": lambda X, theta, y: (integers(X, np.uint8), integers(theta), integers(y, np.uint8)),
    "integer theta and y": lambda X, theta, y: (X, integers(theta), y > 0),
    "column theta": lambda X, theta, y: (X, theta[:, None], y),
    "column y": lambda X, theta, y: (X, theta, y[:, None]),
    "1-D X": lambda X, theta, y: (X[:, 0], theta[:1], y),
}


@pytest.mark.slow_if(lambda form: form != "plain")
@pytest.mark.parametrize("form", FORMS)
def test_a_batch_gradient_matches_the_reference(form):
    for shape in SHAPES:
        assert_matches("batch_gradient", *FORMS[form](*draw(*shape)))


@pytest.mark.slow_if(lambda form: form != "plain")
@pytest.mark.parametrize("form", ["plain", "F order", "integers"])
def test_a_cost_matches_the_reference(form):
    for shape in SHAPES:
        assert_matches("cost", *FORMS[form](*draw(*shape)))


@pytest.mark.slow_if(lambda form: form != "plain")
@pytest.mark.parametrize(
    "form", ["plain", "F order", "float32", "integers", "column theta", "column y", "1-D X"]
)
def test_a_stochastic_gradient_matches_the_reference(form):
    for d in 1, 2, 16, 37:
        X, theta, y = FORMS[form](*draw(3, d))
        assert_matches("stochastic_gradient", X[1], theta, y[1])


@pytest.mark.slow
@pytest.mark.parametrize("k", [1, 3])
def test_several_targets_match_the_reference(k):
    for shape in SHAPES:
        X, theta, y = draw(*shape, k)
        assert_matches("batch_gradient", X, theta, y)
        assert_matches("cost", X, theta, y)
        assert_matches("stochastic_gradient", X[0], theta, y[0])
        assert_matches("stochastic_gradient", X[:1], theta, y[:1])


@pytest.mark.slow
def test_a_minibatch_of_one_row_takes_a_number_for_y():
    X, theta, _ = draw(1, 3)
    assert_matches("minibatch_gradient", X, theta, 2)


@pytest.mark.slow
def test_rows_may_be_picked_in_the_compiled_code():
    @numba.njit
    def picked(X, theta, y, rows):
        row = fastgd.stochastic_gradient(X[3], theta, y[3])
        return row, fastgd.minibatch_gradient(X[rows], theta, y[rows])

    (X, theta, y), rows = draw(90, 20), np.arange(89, 0, -2)
    row, batch = picked(np.asfortranarray(X), theta, y, rows)
    assert_allclose(row, reference.stochastic_gradient(X[3], theta, y[3]), rtol=1e-12)
    assert_allclose(batch, reference.minibatch_gradient(X, theta, y, rows), rtol=0, atol=1e-12)


@pytest.mark.parametrize("shape", [(3, 2), (50, 20)])
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("place", range(3))
def test_nan_and_inf_pass_through_as_in_python(shape, value, place):
    X, theta, y = arrays = draw(*shape)
    arrays[place].flat[0] = value
    for name in "batch_gradient", "cost":
        assert_array_equal(COMPILED[name](X, theta, y), getattr(fastgd, name)(X, theta, y))
    row = X[0], theta, y[0]
    assert_array_equal(COMPILED["stochastic_gradient"](*row), fastgd.stochastic_gradient(*row))


@pytest.mark.parametrize("name", ["batch_gradient", "cost"])
@pytest.mark.parametrize(
    "shapes",
    [
        [(4, 2), (3,), (4,)],
        [(4, 2), (1,), (4,)],
        [(4, 2), (2,), (3,)],
        [(4, 2), (2,), (5,)],
        [(0, 2), (2,), (0,)],
        [(4, 0), (0,), (4,)],
        pytest.param([(4, 2), (2, 2), (4, 3)], marks=pytest.mark.slow),
        pytest.param([(4, 2), (2, 0), (4, 0)], marks=pytest.mark.slow),
    ],
)
def test_wrong_shapes_are_refused(name, shapes):
    with pytest.raises(ValueError, match="X, theta and y must have shapes") as caught:
        COMPILED[name](*map(np.ones, shapes))
    assert str(caught.value).endswith("They have {}, {} and {}.".format(*shapes))


@pytest.mark.parametrize(
    ("x", "theta", "y"),
    [
        (np.ones(2), np.ones(3), 1.0),
        (np.ones(0), np.ones(0), 1.0),
        (np.ones(2), np.ones(2), np.ones(2)),
        (np.ones((2, 2)), np.ones((2, 1)), np.ones((2, 1))),
    ],
)
def test_wrong_shapes_of_a_row_are_refused(x, theta, y):
    with pytest.raises(ValueError, match="x, theta and y must have shapes"):
        COMPILED["stochastic_gradient"](x, theta, y)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("X", np.ones((2, 2), complex)),
        ("X", np.ones((2, 2, 2))),
        ("X", ((1.0, 2.0), (3.0, 4.0))),
        ("theta", 1.0),
        ("theta", np.array(1.0)),
        ("y", None),
        ("y", 1j),
    ],
)
def test_other_types_are_refused(name, value):
    arguments = dict(zip(["X", "theta", "y"], draw(2, 2), strict=True)) | {name: value}
    with pytest.raises(numba.TypingError, match=f"{name} must be .*1-D or 2-D NumPy array"):
        COMPILED["cost"](**arguments)


@pytest.mark.parametrize(
    "call",
    [
        lambda X, theta, y: fastgd.batch_gradient(X, theta, y, l2=1.0),
        lambda X, theta, y: fastgd.minibatch_gradient(X, theta, y, np.arange(1)),
        lambda X, theta, y: fastgd.cost(X, theta),
    ],
)
def test_other_arguments_are_refused(call):
    with pytest.raises(numba.TypingError, match="takes only X, theta and y, by position"):
        numba.njit(call)(*draw(2, 2))


PROGRAM = """
import numba, numpy as np, fastgd

@numba.njit(cache=True, parallel=True, fastmath=True)
def gradients(X, thetas, y):
    out = np.empty_like(thetas)
    for i in numba.prange(len(thetas)):
        out[i] = fastgd.minibatch_gradient(X[i : i + 90], thetas[i], y[i : i + 90])
    return out

@numba.njit(cache=True)
def one_row(x, theta, y):
    return fastgd.stochastic_gradient(x, theta, y)

rng = np.random.default_rng(0)
X, thetas, y = rng.normal(size=(500, 9)), rng.normal(size=(500, 9)), rng.normal(size=500)
for i, found in enumerate(gradients(X, thetas, y)):
    expected = fastgd.reference.minibatch_gradient(X, thetas[i], y, slice(i, i + 90))
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12)
try:
    one_row(X[0], y, 1.0)
except ValueError as error:
    print(str(error).partition("They have ")[2], end=" ")
print(len(gradients.stats.cache_hits), len(one_row.stats.cache_hits))
"""


@pytest.mark.slow
def test_a_parallel_caller_is_cached_and_runs_in_the_next_process(tmp_path):
    (program := tmp_path / "program.py").write_text(PROGRAM)
    for hits in "0 0", "1 1":
        assert python(program, PYTHONPATH=str(ROOT)) == f"(9,), (500,) and (). {hits}"


def test_importing_fastgd_does_not_load_the_overloads():
    script = "import sys, fastgd; print('fastgd._kernels.overloads' in sys.modules)"
    assert python("-c", script) == "False"
