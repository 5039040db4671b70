"""A wrong argument is named, and opens no figure."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import fastgd
from fastgd import GDClassifier, GDRegressor, plot

from ..functions import booth
from .helpers import X, Y, blobs, line_fit

PLANE, LABELS = blobs(3)
WIDE = np.c_[PLANE, PLANE**2]


def classifier(X=PLANE, y=LABELS):
    return GDClassifier(alpha=0.1).fit(X, y)


def softmax():
    return fastgd.batch_descent(PLANE, LABELS, loss="softmax", history=True)


WRONG_TYPES = [
    (lambda r: plot.fit(r, X, Y), r"X must be an array.*fit\(X, y, results\)"),
    (lambda r: plot.fit(GDRegressor(), X, Y), "X must be an array, but it is a GDRegressor"),
    (lambda r: plot.fit(X, Y, r.theta), "results must be"),
    (lambda r: plot.fit(X, Y, Ridge().fit(X, Y)), "fastgd's fitted estimators"),
    (lambda r: plot.fit(X, Y, make_pipeline(GDRegressor())), "last step"),
    (lambda r: plot.path(X, Y, r), r"y must be an array.*path\(results, X, y\)"),
    (lambda r: plot.path(r.history), "Pass the result"),
    (lambda r: plot.path(None), "results must be"),
    (lambda r: plot.path(3), "results must be"),
    (lambda r: plot.path([[1, 2], [3]]), "a row for each point"),
    (lambda r: plot.path(GDRegressor()), "no history"),
    (lambda r: plot.path(r, ax=[1, 2]), "ax must be one"),
    (lambda r: plot.path(r, colour="red"), "colour is neither"),
    (lambda r: plot.function(r, booth), r"f must be a function.*function\(f, results\)"),
    (lambda r: plot.convergence(r.history.cost), "results must be"),
    (lambda r: plot.convergence(fastgd.penalty_path(X, Y, alphas=2)), "plot.coefficients"),
    (lambda r: plot.convergence(r, above=r), "above must be a number"),
    (lambda r: plot.coefficients(r), "path must come from"),
    (lambda r: plot.animate(r, booth), "X must be an array.*f=f"),
    (lambda r: plot.animate(X, Y, r), "y must be an array"),
    (lambda r: plot.animate(r, f=X), "f must be a function"),
    (lambda r: plot.animate(r, ax=None), "ax is neither"),
]
WRONG_VALUES = [
    (lambda r: plot.fit(Y, X, r), r"X must have shape \(n, 2\)"),
    (lambda r: plot.fit(X, Y, GDRegressor()), "not fitted"),
    (lambda r: plot.fit(X, Y, r, x=[1, 2]), r"x must have shape \(500,\)"),
    (lambda r: plot.fit(X, Y, r, x=Y * np.nan), "x has 500"),
    (lambda r: plot.fit(PLANE, LABELS + 1, classifier()), "y has 3 at row 2"),
    (lambda r: plot.fit(PLANE, LABELS + 1, softmax()), "y has 3.0 at row 2"),
    (lambda r: plot.fit(PLANE, LABELS, {1: classifier(), 2: r}), "same classes"),
    (lambda r: plot.fit(WIDE, LABELS, classifier(WIDE)), "4 features"),
    (lambda r: plot.fit(PLANE, LABELS, classifier(y=PLANE > 0)), "several targets"),
    (lambda r: plot.path(r, Y, X), r"X must have shape \(n, 2\)"),
    (lambda r: plot.path(r.theta), "two parameters or more"),
    (lambda r: plot.path([]), "no points"),
    (lambda r: plot.path([[np.nan, 1], [1, 1]]), "finite point"),
    (lambda r: plot.path(r.history.theta.T, X, Y), "needs 2 parameters"),
    (lambda r: plot.path(r, params=1), "params must be"),
    (lambda r: plot.path(r, X, Y, loss="poisson"), "loss is for arrays"),
    (lambda r: plot.path(r, color="reddish"), "reddish"),
    (lambda r: plot.path(softmax()), "one output"),
    (lambda r: plot.convergence(r, X), "x must be"),
    (lambda r: plot.convergence(r, above=np.nan), "above must be finite"),
    (lambda r: plot.animate(fastgd.batch_descent(X, Y), X, Y), "history=True"),
    (lambda r: plot.animate(r, X), "both X and y"),
    (lambda r: plot.animate(r, X, Y, f=booth), "X does not go with f"),
    (lambda r: plot.animate(r, bounds=(0, 1)), "bounds needs f"),
    (lambda r: plot.animate(r, x=Y), "x needs X and y"),
    (lambda r: plot.animate(r, frames=1), "frames"),
    (lambda r: plot.animate(r, interval=0), "interval"),
]


@pytest.mark.parametrize(
    ("error", "call", "message"),
    [(TypeError, *case) for case in WRONG_TYPES] + [(ValueError, *case) for case in WRONG_VALUES],
)
def test_a_wrong_argument(error, call, message):
    with pytest.raises(error, match=message):
        call(line_fit(length=5))
    assert not plt.get_fignums()
