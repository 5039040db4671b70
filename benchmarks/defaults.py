"""Time the commonest calls with their default settings: python -m benchmarks.defaults --help.

Each group has its own goals. A speed-up is over the fastest peer, as in `benchmarks.sweep`.
"""

import argparse
import statistics
import time
import warnings
from functools import partial

import numpy as np
from sklearn.linear_model import Ridge

import fastgd

from . import sweep
from .peers import jax_jit, numpy_loop
from .suites.workloads import (
    BATCH_UPDATES,
    COOL_DOWN,
    best_time,
    call_for,
    correlated,
    problem,
    stable_rate,
)
from .tables import milliseconds, print_header, print_row


def fit(m, d, dtype, kind):
    X, y = correlated(m, d, dtype) if kind == "correlated" else problem(f"{m}x{d}", dtype)
    return lambda: fastgd.GDRegressor().fit(X, y), {"Ridge()": lambda: Ridge().fit(X, y)}


def epochs(m, d, dtype, form, batch_size):
    case = sweep.Case(m, d, dtype, form, batch_size, False, False, 0.0, False)
    return (sweep.sparse_epochs if form == "CSR" else sweep.minibatch_epochs)(case)[:2]


def updates(m, d, dtype):
    X, y = problem(f"{m}x{d}", dtype)
    rate, loops = stable_rate(X), {"NumPy": numpy_loop, "JAX": jax_jit}
    ours = call_for(fastgd, "batch_descent", X, y)
    return ours, {k: partial(peer.batch(X, y, rate), BATCH_UPDATES) for k, peer in loops.items()}


def small_fit(m, d, dtype):
    X, y = problem(f"{m}x{d}", dtype)
    return partial(fastgd.batch_descent, X, y), {"lstsq": partial(np.linalg.lstsq, X, y)}


F32, F64 = "float32", "float64"
GROUPS = {  # the work, the goals for the mean and the lowest speed-up, and the cases
    "`GDRegressor().fit`": (fit, 3, 1.5, [
        (442, 10, F64, "Gaussian"), (5000, 60, F64, "correlated"), (400_000, 24, F64, "Gaussian"),
        (200_000, 90, F32, "correlated"), (60_000, 300, F64, "correlated"),
        (30_000, 640, F32, "correlated"), (20_000, 900, F64, "correlated"),
        (15_000, 768, F32, "Gaussian"), (4000, 1500, F64, "Gaussian"), (600, 5000, F64, "Gaussian"),
    ]),
    "epochs on C order": (epochs, 5, 2, [
        (600_000, 24, F64, "C", 1), (600_000, 24, F32, "C", 64), (100_000, 150, F64, "C", 256),
        (30_000, 700, F64, "C", 24), (30_000, 700, F32, "C", 1), (12_000, 1500, F32, "C", 128),
    ]),
    "epochs on frames": (epochs, 3, 2, [
        (600_000, 24, F64, "frame", 1), (100_000, 150, F32, "frame", 32),
        (30_000, 700, F64, "frame", 24), (12_000, 1500, F64, "frame", 1),
    ]),
    "sparse epochs": (epochs, 3, 2, [
        (200_027, 30_000, F64, "CSR", 1), (200_017, 2_000_000, F64, "CSR", 1),
        (100_037, 260_000, F32, "CSR", 1),
    ]),
    "1,000 batch updates": (updates, None, 25, [(600, 2, F64), (20_000, 700, F64)]),
    '`batch_descent` under `"auto"`': (small_fit, None, 1 / 1.5, [(442, 10, F64)]),
}  # fmt: skip


def measure(ours, peers):
    """Return fastgd's time, and the fastest peer's name and time."""
    times = {}
    for name, call in 2 * [(None, ours), *peers.items()]:
        if times.get(name, 0) < 1 or name is None:
            time.sleep(COOL_DOWN)
            times[name] = min(times.get(name, np.inf), best_time(call, 0.15))
    seconds, peer = times.pop(None), min(times, key=times.get)
    return seconds, peer, times[peer]


def main():
    parser = argparse.ArgumentParser(description="Time fastgd with its default settings.")
    parser.add_argument("--only", default="", help="the groups with these words in their names")
    only, summary = parser.parse_args().only, []
    print_header("The commonest calls", ["call", "case", "ms", "speed-up", "fastest peer"])
    for group, (work, mean_goal, least_goal, cases) in GROUPS.items():
        ratios = []
        for m, d, *others in cases if only in group else ():
            with warnings.catch_warnings(action="ignore"):
                seconds, peer, theirs = measure(*work(m, d, *others))
            words = (f"batches of {word}" if isinstance(word, int) else word for word in others)
            label = ", ".join([f"{m:,} × {d:,}", *words])
            ratios.append(theirs / seconds)
            print_row([group, label, milliseconds(seconds), f"{ratios[-1]:.1f}×", peer])
        if ratios:
            mean = (
                f"{statistics.geometric_mean(ratios):.1f}×",
                f"{mean_goal}×" if mean_goal else "-",
            )
            summary.append([group, *mean, f"{min(ratios):.1f}×", f"{least_goal:.2g}×"])
    print_header("Against the goals", ["call", "geometric mean", "goal", "lowest", "goal"])
    for row in summary:
        print_row(row)


if __name__ == "__main__":
    main()
