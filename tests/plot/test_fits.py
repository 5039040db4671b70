"""Estimators, curves and classes in `fit`."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fastgd
from fastgd import plot

from ..cases import assert_close
from .helpers import blobs, drawn, legend

NAMES = np.array([r"$\ash$", "elm", "oak", "yew"])


@pytest.mark.parametrize("kind", ["GDRegressor", "GDRegressorCV"])
@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_a_regressors_curve_is_its_prediction(kind, loss):
    matrix, y = blobs(3)
    model = getattr(fastgd, kind)(loss=loss).fit(matrix[:, :1], y)
    x, predicted = drawn(plot.fit(matrix[:, 0], y, model), kind).T
    assert_close(predicted, model.predict(x[:, np.newaxis]), 1e-12)
    assert (len(x) > 100) == (loss == "poisson")


@pytest.mark.parametrize("kind", ["GDClassifier", "GDClassifierCV"])
def test_a_classifier_of_one_feature_gives_the_second_class_its_probability(kind):
    matrix, y = blobs(2)
    model = getattr(fastgd, kind)().fit(matrix[:, :1], NAMES[y])
    ax = plot.fit(matrix[:, :1], NAMES[y], model)
    x, predicted = drawn(ax, kind).T
    assert_close(predicted, model.predict_proba(x[:, np.newaxis])[:, 1], 1e-12)
    assert ax.lines[0].get_ydata().tolist() == y.tolist()
    assert [text.get_text() for text in ax.get_yticklabels()] == NAMES[:2].tolist()


def test_several_classes_of_one_feature_are_steps():
    matrix, y = blobs(3)
    result = fastgd.batch_descent(matrix[:, 1], y, loss="softmax", fit_intercept=True)
    x, predicted = drawn(plot.fit(matrix[:, 1], y, result), "batch").T
    assert predicted.tolist() == result.predict(x).argmax(axis=1).tolist()
    assert set(predicted) == {0, 1, 2}


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_a_basis_is_drawn_against_x(loss):
    x = pd.Series(np.random.default_rng(0).uniform(-2, 2, 40), name=r"$\dose$")
    powers, y = np.vander(x, 4), 1 + np.sin(x.to_numpy())
    result, order = fastgd.batch_descent(powers, y, loss=loss), np.argsort(x.to_numpy())
    ax = plot.fit(powers, y, result, x=x)
    assert_close(drawn(ax, "batch"), np.c_[x, result.predict(powers)][order], 1e-13)
    assert_close(ax.lines[0].get_xydata(), np.c_[x, y], 0)
    assert ax.get_xlabel() == x.name


@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
@pytest.mark.parametrize("k", [2, 3, 4])
def test_boundaries_are_ties_and_regions_are_predictions(k, loss):
    matrix, y = blobs(k)
    frame = pd.DataFrame(matrix, columns=["width", "height"])
    model = fastgd.GDClassifier(loss, alpha=0.01).fit(frame, NAMES[y])
    ax = plot.fit(frame, pd.Series(NAMES[y], name="tree"), model)
    assert legend(ax) == [*(f"tree = {name}" for name in NAMES[:k]), "GDClassifier"]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("width", "height")
    for place, region in enumerate(ax.patches):
        assert_close(ax.lines[place].get_xydata(), matrix[y == place], 0)
        is_inside = region.get_path().contains_points(matrix)
        assert is_inside.tolist() == (model.predict(frame) == NAMES[place]).tolist()
    ends = drawn(ax, "GDClassifier")
    z = ends[~np.isnan(ends[:, 0])] @ model.coef_.T + model.intercept_
    z = np.sort(np.c_[z, np.zeros(len(z))] if k == 2 else z)
    assert len(ax.patches) == k
    assert len(z) >= 2 * (k - 1)
    assert z[:, -1] == pytest.approx(z[:, -2], abs=1e-9)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_boundary_allows_for_a_constant_column(form):
    matrix, y = blobs(2)
    matrix = np.c_[matrix[:, 0], np.full(90, 3), matrix[:, 1]]
    result = fastgd.batch_descent(matrix, y, loss="logistic")
    start = fastgd.batch_descent(matrix, y, loss="logistic", learning_rate=1, n_iterations=0)
    ax = plot.fit(form(matrix), y, {"end": result, "start": start})
    ends = np.insert(drawn(ax, "end"), 1, 3, axis=1)
    assert result.predict(ends) == pytest.approx([0.5, 0.5])
    assert (len(drawn(ax, "start")), len(ax.patches)) == (0, 0)


def test_classes_are_drawn_without_a_model():
    matrix, y = blobs(3)
    ax = plot.fit(matrix, 2 * y - 1)
    assert legend(ax) == ["y = -1", "y = 1", "y = 3"]
    assert_close(ax.lines[2].get_xydata(), matrix[y == 2], 0)
    assert legend(plot.fit(matrix, pd.Series(NAMES[y]))) == [f"y = {name}" for name in NAMES[:3]]


def test_proportions_are_not_classes():
    matrix, y = blobs(3)
    result = fastgd.batch_descent(matrix, y / 2, loss="logistic")
    ax = plot.fit(matrix, y / 2, result)
    assert_close(drawn(ax, "batch"), np.c_[y / 2, result.predict(matrix)], 1e-14)
