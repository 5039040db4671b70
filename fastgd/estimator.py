"""The scikit-learn estimator. Users pickle it, so this module keeps its name."""

import warnings
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike, NDArray
from sklearn import exceptions
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags, check_array, check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from . import errors
from ._data.dataset import Dataset
from ._data.passes import check_threads
from ._data.predict import predict_linear
from ._data.sources import find_source, open_dataset
from ._input.array_api import is_api_array
from ._input.checks import WeightlessError, check_count, check_flag, check_number, check_vector
from ._input.convert import (
    EncodingError,
    find_map,
    float_array,
    is_dask,
    real_array,
    refuse_unreadable,
)
from ._input.frames import REAL_KINDS, column_names, is_arrow_frame
from ._input.sparse import is_sparse
from ._kernels.runtime.limits import cpu_quota
from ._model.loss import SQUARED
from ._model.schedule import Rate
from ._solve.least_squares.stream import from_format_0_2, has_all_rows, to_store
from ._solve.options import Arguments
from ._solve.stream import extend_stream, start_stream
from ._solve.stream_state import EMPTY_STREAM, Outcome, Parameters

_METHODS = "auto", "batch", "stochastic", "minibatch"
_MOST_EPOCHS = 10**7
_SGD_RATES = {
    "constant": "the rate itself, such as learning_rate=0.01",
    "invscaling": "a schedule, such as learning_rate=lambda t: 0.01 / (t + 1) ** 0.25",
    "optimal": 'learning_rate="auto"',
    "adaptive": 'learning_rate="auto"',
}


class ConvergenceWarning(errors.ConvergenceWarning, exceptions.ConvergenceWarning):
    """Caught by a filter for fastgd's warning, or for scikit-learn's."""


