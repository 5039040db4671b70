"""Time fastgd on an NVIDIA GPU: python -m benchmarks.gpu --help.

The peers are PyTorch and CuPy, eager, and JAX, jitted whole. They compute in X's dtype, without
TF32, while fastgd computes in float64. All read the same memory. Those that are not installed are
left out, except PyTorch, which makes the data.
"""

import argparse
import importlib.util
import os
import time
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

import fastgd
from fastgd._input.array_api import to_host

from .suites.workloads import stable_rate
from .tables import milliseconds, print_header, print_row

CASES = ["32000000x32,float32,C", "4000000x256,float32,C", "5000000x100,float64,C"]
CASES += ["400000x2500,float32,C", "20000000x50,float32,F", "100000x50,float32,C"]
BATCH_SIZES = 256, 65536


class Library(NamedTuple):
    xp: Any
    sigmoid: Any
    compile: Any = lambda function: function
    wait: Any = lambda _: torch.cuda.synchronize()

    def repeat(self, n, step, theta):
        for k in range(n):
            theta = step(k, theta)
        return theta

    def rows(self, array, start, count):
        return array[start : start + count]


def open_jax():
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    class Jax(Library):
        def repeat(self, n, step, theta):
            return jax.lax.fori_loop(0, n, step, theta)

        def rows(self, array, start, count):
            return jax.lax.dynamic_slice_in_dim(array, start, count)

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_default_matmul_precision", "highest")
    return Jax(jax.numpy, jax.nn.sigmoid, jax.jit, jax.block_until_ready)


def open_cupy():
    import cupy
    from cupyx.scipy.special import expit

    return Library(cupy, expit)


def open_libraries():
    found = {"PyTorch": Library(torch, torch.sigmoid)}
    others = {"CuPy": open_cupy, "JAX": open_jax}
    return found | {k: load() for k, load in others.items() if importlib.util.find_spec(k.lower())}


def peers(library, rate):
    """Return each work as a function of X, theta, y and an order of the rows."""

    def gradient(link, X, theta, y, _=None):
        return (link(X @ theta) - y) @ X / len(y)

    def descend(gradient, n, X, theta, y, _):
        return library.repeat(n, lambda _, theta: theta - rate * gradient(X, theta, y), theta)

    def epoch(size, X, theta, y, order):
        def step(k, theta):
            rows = library.rows(order, k * size, size)
            return theta - rate * squared(X[rows], theta, y[rows])

        return library.repeat(len(y) // size, step, theta)

    squared, logistic = partial(gradient, lambda z: z), partial(gradient, library.sigmoid)
    return {
        "`batch_gradient`": squared,
        "`batch_gradient`, logistic": logistic,
        "`predict`": lambda X, theta, *_: X @ theta,
        "1,000 batch updates": partial(descend, squared, 1000),
        "100 batch updates, logistic": partial(descend, logistic, 100),
        '`"auto"`; normal equations': lambda X, _, y, __: library.xp.linalg.solve(X.T @ X, y @ X),
        **{f"an epoch in batches of {size:,}": partial(epoch, size) for size in BATCH_SIZES},
    }


def our_calls(X, theta, y, rate):
    """Return the calls that match `peers`, in order."""
    descend = partial(fastgd.batch_descent, X, y, learning_rate=rate, theta0=theta)
    start = fastgd.batch_descent(X, y, learning_rate=1e-30, theta0=theta, n_iterations=1)
    epoch = partial(fastgd.minibatch_descent, X, y, learning_rate=rate, theta0=theta, n_epochs=1)
    return [
        partial(fastgd.batch_gradient, X, theta, y),
        partial(fastgd.batch_gradient, X, theta, y, loss="logistic"),
        partial(start.predict, X),
        lambda: descend(n_iterations=1000).theta,
        lambda: descend(n_iterations=100, loss="logistic").theta,
        lambda: fastgd.batch_descent(X, y).theta,
        *(lambda size=size: epoch(size).theta for size in BATCH_SIZES),
    ]


def measure(call, library):
    """Return the least time until a call's answer is ready, and the answer."""
    times, deadline = [], time.perf_counter() + 0.1
    while len(times) < 2 or time.perf_counter() < deadline:  # the first call may compile
        start = time.perf_counter()
        library.wait(answer := call())
        times.append(time.perf_counter() - start)
    return min(times), to_host(answer)


def draw(case):
    shape, dtype, order = case.split(",")
    m, d = map(int, shape.split("x"))
    torch.manual_seed(0)
    normal = partial(torch.randn, dtype=getattr(torch, dtype), device="cuda")
    X, theta = normal(m, d) if order == "C" else normal(d, m).T, normal(d) / d**0.5
    y = (X @ normal(d) / d**0.5 + normal(m) > 0).to(X.dtype)
    return X, theta, y, torch.randperm(m, device="cuda")


def print_case(case, libraries, bandwidth):
    arrays = draw(case)
    X, rate, times = arrays[0], stable_rate(arrays[0]), {}
    label = f"{len(X):,} × {X.shape[1]:,}, " + case.partition(",")[2].replace(",", ", ")
    for name, library in libraries.items():
        own = [library.xp.from_dlpack(array) for array in arrays]
        calls = zip(our_calls(*own[:3], rate), peers(library, rate).items(), strict=True)
        for ours, (work, theirs) in calls:
            is_epoch = "epoch" in work
            if is_epoch:  # on few rows, as eager loops are slow
                continue
            is_timed = name == "PyTorch" or "gradient" in work
            slow, expected = measure(partial(library.compile(theirs), *own), library)
            times.setdefault(work, {})[name] = slow
            if is_timed:
                times[work]["fastgd on " + name], answer = measure(ours, library)
                assert np.abs(answer - expected).max() < 1e-3 * np.abs(expected).max()
    for work, found in times.items():
        fast, peer = found["fastgd on PyTorch"], min(libraries, key=found.get)
        is_one_pass = "gradient" in work or "predict" in work
        share = f"{X.nbytes / fast / bandwidth:.0%}" if is_one_pass else ""
        others = (milliseconds(found[name]) for name in libraries)
        print_row([label, work, milliseconds(fast), *others, f"{found[peer] / fast:.2f}×", share])
        if "gradient" in work:
            print("   ", {k: milliseconds(v) for k, v in found.items()})


def main():
    parser = argparse.ArgumentParser(description="Time fastgd on an NVIDIA GPU.")
    parser.add_argument("--cases", nargs="+", default=CASES, metavar="MxD,DTYPE,ORDER")
    options, libraries = parser.parse_args(), open_libraries()
    card = torch.cuda.get_device_properties()
    bandwidth = 2 * card.memory_clock_rate * 1e3 * card.memory_bus_width / 8
    columns = ["X", "work", "fastgd", *libraries, "speed-up", "bandwidth"]
    print_header(f"{card.name}, {bandwidth / 1e12:.2f} TB/s (ms)", columns)
    for case in options.cases:
        print_case(case, libraries, bandwidth)


if __name__ == "__main__":
    main()
