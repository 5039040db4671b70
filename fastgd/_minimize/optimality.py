"""Whether a point is a local minimum, by evidence that holds in every direction.

1. The gradient must be negligible: times the variables' sizes, it must be a small share of f.
   This is the relative gradient test of Dennis and Schnabel (1983).
2. At a kink or in a narrow valley no single gradient is small, so an average of nearby ones may
   stand in for it. That is sound, since for convex f any such average g bounds what can be gained:
   f(x) - f(y) <= |g| @ |x - y|, give or take f's change among those points. The shortest average
   is found as in gradient sampling (Burke, Lewis and Overton, 2005).
3. f must not fall along the direction of least curvature, which Lanczos's iteration finds.

Moves and gradients here are in units of each variable's size.
"""

import math
from typing import NamedTuple

import numpy as np

from .._kernels.runtime.simd import Floats
from .kernels.differences import DEFAULT_WIDTH, central_difference, gradient_at, variable_sizes
from .kernels.objective import EPSILON, MAX_NOISE, Objective, State, as_vector, noise_at, norm
from .kernels.quasi_newton import MAX_KINKED_VARIABLES
from .scales import probe_value

FEW_VARIABLES = 30  # variables, up to which probes may span every direction
_UNDERFLOW = 1e-300
_ZERO = 1e-16  # f counts as 0 under this share of its variation
_UNIFORM = np.random.default_rng(0).uniform(-1, 1, 1009)  # drawn once, as a generator is slow
_RANDOM = (_UNIFORM + np.sign(_UNIFORM)) / 2
_FOURTH_DIFFERENCES = np.diff(np.eye(6), 4, axis=0)
_SMALLER = [0.01**k for k in range(1, 8)]


class Optimality(NamedTuple):
    is_minimum: bool
    has_large_gradient: (
        bool  # whether the gradient at the point itself fails the test, as at a kink
    )
    lower_point: Floats | None = None  # a point where f is clearly lower, if one was seen


def check_optimality(objective: Objective, state: State, x_tolerance: float = 0.0) -> Optimality:
    """Test a point, allowing for an error in x of `slack` times its size.

    This also updates the objective's estimates of f's noise and the variables' scales.
    """
    around = _Neighbourhood(objective, state, x_tolerance)
    has_large_gradient = not around.is_small(around.gradient)
    try:
        if not around.is_stationary():
            return Optimality(False, has_large_gradient)
        around.search_for_descent(state.iteration)
    except _LowerPointFound as found:
        return Optimality(False, has_large_gradient, found.args[0])
    return Optimality(True, has_large_gradient)


class _LowerPointFound(Exception):
    """Ends the probing with a lower point."""


