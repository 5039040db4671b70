"""A path under L1 on many columns, of which few are in use.

The next few penalties are solved on a working set: the columns in use, and those that the gradient
pulls hardest. One pass then checks all of those optima against the other columns. They are accepted
up to the first that some column violates, and the violators join the set.
"""

from collections.abc import Callable, Iterator

import numpy as np

from ..._input.convert import Array
from ..._model.penalty import Penalty
from ..problem import Problem
from .solution import Solution, evaluate_many

_FEWEST_COLUMNS = 300
_SPARE_COLUMNS, _SPARE_SHARE = 150, 0.7  # beyond those in use, and for each of them
_LONGEST_SPAN = 8  # penalties in a pass
_SLACK = 1e-8  # of l1, by which a pull may exceed it

Solve = Callable[[Problem, list[Penalty], bool, Array | None], Iterator[Solution]]


def has_working_sets(problem: Problem) -> bool:
    dataset, is_smooth = problem.dataset, not problem.loss.is_smoothed
    is_plain = dataset.n_outputs == 1 and not dataset.is_blocked
    return is_plain and is_smooth and dataset.d >= _FEWEST_COLUMNS


def solve_on_working_sets(
    problem: Problem, penalties: list[Penalty], is_rough: bool, solve: Solve
) -> Iterator[Solution]:
    dataset, ones = problem.dataset, problem.dataset.ones
    means = dataset.column_moments()[0][ones:] * ones
    theta, done, span = np.zeros(dataset.size), 0, _LONGEST_SPAN
    theta[:ones] = problem.baseline.constant

    def pulls_of(gradient: Array) -> Array:
        return penalties[0].pull(gradient[ones:] - means * gradient[0])

    pulls, violators = pulls_of(dataset.evaluate(problem.loss, theta).gradient), []
    while done < len(penalties):
        some, in_use = penalties[done : done + span], np.flatnonzero(theta[ones:])
        n_spare = _SPARE_COLUMNS + int(_SPARE_SHARE * len(in_use))
        columns = np.unique(
            np.concatenate([in_use, _hardest(pulls, len(in_use) + n_spare), *violators])
        )
        places = np.append(np.arange(ones), ones + columns)
        subset = Problem(dataset.take_columns(columns), problem.loss, problem.penalty)
        found = list(solve(subset, some, is_rough, theta[places]))
        thetas = np.zeros((len(some), dataset.size))
        thetas[:, places] = [solution.theta for solution in found]

        n_accepted, missed = 0, []
        for i, (_, gradient) in enumerate(evaluate_many(problem, thetas)):
            own = pulls_of(gradient)
            excess = own - some[i].l1 * (1 + _SLACK)
            excess[columns] = 0
            if (count := np.count_nonzero(excess > 0)) > 0:
                missed.append(_hardest(excess, min(count, n_spare // (1 + len(missed)) ** 2 + 1)))
            if not missed:
                n_accepted += 1
                yield found[i]._replace(theta=thetas[i])
            if len(missed) == (count > 0):  # accepted, or the first that is not
                theta, pulls = thetas[i], own
        # Without progress the set only grows, so that it cannot cycle.
        violators = missed if n_accepted else [*missed, columns]
        done, span = done + n_accepted, min(_LONGEST_SPAN, max(2, n_accepted + 2))


def _hardest(pulls: Array, count: int) -> Array:
    return np.arange(len(pulls)) if count >= len(pulls) else np.argpartition(pulls, -count)[-count:]
