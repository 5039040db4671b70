"""Recognise a run that diverged: its rate is too large, or f has no minimum."""

import numpy as np

from .._kernels.runtime.simd import Floats
from .._model.schedule import Schedule
from .kernels.differences import inverse_curvatures
from .kernels.objective import EPSILON, X_LIMIT, variable_sizes
from .kernels.state import State, Status
from .kernels.vectors import norm
from .problem import Problem
from .scales import probe_value


def find_divergence(problem: Problem, state: State, status: Status) -> str:
    """Return the message for a `DivergenceError`, or "" if the run did not diverge."""
    start, rise = problem.start, state.cost - problem.start.cost
    # Too large a rate overflows too, but it does not first take f far below its start.
    if status == Status.OVERFLOWED and (problem.rate is None or rise < -2 * abs(start.cost)):
        return f"f seems to have no minimum: it falls until it overflows, or x passes {X_LIMIT:g}."
    if problem.rate is None:
        stalled = status == Status.STALLED or (
            status == Status.CONVERGED and problem.monitor.tol < 0
        )
        if stalled and is_drifting(problem, state) and _is_asymptote(problem, state):
            return f"f seems to have no minimum: it only nears {state.cost:.3g} as x moves ever on."
        if stalled and _is_pole(problem, state, status):
            return f"f seems to have no minimum: it falls ever more steeply, past {state.cost:.3g}."
        return ""

    if status == Status.OVERFLOWED:
        symptom = f"x overflowed (past {X_LIMIT:g}) in update {state.iteration + 1:,}"
    elif status == Status.NOT_FINITE:
        symptom = f"update {state.iteration + 1:,} led to where f or its gradient is not finite"
    elif rise > 1e-12 * abs(start.cost) and _is_unstable(problem, state):
        symptom = f"f rose from {start.cost:.6g} to {state.cost:.6g}"
    else:
        return ""
    rate = "this schedule" if isinstance(problem.rate, Schedule) else f"{problem.rate:g}"
    opening = f"minimize diverged at learning_rate={rate}: {symptom}."
    if problem.rule.is_adaptive:
        return f"{opening} Lower the rate, which is about how far an update moves each variable."
    rates = inverse_curvatures(problem.objective, start.x, start.cost, start.gradient)
    stable = 1 / np.sum(1 / rates[rates > 0])  # the Hessian's trace bounds its largest eigenvalue
    return f'{opening} A rate of {stable:.2g} is stable near x0, and "auto" finds its own.'


def _is_unstable(problem: Problem, state: State) -> bool:
    """Return whether a run that ended above its start diverged, and did not just overshoot."""
    start, objective = problem.start, problem.objective
    moved = np.abs(state.x - start.x) / variable_sizes(objective, start.x, 1.0)
    if moved.max() < 1e-6:  # rounding, or a numerical gradient's bias, around a minimum
        return False
    if problem.rule.is_adaptive and moved.max() < 10:  # such a rule hovers, even at a good rate
        return False
    if state.rate_times_curvature > problem.rule.stability_limit * (1 + 1e-6):
        return True
    # Compare the rise with the decrease that a Newton step from the start would give. A run that
    # has stopped, on a plateau or in a worse valley, cannot recover, so a small rise is enough.
    rates = inverse_curvatures(objective, start.x, start.cost, start.gradient)
    decrease = (rates * start.gradient) @ start.gradient / 2
    has_stopped = norm(state.gradient) < 1e-6 * norm(start.gradient)
    return bool(state.cost - start.cost > (1e-3 if has_stopped else 10) * decrease)


def is_drifting(problem: Problem, state: State) -> bool:
    """Return whether the search ended with long moves that barely lowered f, as on exp(-x)."""
    objective = problem.objective
    distance, fall = norm(state.x - objective.x0), problem.start.cost - state.cost
    if not (norm(state.step) > 1e-4 * distance and state.decrease < 1e-10 * fall):
        return False
    move = _drift(problem, state)
    if not norm(move) > 1e-4 * distance:
        return False
    if not probe_value(objective, state.x + 10 * move) <= state.cost + state.decrease:
        return False

    def moves_back(rise: float) -> float:
        """Return, by bisection, how many such moves back from x it takes for f to rise so much."""
        low, high = 0.0, distance / norm(move)
        for _ in range(50):
            middle = (low + high) / 2
            is_lower = probe_value(objective, state.x - middle * move) - state.cost < rise
            low, high = (middle, high) if is_lower else (low, middle)
        return high

    # On an asymptote, each thousandfold fall towards the limit takes as long a move as the last.
    # Towards a minimum, even a flat one as in max(x, 0) ** 4, the moves shrink.
    rounding = max(EPSILON * abs(state.cost), state.decrease / 10, 1e-300)
    last, earlier = np.diff([moves_back(factor * rounding) for factor in (1e2, 1e5, 1e8)])
    return bool(0 < earlier < 1.3 * last)


def _drift(problem: Problem, state: State) -> Floats:
    """Return the last move that lowered f, with 0 for the variables that it barely changed."""
    relative = abs(state.step) / variable_sizes(problem.objective, state.x, 1.0)
    return np.where(relative > 1e-3 * relative.max(), state.step, 0.0)


def _is_asymptote(problem: Problem, state: State) -> bool:
    """Return whether f only falls along the line of the drift, from behind x0 out to X_LIMIT.

    If f rises anywhere, the line crosses a valley, which may hold a minimum.
    """
    objective, is_moving = problem.objective, _drift(problem, state) != 0
    origin = np.where(is_moving, objective.x0, state.x)
    direction = (state.x - origin) / np.float64(norm(state.x - origin))
    distances = np.geomspace(1e-2 * objective.scales[is_moving].min(), X_LIMIT, 1000)
    behind = (origin - t * direction for t in distances[::-1])
    # Leave out points where a variable has changed sign, as that may cross a pole, as in 1 / x.
    points = [point for point in behind if (point * origin >= 0).all()]
    points += [origin + t * direction for t in distances]
    costs = np.array([probe_value(objective, point) for point in points])
    lowest = np.fmin.accumulate(costs)
    return not (costs > lowest + 1e-12 * abs(lowest) + state.decrease).any()


def _is_pole(problem: Problem, state: State, status: Status) -> bool:
    """Return whether f falls without bound towards x, as log does towards 0."""
    objective, back = problem.objective, problem.objective.x0 - state.x
    beside = (probe_value(objective, state.x + 10.0**k * back) for k in (-13, -9, -5))
    if not (nearest := next(beside)) - state.cost > 0.2 * (problem.start.cost - state.cost) > 0:
        return False
    # At a pole, each time x comes 10,000 times closer, f falls at least as much as the last time.
    near, far = np.diff([nearest, *beside])
    # A narrow well does the same, but f is finite at its centre.
    origin = np.where(abs(state.x) < 1e-13 * abs(back), 0.0, state.x)
    centres = origin, np.nextafter(state.x, np.inf), np.nextafter(state.x, -np.inf)
    is_finite = all(np.isfinite(probe_value(objective, centre)) for centre in centres)
    is_well = is_finite and (status == Status.CONVERGED or (origin != state.x).any())
    return bool(near > 0.99 * far > 0 and not is_well)
