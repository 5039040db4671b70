"""How a descent fails."""

from typing import Any


class DivergenceError(ArithmeticError):
    """A descent ran away: its learning rate is too large, or there is no minimum.

    Attributes
    ----------
    result : DescentResult or MinimizeResult
        The finite part of the run, with its history if one was asked for.
    """

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class ConvergenceWarning(UserWarning):
    """A run that was to converge ended before it did.

    That is a run with a `tol`, or with neither `n_iterations` nor `n_epochs`.
    """
