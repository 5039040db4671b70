"""One pass over a model at theta, giving m times the gradient, and sums for the cost.

A model is whatever implements `sum_part`: rows, some of them, or a `Quadratic` that stands in
for them. A few models give other sums, such as the columns' moments.
"""

from typing import Any, NamedTuple

from ..runtime.access import load, store
from ..runtime.fork_join import fork_join
from ..runtime.jit import implements, inline, kernel
from ..runtime.pointers import bind
from ..runtime.simd import LANES, Floats
from ..runtime.vectors import add_scaled

# After the gradient comes one vector of sums. y is measured from y[0], so that its
# variance survives a large mean. y's sums are for dense rows, and ignore weights.
SQUARED_RESIDUALS, Y_SUM, Y_SQUARES = range(3)

BLOCK_ROWS = 2048  # summed apart before they join a total, which keeps long sums accurate


def sum_part(
    model: Any, theta: Floats, part: int, n_parts: int, out: Floats, scratch: Floats
) -> None:
    """Set `out` to one part's share of the sums. Each kind of model implements this.

    Rows skip the gradient if `out` has room only for the sums that follow it.
    """
    raise NotImplementedError


class Precomputed(NamedTuple):
    """The model whose sums were found elsewhere, for the one theta that it is asked about."""

    sums: Floats


@implements(sum_part, Precomputed)
def _copy_given(
    model: Precomputed, theta: Floats, part: int, n_parts: int, out: Floats, scratch: Floats
) -> None:
    for j in range(0, out.size, LANES):
        store(out, j, load(model.sums, j))


@inline
def sum_one_part(job: Any, part: int, worker: int) -> None:
    """`sums` has a row for each part, of theta.size + LANES; `scratch` one for each worker."""
    model, theta, sums, scratch = job
    sum_part(model, theta, part, len(sums), sums[part], scratch[worker])


@inline
def sum_parts(task: tuple[int, int], sums: Floats, control: int) -> None:
    """Leave in sums[0] the total of a bound `sum_one_part`."""
    n_parts, size = sums.shape
    fork_join(task, n_parts, control)
    for other in range(1, n_parts):
        add_scaled(sums[0], size, 1.0, sums[other])


@kernel
def run_pass(model: Any, theta: Floats, sums: Floats, scratch: Floats, control: int) -> None:
    sum_parts(bind(sum_one_part, (model, theta, sums, scratch)), sums, control)
