"""The direction of imports, and what importing costs."""

import ast
import functools
import graphlib
import sys

import pytest

from tests.support import ROOT, run_silently

# Each may import from itself and from the lines above it. "arena" is the package's own list of names.
LAYERS = [
    ["errors", "cache", "interrupts", "layout"],
    ["memory"],
    ["graph"],
    ["compiler"],
    ["backends"],
    ["runtime"],
    ["arrays"],
    ["numpy"],
    ["compiled"],
    ["fft", "ndimage"],
    ["signal"],
    ["registration"],
    ["compat", "io", "pipelines"],
    ["dask"],
    ["arena"],
    ["cli"],
    ["__main__"],
]
HEIGHTS = {name: height for height, names in enumerate(LAYERS) for name in names}
# Where the GPU's libraries may be imported.
GPU_LIBRARIES = {
    "cuda": ("arena.backends.cuda",),
    "nvmath": ("arena.backends.cuda",),
    "pycuda": ("arena.backends.cuda", "arena.arrays.gpu"),
}


def sources_in(root):
    """The text of each module, by name."""
    paths = {path.relative_to(root).with_suffix(""): path for path in sorted(root.glob("arena/**/*.py"))}
    return {
        ".".join(stem.parts).removesuffix(".__init__"): path.read_text("utf-8")
        for stem, path in paths.items()
    }


@functools.cache
def imports_in(source):
    return [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Import | ast.ImportFrom)]


def import_graph(sources):
    """What each module imports: at its top, inside functions, or only for annotations."""

    def imported(source):
        for node in imports_in(source):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            else:
                assert not node.level, "imports are absolute"
                for alias in node.names:
                    inner = f"{node.module}.{alias.name}"
                    yield inner if inner in sources else node.module

    return {name: set(imported(source)) for name, source in sources.items()}


def circle_in(graph):
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return set(error.args[1])
    return None


def is_allowed(importer, imported):
    layer, needed = ([*name.split("."), "arena"][1] for name in (importer, imported))
    library = imported.partition(".")[0]
    if library == "arena":
        return layer == needed or HEIGHTS[needed] < HEIGHTS[layer]
    if layer in ("errors", "cache", "interrupts", "memory"):
        return library in sys.stdlib_module_names
    return importer.startswith(GPU_LIBRARIES.get(library, ""))


def against_the_layout(graph):
    return [
        (name, other) for name, others in graph.items() for other in others if not is_allowed(name, other)
    ]


SOURCES = sources_in(ROOT)


def with_import(module, statement):
    return import_graph(SOURCES | {module: f"{SOURCES[module]}\n{statement}"})


def test_no_files_import_each_other():
    assert circle_in(import_graph(SOURCES)) is None


def test_imports_follow_the_layout():
    assert against_the_layout(import_graph(SOURCES)) == []


@pytest.mark.parametrize(
    "statement",
    [
        "import arena.runtime.call",
        "from arena.runtime import call",
        "def late():\n    from arena.runtime.call import Call",
        "if TYPE_CHECKING:\n    from arena.runtime.call import Call",
    ],
)
def test_a_circle_is_found_however_it_is_spelled(statement):
    assert {"arena.runtime.allocator", "arena.runtime.call"} <= circle_in(
        with_import("arena.runtime.allocator", statement)
    )


@pytest.mark.parametrize(
    ("module", "imported"),
    [
        ("arena.backends.workers", "arena.registration.offsets"),
        ("arena.compat.cupy", "arena.io.errors"),
        ("arena.signal.modes", "arena"),
        ("arena.memory.ranges", "numpy"),
        ("arena.signal.modes", "pycuda.driver"),
    ],
)
def test_an_import_against_the_layout_is_found(module, imported):
    assert against_the_layout(with_import(module, f"import {imported}")) == [(module, imported)]


def test_no_module_is_marked_private_by_its_name():
    """The API page says what is public. The exceptions are paths in old pickles."""
    marked = [name for name in SOURCES if "._" in name and not name.endswith("__")]
    assert marked == ["arena.io._stack", "arena.pipelines.registration._offsets"]


@pytest.mark.parametrize("statement", ["import arena", "from arena import *"])
def test_importing_loads_no_cuda_scipy_or_plotting_library(statement):
    program = f"import sys\n{statement}\nprint(*{{name.split('.')[0] for name in sys.modules}})"
    before = run_silently(program.replace(statement, "import numpy")).split()
    loaded = set(run_silently(program).split()) - set(before)
    assert loaded - sys.stdlib_module_names - {"einops"} == {"arena"}  # `arena.numpy` registers with that
