"""The docstring sections that the public functions share."""

import inspect
from collections.abc import Callable
from typing import Any

_PARAMETERS = {
    "X": """array-like or sparse matrix of shape (m, d), or (m,) for one column
    Also a frame, a memory map, a Dask collection or an array on a GPU.""",
    "y": """array-like of shape (m,) or (m, 1), or (m, k) for k targets
    The targets or, under softmax, labels from 0 to k - 1. With k targets, the cost is the sum
    of theirs.""",
    "theta": """array-like of shape (d,) or (d, 1), or (d, k) for k targets or classes
    One longer with `fit_intercept`, which comes first and is never penalised.""",
    "batch_size": """int, default 32
    The number of rows in an update. An epoch's last batch may be smaller, except under
    "random" sampling. A size of m or more is batch descent.""",
    "learning_rate": """"auto", float or callable, default "auto"
    "auto" reaches the optimum on raw columns, but not by the textbook update. A number gives
    the textbook update; the cost is half the mean squared error, so double a rate that was
    meant for the whole. A function is a schedule: it maps the update's number, from 0, to
    its rate.""",
    "n_iterations": """int, optional
    The number of updates. By default, run until converged.""",
    "n_epochs": """int, optional
    The number of passes over the rows, in place of `n_iterations`.""",
    "tol": """float, optional
    Stop once the gradient's norm is at most this. Without it, all of `n_iterations` or
    `n_epochs` are run, and a run with neither stops at a test that does not depend on units.""",
    "theta0": """array-like of shape (d,) or (d, 1), or (d, k) for k targets or classes, optional
    The start, one longer with `fit_intercept`. By default, zeros.""",
    "fit_intercept": """bool, default False
    Act as if X began with a column of ones, without copying it.""",
    "sampling": """{"shuffle", "random", "sequential"}, default "shuffle"
    Take every row once in each epoch, in a new order; draw each update's distinct rows
    independently; or take the rows in their stored order. Convergence is tested at the end
    of each epoch. A run until converged has at most 1,000 epochs, or 30 under "auto", where
    the updates are variance-reduced and batch updates finish the run.""",
    "rng": """int or numpy.random.Generator, optional
    Anything that `numpy.random.default_rng` takes. The result's `seed` repeats a run.""",
    "history": """bool, int or "epoch", default False
    Record the start, the end, and every update, every k-th update or every epoch's end.""",
    "n_threads": """int, optional
    The most threads to use; by default, the usable cores. It changes no result.""",
    "progress": """bool, default False
    Show a progress bar.""",
    "sample_weight": """array-like of shape (m,) or (m, 1), optional
    With weights w, the cost is ``Σ w * loss / Σ w``.""",
    "l1": """float, default 0
    Add ``l1 * ‖coef‖₁`` to the cost. Each update then ends by moving the coefficients toward
    0 by ``learning_rate * l1 / (1 - momentum)``, over any divisor that the `optimizer` has.""",
    "l2": """float, default 0
    Add ``l2 / 2 * ‖coef‖²`` to the cost.""",
    "positive": """bool, default False
    Keep the coefficients at 0 or more. At a given rate, each update ends by setting the negative
    ones to 0. The intercept stays free.""",
    "momentum": """float, default 0
    Update by ``v = momentum * v + gradient`` and ``theta -= learning_rate * v``. It must be
    under 1, and needs a number or a schedule for `learning_rate`. It is also the momentum of
    "nesterov" and "rmsprop".""",
    "optimizer": """str or object from `fastgd.optimizers`, default "sgd"
    The update rule: "sgd", "nesterov", "adagrad", "rmsprop" or "adam", each as in `torch.optim`.
    All but the first need a number or a schedule for `learning_rate`.""",
    "validation": """tuple (X, y) or (X, y, weights), optional
    Rows that are not fitted. Their cost, without penalties, is in ``history.validation_cost``.
    With neither `history` nor `patience`, each epoch's end is recorded.""",
    "patience": """int, optional
    Stop after this many epochs without a lower cost on `validation`. Whether or not that ends the
    run, return the theta that had the lowest.""",
    "callback": """callable, optional
    It gets the result so far at each epoch's end, and stops the run by returning true.""",
    "resume": """DescentResult, optional
    Go on from this result, for `n_iterations` or `n_epochs` more. Repeat the other options.""",
    "loss": """str or object from `fastgd.losses`, default "squared"
    The names are "squared", "huber", "quantile", "poisson", "gamma", "logistic", "softmax",
    "hinge" and "squared_hinge". The cost is the weighted mean of each row's loss.""",
}

_OUTCOMES = """
Returns
-------
DescentResult

Raises
------
DivergenceError
    If the rate is too large. It names a stable one, and carries the run as `result`.
KeyboardInterrupt
    On Ctrl-C, also with a `result`.

Warns
-----
ConvergenceWarning
    If a run with a `tol`, or with neither `n_iterations` nor `n_epochs`, does not converge. Or if
    "auto" finds that there is no finite optimum, as for classes that can be separated."""


def with_shared_parameters[Function: Callable[..., Any]](function: Function) -> Function:
    """Replace each {name} that is alone on a docstring's line with that parameter's entry."""
    doc = inspect.cleandoc(function.__doc__ or "")
    for name, text in _PARAMETERS.items():
        doc = doc.replace(f"\n{{{name}}}\n", f"\n{name} : {text}\n")
    function.__doc__ = doc
    return function


def with_descent_docs[Function: Callable[..., Any]](function: Function) -> Function:
    """Replace {sections} in a docstring with the function's parameters and outcomes."""
    names = inspect.signature(function).parameters
    parameters = "".join(f"{name} : {_PARAMETERS[name]}\n" for name in names)
    sections = f"Parameters\n----------\n{parameters}{_OUTCOMES}"
    function.__doc__ = inspect.cleandoc(function.__doc__ or "").replace("{sections}", sections)
    return function
