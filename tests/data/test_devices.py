"""CuPy, PyTorch and JAX arrays. Tests of a library or a GPU that is absent are deselected."""

import importlib
from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple

import array_api_compat as compat
import array_api_strict as strict
import numpy as np
import pandas as pd
import pytest

import fastgd
from fastgd._data import operations
from fastgd._data.blocked import device
from fastgd._data.sources import open_dataset
from fastgd._input import array_api

from ..cases import assert_close, gaussian
from ..processes import python
from . import mock_cupy

X, Y = gaussian(230, 5)
X = X * [1, 3, 0.1, 1, 0] + [0, 3, 4, 0, 2]
WEIGHTS = np.where(np.arange(230) < 70, 0, 1 + np.arange(230) % 3)
THETA = np.linspace(-1, 1, 5)


class Library(NamedTuple):
    put: Callable
    is_on_device: bool


def find(name, monkeypatch):
    kind, _, place = name.partition(" ")
    if kind == "strict":
        return Library(lambda a: strict.asarray(a, device=strict.Device("device1")), True)
    if place == "mock":
        return Library(mock_cupy.install(monkeypatch), True)
    module = importlib.import_module(kind)
    if place == "as if a device":  # the device's path, on a library's real operations
        view = array_api.host_view
        monkeypatch.setattr(array_api, "host_view", lambda a: None if a.ndim == 2 else view(a))
    if kind == "torch":
        if place == "gpu" and not module.cuda.is_available():
            pytest.skip("PyTorch sees no GPU")
        where = "cuda" if place == "gpu" else "cpu"
        return Library(lambda a: module.asarray(np.array(a), device=where), place != "cpu")
    if kind == "cupy":
        if not module.is_available():
            pytest.skip("CuPy sees no GPU")
        return Library(module.asarray, True)
    if place == "gpu" and module.default_backend() != "gpu":
        pytest.skip("JAX sees no GPU")
    where = module.devices("gpu" if place == "gpu" else "cpu")[0]
    return Library(lambda a: module.device_put(np.asarray(a), where), place != "cpu")


def needing(kind, place):
    needs = pytest.mark.needs(kind, "gpu") if place == "gpu" else pytest.mark.needs(kind)
    return pytest.param(f"{kind} {place}", marks=needs)


PLACES = "cpu", "as if a device", "gpu"
NAMES = ["strict", "cupy mock", needing("cupy", "gpu")]
NAMES += [needing(kind, place) for kind in ("torch", "jax") for place in PLACES]


@pytest.fixture(params=NAMES)
def library(request, tune, monkeypatch):
    tune(device_block_bytes=3500)
    return find(request.param, monkeypatch)


@pytest.fixture(params=[np.float64, pytest.param(np.float32, marks=pytest.mark.slow)])
def data(request, library):
    """X and y in a library, the same in NumPy, and the promised agreement."""
    on_device = library.put(X.astype(request.param)), library.put(Y.astype(request.param))
    on_host = tuple(map(array_api.to_host, on_device))  # JAX narrows float64
    return on_device, on_host, 1e-9 if on_host[0].dtype == np.float64 else 1e-5


def assert_beside(array, model, expected, tolerance):
    assert type(array) is type(model)
    assert compat.device(array) == compat.device(model)
    assert array_api.to_host(array).dtype == expected.dtype
    assert_close(array_api.to_host(array), expected, tolerance)


def test_gradients_and_predictions_stay_where_x_is(library, data):
    (A, b), on_host, tolerance = data
    for theta in THETA, library.put(THETA[:, np.newaxis]):
        point = array_api.to_host(theta)
        for rows in None, [200, 3, 3, -1], slice(5, 99), library.put(WEIGHTS > 1):
            expected = fastgd.minibatch_gradient(on_host[0], point, on_host[1], rows)
            assert_beside(fastgd.minibatch_gradient(A, theta, b, rows), A, expected, tolerance)
        expected = fastgd.stochastic_gradient(on_host[0][3], point, on_host[1][3])
        assert_beside(fastgd.stochastic_gradient(A[3, :], theta, b[3]), A, expected, tolerance)
    cost = fastgd.cost(A, THETA, b, sample_weight=library.put(WEIGHTS), l2=1)
    assert cost == pytest.approx(
        fastgd.cost(on_host[0], THETA, on_host[1], sample_weight=WEIGHTS, l2=1)
    )
    result = fastgd.batch_descent(*on_host, fit_intercept=True)
    assert_beside(result.predict(A), A, result.predict(on_host[0]), tolerance)


