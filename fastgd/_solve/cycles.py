"""Cycles of conjugate gradients on a table: the Python side of the kernels of "auto".

A cycle starts at an anchor, whose gradient comes from the rows themselves, and follows the
cheapest Hessian until its own, updated gradient reaches a target.
"""

import math

import numpy as np

from .._data import effort
from .._data.compiled import CompiledTable
from .._data.convert import FLOAT32, FLOAT64, Array
from .._data.gram import fits_budget
from .._data.table import LARGEST_VALUE, SMALLEST_VALUE, Evaluation
from .._kernels import bowl
from .._kernels.bowl import CENTRES, GRADIENT, MEANS, PROBE, SCALES, SEARCH, SPREADS, THETA
from .._kernels.conjugate import restart
from .._kernels.rows import CACHED_BYTES
from .._kernels.segments import Segment
from .._kernels.simd import Floats, aligned_rows
from .legs import NO_RECORDS
from .options import AUTO_BUDGET_UPDATES, Options
from .stopping import EPSILON, norm, real_variances

# Curvatures of standardised columns that are rounding. A deeper optimum than float32's
# would not survive rounding theta.
_FLAT_SUMS, _FLAT_ROWS, _FLAT_FLOAT32 = 1e-14, 1e-24, 1e-11
TRUSTED_SUMS = 1e-11  # the least curvature that is left to a covariance

# Passes: at this cost a covariance is built without trying the rows first.
_CHEAP_DENSE, _CHEAP_SPARSE = 40, 32


