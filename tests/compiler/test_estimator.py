"""Registration's estimator on the GPU's generated kernels, for machines that have no GPU."""

import pytest

from arena import register
from arena.backends.host.backend import HostBackend
from arena.cache import BoundedCache
from arena.compiled import programs
from tests.registration.scenes import assert_found
from tests.registration.translation.rig import scene


@pytest.mark.parametrize(("shape", "shift"), [((256, 320), (1.3, -2.4)), ((32, 48, 64), (0.7, 1.3, -2.4))])
def test_a_shift_is_found(emulated, monkeypatch, shape, shift):
    monkeypatch.setattr(HostBackend, "natives", frozenset())
    monkeypatch.setattr(programs, "_TRACES", BoundedCache(16))  # since those depend on the natives
    reference, (frame,) = scene(shape, [shift])
    assert_found(register(reference, frame, method="fast", arena=emulated), shift, 0.15)
