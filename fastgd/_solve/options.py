"""A descent's arguments, checked and resolved against the data's shape."""

import math
import secrets
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._data.dataset import Dataset
from .._data.outputs import for_loss
from .._data.sources import open_dataset
from .._input.checks import check_count, check_flag, check_number, require_finite
from .._input.convert import FLOAT32, FLOAT64, Array
from .._kernels.runtime.limits import memory
from .._kernels.sampling.order import SEQUENTIAL, Order
from .._model.penalty import check_penalty
from .._model.schedule import Schedule, check_rate
from .._model.update_rule import UpdateRule
from ..losses import check_loss
from ..optimizers import PLAIN, check_rule
from ..result import DescentResult
from .problem import Problem
from .resume import check_resume
from .validation import Opener, Validation, check_validation

# The limits on runs that are given neither n_iterations nor n_epochs.
BUDGET_UPDATES = 100_000
BUDGET_EPOCHS = 1_000
AUTO_BUDGET_UPDATES = 20_000
AUTO_BUDGET_EPOCHS = 30

# Past these, theta has overflowed. float64's leaves room to square the residuals.
THETA_LIMIT = {FLOAT32: float(np.finfo(np.float32).max), FLOAT64: 1e100}

_MOST_ROWS = 2**62  # positions in the stream of rows are int64
_KEYS = range(2**62, 2**63)
_SAMPLINGS = "shuffle", "random", "sequential"
_SMALL_HISTORY_BYTES = 2**26


class Arguments(NamedTuple):
    """What a caller passed, apart from the data. The public docstrings describe each."""

    method: str
    learning_rate: Any = "auto"
    n_iterations: Any = None
    n_epochs: Any = None
    tol: Any = None
    theta0: Any = None
    history: Any = False
    progress: Any = False
    l1: Any = 0.0
    l2: Any = 0.0
    momentum: Any = 0.0
    resume: Any = None
    batch_size: Any = 1
    sampling: Any = "shuffle"
    rng: Any = None
    loss: Any = "squared"
    positive: Any = False
    optimizer: Any = "sgd"
    validation: Any = None
    patience: Any = None
    callback: Any = None


class Chunk(NamedTuple):
    """How the rows of one `partial_fit` relate to their stream."""

    share: float  # of the stream's weight
    start_cost: float  # the stream's


