"""Epochs under each update rule, by jitted optax and by `torch.optim`, both without autograd."""

import jax
import optax
import torch

from ..suites.update_rules import MOMENTUM
from . import jax_jit

_OPTAX = {
    "nesterov": lambda rate: optax.sgd(rate, MOMENTUM, nesterov=True),
    "adagrad": lambda rate: optax.adagrad(rate, initial_accumulator_value=0.0, eps=1e-20),
    "rmsprop": lambda rate: optax.rmsprop(rate, decay=0.99, eps_in_sqrt=False),
    "adam": optax.adam,
}
_TORCH = {
    "nesterov": lambda *args: torch.optim.SGD(*args, MOMENTUM, nesterov=True, fused=True),
    "adagrad": lambda *args: torch.optim.Adagrad(*args, fused=True),
    "rmsprop": torch.optim.RMSprop,
    "adam": lambda *args: torch.optim.Adam(*args, fused=True),
}


def optax_epochs(X, y, rule, rate, batch_size):
    optimizer = _OPTAX[rule](rate)

    def update(carry, gradient):
        theta, state = carry
        change, state = optimizer.update(gradient(theta), state)
        return optax.apply_updates(theta, change), state

    zeros = jax.numpy.zeros(X.shape[1], X.dtype)
    run = jax_jit.epochs_of(update, (zeros, optimizer.init(zeros)), X, y, batch_size)
    return lambda n_epochs: run(n_epochs)[0]


def torch_epochs(X, y, rule, rate, batch_size):
    X, y = map(torch.from_numpy, (X, y))

    def call(n_epochs):
        rows_first, theta = X.contiguous(), X.new_zeros(X.shape[1])
        optimizer, theta.grad = _TORCH[rule]([theta], rate), torch.zeros_like(theta)
        for _ in range(n_epochs):
            order = torch.randperm(len(y))
            for rows, targets in zip(
                order.split(batch_size), y[order].split(batch_size), strict=True
            ):
                batch = rows_first.index_select(0, rows)
                residuals = torch.addmv(targets, batch, theta, beta=-1)
                theta.grad.addmv_(batch.T, residuals, beta=0, alpha=1 / len(rows))
                optimizer.step()
        return theta

    return call
