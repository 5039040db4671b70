"""From where `minimize` ended to its result. No rule depends on the sign or level of f."""

import warnings
from dataclasses import replace

import numpy as np

from .._kernels.differences import MOST_PROBED, is_lowest, is_settled, natural_rates, reach
from .._kernels.given_rate import SETTLED_SHARE
from .._kernels.objective import (
    CONVERGED,
    OVERFLOWED,
    STALLED,
    UNDEFINED,
    X_LIMIT,
    State,
    as_vector,
    length,
    value_at,
)
from .._kernels.simd import Floats
from .._solve.schedule import Schedule
from ..errors import ConvergenceWarning, DivergenceError
from ..result import MinimizeHistory, MinimizeResult
from .problem import Problem

# Rounding in f can stall a search this far from the minimum.
_STALLED_SHARE = 1e-6


def summarise(
    problem: Problem, state: State, blocks: list[Floats], converged: bool
) -> MinimizeResult:
    x, gradient = as_vector(state.x), as_vector(state.gradient)
    history = None
    if every := problem.rule.every:
        iteration = np.append(np.arange(0, state.iteration, every), state.iteration)
        table = np.vstack([*blocks, np.hstack([x, gradient, state.cost])])
        if len(table) > len(iteration):  # Ctrl-C came between a slice's records and its state
            table = np.vstack([table[: len(iteration) - 1], table[-1]])
        xs, gradients = (
            (table[:, 0], table[:, 1]) if problem.is_scalar else np.hsplit(table[:, :-1], 2)
        )
        history = MinimizeHistory(iteration, xs, gradients, table[:, -1])
    point = float(x[0]) if problem.is_scalar else x.copy()
    return MinimizeResult(
        point, float(state.cost), length(gradient), int(state.iteration), converged, history
    )


def judge(problem: Problem, state: State, blocks: list[Floats], status: int) -> MinimizeResult:
    """Return the result, raising if the run diverged and warning if it fell short.

    Call it with NumPy's floating-point warnings off, two calls below the user's.
    """
    if message := _find_divergence(problem, state, status):
        raise DivergenceError(
            f"{message} The run so far is in this error's .result.",
            replace(summarise(problem, state, blocks, False), diverged=True),
        )
    x, gradient = as_vector(state.x), as_vector(state.gradient)
    if problem.rule.tol >= 0:
        converged = length(gradient) <= problem.rule.tol
    elif status == STALLED:
        converged = _has_bottomed_out(problem, x, state.cost, gradient)
    else:
        converged = status == CONVERGED or is_settled(
            problem.objective, x, state.cost, gradient, SETTLED_SHARE
        )
    result = summarise(problem, state, blocks, converged)
    if problem.wants_convergence and not converged:
        if status == STALLED:
            advice = "No step lowers f: it may be at its rounding, or at the edge of its domain"
            advice += ", or the gradient may be wrong." if problem.objective.has_slope else "."
        elif problem.rate is None:
            advice = "Allow more updates."
        else:
            advice = 'Allow more updates, or try another learning_rate, or "auto".'
        warnings.warn(
            f"minimize did not converge in {result.n_iterations:,} updates; the gradient's "
            f"norm is {result.gradient_norm:.3g}. {advice}",
            ConvergenceWarning,
            stacklevel=4,
        )
    return result


def _has_bottomed_out(problem: Problem, x: Floats, cost: float, gradient: Floats) -> bool:
    """Judge a stalled search by f itself where that can be done, since a gradient may mislead."""
    objective = problem.objective
    if x.size <= MOST_PROBED:
        lowest = {is_lowest(objective, x, j, cost, _STALLED_SHARE) for j in range(x.size)}
        if False in lowest:
            return False
        if None not in lowest:
            return True
    return is_settled(objective, x, cost, gradient, _STALLED_SHARE)


def _find_divergence(problem: Problem, state: State, status: int) -> str:
    start, rise = problem.start, state.cost - problem.start.cost
    if status == OVERFLOWED and (problem.rate is None or rise < 0):
        return f"f seems to have no minimum: it falls until it overflows, or x passes {X_LIMIT:g}."
    if problem.rate is None:
        if status == STALLED and _is_asymptote(problem, state):
            return f"f seems to have no minimum: it only nears {state.cost:.3g} as x moves ever on."
        if status == STALLED and _is_pole(problem, state):
            return f"f seems to have no minimum: it falls ever more steeply, past {state.cost:.3g}."
        return ""

    if status == OVERFLOWED:
        symptom = f"x overflowed (past {X_LIMIT:g}) in update {state.iteration + 1:,}"
    elif status == UNDEFINED:
        symptom = f"update {state.iteration + 1:,} led to where f or its gradient is not finite"
    elif rise > 1e-12 * abs(start.cost) and _has_run_away(problem, state):
        symptom = f"f rose from {start.cost:.6g} to {state.cost:.6g}"
    else:
        return ""
    x0, gradient = as_vector(start.x), as_vector(start.gradient)
    rates = natural_rates(problem.objective, x0, start.cost, gradient)
    stable = 1 / np.sum(1 / rates[rates > 0])  # the Hessian's trace bounds its curvature
    rate = "this schedule" if isinstance(problem.rate, Schedule) else f"{problem.rate:g}"
    return (
        f"minimize diverged at learning_rate={rate}: {symptom}. A rate of {stable:.2g} is "
        f'stable near x0, and "auto" finds its own.'
    )


def _has_run_away(problem: Problem, state: State) -> bool:
    """Return whether a run that ended above its start is unstable, and not just ringing."""
    start, objective = problem.start, problem.objective
    moved = np.abs(state.x - start.x) / reach(objective, objective.start, 1.0)
    if moved.max() < 1e-6:  # rounding, or a numerical gradient's bias, around a minimum
        return False
    if state.change > 2 * (1 + problem.momentum) * (1 + 1e-6):
        return True
    gradient = as_vector(start.gradient)
    rates = natural_rates(objective, objective.start, start.cost, gradient)
    at_rest = length(state.gradient) < 1e-6 * length(gradient)  # on a plateau, or in a worse valley
    gain = (rates * gradient) @ gradient / 2
    return bool(state.cost - start.cost > (1e-3 if at_rest else 10) * gain)


def _is_asymptote(problem: Problem, state: State) -> bool:
    """Return whether the search ended on long moves that gained nothing, with none to come."""
    travel = state.x - problem.objective.start
    fall = problem.start.cost - state.cost
    if not (length(state.step) > 1e-4 * length(travel) and state.change < 1e-10 * fall):
        return False
    further = value_at(problem.objective, state.x + 10 * state.step)
    return bool(further <= state.cost + state.change)


def _is_pole(problem: Problem, state: State) -> bool:
    """Return whether much of f's fall came within a hair of the end, as with log near 0."""
    back, fall = problem.objective.start - state.x, problem.start.cost - state.cost
    beside = [value_at(problem.objective, state.x + 10.0**k * back) for k in (-13, -9, -5)]
    return bool(beside[0] - state.cost > 0.2 * fall > 0 and (np.diff(beside) > 0).all())
