"""Problems under the other losses, and the time that fastgd takes on them."""

import functools

import numpy as np

import fastgd

from .regressions import design, flights
from .workloads import problem, stable_rate

# A loss, a design and its shape. Logistic and Poisson fits have a ridge penalty of 1e-4, which is
# GDClassifier's default. The others have none.
GLM_SHAPES = [
    "plain 1000x10",
    "raw 5000x30",
    "correlated 100000x50",
    "plain 10000000x5",
    "raw 1000000x20",
    "plain 200000x100",
    "correlated 20000x500",
    "sparse 200000x2000",
    "words 50000x100000",
]
CASES = [
    *(f"{loss} {shape}" for loss in ("logistic", "poisson") for shape in GLM_SHAPES),
    "logistic flights all",
    *(f"huber {shape}" for shape in ("plain 1000x10", "raw 20000x30", "plain 1000000x10")),
    *(f"quantile {shape}" for shape in ("plain 5000x10", "raw 10000x20", "plain 300000x10")),
]
ALPHA = 1e-4


@functools.lru_cache(maxsize=1)
def fitting_problem(case):
    """Return X, y and a function that makes the estimator, with default settings."""
    loss, kind, shape = case.split()
    if kind == "flights":
        X, delays = flights()
        return X, 1.0 * (delays > 15), fastgd.GDClassifier
    rng, (m, d) = np.random.default_rng(0), map(int, shape.split("x"))
    X = design(kind, m, d, rng)
    z = X @ (rng.standard_normal(d) / (X.std(axis=0) if kind == "raw" else 1))
    z = (z - z.mean()) / z.std()
    if loss == "logistic":
        return X, 1.0 * (rng.logistic(size=m) < 2 * z - 0.5), fastgd.GDClassifier
    if loss == "poisson":
        y = 1.0 * rng.poisson(np.exp(0.5 * z + 0.5))
        return X, y, functools.partial(fastgd.GDRegressor, loss=loss, alpha=ALPHA)
    return X, 2 * z + rng.standard_t(3, m), functools.partial(fastgd.GDRegressor, loss=loss)


def require_losses():
    if not hasattr(fastgd, "losses"):
        raise NotImplementedError  # so that asv skips a commit from before them


class LossOptimum:
    params = CASES
    param_names = ("case",)
    timeout = 300

    def setup(self, case):
        require_losses()
        X, y, make = fitting_problem(case)
        self.fit = functools.partial(make().fit, X, y)
        self.fit()

    def time_fit(self, case):
        self.fit()


class Logistic:
    params = ("500x2", "2000000x10", "200000x100"), ("gradient", "epochs of 1", "epochs of 32")
    param_names = "shape", "work"

    def setup(self, shape, work):
        require_losses()
        X, y = problem(shape)
        y, options = 1.0 * (y > 0), {"loss": "logistic"}
        self.call = functools.partial(fastgd.batch_gradient, X, np.ones(X.shape[1]), y, **options)
        if work != "gradient":
            options |= {"learning_rate": stable_rate(X), "n_epochs": 3}
            size = int(work.split()[-1])
            self.call = functools.partial(fastgd.minibatch_descent, X, y, size, **options)
        self.call()

    def time_call(self, shape, work):
        self.call()
