"""Scales that outliers in y do not move: medians of y and of the residuals, and Huber's delta."""

import math
import operator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._data.dataset import Dataset
from ..._input.convert import Array
from ..._model.loss import Loss

_DELTA_PER_MEDIAN = 1.345 / 0.6745  # 1.345 standard deviations, if residuals are normal
_LEAST_DELTA = 1e-9  # of y's spread, for when most rows fit exactly
_TIE = 1e-12  # the share of the weight within which a split counts as even
_SORTED_ROWS, _SAMPLED_ROWS = 20_000, 1000
_OUTLYING = 100.0  # spreads from y's median


class Bulk(NamedTuple):
    """Where most of y lies."""

    median: float
    spread: float  # the median distance from there, of those that differ from it

    def outlying_cost(self, loss: Loss, constant: float) -> float:
        """Return the cost of a constant, were every y an outlier. Larger costs measure no noise."""
        far = _OUTLYING * self.spread + abs(constant - self.median)
        return float(loss.value(np.array([-far, far]), np.zeros(2)).max())


def find_bulk(dataset: Dataset) -> Bulk:
    n_rows = _SAMPLED_ROWS
    while (sample := dataset.sample(min(dataset.m, n_rows))) is None:
        n_rows *= 8
    _, y, weights = sample.plain_rows()
    y, weights = y.astype(float), np.ones(len(y)) if weights is None else weights
    distances = np.abs(y - (median := weighted_median(y, weights)))
    if (weights := weights * (distances > 0)).any():
        return Bulk(median, weighted_median(distances, weights))
    return Bulk(median, math.sqrt(dataset.y_moments()[1]) or abs(median) or 1.0)


def delta_for(median: float, spread: float) -> float:
    """Return Huber's delta for the residuals' median size. `spread` is y's, and sets the floor."""
    return max(_DELTA_PER_MEDIAN * median, _LEAST_DELTA * spread, 1e-100)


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


def _within(low: float, high: float, z: Array, y: Array, weights: Array | None) -> list[Any]:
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
        low, high = 0.0, math.inf
        if guess and spread < 10:
            low, high = guess / (1 + spread), guess * (1 + spread)
        parts = dataset.reduce_predictions(partial(_within, low, high), operator.add, theta)
        values, weights, below, above = zip(*parts, strict=True)
        joined = None if weights[0] is None else np.concatenate(weights)
        median = weighted_median(np.concatenate(values), joined, sum(below), sum(above))
        if not math.isnan(median) or high == math.inf:
            return median
        spread *= 8
