"""Whether a point is a local minimum, by evidence that holds in every direction.

For a convex f and any mean g of its gradients near x, f(x) - f(y) <= |g| @ |x - y|, give or
take how much f changes among those points. So a point passes if some such g, times the
variables' sizes, is a small share of f: the relative gradient test of Dennis and Schnabel
(1983). Where f is smooth, the gradient at x will do. At a kink or in a narrow valley, g is the
shortest vector in the convex hull of nearby gradients, as in gradient sampling (Burke, Lewis and
Overton, 2005). Lanczos's iteration rules out saddles.

Moves and gradients here are in units of each variable's size.
"""

import math
from itertools import chain
from typing import NamedTuple

import numpy as np

from .._kernels.differences import WIDTH, central_difference, gradient_at, reach
from .._kernels.line_search import MOST_KINKED
from .._kernels.objective import EPSILON, MOST_NOISE, Objective, State, as_vector, length, noise_at
from .._kernels.simd import Floats
from .scales import probe_value

FEW = 30  # variables, up to which probes may span every direction
_UNDERFLOW = 1e-300
_ZERO = 1e-16  # as a share of how much f varies
_RANDOM = np.random.default_rng(0).uniform(-1, 1, 1009)  # making a generator is slow


class Finding(NamedTuple):
    is_minimum: bool
    is_steep: bool  # whether the gradient at the point itself fails the test, as at a kink
    lower: Floats | None = None  # a point where f is clearly lower, if one was seen


def examine(objective: Objective, state: State, slack: float = 0.0) -> Finding:
    """Test a point, allowing for an error in x of `slack` times its size.

    This also updates the objective's estimates of f's noise and the variables' scales.
    """
    site = _Site(objective, state, slack)
    is_steep = not site.is_small(site.gradient)
    try:
        if not site.is_stationary():
            return Finding(False, is_steep)
        site.seek_descent(state.iteration)
    except _Lower as found:
        return Finding(False, is_steep, found.args[0])
    return Finding(True, is_steep)


def fit_differences(objective: Objective, state: State) -> None:
    """Fit the width of the numerical gradient to f's noise at a point."""
    _Site(objective, state, 0.0)


class _Lower(Exception):
    """Ends the probing with a lower point."""


def _nearest_in_hull(points: Floats, weights: Floats) -> tuple[Floats, Floats]:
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


