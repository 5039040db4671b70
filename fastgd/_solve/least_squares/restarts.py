"""Restarted conjugate gradients (CG), and the choice of when Newton steps take over.

CG's recurrence for the gradient drifts from the true one. So each time the kernel stops, the
gradient is recomputed from X, and CG restarts unless that is small too.
"""

import math

import numpy as np

from ..._data.sufficient_stats import is_within_budget
from ..._input.convert import FLOAT32, Array
from ..._kernels.loops import cg_state
from ..._tuning import TUNING
from ..options import AUTO_BUDGET_UPDATES
from ..stopping import norm
from .conjugate import ConjugateGradients
from .dual_solve import dual_time, solve_dual
from .hessian import stats_product_time
from .iterate import LOOSE_TARGET, MOST_ROUNDS, TARGET, Iterate, Stage
from .newton import newton_time
from .subsampled import subsampled_time
from .working_set import has_working_sets, solve_working_set

# For one round, if another method may follow it and needs some of the budget of updates.
_MOST_PRODUCTS = AUTO_BUDGET_UPDATES // 4
# The relative change that later rounds may make to a solution of least norm, and leave it one.
_MOST_DRIFT = 1e-6


class RestartedCG(ConjugateGradients):
    """Moves `point`. Each stage ends with the kernel restarted there."""

    has_least_norm = False  # whether the point has the least norm, as far as this run can tell
    unrounded: Array  # the point's theta, before it was rounded to X's dtype

    def __init__(self, point: Iterate, earlier_direction: Array | None) -> None:
        super().__init__(point.dataset, point.penalty)
        dataset, self.point, self.earlier_direction = point.dataset, point, earlier_direction
        is_large = dataset.stats is None and dataset.pass_time() > TUNING.negligible_time
        tolerance = LOOSE_TARGET if is_large or dataset.dtype == FLOAT32 else TARGET
        if point.penalty.l1 and is_within_budget(dataset.d):
            tolerance = TARGET  # the duality gap falls with the gradient, not with its square
        self.target = tolerance * point.scale
        if point.theta[self.is_frozen].any():
            point.evaluate(point.without(self.is_frozen))

    def restart_at_point(self) -> None:
        self.restart(self.point.theta, self.point.smooth, self.target)

    def move_point(self) -> bool:
        """Evaluate the kernel's theta, and restart there. Return whether a column was freed."""
        self.unrounded = self.theta
        self.point.evaluate(self.unrounded)
        has_freed = self.free_significant(self.point.smooth)
        self.precondition()
        self.restart_at_point()
        return has_freed

    def is_stationary(self) -> bool:
        """Return whether the gradient passes the scale-free test, or is due to rounding theta."""
        point = self.point
        return self.gradient_norm <= max(point.bound, min(4 * point.rounding, point.accepted_error))

    def descend(self) -> Stage[None]:
        """Make updates until the gradient is small or stops falling, or Newton steps are due."""
        point, dataset, (l1, l2, *_) = self.point, self.dataset, self.penalty
        tol, is_cold = point.options.tol, not point.theta[dataset.ones :].any()
        # On wide data the first round shares one scale among the columns. That leads to the least
        # norm, and under L2 gives the whole null space of X one eigenvalue, which is easy for CG.
        squares = dataset.column_moments()[1] if dataset.ones else dataset.column_sizes**2
        is_wide = not l1 and int(np.count_nonzero(squares > 10 * l2)) > dataset.m
        self.precondition(point.is_free if is_wide else None)
        self.restart_at_point()
        self.state["tol"] = -1.0 if tol is None else tol
        self._resume_direction()
        if l1 and has_working_sets(dataset) and not point.is_short:
            yield from self._working_sets()

        lowest, least_norm_coef = math.inf, None
        for n_rounds in range(MOST_ROUNDS):
            shares_scale = is_wide and not n_rounds
            is_newton_due = yield from self._run(shares_scale)
            was_flat = self.state["status"] == cg_state.FLAT
            if tol is not None:
                self.target = 0.0
            has_freed = self.move_point()
            if shares_scale and is_cold:
                least_norm_coef = point.theta[dataset.ones :]
            is_small = self.gradient_norm <= max(2 * self.target, 4 * point.rounding)
            if is_newton_due or (is_small if tol is None else point.meets_tol()):
                break
            has_stalled = not (self.gradient_norm < lowest / 2 or has_freed)
            lowest = min(self.gradient_norm, lowest)
            if was_flat or has_stalled:
                if newton_time(point) < math.inf:
                    break
                if dataset.has_rows and not self.is_on_rows:
                    self.use_hessian(on_rows=True)
                elif has_stalled:
                    break
        self.state["tol"] = -1.0
        if least_norm_coef is not None:
            coef = point.theta[dataset.ones :]
            has_stayed = norm(coef - least_norm_coef) <= _MOST_DRIFT * norm(coef)
            self.has_least_norm = has_stayed or newton_time(point) == math.inf

    def least_norm(self, is_tied: Array) -> Stage[None]:
        """Solve again with the tied coefficients from zero on a shared scale, as one update."""
        yield
        point, best = self.point, self.point.theta
        point.update(point.without(is_tied))
        self.precondition(is_tied)
        self.restart_at_point()
        self.finish(_MOST_PRODUCTS)
        self.move_point()
        if not self.is_stationary():
            self.finish(AUTO_BUDGET_UPDATES)
            self.move_point()
        if not self.is_stationary():  # a low cost matters more than a low norm
            point.evaluate(best)
            self.restart_at_point()

    def _run(self, shares_scale: bool) -> Stage[bool]:
        """Make updates until the kernel stops. Return True if a factorisation would be quicker.

        The convergence rate is measured at geometrically spaced counts of products, to estimate
        the time left. XᵀX is built on the way if its quicker products would repay that.
        """
        point, dataset, first = self.point, self.dataset, self.n_products
        count = max(3, int(TUNING.negligible_time / 3 / self.product_time()))
        last_count, last_norm = 0, self.gradient_norm
        may_use_dual = shares_scale and not point.is_short
        while self.is_running and not (shares_scale and last_count > _MOST_PRODUCTS):
            yield
            point.reached = self.advance(point.segment, point.records, first + count)
            point.theta, point.is_evaluated = self.theta, False
            if not self.is_running or self.n_products < first + count:
                continue
            rate = np.log(last_norm / np.float64(self.gradient_norm)) / (count - last_count)
            remaining = np.log(self.gradient_norm / (LOOSE_TARGET * point.scale)) / max(rate, 1e-3)
            remaining = max(min(remaining, 8 * count), count / 2)
            if point.is_short:
                remaining = min(remaining, point.options.length - point.reached)
            count, last_count, last_norm = count * 5 // 3, count, self.gradient_norm

            time_left = remaining * self.product_time()
            if may_use_dual and dual_time(dataset) < time_left:
                may_use_dual = False
                point.evaluate(point.theta)
                yield
                point.try_update(solve_dual(dataset, np.array([self.penalty.l2]))[0])
                self.restart_at_point()
            elif min(newton_time(point), subsampled_time(point)) < self._time_to_beat(
                time_left, last_count
            ):
                return True
            elif 0 < dataset.stats_time() < time_left - remaining * stats_product_time(dataset):
                dataset.build_stats()
                self.use_hessian(on_rows=False)
        return False

    def _time_to_beat(self, time_left: float, n_products: int) -> float:
        """Return the nanoseconds that Newton steps must beat to take over."""
        if n_products > _MOST_PRODUCTS / 2:
            return math.inf
        if self.l1 is None:
            return time_left
        # Changes of the active set make the estimate erratic, so cap it at twice the time spent.
        return min(time_left, 2 * n_products * self.product_time())

    def _resume_direction(self) -> None:
        """Keep a resumed run's direction z if z @ gradient = -‖gradient‖², as it is within CG."""
        direction = self.earlier_direction
        if direction is not None and self.l1 is None:
            z, squares = self.dataset.pad(direction), self.state["squares"]
            if abs((z * self.v[cg_state.RESIDUAL]).sum() + squares) < 1e-3 * squares:
                self.set_direction(z)

    def _working_sets(self) -> Stage[None]:
        point = self.point
        while self.gradient_norm > 2 * self.target and not point.meets_tol():
            yield
            theta = solve_working_set(self, point.smooth)
            if theta is None or not point.try_update(theta):
                return
            self.restart_at_point()
        self.state["status"] = cg_state.REACHED_TARGET
