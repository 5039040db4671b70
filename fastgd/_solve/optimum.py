"""The search for the optimum over all rows, and the judgement that it has been found.

It runs in cycles. Each starts at an anchor, whose gradient comes from the rows themselves,
and follows conjugate gradients on the cheapest Hessian that resolves the curvatures it meets.
"""

import math

import numpy as np

from .._data import effort
from .._data.compiled import CompiledTable
from .._data.convert import FLOAT32, FLOAT64
from .._data.gram import fits_budget
from .._data.memory import MemoryTable
from .._data.table import LARGEST_VALUE, SMALLEST_VALUE, Evaluation
from .._kernels import bowl
from .._kernels.batch import Segment
from .._kernels.bowl import CENTRES, GRADIENT, MEANS, PROBE, RESIDUAL, SCALES, SEARCH, THETA
from .._kernels.conjugate import restart, run_conjugate
from .._kernels.simd import Floats, aligned_zeros
from .._kernels.team import run_team
from .options import AUTO_BUDGET_UPDATES, THETA_LIMIT, Options
from .shortcuts import dual_effort, solve_dual, solve_working_set
from .stopping import norm, real_variances, scale_free_bound

_EPSILON = {dtype: float(np.finfo(dtype).eps) for dtype in (FLOAT32, FLOAT64)}

# Shares of y's standard deviation. A small gradient can hide a large gain along a weak
# curvature, so the first cycle aims far below the scale-free test.
_TARGET = {FLOAT64: 1e-12, FLOAT32: 1e-9}
_TARGET_ON_LARGE_ROWS = 5e-10
_FEW_COLUMNS = 32  # with no more than these, polishing is cheap enough to do for its digits
_COEFFICIENT_ERROR = 1e-10
_FIT_ERROR = 3e-7
_WORST_SLOPE = {FLOAT64: 3e-5, FLOAT32: 1e-3}  # that rounding may leave without a warning

# Curvatures of standardised columns that are rounding. A deeper optimum than float32's
# would not survive rounding theta.
_FLAT_SUMS, _FLAT_ROWS, _FLAT_FLOAT32 = 1e-14, 1e-24, 1e-11
_TRUSTED_SUMS = 1e-11

_CHEAP_COVARIANCE = 32  # passes
_MOST_CYCLES = 20
_WIDE, _LONG = 400, 1000  # the columns and epochs from which a run may take a shortcut
NO_RECORDS = np.zeros((0, 0))


