"""Run `minimize` in slices, between which Python sees Ctrl-C and calls the schedule."""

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
from .kernels.objective import (
    CONVERGED,
    RESTART_DUE,
    RUNNING,
    SLOW_ON_KINKS,
    STALLED,
    State,
    as_vector,
    load_state,
    norm,
)
from .kernels.quasi_newton import quasi_newton_loop
from .problem import Problem, check_problem
from .restarts import Restarts

_SLICE_SECONDS = 0.05
_SLICE_ITEMS = 2**18  # of rates or records

Loop = Callable[..., int]


def solve(given: dict[str, Any]) -> MinimizeResult:
    """Minimise what the public function was `given`."""
    with np.errstate(all="ignore"), ExitStack() as stack:
        began = time.perf_counter()
        problem = check_problem(given)
        one_update = 30 * (time.perf_counter() - began)  # a search may call f often
        kernel: Any = quasi_newton_loop if problem.rate is None else given_rate_loop
        functions, state = (given["f"], given["gradient"]), problem.start
        compiled = can_compile(*functions)
        if compiled:
            wrapped = compiled_objective(
                problem.objective, *functions, given["args"], problem.is_scalar
            )
            loop: Loop = functools.partial(kernel, stack.enter_context(wrapped))
        else:
            loop = functools.partial(kernel.py_func, problem.objective)
        if compiled or problem.rate is None:
            x, gradient, step = map(as_vector, (state.x, state.gradient, state.step))
            state = state._replace(x=x, gradient=gradient, step=step)

        run = _Run(problem, loop, state)
        try:
            status = run.complete(_next_count(1, one_update))
        except KeyboardInterrupt as interrupt:
            interrupt.result = build_result(problem, *run.progress, False)  # type: ignore[attr-defined]
            raise
        return diagnose(problem, *run.progress, status)


def _next_count(count: int, seconds: float) -> int:
    """The cost of f is unknown, so the clock sets each slice. That changes no result."""
    return max(1, int(count * min(32.0, _SLICE_SECONDS / (seconds + 1e-9))))


def _is_recorded(state: State, every: int) -> bool:
    return every > 0 and state.iteration % every == 0


class _Run:
    """`progress`, the state and the records before it, moves only when a slice is whole."""

    def __init__(self, problem: Problem, loop: Loop, state: State) -> None:
        self.problem, self.loop = problem, loop
        self.progress: tuple[State, list[Floats]] = state, []

    def complete(self, count: int) -> int:
        """Make the updates, with `count` in the first slice, and return why they stopped."""
        problem, monitor, state = self.problem, self.problem.monitor, self.progress[0]
        n, blocks = problem.objective.x0.size, self.progress[1]
        work, saved = np.empty((N_WORK_VECTORS, n)), np.empty((len(State._fields), n))
        restarts = Restarts(problem, state) if problem.rate is None else None
        max_count = min(_SLICE_ITEMS, monitor.every * max(1, _SLICE_ITEMS // n) or _SLICE_ITEMS)
        status = RUNNING
        while status == RUNNING and state.iteration < problem.max_iterations:
            if norm(state.gradient) <= monitor.tol:  # before asking a schedule for more
                return CONVERGED
            began, start = time.perf_counter(), state.iteration
            stop = min(start + min(count, max_count), problem.max_iterations)
            if monitor.every:
                require_room(stop, monitor.every, 16 * n)
            segment = segment_of(start, stop, monitor.every)
            records = np.empty((count_records(segment, stop), 2 * n + 1))
            if restarts:
                steps: Any = restarts.search, stop - start
            elif isinstance(problem.rate, Schedule):
                steps = problem.rate.rates(start, stop), problem.momentum, work
            else:
                steps = np.full(stop - start, problem.rate), problem.momentum, work
            status = self.loop(monitor, state, saved, records, *steps)
            state = load_state(saved, state.x)
            if monitor.every:
                blocks.append(records[: count_records(segment, state.iteration)])
            self.progress = state, blocks
            count = _next_count(stop - start, time.perf_counter() - began)
            if restarts and status in (STALLED, RESTART_DUE, SLOW_ON_KINKS):
                if state.iteration == problem.max_iterations:
                    return RUNNING
                before, (state, status) = state, restarts.resume(state, status)
                if state.iteration > before.iteration and _is_recorded(before, monitor.every):
                    blocks.append(np.hstack([before.x, before.gradient, before.cost]))
                self.progress = state, blocks
        return status
