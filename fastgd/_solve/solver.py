"""`Solver`: one way to make a run's updates, a slice at a time."""

import math
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from .._input.convert import Array
from .._kernels.loops.segments import Segment, count_records
from .._kernels.runtime.simd import Floats
from .._model.loss import Evaluation
from .options import Options
from .problem import Problem
from .stopping import StoppingTest

Checkpoint = dict[str, Any]  # plain values, since users store them; `resume.py` lists the keys

NO_RECORDS = np.zeros((0, 0))


class Status(Enum):
    RUNNING = auto()
    TEST_PASSED = auto()  # in the solver's own arithmetic, so it must be confirmed on the rows
    OPTIMAL = auto()  # by the evidence of a solver that decides this itself
    STALLED = auto()  # such a solver can gain no more, and is not at the optimum
    UNBOUNDED = auto()  # the cost is at its infimum, which no finite theta attains

    @property
    def is_final(self) -> bool:
        return self is not Status.RUNNING and self is not Status.TEST_PASSED


class Point(NamedTuple):
    """Where a run stands between two slices."""

    iteration: int
    theta: Floats  # float64, whatever X is
    status: Status = Status.RUNNING
    evaluation: Evaluation | None = None  # at theta in X's dtype, if the solver has it
    previous_norm: float = math.inf  # of the gradient in the last update, if that took every row


class Step[State](NamedTuple):
    """The outcome of one slice."""

    point: Point
    state: State
    thetas: Floats | None = None  # for the history
    costs: Floats | None = None  # at those, or None if the history must compute them


class Solver[State](ABC):
    """The constructor does any expensive set-up. All that changes during a run is in `State`.

    To add a solver, subclass this and list it in `selection.py`.
    """

    update_time: float  # in nanoseconds, roughly
    least_updates = 1  # in a slice
    knows_costs = False  # whether a step has the costs of its history
    tests_convergence = True  # whether `step` pauses at its test. If not, epoch ends are tested.
    can_repeat = True  # whether `step` leaves its state unchanged, so a slice can be made again

    def __init__(self, problem: Problem, options: Options) -> None:
        self.problem, self.dataset, self.options = problem, problem.dataset, options

    @classmethod
    @abstractmethod
    def supports(cls, problem: Problem, options: Options) -> bool:
        """Return whether this solver honours the loss, the update rule and every other option."""

    @classmethod
    def context(cls, problem: Problem) -> AbstractContextManager[Any]:
        """Return settings of the process that should hold while this solver runs."""
        return nullcontext()

    @abstractmethod
    def init(self, point: Point, checkpoint: Checkpoint) -> State:
        """Return the state to go on from. The checkpoint may be another solver's, or empty."""

    @abstractmethod
    def step(self, point: Point, state: State, stop: int, test: StoppingTest | None) -> Step[State]:
        """Make updates up to number `stop`, or fewer. It may pause where the test seems to hold."""

    @abstractmethod
    def checkpoint(self, state: State) -> Checkpoint:
        """Return what `init` needs, beyond theta, to go on later."""

    @abstractmethod
    def name(self, state: State) -> str:
        """Return the algorithm's name in standard words, for the result."""

    def slice_end(self, start: int, stop: int) -> int:
        """Return where a slice should end, given that the driver would choose `stop`."""
        return stop

    def expected_updates(self) -> int:
        return self.options.length - self.options.start

    def refine(self, point: Point, state: State, gradient: Array) -> State | None:
        """Take in the true gradient at a point where `step`'s test passed, but should not have.

        Return None to hand the rest of the run to the next solver.
        """
        return state


class Phase(NamedTuple):
    """A solver, and the update at which it hands over to the next."""

    solver: type[Solver[Any]]
    end: int


def empty_records(segment: Segment, width: int) -> Floats:
    """Return room for a loop's history: each record is a padded theta, and then a cost."""
    if not segment.every:
        return NO_RECORDS
    return np.empty((count_records(segment, segment.stop), width + 1))
