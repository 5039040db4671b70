"""Choose the quickest legs for a run.

The choice looks at neither the history nor the thread count, so they change no result.
"""

from .._data import effort, gram
from .._data.memory import MemoryTable
from .._kernels.rows import RowMajor
from . import sampled_legs
from .batch_legs import DualLeg, GramLeg, RowsLeg
from .legs import Leg
from .options import Options
from .sampled_legs import GatheredLeg, InPlaceLeg, SharedLeg

# A Gram matrix that costs fewer passes than this is built without trying the rows first.
_CHEAP_GRAM = 20


def plan_legs(table: MemoryTable, options: Options) -> list[Leg]:
    m, size, length = table.m, table.size, options.length
    if options.order:
        if type(table.data) is not RowMajor and table.X.nbytes > sampled_legs.GATHER_BYTES:
            return [GatheredLeg(table, options, length)]
        _, n_parts = effort.shared_batch(options.order.batch_size, table.X)
        return [(SharedLeg if n_parts > 1 else InPlaceLeg)(table, options, length)]

    rows = RowsLeg(table, options, length)
    dual = size > m and not options.wants_convergence
    long, short = (size, m) if dual else (m, size)
    one_pass = effort.row_pass(m, size)
    saving = one_pass - effort.gram_step(short)
    if saving <= 0 or not gram.is_affordable(short, table.X):
        return [rows]
    break_even = int((effort.gram_matrix(long, short) + dual * one_pass) / saving) + 1
    if length <= break_even:
        return [rows]
    if dual:  # the rows make the last update, whose gradient shows whether it is stable
        return [DualLeg(table, options, length - 1), rows]
    if options.wants_convergence and break_even > _CHEAP_GRAM:
        # The run may stop at any time. This takes at most twice the better choice.
        return [RowsLeg(table, options, break_even), GramLeg(table, options, length)]
    return [GramLeg(table, options, length)]


def plan_record_costs(table: MemoryTable, n_records: int) -> float:
    """Build the Gram matrix if records' costs would repay it. Return the time of each."""
    m, size = table.m, table.size
    by_rows, by_gram = effort.matrix_product(m, size), effort.gram_step(size)
    worthwhile = n_records * (by_rows - by_gram) > effort.gram_matrix(m, size)
    if worthwhile and gram.is_affordable(size, table.X):
        table.gram()
    return by_gram if table.has_gram else by_rows
