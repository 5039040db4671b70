"""What an estimator keeps between calls of `partial_fit`.

The state is a dict that users store inside estimators, so a key keeps its meaning:

theta                 in float64, after a call at a given rate; else None
slots                 the update rule's part of the last checkpoint, which goes with theta; or None
start                 where the updates at a given rate began, or None for zeros
start_cost            the highest that it has had on a chunk
epochs, updates       made so far
seed                  of the order of the rows, or None
n_rows, weight        seen so far
cost_at_zero          over those rows
summary, columns      the plain `RunningSums` of the latest rows, or None
learner               the state of an `OnlineLearner`, or None
loss                  the repr of the loss that the keys from `summary` on are for

For "auto" under losses other than the squared one, each None if it is not in use:

rows                  X, y and the weights of the first rows, while they are few
curvature             the plain `SufficientStats` of a quadratic that stands for the rows so far
scale                 the residuals' running median size, or 1 if the loss has a link
row_means             recent rows' mean working weight, weight and weighted y, for `learner`

For "auto" with several outputs:

targets               a state for each target, unless they share `summary`; or None
curvature             under softmax, the plain `Past` of `outputs/softmax_stream.py`
"""

from typing import Any, NamedTuple

import numpy as np

from .._data.dataset import Dataset
from .._input.convert import FLOAT64, Array
from .._model.loss import Loss
from ..losses import SQUARED

State = dict[str, Any]

NO_MODEL: State = dict.fromkeys(
    ["summary", "columns", "learner", "rows", "curvature", "scale", "row_means", "targets"]
)
EMPTY_STREAM: State = {
    **NO_MODEL,
    **dict.fromkeys(["theta", "start", "slots", "seed"]),
    "loss": repr(SQUARED),
    **dict.fromkeys(["epochs", "updates", "n_rows", "weight", "cost_at_zero", "start_cost"], 0),
}


class Parameters(NamedTuple):
    coef: Array  # (d,) or (d, k)
    intercept: Any  # a float, or (k,)

    @classmethod
    def of(cls, theta: Array, ones: int) -> Parameters:
        intercept = theta[0] if ones else np.zeros_like(theta[0])
        return cls(theta[ones:], intercept if theta.ndim == 2 else float(intercept))

    def theta(self, ones: int) -> Array:
        return np.concatenate([[self.intercept], self.coef], dtype=FLOAT64)[1 - ones :]

    def of_target(self, t: int) -> Parameters:
        return Parameters(self.coef[:, t].copy(), float(self.intercept[t]))


class Outcome(NamedTuple):
    parameters: Parameters
    state: State
    costs: list[float]  # after each epoch
    is_exact: bool  # whether the parameters aim at the optimum over all rows seen
    warning: str = ""
    loss: Loss = SQUARED  # with any delta that was chosen
    validation_costs: list[float] | None = None  # after each epoch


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
