"""From where `minimize` ended to its result. No rule depends on the sign or level of f."""

import warnings
from dataclasses import replace

import numpy as np

from .._kernels.runtime.simd import Floats
from .._model.schedule import Schedule
from ..errors import ConvergenceWarning, DivergenceError
from ..result import MinimizeHistory, MinimizeResult
from .kernels.differences import (
    X_TOLERANCE,
    inverse_curvatures,
    is_coordinatewise_minimum,
    variable_sizes,
)
from .kernels.objective import (
    CONVERGED,
    EPSILON,
    NOT_FINITE,
    OVERFLOWED,
    RUNNING,
    STALLED,
    X_LIMIT,
    State,
    as_vector,
    norm,
)
from .optimality import check_optimality
from .problem import Problem
from .scales import guess_scales, probe_value


def build_result(
    problem: Problem, state: State, blocks: list[Floats], converged: bool
) -> MinimizeResult:
    x, gradient = as_vector(state.x), as_vector(state.gradient)
    history = None
    if every := problem.monitor.every:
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
        point, float(state.cost), norm(gradient), int(state.iteration), converged, history
    )


def diagnose(problem: Problem, state: State, blocks: list[Floats], status: int) -> MinimizeResult:
    """Return the result, raising if the run diverged and warning if it fell short.

    Call it with NumPy's floating-point warnings off, two calls below the user's.
    """
    state = state._replace(x=as_vector(state.x), gradient=as_vector(state.gradient))
    if message := _find_divergence(problem, state, status):
        raise DivergenceError(
            f"{message} The run so far is in this error's .result.",
            replace(build_result(problem, state, blocks, False), diverged=True),
        )
    converged = _has_converged(problem, state, status)
    result = build_result(problem, state, blocks, converged)
    if problem.wants_convergence and not converged:
        if problem.rate is None and status != RUNNING:
            advice = "No step lowers f: it may be at a kink, on a plateau, at its rounding"
            advice += ", or at the edge of its domain"
            advice += ", or the gradient may be wrong." if problem.objective.has_gradient else "."
        elif status == CONVERGED:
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


def _has_converged(problem: Problem, state: State, status: int) -> bool:
    objective = problem.objective
    if problem.monitor.tol >= 0:
        return norm(state.gradient) <= problem.monitor.tol
    if problem.rate is not None:
        has_stopped = status == CONVERGED or is_coordinatewise_minimum(
            objective, state.x, state.cost, state.gradient
        )
        # `is_settled` takes a variable near 0 to be up to 100 times as large as `examine` does.
        return has_stopped and check_optimality(objective, state, 1e3 * X_TOLERANCE).is_minimum
    if status == RUNNING:
        guess_scales(objective, state.x)
        return check_optimality(objective, state).is_minimum
    return status == CONVERGED and not _is_drifting(problem, state)


def _find_divergence(problem: Problem, state: State, status: int) -> str:
    start, rise = problem.start, state.cost - problem.start.cost
    # A rate that is too large may overflow too, but not after f has fallen so far.
    if status == OVERFLOWED and (problem.rate is None or rise < -2 * abs(start.cost)):
        return f"f seems to have no minimum: it falls until it overflows, or x passes {X_LIMIT:g}."
    if problem.rate is None:
        has_stalled = status == STALLED or (status == CONVERGED and problem.monitor.tol < 0)
        if has_stalled and _is_drifting(problem, state) and _is_asymptote(problem, state):
            return f"f seems to have no minimum: it only nears {state.cost:.3g} as x moves ever on."
        if has_stalled and _is_pole(problem, state, status):
            return f"f seems to have no minimum: it falls ever more steeply, past {state.cost:.3g}."
        return ""

    if status == OVERFLOWED:
        symptom = f"x overflowed (past {X_LIMIT:g}) in update {state.iteration + 1:,}"
    elif status == NOT_FINITE:
        symptom = f"update {state.iteration + 1:,} led to where f or its gradient is not finite"
    elif rise > 1e-12 * abs(start.cost) and _is_unstable(problem, state):
        symptom = f"f rose from {start.cost:.6g} to {state.cost:.6g}"
    else:
        return ""
    x0, gradient = as_vector(start.x), as_vector(start.gradient)
    rates = inverse_curvatures(problem.objective, x0, start.cost, gradient)
    stable = 1 / np.sum(1 / rates[rates > 0])  # the Hessian's trace bounds its curvature
    rate = "this schedule" if isinstance(problem.rate, Schedule) else f"{problem.rate:g}"
    return (
        f"minimize diverged at learning_rate={rate}: {symptom}. A rate of {stable:.2g} is "
        f'stable near x0, and "auto" finds its own.'
    )


