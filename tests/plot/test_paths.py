"""Contours, users' own points, and the curves of `convergence`."""

import dataclasses

import numpy as np
import pytest

import fastgd
from fastgd import plot

from ..cases import assert_close, gaussian
from ..functions import booth, parabola
from .helpers import X, Y, blobs, contours, drawn, legend, line_fit, markers, run, with_checkpoint


def test_some_contours_close_and_the_legend_is_clear_of_them():
    ax = plot.path(line_fit(), X, Y)
    closed = [points for points in contours(ax) if np.array_equal(points[0], points[-1])]
    assert len(closed) >= 3
    ax.figure.draw_without_rendering()
    box = ax.get_legend().get_window_extent()
    assert box.count_contains(ax.transData.transform(np.vstack(closed))) == 0


def test_ends_at_one_place_all_show():
    ax = plot.path({"a": line_fit(), "b": line_fit(), "c": line_fit(), "far": line_fit(length=9)})
    a, b, c, far = (line for line in ax.lines if line.get_marker() == "s")
    assert far.get_markersize() == a.get_markersize() < b.get_markersize() < c.get_markersize()
    assert a.get_zorder() > b.get_zorder() > c.get_zorder()


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize(
    "penalty",
    [{"l2": 2.0}, {"l1": 0.3}, {"l1": 1.2, "l2": 0.5}, {"positive": True}],
    ids=str,
)
def test_contours_and_the_optimum_have_the_penalties(penalty, intercept):
    matrix = gaussian(50, 2)[0][:, : 2 - intercept]
    y = 0.5 + matrix @ [2, -1][intercept:]
    options = {"fit_intercept": intercept, **penalty}
    result = run(fastgd.batch_descent, matrix, y, learning_rate=0.1, n_iterations=5, **options)
    ax = plot.path(with_checkpoint(result, **penalty), matrix, y)
    assert {"optimum", "equal cost"} <= set(legend(ax))
    assert ("not allowed" in legend(ax)) == ("positive" in penalty)
    optimum = fastgd.batch_descent(matrix, y, **options).theta
    assert markers(ax, "+")[0] == pytest.approx(optimum, abs=1e-6)
    assert len(contours(ax)) > 8
    for points in contours(ax):
        coef = points[:, intercept:]
        residuals = coef @ matrix.T + intercept * points[:, :1] - y
        costs = (residuals**2).mean(axis=1) / 2 + penalty.get("l1", 0) * abs(coef).sum(axis=1)
        costs += penalty.get("l2", 0) / 2 * (coef**2).sum(axis=1)
        assert np.ptp(costs) < 2e-3 * costs.mean()
        assert coef.min() >= 0 or "positive" not in penalty


def test_contours_of_another_loss_have_the_penalties():
    matrix, y = blobs(2)
    options = {"loss": "logistic", "l2": 0.5}
    result = run(fastgd.batch_descent, matrix, y, learning_rate=0.3, n_iterations=30, **options)
    ax = plot.path(with_checkpoint(result, l2=0.5), matrix, y)
    assert "equal cost" in legend(ax)
    for level, points in zip(ax.collections[0].levels, contours(ax), strict=True):
        costs = [fastgd.cost(matrix, point, y, **options) for point in points[::20]]
        assert costs == pytest.approx([level] * len(costs), rel=1e-3)


@pytest.mark.parametrize("checkpoint", [None, {}])
def test_unknown_penalties_are_not_called_the_cost(checkpoint):
    result = run(fastgd.batch_descent, X, Y, learning_rate=0.01, n_iterations=9, l2=1)
    ax = plot.path(dataclasses.replace(result, checkpoint=checkpoint), X, Y)
    assert {"least squares", "equal MSE"} <= set(legend(ax))


@pytest.mark.parametrize("form", [np.asarray, list, lambda thetas: thetas[:, :, np.newaxis]])
@pytest.mark.parametrize("columns", [[0, 1], [1]])
def test_points_are_drawn_as_their_result_is(form, columns):
    result = line_fit(length=50)
    ax = plot.path({"mine": form(result.history.theta)}, X[:, columns], Y)
    assert_close(drawn(ax, "mine"), result.history.theta, 0)
    assert_close(np.vstack(contours(ax)), np.vstack(contours(plot.path(result, X, Y))), 1e-9)


