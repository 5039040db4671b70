"""Living in a real process: threads, forks, Ctrl-C, imports and other processors."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fastgd

from .cases import assert_identical, ctrl_c_after, gaussian
from .processes import python

THREADED_FIT = """
import numpy as np, fastgd
X = np.random.default_rng(0).normal(size=(40_000, 50))
def fit():
    return fastgd.batch_descent(X, X[:, 0], learning_rate=0.1, n_epochs=2, n_threads=2).cost
"""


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


@pytest.mark.slow
def test_a_call_during_shutdown_agrees():
    script = "import atexit; before = fit(); atexit.register(lambda: print(fit() == before))"
    assert python("-c", THREADED_FIT + script) == "True"


@pytest.mark.slow
def test_threads_first_wanted_during_shutdown():
    script = "import atexit; atexit.register(lambda: print(fit() > 0))"
    assert python("-c", THREADED_FIT + script) == "True"


@pytest.mark.slow
def test_more_threads_than_cores_agree():
    script = """
def fit(n):
    return fastgd.minibatch_descent(X, X[:, 0], 4096, learning_rate=0.1, n_epochs=40, rng=0,
                                    n_threads=n).theta.tolist()
print(fit(1) == fit(16))
"""
    assert python("-c", THREADED_FIT + script, NUMBA_NUM_THREADS="16") == "True"


@pytest.mark.slow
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


@pytest.mark.slow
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
@pytest.mark.slow_if(lambda gd, shape: gd is not fastgd or shape != (50, 2))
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


@pytest.mark.slow
def test_the_narrow_vectors_of_other_processors_with_bounds_checked():
    files = "test_reference", "data/test_stats", "kernels/test_simd", "kernels/test_access"
    cases = "(float64 or float32-C) and (7x or 9x or 1025x) and not sparse_moments"
    tests = [f"tests/{name}.py" for name in files]
    tests += "-m", "", "-k", f"test_simd or test_access or ({cases})"
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_BOUNDSCHECK": "1"}
    options = "-q", "-p", "no:cacheprovider"
    assert " passed" in python("-m", "pytest", *options, *tests, PYTEST_ADDOPTS="", **generic)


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


@pytest.mark.slow
def test_the_reference_works_with_the_compiler_off():
    python("-W", "error", "-c", WITHOUT_KERNELS, NUMBA_DISABLE_JIT="1", MPLBACKEND="agg")
