"""Sparse X, in any format, gives what dense X does."""

import numpy as np
import pytest
from scipy import sparse

import fastgd
from fastgd._solve.sparse_minibatch import SparseDescent

from ..cases import assert_close

RNG = np.random.default_rng(0)
X = RNG.integers(1, 5, (46, 6)) * (RNG.random((46, 6)) < 0.4) * [1.0, 1, 1, 0, 1, 1]
X[[0, 17, 45]] = 0
Y = 2 + X @ np.arange(6) + RNG.normal(size=46)
THETA = np.linspace(-1, 1, 6)


def with_indices(dtype, starts_dtype=None):
    matrix = sparse.csr_array(X)
    matrix.indices = matrix.indices.astype(dtype)
    matrix.indptr = matrix.indptr.astype(starts_dtype or dtype)
    return matrix


def unsorted_duplicates():
    """Each entry in two parts, a row's in reverse order, and spare room at the end."""
    plain = sparse.csr_array(X[:, ::-1])
    values = np.column_stack([plain.data - 1, np.ones(plain.nnz)]).ravel()
    matrix = sparse.csr_array((values, 5 - plain.indices.repeat(2), 2 * plain.indptr), X.shape)
    matrix.data, matrix.indices = np.append(values, np.nan), np.append(matrix.indices, 99)
    return matrix


FORMS = {
    **{
        f"{kind}_{flavour}": lambda name=f"{kind}_{flavour}": getattr(sparse, name)(X)
        for kind in ["csr", "csc", "coo", "lil", "dok", "dia"]
        for flavour in ["array", "matrix"]
    },
    "bsr": lambda: sparse.bsr_array(X, blocksize=(2, 3)),
    "int64 indices": lambda: with_indices(np.int64),
    "mixed indices": lambda: with_indices(np.int16, np.int64),
    "int8 values": lambda: sparse.csr_array(X.astype(np.int8)),
    "unsorted duplicates": unsorted_duplicates,
    "coo duplicates": lambda: sparse.coo_array(
        (np.tile(X[X > 0] / 2, 2), np.tile(X.nonzero(), 2)), X.shape
    ),
}
QUICK_FORMS = [FORMS[name] for name in ("csr_array", "csc_matrix", "coo_array", "lil_array", "bsr")]


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.slow_if(lambda form: form not in QUICK_FORMS)
def test_every_format_gives_the_dense_result(gd, form):
    matrix = form()
    before = getattr(matrix, "indices", np.zeros(0)).copy()
    for rows in None, [3, 45, 3], slice(5, 20), Y > 9:
        gradient = gd.minibatch_gradient(matrix, THETA, Y, rows)
        assert_close(gradient, gd.minibatch_gradient(X, THETA, Y, rows), 1e-14)
    assert gd.cost(matrix, THETA, Y) == pytest.approx(gd.cost(X, THETA, Y))
    for descent, options in [
        (gd.batch_descent, {"learning_rate": 0.05}),
        (gd.stochastic_descent, {"learning_rate": 0.01, "n_epochs": 2, "rng": 0, "l1": 0.2}),
        (gd.minibatch_descent, {"learning_rate": 0.01, "n_epochs": 9, "rng": 0, "momentum": 0.5}),
    ]:
        result, dense = (descent(A, Y, fit_intercept=True, **options) for A in (matrix, X))
        assert result.n_iterations == dense.n_iterations
        assert_close(result.theta, dense.theta, 1e-13)
        assert_close(result.predict(matrix), dense.predict(X), 1e-13)
    np.testing.assert_array_equal(getattr(matrix, "indices", []), before)


def test_one_row_one_column_and_no_entries(gd):
    expected = gd.stochastic_gradient(X[1], THETA, Y[1])
    for row in sparse.csr_matrix(X)[1], sparse.coo_array(X[1]), sparse.csr_array(X[1]):
        assert_close(gd.stochastic_gradient(row, THETA, Y[1]), expected, 1e-15)
    assert_close(
        gd.batch_gradient(sparse.coo_array(X[:, 0]), 1, Y), gd.batch_gradient(X[:, 0], 1, Y), 1e-14
    )
    options = {"learning_rate": 0.5, "fit_intercept": True}
    result = gd.batch_descent(sparse.csr_array((46, 2)), Y, **options)
    assert_close(result.theta, [Y.mean(), 0, 0], 1e-8)


def test_the_intercept_is_not_slowed(gd):
    x = np.linspace(0, 2, 200)
    options = {"learning_rate": 0.05, "n_epochs": 20, "fit_intercept": True, "rng": 0}
    result = gd.stochastic_descent(sparse.csr_array(x[:, np.newaxis]), 150 + 3 * x, **options)
    assert_close(result.theta, [150, 3], 1e-9)


@pytest.mark.parametrize("l2", [0.5, 9.9, 10, 10.5])
@pytest.mark.parametrize("extra", [{}, {"l1": 0.01}, {"momentum": 0.3}])
def test_decay_that_is_strong_total_or_past_zero(l2, extra):
    options = {"learning_rate": 0.1, "n_epochs": 150, "l2": l2, "rng": 0, "history": 97} | extra
    lazy, dense = (
        fastgd.stochastic_descent(A / 9, Y, **options).history for A in (sparse.csr_array(X), X)
    )
    assert_close(lazy.theta, dense.theta, 1e-11)
    assert_close(lazy.cost, dense.cost, 1e-11)


