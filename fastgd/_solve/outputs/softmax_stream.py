"""`partial_fit` under "auto" for softmax: the online Newton method of `newton/stream.py`.

A quadratic stands for the earlier rows. Its Hessian is a Kronecker product, as described in
`newton/output_inverses.py`. With too many columns for XᵀX, only their means and variances are kept.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._data.dataset import Dataset
from ..._data.sufficient_stats import SufficientStats, is_within_budget, merge
from ..._input.convert import FLOAT64, Array
from ..._model.loss import Evaluation, Loss
from ...result import DescentResult
from ..least_squares.blas import one_blas_thread
from ..least_squares.surrogate import SurrogateDataset
from ..newton.line_search import evaluate
from ..newton.method import last_point, minimise
from ..newton.output_hessian import OutputHessian, RowCurvature, output_factor
from ..newton.quasi_newton import Goal
from ..newton.stream import LONGEST, held_out_cost, model_stats, outcome_at, refit
from ..options import Arguments
from ..problem import Problem
from ..stream_state import Outcome, Parameters, State

_SAMPLED_ROWS = 4000  # that stand for a whole fit's
_AIM = 1e-6  # of the chunk's share of the weight


class Past(NamedTuple):
    """The summed loss of the earlier rows, to second order about a theta of shape (d + ones, k)."""

    theta: Array
    gradient: Array
    columns: SufficientStats  # weighted by each row's curvature
    classes: Array  # (k, k)

    def product(self, move: Array) -> Array:
        """Return the Hessian times a move."""
        stats, ones = self.columns, len(move) - len(self.columns.origin)
        coefs = move[ones:]
        shifts = stats.means @ coefs + ones * move[0]
        if stats.matrix is None:
            covariances = stats.variances[:, np.newaxis] * coefs
        else:
            covariances = stats.matrix @ coefs - np.outer(stats.offsets, stats.offsets @ coefs)
        products = np.vstack(
            [shifts[np.newaxis][:ones], covariances + np.outer(stats.means, shifts)]
        )
        return products @ (self.classes * stats.weight)

    def at(self, theta: Array) -> Past:
        """Return the same quadratic, about another theta."""
        if np.array_equal(theta, self.theta):
            return self
        return self._replace(theta=theta, gradient=self.gradient + self.product(theta - self.theta))

    def on(self, places: Array, columns: Array) -> Past:
        """Return the quadratic in some of theta's rows, if there is no matrix."""
        vectors = {name: getattr(self.columns, name)[columns] for name in _VECTORS}
        stats = self.columns._replace(**vectors)
        return Past(self.theta[places], self.gradient[places], stats, self.classes)

    def plus(self, other: Past) -> Past:
        """Add a quadratic about the same theta."""
        columns = merge(self.columns, other.columns)
        share = other.columns.weight / columns.weight
        classes = self.classes + share * (other.classes - self.classes)
        return Past(self.theta, self.gradient + other.gradient, columns, classes)

    def to_plain(self) -> dict[str, Any]:
        return self._asdict() | {"columns": self.columns.to_plain()}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Past:
        return cls(**plain)._replace(columns=SufficientStats.from_plain(plain["columns"]))


_VECTORS = "origin", "offsets", "variances", "cross"


def _curvature(rows: Dataset, loss: Loss, theta: Array, with_matrix: bool) -> Past:
    """Return the quadratic of some rows, with a gradient of 0."""
    of_rows: Any = RowCurvature(loss)
    if with_matrix:
        stats = model_stats(rows, of_rows, theta, LONGEST)
    else:
        found = rows.linearised(of_rows, theta, LONGEST).compute_stats(with_matrix=False)
        assert found is not None
        stats = found
    matrix = theta.reshape(rows.shape)
    return Past(matrix, np.zeros(rows.shape), stats, output_factor(rows, loss, theta))


class _WithPast(Dataset):
    """A chunk, and the quadratic of earlier rows of a given total weight."""

    has_rows = False

    def __init__(self, chunk: Dataset, loss: Loss, past: Past, past_weight: float) -> None:
        self._set_shape(chunk.m, chunk.d, chunk.ones)
        self.size, self.n_outputs, self.dtype = chunk.size, chunk.n_outputs, FLOAT64
        self.chunk, self.past, self.has_matrix = chunk, past, past.columns.matrix is not None
        self.n_entries, self.total_weight = chunk.n_entries, chunk.total_weight + past_weight
        self.model = past.plus(_curvature(chunk, loss, past.theta.reshape(-1), self.has_matrix))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.chunk.shape

    def map_reduce(self, *_: Any) -> Any:
        raise NotImplementedError("The earlier rows are gone.")

    def compute_stats(
        self, with_matrix: bool, most_entries: float | None = None
    ) -> SufficientStats:
        return self.model.columns

    def column_moments(self) -> tuple[Array, Array]:
        stats, ones = self.model.columns, self.ones
        return np.append(np.ones(ones), stats.means), np.append(np.zeros(ones), stats.variances)

    def pass_time(self) -> float:
        return self.chunk.pass_time()

    def check_scales(self) -> None:
        self.chunk.check_scales()

    def evaluate(self, loss: Loss, theta: Array) -> Evaluation:
        (cost, gradient), past = self.chunk.evaluate(loss, theta), self.past
        move = theta.reshape(self.shape) - past.theta
        product, weight = past.product(move), self.chunk.total_weight
        cost = cost * weight + float(np.vdot(past.gradient, move) + np.vdot(product, move) / 2)
        gradient = gradient * weight + (past.gradient + product).reshape(-1)
        return Evaluation(cost / self.total_weight, gradient / self.total_weight)

    def linearised(self, loss: Loss, theta: Array, longest: float) -> SurrogateDataset:
        """It is measured once, at the start, since one chunk changes the whole little."""
        return SurrogateDataset(self.model.columns, self.ones, FLOAT64, self.chunk.n_threads)


