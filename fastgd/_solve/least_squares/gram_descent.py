"""Batch gradient descent on the normal equations, at d² an update in place of m * d.

theta = rule(theta, (XᵀX @ theta - Xᵀy) / m)
"""

from typing import Any, NamedTuple

import numpy as np

from ..._data.dataset import Dataset
from ..._data.gram import quadratic_of
from ..._data.outputs import MultiOutput
from ..._data.passes import PassRunner
from ..._data.sufficient_stats import SufficientStats
from ..._input.convert import FLOAT64, Array
from ..._kernels.passes.quadratic import Quadratic, Quadratics
from ..._kernels.runtime.simd import Floats
from ..batch import BatchDescent, batch_updates
from ..given_rate import GivenRateSolver
from ..options import Options
from ..problem import Problem
from ..solver import Checkpoint, Point, Step
from ..stopping import StoppingTest, norm


def normal_equations(dataset: Dataset, stats: SufficientStats) -> Any:
    """Return XᵀX and -Xᵀy, the ones included, as the kernels take them."""
    if isinstance(dataset, MultiOutput):
        products = stats.cross + np.outer(stats.means, stats.y_mean)
        offset = np.append(stats.y_mean[: dataset.n_intercepts], products) * -dataset.m
        matrix = normal_equations(dataset.first, stats.target(0)).matrix
        return Quadratics(matrix, dataset.pad(offset), dataset.n_outputs)
    d, m, vectors = dataset.d, dataset.m, np.zeros((3, dataset.width))
    means, offsets, cross = vectors[0], vectors[1], vectors[2]
    means[:d], offsets[:d], cross[:d] = stats.means, stats.offsets, stats.cross
    if dataset.ones:
        means[d] = 1.0
    return quadratic_of(stats.matrix, m, means, offsets, (cross + stats.y_mean * means) * -m)


class GramState(NamedTuple):
    slots: Floats
    runner: PassRunner
    # After `refine`, the kernel's variable is the move from a point whose true gradient is known.
    origin: Array | None = None
    move: Array | None = None


class GramDescent(GivenRateSolver[GramState]):
    """Its gradient is a difference of terms as large as Xᵀy, which limits how small it can get.

    To meet a finer test it goes on from the gradient on the rows, as in iterative refinement.
    Penalties need theta itself and not a move, so with one it hands over to the rows.
    """

    def __init__(self, problem: Problem, options: Options) -> None:
        super().__init__(problem, options)
        self.dataset.build_stats()
        assert self.dataset.stats is not None
        self.runner = self._runner(normal_equations(self.dataset, self.dataset.stats))
        self.update_time = self.runner.pass_time

    @classmethod
    def supports(cls, problem: Problem, options: Options) -> bool:
        fits = not problem.dataset.is_sparse and problem.dataset.stats_time() < np.inf
        return problem.loss.is_quadratic and fits and BatchDescent.supports(problem, options)

    def init(self, point: Point, checkpoint: Checkpoint) -> GramState:
        return GramState(self.load_slots(checkpoint), self.runner)

    def checkpoint(self, state: GramState) -> Checkpoint:
        return self.save_slots(state.slots)

    def step(
        self, point: Point, state: GramState, stop: int, test: StoppingTest | None
    ) -> Step[GramState]:
        slots, runner, origin, move = state
        if origin is None or move is None:
            if test:  # pause where rounding takes over, or the test might never pass
                offset = self.dataset.unpad(runner.operand.offset) / self.dataset.m
                test = test._replace(bound=max(test.bound, 1e-14 * norm(test.scales * offset)))
            point, slots, thetas, _ = batch_updates(self, runner, point, slots, stop, test)
            return Step(point, GramState(slots, runner), thetas)
        moved, slots, moves, _ = batch_updates(
            self, runner, point._replace(theta=move), slots, stop, test
        )
        point, thetas = (
            moved._replace(theta=origin + moved.theta),
            None if moves is None else origin + moves,
        )
        return Step(point, GramState(slots, runner, origin, moved.theta), thetas)

    def refine(self, point: Point, state: GramState, gradient: Array) -> GramState | None:
        if self.dataset.dtype != FLOAT64:  # that gradient is at a rounded theta, so it is coarser
            return state
        if self.problem.penalty.is_used:
            return None
        offset = self.dataset.pad(gradient * self.dataset.m)
        runner = self._runner(self.runner.operand._replace(offset=offset))
        return GramState(state.slots, runner, point.theta, np.zeros(self.dataset.size))

    def _runner(self, equations: Quadratic | Quadratics) -> PassRunner:
        return PassRunner(equations, self.dataset.width, self.dataset.n_threads)
