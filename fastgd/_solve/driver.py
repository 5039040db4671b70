"""Run a descent in slices, between which Python sees Ctrl-C, overflow and progress."""

from contextlib import nullcontext
from typing import Any

import numpy as np

from .._data import cost_model
from .._data.compiled import KernelDataset
from .._data.sources import open_dataset
from .._data.sufficient_stats import Evaluation
from .._kernels.runtime.simd import Floats
from .._model.schedule import Schedule
from ..errors import DivergenceError
from ..result import DescentResult
from .blas import one_blas_thread
from .diagnostics import Ending, judge, summarise, warn_if_short
from .empty_columns import dataset_in_use, narrow_options, widen_result
from .options import THETA_LIMIT, Options, check_options
from .progress import Report, progress_bar
from .selection import select_solvers
from .solver import Point, Solver
from .stopping import norm, stopping_test

# A kernel's test can pass where the true one, on the rows at theta as it is returned,
# just fails. Each time, the leg may correct itself, and the kernel's bound takes the next
# of these shares; after the last it is off.
_RETRY_FACTORS = 1.0, 0.9, 0.5, 0.1, 0.01
_SLICE_RECORD_ITEMS = 2**19
_UNTHREADED_BLAS = 32  # columns, up to which BLAS keeps to one thread by itself


def solve(method: str, given: dict[str, Any]) -> DescentResult:
    """Run the descent that a public function was `given` the arguments for."""
    dataset = open_dataset(
        given["X"], given["y"], given["fit_intercept"], given["n_threads"], given["sample_weight"]
    )
    options = check_options(dataset, method, given)
    result = run_descent(dataset_in_use(dataset, options), options)
    warn_if_short(options, result)
    return result


def run_descent(dataset: KernelDataset, options: Options) -> DescentResult:
    """The options and the result have all of X's columns, even where the table has fewer."""
    if dataset.whole is None:
        return _run(dataset, options)
    try:
        return widen_result(dataset, _run(dataset, narrow_options(dataset, options)))
    except (DivergenceError, KeyboardInterrupt) as error:
        if hasattr(error, "result"):
            error.result = widen_result(dataset, error.result)
        raise


def _run(dataset: KernelDataset, options: Options) -> DescentResult:
    run = _Run(dataset, options)
    uses_blas = options.rate is None and dataset.size > _UNTHREADED_BLAS
    with np.errstate(all="ignore"):
        try:
            with progress_bar(options) as report, one_blas_thread() if uses_blas else nullcontext():
                run.complete(report)
            ending = run.ending()
        except KeyboardInterrupt as interrupt:
            ending = run.ending(interrupted=True)
            interrupt.result = summarise(dataset, options, ending, interrupted=True)  # type: ignore[attr-defined]
            raise
        return judge(dataset, options, ending)


class _Run:
    """`point` moves only when a slice is whole and recorded, so it is always safe to report."""

    def __init__(self, dataset: KernelDataset, options: Options) -> None:
        self.dataset, self.options = dataset, options
        velocity = options.kept("velocity") if options.momentum else None
        self.point = Point(options.start, options.theta0, velocity=velocity)
        self.overflowed = False
        self.evaluated: dict[int, Evaluation] = {}
        self.records = None
        if options.every:
            count, size = options.records_before(options.length) + 1, dataset.size
            if not options.keeps_thetas:  # costs alone are small enough to grow as needed
                count, size = min(count, 256), 0
            self.records = np.empty((count, size), dataset.dtype), np.empty(count)

    def complete(self, report: Report | None) -> None:
        for solver in select_solvers(self.dataset, self.options):
            if self.point.iteration < solver.end and not self._follow(solver, report):
                return

    def ending(self, interrupted: bool = False) -> Ending:
        evaluation, point = self._evaluate(interrupted), self.point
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

    def _follow(self, solver: Solver, report: Report | None) -> bool:
        """Make a leg's updates, and return whether the run goes on."""
        dataset, options = self.dataset, self.options
        solver.prepare()
        is_tested = options.wants_convergence and options.rate is not None  # "auto" tests itself
        test = kernel_test = stopping_test(dataset, options) if is_tested else None
        if test and not test.bound < np.inf:
            dataset.check_values()
        is_scheduled = type(options.rate) is Schedule
        length, retry_factors = self._slice_length(solver), iter(_RETRY_FACTORS)
        while (start := self.point.iteration) < solver.end:
            stop = solver.slice_end(
                start, min(length, solver.longest_slice(start)) if is_scheduled else length
            )
            done = solver.advance(self.point, stop, kernel_test)
            if not norm(done.point.theta) <= THETA_LIMIT[dataset.dtype]:
                dataset.check_values()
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
                    dataset.check_values()
                factor = next(retry_factors, None)
                kernel_test = test._replace(bound=test.bound * factor if factor else -1.0)
                if (corrected := solver.correct(self.point, gradient)) is None:
                    break
                self.point = corrected
        return True

    def _slice_length(self, solver: Solver) -> int:
        every, nanoseconds = self.options.every, solver.nanoseconds
        if every and not solver.knows_costs:
            nanoseconds += self.dataset.plan_costs(solver.expected_updates() // every) / every
        length = int(cost_model.SLICE / nanoseconds)
        if every:
            length = min(length, every * (_SLICE_RECORD_ITEMS // self.dataset.width))
        return max(length, solver.shortest_slice)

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
            new_costs = self.dataset.costs(new_thetas) + self.options.penalty.costs(new_thetas)
        costs[span] = new_costs

    def _evaluate(self, interrupted: bool = False) -> Evaluation:
        """Return the evaluation at theta as it would be returned, so after any rounding."""
        evaluation = self.point.evaluation or self.evaluated.get(self.point.iteration)
        if evaluation is None:
            theta = self.point.theta.astype(self.dataset.dtype, copy=False)
            evaluate = self.dataset.evaluate_in_haste if interrupted else self.dataset.evaluate
            evaluation = self.options.penalty.add_to(evaluate(theta), theta)
            self.evaluated = {self.point.iteration: evaluation}
        return evaluation
