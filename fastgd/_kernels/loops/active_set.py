"""The lasso on a Gram matrix, for one penalty after another, by an active-set method.

    minimise  theta @ gram @ theta / 2 - cross @ theta + l1 * ‖theta‖₁ + l2 / 2 * ‖theta‖²

Each step solves for the active coefficients with their signs fixed, and stops where the first
reaches 0, which drops it. After a whole step, those that most violate optimality are added. This
is feature-sign search, or under `positive` the method of Lawson and Hanson. A Cholesky factor of
the active columns is updated as they change, so ill conditioning does not add to the steps.
"""

import math
from typing import NamedTuple

import numpy as np

from ..passes.sweeps import NO_HINT, add_rows
from ..runtime.access import indices, load, look_up, store, take
from ..runtime.jit import inline, kernel, outline
from ..runtime.simd import LANES, Floats, Integers, fma, keep_first, padded
from ..runtime.vectors import add_scaled, dot, fill

# A dependent column gets this share of its square as its pivot. The next step then runs along the
# tie until some coefficient reaches 0.
_LEAST_PIVOT = 1e-14
_ROUNDING = 1e-13  # of a gradient, relative to its terms
_MOST_IDLE_ROUNDS = 4


class ActiveSet(NamedTuple):
    """For n columns, vectors and rows have padded(n) + LANES items, which start as zeros."""

    gram: Floats  # (n, ...)
    cross: Floats
    sizes: Floats  # each column's root mean square, or 0 to leave it out
    theta: Floats
    gradient: Floats  # without the penalties
    scores: Floats
    # The rest are in the order of `columns`.
    columns: Integers
    signs: Floats
    residuals: Floats  # the gradient with the penalties
    step: Floats
    factor: Floats  # (n, ...): the upper Cholesky factor, without its diagonal
    diagonal: Floats


@outline
def _factorise(state: ActiveSet, count: int, l2: float) -> bool:
    """Return whether the active columns are independent. If not, it stops short."""
    factor, columns, end = state.factor, state.columns, padded(count)
    for i in range(count):
        row, own, low = factor[i], state.gram[columns[i]], i & -LANES
        for c in range(np.uint64(i), np.uint64(count)):
            row[c] = own[np.uint64(columns[c])]
        fill(state.step[low:], end - low, 0.0)
        for first in range(0, i, LANES):
            tile = indices(LANES, first, 1, i - first)
            weights = keep_first(i - first, take(factor, tile, i))
            add_rows(
                factor, tile, (low, end - low, end), 0, weights, state.step[low:], (tile, NO_HINT)
            )
        pivot = row[i] + l2 - state.step[i]
        if not pivot > _LEAST_PIVOT * row[i]:
            row[i] = 0.0
            return False
        state.diagonal[i] = math.sqrt(pivot)
        row[i], inverse = 0.0, 1 / state.diagonal[i]
        for c in range(np.uint64(i + 1), np.uint64(count)):
            row[c] = (row[c] - state.step[c]) * inverse
    return True


@outline
def _solve_lower(state: ActiveSet, count: int) -> None:
    """Replace `step` with factor⁻ᵀ @ step."""
    x = state.step
    for i in range(count):
        value, low = x[i] / state.diagonal[i], i & -LANES
        add_scaled(x[low:], count - low, -value, state.factor[i][low:])
        x[i] = value
    store(x, count, 0.0)


@inline
def _solve_upper(state: ActiveSet, count: int) -> None:
    x, end = state.step, padded(count)
    for i in range(count - 1, -1, -1):
        low = i & -LANES
        x[i] = (x[i] - dot(x[low:end], state.factor[i][low:])) / state.diagonal[i]


@inline
def _add(state: ActiveSet, count: int, j: int, l1: float, l2: float) -> bool:
    """Make column j active, and return whether it is independent of the others."""
    own, x = state.gram[j], state.step
    for i in range(count):
        x[i] = own[np.uint64(state.columns[i])]
    _solve_lower(state, count)
    for i in range(count):
        state.factor[i, count] = x[i]
    pivot, least = own[j] + l2 - dot(x[: padded(count)], x), _LEAST_PIVOT * own[j]
    state.diagonal[count], state.columns[count] = math.sqrt(max(pivot, least)), j
    state.signs[count] = -1.0 if state.gradient[j] > 0 else 1.0
    state.residuals[count] = state.gradient[j] + l1 * state.signs[count]
    return pivot > 1e3 * least


@outline
def _drop(state: ActiveSet, count: int, k: int) -> None:
    """Remove the k-th active column. Givens rotations merge its row into the later ones."""
    factor, carried = state.factor, state.step
    for i in range(k + 1):
        row, out = factor[i], carried if i == k else factor[i]
        for c in range(k, count - 1, LANES):
            store(out, c, load(row, c + 1))
    for i in range(k, count - 1):
        low = i & -LANES
        root = math.sqrt(state.diagonal[i + 1] ** 2 + carried[i] ** 2)
        cosine, sine = state.diagonal[i + 1] / root, carried[i] / root
        for c in range(low, i + 1):
            carried[c] = 0.0
        for c in range(low, count - 1, LANES):
            below, other = load(factor[i + 1], c + 1), load(carried, c)
            store(factor[i], c, fma(cosine, below, other * sine))
            store(carried, c, fma(cosine, other, below * -sine))
        state.diagonal[i], state.columns[i] = root, state.columns[i + 1]
        state.signs[i], state.residuals[i] = state.signs[i + 1], state.residuals[i + 1]


