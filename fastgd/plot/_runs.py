"""Results and users' own points, prepared for drawing."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._input.convert import Array, real_array
from ..result import DescentResult
from ._arguments import Result, is_estimator, label_results, wrong_results

Results = Result | Mapping[Any, Result]
Paths = Result | ArrayLike | Mapping[Any, Result | ArrayLike]

_LARGEST = 1e150  # past this, a point's squared distance overflows


class Run(NamedTuple):
    """The n recorded points of a result, or of a loop that the user wrote."""

    name: str
    values: Array  # of shape (n, *shape of theta or x)
    iteration: Array
    diverged: bool
    costs: Any = None  # of shape (n,), if they are known
    result: Any = None

    @property
    def label(self) -> str:
        return mark_diverged(self.name, self.diverged)

    @property
    def points(self) -> Array:
        """The values, each flattened."""
        return self.values.reshape(len(self.values), -1)

    @property
    def has_several_outputs(self) -> bool:
        return isinstance(self.result, DescentResult) and self.values.ndim > 2


def mark_diverged(name: str, diverged: bool) -> str:
    return f"{name} (diverged)" if diverged else name


def list_runs(results: Any, takes_points: bool = True) -> list[Run]:
    runs = []
    for name, value in label_results(results):
        if isinstance(value, Result):
            runs.append(_read_result(name, value))
        elif is_estimator(value):
            raise wrong_results(value, "An estimator keeps no history, but plot.fit can draw it.")
        elif takes_points:
            runs.append(_read_points(name, value))
        else:
            raise wrong_results(value)
    return runs


def _read_result(name: str, result: Result) -> Run:
    history: Any = result.history
    if history is None:
        raise ValueError(f"{name!r} has no history to draw. Run it with history=True.")
    values = history.theta if isinstance(result, DescentResult) else history.x
    return Run(name, values, history.iteration, result.diverged, history.cost, result)


def _read_points(name: str, points: Any) -> Run:
    """A loop that overflowed is cut there, and counts as diverged."""
    refusal = wrong_results(points, "An array of numbers, with a row for each point, will also do.")
    try:
        values = real_array(points, "results").astype(float)
    except (TypeError, ValueError) as error:
        raise refusal from error
    if not values.ndim:
        raise refusal
    if not values.size:
        raise ValueError(f"results has no points for {name!r}: its shape is {values.shape}.")
    is_finite = (np.abs(values) < _LARGEST).reshape(len(values), -1).all(axis=1)
    if not is_finite[0]:
        raise ValueError(f"results must start at a finite point, but {name!r} does not.")
    count = len(values) if is_finite.all() else int(is_finite.argmin())
    return Run(name, values[:count], np.arange(count), count < len(values))


def best_run(runs: list[Run]) -> Run:
    """Return the run that ends at the lowest cost or, if no cost is known, the first."""
    return min(runs, key=lambda run: (run.diverged, np.inf if run.costs is None else run.costs[-1]))


def visible_records(runs: list[Run]) -> list[tuple[Run, slice]]:
    """Return the records that set the axes' limits, so that divergence cannot dwarf the rest."""
    if not all(run.diverged for run in runs):
        return [(run, slice(1 if run.diverged else None)) for run in runs]
    return [(run, _near_start(run.points)) for run in runs]


def _near_start(points: Array) -> slice:
    distances = np.abs(points - points[0].astype(float)).max(axis=1)
    far = np.flatnonzero(distances > 1.5 * distances[:2].max())
    return slice(far[0] if far.size else None)
