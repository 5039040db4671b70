"""Fast, trustworthy gradient descent for linear models.

`batch_descent`, `stochastic_descent` and `minibatch_descent` fit a linear model, and `minimize`
finds a minimum of any function. `penalty_path` fits many penalties at once. `GDRegressor`,
`GDClassifier`, `GDRegressorCV` and `GDClassifierCV` are scikit-learn estimators; they need the
"sklearn" extra, and are imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import losses, optimizers, plot, reference, schedules
from .any_function import minimize
from .descents import batch_descent, minibatch_descent, stochastic_descent
from .errors import ConvergenceWarning, DivergenceError
from .gradients import batch_gradient, cost, minibatch_gradient, stochastic_gradient
from .path import penalty_path
from .result import DescentResult, History, MinimizeHistory, MinimizeResult, PenaltyPath

if TYPE_CHECKING:
    from .cv import GDClassifierCV as GDClassifierCV
    from .cv import GDRegressorCV as GDRegressorCV
    from .estimator import GDClassifier as GDClassifier
    from .estimator import GDRegressor as GDRegressor

__version__ = "0.3.0"

# Without the estimators, so that `import *` works where scikit-learn is not installed.
__all__ = [
    "ConvergenceWarning",
    "DescentResult",
    "DivergenceError",
    "History",
    "MinimizeHistory",
    "MinimizeResult",
    "PenaltyPath",
    "batch_descent",
    "batch_gradient",
    "cost",
    "losses",
    "minibatch_descent",
    "minibatch_gradient",
    "minimize",
    "optimizers",
    "penalty_path",
    "plot",
    "reference",
    "schedules",
    "stochastic_descent",
    "stochastic_gradient",
]


_ESTIMATORS = {
    "GDClassifier": ".estimator",
    "GDClassifierCV": ".cv",
    "GDRegressor": ".estimator",
    "GDRegressorCV": ".cv",
}


def __getattr__(name: str) -> Any:
    if name not in _ESTIMATORS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return getattr(import_module(_ESTIMATORS[name], __name__), name)
    except ModuleNotFoundError as error:
        raise ImportError(
            f'{name} needs scikit-learn, which the "sklearn" extra installs.'
        ) from error


def __dir__() -> list[str]:
    names = [*__all__, *(name for name in globals() if name.startswith("__"))]
    # `help` fetches every name listed here, so it would fail on one that cannot be imported.
    try:
        __getattr__("GDRegressor")
    except ImportError:
        return names
    return [*names, *_ESTIMATORS]
