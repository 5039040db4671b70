"""Softmax under L1: orthant-wise L-BFGS, and then proximal Newton steps if they are affordable.

Both work on centred columns, which changes the intercepts but not the penalty.
"""

import math

import numpy as np

from ..._data import cost_model
from ..._data.sufficient_stats import is_within_budget
from ..._input.convert import Array
from ..least_squares.gram_lasso import GramLasso
from ..problem import Problem
from ..solver import Status
from .hessian import added_curvature
from .line_search import Iterate, evaluate, line_search
from .output_hessian import OutputHessian
from .quasi_newton import Goal, Method, Progress, is_receding, two_loop

_MEMORY = 10
_FIRST_ENTRIES = 30  # that a working set may add, beyond as many as it has
_MOST_HALVINGS = 40


def softmax_l1(problem: Problem, point: Iterate, hessian: OutputHessian, goal: Goal) -> Method:
    problem.dataset.check_scales()
    point, status = yield from _orthant_wise(problem, point, hessian, goal)
    if status is Status.RUNNING:
        point, status = yield from _proximal_newton(problem, point, goal)
    if status is Status.RUNNING:  # the working set has outgrown the budget
        return (yield from _orthant_wise(problem, point, hessian, goal, hands_over=False))
    return point, status


def _centres(problem: Problem) -> Array:
    dataset = problem.dataset
    centres = dataset.column_moments()[0] * dataset.ones
    centres[: dataset.ones] = 0
    return centres


def _centred(problem: Problem, gradient: Array) -> Array:
    matrix = gradient.reshape(problem.dataset.shape)
    return (matrix - np.outer(_centres(problem), matrix[0])).reshape(-1)


def _uncentred(problem: Problem, move: Array) -> Array:
    matrix = move.reshape(problem.dataset.shape)
    matrix[0] -= _centres(problem) @ matrix
    return move


def _subgradient(problem: Problem, theta: Array, gradient: Array) -> Array:
    ones = problem.penalty.ones
    return np.append(gradient[:ones], problem.penalty.subgradient(theta[ones:], gradient[ones:]))


def _newton_time(problem: Problem, n_entries: int) -> float:
    dataset = problem.dataset
    if not (dataset.has_rows and is_within_budget(n_entries)):
        return math.inf
    return dataset.m * n_entries * (5 + 0.025 * n_entries) + cost_model.factorisation(n_entries)


