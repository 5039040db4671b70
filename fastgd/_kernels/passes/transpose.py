"""A row-major copy of column-major data, made in cache-sized blocks on several threads."""

from typing import Any

from numpy.typing import NDArray

from ..runtime.access import indices, put
from ..runtime.fork_join import fork_join, part_of
from ..runtime.jit import inline, kernel
from ..runtime.pointers import bind
from ..runtime.simd import LANES, transposed
from .layouts import ColumnMajor
from .sweeps import load_at

_BLOCK_ROWS = 64


@inline
def _copy_part(job: Any, part: int, worker: int) -> None:
    data, X, n_parts = job
    m, d = X.shape
    start, end = part_of(m, part, n_parts)
    for first in range(start, end, _BLOCK_ROWS):
        for j in range(0, d, LANES):
            tile = indices(LANES, j, 1, d - j)
            for row in range(first, min(first + _BLOCK_ROWS, end), LANES):
                square = transposed(load_at(data.columns, tile, row, 0))
                put(X, indices(LANES, row, 1, end - row), j, min(LANES, d - j), square)


@kernel
def copy_to_row_major(data: ColumnMajor, X: NDArray[Any], n_parts: int, control: int) -> None:
    fork_join(bind(_copy_part, (data, X, n_parts)), n_parts, control)
