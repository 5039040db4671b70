"""The scikit-learn estimators. Users pickle them, so this module keeps its name."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import exceptions
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from . import errors
from ._data.dataset import Dataset
from ._data.predict import inverse_link, map_scores
from ._estimator_base import LinearEstimator, is_elsewhere
from ._input.checks import WeightlessError, fetched
from ._input.convert import Array, find_map, is_dask, real_array, refuse_unreadable
from ._input.frames import column_names
from ._labels import check_classes, encode_labels, weigh_classes
from ._model.loss import Loss, library
from ._model.schedule import Rate
from ._solve.least_squares.stream import from_format_0_2, has_all_rows
from ._solve.options import Arguments
from ._solve.stream_state import Parameters
from .losses import SQUARED, Hinge, Logistic, SquaredHinge, check_loss


class ConvergenceWarning(errors.ConvergenceWarning, exceptions.ConvergenceWarning):
    """Caught by a filter for fastgd's warning, or for scikit-learn's."""


class GDRegressor(RegressorMixin, LinearEstimator):
    """Linear regression by gradient descent, which needs no scaling and no tuning.

    Under the default loss it minimises what `sklearn.linear_model.ElasticNet` does::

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
    loss : str or object from `fastgd.losses`, default "squared"
        "squared", "huber", "quantile", "poisson", "gamma" or, for a y from 0 to 1, "logistic".
        The mean of this loss takes the place of the first term above.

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
    loss_ : object from `fastgd.losses`
        The loss, with any delta that was chosen.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (d,)
        Only if X was a frame with text for its column names.

    Examples
    --------
    >>> model = GDRegressor().fit([[1000], [2000], [4000]], [250_000, 400_000, 700_000])
    >>> model.coef_.round(6), round(model.intercept_)
    (array([150.]), 100000)
    """

    _warning = ConvergenceWarning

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
        loss: str | Loss = "squared",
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
        self.loss = loss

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
        given, draft = self._arguments(), self._draft()
        return self._fit(draft, draft._read(X, y, sample_weight, reset=not self._is_warm()), given)

    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Take in more rows. A call that fails, or whose weights are all 0, changes nothing.

        Under "auto" it needs no scaling. `is_exact_` says whether it gives the optimum over all
        rows seen so far, as it does for the squared loss unless XᵀX is too large. At a given rate,
        a call is one more epoch of a single run. Updates start from `coef_` and `intercept_`,
        which you may set.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (m, d)
        y : array-like of shape (m,)
        sample_weight : array-like of shape (m,), optional

        Returns
        -------
        self
        """
        given, draft = self._arguments(), self._draft()
        try:
            dataset = draft._read(X, y, sample_weight, reset=not hasattr(self, "_stream"))
        except WeightlessError:
            return self
        return self._partial_fit(draft, dataset, given)

    def predict(self, X: ArrayLike) -> NDArray[np.floating[Any]]:
        """Return ``z = X @ coef_ + intercept_`` or, if the loss has a link, the mean for that z.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, d)

        Returns
        -------
        ndarray of shape (n,)
        """
        return inverse_link(self._fitted_loss(), self._scores(X))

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
        if not (is_elsewhere(X) or find_map(X)):
            return super().score(X, y, sample_weight)
        check_is_fitted(self, "coef_")
        dataset, loss = self._read(X, y, sample_weight, reset=False), self._fitted_loss()
        theta = self._parameters(dataset.d).theta(dataset.ones)
        if loss.is_identity:
            error = 2 * dataset.evaluate(SQUARED, theta).cost
        else:
            sums = dataset.reduce_predictions(partial(_squared_errors, loss), operator.add, theta)
            error = float(sums[0] / sums[1])
        if not np.isfinite(error):
            dataset.check_values()
        variance = dataset.y_moments()[1]
        return 1 - error / variance if variance else float(not error)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_stream" in state and "is_exact_" not in state:  # format 0.2
            stream = from_format_0_2(state["_stream"])
            state = state | {"_stream": stream, "is_exact_": has_all_rows(stream)}
        fitted = {"loss_": SQUARED} if "_stream" in state else {}
        super().__setstate__({"loss": "squared", **fitted, **state})

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        name = self.loss if isinstance(self.loss, str) else getattr(self.loss, "name", None)
        tags.target_tags.positive_only = name in ("poisson", "gamma", "tweedie")
        return tags

    def _fitted_loss(self) -> Loss:
        return getattr(self, "loss_", None) or check_loss(self.loss, is_auto=True)

    def _arguments(self) -> Arguments:
        if isinstance(check_loss(self.loss, is_auto=True), Hinge | SquaredHinge):
            raise ValueError(f"loss={self.loss!r} is for classes. Use GDClassifier.")
        return super()._arguments()

    def _read(self, X: Any, y: Any, sample_weight: Any, reset: bool) -> Dataset:
        X = self._as_matrix(X)
        self._check_columns(X, y, reset)
        is_complex = isinstance(y, np.ndarray) and y.dtype.kind == "c"
        is_flat = getattr(y, "ndim", 0) == 1 and not is_complex
        if not (is_flat or is_elsewhere(X) or is_elsewhere(y)):
            refuse_unreadable(y, "y")
            y = column_or_1d(real_array(y, "y") if column_names(y) else y, warn=True)
        return self._open(X, y, sample_weight)


