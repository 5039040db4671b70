"""Rows that a descent does not fit, and the cost on them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._data.dataset import Dataset
from .._data.outputs import for_loss
from .._input.convert import Array
from .._input.frames import require_same_columns
from .._model.loss import Loss

Opener = Callable[[Any, Any, Any, Any, Any], Dataset]  # as `open_dataset`
Validation = Callable[[Loss, Array], Array]  # the mean loss at each row of a matrix of thetas


def check_validation(given: Any, dataset: Dataset, loss: Loss, opener: Opener) -> Validation:
    """`given` is the user's tuple, or a dataset that an estimator has split off."""
    if not isinstance(given, Dataset | tuple | list):
        raise TypeError(f"{_FORM}, but it is a {type(given).__name__}.")
    if not isinstance(given, Dataset) and len(given) not in (2, 3):
        raise ValueError(f"{_FORM}, but its length is {len(given)}.")
    try:
        if not isinstance(given, Dataset):
            X, y, weights = (*given, None)[:3]
            given = opener(X, y, bool(dataset.ones), dataset.n_threads, weights)
        return _Costs(_like(given, dataset, loss))
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"In validation: {error}") from error


_FORM = "validation must be a tuple, (X, y) or (X, y, weights)"


def _like(held_out: Dataset, dataset: Dataset, loss: Loss) -> Dataset:
    """Check the rows now, since a NaN cost would pass for a run that has stopped gaining."""
    require_same_columns(held_out.names, dataset.names)
    if held_out.d != dataset.d:
        raise ValueError(f"X has {held_out.d} columns, but the fitted X has {dataset.d}.")
    held_out = for_loss(held_out, loss, np.broadcast_to(0.0, dataset.shape))
    if held_out.n_outputs != dataset.n_outputs:
        raise ValueError(
            f"y has {held_out.n_outputs} targets, but the fitted y has {dataset.n_outputs}."
        )
    held_out.check_values()
    held_out.check_targets(loss)
    return held_out


class _Costs:
    """It remembers its last answer, as `patience` and the history ask about the same points."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.last = dataset, (np.zeros(0), np.zeros(0))

    def __call__(self, loss: Loss, thetas: Array) -> Array:
        if not np.array_equal(thetas, self.last[0]):
            self.last = thetas.copy(), self.dataset.costs(loss, thetas)
        return self.last[1]
