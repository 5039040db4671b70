"""learning_rate="auto" for losses other than the squared one, in its simplest form.

This is iteratively reweighted least squares on dense columns, with steps halved until the cost
falls. A kink is smoothed, over a width that shrinks. Huber's delta is iterated to a fixed point.
"""

from collections.abc import Iterator

import numpy as np

from .._input.convert import FLOAT64, Array
from .._model.loss import Loss
from .._solve.least_squares.active_set import solve_lasso
from .._solve.newton.robust import delta_for, find_bulk, weighted_median
from .._solve.options import Options
from .._solve.problem import Problem
from .._solve.solver import Status
from ..losses import Huber, needs_delta
from .problem import Rows

_MOST_STEPS = 200


class NewtonSteps:
    """A batch update is one Newton step. A sampled run makes them all at its first epoch's end."""

    status, name = Status.RUNNING, "Newton's method"

    def __init__(self, problem: Problem, options: Options, data: Rows, y: Array) -> None:
        dataset, self.options, self.penalty = problem.dataset, options, problem.penalty
        dataset.check_values()
        self.X = np.asarray(data.X.toarray() if dataset.is_sparse else data.X, FLOAT64)
        self.y = y.astype(FLOAT64)
        self.weights = np.ones(dataset.m) if data.weights is None else data.weights
        self.l1, self.l2 = self.penalty.strengths(dataset.size)
        start = np.zeros(dataset.size)
        start[: dataset.n_intercepts] = np.ravel(problem.baseline.constant)[: dataset.n_intercepts]
        self.scale = max(problem.baseline.cost, 1e-16 * problem.baseline.cost_at_zero, 1e-80)
        self.bulk = find_bulk(dataset) if problem.loss.is_identity else None
        if self.bulk:
            start[: dataset.ones] = self.bulk.median
        if needs_delta(problem.loss):
            problem.loss = self._find_huber(start, self.bulk.spread if self.bulk else 0.0)
        if options.theta0.any() and self._cost(problem.loss, options.theta0) < self._cost(
            problem.loss, start
        ):
            start = options.theta0
        self.thetas = self._solve(problem.loss, start)

    def step(self, theta: Array, batch: Rows, made: int) -> Array:
        if self.options.order is None:
            updated = next(self.thetas, theta)
        elif (made + 1) % self.options.per_epoch == 0 or made + 1 == self.options.length:
            updated = [theta, *self.thetas][-1]
        else:
            return theta
        if updated is theta or self.options.order:
            self.status = self.outcome
        return updated

    def _cost(self, loss: Loss, theta: Array) -> float:
        return Rows(self.X, self.y, self.weights, loss).cost(theta) + self.penalty.costs(theta)

    def _find_huber(self, theta: Array, spread: float) -> Huber:
        delta = np.inf
        for _ in range(_MOST_STEPS):
            median = weighted_median(np.abs(self.X @ theta - self.y), self.weights)
            previous, delta = delta, delta_for(median or spread * (delta == np.inf), spread)
            if abs(delta - previous) <= 1e-11 * delta:
                break
            theta = [theta, *self._solve(Huber(delta), theta)][-1]
        return Huber(delta)

    def _solve(self, loss: Loss, theta: Array) -> Iterator[Array]:
        scale = self.scale
        if self.bulk:  # which one wild y does not inflate
            scale = min(scale, self.bulk.outlying_cost(loss, self.bulk.median))
        size = loss.residual_scale(scale)
        for width in size * 0.25 ** np.arange(17):
            smooth = loss.smoothed(width)
            for _ in range(_MOST_STEPS):
                move, gain = self._newton_move(smooth, theta, 1e3 * size)
                if is_flat := gain <= 1e-12 * scale:  # but the rows may be moving apart
                    shifts = np.abs(self.X @ move.reshape(self.X.shape[1], -1))[self.weights > 0]
                    if (
                        shifts.max() > 0.5
                        and loss.has_asymptote(0)
                        and not self.penalty.bounds_theta
                    ):
                        self.outcome = Status.UNBOUNDED
                        return
                cost, length = self._cost(smooth, theta) * (1 + 1e-15), 1.0
                while length > 1e-20 and not self._cost(smooth, theta + length * move) <= cost:
                    length /= 2
                yield (theta := theta + length * move)
                if is_flat or length < 1e-12:
                    break
            if smooth is loss:
                break
        is_close = gain <= (1e-9 if loss.is_smooth else 1e-6) * self.scale
        self.outcome = Status.OPTIMAL if is_close else Status.STALLED

    def _model(self, loss: Loss, theta: Array, longest: float) -> tuple[Array, Array]:
        """Return A and r such that the loss changes as ‖r + A @ move‖² / 2, to second order."""
        z = np.where(self.weights > 0, self.X @ theta, 0.0)
        curvatures, targets = loss.linearise(z, self.y, longest)
        roots = np.sqrt(self.weights * curvatures / len(z))
        return roots[:, np.newaxis] * self.X, roots * (z - targets)

    def _newton_move(self, loss: Loss, theta: Array, longest: float) -> tuple[Array, float]:
        """Return the move to the minimum of the cost's quadratic model, and twice its gain."""
        (A, residuals), ridge = self._model(loss, theta, longest), np.sqrt(self.l2)
        A = np.vstack([A, np.diag(ridge)[ridge > 0]])
        residuals = np.append(residuals, (ridge * theta)[ridge > 0])
        if self.penalty.l1:
            best, gain = solve_lasso(A, residuals, theta, self.l1, self.penalty.positive)
            return best - theta, 2 * gain
        sizes = np.sqrt(self.weights @ self.X**2).repeat(len(theta) // self.X.shape[1]) + 1e-300
        sizes = np.hypot(sizes, ridge * len(self.X) ** 0.5)
        move = np.linalg.lstsq(A / sizes, -residuals, rcond=1e-14)[0] / sizes
        return move, float(np.sum((A @ move) ** 2))


class SoftmaxSteps(NewtonSteps):
    """The model has a row for each row of X and class, so it is for small data only."""

    def _cost(self, loss: Loss, theta: Array) -> float:
        rows = Rows(self.X, self.y[:, np.newaxis], self.weights, loss)
        return rows.cost(theta) + self.penalty.costs(theta)

    def step(self, theta: Array, batch: Rows, made: int) -> Array:
        """Adding a number to all the intercepts changes nothing, so they are given a sum of 0."""
        updated, ones = super().step(theta, batch, made), self.penalty.ones
        return updated - updated[:ones].sum() / max(ones, 1) * (np.arange(len(updated)) < ones)

    def _model(self, loss: Loss, theta: Array, longest: float) -> tuple[Array, Array]:
        """A row's Hessian in z is diag(p) - ppᵀ, which is BᵀB for B = √p * (I - p)."""
        z = self.X @ theta.reshape(self.X.shape[1], -1) * (self.weights[:, np.newaxis] > 0)
        derivatives, shares = loss.derivative(z, self.y), self.weights[:, np.newaxis] / len(z)
        p = np.maximum(loss.predict(z), -derivatives / longest) + 1e-100
        p /= p.sum(axis=1, keepdims=True)
        B = np.sqrt(shares * p)[:, :, np.newaxis] * (np.eye(z.shape[1]) - p[:, np.newaxis])
        A = np.einsum("iab,ij->iajb", B, self.X).reshape(z.size, -1)
        return A, (derivatives * np.sqrt(shares / p)).ravel()
