"""Updates under "auto" that move several targets in each pass.

Under the squared loss the targets share the Hessian, so one factorisation serves them all. Under
other smooth losses with L2 they share a preconditioner, and L2 bounds what each has left to gain.
"""

import math
from collections.abc import Generator

import numpy as np

from ..._data import cost_model
from ..._data.outputs import MultiOutput
from ..._input.convert import FLOAT64, Array
from ..._model.loss import Evaluation
from ..._tuning import TUNING
from ..least_squares.cholesky import factorise
from ..least_squares.dual_solve import dual_time, solve_dual
from ..least_squares.iterate import TARGET
from ..least_squares.rounding import ACCEPTED_ERROR
from ..least_squares.stats_path import lasso_path
from ..newton.hessian import free_parameters
from ..newton.line_search import evaluate, is_finite
from ..newton.output_hessian import OutputHessian, l2_bounds
from ..newton.quasi_newton import Goal, quasi_newton
from ..options import Options
from ..problem import Problem

# It yields theta and its evaluation after each update, and returns which targets are optimal.
Shared = Generator[tuple[Array, Evaluation], None, Array]

_MOST_REFINEMENTS = 4
_CONJUGATE_PASSES = 25  # about what a run without XᵀX takes


def shared_updates(problem: Problem, options: Options) -> tuple[Shared | None, str]:
    """Return the method that suits a run, if any does, and its name."""
    dataset, loss, (l1, l2, *_) = problem.dataset, problem.loss, problem.penalty
    assert isinstance(dataset, MultiOutput)
    if options.order:
        return None, ""
    if loss.is_quadratic:
        by_columns = dataset.stats_time() + cost_model.factorisation(dataset.shape[0])
        by_rows = math.inf if l1 else dual_time(dataset.first)
        alone = 3 * dataset.n_outputs * (dataset.first.pass_time() + 10e3)
        by_passes = _CONJUGATE_PASSES * (dataset.pass_time() + 100e3 if l2 and not l1 else alone)
        if by_rows < by_columns:
            return _dual_step(problem, dataset), "Newton's method"
        if by_columns < by_passes and dataset.d <= TUNING.gram_columns:
            dataset.build_stats()
        if dataset.stats and dataset.d <= TUNING.gram_columns:
            if l1:
                return _active_sets(problem, dataset), "active sets"
            return _newton_steps(problem, dataset), "Newton's method"
    if l2 and not (l1 or loss.is_smoothed) and dataset.pass_time() > TUNING.negligible_time:
        return _quasi_newton(problem, dataset, options.theta0), "L-BFGS"
    return None, ""


def _rounded(problem: Problem, theta: Array) -> tuple[Array, Evaluation]:
    """Return theta as it would be returned, flat, and its evaluation."""
    theta = theta.reshape(-1).astype(problem.dataset.dtype, copy=False).astype(FLOAT64, copy=False)
    return theta, problem.evaluate(theta)


def _accepted_gains(problem: Problem) -> Array:
    """Return for each target a share of what "auto" may leave of its cost."""
    return ACCEPTED_ERROR[problem.dataset.dtype] ** 2 / 2 * problem.baselines.cost


def _is_proved(problem: Problem, gradient: Array, curvatures: Array | float = 1.0) -> Array:
    """Return for which targets L2 shows that the cost is optimal."""
    bounds = l2_bounds(problem.dataset, gradient, problem.penalty.l2, curvatures)
    return bounds / 2 <= _accepted_gains(problem)


def _newton_steps(problem: Problem, dataset: MultiOutput) -> Shared:
    dataset.check_scales()
    stats, first = dataset.stats, dataset.first
    assert stats is not None
    inverse = factorise(first, problem.penalty.l2, free_parameters(first))
    if inverse.depends_on_y:
        return np.zeros(dataset.n_outputs, bool)
    basis, theta = inverse.basis, np.zeros(dataset.shape)
    theta[: dataset.ones] = stats.y_mean
    gradient = np.zeros(dataset.shape)
    gradient[dataset.ones :] = -stats.cross - np.outer(
        stats.means, stats.y_mean * (1 - dataset.ones)
    )
    step, last = basis @ (basis.T @ gradient), np.inf
    sizes = np.sqrt(stats.y_variance + (1 - dataset.ones) * stats.y_mean**2)
    for _ in range(_MOST_REFINEMENTS):
        flat, evaluation = _rounded(problem, theta - step)
        yield flat, evaluation
        theta, whitened = (
            flat.reshape(dataset.shape),
            basis.T @ evaluation.gradient.reshape(dataset.shape),
        )
        step, decrements = basis @ whitened, np.linalg.norm(whitened, axis=0)
        lengths = decrements + np.sqrt(first.column_moments()[1] @ step**2)
        rounding = np.finfo(dataset.dtype).eps * np.sqrt(first.column_sizes**2 @ theta**2)
        is_tiny = (lengths <= 10 * TARGET * sizes) | (decrements <= rounding)
        if (is_tiny | (decrements > last / 2)).all():
            break
        last = decrements
    return decrements**2 / 2 <= _accepted_gains(problem)


def _dual_step(problem: Problem, dataset: MultiOutput) -> Shared:
    dataset.check_scales()
    theta, evaluation = _rounded(problem, solve_dual(dataset, np.array([problem.penalty.l2])))
    yield theta, evaluation
    if problem.penalty.l2:
        return _is_proved(problem, evaluation.gradient)
    return dataset.evaluate_each(problem.loss, theta)[0] <= _accepted_gains(problem)


def _active_sets(problem: Problem, dataset: MultiOutput) -> Shared:
    dataset.check_scales()
    assert dataset.stats is not None
    l1, l2, _, positive = problem.penalty
    path = lasso_path(dataset.stats, dataset.ones, np.array([l1]), np.array([l2]), positive)
    yield _rounded(problem, path.thetas[0])
    return path.is_optimal[0] & path.survives(dataset.dtype)[0]


def _quasi_newton(problem: Problem, dataset: MultiOutput, theta0: Array) -> Shared:
    dataset.check_scales()
    constants, accepted = np.zeros(dataset.size), _accepted_gains(problem)
    constants[: dataset.n_intercepts] = problem.baselines.constant[: dataset.n_intercepts]
    point = evaluate(problem, constants)
    if theta0.any() and is_finite(given := evaluate(problem, theta0)) and given.cost < point.cost:
        point = given
    hessian = OutputHessian(dataset, 1e3 if not problem.loss.is_identity else math.inf)
    goal = Goal(1e-4 * max(accepted.min(), 1e-6 * accepted.mean()), math.inf, is_final=False)
    for point in quasi_newton(problem, point, hessian, goal):  # noqa: B020
        if dataset.dtype == FLOAT64:
            yield point.theta, Evaluation(point.cost, point.gradient)
        if _is_proved(
            problem, 2 * point.gradient, hessian.curvatures
        ).all():  # with room for rounding
            break
    theta, evaluation = _rounded(problem, point.theta)
    yield theta, evaluation
    return _is_proved(problem, evaluation.gradient, hessian.curvatures)
