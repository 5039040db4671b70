"""Jitted JAX, with the data already on its device and compilation left out.

Its arrays are always row-major. So, like the other peers, it pays for copying F-ordered X to that
layout in each run of epochs. Its gradients and batch updates get the copy for nothing.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_enable_x64", True)


@jax.jit
def _gradient(X, theta, y):
    return (X @ theta - y) @ X / len(y)


@jax.jit
def _batch(X, y, rate, n_updates):
    def update(_, theta):
        return theta - rate * _gradient(X, theta, y)

    return jax.lax.fori_loop(0, n_updates, update, jnp.zeros(X.shape[1], X.dtype))


def _epoch(update, batch_size, X, y, carry, order):
    def take(array, rows):
        return array.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def on_batch(carry, rows):
        return update(carry, lambda theta: _gradient(take(X, rows), theta, take(y, rows))), None

    def on_row(carry, row):
        x = X[row]
        return update(carry, lambda theta: (x @ theta - y[row]) * x), None

    if batch_size == 1:
        return jax.lax.scan(on_row, carry, order)[0]
    whole = len(y) - len(y) % batch_size
    carry = jax.lax.scan(on_batch, carry, order[:whole].reshape(-1, batch_size))[0]
    return on_batch(carry, order[whole:])[0] if whole < len(y) else carry


_transpose = jax.jit(jnp.transpose)


def gradient(X, theta, y):
    arrays = jax.block_until_ready(jax.device_put((X, theta, y)))
    return lambda: _gradient(*arrays).block_until_ready()


def batch(X, y, rate):
    X, y = jax.block_until_ready(jax.device_put((X, y)))
    return lambda n_updates: _batch(X, y, rate, n_updates).block_until_ready()


def epochs(X, y, rate, batch_size):
    def update(theta, gradient):
        return theta - rate * gradient(theta)

    return epochs_of(update, jnp.zeros(X.shape[1], X.dtype), X, y, batch_size)


def epochs_of(update, start, X, y, batch_size):
    """`update(carry, gradient)` returns the next carry, where `gradient` is a function of theta."""
    is_by_rows, epoch = X.flags.c_contiguous, jax.jit(partial(_epoch, update, batch_size))
    stored, y = jax.block_until_ready(jax.device_put((X if is_by_rows else X.T, y)))

    def call(n_epochs):
        # On a CPU, NumPy shuffles several times faster than jax.random, and it does so
        # while JAX is still running the epoch before.
        rng = np.random.default_rng(0)
        X, carry = stored if is_by_rows else _transpose(stored), start
        for _ in range(n_epochs):
            carry = epoch(X, y, carry, rng.permutation(len(y)))
        return jax.block_until_ready(carry)

    return call
