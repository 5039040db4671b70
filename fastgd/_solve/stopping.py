"""The test of convergence."""

import math
from typing import NamedTuple

from .._data.convert import FLOAT32, FLOAT64, Array
from .._data.table import Table
from .options import Options

# The scale-free bound, as shares of y's standard deviation and root mean square. The
# second is a floor that rounding lets a gradient reach when y has a large mean.
_SHARES = {FLOAT64: (1e-9, 1e-13), FLOAT32: (1e-5, 1e-6)}


def norm(vector: Array) -> float:
    """Return the Euclidean norm, with no overflow or underflow on the way."""
    return math.hypot(*vector.tolist())


class StoppingTest(NamedTuple):
    """Holds when ‖scales * gradient‖ <= bound."""

    scales: Array | float
    bound: float

    def holds(self, gradient: Array) -> bool:
        return norm(self.scales * gradient) <= self.bound


def stopping_test(table: Table, options: Options) -> StoppingTest:
    """Return the user's `tol`, or a test that no column's units, nor y's, can sway."""
    if options.tol is not None:
        return StoppingTest(1.0, options.tol)
    return StoppingTest((table.column_squares() + 1e-320) ** -0.5, _bound(table, options))


def has_converged(table: Table, options: Options, gradient: Array, gradient_norm: float) -> bool:
    # A column's mean square is at most 2 / rate in a stable run. So most runs of a given
    # length can be judged without the pass that measures the columns.
    lowest = gradient_norm * math.sqrt(options.rate / 2)
    if not options.wants_convergence and lowest > _bound(table, options):
        return False
    return stopping_test(table, options).holds(gradient)


def _bound(table: Table, options: Options) -> float:
    mean, variance = table.y_moments()
    if not (mean or variance):  # y is all zeros, so the start alone sets a scale
        variance = 2 * table.evaluate(options.theta0).cost
    of_spread, of_size = _SHARES[table.X.dtype]
    spread = math.sqrt(variance)
    return max(of_spread * spread, of_size * math.hypot(mean, spread))
