"""What the cross-validated estimators share: scikit-learn's splitters and scorers around a path."""

import inspect
import warnings
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.base import is_classifier
from sklearn.model_selection import KFold, check_cv

from ._data.dataset import Dataset
from ._input.checks import fetched
from ._linear_model import ConvergenceWarning, LinearModel, is_elsewhere
from ._scoring import FoldScorer, in_memory
from ._solve.least_squares.blas import one_blas_thread
from ._solve.path.cross_validation import Validation, cross_validate
from ._solve.path.folds import Folds, batch_size, batches_of, consecutive_folds
from ._solve.path.grid import check_alphas, check_l1_ratio, penalties_of
from ._solve.path.solve import solve_path
from ._solve.path.trace import describe_shortfalls, path_problem
from ._solve.stream_state import Parameters

_REFIT_STRIDE = 10  # alphas from one warm start of the last fit to the next
_SECTIONS = {
    "search": """alphas : int or array-like of shape (n,), default 100
    The values to try, or how many to draw from the data.
l1_ratio : float or list of float, default 0
    L1's share of the penalty, from 0 to 1, or several to try.
cv : int, splitter or iterable of (train, test) rows, default 5
    As in scikit-learn. A count gives consecutive folds, stratified for classes.
scoring : str or callable, optional
    A scikit-learn scorer. By default, the score is minus the held-out loss.""",
    "options": """fit_intercept : bool, default True
positive : bool, default False
    Keep the coefficients at 0 or more.
n_jobs : int, optional
    Threads, as in `GDRegressor`.""",
    "attributes": """alpha_, l1_ratio_ : float
    Those with the best mean score. Of equals, the first `l1_ratio` and the largest alpha.
best_score_ : float
    That mean score.
alphas_ : ndarray of shape (n,), or (r, n) for r values of `l1_ratio`
    From the largest down.
cv_results_ : dict of ndarray
    An entry for each penalty, under `GridSearchCV`'s keys. Without a scorer it also has
    "mean_test_loss". A fold whose training or test rows have no weight scores NaN, and is left
    out of the means.
loss_ : object from `fastgd.losses`
    The loss that was fitted.""",
}


def with_search_docs[Estimator: type](estimator: Estimator) -> Estimator:
    doc = inspect.cleandoc(estimator.__doc__ or "")
    for name, text in _SECTIONS.items():
        doc = doc.replace(f"{{{name}}}", text)
    estimator.__doc__ = doc
    return estimator


class PenaltySearch(LinearModel):
    alphas: Any
    l1_ratio: Any
    cv: Any
    scoring: Any

    def _checked_draft(self) -> Self:
        self._check_loss()
        check_alphas(self.alphas)
        self._l1_ratios()
        if isinstance(self.scoring, list | tuple | set | dict):
            raise ValueError(f"scoring must be one name or scorer, but it is {self.scoring!r}.")
        return self._draft()

    def _l1_ratios(self) -> list[float]:
        if isinstance(self.l1_ratio, str) or not np.ndim(self.l1_ratio):
            return [check_l1_ratio(self.l1_ratio)]
        if not len(self.l1_ratio):
            raise ValueError("l1_ratio must be a number or a list of them, but it is empty.")
        return [check_l1_ratio(ratio) for ratio in self.l1_ratio]

    def _search(
        self, draft: Self, dataset: Dataset, X: Any, y: Any, sample_weight: Any, groups: Any
    ) -> Self:
        """`draft` has read the data. It takes this estimator's place if all goes well."""
        problem, ratios = (
            path_problem(dataset, draft._loss_for_data(), self.positive),
            self._l1_ratios(),
        )
        draft.loss_ = problem.loss
        scorer = (
            None
            if self.scoring is None
            else FoldScorer(draft, problem.dataset, X, y, sample_weight)
        )
        batches = self._folds(dataset, X, y, groups)
        with np.errstate(all="ignore"), one_blas_thread(np.inf):
            found = cross_validate(problem, check_alphas(self.alphas), ratios, batches, scorer)
            if scorer:
                scorer.report(is_fatal=bool(np.isnan(found.scores).all()))
            results = _tabulate(found, ratios, has_losses=scorer is None)
            best = int(results["rank_test_score"].argmin())
            which, place = divmod(best, found.alphas.shape[1])
            # Wide data under L1 is solved far sooner from a nearby optimum.
            stride = _REFIT_STRIDE if ratios[which] and not problem.dataset.stats else place + 1
            alphas = found.alphas[which, place::-stride][::-1]
            *_, solution = solve_path(problem, penalties_of(problem, alphas, ratios[which]))

        message = describe_shortfalls([alphas[-1]], [solution.status])
        if found.n_stalled and not message:
            message = (
                f"{found.n_stalled:,} fits on folds did not converge, so their scores are rough."
            )
        if message:
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        theta = solution.theta.astype(dataset.dtype).reshape(problem.dataset.shape)
        draft._store(Parameters.of(theta, dataset.ones))
        draft.alpha_, draft.l1_ratio_, draft.loss_ = float(alphas[-1]), ratios[which], solution.loss
        draft.alphas_ = found.alphas if len(ratios) > 1 else found.alphas[0]
        draft.cv_results_, draft.best_score_ = results, float(results["mean_test_score"][best])
        self.__dict__ = dict(vars(draft))
        return self

    def _folds(self, dataset: Dataset, X: Any, y: Any, groups: Any) -> Iterable[Folds]:
        m, size = dataset.m, batch_size(dataset.d)
        is_plain = not is_classifier(self) and isinstance(self.cv, int | None)
        y = None if is_plain else in_memory(y)
        if isinstance(self.cv, Iterable) and not (
            isinstance(self.cv, str) or hasattr(self.cv, "split")
        ):
            return batches_of(self.cv, m, size)
        splitter = check_cv(self.cv, y, classifier=is_classifier(self))
        is_consecutive = type(splitter) is KFold and not splitter.shuffle and groups is None
        if is_consecutive and splitter.n_splits <= min(m, size):
            return [consecutive_folds(m, splitter.n_splits)]
        rows = np.broadcast_to(0.0, (m, 1)) if is_elsewhere(X) else X
        return batches_of(splitter.split(rows, y, fetched(groups)), m, size)


def _tabulate(found: Validation, ratios: list[float], has_losses: bool) -> dict[str, Any]:
    scores = found.scores.reshape(found.alphas.size, -1)
    counted = scores[:, ~np.isnan(scores).all(axis=0)]
    means = counted.mean(axis=1) if counted.size else np.full(len(scores), np.nan)
    if np.isnan(means).all():
        raise ValueError(
            "No fold gave a score. Each needs training and test rows with some weight, on which "
            "the scorer is defined."
        )
    alphas, l1_ratios = found.alphas.reshape(-1), np.repeat(ratios, found.alphas.shape[1])
    pairs = zip(alphas.tolist(), l1_ratios.tolist(), strict=True)
    return {
        "param_alpha": alphas,
        "param_l1_ratio": l1_ratios,
        "params": [{"alpha": alpha, "l1_ratio": ratio} for alpha, ratio in pairs],
        **{f"split{i}_test_score": column for i, column in enumerate(scores.T)},
        "mean_test_score": means,
        "std_test_score": counted.std(axis=1),
        "rank_test_score": rankdata(np.where(np.isnan(means), np.inf, -means), "min").astype(int),
        **({"mean_test_loss": -means} if has_losses else {}),
    }
