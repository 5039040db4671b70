"""Results prepared for drawing: labelled, thinned, and cut short where they diverge."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._input.convert import Array
from ..result import DescentResult, MinimizeResult

Result = DescentResult | MinimizeResult
Results = Result | Mapping[Any, Result]

_MOST_POINTS = 4000


class Run(NamedTuple):
    label: str
    result: Result

    @property
    def history(self) -> Any:
        if self.result.history is None:
            raise ValueError(f"{self.label!r} has no history to draw. Run it with history=True.")
        return self.result.history

    @property
    def points(self) -> Array:
        """Return the recorded parameters, of shape (k, n)."""
        values = self.history.theta if isinstance(self.result, DescentResult) else self.history.x
        return values.reshape(len(values), -1)


def list_runs(results: Results) -> list[Run]:
    if isinstance(results, Result):
        results = {getattr(results, "method", "descent"): results}
    if not isinstance(results, Mapping) or not all(isinstance(r, Result) for r in results.values()):
        raise TypeError(
            "results must be a result or a {label: result} mapping, but it is "
            f"{results!r:.80}. A DivergenceError has its run in .result."
        )
    if not results:
        raise ValueError("results is empty.")
    return [
        Run(f"{label} (diverged)" if result.diverged else str(label), result)
        for label, result in results.items()
    ]


def require_one_output(runs: list[Run], n_targets: int = 1) -> None:
    if n_targets > 1 or any(np.ndim(getattr(run.result, "theta", 0)) > 1 for run in runs):
        raise ValueError(
            "This plot is of one output, but here there are several targets or classes. Fit one "
            "of y's columns, or use plot.convergence."
        )


def visible_records(runs: list[Run]) -> list[tuple[Run, slice]]:
    """Return the records that set the axes' limits, so that divergence cannot dwarf the rest."""
    if not all(run.result.diverged for run in runs):
        return [(run, slice(1 if run.result.diverged else None)) for run in runs]
    return [(run, _near_start(run.points)) for run in runs]


def _near_start(points: Array) -> slice:
    distances = np.abs(points - points[0].astype(float)).max(axis=1)
    far = np.flatnonzero(distances > 1.5 * distances[:2].max())
    return slice(far[0] if far.size else None)


def thin_path(count: int) -> Array:
    """Return the indices of the points to draw, spaced geometrically if there are many."""
    if count <= _MOST_POINTS:
        return np.arange(count)
    return np.unique(np.geomspace(1, count, 2 * _MOST_POINTS).round().astype(int)) - 1


def thin_series(values: Array) -> Array:
    """Return the indices of the values to draw, keeping the highest and lowest in each bin."""
    width = len(values) // (_MOST_POINTS // 2)
    if width < 3:
        return np.arange(len(values))
    bins = values[: len(values) // width * width].reshape(-1, width)
    starts = np.arange(len(bins)) * width
    extremes = starts + bins.argmin(axis=1), starts + bins.argmax(axis=1)
    return np.unique(np.concatenate([*extremes, thin_path(len(values))]))


def thin_cloud(x: Array, y: Array) -> Array:
    """Return the index of one point in each occupied cell of a fine grid, so that outliers stay."""
    finite = np.flatnonzero(np.isfinite(y))  # a diverged run's predictions can overflow
    if len(finite) <= _MOST_POINTS:
        return finite
    side = 200
    rows, columns = (
        ((values - values.min()) / (np.ptp(values) or 1) * (side - 1)).astype(int)
        for values in (x[finite].astype(float), y[finite].astype(float))
    )
    chosen = np.full(side * side, -1)
    chosen[rows * side + columns] = finite
    return chosen[chosen >= 0]
