"""The sufficient statistics of a stream's rows, over the columns in use."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ..._data.sufficient_stats import SufficientStats, is_within_budget, merge
from ..._input.convert import Array
from ..._input.sparse import is_sparse
from ..._tuning import TUNING
from ..empty_columns import Subset

_VECTORS = "origin", "offsets", "variances", "cross"


class RunningSums(NamedTuple):
    stats: SufficientStats  # with its matrix
    columns: Array | None  # the sorted indices of the columns that it covers, or None for all


def sums_of(subset: Subset) -> RunningSums | None:
    """Return a dataset's statistics if it has built them, and they fit the memory budget."""
    stats = subset.dataset.stats
    fits = stats is not None and stats.matrix.size <= TUNING.stats_entries
    return RunningSums(stats, subset.columns) if stats and fits else None


def add_rows(past: RunningSums | None, chunk: Subset, d: int) -> RunningSums | None:
    """Merge a chunk of a stream that has d columns. Return None if that exceeds the budget."""
    dataset = chunk.dataset
    if dataset.is_sparse or is_within_budget(dataset.d):
        dataset.build_stats(TUNING.stats_entries)
    if (new := sums_of(chunk)) is None:
        return None
    dataset.check_scales()
    if past is None:
        return new
    own = [np.arange(d) if running.columns is None else running.columns for running in (past, new)]
    columns = own[0] if np.array_equal(own[0], own[1]) else np.union1d(*own)
    first, second = (
        _widen(running.stats, np.searchsorted(columns, places), len(columns))
        for running, places in zip((past, new), own, strict=True)
    )
    total = merge(first, second)
    if total.matrix is None:
        return None
    return RunningSums(total, columns if len(columns) < d else None)


def without_empty_columns(running: RunningSums) -> RunningSums:
    """Drop the columns of zeros, if there are too many columns for a dense XᵀX."""
    stats = running.stats
    if is_within_budget(len(stats.origin)):
        return running
    is_used = (stats.variances > 0) | (stats.means != 0)
    is_used[0] = True  # a dataset needs at least one column
    columns = np.flatnonzero(is_used)
    vectors = {name: getattr(stats, name)[columns] for name in _VECTORS}
    return RunningSums(stats._replace(matrix=stats.matrix[columns][:, columns], **vectors), columns)


def _widen(stats: SufficientStats, places: Array, d: int) -> SufficientStats:
    """Embed the statistics in d columns, at the given indices. The other columns are zeros."""
    matrix = stats.matrix
    if len(places) == d:
        return stats
    if is_sparse(matrix) or not is_within_budget(d):
        matrix, lengths = csr_array(matrix), np.zeros(d + 1, np.int32)
        lengths[places + 1] = np.diff(matrix.indptr)
        indices = places.astype(np.int32)[matrix.indices]
        matrix = csr_array((matrix.data, indices, lengths.cumsum(dtype=np.int32)), (d, d))
    else:
        matrix = np.zeros((d, d))
        matrix[np.ix_(places, places)] = stats.matrix
    vectors: dict[str, Any] = {name: np.zeros(d) for name in _VECTORS}
    for name, vector in vectors.items():
        vector[places] = getattr(stats, name)
    return stats._replace(matrix=matrix, **vectors)
