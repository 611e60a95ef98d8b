"""Registration's measuring step on the GPU: fused FFT kernels where the size allows, and cuFFT elsewhere."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arena.backends.cuda.registration.fused import FusedPath
from arena.backends.cuda.registration.general import GeneralPath
from arena.backends.cuda.registration.registrar import CudaRegistrar
from arena.backends.cuda.registration.tiles import fused_grid

if TYPE_CHECKING:
    from arena.backends.cuda.backend import CudaBackend
    from arena.backends.registration import Registrar, Settings

__all__ = ["make_registrar"]


def make_registrar(backend: CudaBackend, settings: Settings) -> Registrar:
    grid = fused_grid(settings, backend.limits)
    path = FusedPath(settings, grid) if grid else GeneralPath(backend, settings)
    return CudaRegistrar(backend, settings, path)
