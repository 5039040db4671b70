"""What "auto" does when its search stalls: stop at a minimum, or else start afresh."""

import math

import numpy as np

from .kernels.differences import axis_rates, gradient_at, natural_rates
from .kernels.line_search import LEAST_GAIN, MOST_KINKED, Memory, blank_memory
from .kernels.objective import (
    CONVERGED,
    CRAWLED,
    EPSILON,
    PAUSED,
    STALLED,
    State,
    length,
    value_at,
)
from .optimality import FEW, examine
from .problem import Problem
from .scales import guess_scales, update_scales

_MOST_RESTARTS = 50
_MOST_FRUITLESS = 4  # restarts in a row that gain nothing. Costly ones get only one.


class Restarts:
    """Holds the search's `memory`, and renews it at each restart."""

    def __init__(self, problem: Problem, state: State) -> None:
        self.objective, self.has_tol = problem.objective, problem.rule.tol >= 0
        self.count, self.fruitless, self.cost = 0, 0, state.cost
        # Measuring each variable's scale takes as many calls as a numerical gradient. With a
        # given gradient that is dear, so it waits until plain steps have failed.
        self.is_measured = not self.objective.has_gradient
        self.memory = self._blank_memory(state)

    def resume(self, state: State, status: int) -> tuple[State, int]:
        """Return the state to go on from and PAUSED, or else the last state and why to end.

        A move to a lower point that the probes found counts as an update.
        """
        objective, n = self.objective, state.x.size
        if status == CRAWLED and n > MOST_KINKED:  # a restart would crawl too
            return state, STALLED
        if not self.is_measured:
            guess_scales(objective, state.x)
        x, cost, is_rescaled = state.x, state.cost, False
        # f may have hidden a variable at the start, as it does b in a * exp(b) at a = 0.
        if not objective.has_gradient or (n <= FEW and (self.is_measured or not state.iteration)):
            is_rescaled = update_scales(objective, x, cost)
        if status == STALLED:
            is_minimum, is_steep, lower = examine(objective, state)
            if is_minimum and is_steep and n <= FEW and not self.is_measured:
                is_rescaled = update_scales(objective, x, cost)  # a kink can hide a variable
            if is_minimum and not (is_rescaled or self.has_tol):
                return state, CONVERGED
            if lower is not None:
                x, cost = lower, value_at(objective, lower)
                if abs(cost) > 2 * abs(state.cost):  # noise as a share of a tiny f is no guide
                    objective.precision[0] = EPSILON
        # A restart is costly if the search ran long, or if many variables must be measured.
        is_costly = status != STALLED or (self.is_measured and n > FEW)
        least_gain = 10 * LEAST_GAIN if is_costly else math.sqrt(objective.precision[0])
        self.fruitless = 0 if self.cost - cost > least_gain * abs(cost) else self.fruitless + 1
        if self.fruitless > (1 if is_costly else _MOST_FRUITLESS) or self.count >= _MOST_RESTARTS:
            return state, STALLED
        self.count, self.cost = self.count + 1, state.cost
        if not self.is_measured and (status != STALLED or self.count > (1 if n <= FEW else 2)):
            self.is_measured = True
            update_scales(objective, x, cost)
        gradient = gradient_at(objective, x, cost)
        if not np.isfinite(gradient).all():
            return state, STALLED
        has_moved = cost < state.cost
        iteration = state.iteration + int(has_moved)
        state = state._replace(iteration=iteration, x=x, cost=cost, gradient=gradient)
        # If no probe was lower, f may be at its noise, and only the gradient can show progress.
        self.memory = self._blank_memory(state, is_patient=not has_moved)
        return state, PAUSED

    def _blank_memory(self, state: State, is_patient: bool = False) -> Memory:
        _, x, cost, gradient, _, _ = state
        # A rate for each of very many variables is worth its calls only after a run as long.
        if self.is_measured and state.iteration >= x.size:
            rates = axis_rates(self.objective, x, cost)
        elif self.is_measured:
            rates = natural_rates(self.objective, x, cost, gradient)
        else:
            # The customary first step has length 1. That suits only an x of ordinary size.
            size = length(x)
            step = 1.0 if size == 0 or 1e-2 < size < 1e6 else size / 10
            rates = np.full(x.size, step / np.float64(length(gradient)))
        return blank_memory(rates, self.is_measured and self.count > 0, is_patient or self.has_tol)
