"""Batch descent under "auto": preconditioned descent, with gradients from the rows.

Where the Hessian is cheap to factorise, it is the preconditioner, and the updates are Newton
steps. Elsewhere, conjugate gradients with a diagonal preconditioner go first. They hand over to
Newton steps if they are slow, or cannot show that they have reached the optimum of least norm.
Past the budget for XᵀX nothing is factorised, and a small gradient must do.
"""

import math
from collections.abc import Callable
from functools import cache, partial

from ..._data import cost_model
from ..._data.compiled import KernelDataset
from ..._data.sufficient_stats import is_within_budget
from ..._input.convert import Array
from ..._kernels.loops.segments import Segment
from ..._kernels.runtime.simd import Floats
from ..options import AUTO_BUDGET_UPDATES, Options
from ..solver import NO_RECORDS
from .certificates import find_unproven
from .iterate import Iterate, Stage
from .newton import newton_steps, newton_time, proximal_newton_steps
from .restarts import RestartedCG

# XᵀX is formed, and then factorised, without trying the rows if each costs at most so many passes.
_CHEAP_SUMS, _CHEAP_SPARSE_SUMS, _CHEAP_FACTOR = 45, 25, 10


def _descend(point: Iterate, conjugate_gradients: Callable[[], RestartedCG]) -> Stage[bool]:
    """The whole method. Return whether it ends at the optimum."""
    dataset, l1 = point.dataset, point.penalty.l1
    if not l1 and newton_time(point) <= max(cost_model.TRIFLE, _CHEAP_FACTOR * dataset.pass_time()):
        return (yield from newton_steps(point))

    cg = conjugate_gradients()
    yield from cg.descend()
    if point.meets_tol() or not math.isfinite(point.smooth.cost):
        return point.meets_tol()
    in_doubt = find_unproven(cg) if cg.is_stationary() else None
    if not is_within_budget(dataset.d):
        if in_doubt is not None and in_doubt.any():
            yield from cg.least_norm(in_doubt)
        return cg.is_stationary()
    if in_doubt is not None and not in_doubt.any() and point.options.tol is None:
        return True
    return (yield from (proximal_newton_steps if l1 else newton_steps)(point))


class PreconditionedDescent:
    """`converged` is None until no more can be gained, and then whether this is the optimum."""

    converged: bool | None = None

    def __init__(self, dataset: KernelDataset, options: Options) -> None:
        n_epochs = (options.length - options.start) / options.per_epoch
        building = dataset.stats_time()
        n_passes = _CHEAP_SPARSE_SUMS if dataset.is_sparse else _CHEAP_SUMS
        is_cheap = building <= min(n_passes, n_epochs + 2) * dataset.pass_time()
        is_narrow = dataset.d <= dataset.m or dataset.is_sparse or dataset.is_blocked
        if (is_cheap and is_narrow) or building < cost_model.TRIFLE:
            dataset.build_stats()
        dataset.check_scales()
        self.point = Iterate(dataset, options)
        self.converged = self.point.meets_tol() or None
        self.conjugate_gradients = cache(partial(RestartedCG, self.point))
        self._stages = _descend(self.point, self.conjugate_gradients)

    @property
    def direction(self) -> Array | None:
        """The next direction of conjugate gradients, if they have begun."""
        has_begun = self.conjugate_gradients.cache_info().currsize
        return self.conjugate_gradients().direction if has_begun else None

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
