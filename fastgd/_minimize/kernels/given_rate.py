"""The loop of `minimize` at given rates: v <- momentum * v + gradient, x <- x - rate * v."""

import math
from typing import Any

import numpy as np

from ..._kernels.runtime.jit import array_helper, inline, kernel
from ..._kernels.runtime.simd import Floats
from .differences import fill_gradient, is_settled
from .objective import (
    CONVERGED,
    OVERFLOWED,
    PAUSED,
    UNDEFINED,
    X_LIMIT,
    Objective,
    Rule,
    State,
    as_vector,
    combine,
    copied,
    dot,
    keep,
    length,
    save,
    value_at,
)

N_SPARE = 6


@inline
def is_due(iteration: int) -> bool:
    """Space out the scale-free test, which costs evaluations, by up to a 16th of the run."""
    gap = 1
    while gap * 32 <= iteration:
        gap *= 2
    return iteration % gap == 0


@array_helper
def last_curvature(velocity: Any, before: Any, after: Any) -> float:
    """Return rate * curvature along an update, from the gradients at its two ends."""
    size = length(velocity)
    return float(dot(velocity / size, before - after) / size) if size else 0.0


@kernel
def follow_rates(
    objective: Objective,
    rule: Rule,
    state: State,
    out: Floats,
    records: Floats,
    rates: Floats,
    momentum: float,
    spare: Floats,
) -> int:
    """Make an update for each rate, save the last finite state, and return why it stopped.

    `spare` has N_SPARE rows as long as x.
    """
    iteration, cost = state.iteration, state.cost
    x, gradient = copied(spare[0], state.x, state.x), copied(spare[1], state.gradient, state.x)
    velocity, new_x, new_gradient = copied(spare[2], state.step, state.x), spare[3], spare[4]
    slope = spare[5]
    tol, until_settled, every = rule
    status, n_records = PAUSED, 0
    for rate in rates:
        if (tol >= 0 and length(gradient) <= tol) or (
            until_settled
            and is_due(iteration)
            and is_settled(objective, as_vector(x), cost, as_vector(gradient))
        ):
            status = CONVERGED
            break
        velocity = combine(velocity, gradient, momentum, velocity)
        new_x = combine(new_x, x, -rate, velocity)
        if not dot(new_x, new_x) <= X_LIMIT * X_LIMIT:
            status = OVERFLOWED
            break
        new_cost = value_at(objective, new_x)
        if not math.isfinite(new_cost):
            status = OVERFLOWED if new_cost < 0 else UNDEFINED
            break
        fill_gradient(objective, new_x, new_cost, slope)
        new_gradient = copied(new_gradient, slope, x)
        if not math.isfinite(dot(new_gradient, new_gradient)) and not length(new_gradient) < np.inf:
            status = UNDEFINED
            break
        if every and iteration % every == 0:
            keep(records, n_records, x, gradient, cost)
            n_records += 1
        x, new_x, gradient, new_gradient = new_x, x, new_gradient, gradient
        iteration, cost = iteration + 1, new_cost
    # After a whole update, the spare gradient is the one before it.
    change = last_curvature(velocity, new_gradient, gradient) if status == PAUSED else 0.0
    save(out, State(iteration, x, cost, gradient, velocity, change))
    return status
