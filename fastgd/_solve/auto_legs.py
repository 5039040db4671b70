"""The two ways to make updates under "auto"."""

from typing import Any

import numpy as np

from .._data import effort
from .._data.csr import SparseTable
from .._kernels import bowl, reduced
from .._kernels.queue import batch_queue
from .._kernels.segments import Segment, count_records, segment_of
from .._kernels.simd import Floats, aligned_rows
from .gathering import gather, is_gathered, longest_gather, row_major
from .legs import Leg, Point, Slice
from .optimum import Search
from .stopping import StoppingTest, norm

_MEMORY = 32  # epochs whose directions a new one is made conjugate to
_POWER_STEPS = 5


class AutoLeg(Leg):
    """Batch updates by conjugate gradients. Past the optimum, a given length's change nothing.

    These legs keep their own state, so no slice of theirs can be repeated.
    """

    def prepare(self) -> None:
        self.search = Search(self.table, self.options)
        self.nanoseconds = 1.0  # the search bounds its own time
        self.knows_costs = not self.options.keeps_thetas  # to rounding of the first cost

    def expected_updates(self) -> int:
        return min(super().expected_updates(), self.table.size * self.options.per_epoch)

    def slice_end(self, start: int, length: int) -> int:
        if self.search.settled is not None and not self.options.every:
            return self.end
        return super().slice_end(start, length)

    def advance(self, point: Point, stop: int, test: StoppingTest | None) -> Slice:
        table, options, search = self.table, self.options, self.search
        segment = segment_of(point.iteration, stop, options.every)
        records = self._blank_records(segment, table.width)
        reached = made = self._run(segment, records) if search.settled is None else segment.start
        theta, evaluation = self._theta(), None
        if search.settled is not None:
            evaluation = search.evaluation
            if not options.wants_convergence:
                reached = stop
            elif reached == options.start:
                reached += bool((theta != point.theta).any())
        elif reached == segment.start:
            return Slice(point, False)
        direction = None if options.order else table.unpad(search.v[bowl.SEARCH]).copy()
        moved = Point(reached, theta, np.inf, direction, None, evaluation, search.settled)
        if not options.every:
            return Slice(moved, False)

        records = records[: count_records(segment, reached)]
        if evaluation:
            idle = records[count_records(segment, made) :]
            idle[:, :-1], idle[:, -1] = search.v[bowl.THETA], evaluation.cost
        thetas = table.unpad(records)
        if len(thetas) and segment.first_record == segment.start:
            thetas[0] = point.theta  # the search may have begun by moving the constant
        return Slice(moved, False, thetas, records[:, -1] if self.knows_costs else None)

    def _run(self, segment: Segment, records: Floats) -> int:
        return self.search.run(segment, records)

    def _theta(self) -> Floats:
        return self.search.theta


