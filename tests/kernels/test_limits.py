"""A container's limits, OMP_NUM_THREADS, and helper threads on a crowded core."""

import sys
import time
from types import FunctionType

import joblib
import numba
import numpy as np
import psutil
import pytest

import fastgd
from fastgd._data.blocked import memory_map
from fastgd._kernels.runtime import fork_join, limits, waiting

from ..processes import python

MB = 2**20


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    def write(membership, files):
        for name, text in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(limits, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(limits, "_CGROUPS", tmp_path)
    return write


def version_2(folder):
    return {
        f"{folder}memory.max": 200 * MB,
        f"{folder}memory.current": 150 * MB,
        f"{folder}memory.stat": f"anon 1\nactive_file {10 * MB}\ninactive_file {20 * MB}",
    }


VERSION_1 = {
    "memory/memory.limit_in_bytes": 200 * MB,
    "memory/memory.usage_in_bytes": 150 * MB,
    "memory/memory.stat": f"inactive_file 1\ntotal_inactive_file {30 * MB}",
}


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", version_2("")),
        ("0::/jobs/mine", version_2("jobs/") | {"jobs/mine/memory.max": "max"}),
        ("2:cpu:/\n4:memory:/docker/not-mounted\n0::/", VERSION_1),
    ],
    ids=["container", "a parent's limit", "version 1"],
)
def test_memory_checks_keep_to_a_cgroup(cgroups, membership, files):
    cgroups(membership, files)
    assert limits.memory() == (200 * MB, 80 * MB)
    assert not memory_map.fits_in_memory(np.broadcast_to(0.0, (300 * MB // 8, 1)))
    with pytest.raises(ValueError, match="history would take"):
        fastgd.batch_descent([1.0], [1.0], learning_rate=0.1, n_iterations=3 * MB, history=True)


def test_without_a_limit_the_memory_is_the_machines(cgroups):
    assert limits.memory().total == psutil.virtual_memory().total
    cgroups("0::/", {"memory.max": "max"})
    assert limits.memory().total == psutil.virtual_memory().total


def test_a_cpu_quota_bounds_the_workers(monkeypatch):
    monkeypatch.setattr(fork_join, "cpu_quota", limits.cpu_quota.__wrapped__)
    monkeypatch.setattr(limits, "_VISIBLE_CORES", 32)
    for quota in 1, 3, 32:
        monkeypatch.setattr(joblib, "cpu_count", lambda quota=quota: quota)
        assert fork_join.request_workers(1e9, 64, 32) == quota


@pytest.mark.parametrize(
    ("text", "count"), [("3", 3), (" 4,2", 4), *((text, sys.maxsize) for text in ("", "0", "all"))]
)
def test_omp_num_threads_is_read_as_openmp_does(monkeypatch, text, count):
    monkeypatch.setenv("OMP_NUM_THREADS", text)
    assert limits._openmp_threads() == count


def test_omp_num_threads_sets_only_the_default():
    script = "from fastgd._data.passes import check_threads as f; print(f(None), f(3))"
    assert python("-c", script, OMP_NUM_THREADS="2", NUMBA_NUM_THREADS="4") == "2 3"


def test_the_kernels_clock_is_pythons():
    @numba.njit(nogil=True)
    def read():
        waiting.pause()
        waiting.yield_core()
        return waiting.clock()

    assert time.perf_counter_ns() <= read() <= time.perf_counter_ns()


def test_a_crowded_helper_backs_off_until_the_core_is_calm():
    stints, now, sleeps = [0.0] * 12 + [1.0, 0.0], [0.0], []

    def serve(*_):
        now[0] += stints.pop(0)
        return bool(stints)

    # With globals of its own, since the real helpers of earlier tests may still be running.
    fakes = {"_serve": serve, "perf_counter": lambda: now[0], "sleep": sleeps.append}
    FunctionType(fork_join._help.__code__, vars(fork_join) | fakes)(None, 1)
    assert sleeps[1] == 2 * sleeps[0]
    assert sleeps[-3:] == [
        fork_join._LONGEST_SLEEP,
        fork_join._LONGEST_SLEEP,
        fork_join._SHORTEST_SLEEP,
    ]
