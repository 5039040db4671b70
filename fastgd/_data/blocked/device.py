"""Rows on a device, such as a GPU. Sums are formed there, and X stays there."""

from collections.abc import Callable, Iterator, Sequence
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
from ..._input.checks import as_column, as_matrix, check_rows, check_weight_shape
from ..._input.convert import FLOAT32, FLOAT64, Array, non_finite_error, real_array
from ..._kernels.passes.layouts import RowMajor
from ..._kernels.sampling.order import Order, stream
from .. import cost_model
from ..blocks import Block, Means, Reader, combine_scans
from ..dataset import project_rows
from ..sufficient_stats import SufficientStats
from .dataset import Answer, BlockedDataset

BLOCK_BYTES = 2**26  # of a block in float64


def _require_real(array: Any, name: str) -> None:
    if not namespace(array).isdtype(array.dtype, ("real floating", "integral", "bool")):
        raise TypeError(f"{name} has dtype {array.dtype}. It must hold real numbers.")


def device_matrix(X: Any) -> Any:
    """Return X as (m, d), checked and ready to compute on."""
    _require_real(X, "X")
    if not has_float64(X):
        raise TypeError(
            f"X is on {compat.device(X)}, which has no float64 for fastgd's sums. "
            "Move it to main memory, or to a device that has."
        )
    with computing_on(X):
        return as_matrix(computable(X))


def beside(X: Any, value: Any, name: str) -> Any:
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


def select_rows(X: Any, y: Any, rows: Any) -> tuple[Any, Any]:
    """Return X[rows] and y[rows], on their device."""
    X = device_matrix(X)
    xp, m = namespace(X), X.shape[0]
    with computing_on(X):
        y = as_column(beside(X, y, "y"), "y", m)
        chosen = like(
            X, check_rows(np.arange(*rows.indices(m)) if isinstance(rows, slice) else rows, m)
        )
        return xp.take(X, chosen, axis=0), xp.take(y, chosen, axis=0)


