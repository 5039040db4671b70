"""The costs of a long history, from XᵀX and not from a pass over the rows for each.

    cost(centre + move) = cost(centre) + gradient(centre) @ move + move @ XᵀX @ move / 2m

The centre's terms come from the rows. It moves whenever the sum has cancelled too many digits.
"""

import numpy as np

from ..._data import cost_model
from ..._input.convert import Array
from ..._kernels.passes.quadratic import Quadratic, expand_costs
from ..._kernels.runtime.simd import Floats, aligned_zeros
from ..problem import Problem
from .gram_descent import normal_equations


def repays_expansion(problem: Problem, n_records: int) -> bool:
    dataset = problem.dataset
    saving = n_records * (dataset.cost_time() - cost_model.gram_product(dataset.size))
    return problem.is_least_squares and not dataset.is_sparse and saving > dataset.stats_time()


class ExpandedCosts:
    """A faster `Problem.costs`, for thetas that come in the order of a descent."""

    def __init__(self, problem: Problem) -> None:
        self.problem, dataset = problem, problem.dataset
        # New statistics are not left on the dataset, where they could change a solver's path.
        stats = dataset.stats or dataset.compute_stats(with_matrix=True)
        assert stats is not None
        self.matrix = normal_equations(dataset, stats).matrix
        squares = np.append(np.ones(dataset.ones), stats.means**2 + stats.variances)
        self.norms = dataset.pad(np.sqrt(squares * dataset.m))
        self.centre: tuple[Floats, float, Quadratic] | None = None

    def __call__(self, thetas: Array) -> Array:
        dataset, m = self.problem.dataset, self.problem.dataset.m
        points, costs, scratch = (
            dataset.pad(thetas),
            np.empty(len(thetas)),
            aligned_zeros(dataset.width),
        )
        done, n_tried = 0, len(thetas)
        while done < len(thetas):
            if self.centre is not None:
                centre, cost, equations = self.centre
                moves = points[done : done + n_tried] - centre
                n_accurate = expand_costs(equations, cost, moves, self.norms, costs[done:], scratch)
                done, n_tried = done + n_accurate, 2 * n_accurate + 64
                if n_accurate == len(moves):
                    continue
            cost, gradient = dataset.evaluate(self.problem.loss, thetas[done])
            equations = Quadratic(self.matrix, dataset.pad(gradient * m))
            self.centre, costs[done] = (points[done].copy(), cost * m, equations), cost * m
            done += 1
        return costs / m + self.problem.penalty.costs(thetas)
