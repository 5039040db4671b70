"""The lasso and elastic net on a Gram matrix. `_kernels/loops/active_set.py` has the method."""

import numpy as np

from ..._data import cost_model
from ..._input.convert import Array
from ..._kernels.loops.active_set import ActiveSet, solve_each
from ..._kernels.runtime.simd import LANES, aligned_rows, padded
from ..._tuning import TUNING

_ACCEPTED_VIOLATION = 1e-11


class GramLasso:
    """Minimises theta @ gram @ theta / 2 - cross @ theta, plus penalties."""

    def __init__(self, gram: Array, is_free: Array) -> None:
        n, width = len(gram), padded(len(gram)) + LANES
        vectors, columns = aligned_rows(9, width), np.zeros(width, np.int64)
        matrix, factor = aligned_rows(n, width), aligned_rows(n, width)
        self.state = ActiveSet._make(
            [matrix, *vectors[:5], columns, *vectors[5:8], factor, vectors[8]]
        )
        matrix[:, :n] = gram
        self.state.sizes[:n] = np.sqrt(np.maximum(gram.diagonal(), 0)) * is_free

    def solve(
        self, cross: Array, y_size: float, start: Array, l1s: Array, l2s: Array, positive: bool
    ) -> tuple[Array, Array]:
        """Return a theta for each l1 and l2, and which of them are optimal to rounding.

        `y_size` is the root mean square of the targets that gave `cross`.
        """
        n, state = len(cross), self.state
        state.cross[:n], state.theta[:n] = cross, start * (state.sizes[:n] > 0)
        out = np.empty((len(l1s), n + 1))
        step = 1 + int(10 * TUNING.slice_time / cost_model.factorisation(n))  # Ctrl-C waits so long
        for first in range(0, len(out), step):
            some = slice(first, first + step)
            solve_each(
                state, l1s[some].copy(), l2s[some].copy(), positive, float(y_size), out[some]
            )
        return out[:, :n], out[:, n] <= _ACCEPTED_VIOLATION