def _cut(parts: Sequence[Any], least_rows: int) -> Iterator[Block]:
    m, d = parts[0].shape
    step = max(least_rows, BLOCK_BYTES // (8 * d + 8))
    for start in range(0, m, step):
        rows = slice(start, min(start + step, m))
        X, y, weights = (part if part is None else part[rows, ...] for part in parts)
        yield Block(X, y, weights, start)


def predict_on_device(given: Any, X: Any, coef: Array, intercept: float) -> Any:
    """Return X @ coef + intercept, where X is the `device_matrix` of what the user has given."""
    xp, reader, parts = namespace(X), DeviceReader(X, 0), (X, None, None)
    is_single = X.dtype == xp.float32 and coef.dtype == FLOAT32
    nothing = like(X, np.zeros(0, FLOAT32 if is_single else FLOAT64))  # JAX may narrow it
    with computing_on(X):
        factors = like(X, coef.astype(FLOAT64))
        pieces = (
            xp.astype(block.X, xp.float64) @ factors + float(intercept) for block in _cut(parts, 1)
        )
        predictions = xp.concat([nothing, *(xp.astype(piece, nothing.dtype) for piece in pieces)])
        if not xp.all(xp.isfinite(predictions)):
            scan = reduce(combine_scans, (reader.scan(block, "X") for block in _cut(parts, 1)))
            if scan.first_bad:
                raise non_finite_error("X", scan.n_bad, *scan.first_bad, None)
    return like(given, predictions, by_rows=True)


class DeviceReader(Reader):
    """Reads blocks where they are. All products are in float64, which TF32 never replaces."""

    def __init__(self, X: Any, ones: int) -> None:
        super().__init__(ones, 1)
        self.xp = namespace(X)

    def to_host(self, array: Any) -> Array:
        return to_host(array)

    def evaluate(self, block: Block, theta: Array, with_targets: bool) -> Means:
        xp, X, (weight, shares) = self.xp, self._floats(block.X), self._shares(block)
        y = self._floats(block.y) * float(with_targets)
        residuals = X @ like(X, theta[self.ones :].astype(FLOAT64)) - y
        residuals += float(theta[0]) * self.ones
        weighted, (origin, offset, y_centred) = residuals * shares, self._centre(y[:, None], shares)
        numbers = [
            xp.sum(weighted),
            weighted @ residuals / 2,
            (origin + offset)[0],
            shares @ y_centred[:, 0] ** 2,
        ]
        found = to_host(xp.concat([weighted @ X, xp.stack(numbers)]))
        mean_residual, cost, *y_moments = found[-4:].tolist()
        return Means(weight, np.r_[[mean_residual] * self.ones, found[:-4], cost], *y_moments)

    def costs(self, block: Block, thetas: Array) -> Means:
        found = [self.evaluate(block, theta, True) for theta in thetas]
        return Means(found[0].weight, np.array([means.values[-1] for means in found]))

    def project(self, block: Block, directions: Array) -> Means:
        X, y, (weight, shares) = self._floats(block.X), self._floats(block.y), self._shares(block)
        return Means(weight, to_host(project_rows(self.xp, X, y, shares, like(X, directions))))

    def summarise(self, block: Block, with_matrix: bool) -> SufficientStats:
        xp, (weight, shares) = self.xp, self._shares(block)
        columns = xp.concat([self._floats(block.X), self._floats(block.y)[:, None]], axis=1)
        origin, offsets, columns = self._centre(columns, shares)
        columns *= xp.sqrt(shares)[:, None]
        origin, offsets = to_host(xp.stack([origin, offsets]))
        cross, matrix = np.zeros(len(origin) - 1), None
        if with_matrix:
            products = to_host(columns.T @ columns)
            variances, cross = products.diagonal(), products[-1, :-1]
            matrix = products[:-1, :-1] + np.outer(offsets[:-1], offsets[:-1])
        else:
            variances = to_host(xp.sum(columns * columns, axis=0))
        y_moments = float(origin[-1] + offsets[-1]), float(variances[-1])
        moments = origin[:-1], offsets[:-1], variances[:-1], *y_moments
        return SufficientStats(weight, block.X.shape[0], *moments, cross, matrix)

    def _shares(self, block: Block) -> tuple[float, Any]:
        """Return the rows' weight in all, and each one's share of it."""
        weights = self._weights(block)
        total = float(block.X.shape[0] if block.weights is None else self.xp.sum(weights))
        return total, weights / (total or 1.0)

    def _centre(self, columns: Any, shares: Any) -> tuple[Any, Any, Any]:
        """Return the heaviest row, the means less that, and the columns less their means.

        Measured this way, a constant column becomes exactly 0.
        """
        origin = self.xp.take(columns, self.xp.argmax(shares, keepdims=True), axis=0)
        columns = columns - origin
        offsets = shares @ columns
        columns -= offsets
        return origin[0, :], offsets, columns


class DeviceTable(BlockedDataset):
    def __init__(
        self, X: Any, y: Any, fit_intercept: Any, n_threads: Any, sample_weight: Any = None
    ) -> None:
        X = device_matrix(X)
        xp = namespace(X)
        dtype = FLOAT32 if X.dtype == xp.float32 else FLOAT64
        super().__init__(tuple(X.shape), dtype, fit_intercept, n_threads)
        self.reader, weights = DeviceReader(X, self.ones), None
        with computing_on(X):
            if sample_weight is not None:
                weights = check_weight_shape(beside(X, sample_weight, "sample_weight"), self.m)
                weights = xp.broadcast_to(weights, (self.m,))
            self.parts = X, as_column(beside(X, y, "y"), "y", self.m), weights
        if weights is not None:
            self.check_weights()
        self.pass_seconds = cost_model.row_pass(self.m, self.d) * 1e-9

    def ask(
        self,
        question: Callable[..., Answer],
        combine: Callable[[Answer, Answer], Answer],
        rows: int,
        only_weights: bool,
    ) -> Answer:
        with computing_on(self.parts[0]):
            return reduce(combine, map(question, _cut(self.parts, rows)))

    def stream_rows(self, order: Order, first: int, count: int) -> RowMajor:
        xp, X = self.reader.xp, self.parts[0]
        with computing_on(X):
            rows = like(X, stream(order, first, count))
            taken: list[Any] = [
                p if p is None else to_host(xp.take(p, rows, axis=0)) for p in self.parts
            ]
        return self.kernel_rows(*taken)
