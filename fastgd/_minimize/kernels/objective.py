"""Any function, as the loops of `minimize` see it, compiled or interpreted.

Compiled, a point is an array, and the helpers here reuse the memory of their `out`.
Interpreted, they ignore it, and a point of one variable may be a plain number.
Those that return an array count no reference to it, so an `array_kernel` must not call them.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import float64, intp, void

from ..._kernels.runtime.jit import compiled_as, inline, outline
from ..._kernels.runtime.pointers import caller_of
from ..._kernels.runtime.simd import Floats

X_LIMIT = 1e100  # past this norm, x has overflowed
EPSILON = 2.0**-52
MAX_NOISE = 1e-5  # as a share of f. A larger change is never put down to noise.

# Why a loop returned. EXPIRED: a search is so slow that a restart should do better.
# CRAWLED: it keeps crossing kinks, and gains little.
RUNNING, CONVERGED, STALLED, RESTART_DUE, SLOW_ON_KINKS, OVERFLOWED, NOT_FINITE = range(7)

VALUE_SIGNATURE, GRADIENT_SIGNATURE = (
    kind(float64[::1], float64[::1], intp) for kind in (float64, void)
)
_call_value_pointer, _call_gradient_pointer = (
    caller_of(VALUE_SIGNATURE),
    caller_of(GRADIENT_SIGNATURE),
)


class Objective(NamedTuple):
    """value(x, scratch, context), and if `has_gradient`, slope(x, out, context), which fills `out`.

    Compiled, they are addresses, and the arguments hide behind `context`. That is why the loops
    compile once.
    """

    value: Any
    gradient: Any
    has_gradient: bool
    context: int
    x0: Floats  # x0
    scales: Floats  # each variable's, for where x itself is near zero
    relative_noise: Floats  # one number: the noise seen in f, as a share of f
    relative_width: (
        Floats  # one number: that of central differences, as a share of a variable's size
    )
    scratch: Floats  # for the copy of x that f is lent
    probe: Floats  # for a point beside x


class MonitorSpec(NamedTuple):
    """When to stop and what to record."""

    tol: float  # negative for none
    until_converged: bool
    every: int  # updates between records, or 0 for none


class State(NamedTuple):
    """A point that a run reached, and what its next update needs."""

    iteration: int
    x: Any
    cost: float
    gradient: Any
    step: Any  # the velocity at a given rate, and under "auto" the last long move
    change: float  # at a given rate, the last update's rate * curvature; else that move's gain


def value_at(objective: Objective, x: Any) -> float:
    return objective.value(x, objective.scratch, objective.context)


@compiled_as(value_at)
def _value_at(objective: Objective, x: Floats) -> float:
    return _call_value_pointer(objective.value, (x, objective.scratch, objective.context))


def call_gradient(objective: Objective, x: Any, out: Floats) -> None:
    objective.gradient(x, out, objective.context)


@compiled_as(call_gradient)
def _call_gradient(objective: Objective, x: Floats, out: Floats) -> None:
    _call_gradient_pointer(objective.gradient, (x, out, objective.context))


def add_scaled(out: Any, a: Any, factor: float, b: Any) -> Any:
    """Return a + factor * b."""
    return a + factor * b


@compiled_as(add_scaled)
def _add_scaled(out: Floats, a: Floats, factor: float, b: Floats) -> Floats:
    for j in range(out.size):
        out[j] = a[j] + factor * b[j]
    return out


def dot(a: Any, b: Any) -> Any:
    return a.dot(b) if type(a) is np.ndarray else a * b


@compiled_as(dot)
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for j in range(a.size):
        total += a[j] * b[j]
    return total


def matvec(out: Any, matrix: Floats, vector: Floats) -> None:
    np.matmul(matrix, vector, out)


@compiled_as(matvec)
def _matvec(out: Floats, matrix: Floats, vector: Floats) -> None:
    for i in range(out.size):  # Numba's own matmul needs SciPy
        out[i] = dot(matrix[i], vector)


def add_outer(out: Floats, a: Floats, b: Floats) -> None:
    out += np.outer(a, b)


@compiled_as(add_outer)
def _add_outer(out: Floats, a: Floats, b: Floats) -> None:
    for i in range(a.size):
        for j in range(b.size):
            out[i, j] += a[i] * b[j]


def as_vector(x: Any) -> Floats:
    return x if type(x) is np.ndarray else np.array([x])


@compiled_as(as_vector)
def _as_vector(x: Floats) -> Floats:
    return x


def working_copy(out: Any, values: Any, like: Any) -> Any:
    """Return a copy of the values in the form of `like`, a number or a vector."""
    if type(values) is not np.ndarray:
        return values
    return values.copy() if type(like) is np.ndarray else values[0]


@compiled_as(working_copy)
def _working_copy(out: Floats, values: Floats, like: Floats) -> Floats:
    assign(out, values)
    return out


def assign(out: Floats, values: Any) -> None:
    out[:] = values


@compiled_as(assign)
def _assign(out: Floats, values: Floats) -> None:
    for j in range(out.size):
        out[j] = values[j]


@outline
def _scaled_norm(vector: Any) -> float:
    total = 0.0
    for entry in as_vector(vector):
        total = math.hypot(total, entry)
    return total


@inline
def norm(vector: Any) -> float:
    """Return the Euclidean norm, even where its square overflows or underflows."""
    squares = dot(vector, vector)
    return math.sqrt(squares) if 1e-290 < squares < 1e290 else _scaled_norm(vector)


@inline
def noise_at(objective: Objective, cost: float) -> float:
    """Return the largest change in f that may be noise."""
    return max(2 * objective.relative_noise[0], 1e-14) * abs(cost)


@inline
def write_record(records: Floats, row: int, x: Any, gradient: Any, cost: float) -> None:
    """Write x, the gradient and the cost, side by side, as a row of the records."""
    n = records.shape[1] // 2
    assign(records[row, :n], x)
    assign(records[row, n:-1], gradient)
    records[row, -1] = cost


@outline
def save_state(out: Floats, state: State) -> None:
    """Write a state as the rows of an array, one for each field.

    A loop must not return one: Numba builds it with Python code, and crashes if a pending
    Ctrl-C strikes there.
    """
    out[0, 0], out[2, 0], out[5, 0] = state.iteration, state.cost, state.change
    assign(out[1], state.x)
    assign(out[3], state.gradient)
    assign(out[4], state.step)


def load_state(saved: Floats, like: Any) -> State:
    x, gradient, step = (working_copy(None, saved[row], like) for row in (1, 3, 4))
    return State(int(saved[0, 0]), x, saved[2, 0], gradient, step, saved[5, 0])
