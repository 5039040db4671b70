"""Runs on a table of the columns in use. The others' coefficients start at 0, and stay there."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._data.compiled import KernelDataset
from .._data.narrow import is_mostly_empty, narrowed
from .._input.convert import Array
from ..result import DescentResult
from .options import Options

_FEWEST_COLUMNS = 512
_VECTORS = "theta0", "theta", "velocity", "search"  # in a checkpoint


def dataset_in_use(dataset: KernelDataset, options: Options) -> KernelDataset:
    """Return the table to run on."""
    if dataset.d < _FEWEST_COLUMNS or not (options.rate is None or is_mostly_empty(dataset)):
        return dataset
    starts = [options.checkpoint["theta0"], *map(options.kept, _VECTORS)]
    if earlier := options.earlier:
        starts += [earlier.theta, earlier.history and earlier.history.theta.any(axis=0)]
    also = [np.flatnonzero(start[dataset.ones :]) for start in starts if start is not None]
    with np.errstate(all="ignore"):
        return narrowed(dataset, np.concatenate([np.zeros(0, np.int64), *also]))


def narrow_options(dataset: KernelDataset, options: Options) -> Options:
    places = _places(dataset)

    def take(vector: Array) -> Array:
        return vector[..., places]

    return options._replace(
        theta0=take(options.theta0),
        checkpoint=_map_checkpoint(options.checkpoint, take),
        earlier=options.earlier and _map_result(options.earlier, take),
    )


def widen_result(dataset: KernelDataset, result: DescentResult) -> DescentResult:
    assert dataset.whole is not None
    places, size = _places(dataset), dataset.whole.size

    def widen(vector: Array) -> Array:
        if not vector.shape[-1]:  # a history of costs alone
            return vector
        wide = np.zeros((*vector.shape[:-1], size), vector.dtype)
        wide[..., places] = vector
        return wide

    return _map_result(result, widen)


def _places(dataset: KernelDataset) -> Array:
    assert dataset.columns is not None
    return np.append(np.arange(dataset.ones), dataset.columns + dataset.ones)


def _map_checkpoint(
    checkpoint: dict[str, object], change: Callable[..., Array]
) -> dict[str, object]:
    vectors = {key: checkpoint.get(key) for key in _VECTORS}
    return checkpoint | {key: change(value) for key, value in vectors.items() if value is not None}


def _map_result(result: DescentResult, change: Callable[[Array], Array]) -> DescentResult:
    history = result.history and replace(result.history, theta=change(result.history.theta))
    checkpoint = _map_checkpoint(result.checkpoint or {}, change)
    return replace(result, theta=change(result.theta), history=history, checkpoint=checkpoint)
