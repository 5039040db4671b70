"""Four updates of stochastic descent for the price of one sweep over theta.

An update that adds s * x to theta changes the prediction of a later row z by s * (x @ z).
So four rows' predictions and dot products are found together, then their four steps one by one,
and then the rows are added to theta together. That holds for SGD with any loss, a schedule and
L2, but not with momentum or L1.
"""

from typing import Any

import numpy as np

from ..model.loss import row_terms
from ..model.update_rule import Rule, rate_at
from ..passes.layouts import RowMajor
from ..passes.sweeps import Hint, Span, Tile, first_half, prefetch_hint, weigh, weight_at
from ..runtime.access import load, load_rows, load_tails, store, take
from ..runtime.jit import inline
from ..runtime.simd import LANES, Floats, broadcast_lane, fma, keep_first, lane, totals, zeros_like


@inline
def _add_products(x: Any, theta: Any, sums: Any) -> Any:
    return (
        fma(x, theta, sums[0]),
        fma((x[1], x[2], x[3]), x[0], sums[1]),
        fma((x[2], x[3], x[3]), (x[1], x[1], x[2]), sums[2]),
    )


@inline
def find_products(data: RowMajor, span: Span, rows: Tile, hint: Hint, theta: Floats) -> Any:
    """Return the rows' predictions; row 0 times rows 1, 2 and 3; and 1 @ 2, 1 @ 3 and 2 @ 3."""
    X, ones, (_, whole, d) = data.X, data.ones, span
    sums = zeros_like(rows), zeros_like((0, 0, 0)), zeros_like((0, 0, 0))
    if whole < d + ones:
        sums = _add_products(load_tails(X, rows, whole, d, ones), load(theta, whole), sums)
    j = 0
    while j < whole:
        prefetch_hint(X, first_half(hint), j)
        sums = _add_products(load_rows(X, rows, j), load(theta, j), sums)
        j += LANES
    return totals(sums[0]), totals(sums[1]), totals(sums[2])


@inline
def _linear_steps(rate: float, data: RowMajor, rows: Tile, products: Any, count: int) -> Any:
    """Under the squared loss with no decay, each step is linear in those before it.

    That shortens the chain of dependent operations, which is what limits narrow rows.
    """
    # Each product is weighted as its later row is.
    alone = weigh((products[0] - take(data.y, rows, 0)) * -rate, data.weights, rows)
    with_first = weigh(products[1] * -rate, data.weights, (rows[1], rows[2], rows[3]))
    others = weigh(products[2] * -rate, data.weights, (rows[2], rows[3], rows[3]))
    alone, with_first = keep_first(count, alone), keep_first(count - 1, with_first)
    others = keep_first(2 * count - 5, others)
    a = broadcast_lane(alone, 0)
    b = fma(a, broadcast_lane(with_first, 0), broadcast_lane(alone, 1))
    c = fma(a, broadcast_lane(with_first, 1), broadcast_lane(alone, 2))
    e = fma(a, broadcast_lane(with_first, 2), broadcast_lane(alone, 3))
    c, e = fma(b, broadcast_lane(others, 0), c), fma(b, broadcast_lane(others, 1), e)
    return a, b, c, fma(c, broadcast_lane(others, 2), e)


@inline
def _step(
    rule: Rule, data: RowMajor, row: int, update: int, is_made: bool, prediction: float
) -> Any:
    """Return the multiple of its row that an update adds, and its factor of decay."""
    rate = rate_at(rule, update) if is_made else 0.0
    derivative = row_terms(data.loss, prediction, data.y[np.uint64(row)])[1]
    factor = -rate * weight_at(data.weights, row)
    return derivative * factor if factor else 0.0, 1 - rate * rule.l2[0]


@inline
def find_steps(
    rule: Rule,
    linear_rate: float,
    data: RowMajor,
    rows: Tile,
    products: Any,
    update: int,
    count: int,
    theta: Floats,
) -> Any:
    """Return the multiples of a tile's rows that its first `count` updates add to theta.

    L2's decay is applied to theta here. The intercept does not decay, so it is tracked apart from
    the rest of each prediction.
    """
    if linear_rate:
        return _linear_steps(linear_rate, data, rows, products, count)
    d, one = data.X.shape[1], data.ones + 0.0
    intercept = theta[d] if data.ones else 0.0
    rest, with_first, others = products[0] - intercept, products[1] - one, products[2] - one
    a, keep_a = _step(rule, data, rows[0], update, count > 0, lane(products[0], 0))
    second = keep_a * lane(rest, 1) + a * lane(with_first, 0)
    third = keep_a * lane(rest, 2) + a * lane(with_first, 1)
    fourth = keep_a * lane(rest, 3) + a * lane(with_first, 2)
    intercept += one * a
    b, keep_b = _step(rule, data, rows[1], update + 1, count > 1, second + intercept)
    third, fourth = keep_b * third + b * lane(others, 0), keep_b * fourth + b * lane(others, 1)
    intercept += one * b
    c, keep_c = _step(rule, data, rows[2], update + 2, count > 2, third + intercept)
    fourth = keep_c * fourth + c * lane(others, 2)
    intercept += one * c
    e, keep_e = _step(rule, data, rows[3], update + 3, count > 3, fourth + intercept)

    steps = a * (keep_b * keep_c * keep_e), b * (keep_c * keep_e), c * keep_e, e
    if rule.l2[0]:
        kept, own = keep_a * keep_b * keep_c * keep_e, d & -LANES
        for j in range(0, theta.size, LANES):
            scaled = load(theta, j) * kept
            if j == own:  # set the intercept, less the steps that adding the rows will repeat
                lanes = keep_first(d - own + data.ones, zeros_like(0) + 1.0)
                value = intercept - (steps[0] + steps[1] + steps[2])
                scaled = fma(value, lanes - keep_first(d - own, lanes), keep_first(d - own, scaled))
            store(theta, j, scaled)
    return fma(steps, 1.0, zeros_like(rows))
