"""The gradient functions and `cost`: their shapes, their rows, and the fast path."""

import numpy as np
import pandas as pd
import pytest

import fastgd

from .cases import assert_close, gaussian

X = np.random.default_rng(0).integers(0, 2, (45, 3)).astype(float)
Y = X @ [1, 2, 3] + np.arange(45) % 3
THETA = np.array([0.5, -1, 2])


def test_the_gradient_functions_let_nan_through(gd):
    spoiled = X.copy()
    spoiled[7, 1] = np.nan
    assert np.isnan(gd.batch_gradient(spoiled, THETA, Y)).all()
    assert np.isnan(gd.cost(spoiled, THETA, Y))
    assert np.isfinite(gd.minibatch_gradient(spoiled, THETA, Y, [6, 8])).all()


def test_bad_shapes_in_gradients(gd):
    with pytest.raises(ValueError, match=r"theta must have shape \(3,\)"):
        gd.batch_gradient(X, [1], Y)
    with pytest.raises(ValueError, match=r"y .* has \(44, 2\)"):
        gd.batch_gradient(X, THETA, np.c_[Y, Y][1:])
    with pytest.raises(ValueError, match="x must be one row"):
        gd.stochastic_gradient(X[:2], THETA, 1)
    with pytest.raises(ValueError, match=r"theta must have shape \(3, 45\)"):
        gd.stochastic_gradient(X[0], THETA, Y)
    with pytest.raises(ValueError, match=r"y must be a number, .* has \(45, 2\)"):
        gd.stochastic_gradient(X[0], THETA, np.c_[Y, Y])
    with pytest.raises(ValueError, match="y has 1 masked value"):
        gd.stochastic_gradient(X[0], THETA, np.ma.masked)


@pytest.mark.parametrize(
    "rows", [[0, -1], range(9), slice(None, None, -4), Y > 3, np.uint8([44]), np.int8([-45, 44])]
)
def test_rows_mean_what_they_do_in_numpy(gd, rows):
    expected = gd.batch_gradient(X[rows], THETA, Y[rows])
    assert_close(gd.minibatch_gradient(X, THETA, Y, rows), expected, 1e-14)


@pytest.mark.parametrize(
    "rows",
    [[45], [-46], np.uint64([2**64 - 1]), [2**70], [], Y < 0, [True, False], [1.0], [[1]], 3, "a"],
)
def test_bad_rows_are_refused(gd, rows):
    with pytest.raises((ValueError, TypeError), match="rows"):
        gd.minibatch_gradient(X, THETA, Y, rows)


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize("order", "CF")
def test_many_selected_rows(order):
    matrix, y = gaussian(500, 40)
    rows, theta = np.arange(9001) * 7 % 500, np.ones(40)
    gradient = fastgd.minibatch_gradient(np.array(matrix, order=order), theta, y, rows)
    assert_close(gradient, (matrix[rows] @ theta - y[rows]) @ matrix[rows] / 9001, 1e-13)


@pytest.mark.parametrize("shape", [(1, 1), (9, 3), (37, 8), (5, 4096), (5, 4097), (2500, 13)])
@pytest.mark.parametrize("order", "CF")
def test_small_arrays_take_the_fast_path_to_the_same_answers(shape, order):
    """A list for theta takes the usual way."""
    matrix, y = gaussian(*shape)
    matrix, theta = np.array(matrix, order=order), np.linspace(1, 2, 2 * shape[1])[::2]
    rows = np.arange(7) % shape[0]
    for call in [
        lambda theta: fastgd.batch_gradient(matrix, theta, y),
        lambda theta: fastgd.batch_gradient(matrix[::-1, ::-1], theta, y[::-1]),
        lambda theta: fastgd.batch_gradient(pd.DataFrame(matrix), theta, y),
        lambda theta: fastgd.minibatch_gradient(matrix, theta, y, rows),
        lambda theta: fastgd.minibatch_gradient(matrix, theta, y, rows - 1),
        lambda theta: fastgd.stochastic_gradient(matrix[0], theta, y[0]),
        lambda theta: fastgd.cost(matrix, theta, y),
    ]:
        assert_close(call(theta), call(theta.tolist()), 1e-13)
        with pytest.raises(ValueError, match="theta must have shape"):
            call(np.append(theta, 1))
    for bad in rows + shape[0], rows[:0]:
        with pytest.raises(ValueError, match="rows"):
            fastgd.minibatch_gradient(matrix, theta, y, bad)
    with pytest.raises(ValueError, match="y must have shape"):
        fastgd.batch_gradient(matrix, theta, y[1:])
    with pytest.raises(ValueError, match="n_threads"):
        fastgd.batch_gradient(matrix, theta, y, n_threads=0)


def test_n_threads_is_checked_for_costs_and_selected_rows():
    with pytest.raises(ValueError, match="n_threads"):
        fastgd.cost(X, THETA, Y, n_threads=0)
    with pytest.raises(ValueError, match="n_threads"):
        fastgd.minibatch_gradient(X, THETA, Y, np.arange(2), n_threads=0)
