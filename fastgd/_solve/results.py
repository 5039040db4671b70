"""From where a run ended to its `DescentResult`."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from .._input.convert import FLOAT32, Array
from .._model.loss import Evaluation
from ..result import DescentResult, History
from .least_squares.stability import least_scaled_norm
from .options import Options
from .problem import Problem
from .resume import join_history
from .solver import Checkpoint, Point, Status
from .stopping import norm, scale_free_bound, stopping_test


class Ending(NamedTuple):
    point: Point
    evaluation: Evaluation
    checkpoint: Checkpoint  # the solver's
    # Thetas, and a row each of costs and validation costs: those before the end, then spare room.
    records: tuple[Array, Array] | None
    overflowed: bool  # in the next update
    solver: str
    is_partial: bool = False  # whether Ctrl-C rules out any more passes over the rows
    goes_on: bool = False  # whether this is only the run so far, for a callback


def build_result(problem: Problem, options: Options, ending: Ending) -> DescentResult:
    dataset, point, (cost, gradient) = problem.dataset, ending.point, ending.evaluation
    theta, gradient_norm = point.theta.astype(dataset.dtype), norm(gradient)
    if not math.isfinite(cost + gradient_norm) and not ending.is_partial:
        dataset.check_values()
        cost, gradient = problem.evaluate(theta)  # the reference's float32 sums overflow early
        gradient_norm = norm(gradient)
    if ending.is_partial or ending.overflowed:
        converged = False
    elif options.rate is None and options.tol is None:
        converged = point.status is Status.OPTIMAL
    else:
        converged = _passes_test(problem, options, gradient, gradient_norm)
    checkpoint = options.checkpoint | ending.checkpoint
    if ending.checkpoint and options.rate is not None:
        checkpoint["rule_updates"] = options.rule_updates(point.iteration)
    if point.status is Status.UNBOUNDED and not converged:
        checkpoint["is_unbounded"] = True
    if dataset.dtype is FLOAT32:
        checkpoint["theta"] = point.theta.copy()
    has_history = options.every and ending.records
    return DescentResult(
        theta.reshape(dataset.shape),
        cost,
        gradient_norm,
        point.iteration,
        converged,
        options.method,
        options.seed,
        _build_history(problem, options, ending, theta, cost) if has_history else None,
        bool(dataset.ones),
        dataset.names,
        False,
        checkpoint,
        problem.loss,
        ending.solver,
    )


def _passes_test(problem: Problem, options: Options, gradient: Array, gradient_norm: float) -> bool:
    # Most runs of a fixed length end far from the test, which shows without another pass.
    is_far = problem.is_least_squares and not options.wants_convergence
    if is_far and least_scaled_norm(options, gradient_norm) > scale_free_bound(problem, options):
        return False
    return stopping_test(problem, options).holds(gradient)


def _build_history(
    problem: Problem, options: Options, ending: Ending, theta: Array, cost: float
) -> History:
    assert ending.records is not None
    (thetas, costs), point, every = ending.records, ending.point, options.every
    count = options.records_before(point.iteration) + 1
    iteration = (np.arange(count) - -options.start // every) * every
    iteration[-1], costs[0, count - 1] = point.iteration, cost
    validate = partial(options.validation, problem.loss) if options.validation else None
    if validate:
        costs[1, count - 1] = np.nan if ending.is_partial else validate(theta[np.newaxis])[0]
    if options.keeps_thetas:
        thetas[count - 1] = theta
    finite = np.isfinite(costs[0, :count])
    finite[-1] = True
    # A callback gets views where no later record would change them, or its copies would add up.
    is_shared = point.iteration % every == 0 if ending.goes_on else count == len(thetas)
    kept = slice(count) if is_shared and finite.all() else np.flatnonzero(finite)
    iteration, thetas = iteration[kept], thetas[kept]
    thetas = thetas.reshape(-1, *problem.dataset.shape) if options.keeps_thetas else thetas
    costs, held_out = costs[0, kept].copy(), costs[1, kept].copy() if validate else None
    history = History(iteration, iteration / options.per_epoch, thetas, costs, held_out)
    if options.earlier is None or not options.keeps_thetas:
        return history
    return join_history(options.earlier, history, options.per_epoch, validate)
