"""The other pictures, played update by update."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy from matplotlib.animation import FuncAnimation

from .._input.checks import check_count, check_matrix, check_number
from .._input.convert import Array
from .._model.loss import Loss
from ._arguments import check_style, require_data
from ._canvas import Canvas
from ._convergence import CostPicture
from ._fit import choose_picture
from ._fit_pictures import FitPicture
from ._function import Function, FunctionPicture, require_function
from ._models import model_of_run
from ._path import PathPicture, check_data_arguments
from ._runs import Paths, Run, list_runs
lazy from ._animation import Animation, hold_still, new_figure

_USAGE = "animate(results, X, y), or plot.animate(results, f=f)"


def animate(
    results: Paths,
    X: ArrayLike | None = None,
    y: ArrayLike | None = None,
    *,
    f: Function | None = None,
    x: ArrayLike | None = None,
    params: tuple[int, int] | None = None,
    loss: str | Loss | None = None,
    bounds: ArrayLike | None = None,
    frames: int = 60,
    interval: float = 100,
    **style: Any,
) -> FuncAnimation:
    """Animate the path of each run, beside its moving fit if the data is given.

    A model with one parameter, or with several classes, has no path in a plane. Its cost is
    drawn instead.

    Parameters
    ----------
    results : a result with a history, an array of points, or a mapping from labels to them
        They move together, by their number of updates.
    X : array-like of shape (m, d) or (m,), optional
    y : array-like of shape (m,) or (m, 1), optional
        The data, for the pictures of `fit` and `path`.
    f : callable, optional
        In place of the data, the function for the picture of `function`.
    x : array-like of shape (m,), optional
        As in `fit`.
    params : (int, int), optional
    loss : str or object from `fastgd.losses`, optional
        As in `path`.
    bounds : (low, high), or one such pair for each variable, optional
        As in `function`.
    frames : int, default 60
        The most frames. A longer run skips more and more updates as it goes on.
    interval : float, default 100
        The milliseconds between frames.
    **style
        Keywords of `matplotlib.lines.Line2D`.

    Returns
    -------
    matplotlib.animation.FuncAnimation
        It plays in a notebook. Elsewhere, call its ``save("descent.gif")``, or keep it in a
        variable and call ``pyplot.show()``. Its ``figure`` attribute is the new figure.
    """
    require_data(_USAGE, X=X, y=y, x=x)
    runs, style = list_runs(results), check_style(style)
    frames, interval = check_count(frames, "frames", 2), check_number(interval, "interval", False)
    pictures: list[Any]
    if f is not None:
        require_function(f, _USAGE)
        _refuse_unused("does not go with f", X=X, y=y, x=x, params=params, loss=loss)
        pictures = [FunctionPicture(f, runs, bounds)]
    else:
        _refuse_unused("needs f", bounds=bounds)
        pictures = _pictures_of_descent(runs, X, y, x, params, loss)

    figure = new_figure(len(pictures))
    canvases = [Canvas(ax, style) for ax in figure.subplots(1, len(pictures), squeeze=False)[0]]
    for picture, canvas in zip(pictures, canvases, strict=True):
        picture.draw(canvas)
    trails = canvases[-1].trails
    # A diverged run's trail stops once it has left the view, and nothing moves after that.
    recorded = [trail.run.iteration[: trail.shown[-1] + 1] for trail in trails]
    updates = _choose_updates(np.unique(np.concatenate(recorded)), frames)
    title = figure.suptitle("update")
    hold_still(figure)

    def show(update: int) -> None:
        title.set_text(f"update {update:,}")
        for trail in trails:
            trail.stop_at(_record_at(trail.run, update))
        if isinstance(fit := pictures[0], FitPicture):
            pairs = zip(fit.models, runs, strict=True)
            fit.move([model.at(run.points[_record_at(run, update)]) for model, run in pairs])

    return Animation(figure, show, updates, interval)


def _refuse_unused(reason: str, **arguments: Any) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise ValueError(f"{name} {reason}. The call is plot.{_USAGE}.")


def _pictures_of_descent(
    runs: list[Run], X: Any, y: Any, x: Any, params: Any, loss: Any
) -> list[Any]:
    check_data_arguments(runs, X, y, loss)
    pictures: list[Any] = []
    if X is None:
        _refuse_unused("needs X and y", x=x)
    else:
        n_columns = check_matrix(X).shape[1]
        models = [model_of_run(run, n_columns, loss) for run in runs]
        pictures.append(choose_picture(X, y, models, x))
    has_no_plane = any(run.has_several_outputs or run.points.shape[1] == 1 for run in runs)
    if has_no_plane and params is None and all(run.result is not None for run in runs):
        return [*pictures, CostPicture(runs)]
    return [*pictures, PathPicture(runs, X, y, (0, 1) if params is None else params, loss)]


def _choose_updates(recorded: Array, frames: int) -> list[int]:
    """Return the update for each frame: the first, the last, and ever fewer between them."""
    count = min(frames, len(recorded))
    skipped = (len(recorded) - count) * np.linspace(0, 1, count) ** 3
    return recorded[np.arange(count) + skipped.round().astype(int)].tolist()


def _record_at(run: Run, update: int) -> int:
    """Return the place of a run's last record by an update, or else of its first."""
    return max(0, int(np.searchsorted(run.iteration, update, side="right")) - 1)
