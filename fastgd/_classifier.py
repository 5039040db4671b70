"""What the classifiers share: reading labels, predicting and scoring."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from ._data.dataset import Dataset
from ._data.outputs import MultiOutput
from ._data.predict import map_scores
from ._input.checks import fetched
from ._input.convert import Array, is_dask, real_array
from ._input.sparse import is_sparse
from ._labels import encode_labels, one_against_rest, weigh_classes
from ._linear_model import LinearModel
from ._model.loss import library
from ._solve.stream_state import Parameters
from .losses import Hinge, Logistic, Softmax, SquaredHinge, check_loss


def _has_probabilities(model: LinearClassifier) -> bool:
    if model.loss not in ("logistic", "softmax", Logistic(), Softmax()):
        raise AttributeError(f'Only loss="logistic" gives probabilities, not {model.loss!r}.')
    return True


class LinearClassifier(ClassifierMixin, LinearModel):
    class_weight: Any
    multilabel_ = False
    _indicator_dtype: str | None = None  # that of a multi-label y

    def decision_function(self, X: ArrayLike) -> NDArray[np.floating[Any]]:
        """Return ``X @ coef_.T + intercept_``. Of two classes, the second has a score above 0.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, d)

        Returns
        -------
        ndarray of shape (n, k), or (n,) for two classes
        """
        return self._scores(X)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return each row's class or, if y was multi-label, a 0 or 1 for each class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, d)

        Returns
        -------
        ndarray of shape (n,) or (n, k)
            A lazy array for Dask, and otherwise NumPy's, since a device cannot hold every label.
        """
        z = self._scores(X)
        choose = partial(_choose_class, self.classes_, self._indicator_dtype)
        return map_scores(choose, z if is_dask(z) else fetched(z))

    @available_if(_has_probabilities)
    def predict_proba(self, X: ArrayLike) -> NDArray[np.floating[Any]]:
        """Return the probability of each of `classes_`. It needs the logistic loss.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, d)

        Returns
        -------
        ndarray of shape (n, k)
        """
        return map_scores(partial(_probabilities, self.multilabel_), self._scores(X))

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: ArrayLike) -> NDArray[np.floating[Any]]:
        """Return the logarithm of `predict_proba`, which is finite even where that rounds to 0.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, d)

        Returns
        -------
        ndarray of shape (n, k)
        """
        return map_scores(partial(_log_probabilities, self.multilabel_), self._scores(X))

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the weighted share of rows whose class is predicted.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (m, d)
        y : array-like of shape (m,) or (m, k)
        sample_weight : array-like of shape (m,), optional

        Returns
        -------
        float
        """
        predicted, weights = fetched(self.predict(X)), fetched(sample_weight)
        y = y if is_sparse(y) or not self.multilabel_ else real_array(fetched(y), "y")
        return float(accuracy_score(fetched(y), predicted, sample_weight=weights))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _check_loss(self) -> None:
        if not isinstance(
            check_loss(self.loss, is_auto=True), Logistic | Softmax | Hinge | SquaredHinge
        ):
            raise ValueError(
                f'loss must be "logistic", "hinge" or "squared_hinge", but it is {self.loss!r}.'
            )

    def _loss_for_data(self) -> Any:
        if not isinstance(check_loss(self.loss), Logistic | Softmax):
            return self.loss
        is_softmax = len(self.classes_) > 2 and not self.multilabel_
        return Softmax() if is_softmax else Logistic()

    def _store(self, parameters: Parameters) -> None:
        coef, intercept = parameters
        self.coef_ = np.ascontiguousarray(np.atleast_2d(coef.T))
        self.intercept_ = np.atleast_1d(intercept)

    def _read(
        self, X: Any, y: Any, sample_weight: Any, classes: Array | None, reset: bool
    ) -> Dataset:
        X = self._as_matrix(X)
        self._check_columns(X, y, reset)
        labels = encode_labels(y, classes)
        dtype, k = labels.indicator_dtype, len(labels.classes)
        if classes is not None and not reset and (dtype is not None) != self.multilabel_:
            raise ValueError("y must be multi-label in all calls of partial_fit, or in none.")
        self.classes_, self.multilabel_ = labels.classes, dtype is not None
        self._indicator_dtype = None if dtype is None else dtype.name
        weights = weigh_classes(self.class_weight, labels, sample_weight)
        if self.multilabel_ or k == 2:
            return self._open(X, labels.y, weights)
        if isinstance(check_loss(self.loss), Logistic | Softmax):
            return MultiOutput(self._open(X, labels.y, weights), k)
        return self._open(X, one_against_rest(labels), weights)


def _choose_class(classes: Array, indicator_dtype: str | None, z: Array) -> Array:
    if indicator_dtype:
        return (z > 0).astype(indicator_dtype)
    return classes[(z > 0).astype(np.intp) if z.ndim == 1 else z.argmax(axis=1)]


def _probabilities(is_multilabel: bool, z: Any) -> Any:
    if z.ndim == 2:
        return (Logistic() if is_multilabel else Softmax()).predict(z)
    return library(z).stack([Logistic().predict(-z), Logistic().predict(z)], axis=1)


def _log_probabilities(is_multilabel: bool, z: Any) -> Any:
    xp = library(z)
    if z.ndim == 1:
        return -xp.stack([Logistic().value(z, 0), Logistic().value(-z, 0)], axis=1)
    if is_multilabel:
        return -Logistic().value(-z, 0)
    shifted = z - xp.max(z, axis=1, keepdims=True)
    return shifted - xp.log(xp.sum(xp.exp(shifted), axis=1, keepdims=True))
