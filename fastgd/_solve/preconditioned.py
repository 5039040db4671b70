"""Batch descent under "auto": preconditioned descent, with gradients from the rows.

Where the Hessian is cheap to factorise, it is the preconditioner, and the updates are Newton
steps. Elsewhere, conjugate gradients with a diagonal preconditioner go first. They hand over to
Newton steps if they are slow, or cannot show that they have reached the optimum of least norm.
Past the budget for XᵀX nothing is factorised, and a small gradient must do.
"""

import math
from functools import cached_property

import numpy as np

from .._data import effort
from .._data.compiled import CompiledTable
from .._data.convert import Array
from .._data.summary import is_within_budget
from .._kernels.segments import Segment
from .._kernels.simd import Floats
from .iterate import Iterate, Stage
from .least_squares.certificates import duality_gap, find_flat_columns
from .least_squares.restarts import RestartedCG
from .legs import NO_RECORDS
from .newton import newton_effort, newton_steps, proximal_newton_steps
from .options import AUTO_BUDGET_UPDATES, Options
from .stopping import norm

# XᵀX is formed, and then factorised, without trying the rows if each costs at most so many passes.
_CHEAP_SUMS, _CHEAP_FACTOR = 45, 10
_TIE_PRECISION = 1e-3  # of the coefficients' norm, to which L2 must have settled any ties


class PreconditionedDescent:
    """`converged` is None until no more can be gained, and then whether this is the optimum."""

    converged: bool | None = None

    def __init__(self, table: CompiledTable, options: Options) -> None:
        n_epochs = (options.length - options.start) / options.per_epoch
        building = table.summary_effort()
        is_cheap = building <= min(_CHEAP_SUMS, n_epochs + 2) * table.pass_effort()
        is_narrow = table.d <= table.m or table.is_sparse or table.is_distant
        if (is_cheap and is_narrow) or building < effort.TRIFLE:
            table.build_summary()
        table.require_squarable()
        self.point = Iterate(table, options)
        self.converged = self.point.meets_tol() or None

    @cached_property
    def cg(self) -> RestartedCG:
        return RestartedCG(self.point)

    @property
    def direction(self) -> Array | None:
        """The next direction of conjugate gradients, if they have begun."""
        return self.cg.direction if "cg" in vars(self) else None

    def run(self, segment: Segment, records: Floats) -> int:
        """Make some of a segment's updates, as many as fit in a slice. Return the one reached."""
        point = self.point
        point.segment, point.records, point.reached = segment, records, segment.start
        try:
            next(self._stages)
        except StopIteration as end:
            self.converged = end.value if point.options.tol is None else point.meets_tol()
        return point.reached

    def finish(self) -> None:
        """Go on to the end, recording nothing."""
        made, most = 0, AUTO_BUDGET_UPDATES
        while self.converged is None and made < most:
            made = self.run(Segment(made, most, most, 0), NO_RECORDS)

    @cached_property
    def _stages(self) -> Stage[bool]:
        """The whole method. It returns whether it ends at the optimum."""
        point, table = self.point, self.point.table
        cheap = max(effort.TRIFLE, _CHEAP_FACTOR * table.pass_effort())
        if newton_effort(point) <= cheap and not point.penalty.l1:
            return (yield from newton_steps(point))

        yield from self.cg.descend()
        if point.meets_tol() or not math.isfinite(point.smooth.cost):
            return False
        is_tied = self._find_ties() if self.cg.is_stationary() else None
        if not is_within_budget(table.d):
            if is_tied is not None and is_tied.any():
                yield from self.cg.least_norm(is_tied)
            return self.cg.is_stationary()
        if is_tied is not None and not is_tied.any() and point.options.tol is None:
            return True
        return (yield from (proximal_newton_steps if point.penalty.l1 else newton_steps)(point))

    def _is_gap_closed(self) -> bool:
        point = self.point
        gap = duality_gap(point.table, point.penalty, point.theta, point.smooth)
        return 2 * gap <= max(point.negligible_error, 4 * point.rounding) ** 2

    def _find_ties(self) -> Array | None:
        """Return which coefficients may be short of the optimum, or of its least norm.

        None if it would take a factorisation to tell.
        """
        point, table, cg = self.point, self.point.table, self.cg
        l1, l2 = point.penalty[:2]
        is_unique = (
            l1
            or cg.is_least_norm
            or _TIE_PRECISION * l2 * norm(point.theta[table.ones :])
            >= norm(point.evaluation.gradient[table.ones :])
        )
        if is_unique and (not is_within_budget(table.d) or self._is_gap_closed()):
            return np.zeros(table.size, bool)
        if l1 or (cg.is_held.any() and is_within_budget(table.d)):
            return None
        if np.count_nonzero(point.is_free) > table.m:
            return point.is_free & (np.arange(table.size) >= table.ones)
        affordable = min(newton_effort(point) / cg.product_time(), AUTO_BUDGET_UPDATES)
        return find_flat_columns(table, affordable)
