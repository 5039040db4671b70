"""The estimator's `fit` and `partial_fit`: descents that later chunks of rows can go on from."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._data.dataset import Dataset
from .._data.outputs import for_loss
from .._data.sufficient_stats import is_within_budget
from .._input.checks import require_finite
from .._input.convert import FLOAT64, Array
from .._model.penalty import check_penalty
from .._model.schedule import Schedule, check_rate
from .._model.update_rule import UpdateRule
from ..losses import Softmax, check_loss
from ..optimizers import AdaGrad, Adam, RMSProp, check_rule
from ..result import DescentResult
from .diagnostics import describe_shortfall, is_earlier_epoch
from .empty_columns import Subset, choose_subset, run_on_used_columns
from .least_squares.stream import build_cheap_sums, extend_auto, stored_sums, update_sums
from .newton.stream import extend_newton, state_after_fit
from .options import Arguments, Chunk, check_arguments
from .outputs.softmax_stream import extend_softmax, past_of_fit
from .outputs.targets import joint_loss
from .problem import Problem
from .stream_state import EMPTY_STREAM, NO_MODEL, Outcome, Parameters, State, count_rows

_CLEARLY_WORSE = 1.02  # than a constant, beyond what sampled updates lose by hovering


def start_stream(
    dataset: Dataset, given: Arguments, start: Parameters | None, state: State
) -> Outcome:
    """Fit these rows alone. `state` is the last fit's, which a warm start goes on from."""
    theta0 = start and _unrounded(start, dataset, state, given.positive)[0]
    given = given._replace(history="epoch", theta0=theta0)
    problem, options = check_arguments(dataset, given, keeps_thetas=False)
    if options.patience and start is None:  # an estimator's zeros would pass for a fit
        options = options._replace(may_return_start=False)
    subset, is_auto = choose_subset(problem, options), options.rate is None
    loss = problem.loss
    if is_auto and loss.is_quadratic:
        build_cheap_sums(subset)
    result = run_on_used_columns(problem, options, subset)
    history = result.history
    assert history is not None
    costs = np.maximum(history.cost[1:], history.cost[-1] * is_auto).tolist()
    state = count_rows(
        EMPTY_STREAM,
        dataset,
        0.0 if is_auto and not loss.is_quadratic else problem.baseline.cost_at_zero,
        len(costs),
    )
    state["loss"] = repr(loss)
    if is_auto:
        state |= _model_of_fit(problem, subset, result, state)
    else:
        state |= _after_updates(state, result, result.n_iterations, options.rule)
        state["start"] = _flat(theta0)
    warning = describe_shortfall(options, result) or _describe_misfit(problem, result)
    held_out = None if history.validation_cost is None else history.validation_cost[1:].tolist()
    parameters, is_exact = Parameters(result.coef, result.intercept), is_auto and not given.patience
    return Outcome(parameters, state, costs, is_exact, warning, result.loss, held_out)


def _flat(theta: Array | None) -> Array | None:
    return None if theta is None else theta.reshape(-1)


def _model_of_fit(problem: Problem, subset: Subset, result: DescentResult, state: State) -> State:
    """Return what a stream under "auto" needs in place of a fit's rows."""
    dataset = problem.dataset
    if isinstance(problem.loss, Softmax):
        return past_of_fit(problem, result)
    if problem.loss.is_quadratic:
        return stored_sums(subset) if dataset.n_outputs == 1 or is_within_budget(dataset.d) else {}
    if dataset.n_outputs == 1:
        return state_after_fit(problem, result)
    fits = (
        replace(result, theta=theta, loss=result.loss.of_target(t))
        for t, theta in enumerate(result.theta.T)
    )
    return {"targets": [state_after_fit(problem.target(t), fit) for t, fit in enumerate(fits)]}


