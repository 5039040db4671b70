"""The path of two parameters, over the contours of the cost."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .._data.in_memory import InMemoryDataset
from .._input.checks import check_count
from .._input.convert import Array
from .._input.frames import require_same_columns
from ..losses import SQUARED
from ..result import DescentResult
from ._canvas import Canvas, Range, Style, padded_range
from ._runs import Result, Results, Run, list_runs, require_one_output, visible_records

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GRID, _MOST_ROWS = 50, 10_000  # for the contours of a loss that is not quadratic
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


def path(
    results: Results,
    X: ArrayLike | None = None,
    y: ArrayLike | None = None,
    params: tuple[int, int] = (0, 1),
    *,
    ax: "Axes | None" = None,
    **style: Any,
) -> "Axes":
    """Draw two parameters update by update, over the cost's contours if the data is given.

    Parameters
    ----------
    results : a result with a history, or a mapping from labels to them
    X : array-like of shape (m, d) or (m,), optional
    y : array-like of shape (m,) or (m, 1), optional
        The contours hold any other parameters where the lowest-cost run ended. They leave
        out weights and penalties.
    params : (int, int), default (0, 1)
        The places in `theta` of the horizontal and the vertical parameter.
    ax : matplotlib.axes.Axes, optional
    **style
        Keywords of `matplotlib.lines.Line2D`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    runs = list_runs(results)
    require_one_output(runs)
    size = min(run.points.shape[1] for run in runs)
    pair = [check_count(j, "params", 0) for j in params]
    if len(pair) != 2 or pair[0] == pair[1] or max(pair) >= size:
        raise ValueError(f"params must be two different places under {size}, but it is {params}.")
    if (X is None) != (y is None):
        raise ValueError("Pass both X and y, for the cost's contours, or neither.")
    best = min(runs, key=lambda run: run.result.cost)
    visible = [run.points[span][:, pair] for run, span in visible_records(runs)]
    surface = None if X is None else _CostSurface(X, y, best, pair)
    if surface and size == 2 and surface.loss.is_quadratic:
        visible.append(surface.minimum[np.newaxis])
    horizontal, vertical = (padded_range(values, 0.12) for values in np.concatenate(visible).T)

    canvas = Canvas(ax, style)
    for number, run in enumerate(runs):
        first, second = run.points[:, pair].T
        canvas.trail(number, run, first, second, (horizontal, vertical))
    if surface:
        if size == 2 and surface.loss.is_quadratic:
            look: Style = {"marker": "+", "markersize": 13, "markeredgewidth": 1.5, "zorder": 4}
            canvas.mark("optimum" if surface.is_mse else "least squares", *surface.minimum, **look)
        surface.draw(canvas, horizontal, vertical)
    canvas.ax.set(xlim=horizontal, ylim=vertical)
    return canvas.finish(*(parameter_name(best.result, j) for j in pair))


def parameter_name(result: Result, j: int) -> str:
    if not isinstance(result, DescentResult):
        return "x" + str(j).translate(_SUBSCRIPTS)
    symbol = "θ" + str(j).translate(_SUBSCRIPTS)
    names = ("intercept",) * result.fit_intercept + (result.feature_names or ())
    return f"{symbol} ({names[j]})" if j < len(names) else symbol


class _CostSurface:
    """The mean loss over two parameters. Three passes give the squared loss's exactly."""

    def __init__(self, X: Any, y: Any, run: Run, pair: list[int]) -> None:
        if not isinstance(run.result, DescentResult):
            raise TypeError("X and y go with a descent on data. For minimize, use plot.function.")
        dataset = InMemoryDataset(X, y, run.result.fit_intercept)
        require_one_output([], dataset.n_targets)
        if dataset.size != len(run.result.theta):
            raise ValueError(f"X has {dataset.d} columns, but the fit had {len(run.result.coef)}.")
        require_same_columns(dataset.names, run.result.feature_names)
        dataset.check_values()
        theta = run.points[0 if run.result.diverged else -1].astype(float)
        self.dataset, self.loss, self.theta, self.pair = dataset, run.result.loss, theta, pair
        if not self.loss.is_quadratic:
            dataset.check_targets(self.loss)
            return
        axes = (np.arange(dataset.size) == j for j in pair)
        self.hessian: Array = np.array([dataset.gram_product(axis)[pair] for axis in axes])
        gradient = dataset.evaluate(SQUARED, theta).gradient[pair]
        self.is_mse = (run.result.checkpoint or {}).get("is_mse", True)
        scales = np.sqrt(np.diag(self.hessian)) + 1e-300  # or unequal units could look singular
        step = np.linalg.lstsq(self.hessian / scales / scales[:, None], gradient / scales)[0]
        self.minimum: Array = theta[pair] - step / scales

    def draw(self, canvas: Canvas, horizontal: Range, vertical: Range) -> None:
        if not self.loss.is_quadratic:
            return self._draw_on_grid(canvas, horizontal, vertical)
        x, y = np.linspace(*horizontal, 300), np.linspace(*vertical, 300)
        offsets = np.stack(np.meshgrid(x, y), axis=-1) - self.minimum
        excess = ((offsets @ self.hessian) * offsets).sum(axis=-1) / 2
        levels = excess.min() + np.ptp(excess) * np.geomspace(1e-3, 0.9, 12)
        canvas.contours(x, y, excess, levels, "equal cost" if self.is_mse else "equal MSE")

    def _draw_on_grid(self, canvas: Canvas, horizontal: Range, vertical: Range) -> None:
        x, y = np.linspace(*horizontal, _GRID), np.linspace(*vertical, _GRID)
        thetas = np.tile(self.theta, (_GRID**2, 1))
        thetas[:, self.pair] = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)
        rows = (self.dataset.m > _MOST_ROWS and self.dataset.sample(_MOST_ROWS)) or self.dataset
        costs = rows.costs(self.loss, thetas).reshape(_GRID, _GRID)
        levels = np.unique(np.quantile(costs[np.isfinite(costs)], np.geomspace(5e-3, 0.9, 12)))
        canvas.contours(x, y, costs, levels, f"equal {self.loss.name} loss")
