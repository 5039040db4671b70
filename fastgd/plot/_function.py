"""Draw a function of one or two variables, with the paths that `minimize` took on it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy from matplotlib.axes import Axes

from .._input.convert import Array, real_array
from ._canvas import Canvas, Range, padded_range
from ._path import parameter_name
from ._runs import Paths, Run, best_run, list_runs, visible_records
from ._thinning import thin_path

Function = Callable[[Any], Any]


def function(
    f: Function,
    results: Paths,
    bounds: ArrayLike | None = None,
    *,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Draw a function of one or two variables, with the path of each run on it.

    Parameters
    ----------
    f : callable
        The function that was passed to `minimize`. It gets points in the shape of `x0`, and may
        return ``(value, gradient)``. Bind any `args` with a lambda.
    results : a MinimizeResult with a history, an array of points, or a mapping from labels to them
        An array has one x in each row.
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
    require_function(f, "function(f, results)")
    return FunctionPicture(f, list_runs(results), bounds).draw(Canvas(ax, style))


def require_function(f: Any, usage: str) -> None:
    if not callable(f):
        raise TypeError(f"f must be a function, but it is {f!r:.80}. The call is plot.{usage}.")


class FunctionPicture:
    """The checked arguments of `function`, and f on a grid, ready to draw."""

    def __init__(self, f: Function, runs: list[Run], bounds: Any) -> None:
        sizes = {run.points.shape[1] for run in runs}
        if sizes not in ({1}, {2}):
            raise ValueError(
                f"results must all have one variable, or all two, but they have {sorted(sizes)}. "
                "plot.path draws any two of many. An array needs a row for each point."
            )
        self.runs = [_with_costs(run, f) for run in runs] if sizes == {1} else runs
        self.ranges, self.has_bounds = _choose_ranges(self.runs, bounds), bounds is not None
        self.axes = [np.linspace(*ends, 500 if sizes == {1} else 160) for ends in self.ranges]
        grid = np.stack(np.meshgrid(*self.axes), axis=-1)
        points = grid.reshape(-1, *runs[0].values.shape[1:])
        self.heights = _evaluate(f, points).reshape(grid.shape[:-1])

    def draw(self, canvas: Canvas) -> Axes:
        runs, heights = self.runs, self.heights
        if heights.ndim == 1:
            low, high = _choose_y_limits(runs, heights, room=20 if self.has_bounds else 0.6)
            view = self.ranges[0], (low, high)
            heights = heights.clip(100 * low - 99 * high, 100 * high - 99 * low)
            canvas.guide(self.axes[0], heights, "f(x)", linewidth=1.2)
            trails = [(run.points[:, 0], run.costs) for run in runs]
            names = ["x", "f(x)"]
        else:
            view = self.ranges[0], self.ranges[1]
            levels = np.quantile(heights[np.isfinite(heights)], np.linspace(0.07, 0.97, 11) ** 2)
            canvas.contours(self.axes[0], self.axes[1], heights, levels, "equal f")
            trails = [(run.points[:, 0], run.points[:, 1]) for run in runs]
            names = [parameter_name(runs[0].result, j, "x") for j in (0, 1)]
        for number, (run, trail) in enumerate(zip(runs, trails, strict=True)):
            canvas.steps(number, run, *trail, view)
        canvas.ax.set(xlim=view[0], ylim=view[1])
        return canvas.finish(*names)


def _with_costs(run: Run, f: Function) -> Run:
    """Give an array of points its values of f, at no more points than will be drawn."""
    if run.costs is not None:
        return run
    kept = thin_path(len(run.values))
    costs = _evaluate(f, run.values[kept])
    is_finite = np.isfinite(costs)
    kept, diverged = kept[is_finite], run.diverged or not is_finite[-1]
    return Run(run.name, run.values[kept], kept, diverged, costs[is_finite])


def _choose_ranges(runs: list[Run], bounds: ArrayLike | None) -> list[Range]:
    points = np.concatenate([run.points[span] for run, span in visible_records(runs)])
    n = points.shape[1]
    if bounds is None:
        best = best_run(runs)
        if n == 1 and not best.diverged:  # show the minimum's other side too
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
    costs = np.concatenate([run.costs[span] for run, span in visible_records(runs)])
    if np.ptp(costs) > 1e-9 * np.abs(costs).max():
        within = finite.clip(*padded_range(costs, room))
        finite = within if np.ptp(within) else finite
    return padded_range(finite)


def _evaluate(f: Function, points: Array) -> Array:
    """Return f at each point, and NaN outside its domain."""
    heights, failure = np.full(len(points), np.nan), None
    with np.errstate(all="ignore"):
        for k, point in enumerate(points.copy()):
            try:
                value = f(point)
                heights[k] = np.asarray(value[0] if isinstance(value, tuple) else value).item()
            except (ArithmeticError, ValueError) as error:
                failure = error
    if not np.isfinite(heights).any():
        raise ValueError("f must return one finite number somewhere in the bounds.") from failure
    return heights
