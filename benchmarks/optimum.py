"""Print the time to the optimum beside scikit-learn's: python -m benchmarks.optimum --help."""

import argparse
import time
import warnings
from functools import partial

import numpy as np
from sklearn.linear_model import Lasso
from sklearn.model_selection import GridSearchCV, KFold

import fastgd

from .peers.sklearn_solvers import solvers
from .suites.regressions import CASES, flights, regression
from .suites.workloads import COOL_DOWN, best_time
from .tables import milliseconds, print_header, print_row, print_summary

EXCESS = 1e-9  # of y's variance, in twice the cost
ALPHAS = [1, 0.1, 0.01, 0.001]


def excess(model, X, y, alpha, l1_ratio=0.0):
    penalty = {"l1": alpha * l1_ratio, "l2": alpha * (1 - l1_ratio)}
    theta = np.append(model.intercept_, model.coef_)
    return 2 * fastgd.cost(X, theta, y, fit_intercept=True, **penalty) / y.var()


def fastest_peer(X, y, penalty, goal):
    """Return the name and estimator that reach the goal first, at their loosest tolerance."""
    best = np.inf, None, None
    for name, estimators in solvers(X, **penalty).items():
        for model in estimators:
            seconds = best_time(partial(model.fit, X, y), 0.02)
            if seconds > 1.5 * best[0]:
                break
            if excess(model, X, y, **penalty) <= goal:
                best = min(best, (seconds, name, model))
                break
    return best[1:]


def print_fits(cases):
    columns = ["data, shape, penalty", "fastgd", "speed-up"]
    print_header("Time to the optimum (ms)", [*columns, "scikit-learn", "its solver"])
    ratios = []
    for case in cases:
        X, y, penalty = regression(case)
        ours = fastgd.GDRegressor(**penalty).fit(X, y)
        lowest = excess(ours, X, y, **penalty)
        with warnings.catch_warnings(action="ignore"):
            name, peer = fastest_peer(X, y, penalty, lowest + EXCESS)
            assert lowest <= excess(peer, X, y, **penalty) + EXCESS
            times = np.full(2, np.inf)
            for k, model in 3 * list(enumerate([ours, peer])):
                if times[k] == np.inf or times[k] < 3:
                    time.sleep(COOL_DOWN)
                    times[k] = min(times[k], best_time(partial(model.fit, X, y)))
        ratios.append(times[1] / times[0])
        print_row(
            [case, milliseconds(times[0]), f"{ratios[-1]:,.1f}×", milliseconds(times[1]), name]
        )
    print_summary(ratios)


def print_grid_search():
    X, y = flights()
    folds = KFold(3, shuffle=True, random_state=0)
    print_header("A lasso grid search on the flights", ["estimator", "seconds", "alpha", "R²"])
    ours = fastgd.GDRegressor(alpha=min(ALPHAS), l1_ratio=1).fit(X, y)  # compiles every path
    for model in ours, Lasso():
        search = GridSearchCV(model, {"alpha": ALPHAS}, cv=folds)
        seconds, name = best_time(partial(search.fit, X, y), 0), type(model).__name__
        found = f"{search.best_params_['alpha']:g}", f"{search.best_score_:.5f}"
        print_row([name, f"{seconds:.2f}", *found])


def main():
    parser = argparse.ArgumentParser(description="Time GDRegressor against scikit-learn.")
    parser.add_argument("cases", nargs="*", help='such as "raw 5000x40 lasso", or "grid"')
    cases = parser.parse_args().cases or [*CASES, "grid"]
    if fits := [case for case in cases if case != "grid"]:
        print_fits(fits)
    if "grid" in cases:
        print_grid_search()


if __name__ == "__main__":
    main()
