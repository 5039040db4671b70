"""What each frame of an animation holds."""

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.animation import AbstractMovieWriter
from PIL import Image

import fastgd
from fastgd import plot

from ..cases import assert_close
from ..functions import booth, parabola
from .helpers import THETA0, X, Y, blobs, drawn, line_fit, markers, run


def play(animation, read=lambda *axes: None):
    """Return what `read` finds in the Axes of each frame, by the frame's update."""
    found = {}

    class Reader(AbstractMovieWriter):
        def setup(self, fig, outfile, dpi=None):
            self.fig = fig

        def grab_frame(self, **_):
            update = int(self.fig.get_suptitle().split()[1].replace(",", ""))
            assert update not in found
            found[update] = read(*self.fig.axes)

        def finish(self):
            pass

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(animation.figure.canvas, "draw_idle", lambda: None)  # rendering is slow
        animation.save("unused", writer=Reader())
    return found


def test_the_fit_and_the_path_move_together():
    result = line_fit(length=5)
    frames = play(
        plot.animate(result, X, Y),
        lambda fit, path: (drawn(fit, "batch"), drawn(path, "batch"), markers(path, "s")),
    )
    assert list(frames) == [0, 1, 2, 3, 4, 5]
    for update, (line, trail, end) in frames.items():
        theta = result.history.theta[update]
        assert_close(line[:, 1], theta[0] + theta[1] * line[:, 0], 1e-14)
        assert_close(trail, result.history.theta[: update + 1], 0)
        assert_close(end[0], theta, 0)


@pytest.mark.parametrize(("length", "frames"), [(9, 10), (10, 10), (100_000, 60), (50, 2)])
def test_frames_are_bounded_and_reach_the_end(length, frames):
    points = np.c_[np.arange(length + 1), np.sqrt(np.arange(length + 1))]
    ends = play(plot.animate(points, frames=frames), lambda ax: markers(ax, "s")[0])
    assert (len(ends), min(ends), max(ends)) == (frames, 0, length)
    assert_close(np.array(list(ends.values())), points[list(ends)], 0)


def test_runs_share_a_clock():
    options = {"learning_rate": 0.01, "n_iterations": 6, "theta0": THETA0}
    every = line_fit(length=6).history.theta
    results = {"short": line_fit(length=2), "few": fastgd.batch_descent(X, Y, history=3, **options)}
    ends = play(plot.animate(results), lambda ax: markers(ax, "s"))
    assert list(ends) == [0, 1, 2, 3, 6]
    for update, found in ends.items():
        assert_close(found, every[[min(update, 2), update // 3 * 3]], 1e-12)


def test_a_diverged_run_stops_when_it_has_left_the_view():
    results = {"good": line_fit(length=4), "bad": line_fit(0.3)}
    assert results["bad"].n_iterations > 10
    assert list(play(plot.animate(results, X, Y))) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(("f", "x0"), [(parabola, 4), (booth, [5, -4])])
def test_a_function(f, x0):
    result = run(fastgd.minimize, f, x0, learning_rate=0.02, n_iterations=3)
    expected = np.c_[result.history.x, result.history.cost][:, :2]
    animation = plot.animate(result, f=f, bounds=(-6, 6), color="red")
    frames = play(animation, lambda ax: drawn(ax, "descent"))
    assert_close(frames[2], expected[:3], 0)
    assert animation.figure.axes[0].get_xlim() == (-6, 6)


def test_softmax_moves_its_boundaries_beside_its_cost():
    matrix, y = blobs(3)
    options = {"loss": "softmax", "learning_rate": 0.5, "fit_intercept": True}
    result = run(fastgd.batch_descent, matrix, y, n_iterations=4, **options)
    frames = play(
        plot.animate(result, matrix, y),
        lambda fit, cost: (drawn(fit, "batch"), fit.patches[0].get_xy(), drawn(cost, "batch")),
    )
    still = plot.fit(matrix, y, fastgd.batch_descent(matrix, y, n_iterations=2, **options))
    boundary, region, costs = frames[2]
    np.testing.assert_allclose(boundary, drawn(still, "batch"), atol=1e-12)
    assert_close(region, still.patches[0].get_xy(), 1e-12)
    assert_close(costs[:, 1], result.history.cost[:3], 1e-15)
    assert len(frames[0][0]) == 0


def test_points_move_a_curve_against_x():
    x = np.linspace(-1, 1, 20)
    powers, points = np.vander(x, 3), np.array([[0.0, 0, 0], [1, 0, 1], [2, 1, 0]])
    animation = plot.animate(points, powers, x**2, x=x, params=(0, 2))
    frames = play(animation, lambda *axes: [drawn(ax, "descent") for ax in axes])
    assert_close(frames[1][0], np.c_[x, x**2 + 1], 1e-15)
    assert_close(frames[1][1], points[:2, [0, 2]], 0)


def test_it_saves_and_plays_in_a_notebook(tmp_path, monkeypatch):
    plt.close(plt.figure())  # loads the real backend
    monkeypatch.setattr(matplotlib, "get_backend", lambda: "inline")
    animation = plot.animate(line_fit(length=2), interval=200)
    assert not plt.get_fignums()
    assert animation._repr_html_().count("data:image/png;base64") == 3
    animation.save(tmp_path / "descent.gif", writer="pillow", dpi=30)
    with Image.open(tmp_path / "descent.gif") as gif:
        assert (gif.n_frames, gif.info["duration"]) == (3, 200)
