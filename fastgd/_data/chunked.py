"""Rows in a Dask array or frame. Tasks run on the caller's client, or Dask's default scheduler."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import dask
import dask.array as da
import numpy as np

from .blocks import Block, Reader
from .checks import as_column, as_matrix, check_rows, check_weight_shape
from .convert import FLOAT32, FLOAT64, Array, column_names, is_dask, real_array
from .distant import Answer, DistantTable

_FAN_IN = 8  # answers combined in one task
_WINDOW_BLOCKS, _WINDOW_BYTES = 8, 2**29


def as_array(value: Any, name: str, is_measured: bool = True) -> Any:
    """Return a Dask array of a real dtype. Measuring unknown chunks takes a pass over them."""
    if not isinstance(value, da.Array):
        if not hasattr(type(value), "to_dask_array"):
            raise TypeError(
                f"{name} must be a Dask array or frame, but it is a {type(value).__name__}."
            )
        dtypes = dict(value.dtypes) if value.ndim == 2 else {value.name: value.dtype}
        for label, dtype in dtypes.items():
            if dtype.kind not in "fiub":
                raise ValueError(f"{name} must hold real numbers, but column {label!r} is {dtype}.")
        dtype = FLOAT32 if all(dtype == FLOAT32 for dtype in dtypes.values()) else FLOAT64
        return value.astype(dtype).to_dask_array(
            lengths=is_measured or None, meta=np.empty((0,) * value.ndim, dtype)
        )
    chunk = da.utils.meta_from_array(value)
    if type(chunk) not in (np.ndarray, np.memmap) or value.dtype.kind not in "fiub":
        raise TypeError(
            f"{name}'s chunks must be dense NumPy arrays of real numbers, "
            f"but they are {type(chunk).__name__} of {value.dtype}."
        )
    if np.isnan(value.shape[0 if is_measured else 1 :]).any():
        return value.copy().compute_chunk_sizes()
    return value


def in_whole_rows(X: Any) -> Any:
    """Join chunks that are split by column, after cutting their rows so that none grows."""
    X = as_matrix(X)
    n_pieces = X.numblocks[1]
    if n_pieces == 1:
        return X
    if np.isnan(X.shape[0]):
        return X.rechunk({1: -1})
    rows = [n // n_pieces + (k < n % n_pieces) for n in X.chunks[0] for k in range(n_pieces)]
    return X.rechunk((tuple(filter(None, rows)) or (0,), -1), method="tasks")


def select_rows(X: Any, y: Any, rows: Any) -> tuple[Any, Any]:
    """Return X[rows] and y[rows], lazily."""
    X = as_matrix(as_array(X, "X"))
    m = X.shape[0]
    y = as_column(_array_of(y, "y"), "y", m)
    if not (isinstance(rows, slice) and range(m)[rows]):
        rows = np.sort(check_rows(np.zeros(0) if isinstance(rows, slice) else rows, m))
    return X[rows], y[rows]


def predict_lazily(X: Any, predict: Callable[..., Array]) -> Any:
    """Return predict(block, its first row's number, or None if that is unknown) for all blocks."""
    X = in_whole_rows(as_array(X, "X", is_measured=False))
    meta = predict(np.empty((0, X.shape[1]), X.dtype), 0)
    starts = [None if np.isnan(start) else int(start) for start in np.cumsum((0, *X.chunks[0]))]
    return X.map_blocks(partial(_predict_block, predict, starts), drop_axis=1, meta=meta)


def _predict_block(predict: Any, starts: list[int | None], X: Array, block_id: Any = None) -> Array:
    return predict(X, starts[block_id[0]])


def _array_of(value: Any, name: str) -> Any:
    return as_array(value, name) if is_dask(value) else real_array(value, name)


def _answer(question: Callable[[Block], Answer], *parts: Any) -> Answer:
    return question(Block(*parts))


def _fold(combine: Callable[[Answer, Answer], Answer], *answers: Answer) -> Answer:
    with np.errstate(all="ignore"):
        return reduce(combine, answers)


class ChunkedTable(DistantTable):
    def __init__(
        self, X: Any, y: Any, fit_intercept: Any, n_threads: Any, sample_weight: Any = None
    ) -> None:
        names, X = column_names(X), in_whole_rows(as_array(X, "X"))
        dtype = FLOAT32 if X.dtype.str[1:] == "f4" else FLOAT64
        super().__init__(X.shape, dtype, names, fit_intercept, n_threads)
        self.reader = Reader(self.ones, 1)  # Dask has a task for each core
        vectors = [as_column(_array_of(y, "y"), "y", self.m)]
        if sample_weight is not None:
            weights = check_weight_shape(_array_of(sample_weight, "sample_weight"), self.m)
            vectors.append(
                weights if weights.ndim else da.full(self.m, weights, chunks=X.chunks[:1])
            )
        chunks = X.chunks[:1]
        vectors = [
            v.rechunk(chunks, method="tasks")
            if is_dask(v)
            else da.from_array(v, chunks, name=False)
            for v in vectors
        ]

        # Optimised together, so that parts with a common source still share it.
        columns = [
            part.to_delayed(optimize_graph=False).ravel() for part in dask.optimize(X, *vectors)
        ]
        starts, filled = np.cumsum((0, *chunks[0])), np.flatnonzero(chunks[0])
        self.parts = [
            (
                columns[0][k],
                columns[1][k],
                columns[2][k] if len(columns) > 2 else None,
                int(starts[k]),
            )
            for k in filled
        ]
        self.cuts = np.append(starts[filled], self.m)
        affordable = _WINDOW_BYTES // (max(chunks[0]) * self.d * X.dtype.itemsize)
        self.window_blocks = max(1, min(_WINDOW_BLOCKS, len(filled) // 2, max(2, affordable)))
        if sample_weight is not None:
            self.check_weights()

    def ask(
        self,
        question: Callable[..., Answer],
        combine: Callable[[Answer, Answer], Answer],
        rows: int,
    ) -> Answer:
        """Combine in a fixed tree, so that no bit depends on which worker did what."""
        # As part of each task: as an input, it would draw blocks to the worker that held it.
        answer = dask.delayed(partial(_answer, question))
        answers = [answer(*parts) for parts in self.parts]
        while len(answers) > 1:
            groups = (answers[k : k + _FAN_IN] for k in range(0, len(answers), _FAN_IN))
            answers = [dask.delayed(_fold)(combine, *group) for group in groups]
        return answers[0].compute()

    def fetch(self, blocks: Sequence[int]) -> list[Block]:
        return [Block(*parts) for parts in dask.compute(*(self.parts[k] for k in blocks))]
