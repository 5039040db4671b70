"""The three ways to run `minimize`: interpreted, compiled, and the NumPy reference."""

import functools
import warnings

import numba
import pytest

import fastgd
from fastgd import ConvergenceWarning

jit = functools.cache(numba.njit)


def compiled(f, x0, gradient=None, **options):
    return fastgd.minimize(jit(f), x0, gradient=gradient and jit(gradient), **options)


WAYS = {
    "interpreted": fastgd.minimize,
    "compiled": compiled,
    "reference": fastgd.reference.minimize,
}
each_way = pytest.mark.parametrize("minimize", WAYS.values(), ids=WAYS)
both_loops = pytest.mark.parametrize("minimize", [fastgd.minimize, compiled], ids=list(WAYS)[:2])


def warns_unless_converged(minimize, *arguments, **options):
    """Return the result, having checked that it warned unless it converged."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = minimize(*arguments, **options)
    assert [w.category for w in caught] == [ConvergenceWarning] * (not result.converged)
    return result
