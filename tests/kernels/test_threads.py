"""Fork-join inside kernels, the function pointers that carry its tasks, and the thread pool."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastgd._kernels.runtime import fork_join as threads
from fastgd._kernels.runtime.fork_join import MAX_PARTS, fork_join, part_of, run_parallel, tiles_of
from fastgd._kernels.runtime.jit import inline, kernel
from fastgd._kernels.runtime.pointers import bind, caller_of, code_address
from fastgd._kernels.runtime.pool import Pool, result_of
from fastgd._kernels.runtime.simd import LANES
from fastgd._kernels.runtime.waiting import clock, yield_core

pytestmark = pytest.mark.usefixtures("no_cache_writes")

TIMEOUT = 60  # seconds, so that a fault fails a test and does not hang it
N_ROUNDS = 20
VALUES = np.random.default_rng(0).normal(size=20_000)


@pytest.fixture
def helpers(monkeypatch):
    """Give fork-join seven helpers, however few cores there are."""
    with closing(Pool(7)) as pool:
        monkeypatch.setattr(threads, "_pool", pool)
        yield pool


def in_new_thread(function, *args):
    """A new thread has a new control block, with no helper on duty from an earlier test."""
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(function, *args).result()


@inline
def sum_part(job, part, worker):
    values, sums, visits = job
    start, end = part_of(values.size, part, sums.size)
    sums[part] = 0.0
    for i in range(start, end):
        sums[part] += values[i]
    visits[part, worker] += 1


@kernel
def sum_rounds(values, sums, visits, totals, control):
    """Each round changes the values, so a part that ends after the join gives a wrong total."""
    task = bind(sum_part, (values, sums, visits))
    for k in range(totals.size):
        for part in range(sums.size):
            values[part_of(values.size, part, sums.size)[0]] += 1.0
        fork_join(task, sums.size, control)
        for part in range(sums.size):
            totals[k] += sums[part]


def run(n_parts, n_workers):
    """Return each round's total, and how often each worker ran each part."""
    visits, totals = np.zeros((n_parts, MAX_PARTS), np.int64), np.zeros(N_ROUNDS)
    run_parallel(n_workers, sum_rounds, VALUES.copy(), np.zeros(n_parts), visits, totals)
    return totals, visits


def assert_as_if_serial(totals, visits):
    assert_array_equal(visits.sum(axis=1), N_ROUNDS)
    assert_array_equal(totals, run(len(visits), 1)[0])
    np.testing.assert_allclose(totals, VALUES.sum() + len(visits) * np.arange(1, N_ROUNDS + 1))


@pytest.mark.parametrize("n_parts", [1, 2, 3, 7, MAX_PARTS, 2 * MAX_PARTS])
def test_each_part_runs_once_and_the_workers_change_no_bit(helpers, n_parts):
    for n_workers in 1, 2, 8, 3, MAX_PARTS, 2:  # falling too, while the extra helpers linger
        totals, visits = run(n_parts, n_workers)
        assert_as_if_serial(totals, visits)
        assert visits[0, 0] == N_ROUNDS
        assert not visits[:, n_workers:].any()


@inline
def wait_for_all(workers, part, worker):
    workers[part], deadline = worker, clock() + TIMEOUT * 10**9
    for other in range(workers.size):
        while workers[other] < 0 and clock() < deadline:
            yield_core()


@kernel
def meet(workers, control):
    fork_join(bind(wait_for_all, workers), workers.size, control)


@pytest.mark.parametrize("n_workers", [2, 5])
def test_every_worker_can_be_in_a_part_at_once(helpers, monkeypatch, n_workers):
    def start(function, *args):
        threading.Thread(target=function, args=args, daemon=True).start()

    monkeypatch.setattr(helpers, "submit", start)  # a pool may queue a helper behind a busy one
    workers = np.full(n_workers, -1)
    in_new_thread(run_parallel, n_workers, meet, workers)
    assert sorted(workers) == list(range(n_workers))


def test_a_helper_that_comes_after_the_call_does_no_harm(helpers, monkeypatch):
    late = []
    monkeypatch.setattr(helpers, "submit", lambda *task: late.append(task))
    totals, visits = in_new_thread(run, 7, 4)
    assert len(late) == 3
    for function, *args in late:
        function(*args)
    assert_as_if_serial(totals, visits)
    assert not visits[:, 1:].any()


def test_a_helper_that_cannot_start_does_no_harm(helpers, monkeypatch):
    def refuse(*_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(helpers, "submit", refuse)
    assert_as_if_serial(*in_new_thread(run, 7, 4))


def test_several_python_threads_lead_at_once(helpers):
    with ThreadPoolExecutor(4) as executor:
        for result in executor.map(run, range(2, 26), [2, 3, 8] * 8):
            assert_as_if_serial(*result)


def test_an_error_in_the_leader_reaches_the_caller_and_the_next_call_works(helpers):
    with pytest.raises(ZeroDivisionError):
        run_parallel(3, lambda control: control / 0)
    assert_as_if_serial(*run(7, 3))


@pytest.mark.parametrize("size", [0, 1, LANES, 5 * LANES + 1, 1000])
@pytest.mark.parametrize("n_parts", [1, 3, MAX_PARTS])
def test_parts_cover_a_range_evenly_and_in_order(size, n_parts):
    parts = [range(*part_of(size, k, n_parts)) for k in range(n_parts)]
    tiles = [range(*tiles_of(3, 3 + size, k, n_parts)) for k in range(n_parts)]
    assert [i for part in parts for i in part] == list(range(size))
    assert [i - 3 for part in tiles for i in part] == list(range(size))
    assert np.ptp([len(part) for part in parts]) <= 1
    assert all((part.start - 3) % LANES == 0 for part in tiles)


SIGNATURE = numba.float64(numba.float64, numba.int64)
call = caller_of(SIGNATURE)


@kernel
def call_at(address, x, n):
    return call(address, (x, n))


def test_one_kernel_calls_any_function_by_address_and_passes_its_errors_on():
    add, divide = map(numba.njit(SIGNATURE), (lambda x, n: x + n, lambda x, n: x / n))
    assert [call_at(code_address(f), 6.0, 4) for f in (add, divide)] == [10.0, 1.5]
    with pytest.raises(ZeroDivisionError):
        call_at(code_address(divide), 6.0, 0)
    assert len(call_at.signatures) == 1


def test_a_pooled_tasks_error_reaches_the_caller_and_the_thread_lives_on():
    with closing(Pool(1)) as pool:
        failed, later = pool.submit(divmod, 7, 0), pool.submit(divmod, 7, 2)
        with pytest.raises(ZeroDivisionError):
            result_of(failed)
        assert result_of(later) == (3, 1)


def test_a_pool_grows_to_its_size_and_finishes_its_tasks_after_closing():
    barrier = threading.Barrier(3, timeout=TIMEOUT)

    def task(k):
        barrier.wait()
        return k, threading.current_thread()

    with closing(Pool(3)) as pool:
        futures = [pool.submit(task, k) for k in range(12)]
    numbers, used = zip(*map(result_of, futures), strict=True)
    assert numbers == tuple(range(12))
    assert len(set(used)) == 3
    for thread in used:
        thread.join(TIMEOUT)
        assert not thread.is_alive()
