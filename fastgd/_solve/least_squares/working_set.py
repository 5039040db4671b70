"""Working sets: L1 on wide dense data, solved on a copy of the columns likely to be active."""

import numpy as np

from ..._data.dataset import Dataset
from ..._data.gram import fits_scratch
from ..._input.convert import Array
from ..._kernels.loops import cg_state
from ..._model.loss import Evaluation
from ..options import AUTO_BUDGET_UPDATES
from .conjugate import ConjugateGradients

_FEWEST_COLUMNS, _FIRST_COLUMNS = 400, 64
_INNER_TOLERANCE = 0.1  # relative to the full gradient's norm, until the set has every violator


def has_working_sets(dataset: Dataset) -> bool:
    is_wide = dataset.d >= max(_FEWEST_COLUMNS, dataset.m)
    return is_wide and not (dataset.is_sparse or dataset.is_blocked or dataset.stats)


def solve_working_set(cg: ConjugateGradients, smooth: Evaluation) -> Array | None:
    """Return the optimum over a working set, or None if the set would be too large to save time.

    The set has the nonzero coefficients, and those that most violate the optimality condition
    |gradient| <= l1. `cg` must have just been restarted.
    """
    dataset, v, d, ones = cg.dataset, cg.v, cg.dataset.d, cg.dataset.ones
    in_use = v[cg_state.THETA, :d] != 0
    count = _FIRST_COLUMNS + 3 * int(np.count_nonzero(in_use)) // 2
    if 3 * count > d or not fits_scratch(count * dataset.m, dataset.nbytes):
        return None
    violations = cg.penalty.pull(cg.centred(v[cg_state.GRADIENT])) - cg.penalty.l1
    scales = v[cg_state.SCALES] + v[cg_state.INACTIVE_SCALES]
    scores = np.where(in_use, np.inf, (violations * scales)[:d])
    columns = np.sort(np.argpartition(scores, -count)[-count:])
    is_complete = in_use.any() and not (np.delete(scores, columns) > 0).any()

    subset = dataset.select_columns(columns)
    if count < dataset.m:
        subset.build_stats()
    kept, inner = np.append(np.arange(ones), ones + columns), ConjugateGradients(subset, cg.penalty)
    target = cg.state["target"] if is_complete else _INNER_TOLERANCE * cg.gradient_norm
    inner.restart(cg.theta[kept], Evaluation(smooth.cost, smooth.gradient[kept]), target)
    inner.finish(AUTO_BUDGET_UPDATES)
    theta = np.zeros(dataset.size)
    theta[kept] = inner.theta
    return theta
