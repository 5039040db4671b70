"""The cores and memory that this process may use. A container can limit both."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from numba import config
lazy import psutil

_VISIBLE_CORES: int = config.NUMBA_DEFAULT_NUM_THREADS
_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _openmp_threads() -> int:
    """OMP_NUM_THREADS lists a count for each level of nesting. Ours is the outermost."""
    count = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return (count.isdecimal() and int(count)) or sys.maxsize


DEFAULT_THREADS: int = min(config.NUMBA_NUM_THREADS, _openmp_threads())


@cache
def cpu_quota() -> int:
    """Return a container's CPU quota in cores, or sys.maxsize if there is none."""
    try:
        from joblib import cpu_count  # slow to import, so not until threads are needed
    except RuntimeError:  # it cannot be imported while Python shuts down
        return 1
    cores: int = cpu_count()
    return cores if cores < _VISIBLE_CORES else sys.maxsize


class Memory(NamedTuple):
    """In bytes."""

    total: int
    available: int


def memory() -> Memory:
    """Return the machine's memory, cut to the limits of this process's control groups."""
    machine = psutil.virtual_memory()
    limits = [Memory(machine.total, machine.available), *_cgroup_memory()]
    return Memory(*map(min, zip(*limits, strict=True)))


def _cgroup_memory() -> Iterator[Memory]:
    """Yield the limits of this process's cgroups and their ancestors, which psutil ignores."""
    try:
        lines = os.fsdecode(_MEMBERSHIP.read_bytes()).splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, name = line.split(":", 2)
        if not controllers:  # version 2
            root, files = _CGROUPS, ("memory.max", "memory.current", "")
        elif "memory" in controllers.split(","):
            root = _CGROUPS / "memory"
            files = "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"
        else:
            continue
        group = Path(name.lstrip("/"))
        for folder in group, *group.parents:
            with suppress(OSError, ValueError):  # no such group is mounted, or its limit is "max"
                yield _read_group(root / folder, *files)


def _read_group(folder: Path, limit_file: str, usage_file: str, prefix: str) -> Memory:
    limit, used = int((folder / limit_file).read_text()), 0
    with suppress(OSError, ValueError):  # some sandboxes show only the limit
        used = int((folder / usage_file).read_text())
        counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
        # The page cache counts as used, but Linux frees it on demand.
        used -= sum(int(counts.get(f"{prefix}{age}_file", 0)) for age in ("active", "inactive"))
    return Memory(limit, max(limit - used, 0))
