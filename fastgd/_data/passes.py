"""The memory and threads for passes over one model."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._kernels.loops.batch import Test, descend
from .._kernels.loops.cg_state import PROBE, State
from .._kernels.loops.conjugate import run_conjugate
from .._kernels.loops.segments import Segment
from .._kernels.passes.base import BLOCK_ROWS, Precomputed, run_pass
from .._kernels.passes.dense import MAX_COLUMN_BLOCK
from .._kernels.passes.layouts import ColumnMajor, RowMajor, SparseRows
from .._kernels.passes.quadratic import Quadratic
from .._kernels.passes.selected import Batches
from .._kernels.runtime.fork_join import request_workers, run_parallel
from .._kernels.runtime.simd import LANES, Floats, aligned_zeros, padded
from . import cost_model

# Hardware prefetches the lines after one in use, so threads' scratch stays a page apart.
PAGE_ITEMS = 512


class Partition(NamedTuple):
    """How a pass is divided."""

    nanoseconds: float
    n_parts: int
    n_scratch: int  # items for each worker


@lru_cache(maxsize=256)
def partition_dense(m: int, d: int, width: int, by_columns: bool) -> Partition:
    """Each part has a gradient of its own, which must stay small beside its rows."""
    nanoseconds, scratch, most = (
        cost_model.row_pass(m, d),
        width + LANES,
        max(m / 128, min(4, m / 16)),
    )
    if by_columns:  # and its pieces of the columns must be long
        scratch, most = (
            min(padded(m), MAX_COLUMN_BLOCK),
            max(m / 1024, min(4, m / 512), min(2, m / 16)),
        )
    return Partition(nanoseconds, cost_model.count_parts(nanoseconds, most), scratch)


def partition_sparse(m: int, n_entries: int, width: int) -> Partition:
    """Each part has sums for every column, which must stay few beside its entries."""
    nanoseconds = cost_model.sparse_pass(m, n_entries, width)
    most = max(n_entries / (16 * width), min(2, n_entries / (2 * width)))
    return Partition(nanoseconds, cost_model.count_parts(nanoseconds, most), width + LANES)


def _cut(model: Any, width: int) -> Partition:
    kind = type(model)
    if kind is RowMajor:
        m, d = model.X.shape
        return partition_dense(m, d, width, False)
    if kind is Quadratic:
        nanoseconds = cost_model.gram_step(width)
        return Partition(nanoseconds, cost_model.count_parts(nanoseconds, width / 128), 0)
    if kind is ColumnMajor:
        d, m = model.columns.shape
        return partition_dense(m, d, width, True)
    if kind is SparseRows:
        return partition_sparse(model.starts.size - 1, model.values.size, width)
    if kind is Batches:
        X = model.data.X
        nanoseconds, n_parts = cost_model.shared_batch(model.order.batch_size, X.shape[1], X.nbytes)
        return Partition(nanoseconds, n_parts, width + 2 * BLOCK_ROWS)
    return _cut(model.data, width)._replace(n_scratch=2 * width)  # moments, or a sparse square


class PassRunner:
    """A model with parameters of a padded `width`, cut into parts by its shape alone.

    A pass gives `n_sums`: by default a gradient and one more vector, as in `sum_part`.
    """

    def __init__(self, model: Any, width: int, n_threads: int, n_sums: int | None = None) -> None:
        self.model, self.n_threads = model, n_threads
        self.effort, n_parts, scratch = _cut(model, width)
        self.n_parts, size = n_parts, n_sums or width + LANES
        n_workers = min(n_parts, n_threads)
        scratch += PAGE_ITEMS * (n_workers > 1)
        memory = aligned_zeros(n_parts * size + n_workers * scratch)
        self.sums = memory[: n_parts * size].reshape(n_parts, size)
        self.scratch = memory[n_parts * size :].reshape(n_workers, scratch)

    def ready(self, theta: Floats) -> int:
        """Prepare for a kernel whose first pass is at theta. Return how many fit in a slice."""
        return 1 + int(cost_model.SLICE / self.effort)

    def workers(self, n_passes: int) -> int:
        return request_workers(n_passes * self.effort, self.n_parts, self.n_threads)

    def descend(
        self, theta: Floats, rule: Any, m: int, segment: Segment, test: Test, records: Floats
    ) -> int:
        """Run the `descend` kernel on this model of m rows, and return the update reached."""
        n_workers = self.workers(segment.stop - segment.start)
        run = self.model, theta, rule, float(m), segment, test, records
        return run_parallel(n_workers, descend, *run, self.sums, self.scratch)

    def conjugate(
        self,
        v: Floats,
        state: State,
        l1: Floats | None,
        basis: Floats,
        segment: Segment,
        records: Floats,
        most: float,
    ) -> int:
        """Run `run_conjugate` for a slice, or to so many products. Return the update reached."""
        made = state["n_products"]
        state["most_products"] = min(most, made + self.ready(v[PROBE]))
        count = min(segment.stop - segment.start, state["most_products"] - made, v.shape[1])
        run = self.model, v, state, l1, basis, segment, records, self.sums, self.scratch
        return run_parallel(self.workers(count), run_conjugate, *run)

    def run(self, theta: Floats) -> Floats:
        """Return the sums at a padded theta. The next pass overwrites them."""
        run_parallel(self.workers(1), run_pass, self.model, theta, self.sums, self.scratch)
        return self.sums[0]


class ExternalPassRunner(PassRunner):
    """Hands the kernels passes that a function makes, and so takes one pass a call."""

    def __init__(
        self, make_pass: Callable[[Floats], Floats], width: int, nanoseconds: float
    ) -> None:
        self.make_pass, self.model = make_pass, Precomputed(np.zeros(width + LANES))
        self.effort, self.n_parts, self.n_threads = max(nanoseconds, 2 * cost_model.SLICE), 1, 1
        self.sums, self.scratch = np.zeros((1, width + LANES)), np.zeros((1, 0))

    def ready(self, theta: Floats) -> int:
        self.model.sums[:] = self.make_pass(theta)
        return 1

    def descend(
        self, theta: Floats, rule: Any, m: int, segment: Segment, test: Test, records: Floats
    ) -> int:
        assert segment.stop == segment.start + 1
        self.ready(theta)
        return super().descend(theta, rule, m, segment, test, records)

    def run(self, theta: Floats) -> Floats:
        return self.make_pass(theta)
