"""Smaller problems that give the optimum of wide dense data, each solved by the same kernel."""

import numpy as np

from .._data import effort
from .._data.gram import build_gram, fits_budget, is_affordable
from .._data.memory import MemoryTable
from .._data.workspace import Workspace
from .._kernels import bowl
from .._kernels.conjugate import restart
from .._kernels.layouts import Strided
from .._kernels.segments import Segment
from .._kernels.simd import Floats, aligned_rows, padded
from .cycles import Cycles
from .legs import NO_RECORDS

_WIDE, _LONG = 400, 1000  # the columns and epochs from which a run may take a shortcut
_FIRST_COLUMNS = 64
_LOOSENESS = 0.1  # of the slope over all columns, to which a working set is solved


class Shortcut:
    """Whether a search should take one now: working sets under L1, and otherwise the dual, once."""

    def __init__(self, cycles: Cycles) -> None:
        table = cycles.table
        is_wide = type(table) is MemoryTable and table.d >= max(_WIDE, table.m)
        self._is_open = is_wide and table.covariance is None and cycles.n_epochs >= _LONG
        self.is_due = self._is_open and cycles.l1 is not None

    def weigh(self, cycles: Cycles, passes: float) -> None:
        """Take in a guess at the passes that the search still needs."""
        self.is_due = self._is_open and _dual_pays(cycles, passes)

    def take(self, cycles: Cycles) -> Floats | None:
        if cycles.l1 is not None:
            return solve_working_set(cycles)
        self.close()
        return solve_dual(cycles)

    def close(self) -> None:
        self._is_open = self.is_due = False


def _dual_pays(cycles: Cycles, passes: float) -> bool:
    """Return whether `solve_dual` finds what so many passes would, and sooner."""
    table, options, m = cycles.table, cycles.options, cycles.table.m
    is_same = options.penalty.l2 > 0 or (table.ones and not options.theta0.any())
    if not is_same or table.weights is not None or not is_affordable(2 * m, table.nbytes):
        return False
    solving = effort.gram_matrix(table.d, m) + m * effort.gram_step(m)
    return solving < min(passes, m) * table.workspace.effort


def solve_dual(cycles: Cycles) -> Floats:
    """Return theta = Zᵀa, where (ZZᵀ / m + l2) a = y / m, for Z and y centred if need be.

    Without l2, Z's columns are scaled too, which picks the optimum that the rows would.
    """
    table, l2, target = cycles.table, cycles.options.penalty.l2, cycles.state["target"]
    assert isinstance(table, MemoryTable)
    m, width, y = table.m, padded(table.m), table.y.astype(np.float64)
    squares = None if l2 else cycles.v[bowl.SCALES, : table.d] ** 2
    gram = build_gram([Strided(table.X.T, table.y[:0], 0, squares)], table.n_threads)
    space = Workspace(gram.model, width, table.n_threads)
    v, state = aligned_rows(bowl.N_VECTORS, width), bowl.blank_state()
    v[bowl.SPREADS, :m], v[bowl.DIAGONAL, :m] = 1, l2
    v[bowl.GRADIENT, :m] = (table.ones * table.y_moments()[0] - y) / m
    if table.ones:  # centring takes w @ 1ᵀ + 1 @ wᵀ from ZZᵀ, a difference of two squares
        ones = v[bowl.SPREADS]
        w = space.run(ones)[:width] / m / m
        w -= w.sum() / m / 2 * ones
        size = (np.abs(w).max() or 1.0) ** 0.5
        v[bowl.PLUS], v[bowl.MINUS] = (w / size + [[-size], [size]] * ones) / 2**0.5
    state["factor"], state["flat"] = 1 / m, 1e-15 * gram.diagonal.sum() / m
    state["target"] = target / (m * table.d) ** 0.5
    restart(v, state, None)
    basis, segment = np.empty((m + 1, width)), Segment(0, m, m, 0)
    while state["status"] == bowl.RUNNING:
        space.conjugate(v, state, None, basis, segment, NO_RECORDS, np.inf)

    weights = v[bowl.THETA, :m]
    theta = table.combine_rows(weights - table.ones * weights.mean()).copy()
    if squares is not None:
        theta[: table.d] *= squares
    if table.ones:
        means = table.column_moments()[0][1:]
        theta[table.d] = table.y_moments()[0] - (means * theta[: table.d]).sum()
    return theta


def solve_working_set(cycles: Cycles) -> Floats | None:
    """Return a better theta under L1, from a copy of the columns that are likely to matter.

    Those are the ones in use, and the steepest of the rest. None if they are too many.
    """
    table, options, v, d = cycles.table, cycles.options, cycles.v, cycles.table.d
    in_use = v[bowl.THETA, :d] != 0
    count = _FIRST_COLUMNS + 3 * np.count_nonzero(in_use) // 2
    if 3 * count > d or not fits_budget(count * table.m, table.nbytes):
        return None
    beyond = np.abs(cycles.centred(v[bowl.GRADIENT])) - options.penalty.l1
    slopes = np.where(in_use, np.inf, (beyond * (v[bowl.SCALES] + v[bowl.HELD_SCALES]))[:d])
    columns = np.sort(np.argpartition(slopes, -count)[-count:])
    is_complete = in_use.any() and not (np.delete(slopes, columns) > 0).any()

    kept = np.append(np.arange(d, table.size), columns)
    X = table.X[:, columns]
    some = MemoryTable(X, table.y, bool(table.ones), table.n_threads, table.weights)
    inner = Cycles(some, options._replace(theta0=v[bowl.THETA, kept], tol=None))
    inner.begin(cycles.state["target"] if is_complete else _LOOSENESS * cycles.slope)
    inner.finish()
    theta = np.zeros(table.width)
    theta[kept] = inner.theta
    return theta
