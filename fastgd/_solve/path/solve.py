"""The optimum for each of a list of penalties, from the strongest down.

| problem | method |
|---|---|
| squared loss, and XᵀX is affordable | `least_squares/stats_path.py`, with no further pass |
| squared loss without L1, on wide dense X | one eigendecomposition of XXᵀ |
| L1 on many columns | `working_sets.py`, around one of the other methods |
| other smooth losses | Newton's method, from an extrapolation of the last optima |
| the rest | "auto", from the last optimum |

Any optimum that a shortcut cannot vouch for goes to "auto" too.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._data import cost_model
from ..._data.dataset import Dataset
from ..._data.sufficient_stats import SufficientStats, is_within_budget
from ..._input.convert import FLOAT64, Array
from ..._model.penalty import Penalty
from ...losses import Softmax
from ..driver import run_descent
from ..least_squares.dual_solve import dual_time, solve_dual
from ..least_squares.rounding import ACCEPTED_ERROR
from ..least_squares.stats_path import StatsPath, lasso_path, ridge_path, stats_costs
from ..newton.line_search import Iterate, evaluate
from ..newton.method import Newton
from ..newton.output_hessian import l2_bounds
from ..newton.solver import NewtonState
from ..options import AUTO_BUDGET_UPDATES, Arguments, check_arguments
from ..outputs.targets import joint_loss, joint_status
from ..problem import Problem
from ..solver import Status
from .solution import Solution, evaluate_many
from .working_sets import FEWEST_COLUMNS, has_working_sets, solve_on_working_sets

_PASSES_EACH = 5  # about the fewest that a penalty takes on the rows
_DUAL_ITEMS = 2**22  # of thetas at a time
_HELD_OUT_GAP = 1e-10  # of the best constant's cost
_STALE_L2 = 3.0  # the factor by which l2 may change before the Hessian is renewed


def wants_stats(problem: Problem, n_penalties: int, is_working_set: bool = False) -> bool:
    """Return whether a path should be found from XᵀX."""
    dataset = problem.dataset
    if not (problem.loss.is_quadratic and is_within_budget(dataset.d)):
        return False
    if dataset.stats or dataset.is_blocked or dataset.d < FEWEST_COLUMNS:
        return True
    on_rows = n_penalties * _PASSES_EACH * (dataset.pass_time() + 50e3)
    building = dataset.stats_time() + cost_model.factorisation(dataset.d)
    if dataset.d > dataset.m:  # steps on the rows slow down as the columns in use near m
        return is_working_set
    return building <= 4 * on_rows


def solve_path(
    problem: Problem, penalties: list[Penalty], is_rough: bool = False, start: Array | None = None
) -> Iterator[Solution]:
    """Yield each optimum. Rough ones are for a held-out cost, so need no proof and no rounding.

    Only a working set has a `start`.
    """
    dataset, has_l1 = problem.dataset, any(penalty.l1 for penalty in penalties)
    if uses_stats := wants_stats(problem, len(penalties), is_working_set=start is not None):
        dataset.build_stats()
    dataset.check_scales()
    if dataset.stats and uses_stats:
        return _from_stats(problem, penalties, is_rough, start)
    is_ridge = problem.loss.is_quadratic and not has_l1
    if is_ridge and dual_time(dataset) < math.inf:
        return _from_dual(problem, penalties, is_rough)
    if dataset.n_outputs > 1 and not (is_ridge or isinstance(problem.loss, Softmax)):
        return _for_each_target(problem, penalties, is_rough)
    if has_l1 and start is None and has_working_sets(problem):
        return solve_on_working_sets(problem, penalties, is_rough, solve_path)
    if problem.loss.is_quadratic or problem.loss.is_smoothed:
        return _from_warm_starts(problem, penalties, start)
    return _from_newton(problem, penalties, is_rough, start)


def stats_path(
    stats: SufficientStats, ones: int, penalties: list[Penalty], start: Array | None = None
) -> StatsPath:
    l1s, l2s = np.array([penalty[:2] for penalty in penalties]).T
    if not l1s.any():
        return ridge_path(stats, ones, l2s)
    return lasso_path(stats, ones, l1s, l2s, penalties[0].positive, start)


def solve_one(problem: Problem, penalty: Penalty, start: Array | None) -> Solution:
    """Run "auto" as a descent would."""
    dataset = problem.dataset
    one = Problem(dataset, problem.loss, penalty)
    options = check_arguments(dataset, Arguments("batch", loss=problem.loss))[1]
    if start is not None and np.isfinite(start).all():
        options = options._replace(theta0=start.astype(dataset.dtype).astype(FLOAT64))
    return Solution.of(run_descent(one, options))


def _from_warm_starts(
    problem: Problem, penalties: list[Penalty], start: Array | None
) -> Iterator[Solution]:
    for penalty in penalties:
        yield (found := solve_one(problem, penalty, start))
        start = found.theta


def _from_stats(
    problem: Problem, penalties: list[Penalty], is_rough: bool, start: Array | None
) -> Iterator[Solution]:
    dataset, stats = problem.dataset, problem.dataset.stats
    assert stats is not None
    path = stats_path(
        stats, dataset.ones, penalties, None if start is None else start[dataset.ones :]
    )
    is_optimal = path.is_optimal if is_rough else path.is_optimal & path.survives(dataset.dtype)
    thetas = path.thetas if is_rough else _rounded(dataset, path.thetas)
    rows: Any = (
        thetas.reshape(len(thetas), -1),
        stats_costs(stats, thetas).tolist(),
        is_optimal.all(axis=1),
    )
    for penalty, theta, cost, is_trusted in zip(penalties, *rows, strict=True):
        if is_trusted:
            yield Solution(theta, cost + penalty.costs(theta), Status.OPTIMAL, problem.loss)
        else:
            yield solve_one(problem, penalty, theta)


def _rounded(dataset: Dataset, thetas: Array) -> Array:
    return thetas.astype(dataset.dtype, copy=False).astype(FLOAT64, copy=False)


def _from_dual(problem: Problem, penalties: list[Penalty], is_rough: bool) -> Iterator[Solution]:
    """Each optimum is checked on the rows, many to a pass."""
    dataset, step = problem.dataset, 1 + _DUAL_ITEMS // problem.dataset.size
    accepted = ACCEPTED_ERROR[dataset.dtype] ** 2 / 2 * problem.baselines.cost
    for first in range(0, len(penalties), step):
        some = penalties[first : first + step]
        thetas = solve_dual(dataset, np.array([penalty.l2 for penalty in some]))
        thetas = thetas if is_rough else _rounded(dataset, thetas)
        for penalty, theta, smooth in zip(
            some, thetas, evaluate_many(problem, thetas), strict=True
        ):
            cost, gradient = penalty.add_to(smooth, theta)
            gains = l2_bounds(dataset, gradient, penalty.l2) / 2 if penalty.l2 else cost
            if np.all(gains <= accepted):
                yield Solution(theta, cost, Status.OPTIMAL, problem.loss)
            else:
                yield solve_one(problem, penalty, theta)


def _for_each_target(
    problem: Problem, penalties: list[Penalty], is_rough: bool
) -> Iterator[Solution]:
    own = [penalty._replace(ones=problem.dataset.ones) for penalty in penalties]
    paths = [solve_path(one, own, is_rough) for one in problem.targets()]
    for solutions in zip(*paths, strict=True):
        thetas, costs, statuses, losses = zip(*solutions, strict=True)
        theta = np.column_stack(thetas).reshape(-1)
        yield Solution(theta, sum(costs), joint_status(list(statuses)), joint_loss(list(losses)))


def _from_newton(
    whole: Problem, penalties: list[Penalty], is_rough: bool, start: Array | None
) -> Iterator[Solution]:
    """The Hessian is kept from one penalty to the next, for as long as it serves."""
    problem = Problem(whole.dataset, whole.loss, penalties[0])
    newton, renewed_l2 = Newton(problem), penalties[0].l2
    point = newton.start(np.zeros(problem.dataset.size) if start is None else start)
    earlier: list[tuple[float, Array]] = []
    for penalty in penalties:
        point, problem.penalty = _with_penalty(point, problem.penalty, penalty), penalty
        place = math.log(penalty.l1 + penalty.l2) if penalty.bounds_theta else None
        if place is not None and len(earlier) > 1 and place < earlier[-1][0] < earlier[-2][0]:
            guess = evaluate(problem, _extrapolate(earlier, place, penalty))
            point = guess if guess.cost < point.cost else point
        newton.hessian.restart()
        if not penalty.l1 and renewed_l2 > _STALE_L2 * penalty.l2:
            newton.hessian.renew(problem, point)
            renewed_l2 = penalty.l2
        state = NewtonState(newton, point, None, _HELD_OUT_GAP * is_rough)
        state.finish(AUTO_BUDGET_UPDATES)
        point, status = state.point, state.status if state.status.is_final else Status.STALLED
        if place is not None:
            earlier = [*(one for one in earlier[-2:] if one[0] > place), (place, point.theta)]
        yield Solution(point.theta, point.cost, status, problem.loss)


def _with_penalty(point: Iterate, old: Penalty, new: Penalty) -> Iterate:
    theta, cost, gradient = point
    gradient = gradient.copy()
    gradient[new.ones :] += (new.l2 - old.l2) * theta[new.ones :]
    return Iterate(theta, cost - old.costs(theta) + new.costs(theta), gradient)


def _extrapolate(earlier: list[tuple[float, Array]], place: float, penalty: Penalty) -> Array:
    """Return the polynomial through earlier optima at a new log(alpha). L1 keeps its orthant."""
    earlier, last = earlier[-2:] if penalty.l1 else earlier, earlier[-1][1]
    guess = np.zeros(len(last))
    for own, theta in earlier:
        guess += theta * math.prod((place - at) / (own - at) for at, _ in earlier if at != own)
    if penalty.l1:
        guess[penalty.ones :] *= (guess * last)[penalty.ones :] > 0
    return guess + 0.0
