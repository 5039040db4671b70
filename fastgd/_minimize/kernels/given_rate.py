"""The loop of `minimize` at given rates: v <- momentum * v + gradient, x <- x - rate * v."""

import math
from typing import Any

import numpy as np

from ..._kernels.runtime.jit import array_helper, inline, kernel
from ..._kernels.runtime.simd import Floats
from .differences import fill_gradient, is_coordinatewise_minimum
from .objective import (
    CONVERGED,
    NOT_FINITE,
    OVERFLOWED,
    RUNNING,
    X_LIMIT,
    MonitorSpec,
    Objective,
    State,
    add_scaled,
    as_vector,
    dot,
    norm,
    save_state,
    value_at,
    working_copy,
    write_record,
)

N_WORK_VECTORS = 6


@inline
def is_test_due(iteration: int) -> bool:
    """Space out the scale-free test, which costs evaluations, by up to a 16th of the run."""
    gap = 1
    while gap * 32 <= iteration:
        gap *= 2
    return iteration % gap == 0


@array_helper
def rate_times_curvature(velocity: Any, before: Any, after: Any) -> float:
    """Return rate * curvature along an update, from the gradients at its two ends."""
    size = norm(velocity)
    return float(dot(velocity / size, before - after) / size) if size else 0.0


@kernel
def given_rate_loop(
    objective: Objective,
    monitor: MonitorSpec,
    state: State,
    out: Floats,
    records: Floats,
    rates: Floats,
    momentum: float,
    work: Floats,
) -> int:
    """Make an update for each rate, save the last finite state, and return why it stopped.

    `spare` has N_SPARE rows as long as x.
    """
    iteration, cost = state.iteration, state.cost
    x, gradient = (
        working_copy(work[0], state.x, state.x),
        working_copy(work[1], state.gradient, state.x),
    )
    velocity, new_x, new_gradient = working_copy(work[2], state.step, state.x), work[3], work[4]
    buffer = work[5]
    tol, until_converged, every = monitor
    status, n_records = RUNNING, 0
    for rate in rates:
        if (tol >= 0 and norm(gradient) <= tol) or (
            until_converged
            and is_test_due(iteration)
            and is_coordinatewise_minimum(objective, as_vector(x), cost, as_vector(gradient))
        ):
            status = CONVERGED
            break
        velocity = add_scaled(velocity, gradient, momentum, velocity)
        new_x = add_scaled(new_x, x, -rate, velocity)
        if not dot(new_x, new_x) <= X_LIMIT * X_LIMIT:
            status = OVERFLOWED
            break
        new_cost = value_at(objective, new_x)
        if not math.isfinite(new_cost):
            status = OVERFLOWED if new_cost < 0 else NOT_FINITE
            break
        fill_gradient(objective, new_x, new_cost, buffer)
        new_gradient = working_copy(new_gradient, buffer, x)
        if not math.isfinite(dot(new_gradient, new_gradient)) and not norm(new_gradient) < np.inf:
            status = NOT_FINITE
            break
        if every and iteration % every == 0:
            write_record(records, n_records, x, gradient, cost)
            n_records += 1
        x, new_x, gradient, new_gradient = new_x, x, new_gradient, gradient
        iteration, cost = iteration + 1, new_cost
    # After a whole update, the spare gradient is the one before it.
    change = rate_times_curvature(velocity, new_gradient, gradient) if status == RUNNING else 0.0
    save_state(out, State(iteration, x, cost, gradient, velocity, change))
    return status
