"""Pictures of the data in which each model is one line, which an animation can move."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
lazy from matplotlib.axes import Axes

from .._input.convert import Array
from ._canvas import Canvas, Range, Style, padded_range
from ._models import Model
from ._thinning import thin_cloud, thin_series

DOTS: Style = {"linestyle": "", "marker": "o", "markersize": 3, "markeredgewidth": 0, "alpha": 0.6}
_CURVE_POINTS = 500


class Variable(NamedTuple):
    name: str
    values: Array
    classes: Any = None  # if the values are places among them


class FitPicture(ABC):
    def __init__(self, models: list[Model], X: Any, y: Variable) -> None:
        self.models, self.X, self.y = models, X, y
        self.lines: list[Any] = []

    @abstractmethod
    def trace(self, model: Model) -> tuple[Array, Array]:
        """Return the points of a model's line."""

    @abstractmethod
    def draw(self, canvas: Canvas) -> Axes:
        """Draw the data and the models."""

    def move(self, models: list[Model]) -> None:
        """Redraw the lines for other parameters."""
        for line, model in zip(self.lines, models, strict=True):
            line.set_data(*self.trace(model))

    def _look(self, number: int) -> Style:
        """Return how the numbered model's line differs from a run's."""
        return {"linewidth": 2}

    def _draw_models(self, canvas: Canvas) -> None:
        self.lines = [
            canvas.line(k, model.label, model.diverged, *self.trace(model), **self._look(k))
            for k, model in enumerate(self.models)
        ]

    def _y_range(self) -> Range:
        """Return a range for y and the predictions, leaving out those of diverged runs."""
        pairs = zip(self.lines, self.models, strict=True)
        drawn = [line.get_ydata() for line, model in pairs if not model.diverged]
        values = np.concatenate([self.y.values, *drawn])
        return padded_range(values[np.isfinite(values)])

    def _name_classes(self, axis: Any) -> None:
        if self.y.classes is not None:
            names = [str(label) for label in self.y.classes]
            axis.set_ticks(range(len(names)), names, parse_math=False)


class Curves(FitPicture):
    """y and the predictions against the only feature."""

    def __init__(self, models: list[Model], X: Any, x: Variable, y: Variable) -> None:
        super().__init__(models, X, y)
        self.x = x

    def trace(self, model: Model) -> tuple[Array, Array]:
        """z is linear in x, so the rows at its two ends give the whole curve."""
        ends = [self.x.values.argmin(), self.x.values.argmax()]
        count = 2 if model.loss.is_identity else _CURVE_POINTS
        with np.errstate(all="ignore"):  # a diverged run's z can overflow
            first, last = model.scores(self.X[ends])
            z = np.linspace(first, last, count)
        low, high = self.x.values[ends].astype(float)
        return np.linspace(low, high, count), model.predict(z)

    def draw(self, canvas: Canvas) -> Axes:
        x, y = self.x.values, self.y.values
        shown = thin_cloud(x, y)
        canvas.guide(x[shown], y[shown], "data", **DOTS | ({} if self.models else canvas.style))
        self._draw_models(canvas)
        self._name_classes(canvas.ax.yaxis)
        canvas.ax.set(xlim=padded_range(x, 0.04), ylim=self._y_range())
        return canvas.finish(self.x.name, self.y.name)


class BasisCurves(Curves):
    """y and the predictions against a variable that the features were computed from."""

    def __init__(self, models: list[Model], X: Any, x: Variable, y: Variable) -> None:
        super().__init__(models, X, x, y)
        self.order = np.argsort(x.values, kind="stable")

    def trace(self, model: Model) -> tuple[Array, Array]:
        predicted = model.predict(model.scores(self.X))[self.order]
        shown = thin_series(predicted)
        return self.x.values[self.order[shown]], predicted[shown]


class Predictions(FitPicture):
    """Predicted against actual values."""

    def _look(self, number: int) -> Style:
        return DOTS

    def trace(self, model: Model) -> tuple[Array, Array]:
        predicted = model.predict(model.scores(self.X))
        shown = thin_cloud(self.y.values, predicted)
        return self.y.values[shown], predicted[shown]

    def draw(self, canvas: Canvas) -> Axes:
        self._draw_models(canvas)
        view = self._y_range()
        canvas.guide(view, view, "predicted = actual", color="black", linewidth=0.8, zorder=2.6)
        self._name_classes(canvas.ax.xaxis)
        canvas.ax.set(xlim=view, ylim=view)
        return canvas.finish(f"actual {self.y.name}", f"predicted {self.y.name}")