class Search:
    """`settled` is None until no more can be gained, and then whether this is the optimum."""

    settled: bool | None = None
    evaluation: Evaluation  # at the last anchor
    is_dual_due, is_reviewed = False, True

    def __init__(self, table: CompiledTable, options: Options) -> None:
        self.table, self.options = table, options
        self.v = v = aligned_zeros(bowl.N_VECTORS * table.width).reshape(-1, table.width)
        self.state = state = bowl.blank_state()
        self.l1 = None
        if options.penalty.l1:
            self.l1 = np.zeros(table.width)
            self.l1[: table.d] = options.penalty.l1

        passes = (options.length - options.start) / options.per_epoch + 2
        self._try_covariance(min(_CHEAP_COVARIANCE, passes), effort.HAND_OFF)
        self._measure_columns()
        self.bound = scale_free_bound(table, options)
        self.spread = math.sqrt(table.y_moments()[1]) or self.bound
        self.is_small = table.size <= _FEW_COLUMNS
        self.n_cycles = 0
        if options.tol is not None:
            state["tol"] = options.tol
        state["grain"] = (2 * _EPSILON[table.dtype]) ** 2
        state["l2"] = options.penalty.l2
        self._use_hessian(on_rows=False)
        self.basis = np.empty((0, table.width))
        self._plan_basis()
        self._set_target()
        self.may_jump = type(table) is MemoryTable and table.d >= max(_WIDE, table.m)
        self.may_jump &= options.length - options.start >= _LONG * options.per_epoch
        self.spreads = v[bowl.SPREADS].copy()
        self._level_spreads()

        v[THETA] = table.pad(options.theta0) * (self.sizes > 0)
        if options.tol is None and not options.theta0.any():
            self._start_from_best_constant()
        else:
            self.anchor(rounded=False)
            self._remember(options.kept("search"))
            if options.tol is not None and norm(self.evaluation.gradient) <= options.tol:
                self.settled = True
        self.checkpoint = 3, 0, self.slope  # when to look again, and the last look

    @property
    def theta(self) -> Floats:
        return self.table.unpad(self.v[THETA]).copy()

    @property
    def slope(self) -> float:
        """The norm of the standardised gradient."""
        return math.sqrt(self.state["squares"] + self.state["held_squares"])

    @property
    def rounding(self) -> float:
        """How finely theta's dtype can state the predictions."""
        return _EPSILON[self.table.dtype] * norm(self.v[THETA] * self.sizes)

    def to_moves(self, z: Floats) -> Floats:
        """Return the moves of theta that standardised ones, (width,) or (k, width), stand for."""
        moves = z * self.v[SCALES]
        moves[..., self.state["pivot"]] -= (moves * self.v[CENTRES]).sum(axis=-1)
        return moves

    def to_standard(self, gradient: Floats) -> Floats:
        return self.v[SCALES] * (gradient - self.v[CENTRES] * gradient[self.state["pivot"]])

    def curve_all(self, z: Floats) -> Floats:
        """Return the standardised Hessian times z, as if L1 held nothing still."""
        v, scales = self.v, self.v[SCALES].copy()
        v[SCALES] += v[bowl.HELD_SCALES]
        move = self.to_moves(z)
        product = (
            self.workspace.run(move)[: len(z)] * self.state["factor"] + v[bowl.DIAGONAL] * move
        )
        for sign, vector in (-1, v[bowl.MINUS]), (1, v[bowl.PLUS]):
            product += sign * (vector * move).sum() * vector
        product, v[SCALES] = self.to_standard(product), scales
        return product

    def run(self, segment: Segment, records: Floats) -> int:
        """Make some of a segment's updates, as many as fit in a slice. Return the one reached."""
        state, n_products = self.state, int(self.state["n_products"])
        if self.is_dual_due:
            self.is_dual_due = self.may_jump = False
            scales, l2 = self.v[SCALES, : self.table.d], self.options.penalty.l2
            return self._jump(solve_dual(self.table, l2, scales, state["target"]), segment, records)
        if self.may_jump and self.l1 is not None and state["status"] == bowl.RUNNING:
            return self._jump(solve_working_set(self, Search), segment, records)
        most = n_products + 1 + int(effort.SLICE / self.workspace.effort)
        state["most_products"] = min(most, self.checkpoint[0]) if self.may_switch else most
        if 0 < len(self.basis) <= state["n_steps"]:
            self.basis = np.vstack([self.basis, np.empty_like(self.basis)])
        reached = segment.start
        if state["status"] == bowl.RUNNING:
            reached = self._call(segment, records, self.basis)
        if state["status"] != bowl.RUNNING and not self.is_reviewed:
            self.settled = False
        elif state["status"] != bowl.RUNNING:
            self._review()
        elif self.may_switch and state["n_products"] >= self.checkpoint[0]:
            passes = self._guess_passes()
            self._try_covariance(passes)
            if self.table.covariance is not None:
                self._use_hessian(on_rows=False)
            elif self._wants_dual(passes):
                self.may_switch, self.is_dual_due = False, True
        return reached

    def follow_to(self, target: float) -> None:
        """Run the first cycle alone, to a slope of `target`."""
        self.state["target"], self.is_reviewed = target, False
        self.finish(AUTO_BUDGET_UPDATES)

    def step_along(self, z: Floats) -> bool:
        """Move to the lowest cost along a standardised direction. Return whether one search did."""
        v, state, before = self.v, self.state, int(self.state["n_products"])
        v[SEARCH], v[PROBE] = z, self.to_moves(z)
        state["is_careful"], state["status"] = True, bowl.RUNNING
        state["most_products"] = before + 8
        reached = self._call(Segment(0, 1, 1, 0), NO_RECORDS, self.basis[:0])
        return bool(reached) and state["n_products"] == before + 1 and state["n_steps"] == 1

    def finish(self, most_updates: int) -> None:
        made = 0
        while self.settled is None and made < most_updates:
            made = self.run(Segment(made, most_updates, most_updates, 0), NO_RECORDS)

    def anchor(self, rounded: bool = True) -> None:
        """Restart from theta's true gradient, after rounding it as it would be returned."""
        table, v = self.table, self.v
        if rounded and table.dtype is FLOAT32:
            error = v[THETA].astype(FLOAT32) - v[THETA]
            pivot = self.state["pivot"]
            if v[THETA, pivot]:  # it takes up what the others' rounding adds to the mean
                v[THETA, pivot] -= (error * v[CENTRES]).sum()
            v[THETA] = v[THETA].astype(FLOAT32)
        self.anchored = theta = self.theta
        smooth = table.evaluate(theta)
        self.evaluation = self.options.penalty.add_to(smooth, theta)
        self._restart(self.evaluation.cost, table.pad(smooth.gradient), math.sqrt(2 * smooth.cost))

    def _restart(self, cost: float, gradient: Floats, residual: float) -> None:
        """`residual` is the size of what the gradient's sums multiplied the raw columns by."""
        v, state, l2, d = self.v, self.state, self.options.penalty.l2, self.table.d
        v[GRADIENT] = gradient
        if l2:
            v[GRADIENT, :d] += l2 * v[THETA, :d]
        state["cost"], state["gain"], state["patience"] = cost, 0.0, 1.0
        restart(v, state, self.l1)
        state["noise"] = _EPSILON[FLOAT64] * residual

    def _call(self, segment: Segment, records: Floats, basis: Floats) -> int:
        space, state = self.workspace, self.state
        count = min(segment.stop - segment.start, state["most_products"] - state["n_products"])
        n_workers = space.workers(min(count, self.table.size))
        run = space.model, self.v, state, self.l1, basis, segment, records
        return run_team(n_workers, run_conjugate, *run, space.sums, space.scratch)

    def _measure_columns(self) -> None:
        table, v = self.table, self.v
        means, variances = table.column_moments()
        squares, (y_mean, y_variance) = means * means + variances, table.y_moments()
        y_square = y_mean * y_mean + y_variance
        if not squares.max() + y_square < LARGEST_VALUE**2:
            table.require_sound()
        if min(squares.min(), y_square) < SMALLEST_VALUE**2:
            table.require_zeros(squares < SMALLEST_VALUE**2, y_square < SMALLEST_VALUE**2)
        v[MEANS], v[bowl.SPREADS], self.sizes = table.pad(
            np.array([means, real_variances(means, variances, table.dtype), np.sqrt(squares)])
        )
        if self.options.penalty.l2:
            v[bowl.SPREADS, : table.d] += self.options.penalty.l2 * (self.sizes[: table.d] > 0)

    def _start_from_best_constant(self) -> None:
        """Fit y's mean at once, or its rounding would swamp the gradient of the slopes."""
        table, v = self.table, self.v
        y_mean, y_variance = table.y_moments()
        constant = table.constant_column()
        if constant is not None and (table.ones or not self.options.penalty.is_used):
            restart(v, self.state, self.l1)
            v[THETA, self.state["pivot"]], y_mean = y_mean / v[MEANS, self.state["pivot"]], 0.0
        if table.covariance is None:
            self.anchor(rounded=False)
        else:
            self.anchored = None
            gradient = -table.covariance.cross - y_mean * v[MEANS]
            self._restart((y_variance + y_mean * y_mean) / 2, gradient, abs(y_mean))

    def _remember(self, search: Floats | None) -> None:
        """Take up an earlier run's direction, if it is one that this gradient would lead to."""
        if search is not None:
            z, squares = self.table.pad(search) * (self.v[SCALES] > 0), self.state["squares"]
            if abs((z * self.v[RESIDUAL]).sum() + squares) < 1e-3 * squares and self.l1 is None:
                self.v[SEARCH], self.v[PROBE] = z, self.to_moves(z)

    def _try_covariance(self, passes: float, trifle: float = 0.0) -> None:
        """Build the covariance if that costs a trifle, or less than it saves on so many passes."""
        table = self.table
        if table.covariance is None:
            building, multiplying = table.covariance_effort()
            saving = table.workspace.effort - multiplying
            if building <= passes * saving or (building < trifle and table.size <= table.m):
                table.build_covariance()

    def _guess_passes(self) -> float:
        """Guess the passes to come from the last ones' pace, at every doubling of their count."""
        count, before, earlier = self.checkpoint
        self.checkpoint = 2 * count, count, self.slope
        if self.state["weakest"] < _TRUSTED_SUMS:
            return 0.0
        pace = math.log(earlier / self.slope) / (count - before)
        to_go = math.log(self.slope / self.state["target"]) / max(pace, 1e-3)
        left = (self.options.length - self.options.start) / self.options.per_epoch
        return max(min(to_go, left - count if self.l1 is None else to_go), count / 2)

    def _wants_dual(self, passes: float) -> bool:
        table, options = self.table, self.options
        is_unique = options.penalty.l2 > 0 or (table.ones and not options.theta0.any())
        return (
            self.may_jump
            and self.l1 is None
            and is_unique
            and dual_effort(table) < min(passes, table.m) * table.workspace.effort
        )

    def _jump(self, theta: Floats | None, segment: Segment, records: Floats) -> int:
        """Make a shortcut's answer the next update, if it lowers the cost."""
        v, state = self.v, self.state
        before, cost, slope = v[THETA].copy(), state["cost"], self.slope
        if theta is not None:
            v[THETA], v[bowl.SPREADS] = theta, self.spreads
            self.anchor()
        if theta is None or not (state["cost"] < cost or self.slope < slope / 2):
            v[THETA], self.may_jump = before, False
            self.anchor()
            return segment.start
        if segment.first_record == segment.start:
            records[0, :-1], records[0, -1] = before, cost
        if self.slope <= 2 * state["target"]:
            state["status"] = bowl.REACHED_TARGET
        return segment.start + 1

    def _set_target(self) -> None:
        """Each digit costs passes over large data, so there the aim is the scale-free test's."""
        share = _TARGET[self.table.dtype] * (0.1 if self.is_small else 1)
        if self.table.covariance is None and self.table.workspace.effort > effort.HAND_OFF:
            share = max(share, _TARGET_ON_LARGE_ROWS)
        self.state["target"] = self.first_target = share * self.spread

    def _level_spreads(self) -> None:
        """Under l2, scale wide data's columns alike for the first cycle.

        The directions that no row spans then share one curvature, l2, and have no gradient.
        """
        spreads, (l1, l2, *_) = self.v[bowl.SPREADS, : self.table.d], self.options.penalty
        if l2 and not l1 and self.table.d > self.table.m:
            large = spreads[spreads > 10 * l2]
            if len(large) > self.table.m:
                spreads[spreads > 0] = np.median(large)

    def _use_hessian(self, on_rows: bool) -> None:
        table, v, state = self.table, self.v, self.state
        self.workspace, factor, is_rows, v[bowl.DIAGONAL], v[bowl.PLUS], v[bowl.MINUS] = (
            table.hessian(on_rows)
        )
        if self.options.penalty.l2:
            v[bowl.DIAGONAL, : table.d] += self.options.penalty.l2
        flat = _FLAT_FLOAT32 if table.dtype is FLOAT32 else _FLAT_ROWS if is_rows else _FLAT_SUMS
        state["factor"], state["is_rows"], state["flat"] = factor, is_rows, flat
        self.may_switch, self.is_sharpest = is_rows and not on_rows, is_rows or on_rows

    def _plan_basis(self) -> None:
        """Keep residuals orthogonal if all of them would fit, and cost little beside products."""
        table = self.table
        count = min(table.size, table.m + 1)
        is_quick = count * table.width * 0.02 <= max(self.workspace.effort, 2e3)
        if is_quick and fits_budget(count * table.width, table.X):
            self.basis = np.empty((min(table.size, 32), table.width))

    def _review(self) -> None:
        """End a cycle, and either settle or begin another."""
        table, state, tol = self.table, self.state, self.options.tol
        status, gain, weakest = state["status"], state["gain"], state["weakest"]
        is_blurred = weakest < _TRUSTED_SUMS or status == bowl.FLAT
        was_sharpest = self.is_sharpest or table.dtype is FLOAT32
        self.v[bowl.SPREADS] = self.spreads
        if self.anchored is None or (self.theta != self.anchored).any():
            if not norm(self.v[THETA]) <= THETA_LIMIT[table.dtype]:
                self.settled = False
                return
            self.anchor()
        else:
            restart(self.v, state, self.l1)
        self.n_cycles += 1
        if tol is not None and norm(self.evaluation.gradient) <= tol:
            self.settled = True
            return

        slope, rounding, spread = self.slope, self.rounding, self.spread
        wanted = min(2 * self.first_target, spread * _FIT_ERROR * math.sqrt(weakest))
        if self.is_small:
            wanted = min(wanted, spread * _COEFFICIENT_ERROR * weakest)
        if table.dtype is FLOAT32 or weakest > 1e-4:  # theta's own rounding would undo a polish
            wanted = max(wanted, 4 * rounding)
        is_resolved = was_sharpest or not is_blurred
        is_exact = tol is None and slope <= wanted
        is_spent = self.n_cycles > 1 and status != bowl.REACHED_TOL
        is_spent &= math.sqrt(2 * abs(gain)) <= max(4 * rounding, 1e-11 * spread)
        if (is_resolved and (is_exact or is_spent)) or self.n_cycles == _MOST_CYCLES:
            worst = max(_WORST_SLOPE[table.dtype] * math.sqrt(table.y_moments()[1]), self.bound)
            self.settled = slope <= worst and (is_exact or is_spent or 2 * gain <= worst**2)
            return
        if not is_resolved:
            self._use_hessian(on_rows=True)
        state["target"] = 0.0 if tol is not None else wanted / 10
        state["status"] = bowl.RUNNING if slope > state["target"] else bowl.REACHED_TARGET
