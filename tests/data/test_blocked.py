"""Memory maps and Dask collections give what arrays in memory do."""

import gc
import os
import signal
import time
import tracemalloc
import weakref
from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, wait

import fastgd
from fastgd._data.blocked import memory_map
from fastgd._data.blocked.dataset import BlockedDataset
from fastgd._data.blocked.shuffle import BlockShuffle
from fastgd._kernels.sampling.order import SEQUENTIAL, Order

from ..cases import as_map, assert_close, assert_identical, ctrl_c_after, gaussian

X, Y = gaussian(230, 5)
X = np.round(X * 8 + [0, 3, 40, 0, -9])
WEIGHTS = np.where(np.arange(230) < 70, 0, 1 + np.arange(230) % 3)
RATE = 2e-4


def unknown(array, chunks):
    lazy = da.from_array(array, chunks)
    return lazy[da.ones(len(array), dtype=bool, chunks=lazy.chunks[:1])]


def as_frame(X, y):
    frame = pd.DataFrame(X).add_prefix("x").astype({"x0": "int16", "x1": "Int64"}).assign(y=y)
    frame = dd.from_pandas(frame, npartitions=4)
    return frame.drop(columns="y"), frame["y"]


SOURCES = {
    "int16 map": lambda X, y, at: (as_map(at / "X.npy", X.astype(np.int16)), y),
    "big-endian F map": lambda X, y, at: (
        as_map(at / "X.npy", X.astype(">f8", order="F")),
        as_map(at / "y.npy", y[:, np.newaxis]),
    ),
    "dask": lambda X, y, _: (da.from_array(X, (50, -1)), da.from_array(y, 50)),
    "uneven, empty, mismatched": lambda X, y, _: (
        da.from_array(X.astype(np.int32), ((0, 1, 129, 0, 100), 5)),
        da.from_array(y[:, np.newaxis], ((7, 0, 223), 1)),
    ),
    "by column": lambda X, y, _: (da.from_array(X, (-1, 2)), y),
    "unknown": lambda X, y, _: (unknown(X, (80, 3)), unknown(y, 33)),
    "frame": lambda X, y, _: as_frame(X, y),
}


@pytest.fixture(autouse=True)
def _small_blocks(tune):
    tune(map_copied_bytes=3000, map_in_place_bytes=3000)
    tune(map_shuffled_bytes=400, map_window_blocks=8)


@pytest.fixture(params=SOURCES.values(), ids=SOURCES)
def source(request, tmp_path):
    return lambda X, y: request.param(X, y, tmp_path)


@pytest.fixture
def as_if_huge(monkeypatch):
    monkeypatch.setattr(memory_map, "fits_in_memory", lambda X: False)


def test_gradients_costs_and_predictions(source):
    A, b = source(X, Y)
    theta = np.linspace(-1, 1, 5)
    for rows in None, [200, 3, 3, -1], slice(5, 99):
        expected = fastgd.minibatch_gradient(X, theta, Y, rows)
        assert_close(fastgd.minibatch_gradient(A, theta, b, rows), expected, 1e-13)
    terms = {"sample_weight": WEIGHTS, "l1": 0.1, "l2": 0.2}
    assert fastgd.cost(A, theta, b, **terms) == pytest.approx(fastgd.cost(X, theta, Y, **terms))
    result = fastgd.batch_descent(X, Y, fit_intercept=True)
    predictions = result.predict(A)
    assert isinstance(predictions, np.ndarray if isinstance(A, np.ndarray) else da.Array)
    assert_close(np.asarray(predictions), result.predict(X), 1e-13)


@pytest.mark.parametrize("has_gram", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        {"learning_rate": RATE, "n_iterations": 4},
        {"learning_rate": RATE, "tol": 1.0, "momentum": 0.5, "l1": 0.1, "sample_weight": WEIGHTS},
        {},
        {"l1": 0.5, "l2": 0.1, "sample_weight": WEIGHTS},
    ],
    ids=["plain", "full", "auto", "auto-full"],
)
@pytest.mark.slow_if(lambda has_gram, source: not has_gram and source is not SOURCES["dask"])
def test_batch_descent(source, options, has_gram, tune):
    options = options | {"fit_intercept": True, "history": 2}
    if "tol" in options:
        options["tol"] = (
            fastgd.batch_descent(X, Y, **options | {"tol": None}, n_epochs=5).gradient_norm * 1.001
        )
    tune(stats_entries=100 * has_gram)
    in_memory = fastgd.batch_descent(X, Y, **options)
    blocked = fastgd.batch_descent(*source(X, Y), **options)
    assert_close(blocked.theta, in_memory.theta, 1e-11)
    assert blocked.converged == in_memory.converged
    count = len(in_memory.history.cost) if "learning_rate" in options else 2
    assert_close(blocked.history.to_frame()[:count], in_memory.history.to_frame()[:count], 1e-11)


