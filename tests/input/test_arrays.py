"""Real numbers in any form give the same result, and anything else is refused."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fastgd

from ..cases import assert_close

X = np.random.default_rng(0).integers(0, 2, (45, 3)).astype(float)
Y = X @ [1, 2, 3] + np.arange(45) % 3
THETA = np.array([0.5, -1, 2])
OPTIONS = {"learning_rate": 0.05, "n_epochs": 30}


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), offset=1).reshape(array.shape)


def frame(array, *dtypes):
    named = pd.DataFrame(array).add_prefix("x")
    return named.astype(dict(zip(named.columns, dtypes, strict=False)))


FORMS = {
    "list": np.ndarray.tolist,
    "tuple of arrays": tuple,
    "int8": lambda a: a.astype(np.int8),
    "uint64": lambda a: a.astype(np.uint64),
    "float16": lambda a: a.astype(np.float16),
    "longdouble": lambda a: a.astype(np.longdouble),
    "big-endian": lambda a: a.astype(">f8"),
    "dtype with metadata": lambda a: a.astype(np.dtype(float, metadata={"unit": "m"})),
    "objects": lambda a: a.astype(object),
    "decimals": np.frompyfunc(Decimal, 1, 1),
    "fractions": np.frompyfunc(Fraction, 1, 1),
    "fortran": np.asfortranarray,
    "read-only": read_only,
    "unaligned": unaligned,
    "strided": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "backwards": lambda a: np.flip(np.flip(a).copy()),
    "nothing masked": np.ma.asarray,
    "pandas": frame,
    "pandas mixed": lambda a: frame(a, "int32", "bool", "float32"),
    "pandas nullable": lambda a: frame(a, "Int64", "boolean", "Float64"),
    "pandas all nullable": lambda a: frame(a).astype("Float64"),
    "polars": pl.DataFrame,
    "polars mixed": lambda a: pl.DataFrame(a).cast({"column_0": pl.Int16}),
    "series": lambda a: pd.Series(a, index=np.arange(len(a))[::-1]) if a.ndim == 1 else a,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_result(gd, form):
    theta = np.array([1.0, 0, 2])
    for rows in None, [3, 44, 3]:
        gradient = gd.minibatch_gradient(form(X), form(theta), form(Y), rows)
        assert gradient.dtype == np.float64
        assert_close(gradient.ravel(), gd.minibatch_gradient(X, theta, Y, rows), 1e-14)
    for descent, extra in (gd.batch_descent, {}), (gd.minibatch_descent, {"rng": 0}):
        result = descent(form(X), form(Y), theta0=form(theta), **OPTIONS, **extra)
        clean = descent(X, Y, theta0=theta, **OPTIONS, **extra)
        assert result.theta.dtype == np.float64
        assert_close(result.theta, clean.theta, 1e-14)
        assert_close(result.predict(form(X)), X @ clean.theta, 1e-14)


def test_bools_memory_maps_and_broadcasts(gd, tmp_path):
    clean = gd.batch_descent(X, Y, **OPTIONS).theta
    np.save(tmp_path / "X.npy", X)
    for form in X.astype(bool), np.load(tmp_path / "X.npy", mmap_mode="r"):
        assert_close(gd.batch_descent(form, Y, **OPTIONS).theta, clean, 1e-14)
    repeated = np.broadcast_to(X[1], X.shape), THETA, np.broadcast_to(2.0, 45)
    assert_close(gd.batch_gradient(*repeated), gd.stochastic_gradient(X[1], THETA, 2), 1e-14)


@pytest.mark.parametrize("x_dtype", ["f4", ">f4", "f8"])
@pytest.mark.parametrize("y_dtype", ["f4", "f8", "i4"])
@pytest.mark.slow_if(lambda gd, x_dtype, y_dtype: gd is fastgd and "f4" in x_dtype + y_dtype)
def test_the_dtype_follows_x(gd, x_dtype, y_dtype):
    matrix, target, expected = X.astype(x_dtype), Y.astype(y_dtype), np.dtype(x_dtype[-2:])
    result = gd.minibatch_descent(matrix, target, rng=0, **OPTIONS)
    assert_close(result.theta, gd.minibatch_descent(X, Y, rng=0, **OPTIONS).theta, 1e-5)
    assert result.theta.dtype == result.predict(matrix).dtype == expected
    assert gd.minibatch_gradient(matrix, THETA, target, [1, 2]).dtype == expected


@pytest.mark.parametrize("y_shape", [(45,), (45, 1)])
@pytest.mark.parametrize("theta_shape", [(3,), (3, 1)])
def test_columns_never_broadcast(gd, y_shape, theta_shape):
    theta, y = THETA.reshape(theta_shape), Y.reshape(y_shape)
    residuals = X @ THETA - Y
    assert gd.cost(X, theta, y) == pytest.approx(np.mean(residuals**2) / 2)
    for gradient, expected in [
        (gd.batch_gradient(X, theta, y), residuals @ X / 45),
        (gd.minibatch_gradient(X, theta, y, [1, 2]), residuals[1:3] @ X[1:3] / 2),
        (gd.stochastic_gradient(X[1], theta, y[1]), residuals[1] * X[1]),
        (gd.stochastic_gradient(X[1:2], theta, y[1:2]), residuals[1] * X[1]),
    ]:
        assert_close(gradient, expected.reshape(theta_shape), 1e-14)
    assert gd.batch_descent(X, y, theta0=theta, **OPTIONS).theta.shape == (3,)


@pytest.mark.parametrize("length", [0, 5])
def test_arguments_are_neither_changed_nor_shared(descent, length):
    arguments = X.copy(), Y.copy(), THETA.copy()
    result = descent(*arguments[:2], theta0=arguments[2], learning_rate=0.1, n_epochs=length)
    for after, before in zip(arguments, (X, Y, THETA), strict=True):
        np.testing.assert_array_equal(after, before)
        assert after.flags.writeable
        assert not np.shares_memory(result.theta, after)


DATES = np.array(["2020-01-01", "2020-01-02"], "M8[ns]")
MASKED = np.ma.masked_equal([[1.0, 2], [3, 4]], 4)


@pytest.mark.parametrize(
    ("bad", "error", "message"),
    [
        (MASKED, ValueError, "X has 1 masked value: -- at row 1, column 1"),
        (list(MASKED), ValueError, "X has 1 masked value: -- at row 1, column 1"),
        (np.ones((2, 2), complex), TypeError, "X is complex"),
        (pd.DataFrame({"a": [1, 2], "b": [1j, 2]}), TypeError, "X is complex"),
        (np.array([[1, 2], [3, 1j]], object), ValueError, "1j at row 1, column 1"),
        ([[1, 2], [None, None]], ValueError, "X has 2 missing .* None at row 1, column 0"),
        ([[1, 2], [3, "4"]], ValueError, "X has 1 .* '4' at row 1, column 1"),
        ([[1, 2], [3]], ValueError, "X must be a rectangular array"),
        ([[1, 2], [3, 10**400]], ValueError, "X has a number too large"),
        (DATES, ValueError, "X has 2 missing or non-numeric"),
        (pd.DataFrame({"a": [1, 2], "when": DATES}), ValueError, "row 0, column 'when'"),
        (pl.DataFrame({"a": [1.0, 2], "when": DATES}), ValueError, "row 0, column 'when'"),
        (
            pd.DataFrame({"a": [1, 2], "town": ["x", "y"]}),
            ValueError,
            "'x' at row 0, column 'town'",
        ),
        (pl.DataFrame({"a": [1, 2], "b": [1, None]}), ValueError, "row 1, column 'b'"),
        (
            pd.DataFrame({"a": [1, 2], "b": [1, None]}, dtype="Int8"),
            ValueError,
            "row 1, column 'b'",
        ),
        (pl.LazyFrame({"a": [1, 2], "b": [1.0, 2]}), TypeError, r"X\.collect\(\)"),
        (pl.DataFrame({"a": [1.0, 2], "b": [{"c": 1, "d": 2}] * 2}), ValueError, "column 'b'"),
        (None, TypeError, "X must hold real numbers, but it is None"),
        ({"a": [1, 2]}, TypeError, "X must hold real numbers"),
        (np.ones((2, 2, 2)), ValueError, r"X must have shape \(m, d\)"),
        (np.ones((2, 0)), ValueError, "at least one row and column"),
        (np.ones((0, 2)), ValueError, "at least one row and column"),
        (np.ones((3, 2)), ValueError, r"y must have shape \(3,\) or \(3, 1\).* has \(2,\)"),
    ],
)
def test_bad_data_is_refused(gd, bad, error, message):
    with pytest.raises(error, match=message):
        gd.batch_descent(bad, [1, 2], **OPTIONS)


def test_common_slips_are_pointed_to_their_cure(gd):
    for call in [
        lambda: gd.batch_descent(X, Y, tol=-np.inf),
        lambda: gd.minimize(abs, 1.0, tol=-np.inf),
        lambda: fastgd.GDRegressor(tol=-np.inf).fit(X, Y),
    ]:
        with pytest.raises(ValueError, match="tol=None"):
            call()
    with pytest.raises(ValueError, match=r"theta0\[0\] .* pass fit_intercept=True"):
        gd.stochastic_descent(X, Y, theta0=np.ones(4))
    with pytest.raises(ValueError, match="pass fit_intercept=True"):
        gd.cost(X, np.ones((4, 1)), Y)
    with pytest.raises(ValueError, match="pass fit_intercept=True"):
        gd.batch_gradient(X, np.ones(4), Y)


def test_a_number_may_be_an_array_without_axes(gd):
    result = gd.batch_descent(X, Y, l2=np.array(0.5), **OPTIONS)
    assert_close(result.theta, gd.batch_descent(X, Y, l2=0.5, **OPTIONS).theta, 0)


def test_a_lack_of_memory_is_not_called_bad_data(gd):
    class Huge:
        def __array__(self, *_, **__):
            raise MemoryError

    with pytest.raises(MemoryError):
        gd.batch_descent(Huge(), Y)
