"""Function pointers, held as integers so that a caller compiles once for every callee.

Numba can pass a function as an argument, but a kernel that takes one misses the disk cache.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .simd import INT64

_TASK = types.none(*[types.int64] * 3)  # (address of the arguments, part, worker)


def caller_of(signature: Any) -> Any:
    """Return an intrinsic call(address, arguments) for a signature. Exceptions propagate."""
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
    """Return the address of a function that was compiled for exactly one signature."""
    (result,) = dispatcher.overloads.values()
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))


call_task = caller_of(_TASK)


@intrinsic
def bind(typing: Any, task: Any, arguments: Any) -> Any:
    """Return a closure for task(arguments, part, worker): the addresses of code and of arguments.

    The arguments are copied to the calling function's stack, so it is valid until that returns.
    """
    signature = task.get_call_type(typing, (arguments, types.int64, types.int64), {})

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        convention, stored = context.call_conv, cgutils.alloca_once_value(builder, args[1])
        name = builder.module.get_unique_name(builder.function.name + ".task")
        kind = convention.get_function_type(types.none, _TASK.args)
        function = ir.Function(builder.module, kind, name)
        function.linkage = "internal"
        function.attributes.add("noinline")
        inner = ir.IRBuilder(function.append_basic_block())
        address, *part_and_worker = convention.get_arguments(function)
        loaded = inner.load(inner.inttoptr(address, stored.type))
        context.get_function(task, signature)(inner, [loaded, *part_and_worker])
        convention.return_native_none(inner)
        return cgutils.pack_array(builder, [builder.ptrtoint(p, INT64) for p in (function, stored)])

    return types.UniTuple(types.int64, 2)(task, arguments), generate
