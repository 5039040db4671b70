"""Conjugate gradients (Hestenes and Stiefel, 1952) with a diagonal preconditioner.

This class sets up and runs the kernel, and `_kernels/loops/conjugate.py` has the recurrence.
Hessian-vector products use X or XᵀX. Under L1 the kernel keeps an active set.
"""

import math

import numpy as np

from ..._data import cost_model
from ..._data.dataset import Dataset
from ..._data.gram import fits_scratch
from ..._input.convert import FLOAT64, Array
from ..._kernels.loops import cg_state
from ..._kernels.loops.cg_state import CENTRES, GRADIENT, PROBE, SCALES, SEARCH, THETA
from ..._kernels.loops.conjugate import restart, run_conjugate
from ..._kernels.loops.segments import Segment
from ..._kernels.runtime.simd import Floats, aligned_rows
from ..._model.loss import Evaluation
from ..._model.penalty import Penalty
from ..solver import NO_RECORDS
from ..stopping import EPSILON
from .hessian import choose_hessian
from .rounding import GRAM_RESOLUTION, NOISE, f_test_threshold, noise_deviations

_LINE_SEARCH_PRODUCTS = 8


class ConjugateGradients:
    """`cg_state` describes `v` and `state`. Vectors typed `Floats` are padded, and `Array` not.

    Columns that may be only rounding error are frozen until `free_significant` frees them.
    """

    _is_jacobi = False  # whether the preconditioner is the default one, and up to date

    def __init__(self, dataset: Dataset, penalty: Penalty) -> None:
        self.dataset, self.penalty = dataset, penalty
        self.v = aligned_rows(cg_state.N_VECTORS, dataset.width)
        self.state = cg_state.initial_state()
        self.state["l2"], self.state["positive"] = penalty.l2, penalty.positive
        self.state["mean_rounding"] = (2 * EPSILON[dataset.dtype]) ** 2
        self.l1 = dataset.pad(penalty.strengths(dataset.size)[0]) if penalty.l1 else None
        variances, self._noise = dataset.column_moments()[1], noise_deviations(dataset)
        self.is_frozen = (variances > 0) & (variances + penalty.l2 <= self._noise**2)
        self.precondition()
        self.use_hessian(on_rows=False)

        # Reorthogonalise the residuals if that costs little beside a product, and they all fit.
        items = min(dataset.size, dataset.m + 1) * dataset.width
        is_cheap = items / 50 <= max(self.runner.pass_time, 2e3)
        keeps_basis = is_cheap and fits_scratch(items, dataset.nbytes)
        self.basis = aligned_rows(min(dataset.size, 32) if keeps_basis else 0, dataset.width)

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
        """Standardise each column (Jacobi's preconditioner), or give some columns a shared scale.

        A shared scale keeps steps in X's row space, so from zero they end at the least norm.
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
        # Centring on any column but the intercept would take theta out of the row space.
        self.state["is_uncentred"] = is_uncentred = is_shared is not None and not dataset.ones
        if is_shared is not None:
            diagonal += is_uncentred * means * means
            is_shared = is_shared & (diagonal > l2) & ~self.is_frozen
            diagonal[is_shared] = np.median(diagonal[is_shared]) if is_shared.any() else 0.0
        v[cg_state.MEANS], v[cg_state.VARIANCES] = dataset.pad(means), dataset.pad(diagonal)
        self._is_jacobi = is_shared is None

    def free_significant(self, smooth: Evaluation) -> bool:
        """Free the frozen columns that pass an F test, and return whether any did.

        This takes effect at the next `precondition`.
        """
        if not self.is_frozen.any():
            return False
        dataset, (means, variances) = self.dataset, self.dataset.column_moments()
        gradient = smooth.gradient
        if (constant := dataset.constant_column()) is None:
            variances = dataset.column_sizes**2
        else:
            gradient = gradient - means * (gradient[constant] / means[constant])
        dof, n_tests = dataset.effective_rows - 1, int(self.is_frozen.sum())
        threshold = f_test_threshold(dataset, 2 * smooth.cost, dof, n_tests)
        # In such a column the gradient's own rounding error can pass for signal.
        rounding = 2 * smooth.cost * (EPSILON[FLOAT64] * dataset.column_sizes) ** 2
        is_freed = self.is_frozen & (gradient * gradient > threshold * variances + rounding)
        if is_freed.any():
            self.is_frozen, self._is_jacobi = self.is_frozen & ~is_freed, False
            self.state["mean_rounding"] = (2 * EPSILON[FLOAT64]) ** 2
        return bool(is_freed.any())

    def use_hessian(self, on_rows: bool) -> None:
        """Compute products from X if `on_rows`, and otherwise from the quicker of X and XᵀX."""
        dataset, v, state = self.dataset, self.v, self.state
        self.runner, self.is_on_rows, plus, minus = choose_hessian(dataset, on_rows)
        v[cg_state.UPDATE], v[cg_state.DOWNDATE] = plus, minus
        v[cg_state.DIAGONAL, : dataset.d] = self.penalty.l2
        resolution = max(NOISE[dataset.dtype], 0.0 if self.is_on_rows else GRAM_RESOLUTION)
        state["factor"], state["is_on_rows"] = 1 / dataset.m, self.is_on_rows
        state["least_curvature"] = resolution**2

    def restart(self, theta: Array, smooth: Evaluation, target: float) -> None:
        """Start at theta, given its unpenalised evaluation. Aim for `gradient_norm` <= target."""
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
        """Run for up to `n_products` more products, and return whether the kernel stopped."""
        most, length = self.n_products + n_products, math.ceil(n_products)
        while self.is_running and self.n_products < most:
            self.advance(Segment(0, length, length, 0), NO_RECORDS, math.ceil(most))
        return not self.is_running

    def step_along(self, z: Floats) -> bool:
        """Make an exact line search along a standardised direction.

        Return whether it took one plain step, in which no coefficient left its orthant.
        """
        state, before = self.state, self.n_products
        self.set_direction(z)
        state["projects_at_once"], state["status"] = True, cg_state.RUNNING
        reached, most = 0, before + _LINE_SEARCH_PRODUCTS
        while not reached and self.is_running and self.n_products < most:
            reached = self._call(Segment(0, 1, 1, 0), NO_RECORDS, self.basis[:0], most)
        return bool(reached) and self.n_products == before + 1 and state["n_steps"] == 1

    def set_direction(self, z: Floats) -> None:
        self.v[SEARCH], self.v[PROBE] = z, self.unstandardise(z)

    def unstandardise(self, z: Floats, scales: Floats | None = None) -> Floats:
        """Convert standardised steps, of shape (width,) or (k, width), to steps of theta."""
        steps = z * (self.v[SCALES] if scales is None else scales)
        steps[..., self.state["pivot"]] -= (steps * self.v[CENTRES]).sum(axis=-1)
        return steps

    def centred(self, gradient: Floats) -> Floats:
        return gradient - self.v[CENTRES] * gradient[self.state["pivot"]]

    def data_product(self, step: Floats) -> Floats:
        """Return XᵀX @ step / m, which is the Hessian-vector product without L2."""
        product = self.runner.run(step)[: len(step)] / self.dataset.m
        for sign, vector in (-1, self.v[cg_state.DOWNDATE]), (1, self.v[cg_state.UPDATE]):
            product += sign * (vector * step).sum() * vector
        return product

    def hessian_product(self, z: Floats) -> Floats:
        """Return the standardised Hessian times z, including coefficients that are inactive."""
        scales = self.v[SCALES] + self.v[cg_state.INACTIVE_SCALES]
        step = self.unstandardise(z, scales)
        return scales * self.centred(self.data_product(step) + self.v[cg_state.DIAGONAL] * step)

    def product_time(self) -> float:
        """Return about how many nanoseconds a product takes."""
        is_dense_pass = self.is_on_rows and not self.dataset.is_sparse
        slowness = cost_model.pass_slowness(self.dataset.nbytes, self.dataset.dtype.itemsize)
        return self.runner.pass_time * (slowness if is_dense_pass else 1)

    def _call(self, segment: Segment, records: Floats, basis: Floats, most: float) -> int:
        """Run the kernel for one slice of time, or until `n_products` reaches `most`."""
        v, state, made = self.v, self.state, self.n_products
        state["most_products"] = most = min(most, made + self.runner.prepare(v[PROBE]))
        n_passes = min(segment.stop - segment.start, int(most) - made, v.shape[1])
        return self.runner.call(run_conjugate, n_passes, v, state, self.l1, basis, segment, records)
