"""Threads that share the parts of a sum inside one kernel call.

Every worker calls the same kernel. Worker 0 leads: it opens a round for each sum, and
all claim parts until none is left. It waits only for parts that were claimed, so a
helper that is late or missing costs nothing. The parts are fixed by the data's shape and
added in order, so who computed which changes no bit.
"""

import os
import platform
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.extending import intrinsic

from .jit import inline, outline
from .simd import Integers

MAX_PARTS = 64
DONE = -1

# The board's counters only grow, so a slow helper cannot act on an earlier round.
_OPENED, _CLAIMED, _FINISHED, _DISMISSED, _RECALLED = range(5)
_ALONE = np.zeros(0, np.int64)

# Waking a thread takes as long as a small sum. So a dismissed helper stays awake for about
# 200 µs, in case another call follows. Once recalled, it lets the leader release the GIL.
_LINGER, _GRACE = 10_000, 100  # turns of a waiting loop

Result = TypeVar("Result")


def _start_pool() -> None:
    global _pool, _last_board
    n_threads = max(2, config.NUMBA_NUM_THREADS, config.NUMBA_DEFAULT_NUM_THREADS)
    _pool, _last_board = ThreadPoolExecutor(n_threads - 1, "fastgd"), np.zeros(5, np.int64)


_pool: ThreadPoolExecutor
_last_board: Integers
_start_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_pool)  # threads do not survive a fork


def run_team(n_workers: int, kernel: Callable[..., Result], *args: Any) -> Result:
    """Call kernel(*args, board, worker) on each worker, and return the leader's result.

    Nobody waits for the helpers to return. Once dismissed, they write nothing.
    """
    global _last_board
    if n_workers == 1:
        return kernel(*args, _ALONE, 0)
    board = np.zeros(5, np.int64)
    helpers = []
    try:
        with suppress(RuntimeError):  # no thread can be started, as during shutdown
            for worker in range(1, n_workers):
                helpers.append(_pool.submit(kernel, *args, board, worker))
        _last_board[_RECALLED], _last_board = 1, board
        return kernel(*args, board, 0)
    finally:
        board[_DISMISSED] = 1
        for helper in helpers:
            helper.cancel()


def _counter(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    board = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.gep(board.data, [args[1]])


@intrinsic
def _read(_: Any, board: Any, counter: Any) -> Any:
    def generate(context: Any, builder: Any, *call: Any) -> Any:
        return builder.load_atomic(_counter(context, builder, *call), "acquire", 8)

    return types.int64(board, types.int64), generate


@intrinsic
def _add(_: Any, board: Any, counter: Any, amount: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _counter(context, builder, signature, args)
        return builder.atomic_rmw("add", pointer, args[2], "acq_rel")

    return types.int64(board, types.int64, types.int64), generate


@intrinsic
def _replace(_: Any, board: Any, counter: Any, old: Any, new: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _counter(context, builder, signature, args)
        return builder.extract_value(builder.cmpxchg(pointer, *args[2:], "acq_rel", "acquire"), 1)

    return types.boolean(board, types.int64, types.int64, types.int64), generate


@intrinsic
def _relax(_: Any) -> Any:
    """Leave an x86 core to its other hardware thread while waiting."""

    def generate(context: Any, builder: Any, *_: Any) -> None:
        if platform.machine() in ("x86_64", "AMD64"):
            signature = ir.FunctionType(ir.VoidType(), [])
            builder.call(builder.module.declare_intrinsic("llvm.x86.sse2.pause", (), signature), [])

    return types.none(), generate


@outline
def _claim(board: Integers, worker: int, n_parts: int, finished: int) -> int:
    if finished != DONE:
        _add(board, _FINISHED, 1)
    elif worker == 0:
        _add(board, _OPENED, n_parts)
    while True:
        ticket, opened = _read(board, _CLAIMED), _read(board, _OPENED)
        if ticket < opened:
            if _replace(board, _CLAIMED, ticket, ticket + 1):
                return int(ticket % n_parts)
        elif _read(board, _DISMISSED) if worker else _read(board, _FINISHED) == opened:
            turns = _LINGER if worker else 0
            while turns:
                turns = min(turns - 1, _GRACE if _read(board, _RECALLED) else turns)
                _relax()
            return DONE
        _relax()


@inline
def next_part(board: Integers, worker: int, n_parts: int, finished: int) -> int:
    """Hand in a finished part, or DONE to begin, and return the next part, or DONE.

    The leader gets DONE when the round is complete, and a helper when it is dismissed.
    """
    if board.size:
        return _claim(board, worker, n_parts, finished)
    return finished + 1 if finished + 1 < n_parts else DONE
