"""Time a file larger than the process may hold, and Dask: python -m benchmarks.beyond_memory.

The file's part needs Linux.
"""

import argparse
import os
import resource
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import psutil
from dask_glm import algorithms, families
from distributed import Client, LocalCluster, wait

import fastgd

from .suites.workloads import best_time, problem
from .tables import milliseconds, print_header, print_row

COLUMNS, PIECE_ROWS = 50, 100_000
HEADROOM = 2**28  # bytes of private memory that a fit may add
DASK_SHAPES = [(4_000_000, 20), (1_000_000, 200)]
EXCESS = 1e-9


def write_table(path, n_pieces, dtype):
    X, y = problem(f"{PIECE_ROWS}x{COLUMNS}")
    piece = (np.column_stack([X, y]) * 100).astype(dtype)
    with path.open("wb") as file:
        for _ in range(n_pieces):
            piece.tofile(file)
        os.fsync(file.fileno())


def evict(path):
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def read(path):
    buffer = bytearray(2**23)
    with path.open("rb", buffering=0) as file:
        while file.readinto(buffer):
            pass


def on_map(call, path, dtype):
    table = np.memmap(path, dtype, "r").reshape(-1, COLUMNS + 1)
    return call(table[:, :-1], table[:, -1])


def one_pass(X, y):
    return fastgd.batch_gradient(X, np.ones(COLUMNS), y)


def two_passes(X, y):
    return fastgd.batch_descent(X, y, fit_intercept=True)


def print_files(folder, gigabytes):
    columns = ["file", "from", "read (s)", "a gradient", '"auto", two passes', "extra memory (MB)"]
    print_header("A memory map: times as multiples of the time to read its file", columns)
    limits = resource.getrlimit(resource.RLIMIT_DATA)
    for dtype, share in ("float64", 0.1), ("float64", 1), ("int16", 1):
        path = Path(folder) / f"{dtype}-{share}"
        piece_bytes = PIECE_ROWS * (COLUMNS + 1) * np.dtype(dtype).itemsize
        write_table(path, round(gigabytes * share * 1e9 / piece_bytes), dtype)
        fits = [partial(on_map, call, path, dtype) for call in (one_pass, two_passes)]
        fits[1]()  # compiles
        cap = psutil.Process().memory_info().data + HEADROOM
        resource.setrlimit(resource.RLIMIT_DATA, (cap, limits[1]))
        tracemalloc.start()
        fits[1]()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        for source in "disk", "page cache":
            times = np.full(3, np.inf)
            for k, call in 3 * list(enumerate([partial(read, path), *fits])):
                if source == "disk":
                    evict(path)
                times[k] = min(times[k], best_time(call, 0))
            label = f"{path.stat().st_size / 1e9:.1f} GB of {dtype}"
            ratios = [f"{seconds / times[0]:.2f}" for seconds in times[1:]]
            print_row([label, source, f"{times[0]:.2f}", *ratios, f"{peak / 1e6:.1f}"])
        resource.setrlimit(resource.RLIMIT_DATA, limits)
        path.unlink()


def dask_loop(X, y, rate):
    theta = np.zeros(X.shape[1])
    for _ in range(100):
        theta = theta - rate * ((X @ theta - y) @ X).compute() / len(y)
    return theta


def glm(X, y):
    return algorithms.newton(X, y, family=families.Normal, tol=1e-4)


def glm_lbfgs(X, y):
    return algorithms.lbfgs(X, y, family=families.Normal, tol=1e-4)


def print_dask():
    print_header(
        "Dask, on two worker processes (ms)", ["case", "work", "fastgd", "speed-up", "peers"]
    )
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **settings) as cluster, Client(cluster):
        for m, d in DASK_SHAPES:
            rng = da.random.default_rng(0)
            X = rng.standard_normal((m, d), chunks=(m // 16, d))
            X, y = dask.persist(X, X.sum(axis=1) + rng.standard_normal(m, chunks=m // 16))
            wait([X, y])
            solve = partial(fastgd.batch_descent, X, y)
            update = partial(solve, learning_rate=0.01, n_iterations=100)
            lstsq = {"lstsq": lambda X=X, y=y: da.linalg.lstsq(X, y)[0].compute()}
            glms = {
                "dask-glm newton": partial(glm, X, y),
                "dask-glm lbfgs": partial(glm_lbfgs, X, y),
            }
            for work, ours, peers in [
                ("the optimum", solve, lstsq | glms),
                ("100 updates", update, {"a loop": partial(dask_loop, X, y, 0.01)}),
            ]:
                cost, times = ours().cost, {}
                for name, peer in peers.items():
                    found = []
                    turns = range(1 if name == "a loop" else 3)
                    times[name] = min(
                        best_time(lambda p=peer, f=found: f.append(p()), 0) for _ in turns
                    )
                    assert abs(fastgd.cost(X, found[0], y) - cost) < EXCESS * (d + 1)
                seconds = min(best_time(ours) for _ in range(3))
                others = "; ".join(f"{name} {milliseconds(t)}" for name, t in times.items())
                ratio = f"{min(times.values()) / seconds:.1f}×"
                print_row([f"{m:,} × {d}", work, milliseconds(seconds), ratio, others])


def main():
    parser = argparse.ArgumentParser(description="Time fastgd on a large file and on Dask.")
    parser.add_argument("--only", choices=["file", "dask"])
    parser.add_argument("--gigabytes", type=float, default=4, help="the file's size")
    options = parser.parse_args()
    if options.only != "dask":
        with tempfile.TemporaryDirectory() as folder:
            print_files(folder, options.gigabytes)
    if options.only != "file":
        print_dask()


if __name__ == "__main__":
    main()
