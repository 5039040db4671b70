"""What all the estimators share: reading X in scikit-learn's way, and holding coefficients."""

from typing import Any, Self

import numpy as np
from joblib.parallel import get_active_backend
from sklearn import exceptions
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data
lazy import pandas as pd

from . import errors
from ._data.dataset import Dataset
from ._data.passes import check_threads
from ._data.predict import predict_linear
from ._data.sources import find_source, open_dataset
from ._input.array_api import is_api_array
from ._input.checks import check_count, check_vector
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
from ._solve.stream_state import Parameters


class ConvergenceWarning(errors.ConvergenceWarning, exceptions.ConvergenceWarning):
    """Caught by a filter for fastgd's warning, or for scikit-learn's."""


class LinearModel(BaseEstimator):
    fit_intercept: bool
    n_jobs: int | None
    loss: Any
    positive: bool
    coef_: Any
    intercept_: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _draft(self) -> Self:
        """Return a shallow copy, for scikit-learn's checks to write on until the call succeeds."""
        draft = object.__new__(type(self))
        draft.__dict__ = dict(vars(self))
        return draft

    def _check_loss(self) -> None:
        """Raise unless `loss` suits this kind of estimator."""
        raise NotImplementedError

    def _loss_for_data(self) -> Any:
        """Return the loss for the rows that were last read."""
        return self.loss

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
        except TypeError, ValueError:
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
        n_threads = _count_threads(self.n_jobs)
        shape = np.shape(self.coef_)
        if len(shape) == 2 and shape[0] > 1 and shape[1] == X.shape[1]:
            return predict_linear(X, *self._parameters(shape[1], shape[0]), n_threads)
        return predict_linear(X, self.coef_, self._intercept(), n_threads)

    def _intercept(self) -> float:
        return float(
            check_vector(getattr(self, "intercept_", 0), "intercept_", 1, "or be a number").item()
        )

    def _parameters(self, d: int, k: int) -> Parameters:
        """Return `coef_` and `intercept_`, which the user may have set, for k outputs."""
        shape = np.shape(self.coef_)
        if shape != (k, d) and (k > 1 or (len(shape) == 2 and shape[0] > 1 and shape[1] == d > 1)):
            raise ValueError(
                f"coef_ has shape {shape}, but this data has {d} columns and needs {k} outputs, "
                "one for each target or class."
            )
        if k == 1:
            coef = self.coef_[0] if shape == (1, d) else self.coef_
            coef = check_vector(coef, "coef_", d, "a value for each column of X")
            return Parameters(float_array(coef.reshape(-1)), self._intercept())
        intercept = real_array(getattr(self, "intercept_", 0), "intercept_")
        intercept = np.full(k, intercept) if intercept.ndim == 0 else intercept
        intercept = check_vector(intercept, "intercept_", k, "a value for each row of coef_")
        return Parameters(float_array(real_array(self.coef_, "coef_").T), intercept.reshape(-1))

    def _store(self, parameters: Parameters) -> None:
        self.coef_, self.intercept_ = np.ascontiguousarray(parameters.coef.T), parameters.intercept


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
    return pd.DataFrame(columns=columns)


def _count_threads(n_jobs: Any) -> int:
    if n_jobs is None:
        backend, configured = get_active_backend()
        if backend.nesting_level:  # in one of joblib's workers, whose siblings use the other cores
            return 1
        n_jobs = configured or -1
    if not check_count(n_jobs, "n_jobs", -(2**31)):
        raise ValueError("n_jobs must be None, a number of threads or negative, but it is 0.")
    return n_jobs if n_jobs > 0 else max(1, min(check_threads(None), cpu_quota()) + 1 + n_jobs)
