"""Pictures of what descent does.

Most take one result or a ``{label: result}`` mapping. Each draws on `ax` or on a new
figure, passes Matplotlib's line keywords to the results' lines, and returns the Axes.
None calls ``show()``. Matplotlib is imported at the first call.
"""

from ._coefficients import coefficients
from ._convergence import convergence
from ._fit import fit
from ._function import function
from ._path import path

__all__ = ["coefficients", "convergence", "fit", "function", "path"]
