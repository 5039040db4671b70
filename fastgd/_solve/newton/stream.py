"""`partial_fit` under "auto", for losses other than the squared one.

With few enough columns for XᵀX, this is the online Newton method. Each call minimises the chunk's
loss plus a quadratic that stands for all earlier rows, and then adds the chunk's own quadratic
model at that minimum. Such a model is poor if it is taken far from the optimum, so the first rows
are kept as they are until there are enough to place it.

With more columns, `least_squares.online` learns from the working responses of small pieces.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array, vstack

from ..._data.dataset import LARGEST_VALUE, Dataset
from ..._data.outputs import MultiOutput
from ..._data.sources import open_dataset
from ..._data.sufficient_stats import SufficientStats, is_within_budget, merge
from ..._input.convert import FLOAT64, Array
from ..._input.sparse import is_sparse
from ..._model.loss import Evaluation, Loss, library
from ..._tuning import TUNING
from ...losses import Huber, needs_delta
from ...result import DescentResult
from ..driver import run_descent
from ..least_squares.blas import one_blas_thread
from ..least_squares.online import OnlineLearner, initial_state
from ..least_squares.surrogate import SurrogateDataset, evaluate_stats
from ..options import Arguments, check_arguments
from ..problem import Problem
from ..stream_state import NO_MODEL, Outcome, Parameters, State
from .hessian import InverseHessian, enough_rows
from .line_search import evaluate, is_finite
from .method import last_point, minimise
from .quasi_newton import Goal
from .robust import delta_for, find_bulk, median_residual

_MOST_KEPT_ENTRIES = 2**22
LONGEST, _LONGEST_ONLINE = 10.0, 3.0  # residual scales, from z to a working response
_FIRST_PIECE, _PIECE_SHARE = 32, 1 / 16  # of the rows seen, that are linearised together


class WithPast(Dataset):
    """A chunk, and the least-squares statistics of earlier rows of a given total weight."""

    has_rows = False

    def __init__(self, chunk: Dataset, past: SufficientStats, past_weight: float) -> None:
        self._set_shape(chunk.m, chunk.d, chunk.ones)
        self.chunk, self.past, self.dtype = chunk, past, FLOAT64
        self.n_entries, self.total_weight = chunk.n_entries, chunk.total_weight + past_weight

    def map_reduce(self, *_: Any) -> Any:
        raise NotImplementedError("The earlier rows are gone.")

    def compute_stats(
        self, with_matrix: bool, most_entries: float | None = None
    ) -> SufficientStats:
        return self.past

    def check_scales(self) -> None:
        self.chunk.check_scales()

    def evaluate(self, loss: Loss, theta: Array) -> Evaluation:
        own, past = self.chunk.evaluate(loss, theta), evaluate_stats(self.past, theta)
        a, b = self.chunk.total_weight / self.total_weight, self.past.weight / self.total_weight
        return Evaluation(a * own.cost + b * past.cost, a * own.gradient + b * past.gradient)

    def linearised(self, loss: Loss, theta: Array, longest: float) -> SurrogateDataset:
        stats = merge(self.past, model_stats(self.chunk, loss, theta, longest))
        return SurrogateDataset(stats, self.ones, FLOAT64, self.chunk.n_threads)


class _NearTargets(NamedTuple):
    """Linearises a loss with a log link at a z that is near enough to y for exp(z) to be sane."""

    loss: Loss
    y_mean: float

    def linearise(self, z: Any, y: Any, longest: float) -> tuple[Any, Any]:
        xp = library(z)
        low, high = xp.log(y + 1e-300) - 15, xp.log(y + self.y_mean + 1e-100) + 5
        return self.loss.linearise(xp.minimum(xp.maximum(z, low), high), y, longest)


def model_stats(dataset: Dataset, loss: Loss, theta: Array, longest: float) -> SufficientStats:
    """Return the statistics of the loss's quadratic model at theta, with a dense matrix."""
    working = dataset.linearised(loss, theta, longest)
    working.build_stats()
    assert working.stats is not None
    matrix = working.stats.matrix
    return working.stats._replace(matrix=matrix.toarray() if is_sparse(matrix) else matrix)


