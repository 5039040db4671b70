"""One call of a descent, from its checked data to its result."""

import warnings
from collections.abc import Callable

from .._data.dataset import Dataset
from .._data.sources import open_dataset
from ..errors import ConvergenceWarning
from ..result import DescentResult
from .diagnostics import describe_shortfall
from .empty_columns import run_on_used_columns
from .options import Arguments, Options, check_arguments
from .problem import Problem
from .validation import Opener


def descend(
    dataset: Dataset,
    arguments: Arguments,
    run: Callable[[Problem, Options], DescentResult] = run_on_used_columns,
    opener: Opener = open_dataset,
    stacklevel: int = 3,
) -> DescentResult:
    """Call it from a public function, so that a warning points at the user's line."""
    problem, options = check_arguments(dataset, arguments, opener=opener)
    result = run(problem, options)
    if message := describe_shortfall(options, result):
        warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel)
    return result
