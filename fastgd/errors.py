"""How a descent fails."""

from typing import Any


class DivergenceError(ArithmeticError):
    """The learning rate is too large: the descent moved away from the optimum.

    Attributes
    ----------
    result : DescentResult
        The finite part of the run, with its history if one was asked for.
    """

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class ConvergenceWarning(UserWarning):
    """A run with a `tol`, or with no length, ended before it converged."""
