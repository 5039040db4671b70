"""Every way through a pass over the rows, against NumPy in long double."""

import numpy as np
import pytest
from scipy import sparse

import fastgd

from ..cases import assert_close, gaussian

# Around the sizes of a vector, a narrow row, a short row, a block of columns and a block of rows.
WIDTHS = [1, 2, 3, 4, 5, 7, 8, 9, 11, 13, 24, 25, 33, 130]
HEIGHTS = [1, 2, 5, 8, 9, 15, 16, 23, 67, 1031, 4203]


def amid_nan(X, order):
    """Return a view of X with NaN on every side."""
    array = np.full((X.shape[0] + 2, X.shape[1] + 2), np.nan, X.dtype, order)
    array[1:-1, 1:-1] = X
    return array[1:-1, 1:-1]


LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "C view": lambda X: amid_nan(X, "C"),
    "F view": lambda X: amid_nan(X, "F"),
    "reversed rows": lambda X: X[::-1].copy()[::-1],
    "reversed columns": lambda X: X[:, ::-1].copy("F")[:, ::-1],
    "no contiguous axis": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "CSR": sparse.csr_array,
}


def check_passes(X, y, matrix, tolerance):
    m, d = X.shape
    theta, rows = np.linspace(1, 2, d, dtype=X.dtype), np.arange(min(m, 200) + 2) * 7 % m
    predictions = X.astype(np.longdouble) @ theta
    errors = predictions - y
    assert_close(fastgd.batch_gradient(matrix, theta, y), errors @ X / m, tolerance)
    assert_close(fastgd.cost(matrix, theta, y), errors @ errors / (2 * m), 1e-12)
    some = fastgd.minibatch_gradient(matrix, theta, y, rows)
    assert_close(some, errors[rows] @ X[rows] / len(rows), tolerance)

    result = fastgd.DescentResult(
        np.r_[3, theta].astype(X.dtype), 0, 0, 0, True, "batch", None, None, True
    )
    assert result.predict(matrix).dtype == X.dtype
    assert_close(result.predict(matrix), predictions + 3, tolerance)

    weights, errors = np.arange(m) % 3 + 1.0, errors + 3
    options = {"fit_intercept": True, "sample_weight": weights, "theta0": result.theta}
    start = fastgd.batch_descent(matrix, y, learning_rate=1e-9, n_iterations=0, **options)
    shares = errors * weights / weights.sum()
    assert_close(start.cost, shares @ errors / 2, 1e-12)
    assert_close(start.gradient_norm, np.linalg.norm(np.r_[shares.sum(), shares @ X]), 1e-12)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-12), ("float32", 1.2e-7)])
@pytest.mark.parametrize("is_shared", [False, True])
@pytest.mark.slow_if(
    lambda dtype, layout, is_shared: (
        dtype == "float32" or (is_shared and layout not in ("C", "F", "CSR"))
    )
)
@pytest.mark.slow_if(
    lambda dtype, layout, is_shared: (
        dtype == "float32" or is_shared != (layout in ("C", "F", "CSR"))
    )
)
def test_every_edge_of_a_tile(layout, dtype, tolerance, is_shared, request):
    if is_shared:
        request.getfixturevalue("as_if_large")
    for m in HEIGHTS:
        for d in WIDTHS:
            X, y = (array.astype(dtype) for array in gaussian(m, d))
            check_passes(X, np.repeat(y, 2)[::2] if d % 2 else y, LAYOUTS[layout](X), tolerance)


@pytest.mark.parametrize("layout", ["C", "F"])
@pytest.mark.parametrize(
    "shape", [(300_007, 9), (100_003, 22), (9001, 240), (4101, 533), (1301, 1700), (601, 703)]
)
@pytest.mark.slow_if(lambda shape: shape != (9001, 240))
def test_data_beyond_the_cache(layout, shape):
    X, y = gaussian(*shape)
    check_passes(X, y, LAYOUTS[layout](X), 1e-12)


@pytest.mark.parametrize("layout", ["C", "F", "CSR"])
def test_threads_change_no_bit_of_a_gradient(layout):
    """A loop, since only calls that keep coming share work this short."""
    X, y = gaussian(3000, 30)
    matrix, theta = LAYOUTS[layout](X), np.linspace(1, 2, 30)
    alone = fastgd.batch_gradient(matrix, theta, y, n_threads=1)
    for _ in range(300):
        assert (fastgd.batch_gradient(matrix, theta, y, n_threads=2) == alone).all()


@pytest.mark.parametrize("layout", ["C", "F"])
@pytest.mark.parametrize("d", [3, 7, 9, 13, 22, 31])
@pytest.mark.parametrize("bad", [np.inf, np.nan])
def test_no_column_hides_a_value_that_is_not_finite(d, layout, bad):
    for j in range(d):
        for row in 3, 42:
            X, theta, y = np.ones((43, d), order=layout), np.ones(d), np.zeros(43)
            X[row, j] = bad
            assert not np.isfinite(fastgd.cost(X, theta, y))
            assert not np.isfinite(fastgd.batch_gradient(X, theta, y)).any()
