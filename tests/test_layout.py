"""Imports run one way."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import fastgd

PACKAGE = Path(fastgd.__file__).parent
LAYERS = [
    {"_tuning", "_docstrings"},
    {"_kernels", "_input"},
    {"_model"},
    {"_data"},
    {"result", "errors"},
    {"_solve"},
    {"_minimize"},
    {"descents", "gradients", "any_function", "plot"},
    {"estimator", "reference"},
    {"__init__"},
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
