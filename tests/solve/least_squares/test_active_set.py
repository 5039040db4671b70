"""The active-set lasso that finishes "auto" under L1, against scikit-learn."""

import numpy as np
import pytest
from sklearn.linear_model import Lasso

from fastgd._solve.least_squares.active_set import solve_lasso

from ...cases import gaussian


@pytest.mark.parametrize("start", [0.0, 1.0])
@pytest.mark.parametrize("shape", [(30, 6), (6, 30)])
@pytest.mark.parametrize("copies", [1, 2])
def test_the_least_cost_is_reached_from_any_start(start, shape, copies):
    def cost(theta):
        return np.sum((A @ theta - y) ** 2) / 2 + 0.5 * np.abs(theta).sum()

    A, y = gaussian(*shape)
    A = np.tile(A, copies)
    theta0 = np.full(A.shape[1], start)
    with np.errstate(all="ignore"):
        theta, gain = solve_lasso(A, A @ theta0 - y, theta0, np.full(A.shape[1], 0.5))
    peer = Lasso(0.5 / len(A), fit_intercept=False, tol=1e-13, max_iter=10**6).fit(A, y)
    assert cost(theta) == pytest.approx(cost(peer.coef_), rel=1e-10)
    assert gain == pytest.approx(cost(theta0) - cost(theta))
