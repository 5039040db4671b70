"""Draw a function of one or two variables, with the paths that `minimize` took on it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .._input.convert import Array, real_array
from ..result import MinimizeResult
from ._canvas import Canvas, Range, padded_range
from ._path import parameter_name
from ._runs import Results, Run, list_runs, visible_records

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def function(
    f: Callable[[Any], Any],
    results: Results,
    bounds: ArrayLike | None = None,
    *,
    ax: "Axes | None" = None,
    **style: Any,
) -> "Axes":
    """Draw a function of one or two variables, with the path of each run on it.

    Parameters
    ----------
    f : callable
        The function that was passed to `minimize`. Bind any `args` with a lambda.
    results : MinimizeResult, or a mapping from labels to them
        The runs to draw. They need a history.
    bounds : (low, high), or one such pair for each variable, optional
        The range to show. By default, a range around the runs.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on.
    **style
        Keywords of `matplotlib.lines.Line2D`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    runs = list_runs(results)
    sizes = {run.points.shape[1] for run in runs}
    if sizes not in ({1}, {2}):
        raise ValueError(
            f"results must all have one variable, or all two, but they have {sorted(sizes)}. "
            "plot.path draws any two of many."
        )
    ranges = _choose_ranges(runs, bounds)
    if len(ranges) == 1:
        is_scalar = isinstance(runs[0].result, MinimizeResult) and np.ndim(runs[0].result.x) == 0
        x = np.linspace(*ranges[0], 500)
        heights = _evaluate(f, x if is_scalar else x[:, np.newaxis])
        view = ranges[0], _choose_y_limits(runs, heights, room=0.6 if bounds is None else 20)
        low, high = view[1]
        canvas = Canvas(ax, style)
        heights = heights.clip(100 * low - 99 * high, 100 * high - 99 * low)
        canvas.guide(x, heights, "f(x)", linewidth=1.2)
        trails = [(run.points[:, 0], run.history.cost) for run in runs]
        names = "x", "f(x)"
    else:
        view = ranges[0], ranges[1]
        x, y = (np.linspace(*limits, 160) for limits in view)
        heights = _evaluate(f, np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2))
        levels = np.quantile(heights[np.isfinite(heights)], np.linspace(0.07, 0.97, 11) ** 2)
        canvas = Canvas(ax, style)
        canvas.contours(x, y, heights.reshape(len(y), len(x)), levels, "equal f")
        trails = [(run.points[:, 0], run.points[:, 1]) for run in runs]
        names = parameter_name(runs[0].result, 0), parameter_name(runs[0].result, 1)
    for number, (run, trail) in enumerate(zip(runs, trails, strict=True)):
        canvas.trail(number, run, *trail, view)
    canvas.ax.set(xlim=view[0], ylim=view[1])
    return canvas.finish(*names)


def _choose_ranges(runs: list[Run], bounds: ArrayLike | None) -> list[Range]:
    points = np.concatenate([run.points[span] for run, span in visible_records(runs)])
    n = points.shape[1]
    if bounds is None:
        best = min(runs, key=lambda run: run.result.cost)
        if n == 1 and not best.result.diverged:  # show the minimum's other side too
            points = np.concatenate([points, 2 * best.points[-1:] - points])
        return [padded_range(values, 0.1 * n) for values in points.T]
    pairs = np.atleast_2d(real_array(bounds, "bounds"))
    has_shape = pairs.shape in ((1, 2), (n, 2))
    if not (has_shape and np.isfinite(pairs).all() and np.diff(pairs).min() > 0):
        raise ValueError(f"bounds must be (low, high), or {n} such pairs, but it is {bounds!r}.")
    return [(float(low), float(high)) for low, high in np.broadcast_to(pairs, (n, 2))]


def _choose_y_limits(runs: list[Run], heights: Array, room: float) -> Range:
    """Return f's range, cut to the range of the runs' costs padded by `room` times its width.

    Without the cut, a steep part of f would squash the runs into a flat line.
    """
    finite = heights[np.isfinite(heights)]
    costs = np.concatenate([run.history.cost[span] for run, span in visible_records(runs)])
    if np.ptp(costs) > 1e-9 * np.abs(costs).max():
        within = finite.clip(*padded_range(costs, room))
        finite = within if np.ptp(within) else finite
    return padded_range(finite)


def _evaluate(f: Callable[[Any], Any], points: Array) -> Array:
    """Return f at each point, and NaN outside its domain."""
    heights, failure = np.full(len(points), np.nan), None
    with np.errstate(all="ignore"):
        for k, point in enumerate(points.copy()):
            try:
                heights[k] = np.asarray(f(point)).item()
            except (ArithmeticError, ValueError) as error:
                failure = error
    if not np.isfinite(heights).any():
        raise ValueError("f must return one finite number somewhere in the bounds.") from failure
    return heights
