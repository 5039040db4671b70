"""Matplotlib's animation, made to play in a notebook. Importing this imports Matplotlib."""

from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.animation import FuncAnimation
from matplotlib.figure import Figure
lazy from matplotlib import pyplot


class Animation(FuncAnimation):
    """A `FuncAnimation` that has its `figure`, and needs no setting to show in a notebook."""

    def __init__(
        self, figure: Figure, show: Callable[[int], Any], updates: list[int], interval: float
    ) -> None:
        super().__init__(figure, show, updates, interval=interval)
        self.figure = figure

    def _repr_html_(self) -> str:
        is_video = matplotlib.rcParams["animation.html"] == "html5"
        return self.to_html5_video() if is_video else self.to_jshtml()


def new_figure(n_panels: int) -> Figure:
    figure = pyplot.figure(figsize=(10, 4.2) if n_panels > 1 else None, layout="constrained")
    if "inline" in matplotlib.get_backend():  # or a notebook would show a still copy too
        pyplot.close(figure)
    return figure


def hold_still(figure: Figure) -> None:
    """Fix the layout and legends as they suit the whole picture, or they would jump about."""
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    for ax in figure.axes:
        if legend := ax.get_legend():
            left, bottom = ax.transAxes.inverted().transform(legend.get_window_extent().p0)
            legend.set_loc((left, bottom))
