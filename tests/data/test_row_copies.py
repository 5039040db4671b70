"""Sampled updates need contiguous rows, so F-ordered X is copied: whole, or in pieces."""

import tracemalloc

import numpy as np
import pytest

import fastgd
from fastgd._data import dense
from fastgd._data.dense import DenseDataset

from ..cases import as_map, gaussian

X, Y = gaussian(40_000, 20)
OPTIONS = {"learning_rate": 0.01, "rng": 0, "n_threads": 1}


@pytest.fixture
def run(tune, monkeypatch):
    """Give a function that checks a run on X by columns against the same run on X by rows.

    It returns how often all of X was copied, how many rows were copied in pieces, and the most
    memory in use as a share of X's.
    """
    tune(sampled_bytes=2**16)
    wholes, pieces = [], []
    sampled_rows, copy_rows = DenseDataset.sampled_rows, DenseDataset.copy_rows

    def count_wholes(self, *args):
        rows = sampled_rows(self, *args)
        wholes.append(rows is not None and not np.shares_memory(rows.X, self.X))
        return rows

    def count_pieces(self, order, first, count):
        pieces.append(count)
        return copy_rows(self, order, first, count)

    monkeypatch.setattr(DenseDataset, "sampled_rows", count_wholes)
    monkeypatch.setattr(DenseDataset, "copy_rows", count_pieces)

    def descend(by_columns, **options):
        fastgd.minibatch_descent(by_columns, Y, **OPTIONS, **options)  # compile first
        wholes.clear(), pieces.clear()
        tracemalloc.start()
        try:
            result = fastgd.minibatch_descent(by_columns, Y, **OPTIONS, **options)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        by_rows = fastgd.minibatch_descent(X, Y, **OPTIONS, **options)
        np.testing.assert_array_equal(result.theta, by_rows.theta)
        return sum(wholes), sum(pieces), peak / X.nbytes

    return descend


def test_a_long_run_copies_x_once(run):
    n_copies, n_rows, memory = run(np.asfortranarray(X), n_epochs=3)
    assert (n_copies, n_rows) == (1, 0)
    assert 1 <= memory < 1.25


def test_a_short_run_copies_only_the_rows_that_it_visits(run):
    n_copies, n_rows, memory = run(np.asfortranarray(X), n_iterations=50)
    assert (n_copies, n_rows) == (0, 50 * 32)
    assert memory < 0.25


def test_a_copy_that_would_crowd_the_memory_is_not_made(run, monkeypatch):
    crowded = dense.memory()._replace(available=2 * X.nbytes)
    monkeypatch.setattr(dense, "memory", lambda: crowded)
    n_copies, n_rows, memory = run(np.asfortranarray(X), n_epochs=3)
    assert (n_copies, n_rows) == (0, 3 * len(X))
    assert memory < 0.25


def test_a_memory_map_is_not_copied_whole(run, tmp_path):
    n_copies, n_rows, memory = run(as_map(tmp_path / "X.npy", np.asfortranarray(X)), n_epochs=3)
    assert (n_copies, n_rows) == (0, 3 * len(X))
    assert memory < 0.25


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("d", [2, 9, 131, 300])
@pytest.mark.parametrize("room", [2000, 2**23], ids=["in blocks", "whole"])
@pytest.mark.slow_if(lambda dtype: dtype == "float32")
def test_copied_rows_are_those_of_the_order(dtype, d, room, as_if_large, tune):
    tune(sampled_bytes=room)
    X, y = (array.astype(dtype) for array in gaussian(1501, d))
    options = {"learning_rate": 0.1 / d, "n_epochs": 2, "rng": 0}
    by_rows = fastgd.minibatch_descent(X, y, 7, **options)
    by_columns = fastgd.minibatch_descent(np.asfortranarray(X), y, 7, **options)
    np.testing.assert_array_equal(by_columns.theta, by_rows.theta)