def _squared_errors(loss: Loss, z: Array, y: Array, weights: Array | None) -> Array:
    """Return the weighted sum of the predictions' squared errors, and the sum of the weights."""
    weights = np.ones(len(y)) if weights is None else weights
    return np.array([weights @ (loss.predict(z) - y) ** 2, weights.sum()])


def _has_probabilities(model: GDClassifier) -> bool:
    if model.loss not in ("logistic", Logistic()):
        raise AttributeError(f'Only loss="logistic" gives probabilities, not {model.loss!r}.')
    return True


class GDClassifier(ClassifierMixin, LinearEstimator):
    """A linear classifier of two classes by gradient descent, which needs no scaling or tuning.

    With y as 0 for the first class and 1 for the second, it minimises::

        mean(loss(X @ coef + intercept, y)) + alpha * l1_ratio * ‖coef‖₁
                                            + alpha * (1 - l1_ratio) / 2 * ‖coef‖²

    Parameters
    ----------
    loss : {"logistic", "hinge", "squared_hinge"}, default "logistic"
        Logistic regression, or a linear support vector machine.
    alpha : float, default 1e-4
        The penalty's strength, which is ``1 / (C * m)`` for `LogisticRegression`'s C.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows. "balanced" gives both the same total weight.
    method : {"auto", "batch", "stochastic", "minibatch"}, default "auto"
        Which rows an update takes. "auto" is the quickest to the optimum, which is "batch".
    learning_rate : "auto", float or callable, default "auto"
        As in `fastgd.batch_descent`.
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
    classes_ : ndarray of shape (2,)
    coef_ : ndarray of shape (1, d)
    intercept_ : ndarray of shape (1,)
    n_iter_ : int
        The epochs so far. A `partial_fit` is one.
    loss_curve_ : list of float
        The cost after each of them.
    is_exact_ : bool
        Whether the coefficients aim at the optimum over all rows seen.
    loss_ : object from `fastgd.losses`
        The loss that was fitted.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (d,)
        Only if X was a frame with text for its column names.

    Examples
    --------
    >>> model = GDClassifier().fit([[1000], [2000], [3000], [4000]], ["no", "yes", "no", "yes"])
    >>> model.predict([[0], [5000]]).tolist()
    ['no', 'yes']
    """

    _warning = ConvergenceWarning

    def __init__(
        self,
        loss: str | Loss = "logistic",
        *,
        alpha: float = 1e-4,
        class_weight: Any = None,
        method: str = "auto",
        learning_rate: Rate = "auto",
        l1_ratio: float = 0.0,
        batch_size: int = 32,
        fit_intercept: bool = True,
        max_iter: int | None = None,
        tol: float | None = None,
        warm_start: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.loss = loss
        self.class_weight = class_weight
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
            Labels of any kind, of two classes.
        sample_weight : array-like of shape (m,), optional

        Returns
        -------
        self
        """
        given, draft = self._arguments(), self._draft()
        return self._fit(draft, draft._read(X, y, sample_weight, None, not self._is_warm()), given)

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Take in more rows. A call that fails, or whose weights are all 0, changes nothing.

        Under "auto" it needs no scaling. `is_exact_` says whether it gives the optimum over all
        rows seen so far. At a given rate, a call is one more epoch of a single run.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (m, d)
        y : array-like of shape (m,)
            It may lack one of the classes.
        classes : array-like of shape (2,), optional
            Both labels. The first call needs them.
        sample_weight : array-like of shape (m,), optional

        Returns
        -------
        self
        """
        given, draft = self._arguments(), self._draft()
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            raise ValueError(
                'class_weight="balanced" needs all rows at once. For partial_fit, pass a dict, '
                "as from sklearn.utils.class_weight.compute_class_weight on a sample."
            )
        classes = check_classes(classes, getattr(self, "classes_", None))
        try:
            dataset = draft._read(X, y, sample_weight, classes, not hasattr(self, "_stream"))
        except WeightlessError:
            return self
        return self._partial_fit(draft, dataset, given)

    def decision_function(self, X: ArrayLike) -> NDArray[np.floating[Any]]:
        """Return ``X @ coef_[0] + intercept_``, which is above 0 for the second class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, d)

        Returns
        -------
        ndarray of shape (n,)
        """
        return self._scores(X)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return each row's class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, d)

        Returns
        -------
        ndarray of shape (n,)
            A lazy array for Dask, and otherwise NumPy's, since a device cannot hold every label.
        """
        z = self._scores(X)
        return map_scores(partial(_choose_class, self.classes_), z if is_dask(z) else fetched(z))

    @available_if(_has_probabilities)
    def predict_proba(self, X: ArrayLike) -> NDArray[np.floating[Any]]:
        """Return the probability of each of `classes_`. It needs the logistic loss.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, d)

        Returns
        -------
        ndarray of shape (n, 2)
        """
        return map_scores(_probabilities, self._scores(X))

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: ArrayLike) -> NDArray[np.floating[Any]]:
        """Return the logarithm of `predict_proba`, which is finite even where that rounds to 0.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, d)

        Returns
        -------
        ndarray of shape (n, 2)
        """
        return map_scores(_log_probabilities, self._scores(X))

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the weighted share of rows whose class is predicted.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (m, d)
        y : array-like of shape (m,)
        sample_weight : array-like of shape (m,), optional

        Returns
        -------
        float
        """
        predicted, weights = fetched(self.predict(X)), fetched(sample_weight)
        return float(accuracy_score(fetched(y), predicted, sample_weight=weights))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _arguments(self) -> Arguments:
        if not isinstance(check_loss(self.loss, is_auto=True), Logistic | Hinge | SquaredHinge):
            raise ValueError(
                f'loss must be "logistic", "hinge" or "squared_hinge", but it is {self.loss!r}.'
            )
        return super()._arguments()

    def _store(self, parameters: Parameters) -> None:
        coef, intercept = parameters
        self.coef_, self.intercept_ = coef[np.newaxis], np.array([intercept])

    def _read(
        self, X: Any, y: Any, sample_weight: Any, classes: Array | None, reset: bool
    ) -> Dataset:
        X = self._as_matrix(X)
        self._check_columns(X, y, reset)
        self.classes_, y = encode_labels(y, classes)
        return self._open(X, y, weigh_classes(self.class_weight, self.classes_, y, sample_weight))


def _choose_class(classes: Array, z: Array) -> Array:
    return classes[(z > 0).astype(np.intp)]


def _probabilities(z: Any) -> Any:
    return library(z).stack([Logistic().predict(-z), Logistic().predict(z)], axis=1)


def _log_probabilities(z: Any) -> Any:
    return -library(z).stack([Logistic().value(z, 0), Logistic().value(-z, 0)], axis=1)
