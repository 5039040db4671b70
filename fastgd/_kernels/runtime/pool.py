"""A thread pool that Ctrl-C cannot deadlock.

`concurrent.futures` takes locks in Python code, where KeyboardInterrupt can leave one held and
block every later task. `SimpleQueue` is written in C, so its operations are atomic.
"""

import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any


class Pool:
    """Up to `size` daemon threads, each started when no other is free."""

    def __init__(self, size: int) -> None:
        self._size, self._n_started = size, 0
        self._tasks: SimpleQueue[Any] = SimpleQueue()
        self._idle: set[int] = set()

    def submit(self, function: Callable[..., Any], *args: Any) -> SimpleQueue[Any]:
        """Queue function(*args), and return a future for `result_of`."""
        if self._tasks.qsize() >= len(self._idle) and self._n_started < self._size:
            threading.Thread(target=self._work, name="fastgd", daemon=True).start()
            self._n_started += 1
        outcome: SimpleQueue[Any] = SimpleQueue()
        self._tasks.put((function, args, outcome))
        return outcome

    def close(self) -> None:
        """Let the threads exit once the queued tasks are done."""
        for _ in range(self._size):
            self._tasks.put(None)

    def _work(self) -> None:
        while self._do_next():  # a call for each task, so that an idle thread holds no data
            pass

    def _do_next(self) -> bool:
        self._idle.add(threading.get_ident())
        task = self._tasks.get()
        self._idle.remove(threading.get_ident())
        if task:
            function, args, outcome = task
            try:
                outcome.put((function(*args), None))
            except Exception as error:
                outcome.put((None, error))
        return bool(task)


def result_of(outcome: SimpleQueue[Any]) -> Any:
    result, error = outcome.get()
    if error:
        raise error
    return result
