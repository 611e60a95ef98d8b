"""The fused kernels, compiled for the CPU, against the compiled estimator."""

import shutil
from types import SimpleNamespace

import pytest

from arena import Arena
from arena.backends.host.backend import HostBackend
from arena.registration.translation.fused import fused_path, solver
from arena.registration.translation.fused.tiles import fused_grid
from tests.registration.translation import rig
from tests.registration.translation.fused.emulator import EmulatedReplayer
from tests.support import KIB

LIMITS = SimpleNamespace(shared_per_block=100 * KIB, shared_per_multiprocessor=100 * KIB)


def emulated(call, settings):
    return solver.FusedSolver(call.backend, settings, fused_grid(settings, LIMITS))


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
@pytest.mark.parametrize("shape", [(64, 64), (512, 64)], ids=str)
def test_precise_records_match(monkeypatch, shape):
    monkeypatch.setattr(solver, "Replayer", EmulatedReplayer)
    monkeypatch.setattr(HostBackend, "kernels", None, raising=False)
    monkeypatch.setattr(fused_path, "RING_BLOCKS", 2)  # so that each takes several sets of columns
    settings, data = rig.settings_for(shape, "precise"), rig.scene(shape, rig.SHIFTS[:2])
    with Arena("64 MiB", backend="host") as pool:
        ours, theirs = (rig.measure(pool, path, settings, *data) for path in (emulated, rig.compiled))
    rig.assert_alike(ours, theirs, share=0.02)
