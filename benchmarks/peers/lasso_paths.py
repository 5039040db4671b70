"""Time another library's lasso path: python lasso_paths.py NAME PROBLEM.npz.

It prints the seconds at the loosest tolerance whose costs are all within the problem's `allowed`.
It is a script that imports nothing of fastgd's, because adelie needs NumPy 1 and so its own
environment. Converting X to the layout that a library wants is not timed.
"""

import os
import sys
import time
import warnings

import numpy as np
from scipy import sparse


def _centred(path):
    """For a function without an intercept. Sparse X is centred implicitly, as the estimators do."""

    def fit(X, y, alphas, ratio, tol):
        means, options = np.asarray(X.mean(axis=0)).ravel(), {}
        if sparse.issparse(X):
            options = {"X_offset": means, "X_scale": np.ones(len(means))}
        coefs = path(X if options else X - means, y - y.mean(), alphas, ratio, tol, options).T
        return coefs, y.mean() - coefs @ means

    return fit


def _sklearn(X, y, alphas, ratio, tol, options):
    from sklearn.linear_model import enet_path

    return enet_path(X, y, l1_ratio=ratio, alphas=alphas, tol=tol, max_iter=10**5, **options)[1]


def _celer(X, y, alphas, ratio, tol, options):
    from celer import celer_path

    return celer_path(X, y, "lasso", alphas=alphas, l1_ratio=ratio, tol=tol, prune=1, **options)[1]


def _skglm(X, y, alphas, ratio, tol):
    from skglm import ElasticNet, Lasso

    options = {"tol": tol * alphas[0], "max_iter": 200}
    model = Lasso(**options) if ratio == 1 else ElasticNet(l1_ratio=ratio, **options)
    thetas = model.path(X, y, alphas)[1].T
    return thetas[:, :-1], thetas[:, -1]


def _adelie(X, y, alphas, ratio, tol):
    import adelie

    n_threads = len(os.sched_getaffinity(0))
    matrix = (adelie.matrix.sparse if sparse.issparse(X) else adelie.matrix.dense)(
        X, n_threads=n_threads
    )
    options = {"early_exit": False, "progress_bar": False, "n_threads": n_threads}
    state = adelie.grpnet(
        matrix, adelie.glm.gaussian(y), alpha=ratio, lmda_path=alphas, tol=tol * 1e-4, **options
    )
    return state.betas.toarray(), state.intercepts


PEERS = {
    "scikit-learn": _centred(_sklearn),
    "celer": _centred(_celer),
    "skglm": _skglm,
    "adelie": _adelie,
}


def main(name, file):
    warnings.simplefilter("ignore")
    given = dict(np.load(file))
    y, alphas, ratio = given["y"], given["alphas"], float(given["ratio"])
    if "X" in given:
        X = np.asfortranarray(given["X"])
    else:
        X = sparse.csc_matrix(
            (given["data"], given["indices"], given["indptr"]), tuple(given["shape"])
        )
    PEERS[name](X, y, alphas[:3], ratio, 1e-2)  # which imports, and may compile
    for tol in 10.0 ** -np.arange(2, 12):
        print(flush=True)  # so that the caller can limit each fit's time
        began = time.perf_counter()
        coefs, intercepts = PEERS[name](X, y, alphas, ratio, tol)
        seconds = time.perf_counter() - began
        penalties = ratio * np.abs(coefs).sum(axis=1) + (1 - ratio) / 2 * (coefs**2).sum(axis=1)
        errors = X @ coefs.T + intercepts - y[:, np.newaxis]
        if ((errors**2).mean(axis=0) / 2 + alphas * penalties <= given["allowed"]).all():
            print(seconds)
            return


if __name__ == "__main__":
    main(*sys.argv[1:])
