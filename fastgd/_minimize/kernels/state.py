"""What the driver and the loops pass to each other.

A compiled loop must not return a named tuple or an enum: Numba runs Python code to build one,
and crashes if a pending Ctrl-C is raised there. So it saves its `State` to an array, and returns
the value of its `Status`.
"""

from enum import IntEnum
from typing import Any, NamedTuple

from ..._kernels.runtime.jit import inline, outline
from ..._kernels.runtime.simd import Floats
from .vectors import assign


class Status(IntEnum):
    RUNNING = 0  # the run could make more updates
    CONVERGED = 1
    STALLED = 2  # no step lowers f
    RESTART_DUE = 3  # the search has run so long that a restart should do better
    SLOW_ON_KINKS = 4  # the search keeps crossing kinks, and barely lowers f
    OVERFLOWED = 5  # x passed X_LIMIT, or f fell without bound
    NOT_FINITE = 6  # an update led to where f or its gradient is NaN or infinite


class MonitorSpec(NamedTuple):
    """When a loop stops early, and what it records."""

    tol: float  # on the gradient's norm, or negative for none
    until_converged: bool  # whether the user gave neither `tol` nor `n_iterations`
    every: int  # updates between records, or 0 for no history


class State(NamedTuple):
    iteration: int
    x: Any
    cost: float
    gradient: Any
    step: Any  # at a given rate, the velocity; under "auto", the last move that clearly lowered f
    decrease: float  # under "auto", how much that move lowered f
    rate_times_curvature: float  # at a given rate, along the last update


@outline
def save_state(out: Floats, state: State) -> None:
    """Write each field to one row of `out`."""
    out[0, 0], out[2, 0] = state.iteration, state.cost
    out[5, 0], out[6, 0] = state.decrease, state.rate_times_curvature
    assign(out[1], state.x)
    assign(out[3], state.gradient)
    assign(out[4], state.step)


def load_state(saved: Floats) -> State:
    x, gradient, step = saved[1].copy(), saved[3].copy(), saved[4].copy()
    return State(int(saved[0, 0]), x, saved[2, 0], gradient, step, saved[5, 0], saved[6, 0])


@inline
def write_record(records: Floats, row: int, x: Any, gradient: Any, cost: float) -> None:
    """Write x, the gradient and the cost, side by side, as one row of the history."""
    n = records.shape[1] // 2
    assign(records[row, :n], x)
    assign(records[row, n:-1], gradient)
    records[row, -1] = cost
