"""Fill the compile cache, by making each kind of call once on small random data."""

import warnings
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from itertools import product
from typing import Any
lazy from concurrent.futures import ProcessPoolExecutor

import numpy as np
lazy from joblib import cpu_count
lazy from scipy import sparse

import fastgd

from ._kernels.passes.base import run_pass
from ._kernels.runtime.cache import KernelCache

DTYPES = "float64", "float32"
LAYOUTS = "C", "F", "sparse"

# Each shape leads to other loops: on XᵀX, on the rows, on XXᵀ, and shared among threads.
_SHAPES = (300, 5), (1500, 600), (40, 3000)
_BATCH_SIZES = 1, 8, 256


def _targets(z: Any, loss: str) -> Iterator[tuple[Any, str]]:
    """Yield a y of one output and one of several, each with its loss."""
    if loss == "squared":
        yield from ((z, loss), (np.column_stack([z, -z]), loss))
    else:  # all other losses share their kernels
        yield from (((z > 0).astype(z.dtype), loss), ((z > 0) + (z > 1).astype(z.dtype), "softmax"))


def _call_functions(X: Any, y: Any, loss: str) -> None:
    result = fastgd.batch_descent(X, y, loss=loss, l2=0.01)
    theta, options = result.theta, dict[str, Any](loss=loss, learning_rate=1e-4)
    result.predict(X)
    for start in theta, theta.astype(float):
        fastgd.batch_gradient(X, start, y, loss=loss)
        fastgd.minibatch_gradient(X, start, y, [0, 1], loss=loss)
        fastgd.stochastic_gradient(X[:1] if sparse.issparse(X) else X[0], start, y[0], loss=loss)
    for n_iterations in 1, 200:
        fastgd.batch_descent(X, y, n_iterations=n_iterations, history=True, **options)
    for size, momentum, tol in product(_BATCH_SIZES, (0.0, 0.5), (None, 0.0)):
        fastgd.minibatch_descent(X, y, size, n_epochs=1, momentum=momentum, tol=tol, **options)
    fastgd.minibatch_descent(X, y, loss=loss, n_epochs=2, l2=0.01)
    fastgd.batch_descent(X, y, loss=loss, l1=0.05, l2=0.01)


def _call_estimators(X: Any, y: Any, loss: str) -> None:
    kind = fastgd.GDRegressor if loss == "squared" else fastgd.GDClassifier
    kind(alpha=0.01).fit(X, y).partial_fit(X, y).predict(X)


def _compile_one(dtype: str, y_dtype: str, layout: str, loss: str) -> str:
    rng = np.random.default_rng(0)
    for m, d in _SHAPES:
        X: Any = rng.standard_normal((m, d)).astype(dtype, order="F" if layout == "F" else "C")
        if layout == "sparse":
            X = sparse.csr_array(X * (rng.random((m, d)) < 0.02 + 2 / d))
        z = (X @ rng.standard_normal(d) / d**0.5 + rng.standard_normal(m)).astype(y_dtype)
        with warnings.catch_warnings(action="ignore", category=fastgd.ConvergenceWarning):
            for y, name in _targets(z, loss):
                _call_functions(X, y, name)
                if find_spec("sklearn"):
                    _call_estimators(X, y, name)
    losses = "the squared loss" if loss == "squared" else "other losses"
    return f"{layout} X of {dtype}, y of {y_dtype}, {losses}"


def find_cache_fault() -> str:
    """Return why compiled code could not be kept, or ""."""
    if isinstance(getattr(run_pass, "_cache", None), KernelCache):
        return ""
    return "There is no cache. Set NUMBA_CACHE_DIR to a writable folder; unset NUMBA_DISABLE_JIT."


def compile_all(dtypes: Sequence[str], layouts: Sequence[str]) -> Iterator[str]:
    """Compile on all cores, and describe each combination once it is in the cache."""
    pairs = dict.fromkeys((own, other) for own in dtypes for other in (own, "float64"))
    losses = "squared", "logistic"
    jobs = [(*pair, layout, loss) for loss, pair, layout in product(losses, pairs, layouts)]
    # joblib's own workers would take the memory that compiling keeps for a leak, and warn.
    with ProcessPoolExecutor(min(cpu_count(), len(jobs))) as pool:
        runs = [pool.submit(_compile_one, *job) for job in jobs]
        try:
            yield from (run.result() for run in runs)
        finally:
            pool.shutdown(cancel_futures=True)  # after an error or Ctrl-C
