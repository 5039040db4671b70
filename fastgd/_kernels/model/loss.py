"""Each loss of `fastgd._model.loss`, in SIMD vectors.

The loss is a run-time value, so a new one is a branch here and adds no compiled variants.
"""

from typing import Any

import numpy as np

from ..runtime.access import take
from ..runtime.jit import inline
from ..runtime.simd import lane

SQUARED = 0

LossCode = tuple[int, float]  # a kind from the list above, and the loss's parameter if it has one


@inline
def loss_terms(loss: LossCode, z: Any, y: Any) -> tuple[Any, Any]:
    """Return the loss and its derivative in z, for vectors of predictions z and targets y.

    Spare lanes hold arbitrary values, and callers discard their results.
    """
    residuals = z - y
    return residuals * residuals * 0.5, residuals


@inline
def row_terms(loss: LossCode, z: float, y: float) -> tuple[float, float]:
    """Return `loss_terms` for one row."""
    value, derivative = loss_terms(loss, take(z, (0,), 0), take(np.float64(y), (0,), 0))
    return lane(value, 0), lane(derivative, 0)
