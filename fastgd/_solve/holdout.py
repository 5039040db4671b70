"""Split an estimator's rows for early stopping."""

import math
import operator
from typing import Any

import numpy as np

from .._data.dataset import Dataset
from .._input.checks import fetched
from .._input.convert import Array


def hold_out(
    dataset: Dataset, fraction: float, rng: Any, is_stratified: bool
) -> tuple[Dataset, Dataset]:
    """Return the rows to fit and the rows to validate on. Those of weight 0 are in neither.

    Each class gives its share of the second, but keeps a row at least for the first.
    """
    blocks = dataset.reduce_predictions(_classes_and_weights, operator.add, np.zeros(dataset.size))
    classes, weights = map(np.concatenate, zip(*blocks, strict=True))
    rows = np.random.default_rng(rng).permutation(np.flatnonzero(weights))
    held = np.sort(rows[_choose(classes[rows] * is_stratified, math.ceil(fraction * len(rows)))])
    if not len(held):
        raise ValueError(
            f"early_stopping needs a row to hold out, but with n_samples={len(rows)} that have "
            f"a weight, {'each class has only one' if is_stratified else 'there is none to spare'}."
        )
    held_out, total = dataset.select_rows(held), weights.sum()
    weights[held] = 0
    if dataset.is_blocked:  # its `select_rows` serves passes, but not sampled updates
        fitted: Dataset | None = dataset.reweighted(weights * (dataset.total_weight / total))
    else:
        fitted = dataset.select_rows(np.flatnonzero(weights))
    assert fitted is not None
    assert held_out is not None
    return fitted, held_out


def _choose(classes: Array, count: int) -> Array:
    """Return up to `count` places, evenly spaced in order of class, but never all of one class."""
    _, numbers, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    order = np.argsort(numbers, kind="stable")
    order = order[sizes[numbers[order]] > 1]
    count = min(count, len(order))
    chosen = order[((np.arange(count) + 0.5) * len(order) / max(count, 1)).astype(int)]
    found, firsts, counts = np.unique(numbers[chosen], return_index=True, return_counts=True)
    return np.delete(chosen, firsts[counts == sizes[found]])


def _classes_and_weights(z: Any, y: Any, weights: Any) -> list[tuple[Array, Array]]:
    """A y with a column for each class, or each label, gives the first that a row has."""
    y = np.asarray(fetched(y))
    weights = np.ones(len(y)) if weights is None else np.asarray(fetched(weights), np.float64)
    return [(y if y.ndim == 1 else y.argmax(axis=1), weights.reshape(-1))]
