import pytest

from arena import Arena
from arena.backends.cuda.codegen.fused import traits_for
from arena.backends.host import elementwise, folds, kernels
from arena.backends.host.backend import HostBackend
from arena.graph.schedule import Traits
from tests.compiler.emulator import MOST_SHARED, EmulatedExecutable, skip_without_compiler


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """A host arena that is given the GPU's schedules."""
    monkeypatch.setattr(HostBackend, "traits", Traits(recomputes=True, needs_hermitian=True))
    with Arena("256 MiB", backend="host") as pool:
        yield pool


@pytest.fixture
def in_short_strips(monkeypatch):
    """A host arena on which small arrays are cut into many tiles, and shared among threads."""
    monkeypatch.setattr(elementwise, "STRIP_BYTES", 1)
    monkeypatch.setattr(kernels, "FUSED_STRIP", 100)
    for module in (kernels, folds):
        monkeypatch.setattr(module, "THREAD_SHARE", 100)
    with Arena("256 MiB", backend="host") as pool:
        yield pool


@pytest.fixture
def emulated(as_on_a_gpu, monkeypatch):
    """The same, which also runs the GPU's kernels."""
    skip_without_compiler()
    monkeypatch.setattr(HostBackend, "executable", lambda backend: EmulatedExecutable(backend))
    monkeypatch.setattr(HostBackend, "traits", traits_for(MOST_SHARED, cache=1 << 16))
    return as_on_a_gpu
