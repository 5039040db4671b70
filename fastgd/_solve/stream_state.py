"""What an estimator keeps between calls of `partial_fit`.

The state is a dict that users store inside estimators, so a key keeps its meaning:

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

from typing import Any, NamedTuple

import numpy as np

from .._data.dataset import Dataset
from .._input.convert import FLOAT64, Array

State = dict[str, Any]

EMPTY_STREAM: State = {
    **dict.fromkeys(["theta", "start", "seed", "summary", "columns", "learner"]),
    **dict.fromkeys(["epochs", "updates", "n_rows", "weight", "cost_at_zero", "start_cost"], 0),
}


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


def count_rows(state: State, dataset: Dataset, cost_at_zero: float, epochs: int) -> State:
    """Return the state with a chunk's rows counted."""
    weight = state["weight"] + dataset.total_weight
    if weight == np.inf:
        raise ValueError("sample_weight's sum over the stream overflows. Scale it down.")
    share = dataset.total_weight / weight
    return state | {
        "epochs": state["epochs"] + epochs,
        "n_rows": state["n_rows"] + dataset.m,
        "weight": weight,
        "cost_at_zero": (1 - share) * state["cost_at_zero"] + share * cost_at_zero,
    }