@pytest.mark.usefixtures("as_if_huge")
def test_sampled_descents(source):
    options = {"learning_rate": RATE, "sample_weight": WEIGHTS, "sampling": "sequential"}
    options |= {"n_epochs": 2, "history": "epoch", "fit_intercept": True}
    for size in 1, 17:
        blocked, in_memory = (
            fastgd.minibatch_descent(*data, size, **options) for data in (source(X, Y), (X, Y))
        )
        assert_close(blocked.history.to_frame(), in_memory.history.to_frame(), 1e-12)


@pytest.mark.parametrize("sampling", ["shuffle", "random"])
@pytest.mark.parametrize("kind", ["int16 map", "dask"])
@pytest.mark.usefixtures("as_if_huge")
@pytest.mark.slow_if(lambda sampling: sampling == "random")
def test_sampled_descents_converge_on_data_sorted_by_y(kind, sampling, tmp_path):
    A, b = gaussian(1600, 3)
    A, b = np.round(4 * A[np.argsort(b)]), np.sort(b)
    data, best = SOURCES[kind](A, b, tmp_path), fastgd.batch_descent(A, b, fit_intercept=True)
    options = {"fit_intercept": True, "sampling": sampling, "rng": 0}
    for size in 1, 32:
        auto = fastgd.minibatch_descent(*data, size, n_epochs=5, **options)
        assert auto.cost - best.cost < 1e-6 * b.var()
        options_at_rate = options | {
            "learning_rate": lambda t, size=size: 1 / (t + 500 / size**0.5)
        }
        first = fastgd.minibatch_descent(*data, size, n_iterations=70, **options_at_rate)
        joined = fastgd.minibatch_descent(*data, size, n_epochs=3, resume=first, **options_at_rate)
        assert joined.cost - best.cost < 1e-2 * b.var()
    whole = fastgd.minibatch_descent(*data, 32, n_iterations=joined.n_iterations, **options_at_rate)
    assert_close(joined.theta, whole.theta, 1e-12)


