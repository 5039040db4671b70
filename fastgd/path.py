"""The optimum for each of many strengths of the penalty."""

from numpy.typing import ArrayLike

from ._data.sources import open_dataset
from ._docstrings import with_shared_parameters
from ._model.loss import Loss
from ._solve.path.trace import trace_path
from .result import PenaltyPath


@with_shared_parameters
def penalty_path(
    X: ArrayLike,
    y: ArrayLike,
    *,
    l1_ratio: float = 1.0,
    alphas: int | ArrayLike = 100,
    loss: str | Loss = "squared",
    fit_intercept: bool = False,
    sample_weight: ArrayLike | None = None,
    positive: bool = False,
    n_threads: int | None = None,
) -> PenaltyPath:
    """Fit a linear model for each alpha, from the largest down, in far less time than one by one.

    Each fit minimises this, as closely as ``learning_rate="auto"`` does::

        mean(loss) + alpha * l1_ratio * ‖coef‖₁ + alpha * (1 - l1_ratio) / 2 * ‖coef‖²

    Parameters
    ----------
    {X}
    {y}
    l1_ratio : float, default 1
        L1's share of the penalty: 1 for the lasso, and 0 for ridge regression.
    alphas : int or array-like of shape (n,), default 100
        The values, or how many to draw from the data. Under L1 those begin where every
        coefficient is 0.
    {loss}
    {fit_intercept}
    {sample_weight}
    positive : bool, default False
        Keep the coefficients at 0 or more.
    {n_threads}

    Returns
    -------
    PenaltyPath

    Warns
    -----
    ConvergenceWarning
        If a fit does not converge, or has no finite optimum.

    Examples
    --------
    >>> penalty_path([[1, 0], [0, 1]], [4, 2], alphas=[2, 1, 0.5]).coefs
    array([[0., 0.],
           [2., 0.],
           [3., 1.]])
    """
    dataset = open_dataset(X, y, fit_intercept, n_threads, sample_weight)
    return trace_path(dataset, l1_ratio, alphas, loss, positive)
