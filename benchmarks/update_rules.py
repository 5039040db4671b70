"""Time epochs under each update rule, on the sweep's shapes: python -m benchmarks.update_rules."""

import argparse
import time
from functools import partial

import numpy as np

import fastgd

from . import sweep
from .peers.optimizers import optax_epochs, torch_epochs
from .suites.update_rules import RULES, options_for
from .suites.workloads import COOL_DOWN, best_time
from .tables import milliseconds, print_header, print_row, print_summary

MOST_TORCH_UPDATES = 5_000  # on more, its Python loop is never the faster peer


def measure(rule, case):
    """Return fastgd's seconds, and each peer's."""
    ours, X, y = case.data()
    options, n_epochs = options_for(rule, X), max(3, sweep.LEAST_ROWS // case.m)
    peers = {"optax": optax_epochs}
    if n_epochs * case.m / case.batch_size <= MOST_TORCH_UPDATES:
        peers["PyTorch"] = torch_epochs
    calls = {"": partial(fastgd.minibatch_descent, ours, y, case.batch_size, **options)}
    for name, peer in peers.items():
        calls[name] = peer(X, y, rule, options["learning_rate"], case.batch_size)
    times = {}
    for name, call in calls.items():
        call(n_epochs=1)  # may compile
        time.sleep(COOL_DOWN)
        times[name] = best_time(partial(call, n_epochs=n_epochs), 0.2)
    return times.pop(""), times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    rng, ratios = np.random.default_rng(parser.parse_args().seed), []
    print_header("Update rules (ms)", ["case", "fastgd", "fastest peer", "its name", "speed-up"])
    for rule in RULES:
        for is_single in 3 * (True, False):
            case = sweep.draw(rng, sweep.DENSE)
            case = case._replace(batch_size=1) if is_single else case
            seconds, times = measure(rule, case)
            peer = min(times, key=times.get)
            ratios.append(times[peer] / seconds)
            label = f"{rule}, {case.m:,} × {case.d:,}, {case.dtype}, {case.form}"
            cells = milliseconds(seconds), milliseconds(times[peer]), peer, f"{ratios[-1]:.1f}×"
            print_row([f"{label}, batches of {case.batch_size}", *cells])
    print_summary(ratios)


if __name__ == "__main__":
    main()
