"""The cost as a function of two parameters, with the others held still."""

import itertools
import math
from typing import Any

import numpy as np

from .._data.in_memory import InMemoryDataset
from .._input.convert import Array
from .._model.penalty import Penalty
from ._canvas import GREY, Canvas, View
from ._models import Model

_MOST_ROWS, _MOST_TERMS = 10_000, 25e6  # rows, and rows times grid points, of a sampled loss
_N_LEVELS = 13


class CostSurface:
    """A model's loss and penalties around its theta. Three passes give the squared loss exactly."""

    def __init__(self, X: Any, y: Any, model: Model, result: Any, pair: list[int]) -> None:
        dataset = InMemoryDataset(X, y, model.fit_intercept)
        model.check_data(dataset)
        dataset.check_values()
        dataset.check_targets(model.loss)
        self.dataset, self.loss, self.theta, self.pair = dataset, model.loss, model.theta, pair
        saved = getattr(result, "checkpoint", None) or {}
        l1, l2, positive = saved.get("l1", 0.0), saved.get("l2", 0.0), saved.get("positive", False)
        self.penalty = Penalty(l1, l2, dataset.ones, bool(positive))
        self.is_penalised = np.array(pair) >= dataset.ones
        self.is_true = result is None or saved.get("is_mse") or self._gives_cost_of(result)
        self.minimum = None
        if self.loss.is_quadratic:
            axes = (np.arange(dataset.size) == j for j in pair)
            self.hessian = np.array([dataset.gram_product(axis)[pair] for axis in axes])
            self.gradient = dataset.evaluate(self.loss, self.theta).gradient[pair]
            self.minimum = self._find_minimum()

    def _gives_cost_of(self, result: Any) -> bool:
        """A result keeps no weights, and an old one no penalties, but its cost shows them."""
        record = 0 if result.diverged else -1
        theta = result.history.theta[record].astype(float)
        cost = self.dataset.evaluate(self.loss, theta).cost + self.penalty.costs(theta)
        tolerance = math.sqrt(np.finfo(result.theta.dtype).eps)
        return math.isclose(cost, result.history.cost[record], rel_tol=tolerance)

    @property
    def names(self) -> tuple[str, str]:
        """What the legend calls the contours and their lowest point."""
        if self.is_true:
            return "equal cost", "optimum"
        if self.penalty.is_used or self.penalty.positive:
            return "equal unweighted cost", "unweighted optimum"
        loss = "MSE" if self.loss.is_quadratic else f"{self.loss.name} loss"
        return f"equal {loss}", "least squares"

    def _find_minimum(self) -> Array:
        """Return the quadratic's optimum. Under L1 it solves a linear system, given its signs."""
        l1, l2 = self.penalty.l1 * self.is_penalised, self.penalty.l2 * self.is_penalised
        hessian, start = self.hessian + np.diag(l2), self.theta[self.pair]
        scales = np.sqrt(np.diag(hessian))  # or unequal units could look singular
        scales[scales == 0] = 1
        has_kink = self.is_penalised & bool(self.penalty.l1 or self.penalty.positive)
        candidates = []
        for signs in itertools.product(*((0, 1, -1) if kink else (1,) for kink in has_kink)):
            free = np.array(signs) != 0
            point = start * free
            gradient = self.gradient + self.hessian @ (point - start) + l2 * point + l1 * signs
            scaled = (hessian / scales / scales[:, np.newaxis])[np.ix_(free, free)]
            point[free] -= np.linalg.lstsq(scaled, (gradient / scales)[free])[0] / scales[free]
            candidates.append(point)
        return candidates[np.nanargmin(self._heights(np.array(candidates)))]

    def _heights(self, points: Array) -> Array:
        """Return the cost at each point, less a constant, and NaN where it is not allowed."""
        if self.loss.is_quadratic:
            offsets = points - self.theta[self.pair]
            losses = ((offsets @ self.hessian / 2 + self.gradient) * offsets).sum(axis=1)
        else:
            thetas = np.tile(self.theta, (len(points), 1))
            thetas[:, self.pair] = points
            rows = self.dataset.m > _MOST_ROWS and self.dataset.sample(_MOST_ROWS)
            losses = (rows or self.dataset).costs(self.loss, thetas)
        coefs = points[:, self.is_penalised]
        heights = losses + self.penalty._replace(ones=0).costs(coefs)
        is_excluded = self.penalty.positive & (coefs < 0).any(axis=1)
        return np.where(is_excluded | np.isinf(heights), np.nan, heights)

    def draw(self, canvas: Canvas, view: View) -> None:
        side = 300
        if not self.loss.is_quadratic:
            terms = max(min(self.dataset.m, _MOST_ROWS), self.dataset.size)
            side = int(np.clip(math.sqrt(_MOST_TERMS / terms), 50, 120))
        x, y = (np.linspace(*limits, side) for limits in view)
        with np.errstate(over="ignore", invalid="ignore"):
            heights = self._heights(np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2))
        heights = heights.reshape(side, side)
        canvas.contours(x, y, heights, _choose_levels(heights), self.names[0])
        spans: list[Any] = [canvas.ax.axvspan, canvas.ax.axhspan]
        for span, (low, _), is_penalised in zip(spans, view, self.is_penalised, strict=True):
            if self.penalty.positive and is_penalised and low < 0:
                shade = span(low, 0, color=GREY, alpha=0.15, linewidth=0, zorder=0.5)
                canvas.symbols["not allowed"] = shade


def _choose_levels(heights: Array) -> Array:
    """Return levels in geometric steps above the lowest point, a few of which close in the view."""
    lowest = np.fmin.reduce(heights, axis=None)
    excess = heights[heights > lowest] - lowest
    if not excess.size:
        return np.zeros(0)
    border = np.concatenate([heights[0], heights[-1], heights[:, 0], heights[:, -1]])
    largest_closed = np.nan_to_num(np.fmin.reduce(border) - lowest)
    # The first contour must hold enough of the grid's points to be smooth.
    least, most, last = np.quantile(excess, [0.001, 0.005, 0.95])
    return lowest + np.geomspace(np.clip(largest_closed / 10, least, most), last, _N_LEVELS)
