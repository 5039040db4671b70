"""The search for the optimum over all rows, and the judgement that it has been found."""

import math

import numpy as np

from .._data import effort
from .._data.compiled import CompiledTable
from .._data.convert import FLOAT32, FLOAT64
from .._kernels import bowl
from .._kernels.bowl import SPREADS, THETA
from .._kernels.conjugate import restart
from .._kernels.segments import Segment
from .._kernels.simd import Floats
from .cycles import TRUSTED_SUMS, Cycles
from .options import Options
from .shortcuts import Shortcut
from .stopping import norm, scale_free_bound

# Slopes, as shares of y's standard deviation. A small one can hide a large gain along a weak
# curvature, so the aim is far below the scale-free test, unless each digit costs large passes.
_TARGET = {FLOAT64: 1e-12, FLOAT32: 5e-10}
_TARGET_ON_LARGE_ROWS = 5e-10
_HIDDEN_SLOPE = 1e-11
_WORST_SLOPE = {FLOAT64: 3e-5, FLOAT32: 1e-3}  # that rounding may leave without a warning

# Errors that the weakest curvature may leave, as such shares too.
_FIT_ERROR, _COEFFICIENT_ERROR = 3e-7, 1e-10
_FEW_COLUMNS = 32  # with no more than these, a cycle is cheap enough to run for its digits
_MOST_CYCLES = 20


class Search(Cycles):
    """`settled` is None until no more can be gained, and then whether this is the optimum."""

    settled: bool | None = None
    _n_cycles = 0

    def __init__(self, table: CompiledTable, options: Options) -> None:
        super().__init__(table, options)
        self.bound = scale_free_bound(table, options)
        self._spread = math.sqrt(table.y_moments()[1]) or self.bound
        self._is_small = table.size <= _FEW_COLUMNS
        self._shortcut = Shortcut(self)
        self._spreads = self.v[SPREADS].copy()
        self._level_spreads()

        share = _TARGET[table.dtype] / (10 if self._is_small else 1)
        if table.covariance is None and table.workspace.effort > effort.TRIFLE:
            share = _TARGET_ON_LARGE_ROWS
        self._target = share * self._spread
        self.begin(self._target)
        self._remember(options.kept("search"))
        if options.tol is not None:
            self.state["tol"] = options.tol
            self.settled = self.meets_tol() or None

    @property
    def has_ended(self) -> bool:
        return self.settled is not None

    def run(self, segment: Segment, records: Floats) -> int:
        """Make some of a segment's updates, as many as fit in a slice. Return the one reached."""
        if self._shortcut.is_due and self.is_running:
            return self._jump(self._shortcut.take(self), segment, records)
        reached = segment.start
        if self.is_running:
            reached, passes = self.advance(segment, records)
            self._shortcut.weigh(self, passes)
        if not self.is_running:
            self._review()
        return reached

    def meets_tol(self) -> bool:
        return self.options.tol is not None and norm(self.evaluation.gradient) <= self.options.tol

    def _level_spreads(self) -> None:
        """Under l2, scale wide data's columns alike for the first cycle.

        The directions that no row spans then share one curvature, l2, and have no gradient.
        Centring on anything but an intercept would spoil that, though sums alone need it.
        """
        table, (l1, l2, *_) = self.table, self.options.penalty
        if l2 and not l1 and table.d > table.m and not self.options.order:
            spreads = self.v[SPREADS, : table.d]
            large = spreads[spreads > 10 * l2]
            if len(large) > table.m:
                self.state["is_uncentred"] = is_uncentred = table.has_rows and not table.ones
                spreads[spreads > (0 if is_uncentred else l2)] = np.median(large)

    def _restore_spreads(self) -> None:
        self.v[SPREADS] = self._spreads
        if self.state["is_uncentred"]:
            self.state["is_uncentred"] = False
            restart(self.v, self.state, None)  # rounding theta needs the pivot

    def _remember(self, search: Floats | None) -> None:
        """Take up an earlier run's direction, if it is one that this gradient would lead to."""
        if search is not None and self.l1 is None:
            z, squares = self.table.pad(search), self.state["squares"]
            if abs((z * self.v[bowl.RESIDUAL]).sum() + squares) < 1e-3 * squares:
                self.aim(z)

    def _jump(self, theta: Floats | None, segment: Segment, records: Floats) -> int:
        """Make a shortcut's answer the next update if it gains, and otherwise take no more."""
        v, state = self.v, self.state
        before, cost, slope = v[THETA].copy(), state["cost"], self.slope
        if theta is not None:
            v[THETA] = theta
            self._restore_spreads()
            self.anchor()
        if theta is None or not (state["cost"] < cost or self.slope < slope / 2):
            v[THETA] = before
            self._shortcut.close()
            self.anchor(rounded=False)
            return segment.start
        if segment.first_record == segment.start:
            records[0, :-1], records[0, -1] = before, cost
        if self.slope <= 2 * state["target"] or self.meets_tol():
            self._review()
        return segment.start + 1

    def _review(self) -> None:
        """End a cycle, and either settle or begin another."""
        table, state, spread = self.table, self.state, self._spread
        status, gain, weakest = state["status"], state["gain"], state["weakest"]
        is_blurred = weakest < TRUSTED_SUMS or status == bowl.FLAT
        is_resolved = self.is_sharpest or table.dtype is FLOAT32 or not is_blurred
        self._restore_spreads()
        self.anchor()
        self._n_cycles += 1
        if self.meets_tol() or not math.isfinite(self.evaluation.cost):
            self.settled = self.meets_tol()
            return

        slope, rounding = self.slope, self.rounding
        is_hidden = status == bowl.FLAT and not table.has_rows and table.dtype is FLOAT64
        if is_hidden and slope > max(_HIDDEN_SLOPE * spread, 4 * rounding):
            self.settled = False  # there is more to gain, along a curvature that sums cannot show
            return
        wanted = min(2 * self._target, spread * _FIT_ERROR * math.sqrt(weakest))
        if self._is_small:
            wanted = min(wanted, spread * _COEFFICIENT_ERROR * weakest)
        if table.dtype is FLOAT32 or weakest > 1e-4:  # theta's own rounding would undo a polish
            wanted = max(wanted, 4 * rounding)
        if self.options.tol is not None:
            wanted = 0.0
        is_polish = self._n_cycles > 1 and status != bowl.REACHED_TOL
        is_spent = is_polish and math.sqrt(2 * abs(gain)) <= max(4 * rounding, 1e-11 * spread)
        is_done = is_resolved and (slope <= wanted or is_spent)
        if is_done or self._n_cycles == _MOST_CYCLES:
            worst = max(_WORST_SLOPE[table.dtype] * math.sqrt(table.y_moments()[1]), self.bound)
            self.settled = slope <= worst and (is_done or 2 * gain <= worst**2)
            return
        if not is_resolved:
            self.use_hessian(on_rows=True)
        state["target"] = wanted / 10
        state["status"] = bowl.RUNNING if slope > state["target"] else bowl.REACHED_TARGET
