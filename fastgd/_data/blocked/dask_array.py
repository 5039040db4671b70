"""Rows in a Dask array or frame. Tasks run on the caller's client, or Dask's default scheduler."""

import math
from collections.abc import Sequence
from decimal import Decimal
from functools import partial, reduce
from operator import itemgetter
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.array.core import Array as GraphArray
from dask.highlevelgraph import HighLevelGraph
lazy import dask.dataframe as dd

from ..._input import advice
from ..._input.checks import as_matrix, as_targets, check_rows, check_weight_shape, require_cells
from ..._input.convert import (
    FLOAT32,
    FLOAT64,
    Array,
    float_dtype,
    is_dask,
    real_array,
    refuse_categories,
)
from ..._input.frames import REAL_KINDS, is_float32
from ..._kernels.sampling.order import Order
from ..operations import Block, Combine, Map, Rows
from .shuffle import BlockShuffle
from .source import BlockPredictor, ExternalSource

_FAN_IN = 8  # results combined in one task
_WINDOW_BLOCKS, _WINDOW_BYTES = 8, 2**29  # limits on the chunks that are shuffled together


def _as_arrays(values: dict[str, Any], counts_rows: bool = True) -> list[Any]:
    """Convert values to real Dask or NumPy arrays, and compute any chunk sizes that are unknown."""
    if da.Array is not GraphArray:  # the setting counts only while dask.array is first imported
        raise TypeError(
            "Dask's array query planning is on, and fastgd cannot read its arrays. Set Dask's "
            '"array.query-planning" to False before dask.array is first imported.'
        )
    frames = {k: v for k, v in values.items() if hasattr(type(v), "to_dask_array")}
    if frames:
        values = values | _from_frames(frames)
    arrays = [_as_array(value, name) for name, value in values.items()]
    unknown = {
        k: [dask.delayed(np.shape)(block) for block in array.to_delayed(optimize_graph=False).flat]
        for k, array in enumerate(arrays)
        if np.isnan(array.shape if counts_rows else array.shape[1:]).any()
    }
    for k, found in dask.compute(unknown)[0].items():
        array = arrays[k]
        shapes = np.reshape(found, (*array.numblocks, -1))
        chunks = [
            tuple(np.moveaxis(shapes[..., i], i, 0).reshape(n, -1)[:, 0].tolist())
            for i, n in enumerate(array.numblocks)
        ]
        arrays[k] = da.Array(array.dask, array.name, chunks, array.dtype)
    return arrays


def _from_frames(frames: dict[str, Any]) -> dict[str, Any]:
    """Convert frames and series in one expression.

    Converted separately, X and y would each repeat a shared shuffle, and their rows would differ.
    """
    dtypes = [_float_dtype(frame, name) for name, frame in frames.items()]
    n = next(iter(frames.values())).npartitions
    cut = [f if f.npartitions == n else f.repartition(npartitions=n) for f in frames.values()]
    loose = {"align_dataframes": False, "enforce_metadata": False, "transform_divisions": False}
    joined = dd.map_partitions(partial(_to_numpy, dtypes), *cut, meta=(None, object), **loose)
    parts, arrays = joined.to_delayed(), {}
    for k, (name, frame) in enumerate(frames.items()):
        label = f"fastgd-{uuid4().hex}"
        across = [(len(frame.columns),)] if frame.ndim == 2 else []
        keys = ((label, i, 0)[: frame.ndim + 1] for i in range(n))
        tasks = {key: (itemgetter(k), part.key) for key, part in zip(keys, parts, strict=True)}
        graph = HighLevelGraph.from_collections(label, tasks, parts)
        arrays[name] = da.Array(graph, label, [(np.nan,) * n, *across], dtypes[k])
    return arrays


def _to_numpy(dtypes: list[Any], *frames: Any) -> list[Array]:
    return [frame.astype(dtype).to_numpy() for frame, dtype in zip(frames, dtypes, strict=True)]


def _float_dtype(frame: Any, name: str) -> np.dtype[Any]:
    labels = frame.columns if frame.ndim == 2 else [name if frame.name is None else frame.name]
    names = tuple(map(str, labels))
    dtypes = list(frame.dtypes) if frame.ndim == 2 else [frame.dtype]
    refuse_categories(dtypes, name, names)
    for label, dtype in zip(names, dtypes, strict=True):
        if dtype.kind not in REAL_KINDS and dtype.type is not Decimal:
            kind = np.datetime64 if "period" in str(dtype) else dtype.type
            remedy = advice.how_to_encode([str if kind is np.object_ else kind])
            message = f"{name} must hold real numbers, but column {label!r} is {dtype}. {remedy}"
            raise ValueError(message.rstrip())
    return FLOAT32 if all(map(is_float32, dtypes)) else FLOAT64


def _as_array(value: Any, name: str) -> Any:
    if not is_dask(value):
        return real_array(value, name)
    if not isinstance(value, da.Array):
        raise TypeError(
            f"{name} must be a Dask array or frame, but it is a {type(value).__name__}."
        )
    chunk = da.utils.meta_from_array(value)
    if type(chunk) not in (np.ndarray, np.memmap) or value.dtype.kind not in REAL_KINDS:
        remedy = advice.how_to_encode([value.dtype.type])
        raise TypeError(
            f"{name}'s chunks must be dense NumPy arrays of real numbers, "
            f"but they are {type(chunk).__name__} of {value.dtype}. {remedy}".rstrip()
        )
    return value


