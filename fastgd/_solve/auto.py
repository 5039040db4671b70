"""The two ways to make updates under "auto"."""

from typing import Any

import numpy as np

from .._data import cost_model
from .._data.csr import SparseDataset
from .._kernels.loops import cg_state, svrg
from .._kernels.loops.segments import Segment, count_records, segment_of
from .._kernels.runtime.simd import Floats, aligned_rows
from .._kernels.sampling.queue import batch_queue
from .gathering import gather, is_gathered, longest_gather, row_major
from .least_squares.preconditioned import PreconditionedDescent
from .solver import Point, Slice, Solver
from .stopping import StoppingTest, norm

_MEMORY = 32  # epochs whose directions a new one is made conjugate to
_POWER_STEPS = 5


class AutoBatch(Solver):
    """Batch updates by preconditioned descent. Past the optimum, a given length's change nothing.

    These legs keep their own state, so no slice of theirs can be repeated.
    """

    def prepare(self) -> None:
        self.descent = PreconditionedDescent(self.dataset, self.options)
        self.nanoseconds = 1.0  # the descent bounds its own time
        self.knows_costs = not self.options.keeps_thetas  # to rounding of the first cost

    def expected_updates(self) -> int:
        return min(super().expected_updates(), self.dataset.size * self.options.per_epoch)

    def slice_end(self, start: int, length: int) -> int:
        if self.descent.converged is not None and not self.options.every:
            return self.end
        return super().slice_end(start, length)

    def advance(self, point: Point, stop: int, test: StoppingTest | None) -> Slice:
        dataset, options, descent = self.dataset, self.options, self.descent
        segment = segment_of(point.iteration, stop, options.every)
        records = self._blank_records(segment, dataset.width)
        reached = made = segment.start
        while reached == segment.start and descent.converged is None:
            reached = made = self._run(segment, records)
        theta, evaluation = self._theta(), None
        if descent.converged is not None:
            evaluation = descent.point.evaluation
            if not options.wants_convergence:
                reached = stop
            elif reached == options.start:
                reached += bool((theta != point.theta).any())
        direction = None if options.order else descent.direction
        moved = Point(reached, theta, np.inf, direction, None, evaluation, descent.converged)
        if not options.every:
            return Slice(moved, False)

        records = records[: count_records(segment, reached)]
        if evaluation:
            idle = records[count_records(segment, made) :]
            idle[:, :-1], idle[:, -1] = dataset.pad(theta), evaluation.cost
        thetas = dataset.unpad(records)
        if len(thetas) and segment.first_record == segment.start:
            thetas[0] = point.theta  # the descent may have begun by moving the constant
        return Slice(moved, False, thetas, records[:, -1] if self.knows_costs else None)

    def _run(self, segment: Segment, records: Floats) -> int:
        return self.descent.run(segment, records)

    def _theta(self) -> Floats:
        return self.descent.point.theta