def _min_norm_point(points: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the points and weights of a shortest convex combination (Wolfe, 1976)."""
    while True:
        others = np.linalg.lstsq((points[1:] - points[0]).T, -points[0], rcond=None)[0]
        affine = np.append(1 - others.sum(), others)
        if (affine >= 0).all():
            return points, affine
        shares = np.where(affine < 0, weights / (weights - affine), np.inf)
        weights = weights + shares.min() * (affine - weights)
        kept = np.arange(len(points)) != shares.argmin()
        points, weights = points[kept], weights[kept]


def _max_abs(a: float, b: float) -> float:
    """Return the larger magnitude, ignoring a NaN."""
    return abs(b) if math.isnan(a) else max(abs(a), abs(b))


class _Neighbourhood:
    """The neighbourhood of one point."""

    variation: float  # how much f changes when each variable changes by its size
    near_rises: list[float]  # f's rises a thousandth of `move` away, each way

    def __init__(self, objective: Objective, state: State, x_tolerance: float) -> None:
        self.objective, self.x, self.cost = objective, as_vector(state.x), state.cost
        self.draws, self.noise = 0, max(objective.relative_noise[0] * abs(state.cost), _UNDERFLOW)
        self.x_tolerance, self.move = x_tolerance, self.random_move()
        # A far start says little about sizes here, so the scales shrink as x has.
        shrinkage = norm(self.x / objective.scales) / math.sqrt(self.x.size) or 1.0
        self.calibrate_sizes(variable_sizes(objective, self.x, min(max(shrinkage, 1e-4), 1.0)))
        if 0 < abs(self.cost) <= _ZERO * self.variation and shrinkage > 1e-3:
            # f may only seem small because one variable has left its scale far below.
            self.calibrate_sizes(np.where(self.x, abs(self.x), self.sizes))
            if abs(self.cost) > _ZERO * self.variation:
                np.minimum(objective.scales, self.sizes, out=objective.scales)
        self.gradient = state.gradient * self.sizes
        if not (
            objective.has_gradient and self.is_small(self.gradient) and min(self.near_rises) > 0
        ):
            self.measure_noise()
        self.width = objective.relative_width[0]
        if self.variation > self.noise:  # narrower differences would round to 0 beside a large f
            self.width = max(self.width, (self.noise / self.variation) ** (1 / 3) / 10)
        if not objective.has_gradient:  # again, at a width that suits these sizes and this noise
            self.gradient = self.gradient_after(0 * self.move, self.width)

    def random_move(self) -> Floats:
        """Return the next of a fixed series of moves, with each entry 0.5 to 1 either way."""
        self.draws += 1
        step = self.draws
        return _RANDOM[np.arange(step, step * self.x.size + 1, step) % _RANDOM.size]

    def rise(self, move: Floats) -> float:
        return probe_value(self.objective, self.x + move * self.sizes) - self.cost

    def rises(self, move: Floats, *shares: float) -> list[float]:
        """Return f's rise over each share of a move."""
        points = self.x + np.array(shares)[:, None] * move * self.sizes
        return [probe_value(self.objective, point) - self.cost for point in points]

    def calibrate_sizes(self, sizes: Floats) -> None:
        """Set the variables' sizes, and measure how much f varies over them.

        The given sizes are scaled until f grows like a power of the distance. They may be too
        small, near the origin, or too large, for a narrow well far from it.
        """
        largest = sizes.max()
        larger = [factor for factor in (1e2, 1e4, 1e6, 1e8) if factor * largest <= 1]
        for factor in 1.0, *larger, *_SMALLER:
            self.sizes = factor * sizes
            self.near_rises = self.rises(self.move, 1e-3, -1e-3)
            small, large = _max_abs(*self.near_rises), _max_abs(*self.rises(self.move, 0.1, -0.1))
            is_irregular = small > 1e3 * self.noise and (large < 30 * small or large > 1e9 * small)
            if small < np.inf and not is_irregular:
                break
        # Extrapolate as for a parabola. The far rise overstates a wall, and the near one a kink.
        self.variation = min((v for v in (1e6 * small, 1e2 * large) if v < np.inf), default=0.0)

    def measure_noise(self) -> None:
        """Estimate f's noise from a fourth difference (Moré and Wild, 2011).

        The points lie well to one side of x, since a kink near x would look like noise.
        """
        objective, level = self.objective, abs(self.cost)
        for spacing in 1e-8, 1e-6, 1e-4, 1e-3:
            rises = self.rises(self.move, *[k * spacing for k in range(50, 56)])
            if len(set(rises)) > 2:  # else rounding hid the moves
                break
        noise = _max_abs(*_FOURTH_DIFFERENCES.dot(rises)) / 8
        # float32 rounding can climb in even steps, whose differences cancel.
        if any(rises) and all(np.float32(self.cost + rise) == self.cost + rise for rise in rises):
            noise = max(noise, 2.0**-24 * level)
        if not self.noise < noise < np.inf:
            return
        self.noise = noise
        objective.relative_noise[0] = min(noise / level, MAX_NOISE)
        if (share := noise / (level + self.variation)) > 100 * EPSILON:
            objective.relative_width[0] = min(share, MAX_NOISE) ** (1 / 3)

    @property
    def tolerance(self) -> float:
        """The change in f, over the variables' sizes, that counts as none."""
        level, noise, variation = abs(self.cost), self.noise, self.variation
        undetectable = (
            10 * math.sqrt(noise) * math.sqrt(variation)
        )  # a smaller gradient gains only noise
        # Few variables have the convex hull to cancel a gradient's noise. Many need a margin.
        margin = 10 if self.x.size <= FEW_VARIABLES else 1 / MAX_NOISE
        if level <= max(_ZERO * variation, margin * noise):  # f is zero, so it sets no scale
            return max(1e-6 * variation, undetectable, 100 * noise)
        scale = min(level, variation)  # so that a constant added to f does not loosen the test
        relative = scale ** (2 / 3) * noise ** (1 / 3)
        # A steep valley makes `hidden` too lenient, so it counts only where the convex hull,
        # which cancels the valley's walls, is out of reach.
        if self.x.size > FEW_VARIABLES or not self.objective.has_gradient:
            relative = max(relative, min(undetectable, scale / 100))
        return max(relative, self.x_tolerance * variation, 100 * noise)

    def is_small(self, gradient: Floats, share: float = 1.0) -> bool:
        return bool(abs(gradient).sum() <= share * self.tolerance)

    def search_line(self, move: Floats) -> float:
        """Return f's rise over a move, or raise _Lower if f falls along that line."""
        noise = max(noise_at(self.objective, self.cost), self.noise, 1e-21 * self.variation)
        first = self.rise(move)
        low, high, best, lowest = 0.0, math.inf, 0.0, 0.0
        step, rise = 1.0, first
        for _ in range(40):
            if rise < lowest:
                best, lowest = step, rise
            # Go on while f falls or is level: it is so at `low`, and has risen at `high`.
            low, high = (step, high) if rise <= lowest + noise else (low, step)
            # A long level stretch is a plateau, and any valley lies just before its edge.
            if high < math.inf and (low < 16 or lowest < -10 * noise or high < 1.001 * low):
                break
            step = 4 * step if high == math.inf else (low + high) / 2
            rise = self.rise(step * move)
        if lowest < -10 * noise:
            raise _LowerPointFound(self.x + best * move * self.sizes)
        return first

    def is_smooth(self) -> bool:
        """Return whether f is a parabola close to x.

        On a kink, central differences can vanish where f still falls. A true subgradient cannot.
        """
        if self.objective.has_gradient:
            return True
        width = max(self.width, DEFAULT_WIDTH)
        up, down, far_up, far_down = self.rises(width * self.random_move(), 1, -1, 3, -3)
        model_error = abs(up + down - (far_up + far_down) / 9) - 4 * self.noise
        return bool(model_error <= width * self.tolerance)

    def gradient_after(self, move: Floats, width: float, is_smooth: bool = True) -> Floats:
        """Return the gradient after a move, or NaN. A numerical one has differences of this width.

        Differences that cross a kink give no mean of gradients, so they too give NaN.
        """
        objective, point = self.objective, self.x + move * self.sizes
        try:
            if objective.has_gradient:
                gradient = gradient_at(objective, point, self.cost)
            else:
                cost, widths = probe_value(objective, point), enumerate(width * self.sizes)
                rows = [central_difference(objective, point, j, cost, h) for j, h in widths]
                gradient, firsts, seconds, _ = np.transpose(rows)
                if not is_smooth and seconds.max() > 1e-3 * firsts.max() + 10 * self.noise:
                    gradient = gradient * np.nan
        except (ArithmeticError, ValueError):  # outside the domain, as for `probe_value`
            gradient = np.full(point.size, np.nan)
        return gradient * self.sizes

    def is_stationary(self) -> bool:
        """Return whether some mean of nearby gradients is within the tolerance."""
        objective, n, tolerance = self.objective, self.x.size, self.tolerance
        relative_noise, is_given = objective.relative_noise[0], objective.has_gradient
        radius = min((100 if is_given else 1e3) * math.sqrt(relative_noise), 1e-3)
        is_smooth = self.is_smooth()
        if is_given or (is_smooth and np.isfinite(self.gradient).all()):
            shortest, points, weights = self.gradient, self.gradient[None], np.ones(1)
        else:
            objective.relative_width[0] = math.sqrt(relative_noise)
            shortest, points, weights = self.random_move(), np.empty((0, n)), np.empty(0)
        # A valley's floor may slope gently for far longer than the sizes say, so an average
        # must be far smaller than a single gradient need be.
        share = 1.0 if is_smooth and n > FEW_VARIABLES else 1e-6
        if len(points) and self.is_small(shortest, 1.0 if is_smooth else share):
            return True
        # Gradients with larger errors could average to 0 by chance.
        max_error = tolerance * (10 if is_smooth else 0.1)
        for _ in range(10 + 4 * n if n <= MAX_KINKED_VARIABLES else FEW_VARIABLES):
            # Sample where the shortest average points downhill, which is where it can improve.
            direction = -shortest / abs(shortest).max()
            while not self.search_line(radius * direction) <= tolerance:
                radius /= 10
                if radius < 100 * EPSILON:
                    return False
            if not is_given:  # move off any kink that the direction runs along
                direction = direction + self.random_move() / 10
            gradient = self.gradient_after(radius * direction, radius / 100, is_smooth)
            if not np.isfinite(gradient).all():
                continue
            rounding = self.noise + EPSILON * abs(gradient).sum()
            error = 0.0 if is_given else rounding / (radius / 100)
            if error > max_error:
                return False
            points, weights = _min_norm_point(
                np.vstack([points, gradient]), np.append(weights, 0.0)
            )
            shortest = weights @ points
            rounding = 100 * EPSILON * abs(points).sum(axis=1).max()
            if self.is_small(shortest, share) or abs(shortest).sum() <= rounding:
                return self.is_small(shortest)
        return False

    def lanczos(self, depth: int, step: float) -> tuple[Floats, Floats, Floats]:
        """Return orthonormal rows, the Hessian times each, and their direction of least curvature.

        The products are differences of gradients, a `step` apart.
        """
        n, count, least = self.x.size, 0, np.empty(0)
        basis, products, vector = np.empty((depth, n)), np.empty((depth, n)), self.random_move()
        while count < depth:
            basis[count] = vector = vector / norm(vector)
            stride = step / abs(vector).max()
            beside = self.gradient_after(stride * vector, self.width)
            products[count] = vector = (beside - self.gradient) / stride
            if not math.isfinite(norm(vector)):
                break
            count += 1
            rows = basis[:count]
            curvatures, axes = np.linalg.eigh(rows.dot(products[:count].T))
            least = axes[:, 0]
            for _ in range(2):  # once leaves too much rounding
                vector = vector - rows.dot(vector).dot(rows)
            # Conjugate gradients on these rows would leave this residual. It cannot shrink along
            # negative curvature, so once it is small, none is left to find.
            if not norm(vector) * abs((axes[-1] / curvatures).dot(axes[0])) > 1e-2 / math.sqrt(n):
                break
        return basis[:count], products[:count], least.dot(basis[:count])

    def search_for_descent(self, iteration: int) -> None:
        """Raise _Lower if f falls where a small gradient misleads, as on a saddle or a plateau."""
        n = self.x.size
        for sign, rise in zip((1, -1), self.near_rises, strict=True):
            if rise <= self.noise:
                self.search_line(sign * 1e-3 * self.move)
        if n == 1:  # there is no other direction
            return
        step = max(self.objective.relative_noise[0] ** (1 / 3), 1e-4)
        # With many variables, spend a share of the run, unless it began at the saddle.
        depth = min(
            n,
            FEW_VARIABLES if n <= FEW_VARIABLES or iteration < 5 else min(4 + iteration // 5, 100),
        )
        basis, products, direction = self.lanczos(depth, step)
        if not len(basis):
            return
        direction = 10 * step / abs(direction).max() * direction
        for sign in 1, -1:
            self.search_line(sign * direction)
        # A size that is far too small hides a variable's gradient, but its Newton step is long.
        curvatures = (abs(products) / abs(basis).max(axis=1, keepdims=True)).max(axis=0)
        newton = -self.gradient / np.maximum(curvatures, abs(self.gradient) + _UNDERFLOW)
        if (farthest := abs(newton).max()) > step:
            self.search_line(np.where(abs(newton) > farthest / 10, newton, 0.0))
        # A variable that f does not depend on here may be out on a plateau.
        if (is_flat := curvatures <= 100 * self.noise).any():
            for sign in 1, -1:
                self.search_line(sign * 1e-3 * is_flat * np.where(self.x < 0, -1, 1))
