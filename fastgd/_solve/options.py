"""A descent's arguments, checked and resolved against the data's shape."""

import math
import secrets
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from .._data.checks import check_count, check_flag, check_theta, require_finite
from .._data.convert import FLOAT32, FLOAT64, Array
from .._data.table import Table
from .._kernels.order import SEQUENTIAL, Order

# The lengths of runs that are given none.
BUDGET_UPDATES = 100_000
BUDGET_EPOCHS = 1_000

# Past these, theta has overflowed. float64's leaves room to square the residuals.
THETA_LIMIT = {FLOAT32: float(np.finfo(np.float32).max), FLOAT64: 1e100}

_MOST_ROWS = 2**62  # positions in the stream of rows are int64
_KEYS = range(2**62, 2**63)
_SAMPLINGS = "shuffle", "random", "sequential"
_SMALL_HISTORY_BYTES = 2**26


class Options(NamedTuple):
    method: str
    rate: float
    length: int  # in updates
    per_epoch: int
    wants_convergence: bool
    tol: float | None
    theta0: Array  # in X's dtype
    order: Order | None  # None when each update takes every row
    seed: int | None
    every: int  # updates between records, or 0 for no history
    progress: bool


def most_records(length: int, every: int) -> int:
    return -(-length // every) + 1


def check_options(table: Table, method: str, given: dict[str, Any]) -> Options:
    """Check the arguments that a public descent was `given`, by name."""
    m = batch_size = table.m
    if method != "batch":
        batch_size = min(check_count(given.get("batch_size", 1), "batch_size", 1), m)
    per_epoch = -(-m // batch_size)
    rate = check_number(given["learning_rate"], "learning_rate", zero_is_fine=False)
    tol = None if given["tol"] is None else check_number(given["tol"], "tol", zero_is_fine=True)
    length = _check_length(given["n_iterations"], given["n_epochs"], per_epoch, batch_size)
    wants_convergence = length is None or tol is not None
    if length is None:
        length = BUDGET_UPDATES if per_epoch == 1 else BUDGET_EPOCHS * per_epoch
    theta0 = _check_start(given["theta0"], table)
    progress = check_flag(given["progress"], "progress")
    every = check_history(given["history"], per_epoch)
    if every:
        every = min(every, length or 1)
        require_room(length, every, theta0.nbytes)

    order = seed = None
    if method != "batch":  # last, so that a refused call draws nothing from a Generator
        order, seed = _check_order(m, batch_size, given["sampling"], given["rng"])
    order = order if per_epoch > 1 else None
    return Options(
        method,
        rate,
        length,
        per_epoch,
        wants_convergence,
        tol,
        theta0,
        order,
        seed,
        every,
        progress,
    )


def check_number(value: Any, name: str, zero_is_fine: bool) -> float:
    wanted = "a finite number, 0 or more" if zero_is_fine else "a finite number above 0"
    if type(value) is not float:
        if isinstance(value, np.ndarray) and value.ndim == 0:
            value = value.item()
        if not isinstance(value, Real) or isinstance(value, bool):
            raise TypeError(f"{name} must be {wanted}, but it is {value!r}.")
    number = float(value)
    if not (0 < number < math.inf or (zero_is_fine and number == 0)):
        raise ValueError(f"{name} must be {wanted}, but it is {value!r}.")
    return number


def _check_length(n_iterations: Any, n_epochs: Any, per_epoch: int, batch_size: int) -> int | None:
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
    # A length that no machine could reach is a way to say "until tol holds".
    return min(check_count(value, name, 0) * unit, _MOST_ROWS // batch_size)


def _check_start(theta0: Any, table: Table) -> Array:
    if theta0 is None:
        return np.zeros(table.size, table.X.dtype)
    start = check_theta(theta0, "theta0", table.d, bool(table.ones)).reshape(-1).astype(FLOAT64)
    largest, limit = np.abs(start).max(), THETA_LIMIT[table.X.dtype]
    if not largest <= limit:
        require_finite(start, "theta0")
        raise ValueError(f"theta0 must stay under {limit:.3g}, but it reaches {largest:.3g}.")
    return start.astype(table.X.dtype, copy=False)


def _check_order(m: int, batch_size: int, sampling: Any, rng: Any) -> tuple[Order, int | None]:
    if not isinstance(sampling, str) or sampling not in _SAMPLINGS:
        raise ValueError(f"sampling must be one of {_SAMPLINGS}, but it is {sampling!r}.")
    if sampling == "sequential":
        if rng is not None:
            _generator(rng)
        return Order(SEQUENTIAL, m, batch_size, m, m), None

    # A drawn key is its own seed. That lets an int repeat a run that a Generator began,
    # while rng=7 still means what default_rng(7) does.
    seed = int(rng) if isinstance(rng, int | np.integer) else None
    if rng is None:
        key = _KEYS.start + secrets.randbits(62)
    elif seed is not None and seed in _KEYS:
        key = seed
    else:
        key = int(_generator(rng).integers(_KEYS.start, _KEYS.stop))
    if sampling == "shuffle":
        order = Order(key, m, batch_size, m, m)
    else:
        order = Order(key, m, batch_size, batch_size, -(-m // batch_size) * batch_size)
    return order, key if seed is None else seed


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
    count = most_records(length, every)
    needed = count * point_bytes
    if needed <= _SMALL_HISTORY_BYTES:
        return
    import psutil

    # Half, because a run that stops early copies its history to a smaller array.
    room = psutil.virtual_memory().available // 2
    if needed > room:
        every = 10 ** math.ceil(math.log10(2 * length * point_bytes / room))
        raise ValueError(
            f"history would take {needed / 1e9:,.1f} GB for {count:,} points, and "
            f"there is room for {room / 1e9:,.1f} GB. Pass history={every}, or a shorter length."
        )
