"""A path of penalties, as one descent for each."""

from collections.abc import Iterator
from typing import Any

from .. import path as compiled
from .._model.penalty import Penalty
from .._solve.options import Arguments, check_arguments
from .._solve.path.solution import Solution
from .._solve.path.trace import trace_path
from .._solve.problem import Problem
from ..result import PenaltyPath
from .descents import run_descent
from .interface import same_interface
from .problem import open_rows


def _solve_each(problem: Problem, penalties: list[Penalty]) -> Iterator[Solution]:
    options = check_arguments(problem.dataset, Arguments("batch", loss=problem.loss))[1]
    for penalty in penalties:
        yield Solution.of(run_descent(Problem(problem.dataset, problem.loss, penalty), options))


def _path(
    X: Any, y: Any, fit_intercept: Any, n_threads: Any, sample_weight: Any, **given: Any
) -> PenaltyPath:
    dataset = open_rows(X, y, fit_intercept, n_threads, sample_weight)
    return trace_path(dataset, **given, solve=_solve_each, stacklevel=4)


penalty_path = same_interface(compiled.penalty_path, _path)
