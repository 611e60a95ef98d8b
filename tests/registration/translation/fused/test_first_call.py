"""A first registration compiles its large kernels ahead, and those are the ones that it then runs."""

import itertools
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest

import arena
from arena.layout import Layout, Span
from arena.registration.translation.compiled.solver import CompiledSolver
from arena.registration.translation.fused.solver import FusedSolver
from arena.registration.translation.fused.tiles import fused_grid
from arena.registration.translation.records import records_layout
from tests.registration.translation.rig import scene, settings_for
from tests.support import KIB, run_silently

SHAPE = (128, 256)
LIMITS = SimpleNamespace(shared_per_block=64 * KIB, shared_per_multiprocessor=64 * KIB)


@pytest.mark.parametrize(
    ("method", "weighted"), [("precise", False), ("precise", True), ("fast", False), ("phase", False)]
)
def test_the_solver_announces_once_just_the_kernels_that_it_runs(method, weighted):
    backend, announced = MagicMock(), []
    backend.kernels.expect = lambda sources: announced.append(set(sources))
    backend.kernels.context.run = lambda function, *arguments: function(*arguments)
    backend.download = lambda target, *_: target.fill(1)
    settings, addresses = settings_for(SHAPE, method, weighted=weighted), itertools.count(1 << 30, 1 << 30)
    solver = FusedSolver(backend, settings, fused_grid(settings, LIMITS))
    for _ in range(2):
        solver.expect(np.dtype("u2"))

    def placed(*layouts):
        return [Span(next(addresses), layout) for layout in layouts]

    kept, scratch = placed(*solver.reference_layouts()), placed(*solver.batch_layouts(1))
    image, frames, records = placed(Layout.of(SHAPE, "f4"), Layout.of((1, *SHAPE), "u2"), records_layout(1))
    solver.set_reference(image, image if weighted else None, kept, scratch, None)
    solver.measure(frames, 1.0, None, kept, scratch, records, None)
    assert announced == [{request.args[0] for request in backend.kernels.get.call_args_list}]


@pytest.mark.parametrize(
    ("given", "despike", "dtype"), [("u2", False, "u2"), ("u2", True, "f4"), ("u4", True, "f8")]
)
def test_the_solver_hears_of_the_dtype_that_it_will_be_given(monkeypatch, given, despike, dtype):
    heard = []
    monkeypatch.setattr(CompiledSolver, "expect", lambda _, dtype: heard.append(dtype))
    reference = (1000 + 100 * scene((32, 32))[0]).astype(given)
    with arena.Arena("16 MiB", backend="host") as pool:
        arena.Registration(reference, despike=despike, arena=pool).close()
    assert heard == [np.dtype(dtype)]


@pytest.mark.gpu
def test_a_first_call_compiles_nothing_twice_and_imports_no_scipy(tmp_path):
    program = """
        import sys
        import numpy as np
        import arena
        from arena.backends.cuda import nvrtc

        sources, compile_one = [], nvrtc._compile
        nvrtc._compile = lambda source, arch: sources.append(source) or compile_one(source, arch)
        reference = np.random.default_rng(0).integers(0, 4096, (128, 128), np.uint16)
        with arena.Arena("64 MiB", backend="cuda") as pool:
            shift = arena.register(reference, np.roll(reference, (-3, 2), (0, 1)), arena=pool).shift
        np.testing.assert_allclose(shift, (3, -2), atol=0.05)
        print(bool(sources), len(sources) - len(set(sources)), "scipy" in sys.modules)
    """
    assert run_silently(program, XDG_CACHE_HOME=str(tmp_path)) == "True 0 False"
