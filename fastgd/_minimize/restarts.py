"""What "auto" does when its search stalls: stop at a minimum, or else start afresh."""

import math

import numpy as np

from .kernels.differences import axis_inverse_curvatures, gradient_at, inverse_curvatures
from .kernels.objective import (
    CONVERGED,
    EPSILON,
    RUNNING,
    SLOW_ON_KINKS,
    STALLED,
    State,
    norm,
    value_at,
)
from .kernels.quasi_newton import MAX_KINKED_VARIABLES, MIN_DECREASE, SearchState, init_search
from .optimality import FEW_VARIABLES, check_optimality
from .problem import Problem
from .scales import guess_scales, update_scales

_MAX_RESTARTS = 50
_MAX_FAILURES = 4  # restarts in a row that gain nothing. Costly ones get only one.


class Restarts:
    """Holds the search's `memory`, and renews it at each restart."""

    def __init__(self, problem: Problem, state: State) -> None:
        self.objective, self.has_tol = problem.objective, problem.monitor.tol >= 0
        self.count, self.n_failures, self.cost = 0, 0, state.cost
        # Measuring each variable's scale takes as many calls as a numerical gradient. With a
        # given gradient that is dear, so it waits until plain steps have failed.
        self.has_measured_scales = not self.objective.has_gradient
        self.search = self._init_search(state)

    def resume(self, state: State, status: int) -> tuple[State, int]:
        """Return the state to go on from and PAUSED, or else the last state and why to end.

        A move to a lower point that the probes found counts as an update.
        """
        objective, n = self.objective, state.x.size
        if status == SLOW_ON_KINKS and n > MAX_KINKED_VARIABLES:  # a restart would crawl too
            return state, STALLED
        if not self.has_measured_scales:
            guess_scales(objective, state.x)
        x, cost, is_rescaled = state.x, state.cost, False
        # f may have hidden a variable at the start, as it does b in a * exp(b) at a = 0.
        if not objective.has_gradient or (
            n <= FEW_VARIABLES and (self.has_measured_scales or not state.iteration)
        ):
            is_rescaled = update_scales(objective, x, cost)
        if status == STALLED:
            is_minimum, has_large_gradient, lower_point = check_optimality(objective, state)
            if (
                is_minimum
                and has_large_gradient
                and n <= FEW_VARIABLES
                and not self.has_measured_scales
            ):
                is_rescaled = update_scales(objective, x, cost)  # a kink can hide a variable
            if is_minimum and not (is_rescaled or self.has_tol):
                return state, CONVERGED
            if lower_point is not None:
                x, cost = lower_point, value_at(objective, lower_point)
                if abs(cost) > 2 * abs(state.cost):  # noise as a share of a tiny f is no guide
                    objective.relative_noise[0] = EPSILON
        # A restart is costly if the search ran long, or if many variables must be measured.
        is_costly = status != STALLED or (self.has_measured_scales and n > FEW_VARIABLES)
        min_decrease = 10 * MIN_DECREASE if is_costly else math.sqrt(objective.relative_noise[0])
        self.n_failures = 0 if self.cost - cost > min_decrease * abs(cost) else self.n_failures + 1
        if self.n_failures > (1 if is_costly else _MAX_FAILURES) or self.count >= _MAX_RESTARTS:
            return state, STALLED
        self.count, self.cost = self.count + 1, state.cost
        if not self.has_measured_scales and (
            status != STALLED or self.count > (1 if n <= FEW_VARIABLES else 2)
        ):
            self.has_measured_scales = True
            update_scales(objective, x, cost)
        gradient = gradient_at(objective, x, cost)
        if not np.isfinite(gradient).all():
            return state, STALLED
        has_moved = cost < state.cost
        iteration = state.iteration + int(has_moved)
        state = state._replace(iteration=iteration, x=x, cost=cost, gradient=gradient)
        # If no probe was lower, f may be at its noise, and only the gradient can show progress.
        self.search = self._init_search(state, tracks_gradient=not has_moved)
        return state, RUNNING

    def _init_search(self, state: State, tracks_gradient: bool = False) -> SearchState:
        _, x, cost, gradient, _, _ = state
        # A rate for each of very many variables is worth its calls only after a run as long.
        if self.has_measured_scales and state.iteration >= x.size:
            diagonal = axis_inverse_curvatures(self.objective, x, cost)
        elif self.has_measured_scales:
            diagonal = inverse_curvatures(self.objective, x, cost, gradient)
        else:
            # The customary first step has length 1. That suits only an x of ordinary size.
            size = norm(x)
            step = 1.0 if size == 0 or 1e-2 < size < 1e6 else size / 10
            diagonal = np.full(x.size, step / np.float64(norm(gradient)))
        return init_search(
            diagonal, self.has_measured_scales and self.count > 0, tracks_gradient or self.has_tol
        )
