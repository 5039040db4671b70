"""The losses of `model.loss`, compiled by Triton from the same source.

That module does its arithmetic through a few named functions. Here they are defined for Triton's
tensors, and its functions are bound to these in place of the SIMD ones.
"""

from types import FunctionType
from typing import Any

import numpy as np
import triton
import triton.language as tl

from ..model import loss


@triton.jit
def if_positive(x, then, otherwise):
    return tl.where(x > 0, then, otherwise)


# Triton's interpreter replaces the functions in `tl`, so they must be looked up in each call.


@triton.jit
def absolute(x):
    return tl.abs(x)


@triton.jit
def exp(x):
    return tl.exp(x)


@triton.jit
def log(x):
    return tl.log(x)


@triton.jit
def sqrt(x):
    return tl.sqrt(x)


def _bind_to_triton() -> dict[str, Any]:
    scope = {function.__name__: function for function in (if_positive, absolute, exp, log, sqrt)}
    scope |= {"__name__": __name__, "np": np, "tl": tl}
    for name, value in vars(loss).items():
        if isinstance(value, FunctionType) and value.__module__ == loss.__name__:
            scope[name] = triton.jit(FunctionType(value.__code__, scope))
        elif not name.startswith("__"):
            scope.setdefault(name, tl.constexpr(value))  # the only kind of global that Triton reads
    return scope


loss_terms = _bind_to_triton()["loss_terms"]