@pytest.mark.parametrize("seed", range(20))
def test_windows_give_whole_epochs_and_distinct_batches(seed):
    rng = np.random.default_rng(seed)
    cuts = np.cumsum([0, *rng.integers(1, 30, rng.integers(1, 25))])
    m = int(cuts[-1])
    size, window, held = int(rng.integers(1, m + 1)), int(rng.integers(1, 6)), []

    def fetch(blocks):
        held.append(len(blocks))
        return [(rows := np.arange(cuts[k], cuts[k + 1]), rows, None) for k in blocks]

    take = partial(BlockShuffle(cuts, window).take, fetch)
    for epoch in range(2):
        pieces = [
            take(Order(seed, m, size, m, m), epoch * m + k, min(7, m - k))[1]
            for k in range(0, m, 7)
        ]
        np.testing.assert_array_equal(np.sort(np.concatenate(pieces)), np.arange(m))
    assert max(held) <= window
    in_turn = take(Order(SEQUENTIAL, m, size, m, m), m, m)[1]
    np.testing.assert_array_equal(in_turn, np.arange(m))
    total = -(-m // size) * size
    drawn = take(Order(seed, m, size, size, total), total, total)[1]
    assert {len(set(batch)) for batch in drawn.reshape(-1, size)} == {size}


@pytest.mark.parametrize("kind", ["int16 map", "big-endian F map"])
@pytest.mark.parametrize("rate", [RATE, "auto"])
def test_a_map_that_fits_keeps_the_order_of_memory(kind, rate, tmp_path):
    options = {"learning_rate": rate, "n_epochs": 2, "rng": 0, "sample_weight": WEIGHTS}
    blocked = fastgd.stochastic_descent(*SOURCES[kind](X, Y, tmp_path), **options)
    assert_close(blocked.theta, fastgd.stochastic_descent(X, Y, **options).theta, 1e-10)


def test_a_maps_extra_memory_does_not_grow_with_its_rows(tmp_path, tune):
    tune(map_copied_bytes=2**16)
    peaks = []
    for m in 1000, 40_000, 400_000:  # the first compiles
        array = as_map(tmp_path / f"{m}.npy", np.random.default_rng(0).integers(1, 9, (m, 5), "i1"))
        tracemalloc.start()
        data = array[:, :3], array[:, 3], array[:, 4]
        fastgd.GDRegressor().fit(*data).score(*data)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


def test_a_map_by_columns_is_copied_in_fixed_room(tmp_path, tune):
    """In memory, the room would be an eighth of X."""
    tune(sampled_bytes=2**16)
    array = as_map(tmp_path / "rows.npy", np.ones((400_000, 21), order="F"))
    for _ in range(2):  # the first compiles
        tracemalloc.start()
        fastgd.minibatch_descent(array[:, 1:], array[:, 0], learning_rate=1e-6, n_epochs=1)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < array.nbytes / 64


@pytest.mark.parametrize("length", [None, 1])
@pytest.mark.slow_if(lambda length: length == 1)
def test_a_call_does_not_hold_on_to_its_rows(tmp_path, length):
    array = as_map(tmp_path / "rows.npy", np.arange(60).reshape(20, 3) % 7)
    fastgd.batch_descent(
        array[:, :2], array[:, 2], n_epochs=length
    )  # compiling keeps its frames for a while
    gc.collect()
    gc.disable()
    try:
        fastgd.batch_descent(array[:, :2], array[:, 2], n_epochs=length)
        alive = weakref.ref(array)
        del array
        assert alive() is None
    finally:
        gc.enable()


@pytest.mark.slow
def test_more_rows_than_an_int32_counts(tmp_path, tune):
    tune(map_copied_bytes=2**22)
    m = 2**31 + 5
    column = np.memmap(tmp_path / "holes", np.int8, "w+", shape=m)
    column[-1] = 3
    assert fastgd.batch_gradient(column, [2], column) * m == pytest.approx([9])
    assert fastgd.minibatch_gradient(column, [2], column, [m - 1]).tolist() == [9]


@pytest.mark.parametrize("options", [{}, {"learning_rate": RATE, "n_iterations": 1}])
@pytest.mark.parametrize("kind", ["big-endian F map", "dask", "by column", "unknown", "frame"])
@pytest.mark.slow_if(lambda kind: kind in ("by column", "unknown", "frame"))
def test_bad_values_have_their_global_row(kind, options, tmp_path):
    spoiled, bad_y, weights = X.copy(), Y.copy(), WEIGHTS.copy()
    spoiled[[61, 222], [1, 3]], bad_y[177], weights[150] = np.nan, np.inf, -1
    column = "'x1'" if kind == "frame" else "1"
    for data, given, message in [
        ((spoiled, Y), WEIGHTS, f"X has 2 .* NaN at row 61, column {column}"),
        ((X, bad_y), None, "y has 1 .* inf at row 177"),
        ((X, Y), weights, "-1 at row 150"),
        ((X, Y), 0, "zero for every row"),
        ((X, Y), [1, 2], r"sample_weight must have shape \(230,\)"),
    ]:
        for descent in fastgd.batch_descent, fastgd.minibatch_descent:
            with pytest.raises(ValueError, match=message):
                descent(*SOURCES[kind](*data, tmp_path), sample_weight=given, **options)


def test_divergence_names_a_stable_rate(source):
    for descent in fastgd.batch_descent, fastgd.stochastic_descent:
        rates = []
        for data in source(X, Y), (X, Y):
            with pytest.raises(fastgd.DivergenceError) as caught:
                descent(*data, learning_rate=2e-3, n_iterations=30)
            rates.append(str(caught.value).partition("A rate of")[2])
        assert rates[0] == rates[1]


def test_what_dask_cannot_be():
    lazy = da.from_array(X, (50, -1))
    text = dd.from_pandas(pd.DataFrame({"a": [1, 2], "town": ["x", "y"]}), npartitions=1)
    for data, message in [
        ((text, [1, 2]), "column 'town'"),
        ((lazy * 1j, Y), "complex128"),
        ((lazy, Y[1:]), r"y must have shape \(230,\)"),
        ((lazy.map_blocks(lambda a: a[:9], dtype=float), Y), "has 9 rows, but is declared"),
        ((lazy[:0], []), "at least one row"),
        ((X, da.from_array(Y)), r"y\.compute\(\)"),
        ((da.ma.masked_equal(lazy, 0), Y), "MaskedArray"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            fastgd.batch_descent(*data)
    with pytest.raises(ValueError, match="row 120, column 0"):
        fastgd.batch_descent(X, Y).predict(
            da.where(da.arange(230)[:, None] == 120, np.nan, lazy)
        ).compute()


def test_unknown_columns_and_a_prediction_that_outlives_its_fit():
    lazy = da.from_array(X, (50, 2))
    some = lazy[:, lazy.mean(axis=0) > 2]
    model = fastgd.GDRegressor().fit(some, Y)
    predictions, expected = model.predict(some), model.predict(X[:, 1:3])
    model.coef_ *= 0
    assert_close(predictions.compute(), expected, 1e-13)


def test_the_estimator(source):
    A, b = source(X, Y)
    b = b.ravel() if isinstance(b, np.ndarray) else b
    model, in_memory = (
        fastgd.GDRegressor(alpha=0.1).fit(A, b),
        fastgd.GDRegressor(alpha=0.1).fit(X, Y),
    )
    assert_close(np.asarray(model.predict(A)), in_memory.predict(X), 1e-11)
    assert_close(model.partial_fit(A, b).coef_, in_memory.coef_, 1e-11)
    assert hasattr(model, "feature_names_in_") == isinstance(A, dd.DataFrame)
    assert model.score(A, b) == pytest.approx(in_memory.score(X, Y))


@pytest.mark.parametrize("how", ["set_index", "sort_values", "shuffle"])
@pytest.mark.slow
def test_a_shuffled_frames_columns_stay_together(how):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(20_000, 2)), columns=["a", "b"])
    frame = frame.assign(y=frame @ [2, 3], key=rng.integers(0, 500, 20_000), w=frame["a"] ** 2)
    lazy = getattr(dd.from_pandas(frame, npartitions=12), how)("key")
    A, b = lazy[["a", "b"]], lazy["y"]
    assert_close(fastgd.batch_descent(A, b, sample_weight=lazy["w"]).theta, [2, 3], 1e-13)
    assert np.abs(fastgd.minibatch_gradient(A, [2, 3], b, range(0, 20_000, 7))).max() < 1e-13
    assert fastgd.minibatch_descent(A, b, learning_rate=0.1, n_epochs=1).cost < 1e-20
    assert fastgd.cost(A.repartition(npartitions=5), [2, 3], b) < 1e-20


def test_a_frame_takes_one_more_pass():
    reads = []
    frame = pd.DataFrame({"a": X[:, 0], "y": Y}).astype({"a": "Float32"})
    lazy = dd.from_pandas(frame, npartitions=2).map_partitions(
        lambda f: reads.append(1) or f, meta=frame[:0]
    )
    assert fastgd.batch_descent(lazy[["a"]], lazy["y"]).theta.dtype == np.float32
    assert len(reads) == 2 * 3


def test_passes_are_few_and_predictions_lazy(capsys):
    reads = []
    lazy = da.from_array(X, (115, -1)).map_blocks(
        lambda block: reads.append(1) or block, meta=X[:0]
    )
    long_run = {"learning_rate": RATE, "n_iterations": 10**5, "progress": True}
    for options, most in ({}, 2), (long_run, 2), (long_run | {"history": 10}, 4):
        reads.clear()
        result = fastgd.batch_descent(lazy, lazy.sum(axis=1) + Y, fit_intercept=True, **options)
        result.predict(lazy)
        assert len(reads) <= 2 * most
    assert "100k/100k" in capsys.readouterr().err


@pytest.mark.parametrize("descent", [fastgd.batch_descent, fastgd.minibatch_descent])
@pytest.mark.parametrize("seconds", [0, 0.3])
def test_ctrl_c_starts_no_slow_pass(descent, seconds):
    reads = []

    def read(block):
        reads.append(time.sleep(seconds))
        return block

    lazy = da.from_array(X, (115, -1)).map_blocks(read, meta=X[:0])
    descent(da.from_array(X), Y, learning_rate=1e-9, n_iterations=99)  # compile first
    with ctrl_c_after(0.2) as caught:
        descent(lazy, Y, learning_rate=1e-9, n_iterations=10**12)
    result = caught.value.result
    assert np.isfinite(result.theta).all()
    if seconds:
        assert np.isnan(result.cost)
        assert len(reads) <= 2
    elif descent is fastgd.batch_descent:
        assert result.cost == pytest.approx(fastgd.cost(X, result.theta, Y))


def read_or_die(block, marker):
    """Kill the worker that reads a block, once for each time that the marker is written."""
    try:
        os.remove(marker)
    except FileNotFoundError:
        return block
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.slow
def test_a_cluster_with_an_empty_cache_that_loses_a_worker(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    marker = tmp_path / "die"
    array = da.random.default_rng(0).normal(size=(120_000, 7), chunks=(10_000, 7))
    array = array.map_blocks(read_or_die, marker, meta=np.empty((0, 7)))
    A, b = array[:, :6], array.sum(axis=1)
    with dask.config.set(scheduler="sync"):
        expected = fastgd.batch_descent(A, b, fit_intercept=True)
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        dask.config.set({"distributed.scheduler.work-stealing": False}),  # which moves blocks
        LocalCluster(n_workers=3, threads_per_worker=1, **settings) as cluster,
        Client(cluster) as client,
    ):
        assert_identical(fastgd.batch_descent(A, b, fit_intercept=True), expected)
        assert any((tmp_path / "cache").rglob("*.nbc"))

        held = array.persist()
        wait(held)
        client.run(lambda dask_worker: dask_worker.transfer_outgoing_log.clear())
        result = fastgd.batch_descent(held[:, :6], held.sum(axis=1), fit_intercept=True)
        assert_identical(result, expected)
        logs = client.run(lambda dask_worker: list(dask_worker.transfer_outgoing_log)).values()
        assert max(entry["total"] for log in logs for entry in log) < 20_000
        del held

        marker.touch()
        assert_identical(fastgd.batch_descent(A, b, fit_intercept=True), expected)
        assert not marker.exists()


def test_wide_blocked_rows_make_the_updates_of_rows_in_memory():
    wide, y = gaussian(90, 1100)
    options = {"learning_rate": 1e-4, "n_epochs": 2, "sampling": "sequential", "l2": 0.1}
    lazy = fastgd.minibatch_descent(da.from_array(wide, (40, -1)), y, 20, **options)
    expected = fastgd.reference.minibatch_descent(wide, y, 20, **options)
    assert_close(lazy.theta, expected.theta, 1e-9)


def test_more_that_blocked_data_cannot_be(tmp_path):
    lazy, spoiled = da.from_array(X, (50, -1)), np.where(X.max() == X, np.nan, X)
    with pytest.raises(TypeError, match="y must be a Dask array or frame"):
        fastgd.batch_descent(lazy, dask.delayed(Y))
    with pytest.raises(ValueError, match="sample_weight's sum overflows"):
        fastgd.batch_descent(lazy, Y, sample_weight=np.full(230, 1e307))
    with pytest.raises(ValueError, match="Reshape your data"):
        fastgd.GDRegressor().fit(lazy[:, 0], Y)
    with pytest.raises(ValueError, match="NaN at row"):
        fastgd.GDRegressor().fit(X, Y).score(as_map(tmp_path / "X.npy", spoiled), Y)


def test_after_ctrl_c_the_stats_give_the_cost_without_a_slow_pass(monkeypatch):
    def rate(t):
        if np.max(t) > 2000:
            reads.clear()
            raise KeyboardInterrupt
        return RATE / 100

    reads = []
    lazy = da.from_array(X, (115, -1)).map_blocks(lambda a: reads.append(1) or a, meta=X[:0])
    monkeypatch.setattr(BlockedDataset, "is_quick_to_read", lambda _: False)
    with pytest.raises(KeyboardInterrupt) as caught:
        fastgd.batch_descent(lazy, Y, learning_rate=rate, l2=0.1, tol=0.0, n_iterations=10**6)
    result = caught.value.result
    assert result.n_iterations > 0
    assert not reads
    assert result.cost == pytest.approx(fastgd.cost(X, result.theta, Y, l2=0.1))


def test_sampled_rows_of_some_of_a_maps_columns(tmp_path):
    some = as_map(tmp_path / "X.npy", X.astype(np.int16))[:, ::2]
    options = {"learning_rate": RATE, "n_epochs": 2, "rng": 0}
    expected = fastgd.minibatch_descent(X[:, ::2], Y, **options)
    assert_close(fastgd.minibatch_descent(some, Y, **options).theta, expected.theta, 1e-12)
