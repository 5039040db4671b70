"""The user's function and gradient as the loops call them, and estimates of their scale."""

from typing import Any, NamedTuple

import numpy as np
from numba import float64, intp, void

from ..._kernels.runtime.jit import array_helper, compiled_as, inline
from ..._kernels.runtime.pointers import caller_of
from ..._kernels.runtime.simd import Floats

X_LIMIT = 1e100  # past this norm, x counts as having overflowed
EPSILON = 2.0**-52
MAX_NOISE = 1e-5  # a larger relative change in f is never taken for noise

VALUE_SIGNATURE = float64(float64[::1], float64[::1], intp)
GRADIENT_SIGNATURE = void(float64[::1], float64[::1], intp)
_call_value_pointer, _call_gradient_pointer = map(caller_of, (VALUE_SIGNATURE, GRADIENT_SIGNATURE))


class Objective(NamedTuple):
    """In a compiled run, the functions and their arguments are plain addresses.

    The record's type is then the same for every user's function, so the loops compile only once.
    """

    value: Any  # value(x, scratch, context) returns f(x)
    gradient: Any  # gradient(x, out, context) fills `out`, if `has_gradient`
    has_gradient: bool
    context: int  # the address of the user's `args`, in a compiled run
    is_scalar: bool  # whether f takes a number
    x0: Floats
    # Three estimates that the run updates in place, which is why the last two are arrays of one.
    scales: Floats  # each variable's typical magnitude
    relative_noise: Floats  # the noise in f, divided by |f|
    relative_width: Floats  # the step of a central difference, divided by the variable's size
    scratch: Floats  # memory for the copy of x that f receives
    probe: Floats  # memory for the points of a central difference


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


@inline
def noise_at(objective: Objective, cost: float) -> float:
    """Return the largest change in f that may be noise."""
    return max(2 * objective.relative_noise[0], 1e-14) * abs(cost)


@array_helper
def variable_sizes(objective: Objective, x: Floats, floor: float) -> Floats:
    """Return |x|, but at least `floor` times the scales, so that relative tests work near 0."""
    return np.maximum(np.abs(x), floor * objective.scales)
