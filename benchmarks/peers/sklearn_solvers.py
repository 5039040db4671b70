"""scikit-learn's solvers for the optimum."""

from functools import partial

from scipy import sparse
from sklearn.linear_model import Lasso, LinearRegression, Ridge

TOLS = [10.0**-k for k in range(3, 13)]


def solvers(X, alpha, l1_ratio=0.0):
    """Return each solver's name, and its estimators from the loosest tolerance on."""
    m, d = X.shape
    is_dense = not sparse.issparse(X)
    if l1_ratio:
        makers = {"Lasso": partial(Lasso, alpha, max_iter=100_000)}
        if is_dense and m > d:
            makers["Lasso, Gram"] = partial(makers["Lasso"], precompute=True)
        return {name: [make(tol=tol) for tol in TOLS] for name, make in makers.items()}
    found = {"cholesky": [Ridge(m * alpha, solver="cholesky")]} if is_dense else {}
    if not alpha:
        found["LinearRegression"] = [LinearRegression(tol=tol) for tol in TOLS]
    for name in "sparse_cg", "lsqr":
        found[name] = [Ridge(m * alpha, solver=name, tol=tol, max_iter=100_000) for tol in TOLS]
    return found
