"""Other libraries' L-BFGS for softmax, each stopped the moment that its cost reaches a goal.

Each function returns the seconds that this took, or inf if it gave up or passed a limit.
"""

import math
import time
import warnings
from unittest import mock

import numpy as np
import torch
from scipy import optimize, sparse
from sklearn.linear_model import LogisticRegression

MOST_ITERATIONS = 100_000


class _Stop(Exception):
    pass


def _time(run, goal, limit):
    began, reached = time.perf_counter(), []

    def watch(cost):
        seconds = time.perf_counter() - began
        reached.extend([seconds] * bool(cost <= goal))
        if reached or seconds > limit:
            raise _Stop

    try:
        with warnings.catch_warnings(action="ignore"):
            run(watch)
    except _Stop:
        pass
    return reached[0] if reached else math.inf


def scikit_learn(X, y, alpha, goal, limit):
    minimize = optimize.minimize

    def run(watch):
        def watched(*args, **options):
            options["options"] |= {"ftol": 0, "maxfun": MOST_ITERATIONS}
            options["callback"] = lambda intermediate_result: watch(intermediate_result.fun)
            return minimize(*args, **options)

        with mock.patch.object(optimize, "minimize", watched):
            LogisticRegression(alpha=alpha * len(y), tol=0, max_iter=MOST_ITERATIONS).fit(X, y)

    return _time(run, goal, limit)


def _tensor(X):
    if not sparse.issparse(X):
        return torch.from_numpy(X)
    X = X.tocsr()
    return torch.sparse_csr_tensor(X.indptr, X.indices, X.data, X.shape, check_invariants=False)


def pytorch(X, y, alpha, goal, limit):
    """The gradient is written out, which is quicker than autograd, above all for sparse X."""

    def run(watch):
        rows, columns, labels = _tensor(X), _tensor(X.T), torch.from_numpy(y.astype(np.int64))
        coef = torch.zeros(X.shape[1], y.max() + 1, dtype=rows.dtype)
        intercept, places = torch.zeros(y.max() + 1, dtype=rows.dtype), torch.arange(len(y))

        def closure():
            logs = torch.log_softmax(rows @ coef + intercept, dim=1)
            cost = -logs[places, labels].double().mean() + alpha / 2 * coef.double().square().sum()
            watch(cost.item())
            derivatives = logs.exp_()
            derivatives[places, labels] -= 1
            coef.grad = (columns @ derivatives).div_(len(y)).add_(coef, alpha=alpha)
            intercept.grad = derivatives.mean(dim=0)
            return cost

        options = {"tolerance_grad": 0, "tolerance_change": 0, "line_search_fn": "strong_wolfe"}
        memory = 10 if sparse.issparse(X) else 100
        torch.optim.LBFGS(
            [coef, intercept], max_iter=MOST_ITERATIONS, history_size=memory, **options
        ).step(closure)

    return _time(run, goal, limit)


SOFTMAX_PEERS = {"LogisticRegression": scikit_learn, "PyTorch": pytorch}
