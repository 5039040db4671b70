"""The cost and the gradients for several targets and for softmax."""

import numpy as np
import pytest
from scipy import sparse

import fastgd

from ..cases import assert_close
from ..losses.helpers import slow, some_weights
from .helpers import ALL_LOSSES, cost_and_gradient, problem

LAYOUTS = {"C": np.asarray, "F": np.asfortranarray, "csr": sparse.csr_array}


@pytest.mark.parametrize("name", ALL_LOSSES)
@pytest.mark.parametrize("layout", ["C", *slow("F", "csr")])
@pytest.mark.parametrize("ones", [False, True])
def test_values(gd, name, layout, ones):
    loss, rows = ALL_LOSSES[name], [3, 1, 3, 30]
    for m, d, k in (31, 1, 2), (45, 8, 3), (33, 17, 9), (70, 3, 33):
        X, Y = problem(name, m, d, k, density=0.7)
        theta, A = np.random.default_rng(0).normal(0, 0.3, (d + ones, k)), LAYOUTS[layout](X)
        given = {"loss": loss, "fit_intercept": ones}
        for terms in {}, {"sample_weight": some_weights(m), "l2": 0.2}:
            cost, gradient = cost_and_gradient(loss, X, theta, Y, l1=0.1, **terms)
            assert gd.cost(A, theta, Y, l1=0.1, **given, **terms) == pytest.approx(cost, rel=1e-12)
            assert_close(gd.batch_gradient(A, theta, Y, **given, **terms), gradient, 1e-12)
        expected = cost_and_gradient(loss, X[rows], theta, Y[rows])[1]
        assert_close(gd.minibatch_gradient(A, theta, Y, rows, **given), expected, 1e-12)
        expected = cost_and_gradient(loss, X[4:5], theta, Y[4:5])[1]
        assert_close(gd.stochastic_gradient(X[4], theta, Y[4], **given), expected, 1e-12)


def test_softmax_of_huge_scores(gd):
    X, y = problem("softmax")
    theta = 1e4 * np.random.default_rng(0).normal(size=(5, 3))
    cost, gradient = cost_and_gradient(ALL_LOSSES["softmax"], X, theta, y)
    assert gd.cost(X, theta, y, loss="softmax") == pytest.approx(cost, rel=1e-12)
    assert_close(gd.batch_gradient(X, theta, y, loss="softmax"), gradient, 1e-12)


def test_a_batch_may_lack_the_last_class(gd):
    X, y = problem("softmax")
    theta = np.random.default_rng(0).normal(size=(5, 4))
    gradient = cost_and_gradient(ALL_LOSSES["softmax"], X, theta, y)[1]
    assert_close(gd.batch_gradient(X, theta, y, loss="softmax"), gradient, 1e-12)


@pytest.mark.parametrize("shape", [(5,), (5, 1), (3, 5), (5, 2), (15,), (5, 3, 1)], ids=str)
def test_a_theta_of_the_wrong_shape(gd, shape):
    X, Y = problem()
    for function in gd.cost, gd.batch_gradient:
        with pytest.raises(ValueError, match="theta"):
            function(X, np.zeros(shape), Y)
    with pytest.raises(ValueError, match="theta0"):
        gd.batch_descent(X, Y, theta0=np.zeros(shape))


def test_a_label_beyond_thetas_columns(gd):
    X, y = problem("softmax")
    with pytest.raises(ValueError, match=r"row 2|theta"):
        gd.cost(X, np.zeros((5, 2)), y, loss="softmax")


@pytest.mark.parametrize("name", ["squared", "poisson", "softmax"])
def test_nan_comes_through(name):
    X, Y = problem(name)
    X[7, 1] = np.nan
    assert np.isnan(fastgd.cost(X, np.ones((5, 3)), Y, loss=name))
    assert np.isnan(fastgd.batch_gradient(X, np.ones((5, 3)), Y, loss=name)).all()


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_small_gradient_of_several_targets_equals_that_of_the_kernels(dtype, tune):
    rng = np.random.default_rng(0)
    X, theta, Y = (rng.normal(size=shape).astype(dtype) for shape in [(40, 5), (5, 3), (40, 3)])
    quick = fastgd.batch_gradient(X, theta, Y)
    with pytest.raises(ValueError, match="y must have shape"):
        fastgd.batch_gradient(X, theta, Y[:1])
    tune(unthreaded_products=0)
    assert quick.dtype == dtype
    assert_close(quick, fastgd.batch_gradient(X, theta, Y), 1e-14 if dtype == "float64" else 2e-7)
