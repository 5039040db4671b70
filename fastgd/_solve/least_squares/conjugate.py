"""Conjugate gradients with a diagonal preconditioner: the Python side of the kernel.

The kernel minimises the quadratic from a point whose gradient it is given. It multiplies by the
Hessian on the rows or on XᵀX, and under L1 it keeps an active set.
"""

import math

import numpy as np

from ..._data import cost_model
from ..._data.compiled import CompiledTable
from ..._data.gram import fits_budget
from ..._data.sufficient_stats import Evaluation
from ..._input.convert import FLOAT64, Array
from ..._kernels.loops import cg_state
from ..._kernels.loops.cg_state import (
    CENTRES,
    GRADIENT,
    MEANS,
    PROBE,
    SCALES,
    SEARCH,
    SPREADS,
    THETA,
)
from ..._kernels.loops.conjugate import restart
from ..._kernels.loops.segments import Segment
from ..._kernels.runtime.simd import Floats, aligned_rows
from ..._model.penalty import Penalty
from ..solver import NO_RECORDS
from ..stopping import EPSILON
from .rounding import NOISE, SUMS_RESOLUTION, chance_gain, noise_levels


class ConjugateGradients:
    """`v` and `state` are the kernel's. Vectors are padded, except in and out of `restart`.

    Columns that may be only rounding are held still until `free_significant` frees them.
    """

    _is_standard = False  # whether the preconditioner is each free column's own spread

    def __init__(self, table: CompiledTable, penalty: Penalty) -> None:
        self.table, self.penalty = table, penalty
        self.v, self.state = aligned_rows(cg_state.N_VECTORS, table.width), cg_state.blank_state()
        self.state["l2"], self.state["grain"] = penalty.l2, (2 * EPSILON[table.dtype]) ** 2
        self.l1 = table.pad(penalty.strengths(table.size)[0]) if penalty.l1 else None
        variances, self._noise = table.column_moments()[1], noise_levels(table)
        self.is_held = (variances > 0) & (variances + penalty.l2 <= self._noise**2)
        self.precondition()
        self.use_hessian(on_rows=False)

        # Keep residuals orthogonal if all of them would fit, and cost little beside products.
        items = min(table.size, table.m + 1) * table.width
        is_kept = items / 50 <= max(self.workspace.effort, 2e3) and fits_budget(items, table.nbytes)
        self.basis = aligned_rows(min(table.size, 32) * is_kept, table.width)

    @property
    def theta(self) -> Array:
        return self.table.unpadded_copy(self.v[THETA])

    @property
    def direction(self) -> Array:
        return self.table.unpadded_copy(self.v[SEARCH])

    @property
    def gradient_norm(self) -> float:
        """The norm of the preconditioned gradient, or under L1 of the smallest subgradient."""
        return math.sqrt(self.state["squares"] + self.state["held_squares"])

    @property
    def is_running(self) -> bool:
        return self.state["status"] == cg_state.RUNNING

    @property
    def n_products(self) -> int:
        return int(self.state["n_products"])

    def precondition(self, alike: Array | None = None) -> None:
        """Scale each column by its own spread, or give one scale to those marked `alike`.

        With one scale, steps stay in the span of the rows. From zero they end at the least norm.
        """
        table, v, l2 = self.table, self.v, self.penalty.l2
        if alike is None and self._is_standard:
            return
        (means, variances), sizes = table.column_moments(), table.column_sizes
        spreads = variances + l2 * (sizes > 0)
        spreads[: table.ones] = 0
        if self.is_held.any():
            spreads[self.is_held] = l2
            means = np.where(self.is_held & (sizes <= self._noise), 0.0, means)
        # Centring on a column that has a coefficient would move theta out of that span.
        self.state["is_uncentred"] = is_uncentred = alike is not None and not table.ones
        if alike is not None:
            spreads += is_uncentred * means * means
            alike = alike & (spreads > l2) & ~self.is_held
            spreads[alike] = np.median(spreads[alike]) if alike.any() else 0.0
        v[MEANS], v[SPREADS], self._is_standard = (
            table.pad(means),
            table.pad(spreads),
            alike is None,
        )

    def free_significant(self, smooth: Evaluation) -> bool:
        """Free the held columns that the residuals depend on. Return whether there were any.

        It takes effect at the next `precondition`.
        """
        if not self.is_held.any():
            return False
        table, (means, variances) = self.table, self.table.column_moments()
        slopes = smooth.gradient
        if (constant := table.constant_column()) is None:
            variances = table.column_squares()
        else:
            slopes = slopes - means * (slopes[constant] / means[constant])
        variance = max(2 * smooth.cost, SUMS_RESOLUTION**2 * table.y_moments()[1])
        least_gain = chance_gain(variance, table.effective_rows - 1, self.is_held.sum())
        is_freed = self.is_held & (slopes * slopes > least_gain * variances)
        if is_freed.any():
            self.is_held, self._is_standard = self.is_held & ~is_freed, False
            self.state["grain"] = (2 * EPSILON[FLOAT64]) ** 2
        return bool(is_freed.any())

    def use_hessian(self, on_rows: bool) -> None:
        """Multiply on the rows if asked, and otherwise in the quickest way that the table has."""
        table, v, state = self.table, self.v, self.state
        self.workspace, self.is_on_rows, v[cg_state.PLUS], v[cg_state.MINUS] = table.hessian(
            on_rows
        )
        v[cg_state.DIAGONAL, : table.d] = self.penalty.l2
        least_spread = max(NOISE[table.dtype], 0.0 if self.is_on_rows else SUMS_RESOLUTION)
        state["factor"], state["is_rows"], state["flat"] = (
            1 / table.m,
            self.is_on_rows,
            least_spread**2,
        )

    def restart(self, theta: Array, smooth: Evaluation, target: float) -> None:
        """Aim for a `gradient_norm`, from theta and its cost and gradient without penalties."""
        v, state, d = self.v, self.state, self.table.d
        v[THETA], v[GRADIENT] = self.table.pad(theta), self.table.pad(smooth.gradient)
        if self.penalty.l2:
            v[GRADIENT, :d] += self.penalty.l2 * v[THETA, :d]
        state["cost"] = smooth.cost + self.penalty.costs(theta)
        state["target"], state["patience"] = target, 1.0
        state["noise"] = EPSILON[FLOAT64] * math.sqrt(2 * smooth.cost)
        restart(v, state, self.l1)

    def advance(self, segment: Segment, records: Floats, most_products: float = np.inf) -> int:
        """Make as many of a segment's updates as fit in a slice. Return the one reached."""
        if 0 < len(self.basis) <= self.state["n_steps"]:
            full, self.basis = self.basis, aligned_rows(2 * len(self.basis), self.table.width)
            self.basis[: len(full)] = full
        return self._call(segment, records, self.basis, most_products)

    def finish(self, n_products: float) -> bool:
        """Go on, recording nothing. Return whether so many products were enough."""
        most, length = self.n_products + n_products, math.ceil(n_products)
        while self.is_running and self.n_products < most:
            self.advance(Segment(0, length, length, 0), NO_RECORDS, math.ceil(most))
        return not self.is_running

    def step_along(self, z: Floats) -> bool:
        """Move to the lowest cost along a standardised direction. Return whether none crossed 0."""
        state, before = self.state, self.n_products
        self.aim(z)
        state["is_careful"], state["status"] = True, cg_state.RUNNING
        reached = 0
        while not reached and self.is_running and self.n_products < before + 8:
            reached = self._call(Segment(0, 1, 1, 0), NO_RECORDS, self.basis[:0], before + 8)
        return bool(reached) and self.n_products == before + 1 and state["n_steps"] == 1

    def aim(self, z: Floats) -> None:
        self.v[SEARCH], self.v[PROBE] = z, self.to_moves(z)

    def to_moves(self, z: Floats, scales: Floats | None = None) -> Floats:
        """Return the moves of theta that standardised ones, (width,) or (k, width), stand for."""
        moves = z * (self.v[SCALES] if scales is None else scales)
        moves[..., self.state["pivot"]] -= (moves * self.v[CENTRES]).sum(axis=-1)
        return moves

    def centred(self, gradient: Floats) -> Floats:
        return gradient - self.v[CENTRES] * gradient[self.state["pivot"]]

    def data_product(self, move: Floats) -> Floats:
        """Return the Hessian, without L2, times a move."""
        product = self.workspace.run(move)[: len(move)] / self.table.m
        for sign, vector in (-1, self.v[cg_state.MINUS]), (1, self.v[cg_state.PLUS]):
            product += sign * (vector * move).sum() * vector
        return product

    def hessian_product(self, z: Floats) -> Floats:
        """Return the standardised Hessian times z, as if L1 held nothing at 0."""
        scales = self.v[SCALES] + self.v[cg_state.HELD_SCALES]
        move = self.to_moves(z, scales)
        return scales * self.centred(self.data_product(move) + self.v[cg_state.DIAGONAL] * move)

    def product_time(self) -> float:
        """Return about how many nanoseconds a product takes."""
        is_dense_pass = self.is_on_rows and not self.table.is_sparse
        slowness = cost_model.pass_slowness(self.table.nbytes, self.table.dtype.itemsize)
        return self.workspace.effort * (slowness if is_dense_pass else 1)

    def _call(self, segment: Segment, records: Floats, basis: Floats, most: float) -> int:
        return self.workspace.conjugate(self.v, self.state, self.l1, basis, segment, records, most)
