"""Rows on an NVIDIA GPU, whose most used passes are Triton kernels.

CuPy and JAX arrays are viewed as tensors, so the other operations run in PyTorch too.
"""

import copy
import math
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._input.array_api import computable, computing_on, like, namespace, to_host
from ..._input.checks import as_matrix, require_columns
from ..._input.convert import FLOAT32, FLOAT64, Array
from ..._input.cuda import as_tensor, from_tensor
from ..._kernels.cuda import launch
from ..._kernels.model.loss import LossCode
from ..._model.loss import Evaluation, Loss
from ..._tuning import TUNING
from ...losses import SQUARED
from ..dataset import Dataset
from ..operations import Block, Combine, RowFunction
from ..sufficient_stats import SufficientStats, stats_of_gram
from .dataset import BlockedDataset
from .device import DeviceSource
from .source import BlockPredictor

_FEW_THETAS = 8  # for which a pass each is quicker than one matrix product in float64


def plain_gradient(X: Tensor, theta: Tensor | None, y: Tensor | None, code: LossCode) -> Any:
    """Return the gradient without copying to the host, or None if the input needs checking."""
    if theta is None or y is None or not X.device == theta.device == y.device:
        return None
    if X.ndim != 2 or X.shape != (*y.shape, *theta.shape) or y.ndim != 1 or 0 in X.shape:
        return None
    means = launch.evaluate(X, y, None, theta, 0.0, code)
    if code is not None and math.isnan(means[-1]):  # y may be out of range
        return None
    return means[1:-1].float() if X.dtype == torch.float32 else means[1:-1]


