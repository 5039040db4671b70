"""From the state where `minimize` stopped to its result, warning or error."""

import warnings
from dataclasses import replace

import numpy as np

from .._kernels.runtime.simd import Floats
from ..errors import ConvergenceWarning, DivergenceError
from ..result import MinimizeHistory, MinimizeResult
from .divergence import find_divergence, is_drifting
from .kernels.given_rate import X_TOLERANCE, is_coordinatewise_minimum
from .kernels.state import State, Status
from .kernels.vectors import norm
from .optimality import check_optimality
from .problem import Problem
from .scales import guess_scales


def build_result(
    problem: Problem, state: State, records: list[Floats], converged: bool
) -> MinimizeResult:
    history, shape = None, problem.shape
    if every := problem.monitor.every:
        iteration = np.append(np.arange(0, state.iteration, every), state.iteration)
        last = np.hstack([state.x, state.gradient, state.cost])
        table = np.vstack([*records, last])[: len(iteration)]
        table[-1] = last  # after Ctrl-C, the records may have run ahead of the state
        xs, gradients = (half.reshape(-1, *shape) for half in np.hsplit(table[:, :-1], 2))
        history = MinimizeHistory(iteration, xs, gradients, table[:, -1])
    x, cost = state.x.reshape(shape).copy() if shape else float(state.x[0]), float(state.cost)
    return MinimizeResult(x, cost, norm(state.gradient), state.iteration, converged, history)


def diagnose(
    problem: Problem, state: State, records: list[Floats], status: Status
) -> MinimizeResult:
    """Return the result, but raise if the run diverged, and warn if it should have converged.

    The caller turns NumPy's warnings off. For `stacklevel`, its own caller is the public function.
    """
    if message := find_divergence(problem, state, status):
        raise DivergenceError(
            f"{message} The run so far is in this error's .result.",
            replace(build_result(problem, state, records, False), diverged=True),
        )
    result = build_result(problem, state, records, _has_converged(problem, state, status))
    if not result.converged and (problem.monitor.until_converged or problem.monitor.tol >= 0):
        if problem.rate is None and status != Status.RUNNING:
            advice = "No step lowers f: it may be at a kink, on a plateau, at its rounding"
            advice += ", or at the edge of its domain"
            advice += ", or the gradient may be wrong." if problem.objective.has_gradient else "."
        elif status == Status.CONVERGED:
            advice = 'It is at rest, but perhaps on a kink or a saddle. Try learning_rate="auto".'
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


def _has_converged(problem: Problem, state: State, status: Status) -> bool:
    objective = problem.objective
    if problem.monitor.tol >= 0:
        return norm(state.gradient) <= problem.monitor.tol
    if problem.rate is not None:
        has_stopped = status == Status.CONVERGED or is_coordinatewise_minimum(
            objective, state.x, state.cost, state.gradient
        )
        # Loosened, as the first test may give a variable near 0 a size 100 times the second's.
        return has_stopped and check_optimality(objective, state, 1e3 * X_TOLERANCE).is_minimum
    if status == Status.RUNNING:
        guess_scales(objective, state.x)
        return check_optimality(objective, state).is_minimum
    return status == Status.CONVERGED and not is_drifting(problem, state)
