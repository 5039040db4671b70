"""Living in a real process: threads, forks, Ctrl-C, imports and the compile cache."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pytest

import fastgd
from fastgd._kernels.runtime import jit

from .cases import assert_identical, ctrl_c_after, gaussian

ROOT = Path(__file__).parents[1]
GRADIENT = "import fastgd; print(fastgd.batch_gradient([[1], [2]], [0], [1, 2])[0])"
THREADED_FIT = """
import numpy as np, fastgd
X = np.random.default_rng(0).normal(size=(40_000, 50))
def fit():
    return fastgd.batch_descent(X, X[:, 0], learning_rate=0.1, n_epochs=2, n_threads=2).cost
"""


def python(*args, cwd=ROOT, **environment):
    done = subprocess.run(
        [sys.executable, *args],
        cwd=cwd,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def test_calls_from_several_threads_agree():
    X, y = gaussian(30_000, 40)

    def fits(_):
        return (
            fastgd.batch_descent(X, y, learning_rate=0.1, n_iterations=2),
            fastgd.batch_descent(X, y, learning_rate=0.1, n_iterations=100),
            fastgd.minibatch_descent(X, y, learning_rate=0.01, n_epochs=1, rng=0),
        )

    expected = fits(None)
    with ThreadPoolExecutor(6) as pool:
        for results in pool.map(fits, range(18)):
            for pair in zip(results, expected, strict=True):
                assert_identical(*pair)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this platform cannot fork")
def test_a_forked_child_agrees():
    script = """
import multiprocessing
before = fit()
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply(fit) == before == fit())
"""
    assert python("-c", THREADED_FIT + script) == "True"


def test_a_call_during_shutdown_agrees():
    script = "import atexit; before = fit(); atexit.register(lambda: print(fit() == before))"
    assert python("-c", THREADED_FIT + script) == "True"


def test_threads_first_wanted_during_shutdown():
    script = "import atexit; atexit.register(lambda: print(fit() > 0))"
    assert python("-c", THREADED_FIT + script) == "True"


def test_more_threads_than_cores_agree():
    script = """
def fit(n):
    return fastgd.minibatch_descent(X, X[:, 0], 4096, learning_rate=0.1, n_epochs=40, rng=0,
                                    n_threads=n).theta.tolist()
print(fit(1) == fit(16))
"""
    assert python("-c", THREADED_FIT + script, NUMBA_NUM_THREADS="16") == "True"


def test_ctrl_c_at_any_line_leaves_the_threads_usable():
    script = """
import itertools, sys, time
before = fit()
def interrupt_at(countdown):
    def trace(frame, event, _):
        if not next(countdown):
            raise KeyboardInterrupt
        return trace
    return trace
for line in itertools.count():
    time.sleep(0.001)  # so that the helper must be woken
    sys.settrace(interrupt_at(itertools.count(line, -1)))
    try:
        fastgd.batch_gradient(X, X[0], X[:, 0], n_threads=2)
        break
    except KeyboardInterrupt:
        assert fit() == before
    finally:
        sys.settrace(None)
print(line > 20)
"""
    assert python("-c", THREADED_FIT + "fastgd.batch_gradient(X, X[0], X[:, 0])" + script) == "True"


def test_a_busy_daemon_thread_lets_python_exit():
    script = """
import threading
fit()
def work():
    while True:
        fit()
threading.Thread(target=work, daemon=True).start()
print(fit() == fit())
"""
    assert python("-c", THREADED_FIT + script) == "True"


@pytest.mark.parametrize("shape", [(50, 2), (20_000, 30), (40, 300)])
def test_ctrl_c_carries_the_run_so_far(descent, shape):
    X, y = gaussian(*shape)
    options = {"learning_rate": 1e-8, "history": 10**7}
    options |= {} if descent.__name__ == "batch_descent" else {"rng": 0}
    descent(X, y, n_iterations=300, **options)  # compile first
    with ctrl_c_after(0.15) as caught:
        descent(X, y, n_iterations=10**12, **options)
    result = caught.value.result
    assert 0 < result.n_iterations == result.history.iteration[-1]
    unbroken = descent(X, y, n_iterations=result.n_iterations, **options)
    np.testing.assert_allclose(result.history.theta, unbroken.history.theta, rtol=1e-9)
    assert result.cost == pytest.approx(unbroken.cost)


def test_importing_and_the_reference_compile_nothing_and_load_no_extras():
    script = """
import sys
from numba.core import event
with event.install_recorder("numba:compile") as compiles:
    import fastgd
    for m in 9, 2000:
        fastgd.reference.stochastic_descent([1] * m, [2] * m, learning_rate=0.1, n_epochs=1)
extras = {"dask", "jax", "matplotlib", "pandas", "polars", "psutil", "sklearn", "torch", "tqdm"}
extras |= {"joblib", "pyarrow"}
print(len(compiles.buffer), sorted(extras & set(sys.modules)))
"""
    assert python("-c", script) == "0 []"


def test_the_estimator_names_its_missing_extra():
    script = """
