"""Huber's delta from the residuals: 1.345 standard deviations, estimated by their median size."""

import math
import operator
from functools import partial

import numpy as np

from ..._data.dataset import Dataset
from ..._input.convert import Array

_DELTA_PER_MEDIAN = 1.345 / 0.6745
_LEAST_DELTA = 1e-9  # of y's standard deviation, for when most rows fit exactly
_TIE = 1e-12  # the share of the weight within which a split counts as even
_SORTED_ROWS = 20_000


def delta_for(median: float, squared_cost: float) -> float:
    """`squared_cost` is that of the best constant, and sets the floor."""
    return max(_DELTA_PER_MEDIAN * median, _LEAST_DELTA * math.sqrt(2 * squared_cost), 1e-100)


def weighted_median(
    values: Array, weights: Array | None, below: float = 0.0, above: float = 0.0
) -> float:
    """Return the median, as if each value were repeated by its weight.

    `below` and `above` are the weights of further values that are lower and higher than all these.
    Return NaN if the median is among those.
    """
    total = below + above + (len(values) if weights is None else weights.sum())
    halves = total / 2 - below + np.array([-_TIE, _TIE]) * total
    if not 0 < halves[0] < halves[1] < total - below - above:
        return math.nan
    if weights is None:
        places = halves.astype(int)
        return float(np.partition(values, places)[places].mean())
    order = values.argsort()
    return float(values[order[np.searchsorted(weights[order].cumsum(), halves)]].mean())


def _within(low: float, high: float, z: Array, y: Array, weights: Array | None) -> list[tuple]:  # type: ignore[type-arg]
    sizes = np.abs(z - y)
    is_below, is_above = sizes < low, sizes > high
    inside = np.flatnonzero(~(is_below | is_above))
    if weights is None:
        return [(sizes[inside], None, np.count_nonzero(is_below), np.count_nonzero(is_above))]
    return [(sizes[inside], weights[inside], weights @ is_below, weights @ is_above)]


def median_residual(dataset: Dataset, theta: Array, guess: float | None, spread: float) -> float:
    """Return the weighted median of |X @ theta - y|.

    Only residuals within a factor of 1 + `spread` of the guess are gathered, and more if it misses.
    """
    if guess is None and dataset.m > _SORTED_ROWS and (sample := dataset.sample(_SORTED_ROWS // 2)):
        guess, spread = median_residual(sample, theta, None, 0.0), 0.05
    while True:
        is_bracketed = guess and spread < 10
        low, high = (
            (guess / (1 + spread), guess * (1 + spread))
            if guess and is_bracketed
            else (0.0, math.inf)
        )
        parts = dataset.reduce_predictions(partial(_within, low, high), operator.add, theta)
        values, weights, below, above = zip(*parts, strict=True)
        joined = None if weights[0] is None else np.concatenate(weights)
        median = weighted_median(np.concatenate(values), joined, sum(below), sum(above))
        if not (math.isnan(median) and is_bracketed):
            return median
        spread *= 8
