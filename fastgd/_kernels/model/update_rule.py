"""Each update rule of `fastgd._model.update_rule`, in SIMD vectors.

The rule is a run-time value, so a new one is a branch in `apply_update`. Every loop calls that,
except two shortcuts for SGD, which solvers choose only for SGD: `loops.stochastic` and the lazy
updates of `loops.sparse`.
"""

from typing import Any, NamedTuple

import numpy as np

from ..runtime.access import load, store
from ..runtime.elementary import if_positive
from ..runtime.jit import inline
from ..runtime.simd import LANES, Floats, clamp, fma

SGD = 0

N_CONSTANTS = 4
_SATURATE = 1e300  # times any theta but 0, this exceeds every l1


class Rule(NamedTuple):
    """An update rule with its rates, the penalties and its state. Vectors are padded."""

    kind: int  # from the list above
    constants: tuple[float, ...]  # N_CONSTANTS of them, such as the momentum
    rates: Floats  # from update `first` on; the last one holds for the rest
    first: int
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
    return value - max(value if positive and value < 0 else -threshold, min(threshold, value))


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
    if rule.kind == SGD:
        _sgd(rule, rate_at(rule, update), theta, sums, 1 / n_rows, start, end)
    else:  # a rule that lacks its branch must not pass for SGD
        theta[start] = np.nan


@inline
def _sgd(
    rule: Rule, rate: float, theta: Floats, sums: Floats, share: float, start: int, end: int
) -> None:
    """v = momentum * v + gradient + l2 * theta, then theta = soft_threshold(theta - rate * v)."""
    momentum = rule.constants[0]
    if not (momentum or rule.l1[0]):  # then there are half as many vectors to read
        for j in range(start, end, LANES):
            point = load(theta, j)
            decayed = fma(load(rule.l2, j) * -rate, point, point)
            store(theta, j, fma(-rate * share, load(sums, j), decayed))
        return
    for j in range(start, end, LANES):
        point = load(theta, j)
        velocity = fma(share, load(sums, j), load(rule.l2, j) * point)
        if momentum:
            velocity = fma(momentum, load(rule.slots[0], j), velocity)
            store(rule.slots[0], j, velocity)
        point = fma(-rate, velocity, point)
        taken = shrinkage(point, load(rule.l1, j), rate / (1 - momentum), rule.positive)
        store(theta, j, point - taken)
