"""Time every public call on shapes and options drawn at random: python -m benchmarks.sweep --help.

scikit-learn is given the same options. NumPy, JAX and PyTorch run their epochs without
the intercept, weights and penalty, which favours them.
"""

import argparse
import statistics
import time
import warnings
from functools import partial
from itertools import tee
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, Ridge, SGDRegressor

import fastgd

from .peers import jax_jit, numpy_loop, sklearn_sgd, torch_eager
from .suites import any_function
from .suites.workloads import COOL_DOWN, best_time, problem, stable_rate
from .tables import milliseconds, print_header, print_row

MOST_ENTRIES = 3e7
LEAST_ROWS = 20_000  # in a run of epochs, which has three at least
MOST_PYTHON_UPDATES = 30_000
NEAR_LIMIT = 1.25  # times the time to read X once a pass, within which a case counts as met
LOOPS = {"NumPy": numpy_loop, "JAX": jax_jit, "PyTorch": torch_eager}

# The geometric mean and the least speed-up that are aimed at.
GOALS = {"epochs": (4, 2), "gradient": (2.5, 1.5), "sparse epochs": (3, 2), "other": (None, 1)}


class Case(NamedTuple):
    m: int
    d: int
    dtype: str
    form: str  # "C", "F", "frame" or "CSR"
    batch_size: int
    intercept: bool
    weights: bool
    l2: float
    history: bool

    def data(self):
        """Return X as fastgd gets it, X as the peers do, and y."""
        if self.form == "CSR":
            rng, per_row = np.random.default_rng(0), min(self.d, 3 + self.m % 40)
            columns = rng.integers(self.d, size=self.m * per_row, dtype=np.int32)
            starts = np.arange(0, columns.size + 1, per_row, dtype=np.int32)
            values = rng.standard_normal(columns.size, self.dtype)
            X = sparse.csr_array((values, columns, starts), (self.m, self.d))
            X.sum_duplicates()
            return X, X, X.sum(axis=1) + rng.standard_normal(self.m, self.dtype)
        X, y = problem(f"{self.m}x{self.d}", self.dtype, "C" if self.form == "C" else "F")
        return pd.DataFrame(X, copy=False) if self.form == "frame" else X, X, y

    def options(self):
        weights = np.linspace(0.5, 1.5, self.m, dtype=self.dtype) if self.weights else None
        return {"fit_intercept": self.intercept, "sample_weight": weights, "l2": self.l2}


class Timing(NamedTuple):
    work: str
    group: str
    label: str
    seconds: float
    peer: str
    speed_up: float
    over_limit: float

    @property
    def is_met(self):
        return self.speed_up >= GOALS[self.group][1] or self.over_limit <= NEAR_LIMIT


