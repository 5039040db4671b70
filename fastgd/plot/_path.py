"""The path of two parameters, over the contours of the cost."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy from matplotlib.axes import Axes

from .._input.checks import check_count, check_matrix
from .._model.loss import Loss
from ..result import DescentResult
from ._arguments import SEVERAL_OUTPUTS, require_data
from ._canvas import Canvas, Style, View, padded_range
from ._cost_surface import CostSurface
from ._models import model_of_run
from ._runs import Paths, Run, best_run, list_runs, visible_records

_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_ROOM = 0.3  # on each side of the optimum, for contours to close in, as a share of the paths' span


def path(
    results: Paths,
    X: ArrayLike | None = None,
    y: ArrayLike | None = None,
    params: tuple[int, int] = (0, 1),
    *,
    loss: str | Loss | None = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Draw two parameters update by update, over the cost's contours if the data is given.

    Parameters
    ----------
    results : a result with a history, an array of points, or a mapping from labels to them
        An array has one theta in each row. If theta is longer than a row of X, it starts with an
        intercept.
    X : array-like of shape (m, d) or (m,), optional
    y : array-like of shape (m,) or (m, 1), optional
        The contours have the loss and penalties of the run with the lowest cost, and hold any
        other parameters where it ended. They leave out weights.
    params : (int, int), default (0, 1)
        The places in `theta` of the horizontal and the vertical parameter.
    loss : str or object from `fastgd.losses`, optional
        The loss of arrays of points, by default "squared". A result has its own.
    ax : matplotlib.axes.Axes, optional
    **style
        Keywords of `matplotlib.lines.Line2D`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    require_data("path(results, X, y)", X=X, y=y)
    runs = list_runs(results)
    check_data_arguments(runs, X, y, loss)
    return PathPicture(runs, X, y, params, loss).draw(Canvas(ax, style))


def check_data_arguments(runs: list[Run], X: Any, y: Any, loss: Any) -> None:
    if (X is None) != (y is None):
        raise ValueError("After results, pass both X and y, for the cost's contours, or neither.")
    if loss is not None and (X is None or all(run.result is not None for run in runs)):
        raise ValueError("loss is for arrays of points, with X and y. A result has its own loss.")


class PathPicture:
    """The checked arguments of `path`, ready to draw."""

    def __init__(self, runs: list[Run], X: Any, y: Any, params: Any, loss: Any) -> None:
        if any(run.has_several_outputs for run in runs):
            raise ValueError(SEVERAL_OUTPUTS)
        size = min(run.points.shape[1] for run in runs)
        self.runs, self.pair, self.best = runs, _check_params(params, size), best_run(runs)
        self.surface, self.optimum, self.centre = None, None, self.best.points[-1, self.pair]
        if X is not None:
            model = model_of_run(self.best, check_matrix(X).shape[1], loss)
            self.surface = CostSurface(X, y, model, self.best.result, self.pair)
            # With more parameters, the lowest point of this plane is not the optimum.
            self.optimum = self.surface.minimum if len(model.theta) == 2 else None
            self.centre = model.theta[self.pair] if self.optimum is None else self.optimum

    def _choose_view(self) -> View:
        visible = [run.points[span][:, self.pair] for run, span in visible_records(self.runs)]
        points = np.concatenate(visible)
        if self.surface:
            room = _ROOM * np.ptp(np.vstack([points, self.centre]), axis=0)
            points = np.vstack([points, self.centre - room, self.centre + room])
        return padded_range(points[:, 0]), padded_range(points[:, 1])

    def draw(self, canvas: Canvas) -> Axes:
        view = self._choose_view()
        for number, run in enumerate(self.runs):
            first, second = run.points[:, self.pair].T
            canvas.steps(number, run, first, second, view)
        if self.surface:
            if self.optimum is not None:
                look: Style = {"marker": "+", "markersize": 13, "markeredgewidth": 1.5, "zorder": 4}
                canvas.mark(self.surface.names[1], *self.optimum, **look)
            self.surface.draw(canvas, view)
        canvas.ax.set(xlim=view[0], ylim=view[1])
        # Matplotlib's own choice takes no account of contours, and would cover the closed ones.
        placing = {"loc": canvas.emptiest_corner(self.centre)} if self.surface else {}
        return canvas.finish(*(parameter_name(self.best.result, j) for j in self.pair), **placing)


def _check_params(params: Any, size: int) -> list[int]:
    if size < 2:
        raise ValueError(
            "results must have two parameters or more for a path, but it has one. Use "
            "plot.convergence or plot.function. An array needs a row for each point."
        )
    pair = [check_count(j, "params", 0) for j in params] if np.iterable(params) else []
    if len(pair) != 2 or pair[0] == pair[1] or max(pair) >= size:
        raise ValueError(f"params must be two different places under {size}, but it is {params}.")
    return pair


def parameter_name(result: Any, j: int, symbol: str = "θ") -> str:
    """Name a parameter of a result or, under `symbol`, of an array of points."""
    subscript = str(j).translate(_SUBSCRIPTS)
    if not isinstance(result, DescentResult):
        return (symbol if result is None else "x") + subscript
    names = ("intercept",) * result.fit_intercept + (result.feature_names or ())
    return f"θ{subscript} ({names[j]})" if j < len(names) else f"θ{subscript}"
