"""Classes in the plane of two features, and the boundaries that a model draws between them.

A class wins where its score is highest. Scores are linear, so that region is a convex polygon:
the view, clipped against each other class by the Sutherland-Hodgman algorithm. A vertex is a row
of its two coordinates and then the scores there, so that one interpolation gives them all.
"""

from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes

from .._input.convert import Array
from .._input.sparse import is_sparse
from ._canvas import Canvas, Style, line_look, padded_range
from ._fit_pictures import DOTS, FitPicture, Variable
from ._models import Model
from ._thinning import thin_cloud

_MARKERS = "o", "^", "s", "D", "v", "P"
_LINE_COLOURS = "black", "#882255", "#999933", "#332288"  # none of which is a class's


class Boundaries(FitPicture):
    """The rows by class, each model's boundary and, for one model, its regions."""

    def __init__(
        self, models: list[Model], X: Any, features: list[int], axes: list[Variable], y: Variable
    ) -> None:
        super().__init__(models, X, y)
        self.axes, self.view = axes, [padded_range(axis.values) for axis in axes]
        (left, right), (bottom, top) = self.view
        self.corners = np.array([[left, bottom], [right, bottom], [right, top], [left, top]])
        first = X[:1].toarray() if is_sparse(X) else X[:1]  # for the constant columns
        self.corner_rows = np.repeat(first.astype(float), 4, axis=0)
        self.corner_rows[:, features] = self.corners
        self.shades: list[Any] = []

    def _regions(self, model: Model) -> list[Array]:
        z = model.scores(self.corner_rows)
        z = np.column_stack([np.zeros(4), z]) if z.ndim == 1 else z
        largest, k = np.abs(z).max(), z.shape[1]
        if not 0 < largest < np.inf:  # no class wins, as at a start from zeros
            return [np.zeros((0, 2 + k))] * k
        regions = []
        for winner in range(k):
            region = np.column_stack([self.corners, z / largest])
            for rival in range(k):
                region = _clip(region, region[:, 2 + winner] - region[:, 2 + rival])
            regions.append(region)
        return regions

    def trace(self, model: Model) -> tuple[Array, Array]:
        """Return the edges along which two classes tie, with NaN between them."""
        points = []
        for winner, region in enumerate(self._regions(model)):
            ties = np.abs(region[:, 3 + winner :] - region[:, [2 + winner]]) < 1e-12
            for is_tied in ties.T:
                if 2 <= is_tied.sum() < len(region):
                    points += [[np.nan, np.nan], *region[is_tied, :2]]
        x, y = np.reshape(points[1:], (-1, 2)).T
        return x, y

    def move(self, models: list[Model]) -> None:
        super().move(models)
        self._shade(models[0])

    def _shade(self, model: Model) -> None:
        for shade, region in zip(self.shades, self._regions(model), strict=False):
            shade.set_xy(region[:, :2] if len(region) else self.corners[:1])

    def draw(self, canvas: Canvas) -> Axes:
        across, up = self.axes
        for place, label in enumerate(self.y.classes):
            x, y = (axis.values[self.y.values == place] for axis in self.axes)
            shown, colour = thin_cloud(x, y), line_look(place)["color"]
            look: Style = {"color": colour, "marker": _MARKERS[place % len(_MARKERS)]}
            look |= {"markersize": 4, "alpha": 0.8} | ({} if self.models else canvas.style)
            canvas.guide(x[shown], y[shown], f"{self.y.name} = {label}", **DOTS | look)
            if len(self.models) == 1:
                look = {"color": colour, "alpha": 0.1, "linewidth": 0, "zorder": 0.5}
                self.shades += canvas.ax.fill(*self.corners.T, **look)
        self._draw_models(canvas)
        if self.shades:
            self._shade(self.models[0])
        canvas.ax.set(xlim=self.view[0], ylim=self.view[1])
        return canvas.finish(across.name, up.name)

    def _look(self, number: int) -> Style:
        colour = _LINE_COLOURS[number % len(_LINE_COLOURS)]
        return {"color": colour, "linestyle": ("-", "--", ":")[number % 3]}


def _clip(polygon: Array, margins: Array) -> Array:
    """Return the part of a polygon where a linear function, given at its vertices, is 0 or more."""
    kept = []
    for k in range(len(polygon)):
        before, here = margins[k - 1], margins[k]
        if min(before, here) < 0 < max(before, here):
            kept.append(polygon[k - 1] + before / (before - here) * (polygon[k] - polygon[k - 1]))
        if here >= 0:
            kept.append(polygon[k])
    return np.reshape(kept, (-1, polygon.shape[1]))
