"""The disk cache of compiled kernels."""

import shutil

import numba
import numpy as np
import pytest

from fastgd._kernels.runtime import jit

from ..processes import ROOT, python

GRADIENT = "import fastgd; print(fastgd.batch_gradient([[1], [2]], [0], [1, 2])[0])"


@pytest.mark.slow
def test_the_cache_is_used_and_never_stale(tmp_path):
    shutil.copytree(ROOT / "fastgd", tmp_path / "fastgd", ignore=lambda *_: ["__pycache__"])
    script = GRADIENT + "; print(len(fastgd._kernels.passes.base.run_pass.stats.cache_hits))"
    place = {"cwd": tmp_path, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert python("-c", script, **place).split() == ["-2.5", "0"]
    assert python("-c", script, **place).split() == ["-2.5", "1"]
    callee = tmp_path / "fastgd" / "_kernels" / "model" / "loss.py"
    callee.write_bytes(callee.read_bytes().replace(b"z - y", b"z + y"))
    assert python("-B", "-c", script, **place, PYTHONPYCACHEPREFIX="none").split() == ["2.5", "0"]


def test_damaged_cache_files_are_misses_and_are_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def hits(value=2.0):
        fresh = jit.kernel(double)
        assert fresh(value) == 2 * value
        return len(fresh.stats.cache_hits)

    def flip(at):
        return sound[:at] + bytes([sound[at] ^ 4]) + sound[at + 1 :]

    assert (hits(), hits()) == (0, 1)
    (file,) = tmp_path.rglob("*.nb?")
    assert hits(2) == 0
    (other,) = set(tmp_path.rglob("*.nb?")) - {file}
    sound = file.read_bytes()
    noise = np.random.default_rng(0).bytes(len(sound))
    flipped = map(flip, range(0, len(sound), len(sound) // 6))
    for damaged in b"", sound[:9], sound[:-1], noise, other.read_bytes(), *flipped:
        file.write_bytes(damaged)
        assert (hits(), hits()) == (0, 1)
    file.unlink()
    file.mkdir()
    assert (hits(), hits()) == (0, 0)
    assert set(file.parent.iterdir()) == {file, other}


def double(value):
    return 2 * value


@pytest.mark.slow
def test_a_programs_own_types_stay_out_of_the_cache(tmp_path):
    script = """
import collections, enum, numba, fastgd
Goal = collections.namedtuple("Goal", "{fields}")
Side = enum.IntEnum("Side", {sides})
f = numba.njit(lambda x, goal: (x - goal.low) ** 2)
g = numba.njit(lambda x, side: (x - side.value) ** 2)
print(round(fastgd.minimize(f, 0.0, args=(Goal(3.0, 5.0),)).x))
print(round(fastgd.minimize(g, 0.0, args=(Side.LEFT,)).x))
"""
    cache = {"NUMBA_CACHE_DIR": str(tmp_path)}
    first = script.format(fields="low high", sides={"LEFT": 1})
    second = script.format(fields="high low", sides={"LEFT": 7})
    assert python("-c", first, **cache).split() == ["3", "1"]
    assert python("-c", second, **cache).split() == ["5", "7"]
    assert not [file for file in tmp_path.rglob("*.nb?") if b"Goal" in file.read_bytes()]


@pytest.mark.slow
def test_it_runs_with_nowhere_to_cache():
    nowhere = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": ""}
    assert python("-c", GRADIENT, **nowhere) == "-2.5"
