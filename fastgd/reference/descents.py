"""The three descents and their gradients."""

from collections.abc import Iterator
from itertools import count, islice, repeat
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._data.dataset import Dataset, with_ones
from .._data.sufficient_stats import Evaluation
from .._input.checks import check_row, check_selection, check_theta, check_threads
from .._input.convert import Array
from .._kernels.sampling.order import list_rows
from .._model.penalty import check_penalty
from .._model.schedule import Rate, Schedule
from .._solve.diagnostics import Ending, judge, summarise, warn_if_short
from .._solve.options import THETA_LIMIT, Options, check_options
from .._solve.progress import progress_bar
from .._solve.stopping import norm, stopping_test
from ..descents import Recording, Sampling, Seed
from ..gradients import Gradient
from ..result import DescentResult
from .auto import AutoSteps
from .problem import Rows, smallest_subgradient, soft_threshold


def _descend(method: str, given: dict[str, Any]) -> DescentResult:
    dataset = _check(*(given[k] for k in ("X", "y", "fit_intercept", "n_threads", "sample_weight")))
    options = check_options(dataset, method, given)
    data = _rows(dataset)
    rate, momentum, penalty = options.rate, options.momentum, options.penalty
    l1, l2 = penalty.strengths(dataset.size)
    theta, made = options.theta0, options.start  # in float64, as float32 would lose small steps
    velocity = options.kept("velocity") if momentum else None
    velocity = np.zeros(dataset.size) if velocity is None else velocity
    step = np.float64(rate if isinstance(rate, float) else 0)
    thetas: list[Array] = []
    costs: list[float] = []
    previous, auto, overflowed, limit = None, None, False, THETA_LIMIT[dataset.dtype]

    def evaluate(theta: Array) -> Evaluation:
        smooth = data.gradient(theta) + l2 * theta
        cost = data.cost(theta) + float(penalty.costs(theta))
        return Evaluation(cost, smallest_subgradient(theta, smooth, l1))

    def ending() -> Ending:
        records = np.array([*thetas, theta], dataset.dtype), np.array([*costs, 0.0])
        before = np.inf if options.order or previous is None else norm(evaluate(previous).gradient)
        memory = {"velocity": velocity if momentum else None}
        settled = auto.settled if auto else None
        return Ending(theta, made, evaluate(theta), before, overflowed, records, memory, settled)

    def should_stop(gradient: Array) -> bool:
        if auto and (auto.settled is not None or options.tol is None):
            return auto.settled is not None
        if options.order and made == options.start:
            return False
        return test.holds(evaluate(theta).gradient if options.order or penalty.l1 else gradient)

    with np.errstate(all="ignore"), progress_bar(options) as report:
        auto = AutoSteps(dataset, options, data) if rate is None else None
        if options.wants_convergence:
            test = stopping_test(dataset, options)
        try:
            for batch in islice(_batches(data, options), options.length - made):
                gradient = batch.gradient(theta)
                if penalty.l2:
                    gradient = gradient + l2 * theta
                is_tested = options.wants_convergence and made % options.per_epoch == 0
                if is_tested and should_stop(gradient):
                    break

                if auto:
                    updated, direction = auto.step(theta, batch, made), velocity
                else:
                    if isinstance(rate, Schedule):
                        step = np.float64(rate.rate(made))
                    direction = momentum * velocity + gradient if momentum else gradient
                    updated = theta - step * direction
                    if penalty.l1:
                        updated = soft_threshold(updated, step * l1 / (1 - momentum))

                squares = float(updated.dot(updated))
                if not squares <= limit * limit and not norm(updated) <= limit:
                    overflowed = True
                    break
                if options.every and made % options.every == 0:
                    thetas.append(theta)
                    costs.append(data.cost(theta) + penalty.costs(theta))
                previous, theta, velocity, made = theta, updated, direction, made + 1
                if report:
                    report(made)
        except KeyboardInterrupt as interrupt:
            interrupt.result = summarise(dataset, options, ending())  # type: ignore[attr-defined]
            raise
        result = judge(dataset, options, ending())
    warn_if_short(options, result)
    return result