class Options(NamedTuple):
    """How to run a descent."""

    method: str
    rate: float | Schedule | None  # None for "auto"
    rule: UpdateRule
    start: int  # the updates already made
    length: int  # in updates, those included
    per_epoch: int
    is_open: bool  # whether the length is only a limit, since the caller gave none
    wants_convergence: bool
    tol: float | None
    theta0: Array  # to go on from, in float64
    order: Order | None  # None when each update takes every row
    seed: int | None
    every: int  # updates between records, or 0 for no history
    progress: bool
    checkpoint: dict[str, Any]  # the part of the result's that is known at the start
    earlier: DescentResult | None
    keeps_thetas: bool = True  # in the history, or only their costs
    validation: Validation | None = None
    patience: int | None = None
    callback: Callable[[DescentResult], Any] | None = None
    may_return_start: bool = True  # if `patience` finds no better epoch
    chunk: Chunk | None = None

    @property
    def is_auto(self) -> bool:
        """Whether the solver chooses its own steps, with no update rule to follow."""
        return self.rate is None and self.rule == PLAIN

    def solver_checkpoint(self) -> dict[str, Any]:
        """Return what the earlier run's solver left, if this run uses it."""
        stored = self._stored()
        keys = ["search"] if self.rate is None else self.rule.slots
        return {key: stored[key] for key in keys if key in stored}

    def rule_updates(self, update: int) -> int:
        """Return how many updates the rule's slots have had, when the run reaches an update."""
        before = self._stored().get("rule_updates", 0)
        return update - self.start + (before if before and self.solver_checkpoint() else 0)

    def _stored(self) -> dict[str, Any]:
        """A stream has no earlier result, so it puts its state in this run's checkpoint."""
        return (self.earlier.checkpoint or {}) if self.earlier else self.checkpoint

    def epoch_end(self, update: int) -> int:
        """Return the first update after this one that begins an epoch."""
        return (update // self.per_epoch + 1) * self.per_epoch

    def records_before(self, update: int) -> int:
        """Return how many records this call makes before it reaches an update."""
        return -self.start // self.every - -update // self.every


def check_arguments(
    dataset: Dataset, given: Arguments, keeps_thetas: bool = True, opener: Opener = open_dataset
) -> tuple[Problem, Options]:
    """`opener` is for any validation rows."""
    m = batch_size = dataset.m
    sampling = None
    if given.method != "batch":
        batch_size, sampling = (
            min(check_count(given.batch_size, "batch_size", 1), m),
            given.sampling,
        )
        if not isinstance(sampling, str) or sampling not in _SAMPLINGS:
            raise ValueError(f"sampling must be one of {_SAMPLINGS}, but it is {sampling!r}.")
    per_epoch = -(-m // batch_size)
    rate = check_rate(given.learning_rate)
    rule = check_rule(given.optimizer, given.momentum, is_auto=rate is None)
    loss = check_loss(given.loss, is_auto=rate is None)
    start_theta = given.theta0 if given.resume is None else getattr(given.resume, "theta", None)
    dataset = for_loss(dataset, loss, start_theta)
    penalty = check_penalty(given.l1, given.l2, dataset.n_intercepts, given.positive)
    problem = Problem(dataset, loss, penalty)
    dataset.check_targets(loss)
    tol = None if given.tol is None else check_number(given.tol, "tol", zero_is_fine=True)
    progress = check_flag(given.progress, "progress")

    theta0 = _check_start(given.theta0, dataset)
    checkpoint = {"rows": m, "batch_size": batch_size, "sampling": sampling, "theta0": theta0}
    checkpoint["is_mse"] = loss.is_quadratic and not (dataset.is_weighted or penalty.is_used)
    if penalty.is_used:
        checkpoint |= {"l1": float(given.l1), "l2": penalty.l2, "positive": penalty.positive}
    start, earlier = 0, given.resume
    if earlier is not None:
        theta0 = check_resume(earlier, dataset, given.method, loss.name, checkpoint)
        start = earlier.n_iterations
    theta0 = np.zeros(dataset.size) if theta0 is None else theta0
    if penalty.positive and (lowest := theta0[penalty.ones :].min()) < 0:
        raise ValueError(
            f"With positive=True, {'theta0' if earlier is None else 'resume'} must have no "
            f"negative coefficient, but it has {lowest:g}."
        )

    further = _check_length(given.n_iterations, given.n_epochs, per_epoch)
    is_open = further is None
    if further is None:
        further = BUDGET_UPDATES if per_epoch == 1 else BUDGET_EPOCHS * per_epoch
        if rate is None:
            further = AUTO_BUDGET_UPDATES if per_epoch == 1 else AUTO_BUDGET_EPOCHS * per_epoch
    # A length that no machine could reach is a way to say "until tol holds".
    length = max(start, min(start + further, _MOST_ROWS // batch_size))
    every = check_history(given.history, per_epoch)
    validation, patience = None, _check_stopping(given)
    if given.validation is not None:
        validation = check_validation(given.validation, dataset, loss, opener)
        every = every or (0 if patience else per_epoch)
    every = min(every, length or 1)
    if every and keeps_thetas and not (validation and is_open):  # that history grows as needed
        require_room(length - start, every, dataset.size * dataset.dtype.itemsize)

    order = seed = None
    if sampling:  # last, so that a refused call draws nothing from a Generator
        order, seed = _check_order(m, batch_size, sampling, _choose_rng(given.rng, earlier))
    return problem, Options(
        given.method,
        rate,
        rule,
        start,
        length,
        per_epoch,
        is_open,
        is_open or tol is not None,
        tol,
        theta0,
        order if per_epoch > 1 else None,
        seed,
        every,
        progress,
        checkpoint,
        earlier,
        keeps_thetas,
        validation,
        patience,
        # The run turns NumPy's warnings off, but the user's code keeps its own.
        None if given.callback is None else np.errstate(**np.geterr())(given.callback),
    )


def _check_stopping(given: Arguments) -> int | None:
    """Return the patience."""
    if not (given.callback is None or callable(given.callback)):
        raise TypeError(f"callback must be a function or None, but it is {given.callback!r}.")
    if given.patience is None:
        return None
    if given.validation is None:
        raise ValueError("patience needs validation=(X, y): the rows whose cost it watches.")
    return check_count(given.patience, "patience", 1)


def _check_length(n_iterations: Any, n_epochs: Any, per_epoch: int) -> int | None:
    if n_epochs is None:
        if n_iterations is None:
            return None
        name, value, unit = "n_iterations", n_iterations, 1
    elif n_iterations is None:
        name, value, unit = "n_epochs", n_epochs, per_epoch
    else:
        raise ValueError(
            f"Give n_iterations or n_epochs, not both ({n_iterations!r} and {n_epochs!r})."
        )
    return check_count(value, name, 0) * unit


def _check_start(theta0: Any, dataset: Dataset) -> Array | None:
    """Return the start in float64, rounded as it would be returned."""
    if theta0 is None:
        return None
    given = dataset.check_theta(theta0, "theta0")
    start = given.reshape(-1).astype(FLOAT64)
    largest, limit = np.abs(start).max(), THETA_LIMIT[dataset.dtype]
    if not largest <= limit:
        require_finite(start.reshape(dataset.shape), "theta0")
        raise ValueError(f"theta0 must stay under {limit:.3g}, but it reaches {largest:.3g}.")
    return start.astype(dataset.dtype, copy=False).astype(FLOAT64, copy=False)


def _choose_rng(rng: Any, earlier: DescentResult | None) -> Any:
    """Return the seed of any earlier run, so its order goes on. A Generator is then ignored."""
    if earlier is None or earlier.seed is None:
        return rng
    if isinstance(rng, int | np.integer) and _key(rng) != _key(earlier.seed):
        raise ValueError(f"rng is {rng}, but the run in resume has seed {earlier.seed}. Omit rng.")
    return earlier.seed


def _key(rng: Any) -> int:
    """Return the key of the rows' order.

    An int in the keys' range is its own key. So a result's `seed` can repeat a run that a Generator
    began, while rng=7 still means what default_rng(7) does.
    """
    if rng is None:
        return _KEYS.start + secrets.randbits(62)
    if isinstance(rng, int | np.integer) and int(rng) in _KEYS:
        return int(rng)
    return _key_of_seed(rng) if type(rng) is int else _draw_key(rng)


def _draw_key(rng: Any) -> int:
    return int(_generator(rng).integers(_KEYS.start, _KEYS.stop))


_key_of_seed = lru_cache(_draw_key)  # a stream asks for it with every chunk


def _check_order(m: int, batch_size: int, sampling: str, rng: Any) -> tuple[Order, int | None]:
    if sampling == "sequential":
        if rng is not None:
            _generator(rng)
        return Order(SEQUENTIAL, m, batch_size, m, m), None

    key = _key(rng)
    if sampling == "shuffle":
        order = Order(key, m, batch_size, m, m)
    else:
        order = Order(key, m, batch_size, batch_size, -(-m // batch_size) * batch_size)
    return order, int(rng) if isinstance(rng, int | np.integer) else key


def _generator(rng: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"rng must be None, a non-negative int or a NumPy Generator, but it is {rng!r}."
        ) from error


def check_history(history: Any, per_epoch: int) -> int:
    if history is False or history is True or isinstance(history, np.bool_):
        return int(history)
    if isinstance(history, str) and history == "epoch":
        return per_epoch
    if not isinstance(history, int | np.integer):
        raise (ValueError if isinstance(history, str) else TypeError)(
            f'history must be True, False, "epoch" or an integer, but it is {history!r}.'
        )
    return check_count(history, "history", 1)


def require_room(length: int, every: int, vector_bytes: int) -> None:
    point_bytes = vector_bytes + 3 * 8
    count = -(-length // every) + 1
    needed = count * point_bytes
    if needed <= _SMALL_HISTORY_BYTES:
        return
    # Half, because a run that stops early copies its history to a smaller array.
    room = max(memory().available // 2, 1)
    if needed > room:
        every = 10 ** math.ceil(math.log10(2 * length * point_bytes / room))
        raise ValueError(
            f"history would take {needed / 1e9:,.1f} GB for {count:,} points, and "
            f"there is room for {room / 1e9:,.1f} GB. Pass history={every}, or make fewer updates."
        )