def _smooth_loss(loss: Loss, scale: float, size: int, n_rows: int) -> Loss:
    """Round a kink over a kernel density estimate's bandwidth, so that it has a curvature."""
    return loss.smoothed(scale * min(1.0, size / n_rows) ** (1 / 3) / 2)


def _residual_scale(problem: Problem, theta: Array, n_fitted: float) -> float:
    """Return the median |z - y| for a loss of residuals, and otherwise 1.

    `n_fitted` is the number of rows that theta was fitted to, or inf if these are held out.
    """
    if not problem.loss.is_identity:
        return 1.0
    # The residuals of a fit to few rows are far smaller than those of new rows will be.
    least = min(1.0, problem.dataset.size / n_fitted) ** 2 + 1e-9
    median = median_residual(problem.dataset, theta, None, 0.0)
    if median and n_fitted == math.inf:
        return median
    return max(median, least * find_bulk(problem.dataset).spread)


def state_after_fit(problem: Problem, result: DescentResult) -> State:
    """Return a quadratic for a fit's rows, from a sample, if that costs little beside the fit."""
    dataset, theta = problem.dataset, result.theta.astype(FLOAT64)
    n_rows = min(dataset.m, enough_rows(dataset.size))
    allowed = max(4 * TUNING.negligible_time, dataset.pass_time())
    is_cheap = is_within_budget(dataset.d) and dataset.stats_time() * n_rows / dataset.m <= allowed
    if dataset.is_blocked or not is_cheap:
        return {} if problem.loss.is_identity else {"row_means": _typical_row(problem, 1.0)}
    rows = (n_rows < dataset.m and dataset.sample(n_rows)) or dataset
    with np.errstate(all="ignore"), one_blas_thread(math.inf):
        scale = _residual_scale(Problem(rows, result.loss, problem.penalty), theta, dataset.m)
        loss = _smooth_loss(result.loss, scale, dataset.size, dataset.m)
        stats = model_stats(rows, loss, theta, LONGEST * scale)
    # A sample has its own optimum, so move the quadratic to where it balances the penalty at theta.
    curvature = stats.weight / rows.total_weight
    coef, (l1, l2, *_) = result.coef.astype(FLOAT64), problem.penalty
    cross = stats.matrix @ coef - stats.offsets * (stats.offsets @ coef)
    cross += (l2 * coef + l1 * np.sign(coef)) / curvature
    stats = stats._replace(
        weight=curvature * dataset.total_weight,
        n_rows=dataset.m,
        y_mean=float(stats.means @ coef + result.intercept),
        y_variance=float(2 * abs(cross @ coef) + (LONGEST * scale) ** 2),
        cross=cross,
    )
    return {"curvature": stats.to_plain(), "scale": scale}


def extend_newton(
    problem: Problem, given: Arguments, start: Parameters | None, old: State, state: State
) -> Outcome:
    """Fit a stream. `old` is its state before this chunk, and `state` counts the chunk."""
    dataset, state = problem.dataset, state | {"theta": None, "start": None}
    theta = problem.penalty.project(start.theta(dataset.ones)) if start else np.zeros(dataset.size)
    is_small = is_within_budget(dataset.d)
    with one_blas_thread(math.inf):
        if is_small and old["curvature"]:
            return _add_to_past(problem, theta, old, state)
        if is_small and (old["rows"] or not old["n_rows"]):
            return refit(problem, given, old, state, _model_of_rows)
        return _learn_online(problem, theta, start is None, old, state)


def outcome_at(
    theta: Array, dataset: Dataset, state: State, cost: float, loss: Loss, is_exact: bool = False
) -> Outcome:
    parameters = Parameters.of(theta.reshape(dataset.shape), dataset.ones)
    return Outcome(parameters, state, [cost], is_exact, "", loss)


