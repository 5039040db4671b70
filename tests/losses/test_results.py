"""What results do after a run: resuming and plots."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import special

from fastgd import plot

from ..cases import assert_close
from .helpers import fit, problem


def test_resume_refuses_another_loss():
    X, y = problem("logistic")
    first = fit(X, y, "logistic", learning_rate=0.1, n_iterations=2)
    with pytest.raises(ValueError, match=r"loss.*logistic"):
        fit(X, y, "squared", learning_rate=0.1, n_iterations=2, resume=first)


def test_the_plot_of_a_logistic_fit_is_its_curve():
    X, y = problem("logistic", d=1)
    result, ax = fit(X, y, "logistic"), Figure().subplots()
    plot.fit(X, y, result, ax=ax)
    x, drawn = ax.lines[-1].get_data()
    assert len(x) > 20
    assert_close(drawn, special.expit(result.intercept + result.coef * x), 1e-12)


def test_the_contours_of_a_path_are_those_of_its_loss():
    X, y = problem("logistic", d=1)
    result = fit(X, y, "logistic", learning_rate=1.0, n_iterations=50, history=True)
    plot.path(result, X, y, ax=(ax := Figure().subplots()))
    (contours,) = (found for found in ax.collections if hasattr(found, "levels"))
    pairs = zip(contours.levels, contours.get_paths(), strict=True)
    drawn = [(level, path.vertices) for level, path in pairs if len(path.vertices)]
    assert len(drawn) > 3
    for level, points in drawn:
        z = points[:, :1] + points[:, 1:] * X[:, 0]
        assert np.mean(np.logaddexp(0, z) - y * z, axis=1) == pytest.approx(level, rel=1e-2)
