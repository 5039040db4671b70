"""Compare approximate streams with their peers: python -m benchmarks.streams."""

import time
import tracemalloc
import warnings
from functools import partial

import numpy as np
from sklearn.linear_model import Ridge, SGDRegressor
from sklearn.metrics import root_mean_squared_error

import fastgd

from .peers.online import sgd_at_each_rate, vowpal_wabbit
from .suites.streams import CASES, N_TEST, chunks, hashed_flights, past_the_budget, stream
from .suites.workloads import best_time
from .tables import milliseconds, print_header, print_row

SIZES = 1, 100, 10_000


def print_errors():
    columns = ["data, rows", "Vowpal Wabbit", "tuned SGD", *(f"chunks of {n:,}" for n in SIZES)]
    print_header("Error on the test rows", columns)
    for case in CASES:
        X, y = stream(case)
        split, error = (
            (X[:-N_TEST], y[:-N_TEST], X[-N_TEST:]),
            partial(root_mean_squared_error, y[-N_TEST:]),
        )
        peers = error(vowpal_wabbit(*split)), min(map(error, sgd_at_each_rate(*split)))
        ratios = []
        for size in SIZES:
            model = past_the_budget(X, y)
            for chunk in chunks(X, y, size, start=1):
                model.partial_fit(*chunk)
            ratios.append(error(model.predict(X[-N_TEST:])) / min(peers))
        print_row([case, *(f"{e:.3g}" for e in peers), *(f"{r:.2f}" for r in ratios)])


def print_times():
    designs = {
        f"flights, 2^{bits} columns": partial(hashed_flights, 150_000, d=2**bits)
        for bits in (16, 20, 24)
    }
    designs["dense, 2,500 columns"] = partial(stream, "correlated 6000")
    print_header(
        "Mean time per call (ms), and its ratio to SGDRegressor's",
        ["data", *(f"chunks of {n:,}" for n in (1, 100, 1000, 10_000))],
    )
    for name, make in designs.items():
        X, y = make()
        half, cells = len(y) // 2, []
        for size in 1, 100, 1000, 10_000:
            calls, seconds = chunks(X, y, size, half, min(len(y), half + 50 * size)), []
            for model in past_the_budget(X, y), SGDRegressor(eta0=1e-12):
                model.partial_fit(X[1:half], y[1:half])
                start = time.perf_counter()
                for chunk in calls:
                    model.partial_fit(*chunk)
                seconds.append((time.perf_counter() - start) / len(calls))
            is_whole = len(calls[0][1]) == size
            cells.append(
                f"{milliseconds(seconds[0])}, {seconds[0] / seconds[1]:.1f}" if is_whole else "-"
            )
        print_row([name, *cells])


def print_fits():
    columns = ["columns", "fastgd (ms)", "Ridge (ms)", "fastgd (peak MB)", "Ridge (peak MB)"]
    print_header("fit on 30,000 hashed flights", columns)
    for bits in 20, 24:
        X, y = hashed_flights(30_000 - N_TEST, d=2**bits)
        seconds, peaks = [], []
        for model in fastgd.GDRegressor(alpha=1e-3), Ridge(1e-3 * len(y)):
            seconds.append(best_time(partial(model.fit, X, y), 1))
            tracemalloc.start()
            model.fit(X, y)
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
        print_row([f"2^{bits}", *map(milliseconds, seconds), *(f"{p / 1e6:,.0f}" for p in peaks)])


def main():
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):  # peers diverge
        print_errors()
    print_times()
    print_fits()


if __name__ == "__main__":
    main()
