"""What `GDRegressor` and `GDClassifier` share: scikit-learn's conventions around a stream."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from ._data.dataset import Dataset
from ._input.checks import check_count, check_flag, check_number
from ._linear_model import ConvergenceWarning, LinearModel
from ._model.schedule import Rate
from ._solve.holdout import hold_out
from ._solve.least_squares.stream import to_store
from ._solve.options import Arguments
from ._solve.path.grid import check_l1_ratio
from ._solve.stream import extend_stream, start_stream
from ._solve.stream_state import EMPTY_STREAM, Outcome
from .losses import check_loss

_METHODS = "auto", "batch", "stochastic", "minibatch"
_MOST_EPOCHS = 10**7
_SGD_RATES = {
    "constant": "the rate itself, such as learning_rate=0.01",
    "invscaling": "a schedule, such as learning_rate=fastgd.schedules.InverseScaling(0.01)",
    "optimal": 'learning_rate="auto"',
    "adaptive": 'learning_rate="auto"',
}
_ADDED_IN_0_3 = {
    "positive": False,
    "optimizer": "sgd",
    "momentum": 0.0,
    "early_stopping": False,
    "validation_fraction": 0.1,
    "n_iter_no_change": 5,
}


class LinearEstimator(LinearModel):
    """A subclass has the parameters."""

    method: str
    learning_rate: Rate
    alpha: float
    l1_ratio: float
    batch_size: int
    max_iter: int | None
    tol: float | None
    warm_start: bool
    random_state: Any
    optimizer: Any
    momentum: float
    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: int
    _stream: dict[str, Any]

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

    def __setstate__(self, state: dict[str, Any]) -> None:
        fitted = {"validation_curve_": None} if "_stream" in state else {}
        super().__setstate__({**_ADDED_IN_0_3, **fitted, **state})

    def _arguments(self) -> Arguments:
        self._check_loss()
        if not isinstance(self.method, str) or self.method not in _METHODS:
            raise ValueError(f"method must be one of {_METHODS}, but it is {self.method!r}.")
        if isinstance(self.learning_rate, str) and self.learning_rate in _SGD_RATES:
            raise ValueError(
                f"learning_rate={self.learning_rate!r} is SGDRegressor's. Write "
                f'{_SGD_RATES[self.learning_rate]}, with method="stochastic" for single rows.'
            )
        alpha = check_number(self.alpha, "alpha", zero_is_fine=True)
        l1_ratio = check_l1_ratio(self.l1_ratio)
        method, rng = "batch" if self.method == "auto" else self.method, self.random_state
        if not check_number(self.validation_fraction, "validation_fraction", False) < 1:
            raise ValueError(
                f"validation_fraction must be under 1, but it is {self.validation_fraction!r}."
            )
        patience = check_count(self.n_iter_no_change, "n_iter_no_change", 1)
        stops_early = check_flag(self.early_stopping, "early_stopping")
        if rng is None or isinstance(rng, np.random.RandomState):
            is_random = method != "batch" or stops_early
            rng = check_random_state(rng).randint(2**31) if is_random else None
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
            positive=self.positive,
            momentum=self.momentum,
            optimizer=self.optimizer,
            patience=patience if stops_early else None,
        )

    def _is_warm(self) -> bool:
        return check_flag(self.warm_start, "warm_start") and hasattr(self, "coef_")

    def _fit(self, draft: Self, dataset: Dataset, given: Arguments) -> Self:
        start = self._parameters(dataset.d, dataset.n_outputs) if self._is_warm() else None
        given = given._replace(loss=draft._loss_for_data())
        if given.patience:
            dataset.check_values()  # now, while a message can give the row's own number
            dataset.check_targets(check_loss(given.loss, is_auto=True))
            fraction = float(self.validation_fraction)
            dataset, held_out = hold_out(dataset, fraction, given.rng, is_classifier(self))
            given = given._replace(validation=held_out)
        outcome = start_stream(dataset, given, start, getattr(self, "_stream", EMPTY_STREAM))
        return self._commit(draft, outcome, [])

    def _partial_fit(self, draft: Self, dataset: Dataset, given: Arguments) -> Self:
        if given.patience:
            raise ValueError("early_stopping needs all rows at once. For partial_fit, turn it off.")
        state = getattr(self, "_stream", EMPTY_STREAM)
        start = self._parameters(dataset.d, dataset.n_outputs) if hasattr(self, "coef_") else None
        outcome = extend_stream(dataset, given._replace(loss=draft._loss_for_data()), start, state)
        return self._commit(draft, outcome, [] if state is EMPTY_STREAM else self.loss_curve_)

    def _commit(self, draft: Self, outcome: Outcome, costs: list[float]) -> Self:
        if outcome.warning:
            warnings.warn(outcome.warning, ConvergenceWarning, stacklevel=4)
        self.__dict__ = dict(vars(draft))
        self._store(outcome.parameters)
        self._stream, self.is_exact_, self.loss_ = outcome.state, outcome.is_exact, outcome.loss
        costs += outcome.costs  # in place, or a long stream would take quadratic time
        self.loss_curve_: list[float] = costs
        self.n_iter_, self.validation_curve_ = len(costs), outcome.validation_costs
        return self
