"""The Triton kernels against the NumPy reference: on a GPU, or else in Triton's interpreter."""

import numpy as np
import pytest

import fastgd
from fastgd import reference
from fastgd._data.sources import find_source, open_dataset
from fastgd._input.array_api import to_host

from ..cases import assert_close, gaussian, raw
from ..losses.helpers import LOSSES, each_loss, problem
from .test_devices import find, needing

pytestmark = [
    pytest.mark.needs("torch", "triton"),
    # The interpreter computes in NumPy, which warns of what spare lanes hold.
    pytest.mark.filterwarnings("ignore::RuntimeWarning:triton.runtime.interpreter"),
]
ON_TORCH = [needing("torch", "gpu"), needing("torch", "interpreted")]
LAYOUTS = {
    "C": lambda put, X: put(X),
    "F": lambda put, X: put(np.ascontiguousarray(X.T)).T,
    # Any read outside these views finds NaN.
    "view": lambda put, X: put(np.pad(X, 1, constant_values=np.nan))[1:-1, 1:-1],
    "steps": lambda put, X: put(np.kron(X, np.array([[1, np.nan], [np.nan] * 2], X.dtype)))[
        ::2, ::2
    ],
}


@pytest.fixture(params=ON_TORCH)
def put(request, monkeypatch):
    return find(request.param, monkeypatch).put


@pytest.fixture(params=[*ON_TORCH, needing("cupy", "gpu"), needing("jax", "gpu")])
def any_put(request, monkeypatch):
    return find(request.param, monkeypatch).put


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("m", "d", "dtype"),
    [
        (1, 1, "float64"), (3001, 2, "float32"), (700, 7, "float64"), (512, 32, "float32"),
        (130, 100, "float32"), (67, 515, "float64"), (6, 4096, "float32"), (5, 8200, "float64"),
    ],
)  # fmt: skip
def test_passes_on_each_shape_and_layout(put, m, d, dtype, layout):
    (X, y), theta = gaussian(m, d, dtype=dtype), np.linspace(-1, 2, d + 1)
    A, b = LAYOUTS[layout](put, X), put(y)
    tolerance = 1e-12 if dtype == "float64" else 2e-7
    assert find_source(A).__name__ == "CudaSource"
    X, y = X.astype(float), y.astype(float)
    gradient = fastgd.batch_gradient(A, put(theta[1:]), b)
    assert to_host(gradient).dtype == dtype
    assert_close(to_host(gradient), reference.batch_gradient(X, theta[1:], y), tolerance)

    weights = (1 + np.arange(m)) % 3
    options = {"fit_intercept": True, "sample_weight": weights, "l2": 0.1}
    expected = reference.batch_gradient(X, theta, y, **options)
    assert_close(to_host(fastgd.batch_gradient(A, theta, b, **options)), expected, tolerance)
    expected = reference.cost(X, theta, y, **options)
    assert fastgd.cost(A, theta, b, **options) == pytest.approx(expected, rel=1e-12)

    result = reference.batch_descent(X, y, learning_rate=1e-4, n_iterations=1, theta0=theta[1:])
    assert_close(to_host(result.predict(A)), X @ result.theta, 1e-12)
    means, variances = open_dataset(A, b, False, 1, weights).column_moments()
    assert_close(means, np.average(X, 0, weights), 1e-12)
    assert_close(variances, np.average((X - means) ** 2, 0, weights) * (m > 1), 1e-12)


@each_loss
def test_each_loss(put, name):
    (X, y), loss = problem(name)[:2], LOSSES[name]
    theta, weights = np.linspace(-1, 1, 5), np.arange(len(y)) % 3
    expected = reference.batch_gradient(X, theta, y, loss=loss)
    found = fastgd.batch_gradient(put(X), put(theta), put(y), loss=loss)
    assert_close(to_host(found), expected, 1e-12)
    X[0] = 1e6  # a row of weight 0, whose loss may overflow
    options = {"loss": loss, "sample_weight": weights}
    expected = reference.cost(X[1:], theta, y[1:], loss=loss, sample_weight=weights[1:])
    assert fastgd.cost(put(X), theta, put(y), **options) == pytest.approx(expected, rel=1e-12)
    best = fastgd.batch_descent(X, y, l2=0.01, **options).cost
    assert fastgd.batch_descent(put(X), put(y), l2=0.01, **options).cost == pytest.approx(
        best, 1e-5
    )


