"""The step between the two products of a pass with several outputs: from z to the derivatives.

A vector holds one output of LANES rows. So softmax, which combines a row's outputs, needs no sums
across lanes.
"""

from typing import Any

import numpy as np

from ..model.loss import SOFTMAX, LossCode, loss_terms
from ..runtime.access import indices, load, look_up, store, take
from ..runtime.elementary import absolute, exp, if_positive, log
from ..runtime.jit import inline, outline
from ..runtime.simd import LANES, Floats, Integers, keep_first, total, zeros_like
from ..runtime.vectors import fill
from .base import LOSS_SUM
from .sweeps import Tile


@inline
def _terms(loss: LossCode, parameter: float, z: Any, y: Any) -> tuple[Any, Any]:
    if loss is None:
        return loss_terms(loss, z, y)
    return loss_terms((loss[0], parameter, loss[2], loss[3]), z, y)


@inline
def _add_loss(losses: Floats, c: int, weights: Any, values: Any, finite: Any) -> None:
    """A row of weight 0 adds `finite` times 0, so that it cannot overflow but NaN still shows."""
    weighted = if_positive(weights, values * weights, finite * 0.0)
    store(losses, c * LANES, load(losses, c * LANES) + weighted)


@inline
def _softmax(
    k: int, labels: Any, weights: Any, count: int, z: Floats, step: int, losses: Floats
) -> None:
    """The label's own term is kept apart, so that a probability near 1 keeps its digits."""
    largest, others, finite = load(z, 0), zeros_like(0), labels
    own = others + np.nan  # and so is the loss, unless the label is one of the classes
    for c in range(1, k):
        scores = load(z, c * step)
        largest = if_positive(scores - largest, scores, largest)
    for c in range(k):
        is_other, shifted = absolute(labels - np.float64(c)), load(z, c * step) - largest
        powers = exp(shifted)
        store(z, c * step, powers)
        own, finite = if_positive(is_other, own, shifted), finite + shifted
        others = others + if_positive(is_other, powers, 0.0)
    own_power = exp(own)
    whole = own_power + others
    values = log(whole) + (others - (whole - own_power)) / whole - own + finite * 0.0
    _add_loss(losses, 0, weights, keep_first(count, values), keep_first(count, finite))
    factors = weights / whole
    for c in range(k):
        powers = if_positive(absolute(labels - np.float64(c)), load(z, c * step), -others)
        store(z, c * step, if_positive(weights, powers * factors, 0.0))


@inline
def _apply(
    loss: LossCode, data: Any, tile: Tile, count: int, z: Floats, step: int, losses: Floats
) -> None:
    weights = keep_first(count, take(data.weights, tile, 0))
    if loss is not None:  # noqa: SIM102 (Numba drops the branch only if it stands alone)
        if loss[0] == SOFTMAX:
            _softmax(data.k, take(data.y, tile, 0), weights, count, z, step, losses)
            return
    for c in range(data.k):
        scores, targets = load(z, c * step), take(data.y, tile, c)
        values, derivatives = _terms(loss, data.parameters[c], scores, targets)
        _add_loss(losses, c, weights, values, keep_first(count, scores - targets))
        store(z, c * step, if_positive(weights, derivatives * weights, 0.0))


@outline
def apply_losses(
    data: Any, rows: Integers, at: int, count: int, z: Floats, step: int, losses: Floats
) -> None:
    """Replace the z of rows[at : at + count] with weighted derivatives, and add up their losses.

    Output c starts at z[c * step], and has vector c of `losses`.
    """
    for i in range(0, count, LANES):
        tile = look_up(rows, indices(LANES, at + i, 1, count - i))
        _apply(data.loss, data, tile, min(LANES, count - i), z[i:], step, losses)


@inline
def write_losses(k: int, losses: Floats, out: Floats) -> None:
    """Set the sums that follow the gradient: a vector with LOSS_SUM, then each output's loss."""
    fill(out, out.size, 0.0)
    for c in range(k):
        out[LANES + c] = total(load(losses, c * LANES))
        out[LOSS_SUM] += out[LANES + c]