class SVRG(AutoBatch):
    """Epochs of variance-reduced updates.

    An epoch's last update takes the average of its moves as a direction, conjugate to those
    before, and goes to the lowest cost along it. Batch steps confirm the optimum.
    """

    def prepare(self) -> None:
        super().prepare()
        assert self.options.order is not None
        dataset, self.order, self.knows_costs = self.dataset, self.options.order, False
        batch_size, self.cg = self.order.batch_size, self.descent.conjugate_gradients()
        self.cg.restart_at_point()
        row_entries = 1 + (dataset.X.nnz / dataset.m if dataset.is_sparse else dataset.d)
        self.nanoseconds = batch_size * 2 * cost_model.sampled_row(int(row_entries))
        if isinstance(dataset, SparseDataset):
            self.nanoseconds = 2 * cost_model.sparse_update(batch_size * row_entries)
            self.data: Any = dataset.distinct_rows()
        elif not is_gathered(dataset):
            self.data = row_major(dataset)
        self.v = aligned_rows(svrg.N_VECTORS, dataset.width)
        self.factors = np.empty((batch_size, 2))
        self.queues = batch_queue(batch_size)
        self.memory: list[tuple[Floats, Floats]] = []
        self.curvature = self._largest_curvature() if batch_size > 1 else 0.0
        self._begin_epoch()

    def slice_end(self, start: int, length: int) -> int:
        stop = super().slice_end(start, length)
        if self.descent.converged is not None:
            return stop
        if is_gathered(self.dataset):
            stop = min(stop, start + longest_gather(self.dataset, self.order))
        return min(stop, self.options.epoch_end(start))

    def _run(self, segment: Segment, records: Floats) -> int:
        if is_gathered(self.dataset):
            data, order, local = gather(self.dataset, self.order, segment)
        else:
            data, order, local = self.data, self.order, segment
        run = data, order, self.v, self.state, local, records
        svrg.run_svrg_updates(*run, self.factors, self.queues)
        if len(records):
            records[:, :-1] = self.cg.v[cg_state.THETA] + self.cg.to_moves(records[:, :-1])
        if segment.stop % self.options.per_epoch == 0 or segment.stop == self.end:
            self._end_epoch(segment.stop == self.end and self.options.is_open)
            self._begin_epoch()
        return segment.stop

    def _theta(self) -> Floats:
        return self.descent.point.theta + self.dataset.unpad(self.cg.to_moves(self._move()))

    def _move(self) -> Floats:
        v, state = self.v, self.state
        return v[svrg.BASE] + state["a"] * v[svrg.GRADIENT] + state["b"] * v[svrg.LAZY_CENTRES]

    def _largest_curvature(self) -> float:
        """Estimate it by power iteration, with every column free to move."""
        z = np.random.default_rng(0).standard_normal(self.dataset.width) + 1
        for _ in range(_POWER_STEPS):
            z = self.cg.hessian_product(z / (norm(z) or 1))
        return 1.25 * norm(z)

    def _begin_epoch(self) -> None:
        dataset, cg, v, batch_size = self.dataset, self.cg, self.v, self.order.batch_size
        scales, centres = cg.v[cg_state.SCALES], cg.v[cg_state.CENTRES]
        if (scales != v[svrg.SCALES]).any() or len(self.memory) >= cg.state["n_free"]:
            self.memory = []
        v[:] = 0
        v[svrg.SCALES], v[svrg.CENTRES] = scales, centres
        v[svrg.GRADIENT] = cg.v[cg_state.RESIDUAL]
        if dataset.is_sparse:
            lacking = np.flatnonzero(~dataset.is_full)
            v[svrg.LAZY_CENTRES, lacking], v[svrg.CENTRES, lacking] = (scales * centres)[lacking], 0
        # A standardised row's square averages the number of free columns.
        n_free = max(1, cg.state["n_free"])
        rate = 1 / (2 * n_free / batch_size + min(self.curvature, n_free))
        fold_every = max(1, int(0.25 / rate), -(-dataset.d // (64 * batch_size)))
        v[svrg.DECAY] = 1
        v[svrg.DECAY, : dataset.d] /= (
            1 + rate * fold_every * self.options.penalty.l2 * scales[: dataset.d] ** 2
        )
        settings = rate, cg.state["pivot"], fold_every
        self.state = np.array([(*settings, 0, 0.0, 0.0, 0.0)], svrg.STATE)[0]

    def _end_epoch(self, is_last: bool) -> None:
        cg, point = self.cg, self.descent.point
        slope = self.v[svrg.GRADIENT]
        z = self.v[svrg.AVERAGE] + self.state["n_updates"] * self._move()
        for earlier, product in self.memory:
            z -= (z * product).sum() / (earlier * product).sum() * earlier
        z *= -np.sign((z * slope).sum())
        z[(cg.v[cg_state.THETA] == 0) & (z * cg.v[cg_state.SIGNS] < 0)] = 0
        if not -np.inf < (z * slope).sum() < 0:
            z = -slope
        if z.any() and cg.step_along(z := z / norm(z)):
            product = cg.v[cg_state.SCALES] * cg.centred(cg.v[cg_state.PRODUCT])
            self.memory = [*self.memory[1 - _MEMORY :], (z, product)]
        else:
            self.memory = []
        cg.move_point()
        if point.meets_tol():
            self.descent.converged = True
        elif is_last or cg.gradient_norm <= max(point.bound, 4 * point.rounding):
            self.descent.finish()
