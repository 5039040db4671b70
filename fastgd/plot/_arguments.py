"""Checks of the arguments that several plots share."""

from collections.abc import Mapping
from typing import Any

lazy from matplotlib import cbook, lines

from ..errors import DivergenceError
from ..result import DescentResult, History, MinimizeHistory, MinimizeResult, PenaltyPath

Result = DescentResult | MinimizeResult

SEVERAL_OUTPUTS = (
    "This plot is of one output, but here there are several targets or classes. Fit one of y's "
    "columns, or use plot.convergence."
)
_ADVICE = {
    DivergenceError: "A DivergenceError has its run in .result.",
    History: "Pass the result that has this history.",
    MinimizeHistory: "Pass the result that has this history.",
    MinimizeResult: "For minimize, use plot.function.",
    PenaltyPath: "For a PenaltyPath, use plot.coefficients.",
}


def is_estimator(value: Any) -> bool:
    return hasattr(value, "get_params") and not isinstance(value, type)


def label_results(results: Any) -> list[tuple[str, Any]]:
    """Return each of one result or a mapping of them, with its text in the legend."""
    if not isinstance(results, Mapping):
        results = {_default_label(results): results}
    if not results:
        raise ValueError("results is empty.")
    return [(str(label), value) for label, value in results.items()]


def _default_label(value: Any) -> str:
    if is_estimator(value):
        return type(value).__name__
    return value.method if isinstance(value, DescentResult) else "descent"


def wrong_results(value: Any, alternative: str = "") -> TypeError:
    """Return the error for `results`, or an entry of it, of a kind that a plot cannot draw."""
    advice = _ADVICE.get(type(value), alternative)
    if hasattr(value, "steps"):
        advice = "For a Pipeline, pass its last step and the transformed X to plot.fit."
    return TypeError(
        "results must be a result or a {label: result} mapping, but it has "
        f"{value!r:.80}. {advice}".rstrip()
    )


def require_data(usage: str, **arguments: Any) -> None:
    """Raise if a result, a model or a function is in the place of an array."""
    for name, value in arguments.items():
        if isinstance(value, Result | Mapping) or is_estimator(value) or callable(value):
            raise TypeError(
                f"{name} must be an array, but it is a {type(value).__name__}. "
                f"The call is plot.{usage}."
            )


def check_style(style: dict[str, Any]) -> dict[str, Any]:
    """Return the keywords for lines, under their full names."""
    style = cbook.normalize_kwargs(style, lines.Line2D)
    for name in style:
        if not hasattr(lines.Line2D, f"set_{name}"):
            raise TypeError(f"{name} is neither an argument of this plot nor a keyword of Line2D.")
    lines.Line2D([], [], **style)  # so that a bad value is refused before a figure is opened
    return style
