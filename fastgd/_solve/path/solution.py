"""One point of a path, and the evaluation of several in one pass."""

from typing import NamedTuple

from ..._data.outputs import MultiOutput
from ..._input.convert import FLOAT64, Array
from ..._model.loss import Evaluation, Loss
from ...result import DescentResult
from ..problem import Problem
from ..solver import Status


class Solution(NamedTuple):
    theta: Array  # flat, in float64
    cost: float  # with the penalty
    status: Status
    loss: Loss  # with any delta that was chosen

    @classmethod
    def of(cls, result: DescentResult) -> Solution:
        status = Status.OPTIMAL if result.converged else Status.STALLED
        status = Status.UNBOUNDED if (result.checkpoint or {}).get("is_unbounded") else status
        return cls(result.theta.astype(FLOAT64).reshape(-1), result.cost, status, result.loss)


def evaluate_many(problem: Problem, thetas: Array) -> list[Evaluation]:
    """Return the mean loss and its gradient at each row of `thetas`, for a dataset in memory."""
    dataset, loss = problem.dataset, problem.loss
    if dataset.n_outputs > 1 or len(thetas) == 1:
        return [dataset.evaluate(loss, theta) for theta in thetas]
    copies = MultiOutput(dataset.repeated(len(thetas)))
    costs, gradients = copies.evaluate_each(loss, thetas.T.reshape(-1))
    return list(
        map(Evaluation, costs.tolist(), gradients.reshape(copies.shape).T.copy(), strict=True)
    )
