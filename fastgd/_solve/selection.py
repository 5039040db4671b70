"""Choose the quickest legs for a run.

The choice looks at neither the history nor the thread count, so they change no result.
"""

from .._data import cost_model
from .._data.compiled import KernelDataset
from .._data.dense import GramDataset
from .._data.in_memory import DenseDataset
from .auto import SVRG, AutoBatch
from .batch import BatchDescent, DualDescent, GramDescent
from .gathering import is_gathered
from .minibatch import DenseDescent, ParallelBatches, SparseDescent, StreamedDescent
from .options import Options
from .solver import Solver

# A Gram matrix that costs fewer passes than this is built without trying the rows first.
_CHEAP_GRAM = 20


def select_solvers(dataset: KernelDataset, options: Options) -> list[Solver]:
    m, size, end = dataset.m, dataset.size, options.length
    if options.rate is None:
        return [(SVRG if options.order else AutoBatch)(dataset, options, end)]
    if not isinstance(dataset, GramDataset):
        return [(SparseDescent if options.order else BatchDescent)(dataset, options, end)]
    if options.order:
        if is_gathered(dataset):
            return [StreamedDescent(dataset, options, end)]
        batch = options.order.batch_size, dataset.d, dataset.nbytes
        is_shared = (
            cost_model.shared_batch(*batch)[1] > 1
            and cost_model.feature_block_batch(*batch)[1] == 1
        )
        return [(ParallelBatches if is_shared else DenseDescent)(dataset, options, end)]

    rows = BatchDescent(dataset, options, end)
    is_near = type(dataset) is DenseDataset
    dual = size > m and is_near and options.is_plain and dataset.weights is None
    dual = dual and not options.wants_convergence
    long, short = (size, m) if dual else (m, size)
    one_pass = cost_model.row_pass(m, size) if is_near else dataset.runner.effort
    saving = one_pass - cost_model.gram_step(short)
    if saving <= 0 or not dataset.affords_gram(short):
        return [rows]
    break_even = int((cost_model.gram_matrix(long, short) + dual * one_pass) / saving) + 1
    if end - options.start <= break_even:
        return [rows]
    if dual:  # the rows make the last update, whose gradient shows whether it is stable
        return [DualDescent(dataset, options, end - 1), rows]
    gram = GramDescent(
        dataset, options, end
    )  # it hands over to the rows if it cannot meet the test
    if options.wants_convergence and break_even > _CHEAP_GRAM:
        # The run may stop at any time. This takes at most twice the better choice.
        return [BatchDescent(dataset, options, options.start + break_even), gram, rows]
    return [gram, rows]
