"""Rough nanoseconds that each kind of work takes on one core.

They choose paths, cut work into parts and bound the wait for Ctrl-C. They depend on the
shape alone, never on a clock or the thread count, so that results repeat to the bit.
"""

from .._kernels.passes.sweeps import CACHED_BYTES
from .._kernels.runtime.access import NARROW
from .._kernels.runtime.fork_join import MAX_PARTS, QUICK_HAND_OFF

SLICE = 40e6  # between two returns to Python
SPARSE_WINDOW = 20e6  # between two catch-ups of every column
TRIFLE = 150e3  # below this, work hides among a call's overheads
_PART = 8e3
_STRIPE = 256  # columns at least


def row_pass(m: int, d: int) -> float:
    return 20 + m * ((0.3 if d <= NARROW else 0.8) + 0.11 * d)


def sparse_pass(m: int, n_entries: int, d: int) -> float:
    return 20 + 3 * m + 1.2 * n_entries + 0.3 * d


def gram_matrix(m: int, d: int) -> float:
    return 5e3 + m * (3 + 0.4 * d + 0.011 * d * d)


def sparse_square(m: int, n_entries: int, n_products: float, d: int) -> float:
    return 300e3 + 20 * m + 10 * n_entries + 3 * n_products + 20 * d


def gram_step(d: int) -> float:
    return 15 + 0.06 * d * d


def factorisation(d: int) -> float:
    return 30e3 + 8 * d * d + 0.02 * d**3


def active_set(m: int, d: int) -> float:
    return 500e3 + 3 * gram_matrix(m, d) + min(m, d) * (100e3 + min(m, d) * d)


def pass_slowness(x_bytes: int, itemsize: int) -> float:
    """Return how many times `row_pass` a dense pass takes, when X must come from memory."""
    return itemsize / 3 if x_bytes > CACHED_BYTES else 1.5


def matrix_product(m: int, d: int) -> float:
    """For each vector of many that BLAS multiplies by X."""
    return m * (2 + 0.04 * d)


def sampled_row(d: int) -> float:
    return 20 + 0.3 * d


def listing(m: int, d: int) -> float:
    """For the order of so many rows, where that is a share of their time worth saving."""
    return 2.0 * m if m > 0 and d <= 64 else 0.0


def sparse_update(n_entries: float) -> float:
    return 30 + 5 * n_entries


def shared_batch(batch_size: int, d: int, x_bytes: int) -> tuple[float, int]:
    """Return the time of a mini-batch, and how many parts threads could gain from."""
    in_cache = x_bytes < CACHED_BYTES
    nanoseconds = batch_size * (3.5 + 0.15 * d if in_cache else 8 + 0.3 * d)
    # Each part needs theta, and starts its prefetching afresh, so it must be long to pay.
    most = max(
        min(batch_size / 64, nanoseconds / _PART), min(2, batch_size / (32 if in_cache else 8))
    )
    return nanoseconds, count_parts(2 * nanoseconds, most)  # no Python runs between batches


def feature_block_batch(batch_size: int, d: int, x_bytes: int) -> tuple[float, int]:
    """Like `shared_batch`, for parts of the columns.

    They win where rows are too few to share, or theta too long to hand round. But the batch must
    stay in the cache from one sweep to the next.
    """
    nanoseconds = (batch_size + 2) * 0.15 * d
    is_few = 64 * batch_size <= d or shared_batch(batch_size, d, x_bytes)[1] == 1
    most = d / _STRIPE if is_few and 1 < batch_size <= 2**18 // d else 1
    return nanoseconds, count_parts(2 * nanoseconds, most)


def count_parts(nanoseconds: float, most: float) -> int:
    """Return a power of two, so that the parts divide evenly among threads."""
    if nanoseconds < QUICK_HAND_OFF:
        return 1
    return 1 << max(1, int(min(max(2, nanoseconds / _PART), most, MAX_PARTS))).bit_length() - 1
