"""Bad arguments, and functions that return the wrong thing."""

import numpy as np
import pytest

from ..functions import (
    booth,
    parabola,
)
from .helpers import compiled, each_way


@each_way
def test_wrong_shapes(minimize):
    with pytest.raises(ValueError, match=r"f must return one number, .* \(2,\)"):
        minimize(lambda x: x * x, [1, 2])
    with pytest.raises(ValueError, match=r"gradient must return 2 numbers, .* \(\)"):
        minimize(booth, [1, 2], gradient=lambda x: x[0])
    with pytest.raises(ValueError, match="gradient must return"):
        minimize(
            booth, [1, 2], gradient=lambda x: np.ones(2 if x[0] == 1 else 3), learning_rate=0.1
        )


@pytest.mark.parametrize(
    ("f", "x0", "options", "error", "message"),
    [
        (3, 1, {}, TypeError, "f must be a function"),
        (lambda x: None, 1, {}, TypeError, "The result of f must hold real numbers"),
        (lambda x: 1j * x, 1, {}, TypeError, "The result of f is complex"),
        (np.log, -1, {}, ValueError, "f must be finite at x0, but it is nan"),
        (np.sqrt, 0, {}, ValueError, "on both sides of x0"),
        (parabola, np.nan, {}, ValueError, "x0 has 1 .* NaN"),
        (parabola, [[], []], {}, ValueError, "x0 must hold a number"),
        (parabola, 1e200, {}, ValueError, "x0 must stay under"),
        (parabola, 1, {"gradient": lambda x: np.inf}, ValueError, "gradient must be finite .* inf"),
        (parabola, [], {}, ValueError, "x0 must hold a number"),
        (parabola, 1, {"gradient": 1}, TypeError, "gradient must be a function"),
        (parabola, 1, {"gradient": True}, TypeError, "f must return .value, gradient."),
        (parabola, 1, {"args": [1]}, TypeError, "args must be a tuple"),
        (parabola, 1, {"learning_rate": "constant"}, ValueError, 'must be "auto", a number'),
        (parabola, 1, {"learning_rate": -1}, ValueError, "learning_rate must be"),
        (parabola, 1, {"momentum": 0.5}, ValueError, 'not "auto"'),
        (parabola, 1, {"learning_rate": 0.1, "momentum": 1}, ValueError, "under 1"),
        (
            parabola,
            1,
            {"learning_rate": 0.1, "n_iterations": 10**13, "history": True},
            ValueError,
            "history=",
        ),
    ],
)
def test_bad_arguments(gd, f, x0, options, error, message):
    with pytest.raises(error, match=message):
        gd.minimize(f, x0, **options)


def test_a_compiled_function_whose_result_changes_shape():
    with pytest.raises(ValueError, match="f must return one number"):
        compiled(lambda x: np.full(1 if x > 3 else 2, x * x), 4, learning_rate=0.1)
