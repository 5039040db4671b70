"""Choosing which of very many points to draw."""

import numpy as np

from .._input.convert import Array

_MOST_POINTS = 4000


def thin_path(count: int) -> Array:
    """Return the indices of the points to draw, spaced geometrically if there are many."""
    if count <= _MOST_POINTS:
        return np.arange(count)
    return np.unique(np.geomspace(1, count, 2 * _MOST_POINTS).round().astype(int)) - 1


def thin_series(values: Array) -> Array:
    """Return the indices of the values to draw, keeping the highest and lowest in each bin."""
    width = len(values) // (_MOST_POINTS // 2)
    if width < 3:
        return np.arange(len(values))
    bins = values[: len(values) // width * width].reshape(-1, width)
    starts = np.arange(len(bins)) * width
    extremes = starts + bins.argmin(axis=1), starts + bins.argmax(axis=1)
    return np.unique(np.concatenate([*extremes, thin_path(len(values))]))


def thin_cloud(x: Array, y: Array) -> Array:
    """Return the index of one point in each occupied cell of a fine grid, so that outliers stay."""
    finite = np.flatnonzero(np.isfinite(y))  # a diverged run's predictions can overflow
    if len(finite) <= _MOST_POINTS:
        return finite
    side = 200
    rows, columns = (
        ((values - values.min()) / (np.ptp(values) or 1) * (side - 1)).astype(int)
        for values in (x[finite].astype(float), y[finite].astype(float))
    )
    chosen = np.full(side * side, -1)
    chosen[rows * side + columns] = finite
    return chosen[chosen >= 0]
