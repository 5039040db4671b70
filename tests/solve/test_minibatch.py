"""Stochastic and mini-batch descent, and the work that their threads share."""

from functools import partial

import numpy as np
import pytest

import fastgd
from fastgd._data import cost_model

from ..cases import assert_close, assert_identical, gaussian


@pytest.mark.parametrize("batch_size", [1, 3, 50, 5000])
@pytest.mark.parametrize("sampling", ["shuffle", "random"])
@pytest.mark.slow_if(lambda batch_size: batch_size < 50)
def test_a_helper_that_lists_the_rows_changes_no_bit(batch_size, sampling):
    X, y = gaussian(30_011, 3)
    options = {"learning_rate": 0.01, "n_epochs": 2, "rng": 0, "sampling": sampling}
    alone = fastgd.minibatch_descent(X, y, batch_size, n_threads=1, **options)
    assert_identical(fastgd.minibatch_descent(X, y, batch_size, n_threads=2, **options), alone)
    expected = fastgd.reference.minibatch_descent(X, y, batch_size, **options)
    assert_close(alone.theta, expected.theta, 1e-9)


@pytest.mark.parametrize(("d", "batch_size"), [(512, 2), (519, 3), (1030, 13), (2100, 21)])
@pytest.mark.parametrize("layout", ["C", "F"])
@pytest.mark.parametrize(
    "extra",
    [
        {},
        {"fit_intercept": True, "l2": 0.1, "sample_weight": np.linspace(0, 2, 45)},
        {"fit_intercept": True, "l1": 0.01, "momentum": 0.5, "sampling": "random"},
        {"learning_rate": lambda t: 1e-4 / (1 + t), "sampling": "sequential"},
    ],
    ids=["plain", "weighted", "momentum", "schedule"],
)
@pytest.mark.slow_if(lambda extra: "sample_weight" in extra)
def test_feature_blocks_of_wide_rows_make_the_textbook_updates(
    d, batch_size, layout, extra, as_if_large
):
    X, y = gaussian(45, d)
    assert cost_model.column_parallel_batch(batch_size, d, X.nbytes)[1] > 1
    options = {"learning_rate": 1e-4, "rng": 0, "history": 2} | extra
    descend = partial(fastgd.minibatch_descent, np.array(X, order=layout), y, batch_size, **options)
    whole = descend(n_iterations=400, n_threads=1)
    expected = fastgd.reference.minibatch_descent(X, y, batch_size, n_iterations=400, **options)
    assert_close(whole.history.theta, expected.history.theta, 1e-9)
    assert_identical(descend(n_iterations=400, n_threads=3), whole)
    assert_identical(descend(n_iterations=362, resume=descend(n_iterations=38)), whole)


def test_batches_longer_than_the_queue_of_rows():
    X, y = gaussian(20_000, 3)
    options = {"learning_rate": 0.1, "n_epochs": 3, "rng": 0}
    fast, plain = (gd.minibatch_descent(X, y, 9001, **options) for gd in (fastgd, fastgd.reference))
    assert_close(fast.theta, plain.theta, 1e-12)
