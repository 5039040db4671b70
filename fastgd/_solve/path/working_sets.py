"""A path under L1 on many columns, of which few are in use.

The next few penalties are solved on a working set: the columns in use, and those that the gradient
pulls hardest. One pass then checks all of those optima against the other columns. They are accepted
up to the first that some column violates, and the violators join the set.
"""

from collections.abc import Callable, Iterator

import numpy as np

from ..._input.convert import FLOAT64, Array
from ..._model.penalty import Penalty
from ..least_squares.coordinate_descent import CoordinateDescent
from ..problem import Problem
from ..solver import Status
from .solution import Solution, evaluate_many

FEWEST_COLUMNS = 300
_SPARE_COLUMNS, _SPARE_SHARE = 150, 0.7  # beyond those in use, and for each of them
_LONGEST_SPAN = 8  # penalties in a pass
_SLACK = 1e-8  # of l1, by which a pull may exceed it

Solve = Callable[[Problem, list[Penalty], bool, Array | None], Iterator[Solution]]


def has_working_sets(problem: Problem) -> bool:
    dataset = problem.dataset
    is_plain = dataset.n_outputs == 1 and not (dataset.is_blocked or problem.loss.is_smoothed)
    return is_plain and dataset.d >= FEWEST_COLUMNS


def solve_on_working_sets(
    problem: Problem, penalties: list[Penalty], is_rough: bool, solve: Solve
) -> Iterator[Solution]:
    dataset, ones, loss = problem.dataset, problem.dataset.ones, problem.loss
    means = dataset.column_moments()[0][ones:] * ones
    descent = CoordinateDescent(dataset) if dataset.is_sparse and loss.is_quadratic else None
    theta, done, span = np.zeros(dataset.size), 0, _LONGEST_SPAN
    theta[:ones] = problem.baseline.constant

    def pulls_of(gradient: Array) -> Array:
        return penalties[0].pull(gradient[ones:] - means * gradient[0])

    def solve_on(columns: Array, start: Array, some: list[Penalty]) -> tuple[Array, list[Status]]:
        is_large = descent and descent.is_usable and len(columns) >= FEWEST_COLUMNS
        if descent and is_large and (found := descent.solve(columns, start, some)) is not None:
            rounded = found if is_rough else found.astype(dataset.dtype).astype(FLOAT64)
            return rounded, [Status.OPTIMAL] * len(some)
        subset = Problem(dataset.take_columns(columns), loss, problem.penalty)
        solutions = list(solve(subset, some, is_rough, start))
        return np.array([one.theta for one in solutions]), [one.status for one in solutions]

    pulls, violators = pulls_of(dataset.evaluate(loss, theta).gradient), list[Array]()
    while done < len(penalties):
        some, is_chosen = penalties[done : done + span], theta[ones:] != 0
        n_spare = _SPARE_COLUMNS + int(_SPARE_SHARE * (n_used := np.count_nonzero(is_chosen)))
        is_chosen[np.concatenate([_hardest(pulls, int(n_used) + n_spare), *violators])] = True
        columns, thetas = np.flatnonzero(is_chosen), np.zeros((len(some), dataset.size))
        places = np.append(np.arange(ones), ones + columns)
        thetas[:, places], statuses = solve_on(columns, theta[places], some)

        n_accepted, missed = 0, list[Array]()
        for i, (cost, gradient) in enumerate(evaluate_many(problem, thetas)):
            own = pulls_of(gradient)
            outside = np.flatnonzero((own > some[i].l1 * (1 + _SLACK)) & ~is_chosen)
            if not missed:  # the next set starts from the last accepted, or the first that is not
                theta, pulls = thetas[i], own
            if len(outside):
                missed.append(
                    outside[_hardest(own[outside], 1 + n_spare // (1 + len(missed)) ** 2)]
                )
            if not missed:
                n_accepted += 1
                yield Solution(theta, cost + some[i].costs(theta[places]), statuses[i], loss)
        # Without progress the set only grows, so that it cannot cycle.
        violators = missed if n_accepted else [*missed, columns]
        done, span = done + n_accepted, min(_LONGEST_SPAN, n_accepted + 2)


def _hardest(pulls: Array, count: int) -> Array:
    return np.arange(len(pulls)) if count >= len(pulls) else np.argpartition(pulls, -count)[-count:]
