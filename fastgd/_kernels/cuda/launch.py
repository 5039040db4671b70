"""Tiles, grids and scratch memory for the passes. Arguments and results are tensors on X's GPU."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from triton import cdiv, next_power_of_2

from ..model.loss import TWEEDIE, LossCode
from .passes import predict_rows, sum_deviations, sum_rows


class Tiling(NamedTuple):
    rows: int
    columns: int
    pieces: int
    warps: int
    stages: int
    programs: int


@lru_cache
def choose_tiling(d: int, by_columns: bool, itemsize: int, widest: int) -> Tiling:
    columns = min(next_power_of_2(d), widest)
    rows = max(2048 // columns, 16 if by_columns else 1)
    warps = max(4, rows * columns // 512)
    return Tiling(rows, columns, max(1, min(4, columns // 8)), warps, 1, 8448 // warps)


def _launch(kernel: Any, grid: Any, X: Tensor, tiling: Tiling, *args: Any, **options: Any) -> None:
    (m, d), (down, across) = X.shape, X.stride()
    align = math.gcd(4, d, down) if across == 1 else math.gcd(4, m, across)
    options |= {"ALIGN": align, "ROWS": tiling.rows, "COLUMNS": tiling.columns}
    options |= {"STAGES": tiling.stages, "num_warps": tiling.warps, "enable_fp_fusion": True}
    with torch.cuda.device_of(X):
        kernel[grid](X, m, d, down, across, *args, **options)


def _plan(X: Tensor, widest: int) -> tuple[Tiling, tuple[int, int]]:
    m, d = X.shape
    tiling = choose_tiling(d, X.stride(0) < X.stride(1), X.itemsize, widest)
    n_across = cdiv(d, tiling.columns)
    return tiling, (min(cdiv(m, tiling.rows), cdiv(tiling.programs, n_across)), n_across)


def predict(X: Tensor, coef: Tensor, intercept: float, dtype: torch.dtype) -> Tensor:
    """Return X @ coef + intercept."""
    out, (tiling, _) = X.new_empty(len(X), dtype=dtype), _plan(X, 128)
    grid = (cdiv(len(X), tiling.rows),)
    _launch(predict_rows, grid, X, tiling, coef, coef.stride(0), intercept, out)
    return out


def evaluate(
    X: Tensor,
    y: Tensor,
    shares: Tensor | None,
    coef: Tensor,
    intercept: float,
    code: LossCode,
    with_gradient: bool = True,
) -> Tensor:
    """Return the mean loss's gradient for the intercept and the coefficients, and then the loss.

    `shares` are weights that sum to 1.
    """
    d, (kind, *parameters) = X.shape[1], code or (None, 0.0, 0.0, 0.0)
    tiling, grid = _plan(X, 8192 if X.stride(0) >= X.stride(1) else 512)
    scores = None
    if grid[1] > 1:
        (tiling, grid), scores = _plan(X, 128), predict(X, coef, 0.0, torch.float64)
    sums = X.new_empty((grid[0], d + 2), dtype=torch.float64)
    arguments = coef, coef.stride(0), intercept, scores, y, y.stride(0), shares
    options = {"KIND": kind, "WITH_GRADIENT": with_gradient, "PIECES": tiling.pieces}
    neutral = float(kind != TWEEDIE)
    _launch(sum_rows, grid, X, tiling, *arguments, *parameters, neutral, sums, d + 2, **options)
    return sums.sum(0)


def deviations(X: Tensor, shares: Tensor | None, origin: Tensor) -> Tensor:
    """Return the columns' means of X - origin, and of its squares, as (2, d)."""
    tiling, grid = _plan(X, 128)
    sums = X.new_empty((grid[0], 2, X.shape[1]), dtype=torch.float64)
    _launch(sum_deviations, grid, X, tiling, origin, shares, sums)
    return sums.sum(0)
