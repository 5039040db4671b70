import numba
import pytest

import fastgd
from fastgd._data import effort
from fastgd._solve import driver, legs


@pytest.fixture(params=[fastgd, fastgd.reference], ids=["compiled", "reference"])
def gd(request):
    return request.param


@pytest.fixture(params=["batch_descent", "stochastic_descent", "minibatch_descent"])
def descent(request, gd):
    return getattr(gd, request.param)


@pytest.fixture
def force_path(monkeypatch):
    """Give a function that makes batch descent take one internal path."""

    def force(name):
        def plan(table, options):
            rows = legs.RowsLeg(table, options, options.length)
            return {
                "rows": [rows],
                "gram": [legs.GramLeg(table, options, options.length)],
                "rows-gram": [
                    legs.RowsLeg(table, options, min(5, options.length)),
                    legs.GramLeg(table, options, options.length),
                ],
                "dual": [legs.DualLeg(table, options, options.length - 1), rows],
            }[name]

        monkeypatch.setattr(driver, "plan_legs", plan)

    return force


@pytest.fixture
def as_if_large(monkeypatch):
    """Treat small data as large data is: in parts, on threads, and gathered by blocks."""
    monkeypatch.setattr(effort, "_PART", 1.0)
    monkeypatch.setattr(effort, "HAND_OFF", 1.0)
    monkeypatch.setattr(legs, "GATHER_BYTES", 2000)
    monkeypatch.setattr(legs, "_SMALL_PASS", 0.0)
    monkeypatch.setattr(numba.config, "NUMBA_DEFAULT_NUM_THREADS", 8)
