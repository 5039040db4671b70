"""Pictures of what descent does.

Most take one result or a ``{label: result}`` mapping. All but `animate` draw on `ax` or on a new
figure, and return the Axes. Matplotlib's line keywords go to the results' lines.
None calls ``show()``. Matplotlib is imported at the first call.
"""

from ._animate import animate
from ._coefficients import coefficients
from ._convergence import convergence
from ._fit import fit
from ._function import function
from ._path import path

__all__ = ["animate", "coefficients", "convergence", "fit", "function", "path"]
