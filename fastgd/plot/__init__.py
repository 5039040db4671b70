"""Pictures of what descent does.

Each function takes one result or a ``{label: result}`` mapping, draws on `ax` or on a new
figure, passes Matplotlib's line keywords to the results' lines, and returns the Axes.
None calls ``show()``. Matplotlib is imported at the first call.
"""

from ._convergence import convergence
from ._fit import fit
from ._function import function
from ._path import path

__all__ = ["convergence", "fit", "function", "path"]