def _mean_gram(whole: Block, shares: Tensor | None, origin: Tensor) -> Tensor:
    """Return the mean Gram matrix of [X, 1, y] - origin, from float64 copies of blocks of rows."""
    X, y, (m, d), width = whole.X, as_matrix(whole.y), whole.X.shape, len(origin)
    n_rows = min(m, max(4 * width, TUNING.device_block_bytes // (8 * width)))
    # One tall, narrow product would leave most of the GPU idle, so each block is a batch of them.
    n_parts = max(1, min(2**22 // width**2, n_rows // 256, 512))
    n_rows = -(-n_rows // n_parts) * n_parts
    by_columns = X.stride(0) < X.stride(1)
    block = origin.new_empty((width, n_rows)).T if by_columns else origin.new_empty((n_rows, width))
    parts, grams = block.unflatten(0, (n_parts, -1)), origin.new_zeros((n_parts, width, width))
    shift = -origin  # since booleans cannot be subtracted from
    for start in range(0, m, n_rows):
        rows, used = slice(start, start + n_rows), block[: m - start]
        block[len(used) :], used[:, d] = 0, 1
        torch.add(X[rows], shift[:d], out=used[:, :d])
        torch.add(y[rows], shift[d + 1 :], out=used[:, d + 1 :])
        if shares is not None:
            used *= shares[rows, None].sqrt()
        grams.baddbmm_(parts.mT, parts)
    return grams.sum(0) / (m if shares is None else 1)


class CudaDataset(BlockedDataset):
    source: CudaSource

    @cached_property
    def _shares(self) -> Tensor | None:
        weights = self.source.whole.weights
        return None if weights is None else (weights.double() / self.total_weight).contiguous()

    def _split(self, theta: Array) -> tuple[Tensor, float]:
        coef = like(self.source.whole.X, np.array(theta[self.ones :], FLOAT64))
        return coef, float(theta[0]) if self.ones else 0.0

    def _pass(self, loss: Loss, theta: Array, y: Tensor, with_gradient: bool = True) -> Tensor:
        arguments = self.source.whole.X, y, self._shares, *self._split(theta), loss.code
        return launch.evaluate(*arguments, with_gradient)

    def _evaluate(self, loss: Loss, theta: Array, y: Tensor) -> Evaluation:
        means = self._pass(loss, theta, y).numpy(force=True)
        return Evaluation(means.item(-1), means[1 - self.ones : -1])

    def evaluate(self, loss: Loss, theta: Array) -> Evaluation:
        return self._evaluate(loss, theta, self.source.whole.y)

    def _quadratic_form(self, direction: Array) -> Evaluation:
        y = self.source.whole.y
        return self._evaluate(SQUARED, direction, y.new_zeros(()).expand(self.m))

    def costs(self, loss: Loss, thetas: Array) -> Array:
        if len(thetas) > _FEW_THETAS:
            return super().costs(loss, thetas)
        y = self.source.whole.y
        return np.array([self._pass(loss, theta, y, False)[-1].item() for theta in thetas])

    def check_targets(
        self, loss: Loss, cost: float = math.nan, numbers: Array | None = None
    ) -> None:
        is_from_kernel = self.n_targets == 1 and loss.takes_one_output
        if math.isnan(cost) or not is_from_kernel:
            super().check_targets(loss, cost, numbers)

    def reduce_predictions[Result](
        self, function: RowFunction[Result], combine: Combine[Result], theta: Array
    ) -> Result:
        X, y, weights, _ = self.source.whole
        z = launch.predict(X, *self._split(theta), torch.float64)
        on_host: Any = (part if part is None else to_host(part.double()) for part in (y, weights))
        return function(to_host(z), *on_host)

    def compute_stats(
        self, with_matrix: bool, most_entries: float | None = None
    ) -> SufficientStats:
        whole, shares, d = self.source.whole, self._shares, self.d
        heaviest = 0 if shares is None else int(shares.argmax())
        X, y = whole.X, as_matrix(whole.y)
        origin = torch.cat([X[heaviest].double(), y.new_zeros(1).double(), y[heaviest].double()])
        if with_matrix:
            gram = to_host(_mean_gram(whole, shares, origin))
            return stats_of_gram(self.total_weight, self.m, to_host(origin), d, gram)
        parts = launch.deviations(X, shares, origin), launch.deviations(y, shares, origin[d + 1 :])
        (offsets, squares), point = to_host(torch.cat(parts, 1)), np.delete(to_host(origin), d)
        variances = np.maximum(squares - offsets * offsets, 0)
        of_columns, cross = (point[:d], offsets[:d], variances[:d]), np.zeros((d, self.n_targets))
        of_y = (point + offsets)[d:], variances[d:]
        stats = SufficientStats(self.total_weight, self.m, *of_columns, *of_y, cross, None)
        return stats.target(0) if self.n_targets == 1 else stats

    def y_moments(self) -> tuple[float, float]:
        if self._y_moments is None:
            y, shares = self.source.whole.y, self._shares
            origin = y[0 if shares is None else shares.argmax(), None].double()
            offset, squares = launch.deviations(y[:, None], shares, origin)[:, 0].tolist()
            self._y_moments = origin.item() + offset, max(squares - offset * offset, 0.0)
        return self._y_moments

    def target(self, t: int) -> Dataset:
        one = copy.copy(self)
        one.source, one.n_targets = copy.copy(self.source), 1
        whole = self.source.whole
        one.source.whole, one.source.n_targets = whole._replace(y=whole.y[:, t]), 1
        return one


class CudaSource(DeviceSource):
    dataset = CudaDataset

    @staticmethod
    def check_matrix(X: Any) -> Any:
        with computing_on(X):
            return as_matrix(computable(X))

    def __init__(self, X: Any, y: Any, sample_weight: Any, n_threads: int) -> None:
        super().__init__(X, y, sample_weight, n_threads)
        matrix = as_tensor(self.whole.X)

        def view(part: Any) -> Tensor | None:
            if part is None or (tensor := as_tensor(part)) is not None:
                return None if part is None else tensor
            return like(matrix, to_host(part).astype(FLOAT64, order="C"))

        self.whole = Block(matrix, view(self.whole.y), view(self.whole.weights), 0)
        self.xp = namespace(matrix)

    @classmethod
    def predict(cls, X: Any, coef: Array, intercept: Any, predict_block: BlockPredictor) -> Any:
        matrix = as_matrix(as_tensor(X))
        require_columns(tuple(matrix.shape), len(coef))
        if coef.ndim == 1 and len(matrix):
            is_single = matrix.dtype == torch.float32 and coef.dtype == FLOAT32
            dtype = torch.float32 if is_single else torch.float64
            z = launch.predict(matrix, like(matrix, coef.astype(FLOAT64)), intercept, dtype)
            if math.isfinite(z.sum()):
                return from_tensor(X, z, by_rows=True)
        z = DeviceSource.predict(matrix, coef, intercept, predict_block)
        return from_tensor(X, z, by_rows=True)
