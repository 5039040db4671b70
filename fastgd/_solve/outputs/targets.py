"""What splits a run on several targets into a run for each, and joins their outcomes."""

from ..._input.convert import Array
from ..._model.loss import Loss
from ...losses import Huber
from ..options import Options
from ..solver import Status

_WORST_FIRST = Status.RUNNING, Status.STALLED, Status.UNBOUNDED, Status.OPTIMAL


def options_of_target(options: Options, theta0: Array, n_targets: int) -> Options:
    """Each target gets an equal share of any `tol`."""
    tol = options.tol and options.tol / n_targets**0.5
    return options._replace(theta0=theta0.copy(), tol=tol, earlier=None, progress=False)


def joint_status(statuses: list[Status]) -> Status:
    return min(statuses, key=_WORST_FIRST.index)


def joint_loss(losses: list[Loss]) -> Loss:
    """Return the loss for all the targets, once each has chosen its own delta."""
    deltas = [loss.delta for loss in losses if isinstance(loss, Huber)]
    return Huber(tuple(deltas)) if deltas else losses[0]  # type: ignore[arg-type]
