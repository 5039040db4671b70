"""The moments and sufficient statistics of datasets in memory, against NumPy."""

import numpy as np
import pytest
from scipy import sparse

from fastgd._data.csr import SparseDataset
from fastgd._data.dense import DenseDataset
from fastgd._data.in_memory import InMemoryDataset

from ..cases import CASES, SPARSE_CASES, assert_close, raw, with_cases


@with_cases(CASES[4::7])
@pytest.mark.usefixtures("as_if_large")
@pytest.mark.slow_if(lambda case: case.dtype == "float32")
def test_dense_moments(case):
    X, y, _ = case.build()
    fast, plain = (
        DenseDataset(X, y, case.fit_intercept, 3),
        InMemoryDataset(X, y, case.fit_intercept),
    )
    assert_close(fast.column_sizes**2, plain.column_sizes**2, case.m * 1e-15)
    assert_close(fast.column_moments(), plain.column_moments(), case.m * 1e-15)
    assert_close(fast.y_moments(), plain.y_moments(), case.m * 1e-15)
    fast.build_stats()
    squares = fast.stats.means**2 + fast.stats.variances
    assert_close(squares, plain.column_sizes[plain.ones :] ** 2, case.m * 1e-15)


@with_cases(SPARSE_CASES[1::4])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.usefixtures("as_if_large")
def test_sparse_moments(case, weighted):
    matrix, y, _ = case.build()
    weights = (1 + np.arange(case.m)) % 3 if weighted else None
    dense = InMemoryDataset(matrix.toarray(), y, True, 1, weights)
    for dataset in (
        SparseDataset(matrix, y, True, 3, weights),
        InMemoryDataset(matrix, y, True, 1, weights),
    ):
        assert_close(dataset.column_moments(), dense.column_moments(), 1e-12)
        assert dataset.largest_row_squares() == pytest.approx(dense.largest_row_squares())


@pytest.mark.parametrize("d", [1, 6, 7, 8, 23, 300])
@pytest.mark.parametrize("kind", ["dense", "sparse", "numpy"])
@pytest.mark.usefixtures("as_if_large")
def test_the_stats_have_numpys_moments(d, kind):
    X, y = raw(500, d, density=1.0 if kind == "dense" else np.geomspace(1, 0.002, d))
    shift, weights = 1e6 * X.all(axis=0), np.arange(500) % 7
    dataset = {
        "dense": lambda X: DenseDataset(X, y, False, 3, weights),
        "sparse": lambda X: SparseDataset(sparse.csr_array(X), y, False, 3, weights),
        "numpy": lambda X: InMemoryDataset(X, y, False, 1, weights),
    }[kind](X + shift)
    dataset.build_stats()
    found = dataset.stats
    expected = np.cov(X + shift - shift, y, rowvar=False, aweights=weights, bias=True)
    np.testing.assert_allclose(found.cross, expected[-1, :d], rtol=1e-10)
    np.testing.assert_allclose(
        [*found.variances, found.y_variance], expected.diagonal(), rtol=1e-12
    )
    spreads = np.sqrt(found.variances) + 1e-300
    errors = found.matrix - np.outer(found.offsets, found.offsets) - expected[:d, :d]
    assert np.abs(errors / spreads / spreads[:, np.newaxis]).max() < 1e-10


def test_a_sparse_matrix_of_stats_is_not_built_past_its_limit():
    X = sparse.random_array((400, 300), density=0.01, format="csr", rng=0)
    dataset = SparseDataset(X, np.ones(400), False, 1)
    n_entries = dataset.compute_stats(True, np.inf).matrix.nnz
    assert dataset.compute_stats(True, n_entries).matrix.nnz == n_entries
    assert dataset.compute_stats(True, n_entries // 2) is None
