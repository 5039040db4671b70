"""Choose the quickest legs for a run.

The choice looks at neither the history nor the thread count, so they change no result.
"""

from .._data import cost_model
from .._data.compiled import CompiledTable
from .._data.dense import DenseTable
from .._data.in_memory import MemoryTable
from .auto import AutoLeg, ReducedLeg
from .batch import DualLeg, GramLeg, RowsLeg
from .gathering import is_gathered
from .minibatch import GatheredLeg, InPlaceLeg, SharedLeg, SparseLeg
from .options import Options
from .solver import Leg

# A Gram matrix that costs fewer passes than this is built without trying the rows first.
_CHEAP_GRAM = 20


def plan_legs(table: CompiledTable, options: Options) -> list[Leg]:
    m, size, end = table.m, table.size, options.length
    if options.rate is None:
        return [(ReducedLeg if options.order else AutoLeg)(table, options, end)]
    if not isinstance(table, DenseTable):
        return [(SparseLeg if options.order else RowsLeg)(table, options, end)]
    if options.order:
        if is_gathered(table):
            return [GatheredLeg(table, options, end)]
        batch = options.order.batch_size, table.d, table.nbytes
        is_shared = (
            cost_model.shared_batch(*batch)[1] > 1 and cost_model.striped_batch(*batch)[1] == 1
        )
        return [(SharedLeg if is_shared else InPlaceLeg)(table, options, end)]

    rows = RowsLeg(table, options, end)
    is_near = type(table) is MemoryTable
    dual = size > m and is_near and options.is_plain and table.weights is None
    dual = dual and not options.wants_convergence
    long, short = (size, m) if dual else (m, size)
    one_pass = cost_model.row_pass(m, size) if is_near else table.workspace.effort
    saving = one_pass - cost_model.gram_step(short)
    if saving <= 0 or not table.affords_gram(short):
        return [rows]
    break_even = int((cost_model.gram_matrix(long, short) + dual * one_pass) / saving) + 1
    if end - options.start <= break_even:
        return [rows]
    if dual:  # the rows make the last update, whose gradient shows whether it is stable
        return [DualLeg(table, options, end - 1), rows]
    gram = GramLeg(table, options, end)  # it hands over to the rows if it cannot meet the test
    if options.wants_convergence and break_even > _CHEAP_GRAM:
        # The run may stop at any time. This takes at most twice the better choice.
        return [RowsLeg(table, options, options.start + break_even), gram, rows]
    return [gram, rows]
