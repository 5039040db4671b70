"""Scattered rows of column-major data, copied into a small row-major block."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .jit import kernel
from .rows import ColumnMajor
from .simd import Integers, prefetch
from .team import DONE, next_part

_COLUMNS = 8  # at a time: few enough to keep their pages mapped, enough to fill a cache line
_IN_FLIGHT = 96  # values asked for ahead of their use


@kernel
def gather_rows(
    data: ColumnMajor,
    rows: Integers,
    X: NDArray[Any],
    y: NDArray[Any],
    n_parts: int,
    board: Integers,
    worker: int,
) -> None:
    """Set `X` and `y` to the data's, at the rows."""
    columns = data.columns
    distance = _IN_FLIGHT // (min(len(columns), _COLUMNS) + 1)
    part = DONE
    while True:
        part = next_part(board, worker, n_parts, part)
        if part == DONE:
            break
        start, end = rows.size * part // n_parts, rows.size * (part + 1) // n_parts
        for first in range(0, len(columns), _COLUMNS):
            for i in range(start, end):
                row, ahead = np.uint64(rows[i]), rows[min(i + distance, end - 1)]
                for j in range(first, min(first + _COLUMNS, len(columns))):
                    prefetch(columns, (j,), ahead)
                    X[np.uint64(i), np.uint64(j)] = columns[np.uint64(j), row]
                if first == 0:
                    prefetch(data.y, (ahead,), 0)
                    y[i] = data.y[row]
