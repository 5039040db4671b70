"""A loss that is written only in array operations serves the NumPy reference and every device."""

import array_api_strict as strict
import numpy as np
import pytest

from fastgd._data.in_memory import InMemoryDataset
from fastgd._data.sources import open_dataset
from fastgd._input.array_api import namespace
from fastgd._model.loss import Loss
from fastgd._solve.descent import descend
from fastgd._solve.options import Arguments
from fastgd.reference.descents import run_descent

from ..cases import assert_close, gaussian

X, Y = gaussian(60, 3, noise=0.3)
Y = 1 + np.tanh(Y)
WITH_ONES = np.column_stack([np.ones(60), X])
WEIGHTS = np.arange(60) % 3


class CoshLoss(Loss):
    """cosh(z - y) - 1, for y from 0 to 2."""

    name = "cosh"
    y_range = 0.0, 2.0

    @property
    def code(self):
        raise AssertionError("The kernels do not have this loss.")

    def value(self, z, y):
        return namespace(z).cosh(z - y) - 1

    def derivative(self, z, y):
        return namespace(z).sinh(z - y)

    def curvature(self, z, y):
        return namespace(z).cosh(z - y)


def by_the_reference(y, weights=None, method="batch", **options):
    dataset = InMemoryDataset(X, y, True, None, weights)
    return descend(dataset, Arguments(method, loss=CoshLoss(), **options), run_descent)


def on_a_device(y, weights=None, **options):
    dataset = open_dataset(
        strict.asarray(X, device=strict.Device("device1")), y, True, None, weights
    )
    return descend(dataset, Arguments("batch", loss=CoshLoss(), **options))


@pytest.fixture(params=[by_the_reference, on_a_device], ids=["reference", "device"])
def fit(request, tune):
    tune(device_block_bytes=800)
    return request.param


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
@pytest.mark.parametrize(("momentum", "l2"), [(0, 0), (0.5, 0.2)])
def test_batch_updates_follow_the_loss(fit, weights, momentum, l2):
    shares = np.full(60, 1 / 60) if weights is None else weights / weights.sum()
    penalty, theta, velocity = l2 * np.array([0, 1, 1, 1]), np.zeros(4), 0
    thetas, costs = [], []
    for _ in range(21):
        errors = WITH_ONES @ theta - Y
        thetas.append(theta)
        costs.append(shares @ (np.cosh(errors) - 1) + penalty @ theta**2 / 2)
        gradient = (shares * np.sinh(errors)) @ WITH_ONES + penalty * theta
        velocity = momentum * velocity + gradient
        theta = theta - 0.1 * velocity
    options = {"learning_rate": 0.1, "momentum": momentum, "l2": l2}
    result = fit(Y, weights, n_iterations=20, history=True, **options)
    assert_close(result.history.theta, thetas, 1e-12)
    assert_close(result.history.cost, costs, 1e-12)
    assert result.gradient_norm == pytest.approx(np.linalg.norm(gradient))


def test_the_references_sampled_updates_follow_the_loss():
    theta = np.zeros(4)
    for rows in np.split(np.arange(60), 6):
        theta = theta - 0.1 * np.sinh(WITH_ONES[rows] @ theta - Y[rows]) @ WITH_ONES[rows] / 10
    options = {"learning_rate": 0.1, "batch_size": 10, "n_epochs": 1, "sampling": "sequential"}
    assert_close(by_the_reference(Y, method="minibatch", **options).theta, theta, 1e-12)


def test_a_run_without_a_length_ends_at_the_optimum(fit):
    result = fit(Y, learning_rate=0.5)
    assert result.converged
    assert np.abs(np.sinh(WITH_ONES @ result.theta - Y) @ WITH_ONES / 60).max() < 1e-8


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (-0.5, r"cosh loss needs y from 0 to 2, but it is -0\.5 at row 47\."),
        (3, r"cosh loss needs y from 0 to 2, but it is 3 at row 47\."),
        (np.nan, "NaN at row 47"),
    ],
)
def test_y_must_be_in_range_ends_included(fit, bad, message):
    y = np.r_[0, 2, Y[2:]]
    fit(y, learning_rate=0.1, n_iterations=1)
    y[47] = bad
    with pytest.raises(ValueError, match=message):
        fit(y, learning_rate=0.1, n_iterations=1)


def test_auto_reaches_the_optimum_of_a_new_loss(fit):
    result = fit(Y)
    assert result.converged
    assert np.abs(np.sinh(WITH_ONES @ result.theta - Y) @ WITH_ONES / 60).max() < 1e-8
