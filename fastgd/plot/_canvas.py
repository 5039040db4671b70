"""The styles, markers and legend that all plots share."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .._input.convert import Array
from ._runs import Run, thin_path

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette for colour-blind readers, less its faint yellow.
_COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"
_DASHES = "-", "--", ":", "-."
GREY = "#8C8C8C"

Range = tuple[float, float]
Style = dict[str, Any]


def padded_range(values: Any, margin: float = 0.08) -> Range:
    low, high = float(np.min(values)), float(np.max(values))
    space = margin * (high - low) if high - low > 1e-12 * abs(high) else abs(high) / 10 or 1.0
    return low - space, high + space


def line_look(number: int) -> Style:
    return {
        "color": _COLOURS[number % len(_COLOURS)],
        "linestyle": _DASHES[number // len(_COLOURS) % len(_DASHES)],
        "linewidth": 1.6,
    }


class Canvas:
    """An Axes, and the entries for its legend."""

    def __init__(self, ax: "Axes | None", style: Style) -> None:
        from matplotlib import cbook, lines

        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(layout="constrained")[1]
        self.ax, self.style = ax, cbook.normalize_kwargs(style, lines.Line2D)
        self.entries = list(zip(*ax.get_legend_handles_labels(), strict=True))
        self.symbols: dict[str, Any] = {}  # entries for markers and contours, each listed once

    def guide(self, x: Any, y: Any, label: str, **style: Any) -> None:
        """Draw data or a reference curve, beneath the runs."""
        look: Style = {"color": GREY, "zorder": 1.5} | style
        (line,) = self.ax.plot(x, y, **look)
        self.entries.append((line, label))

    def line(self, number: int, run: Run, x: Any, y: Any, **defaults: Any) -> Any:
        """Draw the numbered run. Earlier runs lie on top."""
        own = {"zorder": 2 - run.result.diverged / 2 + 1 / (2 + number), "label": run.label}
        return self.draw(x, y, line_look(number) | own | defaults)

    def draw(self, x: Any, y: Any, look: Style) -> Any:
        """Draw a line that takes the user's style, and has an entry in the legend."""
        (line,) = self.ax.plot(x, y, **look | self.style)
        self.entries.append((line, line.get_label()))
        return line

    def trail(self, number: int, run: Run, x: Array, y: Array, view: tuple[Range, Range]) -> None:
        """Draw a run point by point, with its start and end marked."""
        # Cut a diverged run once it is well outside the view, or its oscillations would fill it.
        (left, right), (bottom, top) = view
        across, up = np.abs((x - left) / (right - left)), np.abs((y - bottom) / (top - bottom))
        far = np.flatnonzero(np.maximum(across, up) > 2)
        shown = thin_path(int(far[0]) + 1 if far.size and run.result.diverged else len(x))
        dots = {"marker": "o", "markersize": 3} if len(shown) <= 200 else {}
        line = self.line(number, run, x[shown], y[shown], linewidth=1.2, **dots)
        self.ends(line, run, x, y)

    def ends(self, line: Any, run: Run, x: Array, y: Array) -> None:
        self.mark("start", x[0], y[0], marker="o", markerfacecolor="white", markersize=10)
        if not run.result.diverged:
            colour, layer = line.get_color(), line.get_zorder() + 1
            self.mark("end", x[-1], y[-1], marker="s", markerfacecolor=colour, zorder=layer)

    def mark(self, label: str, x: float, y: float, **style: Any) -> None:
        from matplotlib.lines import Line2D

        look: Style = {"linestyle": "", "markersize": 6, "markeredgecolor": "black", "zorder": 3}
        look |= style
        self.ax.plot([x], [y], **look)
        if label == "end":  # one legend entry stands for the ends of all the runs
            look["markerfacecolor"] = GREY
        self.symbols[label] = Line2D([], [], **look)

    def contours(self, x: Array, y: Array, heights: Array, levels: Array, label: str) -> None:
        levels = np.unique(levels)
        if len(levels) > 1:
            look: Style = {"colors": "#C4C4C4", "linewidths": 0.7, "linestyles": "-", "zorder": 1}
            lines = self.ax.contour(x, y, heights, levels, **look)
            self.symbols[label] = lines.legend_elements()[0][0]

    def finish(self, x_label: str, y_label: str, **placing: Any) -> "Axes":
        """Add the labels and legend. Users' text is never parsed as mathtext."""
        self.ax.set_xlabel(x_label, parse_math=False)
        self.ax.set_ylabel(y_label, parse_math=False)
        entries = self.entries + [(handle, label) for label, handle in self.symbols.items()]
        handles, labels = zip(*entries, strict=True)
        legend = self.ax.legend(handles, labels, fontsize="small", framealpha=0.9, **placing)
        for text in legend.get_texts():
            text.set_parse_math(False)
        return self.ax
