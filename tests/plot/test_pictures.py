"""What each picture holds, read back from its Axes."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fastgd
from fastgd import plot

from ..cases import assert_close, gaussian
from ..functions import booth, parabola
from .helpers import THETA0, X, Y, drawn, legend, line_fit, markers, run


@pytest.mark.parametrize("columns", [[0, 1], [1, 0], 1])
def test_fit_draws_the_data_and_the_line(columns):
    result = fastgd.batch_descent(X[:, columns], Y, learning_rate=0.1, fit_intercept=columns == 1)
    ax = plot.fit(X[:, columns], Y, result)
    assert (ax.get_xlabel(), ax.get_ylabel(), legend(ax)) == ("x", "y", ["data", "batch"])
    assert_close(ax.lines[0].get_xydata(), np.c_[X[:, 1], Y], 0)
    x, y = drawn(ax, "batch").T
    assert x.tolist() == [X[:, 1].min(), X[:, 1].max()]
    assert_close(y, 3.88550603 + 3.00579007 * x, 1e-8)


def test_fit_of_several_features_draws_predicted_against_actual():
    matrix, y = gaussian(60, 3)
    result = fastgd.batch_descent(matrix, y, learning_rate=0.1)
    ax = plot.fit(matrix, y, result)
    assert_close(drawn(ax, "batch"), np.c_[y, matrix @ result.theta], 1e-14)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("actual y", "predicted y")


def test_path_draws_every_update_over_true_contours():
    result = line_fit()
    ax = plot.path(result, X, Y, params=(1, 0))
    assert_close(drawn(ax, "batch"), result.history.theta[:, ::-1], 0)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("θ₁", "θ₀")
    assert legend(ax) == ["batch", "start", "end", "optimum", "equal cost"]
    for marker, theta in ("o", THETA0.ravel()), ("s", result.theta), ("+", [3.885506, 3.005790]):
        assert_close(markers(ax, marker)[0], theta[::-1], 1e-6)
    for contour in ax.collections[0].get_paths():
        costs = [fastgd.cost(X, point[::-1], Y) for point in contour.vertices[::40]]
        assert np.ptp(costs) < 2e-3 * np.mean(costs)


def test_convergence():
    result = run(fastgd.minibatch_descent, X, Y, 50, learning_rate=0.01, n_epochs=3)
    for axis, label in ("iteration", "updates"), ("epoch", "epochs"):
        ax = plot.convergence(result, axis)
        expected = np.c_[getattr(result.history, axis), result.history.cost]
        assert_close(drawn(ax, "minibatch"), expected, 1e-14)
        assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_yscale()) == (label, "cost", "log")
    assert plot.convergence(run(fastgd.minimize, parabola, 4)).get_yscale() == "linear"


@pytest.mark.parametrize("x0", [4, [4]])
def test_function_of_one_variable(x0):
    result = run(fastgd.minimize, parabola, x0, learning_rate=0.02)
    ax = plot.function(parabola, result)
    for x, y in ax.lines[0].get_xydata().T, drawn(ax, "descent").T:
        assert_close(y, parabola(x), 1e-14)
    assert np.mean(ax.get_xlim()) == pytest.approx(-0.3)
    assert plot.function(parabola, result, bounds=(-1, 5)).get_xlim() == (-1, 5)


def test_function_of_two_variables():
    result = run(fastgd.minimize, booth, [5, -4], learning_rate=0.05)
    ax = plot.function(booth, result, bounds=[(-2, 9), (-5, 5)])
    assert_close(drawn(ax, "descent"), result.history.x, 0)
    assert (ax.get_xlim(), ax.get_ylim()) == ((-2, 9), (-5, 5))
    contours = ax.collections[0]
    assert_close(
        booth(contours.get_paths()[5].vertices.T),
        contours.levels[[5]].repeat(len(contours.get_paths()[5].vertices)),
        1e-2,
    )


PICTURES = {
    "fit": lambda results, **style: plot.fit(X, Y, results, **style),
    "path": lambda results, **style: plot.path(results, X, Y, **style),
    "convergence": plot.convergence,
    "function": lambda results, **style: plot.function(booth, results, **style),
}
each_picture = pytest.mark.parametrize("draw", PICTURES.values(), ids=PICTURES)


@each_picture
@pytest.mark.parametrize("rate", [0.23, 0.3, 1e90])
@pytest.mark.slow_if(lambda rate: rate != 0.3)
def test_a_diverged_run_does_not_flatten_the_others(draw, rate):
    good, bad = line_fit(), line_fit(rate)
    alone, both = draw({"good": good}), draw({"good": good, "bad": bad})
    assert "bad (diverged)" in legend(both)
    assert both.get_xlim() == alone.get_xlim()
    assert np.ptp(both.get_ylim()) < 5 * np.ptp(alone.get_ylim())
    assert np.isfinite(draw(bad).get_ylim()).all()


@each_picture
def test_axes_style_and_users_text(draw):
    _, ax = plt.subplots()
    label = r"_cost in $\oops$"
    assert draw({label: line_fit(), 2: line_fit(length=0)}, ax=ax, c="red", lw=4) is ax
    assert {label, "2"} <= set(legend(ax))
    (line,) = (line for line in ax.lines if line.get_label() == label)
    assert (line.get_color(), line.get_linewidth()) == ("red", 4)
    assert draw(line_fit(length=0)).get_xlabel()


def test_column_names_stay_text():
    frame, y = pd.DataFrame({r"$\area$": X[:, 1]}), pd.Series(Y.ravel(), name=r"$\price$")
    result = run(fastgd.batch_descent, frame, y, learning_rate=0.1, fit_intercept=True)
    ax = plot.fit(frame, y, result)
    assert (ax.get_xlabel(), ax.get_ylabel()) == (r"$\area$", r"$\price$")
    assert plot.path(result).get_ylabel() == r"θ₁ ($\area$)"


def test_a_million_points_are_thinned_but_keep_their_extremes():
    matrix, y = gaussian(10**6, 1)
    y[123_456] = 500
    options = {"learning_rate": 1e-3, "n_epochs": 1, "fit_intercept": True, "rng": 0}
    result = run(fastgd.stochastic_descent, matrix, y, **options)
    cloud = plot.fit(matrix, y).lines[0].get_xydata()
    costs = drawn(plot.convergence(result), "stochastic")[:, 1]
    points = drawn(plot.path(result, matrix, y), "stochastic")
    assert max(len(cloud), len(costs), len(points)) < 50_000
    assert (cloud[:, 1].max(), costs.max()) == (500, result.history.cost.max())
    assert_close(points[[0, -1]], result.history.theta[[0, -1]], 0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: plot.path(fastgd.batch_descent(X, Y, learning_rate=0.1)),
            ValueError,
            "history=True",
        ),
        (lambda: plot.path([line_fit()]), TypeError, "a result or a"),
        (lambda: plot.path({}), ValueError, "empty"),
        (lambda: plot.path(line_fit(), params=(0, 2)), ValueError, "params must be"),
        (lambda: plot.path(line_fit(), X), ValueError, "both X and y"),
        (lambda: plot.path(line_fit(), X[:, 1], Y), ValueError, r"\(n, 2\), as in the fit"),
        (lambda: plot.fit(*gaussian(9, 3)), ValueError, "3 features"),
        (lambda: plot.fit([1, np.nan], [1, 2]), ValueError, "NaN at row 1"),
        (lambda: plot.fit(X, Y, fastgd.minimize(parabola, 4)), TypeError, "plot.function"),
        (lambda: plot.path(run(fastgd.minimize, booth, [5, -4]), X, Y), TypeError, "plot.function"),
        (
            lambda: plot.function(sum, run(fastgd.minimize, np.var, [1, 2, 3])),
            ValueError,
            "all two",
        ),
        (lambda: plot.convergence(line_fit(), "time"), ValueError, "x must be"),
        (lambda: plot.function(booth, line_fit(), bounds=(3, 1)), ValueError, "bounds must be"),
        (lambda: plot.function(lambda x: x, line_fit()), ValueError, "one finite number"),
    ],
)
def test_bad_arguments_draw_nothing(call, error, message):
    with pytest.raises(error, match=message):
        call()
    assert not plt.get_fignums()


def test_a_steep_wall_does_not_flatten_the_run():
    def potential(x):
        return x**-12 - 2 * x**-6

    low, high = plot.function(potential, run(fastgd.minimize, potential, 2)).get_ylim()
    assert -2 < low < -1 < -0.03 < high < 1


def test_sparse_data_and_weighted_runs():
    X = sparse.csr_array(np.linspace(0, 2, 30)[:, np.newaxis])
    y = 1 + 2 * X.toarray() ** 2
    result = fastgd.batch_descent(
        X, y, fit_intercept=True, history=True, sample_weight=np.arange(30)
    )
    line = plot.fit(X, y, result).lines[-1]
    np.testing.assert_allclose(line.get_ydata(), result.predict([0, 2]))
    labels = [text.get_text() for text in plot.path(result, X, y).get_legend().get_texts()]
    assert {"least squares", "equal MSE"} <= set(labels)


def test_many_predictions_of_a_diverged_float32_run_are_thinned():
    X = 1e4 * np.random.default_rng(0).normal(size=(5000, 2)).astype(np.float32)
    with pytest.raises(fastgd.DivergenceError) as caught:
        fastgd.batch_descent(X, X[:, 0], learning_rate=1e-7, n_iterations=1000)
    ax = plot.fit(X, X[:, 0], caught.value.result)
    assert all(np.isfinite(points.get_offsets()).all() for points in ax.collections)
    assert ax.collections or ax.lines
