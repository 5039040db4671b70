"""`minimize`: compiled, interpreted and in the reference, and "auto" beside SciPy's CG."""

import functools

import numba
import numpy as np
import scipy.optimize

import fastgd

from .workloads import best_time


def parabola(x):
    return 5 * x**2 + 3 * x - 4


def parabola_slope(x):
    return 10 * x + 3


def rosenbrock(x):
    return 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2


def rosenbrock_slope(x):
    valley = 200 * (x[1] - x[0] ** 2)
    return np.array([-2 * x[0] * valley - 2 * (1 - x[0]), valley])


FUNCTIONS = {
    "parabola": (parabola, parabola_slope, 4.0),
    "rosenbrock": (rosenbrock, rosenbrock_slope, [-1.2, 1.0]),
}
GRADIENTS = ["given", "numerical"]
WAYS = ["compiled", "interpreted", "reference"]
LONG_RUN = {"learning_rate": 1e-5, "n_iterations": 100_000}

_jit = functools.cache(numba.njit)


def call_for(way, name, gradient, wrap=lambda function: function, **options):
    f, slope, x0 = FUNCTIONS[name]
    wrap = _jit if way == "compiled" else wrap
    f, slope = wrap(f), wrap(slope) if gradient == "given" else None
    if way == "SciPy CG":
        return functools.partial(scipy.optimize.minimize, f, x0, jac=slope, method="CG")
    module = fastgd.reference if way == "reference" else fastgd
    return functools.partial(module.minimize, f, x0, gradient=slope, **options)


def count_evaluations(way, name, gradient):
    """Return how many calls of f and its gradient a default run makes."""
    calls = []

    def counted(function):
        return lambda x: calls.append(None) or function(x)

    call_for("interpreted" if way == "compiled" else way, name, gradient, counted)()
    return len(calls)


class GivenRate:
    params = (WAYS[:2], list(FUNCTIONS), GRADIENTS)
    param_names = ("way", "function", "gradient")

    def setup(self, *case):
        call_for(*case, learning_rate=1e-5, n_iterations=1)()

    def time_100_000_updates(self, *case):
        call_for(*case, **LONG_RUN)()

    def track_time_over_reference(self, way, *case):
        fast, plain = (best_time(call_for(w, *case, **LONG_RUN)) for w in (way, "reference"))
        return fast / plain

    track_time_over_reference.unit = "ratio"


class Auto:
    params = ([*WAYS[:2], "SciPy CG"], list(FUNCTIONS), GRADIENTS)
    param_names = ("way", "function", "gradient")

    def setup(self, *case):
        self.call = call_for(*case)
        self.call()

    def time_to_minimum(self, *case):
        self.call()

    def track_evaluations(self, *case):
        return count_evaluations(*case)

    track_evaluations.unit = "calls"
