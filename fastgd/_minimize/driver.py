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
from .diagnostics import judge, summarise
from .kernels.given_rate import N_SPARE, follow_rates
from .kernels.line_search import follow_search
from .kernels.objective import (
    CONVERGED,
    CRAWLED,
    EXPIRED,
    PAUSED,
    STALLED,
    State,
    as_vector,
    length,
    restore,
)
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
        kernel: Any = follow_search if problem.rate is None else follow_rates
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
            interrupt.result = summarise(problem, *run.progress, False)  # type: ignore[attr-defined]
            raise
        return judge(problem, *run.progress, status)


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
        problem, rule, state = self.problem, self.problem.rule, self.progress[0]
        n, blocks = problem.objective.start.size, self.progress[1]
        spare, saved = np.empty((N_SPARE, n)), np.empty((len(State._fields), n))
        restarts = Restarts(problem, state) if problem.rate is None else None
        longest = min(_SLICE_ITEMS, rule.every * max(1, _SLICE_ITEMS // n) or _SLICE_ITEMS)
        status = PAUSED
        while status == PAUSED and state.iteration < problem.length:
            if length(state.gradient) <= rule.tol:  # before asking a schedule for more
                return CONVERGED
            began, start = time.perf_counter(), state.iteration
            stop = min(start + min(count, longest), problem.length)
            if rule.every:
                require_room(stop, rule.every, 16 * n)
            segment = segment_of(start, stop, rule.every)
            records = np.empty((count_records(segment, stop), 2 * n + 1))
            if restarts:
                steps: Any = restarts.memory, stop - start
            elif isinstance(problem.rate, Schedule):
                steps = problem.rate.rates(start, stop), problem.momentum, spare
            else:
                steps = np.full(stop - start, problem.rate), problem.momentum, spare
            status = self.loop(rule, state, saved, records, *steps)
            state = restore(saved, state.x)
            if rule.every:
                blocks.append(records[: count_records(segment, state.iteration)])
            self.progress = state, blocks
            count = _next_count(stop - start, time.perf_counter() - began)
            if restarts and status in (STALLED, EXPIRED, CRAWLED):
                if state.iteration == problem.length:
                    return PAUSED
                before, (state, status) = state, restarts.resume(state, status)
                if state.iteration > before.iteration and _is_recorded(before, rule.every):
                    blocks.append(np.hstack([before.x, before.gradient, before.cost]))
                self.progress = state, blocks
        return status