def _batches(data: Rows, options: Options) -> Iterator[Rows]:
    """Yield the rows of each update from the run's start, for ever."""
    order = options.order
    if order is None:
        yield from repeat(data)
        return
    X, y, weights = data
    is_dense = isinstance(X, np.ndarray)
    X = np.ascontiguousarray(X) if is_dense else X  # or each `take` would copy all of it
    size = order.batch_size
    chunk = size * min(options.length, max(1, 8192 // size))  # rows to list at a time
    epoch, skipped = divmod(options.start, options.per_epoch)
    for epoch_start in count(epoch * order.epoch_size, order.epoch_size):
        for done in range(skipped * size, order.epoch_size, chunk):
            rows = list_rows(order, epoch_start + done, min(chunk, order.epoch_size - done))
            targets = y[rows]
            for i in range(0, len(rows), size):
                some = rows[i : i + size]
                yield Rows(
                    X.take(some, axis=0) if is_dense else X[some],
                    targets[i : i + size],
                    None if weights is None else weights[some],
                )
        skipped = 0


def _check(
    X: Any, y: Any, fit_intercept: Any, n_threads: Any, sample_weight: Any = None
) -> Dataset:
    check_threads(n_threads)
    return Dataset(X, y, fit_intercept, sample_weight)


def _rows(dataset: Dataset) -> Rows:
    X = with_ones(dataset.X) if dataset.ones else dataset.X
    return Rows(X, dataset.y.astype(X.dtype, copy=False), dataset.weights)


def batch_gradient(
    X: ArrayLike, theta: ArrayLike, y: ArrayLike, *, n_threads: int | None = None
) -> Gradient:
    """Return ``X.T @ (X @ theta - y) / m``, as `fastgd.batch_gradient` does."""
    dataset = _check(X, y, False, n_threads)
    theta = check_theta(theta, "theta", dataset.d)
    return _rows(dataset).gradient(theta.reshape(-1)).reshape(theta.shape)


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
        X, y, chosen = check_selection(X, y, rows)
        if chosen is not None:
            X, y = np.asarray(X)[chosen], y[chosen]
    return batch_gradient(X, theta, y, n_threads=n_threads)


def cost(
    X: ArrayLike,
    theta: ArrayLike,
    y: ArrayLike,
    *,
    fit_intercept: bool = False,
    sample_weight: ArrayLike | None = None,
    l1: float = 0.0,
    l2: float = 0.0,
    n_threads: int | None = None,
) -> float:
    """Return ``‖X @ theta - y‖² / 2m`` and any penalties, as `fastgd.cost` does."""
    dataset = _check(X, y, fit_intercept, n_threads, sample_weight)
    theta = check_theta(theta, "theta", dataset.d, bool(dataset.ones)).reshape(-1)
    return _rows(dataset).cost(theta) + float(check_penalty(l1, l2, dataset.ones).costs(theta))


def batch_descent(
    X: ArrayLike,
    y: ArrayLike,
    *,
    learning_rate: Rate = "auto",
    n_iterations: int | None = None,
    n_epochs: int | None = None,
    tol: float | None = None,
    theta0: ArrayLike | None = None,
    fit_intercept: bool = False,
    history: Recording = False,
    n_threads: int | None = None,
    progress: bool = False,
    sample_weight: ArrayLike | None = None,
    l1: float = 0.0,
    l2: float = 0.0,
    momentum: float = 0.0,
    resume: DescentResult | None = None,
) -> DescentResult:
    """Descend over all rows, as `fastgd.batch_descent` does."""
    return _descend("batch", locals())


def stochastic_descent(
    X: ArrayLike,
    y: ArrayLike,
    *,
    learning_rate: Rate = "auto",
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
    sample_weight: ArrayLike | None = None,
    l1: float = 0.0,
    l2: float = 0.0,
    momentum: float = 0.0,
    resume: DescentResult | None = None,
) -> DescentResult:
    """Descend one row at a time, as `fastgd.stochastic_descent` does."""
    return _descend("stochastic", locals())


def minibatch_descent(
    X: ArrayLike,
    y: ArrayLike,
    batch_size: int = 32,
    *,
    learning_rate: Rate = "auto",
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
    sample_weight: ArrayLike | None = None,
    l1: float = 0.0,
    l2: float = 0.0,
    momentum: float = 0.0,
    resume: DescentResult | None = None,
) -> DescentResult:
    """Descend a few rows at a time, as `fastgd.minibatch_descent` does."""
    return _descend("minibatch", locals())