@pytest.mark.parametrize("name", ["logistic", "poisson", "gamma", "hinge"])
@pytest.mark.parametrize("weights", [None, np.arange(300) != 200], ids=["plain", "weightless"])
def test_a_target_out_of_range_is_named(put, name, weights):
    X, y = problem(name)[:2]
    y[200] = -1
    for function in fastgd.batch_gradient, fastgd.cost:
        with pytest.raises(ValueError, match="-1 at row 200"):
            function(put(X), put(np.zeros(5)), put(y), loss=name, sample_weight=weights)


@pytest.mark.parametrize("layout", ["C", "F"])
@pytest.mark.parametrize("k", [1, 3])
def test_least_squares_on_raw_columns_in_several_blocks(put, layout, k, tune):
    tune(device_block_bytes=50_000)
    (X, y), weights = raw(2001, 6), np.arange(2001) % 4
    X[:, 0] += 1e5
    y = y if k == 1 else np.column_stack([y, X[:, 1] - y, y * y])
    root, Z = np.sqrt(weights), np.column_stack([np.ones(2001), X - X.mean(axis=0)])
    expected = Z @ np.linalg.lstsq((Z.T * root).T, (y.T * root).T)[0]
    result = fastgd.batch_descent(
        LAYOUTS[layout](put, X), put(y), fit_intercept=True, sample_weight=weights
    )
    assert_close(result.predict(X), expected, 1e-8)


@pytest.mark.parametrize("dtype", ["float16", "int32", "int8", "uint8", "bool", "uint16"])
def test_other_dtypes(any_put, dtype):
    X, theta = np.abs(3 * gaussian(90, 4)[0]).round().astype(dtype), np.arange(4, dtype=np.float32)
    y = X[:, 0].copy()
    expected = reference.batch_gradient(X, theta, y)
    assert_close(to_host(fastgd.batch_gradient(*map(any_put, (X, theta, y)))), expected, 1e-6)
    assert_close(fastgd.batch_descent(any_put(X), any_put(y)).theta, [1, 0, 0, 0], 1e-9)


def test_shapes_that_do_not_match_are_refused(any_put):
    X, y = gaussian(20, 3)
    for theta, target, name in (np.ones(4), y, "theta"), (np.ones(3), y[1:], "y"):
        with pytest.raises(ValueError, match=f"{name} must have shape"):
            fastgd.batch_gradient(*map(any_put, (X, theta, target)))
    with pytest.raises(ValueError, match="at least one row"):
        fastgd.batch_gradient(*map(any_put, (X[:0], np.ones(3), y[:0])))


@pytest.mark.needs("cupy", "gpu")
def test_cupy_arrays_that_run_backwards_or_come_from_another_stream():
    import cupy

    (X, y), theta = gaussian(400_000, 9), np.ones(9)
    expected = reference.batch_gradient(X, theta, y)
    backwards = cupy.asarray(X[::-1].copy())[::-1], cupy.asarray(y[::-1].copy())[::-1]
    for A, b in backwards, (cupy.asarray(X), backwards[1]):
        assert_close(fastgd.batch_gradient(A, cupy.asarray(theta), b).get(), expected, 1e-12)
    with cupy.cuda.Stream(non_blocking=True):
        A, point, b = map(cupy.asarray, (X, theta, y))
        for _ in range(200):  # so that the stream is still busy
            A = -A
        assert_close(fastgd.batch_gradient(A, point, b).get(), expected, 1e-12)


@pytest.mark.needs("gpu")
@pytest.mark.parametrize("layout", ["C", "F"])
def test_more_entries_than_32_bits_can_count(layout):
    import torch

    m, d = 2**26 + 5, 40
    X = torch.zeros((m, d) if layout == "C" else (d, m), dtype=torch.int8, device="cuda")
    X = X if layout == "C" else X.T
    X[-1, -1] = 7
    gradient = fastgd.batch_gradient(X, torch.ones(d, device="cuda"), X[:, 0])
    assert_close(to_host(gradient), np.eye(d)[-1] * 49 / m, 1e-14)
    assert fastgd.cost(X, np.ones(d), X[:, -1]) == 0


@pytest.mark.needs("gpu")
def test_results_repeat_to_the_bit():
    import torch

    X, theta, y = (torch.randn(shape, device="cuda").double() for shape in [(10**6, 9), 9, 10**6])
    first = fastgd.batch_gradient(X, theta, y)
    assert all(fastgd.batch_gradient(X, theta, y).equal(first) for _ in range(20))
