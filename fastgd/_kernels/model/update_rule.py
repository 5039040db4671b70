"""How an update turns its rows' summed gradient into a move.

The plain rule is a number: the constant rate. A `Rule` has everything else, and its code
is compiled only for runs that use it.
"""

from typing import Any, NamedTuple

import numpy as np

from ..runtime.access import load, store
from ..runtime.jit import implements, inline
from ..runtime.simd import LANES, Floats, clamp, fma
from ..runtime.vectors import add_scaled

_SATURATE = 1e300  # times any theta but 0, this is past every limit
Stretch = tuple[int, int]  # the start and end of some whole vectors


class Rule(NamedTuple):
    """v <- momentum * v + gradient + l2 * theta, then theta <- shrink(theta - rate * v).

    The vectors are padded. Each penalty is the same for all coefficients, and 0 at the intercept.
    """

    rates: Floats  # from update `first` on; the last one holds for the rest
    first: int
    momentum: float
    l1: Floats
    l2: Floats
    velocity: Floats
    slope: Floats


@inline
def rate_at(rule: Rule, update: int) -> float:
    return rule.rates[np.uint64(min(update - rule.first, rule.rates.size - 1))]


@inline
def soft_threshold(value: float, threshold: float) -> float:
    """Return the value moved toward 0 by the threshold, but not past it."""
    return value - max(-threshold, min(threshold, value))


def plain_rate(rule: Any) -> float:
    """Return the rate of a plain rule, and 0 for any other."""
    raise NotImplementedError


def move(
    rule: Any, update: int, theta: Floats, sums: Floats, n_rows: float, within: Stretch
) -> None:
    """Make an update from the summed gradient of `n_rows` rows, `within` some of theta."""
    raise NotImplementedError


@implements(plain_rate, float)
def _own_rate(rate: float) -> float:
    return rate


@implements(plain_rate, Rule)
def _no_plain_rate(rule: Rule) -> float:
    return 0.0


@inline
def find_slope(rule: Rule, theta: Floats, sums: Floats, n_rows: float) -> None:
    """Set `rule.slope` to n_rows times the smallest subgradient, penalties included."""
    for j in range(0, theta.size, LANES):
        point = load(theta, j)
        smooth = fma(load(rule.l2, j) * n_rows, point, load(sums, j))
        # L1 pulls with all its strength, except at 0, where it cancels what it can.
        store(rule.slope, j, smooth + clamp(point * _SATURATE - smooth, load(rule.l1, j) * n_rows))


@implements(move, float)
def _plain_move(
    rate: float, update: int, theta: Floats, sums: Floats, n_rows: float, within: Stretch
) -> None:
    low, high = within
    add_scaled(theta[low:], high - low, -rate / n_rows, sums[low:])


@implements(move, Rule)
def _full_move(
    rule: Rule, update: int, theta: Floats, sums: Floats, n_rows: float, within: Stretch
) -> None:
    rate, share = rate_at(rule, update), 1 / n_rows
    reach = rate / (1 - rule.momentum)
    j, high = within
    if not (rule.momentum or rule.l1[0]):  # which halves the vectors to read
        for j in range(within[0], high, LANES):
            point = load(theta, j)
            store(theta, j, fma(-rate, fma(share, load(sums, j), load(rule.l2, j) * point), point))
        return
    while j < high:
        point = load(theta, j)
        kept = fma(load(rule.l2, j), point, load(rule.velocity, j) * rule.momentum)
        velocity = fma(share, load(sums, j), kept)
        point = fma(-rate, velocity, point)
        store(rule.velocity, j, velocity)
        store(theta, j, point - clamp(point, load(rule.l1, j) * reach))
        j += LANES
