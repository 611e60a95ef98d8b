"""Registration's measuring step on NumPy and `scipy.fft`. The GPU's kernels follow the same mathematics."""

from __future__ import annotations

from arena.backends.host.registration.registrar import HostRegistrar
from arena.backends.protocol import Backend
from arena.backends.registration import Registrar, Settings

__all__ = ["make_registrar"]


def make_registrar(backend: Backend, settings: Settings) -> Registrar:
    return HostRegistrar(settings)
