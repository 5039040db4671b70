"""When batch descent at a constant rate is unstable: rate * curvature > the rule's limit.

On a quadratic the curvature is the same everywhere, so this holds however early the run stopped.
"""

import math

from ..._input.convert import Array
from ..curvature import largest_curvature
from ..options import Options
from ..problem import Problem


def describe_instability(
    problem: Problem, options: Options, gradient: Array, norms: tuple[float, float], slack: float
) -> str:
    """Return the symptom if the run is unstable, and otherwise "".

    `norms` are the gradient's before and after the last update. A rise in the cost of under `slack`
    may be rounding.
    """
    if options.rule.is_adaptive:  # it has no such limit
        return ""
    (before, after), rate, limit = norms, options.rate, options.rule.stability_limit
    # A stable update never lengthens the gradient, except by rounding or momentum, so that is the
    # cue to measure the curvature. Under L1 an unstable run can cycle without growing.
    is_suspect = after > before or (problem.penalty.l1 and before < math.inf)
    if not (isinstance(rate, float) and is_suspect and after * after * rate / 4 > slack):
        return ""
    # A stream's curvature is at least this chunk's, times its share of the rows.
    share = options.chunk.share if options.chunk else 1.0
    curvature = share * largest_curvature(problem, gradient, limit / rate / share)
    if not rate * curvature > limit * (1 + 1e-12):
        return ""
    verb = "rising or cycling" if problem.penalty.l1 else "rising"
    return f"the cost is {verb}, as it does at any rate above {limit / curvature:.6g}"


def least_scaled_norm(options: Options, gradient_norm: float) -> float:
    """Return a lower bound on the standardised gradient's norm, without measuring the columns.

    In a stable run, no column's curvature is over twice the limit divided by the rate.
    """
    if not isinstance(options.rate, float):
        return 0.0
    return gradient_norm * math.sqrt(options.rate / 2 / options.rule.stability_limit)
