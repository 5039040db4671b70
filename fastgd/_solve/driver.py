"""Run a descent in slices, between which Python sees Ctrl-C, overflow and progress."""

from contextlib import nullcontext
from typing import Any

import numpy as np

from .._data import cost_model
from .._data.compiled import CompiledTable
from .._data.sources import open_table
from .._data.sufficient_stats import Evaluation
from .._kernels.runtime.simd import Floats
from .._model.schedule import Schedule
from ..errors import DivergenceError
from ..result import DescentResult
from .blas import one_blas_thread
from .diagnostics import Ending, judge, summarise, warn_if_short
from .empty_columns import narrow_options, table_in_use, widen_result
from .options import THETA_LIMIT, Options, check_options
from .progress import Report, progress_bar
from .selection import plan_legs
from .solver import Leg, Point
from .stopping import norm, stopping_test

# A kernel's test can pass where the true one, on the rows at theta as it is returned,
# just fails. Each time, the leg may correct itself, and the kernel's bound takes the next
# of these shares; after the last it is off.
_RETRY_FACTORS = 1.0, 0.9, 0.5, 0.1, 0.01
_SLICE_RECORD_ITEMS = 2**19
_UNTHREADED_BLAS = 32  # columns, up to which BLAS keeps to one thread by itself


def solve(method: str, given: dict[str, Any]) -> DescentResult:
    """Run the descent that a public function was `given` the arguments for."""
    table = open_table(
        given["X"], given["y"], given["fit_intercept"], given["n_threads"], given["sample_weight"]
    )
    options = check_options(table, method, given)
    result = run_descent(table_in_use(table, options), options)
    warn_if_short(options, result)
    return result


def run_descent(table: CompiledTable, options: Options) -> DescentResult:
    """The options and the result have all of X's columns, even where the table has fewer."""
    if table.whole is None:
        return _run(table, options)
    try:
        return widen_result(table, _run(table, narrow_options(table, options)))
    except (DivergenceError, KeyboardInterrupt) as error:
        if hasattr(error, "result"):
            error.result = widen_result(table, error.result)
        raise


def _run(table: CompiledTable, options: Options) -> DescentResult:
    run = _Run(table, options)
    uses_blas = options.rate is None and table.size > _UNTHREADED_BLAS
    with np.errstate(all="ignore"):
        try:
            with progress_bar(options) as report, one_blas_thread() if uses_blas else nullcontext():
                run.complete(report)
            ending = run.ending()
        except KeyboardInterrupt as interrupt:
            ending = run.ending(in_haste=True)
            interrupt.result = summarise(table, options, ending, in_haste=True)  # type: ignore[attr-defined]
            raise
        return judge(table, options, ending)


class _Run:
    """`point` moves only when a slice is whole and recorded, so it is always safe to report."""

    def __init__(self, table: CompiledTable, options: Options) -> None:
        self.table, self.options = table, options
        velocity = options.kept("velocity") if options.momentum else None
        self.point = Point(options.start, options.theta0, velocity=velocity)
        self.overflowed = False
        self.evaluated: dict[int, Evaluation] = {}
        self.records = None
        if options.every:
            count, size = options.records_before(options.length) + 1, table.size
            if not options.keeps_thetas:  # costs alone are small enough to grow as needed
                count, size = min(count, 256), 0
            self.records = np.empty((count, size), table.dtype), np.empty(count)

    def complete(self, report: Report | None) -> None:
        for leg in plan_legs(self.table, self.options):
            if self.point.iteration < leg.end and not self._follow(leg, report):
                return

    def ending(self, in_haste: bool = False) -> Ending:
        evaluation, point = self._evaluate(in_haste), self.point
        return Ending(
            point.theta,
            point.iteration,
            evaluation,
            point.previous_norm,
            self.overflowed,
            self.records,
            {"search": point.carry} if self.options.rate is None else {"velocity": point.velocity},
            point.settled,
        )

    def _follow(self, leg: Leg, report: Report | None) -> bool:
        """Make a leg's updates, and return whether the run goes on."""
        table, options = self.table, self.options
        leg.prepare()
        is_tested = options.wants_convergence and options.rate is not None  # "auto" tests itself
        test = kernel_test = stopping_test(table, options) if is_tested else None
        if test and not test.bound < np.inf:
            table.require_sound()
        is_scheduled = type(options.rate) is Schedule
        length, retry_factors = self._slice_length(leg), iter(_RETRY_FACTORS)
        while (start := self.point.iteration) < leg.end:
            stop = leg.slice_end(
                start, min(length, leg.longest_slice(start)) if is_scheduled else length
            )
            done = leg.advance(self.point, stop, kernel_test)
            if not norm(done.point.theta) <= THETA_LIMIT[table.dtype]:
                table.require_sound()
                if stop == start + 1 or options.rate is None:
                    self.overflowed = True
                    return False
                length = (stop - start) // 2  # close in on the update that overflows
                continue
            if done.thetas is not None:
                self._record(start, done.thetas, done.costs)
            self.point = done.point
            if report:
                report(done.point.iteration)
            if done.point.settled is not None and options.wants_convergence:
                return False
            if test and done.may_have_converged:
                cost, gradient = self._evaluate()
                if test.holds(gradient):
                    return False
                if not cost < np.inf:
                    table.require_sound()
                factor = next(retry_factors, None)
                kernel_test = test._replace(bound=test.bound * factor if factor else -1.0)
                if (corrected := leg.correct(self.point, gradient)) is None:
                    break
                self.point = corrected
        return True

    def _slice_length(self, leg: Leg) -> int:
        every, nanoseconds = self.options.every, leg.nanoseconds
        if every and not leg.knows_costs:
            nanoseconds += self.table.plan_costs(leg.expected_updates() // every) / every
        length = int(cost_model.SLICE / nanoseconds)
        if every:
            length = min(length, every * (_SLICE_RECORD_ITEMS // self.table.width))
        return max(length, leg.shortest_slice)

    def _record(self, start: int, new_thetas: Floats, new_costs: Floats | None) -> None:
        assert self.records is not None
        thetas, costs = self.records
        first = self.options.records_before(start)
        span = slice(first, first + len(new_thetas))
        new_thetas = new_thetas.astype(thetas.dtype, copy=False)
        if self.options.keeps_thetas:
            thetas[span] = new_thetas
        elif span.stop >= len(costs):
            self.records = thetas, costs = (
                np.empty((2 * span.stop, 0)),
                np.resize(costs, 2 * span.stop),
            )
        if new_costs is None:
            new_costs = self.table.costs(new_thetas) + self.options.penalty.costs(new_thetas)
        costs[span] = new_costs

    def _evaluate(self, in_haste: bool = False) -> Evaluation:
        """Return the evaluation at theta as it would be returned, so after any rounding."""
        evaluation = self.point.evaluation or self.evaluated.get(self.point.iteration)
        if evaluation is None:
            theta = self.point.theta.astype(self.table.dtype, copy=False)
            evaluate = self.table.evaluate_in_haste if in_haste else self.table.evaluate
            evaluation = self.options.penalty.add_to(evaluate(theta), theta)
            self.evaluated = {self.point.iteration: evaluation}
        return evaluation
