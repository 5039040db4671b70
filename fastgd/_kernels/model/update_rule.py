"""Each update rule of `fastgd.optimizers`, for the kernels.

The rule is a run-time value, so a new one is a branch in `find_direction`. The loops reach that
through `update_vector`, except two shortcuts that solvers choose only for SGD: `loops.stochastic`
and the lazy updates of `loops.sparse`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..runtime.access import load, store
from ..runtime.elementary import if_positive
from ..runtime.jit import inline
from ..runtime.simd import LANES, Floats, clamp, fma, zeros_like

SGD, NESTEROV, ADAGRAD, RMSPROP, ADAM = range(5)

_TINY = 1e-300  # slots that decay below this become 0, as arithmetic on subnormal numbers is slow
_SATURATE = 1e300  # times any theta but 0, this exceeds every l1


# What an update's vectors share: the rate, `bias_corrections`, and whether L1 and L2 are used.
Terms = tuple[float, tuple[float, float], bool, bool]


class Rule(NamedTuple):
    """An update rule with its rates, the penalties and its state. Vectors are padded."""

    kind: int  # from the list above
    constants: tuple[float, ...]  # from `pack_constants`
    rates: Floats  # from update `first` on; the last one holds for the rest
    first: int
    n_made: int  # the updates that the slots have had, before update `first`
    l1: Floats  # the same for every coefficient, and 0 for the intercept
    l2: Floats
    positive: bool  # whether parameters with an l1 stay at 0 or more
    slots: Floats  # a row for each vector that the rule carries between updates


@inline
def rate_at(rule: Rule, update: int) -> float:
    return rule.rates[np.uint64(min(update - rule.first, rule.rates.size - 1))]


@inline
def soft_threshold(value: float, threshold: float, positive: bool) -> float:
    """Return the value moved toward 0 by the threshold, but not past it.

    With `positive`, a negative value goes all the way to 0.
    """
    return value - max(-np.inf if positive else -threshold, min(threshold, value))


@inline
def shrinkage(values: Any, l1: Any, factor: Any, positive: bool) -> Any:
    """Return what `soft_threshold` takes from a vector, for thresholds of l1 * factor."""
    taken = clamp(values, l1 * factor)
    if positive:
        return if_positive(l1, if_positive(values, taken, values), taken)
    return taken


@inline
def find_subgradient(rule: Rule, theta: Floats, sums: Floats, n_rows: float, out: Floats) -> None:
    """Set `out` to n_rows times the smallest subgradient, from the rows' summed gradient."""
    for j in range(0, theta.size, LANES):
        point = load(theta, j)
        smooth = fma(load(rule.l2, j) * n_rows, point, load(sums, j))
        # L1 adds ±l1, except at 0, where it cancels as much of the gradient as it can.
        of_l1 = shrinkage(point * _SATURATE - smooth, load(rule.l1, j), n_rows, rule.positive)
        store(out, j, smooth + of_l1)


@inline
def apply_update(
    rule: Rule, update: int, theta: Floats, sums: Floats, n_rows: float, start: int, end: int
) -> None:
    """Update theta[start:end], which is whole vectors, from the summed gradient of `n_rows`."""
    rate, share, momentum = rate_at(rule, update), 1 / n_rows, rule.constants[0]
    if rule.kind == SGD and not (momentum or rule.l1[0]):  # half as many vectors to read
        for j in range(start, end, LANES):
            point = load(theta, j)
            decayed = fma(load(rule.l2, j) * -rate, point, point)
            store(theta, j, fma(-rate * share, load(sums, j), decayed))
        return
    terms = terms_at(rule, update)
    for j in range(start, end, LANES):
        update_vector(rule, terms, theta, share * load(sums, j), j)


@inline
def terms_at(rule: Rule, update: int) -> Terms:
    corrections = bias_corrections(rule.kind, rule.constants, rule.n_made + update - rule.first + 1)
    return rate_at(rule, update), corrections, rule.l1[0] > 0, rule.l2[0] > 0


@inline
def update_vector(rule: Rule, terms: Terms, theta: Floats, gradient: Any, j: int) -> Any:
    """Update the vector at theta[j], given the gradient of the loss, and return it."""
    point, zero, n_slots = load(theta, j), zeros_like(0), len(rule.slots)
    rate, corrections, has_l1, has_l2 = terms
    if has_l2:
        gradient = fma(load(rule.l2, j), point, gradient)
    first = load(rule.slots[0], j) if n_slots else zero
    second = load(rule.slots[1], j) if n_slots > 1 else zero
    direction, gain, first, second = find_direction(
        rule.kind, rule.constants, corrections, gradient, first, second
    )
    if n_slots:
        store(rule.slots[0], j, first - clamp(first, zero + _TINY))
    if n_slots > 1:
        store(rule.slots[1], j, second - clamp(second, zero + _TINY))
    point = fma(-rate, direction, point)
    if has_l1:
        point = point - shrinkage(point, load(rule.l1, j), rate * gain, rule.positive)
    store(theta, j, point)
    return point


@inline
def bias_corrections(kind: int, constants: tuple[float, ...], count: int) -> tuple[float, float]:
    """Return Adam's 1 / (1 - beta ** count) for each beta."""
    if kind != ADAM:
        return 1.0, 1.0
    return _correction(count * constants[3]), _correction(count * constants[4])


@inline
def _correction(exponent: float) -> float:
    return -1 / math.expm1(exponent) if exponent > -38 else 1.0  # past that, it rounds to 1


@inline
def find_direction(
    kind: int,
    constants: tuple[float, ...],
    corrections: tuple[float, float],
    gradient: Any,
    first: Any,
    second: Any,
) -> tuple[Any, Any, Any, Any]:
    """Return `UpdateRule.direction`, with two slots, for numbers, SIMD vectors or arrays."""
    momentum, decay, eps, _, _ = constants
    if kind <= NESTEROV:
        velocity = momentum * first + gradient
        direction = velocity if kind == SGD else gradient + momentum * velocity
        return direction, 0.0 * second + 1 / (1 - momentum), velocity, second
    if kind == ADAGRAD:
        squares = first + gradient * gradient
        gain = 1.0 / (np.sqrt(squares) + eps)
        return gain * gradient, gain, squares, second
    squares = decay * first + (1 - decay) * gradient * gradient
    if kind == RMSPROP:
        gain = 1.0 / (np.sqrt(squares) + eps)
        velocity = momentum * second + gain * gradient
        return velocity, gain * (1 / (1 - momentum)), squares, velocity
    mean = momentum * second + (1 - momentum) * gradient
    gain = 1.0 / (np.sqrt(corrections[1] * squares) + eps)
    return gain * (corrections[0] * mean), gain, squares, mean
