"""Conjugate gradients with a diagonal preconditioner: the Python side of the kernel.

The kernel minimises the quadratic from a point whose gradient it is given. It multiplies by the
Hessian on the rows or on XᵀX, and under L1 it keeps an active set.
"""

import math

import numpy as np

from ..._data import cost_model
from ..._data.dataset import Dataset
from ..._data.gram import fits_scratch
from ..._input.convert import FLOAT64, Array
from ..._kernels.loops import cg_state
from ..._kernels.loops.cg_state import (
    CENTRES,
    GRADIENT,
    MEANS,
    PROBE,
    SCALES,
    SEARCH,
    THETA,
    VARIANCES,
)
from ..._kernels.loops.conjugate import restart, run_conjugate
from ..._kernels.loops.segments import Segment
from ..._kernels.runtime.simd import Floats, aligned_rows
from ..._model.loss import Evaluation
from ..._model.penalty import Penalty
from ..solver import NO_RECORDS
from ..stopping import EPSILON
from .hessian import choose_hessian
from .rounding import GRAM_RESOLUTION, NOISE, f_test_threshold, noise_deviations


class ConjugateGradients:
    """`v` and `state` are the kernel's. Vectors are padded, except in and out of `restart`.

    Columns that may be only rounding are held still until `free_significant` frees them.
    """

    _is_jacobi = False  # whether the preconditioner is each free column's own spread

    def __init__(self, dataset: Dataset, penalty: Penalty) -> None:
        self.dataset, self.penalty = dataset, penalty
        self.v, self.state = (
            aligned_rows(cg_state.N_VECTORS, dataset.width),
            cg_state.initial_state(),
        )
        self.state["l2"], self.state["mean_rounding"] = (
            penalty.l2,
            (2 * EPSILON[dataset.dtype]) ** 2,
        )
        self.l1 = dataset.pad(penalty.strengths(dataset.size)[0]) if penalty.l1 else None
        variances, self._noise = dataset.column_moments()[1], noise_deviations(dataset)
        self.is_frozen = (variances > 0) & (variances + penalty.l2 <= self._noise**2)
        self.precondition()
        self.use_hessian(on_rows=False)

        # Keep residuals orthogonal if all of them would fit, and cost little beside products.
        items = min(dataset.size, dataset.m + 1) * dataset.width
        keeps_basis = items / 50 <= max(self.runner.pass_time, 2e3) and fits_scratch(
            items, dataset.nbytes
        )
        self.basis = aligned_rows(min(dataset.size, 32) * keeps_basis, dataset.width)

    @property
    def theta(self) -> Array:
        return self.dataset.unpad(self.v[THETA])

    @property
    def direction(self) -> Array:
        return self.dataset.unpad(self.v[SEARCH])

    @property
    def gradient_norm(self) -> float:
        """The norm of the preconditioned gradient, or under L1 of the smallest subgradient."""
        return math.sqrt(self.state["squares"] + self.state["inactive_squares"])

    @property
    def is_running(self) -> bool:
        return self.state["status"] == cg_state.RUNNING

    @property
    def n_products(self) -> int:
        return int(self.state["n_products"])

    def precondition(self, is_shared: Array | None = None) -> None:
        """Scale each column by its own spread, or give one scale to those marked `alike`.

        With one scale, steps stay in the span of the rows. From zero they end at the least norm.
        """
        dataset, v, l2 = self.dataset, self.v, self.penalty.l2
        if is_shared is None and self._is_jacobi:
            return
        (means, variances), sizes = dataset.column_moments(), dataset.column_sizes
        diagonal = variances + l2 * (sizes > 0)
        diagonal[: dataset.ones] = 0
        if self.is_frozen.any():
            diagonal[self.is_frozen] = l2
            means = np.where(self.is_frozen & (sizes <= self._noise), 0.0, means)
        # Centring on a column that has a coefficient would move theta out of that span.
        self.state["is_uncentred"] = is_uncentred = is_shared is not None and not dataset.ones
        if is_shared is not None:
            diagonal += is_uncentred * means * means
            is_shared = is_shared & (diagonal > l2) & ~self.is_frozen
            diagonal[is_shared] = np.median(diagonal[is_shared]) if is_shared.any() else 0.0
        v[MEANS], v[VARIANCES], self._is_jacobi = (
            dataset.pad(means),
            dataset.pad(diagonal),
            is_shared is None,
        )

    def free_significant(self, smooth: Evaluation) -> bool:
        """Free the held columns that the residuals depend on. Return whether there were any.

        It takes effect at the next `precondition`.
        """
        if not self.is_frozen.any():
            return False
        dataset, (means, variances) = self.dataset, self.dataset.column_moments()
        gradient = smooth.gradient
        if (constant := dataset.constant_column()) is None:
            variances = dataset.column_sizes**2
        else:
            gradient = gradient - means * (gradient[constant] / means[constant])
        variance = max(2 * smooth.cost, GRAM_RESOLUTION**2 * dataset.y_moments()[1])
        threshold = f_test_threshold(variance, dataset.effective_rows - 1, self.is_frozen.sum())
        is_freed = self.is_frozen & (gradient * gradient > threshold * variances)
        if is_freed.any():
            self.is_frozen, self._is_jacobi = self.is_frozen & ~is_freed, False
            self.state["mean_rounding"] = (2 * EPSILON[FLOAT64]) ** 2
        return bool(is_freed.any())

    def use_hessian(self, on_rows: bool) -> None:
        """Multiply on the rows if asked, and otherwise in the quickest way that the table has."""
        dataset, v, state = self.dataset, self.v, self.state
        self.runner, self.is_on_rows, v[cg_state.UPDATE], v[cg_state.DOWNDATE] = choose_hessian(
            dataset, on_rows
        )
        v[cg_state.DIAGONAL, : dataset.d] = self.penalty.l2
        resolution = max(NOISE[dataset.dtype], 0.0 if self.is_on_rows else GRAM_RESOLUTION)
        state["factor"], state["is_on_rows"], state["least_curvature"] = (
            1 / dataset.m,
            self.is_on_rows,
            resolution**2,
        )

    def restart(self, theta: Array, smooth: Evaluation, target: float) -> None:
        """Aim for a `gradient_norm`, from theta and its cost and gradient without penalties."""
        v, state, d = self.v, self.state, self.dataset.d
        v[THETA], v[GRADIENT] = self.dataset.pad(theta), self.dataset.pad(smooth.gradient)
        if self.penalty.l2:
            v[GRADIENT, :d] += self.penalty.l2 * v[THETA, :d]
        state["cost"] = smooth.cost + self.penalty.costs(theta)
        state["target"], state["release_ratio"] = target, 1.0
        state["noise"] = EPSILON[FLOAT64] * math.sqrt(2 * smooth.cost)
        restart(v, state, self.l1)

    def advance(self, segment: Segment, records: Floats, most_products: float = np.inf) -> int:
        """Make as many of a segment's updates as fit in a slice. Return the one reached."""
        if 0 < len(self.basis) <= self.state["n_steps"]:
            full, self.basis = self.basis, aligned_rows(2 * len(self.basis), self.dataset.width)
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
        self.set_direction(z)
        state["projects_at_once"], state["status"] = True, cg_state.RUNNING
        reached = 0
        while not reached and self.is_running and self.n_products < before + 8:
            reached = self._call(Segment(0, 1, 1, 0), NO_RECORDS, self.basis[:0], before + 8)
        return bool(reached) and self.n_products == before + 1 and state["n_steps"] == 1

    def set_direction(self, z: Floats) -> None:
        self.v[SEARCH], self.v[PROBE] = z, self.unstandardise(z)

    def unstandardise(self, z: Floats, scales: Floats | None = None) -> Floats:
        """Return the moves of theta that standardised ones, (width,) or (k, width), stand for."""
        steps = z * (self.v[SCALES] if scales is None else scales)
        steps[..., self.state["pivot"]] -= (steps * self.v[CENTRES]).sum(axis=-1)
        return steps

    def centred(self, gradient: Floats) -> Floats:
        return gradient - self.v[CENTRES] * gradient[self.state["pivot"]]

    def data_product(self, step: Floats) -> Floats:
        """Return the Hessian, without L2, times a move."""
        product = self.runner.run(step)[: len(step)] / self.dataset.m
        for sign, vector in (-1, self.v[cg_state.DOWNDATE]), (1, self.v[cg_state.UPDATE]):
            product += sign * (vector * step).sum() * vector
        return product

    def hessian_product(self, z: Floats) -> Floats:
        """Return the standardised Hessian times z, as if L1 held nothing at 0."""
        scales = self.v[SCALES] + self.v[cg_state.INACTIVE_SCALES]
        step = self.unstandardise(z, scales)
        return scales * self.centred(self.data_product(step) + self.v[cg_state.DIAGONAL] * step)

    def product_time(self) -> float:
        """Return about how many nanoseconds a product takes."""
        is_dense_pass = self.is_on_rows and not self.dataset.is_sparse
        slowness = cost_model.pass_slowness(self.dataset.nbytes, self.dataset.dtype.itemsize)
        return self.runner.pass_time * (slowness if is_dense_pass else 1)

    def _call(self, segment: Segment, records: Floats, basis: Floats, most: float) -> int:
        """Run the kernel for a slice, or until it has made so many products in all."""
        v, state, made = self.v, self.state, self.n_products
        state["most_products"] = most = min(most, made + self.runner.prepare(v[PROBE]))
        n_passes = min(segment.stop - segment.start, int(most) - made, v.shape[1])
        return self.runner.call(run_conjugate, n_passes, v, state, self.l1, basis, segment, records)
