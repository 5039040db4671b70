"""A penalty path, or the cross-validated scores along one."""

from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes

from .._input.convert import Array
from ..result import PenaltyPath
from ._canvas import GREY, Canvas, line_look

_MOST_NAMED, _MOST_DRAWN = 10, 300  # lines


def coefficients(path: Any, *, ax: Axes | None = None, **style: Any) -> Axes:
    """Draw each coefficient against alpha or, for a cross-validated estimator, the held-out loss.

    The ten coefficients that grow largest are named, and up to 300 are drawn. An estimator's curve
    has a band of one standard error over the folds, and its chosen alpha is marked. If it had a
    scorer, the curve is of that score.

    Parameters
    ----------
    path : PenaltyPath, or a fitted GDRegressorCV or GDClassifierCV
    ax : matplotlib.axes.Axes, optional
    **style
        Keywords of `matplotlib.lines.Line2D`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    if isinstance(path, PenaltyPath):
        return _draw_path(path, Canvas(ax, style))
    if not (
        hasattr(path, "alphas_") and hasattr(path, "l1_ratio_") and hasattr(path, "cv_results_")
    ):
        raise TypeError(
            "path must come from penalty_path, or be a fitted GDRegressorCV or GDClassifierCV, "
            f"but it is {path!r:.80}."
        )
    return _draw_scores(path, Canvas(ax, style))


def _scale_alphas(canvas: Canvas, alphas: Array) -> None:
    """A log scale has no place for 0, so it is then linear up to the next alpha."""
    if alphas.min() == alphas.max() > 0:  # Matplotlib finds no range for one value
        canvas.ax.set(xscale="log", xlim=(alphas.min() / 10, alphas.max() * 10))
    elif alphas.min() > 0:
        canvas.ax.set_xscale("log")
    elif alphas.max() > 0:
        canvas.ax.set_xscale("symlog", linthresh=alphas[alphas > 0].min())


def _draw_path(path: PenaltyPath, canvas: Canvas) -> Axes:
    coefs, k = path.coefs.reshape(len(path.alphas), -1), np.size(path.intercepts[0])
    sizes = np.maximum(coefs.max(axis=0), -coefs.min(axis=0))
    drawn = np.argsort(-sizes, kind="stable")[: min(_MOST_DRAWN, max(1, np.count_nonzero(sizes)))]
    _scale_alphas(canvas, path.alphas)
    dots = {"marker": "o", "markersize": 3} if len(path.alphas) < 10 else {}
    for number, place in enumerate(drawn[:_MOST_NAMED].tolist()):
        j, output = divmod(place, k)
        name = path.feature_names[j] if path.feature_names else f"column {j}"
        label = f"{name}, output {output}" if k > 1 else name
        canvas.draw(path.alphas, coefs[:, place], line_look(number) | dots | {"label": label})
    if len(others := drawn[_MOST_NAMED:]):
        look: dict[str, Any] = {"color": GREY, "linewidth": 0.6, "alpha": 0.5, "zorder": 1.5}
        lines = canvas.ax.plot(path.alphas, coefs[:, others], **look)
        canvas.symbols[f"{len(others):,} others"] = lines[0]
    canvas.ax.axhline(0, color="black", linewidth=0.6, zorder=1)
    return canvas.finish("alpha", "coefficient", loc="center left", bbox_to_anchor=(1, 0.5))


def _draw_scores(model: Any, canvas: Canvas) -> Axes:
    results, alphas = model.cv_results_, np.atleast_2d(model.alphas_)
    _scale_alphas(canvas, alphas)
    is_loss = "mean_test_loss" in results
    means = results["mean_test_loss" if is_loss else "mean_test_score"].reshape(alphas.shape)
    n_folds = sum(key.startswith("split") and not np.isnan(results[key]).all() for key in results)
    errors = results["std_test_score"].reshape(alphas.shape) / max(1, n_folds - 1) ** 0.5
    for number, ratio in enumerate(results["param_l1_ratio"][:: alphas.shape[1]]):
        x, y, error = alphas[number], means[number], errors[number]
        line = canvas.draw(x, y, line_look(number) | {"label": f"l1_ratio={ratio:g}"})
        canvas.ax.fill_between(x, y - error, y + error, color=line.get_color(), alpha=0.15, lw=0)
    best = -model.best_score_ if is_loss else model.best_score_
    canvas.ax.axvline(model.alpha_, color=GREY, linestyle=":", linewidth=1, zorder=1)
    look = {"marker": "*", "markersize": 13, "markerfacecolor": "white"}
    canvas.mark(f"chosen: alpha={model.alpha_:.3g}", model.alpha_, best, **look)
    return canvas.finish("alpha", "held-out loss" if is_loss else "held-out score")
