"""Tables that stand in for rows no longer at hand."""

import numpy as np

from .compiled import CompiledTable, Hessian
from .convert import Array
from .summary import Summary, covariance_of, evaluate_summary, merge, summarise_rows
from .table import Evaluation


class _StandIn(CompiledTable):
    """A table like `chunk` in form, with a summary's moments."""

    def __init__(self, chunk: CompiledTable, summary: Summary) -> None:
        vars(self).update(vars(chunk))
        self.chunk, self.m, self.covariance = chunk, summary.n_rows, None
        self.set_moments(summary.means, np.zeros(self.d), summary.variances)
        self._y_moments = summary.y_mean, summary.y_variance

    def require_sound(self) -> None:
        self.chunk.require_sound()

    def _absolute_sums(self, columns: Array, with_y: bool) -> Array:
        return self.chunk._absolute_sums(columns, with_y)


class SummaryTable(_StandIn):
    """All the rows of a summary that has its matrix."""

    has_rows = False

    def __init__(self, chunk: CompiledTable, summary: Summary) -> None:
        super().__init__(chunk, summary)
        self.covariance = covariance_of(summary, self.width, self.n_threads)

    def hessian(self, on_rows: bool) -> Hessian:
        return super().hessian(on_rows=False)

    def evaluate(self, theta: Array) -> Evaluation:
        return evaluate_summary(self, theta)


class DampedTable(_StandIn):
    """A share of a chunk's cost, plus a cost for each move from `theta`.

    That is the cost of earlier rows, had their columns been uncorrelated and their optimum
    at theta. So each column's step adapts to its own scale, and none can overshoot.
    """

    def __init__(
        self, chunk: CompiledTable, past: Summary, share: float, theta: Array, damping: Array
    ) -> None:
        merged = merge(past, summarise_rows(chunk, -1), share)
        super().__init__(chunk, merged._replace(variances=merged.variances + damping))
        self.share, self.theta, self.m = share, theta, chunk.m + self.size
        self.diagonal, self.mean_row = np.zeros(self.size), np.full(self.size, (1 - share) ** 0.5)
        self.diagonal[self.ones :] = (1 - share) * past.variances + damping
        self.mean_row[self.ones :] *= past.means

    def covariance_effort(self) -> tuple[float, float]:
        return np.inf, 0.0

    def hessian(self, on_rows: bool) -> Hessian:
        workspace, factor = self.chunk.without_targets(), self.share / self.chunk.m
        return Hessian(workspace, factor, True, self.pad(self.diagonal), self.pad(self.mean_row))

    def evaluate(self, theta: Array) -> Evaluation:
        (cost, gradient), move = self.chunk.evaluate(theta), theta - self.theta
        shift, pull = (self.mean_row * move).sum(), self.diagonal * move
        cost = self.share * cost + float(shift * shift + (pull * move).sum()) / 2
        return Evaluation(cost, self.share * gradient + pull + shift * self.mean_row)
