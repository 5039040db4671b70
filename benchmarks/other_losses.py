"""Time the other losses beside their peers: python -m benchmarks.other_losses --help."""

import argparse
import multiprocessing
import time
import warnings
from functools import partial

import numpy as np

import fastgd

from .suites.losses import ALPHA, CASES, fitting_problem
from .suites.regressions import design
from .suites.workloads import COOL_DOWN, best_time, problem, stable_rate
from .tables import milliseconds, print_header, print_row, print_summary

TOLERANCES = [10.0**-k for k in range(3, 13)]
LONGEST = 15.0  # seconds for one fit of a peer


def excess(case, theta, best):
    """Return how far a theta's cost is above the best, in units of the promise for its loss."""
    X, y, _ = fitting_problem(case)
    loss = case.split()[0]
    if loss == "huber":  # HuberRegressor has another scale, and so another optimum
        return 0.0
    cost = partial(
        fastgd.cost, X, y=y, loss=loss, fit_intercept=True, l2=ALPHA * (loss != "quantile")
    )
    constant = np.zeros_like(best)
    constant[0] = (
        np.median(y)
        if loss == "quantile"
        else fastgd.losses.check_loss(loss).best_constant(y.mean())
    )
    return (cost(theta) - cost(best)) / cost(constant) / (1e-6 if loss == "quantile" else 1e-9)


def _run_peer(case, name, best, pipe):
    """Try ever finer tolerances. Send None as each fit starts, then the time of a good one."""
    from .peers.glm_solvers import solvers

    warnings.simplefilter("ignore")
    X, y, _ = fitting_problem(case)
    fit = solvers(case.split()[0], X, ALPHA)[name]
    if name == "skglm":  # which compiles
        fit(X[:200], y[:200], 1e-2)
    for tol in TOLERANCES:
        pipe.send(None)
        began, theta = time.perf_counter(), fit(X, y, tol)
        seconds = time.perf_counter() - began
        if excess(case, theta, best) <= 1:
            pipe.send(
                min(seconds, best_time(partial(fit, X, y, tol), 0.3)) if seconds < 0.3 else seconds
            )
            return
    pipe.send(np.inf)


def time_peer(case, name, best, limit):
    """Return the seconds to the optimum, or inf if the peer fails or one fit passes the limit."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(
        target=_run_peer, args=(case, name, best, theirs)
    )
    process.start()
    theirs.close()
    try:
        seconds = ours.recv()
        while seconds is None:
            seconds = ours.recv() if ours.poll(limit + 0.5) else np.inf
    except EOFError:
        seconds = np.inf
    process.kill()
    process.join()
    return seconds


def print_fits(cases):
    from .peers.glm_solvers import solvers

    columns = ["loss, data, shape", "fastgd", "fastest peer", "its name", "speed-up"]
    print_header("Time to the optimum (ms)", columns)
    ratios = []
    for case in cases:
        X, y, make = fitting_problem(case)
        model, loss = make().fit(X, y), case.split()[0]
        best, times = np.append(model.intercept_, model.coef_), {}
        ours = min(best_time(partial(make().fit, X, y), 0.2) for _ in range(2))
        for name in solvers(loss, X, ALPHA):
            limit = LONGEST if loss == "quantile" else min([LONGEST, *times.values()])
            times[name] = time_peer(case, name, best, limit)
        for name in times if loss == "quantile" else [min(times, key=times.get)]:
            if (seconds := times[name]) == np.inf:
                print_row([case, milliseconds(ours), "-", "-", "-"])
                continue
            speed_up = f"{seconds / ours:,.1f}×"
            print_row([case, milliseconds(ours), milliseconds(seconds), name, speed_up])
            ratios += [seconds / ours] * (loss in ("logistic", "poisson"))
    if ratios:
        print_summary(ratios, "Speed-up for the logistic and Poisson losses")


def in_turns(calls):
    times = dict.fromkeys(calls, np.inf)
    for name, call in 3 * list(calls.items()):
        time.sleep(COOL_DOWN)
        times[name] = min(times[name], best_time(call))
    return times


def print_gradients():
    from .peers.logistic import GRADIENTS

    columns = ["shape", "fastgd", "over the squared loss", "fastest peer", "its name", "speed-up"]
    print_header("A logistic gradient (ms)", columns)
    for shape in "10000000x2", "4000000x10", "400000x100", "40000x1000":
        X, y = problem(shape)
        data = X, np.full(X.shape[1], X.shape[1] ** -0.5), 1.0 * (y > 0)
        calls = {
            name: partial(fastgd.batch_gradient, *data, loss=name)
            for name in ("logistic", "squared")
        }
        times = in_turns(calls | {name: make(*data) for name, make in GRADIENTS.items()})
        ours, name = times["logistic"], min(GRADIENTS, key=times.get)
        peer = milliseconds(times[name]), name, f"{times[name] / ours:.1f}×"
        print_row([shape, milliseconds(ours), f"{ours / times['squared']:.2f}", *peer])


def print_epochs():
    from .peers.logistic import EPOCHS

    columns = ["data, batch size", "fastgd", "fastest peer", "its name", "speed-up"]
    print_header("Three logistic epochs (ms)", columns)
    ratios = []
    dense = [
        ("plain", shape, size)
        for shape in ("1000000x5", "200000x50", "20000x700")
        for size in (1, 32)
    ]
    for kind, shape, size in [
        *dense,
        ("sparse", "200000x30000", 1),
        ("words", "100000x1000000", 1),
    ]:
        rng = np.random.default_rng(0)
        X = design(kind, *map(int, shape.split("x")), rng)
        y = 1.0 * (X @ rng.standard_normal(X.shape[1]) > rng.logistic(size=X.shape[0]))
        rate = stable_rate(X) if kind == "plain" else 0.01
        calls = {name: call for name, make in EPOCHS.items() if (call := make(X, y, rate, size, 3))}
        options = {"loss": "logistic", "learning_rate": rate, "n_epochs": 3}
        times = in_turns(calls | {"": partial(fastgd.minibatch_descent, X, y, size, **options)})
        name = min(calls, key=times.get)
        ratios.append(times[name] / times[""])
        cells = milliseconds(times[""]), milliseconds(times[name]), name, f"{ratios[-1]:.1f}×"
        print_row([f"{kind} {shape}, {size}", *cells])
    print_summary(ratios)


def main():
    parser = argparse.ArgumentParser(description="Time the other losses against their peers.")
    parser.add_argument(
        "cases", nargs="*", help='such as "poisson raw 5000x30", "gradients" or "epochs"'
    )
    cases = parser.parse_args().cases or [*CASES, "gradients", "epochs"]
    if fits := [case for case in cases if " " in case]:
        print_fits(fits)  # first, since JAX does not survive a fork
    if "gradients" in cases:
        print_gradients()
    if "epochs" in cases:
        print_epochs()


if __name__ == "__main__":
    main()
