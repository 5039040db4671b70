"""Rough nanoseconds that each kind of work takes on one core.

They choose solvers, cut work into parts and bound the wait for Ctrl-C. They depend on the shape
alone, never on a clock or the number of threads, so that results repeat to the bit.
"""

from .._kernels.passes.sweeps import CACHED_BYTES
from .._kernels.runtime.access import NARROW
from .._kernels.runtime.fork_join import MAX_PARTS
from .._tuning import TUNING

_LEAST_BLOCK_COLUMNS = 256


def row_pass(m: int, d: int) -> float:
    return 20 + m * ((0.3 if d <= NARROW else 0.8) + 0.11 * d)


def sparse_pass(m: int, n_entries: int, d: int) -> float:
    return 20 + 3 * m + 1.2 * n_entries + 0.3 * d


def dense_outputs(m: int, d: int, k: int) -> float:
    """For a pass with k outputs."""
    return 200 + m * (3 + 0.15 * d + k * (1 + 0.04 * d))


def sparse_outputs(m: int, n_entries: int, d: int, k: int) -> float:
    return 200 + m * (10 + 2 * k) + n_entries * (1.5 + 0.15 * k) + 0.5 * d * k


def gram_matrix(m: int, d: int) -> float:
    return 5e3 + m * (3 + 0.4 * d + 0.011 * d * d)


def sparse_gram(m: int, n_entries: int, n_products: float, d: int) -> float:
    return 300e3 + 20 * m + 10 * n_entries + 3 * n_products + 20 * d


def gram_product(d: int) -> float:
    return 15 + 0.06 * d * d


def factorisation(d: int) -> float:
    return 30e3 + 8 * d * d + 0.02 * d**3


def active_set(m: int, d: int) -> float:
    return 500e3 + 3 * gram_matrix(m, d) + min(m, d) * (100e3 + min(m, d) * d)


def pass_slowness(x_bytes: int, itemsize: int) -> float:
    """Return the factor by which reading X makes a dense pass slower than `row_pass`."""
    return itemsize / 3 if x_bytes > CACHED_BYTES else 1.5


def matrix_product(m: int, d: int) -> float:
    """For each of many vectors that BLAS multiplies by X."""
    return m * (2 + 0.04 * d)


def sampled_row(d: int) -> float:
    return 20 + 0.3 * d


def row_indices(m: int, d: int) -> float:
    """For drawing the indices of m sampled rows, or 0 where that is small beside their updates."""
    return 2.0 * m if m > 0 and d <= 64 else 0.0


def sparse_update(n_entries: float) -> float:
    return 30 + 5 * n_entries


def row_parallel_batch(batch_size: int, d: int, x_bytes: int) -> tuple[float, int]:
    """Return the time of a mini-batch, and into how many parts threads should cut its rows."""
    in_cache = x_bytes < CACHED_BYTES
    nanoseconds = batch_size * (3.5 + 0.15 * d if in_cache else 8 + 0.3 * d)
    # Each part must fetch theta and start prefetching afresh, so only a long one pays.
    most = min(batch_size / 64, nanoseconds / TUNING.part_time)
    most = max(most, min(2, batch_size / (32 if in_cache else 8)))
    return nanoseconds, count_parts(2 * nanoseconds, most)  # threads stay awake between batches


def column_parallel_batch(batch_size: int, d: int, x_bytes: int) -> tuple[float, int]:
    """Like `row_parallel_batch`, for blocks of the columns.

    These win where rows are too few to share, or theta is too long to pass between cores. But the
    batch must stay in the cache from one sweep to the next.
    """
    nanoseconds = (batch_size + 2) * 0.15 * d
    is_few = 64 * batch_size <= d or row_parallel_batch(batch_size, d, x_bytes)[1] == 1
    most = d / _LEAST_BLOCK_COLUMNS if is_few and 1 < batch_size <= 2**18 // d else 1
    return nanoseconds, count_parts(2 * nanoseconds, most)


def count_parts(nanoseconds: float, most: float) -> int:
    """Return a power of two, so that the parts divide evenly among threads."""
    if nanoseconds < TUNING.quick_hand_off:
        return 1
    n_parts = min(max(2, nanoseconds / TUNING.part_time), most, MAX_PARTS)
    return 1 << max(1, int(n_parts)).bit_length() - 1