def draw(rng, forms):
    def log_uniform(low, high):
        return round(np.exp(rng.uniform(np.log(low), np.log(high))))

    form = rng.choice(forms)
    while True:
        m, d = log_uniform(50, 1e7), log_uniform(1, 1e4)
        if m * (min(d, 100) if form == "CSR" else d) <= MOST_ENTRIES:
            break
    intercept, weights, has_l2, history = map(bool, rng.random(4) < [0.5, 0.25, 0.3, 0.2])
    dtype, batch_size = rng.choice(["float64", "float32"]), min(log_uniform(2, 4096), m // 2)
    return Case(m, d, dtype, form, batch_size, intercept, weights, 1e-4 * has_l2, history)


# Each work returns fastgd's call, the peers' by name, its passes over X, and its options.


def gradient(case):
    ours, X, y = case.data()
    theta = np.ones(case.d, case.dtype)
    loops = {"NumPy": numpy_loop} if case.form == "CSR" else LOOPS
    peers = {name: peer.gradient(X, theta, y) for name, peer in loops.items()}
    if case.form == "frame":  # every peer must get the array out too
        peers = {name: lambda p=peer: (ours.to_numpy(), p()) for name, peer in peers.items()}
    return partial(fastgd.batch_gradient, ours, theta, y), peers, 1, ()


def minibatch_gradient(case):
    _, X, y = case.data()
    theta, rng = np.ones(case.d, case.dtype), np.random.default_rng(0)
    rows = rng.integers(case.m, size=case.batch_size)

    def peer():
        block = X.take(rows, axis=0) if case.form == "C" else X[rows]
        return (block @ theta - y[rows]) @ block / len(rows)

    return (
        partial(fastgd.minibatch_gradient, X, theta, y, rows),
        {"NumPy": peer},
        0,
        ("batch_size",),
    )


def stochastic_gradient(case):
    _, X, y = case.data()
    x, theta, target = X[0], np.ones(case.d, case.dtype), y[0]
    peers = {"NumPy": lambda: (x @ theta - target) * x}
    return partial(fastgd.stochastic_gradient, x, theta, target), peers, 0, ()


def cost(case):
    ours, X, y = case.data()
    theta = np.ones(case.d, case.dtype)

    def peer():
        residuals = (ours.to_numpy() if case.form == "frame" else X) @ theta
        residuals -= y
        return residuals @ residuals / (2 * case.m)

    return partial(fastgd.cost, ours, theta, y), {"NumPy": peer}, 1, ()


def predict(case):
    ours, X, y = case.data()
    result = fastgd.batch_descent(X, y, learning_rate=1e-9, n_epochs=1, fit_intercept=True)
    coef, intercept = result.coef, result.intercept

    def peer():
        return (ours.to_numpy() if case.form == "frame" else X) @ coef + intercept

    return partial(result.predict, ours), {"NumPy": peer}, 1, ()


def batch_updates(case):
    ours, X, y = case.data()
    rate, length = stable_rate(X), 10 if case.m * case.d > 1e6 else 100
    loops = {"NumPy": numpy_loop} if case.form == "CSR" else LOOPS
    peers = {name: partial(peer.batch(X, y, rate), length) for name, peer in loops.items()}
    options = case.options() | {"learning_rate": rate, "n_iterations": length}
    return (
        partial(fastgd.batch_descent, ours, y, **options),
        peers,
        1,
        ("intercept", "weights", "l2"),
    )


def minibatch_epochs(case):
    ours, X, y = case.data()
    rate, n_epochs, options = stable_rate(X), max(3, LEAST_ROWS // case.m), case.options()
    peers = {}
    if case.batch_size == 1:
        peers["scikit-learn"] = partial(sklearn_sgd.epochs(X, y, rate, 1, **options), n_epochs)
    is_short = n_epochs * case.m / case.batch_size <= MOST_PYTHON_UPDATES
    for name, peer in LOOPS.items():
        if case.form != "CSR" and (is_short or name == "JAX"):
            peers[name] = partial(peer.epochs(X, y, rate, case.batch_size), n_epochs)
    if case.history:  # which takes a peer the cost after each epoch
        one_cost = cost(case)[1]["NumPy"]
        peers = {
            k: lambda p=p: (p(), [one_cost() for _ in range(n_epochs)]) for k, p in peers.items()
        }
    options |= {"learning_rate": rate, "n_epochs": n_epochs, "history": case.history and "epoch"}
    call = partial(fastgd.minibatch_descent, ours, y, case.batch_size, **options)
    return call, peers, n_epochs + 1, ("batch_size", "intercept", "weights", "l2", "history")


def stochastic_epochs(case):
    used = "intercept", "weights", "l2", "history"
    return *minibatch_epochs(case._replace(batch_size=1))[:3], used


def sparse_epochs(case):
    case = case._replace(batch_size=1, intercept=True, l2=1e-4, history=False)
    return *minibatch_epochs(case)[:3], ("weights",)


def _ridges(case, X, y):
    """These tolerances leave an excess near 1e-9 of y's variance on well-conditioned data."""
    weights, solvers = case.options()["sample_weight"], ["sparse_cg", "lsqr"]
    solvers += ["cholesky"] * (case.form != "CSR" and min(case.m, case.d) < 2000)
    make = partial(Ridge, 1e-4 * case.m, fit_intercept=case.intercept, tol=1e-5)
    return {f"Ridge, {name}": partial(make(solver=name).fit, X, y, weights) for name in solvers}


def auto(case):
    X, _, y = case.data()
    call = partial(fastgd.batch_descent, X, y, **case.options() | {"l2": 1e-4})
    return call, _ridges(case, X, y), 1, ("intercept", "weights")


def fit(case):
    X, _, y = case.data()
    model = fastgd.GDRegressor(alpha=1e-4, fit_intercept=case.intercept)
    call = partial(model.fit, X, y, case.options()["sample_weight"])
    return call, _ridges(case, X, y), 1, ("intercept", "weights")


def classifier_fit(case):
    """The peers stop at a tolerance that leaves them further from the optimum."""
    X, _, y = case.data()
    labels, weights = y > np.median(y), case.options()["sample_weight"]
    make = partial(LogisticRegression, alpha=1e-4 * case.m, tol=1e-6, max_iter=1000)
    solvers = ["lbfgs"] + ["newton-cholesky"] * (case.d < 2000)
    peers = {
        f"LogisticRegression, {k}": partial(make(solver=k).fit, X, labels, weights) for k in solvers
    }
    return partial(fastgd.GDClassifier().fit, X, labels, weights), peers, 1, ("weights",)


def logistic_gradient(case):
    _, X, y = case.data()
    theta, y = np.full(case.d, case.d**-0.5, case.dtype), (y > 0).astype(case.dtype)
    peers = {"NumPy": lambda: (expit(X @ theta) - y) @ X / case.m}
    return partial(fastgd.batch_gradient, X, theta, y, loss="logistic"), peers, 1, ()


def targets_gradient(case):
    _, X, y = case.data()
    theta, Y = np.ones((case.d, 8), case.dtype), np.repeat(y[:, np.newaxis], 8, axis=1)
    peers = {"NumPy": lambda: X.T @ (X @ theta - Y) / case.m}
    return partial(fastgd.batch_gradient, X, theta, Y), peers, 1, ()


def partial_fit(case):
    """The same updates on a small chunk."""
    X, _, y = case._replace(m=case.batch_size).data()
    rate = stable_rate(X)
    ours = fastgd.GDRegressor("stochastic", rate, alpha=1e-4, random_state=0)
    peer = SGDRegressor(learning_rate="constant", eta0=rate, random_state=0)
    peers = {"scikit-learn": partial(peer.partial_fit, X, y)}
    return partial(ours.partial_fit, X, y), peers, 0, ("batch_size",)


def minimize(case):
    function = ["parabola", "rosenbrock"][case.intercept], ["given", "numerical"][case.m % 2]
    ours, peer = (any_function.call_for(way, *function) for way in ("compiled", "SciPy CG"))
    return ours, {"SciPy CG, " + ", ".join(function): peer}, 0, ()


DENSE, ALL = ["C", "C", "C", "F", "frame"], ["C", "C", "C", "F", "frame", "CSR"]
WORKS = {  # the group, the forms of X, and the cases in a round
    stochastic_epochs: ("epochs", DENSE, 3),
    minibatch_epochs: ("epochs", DENSE, 3),
    gradient: ("gradient", ALL, 4),
    sparse_epochs: ("sparse epochs", ["CSR"], 2),
    minibatch_gradient: ("other", ["C", "C", "F", "CSR"], 1),
    stochastic_gradient: ("other", ["C"], 1),
    **dict.fromkeys([cost, predict, batch_updates, auto, fit, partial_fit], ("other", ALL, 1)),
    **dict.fromkeys([classifier_fit, logistic_gradient, targets_gradient], ("other", ALL, 1)),
    minimize: ("other", ["C"], 1),
}
NAMES = {  # where the function's own name is not the public call's
    stochastic_epochs: "stochastic_descent",
    minibatch_epochs: "minibatch_descent",
    gradient: "batch_gradient",
    sparse_epochs: "stochastic_descent, sparse",
    predict: "DescentResult.predict",
    batch_updates: "batch_descent",
    auto: 'batch_descent, "auto"',
    fit: "GDRegressor.fit",
    partial_fit: "GDRegressor.partial_fit",
    classifier_fit: "GDClassifier.fit",
    logistic_gradient: "batch_gradient, logistic",
    targets_gradient: "batch_gradient, 8 targets",
}


def time_to_read(X):
    values = X.data if sparse.issparse(X) else X.ravel(order="K")
    share = 1 + X.indices.nbytes / values.nbytes if sparse.issparse(X) else 1
    time.sleep(COOL_DOWN)
    return share * min(best_time(read, 0.02) for read in (values.max, torch.from_numpy(values).sum))


def measure(work, case):
    call, peers, passes, used = work(case)
    times = {}
    for name, contender in 2 * [(None, call), *peers.items()]:
        if name not in times:
            contender()  # may compile
        elif name and times[name] > 1.5 * min(times[peer] for peer in peers):
            continue
        if case.m * case.d > 1e5:
            time.sleep(COOL_DOWN)
        times[name] = min(times.get(name, np.inf), best_time(contender, 0.02))
    seconds, X = times.pop(None), case.data()[1]
    peer = min(times, key=times.get)
    group = WORKS[work][0] if work is not gradient or X.size >= 10_000 else "other"
    batches = f"batches of {case.batch_size}"
    words = [batches if k == "batch_size" else k for k in used if getattr(case, k)]
    label = ", ".join([f"{case.m:,} × {case.d:,}", case.dtype, case.form, *words])
    one_row = f"{case.d:,} columns, {case.dtype}"
    label = {minimize: "compiled", stochastic_gradient: one_row}.get(work, label)
    over_limit = seconds / (passes * time_to_read(X)) if passes and X.size > 1e6 else np.inf
    name = NAMES.get(work, work.__name__)
    return Timing(name, group, label, seconds, peer, times[peer] / seconds, over_limit)


def sweep(seed, rounds, names=None):
    for k, (work, (_, forms, count)) in enumerate(WORKS.items()):
        rng = np.random.default_rng([seed, k])
        for _ in range(rounds * count * (not names or work.__name__ in names)):
            with warnings.catch_warnings(action="ignore"):
                yield measure(work, draw(rng, forms))


def print_cases(title, timings):
    print_header(title, ["call", "case", "ms", "speed-up", "fastest peer"])
    for t in timings:
        mark = "" if t.over_limit > NEAR_LIMIT else " (memory-bound)"
        print_row([t.work, t.label, milliseconds(t.seconds), f"{t.speed_up:.1f}×{mark}", t.peer])


def print_groups(timings):
    columns = ["work", "cases", "geometric mean", "target", "lowest", "target", "cases below it"]
    print_header("Random shapes and options", columns)
    for group, (mean, least) in GOALS.items():
        if found := [t for t in timings if t.group == group]:
            ratios, missed = [t.speed_up for t in found], sum(not t.is_met for t in found)
            means = f"{statistics.geometric_mean(ratios):.1f}×", f"{mean}×" if mean else "-"
            print_row(
                [group, str(len(found)), *means, f"{min(ratios):.1f}×", f"{least}×", str(missed)]
            )


def main():
    parser = argparse.ArgumentParser(description="Time fastgd on random shapes and options.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=5, help="each has about 25 cases")
    parser.add_argument("--only", nargs="+", choices=[work.__name__ for work in WORKS])
    options = parser.parse_args()
    shown, kept = tee(sweep(options.seed, options.rounds, options.only))
    print_cases("Cases", shown)
    print_groups(list(kept))


if __name__ == "__main__":
    main()
