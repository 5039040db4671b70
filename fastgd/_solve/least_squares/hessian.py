"""Hessian-vector products for conjugate gradients: on the rows, or on XᵀX if that is quicker."""

from typing import Any, NamedTuple

import numpy as np

from ..._data import cost_model
from ..._data.csr import sparse_rows
from ..._data.dataset import Dataset
from ..._data.gram import quadratic_of
from ..._data.passes import PassRunner
from ..._input.sparse import is_sparse
from ..._kernels.passes.csr import SparseSquare
from ..._kernels.runtime.simd import Floats


class Hessian(NamedTuple):
    """The runner's operand / m + outer(plus) - outer(minus), padded."""

    runner: PassRunner
    is_on_rows: bool  # Products then use X, not XᵀX, so the condition number is not squared.
    plus: Floats | float = 0.0
    minus: Floats | float = 0.0


def choose_hessian(dataset: Dataset, on_rows: bool) -> Hessian:
    """Return the Hessian on the rows if asked, and otherwise the quickest to multiply by."""
    stats = dataset.stats
    if on_rows or stats is None or stats_product_time(dataset) > dataset.pass_time():
        return Hessian(dataset.gram_runner(), True)
    zeros, offsets = np.zeros((2, dataset.width))
    offsets[: dataset.d] = stats.offsets
    if is_sparse(stats.matrix):
        operand: Any = SparseSquare(sparse_rows(stats.matrix * dataset.m, zeros[:0], 0))
    else:
        operand = quadratic_of(stats.matrix, dataset.m, zeros, zeros, zeros)
    runner = PassRunner(operand, dataset.width, dataset.n_threads)
    return Hessian(runner, False, dataset.pad(dataset.column_moments()[0]), offsets)


def stats_product_time(dataset: Dataset) -> float:
    """Return the nanoseconds of a product with XᵀX, whether or not that has been built."""
    if dataset.stats and is_sparse(dataset.stats.matrix):
        n_entries = dataset.stats.matrix.nnz
    elif dataset.is_sparse:
        n_entries = min(dataset.d**2, dataset.n_entries // 8)  # a guess
    else:
        return cost_model.gram_product(dataset.d)
    return cost_model.sparse_pass(dataset.d, n_entries, dataset.d) / 2
