"""The data, and what was fitted to it: reading the arguments, and choosing the picture."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy from matplotlib.axes import Axes

from .._data.in_memory import InMemoryDataset
from .._input.checks import as_column, check_matrix, fetched, require_finite
from .._input.convert import Array, real_array
from .._input.frames import column_names
from ._arguments import SEVERAL_OUTPUTS, require_data
from ._boundaries import Boundaries
from ._canvas import Canvas
from ._fit_pictures import BasisCurves, Curves, FitPicture, Predictions, Variable
from ._models import Model, Models, list_models

_MOST_GUESSED_CLASSES = 10  # without a model, a y with more values is taken for a quantity


def fit(
    X: ArrayLike,
    y: ArrayLike,
    results: Models | None = None,
    *,
    x: ArrayLike | None = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Draw the data, and each fitted line, curve or boundary between classes.

    With one feature, or with `x`, it draws y and the predictions against that. For a classifier
    of two features, it draws the classes and their boundaries. Otherwise it draws predicted
    against actual values.

    Parameters
    ----------
    X : array-like of shape (m, d), or (m,) for one column
        A constant column, such as one of ones, does not count as a feature.
    y : array-like of shape (m,) or (m, 1)
        For a classifier, its labels.
    results : DescentResult, fitted estimator, or a mapping from labels to them, optional
        Needed for predicted against actual values.
    x : array-like of shape (m,), optional
        The variable that X's columns were computed from, as its powers for example. The curve
        joins the rows' predictions in the order of x.
    ax : matplotlib.axes.Axes, optional
    **style
        Keywords of `matplotlib.lines.Line2D`, for the results or, without any, the data.

    Returns
    -------
    matplotlib.axes.Axes
    """
    require_data("fit(X, y, results)", X=X, y=y, x=x)
    models = [] if results is None else list_models(results)
    return choose_picture(X, y, models, x).draw(Canvas(ax, style))


def choose_picture(X: Any, y: Any, models: list[Model], x: Any) -> FitPicture:
    if models:
        classes, has_labels = _shared_classes(models), any(m.labels is not None for m in models)
    else:
        classes = _text_classes(y)
        has_labels = classes is not None
    targets = _encode(y, classes, check_matrix(X).shape[0]) if has_labels else y
    dataset = InMemoryDataset(X, targets, False)
    for model in models:
        model.check_data(dataset)
    if dataset.n_targets > 1:
        raise ValueError(SEVERAL_OUTPUTS)
    require_finite(dataset.X, "X", dataset.names)
    require_finite(dataset.y, "y")
    is_multiclass = any(model.theta.ndim == 2 for model in models)
    if is_multiclass and not has_labels:
        _encode(dataset.y, classes, dataset.m)
    ticks = classes if has_labels or is_multiclass else None
    target = Variable(_name(y, "y"), dataset.y, ticks)

    if x is not None:
        values = as_column(real_array(fetched(x), "x"), "x", dataset.m)
        require_finite(values, "x")
        return BasisCurves(models, dataset.X, Variable(_name(x, "x"), values.astype(float)), target)
    features = np.flatnonzero(dataset.column_moments()[1]).tolist() or [dataset.d - 1]
    if len(features) == 1:
        return Curves(models, dataset.X, _column(dataset, features[0], _name(X, "x")), target)
    if len(features) == 2:
        is_unread = not (models or has_labels)
        if is_unread and len(found := np.unique(dataset.y)) <= _MOST_GUESSED_CLASSES:
            classes = np.array([f"{value:g}" for value in found])
            target = target._replace(values=np.searchsorted(found, dataset.y))
        # The logistic loss also takes proportions, which are not classes.
        if classes is not None and np.isin(target.values, np.arange(len(classes))).all():
            columns = [_column(dataset, j, f"column {j}") for j in features]
            return Boundaries(
                models, dataset.X, features, columns, target._replace(classes=classes)
            )
    if not models:
        raise ValueError(f"X has {len(features)} features: pass results, x, or one column of X.")
    if is_multiclass:
        raise ValueError(
            f"X has {len(features)} features, but several classes can be drawn only for one or "
            "two, or against x. Fit fewer columns, or use plot.convergence."
        )
    return Predictions(models, dataset.X, target)


def _shared_classes(models: list[Model]) -> Any:
    """Return the classes, or None unless all the models are classifiers."""
    found = [None if model.classes is None else tuple(model.classes.tolist()) for model in models]
    # A regression on 0s and 1s can be drawn beside a classifier of them.
    if len({classes or (0, 1) for classes in found}) > 1:
        raise ValueError(f"results must all have the same classes, but they have {found!r:.120}.")
    return models[0].classes if None not in found else None


def _text_classes(y: Any) -> Any:
    """Return the classes of a y that holds a few distinct strings, or else None."""
    if (labels := np.asarray(fetched(y))).dtype.kind not in "OU":
        return None
    is_text = all(isinstance(label, str) for label in labels.flat)
    return found if is_text and len(found := np.unique(labels)) <= _MOST_GUESSED_CLASSES else None


def _encode(y: Any, classes: Array | None, m: int) -> Array:
    """Return each label's place among the classes."""
    labels = as_column(np.asarray(fetched(y)), "y", m).tolist()
    known = [0, 1] if classes is None else classes.tolist()
    place_of = {label: place for place, label in enumerate(known)}
    places = np.array([place_of.get(label, -1) for label in labels])
    if (places < 0).any():
        row = int(places.argmin())
        raise ValueError(
            f"y has {labels[row]!r} at row {row}, which is not among the fitted classes, "
            f"{known!r:.80}."
        )
    return places


def _column(dataset: InMemoryDataset, j: int, default: str) -> Variable:
    values = dataset.X[:, [j]].toarray().ravel() if dataset.is_sparse else dataset.X[:, j]
    return Variable(dataset.names[j] if dataset.names else default, values)


def _name(series: Any, default: str) -> str:
    names = column_names(series)
    name = names[0] if names else getattr(series, "name", None)
    return name if isinstance(name, str) and name else default