class GDRegressor(RegressorMixin, BaseEstimator):
    """Linear regression by gradient descent, which needs no scaling and no tuning.

    It minimises what `sklearn.linear_model.ElasticNet` does::

        ‖X @ coef + intercept - y‖² / 2m + alpha * l1_ratio * ‖coef‖₁
                                         + alpha * (1 - l1_ratio) / 2 * ‖coef‖²

    Parameters
    ----------
    method : {"auto", "batch", "stochastic", "minibatch"}, default "auto"
        Which rows an update takes. "auto" is the quickest to the optimum, which is "batch".
    learning_rate : "auto", float or callable, default "auto"
        As in `fastgd.batch_descent`.
    alpha : float, default 0
        The penalty's strength. `Ridge`'s alpha is m times this one.
    l1_ratio : float, default 0
        L1's share of the penalty, from 0 to 1.
    batch_size : int, default 32
        The rows in an update of "minibatch".
    fit_intercept : bool, default True
    max_iter : int, optional
        The epochs that `fit` runs. By default, it runs until converged.
    tol : float, optional
        Stop `fit` once the gradient's norm is at most this.
    warm_start : bool, default False
        Start `fit` from the last coefficients.
    random_state : int, RandomState or Generator, optional
        For the order of the rows. By default, NumPy's global random state.
    n_jobs : int, optional
        Threads: by default 1, unless a joblib context says otherwise, and -1 for all cores.

    Attributes
    ----------
    coef_ : ndarray of shape (d,)
    intercept_ : float
    n_iter_ : int
        The epochs so far. A `partial_fit` is one.
    loss_curve_ : list of float
        The cost after each of them.
    is_exact_ : bool
        Whether the coefficients aim at the optimum over all rows seen.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (d,)
        Only if X was a frame with text for its column names.

    Examples
    --------
    >>> model = GDRegressor().fit([[1000], [2000], [4000]], [250_000, 400_000, 700_000])
    >>> model.coef_.round(6), round(model.intercept_)
    (array([150.]), 100000)
    """

    _stream: dict[str, Any]

    def __init__(
        self,
        method: str = "auto",
        learning_rate: Rate = "auto",
        alpha: float = 0.0,
        l1_ratio: float = 0.0,
        batch_size: int = 32,
        fit_intercept: bool = True,
        max_iter: int | None = None,
        tol: float | None = None,
        warm_start: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.method = method
        self.learning_rate = learning_rate
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.batch_size = batch_size
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit these rows, forgetting any others. A call that fails changes nothing.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (m, d)
        y : array-like of shape (m,)
        sample_weight : array-like of shape (m,), optional

        Returns
        -------
        self
        """
        given = self._arguments()
        is_warm = check_flag(self.warm_start, "warm_start") and hasattr(self, "coef_")
        draft = self._draft()
        dataset = draft._open(X, y, sample_weight, reset=not is_warm)
        start = self._parameters(dataset.d) if is_warm else None
        outcome = start_stream(dataset, given, start, getattr(self, "_stream", EMPTY_STREAM))
        return self._commit(draft, outcome, [])

    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Take in more rows. A call that fails, or whose weights are all 0, changes nothing.

        Under "auto" the stream is exact: this gives the optimum over all rows seen so far. If
        their running sums grow too large it becomes approximate, and uses self-tuning SGD.
        `is_exact_` says which. At a given rate, a call is one more epoch of a single run.
        Updates start from `coef_` and `intercept_`, which you may set.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (m, d)
        y : array-like of shape (m,)
        sample_weight : array-like of shape (m,), optional

        Returns
        -------
        self
        """
        given = self._arguments()
        state, draft = getattr(self, "_stream", EMPTY_STREAM), self._draft()
        try:
            dataset = draft._open(X, y, sample_weight, reset=state is EMPTY_STREAM)
        except WeightlessError:
            return self
        start = self._parameters(dataset.d) if hasattr(self, "coef_") else None
        outcome = extend_stream(dataset, given, start, state)
        return self._commit(draft, outcome, [] if state is EMPTY_STREAM else self.loss_curve_)

    def predict(self, X: ArrayLike) -> NDArray[np.floating[Any]]:
        """Return ``X @ coef_ + intercept_``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, d)

        Returns
        -------
        ndarray of shape (n,)
        """
        check_is_fitted(self, "coef_")
        X = self._as_matrix(X)
        self._check_columns(X, "no_validation", reset=False)
        n_threads = None if self.n_jobs is None else _count_threads(self.n_jobs)
        intercept = check_vector(self.intercept_, "intercept_", 1, "or be a number").item()
        return predict_linear(X, self.coef_, float(intercept), n_threads)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return R², which for mapped, Dask and device data is summed where the rows are.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (m, d)
        y : array-like of shape (m,)
        sample_weight : array-like of shape (m,), optional

        Returns
        -------
        float
        """
        if not (_is_elsewhere(X) or find_map(X)):
            return super().score(X, y, sample_weight)
        check_is_fitted(self, "coef_")
        dataset = self._open(X, y, sample_weight, reset=False)
        cost = dataset.evaluate(SQUARED, self._parameters(dataset.d).theta(dataset.ones)).cost
        if not np.isfinite(cost):
            dataset.check_values()
        variance = dataset.y_moments()[1]
        return 1 - 2 * cost / variance if variance else float(not cost)

    def drop_stream_state(self) -> Self:
        """Forget the sums that `partial_fit` goes on from, which are large and reveal the data.

        Call it before you share a model. Predictions do not change. A later `partial_fit`
        starts from the coefficients, and is not exact.

        Returns
        -------
        self
        """
        check_is_fitted(self, "_stream")
        kept = {key: self._stream[key] for key in ("epochs", "updates", "seed", "n_rows", "weight")}
        self._stream = EMPTY_STREAM | kept
        return self

    @property
    def penalty(self) -> str | None:
        """The penalty's name in scikit-learn, by which `SelectFromModel` knows a lasso."""
        if not self.alpha:
            return None
        return "l1" if self.l1_ratio == 1 else "elasticnet" if self.l1_ratio else "l2"

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__()
        return state | {"_stream": to_store(state["_stream"])} if "_stream" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_stream" in state and "is_exact_" not in state:  # format 0.2
            stream = from_format_0_2(state["_stream"])
            state = state | {"_stream": stream, "is_exact_": has_all_rows(stream)}
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _draft(self) -> Self:
        """Return a shallow copy, for scikit-learn's checks to write on until the call succeeds."""
        draft = object.__new__(type(self))
        draft.__dict__ = dict(vars(self))
        return draft

    def _arguments(self) -> Arguments:
        if not isinstance(self.method, str) or self.method not in _METHODS:
            raise ValueError(f"method must be one of {_METHODS}, but it is {self.method!r}.")
        if isinstance(self.learning_rate, str) and self.learning_rate in _SGD_RATES:
            raise ValueError(
                f"learning_rate={self.learning_rate!r} is SGDRegressor's. Write "
                f'{_SGD_RATES[self.learning_rate]}, with method="stochastic" for single rows.'
            )
        alpha = check_number(self.alpha, "alpha", zero_is_fine=True)
        l1_ratio = check_number(self.l1_ratio, "l1_ratio", zero_is_fine=True)
        if l1_ratio > 1:
            raise ValueError(f"l1_ratio must be from 0 to 1, but it is {self.l1_ratio!r}.")
        method, rng = "batch" if self.method == "auto" else self.method, self.random_state
        if rng is None or isinstance(rng, np.random.RandomState):
            rng = None if method == "batch" else check_random_state(rng).randint(2**31)
        elif not isinstance(rng, np.random.Generator):
            check_count(rng, "random_state", 0)
        n_epochs = 1 if self.max_iter is None else check_count(self.max_iter, "max_iter", 1)
        if n_epochs > _MOST_EPOCHS and self.tol is None:
            raise ValueError(
                f"Without a tol, all max_iter epochs are run and kept in loss_curve_, so it must "
                f"be at most {_MOST_EPOCHS:,}. Leave it as None to run until converged."
            )
        batch_size = check_count(self.batch_size, "batch_size", 1)
        return Arguments(
            method,
            self.learning_rate,
            n_epochs=self.max_iter,
            tol=self.tol,
            l1=alpha * l1_ratio,
            l2=alpha * (1 - l1_ratio),
            batch_size=batch_size if method == "minibatch" else 1,
            rng=rng,
        )

    def _as_matrix(self, X: Any) -> Any:
        """Return X, converted by scikit-learn only if fastgd cannot read it or name its fault."""
        if is_dask(X) and column_names(X) is None and np.isnan(X.shape[1:]).any():
            return X.copy().compute_chunk_sizes()
        if _is_elsewhere(X):
            is_ours = True
        elif isinstance(X, np.ndarray):
            is_ours = X.ndim == 2 and X.dtype.kind in REAL_KINDS and X.size > 0
        else:
            is_ours = X.ndim == 2 if is_sparse(X) else column_names(X) is not None
        if is_ours:
            return X
        refuse_unreadable(X, "X")
        try:
            X = real_array(X, "X")
        except EncodingError:
            raise
        except (TypeError, ValueError):
            pass  # check_array reports these, in the words that scikit-learn's users expect
        return check_array(X, dtype="numeric", ensure_all_finite=False, estimator=self)

    def _check_columns(self, X: Any, y: Any, reset: bool) -> None:
        """Store or check the columns' number and names. An array skips a slow search for names."""
        if type(X) is np.ndarray and y is not None and not hasattr(self, "feature_names_in_"):
            if reset:
                self.n_features_in_ = X.shape[1]
            if X.shape[1] == getattr(self, "n_features_in_", None):
                return
        validate_data(self, _columns_only(X), y, reset=reset, skip_check_array=True)

    def _open(self, X: Any, y: Any, sample_weight: Any, reset: bool) -> Dataset:
        X = self._as_matrix(X)
        self._check_columns(X, y, reset)
        is_complex = isinstance(y, np.ndarray) and y.dtype.kind == "c"
        is_flat = getattr(y, "ndim", 0) == 1 and not is_complex
        if not (is_flat or _is_elsewhere(X) or _is_elsewhere(y)):
            refuse_unreadable(y, "y")
            y = column_or_1d(real_array(y, "y") if column_names(y) else y, warn=True)
        return open_dataset(X, y, self.fit_intercept, _count_threads(self.n_jobs), sample_weight)

    def _parameters(self, d: int) -> Parameters:
        """Return `coef_` and `intercept_`, which the user may have set."""
        coef = check_vector(self.coef_, "coef_", d, "a value for each column of X")
        intercept = check_vector(getattr(self, "intercept_", 0), "intercept_", 1, "or be a number")
        return Parameters(float_array(coef.reshape(-1)), float(intercept.item()))

    def _commit(self, draft: Self, outcome: Outcome, losses: list[float]) -> Self:
        parameters, state, costs, is_exact, warning = outcome
        if warning:
            warnings.warn(warning, ConvergenceWarning, stacklevel=3)
        self.__dict__ = dict(vars(draft))
        (self.coef_, self.intercept_), self._stream, self.is_exact_ = parameters, state, is_exact
        losses += costs  # in place, or a long stream would take quadratic time
        self.loss_curve_: list[float] = losses
        self.n_iter_ = len(losses)
        return self


def _is_elsewhere(value: Any) -> bool:
    """Return whether scikit-learn would copy or refuse data that fastgd reads where it is."""
    return is_api_array(value) or find_source(value) is not None


def _columns_only(X: Any) -> Any:
    """Return X or, if scikit-learn would fetch it or miss its names, an empty surrogate."""
    if is_arrow_frame(X):
        columns = X.column_names
    elif not _is_elsewhere(X):
        return X
    elif X.ndim != 2:
        raise ValueError("X must have rows and columns. Reshape your data with X.reshape(-1, 1).")
    elif column_names(X) is None:
        return np.empty((0, X.shape[1]))
    else:
        columns = X.columns
    import pandas as pd

    return pd.DataFrame(columns=columns)


def _count_threads(n_jobs: Any) -> int:
    if n_jobs is None:
        return effective_n_jobs(None)
    if not check_count(n_jobs, "n_jobs", -(2**31)):
        raise ValueError("n_jobs must be None, a number of threads or negative, but it is 0.")
    return n_jobs if n_jobs > 0 else max(1, min(check_threads(None), cpu_quota()) + 1 + n_jobs)
