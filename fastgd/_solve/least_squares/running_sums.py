"""The sufficient statistics of a stream's rows, over the columns in use."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ..._data import sufficient_stats as summaries
from ..._data.compiled import CompiledTable
from ..._data.sufficient_stats import Summary, is_within_budget, merge
from ..._input.convert import Array
from ..._input.sparse import is_sparse
from .surrogate import SummaryTable

_VECTORS = "origin", "offsets", "variances", "cross"


class RunningSums(NamedTuple):
    summary: Summary  # with its matrix
    columns: Array | None  # that it covers, in order, or None for all

    def as_table(self, chunk: CompiledTable, dtype: np.dtype) -> CompiledTable:
        """Return a table of the summed rows, like a chunk in form."""
        table = SummaryTable(self.summary, chunk.ones, dtype, chunk.n_threads)
        if self.columns is not None:
            table.whole, table.columns = chunk.whole or chunk, self.columns
        return table


def sums_of(table: CompiledTable) -> RunningSums | None:
    """Return the sums that a table has built, if they are within the budget."""
    if table.summary is None or table.summary.matrix.size > summaries.MOST_ENTRIES:
        return None
    return RunningSums(table.summary, table.columns)


def add_rows(past: RunningSums | None, table: CompiledTable) -> RunningSums | None:
    """Return the sums with a table's rows added, or None if they would pass the budget."""
    if table.is_sparse or is_within_budget(table.d):
        table.build_summary(summaries.MOST_ENTRIES)
    if (new := sums_of(table)) is None:
        return None
    table.require_squarable()
    if past is None:
        return new
    d = (table.whole or table).d
    own = [np.arange(d) if sums.columns is None else sums.columns for sums in (past, new)]
    columns = own[0] if np.array_equal(own[0], own[1]) else np.union1d(*own)
    first, second = (
        _widen(sums.summary, np.searchsorted(columns, places), len(columns))
        for sums, places in zip((past, new), own, strict=True)
    )
    total = merge(first, second, second.weight / (first.weight + second.weight))
    return (
        None if total.matrix is None else RunningSums(total, columns if len(columns) < d else None)
    )


def without_empty_columns(sums: Any) -> RunningSums:
    """Return sums over all columns as sums over those in use, if they are sparse and many."""
    summary = sums.summary
    if is_within_budget(len(summary.origin)):
        return sums
    is_used = (summary.variances > 0) | (summary.means != 0)
    is_used[0] = True
    columns = np.flatnonzero(is_used)
    vectors = {name: getattr(summary, name)[columns] for name in _VECTORS}
    return RunningSums(
        summary._replace(matrix=summary.matrix[columns][:, columns], **vectors), columns
    )


def _widen(summary: Summary, places: Array, d: int) -> Summary:
    """Return the summary with its columns at some places among d, and zeros for the others."""
    matrix = summary.matrix
    if len(places) == d:
        return summary
    if is_sparse(matrix) or not is_within_budget(d):
        matrix, lengths = csr_array(matrix), np.zeros(d + 1, np.int32)
        lengths[places + 1] = np.diff(matrix.indptr)
        indices = places.astype(np.int32)[matrix.indices]
        matrix = csr_array((matrix.data, indices, lengths.cumsum(dtype=np.int32)), (d, d))
    else:
        matrix = np.zeros((d, d))
        matrix[np.ix_(places, places)] = summary.matrix
    vectors: dict[str, Any] = {name: np.zeros(d) for name in _VECTORS}
    for name, vector in vectors.items():
        vector[places] = getattr(summary, name)
    return summary._replace(matrix=matrix, **vectors)