def test_points_take_a_loss():
    matrix, y = blobs(2)
    result = run(fastgd.batch_descent, matrix, y, learning_rate=1, n_iterations=9, loss="logistic")
    ax, expected = (
        plot.path(result.history.theta, matrix, y, loss="logistic"),
        plot.path(result, matrix, y),
    )
    assert_close(ax.collections[0].levels, expected.collections[0].levels, 1e-12)


def test_points_on_a_function():
    xs = np.array([4.0, 2, 1, 0.5])
    assert_close(drawn(plot.function(parabola, xs), "descent"), np.c_[xs, parabola(xs)], 1e-15)
    ax = plot.function(lambda x: (booth(x), "gradient"), [[5, -4], [3, 0], [1, 3]])
    assert drawn(ax, "descent").tolist() == [[5, -4], [3, 0], [1, 3]]
    assert (ax.get_xlabel(), "equal f" in legend(ax)) == ("x₀", True)


def test_a_loop_that_overflowed_is_diverged():
    good = line_fit().history.theta
    bad = [good[0], [-9, 9], [1e9, -1e9], [1e300, np.inf], [np.nan, np.nan]]
    ax = plot.path({"good": good, "bad": bad}, X, Y)
    assert "bad (diverged)" in legend(ax)
    assert ax.get_xlim() == plot.path(good, X, Y).get_xlim()
    assert len(drawn(plot.function(parabola, [1, -3, 9, np.nan]), "descent (diverged)")) > 1


@pytest.mark.parametrize("shape", [(1, 1), (2, 1), (1, 2, 1)])
def test_a_shaped_x_is_flattened_but_f_gets_its_shape(shape):
    flat = run(fastgd.minimize, lambda x: x @ x, np.ones(np.prod(shape)), learning_rate=0.2)
    history = dataclasses.replace(flat.history, x=flat.history.x.reshape(-1, *shape))
    result, seen = dataclasses.replace(flat, x=flat.x.reshape(shape), history=history), set()
    ax = plot.function(lambda x: seen.add(x.shape) or np.sum(x**2), result)
    assert seen == {shape}
    assert_close(drawn(ax, "descent")[:, : flat.x.size], flat.history.x, 0)


def validated():
    result = line_fit(length=20)
    history = dataclasses.replace(result.history, validation_cost=10 * result.history.cost)
    return dataclasses.replace(result, history=history)


def test_the_validation_cost_is_dashed_in_its_runs_colour():
    result = validated()
    ax = plot.convergence({"first": line_fit(), "second": result})
    assert legend(ax)[:3] == ["first", "second", "second, validation"]
    assert_close(drawn(ax, "second, validation")[:, 1], result.history.validation_cost, 1e-15)
    cost, validation = (line for line in ax.lines if line.get_label().startswith("second"))
    assert (validation.get_color(), validation.get_linestyle()) == (cost.get_color(), "--")
    assert ax.get_ylim()[1] > result.history.validation_cost.max()


def test_above_draws_the_gap():
    result = validated()
    ax = plot.convergence(result, above=0.25)
    assert_close(drawn(ax, "batch")[:, 1], result.history.cost - 0.25, 1e-15)
    assert (ax.get_yscale(), ax.get_ylabel()) == ("log", "cost above 0.25")
    assert legend(ax) == ["batch", "start", "end"]


@pytest.mark.parametrize(("above", "scale"), [(-4.45, "log"), (-4.45 + 1e-9, "log"), (0, "linear")])
def test_a_gap_is_logarithmic_unless_it_is_negative_beyond_rounding(above, scale):
    result = run(fastgd.minimize, parabola, 4, learning_rate=0.05, n_iterations=60)
    ax = plot.convergence(result, above=above)
    low, high = ax.get_ylim()
    assert ax.get_yscale() == scale
    assert all(low < gap < high for gap in drawn(ax, "descent")[:, 1])
