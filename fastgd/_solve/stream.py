"""Fits that later chunks of rows can go on from.

A stream's state is a dict that users store inside estimators, so a key keeps its meaning:

theta                 in float64, after a call at a given rate; else None
start                 where the updates at a given rate began, or None for zeros
start_cost            the highest that it has had on a chunk
epochs, updates       made so far
seed                  of the order of the rows, or None
n_rows, weight        seen so far
cost_at_zero          over those rows
summary, columns      the plain `RunningSums` of the latest rows, or None
learner               the state of an `OnlineLearner`, or None
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._data import cost_model
from .._data.compiled import KernelDataset
from .._data.narrow import narrowed
from .._data.sufficient_stats import SufficientStats, is_within_budget
from .._input.checks import require_finite
from .._input.convert import FLOAT64, Array
from .._model.penalty import check_penalty
from .._model.schedule import Schedule, check_rate
from ..result import DescentResult
from .diagnostics import describe_shortfall
from .driver import run_descent
from .empty_columns import dataset_in_use
from .least_squares.online import OnlineLearner, blank_state, trimmed
from .least_squares.running_sums import RunningSums, add_rows, sums_of, without_empty_columns
from .options import Options, check_options

State = dict[str, Any]

BLANK: State = {
    **dict.fromkeys(["theta", "start", "seed", "summary", "columns", "learner"]),
    **dict.fromkeys(["epochs", "updates", "n_rows", "weight", "cost_at_zero", "start_cost"], 0),
}
_CLEARLY_WORSE = 1.02  # than a constant, beyond what sampled updates lose by hovering
_NO_COLUMNS = np.zeros(0, np.int64)


class Parameters(NamedTuple):
    coef: Array
    intercept: float

    def theta(self, ones: int) -> Array:
        return np.append([self.intercept][:ones], self.coef).astype(FLOAT64, copy=False)


class Outcome(NamedTuple):
    parameters: Parameters
    state: State
    costs: list[float]  # after each epoch
    is_exact: bool  # whether the parameters aim at the optimum over all rows seen
    warning: str = ""


def start_stream(
    dataset: KernelDataset, method: str, given: State, start: Parameters | None, state: State
) -> Outcome:
    """Fit a table's rows alone. `state` is the last fit's, which a warm start goes on from."""
    theta0 = start and _unrounded(start, dataset, state)[0]
    given = given | {"history": "epoch", "theta0": theta0}
    options = check_options(dataset, method, given, keeps_thetas=False)
    some, is_auto = dataset_in_use(dataset, options), options.rate is None
    # Sums that cost little make `partial_fit` exact. Sparse ones have a larger fixed cost.
    if is_auto and some.stats_time() < (12 if some.is_sparse else 4) * cost_model.TRIFLE:
        with np.errstate(all="ignore"):
            some.build_stats()
    result = run_descent(some, options)
    assert result.history is not None
    costs = np.maximum(result.history.cost[1:], result.cost * is_auto).tolist()
    state = _count_rows(BLANK, dataset, len(costs)) | _plain(sums_of(some) if is_auto else None)
    if not is_auto:
        state |= _after_updates(state, result, result.n_iterations) | {"start": theta0}
    warning = describe_shortfall(options, result) or _describe_misfit(dataset, options, result)
    return Outcome(Parameters(result.coef, result.intercept), state, costs, is_auto, warning)


def extend_stream(
    dataset: KernelDataset, method: str, given: State, start: Parameters | None, state: State
) -> Outcome:
    """Take in one more chunk, from where the stream stands, if anywhere."""
    given = given | {"n_epochs": None, "tol": None, "theta0": None}
    is_auto = check_rate(given["learning_rate"], 0.0)[0] is None
    with np.errstate(all="ignore"):
        sums, some = None, dataset
        # Sums that begin late are one more model for the learner, if they cost little.
        is_small = is_within_budget(dataset.d)
        if state["summary"] or (is_auto and (is_small or not state["n_rows"])):
            some = dataset if is_small else narrowed(dataset, _NO_COLUMNS)
            sums = add_rows(_restore(state), some)
        new_state = _count_rows(state, dataset, 1) | _plain(sums)
        if new_state["weight"] == np.inf:
            raise ValueError("sample_weight's sum over the stream overflows. Scale it down.")
        if not is_auto:
            return _next_epoch(dataset, method, given, start, state, new_state)

        new_state["theta"] = new_state["start"] = None
        is_exact = has_all_rows(new_state)
        # One float32 chunk must not cost a float64 stream its digits.
        dtype = (
            FLOAT64 if state["n_rows"] and start and start.coef.dtype == FLOAT64 else dataset.dtype
        )
        if sums:
            source = sums.as_table(some, dtype) if state["summary"] else some
            best, cost, warning = _solve_sums(dataset, source, given, start)
            if is_exact and is_small:  # the sums cannot outgrow the budget
                return Outcome(best, new_state, [cost], True, warning)

        coef, intercept = start or (np.zeros(dataset.d), 0.0)
        memory = state["learner"] or blank_state(state["n_rows"])
        penalty = check_penalty(given["l1"], given["l2"], dataset.ones)
        learner = OnlineLearner(memory, coef, intercept, dtype, penalty)
        if sums:
            learner.detach()
        held_out = learner.learn(dataset)
        if sums:
            learner.offer(*best, is_output=is_exact)
        new_state["learner"] = learner.state
        if is_exact:
            return Outcome(best, new_state, [cost], True, warning)
        return Outcome(Parameters(learner.coef, learner.intercept), new_state, [held_out], False)


def has_all_rows(state: State) -> bool:
    """Return whether a stream's running sums are of every row that it has seen."""
    return bool(state["summary"] and state["summary"]["n_rows"] == state["n_rows"])


