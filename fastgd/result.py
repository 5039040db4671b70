"""What a descent, `penalty_path` or `minimize` returns.

Users pickle these records, so they hold plain values, this module keeps its name, and
a new field needs a default.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy import pandas as pd

from ._data.predict import inverse_link, predict_linear
from ._html import html_table
from ._input.frames import column_names, require_same_columns
from ._model.loss import Loss
from .losses import SQUARED

_MOST_LISTED = 10  # coefficients, in a notebook's table


@dataclass(frozen=True, eq=False, repr=False)
class History:
    """The points that a descent recorded, from its start to its end.

    Attributes
    ----------
    iteration : ndarray of shape (n,)
        The number of updates made before each of the n points.
    epoch : ndarray of shape (n,)
        `iteration` divided by the updates in an epoch.
    theta : ndarray of shape (n, d), or (n, d, k) for k targets or classes
        The parameters.
    cost : ndarray of shape (n,)
        The cost over all rows.
    validation_cost : ndarray of shape (n,), or None
        The cost on the `validation` rows, without penalties, or None.
    """

    iteration: NDArray[np.int64]
    epoch: NDArray[np.float64]
    theta: NDArray[np.floating[Any]]
    cost: NDArray[np.float64]
    validation_cost: NDArray[np.float64] | None = None

    def to_frame(self) -> pd.DataFrame:
        """Return a pandas frame with columns iteration, epoch, theta_0, theta_1, ..., cost.

        With several outputs, theta_2_0 is parameter 2 of output 0. A run with `validation` rows
        has a last column, validation_cost.
        """
        columns = _columns("theta", self.theta) | {"cost": self.cost}
        if self.validation_cost is not None:
            columns["validation_cost"] = self.validation_cost
        return _frame(iteration=self.iteration, epoch=self.epoch, **columns)

    def __repr__(self) -> str:
        return _describe_history(self)


@dataclass(frozen=True, eq=False, repr=False)
class DescentResult:
    """The end of a descent.

    Attributes
    ----------
    theta : ndarray of shape (d,), or (d + 1,) with `fit_intercept`
        The parameters, intercept first. float32 if X was, and otherwise float64. For k targets
        or classes, it has a column for each: (d, k) or (d + 1, k).
    cost : float
        The mean loss over all rows, with the run's weights and penalties.
    gradient_norm : float
        The Euclidean norm of that cost's gradient at `theta` or, under L1, of its smallest
        subgradient.
    n_iterations : int
        The number of updates made.
    converged : bool
        Whether the stopping test holds at `theta`: `tol` if given, else the scale-free one
        or, under "auto", a test that the cost is optimal.
    method : {"batch", "stochastic", "minibatch"}
        The descent that was called.
    seed : int or None
        Repeats the run when passed as `rng`. None if nothing was random.
    history : History or None
        The recorded points.
    fit_intercept : bool
        Whether ``theta[0]`` is an intercept.
    feature_names : tuple of str, or None
        The column names, if X was a frame.
    diverged : bool
        Whether this is the result in a `DivergenceError`.
    checkpoint : dict or None
        What `resume` needs beyond the other fields, as plain values.
    loss : object from `fastgd.losses`
        The loss, with any delta that was chosen.
    solver : str
        The algorithm that ran.
    stopped_by : {"patience", "callback"} or None
        Which of these ended the run, if either did.
    best_iteration : int or None
        With `patience`, the number of updates that led to `theta`. The history goes on past it.
    """

    theta: NDArray[np.floating[Any]]
    cost: float
    gradient_norm: float
    n_iterations: int
    converged: bool
    method: str
    seed: int | None = None
    history: History | None = None
    fit_intercept: bool = False
    feature_names: tuple[str, ...] | None = None
    diverged: bool = False
    checkpoint: dict[str, Any] | None = None
    loss: Loss = SQUARED
    solver: str = ""
    stopped_by: str | None = None
    best_iteration: int | None = None

    @property
    def coef(self) -> NDArray[np.floating[Any]]:
        """The coefficient of each column of X, of shape (d,) or (d, k)."""
        return self.theta[1:] if self.fit_intercept else self.theta

    @property
    def intercept(self) -> Any:
        """The intercept, which is 0 without `fit_intercept`: a float, or of shape (k,)."""
        if self.theta.ndim == 2:
            return self.theta[0] if self.fit_intercept else np.zeros_like(self.theta[0])
        return self.theta.item(0) if self.fit_intercept else 0.0

    def predict(self, X: ArrayLike) -> NDArray[np.floating[Any]]:
        """Return the prediction for ``z = X @ coef + intercept``.

        That is z itself; ``exp(z)`` for the Poisson, gamma and Tweedie losses; a probability for
        the logistic loss, and one for each class under softmax; and 0 or 1 for the hinges.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, d), or (n,) for one column

        Returns
        -------
        ndarray of shape (n,), or (n, k) for k targets or classes
            In X's library and on its device; for Dask, a lazy array.
        """
        return inverse_link(self.loss, self.decision_function(X))

    def decision_function(self, X: ArrayLike) -> NDArray[np.floating[Any]]:
        """Return ``X @ coef + intercept``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, d), or (n,) for one column
            If this and the fitted X are both frames, their column names must match.

        Returns
        -------
        ndarray of shape (n,), or (n, k) for k targets or classes
            In X's library and on its device; for Dask, a lazy array.
        """
        if self.feature_names:
            require_same_columns(column_names(X), self.feature_names)
        return predict_linear(X, self.coef, self.intercept)

    def __repr__(self) -> str:
        return (
            f"DescentResult(method={self.method!r}, theta={_brief(self.theta)}, "
            f"cost={self.cost:.6g}, n_iterations={self.n_iterations}, converged={self.converged}"
            f"{f', solver={self.solver!r}' if self.solver else ''})"
        )

    def _repr_html_(self) -> str:
        rows = [("method", self.method), ("solver", self.solver), ("loss", repr(self.loss))]
        rows = [(name, text) for name, text in rows if text] + _ending_rows(self)
        if self.fit_intercept:
            rows.append(("intercept", _brief(self.intercept)))
        for j, value in enumerate(self.coef[:_MOST_LISTED]):
            name = f"coef[{self.feature_names[j] if self.feature_names else j}]"
            rows.append((name, _brief(value)))
        if len(self.coef) > _MOST_LISTED:
            rows.append(("...", f"{len(self.coef) - _MOST_LISTED:,} more"))
        return html_table("DescentResult", rows)


@dataclass(frozen=True, eq=False, repr=False)
class PenaltyPath:
    """The optimum for each of n strengths of the penalty.

    Attributes
    ----------
    alphas : ndarray of shape (n,)
        From the largest down.
    coefs : ndarray of shape (n, d), or (n, d, k) for k targets or classes
        float32 if X was, and otherwise float64.
    intercepts : ndarray of shape (n,) or (n, k)
        Zeros without `fit_intercept`.
    costs : ndarray of shape (n,)
        The mean loss plus the penalty.
    l1_ratio : float
        L1's share of the penalty.
    loss : object from `fastgd.losses`
    feature_names : tuple of str, or None
        The column names, if X was a frame.
    """

    alphas: NDArray[np.float64]
    coefs: NDArray[np.floating[Any]]
    intercepts: NDArray[np.floating[Any]]
    costs: NDArray[np.float64]
    l1_ratio: float = 1.0
    loss: Loss = SQUARED
    feature_names: tuple[str, ...] | None = None

    def to_frame(self) -> pd.DataFrame:
        """Return a pandas frame with columns alpha, intercept, coef_0, coef_1, ..., cost.

        If X was a frame, its column names take the place of coef_0 and the rest. With several
        outputs, each name but alpha and cost ends with the output's number.
        """
        n, d, *outputs = self.coefs.shape
        names = ["intercept", *(self.feature_names or (f"coef_{j}" for j in range(d)))]
        names = [f"{name}_{c}" for name in names for c in range(*outputs)] if outputs else names
        parts = self.alphas, self.intercepts, self.coefs.reshape(n, -1), self.costs
        return pd.DataFrame(np.column_stack(parts), columns=["alpha", *names, "cost"])

    def __repr__(self) -> str:
        return (
            f"PenaltyPath({len(self.alphas):,} alphas, from {self.alphas[0]:.3g} to "
            f"{self.alphas[-1]:.3g}, l1_ratio={self.l1_ratio:g})"
        )

    def _repr_html_(self) -> str:
        first, last = (np.count_nonzero(self.coefs[k]) for k in (0, -1))
        rows = [
            ("loss", repr(self.loss)),
            ("l1_ratio", f"{self.l1_ratio:g}"),
            ("alphas", f"{len(self.alphas):,}, from {self.alphas[0]:.3g} to {self.alphas[-1]:.3g}"),
            ("costs", f"from {self.costs[0]:.6g} to {self.costs[-1]:.6g}"),
            ("non-zero coefs", f"from {first:,} to {last:,}, of {self.coefs[0].size:,}"),
        ]
        return html_table("PenaltyPath", rows)


@dataclass(frozen=True, eq=False, repr=False)
class MinimizeHistory:
    """The points that `minimize` recorded, from its start to its end.

    Attributes
    ----------
    iteration : ndarray of shape (k,)
        The number of updates made before each point.
    x, gradient : ndarray of shape (k, ...)
        Each of the k entries has the shape of `x0`.
    cost : ndarray of shape (k,)
        The function's value.
    """

    iteration: NDArray[np.int64]
    x: NDArray[np.float64]
    gradient: NDArray[np.float64]
    cost: NDArray[np.float64]

    def to_frame(self) -> pd.DataFrame:
        """Return a pandas frame with columns iteration, x, gradient and cost.

        For a vector they are x_0, x_1, ... and gradient_0, gradient_1, ... For a matrix they are
        x_0_0, x_0_1, ..., and likewise in more dimensions.
        """
        vectors = _columns("x", self.x) | _columns("gradient", self.gradient)
        return _frame(iteration=self.iteration, **vectors, cost=self.cost)

    def __repr__(self) -> str:
        return _describe_history(self)


@dataclass(frozen=True, eq=False, repr=False)
class MinimizeResult:
    """The end of `minimize`.

    Attributes
    ----------
    x : float or ndarray
        The last point, in the shape of `x0`, which may have any number of dimensions.
    cost : float
        The function's value at `x`.
    gradient_norm : float
        The Euclidean norm of the gradient at `x`.
    n_iterations : int
        The number of updates made.
    converged : bool
        Whether the stopping test holds at `x`: `tol` if given, else the scale-free one.
    history : MinimizeHistory or None
        The recorded points.
    diverged : bool
        Whether this is the result in a `DivergenceError`.
    """

    x: Any
    cost: float
    gradient_norm: float
    n_iterations: int
    converged: bool
    history: MinimizeHistory | None = None
    diverged: bool = False

    def __repr__(self) -> str:
        return (
            f"MinimizeResult(x={_brief(self.x)}, cost={self.cost:.6g}, "
            f"n_iterations={self.n_iterations}, converged={self.converged})"
        )

    def _repr_html_(self) -> str:
        return html_table("MinimizeResult", [("x", _brief(self.x)), *_ending_rows(self)])


def _ending_rows(result: DescentResult | MinimizeResult) -> list[tuple[str, str]]:
    rows = [
        ("converged", "False: it diverged" if result.diverged else str(result.converged)),
        ("n_iterations", f"{result.n_iterations:,}"),
        ("cost", _brief(result.cost)),
        ("gradient_norm", _brief(result.gradient_norm)),
    ]
    if result.history is not None:
        rows.append(("history", f"{len(result.history.iteration):,} points"))
    return rows


def _columns(name: str, values: NDArray[Any]) -> dict[str, NDArray[Any]]:
    if values.ndim == 1:
        return {name: values}
    indices = np.ndindex(values.shape[1:])
    return {"_".join([name, *map(str, index)]): values[:, *index] for index in indices}


def _frame(**columns: NDArray[Any]) -> pd.DataFrame:
    return pd.DataFrame(columns)


def _brief(values: Any) -> str:
    if np.ndim(values) == 0:
        return f"{values:.6g}"
    if np.ndim(values) > 1:
        return f"<{' x '.join(map(str, values.shape))}>"
    shown = [f"{value:.6g}" for value in values[:7]]
    if len(values) > 6:
        shown[4:] = [f"... {len(values) - 4:,} more"]
    return f"[{', '.join(shown)}]"


def _describe_history(history: History | MinimizeHistory) -> str:
    count, last = len(history.iteration), history.iteration[-1]
    return f"{type(history).__name__}({count:,} points, to iteration {last:,})"
