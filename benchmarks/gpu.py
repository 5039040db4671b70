"""Run the device tests, then time fastgd on a GPU: python -m benchmarks.gpu --help.

Each peer is one library's own loop on the same arrays: eager for CuPy and PyTorch, and
jitted for JAX. Those that are not installed are left out.
"""

import argparse
import importlib.util
import subprocess
import sys
from functools import partial

import numpy as np

import fastgd
from fastgd._input.array_api import to_host

from .suites.workloads import BATCH_UPDATES, best_time, problem, stable_rate
from .tables import milliseconds, print_header, print_row

SHAPES = ["16000000x32", "2000000x256"]


def gradient(X, theta, y):
    return (X @ theta - y) @ X / len(y)


def loop(X, theta, y, rate):
    for _ in range(BATCH_UPDATES):
        theta = theta - rate * gradient(X, theta, y)
    return theta


def open_library(name, on_gpu):
    """Return how to put an array on the device, and the peer's gradient and loop."""
    module = importlib.import_module(name)
    if name == "torch":
        return partial(module.asarray, device="cuda" if on_gpu else "cpu"), gradient, loop
    if name == "cupy":
        return module.asarray, gradient, loop
    module.config.update("jax_enable_x64", True)
    module.config.update("jax_default_matmul_precision", "highest")

    def jitted_loop(X, theta, y, rate):
        return module.lax.fori_loop(
            0, BATCH_UPDATES, lambda _, t: t - rate * gradient(X, t, y), theta
        )

    put = partial(module.device_put, device=module.devices("gpu" if on_gpu else "cpu")[0])
    return put, module.jit(gradient), module.jit(jitted_loop)


def seconds(call):
    """Fetching the answer waits for the device. The first call may compile."""
    answer = to_host(call())
    return min(best_time(lambda: to_host(call())) for _ in range(2)), answer


def print_case(name, shape, dtype, on_gpu):
    put, peer_gradient, peer_loop = open_library(name, on_gpu)
    X, y = problem(shape, dtype)
    rate, (X, theta, y) = stable_rate(X), map(put, (X, np.zeros(X.shape[1], dtype), y))
    descend = partial(fastgd.batch_descent, X, y, learning_rate=rate, n_iterations=BATCH_UPDATES)
    for work, ours, theirs in [
        (
            "one gradient",
            partial(fastgd.batch_gradient, X, theta, y),
            partial(peer_gradient, X, theta, y),
        ),
        ("1,000 updates", lambda: descend().theta, partial(peer_loop, X, theta, y, rate)),
    ]:
        (fast, answer), (slow, expected) = seconds(ours), seconds(theirs)
        assert np.allclose(answer, expected, rtol=0, atol=1e-3 * np.abs(expected).max())
        times = milliseconds(fast), milliseconds(slow), f"{slow / fast:.1f}×"
        print_row([f"{name}, {shape}, {dtype}", work, *times])


def main():
    parser = argparse.ArgumentParser(description="Test and time fastgd on a GPU.")
    parser.add_argument("--shapes", nargs="+", default=SHAPES, metavar="MxD")
    parser.add_argument("--cpu", action="store_true", help="use main memory, to check this script")
    options = parser.parse_args()
    subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-rs", "-m", "", "tests/data/test_devices.py"],
        check=True,
    )
    print_header("Arrays on a device (ms)", ["case", "work", "fastgd", "the library", "speed-up"])
    for name in filter(importlib.util.find_spec, ["torch", "jax"] + ["cupy"] * (not options.cpu)):
        for shape in options.shapes:
            for dtype in "float32", "float64":
                print_case(name, shape, dtype, not options.cpu)


if __name__ == "__main__":
    main()
