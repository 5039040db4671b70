"""Fits that later chunks of rows can go on from.

A stream's state is a dict that users store inside estimators, so a key keeps its meaning:

theta                 in float64
epochs, updates       made so far
seed                  of the order of the rows, or None
n_rows, weight        seen so far
cost_at_zero          over those rows
summary               a plain `Summary` of those rows, or None until "auto" is used
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._data import effort
from .._data import summary as summaries
from .._data.compiled import CompiledTable
from .._data.convert import FLOAT64
from .._data.stand_ins import DampedTable, SummaryTable
from .._data.summary import Summary, merge, summarise_rows
from ..result import DescentResult
from .driver import run_descent
from .options import Options, check_options
from .schedule import Schedule

_ENTRIES_KEPT_FROM_FIT = 1024**2
_MEMORY = 0.3  # of the past's weight in a damped step, so that early errors fade faster
_DAMPING = 0.03  # for each column per row seen, against fitting noise while rows are few

State = dict[str, Any]


class Outcome(NamedTuple):
    options: Options
    result: DescentResult
    state: State
    costs: list[float]  # after each epoch


def start_stream(table: CompiledTable, method: str, given: State) -> Outcome:
    options = check_options(table, method, given | {"history": "epoch"}, keeps_thetas=False)
    if options.rate is None and table.covariance_effort()[0] < 4 * effort.TRIFLE:
        with np.errstate(all="ignore"):
            table.build_covariance()
    result = run_descent(table, options)
    assert result.history is not None
    summary = None
    if options.rate is None:
        summary = summarise_rows(table, _ENTRIES_KEPT_FROM_FIT)
    costs = np.maximum(result.history.cost[1:], result.cost if summary else 0.0).tolist()
    state = _advance(_blank(table), table, result, summary, len(costs), result.n_iterations)
    return Outcome(options, result, state, costs)


def extend_stream(state: State | None, table: CompiledTable, method: str, given: State) -> Outcome:
    """Take in one more chunk. `given["theta0"]` is where the stream stands, if anywhere."""
    state = state or _blank(table)
    options = check_options(table, method, given | {"n_epochs": 1, "tol": None})
    summary = None
    with np.errstate(all="ignore"):
        if options.rate is None or state["summary"]:
            past, summary = _take_in(state, table)
        if options.rate is None:
            assert summary is not None
            options, result = _aim_at_all_rows(past, summary, table, given)
        else:
            options = _next_epoch(state, table, options, given)
            result = run_descent(table, options)
    state = _advance(state, table, result, summary, 1, result.n_iterations - options.start)
    return Outcome(options, result, state, [result.cost])


def _blank(table: CompiledTable) -> State:
    counts = dict.fromkeys(["epochs", "updates", "n_rows", "weight", "cost_at_zero"], 0)
    return {"theta": np.zeros(table.size), "seed": None, "summary": None, **counts}


def _cost_at_zero(state: State, table: CompiledTable) -> float:
    mean, variance = table.y_moments()
    share = table.total_weight / (table.total_weight + state["weight"])
    return (1 - share) * state["cost_at_zero"] + share * (mean * mean + variance) / 2


def _advance(
    state: State,
    table: CompiledTable,
    result: DescentResult,
    summary: Summary | None,
    epochs: int,
    updates: int,
) -> State:
    return {
        "theta": (result.checkpoint or {}).get("theta", result.theta).astype(FLOAT64),
        "epochs": state["epochs"] + epochs,
        "updates": state["updates"] + updates,
        "seed": state["seed"] if result.seed is None else result.seed,
        "n_rows": state["n_rows"] + table.m,
        "weight": state["weight"] + table.total_weight,
        "cost_at_zero": _cost_at_zero(state, table),
        "summary": summary and summary.to_plain(),
    }


def _next_epoch(state: State, table: CompiledTable, options: Options, given: State) -> Options:
    """Return the options of one unbroken run's next epoch, had all its epochs been this long."""
    start, rate = state["epochs"] * options.per_epoch, options.rate
    if isinstance(rate, Schedule):
        schedule, shift = rate.function, state["updates"] - start
        rate = Schedule(lambda update: schedule(update + shift))
    # Weights count against the mean of all rows seen, or a chunk of one would lose its own.
    weight = table.total_weight
    heaviness = weight / table.m / ((weight + state["weight"]) / (table.m + state["n_rows"]))
    l1, l2 = options.penalty[:2]
    if abs(heaviness - 1) > 1e-14:
        l1, l2, rate = l1 / heaviness, l2 / heaviness, _scaled(rate, heaviness)
    return options._replace(
        rate=rate,
        penalty=options.penalty._replace(l1=l1, l2=l2),
        start=start,
        length=start + options.per_epoch,
        theta0=options.theta0 if given["theta0"] is None else given["theta0"],
        checkpoint=options.checkpoint | {"theta0": None},
        least_start_cost=_cost_at_zero(state, table),
    )


def _scaled(rate: Any, factor: float) -> Any:
    if isinstance(rate, Schedule):
        return Schedule(lambda update: rate.function(update) * factor)
    return rate * factor


def _take_in(state: State, table: CompiledTable) -> tuple[Summary | None, Summary]:
    """Return the summaries of the rows before a chunk, if any, and of those with it."""
    past = state["summary"] and Summary.from_plain(state["summary"])
    is_exact = past.matrix is not None if past else not state["n_rows"]
    most = summaries.MOST_ENTRIES
    if is_exact and (table.is_sparse or table.d**2 <= most):
        table.build_covariance(most)
    new = summarise_rows(table, most)
    if not np.isfinite(new.variances.sum() + new.y_variance):
        table.require_sound()
    if not past and state["n_rows"]:  # a given rate kept no sums: take its rows to be like these
        past = new._replace(weight=state["weight"], n_rows=state["n_rows"])
    return past, merge(past, new, new.weight / (new.weight + past.weight)) if past else new


def _aim_at_all_rows(
    past: Summary | None, summary: Summary, table: CompiledTable, given: State
) -> tuple[Options, DescentResult]:
    def solve(source: CompiledTable, **changes: Any) -> tuple[Options, DescentResult]:
        options = check_options(source, "batch", given | {"n_epochs": None, "tol": None} | changes)
        return options, run_descent(source, options)

    if summary.matrix is None:
        weight = table.total_weight
        share = weight / (weight + _MEMORY * past.weight) if past else 1.0
        per_row = np.count_nonzero(summary.variances) / summary.n_rows
        damping = _DAMPING * per_row * summary.variances + (1 - share) * given["l2"]
        theta = np.zeros(table.size) if given["theta0"] is None else given["theta0"]
        damped = DampedTable(table, past or summary, share, theta, damping)
        return solve(damped, l1=share * given["l1"], l2=share * given["l2"])
    if not past:
        return solve(table)
    # From zero, so that among tied optima it finds the one that `fit` does.
    sums = SummaryTable(table, summary)
    options, result = solve(sums, theta0=given["theta0"] if given["l1"] else None)
    if not result.converged:  # keep what earlier rows showed of a direction that sums cannot
        result = replace(solve(sums)[1], converged=False)
    return options, result
