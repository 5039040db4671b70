"""Smaller problems that give the optimum of wide dense data, each solved by the same kernel."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from .._data import effort
from .._data.gram import build_gram, fits_budget, is_affordable
from .._data.memory import MemoryTable
from .._data.workspace import Workspace
from .._kernels import bowl
from .._kernels.batch import Segment
from .._kernels.conjugate import restart, run_conjugate
from .._kernels.rows import Strided
from .._kernels.simd import Floats, aligned_zeros, padded
from .._kernels.team import run_team

if TYPE_CHECKING:
    from .optimum import Search

_FIRST_COLUMNS = 64
_LOOSENESS = 0.1  # of the slope outside a working set, to which the inside is solved


def dual_effort(table: MemoryTable) -> float:
    """Return the nanoseconds of `solve_dual`, or inf where it does not apply."""
    if table.weights is not None or not is_affordable(2 * table.m, table.X):
        return np.inf
    return effort.gram_matrix(table.d, table.m) + table.m * effort.gram_step(table.m)


def solve_dual(table: MemoryTable, l2: float, scales: Floats, target: float) -> Floats:
    """Return theta = Zᵀa, where (ZZᵀ / m + l2) a = y / m, for Z and y centred if need be.

    Without l2, Z has its columns times `scales`, which picks the optimum that rows would.
    """
    m, width, y = table.m, padded(table.m), table.y.astype(np.float64)
    squares = None if l2 else scales * scales
    gram = build_gram([Strided(table.X.T, table.y[:0], 0, squares)], table.n_threads)
    space = Workspace(gram.model, width, table.n_threads)
    v, state = aligned_zeros(bowl.N_VECTORS * width).reshape(-1, width), bowl.blank_state()
    v[bowl.SPREADS, :m], v[bowl.DIAGONAL, :m] = 1, l2
    v[bowl.GRADIENT, :m] = (table.ones * table.y_moments()[0] - y) / m
    if table.ones:  # centring takes w @ 1ᵀ + 1 @ wᵀ from ZZᵀ, a difference of two squares
        ones = v[bowl.SPREADS]
        w = space.run(ones)[:width] / m / m
        w -= w.sum() / m / 2 * ones
        size = (np.abs(w).max() or 1.0) ** 0.5
        v[bowl.PLUS], v[bowl.MINUS] = (w / size + [[-size], [size]] * ones) / 2**0.5
    trace = gram.diagonal.sum() / m
    state["factor"], state["flat"], state["target"] = (
        1 / m,
        1e-15 * trace,
        target / (m * table.d) ** 0.5,
    )
    restart(v, state, None)
    basis, segment = np.empty((m + 1, width)), Segment(0, m, m, 0)
    while state["status"] == bowl.RUNNING:
        state["most_products"] += 1 + int(effort.SLICE / space.effort)
        run = space.model, v, state, None, basis, segment, np.zeros((0, 0))
        run_team(space.workers(m), run_conjugate, *run, space.sums, space.scratch)

    weights = v[bowl.THETA, :m]
    theta = table.combine_rows(weights - table.ones * weights.mean()).copy()
    if squares is not None:
        theta[: table.d] *= squares
    if table.ones:
        means = table.column_moments()[0][1:]
        theta[table.d] = table.y_moments()[0] - (means * theta[: table.d]).sum()
    return theta


def solve_working_set(search: "Search", begin: Callable[..., "Search"]) -> Floats | None:
    """Return a better theta under L1, from a copy of the columns that are likely to matter.

    Those are the ones in use, and the steepest of the rest. None if they are too many.
    """
    table, v, d = search.table, search.v, search.table.d
    in_use = v[bowl.THETA, :d] != 0
    scales = v[bowl.SCALES] + v[bowl.HELD_SCALES]
    centred = v[bowl.GRADIENT] - v[bowl.CENTRES] * v[bowl.GRADIENT, search.state["pivot"]]
    excess = np.where(in_use, np.inf, ((np.abs(centred) - search.options.penalty.l1) * scales)[:d])
    count = _FIRST_COLUMNS + 3 * np.count_nonzero(in_use) // 2
    if 3 * count > d or not fits_budget(count * table.m, table.X):
        return None
    columns = np.sort(np.argpartition(excess, -count)[-count:])
    outside = np.delete(excess, columns) > 0

    kept = np.append(np.arange(d, table.size), columns)
    some = MemoryTable(
        table.X[:, columns], table.y, bool(table.ones), table.n_threads, table.weights
    )
    inner = begin(some, search.options._replace(theta0=v[bowl.THETA, kept], tol=None))
    is_complete = in_use.any() and not outside.any()
    inner.follow_to(search.state["target"] if is_complete else _LOOSENESS * search.slope)
    theta = np.zeros(table.width)
    theta[kept] = inner.theta
    return theta
