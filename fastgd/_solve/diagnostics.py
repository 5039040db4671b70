"""Whether a run may return in silence: the errors and warnings for one that failed."""

import math
from dataclasses import replace

import numpy as np

from .._input.convert import FLOAT32, FLOAT64
from .._model.schedule import Schedule
from ..errors import DivergenceError
from ..losses import Softmax
from ..optimizers import PLAIN
from ..result import DescentResult
from .curvature import stable_rate
from .least_squares.stability import describe_instability
from .options import THETA_LIMIT, Options
from .problem import Problem
from .results import Ending, build_result

# A rise in the cost may be rounding, up to these shares of the best constant's cost and of zero's.
_ROUNDING = {FLOAT64: (1e-12, 1e-24), FLOAT32: (1e-9, 1e-12)}
_RISE = 10  # the factor by which the cost must have risen, to count as divergence


def conclude(problem: Problem, options: Options, ending: Ending) -> DescentResult:
    """Return the result, or raise if the run diverged. NumPy's warnings must be off."""
    dtype = problem.dataset.dtype
    if ending.overflowed:
        problem.dataset.check_values()
        if options.rate is None:
            raise ValueError(
                f"The optimum's coefficients pass {THETA_LIMIT[dtype]:.2g}, the limit for "
                f"{dtype} X. Scale y down, or the smallest columns of X up."
            )
    result = build_result(problem, options, ending)
    if options.rate is None or not (symptom := _find_divergence(problem, options, ending, result)):
        return result
    rate = (
        "under its schedule"
        if isinstance(options.rate, Schedule)
        else f"at learning_rate={options.rate:g}"
    )
    raise DivergenceError(
        f"{options.method.capitalize()} descent diverged {rate}: {symptom}. "
        f'{_advise_rate(problem, options)} learning_rate="auto" needs no tuning. '
        "The run so far is in this error's .result.",
        replace(result, converged=False, diverged=True),
    )


def _advise_rate(problem: Problem, options: Options) -> str:
    if not problem.loss.is_smooth or options.rule.is_adaptive:  # no rate is known to be stable
        return "Lower the rate, or standardise the columns."
    stable = stable_rate(problem, options)
    advice = "Standardising the columns usually allows a larger one."
    if isinstance(options.rate, float) and stable >= options.rate:
        advice = "So noise or an outlier threw this run off, and a smaller rate would damp it."
        if problem.loss.is_exponential:
            advice = "Far from it, exp(z) is steeper. Lower the rate, or start nearer the optimum."
    where = "on this data" if problem.loss.is_identity else "near the best constant"
    return f"A rate of {stable:.2g} is stable {where}. {advice}"


def is_earlier_epoch(result: DescentResult) -> bool:
    """Return whether `patience` chose a theta from before the run's end."""
    return result.best_iteration not in (None, result.n_iterations)


def describe_shortfall(options: Options, result: DescentResult) -> str:
    """Return the warning for a run that was to converge and did not, and otherwise ""."""
    if (result.checkpoint or {}).get("is_unbounded"):
        other = "y is 0 for all of a group"
        if isinstance(result.loss, Softmax):
            other = "a class from 0 to k - 1 has no rows, whose intercept no penalty holds"
        return (
            f"The {result.loss.name} loss has no finite optimum on this data: the cost keeps "
            "falling as some coefficients grow. That happens when the classes can be separated, or "
            f"when {other}. The cost is at its limit, but those coefficients are "
            "arbitrary. Add an l2 penalty (an estimator's alpha) to fix them."
        )
    is_chosen = result.stopped_by or is_earlier_epoch(result)
    if result.converged or is_chosen or not options.wants_convergence:
        return ""
    goal = "converge" if options.tol is None else f"reach tol={options.tol:g}"
    has_moved = result.n_iterations > options.start
    if (
        has_moved
        and isinstance(options.rate, Schedule)
        and not options.rate.rate(result.n_iterations - 1)
    ):
        advice = "The schedule's rate has fallen to 0: give n_iterations or n_epochs, and no tol."
    elif options.rate is not None and options.order:
        advice = (
            'Sampled updates only hover near the optimum: give n_epochs and no tol, or use "auto".'
        )
    elif not result.loss.is_smooth and (options.rate is not None or options.tol is not None):
        advice = 'A loss with a kink has no small gradient at its optimum: use "auto" with no tol.'
    elif options.rule.is_adaptive:
        advice = (
            f"{options.rule.name} can hover near the optimum: give a schedule that falls, give "
            'n_iterations and no tol, or use "auto" with no optimizer.'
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


def _find_divergence(
    problem: Problem, options: Options, ending: Ending, result: DescentResult
) -> str:
    """Return the symptom if the run diverged, and otherwise ""."""
    dataset, baseline = problem.dataset, problem.baseline
    if ending.overflowed:
        limit = THETA_LIMIT[dataset.dtype]
        return f"theta overflowed (past {limit:.2g}) in update {result.n_iterations + 1:,}"
    if not math.isfinite(result.cost):
        return "the cost overflowed"
    of_constant, of_zero = _ROUNDING[dataset.dtype]
    slack = of_constant * baseline.cost + of_zero * baseline.cost_at_zero

    # A chunk of one batch is no evidence against a stream of sampled updates.
    if problem.loss.is_quadratic and (options.chunk is None or options.method == "batch"):
        norms = ending.point.previous_norm, result.gradient_norm
        if symptom := describe_instability(
            problem, options, ending.evaluation.gradient, norms, slack
        ):
            return symptom

    # A stream's cost is at least this chunk's, times its share of the rows.
    share, stream_cost = options.chunk or (1.0, 0.0)
    # At a stable rate, batch descent on a smooth loss never raises the cost. Other losses have no
    # test of their curvature, so for them any rise counts.
    is_monotone = options.order is None and options.chunk is None and options.rule == PLAIN
    is_strict = is_monotone and problem.loss.is_smooth and not problem.loss.is_quadratic
    rise = 1.001 if is_strict and isinstance(options.rate, float) else _RISE
    if not share * result.cost > rise * max(share * baseline.cost, stream_cost) + slack:
        return ""
    theta0 = options.checkpoint["theta0"]
    start = problem.evaluate(np.zeros(dataset.size) if theta0 is None else theta0).cost
    if options.earlier:
        resumed = problem.evaluate(options.theta0).cost
        if resumed > 1.001 * options.earlier.cost or rise < _RISE:  # the problem may have changed
            start = max(start, resumed)
    if result.cost > rise * start + slack and (
        result.cost > rise * baseline.cost_at_zero + slack or dataset.constant_column() is not None
    ):
        return f"the cost rose from {start:.3g} to {result.cost:.3g}"
    return ""
