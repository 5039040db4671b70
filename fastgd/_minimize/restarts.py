"""What "auto" does when its search stalls: stop at a minimum, or else restart with a new H."""

import math

import numpy as np

from .kernels.differences import axis_inverse_curvatures, gradient_at, inverse_curvatures
from .kernels.objective import EPSILON, value_at
from .kernels.quasi_newton import MAX_KINKED_VARIABLES, MIN_DECREASE, SearchState, init_search
from .kernels.state import State, Status
from .kernels.vectors import norm
from .neighbourhood import FEW_VARIABLES
from .optimality import check_optimality
from .problem import Problem
from .scales import guess_scales, update_scales

_MAX_RESTARTS = 50
_MAX_FAILURES = 4  # restarts in a row that do not lower f. Costly ones are allowed only one.


class Restarts:
    def __init__(self, problem: Problem) -> None:
        self.objective, self.has_tol = problem.objective, problem.monitor.tol >= 0
        self.count, self.n_failures, self.cost = 0, 0, problem.start.cost
        # Measuring the scales takes as many calls as a numerical gradient. A user who gives a
        # gradient does not expect that cost, so it waits until unscaled steps have failed.
        self.has_scales = not self.objective.has_gradient
        self.search = self._init_search(problem.start)

    def resume(self, state: State, status: Status) -> tuple[State, Status]:
        """Renew `search` and return the next state and RUNNING, or else the last state and status.

        If the test for a minimum finds a lower point, the move to it counts as an update.
        """
        objective, x, cost = self.objective, state.x, state.cost
        is_small, is_stalled = x.size <= FEW_VARIABLES, status == Status.STALLED
        if status == Status.SLOW_ON_KINKS and x.size > MAX_KINKED_VARIABLES:  # no restart helps
            return state, Status.STALLED
        if not self.has_scales:
            guess_scales(objective, x)
        # A scale measured at x0 can be wrong: at a = 0, a * exp(b) does not depend on b.
        is_rescaled = False
        if not objective.has_gradient or (is_small and (self.has_scales or not state.iteration)):
            is_rescaled = update_scales(objective, x, cost)
        if is_stalled:
            is_minimum, has_large_gradient, lower_point = check_optimality(objective, state)
            if is_minimum and has_large_gradient and is_small and not self.has_scales:
                is_rescaled = update_scales(objective, x, cost)  # guesses are unsafe at a kink
            if is_minimum and not (is_rescaled or self.has_tol):
                return state, Status.CONVERGED
            if lower_point is not None:
                x, cost = lower_point, value_at(objective, lower_point)
                if abs(cost) > 2 * abs(state.cost):  # noise relative to a far smaller |f| misleads
                    objective.relative_noise[0] = EPSILON
        # A restart is costly if the search ran long, or if many variables must be measured.
        is_costly = not is_stalled or (self.has_scales and not is_small)
        min_decrease = 10 * MIN_DECREASE if is_costly else math.sqrt(objective.relative_noise[0])
        self.n_failures = 0 if self.cost - cost > min_decrease * abs(cost) else self.n_failures + 1
        if self.n_failures > (1 if is_costly else _MAX_FAILURES) or self.count >= _MAX_RESTARTS:
            return state, Status.STALLED
        self.count, self.cost = self.count + 1, state.cost
        if not self.has_scales and (not is_stalled or self.count > (1 if is_small else 2)):
            self.has_scales = True
            update_scales(objective, x, cost)
        gradient = gradient_at(objective, x, cost)
        if not np.isfinite(gradient).all():
            return state, Status.STALLED
        has_moved = cost < state.cost
        iteration = state.iteration + int(has_moved)
        state = state._replace(iteration=iteration, x=x, cost=cost, gradient=gradient)
        # With no lower point, noise may hide f's decrease, and only the gradient can show progress.
        self.search = self._init_search(state, tracks_gradient=not has_moved)
        return state, Status.RUNNING

    def _init_search(self, state: State, tracks_gradient: bool = False) -> SearchState:
        # Measuring each of n curvatures is worth its calls once the run has made n updates.
        if self.has_scales and state.iteration >= state.x.size:
            diagonal = axis_inverse_curvatures(self.objective, state.x, state.cost)
        elif self.has_scales:
            diagonal = inverse_curvatures(self.objective, state.x, state.cost, state.gradient)
        else:  # the customary first step has norm 1, which suits only an x of ordinary size
            size = norm(state.x)
            step = 1.0 if size == 0 or 1e-2 < size < 1e6 else size / 10
            diagonal = np.full(state.x.size, step / np.float64(norm(state.gradient)))
        is_restart = self.has_scales and self.count > 0
        return init_search(diagonal, is_restart, tracks_gradient or self.has_tol)
