"""Fork-join parallelism inside a kernel call.

The threads are our own because `prange` is unsafe in a library: its workqueue layer aborts when
two Python threads call at once, and GNU OpenMP kills a forked child.

The calling thread is the leader, and the other workers are helpers. For each task the leader opens
a round in its control block, and all claim parts by compare-and-swap. It waits only for parts that
were claimed, so a late or missing helper does no harm. Callers choose the parts from the data's
shape and add their results in order, so no result depends on the workers.

Helpers spin in compiled code, so a round starts with no Python and no system call. But one that
is preempted during a part stalls the leader. So helpers yield between rounds and, if another
thread takes the core, sleep with exponential backoff.
"""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from time import perf_counter, sleep
from typing import Any

import numpy as np
from numba import config, types
from numba.extending import intrinsic

from ..._tuning import TUNING
from .jit import inline, kernel, outline
from .limits import cpu_quota
from .pointers import call_task
from .pool import Pool
from .simd import INT64, LANES, Integers, address_of, aligned_zeros, padded
from .waiting import clock, pause, yield_core

MAX_PARTS = 64  # also the most workers. A round has room for 2 * MAX_PARTS parts.
SERIAL = 0  # in place of a control block's address: use no helpers

# A control block's int64 slots. A part's ticket is the round's number until a worker claims it.
# The gaps of 16 prevent false sharing, but the first tickets share _ROUND's cache line on purpose.
_ROUND, _N_PARTS, _TASK, _ARGUMENTS, _N_WORKERS = range(5)
_TICKETS = 4  # part 0 is the leader's and has no ticket, so part 1 has slot 5
_PENDING = _TICKETS + 2 * MAX_PARTS + 16  # how many parts, other than part 0, are unfinished
_ON_DUTY = _PENDING + 16  # for each helper, whether it is already serving this block
_SLOTS = _ON_DUTY + MAX_PARTS

_LINGER = 200_000  # nanoseconds that a helper spins after a call, since waking it again is slow
_SOON, _STREAK = 150e-6, 8  # _STREAK calls in a row, under _SOON seconds apart, suggest a loop

_SPINS = 32  # between readings of the clock
_YIELD_EVERY = 50_000  # nanoseconds. On a free core, a yield takes under a hundredth of that.
_CROWDED = 500_000  # nanoseconds. A yield that takes longer shows that the core is contended.
_SHORTEST_SLEEP, _LONGEST_SLEEP = 0.25e-3, 0.128  # seconds
_CALM = 0.02  # seconds without contention that reset the backoff


class _Leader(threading.local):
    control: Any = None  # this thread's control block, as a memoryview, which indexes quickly
    address = 0
    last_asked, streak = 0.0, 0


def _start_pool() -> None:
    global _pool, _leader
    n_threads = max(2, config.NUMBA_NUM_THREADS, config.NUMBA_DEFAULT_NUM_THREADS)
    _pool, _leader = Pool(n_threads - 1), _Leader()


_pool: Pool
_leader: _Leader
_start_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_pool)  # threads do not survive a fork


def request_workers(nanoseconds: float, n_parts: int, n_threads: int) -> int:
    """Return how many workers pay off. Helpers cost less in a loop of calls, as they stay awake."""
    if n_parts == 1 or n_threads == 1:
        return 1
    leader, now = _leader, perf_counter()
    leader.streak = streak = leader.streak + 1 if now < leader.last_asked + _SOON else 0
    leader.last_asked = now
    hand_off = TUNING.quick_hand_off if streak > _STREAK else TUNING.hand_off
    if nanoseconds < hand_off:
        return 1
    return min(n_threads, n_parts, MAX_PARTS, 1 + int(nanoseconds / hand_off), cpu_quota())


def run_parallel[Result](n_workers: int, function: Callable[..., Result], *args: Any) -> Result:
    """Wake the helpers and return function(*args, control), for a kernel that uses `fork_join`."""
    if n_workers == 1:
        return function(*args, SERIAL)
    leader = _leader
    if leader.control is None:
        slots = aligned_zeros(_SLOTS).view(np.int64)
        leader.address, leader.control = address_of(slots), slots.data
    control, address = leader.control, leader.address
    try:
        control[_N_WORKERS] = n_workers
        for worker in range(1, n_workers):
            if not control[_ON_DUTY + worker]:
                _wake(control, worker)
        return function(*args, address)
    except BaseException:
        leader.control = None  # Ctrl-C may have left a helper marked on duty but never started
        raise
    finally:
        control[_N_WORKERS] = 0


def _wake(control: Any, worker: int) -> None:
    control[_ON_DUTY + worker] = 1
    if not _serve.overloads:  # type: ignore[attr-defined]
        # Compile in this thread. A fork while a helper compiled would leave Numba's lock held.
        _serve(np.zeros(_SLOTS, np.int64), 1)
    with suppress(RuntimeError):  # no thread can be started, as during shutdown
        _pool.submit(_help, control.obj, worker)


