"""From where a run ended to its result, and whether that may be returned in silence."""

import math
import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._data.dataset import Dataset
from .._data.sufficient_stats import Evaluation
from .._input.convert import FLOAT32, FLOAT64, Array
from .._model.schedule import Schedule
from ..errors import ConvergenceWarning, DivergenceError
from ..result import DescentResult, History
from .options import THETA_LIMIT, Options
from .resume import join_history
from .stopping import has_converged, norm

# A rise in the cost may be rounding, up to these shares of y's variance and mean square.
_ROUNDING = {FLOAT64: (1e-12, 1e-24), FLOAT32: (1e-9, 1e-12)}
_POWER_STEPS = 20


class Ending(NamedTuple):
    """Where a run stopped."""

    theta: Array  # in float64
    n_iterations: int
    evaluation: Evaluation
    previous_norm: float  # of the gradient in the last update, if that took every row
    overflowed: bool
    records: tuple[Array, Array] | None  # theta and cost: those before the end, then a spare
    memory: dict[str, Any]  # for the checkpoint
    settled: bool | None = None  # whether "auto" ended at the optimum, if it could gain no more


def summarise(
    dataset: Dataset, options: Options, ending: Ending, interrupted: bool = False
) -> DescentResult:
    """Return a run's result. In haste, make no pass over rows that are far away."""
    is_rushed = interrupted and dataset.is_blocked
    theta, (cost, gradient) = ending.theta.astype(dataset.dtype), ending.evaluation
    gradient_norm = norm(gradient)
    if not math.isfinite(cost + gradient_norm) and not is_rushed:
        dataset.check_values()
        # float32 sums overflow before theta does
        cost, gradient = options.penalty.add_to(dataset.evaluate(theta), theta)
        gradient_norm = norm(gradient)
    if is_rushed:
        converged = False
    elif options.rate is None and options.tol is None:
        converged = bool(ending.settled)
    else:
        converged = not ending.overflowed and has_converged(
            dataset, options, gradient, gradient_norm
        )
    checkpoint = options.checkpoint | ending.memory
    if dataset.dtype is FLOAT32:
        checkpoint["theta"] = ending.theta.copy()
    return DescentResult(
        theta,
        cost,
        gradient_norm,
        ending.n_iterations,
        converged,
        options.method,
        options.seed,
        _close_history(options, ending, cost) if options.every else None,
        bool(dataset.ones),
        dataset.names,
        False,
        checkpoint,
    )


def judge(dataset: Dataset, options: Options, ending: Ending) -> DescentResult:
    """Return the result, or raise if the run diverged. NumPy's warnings must be off."""
    if ending.overflowed:
        dataset.check_values()
        if options.rate is None:
            raise ValueError(
                f"The optimum's coefficients pass {THETA_LIMIT[dataset.dtype]:.2g}, the limit for "
                f"{dataset.dtype} X. Scale y down, or the smallest columns of X up."
            )
    result = summarise(dataset, options, ending)
    if options.rate is None or not (symptom := _find_divergence(dataset, options, ending, result)):
        return result
    stable = _stable_rate(dataset, options)
    advice = "Standardising the columns usually allows a larger one."
    if isinstance(options.rate, Schedule):
        rate = "under its schedule"
    else:
        rate = f"at learning_rate={options.rate:g}"
        if stable >= options.rate:
            advice = "So noise or an outlier threw this run off, and a smaller rate would damp it."
    raise DivergenceError(
        f"{options.method.capitalize()} descent diverged {rate}: {symptom}. "
        f'A rate of {stable:.2g} is stable on this data. {advice} learning_rate="auto" needs no '
        "tuning. The run so far is in this error's .result.",
        replace(result, converged=False, diverged=True),
    )


def warn_if_short(options: Options, result: DescentResult) -> None:
    """Warn the user's line, two calls above this one's caller, of a goal that was not met."""
    if message := describe_shortfall(options, result):
        warnings.warn(message, ConvergenceWarning, stacklevel=4)


def describe_shortfall(options: Options, result: DescentResult) -> str:
    if result.converged or not options.wants_convergence:
        return ""
    goal = "converge" if options.tol is None else f"reach tol={options.tol:g}"
    if options.rate is not None and options.order:
        advice = (
            'Sampled updates only hover near the optimum: give a length and no tol, or use "auto".'
        )
    elif options.rate is not None:
        advice = 'Allow more updates, raise the learning rate, or use learning_rate="auto".'
    elif result.n_iterations == options.length:
        advice = "Allow more updates, or add a small l2."
    else:
        advice = (
            f"Rounding in {result.theta.dtype} stopped it. Loosen any tol, subtract large means "
            "from the columns, drop nearly collinear ones, or add a small l2."
        )
    return (
        f"{options.method.capitalize()} descent did not {goal} in {result.n_iterations:,} "
        f"updates; the gradient's norm is {result.gradient_norm:.3g}. {advice}"
    )


