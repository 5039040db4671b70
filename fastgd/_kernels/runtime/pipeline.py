"""A compiler pipeline that optimises each kernel once, as a whole, and unrolls no loop.

Numba's own optimises each helper twice and emits machine code for it, though only inlined copies
run. That nearly triples the time of a cold compile. It also unrolls loops that are already SIMD,
which slows short ones and spills registers.
"""

import gc
from types import SimpleNamespace
from typing import Any

from llvmlite import binding
from numba.core import codegen, compiler, targetconfig


class _Library(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _WholeKernel(_Library):
    def _optimize_final_module(self) -> None:
        tuning = binding.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_vectorization, tuning.loop_unrolling = True, False
        builder = binding.create_pass_builder(self._codegen._tm, tuning)
        builder.getModulePassManager().run(self._final_module, builder)


class _Fragment(_Library):
    """A helper's IR, which is only linked into kernels. It gets no machine code or globals."""

    codegen = SimpleNamespace(set_env=lambda *_: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class KernelCompiler(compiler.Compiler):
    library_class: type = _WholeKernel

    def compile_extra(self, function: Any) -> Any:
        library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        library.enable_object_caching()
        self.state.library = library
        was_collecting = gc.isenabled()
        gc.disable()  # garbage collection would add a tenth to the compile time
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()

    def define_pipelines(self) -> Any:
        # Numba compiles a helper once for each set of callers' flags, so make all look the same.
        flags = targetconfig.ConfigStack().top()
        flags.forceinline, flags.release_gil, flags.no_cpython_wrapper = True, False, True
        return super().define_pipelines()


class HelperCompiler(KernelCompiler):
    library_class = _Fragment
