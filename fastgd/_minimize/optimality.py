"""Test whether a point is a local minimum, in every direction and not only along the axes.

1. The gradient, times the variables' sizes, must be negligible beside f. This is the relative
   gradient test of Dennis and Schnabel (1983).
2. At a kink or in a narrow valley no single gradient is small, so a convex combination g of nearby
   ones may pass instead: for convex f, f(x) - f(y) <= |g| @ |x - y|, up to f's change among their
   points. The shortest g is found by gradient sampling (Burke, Lewis and Overton, 2005).
3. f must not fall along the direction of least curvature, which the Lanczos iteration finds.
"""

import math
from typing import NamedTuple

import numpy as np

from .._kernels.runtime.simd import Floats
from .kernels.objective import EPSILON, Objective, noise_at
from .kernels.quasi_newton import MAX_KINKED_VARIABLES
from .kernels.state import State
from .kernels.vectors import norm
from .neighbourhood import FEW_VARIABLES, UNDERFLOW, Neighbourhood


class Optimality(NamedTuple):
    is_minimum: bool
    has_large_gradient: bool  # whether the point's own gradient fails test 1, as at a kink
    lower_point: Floats | None = None  # where f is clearly lower, if such a point was seen


class _LowerPointFound(Exception):
    """Ends the test early. Its argument is the point."""


def check_optimality(objective: Objective, state: State, x_tolerance: float = 0.0) -> Optimality:
    """Allow a relative error of `x_tolerance` in x. This also updates the objective's estimates."""
    around = Neighbourhood(objective, state, x_tolerance)
    has_large_gradient = not around.is_small(around.gradient)
    try:
        if is_stationary := _is_stationary(around):
            _search_for_descent(around, state.iteration)
    except _LowerPointFound as found:
        return Optimality(False, has_large_gradient, found.args[0])
    return Optimality(is_stationary, has_large_gradient)


def _search_line(around: Neighbourhood, move: Floats) -> float:
    """Return f's rise over a move, or raise _LowerPointFound if f falls along that line."""
    noise = max(noise_at(around.objective, around.cost), around.noise, 1e-21 * around.variation)
    low, high, best, lowest = 0.0, math.inf, 0.0, 0.0
    step, first = 1.0, around.rise(move)
    rise = first
    for _ in range(40):
        if rise < lowest:
            best, lowest = step, rise
        # Bracket the step at which f, having fallen or stayed level, begins to rise.
        low, high = (step, high) if rise <= lowest + noise else (low, step)
        # Bisect only after a long level stretch, as a valley may lie just before a plateau's edge.
        if high < math.inf and (low < 16 or lowest < -10 * noise or high < 1.001 * low):
            break
        step = 4 * step if high == math.inf else (low + high) / 2
        rise = around.rise(step * move)
    if lowest < -10 * noise:
        raise _LowerPointFound(around.x + best * move * around.sizes)
    return first


def _is_stationary(around: Neighbourhood) -> bool:
    """Return whether the gradient, or a convex combination of nearby ones, is negligible."""
    objective, n, tolerance = around.objective, around.x.size, around.tolerance
    root_noise, is_given = math.sqrt(objective.relative_noise[0]), objective.has_gradient
    radius = min((100 if is_given else 1e3) * root_noise, 1e-3)
    is_smooth = is_given or around.is_smooth()  # a user's subgradient can be trusted on a kink
    if is_given or (is_smooth and np.isfinite(around.gradient).all()):
        shortest, points, weights = around.gradient, around.gradient[None], np.ones(1)
    else:
        objective.relative_width[0] = root_noise
        shortest, points, weights = around.random_move(), np.empty((0, n)), np.empty(0)
    if len(points) and around.is_small(shortest):
        return True
    # A valley's floor may fall gently for far longer than the variables' sizes, so sampling goes
    # on until the combination is far smaller than a single gradient need be.
    share = 1.0 if is_smooth and n > FEW_VARIABLES else 1e-6
    max_error = tolerance * (10 if is_smooth else 0.1)  # larger errors could cancel by chance
    for _ in range(10 + 4 * n if n <= MAX_KINKED_VARIABLES else FEW_VARIABLES):
        # Either f falls against the combination, or the gradient there will shorten it.
        direction = -shortest / abs(shortest).max()
        while not _search_line(around, radius * direction) <= tolerance:
            radius /= 10
            if radius < 100 * EPSILON:
                return False
        if not is_given:  # move off any kink that the direction runs along
            direction = direction + around.random_move() / 10
        gradient = around.gradient_after(radius * direction, radius / 100, is_smooth)
        if not np.isfinite(gradient).all():
            continue
        error = (around.noise + EPSILON * abs(gradient).sum()) / (radius / 100)
        if not is_given and error > max_error:
            return False
        points, weights = _min_norm_point(np.vstack([points, gradient]), np.append(weights, 0.0))
        shortest = weights @ points
        rounding = 100 * EPSILON * abs(points).sum(axis=1).max()
        if around.is_small(shortest, share) or abs(shortest).sum() <= rounding:
            return around.is_small(shortest)
    return False


