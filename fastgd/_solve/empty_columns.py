"""Run on the columns in use, so that time and memory do not grow with the empty ones.

A column of zeros whose coefficient starts at 0 keeps it under every solver.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._data.dataset import Dataset
from .._data.sufficient_stats import is_within_budget
from .._input.convert import Array
from ..errors import DivergenceError
from ..result import DescentResult
from .driver import run_descent
from .options import Options
from .problem import Problem
from .solver import Checkpoint

_FEWEST_COLUMNS = 512


class Subset(NamedTuple):
    """A dataset of some of a problem's columns."""

    dataset: Dataset
    columns: Array | None = None  # in order, or None for all


def _is_mostly_empty(dataset: Dataset) -> bool:
    """Return whether listing the entries' columns is quicker than measuring every column."""
    return dataset.is_sparse and dataset.n_entries < 8 * dataset.d


def drop_empty_columns(dataset: Dataset, keep: Array) -> Subset:
    """Leave out the empty columns that are not in `keep`, if that gains enough."""

    def gains(count: int) -> bool:
        is_halved = dataset.is_sparse and 2 * count <= dataset.d  # dense X would have to be copied
        return is_halved or (is_within_budget(count) and not is_within_budget(dataset.d))

    if dataset.is_blocked or not gains(1):
        return Subset(dataset)
    with np.errstate(all="ignore"):
        # These runs measure the columns anyway, which shows for free when nothing would be gained.
        if not _is_mostly_empty(dataset) and not gains(
            int(np.count_nonzero(dataset.column_sizes[dataset.ones :]))
        ):
            return Subset(dataset)
        columns = dataset.used_columns(keep)
    return (
        Subset(dataset.select_columns(columns), columns) if gains(len(columns)) else Subset(dataset)
    )


def choose_subset(problem: Problem, options: Options) -> Subset:
    dataset = problem.dataset
    if dataset.d < _FEWEST_COLUMNS or not (options.rate is None or _is_mostly_empty(dataset)):
        return Subset(dataset)
    starts = list(options.checkpoint.values())
    if earlier := options.earlier:
        starts += [earlier.theta, earlier.history and earlier.history.theta.any(axis=0)]
        starts += (earlier.checkpoint or {}).values()
    keep = [
        np.flatnonzero(start.reshape(-1)[dataset.n_intercepts :]) // dataset.n_outputs
        for start in starts
        if isinstance(start, np.ndarray)
    ]
    return drop_empty_columns(dataset, np.concatenate([np.zeros(0, np.int64), *keep]))


def run_on_used_columns(
    problem: Problem, options: Options, subset: Subset | None = None
) -> DescentResult:
    """The problem, the options and the result have all the columns, whatever the subset has."""
    (some, columns), whole = subset or choose_subset(problem, options), problem.dataset
    if some is not whole:
        problem = Problem(some, problem.loss, problem.penalty)
    if columns is None:
        return run_descent(problem, options)
    places = np.append(np.arange(whole.ones), columns + whole.ones)

    def narrow(thetas: Array) -> Array:
        return thetas.reshape(len(thetas), *whole.shape)[:, places]

    def widen(thetas: Array) -> Array:
        if not thetas.size:  # a history of costs alone
            return thetas
        wide = np.zeros((len(thetas), *whole.shape), thetas.dtype)
        wide[:, places] = thetas.reshape(len(thetas), *some.shape)
        return wide

    def widen_result(result: DescentResult) -> DescentResult:
        return replace(_map_result(result, widen), feature_names=whole.names)

    validation, callback = options.validation, options.callback
    options = options._replace(
        validation=validation
        and (lambda loss, thetas: validation(loss, widen(thetas).reshape(len(thetas), -1))),
        callback=callback and (lambda result: callback(widen_result(result))),
        theta0=narrow(options.theta0[np.newaxis]).reshape(-1),
        checkpoint=_map_checkpoint(options.checkpoint, narrow),
        earlier=options.earlier and _map_result(options.earlier, narrow),
    )
    try:
        return widen_result(run_descent(problem, options))
    except (DivergenceError, KeyboardInterrupt) as error:
        if hasattr(error, "result"):
            error.result = widen_result(error.result)
        raise


def _map_checkpoint(checkpoint: Checkpoint, change: Callable[[Array], Array]) -> Checkpoint:
    """`change` takes a stack of thetas. Every array in a checkpoint is like a flat theta."""
    return {
        key: change(value[np.newaxis]).reshape(-1) if isinstance(value, np.ndarray) else value
        for key, value in checkpoint.items()
    }


def _map_result(result: DescentResult, change: Callable[[Array], Array]) -> DescentResult:
    history = result.history and replace(result.history, theta=change(result.history.theta))
    checkpoint = _map_checkpoint(result.checkpoint or {}, change)
    return replace(
        result, theta=change(result.theta[np.newaxis])[0], history=history, checkpoint=checkpoint
    )
