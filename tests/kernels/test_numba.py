"""The private parts of Numba that fastgd overrides or reads.

If one were renamed, an override would silently stop being called.
"""

import inspect
import tomllib

import numba
import pytest
from numba.core import codegen, compiler, registry

from fastgd._kernels.runtime import cache, pipeline

from ..processes import ROOT

OVERRIDES = [
    (cache.KernelCache, "_load_overload"),
    (cache.KernelCache, "_save_overload"),
    (pipeline._Library, "_optimize_functions"),
    (pipeline._WholeKernel, "_optimize_final_module"),
    (pipeline._Fragment, "_optimize_final_module"),
    (pipeline._Fragment, "_finalize_final_module"),
    (pipeline.KernelCompiler, "compile_extra"),
    (pipeline.KernelCompiler, "define_pipelines"),
]


@pytest.mark.parametrize(("ours", "name"), OVERRIDES)
def test_each_override_replaces_a_method_that_numba_calls(ours, name):
    theirs = [base for base in ours.__mro__ if base.__module__.startswith("numba.")]
    counts = {len(inspect.signature(getattr(kind, name)).parameters) for kind in (ours, theirs[0])}
    assert len(counts) == 1
    assert f".{name}(" in inspect.getsource(inspect.getmodule(theirs[0]))


def test_the_list_of_overrides_is_whole():
    found = {
        (kind, name)
        for module in (cache, pipeline)
        for kind in vars(module).values()
        if inspect.isclass(kind) and kind.__module__ == module.__name__
        if any(base.__module__.startswith("numba.") for base in kind.__mro__)
        for name, value in vars(kind).items()
        if inspect.isfunction(value) and name != "__annotate_func__"
    }
    assert found == {*OVERRIDES, (cache.KernelCache, "_path"), (cache.KernelCache, "__init__")}


def test_the_attributes_that_are_read_or_replaced_exist():
    generator = registry.cpu_target.target_context.codegen()
    dispatcher = numba.njit(cache=True)(test_the_list_of_overrides_is_whole)
    for holder, names in [
        (generator, "_data_layout _tm magic_tuple set_env"),
        (codegen.JITCodeLibrary(generator, "probe"), "_codegen _final_module _finalized codegen"),
        (dispatcher, "_cache"),
        (dispatcher._cache, "_impl cache_path"),
        (dispatcher._cache._impl, "filename_base rebuild reduce"),
        (compiler.Flags(), "forceinline release_gil no_cpython_wrapper"),
        (dispatcher.targetdescr.options, "_nrt"),
    ]:
        assert [name for name in names.split() if not hasattr(holder, name)] == []


def test_numba_is_capped_at_the_minor_version_under_test():
    required = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    major, minor = numba.version_info.short
    assert f"numba>={major}.{minor},<{major}.{minor + 1}" in required
