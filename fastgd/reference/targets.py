"""learning_rate="auto" for several targets, each of which has its own steps."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from .._input.convert import Array
from .._solve.options import Options
from .._solve.outputs.targets import joint_loss, joint_status, options_of_target
from .._solve.problem import Problem
from .._solve.solver import Status
from .problem import Rows


class Steps(Protocol):
    name: str

    @property
    def status(self) -> Status: ...

    def step(self, theta: Array, batch: Rows, made: int) -> Array:
        """Return theta after update number `made`."""


class EachTarget:
    def __init__(
        self, problem: Problem, options: Options, steps_for: Callable[[Problem, Options], Steps]
    ) -> None:
        problem.dataset.check_values()
        k = problem.dataset.n_outputs
        problems = problem.targets()
        self.targets = [
            steps_for(one, options_of_target(options, options.theta0[t::k], k))
            for t, one in enumerate(problems)
        ]
        self.name, problem.loss = self.targets[0].name, joint_loss([one.loss for one in problems])

    @property
    def status(self) -> Status:
        return joint_status([target.status for target in self.targets])

    def step(self, theta: Array, batch: Rows, made: int) -> Array:
        k = len(self.targets)
        columns = [
            target.step(theta[t::k], batch._replace(y=batch.y[:, t]), made)
            for t, target in enumerate(self.targets)
        ]
        return np.column_stack(columns).ravel()
