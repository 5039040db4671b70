"""One pass over an operand at theta, which gives the summed gradient and the summed loss.

An operand is whatever implements `sum_part`: the rows, some of them, or a Gram matrix in their
place. A few operands give other sums, such as the columns' moments. A pass is cut into parts by
the operand's shape, and these are added in order, so the number of threads changes no bit.
"""

from typing import Any, NamedTuple

from ..runtime.access import load, store
from ..runtime.fork_join import fork_join
from ..runtime.jit import implements, inline, kernel
from ..runtime.pointers import bind
from ..runtime.simd import LANES, Floats
from ..runtime.vectors import add_scaled

# The gradient is followed by one more vector, with these sums in its lanes. The last two are of
# y - y[0], so that a large mean costs no digits. They ignore any weights.
LOSS_SUM, Y_SUM, Y_SQUARES = range(3)

BLOCK_ROWS = 2048  # summed apart before they join a total, which keeps long sums accurate


def sum_part(
    operand: Any, theta: Floats, part: int, n_parts: int, out: Floats, scratch: Floats
) -> None:
    """Set `out` to one part's share of the sums. Each kind of operand implements this.

    If `out` is only one vector long, a pass over rows skips the gradient.
    """
    raise NotImplementedError


class Precomputed(NamedTuple):
    """The operand whose sums at the current theta were computed outside the kernels."""

    sums: Floats


@implements(sum_part, Precomputed)
def _copy_sums(
    operand: Precomputed, theta: Floats, part: int, n_parts: int, out: Floats, scratch: Floats
) -> None:
    for j in range(0, out.size, LANES):
        store(out, j, load(operand.sums, j))


@inline
def sum_one_part(job: Any, part: int, worker: int) -> None:
    """`sums` has a row for each part, of theta.size + LANES; `scratch` one for each worker."""
    operand, theta, sums, scratch = job
    sum_part(operand, theta, part, len(sums), sums[part], scratch[worker])


@inline
def sum_parts(task: tuple[int, int], sums: Floats, control: int) -> None:
    """Leave in sums[0] the total of a bound `sum_one_part`."""
    n_parts, size = sums.shape
    fork_join(task, n_parts, control)
    for other in range(1, n_parts):
        add_scaled(sums[0], size, 1.0, sums[other])


@kernel
def run_pass(operand: Any, theta: Floats, sums: Floats, scratch: Floats, control: int) -> None:
    sum_parts(bind(sum_one_part, (operand, theta, sums, scratch)), sums, control)