def extend_stream(
    dataset: Dataset, given: Arguments, start: Parameters | None, state: State
) -> Outcome:
    """Take in one more chunk, from where the stream stands, if anywhere."""
    given = given._replace(n_epochs=None, tol=None)
    is_auto = check_rate(given.learning_rate) is None
    check_rule(given.optimizer, given.momentum, is_auto)
    loss = check_loss(given.loss, is_auto)
    dataset = for_loss(dataset, loss)
    penalty = check_penalty(given.l1, given.l2, dataset.n_intercepts, given.positive)
    problem = Problem(dataset, loss, penalty)
    dataset.check_targets(loss)
    state = EMPTY_STREAM | state  # earlier versions stored fewer keys
    if state["loss"] != repr(loss):
        state |= NO_MODEL | {"loss": repr(loss)}
    with np.errstate(all="ignore"):
        shares_sums = is_within_budget(dataset.d) and (state["summary"] or not state["n_rows"])
        if is_auto and not (loss.is_quadratic and (dataset.n_outputs == 1 or shares_sums)):
            extend = extend_newton if dataset.n_outputs == 1 else _extend_targets
            extend = extend_softmax if isinstance(loss, Softmax) else extend
            return extend(problem, given, start, state, count_rows(state, dataset, 0.0, 1))
        sums, chunk = update_sums(problem, state, is_auto)
        counted = count_rows(state, dataset, problem.baseline.cost_at_zero, 1) | sums
        if is_auto:
            return extend_auto(problem, chunk, given, start, state, counted)
        return _next_epoch(dataset, given, start, state, counted)


def _extend_targets(
    problem: Problem, given: Arguments, start: Parameters | None, old: State, state: State
) -> Outcome:
    """Extend a stream for each target. The chunk is checked first, so that none fails midway."""
    dataset, outcomes = problem.dataset, []
    dataset.check_scales()
    earlier: list[State] = old["targets"] or [{}] * dataset.n_outputs
    for t, own in enumerate(earlier):
        loss = problem.loss.of_target(t)
        own = old | NO_MODEL | {"loss": repr(loss)} | own
        arguments = given._replace(loss=loss), start and start.of_target(t), own
        outcomes.append(extend_stream(dataset.target(t), *arguments))
    parameters, states, costs, are_exact, warnings, losses, _ = zip(*outcomes, strict=True)
    coefs, intercepts = zip(*parameters, strict=True)
    return Outcome(
        Parameters(np.column_stack(coefs), np.array(intercepts)),
        state | NO_MODEL | {"theta": None, "start": None, "targets": list(states)},
        [float(np.sum(costs))],
        all(are_exact),
        max(warnings),
        joint_loss(list(losses)),
    )


def _unrounded(
    start: Parameters, dataset: Dataset, state: State, positive: Any
) -> tuple[Array, bool]:
    """Return theta, and whether it is the stream's own. Then it has all of float64's digits."""
    theta, own = start.theta(dataset.ones), state["theta"]
    is_own = own is not None and np.array_equal(own.astype(start.coef.dtype), theta.reshape(-1))
    if not is_own:
        require_finite(theta, "coef_")
    penalty = check_penalty(0.0, 0.0, dataset.n_intercepts, positive)
    return penalty.project(own.reshape(theta.shape) if is_own else theta), is_own


def _after_updates(
    state: State, result: DescentResult, n_updates: int, rule: UpdateRule, weight: float = 1.0
) -> State:
    """`weight` is what the run's gradients had been divided by."""
    checkpoint = result.checkpoint or {}
    return {
        "theta": checkpoint.get("theta", result.theta).astype(FLOAT64).reshape(-1),
        "slots": _scaled_slots(checkpoint, rule, weight),
        "updates": state["updates"] + n_updates,
        "seed": state["seed"] if result.seed is None else result.seed,
        **dict.fromkeys(["learner", "rows", "curvature", "targets"]),
    }