def from_format_0_2(stored: State) -> State:
    """Return a state that version 0.2 stored. Its summary had every column, and any matrix."""
    state = BLANK | stored
    has_sums = state["summary"] and state["summary"]["matrix"] is not None
    return state | _plain(without_empty_columns(_restore(state)) if has_sums else None)


def to_store(state: State) -> State:
    return state | {"learner": state["learner"] and trimmed(state["learner"])}


def _restore(state: State) -> RunningSums | None:
    return state["summary"] and RunningSums(
        SufficientStats.from_plain(state["summary"]), state["columns"]
    )


def _plain(sums: RunningSums | None) -> State:
    return {"summary": sums and sums.stats.to_plain(), "columns": sums and sums.columns}


def _count_rows(state: State, dataset: KernelDataset, epochs: int) -> State:
    mean, variance = dataset.y_moments()
    weight = state["weight"] + dataset.total_weight
    share = dataset.total_weight / weight
    return state | {
        "epochs": state["epochs"] + epochs,
        "n_rows": state["n_rows"] + dataset.m,
        "weight": weight,
        "cost_at_zero": (1 - share) * state["cost_at_zero"] + share * (mean * mean + variance) / 2,
    }


def _solve_sums(
    dataset: KernelDataset, source: KernelDataset, given: State, start: Parameters | None
) -> tuple[Parameters, float, str]:
    """Return the optimum of `source`, its cost and any warning."""

    def solve(start: Parameters | None) -> tuple[Options, DescentResult]:
        options = check_options(
            dataset, "batch", given | {"theta0": start and start.theta(dataset.ones)}
        )
        return options, run_descent(source, options)

    # Without a penalty, a start at zero leads straight to the least norm among tied optima.
    is_warm = bool(given["l1"] or given["l2"])
    options, result = solve(start if is_warm else None)
    if not (result.converged or is_warm or start is None):
        # Keep what earlier rows showed of a direction that the sums cannot.
        result = replace(solve(start)[1], converged=False)
    warning = describe_shortfall(options, result)
    return Parameters(result.coef, result.intercept), result.cost, warning


def _unrounded(start: Parameters, dataset: KernelDataset, state: State) -> tuple[Array, bool]:
    """Return theta, in full precision if it is the stream's own, and whether it is."""
    theta, own = start.theta(dataset.ones), state["theta"]
    if own is not None and np.array_equal(own.astype(start.coef.dtype, copy=False), theta):
        return own, True
    require_finite(theta, "coef_")
    return theta, False


def _after_updates(state: State, result: DescentResult, n_updates: int) -> State:
    return {
        "theta": (result.checkpoint or {}).get("theta", result.theta).astype(FLOAT64),
        "updates": state["updates"] + n_updates,
        "seed": state["seed"] if result.seed is None else result.seed,
        "learner": None,
    }


def _next_epoch(
    dataset: KernelDataset,
    method: str,
    given: State,
    start: Parameters | None,
    state: State,
    new_state: State,
) -> Outcome:
    """Make one unbroken run's next epoch, had all its epochs been this long."""
    theta, is_own = _unrounded(start, dataset, state) if start else (None, False)
    new_state["start"] = first = state["start"] if is_own else theta
    rng = given["rng"] if state["seed"] is None else state["seed"]
    options = check_options(dataset, method, given | {"n_epochs": 1, "theta0": theta, "rng": rng})
    some = dataset_in_use(dataset, options)
    if first is not None:
        highest = state["start_cost"] if is_own else 0.0
        new_state["start_cost"] = max(highest, dataset.evaluate(first).cost)
    number, rate = state["epochs"] * options.per_epoch, options.rate
    if isinstance(rate, Schedule):
        schedule, shift = rate.function, state["updates"] - number
        rate = Schedule(lambda update: schedule(update + shift))
    # Weights count against the mean of all rows seen, or a chunk of one would lose its own.
    heaviness = dataset.total_weight / dataset.m / (new_state["weight"] / new_state["n_rows"])
    l1, l2 = options.penalty[:2]
    if abs(heaviness - 1) > 1e-14:
        l1, l2, rate = l1 / heaviness, l2 / heaviness, _scaled(rate, heaviness)
    options = options._replace(
        rate=rate,
        penalty=options.penalty._replace(l1=l1, l2=l2),
        start=number,
        length=number + options.per_epoch,
        theta0=options.theta0 if theta is None else theta,
        checkpoint=options.checkpoint | {"theta0": first},
        chunk=(
            dataset.total_weight / new_state["weight"],
            max(new_state["cost_at_zero"], new_state["start_cost"]),
        ),
    )
    result = run_descent(some, options)
    new_state |= _after_updates(state, result, options.per_epoch)
    return Outcome(Parameters(result.coef, result.intercept), new_state, [result.cost], False)


def _scaled(rate: Any, factor: float) -> Any:
    if isinstance(rate, Schedule):
        return Schedule(lambda update: rate.function(update) * factor)
    return rate * factor


def _describe_misfit(dataset: KernelDataset, options: Options, result: DescentResult) -> str:
    """Return a warning if a fit that has not converged is worse than the best constant."""
    mean, variance = dataset.y_moments()
    constant = variance if dataset.ones else variance + mean * mean
    if result.converged or 2 * result.cost <= constant:
        return ""
    error = 2 * (result.cost - options.penalty.costs(result.theta))
    if error <= constant * _CLEARLY_WORSE:
        return ""
    return (
        f"The fit is worse than predicting {'the mean' if dataset.ones else '0'}: its mean squared "
        f"error is {error:.3g}, against {constant:.3g}. Raise max_iter, standardise the columns, "
        'or leave max_iter and learning_rate="auto" as they are by default.'
    )
