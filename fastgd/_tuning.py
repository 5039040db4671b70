"""The sizes at which fastgd changes strategy, in one record.

They affect speed, memory and rounding, and never the textbook update. Tests lower them, so that
small data takes the paths of large data. Compiled code must not read them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, cast

_caches: list[Any] = []


@dataclass
class Tuning:
    """Times are in nanoseconds, as `_data.cost_model` estimates them."""

    slice_time: float = 40e6  # between two returns to Python, where Ctrl-C is seen
    negligible_time: float = 150e3  # work that is small beside a call's overheads
    part_time: float = 8e3  # the least work in one part of a parallel sum
    hand_off: float = 40e3  # work that repays waking a thread
    quick_hand_off: float = 4.5e3  # work that repays a thread which is awake already
    serial_test_time: float = 200e3  # the longest convergence test to run inside a sampled loop
    sparse_window_time: float = 20e6  # between two updates of every column of sparse data

    stats_entries: int = 2048**2  # the most in an XᵀX that is stored, sent or factorised
    small_columns: int = 200  # the most for which a kernel, and not LAPACK, first factorises XᵀX
    unthreaded_products: int = 2**18  # the most multiplications that OpenBLAS makes on one thread
    gram_columns: int = 5792  # the most for an XᵀX that only speeds up updates in memory
    scratch_bytes: int = 2**27  # for any other array that is made only for speed

    sampled_bytes: int = 2**23  # of sampled rows that are copied out at a time
    numpy_copy_entries: int = 2**15  # up to which NumPy transposes X, to save a compile
    map_copied_bytes: int = 2**22  # of a block of a memory map that must be converted
    map_in_place_bytes: int = 2**26  # of a block of one that need not be
    map_shuffled_bytes: int = 2**20  # of the blocks by which a large map is shuffled
    map_window_blocks: int = 64  # how many of those are mixed
    device_block_bytes: int = 2**26  # of a block on a device, in float64

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        for cache in _caches:
            cache.cache_clear()


TUNING = Tuning()


def cached_by_shape[Function: Callable[..., Any]](function: Function) -> Function:
    """Remember a decision that depends only on the data's shape and on `TUNING`."""
    _caches.append(cached := lru_cache(maxsize=1024)(function))
    return cast(Function, cached)
