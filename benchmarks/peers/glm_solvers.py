"""Other libraries' solvers for the other losses, each as its expert would call it.

`solvers` maps a name to a function of (X, y, tol) that returns the intercept and coefficients.
"""

import glum
import numpy as np
import skglm
import statsmodels.api as sm
from scipy import sparse
from skglm import datafits, penalties
from skglm import solvers as skglm_solvers
from sklearn import linear_model

MOST_ITERATIONS = 10_000


def _theta(model):
    return np.append(model.intercept_, model.coef_)


def _sklearn(loss, alpha, solver):
    def fit(X, y, tol):
        options = {"solver": solver, "tol": tol, "max_iter": MOST_ITERATIONS}
        if loss == "poisson":
            return _theta(linear_model.PoissonRegressor(alpha=alpha, **options).fit(X, y))
        if solver == "liblinear":  # it penalises the intercept, unless that is scaled up
            options["intercept_scaling"] = 100
        return _theta(linear_model.LogisticRegression(alpha=alpha * len(y), **options).fit(X, y))

    return fit


def _glum(loss, alpha):
    def fit(X, y, tol):
        family = "binomial" if loss == "logistic" else loss
        options = {"alpha": alpha, "l1_ratio": 0, "gradient_tol": tol}
        return _theta(glum.GeneralizedLinearRegressor(family=family, **options).fit(X, y))

    return fit


def _skglm(loss, alpha):
    def fit(X, y, tol):
        datafit = datafits.Logistic() if loss == "logistic" else datafits.Poisson()
        solver = skglm_solvers.ProxNewton(tol=tol, fit_intercept=True, max_iter=100)
        model = skglm.GeneralizedLinearEstimator(datafit, penalties.L1_plus_L2(alpha, 0.0), solver)
        return _theta(model.fit(X, y))

    return fit


def _quantile_regression(X, y, tol):
    return sm.QuantReg(y, sm.add_constant(X)).fit(0.5, p_tol=tol, max_iter=MOST_ITERATIONS).params


def _linear_programme(X, y, tol):
    return _theta(linear_model.QuantileRegressor(alpha=0, solver="highs-ipm").fit(X, y))


def _huber(X, y, tol):
    means, scales = X.mean(axis=0), X.std(axis=0)  # on raw columns it does not converge
    model = linear_model.HuberRegressor(alpha=0, max_iter=MOST_ITERATIONS)
    coef = model.fit((X - means) / scales, y).coef_ / scales
    return np.append(model.intercept_ - means @ coef, coef)


def solvers(loss, X, alpha):
    """statsmodels has no exact ridge for these models, so it takes part only for quantiles."""
    if loss == "huber":
        return {"HuberRegressor": _huber}
    if loss == "quantile":
        small = {"QuantileRegressor": _linear_programme} if len(X) <= 20_000 else {}
        return {"statsmodels": _quantile_regression, **small}
    is_narrow = X.shape[1] <= 5000  # for a Hessian
    names = ["newton-cholesky"] * is_narrow + ["lbfgs"]
    found = {name: _sklearn(loss, alpha, name) for name in names}
    if is_narrow:
        found["glum"] = _glum(loss, alpha)
    if loss == "logistic":
        found |= {name: _sklearn(loss, alpha, name) for name in ("liblinear", "saga")}
    return found | ({} if sparse.issparse(X) and not is_narrow else {"skglm": _skglm(loss, alpha)})
