"""Give a function of the reference the interface of its compiled namesake."""

import functools
import inspect
from collections.abc import Callable
from typing import Any


def same_interface[**Signature, Result](
    compiled: Callable[Signature, Result], function: Callable[..., Result]
) -> Callable[Signature, Result]:
    """`function` gets every argument by name, with the defaults filled in."""
    signature = inspect.signature(compiled)

    @functools.wraps(compiled, ("__name__", "__qualname__", "__doc__"))
    def reference(*args: Any, **kwargs: Any) -> Result:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return function(**bound.arguments)

    reference.__module__ = __package__
    return reference