@pytest.mark.parametrize("has_gram", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        {"learning_rate": 0.01, "n_iterations": 9},
        {},
        {"l1": 0.1, "sample_weight": WEIGHTS.tolist()},
    ],
    ids=["plain", "auto", "auto-full"],
)
def test_batch_descent(data, options, has_gram, tune):
    on_device, on_host, tolerance = data
    tune(stats_entries=100 * has_gram)
    result, expected = (
        fastgd.batch_descent(*d, fit_intercept=True, history=4, **options)
        for d in (on_device, on_host)
    )
    assert (type(result.theta), result.theta.dtype) == (np.ndarray, expected.theta.dtype)
    assert_close(result.theta, expected.theta, tolerance)
    assert_close(result.history.cost[:2], expected.history.cost[:2], tolerance)
    assert result.converged == expected.converged


@pytest.mark.parametrize("rate", [0.005, "auto"])
def test_sampled_descents_visit_the_same_rows(library, data, rate):
    on_device, on_host, tolerance = data
    options = {"learning_rate": rate, "n_epochs": 2, "rng": 0}
    for size in 1, 17:
        result = fastgd.minibatch_descent(
            *on_device, size, sample_weight=library.put(WEIGHTS), **options
        )
        expected = fastgd.minibatch_descent(*on_host, size, sample_weight=WEIGHTS, **options)
        assert_close(result.theta, expected.theta, tolerance)


def test_the_estimator(data):
    (A, b), on_host, tolerance = data
    model, expected = (
        fastgd.GDRegressor(alpha=0.1).fit(A, b),
        fastgd.GDRegressor(alpha=0.1).fit(*on_host),
    )
    assert_beside(model.predict(A), A, expected.predict(on_host[0]), tolerance)
    assert_close(
        model.partial_fit(A, on_host[1].tolist(), np.float32(1)).coef_, expected.coef_, tolerance
    )
    assert model.score(A, b) == pytest.approx(expected.score(*on_host), abs=tolerance)


def test_x_is_never_copied(library, monkeypatch):
    A, b = library.put(X), library.put(Y)
    if not library.is_on_device:
        assert np.shares_memory(open_dataset(A, b, False, 1).X, np.asarray(A))
        return
    sizes = []
    for module in device, operations:
        monkeypatch.setattr(
            module, "to_host", lambda a: sizes.append(compat.size(a)) or array_api.to_host(a)
        )
    fastgd.GDRegressor().fit(A, b).predict(A)
    assert 0 < max(sizes) <= 6 * 6


@pytest.mark.slow_if(lambda library: library != "cupy mock")
def test_long_float32_sums_keep_their_digits(library, tune):
    tune(device_block_bytes=2**26)
    A, b = np.full((2_000_000, 2), 0.1, np.float32), np.full(2_000_000, 0.7, np.float32)
    gradient = fastgd.batch_gradient(library.put(A), [0, 0], library.put(b))
    assert_close(array_api.to_host(gradient), -A[0] * b[0], 2e-7)


