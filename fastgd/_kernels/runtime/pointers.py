"""Compiled functions behind plain addresses, so that their callers need not know their types."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .simd import INT64

_TASK = types.none(*[types.int64] * 3)  # takes its arguments' address, the part and the worker


def caller_of(signature: Any) -> Any:
    """Return the intrinsic call(address, arguments), which lets errors through."""
    returned, kinds = signature.return_type, signature.args

    @intrinsic
    def call(_: Any, address: Any, arguments: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
            convention, values = context.call_conv, cgutils.unpack_tuple(builder, args[1])
            function = builder.inttoptr(
                args[0], convention.get_function_type(returned, kinds).as_pointer()
            )
            status, result = convention.call_function(builder, function, returned, kinds, values)
            with cgutils.if_unlikely(builder, status.is_error):
                convention.return_status_propagate(builder, status)
            return result

        return returned(types.int64, types.BaseTuple.from_types(kinds)), generate

    return call


def code_address(dispatcher: Any) -> int:
    """Return where the code is, for a function that was compiled for one signature."""
    (result,) = dispatcher.overloads.values()
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))


perform = caller_of(_TASK)


@intrinsic
def bind(typing: Any, task: Any, arguments: Any) -> Any:
    """Return the addresses of code for task(arguments, part, worker), and of those arguments.

    They are on the caller's stack, and so last until it returns.
    """
    signature = task.get_call_type(typing, (arguments, types.int64, types.int64), {})

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        convention, stored = context.call_conv, cgutils.alloca_once_value(builder, args[1])
        name = builder.module.get_unique_name(builder.function.name + ".task")
        function = ir.Function(
            builder.module, convention.get_function_type(types.none, _TASK.args), name
        )
        function.linkage = "internal"
        function.attributes.add("noinline")
        inner = ir.IRBuilder(function.append_basic_block())
        address, *place = convention.get_arguments(function)
        loaded = inner.load(inner.inttoptr(address, stored.type))
        context.get_function(task, signature)(inner, [loaded, *place])
        convention.return_native_none(inner)
        return cgutils.pack_array(builder, [builder.ptrtoint(p, INT64) for p in (function, stored)])

    return types.UniTuple(types.int64, 2)(task, arguments), generate