def _scaled_slots(stored: State, rule: UpdateRule, factor: float) -> State:
    """Return what is stored of the rule's state, as it would be for gradients times a factor."""
    slots = {key: stored[key] * factor**power for key, power in rule.slots.items() if key in stored}
    return slots and slots | {"rule_updates": stored["rule_updates"]}


def _next_epoch(
    dataset: Dataset, given: Arguments, start: Parameters | None, old: State, state: State
) -> Outcome:
    """Make the next epoch of one unbroken run, as if all its epochs had been this long.

    `old` is the state before this chunk, and `state` counts the chunk.
    """
    theta, is_own = _unrounded(start, dataset, old, given.positive) if start else (None, False)
    state["start"] = first = old["start"] if is_own else _flat(theta)
    rng = given.rng if old["seed"] is None else old["seed"]
    problem, options = check_arguments(dataset, given._replace(n_epochs=1, theta0=theta, rng=rng))
    if first is not None:
        highest = old["start_cost"] if is_own else 0.0
        state["start_cost"] = max(highest, dataset.evaluate(problem.loss, first).cost)
    number, rate = old["epochs"] * options.per_epoch, options.rate
    if isinstance(rate, Schedule):
        schedule, shift = rate.function, old["updates"] - number
        rate = Schedule(lambda update: schedule(update + shift))
    # Weights count against the mean over all rows seen, or a chunk of one row would lose its own.
    mean_weight = dataset.total_weight / dataset.m / (state["weight"] / state["n_rows"])
    mean_weight, rule = mean_weight if abs(mean_weight - 1) > 1e-14 else 1.0, options.rule
    if mean_weight != 1:
        problem = Problem(dataset, problem.loss, problem.penalty.over(mean_weight))
        if isinstance(rule, AdaGrad | RMSProp | Adam):
            rule = replace(rule, eps=rule.eps / mean_weight)
        else:
            rate = _scaled(rate, mean_weight)
    slots = _scaled_slots((is_own and old["slots"]) or {}, rule, 1 / mean_weight)
    subset = choose_subset(problem, options._replace(checkpoint=options.checkpoint | slots))
    options = options._replace(
        rate=rate,
        rule=rule,
        start=number,
        length=number + options.per_epoch,
        theta0=options.theta0 if theta is None else theta.reshape(-1),
        checkpoint=options.checkpoint | slots | {"theta0": first},
        chunk=Chunk(
            dataset.total_weight / state["weight"], max(state["cost_at_zero"], state["start_cost"])
        ),
    )
    result = run_on_used_columns(problem, options, subset)
    state |= _after_updates(old, result, options.per_epoch, rule, mean_weight)
    return Outcome(
        Parameters(result.coef, result.intercept), state, [result.cost], False, "", result.loss
    )


def _scaled(rate: Any, factor: float) -> Any:
    if isinstance(rate, Schedule):
        return Schedule(lambda update: rate.function(update) * factor)
    return rate * factor


def _describe_misfit(problem: Problem, result: DescentResult) -> str:
    """Return a warning if a fit that has not converged is worse than the best constant."""
    if result.converged:
        return ""
    problem = Problem(problem.dataset, result.loss, problem.penalty)
    ones, cost = problem.dataset.ones, result.cost - problem.penalty.costs(result.theta.reshape(-1))
    constant = problem.baseline.cost if ones else problem.baseline.cost_at_zero
    if cost <= constant * _CLEARLY_WORSE:
        return ""
    rival, measure, factor = "a constant", "mean loss", 1
    if result.loss.is_quadratic:
        rival, measure, factor = "the mean" if ones else "0", "mean squared error", 2
    advice = (
        'Raise max_iter, standardise the columns, or leave max_iter and learning_rate="auto" as '
        "they are by default."
    )
    if is_earlier_epoch(result):
        advice = "Raise n_iter_no_change or validation_fraction, or turn early_stopping off."
    return (
        f"The fit is worse than predicting {rival}: its {measure} is {factor * cost:.3g}, against "
        f"{factor * constant:.3g}. {advice}"
    )
