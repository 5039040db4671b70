"""A path on each fold's training rows, and its scores on the test rows."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, reduce
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..._data.sufficient_stats import SufficientStats, merge
from ..._input.convert import Array
from ..._model.loss import Loss
from ..._model.penalty import Penalty
from ..least_squares.stats_path import stats_costs
from ..problem import Problem
from ..solver import Status
from .folds import Folds
from .grid import choose_alphas, constant_problem, penalties_of
from .solution import Solution
from .solve import solve_one, solve_path, stats_path, wants_stats

_SCORED_ITEMS = 2**22  # of thetas at a time
_LEAST_COST = 1e-10  # of y's variance. A lower cost from statistics has too few digits.

# Given a fold's test rows, it returns a function from thetas of shape (n, size) to their scores.
Scorer = Callable[[Array], Callable[[Array], Array]]


class Validation(NamedTuple):
    alphas: Array  # (ratios, n)
    scores: Array  # (ratios, n, folds). Higher is better, and NaN marks a fold without weight.
    n_stalled: int  # fits that did not converge


def cross_validate(
    problem: Problem,
    alphas: int | Array,
    l1_ratios: list[float],
    batches: Iterable[Folds],
    scorer: Scorer | None,
) -> Validation:
    """Without a scorer, a score is minus the held-out loss."""
    dataset, grids, scores, n_stalled = problem.dataset, None, [], 0
    n_fits = 5 * len(l1_ratios) * (alphas if isinstance(alphas, int) else len(alphas))
    for folds in batches:
        stats = dataset.piece_stats(folds.pieces) if wants_stats(problem, n_fits) else None
        if grids is None:
            if stats and (whole := _merged(stats, folds.whole)):
                dataset.keep_stats(whole)
            grids = np.array([choose_alphas(problem, alphas, ratio) for ratio in l1_ratios])
            paths = [penalties_of(problem, *one) for one in zip(grids, l1_ratios, strict=True)]
            loss = constant_problem(problem).loss  # one delta for all, so that scores compare
        for train, test in folds.sets:
            fold = _Fold(problem, folds, stats, train, test)
            scores.append([fold.scores(penalties, loss, scorer) for penalties in paths])
            n_stalled += fold.n_stalled
    if grids is None:
        raise ValueError("cv gave no splits.")
    return Validation(grids, np.moveaxis(np.array(scores), 0, -1), n_stalled)


def _merged(stats: list[SufficientStats | None], members: Iterable[int]) -> SufficientStats | None:
    parts = [part for i in members if (part := stats[i]) and part.weight]
    return reduce(merge, parts) if parts else None


class _Fold:
    """Its rows are copied only if their statistics do not suffice."""

    n_stalled = 0
    _is_fine = False  # whether some theta has more digits than XᵀX resolves

    def __init__(
        self,
        problem: Problem,
        folds: Folds,
        stats: list[SufficientStats | None] | None,
        train: list[int],
        test: list[int],
    ) -> None:
        self.problem, self.folds, self.train, self.test = problem, folds, train, test
        self.stats = stats and (_merged(stats, train), _merged(stats, test))

    def _select(self, members: list[int]) -> Problem | None:
        rows, (loss, penalty) = self.folds.rows(members), (self.problem.loss, self.problem.penalty)
        dataset = self.problem.dataset.select_rows(rows) if len(rows) else None
        return Problem(dataset, loss, penalty) if dataset else None

    @cached_property
    def training(self) -> Problem | None:
        return self._select(self.train)

    @cached_property
    def testing(self) -> Problem | None:
        return self._select(self.test)

    def scores(self, penalties: list[Penalty], loss: Loss, scorer: Scorer | None) -> Array:
        if not all(self.stats or (self.training, self.testing)):
            return np.full(len(penalties), np.nan)
        if scorer:
            return np.concatenate(
                list(map(scorer(self.folds.rows(self.test)), self._thetas(penalties)))
            )
        return -np.concatenate([self._costs(loss, thetas) for thetas in self._thetas(penalties)])

    def _thetas(self, penalties: list[Penalty]) -> Iterator[Array]:
        if self.stats and self.stats[0]:
            path = stats_path(self.stats[0], self.problem.dataset.ones, penalties)
            thetas = path.thetas.reshape(len(penalties), -1)
            for i in np.flatnonzero(~path.is_optimal.all(axis=1)):
                assert self.training
                thetas[i] = self._count(solve_one(self.training, penalties[i], thetas[i]))
                self._is_fine = True
            yield thetas
            return
        assert self.training
        solutions = solve_path(self.training, penalties, is_rough=True)
        while batch := list(islice(solutions, 1 + _SCORED_ITEMS // self.problem.dataset.size)):
            yield np.array([self._count(solution) for solution in batch])

    def _count(self, solution: Solution) -> Array:
        self.n_stalled += solution.status is Status.STALLED
        return solution.theta

    def _costs(self, loss: Loss, thetas: Array) -> Array:
        if self.stats and (stats := self.stats[1]) and not self._is_fine:
            costs = stats_costs(
                stats, thetas.reshape(len(thetas), self.problem.dataset.shape[0], -1)
            )
            if costs.min() >= _LEAST_COST * np.sum(stats.y_variance):
                return costs
        assert self.testing
        return self.testing.dataset.costs(loss, thetas)