class _StreamHessian(OutputHessian):
    dataset: _WithPast

    def __init__(self, dataset: _WithPast, longest: float) -> None:
        super().__init__(dataset, longest)
        self.is_softmax = True

    def _affords_whole(self, share: float) -> bool:
        return False

    @property
    def can_factorise(self) -> bool:
        return self.dataset.has_matrix

    def _output_factor(self, loss: Loss, theta: Array) -> Array:
        return self.dataset.model.classes


def past_of_fit(problem: Problem, result: DescentResult) -> State:
    """Return the quadratic for a fit's rows. Its gradient balances the penalty's."""
    dataset, theta = problem.dataset, result.theta.astype(FLOAT64).reshape(-1)
    has_matrix, rows = is_within_budget(dataset.d), dataset
    if (has_matrix or not dataset.is_sparse) and dataset.m > 2 * _SAMPLED_ROWS:
        rows = dataset.sample(_SAMPLED_ROWS) or dataset
    with np.errstate(all="ignore"), one_blas_thread(math.inf):
        past = _curvature(rows, problem.loss, theta, has_matrix)
    l1, l2 = problem.penalty.strengths(dataset.size)
    gradient = (l2 * theta + l1 * np.sign(theta)) * -dataset.total_weight
    weight = past.columns.weight * dataset.total_weight / rows.total_weight
    columns = past.columns._replace(weight=weight, n_rows=dataset.m)
    return {
        "curvature": Past(
            past.theta, gradient.reshape(dataset.shape), columns, past.classes
        ).to_plain()
    }


def extend_softmax(
    problem: Problem, given: Arguments, start: Parameters | None, old: State, state: State
) -> Outcome:
    """Fit a stream. `old` is its state before this chunk, and `state` counts the chunk."""
    chunk, loss, state = problem.dataset, problem.loss, state | {"theta": None, "start": None}
    has_matrix = is_within_budget(chunk.d)
    with one_blas_thread(math.inf):
        if has_matrix and (old["rows"] or not old["n_rows"]):
            return refit(problem, given, old, state, _past_of_rows)
        theta = np.zeros(chunk.size) if start is None else start.theta(chunk.ones).reshape(-1)
        theta = problem.penalty.project(theta)
        cost = held_out_cost(chunk, loss, theta)
        chunk.check_scales()
        if old["curvature"] and old["curvature"]["theta"].shape == chunk.shape:
            past = Past.from_plain(old["curvature"]).at(theta.reshape(chunk.shape))
        else:  # the earlier rows, if there were any, are taken to be like these
            past = _curvature(chunk, loss, theta, has_matrix)
            weight = past.columns.weight * old["weight"] / chunk.total_weight
            past = past._replace(columns=past.columns._replace(weight=weight))
        theta = _solve(problem, past, old["weight"])
        state["curvature"] = (
            past.at(theta.reshape(chunk.shape))
            .plus(_quadratic(chunk, loss, theta, has_matrix))
            .to_plain()
        )
    return outcome_at(theta, chunk, state, cost, loss)


def _quadratic(rows: Dataset, loss: Loss, theta: Array, with_matrix: bool) -> Past:
    gradient = rows.evaluate(loss, theta).gradient.reshape(rows.shape) * rows.total_weight
    return _curvature(rows, loss, theta, with_matrix)._replace(gradient=gradient)


def _past_of_rows(problem: Problem, result: DescentResult, state: State) -> State:
    theta = result.theta.astype(FLOAT64).reshape(-1)
    return {"curvature": _quadratic(problem.dataset, problem.loss, theta, True).to_plain()}


def _solve(problem: Problem, past: Past, past_weight: float) -> Array:
    """Return the optimum of a chunk and the past. If X is wide and sparse, unused columns stay."""
    chunk, theta = problem.dataset, past.theta.copy()
    places: Any = slice(None)
    if chunk.is_sparse and past.columns.matrix is None:
        columns = chunk.used_columns(np.zeros(0, np.int64))
        places = np.append(np.arange(chunk.ones), columns + chunk.ones)
        chunk, past = chunk.select_columns(columns), past.on(places, columns)
    dataset = _WithPast(chunk, problem.loss, past, past_weight)
    stage = Problem(dataset, problem.loss, problem.penalty)
    goal = Goal(_AIM * chunk.total_weight / dataset.total_weight, math.inf, is_final=False)
    method = minimise(
        stage, evaluate(stage, past.theta.reshape(-1)), _StreamHessian(dataset, LONGEST), goal
    )
    theta[places] = last_point(method).theta.reshape(chunk.shape)
    return theta.reshape(-1)
