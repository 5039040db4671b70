"""One BLAS thread while "auto" runs.

BLAS's other threads would spin after each call and slow the passes that follow, and their number
could change a result's last bits.
"""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_MOST_UNTHREADED_COLUMNS = 32  # columns, up to which BLAS keeps to one thread by itself

# The limit is the process's, so the first run to start sets it and the last to end lifts it.
_lock = threading.Lock()
_runs: set[object] = set()
_limits: list[Any] = []


@cache
def _libraries() -> Any:
    return ThreadpoolController().select(user_api="blas")


def one_blas_thread(n_columns: int) -> AbstractContextManager[None]:
    return _limited() if n_columns > _MOST_UNTHREADED_COLUMNS else nullcontext()


@contextmanager
def _limited() -> Iterator[None]:
    run = object()
    try:
        with _lock:
            _runs.add(run)
            if not _limits:
                _limits.append(_libraries().limit(limits=1))
        yield
    finally:
        with _lock:
            _runs.discard(run)
            if _limits and not _runs:
                _limits.pop().restore_original_limits()
