"""The schedules follow their formulas, and are plain values."""

import dataclasses
import math
import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import SGDRegressor

import fastgd
from fastgd.schedules import Cosine, Exponential, InverseScaling, Step

from .cases import assert_close, gaussian, theta

FORMULAS = {
    InverseScaling(0.02): lambda t: 0.02 / (t + 1) ** 0.25,
    InverseScaling(0.02, power=0): lambda t: 0.02,
    InverseScaling(1, 1): lambda t: 1 / (t + 1),
    Exponential(0.02, 0.99): lambda t: 0.02 * 0.99**t,
    Step(0.02, 0.5, 49): lambda t: 0.02 * 0.5 ** (t // 49),
    Cosine(0.02, 100): lambda t: 0.01 * (1 + math.cos(math.pi * t / 100)) if t < 100 else 0.0,
}
each_schedule = pytest.mark.parametrize("schedule", FORMULAS, ids=repr)


@each_schedule
def test_formulas(schedule):
    expected = [FORMULAS[schedule](t) for t in range(300)]
    one_by_one = [schedule(t) for t in range(300)]
    assert {type(rate) for rate in one_by_one} == {float}
    for rates in one_by_one, schedule(np.arange(300)), schedule(range(300)):
        np.testing.assert_allclose(rates, expected, rtol=1e-12)
    assert 0 <= schedule(2**62) <= schedule(0)


@each_schedule
def test_schedules_are_values(schedule):
    cloned = clone(fastgd.GDRegressor(learning_rate=schedule)).learning_rate
    for twin in pickle.loads(pickle.dumps(schedule)), eval(repr(schedule)), cloned:
        assert (twin, hash(twin), twin(7)) == (schedule, hash(schedule), schedule(7))
    assert b"fastgd._" not in pickle.dumps(schedule)
    with pytest.raises(dataclasses.FrozenInstanceError):
        schedule.rate = 1.0


def test_numpy_numbers_read_as_plain_ones():
    assert repr(Step(np.float32(0.5), 1, np.int64(3))) == "Step(rate=0.5, factor=1.0, every=3)"


@each_schedule
def test_a_descent_follows_the_schedule(descent, schedule):
    X, y = gaussian(40, 2)
    seed = {} if descent.__name__ == "batch_descent" else {"rng": 0}
    ours, written = (
        descent(X / 2, y, learning_rate=rate, n_iterations=130, history=True, **seed)
        for rate in (schedule, FORMULAS[schedule])
    )
    assert_close(ours.history.theta, written.history.theta, 1e-12)


def test_scikit_learns_inverse_scaling():
    X, y = gaussian(60, 3)
    model = SGDRegressor(eta0=0.01, alpha=0, shuffle=False, max_iter=3, tol=None).fit(X, y)
    options = {"sampling": "sequential", "n_epochs": 3, "fit_intercept": True}
    result = fastgd.stochastic_descent(X, y, learning_rate=InverseScaling(0.01), **options)
    assert_close(result.theta, theta(model), 1e-12)


@pytest.mark.needs("torch")
@pytest.mark.parametrize(
    ("schedule", "kind", "constants"),
    [
        (Exponential(0.1, 0.9), "ExponentialLR", {"gamma": 0.9}),
        (Step(0.1, 0.5, 7), "StepLR", {"gamma": 0.5, "step_size": 7}),
        (Cosine(0.1, 30), "CosineAnnealingLR", {"T_max": 30}),
    ],
)
def test_pytorchs_schedules(schedule, kind, constants):
    import torch

    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=0.1)
    scheduler, rates = getattr(torch.optim.lr_scheduler, kind)(optimizer, **constants), []
    for _ in range(31):
        rates += scheduler.get_last_lr()
        optimizer.step()
        scheduler.step()
    assert_close(schedule(np.arange(31)), rates, 1e-12)


def test_a_rate_that_underflows_is_zero(gd):
    X, y = gaussian(40, 2)
    runs = [
        gd.batch_descent(X, y, learning_rate=Exponential(0.1, 0.5), n_iterations=n)
        for n in (100, 1200)
    ]
    assert_close(runs[0].theta, runs[1].theta, 1e-12)


@pytest.mark.parametrize(
    ("kind", "constants", "name"),
    [
        (InverseScaling, (0,), "rate"),
        (InverseScaling, ("auto",), "rate"),
        (InverseScaling, (0.1, -1), "power"),
        (Exponential, (np.nan, 0.5), "rate"),
        (Exponential, (0.1, 0), "factor"),
        (Step, (0.1, -0.5, 3), "factor"),
        (Step, (0.1, 0.5, 0), "every"),
        (Step, (0.1, 10, 0.5), "every"),
        (Cosine, (0.1, 0), "length"),
        (Cosine, (0.1, None), "length"),
    ],
)
def test_refusals(kind, constants, name):
    with pytest.raises((TypeError, ValueError), match=f"^{name} must"):
        kind(*constants)


@pytest.mark.parametrize("kind", [InverseScaling, Cosine])
def test_a_class_is_not_a_schedule(kind):
    with pytest.raises((TypeError, ValueError), match="learning_rate"):
        fastgd.batch_descent(*gaussian(40, 2), learning_rate=kind)