def _is_unstable(problem: Problem, state: State) -> bool:
    """Return whether a run that ended above its start is unstable, and not just ringing."""
    start, objective = problem.start, problem.objective
    moved = np.abs(state.x - start.x) / variable_sizes(objective, objective.x0, 1.0)
    if moved.max() < 1e-6:  # rounding, or a numerical gradient's bias, around a minimum
        return False
    if state.change > 2 * (1 + problem.momentum) * (1 + 1e-6):
        return True
    gradient = as_vector(start.gradient)
    rates = inverse_curvatures(objective, objective.x0, start.cost, gradient)
    has_stopped = norm(state.gradient) < 1e-6 * norm(gradient)  # on a plateau, or in a worse valley
    decrease = (rates * gradient) @ gradient / 2
    return bool(state.cost - start.cost > (1e-3 if has_stopped else 10) * decrease)


def _is_drifting(problem: Problem, state: State) -> bool:
    """Return whether the search ended on long moves that gained nothing, as on exp(-x)."""
    objective = problem.objective
    distance, fall = norm(state.x - objective.x0), problem.start.cost - state.cost
    if not (norm(state.step) > 1e-4 * distance and state.change < 1e-10 * fall):
        return False
    move = _drift(problem, state)
    if not norm(move) > 1e-4 * distance:
        return False
    if not probe_value(objective, state.x + 10 * move) <= state.cost + state.change:
        return False

    def distance_back(rise: float) -> float:
        """Return how many moves back f is higher by `rise`."""
        low, high = 0.0, distance / norm(move)
        for _ in range(50):
            middle = (low + high) / 2
            is_lower = probe_value(objective, state.x - middle * move) - state.cost < rise
            low, high = (middle, high) if is_lower else (low, middle)
        return high

    # On an asymptote, each thousandfold fall towards the limit takes as long a move as the last.
    # Towards a minimum, even a flat one as in max(x, 0) ** 4, the moves shrink.
    rounding = max(EPSILON * abs(state.cost), state.change / 10, 1e-300)
    last, earlier = np.diff([distance_back(share * rounding) for share in (1e2, 1e5, 1e8)])
    return bool(0 < earlier < 1.3 * last)


def _drift(problem: Problem, state: State) -> Floats:
    """Return the last move that gained, without the variables that it barely changed."""
    shares = abs(state.step) / variable_sizes(problem.objective, state.x, 1.0)
    return np.where(shares > 1e-3 * shares.max(), state.step, 0.0)


def _is_asymptote(problem: Problem, state: State) -> bool:
    """Return whether f only falls along the line of the drift, from behind x0 out to X_LIMIT.

    Any dip in that line shows a valley, which may hold a minimum.
    """
    objective = problem.objective
    is_moving = _drift(problem, state) != 0
    origin = np.where(is_moving, objective.x0, state.x)
    direction = (state.x - origin) / np.float64(norm(state.x - origin))
    nearest = 1e-2 * objective.scales[is_moving].min()
    distances = np.geomspace(nearest, X_LIMIT, 1000)
    behind = (origin - t * direction for t in distances[::-1])
    # A change of sign may cross a pole, as in 1 / x.
    points = [point for point in behind if (point * origin >= 0).all()]
    points += [origin + t * direction for t in distances]
    costs = np.array([probe_value(objective, point) for point in points])
    lowest = np.fmin.accumulate(costs)
    return not (costs > lowest + 1e-12 * abs(lowest) + state.change).any()


def _is_pole(problem: Problem, state: State, status: int) -> bool:
    """Return whether f falls without limit towards x, as log does towards 0."""
    objective, back = problem.objective, problem.objective.x0 - state.x
    beside = (probe_value(objective, state.x + 10.0**k * back) for k in (-13, -9, -5))
    if not (nearest := next(beside)) - state.cost > 0.2 * (problem.start.cost - state.cost) > 0:
        return False
    # At a pole, the nearer approach gains as much as the farther one.
    near, far = np.diff([nearest, *beside])
    # A narrow well looks the same, but f is finite at its centre.
    origin = np.where(abs(state.x) < 1e-13 * abs(back), 0.0, state.x)
    centres = origin, np.nextafter(state.x, np.inf), np.nextafter(state.x, -np.inf)
    is_finite = all(np.isfinite(probe_value(objective, centre)) for centre in centres)
    is_well = is_finite and (status == CONVERGED or (origin != state.x).any())
    return bool(near > 0.99 * far > 0 and not is_well)
