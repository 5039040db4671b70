"""Let a user's Numba function call a public one. The code for that loads only when one does."""

from collections.abc import Callable
from typing import Any

from .runtime.jit import inline_in_user_code


def callable_from_numba[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile calls to this function by the one of the same name in `overloads`."""

    def choose(*arguments: Any, **options: Any) -> Any:
        from . import overloads

        return getattr(overloads, function.__name__)(*arguments, **options)

    inline_in_user_code(function, choose)
    return function
