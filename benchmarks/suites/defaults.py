"""The commonest calls, with default settings and on the forms of data that users have."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

import fastgd

from .workloads import call_for, correlated, problem


def _hashed(m, d):
    rng = np.random.default_rng(0)
    return sparse.random_array((m, d), density=20 / d, format="csr", rng=rng), rng.normal(size=m)


def _frame(shape):
    X, y = problem(shape, order="F")
    return pd.DataFrame(X, copy=False), y


def _epochs(X, y):
    return partial(fastgd.stochastic_descent, X, y, learning_rate=1e-4, n_epochs=3)


CALLS = {
    "GDRegressor.fit, 442x10": lambda: partial(fastgd.GDRegressor().fit, *problem("442x10")),
    "GDRegressor.fit, correlated 30000x640 float32": lambda: partial(
        fastgd.GDRegressor().fit, *correlated(30_000, 640, "float32")
    ),
    "batch_descent, auto, 442x10": lambda: partial(fastgd.batch_descent, *problem("442x10")),
    "batch_descent, 20000x700": lambda: call_for(fastgd, "batch_descent", *problem("20000x700")),
    "stochastic_descent, frame 100000x150": lambda: _epochs(*_frame("100000x150")),
    "stochastic_descent, sparse 200000x2000000": lambda: _epochs(*_hashed(200_000, 2_000_000)),
}


class Defaults:
    params = (list(CALLS),)
    param_names = ("call",)
    timeout = 300

    def setup(self, name):
        self.call = CALLS[name]()
        self.call()

    def time_call(self, name):
        self.call()
