"""Run a descent in slices, between which Python sees Ctrl-C, overflow and progress."""

from typing import Any

import numpy as np

from .._data import effort
from .._data.convert import FLOAT64
from .._data.memory import MemoryTable
from .._data.table import Evaluation
from ..result import DescentResult
from .legs import Leg, Point, Slice
from .options import THETA_LIMIT, Options, check_options, most_records
from .plan import plan_legs, plan_record_costs
from .progress import Report, progress_bar
from .stopping import norm, stopping_test
from .verdict import Ending, judge, summarise

# A kernel's test can pass where the true one, on the rows at theta as it is returned,
# just fails. Each time, the leg may correct itself, and the kernel's bound takes the next
# of these shares; after the last it is off.
_RETRY_FACTORS = 1.0, 0.9, 0.5, 0.1, 0.01
_SLICE_RECORD_ITEMS = 2**19


def solve(method: str, given: dict[str, Any]) -> DescentResult:
    """Run the descent that a public function was `given` the arguments for."""
    table = MemoryTable(given["X"], given["y"], given["fit_intercept"], given["n_threads"])
    options = check_options(table, method, given)
    run = _Run(table, options)
    with np.errstate(all="ignore"):
        try:
            with progress_bar(options) as report:
                run.complete(report)
            ending = run.ending()
        except KeyboardInterrupt as interrupt:
            interrupt.result = summarise(table, options, run.ending())  # type: ignore[attr-defined]
            raise
        return judge(table, options, ending)


class _Run:
    """`point` moves only when a slice is whole and recorded, so it is always safe to report."""

    def __init__(self, table: MemoryTable, options: Options) -> None:
        self.table, self.options = table, options
        self.point = Point(0, options.theta0.astype(FLOAT64, copy=False))
        self.overflowed = False
        self.evaluated: tuple[Point, Evaluation] | None = None
        self.records = None
        if options.every:
            count = most_records(options.length, options.every)
            self.records = np.empty((count, table.size), table.X.dtype), np.empty(count)

    def complete(self, report: Report | None) -> None:
        for leg in plan_legs(self.table, self.options):
            if self.point.iteration < leg.end and not self._follow(leg, report):
                return

    def ending(self) -> Ending:
        point = self.point
        theta, evaluation = point.theta.astype(self.table.X.dtype), self._evaluate()
        return Ending(
            theta, point.iteration, evaluation, point.previous_norm, self.overflowed, self.records
        )

    def _follow(self, leg: Leg, report: Report | None) -> bool:
        """Make a leg's updates, and return whether the run goes on."""
        table, options = self.table, self.options
        leg.prepare()
        test = kernel_test = stopping_test(table, options) if options.wants_convergence else None
        if test and not test.bound < np.inf:
            table.require_sound()
        length, retry_factors = self._slice_length(leg), iter(_RETRY_FACTORS)
        while (start := self.point.iteration) < leg.end:
            stop = leg.slice_end(start, length)
            done = leg.advance(self.point, stop, kernel_test)
            if not norm(done.point.theta) <= THETA_LIMIT[table.X.dtype]:
                table.require_sound()
                if stop == start + 1:
                    self.overflowed = True
                    return False
                length = (stop - start) // 2  # close in on the update that overflows
                continue
            if done.thetas is not None:
                self._record(start, done)
            self.point = done.point
            if report:
                report(done.point.iteration)
            if test and done.may_have_converged:
                cost, gradient = self._evaluate()
                if test.holds(gradient):
                    return False
                if not cost < np.inf:
                    table.require_sound()
                factor = next(retry_factors, None)
                kernel_test = test._replace(bound=test.bound * factor if factor else -1.0)
                self.point = leg.correct(self.point, gradient)
        return True

    def _slice_length(self, leg: Leg) -> int:
        every, nanoseconds = self.options.every, leg.nanoseconds
        if every and not leg.knows_costs:
            nanoseconds += plan_record_costs(self.table, self.options.length // every) / every
        length = int(effort.SLICE / nanoseconds)
        if every:
            length = min(length, every * (_SLICE_RECORD_ITEMS // self.table.width))
        return max(length, leg.shortest_slice)

    def _record(self, start: int, done: Slice) -> None:
        assert self.records is not None
        assert done.thetas is not None
        thetas, costs = self.records
        first = -(-start // self.options.every)
        span = slice(first, first + len(done.thetas))
        thetas[span] = done.thetas
        costs[span] = self.table.costs(thetas[span]) if done.costs is None else done.costs

    def _evaluate(self) -> Evaluation:
        """Return the evaluation at theta as it would be returned, so after any rounding."""
        point = self.point
        if self.evaluated is None or self.evaluated[0] is not point:
            theta = point.theta.astype(self.table.X.dtype, copy=False)
            self.evaluated = point, self.table.evaluate(theta)
        return self.evaluated[1]
