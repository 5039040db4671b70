"""The data, and what a descent fitted to it."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .._data.in_memory import InMemoryDataset
from .._data.predict import inverse_link
from .._input.checks import require_finite
from .._input.convert import Array
from ..result import DescentResult
from ._canvas import Canvas, padded_range
from ._runs import Results, list_runs, require_one_output, thin_cloud

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DOTS = {"linestyle": "", "marker": "o", "markersize": 3, "markeredgewidth": 0, "alpha": 0.6}
_CURVE_POINTS = 500


def fit(
    X: ArrayLike,
    y: ArrayLike,
    results: Results | None = None,
    *,
    ax: "Axes | None" = None,
    **style: Any,
) -> "Axes":
    """Draw the data and each fitted line or, for several features, predicted against actual.

    Under a loss whose prediction is not z itself, such as the logistic, the line is a curve.

    Parameters
    ----------
    X : array-like of shape (m, d), or (m,) for one column
        A constant column, such as one of ones, does not count as a feature.
    y : array-like of shape (m,) or (m, 1)
    results : DescentResult, or a mapping from labels to them, optional
        Needed if there are several features.
    ax : matplotlib.axes.Axes, optional
    **style
        Keywords of `matplotlib.lines.Line2D`, for the results or, without any, the data.

    Returns
    -------
    matplotlib.axes.Axes
    """
    dataset = InMemoryDataset(X, y, False)
    require_finite(dataset.X, "X", dataset.names)
    require_finite(dataset.y, "y")
    runs = [] if results is None else list_runs(results)
    require_one_output(runs, dataset.n_targets)
    fits = [run.result for run in runs if isinstance(run.result, DescentResult)]
    if len(fits) < len(runs):
        raise TypeError(
            "results must come from a descent on data. For minimize, use plot.function."
        )
    predictions = [result.predict(X) for result in fits]
    features = np.flatnonzero(dataset.column_moments()[1])
    if len(features) > 1 and not runs:
        raise ValueError(f"X has {len(features)} features: pass results, or one column of X.")

    canvas = Canvas(ax, style)
    y_name, y_range = _name(y, "y"), padded_range(dataset.y)
    if len(features) > 1:
        finite = [p for p, result in zip(predictions, fits, strict=True) if not result.diverged]
        view = padded_range(np.concatenate([dataset.y, *finite]))
        for number, (run, predicted) in enumerate(zip(runs, predictions, strict=True)):
            shown = thin_cloud(dataset.y, predicted)
            canvas.line(number, run, dataset.y[shown], predicted[shown], **_DOTS)
        canvas.guide(view, view, "predicted = actual", color="black", linewidth=0.8, zorder=2.6)
        canvas.ax.set(xlim=view, ylim=view)
        return canvas.finish(f"actual {y_name}", f"predicted {y_name}")

    j = int(features[0]) if len(features) else dataset.d - 1
    x = dataset.X[:, [j]].toarray().ravel() if dataset.is_sparse else dataset.X[:, j]
    shown, ends = thin_cloud(x, dataset.y), [x.argmin(), x.argmax()]
    canvas.guide(x[shown], dataset.y[shown], "data", **_DOTS | ({} if runs else canvas.style))
    for number, (run, predicted) in enumerate(zip(runs, predictions, strict=True)):
        result = fits[number]
        line = (x[ends], predicted[ends]) if result.loss.is_identity else _curve(result, X, x, ends)
        canvas.line(number, run, *line, linewidth=2)
        if not run.result.diverged:
            low, high = padded_range(predicted[ends])
            y_range = min(y_range[0], low), max(y_range[1], high)
    canvas.ax.set(xlim=padded_range(x, 0.04), ylim=y_range)
    return canvas.finish(dataset.names[j] if dataset.names else _name(X, "x"), y_name)


def _curve(result: DescentResult, X: ArrayLike, x: Array, ends: list[Any]) -> tuple[Array, Array]:
    """Return evenly spaced x and their predictions. z is linear in x, so its ends are enough."""
    first, last = result.decision_function(X)[ends].astype(float)
    with np.errstate(all="ignore"):  # a diverged run's z can overflow
        predicted = inverse_link(result.loss, np.linspace(first, last, _CURVE_POINTS))
    low, high = x[ends].astype(float)
    return np.linspace(low, high, _CURVE_POINTS), predicted


def _name(series: Any, default: str) -> str:
    name = getattr(series, "name", None)
    return name if isinstance(name, str) and name else default
