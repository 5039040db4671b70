"""BLAS-like loops over arrays padded to whole vectors. In a kernel, `np.dot` would need SciPy."""

from typing import Any

from .access import load, store
from .jit import inline
from .simd import LANES, Floats, fma, total, zeros_like


@inline
def fill(out: Floats, size: int, value: Any) -> None:
    """Set out[: padded(size)] to a value."""
    done = 0
    while done < size:
        store(out, done, value)
        done += LANES


@inline
def add_scaled(out: Floats, size: int, factor: float, values: Floats) -> None:
    """Add factor * values to out[: padded(size)]."""
    done = 0
    while done < size:
        store(out, done, fma(factor, load(values, done), load(out, done)))
        done += LANES


@inline
def dot(first: Floats, second: Floats) -> float:
    sums, j = zeros_like(0), 0
    while j < first.size:
        sums = fma(load(first, j), load(second, j), sums)
        j += LANES
    return total(sums)
