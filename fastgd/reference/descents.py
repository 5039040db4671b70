"""The three descents, as one loop."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from itertools import count, islice, repeat
from typing import Any

import numpy as np

from .. import descents as compiled
from .._input.convert import Array
from .._kernels.sampling.order import list_rows
from .._model.loss import Evaluation
from .._model.schedule import Schedule
from .._solve.descent import descend
from .._solve.diagnostics import conclude
from .._solve.early_stopping import EarlyStopping
from .._solve.given_rate import describe_updates
from .._solve.monitors import progress_bar
from .._solve.options import THETA_LIMIT, Arguments, Options
from .._solve.problem import Problem
from .._solve.results import Ending, build_result
from .._solve.solver import Point, Status
from .._solve.stopping import norm, stopping_test
from ..losses import Softmax
from ..result import DescentResult
from .auto import AutoSteps
from .interface import same_interface
from .newton import NewtonSteps, SoftmaxSteps
from .problem import Rows, open_rows, plain, rows_of, smallest_subgradient
from .targets import EachTarget, Steps


def run_descent(problem: Problem, options: Options) -> DescentResult:
    dataset, penalty, rate, rule = problem.dataset, problem.penalty, options.rate, options.rule
    data, (l1, l2) = rows_of(dataset, problem.loss), penalty.strengths(dataset.size)
    theta, made = options.theta0, options.start  # in float64, as float32 would lose small steps
    stored = options.solver_checkpoint()
    slots = [0 * theta if stored.get(name) is None else stored[name] for name in rule.slots]
    step = np.float64(rate if isinstance(rate, float) else 0)
    thetas: list[Array] = []
    costs: list[float] = []
    held_out: list[float] = []
    validation, early_stopping = options.validation, EarlyStopping(problem, options)
    offset, is_watched = options.rule_updates(made) - made, options.patience or options.callback
    auto: Steps | None = None
    previous, overflowed, limit = None, False, THETA_LIMIT[dataset.dtype]

    def evaluate(theta: Array) -> Evaluation:
        smooth = data.gradient(theta) + l2 * theta
        cost = data.cost(theta) + float(penalty.costs(theta))
        return Evaluation(cost, smallest_subgradient(theta, smooth, l1, penalty.positive))

    def ending() -> Ending:
        points = np.array([*thetas, theta], dataset.dtype)
        records = points, np.array([[*costs, 0.0], [*held_out, 0.0]])
        before = np.inf if options.order or previous is None else norm(evaluate(previous).gradient)
        point = Point(made, theta, auto.status if auto else Status.RUNNING, None, before)
        checkpoint = dict(zip(rule.slots, slots, strict=True))
        name = auto.name if auto else describe_updates(options)
        return Ending(point, evaluate(theta), checkpoint, records, overflowed, name)

    def should_stop(gradient: Array) -> bool:
        if auto and (auto.status.is_final or options.tol is None):
            return auto.status.is_final
        if options.order and made == options.start:
            return False
        return test.holds(evaluate(theta).gradient if options.order or penalty.l1 else gradient)

    with (
        np.errstate(all="ignore"),
        progress_bar(options) if options.progress else nullcontext() as bar,
    ):
        if rate is None:
            auto = _auto_steps(problem, options)
            data = data._replace(loss=problem.loss)  # now with any delta
        if options.wants_convergence:
            test = stopping_test(problem, options)
        try:
            for batch in islice(_batches(data, options), options.length - made):
                gradient = batch.gradient(theta)
                if penalty.l2:
                    gradient = gradient + l2 * theta
                is_tested = options.wants_convergence and made % options.per_epoch == 0
                if is_tested and should_stop(gradient):
                    break

                if auto:
                    updated, new_slots = auto.step(theta, batch, made), slots
                else:
                    if isinstance(rate, Schedule):
                        step = np.float64(rate.rate(made))
                    # Without momentum or L1, this is theta - step * gradient.
                    updated, new_slots = rule.update(
                        offset + made + 1, theta, gradient, slots, step, l1 if penalty.l1 else None
                    )
                    updated = penalty.project(updated)

                if not float(updated.dot(updated)) <= limit * limit and not norm(updated) <= limit:
                    overflowed = True
                    break
                if options.every and made % options.every == 0:
                    thetas.append(theta)
                    costs.append(data.cost(theta) + penalty.costs(theta))
                    held_out.append(validation(data.loss, theta[None])[0] if validation else 0.0)
                previous, theta, slots, made = theta, updated, new_slots, made + 1
                if bar is not None:
                    bar.update()
                if is_watched and early_stopping.stops(made, theta, ending):
                    break
        except KeyboardInterrupt as interrupt:
            interrupt.result = build_result(problem, options, ending())  # type: ignore[attr-defined]
            raise
        return early_stopping.finish(conclude(problem, options, last := ending()), last.point)


def _auto_steps(problem: Problem, options: Options) -> Steps:
    dataset, loss = problem.dataset, problem.loss
    if dataset.n_outputs > 1 and not isinstance(loss, Softmax):
        return EachTarget(problem, options, _auto_steps)
    kind = (
        AutoSteps if loss.is_quadratic else SoftmaxSteps if dataset.n_outputs > 1 else NewtonSteps
    )
    return kind(problem, options, rows_of(dataset, loss), plain(dataset).y)


def _batches(data: Rows, options: Options) -> Iterator[Rows]:
    """Yield the rows of each update from the run's start, for ever."""
    order = options.order
    if order is None:
        yield from repeat(data)
        return
    X, y, weights, loss = data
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
                    loss,
                )
        skipped = 0


def _descent(method: str) -> Callable[..., DescentResult]:
    def run(
        X: Any, y: Any, fit_intercept: Any, n_threads: Any, sample_weight: Any, **given: Any
    ) -> DescentResult:
        dataset = open_rows(X, y, fit_intercept, n_threads, sample_weight)
        return descend(dataset, Arguments(method, **given), run_descent, open_rows, stacklevel=4)

    return run


batch_descent = same_interface(compiled.batch_descent, _descent("batch"))
stochastic_descent = same_interface(compiled.stochastic_descent, _descent("stochastic"))
minibatch_descent = same_interface(compiled.minibatch_descent, _descent("minibatch"))
