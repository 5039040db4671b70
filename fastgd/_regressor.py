"""What the regressors share: reading y, predicting and scoring."""

import operator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.validation import check_is_fitted

from ._data.dataset import Dataset
from ._data.predict import inverse_link
from ._input.convert import Array, find_map, real_array, refuse_unreadable
from ._input.frames import column_names
from ._input.sparse import is_sparse
from ._linear_model import LinearModel, is_elsewhere
from ._model.loss import Loss
from .losses import SQUARED, Hinge, Softmax, SquaredHinge, check_loss


class LinearRegressor(RegressorMixin, LinearModel):
    def predict(self, X: ArrayLike) -> NDArray[np.floating[Any]]:
        """Return ``z = X @ coef_.T + intercept_`` or, if the loss has a link, the mean for it.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, d)

        Returns
        -------
        ndarray of shape (n,), or (n, k) for k targets
        """
        return inverse_link(self._fitted_loss(), self._scores(X))

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return R², which for mapped, Dask and device data is summed where the rows are.

        For several targets, it is the mean of theirs.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (m, d)
        y : array-like of shape (m,) or (m, k)
        sample_weight : array-like of shape (m,), optional

        Returns
        -------
        float
        """
        if not (is_elsewhere(X) or find_map(X)):
            return super().score(X, y, sample_weight)
        check_is_fitted(self, "coef_")
        dataset, loss = self._read(X, y, sample_weight, reset=False), self._fitted_loss()
        theta = self._parameters(dataset.d, dataset.n_outputs).theta(dataset.ones)
        if loss.is_identity and dataset.n_outputs == 1:
            errors = np.array([2 * dataset.evaluate(SQUARED, theta).cost])
        else:
            sums = dataset.reduce_predictions(partial(_squared_errors, loss), operator.add, theta)
            errors = sums[:-1] / sums[-1]
        if not np.isfinite(errors).all():
            dataset.check_values()
        pairs = zip(errors, np.ravel(dataset.y_moments()[1]), strict=True)
        return float(
            np.mean([1 - error / spread if spread else not error for error, spread in pairs])
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        name = self.loss if isinstance(self.loss, str) else getattr(self.loss, "name", None)
        tags.target_tags.positive_only = name in ("poisson", "gamma", "tweedie")
        # These take several targets too, but scikit-learn's check of that passes negative ones.
        tags.target_tags.multi_output = not tags.target_tags.positive_only
        return tags

    def _fitted_loss(self) -> Loss:
        return getattr(self, "loss_", None) or check_loss(self.loss, is_auto=True)

    def _check_loss(self) -> None:
        if isinstance(check_loss(self.loss, is_auto=True), Hinge | SquaredHinge | Softmax):
            raise ValueError(f"loss={self.loss!r} is for classes. Use GDClassifier.")

    def _read(self, X: Any, y: Any, sample_weight: Any, reset: bool) -> Dataset:
        X = self._as_matrix(X)
        self._check_columns(X, y, reset)
        is_complex = isinstance(y, np.ndarray) and y.dtype.kind == "c"
        is_flat = getattr(y, "ndim", 0) == 1 and not is_complex
        if not (is_flat or is_elsewhere(X) or is_elsewhere(y)):
            refuse_unreadable(y, "y")
            y = real_array(y, "y") if column_names(y) or is_sparse(y) else y
            shape = np.asarray(y).shape
            y = (
                y
                if len(shape) == 2 and shape[1] > 1 and not is_complex
                else column_or_1d(y, warn=True)
            )
        return self._open(X, y, sample_weight)


def _squared_errors(loss: Loss, z: Array, y: Array, weights: Array | None) -> Array:
    """Return each target's weighted sum of squared errors, and then the sum of the weights."""
    weights = np.ones(len(y)) if weights is None else weights
    return np.append(weights @ (loss.predict(z) - y) ** 2, weights.sum())
