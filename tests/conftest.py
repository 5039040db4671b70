import inspect
import shutil
from functools import cache
from importlib.util import find_spec

import numba
import pytest

import fastgd
from fastgd._solve import driver
from fastgd._solve.batch import BatchDescent
from fastgd._solve.least_squares.dual_descent import DualDescent
from fastgd._solve.least_squares.gram_descent import GramDescent
from fastgd._solve.solver import Phase
from fastgd._tuning import TUNING


@cache
def is_present(name):
    if name == "gpu":
        return any(map(shutil.which, ["nvidia-smi", "rocm-smi"]))
    return find_spec(name) is not None


def is_slow(item):
    for mark in item.iter_markers("slow_if"):
        (predicate,) = mark.args
        names = inspect.signature(predicate).parameters
        if predicate(*(item.callspec.params[name] for name in names)):
            return True
    return item.get_closest_marker("needs") is not None


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(config, items):
    """Apply the `slow_if` and `needs` markers."""
    kept, dropped = [], []
    for item in items:
        if is_slow(item):
            item.add_marker(pytest.mark.slow)
        needed = [name for mark in item.iter_markers("needs") for name in mark.args]
        (kept if all(map(is_present, needed)) else dropped).append(item)
    config.hook.pytest_deselected(items=dropped)
    items[:] = kept


@pytest.fixture(params=[fastgd, fastgd.reference], ids=["compiled", "reference"])
def gd(request):
    return request.param


@pytest.fixture(params=["batch_descent", "stochastic_descent", "minibatch_descent"])
def descent(request, gd):
    return getattr(gd, request.param)


@pytest.fixture
def tune(monkeypatch):
    """Give a function that changes fields of `TUNING` until the test ends."""

    def change(**values):
        for name, value in values.items():
            monkeypatch.setattr(TUNING, name, value)

    return change


@pytest.fixture
def force_path(monkeypatch):
    """Give a function that makes batch descent use certain solvers."""

    def force(name):
        def select(problem, options):
            end = options.length
            shortcuts = {
                "rows": [],
                "gram": [Phase(GramDescent, end)],
                "rows-gram": [Phase(BatchDescent, min(5, end)), Phase(GramDescent, end)],
                "dual": [Phase(DualDescent, end - 1)],
            }
            return [*shortcuts[name], Phase(BatchDescent, end)]

        monkeypatch.setattr(driver, "select_solvers", select)

    return force


@pytest.fixture
def as_if_large(tune, monkeypatch):
    """Treat small data as large data is: in parts, on threads, and copied by the kernels."""
    tune(part_time=1.0, hand_off=1.0, quick_hand_off=1.0, negligible_time=1.0)
    tune(sampled_bytes=2000, numpy_copy_entries=0, serial_test_time=0.0)
    monkeypatch.setattr(numba.config, "NUMBA_DEFAULT_NUM_THREADS", 8)