def _in_memory(dataset: Dataset, n_rows: int) -> tuple[Any, Array, Array]:
    """Return up to about so many rows, with weights that add up to those of all."""
    is_whole = dataset.m <= n_rows and not dataset.is_blocked
    some = (
        dataset if is_whole else dataset.sample(min(n_rows, dataset.m)) or dataset.sample(dataset.m)
    )
    assert some is not None
    X, y, weights = some.plain_rows()
    assert weights is not None
    return X, y, weights * (dataset.total_weight / some.total_weight)


def _keep(dataset: Dataset, n_rows: int) -> tuple[Array, ...]:
    X, y, weights = _in_memory(dataset, n_rows)
    return X.toarray() if is_sparse(X) else np.array(X), y.copy(), np.array(weights)


def _join(kept: tuple[Array, ...], chunk: Dataset) -> Dataset:
    """Return the kept rows and then a chunk's. Of a large blocked one, a sample must do."""
    X, y, weights = _in_memory(
        chunk, 4 * _MOST_KEPT_ENTRIES // chunk.shape[0] if chunk.is_blocked else chunk.m
    )
    if is_sparse(X):
        X = vstack([csr_array(kept[0]), X], format="csr")
    else:
        X = np.concatenate([kept[0], X])
    y, weights = np.append(kept[1], y), np.append(kept[2], weights)
    joined = open_dataset(X, y, bool(chunk.ones), chunk.n_threads, weights)
    return joined if chunk.n_outputs == 1 else MultiOutput(joined, chunk.n_outputs)


