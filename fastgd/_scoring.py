"""A scikit-learn scorer, applied to many thetas on each fold's test rows."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.metrics import check_scoring
from sklearn.utils import _safe_indexing
lazy import pandas as pd

from ._data.dataset import Dataset
from ._data.sources import find_source
from ._input.checks import fetched
from ._input.convert import Array, is_dask
from ._input.sparse import is_sparse
from ._linear_model import LinearModel, is_elsewhere
from ._solve.stream_state import Parameters


def in_memory(y: Any) -> Any:
    y = y.toarray() if is_sparse(y) else fetched(y)
    return y if hasattr(y, "shape") else np.asarray(y)


class FoldScorer:
    """A fold on which the scorer is undefined scores NaN, as in `GridSearchCV`."""

    error: ValueError | None = None
    ignores_weights = False

    def __init__(self, model: Any, dataset: Dataset, X: Any, y: Any, sample_weight: Any) -> None:
        self.scorer, self.dataset = check_scoring(model, model.scoring), dataset
        self.model: LinearModel = model._draft()
        self.X, self.y, self.weights = X.tocsr() if is_sparse(X) else X, in_memory(y), None
        if sample_weight is not None:
            self.weights = np.full(dataset.m, np.ravel(fetched(sample_weight)), float)

    def __call__(self, rows: Array) -> Callable[[Array], Array]:
        held_out = self._take(rows, None if self.weights is None else self.weights[rows])

        def score_all(thetas: Array) -> Array:
            nonlocal held_out
            try:
                try:
                    return np.array([self._score(theta, *held_out) for theta in thetas])
                except ValueError:
                    if not hasattr(self.model, "classes_") or np.ndim(self.y) > 1:
                        raise
                    held_out = self._with_every_class(rows)
                    return np.array([self._score(theta, *held_out) for theta in thetas])
            except ValueError as error:
                self.error = error
                return np.full(len(thetas), np.nan)

        return score_all

    def report(self, is_fatal: bool) -> None:
        if self.error and is_fatal:
            raise ValueError(f"scoring failed on every fold: {self.error}") from self.error
        if self.error:
            warnings.warn(
                f"scoring failed on a fold, which is left out: {self.error}", stacklevel=4
            )
        if self.ignores_weights and self.weights is not None:
            warnings.warn("scoring takes no sample_weight, so scores are unweighted.", stacklevel=4)

    def _with_every_class(self, rows: Array) -> tuple[Any, Any, Array | None]:
        """Add a row of weight 0 for each class, since the log loss refuses rows that lack one."""
        joined = np.union1d(rows, np.unique(np.asarray(self.y), return_index=True)[1])
        weights = np.bincount(np.searchsorted(joined, rows), minlength=len(joined)) * 1.0
        return self._take(
            joined, weights if self.weights is None else weights * self.weights[joined]
        )

    def _take(self, rows: Array, weights: Array | None) -> tuple[Any, Any, Array | None]:
        """Rows are fetched to main memory, since they are predicted once for each alpha."""
        X, source = self.X, find_source(self.X)
        if is_dask(X) and hasattr(X, "to_dask_array"):
            some = pd.DataFrame(X.to_dask_array(lengths=True)[rows].compute(), columns=X.columns)
        elif is_elsewhere(X):
            some = fetched(
                source.select_rows(X, np.zeros(self.dataset.m), rows)[0] if source else X[rows]
            )
        else:
            some = _safe_indexing(X if hasattr(X, "shape") else np.asarray(X), rows)
        return some, _safe_indexing(self.y, rows), weights

    def _score(self, theta: Array, X: Any, y: Any, weights: Array | None) -> float:
        self.model._store(Parameters.of(theta.reshape(self.dataset.shape), self.dataset.ones))
        if weights is not None and not self.ignores_weights:
            try:
                return float(self.scorer(self.model, X, y, sample_weight=weights))
            except TypeError as error:
                if "sample_weight" not in str(error):
                    raise
                self.ignores_weights = True
        if weights is not None and not weights.all():
            rows = np.flatnonzero(weights)
            X, y = _safe_indexing(X, rows), _safe_indexing(y, rows)
        return float(self.scorer(self.model, X, y))