import sys
sys.modules["joblib"] = sys.modules["sklearn"] = None
from fastgd import *
try:
    from fastgd import GDRegressor
except ImportError as error:
    print(error)
"""
    assert '"sklearn" extra' in python("-c", script)


def test_the_cache_is_used_and_never_stale(tmp_path):
    shutil.copytree(ROOT / "fastgd", tmp_path / "fastgd", ignore=lambda *_: ["__pycache__"])
    script = GRADIENT + "; print(len(fastgd._kernels.passes.base.run_pass.stats.cache_hits))"
    place = {"cwd": tmp_path, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert python("-c", script, **place).split() == ["-2.5", "0"]
    assert python("-c", script, **place).split() == ["-2.5", "1"]
    callee = tmp_path / "fastgd" / "_kernels" / "model" / "loss.py"
    callee.write_bytes(callee.read_bytes().replace(b"z - y", b"z + y"))
    assert python("-B", "-c", script, **place, PYTHONPYCACHEPREFIX="none").split() == ["2.5", "0"]


def test_damaged_cache_files_are_misses_and_are_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def hits(value=2.0):
        fresh = jit.kernel(double)
        assert fresh(value) == 2 * value
        return len(fresh.stats.cache_hits)

    def flip(at):
        return sound[:at] + bytes([sound[at] ^ 4]) + sound[at + 1 :]

    assert (hits(), hits()) == (0, 1)
    (file,) = tmp_path.rglob("*.nb?")
    assert hits(2) == 0
    (other,) = set(tmp_path.rglob("*.nb?")) - {file}
    sound = file.read_bytes()
    noise = np.random.default_rng(0).bytes(len(sound))
    flipped = map(flip, range(0, len(sound), len(sound) // 6))
    for damaged in b"", sound[:9], sound[:-1], noise, other.read_bytes(), *flipped:
        file.write_bytes(damaged)
        assert (hits(), hits()) == (0, 1)
    file.unlink()
    file.mkdir()
    assert (hits(), hits()) == (0, 0)
    assert set(file.parent.iterdir()) == {file, other}


def double(value):
    return 2 * value


def test_a_programs_own_types_stay_out_of_the_cache(tmp_path):
    script = """
import collections, enum, numba, fastgd
Goal = collections.namedtuple("Goal", "{fields}")
Side = enum.IntEnum("Side", {sides})
f = numba.njit(lambda x, goal: (x - goal.low) ** 2)
g = numba.njit(lambda x, side: (x - side.value) ** 2)
print(round(fastgd.minimize(f, 0.0, args=(Goal(3.0, 5.0),)).x))
print(round(fastgd.minimize(g, 0.0, args=(Side.LEFT,)).x))
"""
    cache = {"NUMBA_CACHE_DIR": str(tmp_path)}
    first = script.format(fields="low high", sides={"LEFT": 1})
    second = script.format(fields="high low", sides={"LEFT": 7})
    assert python("-c", first, **cache).split() == ["3", "1"]
    assert python("-c", second, **cache).split() == ["5", "7"]
    assert not [file for file in tmp_path.rglob("*.nb?") if b"Goal" in file.read_bytes()]


def test_it_runs_with_nowhere_to_cache():
    nowhere = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": ""}
    assert python("-c", GRADIENT, **nowhere) == "-2.5"


def test_the_narrow_vectors_of_other_processors_with_bounds_checked():
    tests = "tests/test_equivalence.py", "-k", "(float64 or float32-C) and (7x or 9x or 1025x)"
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_BOUNDSCHECK": "1"}
    assert " passed" in python("-m", "pytest", "-q", "-p", "no:cacheprovider", *tests, **generic)


def test_the_demo(tmp_path):
    lines = python("-m", "fastgd", cwd=tmp_path, PYTHONPATH=str(ROOT)).splitlines()
    assert "y = 3.7232 + 3.0558x" in next(line for line in lines if line.startswith("batch"))
    assert sum(line.endswith("x") and " ms" in line for line in lines) == 3
    assert (tmp_path / "fastgd-paths.png").read_bytes().startswith(b"\x89PNG")


WITHOUT_KERNELS = """
import fastgd, pytest
from scipy import sparse
result = fastgd.reference.batch_descent([1, 2], [3, 5], fit_intercept=True)
for X in [3], sparse.csr_array([[3.0]]):
    assert result.predict(X) == pytest.approx([7])
with pytest.raises(ValueError, match="row 1"):
    result.predict([3, float("nan")])
fastgd.plot.fit([1, 2], [3, 5], result)
assert fastgd.minimize(lambda x: (x - 2) ** 2, 0).x == pytest.approx(2)
for call in fastgd.batch_descent, lambda X, y: fastgd.cost(X, result.coef, y):
    with pytest.raises(RuntimeError, match="NUMBA_DISABLE_JIT"):
        call(result.theta[:, None], result.theta)
"""


def test_the_twin_works_with_the_compiler_off():
    python("-W", "error", "-c", WITHOUT_KERNELS, NUMBA_DISABLE_JIT="1", MPLBACKEND="agg")
