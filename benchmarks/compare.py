"""Print fastgd's times beside its peers': python -m benchmarks.compare --help."""

import argparse
import subprocess
import sys
import time
from functools import partial
from itertools import product

import numpy as np

import fastgd

from .peers import jax_jit, numpy_gram, numpy_loop, sklearn_sgd, torch_eager
from .suites import any_function, startup
from .suites.workloads import (
    BATCH_UPDATES,
    COOL_DOWN,
    best_time,
    call_for,
    count_epochs,
    problem,
    stable_rate,
)
from .tables import milliseconds, print_header, print_row, print_summary

PEERS = {"NumPy": numpy_loop, "JAX": jax_jit, "PyTorch": torch_eager, "scikit-learn": sklearn_sgd}
GRAM = "NumPy Gram"
LARGE = ["10000000x2", "2000000x10", "400000x100", "40000x1000", "4000x10000"]
SHAPES = {
    "gradient": LARGE,
    "batch": ["500x2", "100000x2", "100000x100", *LARGE, "200x2000"],
    "single": ["500x2", "5000x20", "100000x2", *LARGE[1:]],
    "mini": ["500x2", "5000x20", "100000x2", *LARGE[1:]],
}
TABLES = [*SHAPES, "startup", "minimize"]
ROUNDS = 3
CHECKED_ROWS = 10_000  # on millions, peers' float32 sums drift too far to compare
LONGEST_RUN = 1.0  # seconds. A slower peer makes fewer batch updates, and its time is scaled.
MOST_PYTHON_UPDATES = 200_000  # beyond this, a loop in Python is not timed


def gradient_calls(X, y):
    theta = np.ones(X.shape[1], X.dtype)
    calls = {"fastgd": call_for(fastgd, "batch_gradient", X, y)}
    for name, peer in PEERS.items():
        if hasattr(peer, "gradient"):
            calls[name] = peer.gradient(X, theta, y)
    for call in calls.values():
        assert np.allclose(call(), calls["fastgd"](), rtol=1e-2, atol=1e-2)
    return {name: (call, 1) for name, call in calls.items()}


def batch_calls(X, y):
    calls = {"fastgd": (call_for(fastgd, "batch_descent", X, y), 1)}
    head = X[:CHECKED_ROWS], y[:CHECKED_ROWS]
    expected = call_for(fastgd, "batch_descent", *head, 5)().theta
    for name, peer in (PEERS | {GRAM: numpy_gram}).items():
        if hasattr(peer, "batch"):
            theta = peer.batch(*head, stable_rate(X))(5)
            assert np.allclose(theta, expected, rtol=0, atol=1e-3 * np.abs(expected).max())
            run = peer.batch(X, y, stable_rate(X))
            length = BATCH_UPDATES
            if name != GRAM:
                each = best_time(partial(run, 5), 0.01) / 5
                length = min(length, max(5, int(LONGEST_RUN / each)))
            calls[name] = partial(run, length), BATCH_UPDATES / length
    return calls


def epoch_calls(X, y, batch_size, n_epochs):
    n_epochs = n_epochs or count_epochs(X)
    work = "stochastic_descent" if batch_size == 1 else f"minibatch_descent {batch_size}"
    calls = {"fastgd": call_for(fastgd, work, X, y, n_epochs)}
    expected = calls["fastgd"]().cost
    for name, peer in PEERS.items():
        in_python = name in ("NumPy", "PyTorch")
        if in_python and n_epochs * len(X) / batch_size > MOST_PYTHON_UPDATES:
            continue
        if run := peer.epochs(X, y, stable_rate(X), batch_size):
            calls[name] = partial(run, n_epochs)
            assert np.isclose(fastgd.cost(X, np.asarray(calls[name]()), y), expected, rtol=0.05)
    return {name: (call, 1) for name, call in calls.items()}


def measure(calls):
    """Take turns, so that a noisy spell falls on everyone. Far-off peers get one turn."""
    times = {}
    for _ in range(ROUNDS):
        for name, (call, scale) in calls.items():
            if name in PEERS and times.get(name, 0) > 2 * fastest_peer(times):
                continue
            time.sleep(COOL_DOWN)
            times[name] = min(times.get(name, np.inf), scale * best_time(call))
    return times