def _close_history(options: Options, ending: Ending, cost: float) -> History:
    assert ending.records is not None
    thetas, costs = ending.records
    count, every = options.records_before(ending.n_iterations) + 1, options.every
    iteration = (np.arange(count) - -options.start // every) * every
    iteration[-1], costs[count - 1] = ending.n_iterations, cost
    if options.keeps_thetas:
        thetas[count - 1] = ending.theta
    finite = np.isfinite(costs[:count])
    finite[-1] = True
    if count < len(costs) or not finite.all():
        iteration, thetas, costs = iteration[finite], thetas[:count][finite], costs[:count][finite]
    history = History(iteration, iteration / options.per_epoch, thetas, costs)
    if options.earlier is None or not options.keeps_thetas:
        return history
    return join_history(options.earlier, history, options.per_epoch)


def _find_divergence(
    dataset: Dataset, options: Options, ending: Ending, result: DescentResult
) -> str:
    if ending.overflowed:
        limit = THETA_LIMIT[dataset.dtype]
        return f"theta overflowed (past {limit:.2g}) in update {ending.n_iterations + 1:,}"
    mean, variance = dataset.y_moments()
    cost_at_zero = (mean * mean + variance) / 2
    of_variance, of_square = _ROUNDING[dataset.dtype]
    slack = of_variance * variance / 2 + of_square * cost_at_zero

    # A chunk's share of its cost, or of its curvature, is the least that its whole stream has.
    share, stream_cost = options.chunk or (1.0, 0.0)
    is_batch = options.chunk is None or options.method == "batch"

    # Without momentum, a stable batch update never lengthens the gradient. Rounding and
    # momentum can, so confirm it. L1 can hold an unstable run in a cycle, growing or not.
    size, rate, limit = result.gradient_norm, options.rate, 2 * (1 + options.momentum)
    has_grown = size > ending.previous_norm or (
        options.penalty.l1 and ending.previous_norm < np.inf
    )
    if isinstance(rate, float) and is_batch and has_grown and size * size * rate / 4 > slack:
        gradient = ending.evaluation.gradient
        curvature = share * _curvature(dataset, options, gradient, limit / rate / share)
        if rate * curvature > limit * (1 + 1e-12):
            verb = "rising or cycling" if options.penalty.l1 else "rising"
            return f"the cost is {verb}, as it does at any rate above {limit / curvature:.6g}"

    if share * result.cost > 10 * max(share * variance / 2, stream_cost) + slack:
        theta0 = options.checkpoint["theta0"]
        theta0 = np.zeros(dataset.size) if theta0 is None else theta0
        start = dataset.evaluate(theta0).cost + options.penalty.costs(theta0)
        if options.earlier:
            joint = dataset.evaluate(options.theta0).cost + options.penalty.costs(options.theta0)
            if joint > 1.001 * options.earlier.cost:  # the cost itself was changed there
                start = max(start, joint)
        if result.cost > 10 * start + slack and (
            result.cost > 10 * cost_at_zero + slack or dataset.constant_column() is not None
        ):
            return f"the cost rose from {start:.3g} to {result.cost:.3g}"
    return ""


def _curvature(dataset: Dataset, options: Options, direction: Array, goal: float = 0.0) -> float:
    """Return a lower bound on the Hessian's largest eigenvalue, by power iteration.

    It gives up once it grows too slowly to reach the `goal`. Under L1 it leaves out the
    coefficients that are held at 0, which have no part in the direction.
    """
    curvature, l2 = 0.0, options.penalty.strengths(dataset.size)[1]
    moving = direction != 0 if options.penalty.l1 else True
    for steps_left in range(_POWER_STEPS, 0, -1):
        unit = direction.astype(FLOAT64) / norm(direction)
        direction = (dataset.gram_product(unit) + l2 * unit) * moving
        previous, curvature = curvature, norm(direction)
        if not curvature > previous * (1 + 1e-9):
            break
        if previous and curvature * np.power(curvature / previous, steps_left) < goal:
            break
    return curvature


def _stable_rate(dataset: Dataset, options: Options) -> float:
    """Return about half the largest rate that is sure to be stable."""
    if options.order:
        return (1 - options.momentum) / (dataset.largest_row_squares() + options.penalty.l2)
    return 1 / _curvature(dataset, options, np.random.default_rng(0).standard_normal(dataset.size))
