"""Stochastic and mini-batch descent under "auto": stochastic variance-reduced gradient (SVRG).

Each epoch makes the updates of Johnson and Zhang (2013) from a snapshot. `_kernels/loops/svrg.py`
has the recurrence. The epoch's average displacement is then made conjugate to earlier epochs'
directions, and an exact line search along it gives the next snapshot. Batch steps finish the run.
"""

import numpy as np

from ..._data import cost_model
from ..._kernels.loops import cg_state, svrg
from ..._kernels.loops.segments import Segment
from ..._kernels.runtime.simd import Floats, aligned_rows
from ..._kernels.sampling.queue import batch_queue
from ..options import Options
from ..problem import Problem
from ..row_feed import RowFeed
from ..solver import Checkpoint, Point, Status
from ..stopping import norm
from .preconditioned import AutoState, PreconditionedDescent

_MEMORY = 32  # epochs whose directions a new one is made conjugate to
_POWER_STEPS = 5


class SVRG(PreconditionedDescent):
    def __init__(self, problem: Problem, options: Options) -> None:
        super().__init__(problem, options)
        self.feed, dataset = RowFeed(problem, options, distinct=True), self.dataset
        batch_size, row_entries = self.feed.order.batch_size, 1 + dataset.n_entries / dataset.m
        self.update_time = batch_size * 2 * cost_model.sampled_row(int(row_entries))
        if dataset.is_sparse:
            self.update_time = 2 * cost_model.sparse_update(batch_size * row_entries)

    @classmethod
    def supports(cls, problem: Problem, options: Options) -> bool:
        return options.is_auto and bool(options.order) and problem.is_least_squares

    def init(self, point: Point, checkpoint: Checkpoint) -> AutoState:
        return SVRGState(self.problem, self.options, self.feed)

    def slice_end(self, start: int, stop: int) -> int:
        return min(self.feed.slice_end(start, stop), self.options.epoch_end(start))


class SVRGState(AutoState):
    """`point` is the snapshot. `v` and `scalars` are the kernel's, in standardised coordinates."""

    def __init__(self, problem: Problem, options: Options, feed: RowFeed) -> None:
        super().__init__(problem, options, {})
        self.feed, self.cg, batch_size = feed, self.conjugate_gradients(), feed.order.batch_size
        self.cg.restart_at_point()
        self.v = aligned_rows(svrg.N_VECTORS, problem.dataset.width)
        self.scratch = np.empty((batch_size, 2)), batch_queue(batch_size)
        self.directions: list[tuple[Floats, Floats]] = []  # each is z and Hessian @ z
        self.curvature = self._largest_curvature() if batch_size > 1 else 0.0
        self._begin_epoch()

    @property
    def theta(self) -> Floats:
        return self.point.theta + self.point.dataset.unpad(self.cg.unstandardise(self._move()))

    def advance(self, segment: Segment, records: Floats) -> int:
        options, (rows, order, local) = self.point.options, self.feed.take(segment)
        svrg.run_svrg_updates(rows, order, self.v, self.scalars, local, records, *self.scratch)
        if len(records):
            records[:, :-1] = self.cg.v[cg_state.THETA] + self.cg.unstandardise(records[:, :-1])
        if segment.stop % options.per_epoch == 0 or segment.stop == options.length:
            self._end_epoch(segment.stop == options.length and options.is_open)
            self._begin_epoch()
        return segment.stop

    def _move(self) -> Floats:
        v, scalars = self.v, self.scalars
        return v[svrg.BASE] + scalars["a"] * v[svrg.GRADIENT] + scalars["b"] * v[svrg.LAZY_CENTRES]

    def _largest_curvature(self) -> float:
        """Estimate the standardised Hessian's largest eigenvalue by power iteration, generously."""
        z = np.random.default_rng(0).standard_normal(self.point.dataset.width) + 1
        for _ in range(_POWER_STEPS):
            z = self.cg.hessian_product(z / (norm(z) or 1))
        return 1.25 * norm(z)

    def _begin_epoch(self) -> None:
        dataset, cg, v, batch_size = self.point.dataset, self.cg, self.v, self.feed.order.batch_size
        scales, centres = cg.v[cg_state.SCALES], cg.v[cg_state.CENTRES]
        if (scales != v[svrg.SCALES]).any() or len(self.directions) >= cg.state["n_free"]:
            self.directions = []
        v[:] = 0
        v[svrg.SCALES], v[svrg.CENTRES] = scales, centres
        v[svrg.GRADIENT] = cg.v[cg_state.RESIDUAL]
        if dataset.is_sparse:
            # Centring these columns row by row would make the rows dense, so it is done lazily.
            lazy = np.flatnonzero(~dataset.full_columns())
            v[svrg.LAZY_CENTRES, lazy], v[svrg.CENTRES, lazy] = (scales * centres)[lazy], 0
        # A standardised row's squared norm is, on average, the number of free columns.
        n_free = max(1, cg.state["n_free"])
        rate = 1 / (2 * n_free / batch_size + min(self.curvature, n_free))
        fold_every = max(1, int(0.25 / rate), -(-dataset.d // (64 * batch_size)))
        decay = rate * fold_every * self.point.penalty.l2 * scales[: dataset.d] ** 2
        v[svrg.DECAY] = 1
        v[svrg.DECAY, : dataset.d] /= 1 + decay
        settings = rate, cg.state["pivot"], fold_every
        self.scalars = np.array([(*settings, 0, 0.0, 0.0, 0.0)], svrg.STATE)[0]

    def _end_epoch(self, is_last: bool) -> None:
        cg, point = self.cg, self.point
        gradient = self.v[svrg.GRADIENT]
        z = self.v[svrg.AVERAGE] + self.scalars["n_updates"] * self._move()
        for earlier, product in self.directions:
            z -= (z * product).sum() / (earlier * product).sum() * earlier
        z *= -np.sign((z * gradient).sum())
        z[(cg.v[cg_state.THETA] == 0) & (z * cg.v[cg_state.SIGNS] < 0)] = 0  # stay in the orthant
        if not -np.inf < (z * gradient).sum() < 0:  # it is not a descent direction
            z = -gradient
        if z.any() and cg.step_along(z := z / norm(z)):
            product = cg.v[cg_state.SCALES] * cg.centred(cg.v[cg_state.PRODUCT])
            self.directions = [*self.directions[1 - _MEMORY :], (z, product)]
        else:
            self.directions = []
        cg.move_point()
        if point.meets_tol():
            self.status = Status.OPTIMAL
        elif is_last or cg.gradient_norm <= max(point.bound, 4 * point.rounding):
            self.finish()
