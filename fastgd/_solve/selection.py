"""Choose the solvers for a run.

The choice depends on neither the history nor the number of threads, so those change no result.
"""

from typing import Any

from .._data import cost_model
from ..losses import needs_delta
from .batch import BatchDescent
from .least_squares.dual_descent import DualDescent
from .least_squares.gram_descent import GramDescent
from .least_squares.preconditioned import PreconditionedDescent
from .least_squares.svrg import SVRG
from .minibatch import MiniBatchDescent
from .newton.sampled import SampledNewtonDescent
from .newton.solver import NewtonDescent
from .options import Options
from .output_minibatch import OutputMiniBatches
from .outputs.sampled_softmax import SampledSoftmax
from .outputs.solver import SeveralTargets
from .problem import Problem
from .solver import Phase, Point, Solver
from .sparse_minibatch import SparseDescent

# The first of these that supports a run can make all of it.
SOLVERS: list[type[Solver[Any]]] = [
    BatchDescent,
    MiniBatchDescent,
    OutputMiniBatches,
    SparseDescent,
    PreconditionedDescent,
    SVRG,
    SeveralTargets,
    NewtonDescent,
    SampledNewtonDescent,
    SampledSoftmax,
]

_CHEAP_GRAM = 20  # passes. A Gram matrix that takes fewer is built without trying the rows first.


def select_solvers(problem: Problem, options: Options) -> list[Phase]:
    if needs_delta(problem.loss) and options.start == options.length:
        # No update will run, but the result needs Huber's delta.
        choose_solver(problem, options)(problem, options).init(Point(0, options.theta0), {})
    solver = choose_solver(problem, options)
    shortcuts = _shortcuts(problem, options) if solver is BatchDescent else []
    return [*shortcuts, Phase(solver, options.length)]


def choose_solver(problem: Problem, options: Options) -> type[Solver[Any]]:
    for solver in SOLVERS:
        if solver.supports(problem, options):
            return solver
    raise AssertionError("every run that passes check_arguments has a solver")


SeveralTargets.choose = SampledSoftmax.choose = staticmethod(choose_solver)


def _shortcuts(problem: Problem, options: Options) -> list[Phase]:
    """Return phases that make the same batch updates on a Gram matrix, if that is faster."""
    dataset, end = problem.dataset, options.length
    m, size, one_pass = dataset.m, dataset.shape[0], dataset.pass_time()

    def break_even(set_up: float, gram_size: int) -> float:
        """Return after how many updates the Gram matrix has paid for itself."""
        saving = one_pass - dataset.n_outputs * cost_model.gram_product(gram_size)
        return int(set_up / saving) + 1 if saving > 0 else end

    if size > m and DualDescent.supports(problem, options):
        pays = end - options.start > break_even(cost_model.gram_matrix(size, m) + one_pass, m)
        # The rows make the last update, whose gradient shows whether the run is stable.
        return [Phase(DualDescent, end - 1)] if pays else []
    if not GramDescent.supports(problem, options):
        return []
    n_updates = break_even(cost_model.gram_matrix(m, size), size)
    if end - options.start <= n_updates:
        return []
    if options.wants_convergence and n_updates > _CHEAP_GRAM:
        # The run may stop at any time. Switching here takes at most twice the better choice's time.
        return [Phase(BatchDescent, options.start + int(n_updates)), Phase(GramDescent, end)]
    return [Phase(GramDescent, end)]
