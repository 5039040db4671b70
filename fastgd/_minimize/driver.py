"""Run `minimize` in slices of updates, between which Python sees Ctrl-C and calls the schedule."""

import functools
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np

from .._kernels.loops.segments import count_records, segment_of
from .._kernels.runtime.simd import Floats
from .._model.schedule import Schedule
from .._solve.options import require_room
from ..result import MinimizeResult
from .compiled import can_compile, compiled_objective
from .diagnostics import build_result, diagnose
from .kernels.given_rate import N_WORK_VECTORS, given_rate_loop
from .kernels.quasi_newton import quasi_newton_loop
from .kernels.state import State, Status, load_state
from .kernels.vectors import norm
from .problem import Options, Problem, check_problem
from .restarts import Restarts

_SLICE_SECONDS = 0.05
_SLICE_ITEMS = 2**18  # bounds the memory for one slice's rates and records


def solve(f: Callable[..., Any], x0: Any, options: Options) -> MinimizeResult:
    with np.errstate(all="ignore"), ExitStack() as stack:
        began = time.perf_counter()
        problem = check_problem(f, x0, options)
        update_seconds = 30 * (time.perf_counter() - began)  # a line search may call f this often
        kernel: Any = quasi_newton_loop if problem.rate is None else given_rate_loop
        if can_compile(f, options.gradient):
            compiled = compiled_objective(
                problem.objective, f, options.gradient, options.args, problem.shape
            )
            run = _Run(problem, functools.partial(kernel, stack.enter_context(compiled)))
        else:
            run = _Run(problem, functools.partial(kernel.py_func, problem.objective))
        try:
            status = run.complete(_next_count(1, update_seconds))
        except KeyboardInterrupt as interrupt:
            interrupt.result = build_result(problem, run.state, run.records, False)  # type: ignore[attr-defined]
            raise
        return diagnose(problem, run.state, run.records, status)


def _next_count(count: int, seconds: float) -> int:
    """Size the next slice by the clock, as f's speed is unknown. Slicing changes no result."""
    return max(1, int(count * min(32.0, _SLICE_SECONDS / (seconds + 1e-9))))


class _Run:
    """Records are stored before the state advances, so that Ctrl-C never finds one missing."""

    def __init__(self, problem: Problem, loop: Callable[..., int]) -> None:
        self.problem, self.loop, self.state = problem, loop, problem.start
        self.records: list[Floats] = []
        if problem.rate is not None:
            self.rule = problem.rule.kind, problem.rule.constants, np.zeros((2, self.state.x.size))

    def complete(self, count: int) -> Status:
        """Make the updates, with `count` in the first slice, and return why they stopped."""
        problem, (tol, _, every) = self.problem, self.problem.monitor
        restarts = Restarts(problem) if problem.rate is None else None
        max_records = max(1, _SLICE_ITEMS // self.state.x.size)
        max_count = min(_SLICE_ITEMS, every * max_records or _SLICE_ITEMS)
        status = Status.RUNNING
        while status == Status.RUNNING and self.state.iteration < problem.max_iterations:
            if norm(self.state.gradient) <= tol:  # before asking a schedule for rates it may lack
                return Status.CONVERGED
            began, start = time.perf_counter(), self.state.iteration
            stop = min(start + min(count, max_count), problem.max_iterations)
            status = self._run_slice(start, stop, restarts)
            count = _next_count(stop - start, time.perf_counter() - began)
            if restarts and status in (Status.STALLED, Status.RESTART_DUE, Status.SLOW_ON_KINKS):
                last = self.state
                if last.iteration == problem.max_iterations:
                    return Status.RUNNING
                state, status = restarts.resume(last, status)
                if state.iteration > last.iteration and every and last.iteration % every == 0:
                    self.records.append(np.hstack([last.x, last.gradient, last.cost]))
                self.state = state
        return status

    def _run_slice(self, start: int, stop: int, restarts: Restarts | None) -> Status:
        rate, monitor, n = self.problem.rate, self.problem.monitor, self.state.x.size
        if monitor.every:
            require_room(stop, monitor.every, 2 * self.state.x.nbytes)
        saved, work = np.empty((len(State._fields), n)), np.empty((N_WORK_VECTORS, n))
        if restarts:
            arguments: Any = restarts.search, stop
        elif isinstance(rate, Schedule):
            arguments = rate.rates(start, stop), *self.rule, work
        else:
            arguments = np.full(stop - start, rate), *self.rule, work
        segment = segment_of(start, stop, monitor.every)
        records = np.empty((count_records(segment, stop), 2 * n + 1))
        status = Status(self.loop(monitor, self.state, saved, records, *arguments))
        state = load_state(saved)
        if monitor.every:
            self.records.append(records[: count_records(segment, state.iteration)])
        self.state = state
        return status
