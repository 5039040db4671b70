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
    dataset.check_values()  # now, while a message can give the row's own number
    blocks = dataset.reduce_predictions(_classes_and_use, operator.add, np.zeros(dataset.size))
    classes, is_used = map(np.concatenate, zip(*blocks, strict=True))
    rows = np.random.default_rng(rng).permutation(np.flatnonzero(is_used))
    strata = classes[rows] if is_stratified else np.zeros(len(rows))
    order = np.argsort(strata, kind="stable")
    candidates = rows[order][1:][np.diff(strata[order]) == 0]
    if not (count := min(math.ceil(fraction * len(rows)), len(candidates))):
        raise ValueError(
            f"early_stopping needs a row to hold out, but with n_samples={len(rows)} that have "
            f"a weight, {'each class has only one' if is_stratified else 'there is none to spare'}."
        )
    held = np.sort(candidates[((np.arange(count) + 0.5) * len(candidates) / count).astype(int)])
    is_used[held] = False
    fitted, held_out = dataset.select_rows(np.flatnonzero(is_used)), dataset.select_rows(held)
    assert fitted is not None
    assert held_out is not None
    return fitted, held_out


def _classes_and_use(z: Any, y: Any, weights: Any) -> list[tuple[Array, Array]]:
    """A y with a column for each class, or each label, gives the first that a row has."""
    y = np.asarray(fetched(y))
    is_used = np.ones(len(y), bool) if weights is None else np.asarray(fetched(weights)) > 0
    return [(y if y.ndim == 1 else y.argmax(axis=1), is_used.reshape(-1))]