def _help(slots: Integers, worker: int) -> None:
    """Serve until the calls stop. A helper stays on duty while it backs off, so is not woken."""
    seconds, began = _SHORTEST_SLEEP, perf_counter()
    while _serve(slots, worker):
        is_calm = perf_counter() - began > _CALM
        seconds = _SHORTEST_SLEEP if is_calm else min(2 * seconds, _LONGEST_SLEEP)
        sleep(seconds)
        began = perf_counter()


def _slot(builder: Any, control: Any, index: Any) -> Any:
    return builder.gep(builder.inttoptr(control, INT64.as_pointer()), [index])


@intrinsic
def _read(_: Any, control: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load_atomic(_slot(builder, *args), "acquire", 8)

    return types.int64(types.int64, types.int64), generate


@intrinsic
def _write(_: Any, control: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store_atomic(args[2], _slot(builder, *args[:2]), "release", 8)

    return types.none(*[types.int64] * 3), generate


@intrinsic
def _add(_: Any, control: Any, index: Any, amount: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.atomic_rmw("add", _slot(builder, *args[:2]), args[2], "acq_rel")

    return types.none(*[types.int64] * 3), generate


@intrinsic
def _claim(_: Any, control: Any, index: Any, value: Any) -> Any:
    """Compare and swap: zero a slot if it holds the value, and return whether it did."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        slot = _slot(builder, *args[:2])
        outcome = builder.cmpxchg(slot, args[2], INT64(0), "acq_rel", "acquire")
        return builder.extract_value(outcome, 1)

    return types.boolean(*[types.int64] * 3), generate


@inline
def part_of(size: int, part: int, n_parts: int) -> tuple[int, int]:
    """Return the start and end of one of n_parts nearly equal parts of range(size)."""
    return size * part // n_parts, size * (part + 1) // n_parts


@inline
def tiles_of(start: int, end: int, part: int, n_parts: int) -> tuple[int, int]:
    """Like `part_of` for range(start, end), cutting only at multiples of LANES from `start`."""
    low, high = part_of(padded(end - start) // LANES, part, n_parts)
    return start + low * LANES, min(start + high * LANES, end)


@inline
def run_part(task: tuple[int, int], part: int) -> None:
    call_task(task[0], (task[1], part, 0))


@inline
def _work(control: int, number: int, worker: int, n_workers: int) -> None:
    """Run a round's unclaimed parts. Each worker starts at a fixed place, to reuse its cache."""
    n_parts, n_done = _read(control, _N_PARTS), 0
    part, left = max(1, n_parts * worker // n_workers), n_parts - 1
    while left > 0:
        # Read the task only after a claim, which proves that this round is still the open one.
        if _read(control, _TICKETS + part) == number and _claim(control, _TICKETS + part, number):
            call_task(_read(control, _TASK), (_read(control, _ARGUMENTS), part, worker))
            n_done += 1
        part, left = part + 1 if part + 1 < n_parts else 1, left - 1
    if n_done:
        _add(control, _PENDING, -n_done)


@kernel
def _serve(slots: Integers, worker: int) -> bool:
    """Work on rounds. Return True if the core is contended, or False once the calls stop."""
    control, seen = int(np.int64(slots.ctypes.data)), 0
    now = last_wanted = last_yield = clock()
    while now - last_wanted < _LINGER:
        is_wanted = False
        for _ in range(_SPINS):
            number = _read(control, _ROUND)
            n_workers = _read(control, _N_WORKERS)
            is_new, seen = number != seen, number
            is_wanted |= worker < n_workers
            if is_new and worker < n_workers:
                _work(control, number, worker, n_workers)
                break
            pause()
        now = clock()
        if is_wanted:
            last_wanted = now
        if now - last_yield > _YIELD_EVERY:
            yield_core()
            last_yield = clock()
            if last_yield - now > _CROWDED:
                return True
    _write(control, _ON_DUTY + worker, 0)
    return False


@outline
def fork(task: tuple[int, int], n_parts: int, control: int) -> None:
    """Fork: offer the helpers every part of a task from `bind`, except part 0."""
    number = _read(control, _ROUND) + 1
    _write(control, _PENDING, n_parts - 1)
    _write(control, _TASK, task[0])
    _write(control, _ARGUMENTS, task[1])
    _write(control, _N_PARTS, n_parts)
    for part in range(1, n_parts):
        _write(control, _TICKETS + part, number)
    _write(control, _ROUND, number)


@outline
def join(control: int) -> None:
    """Join: run the offered parts that no helper has claimed, and wait for the others."""
    if control:
        _work(control, _read(control, _ROUND), 0, 1)
        spins = began = 0
        while _read(control, _PENDING):
            pause()
            spins += 1
            if spins == _SPINS:
                began = clock()
            elif spins % _SPINS == 0 and clock() - began > _YIELD_EVERY:
                yield_core()  # the helper may be waiting for this very core


@inline
def fork_join(task: tuple[int, int], n_parts: int, control: int) -> None:
    """Run each part of a task from `bind` once. There is at least one, and none may raise."""
    if control:
        fork(task, n_parts, control)
        run_part(task, 0)
        join(control)
    else:
        for part in range(n_parts):
            run_part(task, part)
