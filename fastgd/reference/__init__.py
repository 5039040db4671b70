"""fastgd in plain NumPy: to read, to test against, and to time against.

Each function has the signature and meaning of its namesake in `fastgd`, and with the same
`rng` visits the same rows. It shares their input checks and their diagnostics, and
has its own loop and arithmetic. Nothing is compiled, and `n_threads` has no effect.
"""

from .any_function import minimize
from .descents import batch_descent, minibatch_descent, stochastic_descent
from .gradients import batch_gradient, cost, minibatch_gradient, stochastic_gradient
from .path import penalty_path

__all__ = [
    "batch_descent",
    "batch_gradient",
    "cost",
    "minibatch_descent",
    "minibatch_gradient",
    "minimize",
    "penalty_path",
    "stochastic_descent",
    "stochastic_gradient",
]
