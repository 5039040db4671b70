"""The scikit-learn estimators. Users pickle them, so this module keeps its name."""

from typing import Any, Self

from numpy.typing import ArrayLike

from ._classifier import LinearClassifier
from ._estimator_base import LinearEstimator
from ._input.checks import WeightlessError
from ._labels import check_classes, is_multilabel
from ._model.loss import Loss
from ._model.schedule import Rate
from ._model.update_rule import UpdateRule
from ._regressor import LinearRegressor
from ._solve.least_squares.stream import from_format_0_2, has_all_rows
from .losses import SQUARED


class GDRegressor(LinearRegressor, LinearEstimator):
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
        For the rows' order, and those held out. By default, NumPy's global random state.
    n_jobs : int, optional
        Threads. By default, all usable cores, or one inside a joblib worker. It changes no result.
    loss : str or object from `fastgd.losses`, default "squared"
        "squared", "huber", "quantile", "poisson", "gamma" or, for a y from 0 to 1, "logistic".
        The mean of this loss takes the place of the first term above.
    positive : bool, default False
        Keep the coefficients at 0 or more.
    optimizer : str or object from `fastgd.optimizers`, default "sgd"
        The update rule, as in `fastgd.batch_descent`.
    momentum : float, default 0
        For "sgd", "nesterov" and "rmsprop".
    early_stopping : bool, default False
        Hold some rows out of `fit`, and keep the epoch with the lowest loss on them.
    validation_fraction : float, default 0.1
        The share of the rows to hold out, of those whose weight is not 0.
    n_iter_no_change : int, default 5
        With `early_stopping`, stop after this many epochs without a lower loss.

    Attributes
    ----------
    coef_ : ndarray of shape (d,), or (k, d) for k targets
    intercept_ : float, or ndarray of shape (k,)
    n_iter_ : int
        The epochs so far. A `partial_fit` is one.
    loss_curve_ : list of float
        The cost after each of them.
    validation_curve_ : list of float, or None
        With `early_stopping`, the loss on the held-out rows after each epoch of `fit`.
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
        positive: bool = False,
        optimizer: str | UpdateRule = "sgd",
        momentum: float = 0.0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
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
        self.optimizer = optimizer
        self.momentum = momentum
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.loss = loss
        self.positive = positive

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit these rows, forgetting any others. A call that fails changes nothing.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (m, d)
        y : array-like of shape (m,) or (m, k)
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
        y : array-like of shape (m,) or (m, k)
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

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_stream" in state and "is_exact_" not in state:  # format 0.2
            stream = from_format_0_2(state["_stream"])
            state = state | {"_stream": stream, "is_exact_": has_all_rows(stream)}
        fitted = {"loss_": SQUARED} if "_stream" in state else {}
        super().__setstate__({"loss": "squared", **fitted, **state})


class GDClassifier(LinearClassifier, LinearEstimator):
    """A linear classifier by gradient descent, which needs no scaling or tuning.

    With y as each row's place among the classes, it minimises::

        mean(loss(X @ coef + intercept, y)) + alpha * l1_ratio * ‖coef‖₁
                                            + alpha * (1 - l1_ratio) / 2 * ‖coef‖²

    Parameters
    ----------
    loss : {"logistic", "hinge", "squared_hinge"}, default "logistic"
        Logistic regression, or a linear support vector machine. Past two classes, "logistic" is
        softmax, and a hinge fits each class against the rest. A multi-label y has a fit for each
        label.
    alpha : float, default 1e-4
        The penalty's strength, which is `LogisticRegression`'s alpha over the number of rows.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows. "balanced" gives each the same total weight.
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
        For the rows' order, and those held out. By default, NumPy's global random state.
    n_jobs : int, optional
        Threads. By default, all usable cores, or one inside a joblib worker. It changes no result.
    positive : bool, default False
        Keep the coefficients at 0 or more.
    optimizer : str or object from `fastgd.optimizers`, default "sgd"
        The update rule, as in `fastgd.batch_descent`.
    momentum : float, default 0
        For "sgd", "nesterov" and "rmsprop".
    early_stopping : bool, default False
        Hold some rows out of `fit`, and keep the epoch with the lowest loss on them.
    validation_fraction : float, default 0.1
        The share of the rows to hold out, of those whose weight is not 0.
    n_iter_no_change : int, default 5
        With `early_stopping`, stop after this many epochs without a lower loss.

    Attributes
    ----------
    classes_ : ndarray of shape (k,)
    multilabel_ : bool
        Whether y had a column of 0 and 1 for each class.
    coef_ : ndarray of shape (k, d), or (1, d) for two classes
    intercept_ : ndarray of shape (k,), or (1,) for two classes
    n_iter_ : int
        The epochs so far. A `partial_fit` is one.
    loss_curve_ : list of float
        The cost after each of them.
    validation_curve_ : list of float, or None
        With `early_stopping`, the loss on the held-out rows after each epoch of `fit`.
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
        positive: bool = False,
        optimizer: str | UpdateRule = "sgd",
        momentum: float = 0.0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
    ) -> None:
        self.loss = loss
        self.positive = positive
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
        self.optimizer = optimizer
        self.momentum = momentum
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit these rows, forgetting any others. A call that fails changes nothing.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (m, d)
        y : array-like of shape (m,) or (m, k)
            Labels of any kind or, if a row can have several, a column of 0 and 1 for each.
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
        y : array-like of shape (m,) or (m, k)
            It may lack some of the classes.
        classes : array-like of shape (k,), optional
            All the labels. The first call needs them, unless y is multi-label.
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
        if classes is not None or hasattr(self, "classes_") or not is_multilabel(y):
            classes = check_classes(classes, getattr(self, "classes_", None))
        try:
            dataset = draft._read(X, y, sample_weight, classes, not hasattr(self, "_stream"))
        except WeightlessError:
            return self
        return self._partial_fit(draft, dataset, given)