def test_integers_and_bad_values(library):
    counts = np.round(3 * X).astype(np.int32)
    result = fastgd.batch_descent(library.put(counts), library.put(counts[:, 0] - counts[:, 1]))
    assert_close(result.theta, [1, -1, 0, 0, 0], 1e-11)
    spoiled = X.copy()
    spoiled[[161, 222], [1, 3]] = np.nan
    for call in result.predict, lambda A: fastgd.batch_descent(A, library.put(Y)):
        with pytest.raises(ValueError, match=r"X has 2 .* NaN at row 161, column 1"):
            call(library.put(spoiled))
    with pytest.raises(TypeError, match="complex"):
        fastgd.batch_descent(library.put(X * 1j), library.put(Y))
    with pytest.raises(ValueError, match=r"y must have shape \(230,\)"):
        fastgd.batch_descent(library.put(X), library.put(Y[1:]))
    with pytest.raises(fastgd.DivergenceError):
        fastgd.stochastic_descent(library.put(X), library.put(Y), learning_rate=1, n_epochs=1)


def test_devices_that_differ_or_lack_float64():
    first, second = (strict.Device(f"device{k}") for k in (1, 2))
    A, b = strict.asarray(X, device=first), strict.asarray(Y, device=second)
    for pair in (A, b), (X, b):
        with pytest.raises(ValueError, match="one device"):
            fastgd.batch_descent(*pair)
    narrow = strict.asarray(X.astype(np.float32), device=strict.Device("no_float64"))
    with pytest.raises(TypeError, match="no float64"):
        fastgd.batch_descent(narrow, narrow[:, 0])


@pytest.mark.parametrize(
    "form",
    [
        np.asarray,
        pd.Series,
        lambda a: a[::-1].copy()[::-1],
        lambda a: a.astype(">f8"),
        lambda a: a.astype(np.longdouble)[:, np.newaxis],
        lambda a: np.broadcast_to(a, a.shape),
        lambda a: strict.asarray(a),
    ],
    ids=["numpy", "pandas", "backwards", "big-endian", "long column", "read-only", "other library"],
)
def test_y_and_weights_in_main_memory_follow_x(library, form):
    A = library.put(X)
    on_host, y, weights = array_api.to_host(A), form(Y), form(WEIGHTS)
    for fit in fastgd.batch_descent, fastgd.GDRegressor().fit:
        expected = fit(on_host, Y, sample_weight=WEIGHTS).predict(on_host)
        if library.is_on_device or fit is fastgd.batch_descent or np.ndim(y) == 1:  # else it warns
            assert_close(fit(A, y, sample_weight=weights).predict(on_host), expected, 1e-5)
    expected = fastgd.minibatch_gradient(on_host, THETA, Y, [4, 9])
    assert_beside(fastgd.minibatch_gradient(A, THETA, y, [4, 9]), A, expected, 1e-5)


@pytest.mark.needs("jax")
def test_jax_on_a_device_without_float64(monkeypatch):
    import jax

    A = find("jax as if a device", monkeypatch).put(X)
    monkeypatch.setattr(jax, "enable_x64", lambda _: nullcontext())  # so float64 is narrowed
    with pytest.raises(TypeError, match="no float64"):
        fastgd.batch_descent(A, Y)


ON_A_MESH = """
import contextlib, jax, numpy as np, fastgd
from jax.sharding import NamedSharding, PartitionSpec
from fastgd._tuning import TUNING
TUNING.device_block_bytes = 8 * 5 * 11  # blocks that the devices cannot share evenly
rng = np.random.default_rng(0)
X, y, theta = rng.integers(-9, 9, (24, 4)) * 1.0, rng.integers(0, 9, 24) * 1.0, np.ones(4)
def same(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)
sampled = dict(learning_rate=1e-3, n_epochs=2, rng=0)
for shape, axes, is_set in [((2, 2), "ab", False), ((4, 1), "a", True), ((1, 1), "ab", False)]:
    mesh = jax.make_mesh(shape, ("a", "b"), axis_types=(jax.sharding.AxisType.Explicit,) * 2)
    def put(values, axes):
        return jax.device_put(values, NamedSharding(mesh, PartitionSpec(*axes)))
    for dtype in "float32", "bfloat16":  # NumPy cannot view the second, so it stays on the mesh
        A, b = put(jax.numpy.asarray(X, dtype), axes), put(y, "a")
        with jax.set_mesh(mesh) if is_set else contextlib.nullcontext():
            result = fastgd.batch_descent(A, b, sample_weight=y + 1, fit_intercept=True)
            expected = fastgd.batch_descent(X, y, sample_weight=y + 1, fit_intercept=True)
            same(result.predict(A) - b, expected.predict(X) - y)
            assert result.predict(A).sharding == b.sharding
            same(*(fastgd.minibatch_descent(*d, 5, **sampled).theta for d in [(A, b), (X, y)]))
            same(*(fastgd.GDRegressor().fit(*d).score(*d) for d in [(A, y), (X, y)]))
            for rows in None, [1, 5, 23]:
                step = put(theta, "") - fastgd.minibatch_gradient(A, put(theta, ""), b, rows)
                same(step, theta - fastgd.minibatch_gradient(X, theta, y, rows))
"""


