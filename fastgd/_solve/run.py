"""What the driver and the monitors know of a descent in progress."""

import numpy as np

from .._input.convert import Array
from .._model.loss import Evaluation
from .early_stopping import EarlyStopping
from .least_squares.surrogate import evaluate_stats
from .options import Options
from .problem import Problem
from .results import Ending
from .solver import Checkpoint, Point
from .stopping import StoppingTest


class Run:
    """`point` moves only when a slice is complete and recorded, so it is always safe to report."""

    test: StoppingTest | None = None  # at which solvers should pause
    records: tuple[Array, Array] | None = None  # the history's, as in `Ending`
    early_stopping: EarlyStopping | None = None
    solver = ""  # the name of the one that made the updates
    overflowed = False  # in the update after `point`
    _evaluated: tuple[Point, Evaluation] | None = None

    def __init__(self, problem: Problem, options: Options) -> None:
        self.problem, self.options = problem, options
        self.point = Point(options.start, options.theta0)
        self.checkpoint: Checkpoint = options.solver_checkpoint()

    def evaluate(self, point: Point) -> Evaluation:
        """Return the cost and gradient at theta as it would be returned, so after any rounding."""
        if point.evaluation:
            return point.evaluation
        if self._evaluated is None or self._evaluated[0].iteration != point.iteration:
            theta = point.theta.astype(self.problem.dataset.dtype, copy=False)
            self._evaluated = point, self.problem.evaluate(theta)
        return self._evaluated[1]

    def ending(self, interrupted: bool = False) -> Ending:
        """After Ctrl-C, blocked data is not read again unless that is quick."""
        point, dataset = self.point, self.problem.dataset
        is_known = point.evaluation or (self._evaluated and self._evaluated[0] is point)
        is_partial = interrupted and dataset.is_blocked
        if not interrupted or is_known or dataset.is_quick_to_read():
            evaluation = self.evaluate(point)
        elif dataset.stats and self.problem.is_least_squares:
            evaluation = self.problem.penalty.add_to(
                evaluate_stats(dataset.stats, point.theta), point.theta
            )
        else:
            evaluation = Evaluation(np.nan, np.full(dataset.size, np.nan))
        outcome = self.checkpoint, self.records, self.overflowed, self.solver
        return Ending(point, evaluation, *outcome, is_partial)
