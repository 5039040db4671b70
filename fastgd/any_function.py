"""Gradient descent on any function."""

from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from ._minimize.driver import solve
from ._minimize.problem import Options
from ._model.schedule import Rate
from ._model.update_rule import UpdateRule
from .result import MinimizeResult


def minimize(
    f: Callable[..., Any],
    x0: ArrayLike,
    /,
    *,
    gradient: Callable[..., Any] | bool | None = None,
    args: tuple[Any, ...] = (),
    learning_rate: Rate = "auto",
    n_iterations: int | None = None,
    tol: float | None = None,
    momentum: float = 0.0,
    history: bool | int = False,
    optimizer: str | UpdateRule = "sgd",
) -> MinimizeResult:
    """Find a local minimum of a function of a number or an array.

    By default this is L-BFGS with a line search. For textbook gradient descent, pass a
    number as `learning_rate`: each update is then ``v = momentum * v + gradient(x)`` and
    ``x = x - learning_rate * v``. If `f`, and `gradient` when given, are ``@numba.njit``
    functions, the whole loop runs compiled.

    Parameters
    ----------
    f : callable
        The function to minimise. ``f(x, *args)`` must return one number. x is a float if
        `x0` is a number, and otherwise a float64 array of its shape.
    x0 : float or array-like of any shape
        The starting point.
    gradient : callable or True, optional
        ``gradient(x, *args)`` must return an array of x's shape. True means that `f` returns
        ``(value, gradient)``. By default, the gradient is estimated by central differences.
    args : tuple, default ()
        Extra arguments for `f` and `gradient`.
    learning_rate : "auto", float or callable, default "auto"
        "auto" runs a line search along quasi-Newton directions, and steps back from points
        where `f` is NaN. A number is a constant rate. A callable is a schedule, which maps
        the update's number, from 0, to its rate. It must keep no state, because it is called
        ahead of the run, on an array of update numbers if it accepts one.
    n_iterations : int, optional
        The number of updates. "auto" makes fewer if no step can lower `f`. By default, run
        until convergence, for at most 100,000 updates.
    tol : float, optional
        Stop once the gradient's norm is at most `tol`, which may be 0. With neither `tol`
        nor `n_iterations`, the run stops at a point that passes a test for a local minimum.
        That test does not depend on the units of `f` or x, and also works at kinks.
    momentum : float, default 0.0
        At least 0 and less than 1. It cannot be used with "auto".
    history : bool or int, default False
        True records x, the gradient and `f` at the start and after every update. An integer
        k records them at the start, after every k-th update, and at the end.
    optimizer : str or object from `fastgd.optimizers`, default "sgd"
        The update rule: "sgd", "nesterov", "adagrad", "rmsprop" or "adam". All but the first
        need a number or a schedule for `learning_rate`.

    Returns
    -------
    MinimizeResult
        The last point `x`, the value `cost` of `f` there, and whether the run `converged`.

    Raises
    ------
    DivergenceError
        If the learning rate is too large, or `f` has no minimum. Its `result` attribute
        holds the run so far.
    KeyboardInterrupt
        On Ctrl-C. It also has a `result` attribute.

    Warns
    -----
    ConvergenceWarning
        If the run does not converge, unless `n_iterations` was given without `tol`.

    Examples
    --------
    >>> minimize(lambda x: 5 * x**2 + 3 * x - 4, 4)
    MinimizeResult(x=-0.3, cost=-4.45, n_iterations=..., converged=True)
    """
    options = Options(
        gradient, args, learning_rate, n_iterations, tol, momentum, history, optimizer
    )
    return solve(f, x0, options)
