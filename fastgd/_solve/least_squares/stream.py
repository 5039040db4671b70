"""`partial_fit` under "auto": exact while the running sums fit their budget, and then online."""

from dataclasses import replace

import numpy as np

from ..._data.sufficient_stats import SufficientStats, is_within_budget
from ..._input.convert import FLOAT64
from ..._tuning import TUNING
from ...result import DescentResult
from ..diagnostics import describe_shortfall
from ..empty_columns import Subset, drop_empty_columns, run_on_used_columns
from ..options import Arguments, Options, check_arguments
from ..problem import Problem
from ..stream_state import EMPTY_STREAM, Outcome, Parameters, State
from .online import OnlineLearner, compact_state, initial_state
from .running_sums import RunningSums, add_rows, sums_of, without_empty_columns
from .surrogate import surrogate_of


def build_cheap_sums(subset: Subset) -> None:
    """Build a fit's sums if they cost little, so that `partial_fit` can go on from it exactly."""
    dataset = subset.dataset
    if dataset.stats_time() < (12 if dataset.is_sparse else 4) * TUNING.negligible_time:
        with np.errstate(all="ignore"):
            dataset.build_stats()


def stored_sums(subset: Subset) -> State:
    return _plain(sums_of(subset))


def update_sums(problem: Problem, state: State, is_auto: bool) -> tuple[State, Subset]:
    """Return the state's running sums with a chunk added, and the columns that were summed."""
    dataset, is_small = problem.dataset, is_within_budget(problem.dataset.d)
    # Sums that begin late are one more model for the online learner, if they cost little.
    if not (state["summary"] or (is_auto and (is_small or not state["n_rows"]))):
        return _plain(None), Subset(dataset)
    chunk = Subset(dataset) if is_small else drop_empty_columns(dataset, np.zeros(0, np.int64))
    return _plain(add_rows(_restore(state), chunk, dataset.d)), chunk


def extend_auto(
    problem: Problem,
    chunk: Subset,
    given: Arguments,
    start: Parameters | None,
    old: State,
    state: State,
) -> Outcome:
    """Fit a stream. `old` is its state before this chunk, and `state` counts the chunk."""
    dataset, state = problem.dataset, state | {"theta": None, "start": None}
    sums, is_exact = _restore(state), has_all_rows(state)
    # One float32 chunk must not cost a float64 stream its digits.
    dtype = FLOAT64 if old["n_rows"] and start and start.coef.dtype == FLOAT64 else dataset.dtype
    if sums:
        if old["summary"]:  # otherwise the rows themselves are at hand, and are more precise
            surrogate = surrogate_of(sums.stats, dataset.ones, dtype, dataset.n_threads)
            chunk = Subset(surrogate, sums.columns)
        best, cost, warning = _solve(problem, chunk, given, start)
        if is_exact and is_within_budget(dataset.d):  # the sums cannot outgrow the budget
            return Outcome(best, state, [cost], True, warning)

    coef, intercept = start or (np.zeros(dataset.d), 0.0)
    memory = old["learner"] or initial_state(old["n_rows"])
    learner = OnlineLearner(memory, coef, intercept, dtype, problem.penalty)
    if sums:
        learner.detach()
    held_out = learner.learn(dataset)
    if sums:
        learner.set_external_model(*best, is_output=is_exact)
    state["learner"] = learner.state
    if is_exact:
        return Outcome(best, state, [cost], True, warning)
    return Outcome(Parameters(learner.coef, learner.intercept), state, [held_out], False)


def _solve(
    problem: Problem, subset: Subset, given: Arguments, start: Parameters | None
) -> tuple[Parameters, float, str]:
    """Return the optimum on a subset's dataset, its cost and any warning."""

    def solve(start: Parameters | None) -> tuple[Options, DescentResult]:
        theta0 = start and start.theta(problem.dataset.ones)
        theta0 = None if theta0 is None else problem.penalty.project(theta0)
        _, options = check_arguments(problem.dataset, given._replace(method="batch", theta0=theta0))
        return options, run_on_used_columns(problem, options, subset)

    # Without a penalty, a start at zero leads straight to the least norm among tied optima.
    is_warm = problem.penalty.is_used
    options, result = solve(start if is_warm else None)
    if not (result.converged or is_warm or start is None):
        # The coefficients may know of a direction that is too fine for the sums to show.
        result = replace(solve(start)[1], converged=False)
    return (
        Parameters(result.coef, result.intercept),
        result.cost,
        describe_shortfall(options, result),
    )


def has_all_rows(state: State) -> bool:
    """Return whether a stream's running sums are of every row that it has seen."""
    return bool(state["summary"] and state["summary"]["n_rows"] == state["n_rows"])


def from_format_0_2(stored: State) -> State:
    """Return a state that version 0.2 stored. Its sums had every column, and perhaps no matrix."""
    state = EMPTY_STREAM | stored
    sums = _restore(state)
    return state | _plain(
        without_empty_columns(sums) if sums and sums.stats.matrix is not None else None
    )


def to_store(state: State) -> State:
    stored = state | {"learner": state.get("learner") and compact_state(state["learner"])}
    return (
        stored | {"targets": list(map(to_store, state["targets"]))}
        if state.get("targets")
        else stored
    )


def _restore(state: State) -> RunningSums | None:
    return state["summary"] and RunningSums(
        SufficientStats.from_plain(state["summary"]), state["columns"]
    )


def _plain(sums: RunningSums | None) -> State:
    return {"summary": sums and sums.stats.to_plain(), "columns": sums and sums.columns}
