"""Going on from an earlier result.

A result's `checkpoint` has what its other fields lack. Users store it, so a key keeps
its meaning, and any may be absent:

rows, batch_size, sampling    what fixes the order of the rows, with the result's seed
is_mse                        whether the cost had neither weights nor penalties
is_unbounded                  whether "auto" found that there is no finite optimum
theta0                        where the whole run began, or None if that was not given
l1, l2, positive              the penalty, if there was one
theta                         where the run ended, if the result's is rounded or is an earlier best
velocity                      momentum's; each slot of an update rule has such a key
rule_updates                  how many updates those slots have had
search                        the next direction of batch descent under "auto"

Every array among them is flat, with an entry for each parameter.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._data.dataset import Dataset
from .._input.convert import FLOAT64, Array
from ..result import DescentResult, History

_ORDER_KEYS = "batch_size", "sampling"
_ADVICE = "Pass theta0=result.theta, and no resume, to start a new run from there."


def check_resume(
    earlier: Any, dataset: Dataset, method: str, loss: str, checkpoint: dict[str, Any]
) -> Array:
    """Refuse to join two runs that could not be one, and return the theta to go on from."""
    if not isinstance(earlier, DescentResult):
        raise TypeError(f"resume must be a DescentResult, but it is a {type(earlier).__name__}.")
    kept = earlier.checkpoint or {}
    comparisons = [
        ("method", earlier.method, method),
        ("loss", earlier.loss.name, loss),
        ("fit_intercept", earlier.fit_intercept, bool(dataset.ones)),
        ("number of columns", len(earlier.coef), dataset.d),
        ("number of outputs", np.size(earlier.intercept), dataset.n_outputs),
        ("number of rows", kept.get("rows", dataset.m), dataset.m),
        *((key, kept.get(key, checkpoint[key]), checkpoint[key]) for key in _ORDER_KEYS),
    ]
    if earlier.feature_names and dataset.names:
        pairs = zip(earlier.feature_names, dataset.names, strict=False)
        comparisons += [(f"column {j}", *pair) for j, pair in enumerate(pairs)]
    for what, before, now in comparisons:
        if before != now:
            raise ValueError(
                f"resume is a run whose {what} was {before!r}, but here it is {now!r}. {_ADVICE}"
            )
    # Repeating the first call's options is fine, and that includes its theta0.
    if checkpoint["theta0"] is not None and not np.array_equal(
        checkpoint["theta0"], kept.get("theta0", ())
    ):
        raise ValueError("theta0 is not where the run in resume began. Give one of the two.")
    checkpoint["theta0"] = kept.get("theta0")
    return kept.get("theta", earlier.theta).astype(FLOAT64).reshape(-1)


def join_history(
    earlier: DescentResult,
    later: History,
    per_epoch: int,
    validate: Callable[[Array], Array] | None,
) -> History:
    """Return the history that one run would have recorded, with no extra point at the join."""
    head = earlier.history
    points: list[Any]
    if head is not None and len(head.iteration) > 1:
        points = [head.iteration[:-1], head.theta[:-1], head.cost[:-1]]
    elif later.iteration[0] > earlier.n_iterations:
        at = earlier.n_iterations if earlier.best_iteration is None else earlier.best_iteration
        points = [[at], [earlier.theta], [earlier.cost]]
    else:
        return later
    rest: list[Array] = [later.iteration, later.theta, later.cost]
    iteration, theta, cost = (
        np.concatenate([before, after], dtype=after.dtype)
        for before, after in zip(points, rest, strict=True)
    )
    held_out, count = later.validation_cost, len(points[0])
    if validate and held_out is not None:
        before, known = theta[:count].reshape(count, -1), head.validation_cost if head else None
        # The earlier costs serve if they are of the same rows, which one of them shows.
        if known is None or not np.isclose(known[count - 1], validate(before[-1:])[0], 1e-9, 0):
            known = validate(before)
        held_out = np.append(known[:count], held_out)
    return History(iteration, iteration / per_epoch, theta, cost, held_out)
