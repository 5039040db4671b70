"""Runs to draw, and ways to read a picture back from its Axes."""

import dataclasses

import numpy as np

import fastgd

from ..cases import line_problem

X, Y, THETA0 = line_problem()


def run(function, *args, **options):
    try:
        return function(*args, history=True, **options)
    except fastgd.DivergenceError as error:
        return error.result


def line_fit(rate=0.01, length=1000):
    return run(fastgd.batch_descent, X, Y, learning_rate=rate, n_iterations=length, theta0=THETA0)


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def drawn(ax, label):
    (line,) = (line for line in ax.lines if line.get_label() == label)
    return line.get_xydata()


def markers(ax, marker):
    lines = (line for line in ax.lines if line.get_marker() == marker)
    return np.vstack([line.get_xydata() for line in lines if len(line.get_xydata()) == 1])


def contours(ax):
    """Return the vertices of each contour."""
    return [path.vertices for path in ax.collections[0].get_paths() if len(path.vertices)]


def with_checkpoint(result, **changes):
    return dataclasses.replace(result, checkpoint=result.checkpoint | changes)


def blobs(k):
    """Return two features, and labels of k overlapping classes."""
    labels = np.arange(90) % k
    centres = 2 * np.c_[np.cos(2 * labels), np.sin(2 * labels)]
    return centres + np.random.default_rng(0).normal(size=(90, 2)), labels