def spoil(kind, part, change):
    matrix = getattr(sparse, f"{kind}_array")(X)
    value = change(getattr(matrix, part))
    if value is not None:
        setattr(matrix, part, value)
    return matrix


def put(place, value):
    return lambda array: array.__setitem__(place, value)


@pytest.mark.parametrize(
    "damage",
    [
        ("csr", "indices", put(3, 6)),
        ("csr", "indices", put(3, -1)),
        ("csr", "indices", lambda indices: indices[:5]),
        ("csr", "indices", lambda indices: indices + 0.5),
        ("csr", "data", lambda data: data[:5]),
        ("csr", "indptr", put(5, 10**6)),
        ("csr", "indptr", put(-1, 10**6)),
        ("csr", "indptr", put(0, -3)),
        ("csr", "indptr", lambda starts: starts[:-1]),
        ("csc", "indices", put(3, 46)),
        ("bsr", "indices", put(0, 6)),
        ("bsr", "data", lambda data: data[0]),
        ("lil", "rows", lambda rows: rows[1].__setitem__(0, 2**40)),
        ("coo", "row", put(3, 46)),
        ("coo", "col", put(3, -1)),
        ("coo", "data", lambda data: data[:5]),
        ("lil", "rows", put(0, [0] * 999)),
        ("lil", "rows", lambda rows: rows[1].__setitem__(0, 6)),
        ("dia", "offsets", lambda offsets: offsets[:2]),
    ],
)
def test_a_malformed_matrix_is_refused(gd, damage):
    matrix = spoil(*damage)
    result = gd.batch_descent(X, Y, learning_rate=0.01, n_epochs=1)
    for call in [
        lambda: gd.batch_gradient(matrix, THETA, Y),
        lambda: gd.minibatch_gradient(matrix, THETA, Y, range(46)),
        lambda: gd.stochastic_descent(matrix, Y, learning_rate=0.01),
        lambda: result.predict(matrix),
    ]:
        with pytest.raises(ValueError, match="X is a malformed"):
            call()


def test_bad_values_and_shapes_are_named(descent):
    spoiled = X.copy()
    spoiled[[40, 44], [5, 0]] = np.nan
    options = {"learning_rate": 0.01, "n_iterations": 1}
    with pytest.raises(ValueError, match=r"X has 2 .* NaN at row 40, column 5\."):
        descent(sparse.csc_array(spoiled), Y, **options)
    with pytest.raises(TypeError, match="complex128"):
        descent(sparse.csr_array(X * 1j), Y, **options)
    with pytest.raises(TypeError, match=r"y\.toarray\(\)"):
        descent(X, sparse.csr_array(Y[:, np.newaxis]), **options)
    with pytest.raises(ValueError, match="at least one row"):
        descent(sparse.csr_array((0, 3)), [], **options)


def test_a_matrix_too_large_to_be_dense():
    m = d = 300_000
    matrix = sparse.eye_array(m, d, format="csr")
    options = {"learning_rate": 1.0, "n_epochs": 1, "rng": 0, "l2": 1e-12, "l1": 1e-12}
    assert_close(fastgd.stochastic_descent(matrix, np.ones(m), **options).theta, np.ones(d), 1e-6)


@pytest.mark.parametrize("extra", [{"history": True, "l2": 0.1}, {"momentum": 0.5, "l1": 0.1}])
def test_updates_that_sweep_wide_data_come_in_short_slices(extra, monkeypatch):
    lengths, real = [], SparseDescent.step

    def step(solver, point, state, stop, test):
        lengths.append(stop - point.iteration)
        return real(solver, point, state, stop, test)

    monkeypatch.setattr(SparseDescent, "step", step)
    d = 2**14 if "history" in extra else 2**20
    options = {"learning_rate": 0.1, "n_epochs": 1, "theta0": np.ones(d)}  # all are in use
    fastgd.stochastic_descent(sparse.eye_array(150, d), np.ones(150), **options, **extra)
    assert max(lengths) <= 50


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csr_matrix, sparse.coo_array])
@pytest.mark.parametrize("n_entries", [0, 1])
def test_rows_with_hardly_an_entry_are_predicted(form, n_entries):
    result = fastgd.batch_descent(X, Y, learning_rate=0.01, n_epochs=3, fit_intercept=True)
    dense = np.zeros((2, X.shape[1]))
    dense[1, :n_entries] = 2
    matrix = form(dense)
    matrix.data = np.broadcast_to(2.0, n_entries)
    assert_close(result.predict(matrix), result.intercept + dense @ result.coef, 1e-15)


def test_a_true_that_is_stored_twice_is_one(gd):
    matrix = sparse.csr_array(([True, True, True], [0, 0, 1], [0, 2, 3]), (2, 2))
    assert gd.cost(matrix, [1, 2], [1, 2]) == 0


def test_three_axes_are_refused(gd):
    with pytest.raises(ValueError, match=r"X must have shape .* \(2, 2, 2\)"):
        gd.batch_descent(sparse.coo_array(np.ones((2, 2, 2))), [1, 2])


def test_a_theta_of_the_wrong_length_is_refused(gd):
    with pytest.raises(ValueError, match=r"theta must have shape \(6,\)"):
        gd.batch_gradient(sparse.csr_array(X), THETA[1:], Y)