@pytest.mark.needs("jax")
def test_jax_arrays_on_an_explicit_mesh():
    flags = {"XLA_FLAGS": "--xla_force_host_platform_device_count=4", "JAX_PLATFORMS": "cpu"}
    python("-c", ON_A_MESH, **flags)


@pytest.mark.slow
def test_dasks_array_query_planning_is_refused_by_name():
    script = """
import dask.array as da, dask.dataframe as dd, numpy as np, pandas as pd, pytest, fastgd
y = np.arange(4.0)
result = fastgd.reference.batch_descent(y, y)
for X in da.ones((4, 1), chunks=2), dd.from_pandas(pd.DataFrame({"a": y}), npartitions=2):
    for call in fastgd.batch_descent, fastgd.GDRegressor().fit, lambda X, _: result.predict(X):
        with pytest.raises(TypeError, match="array.query-planning"):
            call(X, y)
"""
    python("-c", script, DASK_ARRAY__QUERY_PLANNING="True")


@pytest.mark.needs("torch")
def test_tensors_that_track_gradients_or_that_numpy_lacks():
    import torch

    A, b = torch.tensor(X, requires_grad=True), torch.tensor(Y)
    assert_close(fastgd.batch_descent(A, b).theta, fastgd.batch_descent(X, Y).theta, 0)
    narrow = A.to(torch.bfloat16)
    expected = fastgd.batch_descent(narrow.detach().double(), b).theta
    for target in b, Y:
        assert_close(fastgd.batch_descent(narrow, target).theta, expected, 1e-10)
    assert fastgd.cost(X, THETA, narrow[:, 0]) == fastgd.cost(X, THETA, narrow[:, 0].float())
    with pytest.raises(TypeError, match="to_dense"):
        fastgd.batch_descent(A.to_sparse(), b)


@pytest.mark.needs("jax")
def test_jax_arrays_spread_over_devices():
    script = """
import jax, numpy as np, fastgd
from jax.sharding import Mesh, NamedSharding, PartitionSpec
rows = NamedSharding(Mesh(jax.devices(), "rows"), PartitionSpec("rows"))
for dtype in "float32", "bfloat16":
    X, y = jax.device_put((jax.numpy.ones((4, 3), dtype), np.ones(4)), rows)
    print(*fastgd.batch_gradient(X, [1, 1, 1], y))
    print(fastgd.batch_descent(X, y).predict(X)[0].round(5))
"""
    flags = {"XLA_FLAGS": "--xla_force_host_platform_device_count=2", "JAX_PLATFORMS": "cpu"}
    assert python("-c", script, **flags).split() == 2 * ["2.0", "2.0", "2.0", "1.0"]


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [("no such kernel", TypeError, "no float64"), ("out of memory", RuntimeError, "out of memory")],
)
def test_a_device_whose_float64_sum_fails(monkeypatch, text, error, message):
    def fail(*_):
        raise RuntimeError(text)

    A = mock_cupy.install(monkeypatch)(X)
    monkeypatch.setattr(mock_cupy.Array, "__add__", fail)
    with pytest.raises(error, match=message):
        fastgd.batch_descent(A, Y)
