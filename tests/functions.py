"""Standard test functions, with their usual starts and their minima.

Most are from Moré, Garbow and Hillstrom, "Testing Unconstrained Optimization Software" (1981).
"""

import numpy as np


def parabola(x):
    return 5 * x**2 + 3 * x - 4


def parabola_gradient(x):
    return 10 * x + 3


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def beale(x):
    return np.sum((np.array([1.5, 2.25, 2.625]) - x[0] * (1 - x[1] ** np.arange(1, 4))) ** 2)


def wood(x):
    a, b, c, d = x
    valleys = 100 * (b - a * a) ** 2 + (1 - a) ** 2 + 90 * (d - c * c) ** 2 + (1 - c) ** 2
    return valleys + 10 * (b + d - 2) ** 2 + (b - d) ** 2 / 10


def helical_valley(x):
    turn = np.arctan(x[1] / x[0]) / (2 * np.pi) + 0.5 * (x[0] < 0)
    return 100 * (x[2] - 10 * turn) ** 2 + 100 * (np.hypot(x[0], x[1]) - 1) ** 2 + x[2] ** 2


def powell_singular(x):
    a, b, c, d = x
    return (a + 10 * b) ** 2 + 5 * (c - d) ** 2 + (b - 2 * c) ** 4 + 10 * (a - d) ** 4


def powell_badly_scaled(x):
    return (1e4 * x[0] * x[1] - 1) ** 2 + (np.exp(-x[0]) + np.exp(-x[1]) - 1.0001) ** 2


def brown_badly_scaled(x):
    return (x[0] - 1e6) ** 2 + (x[1] - 2e-6) ** 2 + (x[0] * x[1] - 2) ** 2


def jennrich_sampson(x):
    k = np.arange(1, 11)
    return np.sum((2 + 2 * k - np.exp(k * x[0]) - np.exp(k * x[1])) ** 2)


def box(x):
    t = np.arange(1, 11) / 10
    decays = np.exp(-t * x[0]) - np.exp(-t * x[1])
    return np.sum((decays - x[2] * (np.exp(-t) - np.exp(-10 * t))) ** 2)


def meyer(x):
    y = [34780, 28610, 23650, 19630, 16370, 13720, 11540, 9744]
    y += [8261, 7030, 6005, 5147, 4427, 3820, 3307, 2872]
    return np.sum((x[0] * np.exp(x[1] / (np.arange(50, 126, 5) + x[2])) - y) ** 2)


def exact_gradient(f):
    """Return the gradient of an analytic f of a vector, by complex steps."""
    return lambda x: np.array([f(x + 1e-100j * axis).imag * 1e100 for axis in np.eye(x.size)])


def booth(x):
    return (x[0] + 2 * x[1] - 7) ** 2 + (2 * x[0] + x[1] - 5) ** 2


def himmelblau(x):
    return (x[0] ** 2 + x[1] - 11) ** 2 + (x[0] + x[1] ** 2 - 7) ** 2


def camel(x):
    a, b = x
    return (4 - 2.1 * a**2 + a**4 / 3) * a**2 + a * b + (4 * b**2 - 4) * b**2


# name: the function, the start, the minimum's place if it is unique, and its value
STANDARD = {
    "rosenbrock": (rosenbrock, [-1.2, 1], [1, 1], 0),
    "rosenbrock from zero": (rosenbrock, [0, 0], [1, 1], 0),
    "rosenbrock from afar": (rosenbrock, [-120, 100], [1, 1], 0),
    "rosenbrock in 10": (rosenbrock, [0] * 10, [1] * 10, 0),
    "beale": (beale, [1, 1], [3, 0.5], 0),
    "wood": (wood, [-3, -1, -3, -1], [1] * 4, 0),
    "helical valley": (helical_valley, [-1, 0, 0], [1, 0, 0], 0),
    "powell singular": (powell_singular, [3, -1, 0, 1], None, 0),
    "powell badly scaled": (powell_badly_scaled, [0, 1], [1.098159e-5, 9.106146], 0),
    "brown badly scaled": (brown_badly_scaled, [1, 1], [1e6, 2e-6], 0),
    "booth": (booth, [0, 0], [1, 3], 0),
    "himmelblau": (himmelblau, [0, 0], None, 0),
    "camel from its saddle": (camel, [0, 0], None, -1.0316284534898774),
    "quartic": (lambda x: np.sum(x**4), [1000, 1], None, 0),
    "cancelling": (lambda x: np.sum(np.cosh(x) - 1), [1, -2], [0, 0], 0),
}
