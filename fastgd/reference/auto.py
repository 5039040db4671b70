"""learning_rate="auto", in its simplest form that reaches the optimum."""

import numpy as np

from .._data.sufficient_stats import is_within_budget
from .._input.convert import FLOAT64, Array
from .._solve.least_squares.cholesky import factorise
from .._solve.least_squares.rounding import ACCEPTED_ERROR, best_intercept, y_scale
from .._solve.options import Options
from .._solve.problem import Problem
from .._solve.solver import Status
from .._solve.stopping import norm, scale_free_test
from .problem import Rows, smallest_subgradient

_MEMORY = 200  # directions
_FLAT = 1e-24  # a curvature below this, on standardised columns, is rounding
_FINISHING_STEPS, _NEWTON_STEPS = 2000, 4


class AutoSteps:
    """Conjugate directions and exact line searches, in the coordinates z of standardised columns.

    Batch descent takes each direction from the gradient. A sampled run takes it from an
    epoch of variance-reduced updates (SVRG). Under L1, a search stops where a coefficient
    reaches 0, and a zero is freed once that gains more than moving the others would. Without
    L1, Newton steps end the run: they settle ties, and directions that are nearly flat.
    """

    z: Array  # the move since the snapshot
    path_sum: Array
    status, name = Status.RUNNING, "conjugate directions"

    def __init__(self, problem: Problem, options: Options, data: Rows, y: Array) -> None:
        """`y` is unrounded, where `data.y` has X's dtype."""
        dataset, self.penalty = problem.dataset, problem.penalty
        dataset.check_values()
        self.dataset, self.options = dataset, options
        self.data = data._replace(X=data.X.astype(FLOAT64), y=y.astype(FLOAT64))
        self.l1, self.l2 = self.penalty.strengths(dataset.size)
        self.bound, scales, centres, self.constant = scale_free_test(problem, options)
        self.sizes = dataset.column_sizes
        self.is_empty = self.sizes == 0
        self.scales = np.where(self.is_empty, 0, scales)
        self.centres = centres * np.ones(dataset.size)
        if self.l1[self.constant]:  # centring moves the constant's coefficient, so needs it free
            self.centres *= 0
            self.scales = np.where(self.is_empty, 0, (self.sizes**2 + self.l2) ** -0.5)
        self.directions: list[tuple[Array, Array]] = []
        self.free = self.scales > 0
        self.snapshot: Array | None = None
        self.lowest, self.n_idle = np.inf, 0

    def step(self, theta: Array, batch: Rows, made: int) -> Array:
        """Return theta after update number `made`."""
        options = self.options
        if self.status.is_final:
            return theta
        if self.snapshot is None:
            self._set_snapshot(theta * ~self.is_empty)
        if self.status.is_final:
            return self.snapshot
        if options.order is None:
            return self._search(-self.gradient)

        assert self.snapshot is not None
        rate = 1 / (2 * max(1, int(self.free.sum())))
        self.z = self.z - rate * (
            self.gradient + self._hessian_product(self._capped(batch, rate), self.z)
        )
        self.path_sum = self.path_sum + (made % options.per_epoch + 1) * self.z
        if (made + 1) % options.per_epoch and made + 1 < options.length:
            return self.snapshot + self._to_theta(self.z)
        theta = self._search(self.path_sum)
        if options.is_open and (made + 1 == options.length or norm(self.gradient) <= self.bound):
            for _ in range(_FINISHING_STEPS):
                theta = self._search(-self.gradient) if self.status is Status.RUNNING else theta
        return theta

    def _to_theta(self, z: Array) -> Array:
        move = self.scales * self.free * z
        move[self.constant] -= self.centres @ move
        return move

    def _to_z(self, gradient: Array) -> Array:
        return self.scales * (gradient - self.centres * gradient[self.constant])

    def _hessian_product(self, rows: Rows, z: Array) -> Array:
        """Return some rows' Hessian times z."""
        move = self._to_theta(z)
        product = rows._replace(y=np.zeros(1)).gradient(move) + self.l2 * move
        return self._to_z(product) * self.free

    def _capped(self, batch: Rows, rate: float) -> Rows:
        """Return a batch with no row so heavy that its own step would overshoot."""
        X = np.asarray(batch.X if isinstance(batch.X, np.ndarray) else batch.X.toarray(), FLOAT64)
        Z = (X - np.outer(X[:, self.constant], self.centres)) * self.scales * self.free
        limits = 1 / (rate * (Z * Z).sum(axis=1))
        weights = np.minimum(1 if batch.weights is None else batch.weights, limits)
        return batch._replace(X=X, weights=weights)

    def _set_snapshot(self, theta: Array) -> None:
        gradient = self._to_z(self.data.gradient(theta) + self.l2 * theta)
        subgradient = smallest_subgradient(
            theta, gradient, self.l1 * self.scales, self.penalty.positive
        )
        free = (self.scales > 0) & ((theta != 0) | (self.l1 == 0))
        if norm(subgradient[~free]) > norm(subgradient[free]):
            free |= subgradient != 0
        if (free != self.free).any() or len(self.directions) >= min(free.sum(), _MEMORY):
            self.directions = []
        self.snapshot, self.gradient, self.free = theta, subgradient * free, free
        self.z = self.path_sum = np.zeros(len(theta))
        cost = self.data.cost(theta) + self.penalty.costs(theta)
        self.lowest, self.n_idle = min(cost, self.lowest), (self.n_idle + 1) * (cost >= self.lowest)
        if norm(subgradient) <= self.bound * 1e-4 or self.n_idle > 10 + 2 * len(theta):
            self._finish(subgradient)

    def _finish(self, subgradient: Array) -> None:
        rounding = 1e-15 * np.abs(self.snapshot * self.sizes).sum()
        self._end(norm(subgradient) <= min(self.bound + rounding, 1e4 * self.bound))
        if not self.l1.any() and is_within_budget(self.dataset.d):
            self._newton_steps()

    def _newton_steps(self) -> None:
        dataset = self.dataset
        basis, theta = (
            factorise(dataset, self.penalty.l2, ~self.is_empty).basis,
            best_intercept(dataset),
        )
        for _ in range(_NEWTON_STEPS):
            components = (self.data.gradient(theta) + self.l2 * theta) @ basis
            theta = theta - basis @ components
        accepted = ACCEPTED_ERROR[dataset.dtype] * y_scale(dataset)
        self.snapshot = theta
        self._end(norm(components) <= max(accepted, self.bound))

    def _end(self, is_optimal: bool) -> None:
        self.status = Status.OPTIMAL if is_optimal else Status.STALLED

    def _search(self, z: Array) -> Array:
        """Move the snapshot to the lowest cost along a direction, and return it."""
        theta, is_fresh = self.snapshot, not self.directions
        assert theta is not None
        for earlier, product in self.directions:
            z = z - (z @ product) / (earlier @ product) * earlier
        z = z * -np.sign(z @ self.gradient)
        z = np.where((theta == 0) & (self.l1 > 0) & (z * self.gradient > 0), 0, z)
        move, product = self._to_theta(z), self._hessian_product(self.data, z)
        length = -(self.gradient @ z) / max(z @ product, _FLAT * (z @ z))
        to_zero = np.where((theta * move < 0) & (self.l1 > 0), -theta / move, np.inf)
        gain = -(self.gradient @ z) * length
        if to_zero.min() < length:
            self.directions = []
            self._set_snapshot(np.where(to_zero == to_zero.min(), 0, theta + to_zero.min() * move))
        elif z @ product > _FLAT * (z @ z) and gain > (self.bound * 1e-3) ** 2:
            self.directions.append((z, product))
            self._set_snapshot(theta + length * move)
        elif is_fresh:
            self._finish(self.gradient)
        else:
            self.directions = []
            self._set_snapshot(theta)
        assert self.snapshot is not None
        return self.snapshot
