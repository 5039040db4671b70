import numba
import pytest

import fastgd
from fastgd._data import direct, effort, gram, workspace
from fastgd._kernels import team
from fastgd._solve import batch_legs, driver, gathering, sampled_legs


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
            rows = batch_legs.RowsLeg(table, options, options.length)
            return {
                "rows": [rows],
                "gram": [batch_legs.GramLeg(table, options, options.length), rows],
                "rows-gram": [
                    batch_legs.RowsLeg(table, options, min(5, options.length)),
                    batch_legs.GramLeg(table, options, options.length),
                    rows,
                ],
                "dual": [batch_legs.DualLeg(table, options, options.length - 1), rows],
            }[name]

        monkeypatch.setattr(driver, "plan_legs", plan)

    return force


@pytest.fixture
def as_if_large(monkeypatch):
    """Treat small data as large data is: in parts, on threads, and gathered by blocks."""
    monkeypatch.setattr(effort, "_PART", 1.0)
    for module in team, gram:
        monkeypatch.setattr(module, "HAND_OFF", 1.0)
    monkeypatch.setattr(effort, "TRIFLE", 1.0)
    for module in team, effort:
        monkeypatch.setattr(module, "QUICK_HAND_OFF", 1.0)
    remembered = [
        (direct, name)
        for name in ("_prepare_dense", "_prepare_sparse", "_prepare_selection", "cut_dense")
    ]
    for module, name in [*remembered, (workspace, "cut_dense")]:
        monkeypatch.setattr(module, name, getattr(module, name).__wrapped__)
    monkeypatch.setattr(gathering, "GATHER_BYTES", 2000)
    monkeypatch.setattr(gathering, "_SMALL_COPY", 0)
    monkeypatch.setattr(sampled_legs, "_SMALL_PASS", 0.0)
    monkeypatch.setattr(numba.config, "NUMBA_DEFAULT_NUM_THREADS", 8)
