"""Rows on a device, such as a GPU. Sums are formed there, and X stays there."""

import math
from collections.abc import Iterator
from functools import reduce
from typing import Any

import array_api_compat as compat
import numpy as np

from ..._input.array_api import (
    computable,
    computing_on,
    describe,
    has_float64,
    is_api_array,
    is_in_main_memory,
    is_on_device,
    like,
    namespace,
    place,
    to_host,
)
from ..._input.checks import (
    as_matrix,
    as_targets,
    check_rows,
    check_weight_shape,
    require_cells,
    require_columns,
)
from ..._input.convert import FLOAT32, FLOAT64, Array, real_array
from ..._kernels.sampling.order import Order, sample_rows
from ..._tuning import TUNING
from ..operations import Block, Combine, Map, Operations, Rows, combine_scans
from .source import BlockPredictor, ExternalSource


def _require_real(array: Any, name: str) -> None:
    if not namespace(array).isdtype(array.dtype, ("real floating", "integral", "bool")):
        raise TypeError(f"{name} has dtype {array.dtype}. It must hold real numbers.")


def _device_matrix(X: Any) -> Any:
    """Return X as (m, d), checked and ready to compute on."""
    _require_real(X, "X")
    if not has_float64(X):
        raise TypeError(
            f"X is on {compat.device(X)}, which has no float64 for fastgd's sums. "
            "Move it to main memory, or to a device that has."
        )
    with computing_on(X):
        return as_matrix(computable(X))


def _beside(X: Any, value: Any, name: str) -> Any:
    """Return y or weights on X's device, under `computing_on`. Those in main memory are copied."""
    if is_api_array(value) and namespace(value) is namespace(X) and place(value) == place(X):
        _require_real(value, name)
        value = computable(value)
    elif is_on_device(value) and not is_in_main_memory(value):
        raise ValueError(
            f"X is {describe(X)}, but {name} is {describe(value)}. Put them on one device."
        )
    else:  # a fresh array, since devices refuse some of NumPy's dtypes and strides
        with np.errstate(over="ignore"):  # the inf is reported later, with its place
            value = real_array(value, name).astype(FLOAT64, order="C")
    return like(X, value, by_rows=value.shape[:1] == X.shape[:1])


def _blocks(whole: Block, n_vectors: int = 0) -> Iterator[Block]:
    m, d = whole.X.shape
    # Combining two results can take as long as multiplying a few rows for each vector.
    n_rows = max(1, 4 * min(n_vectors, d), TUNING.device_block_bytes // (8 * (d + n_vectors + 1)))
    return (whole.cut(start, n_rows) for start in range(0, m, n_rows))


class DeviceSource(ExternalSource):
    def __init__(self, X: Any, y: Any, sample_weight: Any, n_threads: int) -> None:
        X = _device_matrix(X)
        require_cells(X.shape)
        self.xp, self.shape, weights = namespace(X), tuple(X.shape), None
        self.dtype, m = FLOAT32 if X.dtype == self.xp.float32 else FLOAT64, X.shape[0]
        with computing_on(X):
            if sample_weight is not None:
                weights = check_weight_shape(_beside(X, sample_weight, "sample_weight"), m)
                weights = self.xp.broadcast_to(weights, (m,))
            self.whole = Block(X, as_targets(_beside(X, y, "y"), m), weights, 0)
        self.n_targets = math.prod(self.whole.y.shape[1:])

    def map_reduce[Result](
        self, function: Map[Result], combine: Combine[Result], n_vectors: int, without_x: bool
    ) -> Result:
        whole = self.whole
        with computing_on(whole.X):
            if without_x:  # so blocks can have many more rows
                whole = whole._replace(X=as_matrix(whole.y))
            return reduce(combine, map(function, _blocks(whole, n_vectors)))

    def take(self, order: Order, first: int, count: int) -> Rows:
        def pick(part: Any) -> Any:
            return None if part is None else to_host(self.xp.take(part, rows, axis=0))

        X, y, weights, _ = self.whole
        with computing_on(X):
            rows = like(X, sample_rows(order, first, count))
            return pick(X), pick(y), pick(weights)

    @staticmethod
    def select_rows(X: Any, y: Any, rows: Any) -> tuple[Any, Any]:
        X = _device_matrix(X)
        xp, m = namespace(X), X.shape[0]
        with computing_on(X):
            y = as_targets(_beside(X, y, "y"), m)
            rows = np.arange(*rows.indices(m)) if isinstance(rows, slice) else rows
            chosen = like(X, check_rows(rows, m))
            return xp.take(X, chosen, axis=0), xp.take(y, chosen, axis=0)

    @staticmethod
    def predict(X: Any, coef: Array, intercept: Any, predict_block: BlockPredictor) -> Any:
        matrix = _device_matrix(X)
        require_columns(tuple(matrix.shape), len(coef))
        xp, whole = namespace(matrix), Block(matrix, None, None, 0)
        is_single = matrix.dtype == xp.float32 and coef.dtype == FLOAT32
        none = np.zeros((0, *coef.shape[1:]), FLOAT32 if is_single else FLOAT64)
        empty = like(matrix, none)  # JAX may narrow it
        with computing_on(matrix):
            factors, shift = (
                like(matrix, np.array(v, FLOAT64, order="C")) for v in (coef, intercept)
            )
            pieces = (xp.astype(block.X, xp.float64) @ factors + shift for block in _blocks(whole))
            predictions = xp.concat([empty, *(xp.astype(piece, empty.dtype) for piece in pieces)])
            if not xp.all(xp.isfinite(predictions)):
                scans = (Operations(xp, 0).scan(block, "X") for block in _blocks(whole))
                reduce(combine_scans, scans).require_finite("X")
        return like(X, predictions, by_rows=True)
