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


@partial(jax.jit, static_argnames="batch_size")
def _epoch(X, y, theta, order, rate, batch_size):
    def take(array, rows):
        return array.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def update(theta, rows):
        return theta - rate * _gradient(take(X, rows), theta, take(y, rows)), None

    def update_one(theta, row):
        x = X[row]
        return theta - rate * (x @ theta - y[row]) * x, None

    if batch_size == 1:
        return jax.lax.scan(update_one, theta, order)[0]
    whole = len(y) - len(y) % batch_size
    theta = jax.lax.scan(update, theta, order[:whole].reshape(-1, batch_size))[0]
    return update(theta, order[whole:])[0] if whole < len(y) else theta


_transpose = jax.jit(jnp.transpose)


def gradient(X, theta, y):
    arrays = jax.block_until_ready(jax.device_put((X, theta, y)))
    return lambda: _gradient(*arrays).block_until_ready()


def batch(X, y, rate):
    X, y = jax.block_until_ready(jax.device_put((X, y)))
    return lambda n_updates: _batch(X, y, rate, n_updates).block_until_ready()


def epochs(X, y, rate, batch_size):
    is_by_rows = X.flags.c_contiguous
    stored, y = jax.block_until_ready(jax.device_put((X if is_by_rows else X.T, y)))
    start = jnp.zeros(X.shape[1], X.dtype)

    def call(n_epochs):
        # On a CPU, NumPy shuffles several times faster than jax.random, and it does so
        # while JAX is still running the epoch before.
        rng = np.random.default_rng(0)
        X, theta = stored if is_by_rows else _transpose(stored), start
        for _ in range(n_epochs):
            theta = _epoch(X, y, theta, rng.permutation(len(y)), rate, batch_size)
        return theta.block_until_ready()

    return call
