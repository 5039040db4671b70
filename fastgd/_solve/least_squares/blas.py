"""One BLAS thread while "auto" runs.

BLAS's other threads would spin after each call and slow the passes that follow, and their number
could change a result's last bits.
"""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_MOST_UNTHREADED_COLUMNS = 32  # BLAS starts no threads for matrices this small

# The limit is process-wide, so the first concurrent run sets it and the last one lifts it.
_lock = threading.Lock()
_runs: set[object] = set()
_limit = ExitStack()


@cache
def _libraries() -> Any:
    return ThreadpoolController().select(user_api="blas")


def one_blas_thread(n_columns: float) -> AbstractContextManager[None]:
    return _limited() if n_columns > _MOST_UNTHREADED_COLUMNS else nullcontext()


@contextmanager
def _limited() -> Iterator[None]:
    run = object()
    try:
        with _lock:
            # `ThreadpoolController.limit` would do, but takes as long as a small fit.
            for library in () if _runs else _libraries().lib_controllers:
                _limit.callback(library.set_num_threads, library.num_threads)
                library.set_num_threads(1)
            _runs.add(run)
        yield
    finally:
        with _lock:
            _runs.discard(run)
            if not _runs:
                _limit.close()
