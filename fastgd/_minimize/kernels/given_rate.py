"""Gradient descent under an update rule, at rates that the user gives.

velocity <- the rule's direction, which for SGD is momentum * velocity + gradient
x <- x - rate * velocity
"""

import math
from typing import Any

import numpy as np

from ..._kernels.model.update_rule import SGD, bias_corrections, find_direction
from ..._kernels.runtime.jit import array_helper, compiled_as, inline, kernel
from ..._kernels.runtime.simd import Floats
from .differences import fill_gradient, inverse_curvatures
from .objective import X_LIMIT, Objective, value_at, variable_sizes
from .state import MonitorSpec, State, Status, save_state, write_record
from .vectors import add_scaled, as_vector, dot, norm, working_copy

N_WORK_VECTORS = 6
X_TOLERANCE = 1e-10  # relative to each variable's size


@inline
def is_test_due(iteration: int) -> bool:
    """The stopping test calls f, so it is made ever less often, at most a 16th of the run apart."""
    gap = 1
    while gap * 32 <= iteration:
        gap *= 2
    return iteration % gap == 0


@array_helper
def is_coordinatewise_minimum(
    objective: Objective, x: Floats, cost: float, gradient: Floats
) -> bool:
    """Return whether a Newton step along each axis would barely change x, or else f."""
    rates = inverse_curvatures(objective, x, cost, gradient)
    sizes = variable_sizes(objective, x, 1e-2)
    for j in range(x.size):
        distance = abs(rates[j] * gradient[j])
        decrease = distance * abs(gradient[j])
        near = distance <= X_TOLERANCE * sizes[j] or decrease <= 1e-8 * X_TOLERANCE * abs(cost)
        if gradient[j] != 0 and not (near and rates[j] > 0):
            return False
    return True


@array_helper
def rate_times_curvature(velocity: Any, before: Any, after: Any) -> float:
    """Return the rate times f's curvature along an update, from the gradients at its two ends."""
    size = norm(velocity)
    return float(dot(velocity / size, before - after) / size) if size else 0.0


def _follow_rule(
    out: Any, kind: int, constants: tuple[float, ...], count: int, gradient: Any, slots: Floats
) -> Any:
    """Return the rule's direction and update its two slots, in the manner of `vectors`."""
    corrections = bias_corrections(kind, constants, count)
    own = slots if type(gradient) is np.ndarray else slots[:, 0]
    direction, _, own[0], own[1] = find_direction(kind, constants, corrections, gradient, *own)
    return direction


@compiled_as(_follow_rule)
def _follow_rule_in_place(
    out: Floats, kind: int, constants: Any, count: int, gradient: Floats, slots: Floats
) -> Floats:
    corrections = bias_corrections(kind, constants, count)
    for j in range(out.size):
        out[j], _, slots[0, j], slots[1, j] = find_direction(
            kind, constants, corrections, gradient[j], slots[0, j], slots[1, j]
        )
    return out


@kernel
def given_rate_loop(
    objective: Objective,
    monitor: MonitorSpec,
    state: State,
    out: Floats,
    records: Floats,
    rates: Floats,
    kind: int,
    constants: tuple[float, ...],
    slots: Floats,
    work: Floats,
) -> int:
    """Make an update for each rate, save the last finite state to `out`, and return the status."""
    iteration, cost, is_scalar = state.iteration, state.cost, objective.is_scalar
    x = working_copy(work[0], state.x, is_scalar)
    gradient = working_copy(work[1], state.gradient, is_scalar)
    velocity = working_copy(work[2], state.step, is_scalar)
    new_x, new_gradient, buffer = work[3], work[4], work[5]
    tol, until_converged, every = monitor
    status, n_records = Status.RUNNING, 0
    for rate in rates:
        if (tol >= 0 and norm(gradient) <= tol) or (
            until_converged
            and is_test_due(iteration)
            and is_coordinatewise_minimum(objective, as_vector(x), cost, as_vector(gradient))
        ):
            status = Status.CONVERGED
            break
        if kind == SGD:  # its one slot is the velocity, and Python's loop is quicker so
            velocity = add_scaled(velocity, gradient, constants[0], velocity)
        else:
            velocity = _follow_rule(velocity, kind, constants, iteration + 1, gradient, slots)
        new_x = add_scaled(new_x, x, -rate, velocity)
        if not dot(new_x, new_x) <= X_LIMIT * X_LIMIT:
            status = Status.OVERFLOWED
            break
        new_cost = value_at(objective, new_x)
        if not math.isfinite(new_cost):
            status = Status.OVERFLOWED if new_cost < 0 else Status.NOT_FINITE
            break
        fill_gradient(objective, new_x, new_cost, buffer)
        new_gradient = working_copy(new_gradient, buffer, is_scalar)
        if not math.isfinite(dot(new_gradient, new_gradient)) and not norm(new_gradient) < np.inf:
            status = Status.NOT_FINITE
            break
        if every and iteration % every == 0:
            write_record(records, n_records, x, gradient, cost)
            n_records += 1
        x, new_x, gradient, new_gradient = new_x, x, new_gradient, gradient
        iteration, cost = iteration + 1, new_cost
    previous, is_whole = new_gradient, status == Status.RUNNING  # a whole update ends in the swap
    product = rate_times_curvature(velocity, previous, gradient) if is_whole else 0.0
    save_state(out, State(iteration, x, cost, gradient, velocity, 0.0, product))
    return status.value
