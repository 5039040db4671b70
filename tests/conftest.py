import numba
import pytest

import fastgd
from fastgd._data import cost_model, fast_path, gram, passes
from fastgd._kernels.runtime import fork_join
from fastgd._solve import batch, driver, gathering, minibatch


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
            rows = batch.BatchDescent(table, options, options.length)
            return {
                "rows": [rows],
                "gram": [batch.GramDescent(table, options, options.length), rows],
                "rows-gram": [
                    batch.BatchDescent(table, options, min(5, options.length)),
                    batch.GramDescent(table, options, options.length),
                    rows,
                ],
                "dual": [batch.DualDescent(table, options, options.length - 1), rows],
            }[name]

        monkeypatch.setattr(driver, "select_solvers", plan)

    return force


@pytest.fixture
def as_if_large(monkeypatch):
    """Treat small data as large data is: in parts, on threads, and gathered by blocks."""
    monkeypatch.setattr(cost_model, "_PART", 1.0)
    for module in fork_join, gram:
        monkeypatch.setattr(module, "HAND_OFF", 1.0)
    monkeypatch.setattr(cost_model, "TRIFLE", 1.0)
    for module in fork_join, cost_model:
        monkeypatch.setattr(module, "QUICK_HAND_OFF", 1.0)
    remembered = [
        (fast_path, name)
        for name in ("_prepare_dense", "_prepare_sparse", "_prepare_selection", "partition_dense")
    ]
    for module, name in [*remembered, (passes, "partition_dense")]:
        monkeypatch.setattr(module, name, getattr(module, name).__wrapped__)
    monkeypatch.setattr(gathering, "GATHER_BYTES", 2000)
    monkeypatch.setattr(gathering, "_SMALL_COPY", 0)
    monkeypatch.setattr(minibatch, "_SMALL_PASS", 0.0)
    monkeypatch.setattr(numba.config, "NUMBA_DEFAULT_NUM_THREADS", 8)
