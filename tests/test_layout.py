"""Imports run one way, and each folder keeps to its own concerns."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import fastgd
from fastgd._data.dataset import Dataset

PACKAGE = Path(fastgd.__file__).parent
LAYERS = [
    {"_tuning", "_docstrings", "_html"},
    {"_kernels", "_input"},
    {"_model"},
    {"losses", "optimizers", "schedules"},
    {"_data"},
    {"result", "errors"},
    {"_solve"},
    {"_minimize"},
    {"descents", "gradients", "path", "any_function", "plot"},
    {"_linear_model", "_labels"},
    {"_regressor", "_classifier", "_estimator_base", "_search", "_scoring"},
    {"estimator", "cv", "reference"},
    {"__init__"},
    {"_demo", "_precompile"},
    {"__main__"},
]


def imports(file):
    """Yield the package's files that one imports, even inside functions."""
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = file.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            paths = [base, *(base / alias.name for alias in node.names)]
            yield from filter(Path.exists, (path.with_suffix(".py") for path in paths))


def layer(file):
    top = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
    return next(k for k, names in enumerate(LAYERS) if top in names)


def test_no_file_imports_a_higher_layer_or_closes_a_cycle():
    graph = {file: set(imports(file)) for file in PACKAGE.rglob("*.py")}
    assert [(a.name, b.name) for a in graph for b in graph[a] if layer(b) > layer(a)] == []
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph)


def imported_names(folder=""):
    """Yield each file of a folder with the full name of each thing that it imports."""
    for file in (PACKAGE / folder).rglob("*.py"):
        package = ".".join(file.relative_to(PACKAGE.parent).parts[:-1])
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((file, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from ((file, f"{module}.{alias.name}") for alias in node.names)


def test_only_the_runtime_imports_the_compilers_internals():
    files = {file for file, name in imported_names() if name.startswith(("numba.core", "llvmlite"))}
    assert {file.parent for file in files} == {PACKAGE / "_kernels" / "runtime"}


def test_input_imports_no_kernels():
    names = {name for _, name in imported_names("_input")}
    assert "numpy" in names
    assert [name for name in names if name.startswith(("fastgd._kernels", "numba"))] == []


def subclasses(kind):
    for child in kind.__subclasses__():
        yield child
        yield from subclasses(child)


def test_solvers_import_no_concrete_dataset():
    kinds = (kind for kind in subclasses(Dataset) if kind.__module__.startswith("fastgd._data"))
    concrete = {kind.__name__ for kind in kinds} - {"MultiOutput"}  # which wraps any of the others
    assert {"InMemoryDataset", "DenseDataset", "SparseDataset", "BlockedDataset"} <= concrete
    names = {name.rpartition(".")[2] for _, name in imported_names("_solve")}
    assert "Dataset" in names
    assert not names & concrete
