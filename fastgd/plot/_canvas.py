"""The styles, markers and legend that all plots share."""

from typing import Any, NamedTuple

import numpy as np
lazy from matplotlib import pyplot
lazy from matplotlib.axes import Axes
lazy from matplotlib.lines import Line2D

from .._input.convert import Array
from ._arguments import check_style
from ._runs import Run
from ._thinning import thin_path

# Okabe and Ito's palette for colour-blind readers, less its faint yellow.
_COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"
_DASHES = "-", "--", ":", "-."
GREY = "#8C8C8C"
_END_SIZE, _END_RIM, _LARGEST_END = 6, 3.5, 20  # in points
_OVERLAP = 0.02  # the share of the axes within which two markers hide each other
_CORNERS = {
    "upper right": (1, 1),
    "upper left": (0, 1),
    "lower left": (0, 0),
    "lower right": (1, 0),
}

Range = tuple[float, float]
View = tuple[Range, Range]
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


class Trail(NamedTuple):
    """A line through a run's records, and the marker at its end."""

    run: Run
    x: Array
    y: Array
    shown: Array  # the records that the whole line goes through
    line: Any
    end: Any = None

    def stop_at(self, record: int) -> None:
        record = min(record, self.shown[-1])
        kept = np.append(self.shown[self.shown < record], record)
        self.line.set_data(self.x[kept], self.y[kept])
        if self.end:
            self.end.set_data(self.x[[record]], self.y[[record]])


class Canvas:
    """An Axes, its trails, and the entries for its legend."""

    def __init__(self, ax: Axes | None, style: Style) -> None:
        self.style = check_style(style)
        if ax is None:
            ax = pyplot.subplots(layout="constrained")[1]
        elif not isinstance(ax, Axes):
            raise TypeError(f"ax must be one Matplotlib Axes, but it is {ax!r:.80}.")
        self.ax = ax
        self.entries = list(zip(*ax.get_legend_handles_labels(), strict=True))
        self.symbols: dict[str, Any] = {}  # entries for markers and contours, each listed once
        self.trails: list[Trail] = []

    def guide(self, x: Any, y: Any, label: str, **style: Any) -> None:
        """Draw data or a reference curve, beneath the runs."""
        look: Style = {"color": GREY, "zorder": 1.5} | style
        (line,) = self.ax.plot(x, y, **look)
        self.entries.append((line, label))

    def line(self, number: int, label: str, diverged: bool, x: Any, y: Any, **look: Any) -> Any:
        """Draw the numbered run or model. Earlier ones lie on top."""
        own = {"zorder": 2 - diverged / 2 + 1 / (2 + number), "label": label}
        return self.draw(x, y, line_look(number) | own | look)

    def draw(self, x: Any, y: Any, look: Style) -> Any:
        """Draw a line that takes the user's style, and has an entry in the legend."""
        (line,) = self.ax.plot(x, y, **look | self.style)
        self.entries.append((line, line.get_label()))
        return line

    def steps(self, number: int, run: Run, x: Array, y: Array, view: View) -> None:
        """Draw a run point by point."""
        # Cut a diverged run once it is well outside the view, or its oscillations would fill it.
        (left, right), (bottom, top) = view
        across, up = np.abs((x - left) / (right - left)), np.abs((y - bottom) / (top - bottom))
        far = np.flatnonzero(np.maximum(across, up) > 2)
        shown = thin_path(int(far[0]) + 1 if far.size and run.diverged else len(x))
        dots = {"marker": "o", "markersize": 3} if len(shown) <= 200 else {}
        self.trail(number, run, x, y, shown, linewidth=1.2, **dots)

    def trail(self, number: int, run: Run, x: Array, y: Array, shown: Array, **look: Any) -> Any:
        """Draw the `shown` records of a run, with its start and end marked, and return the line."""
        line, end = self.line(number, run.label, run.diverged, x[shown], y[shown], **look), None
        self.mark("start", x[0], y[0], marker="o", markerfacecolor="white", markersize=10)
        if not run.diverged:
            colour, layer = line.get_color(), line.get_zorder() + 1
            end = self.mark("end", x[-1], y[-1], marker="s", markerfacecolor=colour, zorder=layer)
        self.trails.append(Trail(run, x, y, shown, line, end))
        return line

    def mark(self, label: str, x: float, y: float, **style: Any) -> Any:
        look: Style = {"linestyle": "", "markeredgecolor": "black", "markeredgewidth": 0.8}
        look |= {"markersize": _END_SIZE, "zorder": 3} | style
        (marker,) = self.ax.plot([x], [y], **look)
        if label == "end":  # one legend entry stands for the ends of all the runs
            look["markerfacecolor"] = GREY
        self.symbols[label] = Line2D([], [], **look)
        return marker

    def contours(self, x: Array, y: Array, heights: Array, levels: Array, label: str) -> None:
        levels = np.unique(levels)
        if len(levels) > 1:
            look: Style = {"colors": "#C4C4C4", "linewidths": 0.7, "linestyles": "-", "zorder": 1}
            lines = self.ax.contour(x, y, heights, levels, **look)
            self.symbols[label] = lines.legend_elements()[0][0]

    def finish(self, x_label: str, y_label: str, **placing: Any) -> Axes:
        """Add the labels and legend. Users' text is never parsed as mathtext."""
        self._nest_ends()
        self.ax.set_xlabel(x_label, parse_math=False)
        self.ax.set_ylabel(y_label, parse_math=False)
        entries = self.entries + [(handle, label) for label, handle in self.symbols.items()]
        handles, labels = zip(*entries, strict=True)
        legend = self.ax.legend(handles, labels, fontsize="small", framealpha=0.9, **placing)
        for text in legend.get_texts():
            text.set_parse_math(False)
        return self.ax

    def emptiest_corner(self, landmark: Array) -> str:
        """Return the corner farthest from a point and the trails, as a place for the legend."""
        points = [landmark[np.newaxis]]
        for trail in self.trails:
            line = trail.line.get_xydata()
            points.append(np.linspace(line[:-1], line[1:], 8).reshape(-1, 2))  # steps can be long
        places = self._to_axes(np.concatenate(points))
        return max(_CORNERS, key=lambda name: np.abs(places - _CORNERS[name]).max(axis=1).min())

    def _to_axes(self, points: Any) -> Array:
        return (self.ax.transScale + self.ax.transLimits).transform(points)

    def _nest_ends(self) -> None:
        """Enlarge each end that lies under another, so that it shows as a rim around it."""
        ends = [trail.end for trail in self.trails if trail.end]
        places = np.array([self._to_axes(end.get_xydata())[0] for end in ends])
        for k, end in enumerate(ends):
            above = np.flatnonzero(np.abs(places[:k] - places[k]).max(axis=1) < _OVERLAP)
            if above.size:
                size = max(ends[j].get_markersize() for j in above) + _END_RIM
                end.set_markersize(min(size, _LARGEST_END))