def _orthant_wise(
    problem: Problem, point: Iterate, hessian: OutputHessian, goal: Goal, hands_over: bool = True
) -> Method:
    """Andrew and Gao's OWL-QN (2007), with a diagonal preconditioner.

    It ends once the last fifth of its updates have together gained less than the aim.
    """
    dataset, ones = problem.dataset, problem.penalty.ones
    pairs: list[tuple[Array, Array]] = []
    costs, gradient = [point.cost], _centred(problem, point.gradient)
    while True:
        slopes, n = _subgradient(problem, point.theta, gradient), len(costs)
        free = np.flatnonzero((point.theta != 0) | (slopes != 0))
        n_entries = min(len(free), 2 * int(np.count_nonzero(point.theta)) + _FIRST_ENTRIES)
        is_done = n > 8 and costs[-max(8, n // 5)] - point.cost <= goal.aim
        allowed = max(2e6, (n * hessian.update_time) * (1 if is_done else 0.2))
        if hands_over and _newton_time(problem, n_entries) <= allowed:
            return point, Status.RUNNING
        if is_done or not slopes.any():
            return point, Status.OPTIMAL
        if n & n - 1 == 0:  # at powers of two
            subgradient = _subgradient(problem, point.theta, point.gradient)
            scales = hessian.measure_diagonal(problem, point.theta, subgradient).scales.reshape(-1)

        theta, slopes, is_penalised = point.theta[free], slopes[free], free >= ones
        own = [(move[free], change[free]) for move, change in pairs]
        usable = [(move, change, float(move @ change)) for move, change in own if move @ change > 0]
        direction = two_loop(scales[free].__mul__, usable, slopes, rescales=True)
        signs = np.where(theta, np.sign(theta), -np.sign(slopes)) * is_penalised
        for halvings in range(_MOST_HALVINGS):
            moved, move = theta + direction / 2**halvings, np.zeros(dataset.size)
            move[free] = np.where(moved * signs < 0, 0.0, moved) - theta
            trial = evaluate(problem, point.theta + _uncentred(problem, move.copy()))
            if trial.cost < point.cost + 1e-4 * min(0.0, float(slopes @ move[free])):
                break
        else:
            if not pairs:
                return (
                    point,
                    Status.OPTIMAL if -slopes @ direction <= goal.accepted else Status.STALLED,
                )
            pairs = []
            continue
        before, gradient, point = gradient, _centred(problem, trial.gradient), trial
        pairs = [*pairs[1 - _MEMORY :], (move, gradient - before)]
        costs.append(point.cost)
        yield point


def _proximal_newton(problem: Problem, point: Iterate, goal: Goal) -> Method:
    """Each step solves a lasso on the Hessian of a working set: nonzero and violating entries."""
    dataset, (l1, l2, ones, positive) = problem.dataset, problem.penalty
    k, progress, of_l1 = dataset.n_outputs, Progress(point.cost), problem.penalty._replace(l2=0.0)
    sizes = np.sqrt(dataset.column_moments()[1] if ones else dataset.column_sizes**2).repeat(k)
    while True:
        gradient = _centred(problem, point.gradient)
        scores = np.where(
            sizes > 0, np.abs(_subgradient(problem, point.theta, gradient)) / sizes, 0
        )
        scores[point.theta != 0] = scores[:ones] = np.inf
        n_wanted = np.count_nonzero(scores)
        count = int(min(n_wanted, 2 * np.count_nonzero(scores == np.inf) + _FIRST_ENTRIES))
        if not is_within_budget(count):
            return point, Status.RUNNING
        places = np.sort(np.argpartition(-scores, count - 1)[:count])
        if not count:
            return point, Status.OPTIMAL
        added = added_curvature(problem, _subgradient(problem, point.theta, point.gradient))
        hessian, slopes = _working_hessian(problem, point.theta, places, added), gradient[places]

        # For any move of the coefficients, the intercepts make their best move.
        own = hessian[:ones, :ones] + np.diag(1e-12 * hessian.diagonal()[:ones] + 1e-100)
        responses = np.linalg.solve(own, np.column_stack([hessian[:ones, ones:], slopes[:ones]]))
        reduced = (
            np.column_stack([hessian[ones:, ones:], slopes[ones:]])
            - hessian[ones:, :ones] @ responses
        )
        gram, coef = reduced[:, :-1], point.theta[places[ones:]]
        np.fill_diagonal(
            gram, np.maximum(gram.diagonal() * (1 + 1e-12), 1e-30 * sizes[places[ones:]] ** 2)
        )
        cross = gram @ coef - (reduced[:, -1] - l2 * coef)
        best = GramLasso(gram, sizes[places[ones:]] > 0).solve(
            cross, 0.0, coef, np.array([l1]), np.array([l2]), positive
        )[0][0]
        direction = np.zeros(dataset.size)
        direction[places[ones:]] = best - coef
        direction[:ones] = -responses @ np.append(best - coef, 1.0)
        direction[:ones] -= direction[:ones].sum() / k  # rounding decides this part
        direction = _uncentred(problem, direction)

        gain = of_l1.costs(point.theta) - of_l1.costs(point.theta + direction)
        decrement = gain - point.gradient @ direction
        before, point = point, line_search(problem, point, direction, 0.5)
        if point is not before:
            yield point
        progress.note(point.cost, decrement)
        if (count == n_wanted and not decrement > goal.aim / 100) or progress.n_idle > 2:
            if not decrement <= goal.accepted:
                return point, Status.STALLED
            is_free = not problem.penalty.bounds_theta  # under `positive` alone
            is_unbounded = is_free and is_receding(problem, dataset, direction)
            return point, Status.UNBOUNDED if is_unbounded else Status.OPTIMAL


def _working_hessian(problem: Problem, theta: Array, places: Array, added: float) -> Array:
    """Return the loss's Hessian for some entries of theta, on centred columns."""
    dataset = problem.dataset
    rows, classes = divmod(places, dataset.n_outputs)
    used, vectors = np.unique(rows, return_inverse=True)
    basis = np.eye(len(used))
    basis[: dataset.ones] -= _centres(problem)[used]
    return dataset.softmax_hessian(
        theta, used[dataset.ones :] - dataset.ones, basis, vectors, classes, added
    )