def refit(
    problem: Problem,
    given: Arguments,
    old: State,
    state: State,
    summarise: Callable[[Problem, DescentResult, State], State],
) -> Outcome:
    """Solve on the kept rows and this chunk's. If they are then enough, keep only their model."""
    chunk = problem.dataset
    most = min(enough_rows(chunk.size), _MOST_KEPT_ENTRIES // chunk.shape[0])
    dataset = chunk
    if old["rows"]:
        chunk.check_values()  # while its rows still have their own numbers
        dataset = _join(old["rows"], chunk)
    joined, options = check_arguments(dataset, given._replace(method="batch"))
    result = run_descent(joined, options)
    lacks_a_class = np.any(dataset.y_moments()[1] == 0)
    if dataset.m <= most or lacks_a_class:
        state["rows"] = _keep(dataset, most)
    else:
        state |= summarise(joined, result, state) | {"rows": None}
    is_exact = dataset.m == state["n_rows"]
    return outcome_at(result.theta, dataset, state, result.cost, result.loss, is_exact)


def _model_of_rows(problem: Problem, result: DescentResult, state: State) -> State:
    dataset, theta = problem.dataset, result.theta.astype(FLOAT64)
    scale = _residual_scale(problem, theta, dataset.m)
    loss = _smooth_loss(result.loss, scale, dataset.size, state["n_rows"])
    stats = model_stats(dataset, loss, theta, LONGEST * scale)
    return {"scale": scale, "curvature": stats.to_plain()}


def _update_scale(problem: Problem, theta: Array, old: State, state: State) -> tuple[float, Loss]:
    """Return the residuals' running scale, in which recent rows count most, and the loss for it."""
    scale = _residual_scale(problem, theta, math.inf if old["n_rows"] else problem.dataset.m)
    if old["scale"]:
        kept = (old["weight"] / state["weight"]) ** 4
        scale = kept * old["scale"] + (1 - kept) * min(scale, 3 * old["scale"])
    state["scale"] = scale
    return scale, Huber(delta_for(scale, 0.0)) if needs_delta(problem.loss) else problem.loss


def held_out_cost(dataset: Dataset, loss: Loss, theta: Array) -> float:
    cost, gradient = dataset.evaluate(loss, theta)
    if not (math.isfinite(cost) and np.abs(gradient).max() < LARGEST_VALUE):
        dataset.check_values()
    return cost


def _add_to_past(problem: Problem, theta: Array, old: State, state: State) -> Outcome:
    chunk = problem.dataset
    scale, loss = _update_scale(problem, theta, old, state)
    cost, longest = held_out_cost(chunk, loss, theta), LONGEST * scale
    dataset = WithPast(chunk, SufficientStats.from_plain(old["curvature"]), old["weight"])
    stage = Problem(
        dataset, _smooth_loss(loss, scale, chunk.size, state["n_rows"]), problem.penalty
    )
    point, shrinking = evaluate(stage, theta), 1.0
    while not is_finite(point) and shrinking:  # an outlier overflows
        point = evaluate(stage, theta * (shrinking := shrinking / 4))
    # A millionth of what the estimate's own noise costs is close enough.
    unit = scale**2 * dataset.past.weight / old["weight"] * chunk.size / state["n_rows"]
    goal = Goal(1e-6 * unit, math.inf, is_final=False)
    theta = last_point(minimise(stage, point, InverseHessian(dataset, longest), goal)).theta
    state["curvature"] = dataset.linearised(stage.loss, theta, longest).stats.to_plain()
    return outcome_at(theta, chunk, state, cost, loss)


def _learn_online(
    problem: Problem, theta: Array, is_cold: bool, old: State, state: State
) -> Outcome:
    chunk, ones = problem.dataset, problem.penalty.ones
    mean, variance = chunk.y_moments()
    if is_cold and (variance or not problem.loss.has_asymptote(mean)):
        theta[:ones] = problem.loss.best_constant(mean)
    scale, loss = _update_scale(problem, theta, old, state)
    cost = held_out_cost(chunk, loss, theta)
    memory = old["learner"] or initial_state(old["n_rows"])
    learner = OnlineLearner(memory, theta[ones:], float(theta[0]) * ones, FLOAT64, problem.penalty)
    learner.coef = theta[ones:]  # so that theta follows it
    learner.validates_in_advance = chunk.m > 1 and variance == 0
    order, done = np.random.default_rng(old["n_rows"]).permutation(chunk.m), 0
    means = np.array(old["row_means"] or _typical_row(problem, scale))
    while done < chunk.m:
        span = max(_FIRST_PIECE, int(_PIECE_SHARE * (old["n_rows"] + done)))
        is_whole = chunk.is_blocked or variance == 0 or span >= chunk.m
        piece = chunk if is_whole else chunk.select_rows(order[done : done + span])
        done += chunk.m if is_whole else span
        if piece is None:
            continue
        local: Any = _NearTargets(loss, means[2] / means[1]) if loss.is_exponential else loss
        working = piece.linearised(local, theta, _LONGEST_ONLINE * scale)
        totals = working.total_weight, piece.total_weight, piece.total_weight * piece.y_moments()[0]
        means = (span * means + totals) / (span + piece.m)
        # Weights count relative to recent ones, so those of a bad start do not outweigh the rest.
        learner.state["unit"], curvature = float(means[0]), means[0] / means[1]
        learner.penalty = problem.penalty.over(curvature)
        learner.learn(working)
        theta[:ones] = learner.intercept
    state |= NO_MODEL | {"learner": learner.state, "row_means": means.tolist(), "scale": scale}
    return outcome_at(theta, chunk, state, cost, loss)


def _typical_row(problem: Problem, scale: float) -> list[float]:
    """Return a row's mean working weight, weight and weighted y, before any is linearised."""
    dataset, loss = problem.dataset, problem.loss
    mean, weight = dataset.y_moments()[0], dataset.total_weight / dataset.m
    curvature = loss.typical_curvature(mean if loss.is_exponential else 0.5)
    return [weight * (curvature or 1 / (_LONGEST_ONLINE * scale)), weight, weight * mean]