def _min_norm_point(points: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the points and weights of a shorter convex combination (Wolfe's minor cycle, 1976)."""
    while True:
        others = np.linalg.lstsq((points[1:] - points[0]).T, -points[0], rcond=None)[0]
        affine = np.append(1 - others.sum(), others)
        if (affine >= 0).all():
            return points, affine
        shares = np.where(affine < 0, weights / (weights - affine), np.inf)
        weights = weights + shares.min() * (affine - weights)
        kept = np.arange(len(points)) != shares.argmin()
        points, weights = points[kept], weights[kept]


def _lanczos(around: Neighbourhood, depth: int, step: float) -> tuple[Floats, Floats, Floats]:
    """Return a Krylov basis, the Hessian times each row, and their direction of least curvature."""
    n, count, least = around.x.size, 0, np.empty(0)
    basis, products, vector = np.empty((depth, n)), np.empty((depth, n)), around.random_move()
    while count < depth:
        basis[count] = vector = vector / norm(vector)
        stride = step / abs(vector).max()
        beside = around.gradient_after(stride * vector, around.width)
        products[count] = vector = (beside - around.gradient) / stride
        if not math.isfinite(norm(vector)):
            break
        count += 1
        rows = basis[:count]
        curvatures, axes = np.linalg.eigh(rows.dot(products[:count].T))
        least = axes[:, 0]
        for _ in range(2):  # one round of Gram-Schmidt leaves too much rounding
            vector = vector - rows.dot(vector).dot(rows)
        # Conjugate gradients on this basis would leave this residual. It cannot shrink along
        # negative curvature, so once it is small, none is left to find.
        if not norm(vector) * abs((axes[-1] / curvatures).dot(axes[0])) > 1e-2 / math.sqrt(n):
            break
    return basis[:count], products[:count], least.dot(basis[:count])


def _search_for_descent(around: Neighbourhood, iteration: int) -> None:
    """Raise _LowerPointFound if f falls despite a small gradient, as on a saddle or a plateau."""
    n = around.x.size
    for sign, rise in zip((1, -1), around.near_rises, strict=True):
        if rise <= around.noise:
            _search_line(around, sign * 1e-3 * around.move)
    if n == 1:  # there is no other direction
        return
    step = max(around.objective.relative_noise[0] ** (1 / 3), 1e-4)
    # Many variables get a fifth as many gradients as the run took, unless it began at the saddle.
    is_thorough = n <= FEW_VARIABLES or iteration < 5
    depth = min(n, FEW_VARIABLES if is_thorough else min(4 + iteration // 5, 100))
    basis, products, direction = _lanczos(around, depth, step)
    if not len(basis):
        return
    direction = 10 * step / abs(direction).max() * direction
    for sign in 1, -1:
        _search_line(around, sign * direction)
    # If a variable's size is far too small, its gradient seems small, but its Newton step is long.
    curvatures = (abs(products) / abs(basis).max(axis=1, keepdims=True)).max(axis=0)
    newton = -around.gradient / np.maximum(curvatures, abs(around.gradient) + UNDERFLOW)
    if (farthest := abs(newton).max()) > step:
        _search_line(around, np.where(abs(newton) > farthest / 10, newton, 0.0))
    # A variable that f does not depend on here may be on a plateau, with a lower f beyond it.
    if (is_flat := curvatures <= 100 * around.noise).any():
        for sign in 1, -1:
            _search_line(around, sign * 1e-3 * is_flat * np.where(around.x < 0, -1, 1))
