"""The cost over a run."""

import math
from numbers import Real
from typing import Any, Literal

import numpy as np
lazy from matplotlib.axes import Axes

from .._input.convert import Array
from ._canvas import Canvas, Trail, padded_range
from ._runs import Results, Run, list_runs, visible_records
from ._thinning import thin_series

_ROUNDING = 1e-6  # how far, relatively, a cost may fall under an optimum that was itself computed


def convergence(
    results: Results,
    x: Literal["iteration", "epoch"] = "iteration",
    *,
    above: float | None = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Draw the cost against updates or epochs, on a log scale unless it starts or falls below 0.

    A run that had `validation` rows also gets a dashed line, for the cost on those.

    Parameters
    ----------
    results : a result with a history, or a mapping from labels to them
    x : {"iteration", "epoch"}, default "iteration"
    above : float, optional
        A cost to subtract, usually the optimal one. The gap shows the rate of convergence, and
        noise near the optimum. The validation cost has another optimum, so it is then left out.
    ax : matplotlib.axes.Axes, optional
    **style
        Keywords of `matplotlib.lines.Line2D`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    picture = CostPicture(list_runs(results, takes_points=False), x, above)
    return picture.draw(Canvas(ax, style))


class CostPicture:
    """The checked arguments of `convergence`, ready to draw."""

    def __init__(self, runs: list[Run], x: str = "iteration", above: Any = None) -> None:
        is_known = isinstance(x, str) and x in ("iteration", "epoch")
        if not (is_known and all(hasattr(run.result.history, x) for run in runs)):
            raise ValueError(
                f'x must be "iteration" or, for descents on data, "epoch", not {x!r:.80}.'
            )
        if above is not None:
            if isinstance(above, bool) or not isinstance(above, Real):
                raise TypeError(
                    f"above must be a number, such as a result's cost, but it is {above!r:.80}."
                )
            if not math.isfinite(above):
                raise ValueError(f"above must be finite, but it is {above}.")
        self.runs, self.x, self.above = runs, x, None if above is None else float(above)

    def _series(self, run: Run) -> list[Array]:
        """Return what to draw of a run: its cost or gap, and then any validation cost."""
        if self.above is not None:
            return [run.costs - self.above]
        validation = getattr(run.result.history, "validation_cost", None)
        return [run.costs] if validation is None else [run.costs, validation]

    def _is_logarithmic(self, costs: Array) -> bool:
        start = min(self._series(run)[0][0] for run in self.runs)
        slack = 0 if self.above is None else _ROUNDING * max(abs(self.above), start)
        return bool(start > 0 and costs.min() >= -slack)

    def draw(self, canvas: Canvas) -> Axes:
        runs, all_diverged = self.runs, all(run.diverged for run in self.runs)
        visible = [(run, slice(None)) for run in runs] if all_diverged else visible_records(runs)
        costs = np.concatenate([part[span] for run, span in visible for part in self._series(run)])
        costs = costs[np.isfinite(costs)]
        logarithmic = self._is_logarithmic(costs)
        heights = np.log10(costs[costs > 0]) if logarithmic else costs
        low, high = padded_range(heights, 0.06)
        if any(run.diverged for run in runs) and not all_diverged:
            high += (high - low) / 4  # room to see a diverged run leave the axes

        canvas.ax.set_yscale("log" if logarithmic else "linear")
        view = 10 ** np.clip([low, high], -300, 300) if logarithmic else (low, high)
        length = max(getattr(run.result.history, self.x)[span][-1] for run, span in visible)
        canvas.ax.set(xlim=padded_range([0, length], 0.03), ylim=view)
        if logarithmic:  # draw a cost of 0 as the smallest positive one
            floor, ceiling = 10 ** heights.min(), np.inf
        else:  # end a diverged run outside the axes, but at a size that can be drawn
            floor, ceiling = 2 * low - high, 100 * high - 99 * low
        for number, run in enumerate(runs):
            steps = getattr(run.result.history, self.x)
            cost, *validation = (part.clip(floor, ceiling) for part in self._series(run))
            line = canvas.trail(number, run, steps, cost, thin_series(cost))
            for values in validation:
                _draw_validation(canvas, run, line, steps, values)
        y_label = "cost" if self.above is None else f"cost above {self.above:.6g}"
        return canvas.finish("updates" if self.x == "iteration" else "epochs", y_label)


def _draw_validation(canvas: Canvas, run: Run, partner: Any, steps: Array, costs: Array) -> None:
    """Draw a line that differs from that of the run's cost in its dashes, whatever the style."""
    shown, label = thin_series(costs), f"{partner.get_label()}, validation"
    (line,) = canvas.ax.plot(steps[shown], costs[shown])
    line.update_from(partner)
    dashes = "--" if partner.get_linestyle() != "--" else ":"
    line.set(linestyle=dashes, label=label, zorder=partner.get_zorder())
    canvas.entries.append((line, label))
    canvas.trails.append(Trail(run, steps, costs, shown, line))
