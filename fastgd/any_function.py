"""Gradient descent on any function."""

from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from ._minimize.driver import solve
from ._model.schedule import Rate
from .result import MinimizeResult


def minimize(
    f: Callable[..., Any],
    x0: ArrayLike,
    /,
    *,
    gradient: Callable[..., Any] | None = None,
    args: tuple[Any, ...] = (),
    learning_rate: Rate = "auto",
    n_iterations: int | None = None,
    tol: float | None = None,
    momentum: float = 0.0,
    history: bool | int = False,
) -> MinimizeResult:
    """Find a local minimum of a function of a number or a vector.

    At a given rate, each update is ``v = momentum * v + gradient(x)``, ``x -= rate * v``.
    If `f`, and `gradient` when given, are ``@numba.njit`` functions, the loop is compiled.

    Parameters
    ----------
    f : callable
        ``f(x, *args)`` returns one number. x is a float64 in the form of `x0`.
    x0 : float, or array-like of shape (n,)
        The start.
    gradient : callable, optional
        ``gradient(x, *args)`` returns n numbers. By default, central differences.
    args : tuple, default ()
        More arguments for `f` and `gradient`.
    learning_rate : "auto", float or callable, default "auto"
        "auto" searches along quasi-Newton (BFGS) directions, and steps back from where
        `f` is NaN. A callable maps the update's number, from 0, to its rate; one that is
        written for arrays is called on arrays.
    n_iterations : int, optional
        The number of updates; "auto" makes fewer once none can gain. By default, run
        until converged, for at most 100,000.
    tol : float, optional
        Stop once the gradient's norm is at most this, which may be 0. Without it, a run
        with no length has a scale-free test, which also holds at kinks.
    momentum : float, default 0.0
        From 0 to under 1. Not for "auto".
    history : bool or int, default False
        Record the start, the end, and every update or every k-th.

    Returns
    -------
    MinimizeResult

    Raises
    ------
    DivergenceError
        If the rate is too large, or `f` has no minimum. It carries the run as `result`.
    KeyboardInterrupt
        On Ctrl-C, also with a `result`.

    Warns
    -----
    ConvergenceWarning
        If a run with a `tol`, or with no length, does not converge.

    Examples
    --------
    >>> minimize(lambda x: 5 * x**2 + 3 * x - 4, 4)
    MinimizeResult(x=-0.3, cost=-4.45, n_iterations=..., converged=True)
    """
    return solve(locals())
