"""The estimators that choose their penalty by cross-validation.

Users pickle them, so this module keeps its name.
"""

from typing import Any, Self

from numpy.typing import ArrayLike

from ._classifier import LinearClassifier
from ._model.loss import Loss
from ._regressor import LinearRegressor
from ._search import PenaltySearch, with_search_docs


@with_search_docs
class GDRegressorCV(LinearRegressor, PenaltySearch):
    """`GDRegressor`, with the `alpha` and `l1_ratio` that do best on held-out rows.

    Under the squared loss, with up to 2,048 columns, all folds and alphas share one pass over X.

    Parameters
    ----------
    {search}
    loss : str or object from `fastgd.losses`, default "squared"
        As in `GDRegressor`.
    {options}

    Attributes
    ----------
    {attributes}
    coef_ : ndarray of shape (d,), or (k, d) for k targets
    intercept_ : float, or ndarray of shape (k,)

    Examples
    --------
    >>> X, y = [[1], [2], [3], [4], [5], [6]], [3, 5, 7, 9, 11, 13]
    >>> model = GDRegressorCV(alphas=[0, 1, 10], cv=3).fit(X, y)
    >>> model.alpha_, model.coef_.round(6)
    (0.0, array([2.]))
    """

    def __init__(
        self,
        *,
        alphas: int | ArrayLike = 100,
        l1_ratio: float | ArrayLike = 0.0,
        cv: Any = 5,
        scoring: Any = None,
        loss: str | Loss = "squared",
        fit_intercept: bool = True,
        positive: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.alphas = alphas
        self.l1_ratio = l1_ratio
        self.cv = cv
        self.scoring = scoring
        self.loss = loss
        self.fit_intercept = fit_intercept
        self.positive = positive
        self.n_jobs = n_jobs

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Score each penalty on each fold, and then fit all rows with the best.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (m, d)
        y : array-like of shape (m,) or (m, k)
        sample_weight : array-like of shape (m,), optional
            Weighs the rows in the fits and in the scores.
        groups : array-like of shape (m,), optional
            For a splitter that needs them, such as `GroupKFold`.

        Returns
        -------
        self
        """
        draft = self._checked_draft()
        dataset = draft._read(X, y, sample_weight, reset=True)
        return self._search(draft, dataset, X, y, sample_weight, groups)


@with_search_docs
class GDClassifierCV(LinearClassifier, PenaltySearch):
    """`GDClassifier`, with the `alpha` and `l1_ratio` that do best on held-out rows.

    Parameters
    ----------
    {search}
    loss : {"logistic", "hinge", "squared_hinge"}, default "logistic"
        As in `GDClassifier`.
    class_weight : dict or "balanced", optional
        Weighs the rows in the fits and in the held-out loss, but not for a scorer.
    {options}

    Attributes
    ----------
    {attributes}
    classes_ : ndarray of shape (k,)
    coef_ : ndarray of shape (k, d), or (1, d) for two classes
    intercept_ : ndarray of shape (k,), or (1,) for two classes

    Examples
    --------
    >>> X, y = [[1], [2], [3], [7], [8], [9]], ["low"] * 3 + ["high"] * 3
    >>> GDClassifierCV(cv=3).fit(X, y).predict([[0], [10]]).tolist()
    ['low', 'high']
    """

    def __init__(
        self,
        *,
        alphas: int | ArrayLike = 100,
        l1_ratio: float | ArrayLike = 0.0,
        cv: Any = 5,
        scoring: Any = None,
        loss: str | Loss = "logistic",
        class_weight: Any = None,
        fit_intercept: bool = True,
        positive: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.alphas = alphas
        self.l1_ratio = l1_ratio
        self.cv = cv
        self.scoring = scoring
        self.loss = loss
        self.class_weight = class_weight
        self.fit_intercept = fit_intercept
        self.positive = positive
        self.n_jobs = n_jobs

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Score each penalty on each fold, and then fit all rows with the best.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (m, d)
        y : array-like of shape (m,) or (m, k)
            Labels of any kind or, if a row can have several, a column of 0 and 1 for each.
        sample_weight : array-like of shape (m,), optional
            Weighs the rows in the fits and in the scores.
        groups : array-like of shape (m,), optional
            For a splitter that needs them, such as `GroupKFold`.

        Returns
        -------
        self
        """
        draft = self._checked_draft()
        dataset = draft._read(X, y, sample_weight, None, reset=True)
        return self._search(draft, dataset, X, y, sample_weight, groups)
