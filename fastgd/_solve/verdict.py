"""From where a run ended to its result, and whether that may be returned in silence."""

import math
import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._data.convert import FLOAT32, FLOAT64, Array
from .._data.table import Evaluation, Table
from ..errors import ConvergenceWarning, DivergenceError
from ..result import DescentResult, History
from .options import THETA_LIMIT, Options
from .stopping import has_converged, norm

# A rise in the cost may be rounding, up to these shares of y's variance and mean square.
_ROUNDING = {FLOAT64: (1e-12, 1e-24), FLOAT32: (1e-9, 1e-12)}
_POWER_STEPS = 20


class Ending(NamedTuple):
    """Where a run stopped."""

    theta: Array  # in X's dtype
    n_iterations: int
    evaluation: Evaluation
    previous_norm: float  # of the gradient in the last update, if that took every row
    overflowed: bool
    records: tuple[Array, Array] | None  # theta and cost: those before the end, then a spare


def summarise(table: Table, options: Options, ending: Ending) -> DescentResult:
    cost, gradient = ending.evaluation
    gradient_norm = norm(gradient)
    if not math.isfinite(cost + gradient_norm):
        table.require_sound()
        cost, gradient = table.evaluate(ending.theta)  # float32 sums overflow before theta does
        gradient_norm = norm(gradient)
    return DescentResult(
        ending.theta,
        cost,
        gradient_norm,
        ending.n_iterations,
        not ending.overflowed and has_converged(table, options, gradient, gradient_norm),
        options.method,
        options.seed,
        _close_history(options, ending, cost) if options.every else None,
        bool(table.ones),
        table.names,
    )


def judge(table: Table, options: Options, ending: Ending) -> DescentResult:
    """Return the result, raising if the run diverged and warning if it fell short.

    Call it with NumPy's floating-point warnings off, two calls below the user's.
    """
    if ending.overflowed:
        table.require_sound()
    result = summarise(table, options, ending)
    if symptom := _find_divergence(table, options, ending, result):
        stable = _stable_rate(table, options)
        advice = "Standardising the columns usually allows a larger one."
        if stable >= options.rate:
            advice = "So noise or an outlier threw this run off, and a smaller rate would damp it."
        raise DivergenceError(
            f"{options.method.capitalize()} descent diverged at learning_rate={options.rate:g}: "
            f"{symptom}. A rate of {stable:.2g} is stable on this data. {advice} "
            "The run so far is in this error's .result.",
            replace(result, converged=False, diverged=True),
        )
    if options.wants_convergence and not result.converged:
        goal = "converge" if options.tol is None else f"reach tol={options.tol:g}"
        advice = "Allow more updates, raise the learning rate, or standardise the columns."
        if options.order:
            advice = (
                "At a constant rate, sampled updates only hover near the optimum: "
                "give a length and no tol, or use batch_descent."
            )
        warnings.warn(
            f"{options.method.capitalize()} descent did not {goal} in {result.n_iterations:,} "
            f"updates; the gradient's norm is {result.gradient_norm:.3g}. {advice}",
            ConvergenceWarning,
            stacklevel=4,
        )
    return result


def _close_history(options: Options, ending: Ending, cost: float) -> History:
    assert ending.records is not None
    thetas, costs = ending.records
    iteration = np.arange(-(-ending.n_iterations // options.every) + 1) * options.every
    count = len(iteration)
    iteration[-1], thetas[count - 1], costs[count - 1] = ending.n_iterations, ending.theta, cost
    finite = np.isfinite(costs[:count])
    if count < len(costs) or not finite.all():
        iteration, thetas, costs = iteration[finite], thetas[:count][finite], costs[:count][finite]
    return History(iteration, iteration / options.per_epoch, thetas, costs)


def _find_divergence(table: Table, options: Options, ending: Ending, result: DescentResult) -> str:
    if ending.overflowed:
        limit = THETA_LIMIT[table.X.dtype]
        return f"theta overflowed (past {limit:.2g}) in update {ending.n_iterations + 1:,}"
    mean, variance = table.y_moments()
    cost_at_zero = (mean * mean + variance) / 2
    of_variance, of_square = _ROUNDING[table.X.dtype]
    slack = of_variance * variance / 2 + of_square * cost_at_zero

    # A stable batch update never lengthens the gradient. Rounding can, so confirm it.
    size = result.gradient_norm
    if size > ending.previous_norm and size * size * options.rate / 4 > slack:
        curvature = _curvature(table, ending.evaluation.gradient)
        if options.rate * curvature > 2 * (1 + 1e-12):
            return f"the cost is rising, as it does at any rate above {2 / curvature:.6g}"

    if result.cost > 10 * variance / 2 + slack:
        start = table.evaluate(options.theta0).cost
        if result.cost > 10 * start + slack and (
            result.cost > 10 * cost_at_zero + slack or table.constant_column() is not None
        ):
            return f"the cost rose from {start:.3g} to {result.cost:.3g}"
    return ""


def _curvature(table: Table, direction: Array) -> float:
    """Return a lower bound on the Hessian's largest eigenvalue, by power iteration."""
    curvature = 0.0
    direction = direction.astype(FLOAT64)
    for _ in range(_POWER_STEPS):
        direction = table.curve(direction / norm(direction))
        previous, curvature = curvature, norm(direction)
        if not curvature > previous * (1 + 1e-9):
            break
    return curvature


def _stable_rate(table: Table, options: Options) -> float:
    """Return about half the largest rate that is sure to be stable."""
    if options.order:
        return 1 / table.largest_row_squares()
    return 1 / _curvature(table, np.random.default_rng(0).standard_normal(table.size))
