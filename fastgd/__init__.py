"""Fast, trustworthy gradient descent for linear least squares."""

from . import plot, reference
from .any_function import minimize
from .descents import batch_descent, minibatch_descent, stochastic_descent
from .errors import ConvergenceWarning, DivergenceError
from .gradients import batch_gradient, cost, minibatch_gradient, stochastic_gradient
from .result import DescentResult, History, MinimizeHistory, MinimizeResult

__version__ = "0.1.0"

__all__ = [
    "ConvergenceWarning",
    "DescentResult",
    "DivergenceError",
    "History",
    "MinimizeHistory",
    "MinimizeResult",
    "batch_descent",
    "batch_gradient",
    "cost",
    "minibatch_descent",
    "minibatch_gradient",
    "minimize",
    "plot",
    "reference",
    "stochastic_descent",
    "stochastic_gradient",
]
