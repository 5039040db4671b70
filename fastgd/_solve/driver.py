"""Run a descent's solvers in slices. Between slices, Python sees Ctrl-C and the monitors act."""

from typing import Any

import numpy as np

from .._tuning import TUNING
from ..result import DescentResult
from .diagnostics import conclude
from .monitors import Action, Monitor, select_monitors
from .options import Options
from .problem import Problem
from .results import build_result
from .run import Run
from .selection import select_solvers
from .solver import Solver


def run_descent(problem: Problem, options: Options) -> DescentResult:
    """Return the result, or raise DivergenceError. That and KeyboardInterrupt carry the run."""
    run = Run(problem, options)
    with np.errstate(all="ignore"):
        try:
            _run_phases(run)
            ending = run.ending()
        except KeyboardInterrupt as interrupt:
            ending = run.ending(interrupted=True)
            interrupt.result = build_result(problem, options, ending)  # type: ignore[attr-defined]
            raise
        result = conclude(problem, options, ending)
        return run.early_stopping.finish(result, run.point) if run.early_stopping else result


def _run_phases(run: Run) -> None:
    problem, options, monitors = run.problem, run.options, select_monitors(run)
    try:
        for solver, end in select_solvers(problem, options):
            if run.point.iteration < end:
                with solver.context(problem):
                    if not _run_phase(run, solver(problem, options), end, monitors):
                        return
    finally:
        for monitor in monitors:
            monitor.close()


def _run_phase(run: Run, solver: Solver[Any], end: int, monitors: list[Monitor]) -> bool:
    """Make one solver's updates, and return whether the run goes on."""
    state = solver.init(run.point, run.checkpoint)
    run.solver = solver.name(state)
    update_time = solver.update_time + sum([monitor.begin(solver) for monitor in monitors])
    length = max(int(TUNING.slice_time / update_time), solver.least_updates)
    while (start := run.point.iteration) < end:
        stop = min(start + length, end, *[monitor.next_stop(start) for monitor in monitors])
        step = solver.step(run.point, state, solver.slice_end(start, stop), run.test)
        if not all(monitor.accepts(step) for monitor in monitors):
            if run.overflowed:
                return False
            continue
        state = step.state
        run.point, run.checkpoint = step.point, solver.checkpoint(state)
        run.solver = solver.name(state)
        action = max([monitor.observe() for monitor in monitors])
        if action is Action.STOP:
            return False
        if action is Action.REFINE:
            state = solver.refine(run.point, state, run.evaluate(run.point).gradient)
            if state is None:
                break
    return True
