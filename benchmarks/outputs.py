"""Time many outputs and many penalties beside their peers: python -m benchmarks.outputs --help."""

import argparse
import math
import os
import select
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn import linear_model

import fastgd

from .suites import outputs as suite
from .suites.workloads import COOL_DOWN, best_time
from .tables import milliseconds, print_header, print_row, print_summary

ACCURACY = 1e-6  # of the best constant's cost, that a peer must reach
LONGEST = 20.0  # seconds for one fit of a peer, unless that is under ten times fastgd's


def timed(call):
    """Return the call's result and its best time. A long call is made only once more."""
    result = call()
    time.sleep(COOL_DOWN)
    return result, best_time(call, 0.5)


def once(call):
    """Like `timed`, for a peer that compiles nothing."""
    time.sleep(COOL_DOWN)
    began, result = time.perf_counter(), call()
    seconds = time.perf_counter() - began
    return result, min(seconds, best_time(call, 0.5)) if seconds < 0.5 else seconds


def print_table(title, cases, measure):
    """`measure` returns fastgd's time, and the peer's name, time and whether it was cut short."""
    if not cases:
        return
    print_header(f"{title} (ms)", ["case", "fastgd", "fastest peer", "its name", "speed-up"])
    ratios = []
    for case in cases:
        ours, name, theirs, is_cut = measure(case)
        ratios.append(theirs / ours)
        over = "over " * is_cut
        cells = over + milliseconds(theirs), "-" if is_cut else name, f"{over}{ratios[-1]:,.1f}×"
        print_row([case, milliseconds(ours), *cells])
    print_summary(ratios)


def fastest(peers, ours):
    """Each peer is a function of a time limit, and is cut short once it cannot be the fastest."""
    best, name, limit = math.inf, "", max(LONGEST, 10 * ours)
    for own, peer in peers.items():
        if (seconds := peer(min(best, limit))) < best:
            best, name = seconds, own
    return ours, name, min(best, limit), best > limit


def softmax(case):
    from .peers.softmax import SOFTMAX_PEERS

    (model, ours), (X, y) = timed(suite.softmax_call(case)), suite.classes(case)
    shares = np.bincount(y) / len(y)
    goal = model.loss_curve_[-1] - ACCURACY * shares @ np.log(shares)
    return fastest({k: partial(f, X, y, model.alpha, goal) for k, f in SOFTMAX_PEERS.items()}, ours)


def targets(case):
    (model, ours), (X, Y) = timed(suite.targets_call(case)), suite.targets(case)
    options = {"fit_intercept": True, "l2": model.alpha}
    for tol in 10.0 ** -np.arange(3, 12):  # which only its sparse solver heeds
        peer, theirs = once(partial(linear_model.Ridge(tol=tol).fit, X, Y))
        cost = fastgd.cost(X, np.vstack([peer.intercept_, peer.coef_.T]), Y, **options)
        if cost <= model.loss_curve_[-1] + ACCURACY * Y.var(axis=0).sum() / 2:
            return ours, "Ridge", theirs, False
    return ours, "Ridge", theirs, True


def search(case):
    """The peers keep their default tolerance. `RidgeCV` is quickest leaving one row out."""
    (model, ours), (X, y, ratio) = timed(suite.search_call(case)), suite.one_target(case)
    if not ratio:
        peer = linear_model.RidgeCV(alphas=model.alphas_ * len(y))
    else:
        kind = (
            linear_model.LassoCV
            if ratio == 1
            else partial(linear_model.ElasticNetCV, l1_ratio=ratio)
        )
        peer = kind(alphas=model.alphas_)
    return ours, type(peer).__name__, once(partial(peer.fit, X, y))[1], False


def _run_path_peer(python, name, file, limit):
    command = [python, Path(__file__).with_name("peers") / "lasso_paths.py", name, file]
    with subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=0) as process:
        line = process.stdout.readline()
        while line == b"\n":
            is_ready = select.select([process.stdout], [], [], limit + 1)[0]
            line = process.stdout.readline() if is_ready else b""
        process.kill()
    return float(line or math.inf)


def path(case):
    (found, ours), (X, y, ratio) = timed(suite.path_call(case)), suite.one_target(case)
    parts = {"X": X}
    if sparse.issparse(X):
        parts = {name: getattr(X.tocsc(), name) for name in ("data", "indices", "indptr", "shape")}
    pythons = {"adelie": python} if (python := os.environ.get("ADELIE_PYTHON")) else {}
    pythons |= dict.fromkeys(["scikit-learn", "celer", "skglm"], sys.executable)
    with tempfile.TemporaryDirectory() as folder:
        file, allowed = f"{folder}/problem.npz", found.costs + ACCURACY * y.var() / 2
        np.savez(file, y=y, alphas=found.alphas, ratio=ratio, allowed=allowed, **parts)
        return fastest({k: partial(_run_path_peer, v, k, file) for k, v in pythons.items()}, ours)


def class_search(case):
    """The peer's default solver gets 100 iterations, after which raw columns are far from done."""
    ours, (X, y) = timed(suite.class_search_call(case))[1], suite.classes(case)
    solvers = ["newton-cholesky", *["lbfgs"] * case.startswith("plain")]
    peers = {
        solver: linear_model.LogisticRegressionCV(solver=solver, scoring="neg_log_loss")
        for solver in solvers
    }
    times = {solver: once(partial(peer.fit, X, y))[1] for solver, peer in peers.items()}
    return ours, min(times, key=times.get), min(times.values()), False


def main():
    parser = argparse.ArgumentParser(description="Time many outputs and penalties against peers.")
    parser.add_argument("only", nargs="*", help='words of titles or cases, such as "Softmax"')
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    for title, cases, measure in (
        ("Softmax", suite.SOFTMAX, softmax),
        ("Several targets", suite.TARGETS, targets),
        ("GDRegressorCV", suite.SEARCHES, search),
        ("penalty_path", suite.PATHS, path),
        ("GDClassifierCV", suite.CLASS_SEARCHES, class_search),
    ):
        chosen = [c for c in cases if any(w in f"{title} {c}" for w in given.only or [""])]
        print_table(title, chosen, measure)


if __name__ == "__main__":
    main()
