"""Rough nanoseconds that each kind of work takes on one core.

They choose paths, cut work into parts and bound the wait for Ctrl-C. They depend on the
shape alone, never on a clock or the thread count, so that results repeat to the bit. Only the
number of workers, which changes no result, depends on more.
"""

from .._kernels.team import MAX_PARTS, is_in_demand
from .convert import Array

SLICE = 40e6  # between two returns to Python
SPARSE_WINDOW = 20e6  # between two catch-ups of every column
TRIFLE = 150e3  # below this, work hides among a call's overheads
_PART = 8e3
HAND_OFF, _QUICK_HAND_OFF = 40e3, 4.5e3  # the least work that repays a thread: asleep, or awake
CACHE_BYTES = 2**24


def row_pass(m: int, d: int) -> float:
    return 20 + m * (0.3 + 0.11 * d)


def sparse_pass(m: int, n_entries: int, d: int) -> float:
    return 20 + 3 * m + 1.2 * n_entries + 0.3 * d


def gram_matrix(m: int, d: int) -> float:
    return 5e3 + m * (3 + 0.4 * d + 0.011 * d * d)


def sparse_square(n_entries: int, n_products: float, d: int) -> float:
    return 300e3 + 10 * n_entries + 3 * n_products + 20 * d


def gram_step(d: int) -> float:
    return 15 + 0.06 * d * d


def matrix_product(m: int, d: int) -> float:
    """For each vector of many that BLAS multiplies by X."""
    return m * (2 + 0.04 * d)


def sampled_row(d: int) -> float:
    return 20 + 0.3 * d


def sparse_update(n_entries: float) -> float:
    return 30 + 5 * n_entries


def shared_batch(batch_size: int, X: Array) -> tuple[float, int]:
    """Return the time of a mini-batch, and how many parts threads could gain from."""
    in_cache = X.nbytes < CACHE_BYTES
    nanoseconds = batch_size * (2 + 0.08 * X.shape[1] if in_cache else 8 + 0.3 * X.shape[1])
    # Each part starts its prefetching afresh, so beyond two they must be long to pay.
    most = max(min(batch_size / 64, nanoseconds / _PART), min(2, batch_size / 16))
    return nanoseconds, count_parts(nanoseconds * 8, most)


def count_parts(nanoseconds: float, most: float) -> int:
    """Return a power of two, so that the parts divide evenly among threads."""
    if nanoseconds < _QUICK_HAND_OFF:
        return 1
    return 1 << max(1, int(min(max(2, nanoseconds / _PART), most, MAX_PARTS))).bit_length() - 1


def count_workers(nanoseconds: float, n_parts: int, n_threads: int) -> int:
    if min(n_parts, n_threads) == 1:
        return 1
    hand_off = _QUICK_HAND_OFF if is_in_demand() else HAND_OFF
    return min(n_threads, n_parts, 1 + int(nanoseconds / hand_off))
