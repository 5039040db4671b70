"""The memory and threads for passes over one model."""

from typing import Any

from .._kernels.gram import Quadratic
from .._kernels.passes import MAX_COLUMN_BLOCK, run_pass
from .._kernels.rows import ColumnMajor, RowMajor, Selection
from .._kernels.simd import LANES, Floats, aligned_zeros
from .._kernels.team import run_team
from . import effort

# Hardware prefetches the lines after one in use, so threads' scratch stays a page apart.
PAGE_ITEMS = 512


class Workspace:
    """A model with parameters of a padded `width`, cut into parts by its shape alone."""

    def __init__(self, model: Any, width: int, n_threads: int) -> None:
        self.model, self.n_threads = model, n_threads
        size = scratch = width + LANES
        if type(model) is Quadratic:
            self.effort = effort.gram_step(width)
            most = width / 128
        else:
            if type(model) is RowMajor:
                m = len(model.y)
            elif type(model) is Selection:
                m = len(model.rows)
            else:
                m, scratch = len(model.y), MAX_COLUMN_BLOCK
            self.effort = effort.row_pass(m, width)
            # Each part has a gradient of its own, which must stay small beside its rows.
            most = max(m / (1024 if type(model) is ColumnMajor else 128), min(4, m / 8))
        self.n_parts = n_parts = effort.count_parts(self.effort, most)
        n_workers = min(n_parts, n_threads)
        scratch += PAGE_ITEMS * (n_workers > 1)
        memory = aligned_zeros(n_parts * size + n_workers * scratch)
        self.sums = memory[: n_parts * size].reshape(n_parts, size)
        self.scratch = memory[n_parts * size :].reshape(n_workers, scratch)

    def workers(self, n_passes: int) -> int:
        return effort.count_workers(n_passes * self.effort, self.n_parts, self.n_threads)

    def run(self, theta: Floats) -> Floats:
        """Return the sums at a padded theta. The next pass overwrites them."""
        run_team(self.workers(1), run_pass, self.model, theta, self.sums, self.scratch)
        return self.sums[0]