def _in_whole_rows(X: Any) -> Any:
    """Rechunk X so that each chunk has all the columns, but fewer rows so that it is no larger."""
    X = as_matrix(X)
    n_pieces = X.numblocks[1]
    if n_pieces == 1:
        return X
    if np.isnan(X.shape[0]):
        return X.rechunk({1: -1})
    rows = [n // n_pieces + (k < n % n_pieces) for n in X.chunks[0] for k in range(n_pieces)]
    return X.rechunk((tuple(filter(None, rows)) or (0,), -1), method="tasks")


def _predict_chunk(predict: Any, starts: list[int | None], X: Array, block_id: Any = None) -> Array:
    return predict(X, starts[block_id[0]])


def _open_block(X: Any, y: Any, weights: Any, start: int, n_rows: int) -> Block:
    if wrong := [len(part) for part in (X, y, weights) if part is not None and len(part) != n_rows]:
        raise ValueError(
            f"The Dask chunk at row {start} has {wrong[0]} rows, but is declared to have {n_rows}."
        )
    return Block(X, y, weights, start)


def _map_block[Result](function: Map[Result], *parts: Any) -> Result:
    return function(_open_block(*parts))


def _fold[Result](combine: Combine[Result], *results: Result) -> Result:
    with np.errstate(all="ignore"):
        return reduce(combine, results)


class DaskSource(ExternalSource):
    is_parallel = is_lazy = True

    def __init__(self, X: Any, y: Any, sample_weight: Any, n_threads: int) -> None:
        given = {"X": X, "y": y}
        if sample_weight is not None:
            given["sample_weight"] = sample_weight
        X, y, *weights = _as_arrays(given)
        X = _in_whole_rows(X)
        require_cells(X.shape)
        self.shape, self.dtype, (m, d) = X.shape, float_dtype(X.dtype), X.shape
        vectors = [as_targets(y, m), *(check_weight_shape(w, m) for w in weights)]
        vectors = [v if v.ndim else np.broadcast_to(np.asarray(v), m) for v in vectors]
        chunks = X.chunks[:1]
        self.n_targets = math.prod(vectors[0].shape[1:])
        vectors = [
            v.rechunk(chunks + (-1,) * (v.ndim - 1), method="tasks") if is_dask(v) else v
            for v in vectors
        ]

        starts, filled = np.cumsum((0, *chunks[0])), np.flatnonzero(chunks[0])
        # Optimising would fuse a source that X and y share into each, and so compute it twice.
        columns: list[Any] = [
            part.to_delayed(optimize_graph=False).ravel()
            if is_dask(part)
            else np.split(part, starts[1:-1])
            for part in (X, *vectors)
        ]
        if not weights:
            columns.append([None] * len(starts))
        self.parts = [
            (*(column[k] for column in columns), int(starts[k]), chunks[0][k]) for k in filled
        ]
        affordable = _WINDOW_BYTES // (max(chunks[0]) * d * X.dtype.itemsize)
        window = max(1, min(_WINDOW_BLOCKS, len(filled) // 2, max(2, affordable)))
        self._shuffle = BlockShuffle(np.append(starts[filled], m), window)

    def map_reduce[Result](
        self, function: Map[Result], combine: Combine[Result], n_vectors: int, without_x: bool
    ) -> Result:
        """Combine in a fixed tree, so that rounding does not depend on the scheduler."""
        # Embed the function in each task. As a shared input, it would draw chunks to its worker.
        task = dask.delayed(partial(_map_block, function))
        results = [task(*((None, *p[1:]) if without_x else p)) for p in self.parts]
        while len(results) > 1:
            groups = (results[k : k + _FAN_IN] for k in range(0, len(results), _FAN_IN))
            results = [dask.delayed(_fold)(combine, *group) for group in groups]
        return results[0].compute()

    def take(self, order: Order, first: int, count: int) -> Rows:
        return self._shuffle.take(self._fetch, order, first, count)

    def _fetch(self, blocks: Sequence[int]) -> list[Block]:
        return [_open_block(*parts) for parts in dask.compute(*(self.parts[k] for k in blocks))]

    @staticmethod
    def select_rows(X: Any, y: Any, rows: Any) -> tuple[Any, Any]:
        X, y = _as_arrays({"X": X, "y": y})
        X, m = as_matrix(X), X.shape[0]
        y = as_targets(y, m)
        if not (isinstance(rows, slice) and range(m)[rows]):
            rows = np.sort(check_rows(np.zeros(0) if isinstance(rows, slice) else rows, m))
        return X[rows], y[rows]

    @staticmethod
    def predict(X: Any, coef: Array, intercept: Any, predict_block: BlockPredictor) -> Any:
        X = _in_whole_rows(_as_arrays({"X": X}, counts_rows=False)[0])
        meta = predict_block(np.empty((0, X.shape[1]), X.dtype), 0)
        starts = [None if np.isnan(start) else int(start) for start in np.cumsum((0, *X.chunks[0]))]
        shape = {"drop_axis": 1} if coef.ndim == 1 else {"chunks": (X.chunks[0], coef.shape[1:])}
        return X.map_blocks(partial(_predict_chunk, predict_block, starts), meta=meta, **shape)
