"""Fast, trustworthy gradient descent for linear least squares."""

from . import reference
from .descents import batch_descent, minibatch_descent, stochastic_descent
from .errors import ConvergenceWarning, DivergenceError
from .gradients import batch_gradient, cost, minibatch_gradient, stochastic_gradient
from .result import DescentResult, History

__version__ = "0.1.0"

__all__ = [
    "ConvergenceWarning",
    "DescentResult",
    "DivergenceError",
    "History",
    "batch_descent",
    "batch_gradient",
    "cost",
    "minibatch_descent",
    "minibatch_gradient",
    "reference",
    "stochastic_descent",
    "stochastic_gradient",
]