class _Site:
    """The neighbourhood of one point."""

    variation: float  # how much f changes when each variable changes by its size
    near: list[float]  # f's rises a thousandth of `move` away, each way

    def __init__(self, objective: Objective, state: State, slack: float) -> None:
        self.objective, self.x, self.cost = objective, as_vector(state.x), state.cost
        self.draws, self.noise = 0, max(objective.precision[0] * abs(state.cost), _UNDERFLOW)
        self.slack, self.move = slack, self.random_move()
        # A far start says little about sizes here, so the scales shrink as x has.
        shrinkage = length(self.x / objective.scales) / math.sqrt(self.x.size) or 1.0
        self.fit_sizes(reach(objective, self.x, min(max(shrinkage, 1e-4), 1.0)))
        if 0 < abs(self.cost) <= _ZERO * self.variation and shrinkage > 1e-3:
            # f may only seem small because one variable has left its scale far below.
            self.fit_sizes(np.where(self.x, abs(self.x), self.sizes))
            if abs(self.cost) > _ZERO * self.variation:
                np.minimum(objective.scales, self.sizes, out=objective.scales)
        self.gradient = state.gradient * self.sizes
        if not (objective.has_gradient and self.is_small(self.gradient) and min(self.near) > 0):
            self.measure_noise()
        if not objective.has_gradient:  # again, at a width that suits these sizes and this noise
            self.gradient = self.gradient_beside(0 * self.move, objective.width[0])

    def random_move(self) -> Floats:
        """Return the next of a fixed series of moves, with each entry 0.5 to 1 either way."""
        self.draws += 1
        entries = _RANDOM[(self.draws * np.arange(1, self.x.size + 1)) % _RANDOM.size]
        return (entries + np.sign(entries)) / 2

    def rise(self, move: Floats) -> float:
        return probe_value(self.objective, self.x + move * self.sizes) - self.cost

    def fit_sizes(self, sizes: Floats) -> None:
        """Find how much f varies over the sizes, having scaled them until it grows like a power.

        Tiny sizes may show only noise, and |x| overshoots a narrow well far from the origin.
        """
        larger = (factor for factor in (1e2, 1e4, 1e6, 1e8) if factor * sizes.max() <= 1)
        for factor in chain([1.0], larger, 0.01 ** np.arange(1, 8)):
            self.sizes = factor * sizes
            self.near = [self.rise(share * self.move) for share in (1e-3, -1e-3)]
            far = [self.rise(share * self.move) for share in (0.1, -0.1)]
            small, large = np.fmax.reduce(np.abs([self.near, far]), axis=1)
            is_wild = small > 1e3 * self.noise and (large < 30 * small or large > 1e9 * small)
            if small < np.inf and not is_wild:
                break
        self.grows_linearly = not large > 300 * small
        # Either is too large on its own: the far one beside a wall, and the near one at a kink.
        self.variation = min((v for v in (1e6 * small, 1e2 * large) if v < np.inf), default=0.0)

    def measure_noise(self) -> None:
        """Estimate f's noise from a fourth difference (Moré and Wild, 2011).

        The points lie well to one side of x, since a kink near x would look like noise.
        """
        objective, level = self.objective, abs(self.cost)
        for spacing in 1e-8, 1e-6, 1e-4, 1e-3:
            rises = [self.rise(k * spacing * self.move) for k in range(50, 56)]
            if len(set(rises)) > 2:  # else rounding hid the moves
                break
        noise, costs = abs(np.diff(rises, 4)).max() / 8, self.cost + np.array(rises)
        if any(rises) and (costs.astype(np.float32) == costs).all():  # whose steps may be even
            noise = max(noise, 2.0**-24 * level)
        if not self.noise < noise < np.inf:
            return
        self.noise = noise
        objective.precision[0] = min(noise / level, MOST_NOISE)
        if (share := noise / (level + self.variation)) > 100 * EPSILON:
            objective.width[0] = min(share, MOST_NOISE) ** (1 / 3)

    @property
    def tolerance(self) -> float:
        """The change in f, over the variables' sizes, that counts as none."""
        level, noise, variation = abs(self.cost), self.noise, self.variation
        hidden = 10 * math.sqrt(noise) * math.sqrt(variation)  # a gradient whose gain is noise
        # With many variables, no hull can show that a gradient is only noise.
        margin = 10 if self.x.size <= FEW else 1 / MOST_NOISE
        if level <= max(_ZERO * variation, margin * noise):  # f is zero, so it sets no scale
            return max(1e-6 * variation, hidden, 100 * noise)
        scale = min(level, variation)  # so that a constant added to f does not loosen the test
        relative = scale ** (2 / 3) * noise ** (1 / 3)
        if self.x.size > FEW or not self.objective.has_gradient:
            relative = max(relative, min(hidden, scale / 100))
        return max(relative, self.slack * variation, 100 * noise)

    def is_small(self, gradient: Floats, share: float = 1.0) -> bool:
        return bool(abs(gradient).sum() <= share * self.tolerance)

    def follow(self, move: Floats) -> float:
        """Return f's rise over a move. If f falls, or is level and falls beyond, raise _Lower."""
        noise = max(noise_at(self.objective, self.cost), self.noise, 1e-21 * self.variation)
        first = self.rise(move)
        low, high, best, lowest = 0.0, math.inf, 0.0, 0.0
        step, rise = 1.0, first
        for _ in range(40):
            if rise < lowest:
                best, lowest = step, rise
            low, high = (step, high) if rise <= lowest + noise else (low, step)
            # A long level stretch is a plateau, and any valley lies just before its edge.
            if high < math.inf and (low < 16 or lowest < -10 * noise or high < 1.001 * low):
                break
            step = 4 * step if high == math.inf else (low + high) / 2
            rise = self.rise(step * move)
        if lowest < -10 * noise:
            raise _Lower(self.x + best * move * self.sizes)
        return first

    def is_smooth(self) -> bool:
        """Return whether f is a parabola close to x.

        On a kink, central differences or a subgradient can vanish where f still falls.
        """
        if self.objective.has_gradient and not self.grows_linearly:
            return True
        width = max(self.objective.width[0], WIDTH)
        move = width * self.random_move()
        narrow, wide = (self.rise(k * move) + self.rise(-k * move) for k in (1, 3))
        misfit = abs(narrow - wide / 9) - 4 * self.noise
        return bool(misfit <= width * self.tolerance)

    def gradient_beside(self, move: Floats, width: float, is_smooth: bool = True) -> Floats:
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
        precision, is_given = objective.precision[0], objective.has_gradient
        radius = min((100 if is_given else 1e3) * math.sqrt(precision), 1e-3)
        is_smooth = self.is_smooth()
        if is_given or (is_smooth and np.isfinite(self.gradient).all()):
            shortest, points, weights = self.gradient, self.gradient[None], np.ones(1)
        else:
            objective.width[0] = math.sqrt(precision)
            shortest, points, weights = self.random_move(), np.empty((0, n)), np.empty(0)
        # Steep walls make the sizes understate a valley's length, so there ask for far more.
        share = 1.0 if is_smooth and n > FEW else 1e-6
        if len(points) and self.is_small(shortest, 1.0 if is_smooth else share):
            return True
        most_error = tolerance * (10 if is_smooth else 0.1)  # else noise could surround 0
        for _ in range(10 + 4 * n if n <= MOST_KINKED else FEW):
            direction = -shortest / abs(shortest).max()
            while not self.follow(radius * direction) <= tolerance:
                radius /= 10
                if radius < 100 * EPSILON:
                    return False
            if not is_given:  # move off any kink that the direction runs along
                direction = direction + self.random_move() / 10
            gradient = self.gradient_beside(radius * direction, radius / 100, is_smooth)
            if not np.isfinite(gradient).all():
                continue
            rounding = self.noise + EPSILON * abs(gradient).sum()
            error = 0.0 if is_given else rounding / (radius / 100)
            if error > most_error:
                return False
            points, weights = _nearest_in_hull(
                np.vstack([points, gradient]), np.append(weights, 0.0)
            )
            shortest = weights @ points
            rounding = 100 * EPSILON * abs(points).sum(axis=1).max()
            if self.is_small(shortest, share) or abs(shortest).sum() <= rounding:
                return self.is_small(shortest)
        return False

    def seek_descent(self, iteration: int) -> None:
        """Try where a small gradient misleads: down a saddle, or along a misjudged variable."""
        objective, n = self.objective, self.x.size
        for sign, rise in zip((1, -1), self.near, strict=True):
            if rise <= self.noise:
                self.follow(sign * 1e-3 * self.move)
        step = max(objective.precision[0] ** (1 / 3), 1e-4)
        # With many variables, spend a share of the run, unless it began at the saddle.
        depth = min(n, FEW if n <= FEW or iteration < 5 else min(4 + iteration // 5, 100))
        basis, images, vector = np.empty((0, n)), np.empty((0, n)), self.random_move()
        residual = 1.0
        while len(basis) < depth and residual > 1e-2 / math.sqrt(n):
            vector = vector / length(vector)
            stride = step / abs(vector).max()
            beside = self.gradient_beside(stride * vector, objective.width[0])
            image = (beside - self.gradient) / stride
            if not np.isfinite(image).all():
                break
            basis, images = np.vstack([basis, vector]), np.vstack([images, image])
            curvatures, axes = np.linalg.eigh(basis @ images.T)
            vector = image - basis @ image @ basis
            vector = vector - basis @ vector @ basis
            # What conjugate gradients would leave of the first vector: all that curves down.
            residual = length(vector) * abs(axes[-1] / curvatures @ axes[0])
        if not len(basis):
            return
        if n > 1:
            flattest = axes[:, 0] @ basis
            for sign in 1, -1:
                self.follow(sign * 10 * step * flattest / abs(flattest).max())
        # A variable whose gradient the probes barely changed is far from its minimum.
        stiffness = (abs(images) / abs(basis).max(axis=1, keepdims=True)).max(axis=0)
        newton = -self.gradient / np.maximum(stiffness, abs(self.gradient) + 1e-300)
        if (farthest := abs(newton).max()) > step:
            self.follow(np.where(abs(newton) > farthest / 10, newton, 0.0))
        # One that f does not depend on here may be out on a plateau.
        if (is_flat := stiffness <= 100 * self.noise).any():
            for sign in 1, -1:
                self.follow(sign * 1e-3 * is_flat * np.where(self.x < 0, -1, 1))
