"""learning_rate="auto", in its simplest form that reaches the optimum."""

import numpy as np

from .._data.dataset import Dataset
from .._data.sufficient_stats import is_within_budget
from .._input.convert import FLOAT64, Array
from .._solve.least_squares.cholesky import factorise
from .._solve.least_squares.rounding import ACCEPTED_ERROR
from .._solve.options import Options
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

    z: Array  # the move since the anchor
    path_sum: Array
    settled: bool | None = None  # once nothing gains: whether this is the optimum

    def __init__(self, dataset: Dataset, options: Options, data: Rows) -> None:
        dataset.check_values()
        self.dataset, self.options = dataset, options
        self.data = Rows(data.X.astype(FLOAT64), dataset.y.astype(FLOAT64), data.weights)
        self.l1, self.l2 = options.penalty.strengths(dataset.size)
        self.bound, scales, centres, self.constant = scale_free_test(dataset, options)
        self.sizes = np.sqrt(dataset.column_squares())
        self.is_empty = self.sizes == 0
        self.scales = np.where(self.is_empty, 0, scales)
        self.centres = centres * np.ones(dataset.size)
        if self.l1[self.constant]:  # centring moves the constant's coefficient, so needs it free
            self.centres *= 0
            self.scales = np.where(self.is_empty, 0, (self.sizes**2 + self.l2) ** -0.5)
        self.memory: list[tuple[Array, Array]] = []
        self.free = self.scales > 0
        self.anchor: Array | None = None
        self.lowest, self.n_idle = np.inf, 0

    def step(self, theta: Array, batch: Rows, made: int) -> Array:
        """Return theta after update number `made`."""
        options = self.options
        if self.settled is not None:
            return theta
        if self.anchor is None:
            self._set_anchor(theta * ~self.is_empty)
        if self.settled is not None:
            return self.anchor
        if options.order is None:
            return self._search(-self.slope)

        assert self.anchor is not None
        rate = 1 / (2 * max(1, self.free.sum()))
        self.z = self.z - rate * (self.slope + self._curve(self._capped(batch, rate), self.z))
        self.path_sum = self.path_sum + (made % options.per_epoch + 1) * self.z
        if (made + 1) % options.per_epoch and made + 1 < options.length:
            return self.anchor + self._to_theta(self.z)
        theta = self._search(self.path_sum)
        if options.is_open and (made + 1 == options.length or norm(self.slope) <= self.bound):
            for _ in range(_FINISHING_STEPS):
                theta = self._search(-self.slope) if self.settled is None else theta
        return theta

    def _to_theta(self, z: Array) -> Array:
        move = self.scales * self.free * z
        move[self.constant] -= self.centres @ move
        return move

    def _to_z(self, gradient: Array) -> Array:
        return self.scales * (gradient - self.centres * gradient[self.constant])

    def _curve(self, rows: Rows, z: Array) -> Array:
        """Return some rows' Hessian times z."""
        move = self._to_theta(z)
        product = rows._replace(y=np.zeros(1)).gradient(move) + self.l2 * move
        return self._to_z(product) * self.free

    def _capped(self, batch: Rows, rate: float) -> Rows:
        """Return a batch with no row so heavy that its own step would overshoot."""
        X = np.asarray(batch.X if isinstance(batch.X, np.ndarray) else batch.X.toarray(), FLOAT64)
        Z = (X - np.outer(X[:, self.constant], self.centres)) * self.scales * self.free
        limits = 1 / (rate * (Z * Z).sum(axis=1))
        return Rows(X, batch.y, np.minimum(1 if batch.weights is None else batch.weights, limits))

    def _set_anchor(self, theta: Array) -> None:
        gradient = self._to_z(self.data.gradient(theta) + self.l2 * theta)
        slope = smallest_subgradient(theta, gradient, self.l1 * self.scales)
        free = (self.scales > 0) & ((theta != 0) | (self.l1 == 0))
        if norm(slope[~free]) > norm(slope[free]):
            free |= slope != 0
        if (free != self.free).any() or len(self.memory) >= min(free.sum(), _MEMORY):
            self.memory = []
        self.anchor, self.slope, self.free = theta, slope * free, free
        self.z = self.path_sum = np.zeros(len(theta))
        cost = self.data.cost(theta) + self.options.penalty.costs(theta)
        self.lowest, self.n_idle = min(cost, self.lowest), (self.n_idle + 1) * (cost >= self.lowest)
        if norm(slope) <= self.bound * 1e-4 or self.n_idle > 10 + 2 * len(theta):
            self._settle(slope)

    def _settle(self, slope: Array) -> None:
        rounding = 1e-15 * np.abs(self.anchor * self.sizes).sum()
        self.settled = norm(slope) <= min(self.bound + rounding, 1e4 * self.bound)
        if not self.l1.any() and is_within_budget(self.dataset.d):
            self._newton_steps()

    def _newton_steps(self) -> None:
        dataset = self.dataset
        basis, theta = (
            factorise(dataset, self.options.penalty.l2, ~self.is_empty).basis,
            dataset.best_intercept(),
        )
        for _ in range(_NEWTON_STEPS):
            slopes = (self.data.gradient(theta) + self.l2 * theta) @ basis
            theta = theta - basis @ slopes
        accepted = ACCEPTED_ERROR[dataset.dtype] * dataset.y_scale()
        self.anchor, self.settled = theta, norm(slopes) <= max(accepted, self.bound)

    def _search(self, z: Array) -> Array:
        """Move the anchor to the lowest cost along a direction, and return it."""
        theta, is_fresh = self.anchor, not self.memory
        assert theta is not None
        for earlier, product in self.memory:
            z = z - (z @ product) / (earlier @ product) * earlier
        z = z * -np.sign(z @ self.slope)
        z = np.where((theta == 0) & (self.l1 > 0) & (z * self.slope > 0), 0, z)
        move, product = self._to_theta(z), self._curve(self.data, z)
        length = -(self.slope @ z) / max(z @ product, _FLAT * (z @ z))
        reach = np.where((theta * move < 0) & (self.l1 > 0), -theta / move, np.inf)
        gain = -(self.slope @ z) * length
        if reach.min() < length:
            self.memory = []
            self._set_anchor(np.where(reach == reach.min(), 0, theta + reach.min() * move))
        elif z @ product > _FLAT * (z @ z) and gain > (self.bound * 1e-3) ** 2:
            self.memory.append((z, product))
            self._set_anchor(theta + length * move)
        elif is_fresh:
            self._settle(self.slope)
        else:
            self.memory = []
            self._set_anchor(theta)
        assert self.anchor is not None
        return self.anchor
