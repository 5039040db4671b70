"""The memory and threads for passes over one operand of the kernels."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np

from .._input.checks import check_count
from .._kernels.passes.base import Precomputed, run_pass
from .._kernels.passes.dense import MAX_COLUMN_BLOCK
from .._kernels.passes.layouts import ColumnMajor, RowMajor, SparseRows
from .._kernels.passes.quadratic import Quadratic, Quadratics
from .._kernels.runtime.fork_join import request_workers, run_parallel
from .._kernels.runtime.limits import DEFAULT_THREADS
from .._kernels.runtime.simd import LANES, Floats, aligned_zeros, padded
from .._tuning import TUNING, cached_by_shape
from . import cost_model

# Hardware prefetches the lines after one in use, so threads' scratch stays a page apart.
PAGE_ITEMS = 512


def check_threads(n_threads: Any) -> int:
    """Return the most threads to use. Waiting threads spin, so there is at most one for a core."""
    if n_threads is None:
        return DEFAULT_THREADS
    cores: int = max(numba.config.NUMBA_NUM_THREADS, numba.config.NUMBA_DEFAULT_NUM_THREADS)
    return min(check_count(n_threads, "n_threads", 1), cores)


class Partition(NamedTuple):
    """How a pass is divided."""

    nanoseconds: float  # of the whole pass
    n_parts: int
    n_scratch: int  # items for each worker


@cached_by_shape
def partition_dense(m: int, d: int, width: int, by_columns: bool) -> Partition:
    """Each part sums its own gradient, so it needs enough rows to outweigh adding that up."""
    scratch, most = width + LANES, max(m / 128, min(4, m / 16))
    if by_columns:  # it also reads a piece of every column, and short pieces are slow
        scratch = min(padded(m), MAX_COLUMN_BLOCK)
        most = max(m / 1024, min(4, m / 512), min(2, m / 16))
    nanoseconds = cost_model.row_pass(m, d)
    return Partition(nanoseconds, cost_model.count_parts(nanoseconds, most), scratch)


def partition_sparse(m: int, n_entries: int, width: int) -> Partition:
    """Each part sums its own gradient, so it needs more entries than there are columns."""
    nanoseconds = cost_model.sparse_pass(m, n_entries, width)
    most = max(n_entries / (16 * width), min(2, n_entries / (2 * width)))
    return Partition(nanoseconds, cost_model.count_parts(nanoseconds, most), width + LANES)


def _partition(operand: Any, width: int) -> Partition:
    kind = type(operand)
    if kind is RowMajor:
        m, d = operand.X.shape
        return partition_dense(m, d, width, False)
    if kind is ColumnMajor:
        d, m = operand.columns.shape
        return partition_dense(m, d, width, True)
    if kind is Quadratic or kind is Quadratics:
        k = getattr(operand, "k", 1)
        nanoseconds = k * cost_model.gram_product(width // k)
        return Partition(nanoseconds, cost_model.count_parts(nanoseconds, width / k / 128), 0)
    if kind is SparseRows:
        return partition_sparse(operand.starts.size - 1, operand.values.size, width)
    return _partition(operand.data, width)._replace(n_scratch=2 * width)  # it wraps some rows


class PassRunner:
    """Runs kernels that make passes over an operand, for parameters of a padded `width`.

    A pass gives `n_sums` numbers: by default the gradient and one more vector, as in `sum_part`.
    """

    def __init__(
        self,
        operand: Any,
        width: int,
        n_threads: int,
        n_sums: int | None = None,
        partition: Partition | None = None,
    ) -> None:
        self.operand, self.n_threads = operand, n_threads
        self.pass_time, n_parts, scratch = partition or _partition(operand, width)
        size, n_workers = n_sums or width + LANES, min(n_parts, n_threads)
        scratch += PAGE_ITEMS * (n_workers > 1)
        memory = aligned_zeros(n_parts * size + n_workers * scratch)
        self.sums = memory[: n_parts * size].reshape(n_parts, size)
        self.scratch = memory[n_parts * size :].reshape(n_workers, scratch)

    def prepare(self, theta: Floats) -> int:
        """Get ready for a loop whose first pass is at theta. Return the most passes it may make."""
        return 1 + int(TUNING.slice_time / self.pass_time)

    def call(self, kernel: Callable[..., Any], n_passes: int, *args: Any) -> Any:
        """Return kernel(operand, *args, sums, scratch, control), on the threads that pay."""
        n_workers = request_workers(n_passes * self.pass_time, len(self.sums), self.n_threads)
        return run_parallel(n_workers, kernel, self.operand, *args, self.sums, self.scratch)

    def run(self, theta: Floats) -> Floats:
        """Return the sums at a padded theta. The next pass overwrites them."""
        self.call(run_pass, 1, theta)
        return self.sums[0]


class ExternalPassRunner(PassRunner):
    """For passes that a Python function makes. A loop gets them one to a call."""

    def __init__(
        self, make_pass: Callable[[Floats], Floats], width: int, nanoseconds: float
    ) -> None:
        partition = Partition(max(nanoseconds, 2 * TUNING.slice_time), 1, 0)
        super().__init__(Precomputed(np.zeros(width + LANES)), width, 1, partition=partition)
        self.make_pass = make_pass

    def prepare(self, theta: Floats) -> int:
        self.operand.sums[:] = self.make_pass(theta)
        return 1

    def run(self, theta: Floats) -> Floats:
        return self.make_pass(theta)