class Cycles:
    """`v` and `state` are the kernels'. Vectors are padded, except `theta`."""

    evaluation: Evaluation  # at the last anchor
    anchored: Array | None = None  # theta there

    def __init__(self, table: CompiledTable, options: Options) -> None:
        self.table, self.options = table, options
        self.v = aligned_rows(bowl.N_VECTORS, table.width)
        self.state = bowl.blank_state()
        self.state["l2"], self.state["grain"] = options.penalty.l2, (2 * EPSILON[table.dtype]) ** 2
        self.l1 = None
        if options.penalty.l1:
            self.l1 = np.zeros(table.width)
            self.l1[: table.d] = options.penalty.l1
        self.n_epochs = (options.length - options.start) / options.per_epoch
        # Dense sums give the columns' moments too. Sparse ones are built on one thread.
        if table.is_sparse:
            passes = min(_CHEAP_SPARSE, table.size / 2 + 2)
        else:
            passes = min(_CHEAP_DENSE, table.size + 12)
        self.try_covariance(min(passes, self.n_epochs + 2), effort.TRIFLE)
        self._measure_columns()
        self.use_hessian(on_rows=False)

        # Keep residuals orthogonal if all of them would fit, and cost little beside products.
        items = min(table.size, table.m + 1) * table.width
        is_kept = items / 50 <= max(self.workspace.effort, 2e3) and fits_budget(items, table.nbytes)
        self.basis = aligned_rows(min(table.size, 32) * is_kept, table.width)

    @property
    def theta(self) -> Array:
        return self.table.unpad(self.v[THETA]).copy()

    @property
    def slope(self) -> float:
        """The norm of the standardised gradient."""
        return math.sqrt(self.state["squares"] + self.state["held_squares"])

    @property
    def rounding(self) -> float:
        """How finely theta's dtype can state the predictions."""
        return EPSILON[self.table.dtype] * norm(self.v[THETA] * self.sizes)

    @property
    def is_running(self) -> bool:
        return self.state["status"] == bowl.RUNNING

    @property
    def has_ended(self) -> bool:
        return not self.is_running

    def begin(self, target: float) -> None:
        """Start the first cycle from `theta0`, with 0 for any column of zeros."""
        table, options, v = self.table, self.options, self.v
        self.state["target"] = target
        v[THETA] = table.pad(options.theta0) * (self.sizes > 0)
        if options.tol is None and not options.theta0.any():
            self._begin_at_best_constant()
        else:
            self.anchor(rounded=False)
        self.look = 3, 0, self.slope  # the count of products at the next look and the last

    def advance(self, segment: Segment, records: Floats) -> tuple[int, float]:
        """Make as many of a segment's updates as fit in a slice.

        Return the one reached and, now and then, a guess at the passes over the rows to come.
        """
        state, passes = self.state, 0.0
        if 0 < len(self.basis) <= state["n_steps"]:
            full, self.basis = self.basis, aligned_rows(2 * len(self.basis), self.table.width)
            self.basis[: len(full)] = full
        reached = self._call(
            segment, records, self.basis, self.look[0] if self.may_switch else np.inf
        )
        if self.may_switch and self.is_running and state["n_products"] >= self.look[0]:
            passes = self._guess_passes()
            self.try_covariance(passes)
            if passes and self.table.covariance is not None:
                self.use_hessian(on_rows=False)
        return reached, passes

    def run(self, segment: Segment, records: Floats) -> int:
        return self.advance(segment, records)[0]

    def finish(self) -> None:
        """Go on to the end, recording nothing."""
        made, most = 0, AUTO_BUDGET_UPDATES
        while not self.has_ended and made < most:
            made = self.run(Segment(made, most, most, 0), NO_RECORDS)

    def step_along(self, z: Floats) -> bool:
        """Move to the lowest cost along a standardised direction. Return whether none crossed 0."""
        state, before = self.state, int(self.state["n_products"])
        self.aim(z)
        state["is_careful"], state["status"] = True, bowl.RUNNING
        reached = 0
        while not reached and self.is_running and state["n_products"] < before + 8:
            reached = self._call(Segment(0, 1, 1, 0), NO_RECORDS, self.basis[:0], before + 8)
        return bool(reached) and state["n_products"] == before + 1 and state["n_steps"] == 1

    def aim(self, z: Floats) -> None:
        self.v[SEARCH], self.v[PROBE] = z, self.to_moves(z)

    def anchor(self, rounded: bool = True) -> None:
        """Restart from theta's true gradient, after rounding it as it would be returned."""
        table, theta = self.table, self.v[THETA]
        if rounded and table.dtype is FLOAT32:
            pivot = self.state["pivot"]
            if theta[pivot]:  # it takes up what the others' rounding adds to the mean
                theta[pivot] -= ((theta.astype(FLOAT32) - theta) * self.v[CENTRES]).sum()
            theta[:] = theta.astype(FLOAT32)
        if self.anchored is None or (self.theta != self.anchored).any():
            self.anchored = self.theta
            self.smooth = table.evaluate(self.anchored)
            self.evaluation = self.options.penalty.add_to(self.smooth, self.anchored)
        residual = math.sqrt(2 * self.smooth.cost)
        self._restart(self.evaluation.cost, table.pad(self.smooth.gradient), residual)

    def to_moves(self, z: Floats, scales: Floats | None = None) -> Floats:
        """Return the moves of theta that standardised ones, (width,) or (k, width), stand for."""
        moves = z * (self.v[SCALES] if scales is None else scales)
        moves[..., self.state["pivot"]] -= (moves * self.v[CENTRES]).sum(axis=-1)
        return moves

    def centred(self, gradient: Floats) -> Floats:
        return gradient - self.v[CENTRES] * gradient[self.state["pivot"]]

    def curve(self, z: Floats) -> Floats:
        """Return the standardised Hessian times z, as if L1 held nothing at 0."""
        v, scales = self.v, self.v[SCALES] + self.v[bowl.HELD_SCALES]
        move = self.to_moves(z, scales)
        product = self.workspace.run(move)[: len(z)] * self.state["factor"]
        for sign, vector in (-1, v[bowl.MINUS]), (1, v[bowl.PLUS]):
            product += sign * (vector * move).sum() * vector
        return scales * self.centred(product + v[bowl.DIAGONAL] * move)

    def try_covariance(self, passes: float, trifle: float = 0.0) -> None:
        """Build the covariance if that costs a trifle, or less than it saves on so many passes."""
        table = self.table
        if table.covariance is None:
            building, multiplying = table.covariance_effort()
            saving = table.workspace.effort - multiplying
            if building <= passes * saving or (building < trifle and table.size <= table.m):
                table.build_covariance()

    def use_hessian(self, on_rows: bool) -> None:
        table, v, state = self.table, self.v, self.state
        self.workspace, state["factor"], is_rows, *terms = table.hessian(on_rows)
        v[bowl.DIAGONAL], v[bowl.PLUS], v[bowl.MINUS] = terms
        if self.options.penalty.l2:
            v[bowl.DIAGONAL, : table.d] += self.options.penalty.l2
        flat = _FLAT_FLOAT32 if table.dtype is FLOAT32 else _FLAT_ROWS if is_rows else _FLAT_SUMS
        state["is_rows"], state["flat"] = is_rows, flat
        self.may_switch, self.is_sharpest = is_rows and not on_rows, is_rows or on_rows

    def _call(self, segment: Segment, records: Floats, basis: Floats, most: float) -> int:
        return self.workspace.conjugate(self.v, self.state, self.l1, basis, segment, records, most)

    def _restart(self, cost: float, gradient: Floats, residual: float) -> None:
        """`residual` is the size of what the gradient's sums multiplied the raw columns by."""
        v, state, l2, d = self.v, self.state, self.options.penalty.l2, self.table.d
        v[GRADIENT] = gradient
        if l2:
            v[GRADIENT, :d] += l2 * v[THETA, :d]
        state["cost"], state["gain"], state["patience"] = cost, 0.0, 1.0
        state["noise"] = EPSILON[FLOAT64] * residual
        restart(v, state, self.l1)

    def _measure_columns(self) -> None:
        table, v = self.table, self.v
        (means, variances), (y_mean, y_variance) = table.column_moments(), table.y_moments()
        squares, y_square = means * means + variances, y_mean * y_mean + y_variance
        if not squares.max() + y_square < LARGEST_VALUE**2:
            table.require_sound()
        if min(squares.min(), y_square) < SMALLEST_VALUE**2:
            table.require_zeros(squares < SMALLEST_VALUE**2, y_square < SMALLEST_VALUE**2)
        columns = means, real_variances(means, variances, table.dtype), np.sqrt(squares)
        v[MEANS], v[SPREADS], self.sizes = table.pad(np.array(columns))
        if self.options.penalty.l2:
            v[SPREADS, : table.d] += self.options.penalty.l2 * (self.sizes[: table.d] > 0)

    def _begin_at_best_constant(self) -> None:
        """Fit y's mean at once, or its rounding would swamp the gradient of the slopes."""
        table, v = self.table, self.v
        y_mean, y_variance = table.y_moments()
        if table.ones or (not self.options.penalty.is_used and table.constant_column() is not None):
            pivot = np.flatnonzero((v[SPREADS] == 0) & (v[MEANS] != 0))[-1]
            v[THETA, pivot], y_mean = y_mean / v[MEANS, pivot], 0.0
        if table.covariance is None:
            self.anchor(rounded=False)
        else:
            gradient = -table.covariance.cross - y_mean * v[MEANS]
            self._restart((y_variance + y_mean * y_mean) / 2, gradient, abs(y_mean))

    def _guess_passes(self) -> float:
        """Guess from the last passes' pace, at counts that grow by two thirds."""
        count, before, earlier = self.look
        self.look = count * 5 // 3, count, self.slope
        if self.state["weakest"] < TRUSTED_SUMS:
            return 0.0
        pace = np.log(earlier / np.float64(self.slope)) / (count - before)
        to_go = np.log(self.slope / self.state["target"]) / max(pace, 1e-3)
        if self.l1 is None:  # with it, an update can take many
            to_go = min(to_go, self.n_epochs - count)
        # Dense passes take longer than their estimate out of the cache, and the pace slows.
        table = self.table
        factor = table.dtype.itemsize / 3 if table.nbytes > CACHED_BYTES else 1.5
        factor = 1 if table.is_sparse else factor
        return max(min(to_go, 8 * count), count / 2) * factor
