import numba
import pytest

import fastgd
from fastgd._solve import driver
from fastgd._solve.batch import BatchDescent
from fastgd._solve.least_squares.dual_descent import DualDescent
from fastgd._solve.least_squares.gram_descent import GramDescent
from fastgd._solve.solver import Phase
from fastgd._tuning import TUNING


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
