"""Measurements of f around one point, on which the test for a minimum rests.

Moves and gradients here are in units of each variable's size.
"""

import math

import numpy as np

from .._kernels.runtime.simd import Floats
from .kernels.differences import DEFAULT_WIDTH, central_difference, gradient_at
from .kernels.objective import EPSILON, MAX_NOISE, Objective, variable_sizes
from .kernels.state import State
from .kernels.vectors import norm
from .scales import probe_value

FEW_VARIABLES = 30  # up to this many, probing every direction is affordable
UNDERFLOW = 1e-300
_ZERO = 1e-16  # f counts as 0 under this share of its variation
_UNIFORM = np.random.default_rng(0).uniform(-1, 1, 1009)  # drawn once, as a generator is slow
_RANDOM = (_UNIFORM + np.sign(_UNIFORM)) / 2
_FOURTH_DIFFERENCES = np.diff(np.eye(6), 4, axis=0)
_SMALLER = [0.01**k for k in range(1, 8)]


def _max_abs(a: float, b: float) -> float:
    """Return the larger magnitude, ignoring a NaN."""
    return abs(b) if math.isnan(a) else max(abs(a), abs(b))


class Neighbourhood:
    variation: float  # how much f changes when each variable changes by its size
    near_rises: list[float]  # f's rises at a thousandth of `move`, forwards and backwards

    def __init__(self, objective: Objective, state: State, x_tolerance: float) -> None:
        self.objective, self.x, self.cost = objective, state.x, state.cost
        self.draws, self.noise = 0, max(objective.relative_noise[0] * abs(state.cost), UNDERFLOW)
        self.x_tolerance, self.move = x_tolerance, self.random_move()
        # The scales come from x0, which may be far away, so shrink them as much as x has shrunk.
        shrinkage = norm(self.x / objective.scales) / math.sqrt(self.x.size) or 1.0
        self._calibrate_sizes(variable_sizes(objective, self.x, min(max(shrinkage, 1e-4), 1.0)))
        if 0 < abs(self.cost) <= _ZERO * self.variation and shrinkage > 1e-3:
            # f may only seem to be 0 because one variable is now far smaller than its scale.
            self._calibrate_sizes(np.where(self.x, abs(self.x), self.sizes))
            if abs(self.cost) > _ZERO * self.variation:
                np.minimum(objective.scales, self.sizes, out=objective.scales)
        self.gradient = state.gradient * self.sizes
        is_clear_minimum = self.is_small(self.gradient) and min(self.near_rises) > 0
        if not (objective.has_gradient and is_clear_minimum):
            self._measure_noise()
        self.width = objective.relative_width[0]
        if self.variation > self.noise:  # narrower differences would round to 0 beside a large f
            self.width = max(self.width, (self.noise / self.variation) ** (1 / 3) / 10)
        if not objective.has_gradient:  # recompute it at a width that suits these sizes and noise
            self.gradient = self.gradient_after(0 * self.move, self.width)

    def random_move(self) -> Floats:
        """Return the next of a fixed series of moves, whose entries are ±0.5 to ±1."""
        self.draws += 1
        return _RANDOM[self.draws * np.arange(1, self.x.size + 1) % _RANDOM.size]

    def rise(self, move: Floats) -> float:
        return probe_value(self.objective, self.x + move * self.sizes) - self.cost

    def _rises(self, move: Floats, *factors: float) -> list[float]:
        return [self.rise(factor * move) for factor in factors]

    def _calibrate_sizes(self, sizes: Floats) -> None:
        """Rescale the sizes until f grows like a power of the distance, and measure its variation.

        They may be too small, near the origin, or too large, for a narrow well far from it.
        """
        larger = [factor for factor in (1e2, 1e4, 1e6, 1e8) if factor * sizes.max() <= 1]
        for factor in 1.0, *larger, *_SMALLER:
            self.sizes = factor * sizes
            self.near_rises = self._rises(self.move, 1e-3, -1e-3)
            small, large = _max_abs(*self.near_rises), _max_abs(*self._rises(self.move, 0.1, -0.1))
            is_irregular = small > 1e3 * self.noise and (large < 30 * small or large > 1e9 * small)
            if small < np.inf and not is_irregular:
                break
        # Extrapolate each as a parabola: the near one overshoots a kink, the far one a steep f.
        self.variation = min((v for v in (1e6 * small, 1e2 * large) if v < np.inf), default=0.0)

    def _measure_noise(self) -> None:
        """Estimate f's noise from fourth differences (Moré and Wild, 2011).

        The points lie well to one side of x, since a kink near x would look like noise.
        """
        objective, magnitude = self.objective, abs(self.cost)
        for spacing in 1e-8, 1e-6, 1e-4, 1e-3:
            rises = self._rises(self.move, *[k * spacing for k in range(50, 56)])
            if len(set(rises)) > 2:  # else the points are too close for f to tell apart
                break
        noise = _max_abs(*_FOURTH_DIFFERENCES.dot(rises)) / 8
        # A float32 f can rise in equal steps, whose differences hide its rounding.
        if any(rises) and all(np.float32(self.cost + rise) == self.cost + rise for rise in rises):
            noise = max(noise, 2.0**-24 * magnitude)
        if self.noise < noise < np.inf:
            self.noise = noise
            objective.relative_noise[0] = min(noise / magnitude, MAX_NOISE)
            if (share := noise / (magnitude + self.variation)) > 100 * EPSILON:
                objective.relative_width[0] = min(share, MAX_NOISE) ** (1 / 3)

    @property
    def tolerance(self) -> float:
        """The largest change in f, over the variables' sizes, that counts as none."""
        magnitude, noise, variation = abs(self.cost), self.noise, self.variation
        # Following a smaller gradient than this would lower f by no more than its noise.
        undetectable = 10 * math.sqrt(noise) * math.sqrt(variation)
        # Gradient sampling averages out noise only for few variables, so many need a margin.
        margin = 10 if self.x.size <= FEW_VARIABLES else 1 / MAX_NOISE
        if magnitude <= max(_ZERO * variation, margin * noise):  # f is 0, so nothing is relative
            return max(1e-6 * variation, undetectable, 100 * noise)
        scale = min(magnitude, variation)  # so that a constant added to f does not loosen the test
        relative = scale ** (2 / 3) * noise ** (1 / 3)
        # In a steep valley `undetectable` is too lenient, so use it only where sampling is weak.
        if self.x.size > FEW_VARIABLES or not self.objective.has_gradient:
            relative = max(relative, min(undetectable, scale / 100))
        return max(relative, self.x_tolerance * variation, 100 * noise)

    def is_small(self, gradient: Floats, share: float = 1.0) -> bool:
        return bool(abs(gradient).sum() <= share * self.tolerance)

    def is_smooth(self) -> bool:
        """Return whether a parabola fits f close to x. On a kink, differences can be falsely 0."""
        width = max(self.width, DEFAULT_WIDTH)
        up, down, far_up, far_down = self._rises(width * self.random_move(), 1, -1, 3, -3)
        model_error = abs(up + down - (far_up + far_down) / 9) - 4 * self.noise
        return bool(model_error <= width * self.tolerance)

    def gradient_after(self, move: Floats, width: float, is_smooth: bool = True) -> Floats:
        """Return the gradient after a move, or NaN outside f's domain or across a kink."""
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
        except ArithmeticError, ValueError:  # as in `probe_value`
            gradient = np.full(point.size, np.nan)
        return gradient * self.sizes
