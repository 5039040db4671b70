"""The memory and threads for passes over one model."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._kernels.batch import Segment, Test, descend
from .._kernels.csr import SparseMoments, SparseSquare
from .._kernels.gram import Quadratic
from .._kernels.moments import ColumnMoments, RowMoments
from .._kernels.passes import BLOCK_ROWS, MAX_COLUMN_BLOCK, Given, run_pass
from .._kernels.rows import ColumnMajor, SparseRows
from .._kernels.scattered import Batches, Selection
from .._kernels.simd import LANES, Floats, aligned_zeros
from .._kernels.team import run_team
from . import effort

# Hardware prefetches the lines after one in use, so threads' scratch stays a page apart.
PAGE_ITEMS = 512
_SPARSE = frozenset({SparseRows, SparseMoments, SparseSquare})


def _measure(model: Any, width: int) -> tuple[float, int, int]:
    """Return a pass's nanoseconds, its number of parts, and a worker's items of scratch."""
    kind, scratch = type(model), width + LANES
    if kind is Quadratic:
        nanoseconds = effort.gram_step(width)
        return nanoseconds, effort.count_parts(nanoseconds, width / 128), 0
    if kind is Batches:
        return *effort.shared_batch(model.order.batch_size, model.data.X), width + 2 * BLOCK_ROWS
    if kind is RowMoments or kind is ColumnMoments:
        return *_measure(model.data, width)[:2], 2 * width
    if kind in _SPARSE:
        data = model if kind is SparseRows else model.data
        nanoseconds = effort.sparse_pass(data.starts.size, data.values.size, width)
        # Each part has sums for every column, which must stay few beside its entries.
        most = max(data.values.size / (16 * width), min(2, data.values.size / (2 * width)))
        return nanoseconds, effort.count_parts(nanoseconds, most), scratch
    m = len(model.rows if kind is Selection else model.y)
    nanoseconds, least_rows = effort.row_pass(m, width), 128
    if kind is ColumnMajor:
        scratch, least_rows = MAX_COLUMN_BLOCK, 1024
    # Each part has a gradient of its own, which must stay small beside its rows.
    most = max(m / least_rows, min(4, m / 8))
    return nanoseconds, effort.count_parts(nanoseconds, most), scratch


class Workspace:
    """A model with parameters of a padded `width`, cut into parts by its shape alone."""

    def __init__(self, model: Any, width: int, n_threads: int, n_extra: int = LANES) -> None:
        self.model, self.n_threads = model, n_threads
        self.effort, n_parts, scratch = _measure(model, width)
        self.n_parts, size = n_parts, width + n_extra
        n_workers = min(n_parts, n_threads)
        scratch += PAGE_ITEMS * (n_workers > 1)
        memory = aligned_zeros(n_parts * size + n_workers * scratch)
        self.sums = memory[: n_parts * size].reshape(n_parts, size)
        self.scratch = memory[n_parts * size :].reshape(n_workers, scratch)

    def ready(self, theta: Floats) -> int:
        """Prepare for a kernel whose first pass is at theta. Return how many fit in a slice."""
        return 1 + int(effort.SLICE / self.effort)

    def workers(self, n_passes: int) -> int:
        if self.n_parts == 1:
            return 1
        return effort.count_workers(n_passes * self.effort, self.n_parts, self.n_threads)

    def descend(
        self, theta: Floats, rule: Any, m: int, segment: Segment, test: Test, records: Floats
    ) -> int:
        """Run the `descend` kernel on this model of m rows, and return the update reached."""
        n_workers = self.workers(segment.stop - segment.start)
        run = self.model, theta, rule, float(m), segment, test, records
        return run_team(n_workers, descend, *run, self.sums, self.scratch)

    def run(self, theta: Floats) -> Floats:
        """Return the sums at a padded theta. The next pass overwrites them."""
        run_team(self.workers(1), run_pass, self.model, theta, self.sums, self.scratch)
        return self.sums[0]


class OutsideWorkspace(Workspace):
    """Hands the kernels passes that a function makes, and so takes one pass a call."""

    def __init__(
        self, make_pass: Callable[[Floats], Floats], width: int, nanoseconds: float
    ) -> None:
        self.make_pass, self.model = make_pass, Given(np.zeros(width + LANES))
        self.effort, self.n_parts = max(nanoseconds, 2 * effort.SLICE), 1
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
