"""Logistic gradients and epochs in NumPy, jitted JAX, PyTorch and scikit-learn.

Each function does the untimed preparation, and returns the call to time or None.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import sklearn
import torch
from scipy import sparse, special
from sklearn.linear_model import SGDClassifier

jax.config.update("jax_enable_x64", True)


def numpy_gradient(X, theta, y):
    def call():
        errors = X @ theta
        special.expit(errors, out=errors)
        errors -= y
        return errors @ X / len(y)

    return call


@jax.jit
def _gradient(X, theta, y):
    return (jax.nn.sigmoid(X @ theta) - y) @ X / len(y)


def jax_gradient(X, theta, y):
    arrays = jax.block_until_ready(jax.device_put((X, theta, y)))
    return lambda: _gradient(*arrays).block_until_ready()


def torch_gradient(X, theta, y):
    X, theta, y = map(torch.from_numpy, (X, theta, y))
    return lambda: X.T.mv(X.mv(theta).sigmoid_().sub_(y)).div_(len(y))


@partial(jax.jit, static_argnames="batch_size")
def _epoch(X, y, theta, order, rate, batch_size):
    def update(theta, rows):
        if batch_size == 1:
            x = X[rows[0]]
            return theta - rate * (jax.nn.sigmoid(x @ theta) - y[rows[0]]) * x, None
        taken = (array.at[rows].get(mode="promise_in_bounds") for array in (X, y))
        return theta - rate * _gradient(next(taken), theta, next(taken)), None

    batches = order[: len(y) - len(y) % batch_size].reshape(-1, batch_size)
    return jax.lax.scan(update, theta, batches)[0]


def jax_epochs(X, y, rate, batch_size, n_epochs):
    if sparse.issparse(X):
        return None
    X, y = jax.block_until_ready(jax.device_put((X, y)))

    def call():
        rng, theta = np.random.default_rng(0), jnp.zeros(X.shape[1])
        for _ in range(n_epochs):
            theta = _epoch(X, y, theta, rng.permutation(len(y)), rate, batch_size)
        return theta.block_until_ready()

    return call


def sklearn_epochs(X, y, rate, batch_size, n_epochs):
    options = {"learning_rate": "constant", "eta0": rate, "max_iter": n_epochs, "tol": None}
    model = SGDClassifier("log_loss", penalty=None, fit_intercept=False, **options)

    def call():
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            return model.fit(X, y).coef_

    return call if batch_size == 1 else None


GRADIENTS = {"NumPy": numpy_gradient, "JAX": jax_gradient, "PyTorch": torch_gradient}
EPOCHS = {"SGDClassifier": sklearn_epochs, "JAX": jax_epochs}
