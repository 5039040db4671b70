"""A path as a frame, and as a picture."""

import io

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastgd import GDRegressor, GDRegressorCV, PenaltyPath, penalty_path, plot

from .helpers import regression, split_scores

matplotlib.use("agg")

X, Y = regression()


@pytest.fixture(autouse=True)
def _render_and_close():
    yield
    for number in plt.get_fignums():
        plt.figure(number).savefig(io.BytesIO(), dpi=30)
    plt.close("all")


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def drawn(ax, label):
    (line,) = (line for line in ax.lines if line.get_label() == label)
    return line.get_xydata()


def test_to_frame():
    path = penalty_path(X[:, :2].copy(), Y, alphas=3, fit_intercept=True)
    frame = path.to_frame()
    assert list(frame) == ["alpha", "intercept", "coef_0", "coef_1", "cost"]
    assert_array_equal(frame.T, [path.alphas, path.intercepts, *path.coefs.T, path.costs])


def test_several_targets():
    data = pd.DataFrame(X, columns=list("abcdef"))
    path = penalty_path(data, np.column_stack([Y, -3 * Y]), alphas=3, fit_intercept=True)
    assert_array_equal(path.to_frame()["b_0"], path.coefs[:, 1, 0])
    assert_array_equal(path.to_frame()["intercept_1"], path.intercepts[:, 1])
    assert_array_equal(drawn(plot.coefficients(path), "b, output 1")[:, 1], path.coefs[:, 1, 1])


def test_a_line_for_each_coefficient():
    path, (_, ax) = penalty_path(X, Y, alphas=20), plt.subplots()
    assert plot.coefficients(path, ax=ax, linewidth=4) is ax
    assert (ax.get_xscale(), ax.lines[0].get_linewidth()) == ("log", 4)
    for j, coefs in enumerate(path.coefs.T):
        assert_array_equal(drawn(ax, f"column {j}").T, [path.alphas, coefs])


def test_many_coefficients():
    coefs = np.outer([0, 1, 2], np.arange(500.0))
    ax = plot.coefficients(PenaltyPath(np.array([3, 2, 1.0]), coefs, np.zeros(3), np.ones(3)))
    assert legend(ax) == [*(f"column {j}" for j in range(499, 489, -1)), "290 others"]


@pytest.mark.parametrize("alphas", [[1, 0.01, 0], [0], [0.1], [1e9, 1e8], [1, 1]], ids=str)
def test_every_alpha_is_in_view(alphas):
    for source in penalty_path(X, Y, alphas=alphas), GDRegressorCV(alphas=alphas).fit(X, Y):
        low, high = sorted(plot.coefficients(source, ax=plt.subplots()[1]).get_xlim())
        assert low <= min(alphas) <= max(alphas) <= high


def test_no_negative_alphas_are_in_view():
    for source in penalty_path(X, Y, alphas=[3, 0.01, 0]), GDRegressorCV(alphas=[3, 0.01, 0]):
        source = source.fit(X, Y) if isinstance(source, GDRegressorCV) else source
        assert min(plot.coefficients(source).get_xlim()) > -0.01


def test_names_stay_text():
    names = ["$a$", "_x", r"$\nope$", "cost in $", "a_b^c", "5%"]
    ax = plot.coefficients(penalty_path(pd.DataFrame(X, columns=names), Y, alphas=[1, 0]))
    texts = ax.get_legend().get_texts()
    assert sorted(text.get_text().replace(r"\$", "$") for text in texts) == sorted(names)
    assert not any(text._preprocess_math(text.get_text())[1] for text in texts)


@pytest.mark.parametrize("scoring", [None, "r2"])
def test_the_held_out_curve(scoring):
    model = GDRegressorCV(alphas=12, l1_ratio=[0, 1], scoring=scoring).fit(X, Y)
    ax, scores = plot.coefficients(model), split_scores(model.cv_results_) * (1 if scoring else -1)
    assert ax.get_ylabel() == ("held-out score" if scoring else "held-out loss")
    for ratio, own in enumerate(scores.reshape(2, 12, 5)):
        assert_allclose(drawn(ax, f"l1_ratio={ratio}").T, [model.alphas_[ratio], own.mean(axis=1)])
        top = ax.collections[ratio].get_paths()[0].vertices[:, 1].max()
        assert top == pytest.approx((own.mean(axis=1) + own.std(axis=1, ddof=1) / 5**0.5).max())
    assert f"chosen: alpha={model.alpha_:.3g}" in legend(ax)


@pytest.mark.parametrize("source", [GDRegressorCV(), GDRegressor(), None, X], ids=type)
def test_what_is_no_path(source):
    with pytest.raises(TypeError, match="penalty_path"):
        plot.coefficients(source)
    assert not plt.get_fignums()