@inline
def _descend(state: ActiveSet, count: int) -> int:
    """Step to the optimum of the active columns that keep their signs. Return how many do."""
    theta, columns, x = state.theta, state.columns, state.step
    while count:
        for i in range(count):
            x[i] = -state.residuals[i]
        _solve_lower(state, count)
        _solve_upper(state, count)
        length, first = 1.0, -1
        for i in range(count):
            if state.signs[i] * (theta[columns[i]] + length * x[i]) < 0:
                length, first = -theta[columns[i]] / x[i], i
        for i in range(count):
            sign = state.signs[i]
            theta[columns[i]] = sign * max(0.0, sign * (theta[columns[i]] + length * x[i])) + 0.0
            state.residuals[i] *= 1 - length
        if first < 0:
            break
        theta[columns[first]] = 0.0
        _drop(state, count, first)
        count -= 1
    return count


@outline
def _find_gradient(state: ActiveSet, count: int) -> None:
    width, gradient = padded(len(state.gram)), state.gradient
    for j in range(0, width, LANES):
        store(gradient, j, -load(state.cross, j))
    for first in range(0, count, LANES):
        tile = look_up(state.columns, indices(LANES, first, 1, count - first))
        weights = keep_first(count - first, take(state.theta, tile, 0))
        add_rows(state.gram, tile, (0, width, width), 0, weights, gradient, (tile, NO_HINT))


@outline
def _measure(
    state: ActiveSet, count: int, l1: float, l2: float, positive: bool
) -> tuple[float, float, float, float]:
    """Set `residuals`, and the others' `scores`. Both count relative to the columns' sizes.

    Return the largest of each, the cost, and the sum of the sizes of the predictions' terms.
    """
    worst = best = cost = terms = 0.0
    for j in range(len(state.gram)):
        pull = -state.gradient[j] if positive else abs(state.gradient[j])
        state.scores[j] = (pull - l1) / state.sizes[j] if state.sizes[j] else 0.0
    for i in range(count):
        j = state.columns[i]
        value, size = state.theta[j], state.sizes[j]
        state.residuals[i] = state.gradient[j] + l2 * value + l1 * state.signs[i]
        state.scores[j], terms = 0.0, terms + abs(value) * size
        worst = max(worst, abs(state.residuals[i]) / (size + l2 / size))
        cost += value * (state.residuals[i] - state.cross[j] + l1 * state.signs[i]) / 2
    for j in range(len(state.gram)):
        best = max(best, state.scores[j])
    return worst, best, cost, terms


@inline
def _add_violators(state: ActiveSet, count: int, l1: float, l2: float, least: float) -> int:
    for _ in range(4 + count // 8):
        j = 0
        for other in range(len(state.gram)):
            j = other if state.scores[other] > state.scores[j] else j
        if not state.scores[j] > least:
            break
        state.scores[j], count = 0.0, count + 1
        if not _add(state, count - 1, j, l1, l2):
            break
    return count


@kernel
def solve_each(
    state: ActiveSet, l1s: Floats, l2s: Floats, positive: bool, y_size: float, out: Floats
) -> None:
    """Start from `state.theta`, and set each row of `out` to the optimum for an l1 and l2.

    A row's last item is the largest violation of optimality that is left, relative to its terms.
    """
    n, count = len(state.gram), 0
    for j in range(n):
        if state.theta[j]:
            state.columns[count], state.signs[count] = j, 1.0 if state.theta[j] > 0 else -1.0
            count += 1
    _find_gradient(state, count)
    for point in range(len(out)):
        l1, l2, lowest, n_idle, has_stepped = l1s[point], l2s[point], math.inf, 0, False
        if (point == 0 or l2 != l2s[point - 1]) and not _factorise(state, count, l2):
            fill(state.theta, n, 0.0)  # adding columns one by one resolves their ties
            count = 0
            _find_gradient(state, count)
        worst = best = terms = 0.0
        for rounds_left in range(100 + 10 * n, -1, -1):
            worst, best, cost, terms = _measure(state, count, l1, l2, positive)
            rounding = _ROUNDING * (terms + y_size)
            lowest, n_idle = (cost, 0) if cost < lowest else (lowest, n_idle + 1)
            if not max(worst, best) > rounding or n_idle > _MOST_IDLE_ROUNDS or not rounds_left:
                break
            if has_stepped or worst <= rounding:
                count = _add_violators(state, count, l1, l2, rounding)
            count, has_stepped = _descend(state, count), True
            _find_gradient(state, count)
        for j in range(n):
            out[point, j] = state.theta[j]
        out[point, n] = max(worst, best) / (terms + y_size + 1e-300)
