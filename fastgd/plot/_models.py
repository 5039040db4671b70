"""Results, estimators and points of a path, as linear models that predict in one way."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._data.in_memory import InMemoryDataset
from .._data.predict import inverse_link, predict_linear
from .._input.checks import require_columns
from .._input.convert import Array
from .._input.frames import Names, is_from, require_same_columns
from .._model.loss import Loss
from ..losses import Hinge, Logistic, Softmax, SquaredHinge, check_loss
from ..result import DescentResult
from ._arguments import SEVERAL_OUTPUTS, is_estimator, label_results, wrong_results
from ._runs import Run, mark_diverged

Models = DescentResult | Mapping[Any, Any] | Any  # estimators lie in a higher layer


class Model(NamedTuple):
    label: str
    theta: Array  # float64, with any intercept first, and a column for each of several outputs
    fit_intercept: bool
    loss: Loss
    feature_names: Names = None
    diverged: bool = False
    labels: Array | None = None  # a classifier's `classes_`

    @property
    def coef(self) -> Array:
        return self.theta[self.fit_intercept :]

    @property
    def classes(self) -> Array | None:
        """The values of y that it tells apart, or None if it is no classifier."""
        if self.labels is not None:
            return self.labels
        if isinstance(self.loss, Softmax):
            return np.arange(self.theta.shape[1])
        return np.arange(2) if isinstance(self.loss, Logistic | Hinge | SquaredHinge) else None

    def at(self, point: Array) -> Model:
        """Return this model with other parameters."""
        return self._replace(theta=point.reshape(self.theta.shape).astype(float))

    def check_data(self, dataset: InMemoryDataset) -> None:
        require_columns(dataset.X.shape, len(self.coef))
        require_same_columns(dataset.names, self.feature_names)
        if dataset.n_targets > 1:
            raise ValueError(SEVERAL_OUTPUTS)

    def scores(self, X: Any) -> Array:
        intercept = self.theta[0] if self.fit_intercept else np.zeros(self.theta.shape[1:])
        return predict_linear(X, self.coef, intercept if intercept.ndim else float(intercept))

    def predict(self, z: Array) -> Array:
        """Return a number for each row's scores: for several classes, the best one's place."""
        with np.errstate(all="ignore"):  # a diverged run's z can overflow
            return z.argmax(axis=1) if z.ndim == 2 else inverse_link(self.loss, z)


def list_models(results: Any) -> list[Model]:
    models = []
    for name, value in label_results(results):
        if isinstance(value, DescentResult):
            models.append(_of_result(name, value))
        elif is_estimator(value) and is_from("fastgd", value):
            models.append(_of_estimator(name, value))
        else:
            raise wrong_results(value, "One of fastgd's fitted estimators will also do.")
    return models


def _of_result(name: str, result: DescentResult) -> Model:
    theta, diverged = result.theta.astype(float), result.diverged
    if theta.ndim == 2 and not isinstance(result.loss, Softmax):
        raise ValueError(SEVERAL_OUTPUTS)
    label = mark_diverged(name, diverged)
    return Model(label, theta, result.fit_intercept, result.loss, result.feature_names, diverged)


def _of_estimator(name: str, estimator: Any) -> Model:
    if not hasattr(estimator, "coef_"):
        raise ValueError(f"results has an estimator, {name!r}, that is not fitted. Call its fit.")
    coef, labels = np.atleast_2d(estimator.coef_).T, getattr(estimator, "classes_", None)
    theta = np.vstack([np.broadcast_to(estimator.intercept_, coef.shape[1]), coef]).astype(float)
    if coef.shape[1] == 1:
        theta = theta[:, 0]
    elif labels is None or estimator.multilabel_:
        raise ValueError(SEVERAL_OUTPUTS)
    loss = getattr(estimator, "loss_", None) or check_loss(estimator.loss, is_auto=True)
    names = tuple(getattr(estimator, "feature_names_in_", ())) or None
    return Model(name, theta, True, loss, names, labels=labels)


def model_of_run(run: Run, n_columns: int, loss: Any) -> Model:
    """Return the model at a run's end or, if it diverged, its start. `loss` is that of points."""
    point = run.points[0 if run.diverged else -1]
    if isinstance(run.result, DescentResult):
        return _of_result(run.name, run.result).at(point)
    if run.result is not None:
        raise TypeError("X and y go with a descent on data. For minimize, use plot.function.")
    if len(point) - n_columns not in (0, 1):
        raise ValueError(
            f"X has {n_columns} columns, so each point in results needs {n_columns} parameters, "
            f"or one more for an intercept, but {run.name!r} has {len(point)}."
        )
    loss = check_loss("squared" if loss is None else loss)
    if isinstance(loss, Softmax):
        raise ValueError(SEVERAL_OUTPUTS)
    return Model(run.label, point, len(point) > n_columns, loss, diverged=run.diverged)