class ReducedLeg(AutoLeg):
    """Epochs of variance-reduced updates.

    An epoch's last update takes the average of its moves as a direction, conjugate to those
    before, and goes to the lowest cost along it. Batch steps confirm the optimum.
    """

    def prepare(self) -> None:
        super().prepare()
        assert self.options.order is not None
        table, self.order, self.knows_costs = self.table, self.options.order, False
        batch_size = self.order.batch_size
        row_entries = 1 + (table.X.nnz / table.m if table.is_sparse else table.d)
        self.nanoseconds = batch_size * 2 * effort.sampled_row(int(row_entries))
        if isinstance(table, SparseTable):
            self.nanoseconds = 2 * effort.sparse_update(batch_size * row_entries)
            self.data: Any = table.distinct_rows()
        elif not is_gathered(table):
            self.data = row_major(table)
        self.v = aligned_rows(reduced.N_VECTORS, table.width)
        self.factors = np.empty((batch_size, 2))
        self.queues = batch_queue(batch_size)
        self.memory: list[tuple[Floats, Floats]] = []
        self.curvature = self._largest_curvature() if batch_size > 1 else 0.0
        self._begin_epoch()

    def slice_end(self, start: int, length: int) -> int:
        stop = super().slice_end(start, length)
        if self.search.settled is not None:
            return stop
        if is_gathered(self.table):
            stop = min(stop, start + longest_gather(self.table, self.order))
        return min(stop, self.options.epoch_end(start))

    def _run(self, segment: Segment, records: Floats) -> int:
        search = self.search
        if is_gathered(self.table):
            data, order, local = gather(self.table, self.order, segment)
        else:
            data, order, local = self.data, self.order, segment
        run = data, order, self.v, self.clock, local, records
        reduced.run_reduced_updates(*run, self.factors, self.queues)
        if len(records):
            records[:, :-1] = search.v[bowl.THETA] + search.to_moves(records[:, :-1])
        if segment.stop % self.options.per_epoch == 0 or segment.stop == self.end:
            self._end_epoch(segment.stop == self.end and self.options.is_open)
            self._begin_epoch()
        return segment.stop

    def _theta(self) -> Floats:
        return self.search.theta + self.table.unpad(self.search.to_moves(self._move()))

    def _move(self) -> Floats:
        v, clock = self.v, self.clock
        return v[reduced.OWN] + clock["a"] * v[reduced.SLOPE] + clock["b"] * v[reduced.LATE]

    def _largest_curvature(self) -> float:
        """Estimate it by power iteration, with every column free to move."""
        search = self.search
        z = np.random.default_rng(0).standard_normal(self.table.width) + 1
        for _ in range(_POWER_STEPS):
            z = search.curve(z / (norm(z) or 1))
        return 1.25 * norm(z)

    def _begin_epoch(self) -> None:
        table, search, v, batch_size = self.table, self.search, self.v, self.order.batch_size
        scales, centres = search.v[bowl.SCALES], search.v[bowl.CENTRES]
        if (scales != v[reduced.SCALES]).any() or len(self.memory) >= search.state["n_free"]:
            self.memory = []
        v[:] = 0
        v[reduced.SCALES], v[reduced.CENTRES] = scales, centres
        v[reduced.SLOPE] = search.v[bowl.RESIDUAL]
        if table.is_sparse:
            lacking = np.flatnonzero(~table.is_full)
            v[reduced.LATE, lacking], v[reduced.CENTRES, lacking] = (scales * centres)[lacking], 0
        # A standardised row's square averages the number of free columns.
        n_free = max(1, search.state["n_free"])
        rate = 1 / (2 * n_free / batch_size + min(self.curvature, n_free))
        fold_every = max(1, int(0.25 / rate), -(-table.d // (64 * batch_size)))
        v[reduced.DECAY] = 1
        v[reduced.DECAY, : table.d] /= (
            1 + rate * fold_every * self.options.penalty.l2 * scales[: table.d] ** 2
        )
        settings = rate, search.state["pivot"], fold_every
        self.clock = np.array([(*settings, 0, 0.0, 0.0, 0.0)], reduced.CLOCK)[0]

    def _end_epoch(self, is_last: bool) -> None:
        search = self.search
        slope = self.v[reduced.SLOPE]
        z = self.v[reduced.AVERAGE] + self.clock["n_updates"] * self._move()
        for earlier, product in self.memory:
            z -= (z * product).sum() / (earlier * product).sum() * earlier
        z *= -np.sign((z * slope).sum())
        z[(search.v[bowl.THETA] == 0) & (z * search.v[bowl.SIGNS] < 0)] = 0
        if not -np.inf < (z * slope).sum() < 0:
            z = -slope
        if z.any() and search.step_along(z := z / norm(z)):
            product = search.v[bowl.SCALES] * search.centred(search.v[bowl.PRODUCT])
            self.memory = [*self.memory[1 - _MEMORY :], (z, product)]
        else:
            self.memory = []
        search.anchor()
        if search.meets_tol():
            search.settled = True
        elif is_last or search.slope <= max(search.bound, 4 * search.rounding):
            search.finish()
