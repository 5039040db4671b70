"""The three descents and their gradients."""

from collections.abc import Iterator
from itertools import count, islice, repeat
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._data.checks import check_data, check_row, check_rows, check_theta, check_threads
from .._data.convert import Array
from .._data.table import Evaluation, Table
from .._kernels.order import list_rows
from .._solve.options import THETA_LIMIT, Options, check_options
from .._solve.progress import progress_bar
from .._solve.stopping import norm, stopping_test
from .._solve.verdict import Ending, judge, summarise
from ..descents import Recording, Sampling, Seed
from ..gradients import Gradient
from ..result import DescentResult


def _gradient(X: Array, theta: Array, y: Array) -> Array:
    return (X.dot(theta.astype(X.dtype, copy=False)) - y).dot(X) / len(y)


def _cost(X: Array, theta: Array, y: Array) -> float:
    residuals = (X.dot(theta.astype(X.dtype, copy=False)) - y).astype(np.float64, copy=False)
    return float(residuals.dot(residuals)) / (2 * len(y))


def _descend(method: str, given: dict[str, Any]) -> DescentResult:
    table = _check(given["X"], given["y"], given["fit_intercept"], given["n_threads"])
    options = check_options(table, method, given)
    X, y = _arrays(table)
    if options.order:
        X = np.ascontiguousarray(X)  # or each `take` would copy all of it
    theta, made = options.theta0.astype(np.float64), 0  # float32 would lose small steps
    thetas: list[Array] = []
    costs: list[float] = []
    rate = np.float64(options.rate)
    last_gradient, overflowed, limit = None, False, THETA_LIMIT[X.dtype]

    def ending() -> Ending:
        records = np.array([*thetas, theta], X.dtype), np.array([*costs, 0.0])
        evaluation = Evaluation(_cost(X, theta, y), _gradient(X, theta, y))
        previous_norm = np.inf if options.order or last_gradient is None else norm(last_gradient)
        return Ending(theta.astype(X.dtype), made, evaluation, previous_norm, overflowed, records)

    with np.errstate(all="ignore"), progress_bar(options) as report:
        test = stopping_test(table, options) if options.wants_convergence else None
        try:
            for X_batch, y_batch in islice(_batches(X, y, options), options.length):
                gradient = _gradient(X_batch, theta, y_batch)
                if test and made % options.per_epoch == 0 and (made or not options.order):
                    over_all_rows = _gradient(X, theta, y) if options.order else gradient
                    if test.holds(over_all_rows):
                        break

                updated = theta - rate * gradient

                squares = float(updated.dot(updated))
                if not squares <= limit * limit and not norm(updated) <= limit:
                    overflowed = True
                    break
                if options.every and made % options.every == 0:
                    thetas.append(theta)
                    costs.append(_cost(X, theta, y))
                theta, made, last_gradient = updated, made + 1, gradient
                if report:
                    report(made)
        except KeyboardInterrupt as interrupt:
            interrupt.result = summarise(table, options, ending())  # type: ignore[attr-defined]
            raise
        return judge(table, options, ending())


def _batches(X: Array, y: Array, options: Options) -> Iterator[tuple[Array, Array]]:
    """Yield the rows of each update, for ever."""
    order = options.order
    if order is None:
        yield from repeat((X, y))
        return
    size = order.batch_size
    chunk = size * min(options.length, max(1, 8192 // size))  # rows to list at a time
    for epoch_start in count(0, order.epoch_size):
        for done in range(0, order.epoch_size, chunk):
            rows = list_rows(order, epoch_start + done, min(chunk, order.epoch_size - done))
            targets = y[rows]
            for i in range(0, len(rows), size):
                yield X.take(rows[i : i + size], axis=0), targets[i : i + size]


def _check(X: ArrayLike, y: ArrayLike, fit_intercept: bool, n_threads: int | None) -> Table:
    check_threads(n_threads)
    return Table(X, y, fit_intercept)


def _arrays(table: Table) -> tuple[Array, Array]:
    """Return X, after a column of ones if there is an intercept, and y in X's dtype."""
    X = np.insert(table.X, 0, 1, axis=1) if table.ones else table.X
    return X, table.y.astype(X.dtype, copy=False)


def batch_gradient(
    X: ArrayLike, theta: ArrayLike, y: ArrayLike, *, n_threads: int | None = None
) -> Gradient:
    """Return ``X.T @ (X @ theta - y) / m``, as `fastgd.batch_gradient` does."""
    X, y = _arrays(_check(X, y, False, n_threads))
    theta = check_theta(theta, "theta", X.shape[1])
    return _gradient(X, theta.reshape(-1), y).reshape(theta.shape)


def stochastic_gradient(x: ArrayLike, theta: ArrayLike, y: ArrayLike) -> Gradient:
    """Return ``(x @ theta - y) * x``, as `fastgd.stochastic_gradient` does."""
    row, target = check_row(x, y)
    return batch_gradient(row, theta, target)


def minibatch_gradient(
    X: ArrayLike,
    theta: ArrayLike,
    y: ArrayLike,
    rows: ArrayLike | slice | None = None,
    *,
    n_threads: int | None = None,
) -> Gradient:
    """Return the mean gradient of some rows, as `fastgd.minibatch_gradient` does."""
    if rows is not None:
        X, y = check_data(X, y)
        chosen = rows if isinstance(rows, slice) else check_rows(rows, len(X))
        X, y = X[chosen], y[chosen]
    return batch_gradient(X, theta, y, n_threads=n_threads)


def cost(
    X: ArrayLike,
    theta: ArrayLike,
    y: ArrayLike,
    *,
    fit_intercept: bool = False,
    n_threads: int | None = None,
) -> float:
    """Return ``‖X @ theta - y‖² / 2m``, as `fastgd.cost` does."""
    table = _check(X, y, fit_intercept, n_threads)
    theta = check_theta(theta, "theta", table.d, bool(table.ones))
    X, y = _arrays(table)
    return _cost(X, theta.reshape(-1), y)


def batch_descent(
    X: ArrayLike,
    y: ArrayLike,
    *,
    learning_rate: float,
    n_iterations: int | None = None,
    n_epochs: int | None = None,
    tol: float | None = None,
    theta0: ArrayLike | None = None,
    fit_intercept: bool = False,
    history: Recording = False,
    n_threads: int | None = None,
    progress: bool = False,
) -> DescentResult:
    """Descend over all rows, as `fastgd.batch_descent` does."""
    return _descend("batch", locals())


def stochastic_descent(
    X: ArrayLike,
    y: ArrayLike,
    *,
    learning_rate: float,
    n_iterations: int | None = None,
    n_epochs: int | None = None,
    tol: float | None = None,
    theta0: ArrayLike | None = None,
    fit_intercept: bool = False,
    sampling: Sampling = "shuffle",
    rng: Seed = None,
    history: Recording = False,
    n_threads: int | None = None,
    progress: bool = False,
) -> DescentResult:
    """Descend one row at a time, as `fastgd.stochastic_descent` does."""
    return _descend("stochastic", locals())


def minibatch_descent(
    X: ArrayLike,
    y: ArrayLike,
    batch_size: int = 32,
    *,
    learning_rate: float,
    n_iterations: int | None = None,
    n_epochs: int | None = None,
    tol: float | None = None,
    theta0: ArrayLike | None = None,
    fit_intercept: bool = False,
    sampling: Sampling = "shuffle",
    rng: Seed = None,
    history: Recording = False,
    n_threads: int | None = None,
    progress: bool = False,
) -> DescentResult:
    """Descend a few rows at a time, as `fastgd.minibatch_descent` does."""
    return _descend("minibatch", locals())
