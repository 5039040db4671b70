"""Vector operations, each as NumPy for the interpreted loops and as a loop for the compiled ones.

Of those that return a vector, the compiled form fills `out`, and the interpreted form ignores it,
so that it also works on plain numbers. The compiled form counts no reference to what it returns,
so an `array_kernel` must not call it.
"""

import math
from typing import Any

import numpy as np

from ..._kernels.runtime.jit import compiled_as, inline, outline
from ..._kernels.runtime.simd import Floats


def add_scaled(out: Any, a: Any, factor: float, b: Any) -> Any:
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


def working_copy(out: Any, values: Floats, is_scalar: bool) -> Any:
    """Copy a vector. Interpreted, a scalar becomes a number, on which arithmetic is faster."""
    return values[0] if is_scalar else values.copy()


@compiled_as(working_copy)
def _working_copy(out: Floats, values: Floats, is_scalar: bool) -> Floats:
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