def fastest_peer(times):
    return min((times[name] for name in PEERS if name in times), default=np.inf)


def print_table(title, names, cases):
    print_header(f"{title} (ms)", ["case", "fastgd", "speed-up", *names])
    ratios = []
    for label, calls in cases:
        times = measure(calls)
        ratios.append(fastest_peer(times) / times["fastgd"])
        others = [
            "~" * (calls[name][1] > 1) + milliseconds(times[name]) if name in times else "-"
            for name in names
        ]
        print_row([label, milliseconds(times["fastgd"]), f"{ratios[-1]:,.1f}×", *others])
    print_summary(ratios)


def print_startup():
    def seconds(code):
        run = partial(subprocess.run, [sys.executable, "-c", code], check=True)
        return min(best_time(run, 0) for _ in range(ROUNDS))

    print_header("Import and first fit in a new process (s)", ["call", "cached", "empty cache"])
    for descent in startup.DESCENTS:
        code = startup.first_fit(descent)
        print_row([descent, f"{seconds(code):.2f}", f"{seconds(startup.EMPTY_CACHE + code):.2f}"])
    print(f"\n`import sklearn.linear_model` takes {seconds('import sklearn.linear_model'):.2f} s.")


def print_minimize():
    cases = list(product(any_function.FUNCTIONS, any_function.GRADIENTS))

    def times(ways, case, **options):
        calls = {way: (any_function.call_for(way, *case, **options), 1) for way in ways}
        return list(measure(calls).values())

    ways = any_function.WAYS
    columns = ["function, gradient", "compiled", "interpreted", "NumPy reference", "speed-up"]
    print_header("minimize, 100,000 updates (ms)", columns)
    for case in cases:
        row = times(ways, case, **any_function.LONG_RUN)
        print_row([", ".join(case), *map(milliseconds, row), f"{row[2] / row[0]:.0f}×"])

    ways = ["compiled", "interpreted", "SciPy CG"]
    columns = ["function, gradient", *ways, "calls", "CG's calls", "error in x", "CG's error"]
    print_header('minimize with "auto" (ms)', columns)
    for case in cases:
        best = -0.3 if case[0] == "parabola" else 1
        counts = [str(any_function.count_evaluations(way, *case)) for way in ways[1:]]
        ends = [any_function.call_for(way, *case)().x for way in ways[1:]]
        errors = [f"{np.abs(x - best).max():.0e}" for x in ends]
        print_row([", ".join(case), *map(milliseconds, times(ways, case)), *counts, *errors])


def main():
    parser = argparse.ArgumentParser(description="Print fastgd's times beside its peers'.")
    parser.add_argument("--only", nargs="+", choices=TABLES, help="tables to print")
    parser.add_argument("--shapes", nargs="+", metavar="MxD", help="instead of the usual ones")
    parser.add_argument("--dtype", default="float64", choices=["float64", "float32"])
    parser.add_argument("--order", default="C", choices=["C", "F"])
    parser.add_argument("--epochs", type=int, help="default: 3, or enough for 100,000 rows")
    options = parser.parse_args()

    def problems(table):
        for shape in options.shapes or SHAPES[table]:
            X, y = problem(shape, options.dtype, options.order)
            yield f"{len(X):,} × {X.shape[1]:,}", X, y

    peers = list(PEERS)
    for table in options.only or TABLES:
        if table == "gradient":
            cases = ((label, gradient_calls(X, y)) for label, X, y in problems(table))
            print_table("One gradient", peers[:3], cases)
        elif table == "batch":
            cases = ((label, batch_calls(X, y)) for label, X, y in problems(table))
            print_table("1,000 batch updates", [*peers[:3], GRAM], cases)
        elif table == "single":
            cases = (
                (label, epoch_calls(X, y, 1, options.epochs)) for label, X, y in problems(table)
            )
            print_table("Stochastic epochs", peers, cases)
        elif table == "mini":
            cases = (
                (f"{label}, batches of {size}", epoch_calls(X, y, size, options.epochs))
                for label, X, y in problems(table)
                for size in (10, 256)
            )
            print_table("Mini-batch epochs", peers[:3], cases)
        elif table == "startup":
            print_startup()
        else:
            print_minimize()


if __name__ == "__main__":
    main()
