"""The direction of imports, and what importing costs."""

import ast
import sys

import pytest

from tests.support import ROOT, run_silently

# Each may import from itself and from those before it.
LAYERS = [
    "errors",
    "memory",
    "layout",
    "backends",
    "core",
    "fft",
    "pipelines",
    "compat",
    "io",
    "dask",
    "cli",
    "__main__",
]
BACK_END_LIBRARIES = ("scipy.fft", "pycuda", "cuda", "nvmath")
MODULES = [path for path in sorted((ROOT / "arena").rglob("*.py")) if path != ROOT / "arena" / "__init__.py"]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def layer_of(path):
    return path.relative_to(ROOT / "arena").parts[0].removesuffix(".py")


def allowed(layer, name):
    package, inner = f"{name}.".split(".")[:2]
    if package == "arena":
        needed = inner if inner in LAYERS else "pipelines"  # the package's own names
        return LAYERS.index(needed) <= LAYERS.index(layer)
    if layer in ("errors", "memory"):
        return package in sys.stdlib_module_names
    return layer == "backends" or not any(f"{name}.".startswith(f"{each}.") for each in BACK_END_LIBRARIES)


def test_imports_run_one_way():
    wrong = [
        (path.name, name) for path in MODULES for name in imports(path) if not allowed(layer_of(path), name)
    ]
    assert wrong == []


@pytest.mark.parametrize("statement", ["import arena", "from arena import *"])
def test_importing_loads_no_cuda_scipy_or_plotting_library(statement):
    program = f"import sys\n{statement}\nprint(*{{name.split('.')[0] for name in sys.modules}})"
    before = run_silently(program.replace(statement, "import numpy")).split()
    loaded = set(run_silently(program).split()) - set(before)
    assert loaded - sys.stdlib_module_names == {"arena"}
