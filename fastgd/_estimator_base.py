"""What `GDRegressor` and `GDClassifier` share: scikit-learn's conventions around a stream."""

import warnings
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from ._data.dataset import Dataset
from ._data.passes import check_threads
from ._data.predict import predict_linear
from ._data.sources import find_source, open_dataset
from ._input.array_api import is_api_array
from ._input.checks import check_count, check_flag, check_number, check_vector
from ._input.convert import (
    EncodingError,
    float_array,
    is_dask,
    real_array,
    refuse_unreadable,
)
from ._input.frames import REAL_KINDS, column_names, is_arrow_frame
from ._input.sparse import is_sparse
from ._kernels.runtime.limits import cpu_quota
from ._model.schedule import Rate
from ._solve.least_squares.stream import to_store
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


class LinearEstimator(BaseEstimator):
    """A subclass has the parameters, and says how it stores and reads its coefficients."""

    method: str
    learning_rate: Rate
    alpha: float
    l1_ratio: float
    batch_size: int
    fit_intercept: bool
    max_iter: int | None
    tol: float | None
    warm_start: bool
    random_state: Any
    n_jobs: int | None
    loss: Any
    coef_: Any
    intercept_: Any
    _stream: dict[str, Any]
    _warning: type[Warning]

    def drop_stream_state(self) -> Self:
        """Forget what `partial_fit` goes on from, which is large and reveals the data.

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
            loss=self.loss,
        )

    def _as_matrix(self, X: Any) -> Any:
        """Return X, converted by scikit-learn only if fastgd cannot read it or name its fault."""
        if is_dask(X) and column_names(X) is None and np.isnan(X.shape[1:]).any():
            return X.copy().compute_chunk_sizes()
        if is_elsewhere(X):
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

    def _open(self, X: Any, y: Any, sample_weight: Any) -> Dataset:
        return open_dataset(X, y, self.fit_intercept, _count_threads(self.n_jobs), sample_weight)

    def _scores(self, X: Any) -> Any:
        """Return X @ coef + intercept."""
        check_is_fitted(self, "coef_")
        X = self._as_matrix(X)
        self._check_columns(X, "no_validation", reset=False)
        n_threads = None if self.n_jobs is None else _count_threads(self.n_jobs)
        return predict_linear(X, self.coef_, self._intercept(), n_threads)

    def _intercept(self) -> float:
        return float(
            check_vector(getattr(self, "intercept_", 0), "intercept_", 1, "or be a number").item()
        )

    def _parameters(self, d: int) -> Parameters:
        """Return `coef_` and `intercept_`, which the user may have set."""
        coef = self.coef_[0] if np.shape(self.coef_) == (1, d) else self.coef_
        coef = check_vector(coef, "coef_", d, "a value for each column of X")
        return Parameters(float_array(coef.reshape(-1)), self._intercept())

    def _is_warm(self) -> bool:
        return check_flag(self.warm_start, "warm_start") and hasattr(self, "coef_")

    def _fit(self, draft: Self, dataset: Dataset, given: Arguments) -> Self:
        start = self._parameters(dataset.d) if self._is_warm() else None
        outcome = start_stream(dataset, given, start, getattr(self, "_stream", EMPTY_STREAM))
        return self._commit(draft, outcome, [])

    def _partial_fit(self, draft: Self, dataset: Dataset, given: Arguments) -> Self:
        state = getattr(self, "_stream", EMPTY_STREAM)
        start = self._parameters(dataset.d) if hasattr(self, "coef_") else None
        outcome = extend_stream(dataset, given, start, state)
        return self._commit(draft, outcome, [] if state is EMPTY_STREAM else self.loss_curve_)

    def _store(self, parameters: Parameters) -> None:
        self.coef_, self.intercept_ = parameters

    def _commit(self, draft: Self, outcome: Outcome, costs: list[float]) -> Self:
        if outcome.warning:
            warnings.warn(outcome.warning, self._warning, stacklevel=4)
        self.__dict__ = dict(vars(draft))
        self._store(outcome.parameters)
        self._stream, self.is_exact_, self.loss_ = outcome.state, outcome.is_exact, outcome.loss
        costs += outcome.costs  # in place, or a long stream would take quadratic time
        self.loss_curve_: list[float] = costs
        self.n_iter_ = len(costs)
        return self


def is_elsewhere(value: Any) -> bool:
    """Return whether scikit-learn would copy or refuse data that fastgd reads where it is."""
    return is_api_array(value) or find_source(value) is not None


def _columns_only(X: Any) -> Any:
    """Return X or, if scikit-learn would fetch it or miss its names, an empty surrogate."""
    if is_arrow_frame(X):
        columns = X.column_names
    elif not is_elsewhere(X):
        return X
    elif len(X.shape) != 2:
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
