"""The cost over a run."""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ._canvas import Canvas, padded_range
from ._runs import Results, list_runs, thin_series, visible_records

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def convergence(
    results: Results,
    x: Literal["iteration", "epoch"] = "iteration",
    *,
    ax: "Axes | None" = None,
    **style: Any,
) -> "Axes":
    """Draw the cost against updates or epochs, on a log scale unless it starts or falls below 0.

    Parameters
    ----------
    results : a result with a history, or a mapping from labels to them
    x : {"iteration", "epoch"}, default "iteration"
    ax : matplotlib.axes.Axes, optional
    **style
        Keywords of `matplotlib.lines.Line2D`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    runs = list_runs(results)
    if x not in ("iteration", "epoch") or not all(hasattr(run.history, x) for run in runs):
        raise ValueError(f'x must be "iteration" or, for descents on data, "epoch", not {x!r}.')
    all_diverged = all(run.result.diverged for run in runs)
    visible = [(run, slice(None) if all_diverged else span) for run, span in visible_records(runs)]
    costs = np.concatenate([run.history.cost[span] for run, span in visible])
    logarithmic = costs.min() >= 0 and all(run.history.cost[0] > 0 for run in runs)
    heights = np.log10(costs[costs > 0]) if logarithmic else costs
    low, high = padded_range(heights, 0.06)
    if any(run.result.diverged for run in runs) and not all_diverged:
        high += (high - low) / 4  # room to see a diverged run leave the axes

    canvas = Canvas(ax, style)
    canvas.ax.set_yscale("log" if logarithmic else "linear")
    view = 10 ** np.clip([low, high], -300, 300) if logarithmic else (low, high)
    length = max(getattr(run.history, x)[span][-1] for run, span in visible)
    canvas.ax.set(xlim=padded_range([0, length], 0.03), ylim=view)
    if logarithmic:  # draw a cost of 0 as the smallest positive one
        floor, ceiling = 10 ** heights.min(), np.inf
    else:  # end a diverged run outside the axes, but at a size that can be drawn
        floor, ceiling = 2 * low - high, 100 * high - 99 * low
    for number, run in enumerate(runs):
        shown = thin_series(run.history.cost)
        steps, values = getattr(run.history, x)[shown], run.history.cost[shown].clip(floor, ceiling)
        canvas.ends(canvas.line(number, run, steps, values), run, steps, values)
    return canvas.finish("updates" if x == "iteration" else "epochs", "cost")
