"""One call of `penalty_path`, from its checked data to its result."""

import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..._data.dataset import Dataset
from ..._data.outputs import for_loss
from ..._kernels.runtime.limits import memory
from ..._model.penalty import Penalty, check_penalty
from ...errors import ConvergenceWarning
from ...losses import check_loss
from ...result import PenaltyPath
from ..least_squares.blas import one_blas_thread
from ..problem import Problem
from ..solver import Status
from .grid import check_alphas, check_l1_ratio, choose_alphas, penalties_of
from .solution import Solution
from .solve import solve_path, wants_stats

_SMALL_BYTES = 2**26
_SHORTFALLS = {
    Status.STALLED: "did not converge. Subtract large means from the columns, drop nearly "
    "collinear ones, or leave out the smallest alphas.",
    Status.UNBOUNDED: "has no finite optimum, so some coefficients or intercepts are arbitrary. "
    "That happens when a class or a count never occurs, or at alpha=0 (no l2) when the classes "
    "can be separated.",
}


def path_problem(dataset: Dataset, loss: Any, positive: Any) -> Problem:
    """Return the checked problem, whose penalty says only what each one on the path applies to."""
    dataset = for_loss(dataset, checked := check_loss(loss, is_auto=True))
    dataset.check_targets(checked)
    return Problem(dataset, checked, check_penalty(0.0, 0.0, dataset.n_intercepts, positive))


def describe_shortfalls(alphas: Iterable[float], statuses: list[Status]) -> str:
    """Return the warning for fits that did not end at an optimum, and otherwise ""."""
    for status, words in _SHORTFALLS.items():
        if failed := [alpha for alpha, own in zip(alphas, statuses, strict=True) if own is status]:
            others = f", and at {len(failed) - 1:,} smaller values," * (len(failed) > 1)
            return f"The fit at alpha={failed[0]:g}{others} {words}"
    return ""


def trace_path(
    dataset: Dataset,
    l1_ratio: Any,
    alphas: Any,
    loss: Any,
    positive: Any,
    solve: Callable[[Problem, list[Penalty]], Iterable[Solution]] = solve_path,
    stacklevel: int = 3,
) -> PenaltyPath:
    """Call it from a public function, so that a warning points at the user's line."""
    ratio, wanted = check_l1_ratio(l1_ratio), check_alphas(alphas)
    problem, count = (
        path_problem(dataset, loss, positive),
        wanted if isinstance(wanted, int) else len(wanted),
    )
    dataset, ones = problem.dataset, dataset.ones
    n_bytes = count * (dataset.size * dataset.dtype.itemsize + 200)
    if n_bytes > _SMALL_BYTES and n_bytes > (room := memory().available):
        raise ValueError(
            f"{count:,} alphas would take {n_bytes / 1e9:,.1f} GB, and there is room for "
            f"{room / 1e9:,.1f} GB. Ask for fewer."
        )
    thetas, costs, statuses = np.empty((count, *dataset.shape), dataset.dtype), np.empty(count), []
    with np.errstate(all="ignore"), one_blas_thread(np.inf):
        if wants_stats(problem, count):
            dataset.build_stats()  # which the grid needs too
        values = choose_alphas(problem, wanted, ratio)
        for i, found in enumerate(solve(problem, penalties_of(problem, values, ratio))):
            thetas[i], costs[i] = found.theta.reshape(dataset.shape), found.cost
            statuses.append(found.status)
    if message := describe_shortfalls(values.tolist(), statuses):
        warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel)
    intercepts = thetas[:, 0].copy() if ones else np.zeros_like(thetas[:, 0])
    return PenaltyPath(
        values, thetas[:, ones:], intercepts, costs, ratio, problem.loss, dataset.names
    )
