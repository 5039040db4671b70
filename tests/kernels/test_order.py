"""The order in which rows are visited."""

import math

import numpy as np
import pytest
from scipy.stats import chisquare

from fastgd._kernels.sampling.order import MAX_FISHER_YATES, SEQUENTIAL, Order, list_rows
from fastgd._kernels.sampling.order import sample_rows as compiled_stream

from ..cases import assert_identical, gaussian

KEY = 2**62 + 2027
SIZES = [1, 2, 3, 5, 17, 100, MAX_FISHER_YATES, MAX_FISHER_YATES + 1, 2048, 2049, 4097, 70_001]


def sample_rows(m, draw_size, count, first=0, key=KEY):
    return compiled_stream(Order(key, m, 1, draw_size, m), first, count)


def draws(m, draw_size, count):
    return sample_rows(m, draw_size, count * draw_size).reshape(count, draw_size)


def assert_uniform(cells, n_cells):
    counts = np.bincount(cells.ravel(), minlength=n_cells)
    assert len(counts) == n_cells
    assert 1e-4 < chisquare(counts).pvalue < 1 - 1e-4


@pytest.mark.parametrize("m", SIZES)
def test_each_epoch_visits_each_row_once(m):
    epochs = draws(m, m, 3)
    np.testing.assert_array_equal(np.sort(epochs), np.tile(np.arange(m), (3, 1)))
    assert m < 17 or len({epoch.tobytes() for epoch in epochs}) == 3


@pytest.mark.parametrize("m", [*SIZES, 2**31 + 5, 2**45 + 1])
def test_numpy_and_kernel_agree_from_any_position(m):
    for key, size in (KEY, m), (KEY, 1), (KEY, min(m, 3)), (SEQUENTIAL, m):
        for first in 0, 2 * m - 1, 10**12:
            listed = list_rows(Order(key, m, 1, size, m), first, 2500)
            np.testing.assert_array_equal(
                sample_rows(m, size, 2500, first, key), listed, strict=True
            )
            assert 0 <= listed.min() <= listed.max() < m


@pytest.mark.parametrize("m", [2, 3, 4, 5, 6])
def test_every_order_of_a_tiny_dataset_is_equally_likely(m):
    _, orders = np.unique(draws(m, m, 100_000) @ m ** np.arange(m), return_inverse=True)
    assert_uniform(orders, math.factorial(m))


@pytest.mark.parametrize("m", [17, 100, MAX_FISHER_YATES, MAX_FISHER_YATES + 1, 2049])
def test_rows_and_their_gaps_are_uniform(m):
    epochs = draws(m, m, 4000)
    assert_uniform(epochs[:, 0], m)
    for lag in 1, 2, min(32, m - 1):  # 32 is a row of the Feistel grid
        assert_uniform((epochs[:, lag:] - epochs[:, :-lag]) % m - 1, m - 1)


@pytest.mark.parametrize("m", [5, 100, MAX_FISHER_YATES + 1])
def test_random_batches_are_distinct_uniform_and_independent(m):
    batches = draws(m, 3, 1_000_000)
    assert (np.diff(np.sort(batches)) > 0).all()
    assert_uniform(batches[:, 2], m)
    assert_uniform((batches[:, 1] - batches[:, 0]) % m - 1, m - 1)
    assert_uniform((batches[1:, 0] - batches[:-1, 0]) % m, m)


@pytest.mark.parametrize(("size", "lengths"), [(1, [1] * 10), (4, [4, 4, 2])])
def test_descents_visit_each_row_once_an_epoch(gd, size, lengths):
    options = {"learning_rate": 0.1, "n_epochs": 4, "history": True, "rng": 0}
    history = gd.minibatch_descent(np.eye(10), np.ones(10), size, **options).history
    visits = (np.diff(history.theta, axis=0) != 0).reshape(4, len(lengths), 10)
    assert (visits.sum(axis=1) == 1).all()
    assert visits.sum(axis=2).tolist() == [lengths] * 4


def test_random_updates_take_whole_batches(gd):
    options = {"learning_rate": 0.1, "n_epochs": 20, "history": True, "sampling": "random"}
    history = gd.minibatch_descent(np.eye(10), np.ones(10), 4, **options).history
    assert (np.diff(history.theta, axis=0) != 0).sum(axis=1).tolist() == [4] * 60


def run(gd, rng):
    return gd.stochastic_descent(*gaussian(50, 2), learning_rate=0.01, n_epochs=2, rng=rng)


@pytest.mark.parametrize(
    "rng",
    [None, 0, np.int8(3), 2**100, [1, 2], np.random.default_rng(1), np.random.SeedSequence(1),
     np.random.PCG64(1), np.random.RandomState(1)],
    ids=lambda rng: type(rng).__name__,
)  # fmt: skip
def test_the_seed_repeats_a_run(gd, rng):
    result = run(gd, rng)
    assert type(result.seed) is int
    assert_identical(run(gd, result.seed), result)


def test_rng_follows_spec_7(gd):
    generator = np.random.default_rng(7)
    assert_identical(run(gd, generator), run(gd, 7))
    assert run(gd, generator).cost != run(gd, 7).cost
    assert run(gd, None).cost != run(gd, None).cost


def test_global_random_state_is_untouched(gd):
    before = repr(np.random.get_state())  # noqa: NPY002
    run(gd, None)
    assert repr(np.random.get_state()) == before  # noqa: NPY002
